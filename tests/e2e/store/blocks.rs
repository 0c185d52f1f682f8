//! Blocks of releases that really run.

use serde_json::json;

use super::npm::{FIRST, publish, stocked};
use crate::support::{
    eventually,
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
