//! What is one caller's is nobody else's.

use std::{io::Write as _, thread};

use super::*;
use crate::support::web_lab::{echo_credential, json_response};

#[test]
fn a_session_is_of_no_use_to_another_principal_or_in_another_context() {
    let company = Company::with_policy();
    let gateway = company.gateway("", "");
    let ada = company.ada.caller(&gateway, "crm", Era::Legacy);
    let sam = ada.with(
        "authorization",
        &format!("Bearer {}", company.sam.token_for(&gateway.url)),
    );
    for other in [
        sam,
        ada.with("consent-task", "other"),
        ada.with("mcp-session-id", "0123"),
    ] {
        other
            .call("delete_customer")
            .is_refusal(404, "no such session");
        for method in ["GET", "DELETE"] {
            other
                .send(method, &[], "")
                .is_refusal(404, "no such session");
        }
    }
    assert!(company.crm.asked("tools/call").is_empty());
    assert!(ada.can_call("delete_customer"));
    assert_eq!(ada.send("DELETE", &[], "").status, 200);
    ada.call("list_customers")
        .is_refusal(404, "no such session");
    eventually("the upstream session has ended", || {
        company.crm.sessions() == 0
    });
}

#[test]
fn a_list_is_private_and_never_served_to_another() {
    let company = Company::with_policy();
    let gateway = company.gateway("", "");
    let [ada, sam] =
        [&company.ada, &company.sam].map(|user| user.caller(&gateway, "crm", Era::Modern));
    let answer = ada.ask("tools/list", json!({}));
    let list = answer.reply()["result"].take();
    assert_eq!(
        (answer.header("cache-control"), &list["cacheScope"]),
        ("no-store", &json!("private"))
    );
    assert!(list["ttlMs"].as_u64().unwrap() <= 10_000);
    thread::scope(|scope| {
        for (caller, count) in [(&ada, 3), (&sam, 1), (&ada, 3), (&sam, 1)] {
            scope.spawn(move || {
                (0..10).for_each(|_| assert_eq!(caller.names("tools").len(), count))
            });
        }
    });
}

#[test]
fn clients_of_one_principal_that_use_the_same_id_each_get_their_own_reply() {
    let company = Company::new();
    let gateway = company.gateway("", "");
    let ada = &company.ada.caller(&gateway, "crm", Era::Modern);
    thread::scope(|scope| {
        for number in 0..16 {
            scope.spawn(move || {
                let params = json!({ "name": "list_customers", "arguments": number });
                assert_eq!(
                    ada.ask("tools/call", params).reply()["result"]["content"][0]["text"],
                    number.to_string()
                );
            });
        }
    });
}

#[test]
fn modern_clients_of_one_local_process_get_only_their_own_logs_and_progress() {
    let (user, _ledger) = User::with_ledger();
    // It answers no modern request, so each stays in flight until a cue has it reply.
    user.approve_lab(
        "w",
        json!({ "tools": [tool("a", "A")], "lab": { "era": "legacy", "silent": true } }),
    );
    let gateway = user.gateway("[servers.w]\ncommand = [\"consent\", \"lab\", \"w.lab\"]");
    let caller = user.caller(&gateway, "w", Era::Modern);
    let notice = |kind: &str, params| json!({ "jsonrpc": "2.0", "method": format!("notifications/{kind}"), "params": params });
    let log = notice("message", json!({ "data": "text" }));
    let progress = |token: Value| notice("progress", json!({ "progressToken": token }));
    let reply = |id| json!({ "jsonrpc": "2.0", "id": id, "result": { "resultType": "complete" } });
    let ask = |send| {
        caller.ask(
            "ping",
            json!({ "_meta": { "progressToken": "same", "lab": { "send": send } } }),
        )
    };

    let first = ask(json!([log]));
    assert_eq!(first.next().unwrap(), log);
    let second = ask(json!([log, progress(1.into()), reply(1), reply(2)]));
    assert_eq!(second.next().unwrap(), reply(1));
    assert_eq!(first.next().unwrap(), progress("same".into()));
    assert_eq!(first.next().unwrap(), reply(1));
}

#[test]
fn a_task_exists_only_for_the_principal_who_began_it_even_in_report_only_mode() {
    let company = Company::new();
    company.crm.intercept(|request, stream| {
        let task = json!({ "taskId": "t1", "status": "working" });
        let result = match request.body["method"].as_str() {
            Some("tools/call") => json!({ "task": task }),
            Some("tasks/list") => json!({ "tasks": [task] }),
            Some(method) if method.starts_with("tasks/") => task,
            _ => return false,
        };
        let reply = json!({ "jsonrpc": "2.0", "id": request.body["id"], "result": result });
        stream.write_all(json_response(&reply).as_bytes()).is_ok()
    });
    for (era, report_only) in [
        (Era::Legacy, false),
        (Era::Modern, false),
        (Era::Legacy, true),
    ] {
        company
            .admin
            .set_policy(&format!("report_only = {report_only}"));
        let gateway = company.gateway("", "");
        assert!(
            company
                .ada
                .caller(&gateway, "crm", era)
                .can_call("list_customers")
        );
        for (user, is_own) in [(&company.sam, false), (&company.ada, true)] {
            let caller = user.caller(&gateway, "crm", era);
            for method in ["tasks/get", "tasks/result", "tasks/update", "tasks/cancel"] {
                let reply = caller.ask(method, json!({ "taskId": "t1" })).reply();
                assert_eq!(reply.get("result").is_some(), is_own, "{method}: {reply}");
            }
            let listed = caller.ask("tasks/list", json!({})).reply();
            assert_eq!(listed.to_string().contains("t1"), is_own, "{listed}");
        }
        let sam = company.sam.caller(&gateway, "crm", Era::Modern);
        let watch = json!({ "notifications": { "taskIds": ["t1"] } });
        sam.ask("subscriptions/listen", watch)
            .is_refusal(200, "Unknown task");
    }
    assert_eq!(company.crm.asked("tasks/cancel").len(), 3);
}

#[test]
fn the_upstream_gets_nothing_of_the_callers_and_no_caller_gets_the_gateways_credential() {
    let (company, key) = (Company::new(), "Bearer sk-CANARY-0123456789abcdefghij");
    let keyed = WebLab::start(&company.admin, "crm", Style::Events);
    let header = format!("Authorization: {key}");
    company
        .admin
        .agree(&["approve", "keyed", "--url", &keyed.url, "--header", &header])
        .exits(0);
    let table = format!(
        "[servers.keyed]\nurl = \"{}\"\nheaders.Authorization = \"${{KEY}}\"",
        keyed.url
    );
    company
        .admin
        .write("gateway.toml", format!("listen = \"127.0.0.1:0\"\n{table}"));
    let gateway = Service::start(
        company
            .admin
            .command(&["gateway", "--config", "gateway.toml"])
            .env("KEY", key),
    );
    for era in ERAS {
        let sam = company
            .sam
            .caller(&gateway, "keyed", era)
            .with("cookie", "mine")
            .with("x-user", "mine");
        assert!(sam.can_call("list_customers"));

        keyed.intercept(echo_credential);
        for (tool, outcome) in [("list_customers", "result"), ("update_customer", "error")] {
            let answer = sam.call(tool);
            let messages = Vec::from_iter(std::iter::from_fn(|| answer.next()));
            assert!(messages.last().unwrap().get(outcome).is_some());
            assert_eq!(messages.len(), if era == Era::Legacy { 3 } else { 2 });
            for text in messages.iter().map(Value::to_string) {
                assert!(
                    text.contains("<secret>") && !text.contains("CANARY"),
                    "{text}"
                );
            }
        }
    }
    for request in keyed.received() {
        assert_eq!(request.headers["authorization"], key);
        assert!(!request.headers.values().any(|value| value == "mine"));
    }
    gateway.stop().exits(0).never_says("CANARY");
    company.admin.assert_never_stored("CANARY");
}

#[test]
fn a_principal_who_is_removed_loses_their_streams_and_their_token() {
    let company = Company::new();
    let gateway = company.gateway("", "");
    let callers = ERAS.map(|era| company.sam.caller(&gateway, "crm", era));
    let streams = callers.each_ref().map(Caller::listen);
    company.admin.agree(&["remove", "sam"]).exits(0);
    streams.iter().for_each(|stream| _ = stream.reply());
    callers
        .iter()
        .for_each(|sam| _ = sam.call("list_customers").is_refusal(401, "not enrolled"));
}

#[test]
fn one_principal_cannot_take_every_session() {
    let company = Company::new();
    let gateway = company.gateway("", "max_sessions = 4");
    let first = company.sam.caller(&gateway, "crm", Era::Legacy);
    let second = company.sam.caller(&gateway, "crm", Era::Legacy);
    first
        .call("list_customers")
        .is_refusal(404, "no such session");
    let _in_use = second.listen();
    second
        .initialize("2025-11-25")
        .is_refusal(429, "too many sessions");
    assert!(
        company
            .ada
            .caller(&gateway, "crm", Era::Legacy)
            .can_call("list_customers")
    );
}
