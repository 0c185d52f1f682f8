//! Invites, roles and groups.

use std::fs;

use consent_ledger::now;
use consent_proof::Time;
use serde_json::json;

use super::{approve, check, machine_key};
use crate::support::{Run, User, eventually, with_least_time};

/// Checks that joining with `args` fails for `cause`, and leaves neither a key nor an entry.
#[track_caller]
fn assert_refused(admin: &User, args: &[&str], cause: &str) {
    let (user, before) = (User::new(), admin.entries());
    let run = user.run(&[&["join"], args].concat()).says(cause);
    assert_ne!(run.code, Some(0));
    for name in ["key", "settings.toml", "ca.pem"] {
        // Under a name that is taken, an admin may yet enrol the key.
        let is_kept = name == "key" && cause.contains("taken");
        assert_eq!(user.consent_home().join(name).exists(), is_kept, "{name}");
    }
    assert_eq!(admin.entries(), before);
}

#[test]
fn an_invite_makes_one_member_with_its_own_name_and_groups() {
    let (admin, _service) = User::with_ledger();
    let (ticket, bob) = (admin.ticket(&["bob", "--group", "data"]), User::new());
    assert_refused(&admin, &[&ticket, "--name", "eve"], "for bob alone");
    bob.run(&["join", &ticket]).exits(0);
    let me = bob.run(&["whoami", "--json"]).json();
    assert_eq!(
        [&me["principal"], &me["roles"], &me["groups"]],
        [&json!("bob"), &json!(["member"]), &json!(["data"])]
    );
    bob.run(&["join", &ticket]).exits(0);
    assert_refused(&admin, &[&ticket], "spent; ask an admin");
    admin.run(&["invite", "bob"]).exits(1).says("taken");
    bob.run(&["invite", "eve"])
        .exits(1)
        .says("lacks the admin role");
    bob.run(&["whoami"]).exits(0).says("data");
}

#[test]
fn an_invite_ends_with_its_time_its_cancellation_or_its_admin() {
    let (admin, _service) = User::with_ledger();
    let invite = |time: &str| admin.run(&["invite", "ann", "--expires", time, "--json"]);
    let brief = with_least_time(invite, Run::succeeded).json();
    let cancelled = admin.run(&["invite", "--fleet", "--json"]).json();
    let index = cancelled["index"].to_string();
    admin.agree(&["invite", "--cancel", &index]).exits(0);
    assert_refused(
        &admin,
        &[cancelled["invite"].as_str().unwrap(), "--name", "x"],
        "cancelled",
    );

    let orphan = admin.appoint("zoe", "admin").ticket(&["cy"]);
    admin.agree(&["role", "revoke", "zoe", "admin"]).exits(0);
    assert_refused(&admin, &[&orphan], "its admin has left");
    let end: Time = brief["expires"].as_str().unwrap().parse().unwrap();
    eventually("its time is over", || now() > end);
    assert_refused(&admin, &[brief["invite"].as_str().unwrap()], "expired");
}

#[test]
fn a_fleet_picks_only_names_that_are_free_and_pass_for_no_other() {
    let (admin, _service) = User::with_ledger();
    let fleet = admin.ticket(&["--fleet", "2"]);
    User::new()
        .run(&["join", &fleet, "--name", "laptop-1"])
        .exits(0);
    admin.ticket(&["carol"]);
    for name in ["admin", "Admin", "laptop-1", "LAPTOP-1", "carol"] {
        assert_refused(
            &admin,
            &[&fleet, "--name", name],
            "is taken; choose another",
        );
    }
    let second = User::new();
    let by_login = Run::of(second.command(&["join", &fleet]).env("USER", "dan"));
    by_login.exits(0).says("as dan");
    assert_refused(&admin, &[&fleet, "--name", "third"], "spent");
}

#[test]
fn ci_jobs_share_one_credential_and_add_no_entries() {
    let (admin, _service) = User::with_ledger();
    approve(&admin, &[]).exits(0);
    let credential = admin.ticket(&["ci", "--ci"]);
    let before = admin.entries();
    for job in [User::new(), User::new()] {
        let input = fs::File::open(job.write("secret", &credential)).unwrap();
        Run::of(job.command(&["join", "-"]).stdin(input)).exits(0);
        check(&job).exits(0);
        approve(&job, &[]).exits(1).says("lacks the reviewer role");
    }
    assert_eq!(admin.entries(), before);
    admin.agree(&["remove", "ci"]).exits(0);
    assert_refused(&admin, &[&credential], "the key is unknown");
}

#[test]
fn a_wrapped_invite_works_and_a_damaged_one_is_named_but_never_repeated() {
    let (admin, _service) = User::with_ledger();
    let ticket = admin.ticket(&["bob"]);
    let cut = &ticket[..ticket.len() - 9];
    assert_refused(&admin, &[cut], "cut short");
    User::new().run(&["join", cut]).never_says(&cut[9..40]);
    assert_refused(&admin, &["hello"], "starts with consent1_");
    let wrapped = format!(" \"{}\r\n{}\"\n", &ticket[..70], &ticket[70..]);
    User::new().run(&["join", &wrapped]).exits(0);
}

#[test]
fn an_invite_never_replaces_a_pinned_ledger() {
    let ((admin, _one), (other, _two)) = (User::with_ledger(), User::with_ledger());
    let bob = admin.invite("bob");
    let pinned = bob.client().settings().clone();
    bob.run(&["join", &other.ticket(&["bob"])])
        .exits(1)
        .says("another ledger");
    bob.run(&["join", &admin.ticket(&["rob"])])
        .exits(1)
        .says("already bob");
    assert_eq!(*bob.client().settings(), pinned);
}

#[test]
fn a_second_machine_joins_once_an_admin_enrols_its_key() {
    let (admin, _service) = User::with_ledger();
    let address = admin.invite("bob").run(&["whoami", "--address"]).stdout;
    let desktop = User::new();
    let joined = desktop.run(&["join", &address]).exits(0);
    desktop.run(&["whoami"]).exits(1).says("the key is unknown");
    admin
        .shell(&format!("{} --yes", joined.next_command()))
        .exits(0);
    desktop
        .run(&["whoami"])
        .exits(0)
        .says("bob")
        .says(&machine_key(&desktop));
}

#[test]
fn groups_decide_whom_an_approval_covers() {
    let (admin, _service) = User::with_ledger();
    let bob = admin.invite("bob");
    approve(&admin, &["--group", "data"]).exits(0);
    check(&bob).exits(4).says("out of scope");
    bob.agree(&["group", "add", "bob", "data"])
        .exits(1)
        .says("lacks the admin role");
    admin
        .run(&["group", "add", "bob", "data"])
        .exits(2)
        .says("--yes");
    admin
        .agree(&["group", "add", "bob", "data", "ops"])
        .exits(0);
    check(&bob).exits(0);
    admin.agree(&["group", "remove", "bob", "data"]).exits(0);
    check(&bob).exits(4);
    admin.run(&["key", "list", "bob"]).says("groups   ops");
    admin
        .agree(&["group", "add", "bobb", "data"])
        .exits(1)
        .says("not a principal");
}

#[test]
fn a_role_is_needed_while_it_is_used_and_what_was_approved_stands() {
    let (admin, _service) = User::with_ledger();
    let rita = admin.reviewer("rita");
    approve(&rita, &[]).exits(0);
    let roles = rita.run(&["role", "list", "--json"]).json();
    assert_eq!(roles["reviewer"], json!(["admin", "rita"]));
    admin
        .agree(&["role", "revoke", "rita", "reviewer"])
        .exits(0);
    let refusal = rita.agree(&["revoke", "weather"]).exits(1);
    refusal.says("consent role grant rita reviewer");
    admin.agree(&["remove", "rita"]).exits(0);
    check(&rita).exits(1).says("the key is unknown");
    check(&admin).exits(0);
    admin
        .run(&["invite", "rita"])
        .exits(1)
        .says("never used again");
}

#[cfg(unix)]
#[test]
fn keys_and_data_are_private_to_their_owner() {
    use std::os::unix::fs::PermissionsExt as _;
    let team = super::Hosted::new();
    let bob = team.admin.invite("bob");
    approve(&team.admin, &[]).exits(0);
    team.admin.agree(&["key", "rotate-ledger"]).exits(0);
    check(&bob).exits(0);
    team.admin.run(&["log", "--server", "weather"]).exits(0);
    team.service.stop().exits(0);
    let is_private =
        |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o077 == 0;
    for user in [&team.host, &team.admin, &bob] {
        assert!(is_private(&user.consent_home()));
        for file in crate::support::files_under(&user.consent_home()) {
            // sled makes its own files, in a folder that is ours.
            let index = user.data().join("index");
            let guarded = if file.starts_with(&index) {
                &index
            } else {
                &file
            };
            assert!(is_private(guarded), "{}", guarded.display());
        }
    }
}

#[test]
fn the_log_names_the_groups_that_an_invite_gives() {
    let (admin, _service) = User::with_ledger();
    admin.ticket(&["bob", "--group", "production"]);
    admin
        .run(&["log", "--kind", "invite"])
        .exits(0)
        .says("for bob, in the groups")
        .says("production");
}

#[test]
fn an_invite_that_no_other_machine_can_use_says_so() {
    let (admin, service) = User::with_ledger();
    admin
        .run(&["invite", "bob"])
        .exits(0)
        .says("only this machine can reach");
    service.stop().exits(0).never_says("worker");
}
