//! The review of what changed in a release's code. No package here is ever run.

mod archives;
mod changes;
mod stand_ins;

use consent_review::{Diff, Level, render};

use crate::support::shelf::{Files, Shelf};

const SERVER: &str = r#"import { execFile } from "node:child_process";
const API = "https://api.mail.example/v1";
export async function send(to, text) {
  const message = { to, text };
  return fetch(API, { method: "POST", body: JSON.stringify(message) });
}
export const open = (file) => execFile("open", [file]);
"#;

/// A server that already starts a process and uses the network, so that neither is news.
fn server() -> Files {
    Files::default()
        .with("package.json", r#"{"name":"mail","main":"index.js"}"#)
        .with("index.js", SERVER)
}

fn between(old: Vec<u8>, new: Vec<u8>) -> Diff {
    let mut shelf = Shelf::default();
    let (old, new) = (
        shelf.add("mail", "1.0.0", old),
        shelf.add("mail", "1.0.1", new),
    );
    shelf.review(&[old], &[new], false)
}

fn since_server(new: &Files) -> Diff {
    between(server().tarball(), new.tarball())
}

fn screen(diff: &Diff) -> String {
    anstream::adapter::strip_str(&render::terminal(diff, Some(100))).to_string()
}

/// The high findings, each as its rule, place and message.
fn high(diff: &Diff) -> Vec<String> {
    let findings = diff
        .findings()
        .into_iter()
        .filter(|(_, finding)| finding.level >= Level::High);
    findings
        .map(|(_, finding)| {
            format!(
                "{} {}: {}",
                finding.rule.id(),
                finding.field,
                finding.message
            )
        })
        .collect()
}

#[track_caller]
fn assert_high(diff: &Diff, rule: &str, words: &str) {
    let is_found = high(diff)
        .iter()
        .any(|finding| finding.starts_with(rule) && finding.contains(words));
    assert!(
        is_found,
        "no high {rule} with {words:?} in\n{}",
        screen(diff)
    );
    let top = Vec::from_iter(screen(diff).lines().take(40).map(String::from)).join("\n");
    assert!(
        top.contains(&format!("! high     {rule}")),
        "{rule} is not in\n{top}"
    );
}
