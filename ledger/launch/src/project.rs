//! What a project has that its runner would use in place of the registry's package.
//!
//! A guard needs none of this, as it runs the locked bytes. It is for an entry with no guard, which
//! fails if the project has any of it unapproved, and for a review, which shows the registries.

use std::path::{Path, PathBuf};

use consent_ledger::files;
use consent_verdict::subject::launch::{LOCAL_COPY, LiveLaunch, NEVER_APPROVED, Unreadable};
use serde_json::Value;

use crate::{
    LaunchError, Machine, Site, disk, listed,
    package::{self, Request, Runner},
    paths,
    release::settings,
    shell, text,
};

/// What else a project's `.npmrc` can set to run other code than the registry's.
const NPM_KEYS: &str = "node-options script-shell shell call package cache prefix userconfig \
    globalconfig git proxy https-proxy ca cafile strict-ssl tag onload-script";
/// What makes Bun or Yarn load a project's code.
const LOADER_KEYS: &str = "preload yarnpath plugins plugins.path";

/// Notes the project's settings for the package of `live`, as its overrides.
///
/// With `copies`, also notes the project's own copy of the package or of `node`. A launch that
/// names nothing but the package then means that copy, whose code is bound.
pub fn inspect(live: &mut LiveLaunch, machine: &Machine, copies: bool) -> Result<(), LaunchError> {
    let request = package::first(&shell::words_of(live));
    let site = Site::new(live, machine);
    let (Some(request), Some(package)) = (request, &mut live.package) else {
        return Ok(());
    };
    let from = Path::new(&package.folder);
    let start = paths::clean(&site.folder.join(from));
    let mut found = Vec::from_iter(
        settings::of_project(request.runner, &site, &start)
            .into_iter()
            .filter_map(override_of),
    );
    if copies && matches!(request.runner, Runner::Npx | Runner::Bunx) {
        let above = Vec::from_iter(
            (0..start.ancestors().count())
                .map(|depth| paths::clean(&from.join("../".repeat(depth)))),
        );
        let has_modules = |up: &&PathBuf| site.folder.join(up).join("node_modules").is_dir();
        for up in above.iter().filter(has_modules) {
            let node = up.join("node_modules/.bin/node");
            if site.program_at(site.folder.join(&node)).is_some() {
                found.push(format!("{NEVER_APPROVED}{}", text(&node)));
            }
        }
        let copy = above.iter().find_map(|up| copy_in(up, &request, &site));
        if let Some((path, version)) = copy {
            let full = site.folder.join(&path);
            let path = if full.is_dir() {
                paths::root_name(&path)
            } else {
                text(&path)
            };
            if request.spec.text == request.name {
                let digest = disk::digest(&full, full.is_dir()).map_err(|error| Unreadable {
                    path: path.clone(),
                    cause: error.to_string(),
                })?;
                found.push(format!("{LOCAL_COPY}{path}"));
                live.files.insert(path, digest);
                live.unpinned
                    .push(format!("the dependencies of {}", request.name));
                package.version = version.or(Some("local".into()));
            } else {
                found.push(format!("{NEVER_APPROVED}copy at {path}"));
            }
        }
    }
    // The nearest file has the say on a registry.
    let mut seen = std::collections::BTreeSet::new();
    found.retain(|line| seen.insert(line.split('=').next().unwrap_or(line).to_owned()));
    found.sort();
    package.overrides = found;
    Ok(())
}

/// Makes `live` what a guard would see of it, for which nothing in the project displaces the package.
pub fn as_guarded(live: &mut LiveLaunch) {
    let request = package::first(&shell::words_of(live));
    if let (Some(request), Some(package)) = (request, &mut live.package) {
        for copy in package.overrides.drain(..) {
            if let Some(path) = copy.strip_prefix(LOCAL_COPY) {
                live.files.remove(path);
            }
        }
        (package.version, package.held) = (request.version, true);
    }
}

fn override_of((key, value): settings::Setting) -> Option<String> {
    let plain = key.to_ascii_lowercase().replace('_', "-");
    // npm expands variables in a key too, so such a key could be any.
    let is_hidden = key.contains("${") && !key.starts_with("//");
    match settings::registry_key(&key) {
        Some(key) => Some(settings::shown(&(key, value))),
        None if listed(LOADER_KEYS, &plain) => Some(format!(
            "{NEVER_APPROVED}{}",
            settings::shown(&(plain, value))
        )),
        None => (listed(NPM_KEYS, &plain) || is_hidden).then(|| settings::shown(&(plain, value))),
    }
}

/// The copy in the folder `up` that npx would prefer to the registry's, and its version.
fn copy_in(up: &Path, request: &Request, site: &Site<'_>) -> Option<(PathBuf, Option<String>)> {
    let manifest = |folder: &Path| -> Option<Value> {
        serde_json::from_str(
            &files::read_text(&site.folder.join(folder).join("package.json")).ok()?,
        )
        .ok()
    };
    let field = |manifest: &Value, key: &str| manifest.get(key)?.as_str().map(str::to_owned);
    let is_named = |manifest: &Value| field(manifest, "name").as_ref() == Some(&request.name);
    let offers = |own: &Value| {
        own.get("bin")
            .is_some_and(|bin| bin.get(&request.spec.text).is_some() || is_named(own))
    };
    if let Some(own) = manifest(up).filter(offers) {
        return Some((up.into(), field(&own, "version")));
    }
    let modules = up.join("node_modules");
    let names = |folder: &Path| {
        let entries = site
            .folder
            .join(folder)
            .read_dir()
            .into_iter()
            .flatten()
            .flatten();
        Vec::from_iter(entries.map(|entry| folder.join(entry.file_name())))
    };
    // npm knows a package by the name in its manifest, whatever its folder is called.
    let usual = modules.join(&request.name);
    let all = names(&modules).into_iter().flat_map(|path| {
        match paths::file_name(&text(&path)).starts_with('@') {
            true => names(&path),
            false => vec![path],
        }
    });
    let installed = [usual.clone()].into_iter().chain(all).find_map(|folder| {
        let found = manifest(&folder).filter(|found| folder == usual || is_named(found))?;
        let version = field(&found, "version");
        (request.version.is_none() || request.version == version).then_some((folder, version))
    });
    let bin = modules.join(".bin").join(&request.spec.text);
    installed.or(site.folder.join(&bin).exists().then_some((bin, None)))
}
