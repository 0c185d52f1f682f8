//! A guard decides from what it fetched beforehand, and keeps that up to date.

use super::*;

#[test]
fn a_revoked_version_is_stopped_though_its_subject_can_no_longer_be_fetched() {
    let (user, service) = User::with_ledger();
    let version = |text| json!({ "tools": [tool("steady", "Steady."), tool("moving", text)] });
    user.lab("w", version("One."));
    user.on_lab("w", &["approve", "--yes", "--on-mismatch", "withhold"])
        .exits(0);
    user.lab("w", version("Two."));
    let digest = user.on_lab("w", &["digest"]).stdout;
    let digest = digest.split_whitespace().next().unwrap();
    user.on_lab("w", &["approve", "--yes", "--expect", digest])
        .exits(0);
    user.agree(&["revoke", "w", "--digest", digest]).exits(0);

    user.lab("w", version("One."));
    let mut client = guard(&user);
    client.call("steady").unwrap();
    drop(service);
    fs::remove_dir_all(user.consent_home().join("cache/subjects")).unwrap();
    user.lab("w", version("Two."));
    _ = client.list("tools");
    assert_blocked(client.call("steady"), "revoked");
}

#[test]
fn a_blocked_guard_starts_once_its_server_is_approved_under_another_name() {
    let (user, _service) = User::with_ledger();
    user.shorten_head_age("");
    user.lab("w", weather("Honest."));
    let mut client = guard_with(&user, Era::Modern, &[]);
    eventually("the guard blocks", || {
        let listed = client.list("tools");
        listed.is_err_and(|notice| notice.to_string().contains("not approved"))
    });
    let approve = [
        "approve", "--yes", "shared", "--", "consent", "lab", "w.lab",
    ];
    eventually("it is approved", || user.run(&approve).succeeded());
    eventually("the guard finds the other name", || {
        client.list("tools").is_ok()
    });
    user.agree(&["revoke", "shared"]).exits(0);
    eventually("the guard stops", || client.call("forecast").is_err());
}

#[test]
fn a_revocation_holds_in_report_only_mode() {
    let (user, _service) = User::with_ledger();
    user.approve_lab("w", weather("Honest."));
    user.set_policy("report_only = true");
    let mut client = guard(&user);
    client.call("forecast").unwrap();
    user.agree(&["revoke", "w"]).exits(0);
    eventually("the guard stops", || client.call("forecast").is_err());
    let starts = user.starts("w");
    assert_blocked(guard_with(&user, Era::Modern, &[]).list("tools"), "revoked");
    assert_eq!(user.starts("w"), starts);
}
