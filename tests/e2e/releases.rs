//! What a release has promised: its stored ledgers and its man pages.

use std::{fs, path::Path};

use crate::support::{Service, User, files_under, weather};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn a_ledger_in_the_first_format_opens_whole_and_takes_more() {
    let (user, fixture) = (
        User::new(),
        Path::new(ROOT).join("tests/fixtures/ledger-v1"),
    );
    for file in files_under(&fixture) {
        let copy = user
            .consent_home()
            .join(file.strip_prefix(&fixture).unwrap());
        consent_ledger::files::replace(&copy, &fs::read(file).unwrap()).unwrap();
    }
    let _service = Service::start(&mut user.command(&["serve", "--listen", "127.0.0.1:0"]));
    user.run(&["verify"]).exits(0).says("verified 5 entries");
    for (description, exit) in [("One.", 4), ("Two.", 0), ("Three.", 3)] {
        user.write("tools.json", weather(description));
        user.run(&["check", "weather", "--snapshot", "tools.json"])
            .exits(exit);
    }
    user.run(&["verify"]).exits(0).says("verified 6 entries");
}

#[test]
fn completions_and_man_pages_cover_the_commands() {
    let user = User::new();
    user.run(&["completions", "bash"])
        .exits(0)
        .says("--on-mismatch");
    user.run(&["man", "man1"]).exits(0);
    assert!(
        fs::read_to_string(user.project().join("man1/consent-approve.1"))
            .unwrap()
            .contains("expect")
    );
}
