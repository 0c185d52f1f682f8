//! Floating packages, with real npx and uvx against local registries, and a stand-in for Docker.
#![cfg(unix)]

use std::{env, fs, path::PathBuf, process::Command};

use serde_json::{Value, json};

use crate::{
    configs::mcp_json,
    support::{BINARY, Run, User, http, outside, weather},
    wrapped::lists_tools,
};

/// A user whose `PATH` begins with their own `bin`, then any folder of real tools.
struct Runner {
    user: User,
    path: std::ffi::OsString,
}

impl Runner {
    fn new(user: User, tools: Option<PathBuf>) -> Self {
        let own = [
            user.root().join("bin"),
            PathBuf::from(BINARY).with_file_name(""),
        ];
        let path = env::join_paths(
            own.into_iter()
                .chain(tools)
                .chain(env::split_paths(&env::var_os("PATH").unwrap())),
        );
        user.lab("srv", weather("Weather."));
        Self {
            path: path.unwrap(),
            user,
        }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.user.command(args);
        command.env("PATH", &self.path);
        command
    }

    fn run(&self, args: &[&str]) -> Run {
        Run::of(&mut self.command(args))
    }

    /// What the server wrote of itself when it last started.
    fn last_started(&self) -> String {
        let file = self.user.project().join("started");
        let text = fs::read_to_string(&file).unwrap();
        fs::remove_file(file).unwrap();
        text.trim().into()
    }

    /// Approves the floating `entry` at `old`, has `publish` offer `new`, and follows what then runs.
    fn assert_held(&self, entry: Value, [old, new]: [&str; 2], publish: impl FnOnce()) {
        mcp_json(&self.user, json!({ "srv": entry }));
        self.run(&["approve", "--yes"]).exits(0);
        assert_eq!(self.last_started(), old);
        self.run(&["approve", "--yes"]).exits(0);
        self.run(&["check"]).exits(0);
        assert_eq!(self.last_started(), old);

        publish();
        let refusal = self.run(&["check"]).exits(3).says("version");
        assert!(!self.user.project().join("started").exists());
        self.run(&["wrap", "--yes"]).exits(0);
        self.run(&["check"]).exits(0);
        assert_eq!(self.last_started(), old);
        let wrapped: Value =
            serde_json::from_slice(&fs::read(self.user.project().join(".mcp.json")).unwrap())
                .unwrap();
        let args = wrapped["mcpServers"]["srv"]["args"]
            .as_array()
            .unwrap()
            .iter();
        assert!(lists_tools(&mut self.command(&Vec::from_iter(
            args.map(|arg| arg.as_str().unwrap())
        ))));
        assert_eq!(self.last_started(), old);
        self.run(&["approve", "--yes"]).exits(0);
        assert_eq!(self.last_started().split(' ').next(), old.split(' ').next());

        Run::of(
            self.user
                .program("sh")
                .args(["-c", refusal.next_command()])
                .env("PATH", &self.path),
        )
        .exits(0);
        assert_eq!(self.last_started(), new);
    }
}

/// Serves the folder `registry` of the project, with `index` for a folder.
fn registry(user: &User) -> String {
    let root = user.project().join("registry");
    http::stand_in(move |target| {
        let path = root.join(target.trim_start_matches('/'));
        fs::read(if path.is_dir() {
            path.join("index")
        } else {
            path
        })
        .ok()
    })
}

/// Publishes `name` at `version`. The server runs a script that names its own version and its dependency's.
fn publish_npm(user: &User, url: &str, name: &str, version: &str, time: &str) {
    let mut manifest = json!({ "name": name, "version": version });
    if name == "srv" {
        (manifest["bin"], manifest["dependencies"]) =
            (json!({ "srv": "main.js" }), json!({ "dep": "*" }));
    }
    user.write("../package/package.json", &manifest);
    let started = format!(
        "require('fs').writeFileSync('started', '{version} ' + require('dep/package.json').version)"
    );
    let serve =
        "require('child_process').spawnSync('consent', ['lab', 'srv.lab'], { stdio: 'inherit' })";
    user.write(
        "../package/main.js",
        format!("#!/usr/bin/env node\n{started};\n{serve};\n"),
    );
    let index = user.project().join(format!("registry/{name}/index"));
    let mut listing: Value = fs::read(&index).map_or(json!({ "name": name }), |bytes| {
        serde_json::from_slice(&bytes).unwrap()
    });
    manifest["dist"] = json!({ "tarball": format!("{url}/{name}/{version}.tgz") });
    (listing["versions"][version], listing["time"][version]) = (manifest, json!(time));
    listing["dist-tags"] = json!({ "latest": version });
    user.write(index.to_str().unwrap(), listing);
    user.shell(&format!(
        "tar -czf registry/{name}/{version}.tgz -C .. package"
    ))
    .exits(0);
}

#[test]
#[ignore = "needs npx"]
fn npx_is_held_to_the_approved_version_and_its_dependencies_to_the_approvals_date() {
    let (user, _service) = User::with_ledger();
    let runner = Runner::new(user, None);
    let (user, past) = (&runner.user, "2020-01-01T00:00:00.000Z");
    let url = registry(user);
    user.write(
        "../home/.npmrc",
        format!("registry={url}/\naudit=false\nfund=false\nupdate-notifier=false\n"),
    );
    publish_npm(user, &url, "dep", "1.0.0", past);
    publish_npm(user, &url, "srv", "1.0.0", past);
    let entry = json!({ "command": "npx", "args": ["-y", "srv@latest"] });
    runner.assert_held(entry, ["1.0.0 1.0.0", "2.0.0 2.0.0"], || {
        publish_npm(user, &url, "dep", "2.0.0", "2999-01-01T00:00:00.000Z");
        publish_npm(user, &url, "srv", "2.0.0", past);
        fs::remove_dir_all(user.home().join(".npm")).unwrap();
    });
}

fn publish_wheel(user: &User, version: &str) {
    let code = format!(
        "import os\ndef main():\n    with open('started', 'w') as f: f.write('{version}')\n    os.execvp('consent', ['consent', 'lab', 'srv.lab'])\n"
    );
    let info = format!("srv-{version}.dist-info");
    user.write("../wheel/srv.py", code);
    let files = [
        (
            "METADATA",
            format!("Metadata-Version: 2.1\nName: srv\nVersion: {version}\n"),
        ),
        (
            "WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n".into(),
        ),
        (
            "entry_points.txt",
            "[console_scripts]\nsrv = srv:main\n".into(),
        ),
        (
            "RECORD",
            format!(
                "srv.py,,\n{info}/METADATA,,\n{info}/WHEEL,,\n{info}/entry_points.txt,,\n{info}/RECORD,,\n"
            ),
        ),
    ];
    files
        .iter()
        .for_each(|(name, text)| _ = user.write(&format!("../wheel/{info}/{name}"), text));
    fs::create_dir_all(user.root().join("wheels")).unwrap();
    let zip = format!("-m zipfile -c ../wheels/srv-{version}-py3-none-any.whl srv.py {info}");
    let mut python = user.program(outside::peer("runners/bin/python"));
    Run::of(
        python
            .args(zip.split(' '))
            .current_dir(user.root().join("wheel")),
    )
    .exits(0);
}

/// Real uv, with version 1.0 of `srv` on offer.
fn with_uv(user: User) -> Runner {
    let runner = Runner::new(user, Some(outside::peer("runners/bin")));
    let wheels = runner.user.root().join("wheels");
    runner.user.write(
        "../home/.config/uv/uv.toml",
        format!("no-index = true\nfind-links = [{wheels:?}]\n"),
    );
    publish_wheel(&runner.user, "1.0");
    runner
}

#[test]
#[ignore = "needs uv"]
fn an_installed_tool_that_uvx_would_prefer_is_the_version_that_is_checked() {
    for (spec, runs, exit) in [
        ("srv", "1.0", 3),
        ("srv>=1", "1.0", 3),
        ("srv>=2", "2.0", 0),
    ] {
        let (user, _service) = User::with_ledger();
        let runner = with_uv(user);
        publish_wheel(&runner.user, "2.0");
        let args = ["--from", spec, "srv"];
        mcp_json(
            &runner.user,
            json!({ "srv": { "command": "uvx", "args": args } }),
        );
        runner.run(&["approve", "--yes"]).exits(0);
        assert_eq!(runner.last_started(), "2.0");
        let mut uv = runner.user.program(outside::peer("runners/bin/uv"));
        uv.env("PATH", &runner.path);
        Run::of(uv.args(["tool", "install", "srv==1.0"])).exits(0);
        assert!(lists_tools(
            runner
                .user
                .program(outside::peer("runners/bin/uvx"))
                .args(args)
                .env("PATH", &runner.path)
        ));
        assert_eq!(runner.last_started(), runs);
        runner.run(&["check"]).exits(exit);
    }
}

#[test]
#[ignore = "needs uv"]
fn uvx_is_held_to_the_approved_version_behind_a_shell() {
    let (user, _service) = User::with_ledger();
    let runner = with_uv(user);
    let entry = json!({ "command": "sh", "args": ["-c", "exec uvx srv@latest"] });
    runner.assert_held(entry, ["1.0", "2.0"], || publish_wheel(&runner.user, "2.0"));
}

#[test]
fn an_image_is_held_to_the_approved_digest() {
    let (user, _service) = User::with_ledger();
    let runner = Runner::new(user, None);
    let user = &runner.user;
    let script = r#"case $1 in
        pull) cp offered pulled ;;
        image) printf '[{"Id": "sha256:00", "RepoDigests": ["other@sha256:0f", "r.example/srv@%s"]}]' "$(cat pulled)"; test -e pulled ;;
        run) for image; do :; done; echo "$image" >started; exec consent lab srv.lab ;;
    esac"#;
    user.stand_in("docker", script);
    user.write("offered", "sha256:11");
    let entry = json!({ "command": "docker", "args": ["run", "-i", "--rm", "-e", "A=1", "r.example/srv:latest"] });
    runner.assert_held(
        entry,
        ["r.example/srv@sha256:11", "r.example/srv@sha256:22"],
        || _ = user.write("pulled", "sha256:22"),
    );
}

#[test]
fn yarn_is_held_to_the_version_that_its_own_registry_offered() {
    let (user, _service) = User::with_ledger();
    let runner = Runner::new(user, None);
    let user = &runner.user;
    user.write(".yarnrc.yml", "npmRegistryServer: https://r.example");
    user.stand_in(
        "npm",
        r#"test "$npm_config_registry" = https://r.example && cat offered"#,
    );
    user.stand_in("yarn", r#"echo "$2" >started; exec consent lab srv.lab"#);
    user.write("offered", r#""1.0.0""#);
    let entry = json!({ "command": "yarn", "args": ["dlx", "srv"] });
    runner.assert_held(entry, ["srv@1.0.0", "srv@2.0.0"], || {
        _ = user.write("offered", r#""2.0.0""#)
    });
}

#[test]
fn no_package_manager_is_asked_about_a_launch_that_is_not_approved() {
    let (user, _service) = User::with_ledger();
    let runner = Runner::new(user, None);
    ["npx", "npm"].iter().for_each(|tool| {
        runner
            .user
            .stand_in(tool, "touch ran; echo 'no such package' >&2; exit 1")
    });
    mcp_json(
        &runner.user,
        json!({ "srv": { "command": "npx", "args": ["srv"] } }),
    );
    for (command, code) in [("scan", 0), ("check", 3), ("approve", 2)] {
        runner.run(&[command]).exits(code);
    }
    assert!(!runner.user.project().join("ran").exists());
    runner
        .run(&["approve", "--yes"])
        .exits(1)
        .says("which version of srv")
        .says("no such package");
}
