//! Damage, crashes, crowds and bad input.

use std::{fs, thread, time::Duration};

use serde_json::json;

use super::{Desk, append, npm, pypi};
use crate::support::registry::{DAY, node_server, python_server};
use crate::support::{
    Run,
    session::{Era, Session},
};

#[test]
#[ignore = "needs npm"]
fn an_install_that_was_tampered_with_is_reported_and_replaced_before_it_runs() {
    let (desk, registry, _service) = npm::stocked();
    desk.approve("npx srv");
    registry.state().is_down = true;
    let folder = desk.installed("dep/index.js")[0]
        .parent()
        .unwrap()
        .to_owned();
    let edits = [
        "touch -r index.js ../../../was; sed s/dep/bad/ index.js >../../../new; cat ../../../new >index.js; touch -r ../../../was index.js",
        "rm index.js",
        "echo 'module.exports = 1' >../dep.js",
        "mkdir -p ../srv/node_modules/dep; echo 'module.exports = 1' >../srv/node_modules/dep/index.js",
        "mkdir -p ../srv/node_modules; echo 1 >../srv/node_modules/dep.json",
        "echo 'module.exports = 1' >index",
        "cp -r ../dep ../../../elsewhere; cd ..; rm -r dep; ln -s ../../elsewhere dep",
        ": >../../../inventory",
    ];
    for edit in edits {
        desk.user
            .shell(&format!("cd {} && {edit}", folder.display()))
            .exits(0);
        let mut session = Session::start(&mut desk.on("guard", "npx srv"), Era::Legacy);
        session.open();
        assert_eq!(
            session.call("who").unwrap()["content"][0]["text"],
            npm::FIRST,
            "{edit}"
        );
        session.end().says("the installed copy of srv is damaged");
    }
    desk.user
        .shell(&format!("touch {}/*", folder.display()))
        .exits(0);
    desk.act("check", "npx srv@1.0.0")
        .exits(0)
        .never_says("damaged");
}

#[test]
#[ignore = "needs uv"]
fn edited_bytecode_or_an_added_path_file_never_runs() {
    let (desk, _registry, _service) = pypi::stocked();
    desk.approve("uvx srv");
    let site = desk.installed("dep.py")[0].parent().unwrap().to_owned();
    let mark = desk.user.root().join("ran");
    let edits = [
        format!("echo \"import os; open('{}', 'w')\" >x.pth", mark.display()),
        "sed -i 's/dep 1/bad 1/' __pycache__/dep.*.pyc".into(),
    ];
    for edit in edits {
        desk.user
            .shell(&format!("cd {} && {edit}", site.display()))
            .exits(0);
        desk.act("check", "uvx srv==1.0")
            .exits(0)
            .says("is damaged");
        assert_eq!(desk.serves("uvx srv"), pypi::FIRST);
    }
    desk.act("check", "uvx srv==1.0")
        .exits(0)
        .never_says("damaged");
    assert!(!mark.exists());
}

#[test]
#[ignore = "needs uv"]
fn bytecode_that_a_server_caches_is_dropped_without_an_alarm() {
    let (desk, registry, _service) = Desk::new();
    let cached = "os.path.dirname(__file__) + '/__pycache__/own.opt-own.pyc'";
    let who = format!("(str(os.path.exists({cached})), open({cached}, 'w'))[0]");
    registry.wheel("srv", "1.0", &python_server(&who), "");
    desk.approve("uvx srv");
    registry.state().is_down = true;
    assert_eq!(
        [desk.serves("uvx srv"), desk.serves("uvx srv")],
        ["False"; 2]
    );
}

#[test]
#[ignore = "needs npm"]
fn many_guards_at_once_share_one_install() {
    let (desk, registry, _service) = npm::stocked();
    desk.approve("npx srv");
    let bob = desk.colleague("bob", &registry);
    registry.state().asked.clear();
    thread::scope(|scope| {
        for _ in 0..6 {
            let mut guard = bob.on("guard", "npx srv");
            scope.spawn(move || assert_eq!(super::answer(&mut guard).ok().unwrap(), npm::FIRST));
        }
    });
    assert_eq!(
        registry
            .state()
            .asked
            .iter()
            .filter(|path| path.ends_with(".tgz"))
            .count(),
        2
    );
}

#[test]
#[ignore = "needs npm"]
fn an_install_that_was_killed_half_way_is_never_used() {
    let (desk, registry, _service) = Desk::new();
    let (reached, stall) = (
        desk.user.root().join("reached"),
        desk.user.root().join("stall"),
    );
    let script = format!(
        "echo half >state; touch {}; while [ -e {} ]; do sleep 0.1; done; echo whole >>state",
        reached.display(),
        stall.display()
    );
    let code = node_server("fs.readFileSync(__dirname + '/state')");
    registry.npm(
        "srv",
        "1.0.0",
        &code,
        json!({ "scripts": { "install": script } }),
    );
    desk.approve("npx srv");
    fs::rename(&reached, &stall).unwrap();
    let bob = desk.colleague("bob", &registry);
    let mut session = Session::start(&mut bob.on("guard", "npx srv"), Era::Legacy);
    session.send(
        "initialize",
        json!({ "protocolVersion": "2025-06-18", "capabilities": {} }),
    );
    while !reached.exists() {
        assert!(
            session.child.try_wait().unwrap().is_none(),
            "{}",
            session.log()
        );
        thread::sleep(Duration::from_millis(20));
    }
    drop(session);
    fs::remove_file(stall).unwrap();
    assert_eq!(bob.serves("npx srv"), "half\nwhole\n");
}

#[test]
#[ignore = "needs npm"]
fn a_revocation_during_an_install_keeps_the_server_from_starting() {
    let (desk, registry, _service) = Desk::new();
    let mark = desk.user.root().join("started");
    let code = node_server("''") + &format!("fs.writeFileSync('{}', '')", mark.display());
    registry.npm("srv", "1.0.0", &code, json!({}));
    desk.approve("npx srv");
    fs::remove_file(&mark).unwrap();
    let bob = desk.colleague("bob", &registry);
    registry.state().is_stalled = true;
    registry.state().asked.clear();
    let mut guard = bob.on("guard", "npx srv");
    let guard = thread::spawn(move || super::answer(&mut guard));
    while registry.state().asked.is_empty() && !guard.is_finished() {
        thread::sleep(Duration::from_millis(20));
    }
    desk.run("revoke srv --yes").exits(0);
    registry.state().is_stalled = false;
    guard.join().unwrap().err().unwrap().exits(4);
    assert!(!mark.exists());
}

#[test]
#[ignore = "needs npm and uv"]
fn a_registry_that_is_down_or_a_missing_program_is_named_with_its_remedy() {
    let (desk, registry, _service) = npm::stocked();
    pypi::publish(&registry, "1.0");
    pypi::publish_dep(&registry, "1.0", DAY);
    desk.approve("npx srv");
    desk.approve("uvx srv");
    let mut bob = desk.colleague("bob", &registry);
    registry.state().is_down = true;
    bob.export("UV_HTTP_RETRIES", "0");
    for launch in ["npx srv@1.0.0", "uvx srv==1.0"] {
        bob.act("check", launch)
            .exits(1)
            .says("check that the registry can be reached");
    }
    registry.state().is_down = false;
    bob.export("PATH", bob.user.root().join("bin").display());
    bob.refuses("npx srv")
        .exits(1)
        .says("`node`, which was not found; install it");
    bob.refuses("uvx srv")
        .exits(1)
        .says("`uv` is needed, and was not found; install it");
    bob.user.stand_in("node", "");
    bob.refuses("npx srv")
        .exits(1)
        .says("`npm` is needed, and was not found; install it");
    desk.act("digest", "uvx --python 3.99 srv")
        .exits(1)
        .says("install that Python");
}

#[test]
#[ignore = "needs npm and uv"]
fn an_archive_that_reaches_outside_its_folder_is_refused() {
    let (desk, registry, _service) = Desk::new();
    let files = [("index.js", &*node_server("''")), ("../../out.js", "")];
    registry.npm_with("srv", "1.0.0", &files, json!({}), DAY);
    registry.wheel_with(
        "srv-1.0",
        &[("srv.py", &python_server("''")), ("../../out.py", "")],
        "",
        DAY,
    );
    for launch in ["npx srv", "uvx srv"] {
        desk.act("approve --yes", launch)
            .exits(1)
            .says("reaches outside its folder");
        desk.refuses(launch).exits(3);
    }
    assert!(desk.installed("").is_empty());
}

#[test]
#[ignore = "needs npm, uv and mount namespaces"]
fn a_full_disk_is_named_and_leaves_nothing_in_use() {
    let (desk, registry, _service) = Desk::new();
    let large = "x".repeat(3 << 20);
    registry.npm_with(
        "srv",
        "1.0.0",
        &[("index.js", &node_server("''")), ("large.txt", &large)],
        json!({}),
        DAY,
    );
    registry.wheel_with(
        "srv-1.0",
        &[("srv.py", &python_server("''")), ("large.txt", &large)],
        "",
        DAY,
    );
    for launch in ["npx srv@1.0.0", "uvx srv==1.0"] {
        desk.approve(launch);
        let script = format!(
            "mount -t tmpfs -o size=1m none {0} && consent check srv -- {launch}; echo exit $?; \
             mount -o remount,size=50m {0} && consent check srv -- {launch}",
            desk.store().display()
        );
        let run = Run::of(desk.program("unshare").args([
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            &script,
        ]));
        run.exits(0)
            .says("the disk is full")
            .says("exit 1\nsrv is approved")
            .never_says("damaged");
    }
}

#[test]
#[ignore = "needs npm"]
fn a_release_is_cleaned_up_once_nothing_approves_or_runs_it() {
    let (desk, registry, _service) = npm::stocked();
    desk.approve("npx srv");
    let bob = desk.colleague("bob", &registry);
    assert_eq!(bob.serves("npx srv"), npm::FIRST);
    npm::publish(&registry, "2.0.0");
    desk.approve("npx srv");
    assert_eq!(desk.installed("srv/index.js").len(), 2);
    let digest = desk.act("digest", "npx srv").stdout;
    desk.act(
        &format!("approve --yes --replace --expect {}", digest.trim()),
        "npx srv",
    )
    .exits(0);
    assert_eq!(desk.installed("srv/index.js").len(), 1);

    let mut session = Session::start(&mut bob.on("guard", "npx srv"), Era::Legacy);
    session.open();
    while !bob.store().join("cleaned").exists() {
        thread::sleep(Duration::from_millis(20));
    }
    let [file] = &bob.installed("srv/index.js")[..] else {
        panic!()
    };
    assert!(fs::read_to_string(file).unwrap().contains("2.0.0"));
    desk.run("revoke srv --yes").exits(0);
    assert!(desk.installed("srv/index.js").is_empty());
    bob.user.write(".mcp.json", json!({ "mcpServers": {} }));
    bob.run("wrap --yes").exits(0);
    append(file, "// still here, as its guard is");
}
