//! The official TypeScript SDK's client, and the client scenarios of the conformance suite.

use std::{fs, path::Path};

use super::{
    quirks::{AMBIGUOUS, BEYOND_THE_SDK, USABLE, each},
    *,
};
use crate::support::{Run, outside::peer};

fn fixture(path: &str) -> String {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    root.join("tests/fixtures").join(path).display().to_string()
}

/// What the SDK's client gets from `target`, which is a URL or a command.
fn sdk(user: &User, target: &[&str]) -> Value {
    let mut command = user.program("node");
    command.arg(fixture("clients/quirks.mjs")).arg(peer("node"));
    Run::of(command.args(target)).exits(0).json()
}

#[test]
#[ignore = "needs the official SDK"]
fn the_sdks_client_gets_the_same_from_each_quirk_directly_and_through_the_guard() {
    let (user, _ledger) = User::with_ledger();
    let all = USABLE.iter().chain(BEYOND_THE_SDK).chain(AMBIGUOUS);
    each(all, |quirk| {
        let ((_lab, url), name) = (quirk.start(&user), quirk.name);
        let is_among = |quirks: &[quirks::Quirk]| quirks.iter().any(|it| it.name == name);
        user.agree(&["approve", name, "--url", &url]);
        let direct = sdk(&user, &[&url]);
        let guarded = sdk(&user, &["consent", "guard", name, "--url", &url]);
        let works = [&direct, &guarded].map(|seen| seen["result"].is_object());
        assert_eq!(
            works,
            [!is_among(BEYOND_THE_SDK), !is_among(AMBIGUOUS)],
            "{direct} {guarded}"
        );
        if is_among(USABLE) {
            assert_eq!(direct, guarded);
        }
    });
}

/// Runs each scored client scenario of `revision`, of which there must be `count`.
fn pass_client_scenarios(revision: &str, count: usize) {
    let (user, _ledger) = User::with_ledger();
    let (node, suite) = (
        peer("node22/bin/node"),
        peer("http/node_modules/@modelcontextprotocol/conformance"),
    );
    let client = format!(
        "{} {} {}",
        node.display(),
        fixture("clients/conformance.mjs"),
        peer("node").display()
    );
    let required = fs::read_to_string(suite.join(format!("requirements/{revision}.yaml"))).unwrap();
    let (_, scored) = required.split_once("\nclient:\n").unwrap();
    let scored = Vec::from_iter(scored.lines().map_while(|line| line.strip_prefix("  - ")));
    assert_eq!(scored.len(), count);
    let failures = scored.into_iter().filter_map(|scenario| {
        let mut command = user.program(&node);
        command
            .arg(suite.join("dist/index.js"))
            .args(["client", "--command", &client]);
        let run = Run::of(command.args(["--scenario", scenario, "--spec-version", revision]));
        let text = run.text();
        let has_passed = run.code == Some(0) && text.contains("OVERALL: PASSED");
        (!has_passed).then(|| format!("{scenario}:\n{text}"))
    });
    let failures = Vec::from_iter(failures);
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
#[ignore = "needs the conformance suite and the official SDK"]
fn the_legacy_client_scenarios_pass_through_login_approve_and_the_guard() {
    pass_client_scenarios("2025-11-25", 18);
}

#[test]
#[ignore = "needs the conformance suite and the official SDK"]
fn the_modern_client_scenarios_pass_through_login_approve_and_the_guard() {
    pass_client_scenarios("2026-07-28", 32);
}
