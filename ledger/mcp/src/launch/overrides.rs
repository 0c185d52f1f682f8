//! The settings and local copies that would make a runner take a package from somewhere else.

use std::path::{Path, PathBuf};

use consent_core::subject::launch::redact;
use serde_json::Value;

use super::{
    Os, imports, listed,
    package::{Request, Runner},
    start::Site,
};

/// What a project's `.npmrc` can set to run other code than the registry's.
const NPM_PROJECT_KEYS: &str = "node-options script-shell shell call package cache prefix \
    userconfig globalconfig git proxy https-proxy ca cafile strict-ssl tag onload-script";
const INDEX_KEYS: &str = "index-url extra-index-url find-links url";

/// A copy of a package on this disk, which its runner would prefer.
pub(super) struct Copy {
    /// From the working directory.
    pub path: PathBuf,
    pub version: Option<String>,
}

/// The settings that apply to `request`, as sorted `key=value` lines.
pub(super) fn settings(request: &Request, site: &Site<'_>) -> Vec<String> {
    let machine = site.machine;
    let home = site
        .declared("HOME")
        .map(PathBuf::from)
        .or(machine.home.clone())
        .unwrap_or_default();
    let user = match machine.os {
        Os::Windows => machine.var("APPDATA").unwrap_or_default().into(),
        _ => home.join(".config"),
    };
    let is_package = |folder: &&Path| {
        folder.join("package.json").exists() || folder.join("node_modules").exists()
    };
    // A workspace's root has the say, so each package folder on the way up counts.
    let project: Vec<&Path> = site
        .folder
        .ancestors()
        .filter(is_package)
        .chain([&*site.folder])
        .filter(|folder| *folder != home)
        .collect();
    let scope = request.name.split_once('/').map(|(scope, _)| scope);
    let is_registry =
        |key: &str| key == "registry" || key.strip_suffix(":registry") == scope && scope.is_some();
    let mut found = Vec::new();
    let mut read = |file: PathBuf, counts: &dyn Fn(&str) -> bool| {
        found.extend(lines(&file).into_iter().filter(|(key, _)| counts(key)));
    };
    match request.runner {
        Runner::Engine => {}
        Runner::Uvx => [user, machine.system.join("etc")]
            .iter()
            .for_each(|folder| {
                read(folder.join("uv/uv.toml"), &|key| listed(INDEX_KEYS, key));
            }),
        Runner::Pipx => {
            let files = [
                user.join("pip/pip.conf"),
                user.join("pip/pip.ini"),
                home.join(".pip/pip.conf"),
                machine.system.join("etc/pip.conf"),
            ];
            files
                .into_iter()
                .for_each(|file| read(file, &|key| listed(INDEX_KEYS, key)));
        }
        runner => {
            read(home.join(".npmrc"), &is_registry);
            for folder in project {
                read(folder.join(".npmrc"), &|key| {
                    is_registry(key) || listed(NPM_PROJECT_KEYS, key)
                });
                match runner {
                    Runner::Bunx => read(folder.join("bunfig.toml"), &|key| {
                        listed("registry preload", key)
                            || Some(key.trim_start_matches('@'))
                                == scope.map(|s| s.trim_start_matches('@'))
                    }),
                    Runner::Yarn => read(folder.join(".yarnrc.yml"), &|key| {
                        listed("npmregistryserver yarnpath", key)
                    }),
                    Runner::Pnpm => read(folder.join("pnpm-workspace.yaml"), &is_registry),
                    _ => {}
                }
            }
        }
    }
    let mut settings: Vec<String> = found
        .iter()
        .map(|(key, value)| format!("{key}={}", redact(value)))
        .collect();
    settings.sort();
    settings.dedup();
    settings
}

/// The `key = value` and `key: value` lines of an INI, TOML or YAML file.
fn lines(file: &Path) -> Vec<(String, String)> {
    let text = imports::read(file).unwrap_or_default();
    let bare = |text: &str| text.trim().trim_matches(['"', '\'']).trim().to_owned();
    let settings = text
        .split(['\n', '\r'])
        .filter_map(|line| line.split_once('=').or(line.split_once(": ")));
    let key = |key: &str| {
        bare(key)
            .trim_end_matches("[]")
            .to_ascii_lowercase()
            .replace('_', "-")
    };
    settings
        .map(|(name, value)| (key(name), bare(value)))
        .collect()
}

/// The copy that would run in place of the registry's, if there is one.
pub(super) fn local_copy(request: &Request, site: &Site<'_>) -> Option<Copy> {
    let has = |path: &Path| site.folder.join(path).exists();
    if request.runner == Runner::Pipx {
        return Some(PathBuf::from("__pypackages__"))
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
    (0..site.folder.ancestors().count()).find_map(|depth| {
        let up = PathBuf::from("../".repeat(depth));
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
