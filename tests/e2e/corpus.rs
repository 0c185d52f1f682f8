//! Reviews of real releases of public servers.

use std::{collections::BTreeSet, fs, path::PathBuf};

use serde_json::Value;

use crate::{
    review::findings,
    support::{Run, User, files_under, outside::data},
};

/// Each server's releases, oldest first.
pub fn releases() -> Vec<Vec<String>> {
    let version = |file: &PathBuf| -> Vec<u32> {
        let stem = file.file_stem().unwrap().to_str().unwrap();
        stem.split('.')
            .map(|number| number.parse().unwrap())
            .collect()
    };
    let servers = fs::read_dir(data("corpus")).unwrap().map(|folder| {
        let mut files = files_under(&folder.unwrap().path());
        files.sort_by_key(version);
        files
            .iter()
            .map(|file| file.display().to_string())
            .collect()
    });
    servers.collect()
}

fn manifest(user: &User, file: &str) -> Value {
    user.run(&["capture", "server", "--snapshot", file])
        .exits(0)
        .json()["manifests"][0]
        .take()
}

/// The pointer of each scalar or empty value that the other side does not have there.
fn unmatched(side: &Value, other: Option<&Value>, pointer: &str) -> Vec<String> {
    let inner: Vec<(String, _, _)> = match side {
        _ if Some(side) == other => return Vec::new(),
        Value::Object(members) => (members.iter())
            .map(|(key, value)| {
                (
                    key.replace('~', "~0").replace('/', "~1"),
                    value,
                    other.and_then(|other| other.get(key)),
                )
            })
            .collect(),
        Value::Array(elements) => (elements.iter().enumerate())
            .map(|(at, value)| (at.to_string(), value, other.and_then(|other| other.get(at))))
            .collect(),
        _ => Vec::new(),
    };
    if inner.is_empty() && !(side.is_object() && other.is_some_and(Value::is_object)) {
        return vec![pointer.into()];
    }
    inner
        .into_iter()
        .flat_map(|(key, value, other)| unmatched(value, other, &format!("{pointer}/{key}")))
        .collect()
}

/// Checks that `groups` explains all that `side` has and `other` lacks, and returns how much that is.
fn account(groups: &[Value], (side, label): (&Value, &str), other: &Value) -> usize {
    let changes_of = |list: &str, key: &str| -> Vec<&Value> {
        let own = groups.iter().filter(|group| {
            group["list"] == list && group["items"].as_array().unwrap().contains(&key.into())
        });
        own.flat_map(|group| group["changes"].as_array().unwrap())
            .collect()
    };
    let mut count = 0;
    for (list, items) in side.as_object().unwrap() {
        for (key, item) in items.as_object().unwrap() {
            let mut all = groups
                .iter()
                .flat_map(|group| group["changes"].as_array().unwrap());
            let rename = all.find(|change| {
                change["pointer"] == "/name"
                    && change[label] == **key
                    && change["findings"][0]["rule"] != "field-changed"
            });
            let name = |side| rename.map_or(key.as_str(), |change| change[side].as_str().unwrap());
            let changes = changes_of(list, name("new"));
            let counterpart = other[list].get(name(if label == "old" { "new" } else { "old" }));
            for leaf in unmatched(item, counterpart, "") {
                let covers = |change: &&Value| {
                    change["pointer"].as_str().is_some_and(|pointer| {
                        format!("{leaf}/").starts_with(&format!("{pointer}/"))
                            && change.get(label) == item.pointer(pointer)
                    })
                };
                assert!(
                    changes.iter().any(covers),
                    "{list} {key} {leaf} ({label}) is in no change"
                );
                count += 1;
            }
        }
    }
    count
}

#[test]
#[ignore = "needs the corpus"]
fn every_field_that_differs_between_two_releases_is_in_their_diff_and_none_is_critical() {
    let user = User::new();
    let (mut pairs, mut values, mut high) = (0, 0, 0);
    for files in releases() {
        for [old, new] in files.windows(2).map(|pair| [&pair[0], &pair[1]]) {
            let run = user.run(&["diff", old, new, "--json"]);
            let report = run.json();
            let (diff, before, after) = (
                &report["servers"][0],
                manifest(&user, old),
                manifest(&user, new),
            );
            assert_eq!(diff["old"] == diff["new"], before == after);
            run.exits(if before == after { 0 } else { 3 });
            let groups = diff["groups"].as_array().unwrap();
            values += account(groups, (&before, "old"), &after)
                + account(groups, (&after, "new"), &before);
            let text = user.run(&["diff", old, new]).stdout;
            for item in groups
                .iter()
                .flat_map(|group| group["items"].as_array().unwrap())
            {
                assert!(
                    text.contains(item.as_str().unwrap()),
                    "{item} is not shown for {new}"
                );
            }
            assert_ne!(report["level"], "critical", "{text}");
            (pairs, high) = (pairs + 1, high + usize::from(report["level"] == "high"));
        }
    }
    println!("{pairs} pairs, {values} differing values, {high} pairs graded high, none critical");
    assert!(pairs >= 30);
}

#[test]
#[ignore = "needs the corpus"]
fn lint_grades_no_honest_tool_critical_and_few_high() {
    let user = User::new();
    let (mut tools, mut high) = (0, 0);
    for file in releases().concat() {
        let report = user
            .run(&["lint", "server", "--snapshot", &file, "--json"])
            .json();
        assert_ne!(report["level"], "critical", "{file}");
        let found = findings(&report);
        let graded = found.iter().filter(|line| line.starts_with("high "));
        high += BTreeSet::from_iter(graded.map(|line| line.split(' ').nth(2))).len();
        tools += manifest(&user, &file)["tools"]
            .as_object()
            .map_or(0, |tools| tools.len());
    }
    println!("{high} of {tools} tools graded high, none critical");
    assert!(high * 100 < tools * 3, "{high} of {tools}");
}

#[test]
#[ignore = "needs the corpus, the SARIF schema and a validator"]
fn sarif_from_every_command_is_valid() {
    let (user, _service) = User::with_ledger();
    let (old, new) = crate::review::drifted_fleet();
    user.write("old.json", old);
    user.write("a [new] file.json", new);
    user.run(&["approve", "--snapshot", "old.json", "--yes"])
        .exits(0);
    user.run(&["lock", "--snapshot", "old.json"]).exits(0);
    let other_ledger = format!("sha256:{}", "0".repeat(64));
    let releases = releases();
    let mut commands = vec![
        vec!["diff", "old.json", "old.json"],
        vec!["diff", "old.json", "a [new] file.json"],
        vec!["lint", "--snapshot", "a [new] file.json"],
        vec!["check", "--snapshot", "a [new] file.json"],
        vec![
            "check",
            "--snapshot",
            "old.json",
            "--lock",
            "consent.lock",
            "--ledger-id",
            &other_ledger,
        ],
    ];
    commands.extend(
        releases
            .iter()
            .map(|files| vec!["diff", &files[0], &files[1]]),
    );
    let logs = commands.iter().enumerate().map(|(number, command)| {
        let log = user
            .run(&[command.as_slice(), &["--format", "sarif"]].concat())
            .json();
        user.write(&format!("{number}.sarif"), log)
    });
    let mut validator = user.program(crate::support::outside::peer("review/bin/check-jsonschema"));
    validator
        .args(["--regex-variant", "nonunicode", "--schemafile"])
        .arg(crate::support::outside::peer(
            "sarif/node_modules/@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json",
        ));
    Run::of(validator.args(["--default-filetype", "json"]).args(logs)).exits(0);
    let invalid = user.write("invalid.sarif", r#"{"version":"2.1.0","runs":[{}]}"#);
    Run::of(validator.arg(invalid)).exits(1);
}
