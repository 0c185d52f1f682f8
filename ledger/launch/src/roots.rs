//! Choosing the roots that a new approval binds. This runs only when a launch is recorded: the
//! approved list is signed, and any edit that would change it also changes a digest.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::{
    Machine,
    disk::{self, Disk, LOCKFILES, MANIFESTS},
    imports, paths, text,
};

/// Each script's nearest package and its lockfile, the packages that it links to in a workspace,
/// and every file that their code imports from elsewhere.
pub(super) fn propose(disk: &Disk) -> Vec<String> {
    let base = &disk.folder;
    let scripts: Vec<PathBuf> = disk
        .scripts
        .iter()
        .map(|script| followed(disk, script))
        .collect();
    let packages = scripts
        .iter()
        .filter_map(|script| nearest_package(&disk.machine, base, script.parent()?));
    let mut pending: Vec<PathBuf> = packages.chain(disk.folders.iter().cloned()).collect();
    let (mut roots, mut covered) = (BTreeSet::new(), BTreeSet::new());
    let mut to_read = scripts.clone();
    while let Some(root) = pending.pop() {
        if !roots.insert(paths::root_name(&root)) {
            continue;
        }
        let sources = disk::sources(&base.join(&root)).unwrap_or_default();
        covered.extend(sources.iter().map(|name| paths::clean(&root.join(name))));
        let manifest = imports::read(&base.join(&root).join("package.json"));
        let manifest: Value = manifest
            .and_then(|text| serde_json::from_str(&text).ok())
            .unwrap_or_default();
        to_read.extend(
            manifest
                .get("main")
                .and_then(Value::as_str)
                .map(|main| paths::clean(&root.join(main))),
        );
        pending.extend(linked_packages(disk, &root, &manifest));
        let lockfile = upwards(&disk.machine, base, &root)
            .find_map(|folder| file_in(base, &folder, LOCKFILES));
        to_read.extend(lockfile);
    }
    let top = scripts
        .first()
        .and_then(|script| script.parent())
        .unwrap_or(Path::new(""));
    let mut loaded = BTreeSet::new();
    let mut to_read = Vec::from_iter(to_read.into_iter().map(|file| (file, top.to_owned())));
    while let Some((file, start)) = to_read.pop() {
        if !base.join(&file).is_file() || !loaded.insert(file.clone()) || is_lockfile(&file) {
            continue;
        }
        let is_python = imports::read(&base.join(&file))
            .is_some_and(|source| imports::is_python(&file, &source));
        for folder in BTreeSet::from([top, start.as_path()]) {
            for next in imports::of(base, &file, folder) {
                // A Python script that a wrapper starts finds its modules beside itself.
                let beside = next.parent().filter(|_| !is_python);
                let next_start = beside.unwrap_or(start.as_path()).to_owned();
                to_read.push((next, next_start));
            }
        }
    }
    let apart = loaded.difference(&covered).filter(|file| {
        !disk
            .scripts
            .iter()
            .any(|script| paths::clean(script) == **file)
    });
    roots.extend(apart.map(|file| text(file)));
    roots.into_iter().collect()
}

fn is_lockfile(file: &Path) -> bool {
    super::listed(LOCKFILES, paths::file_name(&text(file)))
}

/// Interpreters load from beside a link's target.
fn followed(disk: &Disk, script: &Path) -> PathBuf {
    match fs::read_link(disk.folder.join(script)) {
        Ok(target) => paths::clean(&script.parent().unwrap_or(script).join(target)),
        Err(_) => paths::clean(script),
    }
}

/// The nearest folder at or above `folder` that has a manifest. Paths are relative to `base`.
pub(super) fn nearest_package(machine: &Machine, base: &Path, folder: &Path) -> Option<PathBuf> {
    upwards(machine, base, folder).find(|folder| file_in(base, folder, MANIFESTS).is_some())
}

fn file_in(base: &Path, folder: &Path, names: &str) -> Option<PathBuf> {
    (names.split(' ').map(|name| folder.join(name))).find(|file| base.join(file).is_file())
}

/// `folder` and those above it, up to a checkout's root and short of the home.
fn upwards<'a>(
    machine: &'a Machine,
    base: &'a Path,
    folder: &Path,
) -> impl Iterator<Item = PathBuf> + 'a {
    let above = |folder: &PathBuf| {
        (!base.join(folder).join(".git").exists()).then(|| paths::clean(&folder.join("..")))
    };
    std::iter::successors(Some(paths::clean(folder)), above)
        .take_while(|folder| machine.may_be_project(&paths::clean(&base.join(folder))))
}

/// The dependencies of the package at `root` that are links to other source folders.
fn linked_packages(disk: &Disk, root: &Path, manifest: &Value) -> Vec<PathBuf> {
    let names = manifest
        .get("dependencies")
        .and_then(Value::as_object)
        .into_iter()
        .flat_map(|map| map.keys());
    let linked = names.filter_map(|name| {
        let mut copies =
            upwards(&disk.machine, &disk.folder, root).map(|up| up.join("node_modules").join(name));
        let target = followed(disk, &copies.find(|copy| disk.folder.join(copy).exists())?);
        (!target.iter().any(|part| part == "node_modules")).then_some(target)
    });
    linked.collect()
}
