//! Blocks of releases that really run.

use std::{fs, thread};

use serde_json::json;

use super::{
    Desk,
    npm::{FIRST, publish, publish_dep, stocked},
};
use crate::support::{
    Run, User, eventually,
    registry::{DAY, Registry, node_server, tarball},
    session::{Era, Session},
};

const FLOATING: &str = "npx -y srv@latest";

#[test]
#[ignore = "needs npm"]
fn a_range_stops_the_release_that_runs_and_the_next_start_takes_one_that_is_not_blocked() {
    let (desk, registry, _service) = stocked();
    desk.approve(FLOATING);
    publish(&registry, "1.0.16");
    desk.approve(FLOATING);
    desk.user.set_policy("report_only = true");
    let mut guard = Session::start(
        &mut desk.command(&format!("guard other -- {FLOATING}")),
        Era::Legacy,
    );
    guard.open();
    assert!(guard.call("who").unwrap().to_string().contains("1.0.16"));

    desk.run("block npm:srv@>=1.0.16 --yes")
        .exits(0)
        .says("which has npm:srv@1.0.16");
    eventually("the guard blocks", || guard.call("who").is_err());
    assert_eq!(desk.serves(FLOATING), FIRST);
    desk.refuses("npx -y srv@1.0.16").says("blocked");
    let tarball = format!("npx -y {}/srv/-/srv-1.0.16.tgz", registry.url);
    for launch in [&tarball, "npx -y -p dep@1.0.0 -p srv@1.0.16 srv"] {
        desk.refuses(launch).says("blocked");
    }
    desk.act("check", "npx -y srv@1.0.16").exits(4);
    desk.act("capture", FLOATING).exits(4).says("blocked");
}

#[test]
#[ignore = "needs npm"]
fn a_blocked_dependency_stops_its_server_and_is_never_installed_for_a_review() {
    let (desk, registry, _service) = stocked();
    desk.approve(FLOATING);
    let mark = desk.user.root().join("ran");
    let scripts = json!({ "postinstall": format!("touch {}", mark.display()) });
    let fields = json!({ "dependencies": { "dep": "^1.0.0" }, "scripts": scripts });
    registry.npm(
        "other",
        "1.0.0",
        &format!("#!/usr/bin/env node\nrequire('fs').writeFileSync({mark:?}, '')"),
        fields,
    );

    desk.run("block npm:dep@1.x --yes").exits(0);
    desk.refuses(FLOATING).says("blocked");
    for verb in ["request", "approve"] {
        let run = desk.run(&format!("{verb} new --yes -- npx -y other@1.0.0"));
        run.exits(4).says("covers npm:dep@1.0.0");
    }
    assert!(!mark.exists());
}

#[test]
#[ignore = "needs npm"]
fn a_blocked_dependency_stops_what_report_only_mode_would_let_run() {
    let (desk, _registry, _service) = stocked();
    desk.user.set_policy("report_only = true");
    desk.run("block npm:dep@2.x --yes").exits(0);
    assert_eq!(desk.serves(FLOATING), FIRST);
    desk.run("block npm:dep@1.x --yes").exits(0);
    desk.refuses(FLOATING).says("covers npm:dep@1.0.0");
}

#[test]
#[ignore = "needs npm and git"]
fn a_blocked_package_is_known_in_a_tarball_a_repository_and_an_installed_copy() {
    let (desk, registry, _service) = stocked();
    let manifest = json!({ "name": "mail", "version": "1.0.16", "bin": "index.js" }).to_string();
    let code = node_server("'mail'");
    let files = [("package.json", &*manifest), ("index.js", &code)];
    let archive = tarball(&files.map(|(name, text)| (format!("package/{name}"), text)));
    registry.upload("renamed.tgz", archive.clone(), 0);
    fs::write(desk.user.project().join("x.tgz"), archive).unwrap();
    for (name, text) in files {
        desk.user.write(&format!("../repo/{name}"), text);
        desk.user.write(&format!("node_modules/other/{name}"), text);
    }
    let repository = desk.user.root().join("repo");
    let commit = "git init -q && git add . && git -c user.name=a -c user.email=a@a.example commit -qm a && git tag v1";
    Run::of(
        desk.program("sh")
            .args(["-c", commit])
            .current_dir(&repository),
    )
    .exits(0);
    let by_url = format!(
        "npx -y --allow-remote=all {}/files/renamed.tgz",
        registry.url
    );
    desk.approve(&by_url).says("npm:mail@1.0.16");
    assert_eq!(desk.serves(&by_url), "mail");

    desk.run("block npm:mail@>=1.0.16 --yes")
        .exits(0)
        .says("this stops an approval of srv");
    desk.refuses(&by_url).says("blocked");
    for launch in [
        &by_url,
        &format!("npx -y git+file://{}#v1", repository.display()),
        "npx -y ./x.tgz",
        "npx -y mail@file:x.tgz",
        "npx -y ./node_modules/other",
        "node node_modules/other/index.js",
    ] {
        desk.run(&format!("request new --yes -- {launch}"))
            .exits(4)
            .says("covers npm:mail@1.0.16");
    }
}

#[test]
#[ignore = "needs npm"]
fn the_preview_names_a_request_that_a_dependency_stops_and_the_queue_marks_what_is_blocked() {
    let (desk, registry, _service) = stocked();
    let bob = desk.colleague("bob", &registry);
    bob.act("request --yes", FLOATING).exits(0);
    desk.run("block npm:dep --yes")
        .says("this stops a review of srv, which has npm:dep@1.0.0");
    desk.run("pending")
        .says("covers npm:dep@1.0.0")
        .says("consent deny");
    desk.run("block npm:srv@1 --yes").exits(0);
    desk.run("pending")
        .says("blocks npm:srv@1")
        .says("consent deny")
        .never_says("consent approve");
    assert_eq!(
        desk.run("pending --json").json()[0]["blocked"]["spec"],
        "npm:srv@1"
    );
}

#[test]
#[ignore = "needs npm"]
fn one_range_stops_a_package_in_a_guard_the_gateway_check_and_a_fresh_lockfile() {
    let (desk, _registry, _service) = stocked();
    let exact = "npx -y srv@1.0.0";
    desk.approve(exact);
    let gateway = (desk.user).gateway("[servers.mail]\ncommand = ['npx', '-y', 'srv@latest']");
    let caller = desk.user.caller(&gateway, "mail", Era::Legacy);
    eventually("the gateway serves it", || caller.can_call("who"));
    let mut guard = Session::start(
        &mut desk.command(&format!("guard post -- {exact}")),
        Era::Legacy,
    );
    guard.open();
    guard.call("who").unwrap();
    desk.act("lock", exact).exits(0);

    desk.run("block npm:srv@<2 --yes").exits(0);
    eventually("the guard blocks", || guard.call("who").is_err());
    eventually("the gateway blocks", || !caller.can_call("who"));
    for verb in ["check", "lock"] {
        desk.run(&format!("{verb} letters -- {exact}"))
            .exits(4)
            .says("blocked");
    }
}

#[test]
#[ignore = "needs npm"]
fn a_blocked_dependency_stops_an_approval_with_no_lock_everywhere() {
    let ((user, _service), registry) = (User::with_ledger_in_format_1(), Registry::new());
    publish(&registry, "1.0.0");
    publish_dep(&registry, "1.0.0", 30 * DAY);
    let (desk, exact) = (Desk::of(user, &registry), "npx -y srv@1.0.0");
    desk.approve(exact);
    desk.user.set_policy("format = 2");
    desk.run("block npm:dep@2 --yes").exits(0);
    desk.act("check", exact).exits(0);
    let mut guard = Session::start(&mut desk.on("guard", exact), Era::Legacy);
    guard.open();
    guard.call("who").unwrap();
    eventually("the fleet has the start", || {
        desk.run("fleet npm:dep@1")
            .text()
            .contains("1 more may have")
    });
    desk.run("block npm:dep@1 --yes")
        .exits(0)
        .says("this stops an approval of srv");
    eventually("the guard blocks", || guard.call("who").is_err());
    for command in ["check", "check --no-start"] {
        desk.act(command, exact).exits(4).says("npm:dep@1.0.0");
    }
    desk.act("lock", exact).exits(4).says("blocked");
    (desk.run("status").says("srv: blocked")).never_says("--relock");
}

#[test]
#[ignore = "needs npm"]
fn a_dependency_that_is_blocked_while_its_server_is_read_fails_the_check() {
    let ((user, _service), registry) = (User::with_ledger_in_format_1(), Registry::new());
    let [hold, held] = ["hold", "held"].map(|name| user.root().join(name));
    let wait = format!("while (fs.existsSync({hold:?})) fs.writeFileSync({held:?}, '');");
    let fields = json!({ "dependencies": { "dep": "^1.0.0" } });
    registry.npm("srv", "1.0.0", &(node_server("1") + &wait), fields);
    publish_dep(&registry, "1.0.0", 30 * DAY);
    let (desk, exact) = (Desk::of(user, &registry), "npx -y srv@1.0.0");
    desk.approve(exact);
    desk.user.set_policy("format = 2");
    fs::write(&hold, "").unwrap();
    thread::scope(|threads| {
        let check = threads.spawn(|| desk.act("check", exact));
        eventually("the server has started", || held.exists());
        let block = desk.run("block npm:dep@1 --yes");
        fs::remove_file(&hold).unwrap();
        block.exits(0);
        check.join().unwrap().exits(4).says("npm:dep@1.0.0");
    });
}
