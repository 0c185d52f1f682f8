//! `check` of a live server beside mcp-pin, and how a diff grows.

use std::{
    env,
    fs::File,
    path::PathBuf,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::{
    harness::{Goal, compare, medians, sized},
    support::{BINARY, User},
};

pub fn run() {
    for count in [50, 1000] {
        check(count);
    }
    diff();
}

/// Tools of about 700 bytes, the size of real ones. Each differs from release to release.
fn tools(count: usize, release: usize) -> Value {
    let tool = |number| {
        let text = |what| {
            format!(
                "The {what} of record type {number}, as the service stores it. Leave it out for the default."
            )
        };
        json!({
            "name": format!("get_record_{number}"),
            "description": format!("Returns up to {release}00 records of type {number}, newest first. Use it when the user asks what has changed lately, and page through the rest with the cursor."),
            "inputSchema": { "type": "object", "required": ["id"], "properties": {
                "id": { "type": "string", "description": text("id") },
                "cursor": { "type": "string", "description": text("cursor") },
                "limit": { "type": "integer", "maximum": release * 100 + number, "description": text("page size") },
            } },
        })
    };
    json!({ "tools": Vec::from_iter((0..count).map(tool)) })
}

fn finish(command: &mut Command, code: i32) {
    let status = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()
        .unwrap();
    assert_eq!(status.code(), Some(code), "{command:?}");
}

fn check(count: usize) {
    let (user, _service) = User::with_ledger();
    let lab = user
        .write("server.lab", tools(sized(count), 1))
        .display()
        .to_string();
    user.write(
        ".mcp.json",
        json!({ "mcpServers": { "server": { "command": "consent", "args": ["lab", lab] } } }),
    );
    let opening = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "bench", "version": "1" } });
    let requests = [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": opening }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/list" }),
    ];
    let requests = user.write("requests", format!("{}\n{}\n", requests[0], requests[1]));
    let peer =
        PathBuf::from(env::var_os("CONSENT_TEST_PEERS").unwrap()).join("runners/bin/mcp-pin");
    let mcp_pin = |verb| {
        finish(
            user.program(&peer)
                .args([verb, "--probe", "--no-user-configs", "."]),
            0,
        )
    };
    mcp_pin("approve");
    user.run(&["approve", "--config", ".mcp.json", "--yes"])
        .exits(0);

    let [server, ours, theirs] = medians(
        sized(31),
        [
            &mut || {
                finish(
                    user.program(BINARY)
                        .args(["lab", &lab])
                        .stdin(File::open(&requests).unwrap()),
                    0,
                )
            },
            &mut || finish(&mut user.command(&["check", "--config", ".mcp.json"]), 0),
            &mut || mcp_pin("scan"),
        ],
    );
    compare(
        &format!("`check` of {count} live tools, less the server's own {server:.1?}"),
        ours.saturating_sub(server),
        ("`mcp-pin scan --probe`", theirs.saturating_sub(server)),
        Goal::AtMost(0.05),
    );
}

fn diff() {
    let user = User::new();
    let [small, large] = [1000, 10_000].map(|count| {
        [1, 2].map(|release| {
            let name = format!("{count}-{release}.json");
            user.write(&name, tools(sized(count), release));
            name
        })
    });
    let diff = |[old, new]: &[String; 2]| finish(&mut user.command(&["diff", old, new]), 3);
    let [small, large] = medians(sized(7), [&mut || diff(&small), &mut || diff(&large)]);
    compare(
        "`diff` of 10,000 tools, all changed",
        large,
        ("of 1,000", small),
        Goal::AtMost(12.0),
    );
}
