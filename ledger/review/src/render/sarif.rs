//! The findings as SARIF 2.1.0, for code scanning.

use std::{collections::BTreeMap, fmt::Write as _};

use consent_proof::{
    Digest,
    json::canonical,
    text::{self, clip, listed, visible},
};
use serde_json::{Value, json};

use crate::{Change, Diff, Finding, Group, Level, Rule};

/// The reviews as one SARIF run.
pub fn sarif(diffs: &[Diff]) -> String {
    let mut results = Vec::new();
    let mut gravest: BTreeMap<Rule, Level> = BTreeMap::new();
    for diff in diffs {
        for group in &diff.groups {
            for change in &group.changes {
                for finding in &change.findings {
                    let level = gravest.entry(finding.rule).or_insert(finding.level);
                    *level = finding.level.max(*level);
                    results.push(result(diff, group, change, finding));
                }
            }
        }
    }
    let rules = gravest.into_iter().map(|(rule, level)| {
        json!({
            "id": rule.id(),
            "shortDescription": { "text": rule.meaning() },
            "properties": { "tags": ["security"], "security-severity": scale(level).1 },
        })
    });
    let servers = diffs.iter().map(|diff| {
        let scope = diff.scope.as_deref().map(visible);
        json!({ "name": visible(&diff.server), "scope": scope, "old": diff.old, "new": diff.new })
    });
    let driver = json!({ "name": "consent", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Value>() });
    text::json(&json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": driver },
            "results": results,
            "properties": { "servers": servers.collect::<Value>() },
        }],
    }))
}

/// SARIF's level, and a score in the band that GitHub gives the same name.
fn scale(level: Level) -> (&'static str, &'static str) {
    match level {
        Level::Critical => ("error", "9.5"),
        Level::High => ("error", "8.0"),
        Level::Medium => ("warning", "5.5"),
        Level::Low => ("note", "2.0"),
        Level::Info => ("note", "0.0"),
    }
}

fn result(diff: &Diff, group: &Group, change: &Change, finding: &Finding) -> Value {
    let place = format!(
        "{}/{} {}",
        diff.server,
        listed(&group.items, 200),
        finding.field
    );
    let place = place.trim_end();
    let mut message = format!("{place}: {}", finding.message);
    // Beside its first finding only, or an item with many would be written out for each.
    if change.findings.first() == Some(finding) && group.action != crate::Action::Added {
        for (side, value) in [("was", &change.old), ("now", &change.new)] {
            if let Some(value) = value {
                _ = write!(message, "; {side} {}", clip(&canonical(value), 1000));
            }
        }
    }
    let mut location = json!({ "logicalLocations": [{ "fullyQualifiedName": visible(place) }] });
    if let (Some(file), Some(location)) = (&diff.file, location.as_object_mut()) {
        let physical = json!({ "artifactLocation": { "uri": uri(file) }, "region": { "startLine": group.line.unwrap_or(1) } });
        location.insert("physicalLocation".into(), physical);
    }
    let fingerprint = Digest::of(format!(
        "{}\n{place}\n{}",
        finding.rule.id(),
        finding.message
    ));
    json!({
        "ruleId": finding.rule.id(),
        "level": scale(finding.level).0,
        "message": { "text": inert(&message) },
        "locations": [location],
        "partialFingerprints": { "consent/v1": fingerprint.hex() },
        "properties": { "level": finding.level },
    })
}

/// Even plain SARIF messages have links, `[text](target)`, and placeholders, `{0}`.
fn inert(message: &str) -> String {
    let mut inert = String::new();
    for c in visible(message).chars() {
        match c {
            '[' | ']' | '\\' => inert.push('\\'),
            '{' | '}' => inert.push(c),
            _ => {}
        }
        inert.push(c);
    }
    inert
}

fn uri(path: &str) -> String {
    let mut uri = String::from(if path.starts_with('/') { "file://" } else { "" });
    for byte in path.trim_start_matches("./").bytes() {
        match byte {
            b'\\' => uri.push('/'),
            _ if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) => uri.push(byte.into()),
            _ => _ = write!(uri, "%{byte:02X}"),
        }
    }
    uri
}
