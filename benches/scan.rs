//! `scan` of approved servers against a running ledger, beside mcp-pin's scan of one config.

use std::env;

use serde_json::{Map, Value, json};

use crate::{
    harness::{Goal, compare, is_offline, medians, sized, state},
    support::{Run, User, outside, weather},
};

const SERVERS: usize = 50;
const FILES: [&str; 5] = [
    ".mcp.json",
    ".roo/mcp.json",
    "../home/.cursor/mcp.json",
    "../home/.gemini/settings.json",
    "../home/.config/Claude/claude_desktop_config.json",
];

/// A package with a literal token, a package with none, or a script in a package of twenty files.
fn entry(user: &User, number: usize) -> Value {
    match number % 3 {
        0 => {
            json!({ "command": "npx", "args": ["-y", format!("server-{number}@1.0.0")], "env": { "API_TOKEN": format!("token-{number}") } })
        }
        1 => json!({ "command": "uvx", "args": [format!("server-{number}==1.0"), "--read-only"] }),
        _ => {
            let write = |name: &str| {
                user.write(
                    &format!("../home/servers/{number}/{name}"),
                    "// A line.\n".repeat(400),
                )
            };
            (0..18).for_each(|module| _ = write(&format!("src/{module}.js")));
            write("package.json");
            json!({ "command": "node", "args": [write("main.js")] })
        }
    }
}

/// Writes and approves `count` servers, then times `scan` in turn with `others`.
fn scan_beside<const N: usize>(
    count: usize,
    time: impl FnOnce(&User, &mut dyn FnMut()) -> [std::time::Duration; N],
) -> [std::time::Duration; N] {
    let (user, _service) = User::with_ledger();
    user.lab("any", weather("Weather."));
    ["npx", "uvx", "node"]
        .iter()
        .for_each(|tool| user.stand_in(tool, "exec consent lab any.lab"));
    for (offset, file) in FILES.iter().enumerate() {
        let numbers = (offset..count).step_by(FILES.len());
        let servers: Map<_, _> = numbers
            .map(|number| (format!("server-{number}"), entry(&user, number)))
            .collect();
        user.write(file, json!({ "mcpServers": servers }));
    }
    let own = [
        user.root().join("bin"),
        std::path::Path::new(crate::support::BINARY).with_file_name(""),
    ];
    let path = env::join_paths(own.into_iter().chain(["/usr/bin".into(), "/bin".into()])).unwrap();
    let run = |args: &[&str]| Run::of(user.command(args).env("PATH", &path)).exits(0);
    run(&["approve", "--yes"]);
    // Digests are remembered only for files that have been still for two seconds.
    std::thread::sleep(std::time::Duration::from_millis(2100));
    let all_approved = format!("{count} approved");
    let mut scan = || _ = run(&["scan"]).says(&all_approved);
    scan();
    time(&user, &mut scan)
}

pub fn run() {
    if !is_offline("scan") {
        return;
    }
    let (count, rounds) = (sized(SERVERS), sized(21));
    let [ours, theirs] = scan_beside(count, |user, scan| {
        let mut mcp_pin = || {
            let mut command = user.program(outside::peer("runners/bin/mcp-pin"));
            let only_this_file = [
                "--safe",
                "--no-user-configs",
                "--no-skills",
                "--no-source",
                "--fail-on",
                "never",
                FILES[0],
            ];
            Run::of(command.arg("scan").args(only_this_file))
                .exits(0)
                .says("server-0");
        };
        medians(rounds, [scan, &mut mcp_pin])
    });
    let baseline = format!("mcp-pin, one config of {}", count.div_ceil(FILES.len()));
    compare(
        &format!("scan of {count} approved servers"),
        ours,
        (&baseline, theirs),
        Goal::AtMost(0.1),
    );
    let [tenfold] = scan_beside(count * 10, |_, scan| medians(rounds, [scan]));
    state(&format!("scan of {} approved servers", count * 10), tenfold);
}
