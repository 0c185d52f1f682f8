//! What a release has promised: its stored ledgers, its README and its manual pages.

use std::{fs, path::Path};

use crate::support::{Service, User, files_under, outside::peer, weather};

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
#[ignore = "needs real servers"]
fn the_readmes_first_commands_work() {
    let (user, _service) = User::with_ledger();
    let readme = fs::read_to_string(Path::new(ROOT).join("README.md")).unwrap();
    let first_screen = readme.split("\n## ").next().unwrap();
    let commands: Vec<_> = first_screen
        .lines()
        .filter(|line| line.starts_with("consent "))
        .collect();
    assert_eq!(commands.len(), 4);
    // With no network and no terminal, the installed release stands in for npx, and --yes for the user.
    let installed = format!(
        "node {}",
        peer("node/node_modules/filesystem/dist/index.js").display()
    );
    for command in commands {
        let command = command.replace(
            "npx -y @modelcontextprotocol/server-filesystem@2026.8.31",
            &installed,
        );
        user.shell(&command.replace("approve", "approve --yes"))
            .exits(0);
    }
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
