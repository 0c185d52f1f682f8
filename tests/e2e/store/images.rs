//! What needs no real package manager: images, with a stand-in for Docker, and asking nobody.

use std::fs;

use serde_json::json;

use crate::{
    configs::mcp_json,
    support::{Run, User, weather},
    wrapped::lists_tools,
};

/// `consent ARGS...`, with the user's stand-ins first in `PATH`.
fn command(user: &User, args: &str) -> std::process::Command {
    let mut command = user.program("sh");
    command.args([
        "-c",
        &format!(
            "PATH={}/bin:$PATH exec consent {args}",
            user.root().display()
        ),
    ]);
    command
}

#[test]
fn an_image_is_held_to_the_approved_digest() {
    let (user, _service) = User::with_ledger();
    let script = r#"case $1 in
        pull) cp offered pulled ;;
        image) printf '[{"Id": "sha256:00", "RepoDigests": ["other@sha256:0f", "r.example/srv@%s"]}]' "$(cat pulled)"; test -e pulled ;;
        run) for image; do :; done; echo "$image" >started; exec consent lab srv.lab ;;
    esac"#;
    user.stand_in("docker", script);
    user.lab("srv", weather("Weather."));
    user.write("offered", "sha256:11");
    let line = "docker run -i --rm -e A=1 r.example/srv:latest";
    mcp_json(
        &user,
        json!({ "srv": { "command": "docker", "args": Vec::from_iter(line.split(' ').skip(1)) } }),
    );
    let run = |args: &str| Run::of(&mut command(&user, args));
    let started = || fs::read_to_string(user.project().join("started")).unwrap();

    run("approve --yes").exits(0);
    run("check").exits(3).says("floats");
    user.write("pulled", "sha256:22");
    run("wrap --yes").exits(0);
    run("check").exits(0);
    run("approve --yes").exits(0);
    assert!(lists_tools(&mut command(
        &user,
        &format!("guard srv -- {line}")
    )));
    assert_eq!(started(), "r.example/srv@sha256:11\n");

    let digest = run("digest srv").exits(0).stdout;
    run(&format!("approve srv --yes --expect {digest}")).exits(0);
    assert!(lists_tools(&mut command(
        &user,
        &format!("guard srv -- {line}")
    )));
    assert_eq!(started(), "r.example/srv@sha256:22\n");
}

#[test]
fn no_package_manager_is_asked_about_a_launch_that_is_not_approved() {
    let (user, _service) = User::with_ledger();
    for tool in ["npx", "npm"] {
        user.stand_in(
            tool,
            &format!(
                "touch {}/ran; echo 'no such package' >&2; exit 1",
                user.project().display()
            ),
        );
    }
    mcp_json(
        &user,
        json!({ "srv": { "command": "npx", "args": ["srv"] } }),
    );
    for (args, code) in [("scan", 0), ("check", 3), ("approve", 2)] {
        Run::of(&mut command(&user, args)).exits(code);
    }
    assert!(!user.project().join("ran").exists());
    Run::of(&mut command(&user, "approve --yes"))
        .exits(1)
        .says("could not get srv")
        .says("no such package");
}
