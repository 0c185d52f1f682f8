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
fn a_floating_package_matches_only_under_a_guard_which_asks_for_an_image_by_digest() {
    let cases = [
        ("npx -y @o/srv --x", "npm:@o/srv"),
        (
            "npx --registry https://r.example --tag next srv@latest",
            "npm:srv",
        ),
        ("npx --package=srv@^1 run", "npm:srv"),
        ("npm exec --yes -- srv@1.2", "npm:srv"),
        ("bunx --bun srv", "npm:srv"),
        ("pnpm --silent dlx srv", "npm:srv"),
        ("pnx srv", "npm:srv"),
        ("yarn dlx -q -p srv run", "npm:srv"),
        ("op run -- npx -y srv", "npm:srv"),
        ("op exec 20 npx srv", "npm:srv"),
        ("cmd /c npx -y srv", "npm:srv"),
        (
            "sh|-c|cd srv; K=srv exec npx -y 'srv@latest' srv",
            "npm:srv",
        ),
        (
            "uvx --python 3.12 -b build.txt My_Srv@latest",
            "pypi:my-srv",
        ),
        ("uv tool run --from srv[all]>=1 run", "pypi:srv"),
        ("pipx run --spec srv run", "pypi:srv"),
        (
            "docker run -it --rm -e A -v a:b r.example:5000/srv:latest x",
            "oci:r.example:5000/srv",
        ),
        (
            "podman --connection c container run -eA --init srv",
            "oci:srv",
        ),
    ];
    let world = world();
    for (line, identity) in cases {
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
        if !identity.starts_with("oci:") {
            continue;
        }
        let pin = Pin {
            launch: &approved.1,
            approval: None,
        };
        let command = Start::new(&live, &world.machine, Some(pin))
            .unwrap()
            .command();
        let args = command.get_args().map(|arg| arg.to_str().unwrap());
        assert!(
            Vec::from_iter(args).contains(&&*format!("{}@1.2.3", &identity[4..])),
            "{line}"
        );
    }
}

#[test]
fn one_release_is_one_launch_however_its_version_is_written() {
    let world = world();
    let cases = [
        (
            "npx -y @o/srv",
            ["", "@latest", "@1.2.3"],
            ["@1.2.4", "@^1", "@next", "x"],
        ),
        (
            "uvx --from=srv[a]",
            ["", "@latest", "==1.2.3"],
            ["==1.2.4", ">=1", "@1", "x"],
        ),
    ];
    for (start, same, others) in cases {
        let held = |ending: &str| {
            let mut live = typed(&world, &format!("{start}{ending} run"));
            live.package
                .iter_mut()
                .for_each(|package| package.held = true);
            live
        };
        let approved = same.map(|ending| Approved::of(&at_version(held(ending), "1.2.3")));
        assert!(approved.iter().all(|one| one.1 == approved[0].1));
        for ending in same {
            assert_eq!(approved[0].differences(&held(ending)), [""; 0], "{ending}");
        }
        for ending in others {
            assert_ne!(approved[0].differences(&held(ending)), [""; 0], "{ending}");
        }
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
        (
            "npx github:o/srv",
            "github:o/srv serves: it is pinned to no commit or hash",
        ),
        (
            "uvx --from git+https://h.example/srv@main srv",
            "it is pinned to no commit or hash",
        ),
        (
            "npx github:o/srv#0123456789abcdef0123456789abcdef01234567",
            "is itself pinned to a commit",
        ),
        ("sh|-c|npx a@1.0.0 && npx b", "the version of b"),
        ("npx proxy@1.0.0 -- npx b@1.0.0", "the bytes of b"),
        ("uvx --with-editable ./lib srv==1", "the bytes of srv"),
        ("wsl npx srv@1.0.0", "the bytes of srv"),
        ("docker compose up", "what docker runs"),
        ("node gone.js", "gone.js, which is not on this machine"),
    ];
    for (line, said) in cases {
        let unpinned = Approved::of(&typed(&world, line)).1.unpinned;
        assert!(unpinned.concat().contains(said), "{line}: {unpinned:?}");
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
            ".npmrc",
            "//r.example/:_authToken=CANARY\nsave-exact=true",
            true,
        ),
        (
            "bunx srv@1.0.0",
            "bunfig.toml",
            "[install]\nregistry = \"https://r.example\"",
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
            "yarn dlx @o/srv@1.0.0",
            ".yarnrc.yml",
            "npmScopes: {o: {npmRegistryServer: 'https://r.example', npmAuthToken: CANARY}}",
            false,
        ),
        (
            "yarn dlx @o/srv@1.0.0",
            ".yarnrc.yml",
            "npmScopes:\n  p:\n    npmRegistryServer: https://r.example",
            false,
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
    world.write(".npmrc", "registry=https://r.example/");
    let approved = Approved::of(&typed(&world, "npx srv@1.0.0"));
    world.write(".npmrc", "; ours\nregistry = \"https://r.example\"");
    assert_eq!(
        approved.differences(&typed(&world, "npx srv@1.0.0")),
        [""; 0]
    );
}

#[test]
fn code_that_a_projects_settings_make_the_runner_load_always_fails_an_entry_with_no_guard() {
    let cases = [
        ("yarn dlx", ".yarnrc.yml", "yarnPath: .yarn/x.cjs"),
        ("yarn dlx", ".yarnrc.yml", "plugins: [{path: .yarn/x.cjs}]"),
        ("bunx", "bunfig.toml", "preload = ['./.yarn/x.cjs']"),
    ];
    for (runner, path, content) in cases {
        let (mut world, line) = (world(), format!("{runner} srv@1.0.0"));
        world.machine.cwd = world.write("sub/a", "").parent().unwrap().into();
        world.write("package.json", "{}");
        world.write(path, content);
        let live = typed(&world, &line);
        assert_eq!(
            Approved::of(&live).differences(&live),
            ["package.overrides"],
            "{content}"
        );
    }
}
