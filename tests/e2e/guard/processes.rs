//! The server's process: its environment, its streams and its end.

use std::{io::Write as _, process::Stdio, thread};

use consent_mcp::relay::code::UPSTREAM;

use super::*;
use crate::support::Service;

/// A user who has approved `sh server.sh`, which runs `prelude` and then the lab server.
fn scripted(prelude: &str, lab: Value) -> (User, Service) {
    let (user, service) = User::with_ledger();
    user.lab("w", weather("Forecasts"));
    user.write(
        "server.sh",
        format!("if [ -e armed ]; then\n{prelude}\nfi\nexec consent lab w.lab\n"),
    );
    user.shell("consent approve --yes w --env API_TOKEN=CANARY-4c1d-77e0 -- sh server.sh")
        .exits(0);
    let mut shown = weather("Forecasts");
    shown["lab"] = lab;
    user.lab("w", shown);
    user.write("armed", "");
    (user, service)
}

fn command(user: &User) -> std::process::Command {
    user.command(&[
        "guard",
        "w",
        "--env",
        "API_TOKEN=CANARY-4c1d-77e0",
        "--",
        "sh",
        "server.sh",
    ])
}

fn is_running(id: &str) -> bool {
    fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// Has a child of `server` leave their group, and waits until the group's leader has been told.
fn leave_the_group(user: &User, session: &mut Session, server: &str) {
    let read = |id: &str, file: &str| fs::read_to_string(format!("/proc/{id}/{file}")).unwrap();
    let status = read(server, "stat");
    let leader = status
        .rsplit_once(") ")
        .unwrap()
        .1
        .split(' ')
        .nth(2)
        .unwrap();
    eventually("the leader waits", || read(leader, "stat").contains(") S "));
    let before = read(leader, "io");
    user.write("leave", "");
    eventually("the guard has noticed", || {
        session.call("forecast").unwrap();
        read(leader, "io") != before
    });
}

#[test]
fn the_whole_tree_ends_with_the_guards_input_or_the_guard_itself() {
    let prelude = "trap '' TERM; echo $$ >ids; sleep 300 & echo $! >>ids
        (until [ -e leave ]; do sleep 0.1; done; exec setsid sleep 300) & echo $! >>ids";
    thread::scope(|scope| {
        for ending in ["input", "input while stuck", "TERM", "KILL"] {
            scope.spawn(move || {
                let (user, _service) = scripted(prelude, json!({ "linger": true }));
                let mut session = Session::start(&mut command(&user), Era::Legacy);
                session.call("forecast").unwrap();
                let ids = fs::read_to_string(user.project().join("ids")).unwrap();
                assert_eq!(ids.lines().filter(|id| is_running(id)).count(), 3);
                leave_the_group(&user, &mut session, ids.lines().next().unwrap());
                if ending == "input while stuck" {
                    session.send("ping", json!({ "_meta": { "lab": { "fault": "hang" } } }));
                    session.send("ping", json!({ "filler": "x".repeat(1 << 20) }));
                }
                if ending.starts_with("input") {
                    session.end().exits(0);
                } else {
                    user.shell(&format!("kill -{ending} {}", session.child.id()))
                        .exits(0);
                }
                eventually(&format!("the tree ends on {ending}"), || {
                    !ids.lines().any(is_running)
                });
            });
        }
    });
}

#[test]
fn the_servers_exit_fails_its_requests_even_if_a_child_keeps_its_output_open() {
    let (user, _service) = scripted("sleep 100 &", json!({ "stderr": "using CANARY-4c1d-77e0" }));
    let mut session = Session::start(&mut command(&user), Era::Legacy);
    let reply = session.ask("ping", json!({ "_meta": { "lab": { "fault": "exit" } } }));
    assert_eq!(reply["error"]["code"], UPSTREAM);
    session.child.wait().unwrap();
    session
        .end()
        .exits(1)
        .says("using <secret>")
        .never_says("CANARY");
}

#[test]
fn a_flood_on_stderr_that_nobody_reads_holds_up_nothing() {
    let (user, _service) = scripted("seq 200000 >&2", json!({}));
    let mut command = command(&user);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "forecast" } });
    writeln!(child.stdin.as_ref().unwrap(), "{call}").unwrap();
    eventually("the call is made", || received(&user, &["tools/call"]) == 1);
    drop(child.stdin.take());
    assert!(child.wait().unwrap().success());
}

#[test]
fn large_messages_in_both_directions_at_once_do_not_deadlock() {
    let (user, _service) = User::with_ledger();
    let tools: Vec<_> = (0..20).map(|n| tool(&format!("t{n}"), "Echoes")).collect();
    user.approve_lab("w", json!({ "tools": tools, "lab": { "pageSize": 1 } }));
    let mut session = guard(&user);
    let mut input = session.child.stdin.take().unwrap();
    let writer = thread::spawn(move || {
        let stale = json!({ "jsonrpc": "2.0", "method": "notifications/tools/list_changed" });
        let cue = json!({ "lab": { "send": [stale] } });
        let params =
            json!({ "name": "t0", "arguments": { "text": "x".repeat(200_000) }, "_meta": cue });
        for id in 0..30 {
            writeln!(
                input,
                "{}",
                json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params })
            )
            .unwrap();
        }
        input
    });
    for _ in 0..30 {
        let reply = session.until(|message| message.get("id").is_some());
        assert!(
            reply["result"]["content"][0]["text"]
                .as_str()
                .unwrap()
                .len()
                > 200_000
        );
    }
    writer.join().unwrap();
}

#[test]
fn an_endless_request_is_refused_in_bounded_memory_and_the_session_goes_on() {
    let (user, _service) = User::with_ledger();
    user.approve_lab("w", weather("Forecasts"));
    let mut session = guard(&user);
    let input = session.child.stdin.as_mut().unwrap();
    write!(
        input,
        r#"{{"jsonrpc":"2.0","id":"big","method":"ping","params":{{"x":""#
    )
    .unwrap();
    (0..200).for_each(|_| input.write_all(&[b'x'; 1 << 20]).unwrap());
    session.write(r#""}}"#);
    assert!(
        session
            .until(|reply| reply["id"] == "big")
            .to_string()
            .contains("64 MiB")
    );
    session.call("forecast").unwrap();
    let status = fs::read_to_string(format!("/proc/{}/status", session.child.id())).unwrap();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    assert!(
        peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() < 150_000,
        "{peak}"
    );
}

#[test]
fn the_server_gets_its_declared_variables_and_no_inherited_secret_or_option() {
    let (user, _service) = scripted("env >seen", json!({}));
    let mut command = command(&user);
    command.envs([("NODE_OPTIONS", "--require=x"), ("GITHUB_TOKEN", "other")]);
    Session::start(&mut command, Era::Legacy)
        .call("forecast")
        .unwrap();
    let seen = fs::read_to_string(user.project().join("seen")).unwrap();
    assert!(
        seen.contains("API_TOKEN=CANARY") && seen.contains("HOME="),
        "{seen}"
    );
    assert!(
        !["NODE_OPTIONS", "GITHUB_TOKEN", "CONSENT_"]
            .iter()
            .any(|name| seen.contains(name)),
        "{seen}"
    );
}

#[test]
fn a_path_that_resolves_the_command_inside_the_project_is_refused() {
    let (user, _service) = scripted(":", json!({}));
    user.write("bin/sh", "#!/bin/sh\n: >planted\n");
    user.shell("chmod +x bin/sh").exits(0);
    let mut command = command(&user);
    command.env(
        "PATH",
        format!("{}:/usr/bin:/bin", user.project().join("bin").display()),
    );
    let mut session = Session::start(&mut command, Era::Legacy);
    assert_blocked(session.list("tools"), "could not be checked");
    user.run(&["status"]).says("inside the project");
    assert!(!user.project().join("planted").exists());
}

#[test]
fn two_guards_start_at_once_with_only_the_variables_that_clients_pass() {
    let user = User::new();
    let bare = |args: &[&str]| {
        let mut command = user.command(args);
        command.env_remove("CONSENT_HOME");
        command.envs([("LOGNAME", "admin"), ("SHELL", "/bin/sh"), ("TERM", "dumb")]);
        command
    };
    let _service = Service::start(&mut bare(&["serve", "--listen", "127.0.0.1:0"]));
    user.lab("w", weather("Forecasts"));
    let launch = ["w", "--", "consent", "lab", "w.lab"];
    crate::support::Run::of(&mut bare(&[&["approve", "--yes"], &launch[..]].concat())).exits(0);
    _ = fs::remove_dir_all(user.home().join(".cache"));
    let start = |era| Session::start(&mut bare(&[&["guard"], &launch[..]].concat()), era);
    for mut session in [Era::Legacy, Era::Modern].map(start) {
        session.call("forecast").unwrap();
        session.end().exits(0);
    }
}
