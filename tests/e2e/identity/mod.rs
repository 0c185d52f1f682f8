//! One review for everybody: requests, quorums and revocations by identity, and the preview before harm.

mod harm;
mod lockfiles;
mod requests;
mod sittings;

use serde_json::Value;

use crate::support::{
    Run, User, eventually,
    session::{Era, Session},
    weather,
};

/// `consent ARGS... LABEL` on the lab server in `file`, which is the same for everybody.
fn on(user: &User, args: &[&str], label: &str, file: &str) -> Run {
    user.write(file, weather(file));
    user.run(&[args, &[label, "--", "consent", "lab", file]].concat())
}

/// Asks for the server in `file`, and returns the request's id.
fn ask(user: &User, label: &str, file: &str, reason: &str) -> String {
    let run = on(
        user,
        &["request", "--yes", "--json", "--reason", reason],
        label,
        file,
    );
    run.exits(0).json()["id"].as_str().unwrap().into()
}

/// Approves the server in `file`, whether or not that is a change.
fn approve(user: &User, label: &str, file: &str, flags: &[&str]) -> Run {
    let digest = on(user, &["digest"], label, file).exits(0).stdout;
    let args = [&["approve", "--yes", "--expect", digest.trim()], flags].concat();
    on(user, &args, label, file)
}

/// Uses the server in `file` through a guard, and waits until the ledger has heard of that.
fn load(user: &User, label: &str, file: &str) {
    user.write(file, weather(file));
    let before = user.log(&["--kind", "load"]).len();
    let guard = ["guard", label, "--", "consent", "lab", file];
    let mut session = Session::start(&mut user.command(&guard), Era::Modern);
    session.list("tools").unwrap();
    eventually("the load is reported", || {
        user.log(&["--kind", "load"]).len() > before
    });
    session.end();
}

fn pending(user: &User) -> Vec<Value> {
    serde_json::from_value(user.run(&["pending", "--json"]).exits(0).json()).unwrap()
}
