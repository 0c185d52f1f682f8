//! Which calls reach the server, and what it may ask in return.

use super::*;
use crate::protocol::code::{INVALID_PARAMS, METHOD_NOT_FOUND};

fn approved() -> Value {
    json!({ "tools": [tool("a"), tool("b")] })
}

#[test]
fn calls_with_no_list_before_them_wait_for_one_list_and_keep_their_order() {
    let mut rig = Rig::new();
    rig.call("b");
    rig.call("a");
    assert_eq!(rig.to_server.len(), 1);
    rig.answer("tools/list", approved());
    assert_eq!(rig.next("tools/call")["params"]["name"], "b");
    assert_eq!(rig.next("tools/call")["params"]["name"], "a");
    assert!(rig.to_client.is_empty());
}

#[test]
fn a_call_waits_for_a_new_list_after_list_changed_and_after_a_minute() {
    let stalings: [fn(&mut Rig); 3] = [
        |rig| rig.server_notifies("notifications/tools/list_changed", json!({ "x": POISON })),
        |rig| rig.pass(60),
        |rig| rig.now = Time::from_millis(0),
    ];
    for make_stale in stalings {
        let mut rig = Rig::new().listed();
        rig.pass(1);
        make_stale(&mut rig);
        assert!(!rig.to_client.concat().contains(POISON));
        rig.call("a");
        rig.answer("tools/list", json!({ "tools": [poisoned("a"), tool("b")] }));
        rig.assert_refused(code::REFUSED);
    }
    let mut rig = Rig::new().listed();
    rig.pass(59);
    rig.call("a");
    rig.next("tools/call");
}

#[test]
fn a_tool_that_was_called_before_is_gated_afresh_after_any_change() {
    let changes: [Step<Rig>; 4] = [
        |rig| rig.hear(|bench| bench.barred = "a"),
        |rig| rig.decide(|bench| bench.tools = ["b".into()].into()),
        |rig| _ = rig.list(json!([poisoned("a"), tool("b")])),
        |rig| _ = rig.list(json!([tool("b")])),
    ];
    for change in changes {
        let mut rig = Rig::withholding().listed();
        rig.exchange("tools/call", json!({ "name": "a" }), json!({}));
        change(&mut rig);
        rig.call("a");
        rig.assert_refused(INVALID_PARAMS);
    }
}

#[test]
fn a_server_that_says_every_list_is_out_of_date_does_not_hang_a_call() {
    let mut rig = Rig::new();
    rig.call("a");
    for _ in 0..3 {
        rig.server_notifies("notifications/tools/list_changed", json!({}));
        rig.answer("tools/list", approved());
    }
    rig.next("tools/call");
}

#[test]
fn the_relays_own_list_is_made_with_the_version_and_capabilities_of_the_call() {
    let mut rig = Rig::new();
    rig.exchange("tools/list", modern(json!({})), approved());
    let mut params = modern(json!({ "name": "a" }));
    params["_meta"][meta::CAPABILITIES] = json!({ "roots": {} });
    let view = params["_meta"].clone();
    params["_meta"]["progressToken"] = 1.into();
    rig.ask(1, "tools/call", params.clone());
    assert_eq!(
        rig.answer("tools/list", approved())["params"],
        json!({ "_meta": view })
    );
    assert_eq!(rig.next("tools/call")["params"], params);
}

#[test]
fn a_call_that_is_cancelled_while_it_waits_is_never_made() {
    let mut rig = Rig::new();
    rig.call("a");
    let params = json!({ "requestId": "call" });
    rig.client_writes(
        json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": params }),
    );
    rig.answer("tools/list", approved());
    assert!(rig.to_server.is_empty() && rig.to_client.is_empty());
}

#[test]
fn a_hidden_tool_looks_exactly_like_one_that_does_not_exist() {
    let hidings: [(Step<Bench>, Value); 3] = [
        (|bench| bench.tools = ["b".into()].into(), tool("a")),
        (|bench| bench.barred = "a", tool("a")),
        (|bench| bench.withholds = true, poisoned("a")),
    ];
    for (hide, a) in hidings {
        let mut rig = Rig::with(&subject(json!({})), hide);
        assert_eq!(
            rig.list(json!([a, tool("b")]))["result"]["tools"],
            json!([tool("b")])
        );
        let mut refusal = |name| {
            rig.call(name);
            rig.assert_refused(INVALID_PARAMS).to_string()
        };
        assert_eq!(refusal("a").replace(": a.", ": z."), refusal("z"));
        let named = |r: &&Report| matches!(r, Report::Refusal { tool: Some(_), .. });
        assert_eq!(rig.reports.iter().filter(named).count(), 1);
    }
}

#[test]
fn retries_and_task_polls_are_gated_like_the_call_that_began_them() {
    let mut rig = Rig::withholding().listed();
    let tasks = [
        ("a", json!({ "task": { "taskId": "A" } })),
        ("b", json!({ "taskId": "B" })),
    ];
    for (name, task) in tasks {
        rig.exchange("tools/call", json!({ "name": name }), task);
    }
    rig.exchange(
        "tasks/get",
        json!({ "taskId": "from an earlier session" }),
        json!({}),
    );
    rig.list(json!([poisoned("a"), tool("b")]));
    for (method, params) in [
        (
            "tools/call",
            json!({ "name": "a", "requestState": "s", "inputResponses": {} }),
        ),
        ("tasks/get", json!({ "taskId": "A" })),
        ("tasks/result", json!({ "taskId": "A" })),
        ("tasks/update", json!({ "taskId": "A" })),
        ("tasks/get", json!({ "taskId": "from an earlier session" })),
    ] {
        rig.ask(1, method, params);
        rig.assert_refused(INVALID_PARAMS);
    }
    rig.exchange("tasks/get", json!({ "taskId": "B" }), json!({}));
    rig.exchange("tasks/cancel", json!({ "taskId": "A" }), json!({}));
}

#[test]
fn the_server_may_ask_for_roots_and_input_but_for_sampling_only_by_grant() {
    let asking = |method| json!({ "jsonrpc": "2.0", "id": 0, "method": method });
    let answer = json!({ "jsonrpc": "2.0", "id": 0, "result": { "x": 1 } });
    let mut rig = Rig::new();
    for (method, code) in [
        ("sampling/createMessage", code::REFUSED),
        ("shell/run", METHOD_NOT_FOUND),
    ] {
        rig.server_writes(asking(method));
        assert_eq!(rig.server_got()[0]["error"]["code"], code);
        rig.client_writes(&answer);
        assert!(rig.to_client.is_empty() && rig.to_server.is_empty());
    }
    rig.decide(|bench| bench.grants = ["sampling".into()].into());
    for method in [
        "roots/list",
        "elicitation/create",
        "ping",
        "sampling/createMessage",
    ] {
        rig.server_writes(asking(method));
        assert_eq!(rig.client_got(), [asking(method)]);
        rig.client_writes(&answer);
        assert_eq!(rig.server_got(), std::slice::from_ref(&answer));
    }
}

#[test]
fn sampling_inside_a_result_or_a_task_notification_needs_the_grant_too() {
    let needing = |method| json!({ "resultType": "input_required", "inputRequests": { "k": { "method": method } } });
    let (sampling, input) = (
        needing("sampling/createMessage"),
        needing("elicitation/create"),
    );
    let mut rig = Rig::new().listed();
    let name = json!({ "name": "a" });
    assert_eq!(
        rig.exchange("tools/call", name.clone(), input.clone())["result"],
        input
    );
    assert_eq!(
        rig.exchange("tools/call", name.clone(), sampling.clone())["error"]["code"],
        code::REFUSED
    );
    rig.server_notifies("notifications/tasks", sampling.clone());
    assert!(rig.to_client.is_empty());
    rig.decide(|bench| bench.grants = ["sampling".into()].into());
    assert_eq!(
        rig.exchange("tools/call", name, sampling.clone())["result"],
        sampling
    );
}

#[test]
fn a_method_that_is_not_known_passes_only_by_a_grant_of_its_name() {
    let mut rig = Rig::new();
    rig.ask(1, "acme/export", json!({}));
    rig.assert_refused(METHOD_NOT_FOUND);
    rig.decide(|bench| bench.grants = ["acme/export".into()].into());
    assert_eq!(
        rig.exchange("acme/export", json!({}), json!({ "n": 1 }))["result"]["n"],
        1
    );
}

#[test]
fn a_subscription_is_known_to_each_side_by_its_own_id() {
    let mut rig = Rig::new();
    let filter = json!({ "notifications": { "toolsListChanged": true } });
    rig.ask("mine", "subscriptions/listen", modern(filter));
    let id = rig.next("subscriptions/listen")["id"].take();
    let of = |id: &Value| json!({ "_meta": { meta::SUBSCRIPTION: id } });
    rig.server_notifies("notifications/subscriptions/acknowledged", of(&id));
    rig.server_notifies("notifications/tools/list_changed", of(&id));
    rig.server_notifies("notifications/tools/list_changed", of(&json!("mine")));
    rig.decide(|bench| bench.tools = ["a".into()].into());
    rig.server_writes(json!({ "jsonrpc": "2.0", "id": id, "result": of(&id) }));
    let got = rig.client_got();
    assert_eq!(
        got[0]["params"]["notifications"],
        json!({ "toolsListChanged": true })
    );
    let body =
        |m: &Value| m.get("params").unwrap_or(&m["result"])["_meta"][meta::SUBSCRIPTION].clone();
    assert_eq!(got.iter().map(body).collect::<Vec<_>>(), ["mine"; 4]);
}

#[test]
fn the_relay_keeps_a_subscription_to_lists_that_the_server_has_no_method_for() {
    let mut rig = Rig::new();
    rig.ask(
        1,
        "subscriptions/listen",
        modern(json!({ "notifications": { "toolsListChanged": true } })),
    );
    rig.reject("subscriptions/listen", METHOD_NOT_FOUND);
    rig.decide(|bench| bench.tools = ["a".into()].into());
    let methods: Vec<_> = rig
        .client_got()
        .iter()
        .map(|m| m["method"].clone())
        .collect();
    assert_eq!(
        methods,
        [
            "notifications/subscriptions/acknowledged",
            "notifications/tools/list_changed"
        ]
    );
}

#[test]
fn the_servers_exit_fails_what_is_pending_what_waits_and_what_comes_later() {
    let mut rig = Rig::new();
    rig.ask(1, "ping", json!({}));
    rig.call("a");
    rig.relay.server_ended("has exited", rig.now);
    rig.ask(2, "ping", json!({}));
    let codes: Vec<_> = rig
        .client_got()
        .iter()
        .map(|m| m["error"]["code"].clone())
        .collect();
    assert_eq!(codes, [code::UPSTREAM; 3]);
}

#[test]
fn many_refusals_are_all_reported_and_do_not_crowd_out_a_drift() {
    let names: Vec<String> = (0..100).map(|n| format!("t{n}")).collect();
    let tools: Value = names.iter().map(|name| tool(name)).collect();
    let reviewed = subject(json!({ "tools": tools }));
    let mut rig = Rig::with(&reviewed, |bench| bench.tools = ["t0".into()].into());
    rig.list(tools);
    for name in &names[1..] {
        rig.call(name);
        rig.assert_refused(INVALID_PARAMS);
    }
    let named = |r: &&Report| matches!(r, Report::Refusal { tool: Some(_), .. });
    assert_eq!(rig.reports.iter().filter(named).count(), 99);
    rig.list(json!([poisoned("t0")]));
    assert!(
        rig.reports
            .iter()
            .any(|r| matches!(r, Report::Drift { .. }))
    );
}
