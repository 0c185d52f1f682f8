//! One of many callers, whom the server takes for one user.

use super::*;

fn shared(shown: Value) -> Rig {
    let mut rig = Rig::with(&subject(shown), |_| ());
    rig.relay.share(Default::default());
    rig
}

#[test]
fn a_client_that_does_not_own_a_secret_gets_items_and_errors_without_it() {
    let (live, approved) = ("Uses CANARY-8f3k2", "Uses <secret>");
    let tools = |text: &str| json!([{ "name": "a", "description": text }]);
    let shown = json!({ "instructions": approved, "tools": tools(approved) });
    let mut rig = shared(shown);
    let opened = rig.open(protocol::LEGACY_VERSION, json!({ "instructions": live }));
    assert_eq!(opened["result"]["instructions"], approved);
    assert_eq!(rig.list(tools(live))["result"]["tools"], tools(approved));

    rig.call("a");
    let id = rig.next("tools/call")["id"].take();
    let error = |text: &str| json!({ "code": 1, "message": text });
    rig.server_writes(json!({ "jsonrpc": "2.0", "id": id, "error": error(live) }));
    assert_eq!(rig.reply()["error"], error(approved));
}

#[test]
fn clients_that_pick_the_same_progress_token_each_get_their_own_progress() {
    let mut rig = shared(json!({}));
    let mut params = modern(json!({}));
    params["_meta"]["progressToken"] = "same".into();
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "ping", "params": params });
    let tokens = [7, 8].map(|route| {
        (rig.relay).from_route(route, request.to_string().as_bytes(), rig.now);
        rig.collect();
        rig.next("ping")["params"]["_meta"]["progressToken"].take()
    });
    assert_ne!(tokens[0], tokens[1]);
    let progress = |token: &Value| json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": { "progressToken": token } });
    for (token, route) in tokens.iter().zip([7, 8]) {
        (rig.relay).from_server(Line::Whole(progress(token).to_string().as_bytes()), rig.now);
        assert_eq!(rig.relay.next_output(), Some(Output::Route(route)));
        rig.collect();
        assert_eq!(rig.client_got(), [progress(&json!("same"))]);
    }
    rig.server_writes(progress(&json!("same")));
    assert!(rig.to_client.is_empty());
}

#[test]
fn what_one_caller_reads_is_not_marked_for_a_public_cache() {
    let mut rig = shared(json!({ "resources": [{ "uri": "a://b" }] }));
    rig.exchange(
        "resources/list",
        modern(json!({})),
        json!({ "resources": [{ "uri": "a://b" }] }),
    );
    let result = json!({ "contents": [], "cacheScope": "public" });
    let reply = rig.exchange("resources/read", modern(json!({ "uri": "a://b" })), result);
    assert_eq!(reply["result"]["cacheScope"], "private");
}

#[test]
fn a_request_cannot_join_anothers_task_but_a_client_may_report_on_one_that_it_runs() {
    let mut rig = shared(json!({})).listed();
    let related = json!({ "_meta": { meta::RELATED_TASK: { "taskId": "t1" } } });
    rig.ask(1, "ping", related.clone());
    rig.assert_refused(protocol::code::INVALID_PARAMS);
    rig.exchange(
        "tools/call",
        json!({ "name": "a" }),
        json!({ "task": { "taskId": "t1" } }),
    );
    rig.exchange("ping", related, json!({}));

    let method = "notifications/tasks/status";
    rig.client_writes(
        json!({ "jsonrpc": "2.0", "method": method, "params": { "taskId": "mine" } }),
    );
    rig.next(method);
}

#[test]
fn an_initialize_that_nobody_waits_for_is_not_cancelled() {
    let mut rig = shared(json!({}));
    (rig.relay).from_route(
        7,
        br#"{"jsonrpc":"2.0","id":1,"method":"initialize"}"#,
        rig.now,
    );
    rig.relay.abandon(7);
    rig.collect();
    rig.next("initialize");
    assert!(rig.to_server.is_empty() && !rig.relay.awaits(1));
}
