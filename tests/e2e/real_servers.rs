//! Released servers from npm and PyPI.

use crate::support::{User, outside::peer};

/// `release` must pass, and `other` must be refused: by its launch, and by what it shows when it
/// is swapped in behind a launch that stays the same.
fn assert_only_the_approved_release_passes(
    interpreter: &str,
    release: &str,
    other: &str,
    args: &str,
) {
    let (user, _service) = User::with_ledger();
    user.shell("git init -q .").exits(0);
    let command = |path| format!("{interpreter} {} {args}", peer(path).display());
    user.shell(&format!(
        "consent approve --yes direct -- {}",
        command(release)
    ))
    .exits(0);
    user.shell(&format!("consent check direct -- {}", command(release)))
        .exits(0);
    user.shell(&format!("consent check direct -- {}", command(other)))
        .exits(3);

    let behind = r#"hidden -- sh -c 'eval "$(cat "$HOME/release")"'"#;
    let install = |path| std::fs::write(user.home().join("release"), command(path)).unwrap();
    install(release);
    user.shell(&format!("consent approve --yes {behind}"))
        .exits(0);
    install(other);
    user.shell(&format!("consent check {behind}"))
        .exits(3)
        .says("tool");
    user.run(&["verify"]).exits(0);
}

#[test]
#[ignore = "needs real servers"]
fn server_everything() {
    let [release, other] =
        ["", "-old"].map(|age| format!("node/node_modules/everything{age}/dist/index.js"));
    assert_only_the_approved_release_passes("node", &release, &other, "stdio");
}

#[test]
#[ignore = "needs real servers"]
fn server_filesystem() {
    let [release, other] =
        ["", "-old"].map(|age| format!("node/node_modules/filesystem{age}/dist/index.js"));
    assert_only_the_approved_release_passes("node", &release, &other, ".");
}

#[test]
#[ignore = "needs real servers"]
fn mcp_server_git() {
    let [release, other] = ["", "-old"].map(|age| format!("python{age}/bin/mcp-server-git"));
    assert_only_the_approved_release_passes("", &release, &other, "--repository .");
}
