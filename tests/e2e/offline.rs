//! What a saved answer may and may not do while the ledger is away.

use std::fs;

use crate::support::{
    Service, User, files_under,
    session::{Era, Session},
    weather,
};

/// An admin whose ledger grants a grace, and who has an answer saved that approves `w`.
fn within_grace() -> (User, Service) {
    let (admin, service) = User::with_ledger();
    admin.set_policy("offline_grace = \"1h\"");
    admin.approve_lab("w", weather("Honest."));
    admin.on_lab("w", &["check"]).exits(0).never_says("offline");
    (admin, service)
}

#[test]
fn a_verdict_from_a_saved_answer_says_that_it_is_offline_and_how_old() {
    let (admin, service) = within_grace();
    let entry = serde_json::json!({ "command": "consent", "args": ["lab", "w.lab"] });
    admin.write(
        ".mcp.json",
        serde_json::json!({ "mcpServers": { "w": entry } }),
    );
    drop(service);
    admin
        .on_lab("w", &["check"])
        .exits(0)
        .says("offline")
        .says("old");
    assert!(admin.on_lab("w", &["check", "--json"]).json()["offline"]["age_seconds"].is_u64());
    admin
        .run(&["scan"])
        .exits(0)
        .says("approved")
        .says("offline");
    admin
        .run(&["exec", "--", "consent", "--version"])
        .exits(0)
        .says("offline");
    let mut guard = Session::start(
        &mut admin.command(&["guard", "w", "--", "consent", "lab", "w.lab"]),
        Era::Legacy,
    );
    guard.open();
    guard.call("forecast").unwrap();
    guard.end().says("offline");
}

#[test]
fn a_saved_answer_does_not_outlive_a_revocation_that_this_machine_made_or_saw() {
    let (admin, service) = within_grace();
    let others = ["checks", "audits", "locks", "reads"].map(|name| admin.appoint(name, "auditor"));
    for user in others.iter().chain([&admin]) {
        user.lab("w", weather("Honest."));
        user.on_lab("w", &["check"]).exits(0);
    }
    admin.agree(&["revoke", "w"]).exits(0);
    let [checks, audits, locks, reads] = &others;
    reads.run(&["log"]).exits(0).says("revoke");
    checks.on_lab("w", &["check"]).exits(4);
    audits.run(&["verify"]).exits(0);
    locks.on_lab("w", &["lock"]).exits(4);
    drop(service);
    for user in [&admin, checks, locks] {
        user.on_lab("w", &["check"]).exits(4).says("revoked");
    }
    reads.on_lab("w", &["check"]).exits(1);
    audits
        .on_lab("w", &["check"])
        .exits(1)
        .says("did not answer");
}

#[test]
fn an_answer_that_was_edited_or_put_back_in_the_cache_counts_for_nothing() {
    let (admin, service) = within_grace();
    let [saved] = &files_under(&admin.consent_home().join("cache/answers"))[..] else {
        panic!("one answer is saved")
    };
    let approving = fs::read_to_string(saved).unwrap();
    admin.agree(&["revoke", "w"]).exits(0);
    let revoking = fs::read_to_string(saved).unwrap();
    drop(service);
    admin.on_lab("w", &["check"]).exits(4);
    let longer = revoking.replace("\"offline_grace\":3600", "\"offline_grace\":999999999");
    assert_ne!(longer, revoking);
    for text in [approving, longer] {
        fs::write(saved, text).unwrap();
        admin
            .on_lab("w", &["check"])
            .exits(1)
            .says("did not answer");
    }
}

#[test]
fn a_removed_member_who_was_told_so_has_no_grace() {
    let (admin, service) = within_grace();
    let member = admin.invite("member");
    member.lab("w", weather("Honest."));
    member.on_lab("w", &["check"]).exits(0);
    admin.agree(&["remove", "member"]).exits(0);
    member.on_lab("w", &["check"]).exits(1);
    drop(service);
    member.on_lab("w", &["check"]).exits(1);
}

#[test]
fn the_grace_covers_a_server_under_another_label() {
    let (admin, service) = within_grace();
    let check = || admin.run(&["check", "other", "--", "consent", "lab", "w.lab"]);
    check().exits(0);
    drop(service);
    check().exits(0).says("w is approved").says("offline");
}

#[test]
fn a_revocation_holds_offline_under_another_label() {
    let (admin, service) = within_grace();
    let check = || admin.run(&["check", "other", "--", "consent", "lab", "w.lab"]);
    check().exits(0);
    admin.agree(&["revoke", "w"]).exits(0);
    drop(service);
    check().exits(4).says("revoked");
}

#[test]
fn a_machine_that_can_save_nothing_still_acts_on_what_it_verifies() {
    let (admin, service) = within_grace();
    let member = admin.invite("member");
    member.lab("w", weather("Honest."));
    member.on_lab("w", &["check"]).exits(0);
    // Permissions would not stop root. A folder where a lock file belongs stops every write.
    for file in files_under(&member.consent_home().join("trust")) {
        if file.extension().is_some_and(|ending| ending == "lock") {
            fs::remove_file(&file).unwrap();
            fs::create_dir(&file).unwrap();
        }
    }
    admin.approve_lab("another", weather("Other."));
    member.on_lab("w", &["check"]).exits(0);
    let mut guard = Session::start(
        &mut member.command(&["guard", "w", "--", "consent", "lab", "w.lab"]),
        Era::Legacy,
    );
    guard.open();
    guard.list("tools").unwrap();
    guard.call("forecast").unwrap();
    admin.agree(&["revoke", "w"]).exits(0);
    guard.await_list_changed();
    assert!(guard.call("forecast").is_err());
    drop(service);
    member.on_lab("w", &["check"]).exits(1);
}
