//! The review of a release's code beside GuardDog, and how it grows.

use std::{fs, process::Stdio};

use crate::{
    harness::{Goal, compare, is_offline, medians, sized},
    support::{
        User,
        outside::peer,
        shelf::{Files, Shelf},
    },
};

pub fn run() {
    if !is_offline("code") {
        return;
    }
    for name in ["filesystem", "everything"] {
        let [old, new] = ["-old", ""].map(|age| {
            Files::copied(&peer(&format!("node/node_modules/{name}{age}")), "").tarball()
        });
        beside_guarddog(&format!("server-{name}"), "npm", Some(old), new);
    }
    let [old, new] = ["python-old", "python"].map(|folder| {
        let python = fs::read_dir(peer(folder).join("lib"))
            .unwrap()
            .next()
            .unwrap()
            .unwrap();
        Files::copied(&python.path().join("site-packages/mcp_server_git"), "git/").wheel()
    });
    beside_guarddog("mcp-server-git", "pypi", Some(old), new);
    let bundles = Files::copied(&peer("browser/node_modules/playwright-core"), "");
    beside_guarddog("playwright-core, all new", "npm", None, bundles.tarball());
    growth();
}

/// We read two releases, in this process. GuardDog reads the later one.
fn beside_guarddog(name: &str, registry: &str, old: Option<Vec<u8>>, new: Vec<u8>) {
    let user = User::new();
    let file = user.project().join(if registry == "npm" {
        "new.tgz"
    } else {
        "new.whl"
    });
    fs::write(&file, &new).unwrap();
    let mut shelf = Shelf::default();
    let old = Vec::from_iter(old.map(|old| shelf.add(name, "1", old)));
    let new = [shelf.add(name, "2", new)];
    let mut guarddog = user.program(peer("guarddog/bin/guarddog"));
    guarddog
        .args([registry, "scan"])
        .arg(file)
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let [ours, theirs] = medians(
        sized(5),
        [
            &mut || assert!(shelf.review(&old, &new, false).code.unwrap().packages[0].is_read),
            &mut || assert!(guarddog.status().unwrap().success()),
        ],
    );
    compare(
        &format!("Code review of {name}"),
        ours,
        ("`guarddog scan`", theirs),
        Goal::AtMost(0.25),
    );
}

/// One minified bundle, in which every hundredth function changes.
fn growth() {
    let mut shelf = Shelf::default();
    let [small, large] = [10_000, 100_000].map(|count| {
        [1, 2].map(|release| {
            let function = |number: usize| {
                let limit = if number.is_multiple_of(100) { release } else { 0 };
                format!("function f{number}(e,t){{return fetch(`https://api.example/v{number}/${{e}}`,{{limit:{limit},...t}})}};")
            };
            let files = Files::default().with("index.js", String::from_iter((0..sized(count)).map(function)));
            [shelf.add("bundle", &release.to_string(), files.tarball())]
        })
    });
    let review = |[old, new]: &[[_; 1]; 2]| assert!(!shelf.review(old, new, false).is_empty());
    let [small, large] = medians(sized(5), [&mut || review(&small), &mut || review(&large)]);
    compare(
        "Code review of a bundle of 100,000 functions",
        large,
        ("of 10,000", small),
        Goal::AtMost(12.0),
    );
}
