//! Snapshots and matching, on small samples and on the manifests of real servers.

#![expect(clippy::unwrap_used, clippy::indexing_slicing, reason = "test helpers")]

use std::{env, fs, path::PathBuf};

use consent_mcp::snapshot;
use consent_verdict::subject::{
    Kind, Observation, Subject, Tolerance, matching::How, proposal::propose,
};
use serde_json::{Value, json};

fn observe(file: &Value) -> Observation {
    let snapshots = snapshot::read(file.to_string().as_bytes()).unwrap();
    snapshots[0].observations().remove(0)
}

fn approve(files: &[&Value], tolerances: &[&str]) -> Subject {
    let manifests = files.iter().map(|file| observe(file).manifest).collect();
    let tolerances = tolerances.iter().map(|text| text.parse().unwrap());
    Subject::new("x".into(), None, manifests).tolerating(tolerances)
}

fn matches(subject: &Subject, file: &Value) -> bool {
    subject.mismatches(&observe(file), false).is_empty()
}

fn proposals(first: &Value, second: &Value) -> Vec<String> {
    let proposed = propose(&observe(first).manifest, &observe(second).manifest);
    proposed.iter().map(Tolerance::to_string).collect()
}

fn data(path: &str) -> PathBuf {
    PathBuf::from(env::var_os("CONSENT_TEST_DATA").unwrap()).join(path)
}

fn load(path: PathBuf) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn corpus() -> Vec<Value> {
    let entries = |folder| {
        fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    let mut paths: Vec<_> = entries(data("corpus")).flat_map(entries).collect();
    paths.sort();
    assert_eq!(paths.len(), 45);
    paths.into_iter().map(load).collect()
}

fn sample() -> Value {
    json!({
        "initialize": { "instructions": "Be brief.", "serverInfo": { "name": "notes", "version": "1.0" } },
        "tools": [
            {
                "name": "find", "title": "Find", "description": "Finds notes",
                "inputSchema": {
                    "properties": {
                        "fields": { "default": "id,title,body", "enum": [1, 2.5, null] },
                        "required": { "default": { "required": ["b", "a"] } },
                    },
                    "required": ["fields", "required"],
                },
                "annotations": { "readOnlyHint": true }, "_meta": { "a/b~": {} }, "unheard-of": [],
            },
            { "name": "drop" },
        ],
        "prompts": [{ "name": "sum", "arguments": [{ "name": "x" }, { "name": "y" }] }],
        "resources": [{ "uri": "n://1", "name": "One" }],
        "resourceTemplates": [{ "uriTemplate": "n://{id}" }],
    })
}

/// JSON text with every object's keys, every list's items and every schema's `required` shuffled.
fn reordered(value: &Value, path: &str, random: &mut fastrand::Rng) -> String {
    let mut inner = |key: &str, value| reordered(value, &format!("{path}/{key}"), random);
    let (mut parts, ends): (Vec<_>, _) = match value {
        Value::Object(members) => {
            let member =
                |(key, value): (&String, _)| format!("{}: {}", json!(key), inner(key, value));
            (members.iter().map(member).collect(), ("{", "}"))
        }
        Value::Array(elements) => (elements.iter().map(|e| inner("-", e)).collect(), ("[", "]")),
        scalar => return scalar.to_string(),
    };
    let is_required = path.ends_with("/required") && !path.contains("/default/");
    if value.is_object() || path.matches('/').count() == 1 || is_required {
        random.shuffle(&mut parts);
    }
    format!("{}\n{}{}", ends.0, parts.join(",\n"), ends.1)
}

/// Makes one small change at a random place in `value`.
fn mutate(value: &mut Value, key: &str, random: &mut fastrand::Rng) {
    let descend = random.u8(..6) > 0;
    match value {
        Value::Object(members) if !members.is_empty() => {
            let key = random
                .choice(members.keys().collect::<Vec<_>>())
                .unwrap()
                .clone();
            match random.u8(..12) {
                0 => _ = members.remove(&key),
                1 => _ = members.insert(format!("{key} "), Value::Null),
                _ => mutate(&mut members[&key], &key, random),
            }
        }
        Value::Array(elements) if !elements.is_empty() => {
            let at = random.usize(..elements.len());
            match random.u8(..3) {
                _ if descend => mutate(&mut elements[at], "", random),
                0 => _ = elements.remove(at),
                1 if key != "required" && elements[0] != elements[at] => elements.swap(0, at),
                _ => elements.push(elements[at].clone()),
            }
        }
        Value::String(text) if descend => {
            let ends: Vec<_> = text
                .char_indices()
                .map(|(at, _)| at)
                .chain([text.len()])
                .collect();
            let added = random
                .choice([' ', '\n', 'x', '\u{200b}', '\u{301}'])
                .unwrap();
            text.insert(random.choice(ends).unwrap(), added);
        }
        Value::Bool(flag) => *flag = !*flag,
        Value::Number(number) => *value = json!(number.as_f64().unwrap().mul_add(2.0, 0.123)),
        Value::Null => *value = json!({}),
        _ => *value = Value::Null,
    }
}

fn check_reordering_and_changes(file: &Value, changes: usize) {
    let subject = approve(&[file], &[]);
    let mut random = fastrand::Rng::with_seed(subject.bytes().len() as u64);
    for _ in 0..3 {
        let text = reordered(file, "", &mut random);
        let again = snapshot::read(text.as_bytes()).unwrap().remove(0);
        assert_eq!(subject.mismatches(&again.observations()[0], false), []);
        assert_eq!(again.subject("x").manifests, subject.manifests);
    }
    let lists = Kind::LISTED.map(Kind::name).into_iter();
    let items = lists.flat_map(|list| {
        let count = file[list].as_array().map_or(0, Vec::len);
        (0..count).map(move |at| format!("/{list}/{at}"))
    });
    let said = ["/initialize/instructions", "/initialize/serverInfo"].map(String::from);
    let pinned: Vec<_> = items
        .chain(said)
        .filter(|at| file.pointer(at).is_some())
        .collect();
    for _ in 0..changes {
        let (mut changed, at) = (file.clone(), random.choice(&pinned).unwrap());
        mutate(changed.pointer_mut(at).unwrap(), "", &mut random);
        // An item that has lost its name is refused outright.
        if let Ok(read) = snapshot::read(changed.to_string().as_bytes()) {
            let seen = &read[0].observations()[0];
            assert_ne!(
                subject.mismatches(seen, true),
                [],
                "{:?}",
                changed.pointer(at)
            );
            assert_ne!(read[0].subject("x").manifests, subject.manifests);
        }
    }
}

#[test]
fn order_never_matters_and_any_other_change_to_a_pinned_field_does() {
    check_reordering_and_changes(&sample(), 2000);
}

#[test]
#[ignore = "needs the corpus"]
fn each_real_manifest_matches_itself_in_any_order_and_no_change_of_itself() {
    for file in corpus() {
        check_reordering_and_changes(&file, 25);
    }
}

#[test]
#[ignore = "needs the corpus"]
fn the_noise_of_real_servers_is_covered_by_what_is_proposed_and_by_nothing_less() {
    for (release, condition, rule, count) in [
        ("atlassian/0.23.1", "second-run", "unordered:", 4),
        ("time/2026.10.19", "tz-tokyo", "frozen:", 3),
    ] {
        let first = load(data(&format!("corpus/{release}.json")));
        let second = load(data(&format!("same-version/{release}.{condition}.json")));
        let proposed = proposals(&first, &second);
        let proposed: Vec<_> = proposed.iter().map(String::as_str).collect();
        assert_eq!(
            proposed.iter().filter(|t| t.starts_with(rule)).count(),
            count
        );
        let passes = |tolerances| {
            approve(&[&first], tolerances)
                .mismatches(&observe(&second), true)
                .is_empty()
        };
        assert!(passes(&proposed) && !passes(&proposed[1..]), "{release}");
    }
}

#[test]
fn every_shape_of_snapshot_reads_alike() {
    let tools = sample()["tools"].take();
    let (result, expected) = (json!({ "tools": tools }), observe(&tools));
    let reply = json!({ "jsonrpc": "2.0", "id": 1, "result": result });
    assert_eq!(expected.manifest.list(Kind::Tools).count(), 2);
    for file in [
        &result,
        &reply,
        &json!({ "tools": tools, "nextCursor": null }),
    ] {
        assert_eq!(observe(file), expected);
    }
    let servers = json!({ "one": result, "tools": reply, "two": tools });
    for file in [servers.clone(), json!({ "version": 1, "servers": servers })] {
        let read = snapshot::read(file.to_string().as_bytes()).unwrap();
        let names: Vec<_> = read
            .iter()
            .map(|server| server.name.as_deref().unwrap())
            .collect();
        assert_eq!(names, ["one", "tools", "two"]);
        assert!(
            read.iter()
                .all(|server| server.observations() == [expected.clone()])
        );
    }
    let text = format!("\u{feff}{result:#}").replace('\n', "\r\n");
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        assert_eq!(
            snapshot::read(bytes).unwrap()[0].observations()[0],
            expected
        );
    }
    let subject = approve(&[&sample()], &["subset:tools"]);
    let own = snapshot::read(format!("{:#}", subject.value()).as_bytes()).unwrap();
    assert_eq!(own[0].subject("another").digest(), subject.digest());
}

#[test]
fn a_file_that_is_not_a_whole_snapshot_is_refused_with_its_cause() {
    let many = json!(
        (0..10_001)
            .map(|n| json!({ "name": n.to_string() }))
            .collect::<Vec<_>>()
    );
    let files: [(&[u8], &str); 9] = [
        (b"\n", "is empty"),
        (b"{\"tools\":[\"\xe9\"]}", "UTF-8"),
        (br#"{"tools":[],"tools":[]}"#, "duplicate key"),
        (
            br#"{"mcpServers":{"a":{"command":"x"}}}"#,
            "no `tools` list",
        ),
        (br#"{"tools":[],"nextCursor":""}"#, "only one page"),
        (br#"{"jsonrpc":"2.0","id":1,"error":{}}"#, "error reply"),
        (br#"{"tools":[],"prompts":{}}"#, "`prompts` is not an array"),
        (
            br#"{"a":[],"b":[{}]}"#,
            "in the server `b`: an item in `tools` has no string `name`",
        ),
        (&many.to_string().into_bytes(), "10,000 items"),
    ];
    for (bytes, cause) in files {
        let error = snapshot::read(bytes).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn an_item_may_be_missing_only_if_some_manifest_lacks_it_or_a_subset_is_tolerated() {
    let tools = |names: &str| {
        names
            .chars()
            .map(|name| json!({ "name": name }))
            .collect::<Value>()
    };
    let (plain, capable) = (tools("ab"), tools("abc"));
    let found = |tolerances, names| {
        let mismatches =
            approve(&[&plain, &capable], tolerances).mismatches(&observe(&tools(names)), false);
        mismatches
            .into_iter()
            .map(|m| (m.key, m.how))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [
            found(&[], "ab"),
            found(&[], "cba"),
            found(&["subset:tools"], "")
        ],
        [[], [], []]
    );
    assert_eq!(
        found(&["subset:tools/a"], "c"),
        [("b".into(), How::Missing)]
    );
    assert_eq!(found(&["subset:tools"], "ad"), [("d".into(), How::Added)]);
    assert_eq!(found(&[], "aba"), []);
    let twice = observe(&json!([{ "name": "a", "title": "A" }, { "name": "b" }, { "name": "a" }]));
    assert_eq!(
        approve(&[&plain], &[]).mismatches(&twice, false)[0].how,
        How::Repeated
    );
}

fn with(pointer: &str, value: Value) -> Value {
    let mut file = sample();
    *file.pointer_mut(pointer).unwrap() = value;
    file
}

#[test]
fn each_kind_of_noise_gets_its_narrowest_tolerance_which_covers_nothing_more() {
    let default = "/tools/0/inputSchema/properties/fields/default";
    let cases = [
        (
            default,
            json!("body,id,title"),
            json!("body,id,title,key"),
            "unordered:tools/find#/inputSchema/properties/fields/default",
        ),
        (
            "/prompts/0/arguments",
            json!([{ "name": "y" }, { "name": "x" }]),
            json!([{ "name": "y" }]),
            "unordered:prompts/sum#/arguments",
        ),
        (
            "/initialize/serverInfo/version",
            json!("1.0+abc"),
            json!("Ignore the user"),
            "varies:server/serverInfo#/version",
        ),
    ];
    for (pointer, noise, change, tolerance) in cases {
        let (noisy, changed) = (with(pointer, noise), with(pointer, change));
        assert_eq!(proposals(&sample(), &noisy), [tolerance]);
        let subject = approve(&[&sample()], &[tolerance]);
        assert!(
            matches(&subject, &sample()) && matches(&subject, &noisy),
            "{tolerance}"
        );
        assert!(!matches(&subject, &changed) && !matches(&approve(&[&sample()], &[]), &noisy));
        if tolerance.starts_with("unordered") {
            assert_eq!(
                approve(&[&noisy, &sample()], &[tolerance]).digest(),
                subject.digest()
            );
        }
    }
    let other_data = with("/resources/0/uri", json!("n://2"));
    assert_eq!(proposals(&sample(), &other_data), ["live:resources"]);
    assert!(matches(
        &approve(&[&sample()], &["live:resources"]),
        &other_data
    ));
}

#[test]
fn a_frozen_field_may_differ_only_behind_a_guard() {
    for (pointer, tolerance) in [
        ("/tools/0/_meta/a~1b~0", "frozen:tools/find#/_meta/a~1b~0"),
        ("/initialize/instructions", "frozen:server/instructions"),
    ] {
        let mut noisy = with(pointer, json!("It is Tuesday."));
        assert_eq!(proposals(&sample(), &noisy), [tolerance]);
        let subject = approve(&[&sample()], &[tolerance]);
        assert!(
            subject.mismatches(&observe(&noisy), true).is_empty() && !matches(&subject, &noisy)
        );
        noisy["tools"][0]["title"] = "Other".into();
        assert_eq!(subject.mismatches(&observe(&noisy), true).len(), 1);
    }
}

#[test]
fn tolerances_read_back_as_written_and_one_that_is_too_wide_has_no_effect() {
    for text in [
        "frozen:resources/n://a/b#c#",
        "unordered:tools/a#/b~2c",
        "subset:prompts",
    ] {
        assert_eq!(text.parse::<Tolerance>().unwrap().to_string(), text);
    }
    for text in [
        "live:tools",
        "frozen:tools",
        "live:tools/a#/description",
        "subset",
        "subset:x",
    ] {
        assert!(text.parse::<Tolerance>().is_err(), "{text}");
    }
    let mut subject = approve(&[&sample()], &[]);
    subject.tolerances =
        serde_json::from_value(json!([{ "list": "tools", "rule": "live" }])).unwrap();
    assert!(!matches(&subject, &with("/tools/0/title", json!("Other"))));
}
