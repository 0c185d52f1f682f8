//! The move from format 1 to format 2, with this program and with the first release.

use std::{path::Path, process::Command};

use consent_ledger::{Home, keyfile};
use consent_proof::{Format, statement::Statement};
use serde_json::json;

use crate::support::{
    Run, Service, User,
    archive::body,
    outside::peer,
    session::{Era, Session},
    weather,
};

const GUARD: [&str; 6] = ["guard", "weather", "--", "consent", "lab", "weather.lab"];

fn format_of(user: &User) -> Format {
    user.client().format().unwrap()
}

/// The highest version of any statement in the log.
fn highest_version(admin: &User) -> u64 {
    let log = admin.log(&[]);
    let versions = log.iter().map(|it| &it["signed"]["statement"]["version"]);
    versions.map(|it| it.as_u64().unwrap()).max().unwrap()
}

#[test]
fn a_new_ledger_is_in_format_2_and_never_goes_back() {
    let (admin, _service) = User::with_ledger();
    admin.run(&["policy", "show"]).exits(0).says("format = 2");
    for (format, cause) in [(1, "format cannot go back"), (3, "format 1 or 2")] {
        admin.write("policy.toml", format!("format = {format}"));
        let run = admin.agree(&["policy", "set", "policy.toml"]);
        run.exits(1).says(cause);
    }
    assert_eq!(format_of(&admin), Format::Two);
}

#[test]
fn the_preview_names_those_who_last_signed_with_an_older_program() {
    let (admin, _service) = User::with_ledger_in_format_1();
    let people = ["behind", "upgraded", "gone"].map(|name| admin.invite(name));
    let load = || body(json!({ "load": { "digest": consent_proof::Digest::ZERO, "server": "s" } }));
    for user in &people {
        let statement = Statement {
            client: "consent/0.1.0".into(),
            ..user.client().statement(load())
        };
        let key = keyfile::load(&Home::at(user.consent_home()).key_path()).unwrap();
        user.client().send(statement.sign(&key), None).unwrap();
    }
    people[1].client().submit(load(), None).unwrap();
    admin.agree(&["remove", "gone"]).exits(0);
    assert_eq!(highest_version(&admin), 1);

    let run = admin.set_policy("format = 2").says("1 key last signed");
    run.says("behind  consent/0.1.0")
        .never_says("upgraded")
        .never_says("gone");
    assert_eq!(format_of(&people[0]), Format::Two);
    admin.run(&["verify"]).exits(0);
}

#[test]
fn under_a_quorum_nothing_of_format_2_is_written_before_the_last_vote() {
    let (admin, _service) = User::with_ledger_in_format_1();
    let (second, third) = (admin.appoint("bo", "admin"), admin.appoint("cy", "admin"));
    admin.appoint("di", "admin");
    admin.set_policy("admin_quorum = 3");
    let proposal = admin.entries().to_string();
    admin.set_policy("format = 2").says("1 of the 3 votes");
    admin
        .agree(&["vote", &proposal])
        .exits(1)
        .says("already voted");
    second.run(&["vote"]).exits(0).says("+ format = 2");
    second
        .agree(&["vote", &proposal])
        .exits(0)
        .says("2 of the 3");
    assert_eq!(
        (format_of(&admin), highest_version(&admin)),
        (Format::One, 1)
    );

    third.agree(&["vote", &proposal]).exits(0).says("in force");
    let policy = admin.client().sync().unwrap().authority().policy().clone();
    assert_eq!((policy.format, policy.overrides.len()), (Format::Two, 0));
    admin.run(&["vote"]).exits(0).says("No change waits");
    admin.run(&["verify"]).exits(0);
}

/// `consent ARGS...` as the first release runs it.
fn released(user: &User, args: &[&str]) -> Command {
    let mut command = user.program(peer("released/consent"));
    command.args(args);
    command
}

fn starts(command: &mut Command) -> bool {
    let mut session = Session::start(command, Era::Legacy);
    session.open().get("result").is_some()
}

#[test]
#[ignore = "needs the first release"]
fn the_first_release_works_beside_this_one_until_the_switch_and_refuses_after_it() {
    let admin = User::new();
    let founded = Service::start(&mut released(&admin, &["serve", "--listen", "127.0.0.1:0"]));
    let (old, second) = (User::new(), admin.appoint("bo", "admin"));
    let by_old = |args: &[&str]| Run::of(&mut released(&old, args));
    by_old(&["join", &admin.ticket(&["old"])]).exits(0);
    admin.approve_lab("weather", weather("One."));
    let address = founded.url.trim_start_matches("http://").to_owned();
    founded.stop();
    let _service = Service::start(&mut admin.command(&["serve", "--listen", &address]));

    // All that this program writes to a ledger in format 1, the first release reads.
    admin.appoint("cy", "admin");
    assert!(starts(&mut admin.command(&GUARD)));
    second.lab("other", weather("Two."));
    second.on_lab("other", &["request", "--yes"]).exits(0);
    admin.set_policy("admin_quorum = 2");
    let proposal = admin.entries().to_string();
    let preview = admin.set_policy("format = 2");
    preview.says("old  consent/0.1.0").says("1 of the 2 votes");
    Run::of(&mut released(&admin, &["verify"])).exits(0);
    let lab = Path::new("weather.lab");
    std::fs::copy(admin.project().join(lab), old.project().join(lab)).unwrap();
    assert!(starts(&mut released(&old, &GUARD)));

    second.agree(&["vote", &proposal]).exits(0).says("in force");
    let before = admin.starts("weather");
    assert!(!starts(&mut released(&old, &GUARD)));
    assert_eq!(admin.starts("weather"), before);
    for command in ["status", "verify"] {
        assert_ne!(by_old(&[command]).code, Some(0));
    }
    assert!(starts(&mut old.command(&GUARD)));
    admin.run(&["verify"]).exits(0);
}
