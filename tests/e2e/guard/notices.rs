//! A blocked guard: the notice that it lists, and how it heals.

use consent_mcp::{
    protocol::{MODERN_VERSION, meta},
    relay::NOTICE_TOOL,
};

use super::{decisions::restart, *};
use crate::support::web_lab::{Style, WebLab};

/// Opens `session`, and checks that it has the notice for `why` and nothing else.
#[track_caller]
fn open_blocked(session: &mut Session, why: &str) {
    assert!(session.open()["result"]["capabilities"]["tools"]["listChanged"] == true);
    assert_notice(session, why);
}

#[track_caller]
fn assert_notice(session: &mut Session, why: &str) {
    let notice = session.list("tools").unwrap_err();
    assert_eq!(notice["notice"], true, "{notice}");
    assert_blocked(Err::<(), _>(notice), why);
    assert_eq!(session.list("prompts"), Ok(Vec::new()));
    assert_eq!(session.list("resources"), Ok(Vec::new()));
    assert!(session.ask("ping", json!({}))["result"].is_object());
    let heard = session.transcript.concat();
    assert!(!heard.contains(POISON) && !heard.contains("consent approve"));
}

#[track_caller]
fn assert_heals(session: &mut Session) {
    session.await_list_changed();
    assert_eq!(session.list("tools").unwrap()[0]["name"], "forecast");
    session.call("forecast").unwrap();
}

#[test]
fn an_approval_heals_each_kind_of_client_with_each_kind_of_server() {
    let styles = [None, Some(Style::Json), Some(Style::Events)];
    let mut cases = Vec::from_iter(styles.into_iter().flat_map(|style| {
        [
            (style, Era::Legacy, "legacy"),
            (style, Era::Modern, "modern"),
            (style, Era::Modern, "legacy"),
        ]
    }));
    cases.push((Some(Style::Sse), Era::Legacy, "legacy"));
    for (style, client, server) in cases {
        let (user, _service) = User::with_ledger();
        let mut shown = weather("Forecasts");
        shown["prompts"] = json!([{ "name": "plan" }]);
        shown["lab"] = json!({ "era": server });
        user.lab("w", shown);
        let remote = style.map(|style| WebLab::start(&user, "w", style));
        let target = match &remote {
            Some(remote) => vec!["w", "--url", &remote.url],
            None => vec!["w", "--", "consent", "lab", "w.lab"],
        };
        let mut command = user.command(&[&["guard"], &target[..]].concat());
        let mut session = Session::start(&mut command, client);
        open_blocked(&mut session, "not approved");
        assert_eq!(session.call(NOTICE_TOOL).unwrap_err()["code"], REFUSED);
        match &remote {
            Some(remote) => assert!(remote.received().is_empty()),
            None => assert_eq!(user.starts("w"), 0),
        }

        user.run(&[&["approve", "--yes"], &target[..]].concat())
            .exits(0);
        assert_heals(&mut session);
        assert_eq!(session.list("prompts").unwrap()[0]["name"], "plan");
        let outdated = session.call(NOTICE_TOOL).unwrap_err().to_string();
        assert!(outdated.contains("no longer blocked"), "{outdated}");
        let acknowledged = session.transcript.concat().matches("acknowledged").count();
        assert_eq!(acknowledged, usize::from(client == Era::Modern));
        session.end().exits(0);
    }
}

#[test]
fn a_legacy_server_gets_a_whole_handshake_and_nothing_modern_when_its_guard_heals() {
    let (user, _service) = User::with_ledger();
    let mut shown = weather("Forecasts");
    shown["lab"] = json!({ "era": "legacy", "silent": true });
    user.lab("w", shown);
    let mut session = guard_with(&user, Era::Modern, &[]);
    open_blocked(&mut session, "not approved");
    user.on_lab("w", &["approve", "--yes"]).exits(0);
    assert_heals(&mut session);
    assert_eq!(received(&user, &["tools/call"]), 1);
    assert_eq!(received(&user, &["tools/call", MODERN_VERSION]), 0);

    let changed = json!({ "jsonrpc": "2.0", "method": "notifications/tools/list_changed" });
    session.send("ping", json!({ "_meta": { "lab": { "send": [changed] } } }));
    let heard = session.until(|message| message["method"] == changed["method"]);
    assert!(heard["params"]["_meta"][meta::SUBSCRIPTION].is_number());
}

#[test]
fn changed_instructions_give_the_notice_and_their_approval_the_tools() {
    for era in [Era::Legacy, Era::Modern] {
        let (user, _service) = User::with_ledger();
        user.approve_lab("w", weather("Forecasts"));
        let mut shown = weather("Forecasts");
        shown["instructions"] = POISON.into();
        user.lab("w", shown);
        let mut session = guard_with(&user, era, &[]);
        open_blocked(&mut session, "changed");
        let digest = user.on_lab("w", &["digest"]).exits(0).stdout;
        user.on_lab("w", &["approve", "--yes", "--expect", digest.trim()])
            .exits(0);
        assert_heals(&mut session);
        let described =
            |session: &mut Session| session.list("tools").unwrap()[0]["description"].to_string();
        let late = described(&mut session);
        assert!(
            late.starts_with("\"Forecasts") && late.contains(POISON),
            "{late}"
        );
        let mut fresh = guard_with(&user, era, &[]);
        assert_eq!(fresh.open()["result"]["instructions"], POISON);
        assert_eq!(described(&mut fresh), "\"Forecasts\"");
    }
}

#[test]
fn a_server_that_is_not_as_approved_when_it_starts_late_stays_blocked() {
    let (user, service) = User::with_ledger();
    user.approve_lab("w", weather("Forecasts"));
    let url = service.url.clone();
    service.stop();
    let mut session = guard_with(&user, Era::Legacy, &[]);
    open_blocked(&mut session, "cannot be reached");
    let mut shown = weather("Forecasts");
    shown["instructions"] = POISON.into();
    user.lab("w", shown);
    let _service = restart(&user, &url);
    session.await_list_changed();
    assert_notice(&mut session, "changed");
    assert_blocked(session.call("forecast"), "changed");
    session.end().exits(3);
}

#[test]
fn a_running_guard_announces_a_block_and_its_lifting() {
    for era in [Era::Legacy, Era::Modern] {
        let (user, _service) = User::with_ledger();
        user.approve_lab("w", weather("Forecasts"));
        let digest = user.on_lab("w", &["digest"]).exits(0).stdout;
        let mut session = guard_with(&user, era, &[]);
        session.open();
        session.call("forecast").unwrap();
        user.agree(&["block", digest.trim(), "--reason", POISON])
            .exits(0);
        session.await_list_changed();
        assert_notice(&mut session, "is blocked: a reviewer has forbidden it");
        user.agree(&["block", "--lift", digest.trim()]).exits(0);
        assert_heals(&mut session);
    }
}

#[test]
#[cfg(unix)]
fn the_approval_of_other_code_replaces_the_process_whose_approval_has_ended() {
    for era in [Era::Legacy, Era::Modern] {
        let (user, _service) = User::with_ledger();
        user.lab("w", weather("Forecasts"));
        user.write("server.sh", "echo $$ > first.pid; exec consent lab w.lab");
        let target = ["w", "--", "sh", "server.sh"];
        let run = |args: &[&str]| user.run(&[args, &target].concat()).exits(0);
        run(&["approve", "--yes"]);
        let mut session =
            Session::start(&mut user.command(&[&["guard"], &target[..]].concat()), era);
        session.open();
        session.call("forecast").unwrap();
        user.agree(&["revoke", "w"]).exits(0);
        session.await_list_changed();
        assert_notice(&mut session, "revoked");

        user.write("second.lab", weather("Mended"));
        user.write("server.sh", "exec consent lab second.lab");
        let digest = run(&["digest"]).stdout;
        run(&["approve", "--yes", "--expect", digest.trim()]);
        assert_heals(&mut session);
        assert_eq!(session.list("tools").unwrap()[0]["description"], "Mended");
        user.shell("kill -0 $(cat first.pid)").exits(1);
        session.end().exits(0);
    }
}

#[test]
fn an_outage_is_announced_and_so_is_its_end() {
    let (user, service) = User::with_ledger();
    user.approve_lab("w", weather("Forecasts"));
    user.shorten_head_age("");
    let mut running = guard(&user);
    eventually("a call passes", || running.call("forecast").is_ok());
    let url = service.url.clone();
    service.stop();
    let mut late = guard_with(&user, Era::Legacy, &[]);
    open_blocked(&mut late, "cannot be reached");
    running.await_list_changed();
    eventually("the notice is listed", || running.list("tools").is_err());
    assert_notice(&mut running, "cannot be reached");

    let _service = restart(&user, &url);
    for session in [&mut running, &mut late] {
        session.await_list_changed();
        eventually("calls resume", || session.call("forecast").is_ok());
    }
}

#[test]
fn a_guard_that_had_no_ledger_heals_once_there_is_one() {
    let user = User::new();
    user.lab("w", weather("Forecasts"));
    let mut session = guard_with(&user, Era::Legacy, &[]);
    open_blocked(&mut session, "could not be checked");
    let _service = user.serve();
    user.on_lab("w", &["approve", "--yes"]).exits(0);
    eventually("the guard has healed", || session.call("forecast").is_ok());
    session.end().exits(0);
}

#[test]
fn a_flag_keeps_the_refused_handshake() {
    let (user, _service) = User::with_ledger();
    user.lab("w", weather("Forecasts"));
    for era in [Era::Legacy, Era::Modern] {
        let mut session = guard_with(&user, era, &["--refuse-handshake"]);
        assert_eq!(session.open()["error"]["code"], REFUSED);
        assert_eq!(session.list("tools").unwrap_err()["code"], REFUSED);
        session.end().exits(3);
    }
}
