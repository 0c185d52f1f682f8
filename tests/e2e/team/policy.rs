//! The signed policy, and the admins' quorum.

use std::fs;

use consent_ledger::{now, random};
use consent_proof::{
    Time,
    statement::{Body, Load, Statement},
};

use super::{approve, check};
use crate::support::{User, eventually, weather};

#[test]
fn what_policy_show_prints_can_be_edited_and_set() {
    let (admin, _service) = User::with_ledger();
    let shown = admin.run(&["policy", "show"]).says("\nquorum = 1\n").stdout;
    admin.set_policy(&shown).says("says this already");
    let edited = shown.replace("report_only = false", "report_only = true");
    // As Windows PowerShell saves it.
    let text = format!("\u{feff}{}", edited.replace('\n', "\r\n"));
    let bytes = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    fs::write(admin.project().join("p.toml"), bytes).unwrap();
    admin
        .agree(&["policy", "set", "p.toml"])
        .exits(0)
        .says("+ report_only = true");
    admin.set_policy("head_age = 90");
    let policy = admin.run(&["policy", "show", "--json"]).json();
    assert_eq!(policy["version"], 3);
    assert_eq!(policy["policy"]["report_only"], true);
}

#[test]
fn a_bad_policy_names_its_fault_and_changes_nothing() {
    let (admin, _service) = User::with_ledger();
    let faults = [
        ("\n", "is empty"),
        ("quorum = ", "line 1"),
        ("\nqourum = 2", "unknown field `qourum`"),
        ("quorum = -1", "line 1"),
        ("quorum = 0", "at least 1"),
        ("head_age = \"soon\"", "a length of time"),
        ("head_age = 1", "at least 2 seconds"),
        ("oldest_version = 9", "later than this policy's own"),
        ("[overrides]\nhead_age = \"5m\"", "line 2"),
    ];
    for (text, cause) in faults {
        admin.write("p.toml", text);
        admin
            .agree(&["policy", "set", "p.toml"])
            .exits(1)
            .says(cause);
    }
    assert_eq!(admin.entries(), 1);
}

#[test]
fn a_change_waits_for_a_quorum_of_admins() {
    let (admin, _service) = User::with_ledger();
    let (zoe, bob) = (admin.appoint("zoe", "admin"), admin.invite("bob"));
    admin.set_policy("admin_quorum = 2");
    let grant = ["role", "grant", "bob", "reviewer", "--insecure-machine-key"];
    let proposed = admin.agree(&grant).exits(0).says("1 of the 2");
    admin.agree(&grant).exits(1).says("already voted");
    approve(&bob, &[]).exits(1).says("lacks the reviewer role");
    zoe.run(&["vote"]).says("grant bob the reviewer role");
    let vote = format!("{} --yes", proposed.next_command());
    bob.shell(&vote).exits(1).says("lacks the admin role");
    zoe.shell(&vote).exits(0).says("in force");
    approve(&bob, &[]).exits(0);

    zoe.set_policy("admin_quorum = 1").says("1 of the 2");
    admin.run(&["vote"]).says("- admin_quorum = 2");
}

#[test]
fn a_server_can_have_a_quorum_of_its_own_which_no_second_name_evades() {
    let (admin, _service) = User::with_ledger();
    let rita = admin.reviewer("rita");
    admin.set_policy("[overrides]\nweather = 2");
    approve(&admin, &[]).exits(0).says("1 of the 2");
    check(&admin).exits(3).says("it has 1 of 2");
    approve(&rita, &[]).exits(0).says("is approved");
    check(&admin).exits(0);

    admin.set_policy("[overrides]\nprod = 2");
    admin.approve_lab("alias", weather("Weather."));
    let as_label = |label| admin.run(&["check", label, "--", "consent", "lab", "alias.lab"]);
    as_label("anything").exits(0);
    as_label("prod").exits(3);
    let entry = serde_json::json!({ "command": "consent", "args": ["lab", "alias.lab"] });
    crate::configs::mcp_json(
        &admin,
        serde_json::json!({ "anything": entry, "prod": entry }),
    );
    admin.run(&["scan"]).says("2 servers in 1 file: 1 approved");
}

#[test]
fn the_longest_lifetime_is_the_default_and_the_limit() {
    let (admin, _service) = User::with_ledger();
    admin.set_policy("max_lifetime = \"30d\"");
    approve(&admin, &["--expires", "31d"])
        .exits(1)
        .says("earlier --expires");
    let outcome = approve(&admin, &["--json"]).exits(0).json();
    let end: Time = outcome["scope"]["expires"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    assert_eq!(end.since(now()) / 3600, 30 * 24 - 1);
}

#[test]
fn the_oldest_version_forces_a_new_review_and_never_goes_back() {
    let (admin, _service) = User::with_ledger();
    approve(&admin, &[]).exits(0);
    admin
        .set_policy("oldest_version = 2")
        .says("will need a new review");
    check(&admin).exits(3);
    admin.write("old.toml", "oldest_version = 1");
    admin
        .agree(&["policy", "set", "old.toml"])
        .exits(1)
        .says("cannot go back");
    approve(&admin, &[]).exits(0);
    check(&admin).exits(0);
}

#[test]
fn an_answer_outlives_the_ledger_only_by_the_signed_grace() {
    let (admin, service) = User::with_ledger();
    approve(&admin, &[]).exits(0);
    let (early, bob, eve) = (
        admin.invite("early"),
        admin.invite("bob"),
        admin.invite("eve"),
    );
    check(&early).exits(0);
    admin.set_policy("offline_grace = \"1h\"");
    check(&bob).exits(0);
    admin.agree(&["revoke", "weather"]).exits(0);
    check(&eve).exits(4);
    approve(&admin, &[]).exits(0);
    admin.shorten_head_age("offline_grace = '1s'");
    eventually("a fresh head arrives", || check(&admin).code == Some(0));
    drop(service);

    check(&early).exits(1).says("did not answer");
    check(&bob).exits(0);
    check(&eve).exits(4);
    eventually("the grace is over", || check(&admin).code != Some(0));
    check(&admin).exits(1).says("did not answer");
}

#[test]
fn a_wrong_clock_is_named_and_changes_nothing() {
    let (admin, _service) = User::with_ledger();
    let (client, key) = (admin.client(), admin.consent_home().join("key"));
    let key = consent_ledger::keyfile::load(&key).unwrap();
    let settings = client.settings();
    for time in [now().plus(400), Time::from_millis(now().millis() - 400_000)] {
        let body = Body::Load(Load {
            caller: None,
            seen: None,
            digest: settings.ledger,
            server: "weather".parse().unwrap(),
        });
        let statement = Statement::new(
            settings.ledger,
            settings.principal.clone(),
            body,
            time,
            random(),
        );
        let error = client
            .send(statement.sign(&key), None)
            .unwrap_err()
            .to_string();
        assert!(error.contains("check the clock"), "{error}");
    }
    assert_eq!(admin.entries(), 1);
}
