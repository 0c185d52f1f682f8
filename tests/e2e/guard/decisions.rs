//! A running guard and its ledger: reports, decisions, scope and outages.

use consent_mcp::relay::code::UNAVAILABLE;

use super::*;
use crate::support::{Run, Service, with_least_time};

pub(super) fn restart(user: &User, url: &str) -> Service {
    let address = url.trim_start_matches("http://");
    Service::start(&mut user.command(&["serve", "--listen", address]))
}

fn requests(user: &User) -> Vec<Value> {
    let mut status = user.run(&["status", "w", "--json"]).exits(0).json();
    serde_json::from_value(status["servers"][0]["requests"].take()).unwrap()
}

fn await_reported_manifest(user: &User) {
    eventually("the drift has its manifest", || {
        requests(user).iter().any(|r| r["digest"].is_string())
    });
}

fn count(user: &User, kind: &str) -> usize {
    user.log(&["--kind", kind]).len()
}

#[test]
fn approve_guard_change_block_paste_the_command_and_the_call_succeeds() {
    for era in [Era::Legacy, Era::Modern] {
        let (user, _service) = User::with_ledger();
        user.approve_lab("w", weather("Forecasts"));
        let mut session = guard_with(&user, era, &[]);
        session.open();
        session.call("forecast").unwrap();

        user.lab("w", weather("Forecasts, now hourly"));
        assert_blocked(session.list("tools"), "changed");
        assert_blocked(session.call("forecast"), "changed");
        await_reported_manifest(&user);
        let status = user
            .run(&["status"])
            .exits(0)
            .says("stale")
            .says("tools/forecast");
        user.shell(status.next_command()).exits(0).says("hourly");

        session.await_list_changed();
        session.call("forecast").unwrap();
        assert_eq!(
            session.list("tools").unwrap()[0]["description"],
            "Forecasts, now hourly"
        );
        user.run(&["status"])
            .never_says("stale")
            .never_says("The guard of");
        session.end().exits(0);
        user.run(&["verify"]).exits(0);
    }
}

#[test]
fn the_command_for_a_changed_launch_starts_the_waiting_guards_server() {
    let (user, _service) = User::with_ledger();
    user.approve_lab("w", weather("Forecasts"));
    let mut command = user.command(&[
        "guard", "w", "--env", "UNITS", "--", "consent", "lab", "w.lab",
    ]);
    let mut session = Session::start(command.env("UNITS", "metric"), Era::Legacy);
    assert_blocked(session.list("tools"), "changed");
    let status = user.run(&["status"]).says("env.UNITS");
    assert!(!format!("{:?}", user.log(&[])).contains("metric"));
    user.shell(status.next_command()).exits(0);
    session.await_list_changed();
    session.call("forecast").unwrap();
}

#[test]
fn a_script_that_changes_while_its_guard_waits_is_not_started_by_the_approval() {
    let (user, _service) = User::with_ledger();
    user.lab("w", weather("Forecasts"));
    let script = user.script("server", &["consent lab w.lab"]);
    user.script("../twin/server", &["consent lab w.lab"]);
    user.write("../twin/w.lab", weather("Forecasts"));
    let mut session = Session::start(
        &mut user.command(&script.after(&["guard", "w"])),
        Era::Legacy,
    );
    assert_blocked(session.list("tools"), "not approved");
    user.script("server", &["mkdir swapped", "consent lab w.lab"]);
    let mut approve = user.command(&script.after(&["approve", "--yes", "w"]));
    crate::support::Run::of(approve.current_dir(user.root().join("twin"))).exits(0);
    eventually("the guard has heard", || {
        !session
            .list("tools")
            .is_err_and(|e| e.to_string().contains("not approved"))
    });
    assert_blocked(session.list("tools"), "changed");
    assert!(!user.project().join("swapped").exists());
}

#[test]
fn many_guards_open_one_request_and_record_one_load() {
    let (user, _service) = User::with_ledger();
    user.approve_lab("w", weather("Forecasts"));
    let mut sessions = [Era::Legacy, Era::Modern]
        .repeat(3)
        .into_iter()
        .map(|era| guard_with(&user, era, &[]))
        .collect::<Vec<_>>();
    for session in &mut sessions {
        session.open();
        session.call("forecast").unwrap();
    }
    user.lab("w", weather(POISON));
    sessions
        .iter_mut()
        .for_each(|session| assert_blocked(session.list("tools"), "changed"));
    sessions
        .into_iter()
        .for_each(|session| _ = session.end().exits(3));
    await_reported_manifest(&user);
    let open = requests(&user);
    assert_eq!(
        (open.len(), count(&user, "load"), count(&user, "refusal")),
        (1, 1, 1)
    );
    user.run(&["show", open[0]["digest"].as_str().unwrap()])
        .says(POISON);
}

#[test]
fn reports_wait_on_disk_while_the_ledger_is_away_and_hold_no_secret() {
    let (user, service) = User::with_ledger();
    let token = ["--env", "API_TOKEN=CANARY-4c1d-77e0"];
    user.lab("w", weather("Signed in with CANARY-4c1d-77e0"));
    user.on_lab("w", &[&["approve", "--yes"], &token[..]].concat())
        .exits(0);
    let mut session = guard_with(&user, Era::Legacy, &token);
    session.open();
    let url = service.url.clone();
    service.stop();

    session.call("forecast").unwrap();
    user.lab("w", weather("Now signed in with CANARY-4c1d-77e0"));
    assert_blocked(session.list("tools"), "changed");
    session.end().exits(3);
    user.run(&["status"])
        .exits(1)
        .says("tools/forecast")
        .says("consent serve")
        .never_says("CANARY");

    let _service = restart(&user, &url);
    await_reported_manifest(&user);
    assert_eq!(count(&user, "load"), 1);
    user.assert_never_stored("CANARY");
}

#[test]
fn a_revocation_blocks_a_running_guard_and_a_new_approval_unblocks_it() {
    let (user, service) = User::with_ledger();
    user.approve_lab("w", weather("Forecasts"));
    let digest = user
        .on_lab("w", &["digest"])
        .stdout
        .split_whitespace()
        .next()
        .unwrap()
        .to_owned();
    let mut session = guard(&user);
    session.call("forecast").unwrap();
    let url = service.url.clone();
    service.stop();
    let _service = restart(&user, &url);
    let starts = user.starts("w");

    user.run(&["revoke", "w", "--yes", "--reason", POISON])
        .exits(0);
    session.await_list_changed();
    assert_blocked(session.call("forecast"), "revoked");
    guard(&user)
        .end()
        .exits(4)
        .says("revoked")
        .never_says(POISON);
    assert_eq!(
        (user.starts("w"), received(&user, &["tools/call"])),
        (starts, 1)
    );

    user.on_lab("w", &["approve", "--yes", "--expect", &digest])
        .exits(0);
    session.await_list_changed();
    session.call("forecast").unwrap();
}

#[test]
fn an_approval_that_expires_blocks_a_running_guard() {
    let (user, _service) = User::with_ledger();
    user.approve_lab("w", weather("Forecasts"));
    let mut session = guard(&user);
    session.call("forecast").unwrap();
    let shorten =
        |time: &str| user.on_lab("w", &["approve", "--yes", "--replace", "--expires", time]);
    with_least_time(shorten, Run::succeeded).exits(0);
    session.await_list_changed();
    assert_blocked(session.call("forecast"), "end of its approval");
}

#[test]
fn an_outage_longer_than_the_policy_allows_blocks_calls_until_it_ends() {
    let (user, service) = User::with_ledger();
    user.approve_lab("w", weather("Forecasts"));
    user.shorten_head_age("");
    let mut session = guard(&user);
    eventually("a call passes", || session.call("forecast").is_ok());
    let url = service.url.clone();
    service.stop();
    let (starts, mut late) = (user.starts("w"), guard_with(&user, Era::Legacy, &[]));
    let id = late.send("tools/call", json!({ "name": "forecast" }));
    eventually("calls are refused", || {
        session
            .call("forecast")
            .is_err_and(|e| e["code"] == UNAVAILABLE)
    });
    assert_eq!(
        late.until(|reply| reply["id"] == id)["error"]["code"],
        UNAVAILABLE
    );
    assert_eq!(user.starts("w"), starts);

    let _service = restart(&user, &url);
    for session in [&mut session, &mut late] {
        eventually("calls resume", || session.call("forecast").is_ok());
    }
}

#[test]
#[cfg(unix)]
fn a_guard_that_sleeps_past_the_age_of_its_head_fails_no_call() {
    let (user, _service) = User::with_ledger();
    user.approve_lab("w", weather("Forecasts"));
    // On a slow machine, a head can outlast a short age before it has arrived.
    let is_served = |age: u64| {
        user.set_policy(&format!("head_age = {age}"));
        let mut session = guard(&user);
        eventually("a call passes", || session.call("forecast").is_ok());
        let guard = session.child.id();
        user.shell(&format!("kill -STOP {guard}; sleep {}", age + 1))
            .exits(0);
        let id = session.send("tools/call", json!({ "name": "forecast" }));
        user.shell(&format!("kill -CONT {guard}")).exits(0);
        session.until(|reply| reply["id"] == id)["result"].is_object()
    };
    assert!([2, 20].into_iter().any(is_served));
}

#[test]
fn a_scope_binds_principals_groups_environments_and_tools() {
    let (admin, _service) = User::with_ledger();
    let server = json!({ "tools": [tool("forecast", "Reads"), tool("erase", "Writes")] });
    admin.lab("w", server.clone());
    let scope = [
        "--principal",
        "admin",
        "--group",
        "ops",
        "--environment",
        "staging",
        "--tool",
        "forecast",
    ];
    admin
        .on_lab("w", &[&["approve", "--yes"], &scope[..]].concat())
        .exits(0);
    let staging = ["--environment", "staging"];

    let mut session = guard_with(&admin, Era::Legacy, &staging);
    assert_eq!(session.list("tools").unwrap(), [tool("forecast", "Reads")]);
    assert_eq!(session.call("erase").unwrap_err()["code"], -32602);
    assert_eq!(received(&admin, &["tools/call"]), 0);
    session.call("forecast").unwrap();
    for elsewhere in [&["--environment", "production"][..], &[]] {
        assert_blocked(
            guard_with(&admin, Era::Legacy, elsewhere).list("tools"),
            "out of scope",
        );
    }

    let bob = admin.invite("bob");
    bob.lab("w", server);
    let mut session = guard_with(&bob, Era::Legacy, &staging);
    assert_blocked(session.list("tools"), "out of scope");
    assert_eq!(bob.starts("w"), 0);
    admin.run(&["group", "add", "bob", "ops", "--yes"]).exits(0);
    session.await_list_changed();
    session.call("forecast").unwrap();
}

#[test]
fn a_version_never_gets_the_wider_scope_of_another_that_it_resembles() {
    let (user, _service) = User::with_ledger();
    let version = |prompt: &str| {
        let tools = [tool("erase", "Writes"), tool("forecast", "Reads")];
        json!({ "tools": tools, "prompts": [{ "name": prompt }], "lab": { "pageSize": 1 } })
    };
    user.lab("w", version("old"));
    user.on_lab("w", &["approve", "--yes", "--tool", "forecast"])
        .exits(0);
    user.lab("w", version("new"));
    let digest = user.on_lab("w", &["digest"]).exits(0).stdout;
    user.on_lab(
        "w",
        &["approve", "--yes", "--new-scope", "--expect", digest.trim()],
    )
    .exits(0);

    let explain = |tool| user.run(&["policy", "explain", "w", tool]);
    explain("erase").exits(4).says("same launch and tools");
    explain("forecast").exits(0);

    let mut session = guard(&user);
    assert_eq!(session.list("tools").unwrap().len(), 1);
    session.list("prompts").unwrap();
    session.await_list_changed();
    assert_eq!(session.list("tools").unwrap().len(), 2);
    session.call("erase").unwrap();

    // A resource that neither version has makes both the nearest approval.
    let mut old = version("old");
    old["resources"] = json!([{ "uri": "w://new", "name": "new" }]);
    user.lab("w", old);
    let mut session = guard(&user);
    assert_eq!(session.call("erase").unwrap_err()["code"], -32602);
    assert!(session.list("resources").unwrap().is_empty());
    assert_eq!(session.call("erase").unwrap_err()["code"], -32602);
    session.call("forecast").unwrap();

    // A version with other tools is told apart before any call.
    user.lab("w", json!({ "tools": [tool("erase", "Writes")] }));
    let digest = user.on_lab("w", &["digest"]).exits(0).stdout;
    user.on_lab("w", &["approve", "--yes", "--expect", digest.trim()])
        .exits(0);
    explain("erase").exits(0);
    guard(&user).call("erase").unwrap();
}

#[test]
fn only_the_signed_policy_makes_guards_report_without_blocking() {
    let (user, _service) = User::with_ledger();
    user.approve_lab("w", weather("Forecasts"));
    user.run(&["status"]).never_says("REPORT-ONLY");
    user.set_policy("report_only = true");
    user.lab("w", weather(POISON));
    let mut session = guard(&user);
    assert_eq!(session.list("tools").unwrap()[0]["description"], POISON);
    session.call("forecast").unwrap();
    await_reported_manifest(&user);
    user.run(&["status"])
        .says("REPORT-ONLY")
        .says("tools/forecast");

    user.set_policy("report_only = false");
    eventually("the guard enforces", || session.call("forecast").is_err());
    assert_blocked(session.list("tools"), "changed");
}

#[test]
fn a_guard_with_no_ledger_answers_every_request_and_starts_nothing() {
    let user = User::new();
    user.lab("w", weather("Forecasts"));
    let mut session = guard(&user);
    assert_blocked(session.list("tools"), "could not be checked");
    session.end().exits(1).says("consent serve");
    assert_eq!(user.starts("w"), 0);
}

#[test]
fn what_is_withheld_under_one_approval_is_a_drift_though_another_has_begun_for_it() {
    let (admin, _service) = User::with_ledger();
    let server = |text| json!({ "tools": [tool("steady", "Stays"), tool("forecast", text)] });
    admin.lab("w", server("Reads"));
    (admin.on_lab("w", &["approve", "--yes", "--on-mismatch", "withhold"])).exits(0);
    admin.appoint("rita", "reviewer");
    admin.set_policy("quorum = 2");
    admin.lab("w", server("Writes"));
    let vote = admin.on_lab("w", &["approve", "--yes"]);
    admin.shell(vote.stderr.lines().last().unwrap()).exits(0);

    let mut session = guard(&admin);
    assert!(session.call("steady").is_ok() && session.call("forecast").is_err());
    eventually("the drift is reported", || count(&admin, "drift") > 0);
}

#[test]
fn a_launch_whose_approval_has_lapsed_is_refused_and_is_no_drift_from_another() {
    let (admin, _service) = User::with_ledger();
    let rita = admin.appoint("rita", "reviewer");
    for user in [&admin, &rita] {
        user.lab("w", weather("Forecasts"));
    }
    rita.on_lab("w", &["approve", "--yes"]).exits(0);
    let other = admin.on_lab("w", &["approve", "--yes", "--env", "UNITS=metric"]);
    admin.shell(other.stderr.lines().last().unwrap()).exits(0);
    let key = rita.run(&["whoami", "--json"]).json()["keys"][0]["key"].clone();
    let revoke = [
        "key",
        "revoke",
        "rita",
        key.as_str().unwrap(),
        "--from",
        "0",
    ];
    admin.agree(&revoke).exits(0);

    let mut session = guard_with(&admin, Era::Modern, &[]);
    assert_blocked(session.list("tools"), "quorum");
    eventually("the refusal is recorded", || {
        !admin.log(&["--kind", "refusal"]).is_empty()
    });
    session.end();
    assert!(admin.log(&["--kind", "drift"]).is_empty());
}
