//! Keys: signing with OpenSSH's, ending them, and rotating the ledger's own.

use std::{fs, process::Stdio};

use consent_proof::key::PublicKey;

use super::{Hosted, approve, check, machine_key, on_snapshot};
use crate::support::{Run, User, eventually, weather};

#[test]
fn the_host_of_a_teams_ledger_holds_no_key_that_can_decide() {
    let Hosted {
        host,
        admin,
        service: _service,
    } = Hosted::new();
    assert!(!host.consent_home().join("key").exists());
    let secret = fs::read_to_string(admin.project().join("id")).unwrap();
    host.assert_never_stored(secret.lines().nth(3).unwrap());
    approve(&admin, &[]).exits(0);

    // Without the OpenSSH key the machine reads, and decides nothing.
    fs::remove_file(admin.project().join("id")).unwrap();
    check(&admin).exits(0);
    admin.agree(&["revoke", "weather"]).exits(1);
    let settings = admin.consent_home().join("settings.toml");
    let text = fs::read_to_string(&settings).unwrap();
    fs::write(settings, text.replace("signing_key", "# signing_key")).unwrap();
    admin
        .agree(&["revoke", "weather"])
        .exits(1)
        .says("can only read");
    check(&admin).exits(0);
}

#[test]
fn a_machines_key_stops_deciding_once_a_protected_one_takes_over() {
    let (admin, _service) = User::with_ledger();
    approve(&admin, &[]).exits(0);
    admin.ssh_key("id");
    // A key that cannot sign takes nothing over.
    let lost = admin.ssh_key("lost");
    fs::remove_file(admin.project().join("lost")).unwrap();
    admin.agree(&["key", "use", &lost]).exits(1);
    admin.run(&["whoami"]).never_says("(reads)");
    admin
        .agree(&["key", "use", "id"])
        .exits(0)
        .says("no passphrase");
    let me = admin.run(&["whoami"]);
    me.says(&format!("{} (reads)", machine_key(&admin)))
        .says("(decides)");
    check(&admin).exits(0);
    admin.agree(&["revoke", "weather"]).exits(0);
}

#[test]
fn a_role_never_lets_the_key_that_joined_decide_unless_that_is_asked_for() {
    let (admin, _service) = User::with_ledger();
    let rita = admin.invite("rita");
    let (joined, before) = (machine_key(&rita), admin.entries());
    let grant = |more: &[&str]| admin.agree(&[&["role", "grant", "rita"], more].concat());
    grant(&["reviewer"]).exits(2).says("--key FILE.pub");
    grant(&["admin", "--key", &joined]).exits(2);
    admin
        .agree(&["key", "add", "rita", &joined])
        .exits(2)
        .says("--device");
    assert_eq!(admin.entries(), before);
    rita.run(&["status"]).says("consent request NAME");

    grant(&["reviewer", "--insecure-machine-key"]).exits(0);
    approve(&rita, &[]).exits(0);
    grant(&["admin"]).exits(2);
    let public = rita.ssh_key("id");
    grant(&["admin", "--key", &public])
        .exits(0)
        .says("consent key use");
    // She is told before she is asked anything.
    rita.run(&["revoke", "weather"])
        .exits(1)
        .says("can only read");
    rita.run(&["key", "use", "id"]).exits(0);
    rita.agree(&["revoke", "weather"]).exits(0);
}

#[test]
fn a_reviewer_who_takes_a_protected_key_is_told_all_that_an_admin_must_run() {
    let (admin, _service) = User::with_ledger();
    let rita = admin.reviewer("rita");
    rita.ssh_key("id");
    let said = rita.run(&["key", "use", "id"]).exits(0).stdout;
    for command in said.lines().skip(1) {
        admin.shell(&format!("{command} --yes")).exits(0);
    }
    rita.run(&["whoami"])
        .says(&format!("{} (reads)", machine_key(&rita)));
    approve(&rita, &[]).exits(0);
}

#[test]
fn a_retired_keys_approvals_stand_and_a_stolen_keys_fall_from_the_index_on() {
    let (admin, _service) = User::with_ledger();
    let rita = admin.reviewer("rita");
    let key = machine_key(&rita);
    approve(&rita, &[]).exits(0);
    let theft = admin.entries().to_string();
    rita.write("tools.json", weather("Stolen."));
    rita.agree(&["approve", "other", "--snapshot", "tools.json"])
        .exits(0);
    admin.write("other.json", weather("Stolen."));
    let other = || admin.run(&["check", "other", "--snapshot", "other.json"]);

    admin.agree(&["key", "retire", "rita", &key]).exits(0);
    check(&rita).exits(1).says("the key is unknown");
    other().exits(0);
    admin
        .agree(&["key", "revoke", "rita", &key, "--from", &theft])
        .exits(0);
    other().exits(3);
    check(&admin).exits(0);
    admin
        .agree(&["key", "add", "rita", &key, "--device"])
        .exits(1)
        .says("enrolled before");
    admin.run(&["verify"]).exits(0);
}

#[test]
fn a_stolen_admin_key_takes_its_invites_with_it_and_its_other_changes_are_listed() {
    let (admin, _service) = User::with_ledger();
    let zoe = admin.appoint("zoe", "admin");
    let (ghost, bob) = (zoe.invite("ghost"), zoe.invite("bob"));
    zoe.agree(&["role", "grant", "ghost", "auditor"]).exits(0);
    let revoked = admin.agree(&["key", "revoke", "zoe", &machine_key(&zoe)]);
    revoked
        .exits(0)
        .says("stands unless you undo it: grant ghost the auditor role");
    check(&ghost).exits(1).says("the key is unknown");

    // An honest member is vouched for again, and the ledger is not taken for a liar.
    admin
        .agree(&["key", "add", "bob", &machine_key(&bob), "--device"])
        .exits(0);
    check(&bob).exits(3).says("not approved");
}

#[test]
fn the_last_admin_stays_and_no_change_puts_a_quorum_out_of_reach() {
    let (admin, _service) = User::with_ledger();
    let rita = admin.reviewer("rita");
    admin.set_policy("quorum = 2");
    admin.write("three.toml", "[overrides]\nprod = 3");
    admin.write("two.toml", "admin_quorum = 2");
    let (own, hers, before) = (machine_key(&admin), machine_key(&rita), admin.entries());
    let changes: [&[&str]; 9] = [
        &["remove", "admin"],
        &["role", "revoke", "admin", "admin"],
        &["key", "retire", "admin", &own],
        &["key", "limit", "admin", &own],
        &["remove", "rita"],
        &["role", "revoke", "rita", "reviewer"],
        &["key", "revoke", "rita", &hers],
        &["policy", "set", "three.toml"],
        &["policy", "set", "two.toml"],
    ];
    for change in changes {
        admin
            .agree(change)
            .exits(1)
            .says("grant the role or lower the quorum first")
            .says("consent key add");
    }
    assert_eq!(admin.entries(), before);
}

#[test]
fn an_admin_can_leave_once_there_is_another() {
    let (admin, _service) = User::with_ledger();
    let zoe = admin.appoint("zoe", "admin");
    admin
        .agree(&["role", "grant", "zoe", "reviewer", "--insecure-machine-key"])
        .exits(0);
    admin
        .agree(&["remove", "admin"])
        .exits(0)
        .says("can no longer read");
    zoe.run(&["role", "list"]).never_says("admin, ");
}

#[test]
fn an_unknown_weak_or_other_kind_of_key_is_named_and_changes_nothing() {
    let (admin, _service) = User::with_ledger();
    let (stranger, before) = (admin.ssh_key("stranger"), admin.entries());
    admin
        .agree(&["key", "retire", "admin", &stranger])
        .exits(1)
        .says("consent key list");
    let mut neutral = [0; 32];
    neutral[0] = 1;
    admin.write("weak.pub", PublicKey::from(neutral));
    admin.write("rsa.pub", "ssh-rsa AAAAB3NzaC1yc2EAAAADAQABAAAAgQ== me");
    for (file, cause) in [
        ("weak.pub", "is weak"),
        ("rsa.pub", "ssh-keygen -t ed25519"),
        ("none.pub", "No such file"),
    ] {
        admin
            .agree(&["key", "add", "admin", file])
            .exits(2)
            .says(cause);
        User::new()
            .run(&[
                "serve",
                "--admin-key",
                admin.project().join(file).to_str().unwrap(),
            ])
            .exits(2)
            .says(cause);
    }
    admin
        .agree(&["key", "rotate-ledger", &stranger])
        .exits(1)
        .says("does not hold that key");
    assert_eq!(admin.entries(), before);
}

#[test]
fn clients_follow_the_ledgers_key_through_rotations_and_restarts() {
    let (admin, service) = User::with_ledger();
    let (bob, sleeper) = (admin.invite("bob"), admin.invite("sleeper"));
    approve(&admin, &[]).exits(0);
    check(&sleeper).exits(0);
    let ledger_key = || {
        admin
            .client()
            .sync()
            .unwrap()
            .authority()
            .verifier(u64::MAX)
            .key
    };
    let first = ledger_key();
    admin.agree(&["key", "rotate-ledger"]).exits(0);
    assert_ne!(ledger_key(), first);
    check(&bob).exits(0);
    let prepared = admin
        .run(&["key", "rotate-ledger", "--prepare"])
        .exits(0)
        .stdout;
    admin
        .agree(&["key", "rotate-ledger", prepared.trim()])
        .exits(0);
    assert_eq!(ledger_key().to_string(), prepared.trim());

    // Killed before it has saved a head under the new key.
    let listen = service.url.replace("http://", "");
    drop(service);
    let service =
        crate::support::Service::start(&mut admin.command(&["serve", "--listen", &listen]));
    for user in [&bob, &sleeper, &admin.invite("newcomer")] {
        check(user).exits(0);
    }
    admin.run(&["verify"]).exits(0);
    admin.run(&["export", "copy"]).exits(0);
    admin.run(&["verify", "--from", "copy"]).exits(0);
    service.stop().exits(0);
    admin
        .run(&["verify", "--from", admin.data().to_str().unwrap()])
        .exits(0);
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_reviewer_signs_with_a_passphrase_or_through_ssh_agent() {
    let (admin, _service) = User::with_ledger();
    let rita = admin.invite("rita");
    let setup = r#"ssh-keygen -q -t ed25519 -N 'open sesame' -f id &&
        printf '#!/bin/sh\necho "$PHRASE"\n' > ask && chmod +x ask"#;
    rita.shell(setup).exits(0);
    let public = rita.project().join("id.pub");
    admin
        .agree(&[
            "role",
            "grant",
            "rita",
            "reviewer",
            "--key",
            public.to_str().unwrap(),
        ])
        .exits(0);
    rita.run(&["key", "use", "id"])
        .exits(0)
        .never_says("warning");

    // What an agent with a shell on her machine can do.
    approve(&rita, &[]).exits(1).says("no terminal");
    let with = |variables: &str, command: &str| {
        rita.shell(&format!("{variables} consent {command} --yes"))
    };
    let approval = "approve weather --snapshot tools.json";
    with("SSH_ASKPASS=./ask PHRASE=guess", approval)
        .exits(1)
        .says("passphrase is wrong");
    check(&rita).exits(3);
    with("SSH_ASKPASS=./ask PHRASE='open sesame'", approval).exits(0);
    check(&rita).exits(0);

    let socket = rita.root().join("agent");
    let mut agent = rita.program("ssh-agent");
    // It asks this program to confirm each use, and is told no.
    agent
        .env("SSH_ASKPASS", "false")
        .env("SSH_ASKPASS_REQUIRE", "force");
    let mut agent = agent
        .args(["-D", "-a"])
        .arg(&socket)
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    eventually("the agent listens", || socket.exists());
    let socket = format!("SSH_AUTH_SOCK={}", socket.display());
    let add = |flag: &str| -> Run {
        let ask = "SSH_ASKPASS=./ask SSH_ASKPASS_REQUIRE=force PHRASE='open sesame'";
        rita.shell(&format!("{socket} {ask} ssh-add {flag} id"))
    };
    rita.run(&["key", "use", "id.pub"]).exits(0);
    let runs = [
        add("-c"),
        with(&socket, "revoke weather"),
        add("-d"),
        add(""),
        with(&socket, "revoke weather"),
    ];
    agent.kill().unwrap();
    agent.wait().unwrap();
    let [confirming, declined, _, added, signed] = runs;
    confirming.exits(0);
    declined.exits(1).says("ssh-agent refused");
    added.exits(0);
    signed.exits(0);
    on_snapshot(&rita, "Weather.", &["check"]).exits(4);
}

#[test]
fn the_host_takes_only_the_public_half_of_an_admins_key() {
    let host = User::new();
    host.ssh_key("id");
    host.run(&["serve", "--listen", "127.0.0.1:0", "--admin-key", "id"])
        .exits(2)
        .says("give its .pub file");
    assert!(!host.data().exists());
}
