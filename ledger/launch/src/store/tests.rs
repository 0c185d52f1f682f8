//! Random trees and random changes to them.

use std::{fs, path::Path};

use super::{
    folder::{Condition, Release},
    inventory::Inventory,
};

const FILES: [&str; 5] = [
    "index.js",
    "lib/a.js",
    "lib/b/index.js",
    "data/words.txt",
    "package.json",
];
const DATA: [&str; 5] = [
    "memory.jsonl",
    "lib/memory.json",
    "data/db/CURRENT",
    ".env",
    "lib/a.log",
];
const CODE: [&str; 9] = [
    "new.js",
    "lib/a",
    "lib/b.json",
    "lib/b/package.json",
    "data/db/x.node",
    "data/x.PY",
    "node_modules/x.json",
    "../other/words.txt",
    "lib/a.js",
];

fn write(package: &Path, name: &str, content: &str) {
    let path = package.join(name);
    fs::create_dir_all(crate::paths::clean(&path).parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

#[test]
fn whatever_could_be_loaded_is_damage_and_whatever_else_was_written_survives_the_repair() {
    let mut random = fastrand::Rng::with_seed(14);
    for _ in 0..40 {
        let root = tempfile::tempdir().unwrap();
        let release = Release {
            folder: root.path().join("key"),
        };
        let package = release.tree().join("node_modules/srv");
        let install = || {
            let fill = |_: &Path| {
                FILES
                    .iter()
                    .for_each(|name| write(&package, name, "shipped"));
                Ok(())
            };
            release.install(fill).unwrap();
            release.take_earlier_data().unwrap();
        };
        install();
        let data = Vec::from_iter(DATA.into_iter().filter(|_| random.bool()));
        data.iter().for_each(|name| write(&package, name, "kept"));
        assert!(
            matches!(release.check().unwrap(), Condition::Sound),
            "{data:?}"
        );

        // The same length, so that only the times or the content can tell.
        let code = random.choice(CODE).unwrap();
        write(&package, code, "planted");
        assert!(
            matches!(release.check().unwrap(), Condition::Damaged(_)),
            "{code}"
        );
        if random.bool() {
            fs::remove_file(release.folder.join("inventory")).unwrap();
        }
        install();
        assert!(
            matches!(release.check().unwrap(), Condition::Sound),
            "{code}"
        );
        let read = |name: &str| fs::read_to_string(package.join(name)).unwrap_or_default();
        assert!(data.iter().all(|name| read(name) == "kept"), "{data:?}");
        assert_ne!(read(code), "planted");
    }
}

#[test]
fn no_part_of_an_inventory_is_taken_for_the_whole() {
    let root = tempfile::tempdir().unwrap();
    FILES.iter().for_each(|name| write(root.path(), name, ""));
    let bytes = Inventory::take(root.path()).unwrap().bytes();
    assert_eq!(Inventory::read(&bytes).unwrap().bytes(), bytes);
    assert!((0..bytes.len()).all(|length| Inventory::read(bytes.split_at(length).0).is_none()));
}
