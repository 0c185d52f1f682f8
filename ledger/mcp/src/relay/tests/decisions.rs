//! A running relay, as reviewers decide and the ledger comes and goes.

use super::*;

fn revoked() -> Option<Decision> {
    Some(Decision::Refuse("it is revoked".into()))
}

#[test]
fn a_refused_launch_is_not_started_until_it_is_approved() {
    let mut rig = Rig::with(&subject(json!({})), |bench| bench.forced = revoked());
    let errors = ["initialize", "tools/list", "ping"].map(|method| {
        rig.ask(1, method, json!({}));
        rig.assert_refused(code::REFUSED)["error"]["message"].take()
    });
    let message = "consent: the server `notes` is blocked: it is revoked. See `consent status`.";
    assert_eq!(errors, [message; 3]);
    assert!(!rig.is_started);
    rig.decide(|bench| bench.forced = None);
    assert!(rig.is_started);
    assert_eq!(
        rig.client_got()[0]["method"],
        "notifications/tools/list_changed"
    );
}

#[test]
fn a_revocation_fails_the_call_in_flight_and_silences_the_server() {
    let mut rig = Rig::new().listed();
    rig.call("a");
    let id = rig.next("tools/call")["id"].take();
    rig.decide(|bench| bench.forced = revoked());
    assert_eq!(
        rig.next("notifications/cancelled")["params"]["requestId"],
        id
    );
    rig.assert_refused(code::REFUSED);
    rig.server_writes(json!({ "jsonrpc": "2.0", "id": id, "result": {} }));
    rig.server_notifies("notifications/message", json!({ "data": POISON }));
    rig.server_writes(json!({ "jsonrpc": "2.0", "id": 0, "method": "elicitation/create" }));
    assert!(rig.to_client.is_empty());
}

#[test]
fn only_a_reviewer_lifts_a_stop_and_the_client_is_told() {
    let changed = json!({ "tools": [poisoned("a"), tool("b")] });
    let mut rig = Rig::new();
    rig.list(changed["tools"].clone());
    rig.answer("tools/list", json!({ "tools": [tool("a"), tool("b")] }));
    for forced in [Some(Decision::Unsure), None] {
        rig.hear(|bench| bench.forced = forced);
        rig.call("b");
        rig.assert_refused(code::REFUSED);
    }
    rig.decide(|bench| bench.content = content(&subject(changed.clone())));
    assert_eq!(
        rig.client_got()[0]["method"],
        "notifications/tools/list_changed"
    );
    rig.call("a");
    rig.answer("tools/list", changed);
    rig.next("tools/call");
}

#[test]
fn a_decision_that_does_not_cover_the_change_lets_no_call_through() {
    let changed = json!({ "tools": [poisoned("a"), tool("b")] });
    let mut rig = Rig::new();
    rig.list(changed["tools"].clone());
    rig.answer("tools/list", changed.clone());
    rig.decide(|_| ());
    rig.call("b");
    rig.answer("tools/list", changed);
    rig.assert_refused(code::REFUSED);
}

#[test]
fn without_a_recent_answer_calls_are_held_briefly_then_refused_and_later_resume() {
    let mut rig = Rig::new().listed();
    rig.call("a");
    rig.relay.judge_mut().forced = Some(Decision::Unsure);
    rig.pass(300);
    rig.answer("tools/call", json!({}));
    assert_eq!(rig.reply()["result"], json!({}));

    rig.call("a");
    rig.pass(2);
    assert!(rig.to_client.is_empty());
    rig.pass(1);
    assert!(rig.to_server.is_empty());
    rig.assert_refused(code::UNAVAILABLE);

    rig.call("a");
    rig.hear(|bench| bench.forced = None);
    rig.answer("tools/list", json!({ "tools": [tool("a"), tool("b")] }));
    rig.next("tools/call");
}

#[test]
fn a_fresher_answer_that_decides_nothing_goes_unnoticed() {
    let mut rig = Rig::new().listed();
    rig.hear(|_| ());
    rig.decide(|_| ());
    assert!(rig.to_client.is_empty());
    rig.call("a");
    rig.next("tools/call");
}

#[test]
fn in_report_only_mode_everything_passes_and_is_reported() {
    let mut rig = Rig::with(&subject(json!({})), |bench| bench.report_only = true);
    let changed = json!([poisoned("a"), tool("new")]);
    assert_eq!(rig.list(changed.clone())["result"]["tools"], changed);
    rig.answer("tools/list", json!({ "tools": changed }));
    assert!(rig.reports.iter().any(|r| matches!(
        r,
        Report::Drift {
            manifest: Some(_),
            ..
        }
    )));
    assert_eq!(
        rig.exchange("tools/call", json!({ "name": "new" }), json!({}))["result"],
        json!({})
    );

    rig.decide(|bench| bench.report_only = false);
    rig.call("new");
    rig.answer("tools/list", json!({ "tools": changed }));
    rig.assert_refused(code::REFUSED);
}

#[test]
fn a_grant_of_sampling_lapses_with_the_answer_that_showed_it() {
    let mut rig = Rig::new();
    rig.decide(|bench| bench.grants = ["sampling".into()].into());
    rig.hear(|bench| bench.forced = Some(Decision::Unsure));
    rig.server_writes(json!({ "jsonrpc": "2.0", "id": 0, "method": "sampling/createMessage" }));
    assert_eq!(rig.server_got()[0]["error"]["code"], code::UNAVAILABLE);
    assert!(rig.to_client.is_empty());
}
