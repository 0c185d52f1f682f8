//! Metrics, log lines and the example alert rules.

use std::{fs, process::Stdio};

use serde_json::Value;

use super::{Story, assert_nothing_hidden, source};
use crate::support::{Run, http};

const TOKEN: &str = "CANARY-0123456789abcdef";

#[test]
fn metrics_tell_the_ledger_s_state_to_auditors_and_to_the_bearer_of_their_token() {
    let story = Story::new().restart(&["--metrics-token-file", "token"], |admin| {
        _ = admin.write("token", format!("\u{feff}{TOKEN}\r\n"))
    });
    story.indexed();
    story
        .get(&story.member, "/metrics")
        .is_problem(403, "auditor");
    let get = |path, token| http::get(&format!("{}{path}", story.service.url), token).status;
    assert_eq!(
        [
            get("/metrics", Some(TOKEN)),
            get("/metrics", Some(&TOKEN[1..])),
            get("/metrics", None),
            get("/v1/entries", Some(TOKEN))
        ],
        [200, 401, 401, 401]
    );
    for (name, value) in [
        ("consent_log_entries", story.admin.log(&[]).len() as f64),
        ("consent_open_requests", 2.0),
        ("consent_servers{condition=\"stale\"}", 1.0),
        ("consent_servers{condition=\"revoked\"}", 1.0),
        ("consent_servers{condition=\"expired\"}", 1.0),
        ("consent_indexed_entries{kind=\"approve\"}", 4.0),
        (
            "consent_http_requests_total{route=\"/metrics\",status=\"4xx\"}",
            3.0,
        ),
        ("consent_writes_halted", 0.0),
    ] {
        assert_eq!(story.metric(name), Some(value), "{name}");
    }
    assert_eq!(
        story.metric("consent_oldest_request_age_seconds").unwrap() as u64 / super::DAY,
        3
    );
}

#[test]
fn a_log_line_stays_one_line_of_text_and_holds_no_credential() {
    let mut story = Story::new();
    for format in ["json", "text"] {
        story = story.restart(&["--log-format", format, "--log-level", "debug"], |_| ());
        story
            .get(&story.admin, "/v1/entries?x%0AERROR%20forged%1B%E2%80%AE=1")
            .is_problem(400, "forged");
        let link = story.admin.run(&["console"]).exits(0).stdout;
        super::console::Browser::new(&story).get(link.trim());
        let said = story
            .service
            .stop()
            .exits(0)
            .never_says(link.trim().rsplit('=').next().unwrap())
            .says("signed in")
            .stderr;
        assert_nothing_hidden(&said);
        let refusals: Vec<_> = said
            .lines()
            .filter(|line| line.contains("forged"))
            .collect();
        assert!(
            refusals.len() == 1 && refusals[0].contains("a request was refused"),
            "{said}"
        );
        if format == "json" {
            let lines: Vec<Value> = said
                .lines()
                .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{line}")))
                .collect();
            assert!(
                lines
                    .iter()
                    .any(|line| line["route"] == "/v1/entries" && line["status"] == 400)
            );
        }
        story.service = story.admin.serve();
    }
}

#[test]
#[ignore = "needs promtool"]
fn the_example_rules_pass_their_tests_and_use_only_metrics_that_exist() {
    let story = Story::new().restart(&["--webhooks", "hooks.toml"], |admin| {
        // It has nothing to send, so its address is never dialled.
        admin.write(
            "hooks.toml",
            format!(
                "[[webhook]]\nname = 'a'\nurl = 'https://a.example'\nsecret = '{}'",
                "A".repeat(32)
            ),
        );
    });
    story.indexed();
    let promtool = |args: &[&str]| {
        let mut command = story.admin.program("promtool");
        command.args(args).current_dir(source("."));
        command
    };
    Run::of(&mut promtool(&[
        "test",
        "rules",
        "tests/trail/rules.test.yml",
    ]))
    .exits(0);
    let metrics = String::from_utf8(story.get(&story.admin, "/metrics").body).unwrap();
    let rules = fs::read_to_string(source("docs/recipes/alerts.yml")).unwrap();
    let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for name in words.filter(|word| word.starts_with("consent_")) {
        assert!(
            metrics
                .lines()
                .any(|line| line.split(['{', ' ']).next() == Some(name)),
            "{name}"
        );
    }
    // promtool reads only the older format, which names a counter's family with its suffix.
    let older = metrics
        .lines()
        .map(|line| match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
            ["#", what, name, rest] if metrics.contains(&format!("# TYPE {name} counter")) => {
                format!("# {what} {name}_total {rest}\n")
            }
            _ => format!("{line}\n"),
        });
    let file = fs::File::open(story.admin.write("metrics", String::from_iter(older))).unwrap();
    Run::of(promtool(&["check", "metrics"]).stdin(Stdio::from(file))).exits(0);
}
