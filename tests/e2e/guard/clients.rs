//! Other people's clients and servers, which must not notice the guard.

use rmcp::{
    model::ProtocolVersion,
    service::{ClientLifecycleMode, ClientServiceExt as _},
};

use super::*;
use crate::support::{BINARY, Run, Service, outside::peer};

/// A real server, approved as `w`.
struct Approved {
    user: User,
    launch: Vec<String>,
    command: Vec<String>,
    _service: Service,
}

impl Approved {
    /// Approves `command` with the variables `env`, and with whatever tolerances are proposed.
    fn new(env: &[&str], command: &[&str], tolerances: usize) -> Self {
        let (user, _service) = User::with_ledger();
        user.shell("git init -q -b main .").exits(0);
        let env = env.iter().flat_map(|variable| ["--env", variable]);
        let launch: Vec<_> = ["w"]
            .into_iter()
            .chain(env)
            .chain(["--"])
            .chain(command.iter().copied())
            .collect();
        let mut approve = vec!["approve", "--yes", "--grant", "sampling"];
        // A trial on a ledger of its own shows what is proposed.
        let trial = (tolerances > 0).then(|| {
            let (user, _service) = User::with_ledger();
            user.run(&[&approve[..], &launch].concat()).exits(0)
        });
        let lines = trial.iter().flat_map(|run| run.stderr.lines());
        let proposed: Vec<_> = lines
            .filter_map(|line| Some(line.split_once("add --tolerate ")?.1.trim_matches('\'')))
            .collect();
        assert_eq!(proposed.len(), tolerances, "{proposed:?}");
        approve.extend(
            proposed
                .iter()
                .flat_map(|tolerance| ["--tolerate", tolerance]),
        );
        user.run(&[approve, launch.clone()].concat())
            .exits(0)
            .never_says("add --tolerate");
        let owned = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect();
        Self {
            launch: owned(&launch),
            command: owned(command),
            user,
            _service,
        }
    }

    fn everything() -> Self {
        let script = peer("node/node_modules/everything/dist/index.js");
        Self::new(&[], &["node", script.to_str().unwrap(), "stdio"], 0)
    }

    /// A server that speaks both eras.
    fn git() -> Self {
        Self::new(
            &[],
            &[peer("python/bin/mcp-server-git").to_str().unwrap()],
            0,
        )
    }

    fn guarded(&self) -> Vec<String> {
        [vec![BINARY.into(), "guard".into()], self.launch.clone()].concat()
    }

    /// What `client` sees, which must be the same through the guard as directly, with no alarm.
    #[track_caller]
    fn compare(&self, client: impl Fn(&[String]) -> Value) -> Value {
        let (direct, guarded) = (client(&self.command), client(&self.guarded()));
        assert_eq!(guarded, direct);
        self.assert_no_alarm();
        guarded
    }

    #[track_caller]
    fn assert_no_alarm(&self) {
        self.user
            .run(&["status"])
            .exits(0)
            .never_says("stale")
            .never_says("The guard of");
    }

    fn typescript(&self, mode: &str, calls: &Value) -> Value {
        self.compare(|command| {
            let mut client = self.user.program("node");
            client
                .arg(fixture("typescript.mjs"))
                .arg(peer("node"))
                .arg(mode);
            Run::of(client.arg(calls.to_string()).args(command))
                .exits(0)
                .json()
        })
    }

    fn python(&self, mode: &str, calls: &Value) -> Value {
        self.compare(|command| {
            let mut client = self.user.program(peer("python/bin/python"));
            client
                .arg(fixture("python.py"))
                .arg(mode)
                .arg(calls.to_string());
            Run::of(client.args(command)).exits(0).json()
        })
    }

    fn inspector(&self, era: &str, args: &[&str]) -> Value {
        self.compare(|command| {
            let env = json!({ "CONSENT_HOME": self.user.consent_home() });
            let entry = json!({ "command": command[0], "args": command[1..], "env": env, "protocolEra": era });
            let config = self.user.write("../inspector.json", json!({ "mcpServers": { "w": entry } }));
            let mut client = self.user.program(peer("node/node_modules/.bin/mcp-inspector"));
            client.env("MCP_INSPECTOR_SECRET_STORE", "memory");
            client.args(["--cli", "--server", "w", "--config"]).arg(config);
            Run::of(client.args(args)).exits(0).json()
        })
    }

    fn rmcp(&self, mode: &ClientLifecycleMode, call: &Value) -> Value {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        self.compare(|command| {
            runtime.block_on(async {
                let mut server = tokio::process::Command::from(self.user.program(&command[0]));
                server.args(&command[1..]).kill_on_drop(true);
                let piped = std::process::Stdio::piped;
                let mut child = server.stdin(piped()).stdout(piped()).spawn().unwrap();
                let streams = (child.stdout.take().unwrap(), child.stdin.take().unwrap());
                let client = ().serve_with_lifecycle(streams, mode.clone()).await.unwrap();
                let tools = client.list_all_tools().await.unwrap();
                let result = client
                    .call_tool(serde_json::from_value(call.clone()).unwrap())
                    .await;
                let version = client.peer_info().unwrap().protocol_version.clone();
                json!({ "version": version, "tools": tools, "result": result.unwrap() })
            })
        })
    }

    fn session(&self, era: Era, zone: &str) -> Session {
        let mut command = self.user.command(&["guard"]);
        let mut session = Session::start(command.args(&self.launch).env("TZ", zone), era);
        session.open();
        session
    }
}

fn fixture(name: &str) -> String {
    format!(
        "{}/tests/fixtures/clients/{name}",
        env!("CARGO_MANIFEST_DIR")
    )
}

fn call(name: &str, arguments: Value) -> Value {
    json!({ "name": name, "arguments": arguments })
}

#[track_caller]
fn assert_holds(seen: &Value, texts: &[&str]) {
    let seen = seen.to_string();
    texts
        .iter()
        .for_each(|text| assert!(seen.contains(text), "no {text} in {seen}"));
}

fn count(seen: &Value) -> usize {
    seen["tools"].as_array().unwrap().len()
}

#[test]
#[ignore = "needs real servers and clients"]
fn each_client_gets_the_same_from_server_everything_whatever_its_capabilities() {
    let (server, echo) = (
        Approved::everything(),
        call("echo", json!({ "message": "héllo" })),
    );
    let calls = json!([
        echo,
        call(
            "trigger-long-running-operation",
            json!({ "duration": 1, "steps": 2 })
        ),
        call("trigger-sampling-request", json!({ "prompt": "Hi" })),
        call("trigger-elicitation-request", json!({})),
        call("get-roots-list", json!({})),
        call("simulate-research-query", json!({ "topic": "rain" })),
    ]);
    for mode in ["v1", "legacy"] {
        let seen = server.typescript(mode, &calls);
        assert!(count(&seen) > 13);
        assert_holds(
            &seen["results"],
            &[
                "héllo",
                r#""progress":[1]"#,
                "sampled",
                "decline",
                "file:///project",
            ],
        );
        assert!(
            mode != "v1" || seen["results"][5][1]["type"] == "result",
            "{}",
            seen["results"][5]
        );
    }
    assert_eq!(count(&server.python("legacy", &json!([echo]))), 13);
    assert_holds(
        &server.rmcp(&ClientLifecycleMode::Initialize, &echo),
        &["Echo: héllo"],
    );
    assert!(count(&server.inspector("legacy", &["--method", "tools/list"])) >= 13);
    let args = [
        "--method",
        "tools/call",
        "--tool-name",
        "echo",
        "--tool-arg",
        "message=héllo",
    ];
    assert_holds(&server.inspector("legacy", &args), &["Echo: héllo"]);
}

#[test]
#[ignore = "needs real servers and clients"]
fn each_client_gets_the_same_from_mcp_server_git_in_both_eras() {
    let server = Approved::git();
    let status = call("git_status", json!({ "repo_path": "." }));
    let args = Vec::from_iter(
        "--method tools/call --tool-name git_status --tool-arg repo_path=.".split(' '),
    );
    let discover = ClientLifecycleMode::Discover {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
    };
    for (era, version, lifecycle) in [
        ("legacy", "2025-11-25", ClientLifecycleMode::Initialize),
        ("modern", "2026-07-28", discover),
    ] {
        for seen in [
            server.python(era, &json!([status])),
            server.typescript(era, &json!([status])),
            server.rmcp(&lifecycle, &status),
        ] {
            assert_eq!((count(&seen), &seen["version"]), (12, &json!(version)));
            assert_holds(&seen, &["On branch main"]);
        }
        assert_eq!(
            count(&server.inspector(era, &["--method", "tools/list"])),
            12
        );
        let called = server.inspector(era, &args);
        assert_holds(&called, &["On branch main"]);
        // Only a modern result names its server.
        assert_eq!(called.to_string().contains("serverInfo"), era == "modern");
    }
}

#[test]
#[ignore = "needs the official SDKs"]
fn modern_clients_give_input_and_hear_of_progress_and_changes_as_they_do_directly() {
    let script = fixture("../http/conformance.mjs");
    let (node, packages) = (peer("node22/bin/node"), peer("http"));
    let command = [
        node.to_str().unwrap(),
        &script,
        packages.to_str().unwrap(),
        "stdio",
    ];
    let server = Approved::new(&[], &command, 0);
    let calls = Value::from_iter(
        [
            "test_input_required_result_multiple_inputs",
            "test_input_required_result_multi_round",
            "test_tool_with_progress",
            "test_multiple_content_types",
            "test_trigger_tool_change",
        ]
        .map(|name| call(name, json!({}))),
    );
    let typescript = server.typescript("modern", &calls);
    assert_holds(
        &typescript,
        &[
            r#""progress":[0]"#,
            "static text resource",
            "test_simple_prompt",
        ],
    );
    for seen in [typescript, server.python("modern", &calls)] {
        assert!(
            seen["version"] == "2026-07-28" && seen["changed"].is_string(),
            "{seen}"
        );
        assert_holds(
            &seen["results"],
            &["sampled", "decline", "file:///project", "step2"],
        );
    }
}

#[test]
#[ignore = "needs real servers"]
fn mcp_server_time_raises_no_alarm_in_another_time_zone() {
    let server = Approved::new(
        &[],
        &[peer("python/bin/mcp-server-time").to_str().unwrap()],
        3,
    );
    for era in [Era::Legacy, Era::Modern] {
        let mut session = server.session(era, "America/Lima");
        let tools = json!(session.list("tools").unwrap()).to_string();
        assert!(tools.contains("as local timezone") && !tools.contains("Lima"));
        let reply = session.ask(
            "tools/call",
            call("get_current_time", json!({ "timezone": "UTC" })),
        );
        assert_holds(&reply["result"], &["datetime"]);
    }
    server.assert_no_alarm();
}

#[test]
#[ignore = "needs real servers"]
fn mcp_atlassian_raises_no_alarm_though_it_shuffles_a_default_on_each_start() {
    let env = [
        "JIRA_URL=https://jira.invalid",
        "JIRA_PERSONAL_TOKEN=CANARY-4c1d-77e0",
    ];
    let server = Approved::new(
        &env,
        &[peer("atlassian/bin/mcp-atlassian").to_str().unwrap()],
        4,
    );
    let [first, second] =
        [(); 2].map(|()| server.session(Era::Legacy, "UTC").list("tools").unwrap());
    assert!(first.len() > 40 && first.len() == second.len() && first != second);
    server.assert_no_alarm();
}
