//! Packages: which one a launch asks for, holding it to a version, and what shadows it.

use consent_launch::{Pin, Start};
use consent_verdict::subject::launch::LiveLaunch;

use crate::world::{Approved, World};

fn world() -> World {
    let world = World::new();
    for tool in "npx npm bunx pnpm yarn op uvx uv pipx docker podman cmd sh".split(' ') {
        world.program(&format!("/bin/{tool}"), "\0");
    }
    world
}

/// `|` parts the words of a launch that has a space in one.
fn typed(world: &World, line: &str) -> LiveLaunch {
    world.typed(
        &line
            .split(if line.contains('|') { '|' } else { ' ' })
            .collect::<Vec<_>>(),
    )
}

fn at_version(mut live: LiveLaunch, version: &str) -> LiveLaunch {
    live.package.as_mut().unwrap().version = Some(version.into());
    live
}

#[test]
fn a_floating_package_is_started_at_the_approved_version() {
    let cases = [
        ("npx -y @o/srv --x", "npm:@o/srv", "-y @o/srv@1.2.3 --x"),
        (
            "npx --registry https://r.example srv@latest",
            "npm:srv",
            "--registry https://r.example srv@1.2.3",
        ),
        (
            "npx --package=srv@^1 run",
            "npm:srv",
            "--package=srv@1.2.3 run",
        ),
        (
            "npm exec --yes -- srv@1.2",
            "npm:srv",
            "exec --yes -- srv@1.2.3",
        ),
        ("bunx --bun srv", "npm:srv", "--bun srv@1.2.3"),
        ("pnpm --silent dlx srv", "npm:srv", "--silent dlx srv@1.2.3"),
        (
            "yarn dlx -q -p srv run",
            "npm:srv",
            "dlx -q -p srv@1.2.3 run",
        ),
        ("op run -- npx -y srv", "npm:srv", "run -- npx -y srv@1.2.3"),
        ("op exec 20 npx srv", "npm:srv", "exec 20 npx srv@1.2.3"),
        ("cmd /c npx -y srv", "npm:srv", "/c npx -y srv@1.2.3"),
        (
            "sh|-c|cd srv; K=srv exec npx -y 'srv@latest' srv",
            "npm:srv",
            "-c cd srv; K=srv exec npx -y 'srv@1.2.3' srv",
        ),
        (
            "uvx --python 3.12 My_Srv@latest",
            "pypi:my-srv",
            "--python 3.12 My_Srv==1.2.3",
        ),
        (
            "uv tool run --from srv[all]>=1 run",
            "pypi:srv",
            "tool run --from srv[all]==1.2.3 run",
        ),
        (
            "pipx run --spec srv run",
            "pypi:srv",
            "run --spec srv==1.2.3 run",
        ),
        (
            "docker run -it --rm -e A -v a:b r.example:5000/srv:latest x",
            "oci:r.example:5000/srv",
            "run -it --rm -e A -v a:b r.example:5000/srv@1.2.3 x",
        ),
        (
            "podman --connection c container run -eA --init srv",
            "oci:srv",
            "--connection c container run -eA --init srv@1.2.3",
        ),
    ];
    let world = world();
    for (line, identity, started) in cases {
        let mut live = typed(&world, line);
        let approved = Approved::of(&at_version(live.clone(), "1.2.3"));
        assert_eq!(approved.0, identity);
        assert_eq!(approved.differences(&live), ["package.version"], "{line}");
        assert_eq!(
            approved.differences(&at_version(live.clone(), "1.2.4")),
            ["package.version"]
        );
        live.package.as_mut().unwrap().held = true;
        assert_eq!(approved.differences(&live), [""; 0]);
        let pin = Pin {
            launch: &approved.1,
            approved_at: Some(86_400),
        };
        let command = Start::new(&live, &world.machine, Some(pin))
            .unwrap()
            .command();
        assert_eq!(
            command
                .get_args()
                .map(|arg| arg.to_str().unwrap())
                .collect::<Vec<_>>()
                .join(" "),
            started
        );
        let is_dated = command
            .get_envs()
            .any(|(_, value)| value.unwrap() == "1970-01-02T00:00:00Z");
        assert_eq!(
            is_dated,
            line.contains("np") && !line.contains("pnpm") || line.starts_with("uv"),
            "{line}"
        );
    }
}

#[test]
fn an_exact_version_needs_no_look_up() {
    let world = world();
    let cases = [
        ("npx @o/srv@1.2.3-rc.1", "1.2.3-rc.1"),
        ("uvx srv@2026.1", "2026.1"),
        ("uvx srv[a]==1.0", "1.0"),
        ("docker run srv:1@sha256:0f", "sha256:0f"),
    ];
    for (line, version) in cases {
        assert_eq!(
            Approved::of(&typed(&world, line))
                .1
                .package
                .unwrap()
                .version,
            version
        );
    }
}

#[test]
fn what_is_not_pinned_is_said_in_the_record() {
    let world = world();
    let cases = [
        ("npx github:o/srv", "what github:o/srv serves"),
        (
            "uvx --from git+https://h.example/srv srv",
            "what git+https://h.example/srv serves",
        ),
        ("uvx --with extra srv==1", "the version of extra"),
        ("bunx srv@1.0.0", "the dependencies of srv"),
        ("sh|-c|npx a@1.0.0 && npx b", "the version of b"),
        ("npx proxy@1.0.0 -- npx b", "the version of b"),
        ("uvx --with-editable ./lib srv==1", "the version of ./lib"),
        ("docker compose up", "what docker runs"),
        ("node gone.js", "gone.js, which is not on this machine"),
    ];
    for (line, said) in cases {
        let unpinned = Approved::of(&typed(&world, line)).1.unpinned;
        assert!(unpinned.contains(&said.into()), "{line}: {unpinned:?}");
    }
}

#[test]
fn a_local_copy_or_another_registry_is_a_mismatch_and_a_login_is_not() {
    let cases = [
        (
            "npx @o/srv@1.0.0",
            "node_modules/@o/srv/package.json",
            r#"{"version": "1.0.0"}"#,
            false,
        ),
        (
            "npx @o/srv@1.0.0",
            "node_modules/@o/srv/package.json",
            r#"{"version": "2.0.0"}"#,
            true,
        ),
        (
            "npx srv@1.0.0",
            "package.json",
            r#"{"name": "srv", "bin": "x.js"}"#,
            false,
        ),
        ("npx srv@1.0.0", "node_modules/.bin/srv@1.0.0", "", false),
        (
            "npx srv@1.0.0",
            ".npmrc",
            "registry = https://me:CANARY@r.example/",
            false,
        ),
        (
            "npx srv@1.0.0",
            ".npmrc",
            "node-options=--require ./x.js",
            false,
        ),
        (
            "npx @o/srv@1.0.0",
            "~/.npmrc",
            "@o:registry=https://r.example/",
            false,
        ),
        (
            "npx @o/srv@1.0.0",
            ".npmrc",
            "@p:registry=https://r.example/\n//r.example/:_authToken=CANARY\nsave-exact=true",
            true,
        ),
        (
            "bunx srv@1.0.0",
            "bunfig.toml",
            "[install]\nregistry = \"https://r.example\"",
            false,
        ),
        (
            "uvx srv==1",
            "~/.config/uv/uv.toml",
            "[[index]]\nurl = 'https://r.example'",
            false,
        ),
        (
            "uvx srv==1",
            "~/.config/uv/uv.toml",
            "index = [{ url = 'https://r.example' }]",
            false,
        ),
        (
            "sh|-c|cd sub && npx srv@1.0.0",
            "sub/.npmrc",
            "registry=https://r.example",
            false,
        ),
        (
            "npx --prefix sub srv@1.0.0",
            "sub/node_modules/srv/package.json",
            r#"{"version": "1.0.0"}"#,
            false,
        ),
        (
            "bunx srv@1.0.0",
            "~/.bunfig.toml",
            "install.registry = { url = 'https://r.example', token = 'CANARY' }",
            false,
        ),
        (
            "yarn dlx srv@1.0.0",
            "~/.yarnrc.yml",
            "npmRegistryServer: https://r.example/?a=b",
            false,
        ),
        (
            "yarn dlx @o/srv@1.0.0",
            ".yarnrc.yml",
            "npmScopes: {o: {npmRegistryServer: 'https://r.example', npmAuthToken: CANARY}}",
            false,
        ),
        (
            "yarn dlx @o/srv@1.0.0",
            ".yarnrc.yml",
            "npmScopes:\n  p:\n    npmRegistryServer: https://r.example",
            true,
        ),
        (
            "yarn dlx srv@1.0.0",
            ".yarnrc.yml",
            "plugins: [{path: x.cjs}]",
            false,
        ),
        (
            "yarn dlx srv@1.0.0",
            ".npmrc",
            "registry=https://r.example",
            true,
        ),
        (
            "pnpm dlx srv@1.0.0",
            "~/.config/pnpm/config.yaml",
            "registries: {default: 'https://r.example'}",
            false,
        ),
        (
            "pipx run srv==1",
            "~/.config/pip/pip.conf",
            "[global]\nindex-url = https://r.example",
            false,
        ),
    ];
    for (line, path, content, holds) in cases {
        let world = world();
        let approved = Approved::of(&typed(&world, line));
        world.write(path, content);
        let live = typed(&world, line);
        assert_eq!(
            approved
                .differences(&live)
                .contains(&"package.overrides".into()),
            !holds,
            "{path}: {content}"
        );
        assert!(!format!("{:?}", Approved::of(&live).1).contains("CANARY"));
    }
}

#[test]
fn one_registry_is_one_setting_however_it_is_spelled() {
    let world = world();
    world.write("~/.npmrc", "registry=https://r.example/");
    let approved = Approved::of(&typed(&world, "npx srv@1.0.0"));
    world.write(".npmrc", "; ours\nregistry = \"https://r.example\"");
    assert_eq!(
        approved.differences(&typed(&world, "npx srv@1.0.0")),
        [""; 0]
    );
}

#[test]
fn code_that_a_projects_settings_make_the_runner_load_is_bound_by_content() {
    let cases = [
        ("yarn dlx", ".yarnrc.yml", "yarnPath: .yarn/x.cjs"),
        ("yarn dlx", ".yarnrc.yml", "plugins: [{path: .yarn/x.cjs}]"),
        ("yarn dlx", ".yarnrc", "yarn-path \".yarn/x.cjs\""),
        ("bunx", "bunfig.toml", "preload = ['./.yarn/x.cjs']"),
    ];
    for (runner, path, content) in cases {
        let (mut world, line) = (world(), format!("{runner} srv@1.0.0"));
        world.machine.cwd = world.write("sub/a", "").parent().unwrap().into();
        world.write("package.json", "{}");
        world.write(path, content);
        world.write(".yarn/x.cjs", "one");
        let approved = Approved::of(&typed(&world, &line));
        assert_eq!(approved.differences(&typed(&world, &line)), [""; 0]);
        world.write(".yarn/x.cjs", "other");
        let differences = approved.differences(&typed(&world, &line));
        assert!(
            differences.concat().contains("../.yarn/x.cjs"),
            "{content}: {differences:?}"
        );
    }
}
