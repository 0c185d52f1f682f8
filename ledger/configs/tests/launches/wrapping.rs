//! Putting the guard in and taking it out.

use std::{fs, path::Path};

use consent_configs::{self as config, wrap};

use crate::{
    samples::spellings,
    world::{Approved, World},
};

fn plan(world: &World, file: &Path, unwraps: bool) -> Result<wrap::Plan, config::Problem> {
    let location = &config::read(file, &world.machine).files[0];
    let planner = if unwraps { wrap::unwrap } else { wrap::wrap };
    planner(location, &world.machine, &|label, _| Some(label.into()))
}

fn edit(world: &World, file: &Path, unwraps: bool) -> usize {
    let plan = plan(world, file, unwraps).unwrap();
    plan.apply().unwrap();
    plan.changes.len()
}

/// Wraps and unwraps `file`, checks all that must hold on the way, and returns the wrapped bytes.
fn round_trip(world: &World, file: &Path) -> Vec<u8> {
    let (original, before) = (
        fs::read(file).unwrap(),
        config::read(file, &world.machine).entries,
    );
    let skipped = plan(world, file, false).unwrap().skipped;
    let wrapped_count = edit(world, file, false);
    let wrapped = fs::read(file).unwrap();
    for (old, new) in before
        .iter()
        .zip(config::read(file, &world.machine).entries)
    {
        let (old, live) = (old.launch.as_ref().unwrap(), new.launch.unwrap());
        let is_left =
            |(label, why): &(String, String)| *label == new.label && !why.contains("layout");
        let is_remote = old.url.is_some() && !skipped.iter().any(is_left);
        assert_eq!(
            new.guard.is_some(),
            old.command.is_some() || is_remote,
            "{}",
            new.label
        );
        assert_eq!(Approved::of(old).1, Approved::of(&live).1);
    }
    assert_eq!(edit(world, file, false), 0);
    assert_eq!(edit(world, file, true), wrapped_count);
    assert_eq!(edit(world, file, true), 0);
    assert_eq!(
        String::from_utf8_lossy(&fs::read(file).unwrap()),
        String::from_utf8_lossy(&original)
    );
    assert_eq!(fs::read(file).unwrap(), original);
    wrapped
}

#[test]
fn each_sample_survives_wrap_then_unwrap_byte_for_byte_however_it_was_saved() {
    let world = World::new();
    for file in world.samples() {
        for bytes in spellings(&fs::read_to_string(&file).unwrap()) {
            fs::write(&file, bytes).unwrap();
            round_trip(&world, &file);
        }
    }
}

#[test]
fn every_spelling_of_a_remote_entry_is_guarded_and_restored() {
    let url = "https://crm.example.com/mcp?team=a,b";
    for (name, text) in [
        (
            ".mcp.json",
            "{\"mcpServers\": {\"a\": {\r\n\t\"headers\": {\"X-A\": \"1\"},\r\n\t\"url\" : \"URL\", // c\r\n\t\"type\": \"sse\"\r\n}}}",
        ),
        (
            ".gemini/settings.json",
            r#"{"mcpServers":{"a":{"httpUrl":"URL"}}}"#,
        ),
        (
            "opencode.json",
            r#"{"mcp":{"a":{"type":"remote","url":"URL","headers":{"X-A":"1"}}}}"#,
        ),
        (
            ".codex/config.toml",
            "[mcp_servers.a]\nurl = 'URL' # c\nbearer_token_env_var = \"T\"\n[mcp_servers.a.http_headers]\nX-A = \"1\"\n",
        ),
        (
            ".codex/config.toml",
            "mcp_servers.a = { url = \"URL\", http_headers = { X-A = \"1\" } }\n",
        ),
        (
            ".continue/mcpServers/a.yaml",
            "mcpServers:\n  - url: URL\n    name: a\n    type: streamable-http\n",
        ),
        (
            ".continue/mcpServers/a.yaml",
            "mcpServers:\n  - { name: a, url: 'URL' }\n",
        ),
    ] {
        let world = World::new();
        let file = world.write(name, text.replace("URL", url));
        assert_eq!(plan(&world, &file, false).unwrap().skipped, [], "{text}");
        assert!(
            String::from_utf8(round_trip(&world, &file))
                .unwrap()
                .contains("--url"),
            "{text}"
        );
    }
}

#[test]
fn every_layout_of_the_arguments_survives_wrap_then_unwrap() {
    let json = [
        "",
        r#","args":[]"#,
        r#", "args": []"#,
        r#", "args": [ ]"#,
        r#", "args": null"#,
        ", \"args\": [\n// none\n]",
        ", \"args\": [ // é\n  \"a\",\n]",
        r#" /* c */, "args": [/* d */ "a"],"#,
    ];
    let json = json.map(|args| {
        (
            ".mcp.json",
            format!(r#"{{"mcpServers":{{"é":{{"command":"s\u0072v"{args}}}}}}}"#),
        )
    });
    let others = [
        (
            ".mcp.json",
            "{\"mcpServers\": {\"a\": {\n\t\"args\": [],\n\t\"command\": \"srv\"\n}}}",
        ),
        (
            ".mcp.json",
            "{\"mcpServers\": {\"a\": {\n\t\"command\": \"srv\" // c\n}}}",
        ),
        (
            ".cursor/mcp.json",
            r#"{"mcpServers":{"a b":{"command":"\"/o p/srv\" -x","args":["y"]}}}"#,
        ),
        (
            ".gemini/settings.json",
            r#"{"mcp":{"serverCommand":"srv --all"}}"#,
        ),
        (".codex/config.toml", "[mcp_servers.a]\ncommand = 'srv' # c"),
        (
            ".codex/config.toml",
            "[mcp_servers]\na.command = 'srv'\nb = { command = \"srv\" }\n",
        ),
        (
            ".codex/config.toml",
            "[mcp_servers.a]\nargs = []\ncommand = '''srv'''\n",
        ),
        (
            ".continue/mcpServers/a.yaml",
            "# é€\nmcpServers:\n- command: srv # c\n  name: a\n",
        ),
        (
            ".continue/mcpServers/a.yaml",
            "mcpServers:\n- {name: a, command: 'sr''v'}\n",
        ),
        (
            ".continue/mcpServers/a.yaml",
            "mcpServers:\n- name: a\n  command: \"srv\" # c\n  args: []\n",
        ),
        (
            ".continue/mcpServers/a.yaml",
            "mcpServers:\n- name: a\n  command: srv\n  args:\n  - 1 # c\n",
        ),
    ];
    let yaml = [
        "command: srv\n  args:\n  env: {}",
        "command: srv\n  args: # none",
        "command: srv\n  args: ~",
        "args:  Null\n  command: srv",
        "command: srv\n  args: NULL",
        "command: srv\n  args: null",
        r#"command: C:\a,b\"c"\srv"#,
        "command: a[1]/srv\n  args: [x]",
        "command: a{1}/srv\n  args: [\n    x,\n   ]",
        "command: a,b\n  args: []",
        "command: my\n    srv",
        "command: \"a,b\"",
    ];
    let yaml = yaml.map(|keys| {
        (
            ".continue/mcpServers/a.yaml",
            format!("mcpServers:\n- name: a\n  {keys}\n"),
        )
    });
    let mut world = World::new();
    world.machine.exe = Some(world.program("/my bin/consent", "\0ours"));
    for (path, content) in json
        .into_iter()
        .chain(yaml)
        .chain(others.map(|(path, text)| (path, text.into())))
    {
        for path in [path.into(), format!("~/{path}")] {
            assert_ne!(
                round_trip(&world, &world.write(&path, &content)),
                content.as_bytes()
            );
        }
    }
}

#[test]
fn a_project_gets_the_plain_name_and_a_user_the_path() {
    let world = World::new();
    let content = r#"{"mcpServers": {"a": {"command": "srv", "env": {"K": "v"}, "cwd": "sub"}}}"#;
    let wrapped =
        |path| String::from_utf8(round_trip(&world, &world.write(path, content))).unwrap();
    let expected = r#"{"mcpServers": {"a": {"command": "consent", "args": ["guard", "a", "--env", "K", "--cwd", ".", "--", "srv"], "env": {"K": "v"}, "cwd": "sub"}}}"#;
    assert_eq!(wrapped(".cursor/mcp.json"), expected);
    let exe = serde_json::to_string(&world.path("/bin/consent")).unwrap();
    assert_eq!(
        wrapped("~/.cursor/mcp.json"),
        expected.replace("\"consent\"", &exe)
    );
}

fn guarded(command: &str, flags: &str, rest: &str) -> String {
    format!(
        r#"{{"mcpServers": {{"a": {{"command": "{command}", "args": ["guard", "a", {flags} "--", "srv"]{rest}}}}}}}"#
    )
}

#[test]
fn a_look_alike_of_the_guard_is_just_another_command() {
    let mut world = World::new();
    let approved = Approved::of(&world.typed(&["srv"]));
    assert_eq!(
        approved.differences(&world.entry(".mcp.json", &guarded("consent", "", ""))),
        [""; 0]
    );
    world.program("consent", "\0ours");
    let elsewhere = world
        .program("/other/consent", "\0theirs")
        .display()
        .to_string();
    for (command, flags) in [
        ("./consent", ""),
        (&elsewhere, ""),
        ("consent", r#""--unknown", "x","#),
    ] {
        let live = world.entry(".mcp.json", &guarded(command, flags, ""));
        assert!(
            approved.differences(&live).contains(&"command".into()),
            "{command}"
        );
    }
    let declared = format!(
        r#", "env": {{"PATH": "{}"}}"#,
        world.path("/other").display()
    );
    assert!(
        world
            .read(
                ".mcp.json",
                guarded("consent", r#""--env", "PATH","#, &declared)
            )
            .entries[0]
            .guard
            .is_none()
    );
    world.set("PATH", &world.path("").display().to_string());
    assert!(
        world.read(".mcp.json", guarded("consent", "", "")).entries[0]
            .launch
            .is_err()
    );
}

#[test]
fn a_guard_that_would_see_less_than_the_entry_declares_is_refused_until_wrapped_again() {
    let world = World::new();
    let cases = [
        (
            "",
            r#", "env": {"LD_PRELOAD": "x"}"#,
            "differ at LD_PRELOAD",
            1,
        ),
        (r#""--env", "TOKEN","#, "", "differ at TOKEN", 1),
        ("", r#", "cwd": "sub""#, "--cwd .", 1),
        (
            r#""--env", "CONSENT_HOME","#,
            r#", "env": {"CONSENT_HOME": "x"}"#,
            "CONSENT_HOME",
            0,
        ),
    ];
    for (flags, rest, cause, renewed) in cases {
        let problem = world
            .read(".mcp.json", guarded("consent", flags, rest))
            .entries
            .remove(0)
            .launch
            .unwrap_err();
        assert!(problem.message.contains(cause), "{problem}");
        assert_eq!(edit(&world, &world.path(".mcp.json"), false), renewed);
        let launch = config::read(&world.path(".mcp.json"), &world.machine)
            .entries
            .remove(0)
            .launch;
        assert_eq!(launch.is_ok(), renewed == 1);
    }
}

#[test]
fn a_file_that_changed_after_the_preview_or_cannot_be_edited_safely_is_left_alone() {
    let world = World::new();
    let file = world.write(".mcp.json", r#"{"mcpServers": {"a": {"command": "srv"}}}"#);
    let planned = plan(&world, &file, false).unwrap();
    fs::write(&file, "{}").unwrap();
    assert!(
        planned
            .apply()
            .unwrap_err()
            .message
            .contains("changed after it was read")
    );
    assert_eq!(fs::read(&file).unwrap(), b"{}");

    let shared = "mcpServers:\n- &a {name: a, command: srv}\n- {<<: *a, name: b}\n";
    let file = world.write(".continue/mcpServers/a.yaml", shared);
    assert!(
        plan(&world, &file, false)
            .err()
            .unwrap()
            .message
            .contains("anchor")
    );
}

#[cfg(unix)]
#[test]
fn wrapping_keeps_a_link_and_the_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let world = World::new();
    let target = world.write(
        "/dotfiles/mcp.json",
        r#"{"mcpServers": {"a": {"command": "srv"}}}"#,
    );
    fs::set_permissions(&target, PermissionsExt::from_mode(0o640)).unwrap();
    symlink(&target, world.path(".mcp.json")).unwrap();
    assert_eq!(edit(&world, &world.path(".mcp.json"), false), 1);
    assert!(world.path(".mcp.json").is_symlink());
    assert_eq!(
        target.metadata().unwrap().permissions().mode() & 0o777,
        0o640
    );
}
