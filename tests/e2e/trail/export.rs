//! The formats of `consent log`, and following it.

use std::{
    fs::{self, File},
    process::{Child, Stdio},
};

use serde_json::Value;

use super::{HOSTILE, HOSTILE_NAME, Story, assert_nothing_hidden, indexes, source};
use crate::support::{Run, User, eventually, outside, weather};

fn lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn export(story: &Story, format: &str) -> String {
    let text = story
        .admin
        .run(&["log", "--format", format])
        .exits(0)
        .stdout;
    assert_nothing_hidden(&text);
    text
}

#[test]
fn each_format_has_one_line_for_each_entry_whatever_its_text() {
    let story = Story::new();
    let all = story.admin.log(&[]);
    assert_eq!(export(&story, "table").lines().count(), all.len());
    assert_eq!(lines(&export(&story, "jsonl")), all);
    assert!(
        all.iter()
            .any(|event| event["signed"]["statement"]["body"]["revoke"]["reason"] == HOSTILE)
    );
    let events = lines(&export(&story, "ocsf"));
    assert!(
        events
            .iter()
            .map(|event| &event["unmapped"]["signed"])
            .eq(all.iter().map(|event| &event["signed"]))
    );

    let csv = export(&story, "csv");
    assert_eq!(csv.lines().count(), all.len() + 1);
    let rows: Vec<_> = csv::Reader::from_reader(csv.as_bytes())
        .records()
        .map(Result::unwrap)
        .collect();
    assert_eq!(&rows[all.len() - 1][4], format!("'{HOSTILE_NAME}"));
    assert!(
        rows.iter()
            .flatten()
            .all(|cell| !cell.starts_with(['=', '+', '-', '@']))
    );
    assert!(rows.iter().any(|row| row[6].starts_with("'=1+1 <script>")));
}

#[test]
#[ignore = "needs the OCSF schema, from PyPI"]
fn every_kind_of_entry_is_a_valid_ocsf_event() {
    let story = Story::new();
    let check = |events: &str| {
        let mut python = story.admin.program(outside::peer("trail/bin/python"));
        Run::of(
            python
                .arg(source("tests/trail/check_ocsf.py"))
                .arg(story.admin.write("events.jsonl", events)),
        )
    };
    let events = export(&story, "ocsf");
    check(&events).exits(0).says("12 kinds");
    check(&events.replace("\"finding_info\"", "\"finding\""))
        .exits(1)
        .says("finding_info");
    check(&events.replace("\"Enable\"", "\"Approve\""))
        .exits(1)
        .says("activity_name");
}

/// A running `consent log --follow`, which appends to `feed.jsonl`.
struct Follower(Child);

impl Follower {
    fn start(user: &User) -> Self {
        let file = |name| {
            File::options()
                .create(true)
                .append(true)
                .open(user.project().join(name))
                .unwrap()
        };
        let mut command =
            user.command(&["log", "--follow", "--kind", "approve", "--format", "jsonl"]);
        Self(
            command
                .stdout(file("feed.jsonl"))
                .stderr(file("feed.log"))
                .spawn()
                .unwrap(),
        )
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn a_follower_outlasts_an_outage_and_resumes_where_it_was_killed() {
    let story = Story::new();
    let read = |user: &User, name| fs::read_to_string(user.project().join(name)).unwrap();
    let catches_up = |user: &User| {
        let place = format!(" {}\n", user.client().sync().unwrap().head().size);
        let is_saved = || {
            let cursors = fs::read_dir(user.consent_home().join("cursors"))
                .into_iter()
                .flatten()
                .flatten();
            cursors
                .filter_map(|file| fs::read_to_string(file.path()).ok())
                .any(|text| text.ends_with(&place))
        };
        eventually("the follower has caught up", is_saved);
        assert_eq!(
            indexes(&lines(&read(user, "feed.jsonl"))),
            indexes(&user.log(&["--kind", "approve"]))
        );
    };
    let follower = Follower::start(&story.admin);
    catches_up(&story.admin);
    let story = story.restart(&[], |admin| {
        eventually("it notices", || read(admin, "feed.log").contains("waiting"))
    });
    story.admin.approve_lab("first", weather("First."));
    catches_up(&story.admin);
    drop(follower);
    story.admin.approve_lab("second", weather("Second."));
    let _follower = Follower::start(&story.admin);
    catches_up(&story.admin);
}

#[test]
fn a_cursor_file_moves_only_past_what_was_written() {
    let story = Story::new();
    let args = ["log", "--format", "csv", "--cursor", "place"];
    if let Ok(full) = File::options().write(true).open("/dev/full") {
        Run::of(story.admin.command(&args).stdout(Stdio::from(full)))
            .exits(1)
            .says("cannot be written");
    }
    assert_eq!(
        story.admin.run(&args).exits(0).stdout,
        export(&story, "csv")
    );
    assert_eq!(story.admin.run(&args).exits(0).stdout, "");
    story.admin.approve_lab("weather", weather("Weather."));
    let news = story.admin.run(&args).exits(0).says("resuming").stdout;
    assert!(
        news.lines().count() == 1 && news.contains("weather"),
        "{news}"
    );

    story
        .admin
        .write("place", format!("{} 3", consent_proof::Digest::ZERO));
    story.admin.run(&args).exits(1).says("another ledger's");
    story.admin.write("place", "my own notes");
    story.admin.run(&args).exits(1).says("not a cursor");
}
