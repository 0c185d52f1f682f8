//! Real servers started under the guard, from the store, beside the same entries with no guard.
//!
//! Both sides are warm. A runner asks its registry at each start, so it is timed twice: as usual,
//! with the registry some way off and the index no longer fresh, and at its best, with the registry
//! on loopback and the index fresh, as PyPI's stays for ten minutes.

use std::{
    fs,
    process::Command,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    harness::{Figure, Goal, compare, sized, state},
    support::{
        BINARY, Run, User,
        outside::peer,
        registry::Registry,
        session::{Era, Session},
    },
};

/// Each server's folder of archives, its entry, and a call. The last is the largest.
const SERVERS: [(&str, &str, &str, &str); 11] = [
    (
        "filesystem",
        "npx -y @modelcontextprotocol/server-filesystem .",
        "list_allowed_directories",
        "{}",
    ),
    (
        "memory",
        "npx -y @modelcontextprotocol/server-memory",
        "read_graph",
        "{}",
    ),
    (
        "everything",
        "npx -y @modelcontextprotocol/server-everything",
        "echo",
        r#"{"message": "a"}"#,
    ),
    (
        "playwright",
        "npx -y @playwright/mcp@latest",
        "browser_close",
        "{}",
    ),
    (
        "thinking",
        "npx -y @modelcontextprotocol/server-sequential-thinking",
        "sequentialthinking",
        r#"{"thought": "a", "nextThoughtNeeded": false, "thoughtNumber": 1, "totalThoughts": 1}"#,
    ),
    (
        "context7",
        "npx -y @upstash/context7-mcp",
        "resolve-library-id",
        "{}",
    ),
    (
        "devtools",
        "npx -y chrome-devtools-mcp@latest --no-usage-statistics",
        "close_page",
        "{}",
    ),
    (
        "git",
        "uvx mcp-server-git",
        "git_status",
        r#"{"repo_path": "."}"#,
    ),
    (
        "time",
        "uvx mcp-server-time",
        "get_current_time",
        r#"{"timezone": "UTC"}"#,
    ),
    (
        "fetch",
        "uvx mcp-server-fetch",
        "fetch",
        r#"{"url": "no URL"}"#,
    ),
    (
        "commander",
        "npx -y @wonderwhy-er/desktop-commander@latest",
        "list_sessions",
        "{}",
    ),
];

/// How long a registry that is some way off takes to answer.
const LATENCY: Duration = Duration::from_millis(50);

/// One start of one server.
#[derive(Clone, Copy)]
struct Sample {
    list: Duration,
    call: Duration,
    megabytes: f64,
    tools: usize,
}

pub fn run() {
    if !crate::harness::is_offline("store") {
        return;
    }
    let mut lists = Vec::new();
    for (name, entry, tool, arguments) in SERVERS {
        let samples = measure(name, entry, tool, &serde_json::from_str(arguments).unwrap());
        let [ours, usual, best] = samples;
        assert!(ours.tools == usual.tools && ours.tools == best.tools);
        let runner = entry.split(' ').next().unwrap();
        let at_best = &*format!("{runner} at its best");
        let goal = Goal::AtMost(1.0);
        for baseline in [(runner, usual.list), (at_best, best.list)] {
            compare(
                &format!("Start to a full list, {name}"),
                ours.list,
                baseline,
                goal,
            );
        }
        compare(
            &format!("Start to the first call's answer, {name}"),
            ours.call,
            (at_best, best.call),
            goal,
        );
        let [used, theirs] = [ours, best].map(|sample| Figure::Megabytes(sample.megabytes));
        compare(
            &format!("Memory of all its processes, {name}"),
            used,
            (at_best, theirs),
            goal,
        );
        lists.push((runner, samples.map(|sample| sample.list)));
    }
    for (runners, goal) in [("npx", 1.0), ("uvx", 1.0), ("npx and uvx", 0.5)] {
        let chosen = Vec::from_iter(lists.iter().filter(|(it, _)| runners.contains(it)));
        let [ours, usual, best] = [0, 1, 2].map(|way| {
            let logarithms = chosen.iter().map(|(_, it)| it[way].as_secs_f64().ln());
            Duration::from_secs_f64((logarithms.sum::<f64>() / chosen.len() as f64).exp())
        });
        let work = "Start to a full list, geometric mean";
        compare(work, ours, (runners, usual), Goal::AtMost(goal));
        let at_best = &*format!("{runners} at their best");
        compare(work, ours, (at_best, best), Goal::AtMost(goal));
    }
}

/// The medians under the guard, under the runner as usual, and under the runner at its best. They take turns.
fn measure(name: &str, entry: &str, tool: &str, arguments: &Value) -> [Sample; 3] {
    let ((user, _service), registry) = (User::with_ledger(), Registry::new());
    registry.stock(&peer(&format!("releases/{name}")));
    let url = &registry.url;
    // The install scripts of the largest server download a browser.
    user.write(
        "../home/.npmrc",
        format!("registry={url}/\nupdate-notifier=false\naudit=false\nignore-scripts=true"),
    );
    user.write(
        "../home/.config/uv/uv.toml",
        format!("index-url = '{url}/simple'\npython-downloads = 'never'"),
    );
    user.shell("git init -q").exits(0);
    let path = format!(
        "{}:{}",
        peer("runners/bin").display(),
        std::env::var("PATH").unwrap()
    );
    let command = |start: &[&str]| {
        let mut words = start.iter().copied().chain(entry.split(' '));
        let mut command = user.program(words.next().unwrap());
        command.args(words).env("PATH", &path);
        command
    };
    let began = Instant::now();
    Run::of(&mut command(&[
        BINARY,
        "approve",
        name,
        "--yes",
        "--timeout",
        "10m",
        "--",
    ]))
    .exits(0);
    state(
        &format!("Lock, install and approve, {name}"),
        began.elapsed(),
    );

    let distant = registry.mirror();
    distant.state().latency = LATENCY;
    distant.state().index_age = 0;
    let from_afar = |start: &[&str]| {
        let (mut command, caches) = (command(start), user.root().join("distant"));
        command
            .env("npm_config_registry", &distant.url)
            .env("npm_config_cache", caches.join("npm"))
            .env("UV_INDEX_URL", format!("{}/simple", distant.url))
            .env("UV_CACHE_DIR", caches.join("uv"));
        command
    };
    let round = || {
        let guard = from_afar(&[BINARY, "guard", name, "--"]);
        [guard, from_afar(&[]), command(&[])].map(|mut way| sample(&mut way, tool, arguments))
    };
    // The first round installs the runner's copy, and the second lets Python compile it.
    let rounds = Vec::from_iter((0..sized(11) + 2).map(|_| round()));
    [0, 1, 2].map(|way| {
        let mut samples = Vec::from_iter(rounds[2..].iter().map(|round| round[way]));
        let middle = samples.len() / 2;
        let mut median = |by: fn(&Sample) -> f64| {
            samples.sort_by(|a, b| by(a).total_cmp(&by(b)));
            samples[middle]
        };
        Sample {
            call: median(|sample| sample.call.as_secs_f64()).call,
            megabytes: median(|sample| sample.megabytes).megabytes,
            ..median(|sample| sample.list.as_secs_f64())
        }
    })
}

fn sample(command: &mut Command, tool: &str, arguments: &Value) -> Sample {
    let began = Instant::now();
    let mut session = Session::start(command, Era::Legacy);
    session.open();
    let tools = session.list("tools").unwrap().len();
    let list = began.elapsed();
    let reply = session.ask(
        "tools/call",
        json!({ "name": tool, "arguments": arguments }),
    );
    let call = began.elapsed();
    assert!(tools > 0 && reply["result"].is_object(), "{reply}");
    let megabytes = kilobytes_under(session.child.id()) * 1024.0 / 1e6;
    session.end();
    Sample {
        list,
        call,
        megabytes,
        tools,
    }
}

/// The memory of the process `id` and its descendants, with each shared page counted once.
fn kilobytes_under(id: u32) -> f64 {
    let read = |path: String| fs::read_to_string(path).unwrap_or_default();
    let summary = read(format!("/proc/{id}/smaps_rollup"));
    let own = summary.lines().find_map(|line| {
        line.strip_prefix("Pss:")?
            .trim_end_matches("kB")
            .trim()
            .parse()
            .ok()
    });
    let parent_of = |child: u32| {
        let status = read(format!("/proc/{child}/status"));
        status
            .lines()
            .find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    };
    let all = fs::read_dir("/proc").unwrap().flatten();
    let all = all.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let children = all.filter(|child| parent_of(*child) == Some(id));
    own.unwrap_or(0.0) + children.map(kilobytes_under).sum::<f64>()
}
