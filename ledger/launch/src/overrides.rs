//! The settings and local copies that would make a runner take a package from somewhere else.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use consent_verdict::subject::launch::redact;
use serde_json::Value;

use super::{
    Os, imports, listed,
    package::{Request, Runner},
    paths,
    start::Site,
};
use crate::document;

/// What a project's `.npmrc` can set to run other code than the registry's.
const NPM_PROJECT_KEYS: &str = "node-options script-shell shell call package cache prefix \
    userconfig globalconfig git proxy https-proxy ca cafile strict-ssl tag onload-script";
/// How npm, Bun, Yarn and pnpm name the registry, and that of the scope `*`.
const REGISTRY_KEYS: &str =
    "registry install.registry install.registry.url npmregistryserver registries.default";
const SCOPE_KEYS: &str = "*:registry install.scopes.* install.scopes.*.url \
    npmscopes.*.npmregistryserver registries.*";
/// What makes Bun or Yarn load a project's code.
const LOADER_KEYS: &str = "preload yarnpath yarn-path plugins plugins.path";
const INDEX_KEYS: &str = "index-url extra-index-url find-links url";

/// A copy of a package on this disk, which its runner would prefer.
pub(super) struct Copy {
    /// From the working directory.
    pub path: PathBuf,
    pub version: Option<String>,
}

/// The settings that apply to `request`, run in the folder `from`, as sorted `key=value` lines.
pub(super) fn settings(request: &Request, site: &Site<'_>, from: &Path) -> Vec<String> {
    let line =
        |(key, value): (String, String)| format!("{key}={}", redact(value.trim_end_matches('/')));
    let lines = BTreeSet::from_iter(in_force(request, site, from).into_iter().map(line));
    lines.into_iter().collect()
}

/// The files that a project's settings make the runner load, from the working directory.
pub(super) fn loaded(request: &Request, site: &Site<'_>, from: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for (file, _) in files(request.runner, site, from)
        .into_iter()
        .filter(|(_, is_projects)| *is_projects)
    {
        let named = read(&file)
            .into_iter()
            .filter(|(key, _)| listed(LOADER_KEYS, key));
        found.extend(named.map(|(_, value)| {
            let full = paths::clean(&file.with_file_name(value));
            let mut above = site.folder.ancestors().enumerate();
            let relative = above.find_map(|(depth, up)| {
                Some(Path::new(&"../".repeat(depth)).join(full.strip_prefix(up).ok()?))
            });
            relative.unwrap_or(full)
        }));
    }
    found
}

/// The registry that a runner other than npm would take `request` from, if its settings name one.
pub(super) fn registry(request: &Request, site: &Site<'_>) -> Option<String> {
    matches!(request.runner, Runner::Bunx | Runner::Pnpm | Runner::Yarn).then_some(())?;
    let mut found = in_force(request, site, Path::new(""));
    found.retain(|(key, value)| key.ends_with("registry") && !value.contains('$'));
    found.sort_by_key(|(key, _)| !key.starts_with('@'));
    found.into_iter().next().map(|(_, value)| value)
}

/// The settings that count, under npm's names where it has them, those that win first.
fn in_force(request: &Request, site: &Site<'_>, from: &Path) -> Vec<(String, String)> {
    let scope = request.name.split_once('/').map(|(scope, _)| plain(scope));
    let mut found = Vec::new();
    for (file, is_projects) in files(request.runner, site, from) {
        let counts = |(key, value): (String, String)| {
            Some((meaning(&file, &key, scope.as_deref(), is_projects)?, value))
        };
        found.extend(read(&file).into_iter().filter_map(counts));
    }
    found
}

/// The files that `runner` reads, each with whether it is a project's.
fn files(runner: Runner, site: &Site<'_>, from: &Path) -> Vec<(PathBuf, bool)> {
    let machine = site.machine;
    let home = (site.declared("HOME").map(PathBuf::from))
        .or(machine.home.clone())
        .unwrap_or_default();
    let user = match machine.os {
        Os::Windows => machine.var("APPDATA").unwrap_or_default().into(),
        _ => (site.declared("XDG_CONFIG_HOME").map(PathBuf::from)).unwrap_or(home.join(".config")),
    };
    let (in_project, in_home, in_user, in_system) = match runner {
        Runner::Engine => ("", "", "", ""),
        Runner::Uvx => ("", "", "uv/uv.toml", "etc/uv/uv.toml"),
        Runner::Pipx => (
            "",
            ".pip/pip.conf",
            "pip/pip.conf pip/pip.ini",
            "etc/pip.conf",
        ),
        Runner::Npx => (".npmrc", ".npmrc", "", ""),
        Runner::Bunx => (
            "bunfig.toml .npmrc",
            ".bunfig.toml .npmrc",
            ".bunfig.toml",
            "",
        ),
        Runner::Pnpm => (
            "pnpm-workspace.yaml .npmrc",
            ".npmrc",
            "auth.ini rc config.yaml",
            "",
        ),
        Runner::Yarn => (".yarnrc.yml .yarnrc", ".yarnrc.yml", "", ""),
    };
    let user = match (runner, machine.os) {
        (Runner::Pnpm, Os::Linux) => user.join("pnpm"),
        (Runner::Pnpm, Os::Mac) => home.join("Library/Preferences/pnpm"),
        (Runner::Pnpm, Os::Windows) => home.join("AppData/Local/pnpm/config"),
        _ => user,
    };
    // A workspace's root has the say, so each package folder on the way up counts.
    let start = paths::clean(&site.folder.join(from));
    let counts = |folder: &&Path| {
        let is_package = || {
            ["package.json", "node_modules"]
                .iter()
                .any(|name| folder.join(name).exists())
        };
        !in_project.is_empty()
            && *folder != home
            && (*folder == start || runner == Runner::Yarn || is_package())
    };
    let projects = start
        .ancestors()
        .filter(counts)
        .map(|folder| (folder, in_project, true));
    let others = [
        (&*home, in_home, false),
        (&*user, in_user, false),
        (&*machine.system, in_system, false),
    ];
    let mut files = Vec::new();
    for (folder, names, is_projects) in projects.chain(others) {
        files.extend(
            names
                .split_whitespace()
                .map(|name| (folder.join(name), is_projects)),
        );
    }
    files
}

/// What the dotted `key` in `file` is recorded as, if it can change what runs for a package of `scope`.
fn meaning(file: &Path, key: &str, scope: Option<&str>, is_projects: bool) -> Option<String> {
    let last = key.rsplit('.').next().unwrap_or(key);
    let name = paths::text(file.file_name()?.as_ref());
    if name.starts_with("pip.") || name == "uv.toml" {
        return (listed(INDEX_KEYS, last) && !key.starts_with("pip.")).then(|| last.into());
    }
    let scoped = scope.filter(|scope| {
        let bare = key.replace('@', "");
        listed(
            &SCOPE_KEYS.replace('*', scope.trim_start_matches('@')),
            &bare,
        )
    });
    // npm expands variables in a key too, so such a key could be any.
    let is_hidden = key.contains("${") && !key.starts_with("//");
    let is_npms = name == ".npmrc" && (listed(NPM_PROJECT_KEYS, key) || is_hidden);
    match scoped {
        Some(scope) => Some(format!("{scope}:registry")),
        None if listed(REGISTRY_KEYS, key) => Some("registry".into()),
        None => (is_projects && (is_npms || listed(LOADER_KEYS, key))).then(|| key.into()),
    }
}

/// A key in lower case, with `-` for `_`, as the runners take either.
fn plain(key: &str) -> String {
    key.to_ascii_lowercase().replace('_', "-")
}

/// Each value in an INI, TOML or YAML file, by its dotted key.
fn read(file: &Path) -> Vec<(String, String)> {
    let Some(text) = imports::read(file) else {
        return Vec::new();
    };
    let bare = |text: &str| text.trim().trim_matches(['"', '\'']).trim().to_owned();
    let lines = || {
        let lines = text
            .split(['\n', '\r'])
            .filter(|line| !line.trim_start().starts_with(['#', ';']));
        let pairs = lines.filter_map(|line| {
            let spaced = line
                .trim()
                .split_once(' ')
                .filter(|_| file.ends_with(".yarnrc"));
            spaced.or(line.split_once('=')).or(line.split_once(": "))
        });
        Vec::from_iter(pairs.map(|(key, value)| (bare(key), bare(value))))
    };
    let values = document::values(file, &text)
        .unwrap_or_else(lines)
        .into_iter();
    values
        .map(|(key, value)| (plain(key.trim_end_matches("[]")), value))
        .collect()
}

/// The copy that would run in place of the registry's, if there is one.
pub(super) fn local_copy(request: &Request, site: &Site<'_>, from: &Path) -> Option<Copy> {
    let has = |path: &Path| site.folder.join(path).exists();
    if request.runner == Runner::Pipx {
        return Some(paths::clean(&from.join("__pypackages__")))
            .filter(|path| has(path))
            .map(|path| Copy {
                path,
                version: None,
            });
    }
    if !matches!(request.runner, Runner::Npx | Runner::Bunx) {
        return None;
    }
    let manifest = |folder: &Path| -> Option<Value> {
        serde_json::from_str(&imports::read(
            &site.folder.join(folder).join("package.json"),
        )?)
        .ok()
    };
    let field = |manifest: &Value, key: &str| manifest.get(key)?.as_str().map(str::to_owned);
    (0..site.folder.join(from).ancestors().count()).find_map(|depth| {
        let up = paths::clean(&from.join("../".repeat(depth)));
        let installed = up.join("node_modules").join(&request.name);
        let own = manifest(&up).filter(|own| {
            let offers = |bin: &Value| bin.get(&request.spec.text).is_some();
            own.get("bin").is_some_and(|bin| {
                offers(bin) || field(own, "name").as_ref() == Some(&request.name)
            })
        });
        let bin = up.join("node_modules/.bin").join(&request.spec.text);
        let has_modules = has(&up.join("node_modules"));
        let version = has_modules
            .then(|| field(&manifest(&installed)?, "version"))
            .flatten();
        let is_another_release = request.version.is_some() && request.version != version;
        match own {
            Some(own) => Some(Copy {
                path: up,
                version: field(&own, "version"),
            }),
            None if !has_modules => None,
            None if has(&installed) && !is_another_release => Some(Copy {
                path: installed,
                version,
            }),
            None => has(&bin).then_some(Copy {
                path: bin,
                version: None,
            }),
        }
    })
}
