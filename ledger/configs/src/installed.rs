//! Finding a client's plugins, and the files in each that hold servers.
//!
//! A plugin counts as switched on unless its client's settings plainly say otherwise.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use consent_launch::{Machine, listed, text};

use super::{
    CLIENTS, Client, Level, Location, Problem,
    clients::{CLAUDE_CODE, CLAUDE_DESKTOP, CLAUDE_HOME, CLAUDE_PLUGINS, CODEX, COPILOT, GEMINI},
    lists::is_like,
    locate::{self, Role},
    plugin::Plugin,
    source::ParsedFile,
};
use crate::document::Node;

/// A marketplace's list of its plugins.
const CATALOGUE: &str = ".claude-plugin/marketplace.json";

/// Looks for plugins, and keeps what it could not read.
pub(super) struct Finder<'a> {
    pub machine: &'a Machine,
    /// The folder that the client works in.
    pub folder: &'a Path,
    pub problems: &'a mut Vec<Problem>,
    /// Each plugin that the project asks for is named, as it would be where none is installed.
    pub names_all: bool,
}

impl Finder<'_> {
    /// The files of each plugin that `client` has installed for use in this folder.
    pub fn installed(&mut self, client: &'static Client) -> Vec<Location> {
        let places = locate::existing(client, client.plugins, self.folder, self.machine);
        if places.is_empty() && client.id != CLAUDE_CODE {
            return Vec::new();
        }
        // A fault in one of these is reported when it is read as a config.
        let rows = if client.id == CODEX {
            client.files
        } else {
            client.settings
        };
        let mut settings = locate::existing(client, rows, self.folder, self.machine);
        // Codex reads a project's file only if the user trusts it.
        settings.retain(|file| client.id != CODEX || file.level != Level::Project);
        let settings = Vec::from_iter(
            settings
                .iter()
                .filter_map(|it| ParsedFile::read(&it.path).ok()),
        );
        let mut files = match client.id {
            CLAUDE_CODE => self.of_marketplaces(client, &settings),
            _ => Vec::new(),
        };
        for place in places {
            let path = &place.path;
            if path.is_dir() {
                let plugin = self.in_place(client, above_manifests(path), &settings);
                files.extend(self.files(&place, plugin, None));
            }
        }
        files
    }

    /// The files of the plugin at `root`, which no client has installed.
    pub fn loose(&mut self, root: &Path) -> Vec<Location> {
        let project = self.machine.project_of(self.folder);
        let is_shared = root.starts_with(&project) && self.machine.may_be_project(&project);
        let has = |pattern: &&str| !locate::matching(root, pattern).is_empty();
        let owners = CLIENTS
            .iter()
            .filter(|it| it.plugin_files.first().is_some_and(has));
        // Claude Code needs no manifest, and Copilot CLI takes one in several places.
        let others = CLIENTS
            .iter()
            .filter(|it| [CLAUDE_CODE, COPILOT].contains(&it.id));
        let mut files: Vec<Location> = Vec::new();
        for client in owners.chain(others) {
            let place = Location {
                path: root.into(),
                client,
                level: if is_shared {
                    Level::Project
                } else {
                    Level::User
                },
                folder: self.folder.into(),
                role: Role::Apart,
            };
            let mut plugin = self.in_place(client, root, &[]);
            plugin.obstacle = Some("it is in a plugin's source, which other people install");
            for file in self.files(&place, plugin, None) {
                if !files.iter().any(|known| known.path == file.path) {
                    files.push(file);
                }
            }
        }
        files
    }

    /// Claude Code's plugins from marketplaces, each known as `NAME@MARKETPLACE`: those that it lists
    /// as installed, and those that its settings switch on, which it fetches by itself.
    fn of_marketplaces(
        &mut self,
        client: &'static Client,
        settings: &[ParsedFile],
    ) -> Vec<Location> {
        let (machine, folder) = (self.machine, self.folder);
        let moved = locate::starts(CLAUDE_PLUGINS, machine).pop();
        let Some(home) = moved.or(locate::starts(CLAUDE_HOME, machine)
            .pop()
            .map(|it| it.join("plugins")))
        else {
            return Vec::new();
        };
        let [installed, known] = ["installed_plugins.json", "known_marketplaces.json"]
            .map(|name| self.read(&home.join(name)));
        let maps = settings
            .iter()
            .filter_map(|it| it.root.get("enabledPlugins"))
            .chain(installed.get("plugins"));
        let mut files = Vec::new();
        for id in BTreeSet::from_iter(maps.flat_map(Node::members).map(|it| &*it.key)) {
            let Some((name, market)) = id
                .rsplit_once('@')
                .filter(|(_, market)| !listed("skills-dir builtin inline", market))
            else {
                continue;
            };
            let switch = settings
                .iter()
                .find_map(|it| at(&it.root, "enabledPlugins", id));
            let is_switched_on = switch.is_some_and(|it| it.text() != Some("false"));
            let installs = at(&installed, "plugins", id)
                .into_iter()
                .flat_map(|it| it.elements().iter().chain([it]));
            let for_here = installs.filter(|it| {
                let project = it.text_at("projectPath");
                is_switched_on
                    || project.is_none_or(|it| folder.starts_with(machine.real(it.as_ref())))
            });
            let mut roots = Vec::from_iter(
                for_here.filter_map(|it| Some(home.join(it.text_at("installPath")?))),
            );
            if roots.is_empty() && !is_switched_on {
                continue;
            }

            // A marketplace that is a folder is used in place, whatever has been copied from it.
            let declared = settings.iter().filter_map(|it| {
                let project = it.path.parent()?.parent()?;
                Some((
                    at(&it.root, "extraKnownMarketplaces", market)?.get("source")?,
                    project,
                ))
            });
            let registered = known.member(market).and_then(|it| it.value.get("source"));
            let mut places = Vec::from_iter(
                declared
                    .clone()
                    .chain(registered.map(|it| (it, &*home)))
                    .filter_map(|(source, base)| {
                        let path = machine.real(&base.join(source.text_at("path")?));
                        match source.text_at("source")? {
                            "directory" => Some(path.join(CATALOGUE)),
                            "file" => Some(path),
                            _ => None,
                        }
                    }),
            );
            places.dedup();
            let mut found = Vec::from_iter(
                places
                    .iter()
                    .filter_map(|it| Some((self.root_in(it, name)?, it.clone()))),
            );
            let is_in_project = |root: &Path| {
                let project = machine.project_of(folder);
                root.starts_with(&project) && machine.may_be_project(&project)
            };
            let is_checked_in = found.iter().any(|(root, _)| is_in_project(root));
            if found.is_empty() {
                let catalogue = places
                    .pop()
                    .unwrap_or(home.join("marketplaces").join(market).join(CATALOGUE));
                found.extend(roots.drain(..).map(|root| (root, catalogue.clone())));
            }

            let place = |path: &Path, level| Location {
                path: path.into(),
                client,
                level,
                folder: folder.into(),
                role: Role::Apart,
            };
            let is_shared = |it: &&ParsedFile| {
                it.path.ends_with(".claude/settings.json")
                    && machine.may_be_project(it.path.ancestors().nth(2).unwrap_or(folder))
            };
            let asker = settings
                .iter()
                .filter(is_shared)
                .find(|it| at(&it.root, "enabledPlugins", id).is_some());
            if let Some(asker) = asker
                && is_switched_on
                && !is_checked_in
                && (found.is_empty() || self.names_all)
            {
                let sources = declared.filter(|(_, project)| {
                    asker.path.starts_with(project) && machine.may_be_project(project)
                });
                let origin = Vec::from_iter(
                    [id].into_iter()
                        .chain(sources.flat_map(|(source, _)| texts(source))),
                )
                .join(" ");
                let plugin = Plugin {
                    name: id.into(),
                    origin: Some(origin),
                    ..Plugin::new(&home, machine)
                };
                files.push(Location {
                    role: Role::Plugin(plugin.into()),
                    ..place(&asker.path, Level::Project)
                });
            }
            for (root, catalogue) in found {
                let mut plugin = Plugin::new(&root, machine);
                (plugin.name, plugin.is_off) = (name.into(), switch.is_some() && !is_switched_on);
                let data = id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
                plugin.set("CLAUDE_PLUGIN_DATA", &home.join("data").join(data));
                for source in settings.iter().rev() {
                    let options =
                        at(&source.root, "pluginConfigs", id).and_then(|it| it.get("options"));
                    set_options(&mut plugin, options);
                }
                let level = if is_in_project(&root) {
                    Level::Project
                } else {
                    Level::User
                };
                files.extend(self.files(
                    &place(&root, level),
                    plugin,
                    Some(catalogue).filter(|it| it.exists()),
                ));
            }
        }
        files
    }

    /// The folder of the plugin `name`, if the marketplace that has this `catalogue` holds it.
    fn root_in(&mut self, catalogue: &Path, name: &str) -> Option<PathBuf> {
        let (root, beside) = (self.read(catalogue), catalogue.parent()?);
        let top = above_manifests(beside);
        let mut plugins = root.get("plugins")?.elements().iter();
        let source = plugins
            .find(|it| it.text_at("name") == Some(name))?
            .text_at("source")?;
        let within = match root.text_at("metadata.pluginRoot") {
            Some(within) if !source.starts_with('.') => within,
            _ => "",
        };
        Some(self.machine.real(&top.join(within).join(source)))
    }

    /// The plugin in the folder `root`, with what its client keeps about it elsewhere.
    fn in_place(&mut self, client: &Client, root: &Path, settings: &[ParsedFile]) -> Plugin {
        let mut plugin = Plugin::new(root, self.machine);
        let name_above = |steps| {
            text(
                root.ancestors()
                    .nth(steps)
                    .and_then(Path::file_name)
                    .unwrap_or_default()
                    .as_ref(),
            )
        };
        let kept = |path: String| {
            ParsedFile::read(&root.parent()?.join(path))
                .ok()
                .map(|it| it.root)
        };
        match client.id {
            CLAUDE_CODE => {
                let id = format!("{}@skills-dir", plugin.name);
                let switch = settings
                    .iter()
                    .find_map(|it| at(&it.root, "enabledPlugins", &id)?.text());
                plugin.is_off = switch == Some("false");
            }
            CODEX => {
                let id = format!("{}@{}", name_above(1), name_above(2));
                let mut each = settings
                    .iter()
                    .filter_map(|it| at(&it.root, "plugins", &id));
                plugin.is_off = each.find_map(|it| it.text_at("enabled")) == Some("false");
            }
            GEMINI => {
                let install = kept(format!("{}/.gemini-extension-install.json", plugin.name));
                let link = install.filter(|it| it.text_at("type") == Some("link"));
                if let Some(source) = link.as_ref().and_then(|it| it.text_at("source")) {
                    plugin = Plugin::new(&root.join(source), self.machine);
                }
                let manifest = ParsedFile::read(&plugin.root.join("gemini-extension.json")).ok();
                let name = manifest.as_ref().and_then(|it| it.root.text_at("name"));
                let all = kept("extension-enablement.json".into()).unwrap_or_default();
                let own = name.and_then(|name| all.member(name));
                let here = text(self.folder).replace('\\', "/") + "/";
                let rules = own
                    .into_iter()
                    .flat_map(|it| it.value.texts_at("overrides"));
                let last = rules
                    .filter(|rule| is_like(rule.trim_start_matches('!'), &here))
                    .last();
                plugin.is_off = last.is_some_and(|rule| rule.starts_with('!'));
            }
            CLAUDE_DESKTOP => {
                if let Some(home) = &self.machine.home {
                    plugin.set("HOME", home);
                    for name in ["Desktop", "Documents", "Downloads"] {
                        plugin.set(&name.to_ascii_uppercase(), &home.join(name));
                    }
                }
                let own = kept(format!(
                    "../Claude Extensions Settings/{}.json",
                    plugin.name
                ));
                let own = own.unwrap_or_default();
                plugin.is_off = own.text_at("isEnabled") == Some("false");
                set_options(&mut plugin, own.get("userConfig"));
                plugin.obstacle =
                    Some("Claude Desktop starts an extension with a runtime of its own");
            }
            _ => {}
        }
        plugin
    }

    /// The usual files of `plugin`, its marketplace's `catalogue`, and the files that those name.
    fn files(
        &mut self,
        place: &Location,
        mut plugin: Plugin,
        catalogue: Option<PathBuf>,
    ) -> Vec<Location> {
        let patterns = place.client.plugin_files.iter();
        let usual = patterns.flat_map(|pattern| locate::matching(&plugin.root, pattern));
        let mut paths = Vec::from_iter(usual.chain(catalogue));
        let mut bundles = Vec::new();
        // A fault in one of these is reported when its entries are read.
        for source in Vec::from_iter(paths.iter().filter_map(|path| ParsedFile::read(path).ok())) {
            let in_catalogue = source
                .root
                .get("plugins")
                .into_iter()
                .flat_map(Node::elements);
            let name = plugin.name.clone();
            let own = in_catalogue.filter(|it| it.text_at("name") == Some(&name));
            for manifest in own.chain([&source.root]) {
                set_defaults(&mut plugin, manifest);
                if manifest
                    .get("settings")
                    .is_some_and(|it| !it.elements().is_empty())
                {
                    plugin.obstacle =
                        Some("its client hands it settings that a guard would not pass on");
                }
                let named = manifest.text_at("mcpServers").into_iter();
                for name in named.chain(manifest.texts_at("mcpServers")) {
                    if name.ends_with(".mcpb") || name.ends_with(".dxt") {
                        bundles.push(source.path.clone());
                    } else if source.path.extension().is_some_and(|it| it == "json") {
                        paths.push(self.machine.real(&plugin.root.join(name)));
                    }
                }
            }
        }
        let mut files = Vec::new();
        let mut add = |path, plugin: &Arc<Plugin>| {
            let role = Role::Plugin(plugin.clone());
            files.push(Location {
                path,
                role,
                ..place.clone()
            });
        };
        let unpacked = locate::matching(&plugin.root, ".mcpb-cache/*/manifest.json");
        if let Some(manifest) = bundles.get(unpacked.len()) {
            let cause =
                "its bundle has not been unpacked, so its server is unknown; start the client once";
            self.problems.push(Problem::new(manifest, None, cause));
        }
        for manifest in unpacked {
            let mut bundle = plugin.clone();
            bundle.set("__dirname", manifest.parent().unwrap_or(&manifest));
            bundle.obstacle = Some("its client unpacks it from a bundle");
            add(manifest, &Arc::new(bundle));
        }
        let plugin = Arc::new(plugin);
        paths.into_iter().for_each(|path| add(path, &plugin));
        files
    }

    /// What `path` holds; nothing if there is no such file.
    fn read(&mut self, path: &Path) -> Node {
        match path.exists().then(|| ParsedFile::read(path)) {
            Some(Ok(source)) => return source.root,
            Some(Err(problem)) => self.problems.push(problem),
            None => {}
        }
        Node::default()
    }
}

/// Each text in `node`, at any depth.
fn texts(node: &Node) -> Vec<&str> {
    let inner = node
        .members()
        .iter()
        .map(|it| &it.value)
        .chain(node.elements());
    node.text()
        .into_iter()
        .chain(inner.flat_map(texts))
        .collect()
}

/// The value of `key`, which may hold dots, in the map at `path`.
fn at<'n>(root: &'n Node, path: &str, key: &str) -> Option<&'n Node> {
    Some(&root.get(path)?.member(key)?.value)
}

fn set_options(plugin: &mut Plugin, options: Option<&Node>) {
    for option in options.map_or(&[][..], Node::members) {
        plugin.set_option(&option.key, &option.value);
    }
}

/// Gives each option that the user has not set its default in `manifest`.
fn set_defaults(plugin: &mut Plugin, manifest: &Node) {
    let options = manifest.get("user_config").or(manifest.get("userConfig"));
    for option in options.map_or(&[][..], Node::members) {
        let is_set = plugin
            .values
            .contains_key(&format!("user_config.{}", option.key));
        if let (Some(default), false) = (option.value.get("default"), is_set) {
            plugin.set_option(&option.key, default);
        }
    }
}

/// `folder`, or its parent if it only holds a plugin's manifests.
fn above_manifests(folder: &Path) -> &Path {
    match folder.parent() {
        Some(parent) if folder.ends_with(".claude-plugin") => parent,
        _ => folder,
    }
}
