//! Configs that are wrong, and references that change.

use consent_configs as config;

use crate::world::{Approved, World};

#[test]
fn a_bad_entry_is_named_with_its_line_and_the_others_are_still_read() {
    let world = World::new();
    let many = format!(
        r#""b": {{"command": "x", "args": ["{}"]}}"#,
        "${V}".repeat(101)
    );
    let cases = [
        (&*many, "limit of 100 references"),
        (
            r#""b": {"command": "x", "url": "https://CANARY@h.example"}"#,
            "both `command` and `url`",
        ),
        (
            r#""b": {"url": "https://h.example", "httpUrl": "https://i.example"}"#,
            "both `url` and `httpUrl`",
        ),
        (
            r#""b": {"command": "x", "command": "CANARY"}"#,
            "`command` is repeated",
        ),
        (
            r#""b": {"command": "x", "env": {"K": "CANARY", "K": "2"}}"#,
            "`K` is repeated",
        ),
        (
            r#""b": {"command": "x"}, "b": {"command": "y"}"#,
            "another entry has this name",
        ),
        (
            r#""b": {"command": "x", "args": "--key CANARY"}"#,
            "`args` is not a list",
        ),
        (
            r#""b": {"command": "x", "env": {"K": ["CANARY"]}}"#,
            "other than text",
        ),
        (
            r#""b": {"command": "x", "type": "http"}"#,
            "type is a remote one",
        ),
        (r#""b": {"command": "x", "args": ["CANARY\u0000"]}"#, "NUL"),
        (
            r#""b": {"url": "https://h.example", "headers": {"A": "1", "a": "CANARY"}}"#,
            "twice",
        ),
        (r#""b": "CANARY""#, "neither a command nor a URL"),
    ];
    for (entry, cause) in cases {
        let inventory = world.read(
            ".mcp.json",
            format!("{{\"mcpServers\": {{\"a\": {{\"command\": \"x\"}},\n{entry}}}}}"),
        );
        assert!(inventory.entries[0].launch.is_ok());
        let problem = inventory.entries[1]
            .launch
            .as_ref()
            .unwrap_err()
            .to_string();
        assert!(
            problem.contains(".mcp.json:2: ")
                && problem.contains(cause)
                && !problem.contains("CANARY"),
            "{problem}"
        );
    }
}

#[test]
fn a_bad_file_is_named_with_its_line_and_is_never_taken_as_empty() {
    let world = World::new();
    let deep = format!("\n{}", "[".repeat(100_000));
    let mut laughs = "\n{a: &a0 [x, x]".to_owned();
    (1..40).for_each(|n| laughs += &format!(", a{n}: &a{n} [*a{0}, *a{0}]", n - 1));
    let cases: [(&str, &[u8], &str); 13] = [
        (".mcp.json", b"\n```json\n{}\n```", "code fence"),
        (
            ".mcp.json",
            "{\n“mcpServers”: {}}".as_bytes(),
            "curly quotes",
        ),
        (
            ".mcp.json",
            b"{\"mcpServers\": {\n\"a\": CANARY}}",
            "not valid JSON",
        ),
        (
            ".mcp.json",
            b"{\"mcpServers\": {},\n\"mcpServers\": {}}",
            "repeated",
        ),
        (
            ".mcp.json",
            b"{\n\"mcpServers\": \"CANARY\"}",
            "not a list of servers",
        ),
        (".mcp.json", b"\n[\"CANARY\"]", "not a set of keys"),
        (".mcp.json", b"{\n\"CANARY\xe9\": 1}", "UTF-8"),
        (".mcp.json", deep.as_bytes(), "nesting"),
        (
            ".codex/config.toml",
            b"[mcp_servers.a]\ntoken = CANARY",
            "not valid TOML",
        ),
        (
            ".codex/config.toml",
            b"k = 1\nk = 'CANARY'",
            "duplicate key",
        ),
        (
            ".continue/config.yaml",
            b"a: 1\nb: CANARY: 2",
            "not valid YAML",
        ),
        (".continue/config.yaml", laughs.as_bytes(), "aliases"),
        (
            ".continue/config.yaml",
            b"a: 1\n---\nb: 2",
            "second document",
        ),
    ];
    for (path, content, cause) in cases {
        let problem = world.read(path, content).problems[0].to_string();
        assert!(
            problem.contains(":2: ") && problem.contains(cause) && !problem.contains("CANARY"),
            "{problem}"
        );
    }
    assert!(
        world.read("other.json", r#"{"mcpserver": {}}"#).problems[0]
            .message
            .contains("no list of servers")
    );
    assert!(
        config::read(&world.path("none.json"), &world.machine).problems[0]
            .message
            .contains("could not be read")
    );
    assert_eq!(
        world.read(".mcp.json", " ").problems[0].message,
        "it is empty"
    );
}

#[test]
fn a_referenced_token_may_rotate_or_be_unset_but_not_be_replaced_or_sent_elsewhere() {
    let mut world = World::new();
    let config = |host: &str, token: &str| {
        format!(
            r#"{{"mcpServers": {{"a": {{"url": "https://{host}/mcp", "headers": {{"Authorization": "Bearer {token}"}}}}}}}}"#
        )
    };
    world.set("TOKEN", "first");
    world.set("OTHER", "first");
    let approved = Approved::of(&world.entry(".mcp.json", &config("h.example", "${TOKEN}")));
    for value in [Some("second"), None] {
        world.machine.env.remove("TOKEN");
        value.inspect(|value| world.set("TOKEN", value));
        let changed =
            |path, host, token| approved.differences(&world.entry(path, &config(host, token)));
        assert_eq!(changed(".mcp.json", "h.example", "${TOKEN}"), [""; 0]);
        assert_eq!(
            changed(".cursor/mcp.json", "h.example", "${env:TOKEN}"),
            [""; 0]
        );
        for token in [
            "${OTHER}",
            "${UNSET}",
            "first",
            "${TOKEN:-theirs}",
            "${TOKEN}${UNSET}",
        ] {
            assert_eq!(
                changed(".mcp.json", "h.example", token),
                ["headers.authorization"],
                "{token}"
            );
        }
        assert_eq!(changed(".mcp.json", "i.example", "${TOKEN}"), ["url"]);
        assert_eq!(
            changed(".cursor/mcp.json", "h.example${env:UNSET}", "${env:TOKEN}"),
            ["url"]
        );
    }
}

#[test]
fn more_auto_approval_than_was_approved_is_a_mismatch_and_less_is_not() {
    let world = World::new();
    let roo = |tools: &str| {
        world.entry(
            ".roo/mcp.json",
            &format!(r#"{{"mcpServers": {{"a": {{"command": "x", "alwaysAllow": [{tools}]}}}}}}"#),
        )
    };
    let approved = Approved::of(&roo(r#""read""#));
    assert_eq!(approved.differences(&roo("")), [""; 0]);
    assert_eq!(
        approved.differences(&roo(r#""read", "write""#)),
        ["auto_approve"]
    );
    let plain = r#"{"mcpServers": {"a": {"command": "x"}}}"#;
    for (rule, holds) in [
        ("mcp__a__read", true),
        ("mcp__ab", true),
        ("mcp__a", false),
        ("mcp__a__*", false),
    ] {
        world.write(
            ".claude/settings.json",
            format!(r#"{{"permissions": {{"allow": ["{rule}"]}}}}"#),
        );
        assert_eq!(
            approved
                .differences(&world.entry(".mcp.json", plain))
                .is_empty(),
            holds,
            "{rule}"
        );
    }
}

#[test]
fn an_env_file_is_bound_variable_by_variable() {
    let world = World::new();
    let in_config = r#"{"mcpServers": {"a": {"command": "x", "envFile": ".env"}}}"#;
    let in_arguments =
        r#"{"mcpServers": {"a": {"command": "node", "args": ["--env-file=.env", "-e", "go()"]}}}"#;
    for config in [in_config, in_arguments] {
        let with = |variables: &str| {
            world.write(".env", variables);
            world.entry(".cursor/mcp.json", config)
        };
        let approved = Approved::of(&with("API_KEY=one\nREAD_ONLY_MODE=true"));
        assert_eq!(
            approved.differences(&with("# mine\nREAD_ONLY_MODE=true\nAPI_KEY='tw0!'")),
            [""; 0]
        );
        for variables in [
            "API_KEY=one\nREAD_ONLY_MODE=false",
            "API_KEY=one",
            "API_KEY=one\nREAD_ONLY_MODE=true\nNODE_OPTIONS=-r x",
        ] {
            assert_ne!(
                approved.differences(&with(variables)),
                [""; 0],
                "{variables}"
            );
        }
    }
}

#[test]
fn whatever_else_runs_code_is_bound_with_its_script() {
    let world = World::new();
    let cases = [
        (
            ".mcp.json",
            r#"{"mcpServers": {"a": {"url": "https://h.example", "headersHelper": "./mint.sh ARG"}}}"#,
            true,
        ),
        (
            ".codex/config.toml",
            "[mcp_servers.a]\nurl = 'https://h.example'\nhttp_headers_helper = 'sh mint.sh ARG'",
            true,
        ),
        (
            ".gemini/settings.json",
            r#"{"tools": {"discoveryCommand": "./mint.sh ARG"}}"#,
            true,
        ),
        (
            "~/.config/goose/config.yaml",
            "extensions:\n  a:\n    type: inline_python\n    code: print(ARG)\n",
            false,
        ),
    ];
    for (path, config, has_script) in cases {
        world.program("mint.sh", "echo one");
        let approved = Approved::of(&world.entry(path, config));
        assert!(
            approved.differences(&world.entry(path, &config.replace("ARG", "other")))[0]
                .starts_with("helpers.")
        );
        world.program("mint.sh", "echo two");
        assert_eq!(
            approved.differences(&world.entry(path, config)).len(),
            usize::from(has_script),
            "{path}"
        );
    }
}
