//! From nothing to guarded, and again.

use std::fs;

use serde_json::json;

use super::{
    PASSPHRASE, as_person, configure, configured, entry, serves, set_up, times_asked, typing,
};
use crate::support::{Run, User, shell::native};

#[test]
fn one_command_guards_every_project_under_a_passphrase_that_is_chosen_once() {
    let user = User::new();
    let other = user.root().join("other");
    configure(&user, &json!({ "notes": entry(&user, "notes") }));
    let shared = json!({ "mcpServers": { "maps": entry(&user, "maps") } });
    let shared = user.write("../other/.mcp.json", shared);
    let local = json!({ "mcpServers": { "mail": entry(&user, "mail") } });
    let projects = json!({ "projects": { other.to_str().unwrap(): local } });
    user.write("../home/.claude.json", projects);

    as_person(&user, &["setup"])
        .exits(0)
        .says("Approved and guarded: 3 of 3");
    assert_eq!(times_asked(&user), 2);
    assert!(serves(&user, &configured(&user)["notes"]));
    assert!(fs::read_to_string(shared).unwrap().contains("\"guard\""));
    Run::of(user.command(&["check"]).current_dir(other)).exits(0);
    user.assert_never_stored(PASSPHRASE);

    let approvals = user.log(&["--kind", "approve"]);
    let manner = &approvals[0]["signed"]["statement"]["manner"];
    assert_eq!(*manner, json!({ "asked": false, "protected": true }));
    user.run(&["show", &approvals[0]["index"].to_string()])
        .says("nobody was asked, and the key was protected, by the signer's word");
    user.agree(&["revoke", "notes"]).exits(1).says("passphrase");
    user.run(&["verify"]).exits(0);
}

#[test]
fn a_second_run_takes_up_only_what_is_new_and_leaves_a_revocation_alone() {
    let user = set_up();
    let (starts, asked) = (user.starts("notes"), times_asked(&user));
    as_person(&user, &["setup"]).exits(0).says("1 of 1");
    assert_eq!((user.starts("notes"), times_asked(&user)), (starts, asked));

    as_person(&user, &["revoke", "notes"]).exits(0);
    let mut servers = configured(&user);
    servers["maps"] = entry(&user, "maps");
    configure(&user, &servers);
    let status = user.run(&["status"]).exits(0);
    let status = status.says(&native(
        "maps in ~/.cursor/mcp.json is new, and not approved",
    ));
    assert_eq!(status.next_command(), "consent setup");
    as_person(&user, &["setup"])
        .exits(0)
        .says(&native("notes in ~/.cursor/mcp.json is revoked"))
        .says("1 of 2");
    assert_eq!(user.starts("notes"), starts);
    assert!(serves(&user, &configured(&user)["maps"]));
}

#[test]
fn nothing_is_created_until_there_is_a_way_to_protect_the_key() {
    let user = User::new();
    user.run(&["setup"]).exits(2).says("--yes");
    user.agree(&["setup"]).exits(2).says("--key FILE");
    Run::of(typing(&user, "", &mut user.command(&["setup", "--yes"])))
        .exits(1)
        .says("needs a passphrase");
    user.agree(&["setup", "--key", "missing"]).exits(1);
    assert!(!user.data().exists());
    user.agree(&["setup", "--insecure-machine-key"])
        .exits(0)
        .says("no MCP server yet");
    as_person(&user, &["setup"])
        .exits(0)
        .says("now signed with");
}

#[test]
fn a_key_that_the_user_has_takes_the_place_of_a_new_one() {
    let user = User::new();
    let file = user.project().join("id");
    let key = consent_ledger::keyfile::generate();
    consent_ledger::keyfile::save_protected(&file, &key, PASSPHRASE.as_bytes()).unwrap();
    configure(&user, &json!({ "notes": entry(&user, "notes") }));
    as_person(&user, &["setup", "--key", "id"]).exits(0);
    assert_eq!(times_asked(&user), 1);
    let signer = consent_proof::key::PublicKey::of(&key).to_string();
    assert_eq!(user.log(&["--kind", "approve"])[0]["signed"]["key"], signer);
}

#[test]
fn a_server_that_fails_stops_no_other_and_is_named() {
    let user = User::new();
    let broken = json!({ "command": "consent", "args": ["lab", "missing.lab"] });
    configure(
        &user,
        &json!({ "broken": broken, "notes": entry(&user, "notes") }),
    );
    as_person(&user, &["setup"])
        .exits(1)
        .says("Guarded, but not approved:\n  broken")
        .says("1 of 2");
}

#[test]
fn with_an_invite_it_joins_requests_and_wraps() {
    let (admin, _service) = User::with_ledger();
    let (user, invite) = (User::new(), admin.ticket(&["bob"]));
    configure(&user, &json!({ "notes": entry(&user, "notes") }));
    for _ in 0..2 {
        as_person(&user, &["setup", &invite])
            .exits(0)
            .says("notes is requested");
    }
    assert!(!user.data().exists() && !serves(&user, &configured(&user)["notes"]));
    admin.agree(&["approve", "notes"]).exits(0);
    assert!(serves(&user, &configured(&user)["notes"]));

    let other = user.ssh_key("other");
    for args in [
        &["unwrap"][..],
        &["key", "use", &other],
        &["setup", "--key", &other],
    ] {
        user.agree(args).exits(1).says("takes your key");
    }
}

#[test]
#[ignore = "needs script and OpenSSH"]
fn at_a_terminal_many_servers_take_three_answers_and_a_passphrase() {
    let (admin, _service) = User::with_ledger();
    for (invite, last) in [
        (String::new(), "Approve these 3 servers?"),
        (
            admin.ticket(&["bob"]),
            "Send these 3 servers to the reviewers?",
        ),
    ] {
        let user = User::new();
        let all = ["notes", "maps", "mail"].map(|name| (name, entry(&user, name)));
        configure(&user, &all.into_iter().collect());
        let answers = format!(r"{PASSPHRASE}\n{PASSPHRASE}\ny\ny\ny\n");
        let line = format!("printf '{answers}' | script -qec 'consent setup {invite}' /dev/null");
        let run = user.shell(&line).exits(0).says(last);
        assert_eq!(run.stdout.matches("[y/N]").count(), 3, "{}", run.stdout);
        let read = format!("ssh-keygen -y -P '{PASSPHRASE}' -f $CONSENT_HOME/signing-key");
        user.shell(&read).exits(0).says("ssh-ed25519");
        if invite.is_empty() {
            let approval = &user.log(&["--kind", "approve"])[0];
            assert_eq!(approval["signed"]["statement"]["manner"]["asked"], true);
        }
    }
}

#[test]
#[cfg(unix)]
fn a_guard_finds_the_folders_though_its_client_drops_the_variables_that_chose_them() {
    let user = User::with_usual_folders();
    configure(&user, &json!({ "notes": entry(&user, "notes") }));
    let mut setup = user.command(&["setup", "--yes"]);
    setup.env("XDG_DATA_HOME", user.root().join("data"));
    setup.env("XDG_CONFIG_HOME", user.root().join("config"));
    Run::of(typing(&user, PASSPHRASE, &mut setup)).exits(0);
    assert!(serves(&user, &configured(&user)["notes"]));
    let later = user.root().join("later");
    Run::of(user.command(&["check"]).env("XDG_DATA_HOME", &later)).exits(0);
    Run::of(user.command(&["status"]).env("XDG_CONFIG_HOME", &later)).says("no ledger is set up");
}

#[test]
fn someone_who_began_alone_moves_to_a_team_and_a_bad_invite_changes_nothing() {
    let ((admin, _service), user) = (User::with_ledger(), set_up());
    let used = admin.ticket(&["eve"]);
    User::new().run(&["join", &used]).exits(0);
    as_person(&user, &["setup", &used]).exits(1);
    user.run(&["check"]).exits(0);
    let invite = admin.ticket(&["bob"]);
    user.agree(&["setup", &invite])
        .exits(1)
        .says("takes your key");
    as_person(&user, &["setup", &invite])
        .exits(0)
        .says("notes is requested")
        .never_says("consent approve");
    assert!(!serves(&user, &configured(&user)["notes"]));
    user.run(&["status"])
        .never_says("consent setup")
        .never_says("consent request");
}

#[test]
fn a_server_whose_tools_have_changed_is_not_counted_as_well() {
    let user = set_up();
    user.lab("notes", crate::support::weather("Now otherwise."));
    assert!(!serves(&user, &configured(&user)["notes"]));
    as_person(&user, &["setup"])
        .says("is changed since")
        .says("0 of 1");
}

#[test]
#[ignore = "needs script"]
fn a_second_run_reviews_changed_tools_and_a_variable_that_it_has_just_declared() {
    let user = User::new();
    let notes = entry(&user, "notes");
    user.shell("echo '# $NOTES_READ_ONLY' >>../notes.sh")
        .exits(0);
    configure(&user, &json!({ "notes": notes }));
    user.agree(&["setup", "--insecure-machine-key"]).exits(0);
    let again = "yes | head -n 5 | script -qec 'consent setup --insecure-machine-key' /dev/null";
    user.lab("notes", crate::support::weather("Now otherwise."));
    assert!(!serves(&user, &configured(&user)["notes"]));
    user.shell(again).says("Now otherwise.").says("1 of 1");
    let run = user.shell(&format!("export NOTES_READ_ONLY=1; {again}"));
    assert_eq!(run.says("1 of 1").stdout.matches("Declare").count(), 1);
}
