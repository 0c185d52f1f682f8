//! Filters, cursors, and the indexes behind them.

use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};

use super::{HOSTILE_NAME, Story, indexes};
use crate::support::{
    User,
    archive::{Archive, body},
    files_under, weather,
};

fn kinds(events: &[Value]) -> Vec<&str> {
    events
        .iter()
        .map(|event| event["kind"].as_str().unwrap())
        .collect()
}

/// Follows the cursors of the API to the end.
fn walk(story: &Story, user: &User, query: &[(&str, String)], reverse: bool) -> Vec<u64> {
    let (mut found, mut cursor) = (Vec::new(), String::new());
    loop {
        let query = serde_urlencoded::to_string(query).unwrap();
        let page = story
            .get(
                user,
                &format!("/v1/entries?reverse={reverse}&{query}{cursor}"),
            )
            .json();
        found.extend(
            page["records"]
                .as_array()
                .unwrap()
                .iter()
                .map(|record| record["entry"]["index"].as_u64().unwrap()),
        );
        match page["next"].as_u64() {
            Some(next) => cursor = format!("&{}={next}", if reverse { "before" } else { "from" }),
            None if reverse => return found.into_iter().rev().collect(),
            None => return found,
        }
    }
}

#[test]
fn any_mix_of_filters_finds_what_reading_the_whole_log_finds() {
    let story = Story::new();
    story.indexed();
    let all = story.admin.log(&[]);
    assert_eq!(BTreeSet::from_iter(kinds(&all)).len(), 12);
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..80 {
        let (like, other) = (
            &all[random.usize(..all.len())],
            &all[random.usize(..all.len())],
        );
        let text = |event: &Value, field: &str| event[field].as_str().map(String::from);
        let mut query = Vec::new();
        for field in ["server", "principal", "digest", "id"] {
            query.extend(
                text(like, field)
                    .filter(|_| random.u8(..4) == 0)
                    .map(|value| (field, value)),
            );
        }
        let either = format!(
            "{},{}",
            like["kind"].as_str().unwrap(),
            other["kind"].as_str().unwrap()
        );
        query.extend(random.bool().then_some(("kind", either)));
        query.extend(
            text(other, "time")
                .filter(|_| random.bool())
                .map(|time| (["since", "until"][random.usize(..2)], time)),
        );
        let is_member = random.bool();
        let matches = |event: &&Value| {
            let is_public = ["genesis", "authority", "approve", "deny", "revoke", "erase"]
                .contains(&event["kind"].as_str().unwrap());
            (!is_member || is_public || event["principal"] == "mel")
                && query.iter().all(|(field, value)| match *field {
                    "kind" => value.split(',').any(|kind| event["kind"] == kind),
                    "since" => text(event, "time").unwrap() >= *value,
                    "until" => text(event, "time").unwrap() < *value,
                    _ => event[field] == **value,
                })
        };
        let expected = indexes(&Vec::from_iter(all.iter().filter(matches).cloned()));
        query.push(("limit", random.usize(3..9).to_string()));
        let user = if is_member {
            &story.member
        } else {
            &story.admin
        };
        assert_eq!(
            walk(&story, user, &query, random.bool()),
            expected,
            "{query:?}"
        );
    }
}

#[test]
fn the_command_filters_by_tool_time_kinds_and_count() {
    let story = Story::new();
    let found = |args: &[&str]| kinds(&story.admin.log(args)).join(" ");
    assert_eq!(found(&["--tool", "share"]), "request approve");
    assert_eq!(
        found(&["--tool", "search", "--kind", "drift,revoke"]),
        "drift"
    );
    assert_eq!(found(&["--tool", "draft"]), "approve", "named in a scope");
    assert_eq!(found(&["--tool", "wipe"]), "refusal");
    assert_eq!(found(&["--tool", "leak"]), "", "erased");
    assert_eq!(
        found(&["--since", &story.noon(2), "--until", &story.noon(4)]),
        "request approve load"
    );
    assert_eq!(
        found(&["--server", "notes", "--since", "6d"]),
        "drift refusal revoke"
    );
    assert_eq!(found(&["--server", "notes", "-n", "2"]), "refusal revoke");
    assert_eq!(
        found(&["--server", HOSTILE_NAME, "--principal", "otto"]),
        "request drift"
    );
    assert_eq!(found(&["-n", "0"]), "");
    story
        .admin
        .run(&["log", "--since", "soon"])
        .exits(2)
        .says("--since")
        .says("2030-01-31");
    story
        .admin
        .run(&["log", "--since", "1d", "--until", "2d"])
        .exits(2)
        .says("`since`");
}

#[test]
fn a_bad_filter_or_cursor_is_a_400_that_names_it() {
    let story = Story::new();
    let bad = "server=-x principal=a%20b kind=aprove kind=load, digest=sha256:12 id=7 since=today until=2030 from=-1 from=999 \
        before=x reverse=1 limit=0 limit=many colour=red tool=a&tool=b since=2031-01-01T00:00:00Z&until=2030-01-01T00:00:00Z";
    for query in bad.split(' ') {
        let name = query.split('=').next().unwrap();
        story
            .get(&story.admin, &format!("/v1/entries?{query}"))
            .is_problem(400, &format!("`{name}`"));
    }
}

#[test]
fn a_cursor_keeps_its_place_while_the_log_grows() {
    let story = Story::new();
    let page = |query: &str| {
        story
            .get(
                &story.admin,
                &format!("/v1/entries?kind=approve&reverse=true&limit=2{query}"),
            )
            .json()
    };
    let cursor = format!("&before={}", page("")["next"]);
    let second = page(&cursor)["records"].clone();
    story.admin.approve_lab("weather", weather("Weather."));
    assert_eq!(
        (
            page(&cursor)["records"].clone(),
            second.as_array().unwrap().len()
        ),
        (second, 2)
    );
}

/// More than a page reads during a rebuild.
fn add_loads(archive: &mut Archive) {
    let load = |number: usize| json!({ "load": { "server": format!("server-{}", number % 400), "digest": consent_proof::Digest::of([number as u8]) } });
    archive.say_all(
        (0..1200)
            .map(|number| ("otto".into(), body(load(number))))
            .collect(),
        1,
    );
}

fn answers(story: &Story) -> Vec<Vec<u64>> {
    let queries = [
        ("server", "notes"),
        ("server", "server-399"),
        ("tool", "share"),
        ("principal", "mel"),
    ];
    Vec::from(
        queries.map(|(field, value)| walk(story, &story.admin, &[(field, value.into())], true)),
    )
}

#[test]
fn while_the_indexes_are_rebuilt_a_query_says_so_and_lookups_and_writes_go_on() {
    let story = Story::with(add_loads);
    story.indexed();
    let (before, index) = (answers(&story), story.admin.data().join("index"));
    let first_page = |story: &Story| {
        story
            .get(&story.admin, "/v1/entries?server=notes&reverse=true")
            .json()
    };
    assert_eq!(first_page(&story)["incomplete"], false);

    // A file in the folder's place holds the rebuild up for as long as the test needs.
    let story = story.restart(&[], |_| {
        fs::remove_dir_all(&index)
            .and_then(|()| fs::write(&index, ""))
            .unwrap()
    });
    let page = first_page(&story);
    assert_eq!(
        (&page["incomplete"], &page["records"]),
        (&json!(true), &json!([]))
    );
    assert_eq!(answers(&story), before);
    story
        .admin
        .run(&["log", "--server", "notes"])
        .exits(0)
        .says("incomplete")
        .says("revoke");
    super::console::Browser::signed_in(&story, &story.admin)
        .get("/console/log?server=notes")
        .has("Incomplete.");
    story.admin.approve_lab("weather", weather("Weather."));
    story.admin.on_lab("weather", &["check"]).exits(0);

    fs::remove_file(&index).unwrap();
    story.indexed();
    assert_eq!(
        (first_page(&story)["incomplete"].clone(), answers(&story)),
        (json!(false), before)
    );
}

#[test]
fn no_damage_to_the_indexes_changes_an_answer() {
    let mut story = Story::with(add_loads);
    story.indexed();
    let (before, index) = (answers(&story), story.admin.data().join("index"));
    let damages: [fn(&mut Vec<u8>); 4] = [
        |bytes| bytes.truncate(bytes.len() / 50),
        |bytes| {
            bytes
                .iter_mut()
                .skip(2000)
                .step_by(997)
                .for_each(|byte| *byte ^= 0x55)
        },
        |bytes| fastrand::Rng::with_seed(8).fill(bytes),
        Vec::clear,
    ];
    for (round, damage) in damages.into_iter().enumerate() {
        story = story.restart(&[], |_| {
            // A damaged `conf` would hide any other damage.
            for file in files_under(&index)
                .into_iter()
                .filter(|file| round == 3 || !file.ends_with("conf"))
            {
                let mut bytes = fs::read(&file).unwrap();
                damage(&mut bytes);
                fs::write(file, bytes).unwrap();
            }
        });
        story.indexed();
        assert_eq!(answers(&story), before, "round {round}");
    }
}
