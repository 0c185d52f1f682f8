//! The settings files of the runners.
//!
//! npm and uv read their own. What the other runners keep elsewhere is put into npm's or uv's
//! words here, or a private package's name would be looked up in the public registry.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use consent_ledger::files;
use consent_verdict::subject::launch::redact;
use saphyr_parser::{Event, Parser};

use crate::{Os, Site, listed, package::Runner, paths};

/// One setting, by its dotted key.
pub(crate) type Setting = (String, String);

/// How npm, Bun, Yarn and pnpm name the registry.
const REGISTRY_KEYS: &str =
    "registry install.registry install.registry.url npmregistryserver registries.default";
/// The variables of Bun, Yarn and pnpm, each with the key that it stands for.
const VARIABLES: [(Runner, &str, &str); 7] = [
    (Runner::Bunx, "BUN_CONFIG_REGISTRY", "install.registry"),
    (Runner::Bunx, "BUN_CONFIG_TOKEN", "install.registry.token"),
    (
        Runner::Yarn,
        "YARN_NPM_REGISTRY_SERVER",
        "npmRegistryServer",
    ),
    (Runner::Yarn, "YARN_NPM_AUTH_TOKEN", "npmAuthToken"),
    (Runner::Pnpm, "PNPM_CONFIG_REGISTRY", "registry"),
    (Runner::Pipx, "PIP_INDEX_URL", "index-url"),
    (Runner::Pipx, "PIP_EXTRA_INDEX_URL", "extra-index-url"),
];

/// The settings of the project that a runner in the folder `start` reads, the nearest first.
pub(crate) fn of_project(runner: Runner, site: &Site<'_>, start: &Path) -> Vec<Setting> {
    let names = match runner {
        Runner::Npx => ".npmrc",
        Runner::Bunx => "bunfig.toml .npmrc",
        Runner::Pnpm => "pnpm-workspace.yaml .npmrc",
        Runner::Yarn => ".yarnrc.yml",
        Runner::Uvx | Runner::Pipx | Runner::Engine => return Vec::new(),
    };
    // A workspace's root has the say, so each package folder on the way up counts.
    let counts = |folder: &&Path| {
        let is_package =
            || folder.join("package.json").exists() || folder.join("node_modules").exists();
        Some(*folder) != site.machine.home.as_deref()
            && (*folder == start || runner == Runner::Yarn || is_package())
    };
    let folders = start.ancestors().filter(counts);
    let files = folders.flat_map(|folder| names.split(' ').map(|name| folder.join(name)));
    files.flat_map(|file| read(&file)).collect()
}

/// The user's settings for `runner` that npm or uv would not read itself, the strongest first.
pub(super) fn of_user(
    runner: Runner,
    site: &Site<'_>,
    variables: &BTreeMap<String, String>,
) -> Vec<Setting> {
    let machine = site.machine;
    let home = machine.home.clone().unwrap_or_default();
    let folder = |name: &str| variables.get(name).map(PathBuf::from);
    let config = folder("XDG_CONFIG_HOME").unwrap_or(home.join(".config"));
    let files = match runner {
        Runner::Npx | Runner::Uvx | Runner::Engine => Vec::new(),
        Runner::Bunx => vec![config.join(".bunfig.toml"), home.join(".bunfig.toml")],
        Runner::Yarn => vec![home.join(".yarnrc.yml")],
        Runner::Pnpm => {
            let own = match machine.os {
                Os::Linux => config.join("pnpm"),
                Os::Mac => home.join("Library/Preferences/pnpm"),
                Os::Windows => home.join("AppData/Local/pnpm/config"),
            };
            ["auth.ini", "config.yaml", "rc"]
                .map(|name| own.join(name))
                .into()
        }
        Runner::Pipx => (folder("PIP_CONFIG_FILE").into_iter())
            .chain(folder("APPDATA").map(|data| data.join("pip/pip.ini")))
            .chain([
                config.join("pip/pip.conf"),
                home.join("Library/Application Support/pip/pip.conf"),
                home.join(".pip/pip.conf"),
                machine.system.join("etc/pip.conf"),
            ])
            .collect(),
    };
    let set = VARIABLES.iter().filter(|(whose, ..)| *whose == runner);
    let set = set.filter_map(|(_, name, key)| {
        let (_, value) = variables
            .iter()
            .find(|(given, _)| given.eq_ignore_ascii_case(name))?;
        Some(((*key).into(), value.clone()))
    });
    set.chain(files.iter().flat_map(|file| read(file)))
        .collect()
}

/// `setting` as a launch records it.
pub(crate) fn shown((key, value): &Setting) -> String {
    format!("{key}={}", redact(value.trim_end_matches('/')))
}

/// npm's key for the registry that the dotted `key` sets, if it sets one.
pub(crate) fn registry_key(key: &str) -> Option<String> {
    let key = key.to_ascii_lowercase();
    if listed(REGISTRY_KEYS, &key) {
        return Some("registry".into());
    }
    let scope = match Vec::from_iter(key.split('.'))[..] {
        _ if key.starts_with('@') => key.strip_suffix(":registry")?,
        ["install", "scopes", scope]
        | ["install", "scopes", scope, "url"]
        | ["npmscopes", scope, "npmregistryserver"]
        | ["registries", scope] => scope,
        _ => return None,
    };
    Some(format!("@{}:registry", scope.trim_start_matches('@')))
}

/// The registries, tokens and minimum release age among `settings`, under npm's keys.
pub(super) fn in_npms_words(settings: &[Setting]) -> Vec<Setting> {
    let registry = |wanted: &str| {
        let is_wanted = |(key, _): &&Setting| registry_key(key).as_deref() == Some(wanted);
        settings.iter().find(is_wanted).map(|(_, url)| url.as_str())
    };
    let token_key = |url: &str| {
        let place = url.split_once("//").map_or(url, |(_, place)| place);
        format!("//{}/:_authToken", place.trim_end_matches('/'))
    };
    let days = |value: &str, in_a_day: f64| {
        let days = value.parse::<f64>().ok()? / in_a_day;
        Some(("min-release-age".into(), days.to_string()))
    };
    let translate = |(key, value): &Setting| -> Option<Setting> {
        // Bun writes `$NAME` for a variable.
        let value = match value.strip_prefix('$') {
            Some(name) if !name.starts_with('{') => format!("${{{name}}}"),
            _ => value.clone(),
        };
        let lower = key.to_ascii_lowercase();
        let owner = lower
            .strip_suffix(".token")
            .map(|owner| format!("{owner}.url"));
        let owner = owner.or(lower
            .strip_suffix("npmauthtoken")
            .map(|owner| format!("{owner}npmregistryserver")));
        match (registry_key(key), owner) {
            (Some(key), _) => Some((key, value)),
            _ if key.starts_with("//") => Some((key.clone(), value)),
            (_, Some(owner)) => {
                let url = match key.strip_prefix("npmRegistries.") {
                    Some(rest) => rest.strip_suffix(".npmAuthToken")?,
                    None => registry(&registry_key(&owner)?).unwrap_or("//registry.npmjs.org"),
                };
                Some((token_key(url), value))
            }
            _ if lower == "install.minimumreleaseage" => days(&value, 86_400.0),
            _ if listed(
                "minimumreleaseage minimum-release-age npmminimalagegate",
                &lower,
            ) =>
            {
                match value.strip_suffix('d') {
                    Some(value) => days(value, 1.0),
                    None => days(&value, 1440.0),
                }
            }
            _ => None,
        }
    };
    settings.iter().filter_map(translate).collect()
}

/// Each value in an INI, TOML or YAML file. The runner has the last word on a file that is broken.
pub(super) fn read(file: &Path) -> Vec<Setting> {
    let Some(Ok(text)) = file.is_file().then(|| files::read_text(file)) else {
        return Vec::new();
    };
    let parsed = match &*paths::extension(&paths::text(file)) {
        "toml" => toml_values(&text),
        "yml" | "yaml" => yaml_values(&text),
        _ => None,
    };
    parsed.unwrap_or_else(|| ini_values(&text))
}

fn ini_values(text: &str) -> Vec<Setting> {
    let bare = |text: &str| text.trim().trim_matches(['"', '\'']).trim().to_owned();
    let lines = text
        .split(['\n', '\r'])
        .filter(|line| !line.trim_start().starts_with(['#', ';']));
    let pairs = lines.filter_map(|line| line.split_once('=').or(line.split_once(": ")));
    // Within one file the last line wins.
    pairs
        .rev()
        .map(|(key, value)| (bare(key).replace("[]", ""), bare(value)))
        .collect()
}

fn toml_values(text: &str) -> Option<Vec<Setting>> {
    let mut pending = Vec::from_iter(text.parse::<toml::Table>().ok()?);
    let mut found = Vec::new();
    while let Some((key, value)) = pending.pop() {
        match value {
            toml::Value::Table(table) => {
                pending.extend(
                    table
                        .into_iter()
                        .map(|(name, value)| (format!("{key}.{name}"), value)),
                );
            }
            toml::Value::Array(all) => {
                pending.extend(all.into_iter().map(|one| (key.clone(), one)))
            }
            toml::Value::String(text) => found.push((key, text)),
            other => found.push((key, other.to_string())),
        }
    }
    Some(found)
}

fn yaml_values(text: &str) -> Option<Vec<Setting>> {
    /// A collection that has begun.
    enum Open {
        List,
        Map { key: Option<String> },
    }
    let (mut open, mut found) = (Vec::new(), Vec::new());
    for event in Parser::new_from_str(text) {
        match event.ok()?.0 {
            Event::MappingStart(..) => open.push(Open::Map { key: None }),
            Event::SequenceStart(..) => open.push(Open::List),
            event @ (Event::Scalar(..)
            | Event::Alias(_)
            | Event::MappingEnd
            | Event::SequenceEnd) => {
                let text = match event {
                    Event::Scalar(text, ..) => Some(text.into_owned()),
                    Event::Alias(_) => Some("*alias".into()),
                    _ => open.pop().and(None),
                };
                if let Some(Open::Map { key: key @ None }) = open.last_mut() {
                    *key = Some(text?);
                    continue;
                }
                let keys = open.iter().filter_map(|open| match open {
                    Open::Map { key } => key.as_deref(),
                    Open::List => None,
                });
                found.extend(text.map(|text| (Vec::from_iter(keys).join("."), text)));
                if let Some(Open::Map { key }) = open.last_mut() {
                    *key = None;
                }
            }
            _ => {}
        }
    }
    Some(found)
}
