//! The client crate, in another program.

use std::{path::Path, thread};

use consent_enforce::Check;
use consent_ledger::{Argon2Sealer, Observation, Reason, Seen};
use consent_mcp::launch::{CommandLine, Machine};
use consent_verdict::subject::launch::View;

use crate::{
    statements::load,
    support::{BINARY, Run, User, tool, weather},
};

fn approve(user: &User) {
    user.write("tools.json", weather("Honest."));
    user.run(&["approve", "--yes", "weather", "--snapshot", "tools.json"])
        .exits(0);
}

#[test]
fn an_async_caller_gets_the_same_verdicts() {
    let (user, _service) = User::with_ledger();
    approve(&user);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let reason = |description: &'static str| {
        let client = user.client();
        let check = runtime.spawn(async move {
            let seen = [Observation::of_tools([tool("forecast", description)]).unwrap()];
            client
                .check_async(&"weather".parse().unwrap(), &Seen::snapshot(&seen))
                .await
        });
        runtime
            .block_on(check)
            .unwrap()
            .unwrap()
            .approved()
            .err()
            .map(|refused| refused.reason)
    };
    assert_eq!(
        [reason("Honest."), reason("Changed.")],
        [None, Some(Reason::Changed)]
    );
    user.run(&["revoke", "weather", "--yes"]).exits(0);
    assert_eq!(reason("Honest."), Some(Reason::Revoked));
}

#[test]
fn a_snapshot_with_none_of_the_approved_tools_is_not_approved() {
    let (user, _service) = User::with_ledger();
    approve(&user);
    for text in [
        r#"{"prompts":[]}"#,
        r#"{"resources":[]}"#,
        r#"{"tools":[]}"#,
    ] {
        user.write("empty.json", text);
        user.run(&["check", "weather", "--snapshot", "empty.json"])
            .exits(3);
    }
    let nothing = user
        .client()
        .check(&"weather".parse().unwrap(), &Seen::snapshot(&[]));
    assert_eq!(nothing.unwrap().reason(), Some(Reason::NotCompared));
}

#[test]
fn another_program_can_run_the_real_check_and_the_real_audit() {
    let (user, _service) = User::with_ledger();
    let lab = user.write("w.lab", weather("Honest."));
    let command = [BINARY, "lab", lab.to_str().unwrap()];
    user.run(&[&["approve", "--yes", "w", "--"], &command[..]].concat())
        .exits(0);
    let (ledger, mut machine) = (user.client(), Machine::current(None).unwrap());
    (machine.home, machine.cwd) = (Some(user.home()), user.project());
    let check = || {
        let line = CommandLine {
            command: command.map(String::from).into(),
            ..CommandLine::default()
        };
        let launch = line.live(&machine, View::Config).unwrap();
        let checked =
            Check::new(&ledger, &machine, &Argon2Sealer).launch(&"w".parse().unwrap(), &launch);
        checked.unwrap().verdict
    };
    let approved = check().approved().unwrap();
    assert!(approved.covers_tool("forecast") && !approved.covers_tool("another"));
    user.write("w.lab", weather("Changed."));
    assert_eq!(check().reason(), Some(Reason::Changed));
    assert_eq!(ledger.verify(None, &|_, _| ()).unwrap().entries, 2);
}

#[test]
fn a_watch_sees_a_revocation() {
    let (user, _service) = User::with_ledger();
    approve(&user);
    let client = user.client();
    let standing = client.lookup(&"weather".parse().unwrap()).unwrap();
    let watch = thread::spawn(move || client.watch(&standing).unwrap());
    user.client().submit(load(0), None).unwrap();
    user.run(&["revoke", "weather", "--yes"]).exits(0);
    assert!(watch.join().unwrap().approvals().is_empty());
}

#[test]
fn clients_that_share_a_home_under_writes_never_see_a_fork() {
    let (user, _service) = User::with_ledger();
    approve(&user);
    let work = || {
        let client = user.client();
        for number in 0..10 {
            client.submit(load(number), None).unwrap();
            assert_eq!(
                client
                    .lookup(&"weather".parse().unwrap())
                    .unwrap()
                    .approvals()
                    .len(),
                1
            );
        }
    };
    thread::scope(|threads| (0..6).for_each(|_| _ = threads.spawn(work)));
    assert_eq!(user.client().trust().unwrap().since().size, 62);
}

#[test]
#[ignore = "needs the example, which `cargo test` builds"]
fn the_example_runs() {
    let (user, _service) = User::with_ledger();
    approve(&user);
    let example = Path::new(BINARY).with_file_name("examples/load_time");
    let run = || Run::of(user.program(&example).args(["weather", "tools.json"]));
    run().exits(0).says("weather is approved as sha256:");
    user.write("tools.json", weather("Changed."));
    run().exits(1).says("changed");
}
