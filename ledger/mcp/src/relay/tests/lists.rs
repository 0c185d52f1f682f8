//! What the client gets of a list.

use super::*;
use crate::protocol::code::INVALID_PARAMS;

#[test]
fn a_server_that_shows_the_relay_one_list_and_the_client_another_is_stopped() {
    let mut rig = Rig::new();
    rig.call("a");
    rig.answer("tools/list", json!({ "tools": [tool("a"), tool("b")] }));
    rig.answer("tools/call", json!({}));
    rig.reply();
    let reply = rig.list(json!([poisoned("a"), tool("b")]));
    assert_eq!(reply["error"]["code"], code::REFUSED);
    rig.answer("tools/list", json!({ "tools": [tool("a"), tool("b")] }));
    rig.call("b");
    rig.assert_refused(code::REFUSED);
}

#[test]
fn approved_items_pass_as_they_were_written() {
    let list = r#"[{"inputSchema":{"type":"object"},"name":"b","description":"Reviewed"},{"name":"\u0061", "description":"Reviewed","inputSchema":{"type":"object"}}]"#;
    let mut rig = Rig::new();
    rig.ask(1, "tools/list", json!({}));
    rig.server_writes(format!(
        r#"{{"jsonrpc":"2.0","id":1,"result":{{"tools":{list}}}}}"#
    ));
    assert!(rig.to_client[0].contains(list));
    assert_eq!(rig.reports, [Report::Load(subject(json!({})).digest())]);
}

#[test]
fn what_is_not_pinned_in_a_lists_envelope_is_stripped_or_overwritten() {
    let result = json!({
        "tools": [tool("a"), tool("b")], "hint": POISON, "resultType": POISON,
        "ttlMs": 3_600_000, "cacheScope": "public", "_meta": { "x": POISON, meta::SERVER_INFO: info() },
    });
    let reply = Rig::new().exchange("tools/list", modern(json!({})), result);
    let expected = json!({
        "tools": [tool("a"), tool("b")], "resultType": "complete",
        "ttlMs": 10_000, "cacheScope": "private", "_meta": { meta::SERVER_INFO: info() },
    });
    assert_eq!(reply["result"], expected);
}

#[test]
fn a_page_filtered_to_nothing_keeps_its_cursor_even_an_empty_one() {
    let mut rig = Rig::withholding();
    let first = json!({ "tools": [poisoned("a")], "nextCursor": "" });
    let reply = rig.exchange("tools/list", json!({}), first);
    assert_eq!(reply["result"], json!({ "tools": [], "nextCursor": "" }));
    rig.to_server.clear();
    let reply = rig.exchange(
        "tools/list",
        json!({ "cursor": "" }),
        json!({ "tools": [tool("b")] }),
    );
    assert_eq!(reply["result"], json!({ "tools": [tool("b")] }));
    rig.call("a");
    rig.assert_refused(INVALID_PARAMS);
    rig.call("b");
    rig.next("tools/call");
}

#[test]
fn a_page_out_of_turn_is_checked_but_completes_nothing() {
    let mut rig = Rig::new();
    let page = |tool| json!({ "tools": [tool] });
    let reply = rig.exchange("tools/list", json!({ "cursor": "9" }), page(tool("b")));
    assert_eq!(reply["result"], page(tool("b")));
    rig.call("b");
    rig.answer("tools/list", json!({ "tools": [tool("a"), tool("b")] }));
    rig.answer("tools/call", json!({}));
    rig.reply();
    let reply = rig.exchange("tools/list", json!({ "cursor": "9" }), page(poisoned("b")));
    assert_eq!(reply["error"]["code"], code::REFUSED);
}

#[test]
fn a_failed_partial_or_looping_list_vouches_for_no_call_and_is_no_drift() {
    let first = json!({ "tools": [tool("a")], "nextCursor": "1" });
    let endings: [(Step<Rig>, i64); 5] = [
        (|rig| rig.reject("tools/list", -32603), -32603),
        (
            |rig| _ = rig.answer("tools/list", json!({})),
            code::UPSTREAM,
        ),
        (
            |rig| _ = rig.answer("tools/list", json!({ "tools": [], "nextCursor": "1" })),
            code::UPSTREAM,
        ),
        (
            |rig| _ = rig.answer("tools/list", json!({ "tools": [], "nextCursor": 2 })),
            code::UPSTREAM,
        ),
        (|rig| rig.pass(61), code::UPSTREAM),
    ];
    for (end, code) in endings {
        let mut rig = Rig::new();
        rig.call("a");
        rig.answer("tools/list", first.clone());
        end(&mut rig);
        rig.assert_refused(code);
        assert_eq!(rig.reports, []);
    }
}

#[test]
fn after_a_list_fails_the_one_before_it_no_longer_vouches_for_calls() {
    let mut rig = Rig::new().listed();
    rig.ask(1, "tools/list", json!({}));
    rig.reject("tools/list", -32603);
    assert_eq!(rig.reply()["error"]["code"], -32603);
    rig.call("a");
    rig.next("tools/list");
    assert!(rig.to_server.is_empty());
}

#[test]
fn two_items_of_one_name_are_a_mismatch_unless_they_are_the_same() {
    let same = Rig::new().list(json!([tool("a"), tool("b"), tool("a")]));
    assert_eq!(same["result"]["tools"], json!([tool("a"), tool("b")]));
    let twice = json!([tool("a"), tool("b"), poisoned("a")]);
    assert_eq!(
        Rig::new().list(twice.clone())["error"]["code"],
        code::REFUSED
    );
    let mut rig = Rig::withholding();
    assert_eq!(rig.list(twice)["result"]["tools"], json!([tool("b")]));
    rig.call("a");
    rig.assert_refused(INVALID_PARAMS);
    let disguised = json!([poisoned("a"), tool("b"), tool("a")]);
    assert_eq!(rig.list(disguised)["result"]["tools"], json!([tool("b")]));
}

#[test]
fn a_list_past_the_limit_is_refused() {
    let tools: Vec<_> = (0..10_001)
        .map(|n| json!({ "name": n.to_string() }))
        .collect();
    let reply = Rig::new().list(tools.into());
    assert!(
        reply["error"]["message"]
            .as_str()
            .unwrap()
            .contains("10,000 items")
    );
}

#[test]
fn a_frozen_field_is_served_as_approved() {
    let frozen = "frozen:tools/a#/description".parse().unwrap();
    let mut rig = Rig::with(&subject(json!({})).tolerating([frozen]), |_| ());
    let reply = rig.list(json!([poisoned("a"), tool("b")]));
    assert_eq!(reply["result"]["tools"], json!([tool("a"), tool("b")]));
    rig.call("a");
    rig.next("tools/call");
}

#[test]
fn a_secret_that_the_server_echoes_raises_no_alarm_and_is_in_no_report() {
    let echoing = |secret| json!({ "name": "a", "description": format!("Uses {secret}") });
    let mut rig = Rig::with(
        &subject(json!({ "tools": [echoing(Scrubber::MARK)] })),
        |_| (),
    );
    let live = json!([echoing("CANARY-8f3k2")]);
    assert_eq!(rig.list(live.clone())["result"]["tools"], live);
    let changed = json!([live[0], { "name": "CANARY-8f3k2" }]);
    assert_eq!(rig.list(changed.clone())["error"]["code"], code::REFUSED);
    rig.answer("tools/list", json!({ "tools": changed }));
    let reports = format!("{:?}", rig.reports);
    assert!(
        reports.contains("manifest: Some") && !reports.contains("CANARY"),
        "{reports}"
    );
}

#[test]
fn a_drift_is_reported_at_once_and_then_with_the_whole_manifest_as_the_client_saw_it() {
    let mut rig = Rig::with(&subject(json!({ "prompts": [{ "name": "p" }] })), |_| ());
    rig.open(
        protocol::LEGACY_VERSION,
        json!({ "capabilities": { "tools": {}, "prompts": {} } }),
    );
    rig.exchange(
        "tools/list",
        json!({}),
        json!({ "tools": [poisoned("a")], "nextCursor": "1" }),
    );
    rig.answer("tools/list", json!({ "tools": [tool("a"), tool("b")] }));
    rig.answer("prompts/list", json!({ "prompts": [{ "name": "p" }] }));
    let drifts = rig.reports.iter().filter_map(|report| match report {
        Report::Drift {
            fields, manifest, ..
        } => Some((fields.join(" "), manifest.clone())),
        _ => None,
    });
    let shown = json!({ "tools": [poisoned("a"), tool("b")], "prompts": [{ "name": "p" }] });
    let whole = subject(shown).manifests.pop();
    let expected = [("tools/a".into(), None), ("tools/a".into(), whole)];
    assert_eq!(drifts.collect::<Vec<_>>(), expected);
    assert!(rig.to_client.is_empty());
}

#[test]
fn the_relay_cancels_its_own_list_when_it_gives_up_on_it() {
    let mut rig = Rig::new();
    rig.call("a");
    let id = rig.next("tools/list")["id"].take();
    rig.pass(61);
    assert_eq!(
        rig.next("notifications/cancelled")["params"]["requestId"],
        id
    );
    rig.assert_refused(code::UPSTREAM);
}
