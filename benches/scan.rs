//! `scan` of approved servers against a running ledger, beside mcp-pin's scan of one config.

use std::env;

use serde_json::{Map, Value, json};

use crate::{
    harness::{Goal, compare, is_offline, medians, sized},
    support::{
        Run, User, outside,
        registry::{Registry, node_server, python_server},
    },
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
fn entry(user: &User, registry: &Registry, number: usize) -> Value {
    let name = format!("server{number}");
    match number % 3 {
        0 => {
            registry.npm(&name, "1.0.0", &node_server("'a'"), json!({}));
            json!({ "command": "npx", "args": ["-y", format!("{name}@1.0.0")], "env": { "API_TOKEN": format!("token-{number}") } })
        }
        1 => {
            registry.wheel(&name, "1.0.0", &python_server("'a'"), "");
            json!({ "command": "uvx", "args": [format!("{name}==1.0.0"), "--read-only"] })
        }
        _ => {
            let write = |file: &str, text: &str| {
                user.write(&format!("../home/servers/{number}/{file}"), text)
            };
            for module in 0..18 {
                write(&format!("src/{module}.js"), &"// A line.\n".repeat(400));
            }
            write("package.json", "{}");
            json!({ "command": "node", "args": [write("main.js", &node_server("'a'"))] })
        }
    }
}

/// Writes and approves `count` servers, then times `scan` in turn with `others`.
fn scan_beside<const N: usize>(
    count: usize,
    time: impl FnOnce(&User, &mut dyn FnMut()) -> [std::time::Duration; N],
) -> [std::time::Duration; N] {
    let ((user, _service), registry) = (User::with_ledger(), Registry::new());
    let url = &registry.url;
    user.write(
        "../home/.npmrc",
        format!("registry={url}/\nupdate-notifier=false\naudit=false"),
    );
    user.write(
        "../home/.config/uv/uv.toml",
        format!("index-url = '{url}/simple'\npython-downloads = 'never'"),
    );
    for (offset, file) in FILES.iter().enumerate() {
        let numbers = (offset..count).step_by(FILES.len());
        let servers: Map<_, _> = numbers
            .map(|number| (format!("server-{number}"), entry(&user, &registry, number)))
            .collect();
        user.write(file, json!({ "mcpServers": servers }));
    }
    let usual = env::var_os("PATH").unwrap();
    let path = env::join_paths(
        [outside::peer("runners/bin")]
            .into_iter()
            .chain(env::split_paths(&usual)),
    )
    .unwrap();
    let run = |args: &[&str]| Run::of(user.command(args).env("PATH", &path)).exits(0);
    run(&["approve", "--yes"]);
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
}
