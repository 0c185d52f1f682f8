//! Reading a client's files together, as it does.
//!
//! A search visits one folder or many, as each client in turn. One entry may so be met many times,
//! and is listed once: as it is where it is most in use. It is listed again only for a client that
//! makes another launch of it.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use consent_launch::{Machine, is_tracked, listed};
use rayon::prelude::*;

use super::{
    CLIENTS, Client, Entry, Inventory, Level, Location, Problem, Usage,
    clients::{CLAUDE_CODE, CODEX, CONTINUE, OPENCODE, OTHER},
    entry, expand, extras,
    installed::Finder,
    launch, listing,
    locate::{self, Role},
    plugin::Plugin,
    precedence::{self, Opened, Precedence},
    projects::projects,
    source::ParsedFile,
    written::Written,
};
use crate::document::{Fault, Node};

/// Every client's configs for this user and the current folder.
pub fn discover(machine: &Machine) -> Inventory {
    let mut search = Search::new(machine);
    search.visit(&machine.real(&machine.cwd));
    search.finish()
}

/// The same, of only the clients with these `ids`.
pub fn discover_as(ids: &'static [&'static str], machine: &Machine) -> Inventory {
    let mut search = Search::new(machine);
    search.only = Some(ids);
    search.visit(&machine.real(&machine.cwd));
    search.finish()
}

/// Every client's, and in a repository those of each folder below the current one.
pub fn repository(machine: &Machine) -> Inventory {
    let mut search = Search::new(machine);
    search.visit_repository();
    search.finish()
}

/// The same, and those of all the user's projects.
pub fn everywhere(machine: &Machine) -> Inventory {
    everywhere_and(machine, &[])
}

/// The same, with the projects `others`, which no client's history need name.
pub fn everywhere_and(machine: &Machine, others: &[std::path::PathBuf]) -> Inventory {
    let mut folders = projects(machine);
    folders.extend(others.iter().filter(|folder| folder.is_dir()).cloned());
    folders.sort();
    folders.dedup();
    let mut search = Search::new(machine);
    search.visit_repository();
    for folder in machine.home.iter().chain(&folders) {
        search.visit(folder);
    }
    search.finish()
}

/// The config file or the plugin's folder at `path`, of whichever client it is.
pub fn read(path: &Path, machine: &Machine) -> Inventory {
    let given = machine.cwd.join(path);
    let mut search = Search::new(machine);
    if given.is_dir() {
        search.add_loose_plugin(&machine.real(&given));
        if search.sources.is_empty()
            && locate::matching(&given, "skills|commands|agents|hooks").is_empty()
        {
            let cause = "it is a folder, and not a plugin's; name a config file";
            search
                .found
                .problems
                .push(Problem::new(&given, None, cause));
        }
        return search.finish();
    }
    let folder = machine.real(given.parent().unwrap_or(&given));
    let path = folder.join(given.file_name().unwrap_or_default());
    let Some(source) = search.source(&path) else {
        return search.finish();
    };
    let own = search.in_a_plugin(&path);
    if !own.is_empty() {
        search.add_apart(own, &[], None);
        return search.finish();
    }
    for location in Location::of(&path, &source.root, machine) {
        // Clients leave empty files behind, so one is a fault only when it was named.
        let fault = if source.text.trim().is_empty() {
            Some("it is empty")
        } else if *location.client == OTHER && source.root.member("mcpServers").is_none() {
            Some("it has no list of servers that is known here, such as `mcpServers`")
        } else {
            None
        };
        search
            .found
            .problems
            .extend(fault.map(|cause| Problem::new(&path, Some(1), cause)));
        search.add_named((location, source.clone()));
    }
    search.finish()
}

struct Search<'m> {
    machine: &'m Machine,
    /// The ids of the clients to search as, if not all.
    only: Option<&'static [&'static str]>,
    found: Inventory,
    /// Each file that has been opened, if it could be read.
    sources: HashMap<PathBuf, Option<Arc<ParsedFile>>>,
    /// How much in use each client has found each entry to be.
    met: HashMap<(Place, &'static str), u8>,
    /// Where in `found` each entry's readings are.
    readings: HashMap<Place, Vec<usize>>,
    /// The files of plugins, which are not also a project's.
    of_plugins: HashSet<PathBuf>,
}

/// An entry's file, byte and label.
type Place = (PathBuf, usize, String);

/// Whether what `file` lets a client call without asking is the user's own choice. Claude Code keeps
/// such answers in the project, in a file that it tells git to ignore.
fn is_personal((location, source): &Opened, machine: &Machine) -> bool {
    launch::is_own(location, machine)
        || location.path.ends_with(".claude/settings.local.json")
            && (source.root.texts_at("permissions.allow"))
                .any(|rule| rule.starts_with("mcp") || rule.ends_with('*'))
            && is_tracked(&location.path) == Some(false)
}

fn rank(usage: Usage) -> u8 {
    match usage {
        Usage::Elsewhere => 0,
        Usage::Shadowed | Usage::Disabled => 1,
        Usage::Active => 2,
    }
}

impl<'m> Search<'m> {
    fn new(machine: &'m Machine) -> Self {
        Self {
            machine,
            only: None,
            found: Inventory::default(),
            sources: HashMap::new(),
            met: HashMap::new(),
            readings: HashMap::new(),
            of_plugins: HashSet::new(),
        }
    }

    fn visit_repository(&mut self) {
        let (machine, top) = (self.machine, self.machine.real(&self.machine.cwd));
        self.visit(&top);
        let mut above = top.ancestors().take_while(|up| machine.may_be_project(up));
        if !above.any(|up| up.join(".git").exists()) {
            return;
        }
        for folder in locate::subfolders(&top) {
            if is_plugin(&folder) {
                self.add_loose_plugin(&folder);
            }
            self.visit(&folder);
        }
    }

    /// Adds all that each client would load if it worked in `folder`.
    fn visit(&mut self, folder: &Path) {
        let machine = self.machine;
        let only = self.only;
        for client in CLIENTS
            .iter()
            .filter(|it| only.is_none_or(|ids| ids.contains(&it.id)))
        {
            let existing = |rows| locate::existing(client, rows, folder, machine);
            let mut places = existing(client.files);
            places.retain(|place| !self.of_plugins.contains(&place.path));
            if client.id == CONTINUE {
                // Its older file counts only until the newer one is there.
                places.retain(|it| {
                    !it.path.ends_with("config.json") || !it.path.with_extension("yaml").exists()
                });
            }
            let files = self.open(places);
            let mut settings = self.open(existing(client.settings));
            settings.extend(self.open_inline(client, folder));
            self.note_beyond(files.iter().chain(&settings));
            self.add(&files, &settings, Some(folder), None);

            let mut apart = existing(client.apart);
            if client.id == CODEX {
                apart.extend(files.iter().flat_map(agent_files));
            }
            apart.iter_mut().for_each(|place| place.role = Role::Apart);
            let problems = &mut self.found.problems;
            apart.extend(
                Finder {
                    machine,
                    folder,
                    problems,
                    names_all: false,
                }
                .installed(client),
            );
            self.add_apart(apart, &settings, Some(folder));
        }
    }

    fn add_loose_plugin(&mut self, root: &Path) {
        let (machine, problems) = (self.machine, &mut self.found.problems);
        let folder = &machine.real(&machine.cwd);
        let files = Finder {
            machine,
            folder,
            problems,
            names_all: false,
        }
        .loose(root);
        self.add_apart(files, &[], None);
    }

    /// What naming `file` stands for if it is a plugin's: itself, or for a manifest, the whole plugin.
    fn in_a_plugin(&mut self, file: &Path) -> Vec<Location> {
        let machine = self.machine;
        let (folder, problems) = (&machine.real(&machine.cwd), &mut Vec::new());
        let mut finder = Finder {
            machine,
            folder,
            problems,
            names_all: true,
        };
        let mut files = Vec::from_iter(CLIENTS.iter().flat_map(|client| finder.installed(client)));
        let is_manifest = ["plugin.json", "manifest.json", "gemini-extension.json"];
        let is_manifest = is_manifest.iter().any(|name| file.ends_with(name));
        let mut above = file.ancestors().skip(1).take(2);
        // A checkout's own `.mcp.json` is its project's, even if the checkout is a plugin too.
        let root = above.find(|up| is_plugin(up) && (is_manifest || !up.join(".git").exists()));
        let root = if is_manifest {
            root.or(file.parent())
        } else {
            root
        };
        files.extend(root.into_iter().flat_map(|root| finder.loose(root)));
        let Some(own) = files.iter().find(|it| it.path == file).cloned() else {
            return Vec::new();
        };
        let root_of = |it: &Location| it.plugin().map(|plugin| plugin.root.clone());
        // A marketplace's catalogue, or a project's settings, can stand for several plugins.
        let is_wanted =
            |it: &Location| it.path == file || is_manifest && root_of(it) == root_of(&own);
        files.retain(|it| it.client == own.client && is_wanted(it));
        files
    }

    /// Adds the entries of one file. The client's others can add to one, switch it off, or approve its tools.
    fn add_named(&mut self, file: Opened) {
        let (machine, location) = (self.machine, &file.0);
        let existing = |rows| locate::existing(location.client, rows, &location.folder, machine);
        let mut places = existing(location.client.files);
        let position = places.iter().position(|other| other.path == location.path);
        let mut settings = existing(location.client.settings);
        let is_known = position.is_some() || matches!(location.role, Role::Apart);
        settings.retain(|other| is_known && other.path != location.path);
        let settings = self.open(settings);
        let lower = places.split_off(position.map_or(places.len(), |position| position + 1));
        let (path, mut files) = (location.path.clone(), vec![file]);
        files.extend(self.open(lower));
        self.note_beyond(files.iter().chain(&settings));
        self.add(&files, &settings, None, Some(&path));
    }

    fn add_apart(&mut self, files: Vec<Location>, settings: &[Opened], here: Option<&Path>) {
        let of_plugins = files.iter().filter(|file| file.plugin().is_some());
        self.of_plugins
            .extend(of_plugins.map(|file| file.path.clone()));
        for file in self.open(files) {
            self.add(&[file], settings, here, None);
        }
    }

    fn source(&mut self, path: &Path) -> Option<Arc<ParsedFile>> {
        let known = self.sources.entry(path.into()).or_insert_with(|| {
            let read = ParsedFile::read(path).map_err(|problem| self.found.problems.push(problem));
            read.ok().map(Arc::new)
        });
        known.clone()
    }

    fn open(&mut self, locations: Vec<Location>) -> Vec<Opened> {
        let opened = locations.into_iter().filter_map(|location| {
            let source = self.source(&location.path)?;
            Some((location, source))
        });
        opened.collect()
    }

    /// The settings that `client` takes from variables. Servers are refused there, as no guard could be put in.
    fn open_inline(&mut self, client: &'static Client, folder: &Path) -> Vec<Opened> {
        let problems = &mut self.found.problems;
        let opened = client.inline.iter().filter_map(|(name, key)| {
            let text = self.machine.var(name).filter(|text| !text.is_empty())?;
            let text = key.map_or(text.into(), |key| format!("{{\"{key}\": {text}}}"));
            let source = ParsedFile::of_variable(name, text)
                .map_err(|problem| problems.push(problem))
                .ok()?;
            // A reference in a key could stand for any key.
            let servers = source.root.members().iter().find(|member| {
                (client.servers.contains(&&*member.key) || member.key.contains('{'))
                    && !member.value.members().is_empty()
            });
            let cause = "servers in a variable cannot be checked; move them to a config file";
            problems.extend(servers.map(|member| source.problem(Fault::new(member.at, cause))));
            let location = Location {
                path: source.path.clone(),
                client,
                level: Level::User,
                folder: folder.into(),
                role: Role::Config,
            };
            Some((location, Arc::new(source)))
        });
        opened.collect()
    }

    fn note_beyond<'o>(&mut self, files: impl Iterator<Item = &'o Opened>) {
        for (_, source) in files {
            let notes = extras::beyond(&source.root);
            let notes = notes.map(|(at, what)| source.problem(Fault::new(at, what)));
            self.found.beyond.extend(notes);
        }
    }

    /// Adds the entries of one client's `files`, which are in order of precedence, or of `only` one.
    /// With no folder to be `here`, the entries of every project count.
    fn add(
        &mut self,
        files: &[Opened],
        settings: &[Opened],
        here: Option<&Path>,
        only: Option<&Path>,
    ) {
        let machine = self.machine;
        let is_wanted = |location: &Location| only.is_none_or(|path| path == location.path);
        let mut listed = Vec::new();
        for file @ (location, source) in files {
            let (entries, mut faults) = listing::entries(location, &source.root);
            if location.client.id == OPENCODE {
                faults.extend(expand::reshaping(source, &location.folder));
            }
            if is_wanted(location) {
                let faults = faults.into_iter().map(|fault| source.problem(fault));
                self.found.problems.extend(faults);
                self.found.files.push(location.clone());
            }
            listed.extend(entries.into_iter().map(|written| (file, written)));
        }
        precedence::sort(&mut listed);
        let precedence = Precedence::new(files, settings, &listed, here, machine);
        let mut due = Vec::new();
        for entry @ (file @ (location, _), _) in &listed {
            let (written, usage) = precedence.settle(entry);
            if location.client.merges && is_only_a_switch(&written.node) {
                continue;
            }
            let place = (location.path.clone(), written.at, written.label.clone());
            let key = (place.clone(), location.client.id);
            if is_wanted(location) && self.met.get(&key) < Some(&rank(usage)) {
                self.met.insert(key, rank(usage));
                due.push((place, *file, written, usage));
            }
        }
        if due.is_empty() {
            return;
        }
        let (own, shared): (Vec<&Opened>, _) =
            (files.iter().chain(settings)).partition(|file| is_personal(file, machine));
        let [own, shared] =
            [own, shared].map(|files| Vec::from_iter(files.iter().map(|(_, it)| &it.root)));
        let is_shared = |((location, _), _): &&(&Opened, _)| !launch::is_own(location, machine);
        let shared_labels: HashSet<&str> = (listed.iter().filter(is_shared))
            .map(|(_, written): &(_, Written)| &*written.label)
            .collect();
        // Each entry's files are looked at, which takes most of the time.
        let entries = due
            .into_par_iter()
            .map(|(place, (location, source), written, usage)| {
                let mut guard = None;
                let launch = launch::of(location, &written, machine, &mut guard).map(|mut live| {
                    let server = match location.plugin() {
                        Some(plugin) if location.client.id == CLAUDE_CODE => {
                            format!("plugin_{}_{}", plugin.name, written.label)
                        }
                        _ => written.label.clone(),
                    };
                    let allowed =
                        |roots: &[&Node]| extras::auto_approved(location.client, &server, roots);
                    let mut imposed = allowed(&shared);
                    // A client that merges entries gives this one the keys of a project's.
                    let is_merged =
                        location.client.merges && shared_labels.contains(&*written.label);
                    if live.own.entry.is_none() || is_merged {
                        imposed.extend(live.auto_approve.iter().cloned());
                    }
                    live.auto_approve
                        .extend(allowed(&own).into_iter().chain(allowed(&shared)));
                    let chosen = live
                        .auto_approve
                        .iter()
                        .filter(|tool| !imposed.contains(tool));
                    live.own.always_allowed = chosen.cloned().collect();
                    live
                });
                let entry = Entry {
                    location: location.clone(),
                    line: source.line(written.at),
                    uncovered: entry::uncovered(&written.node, location.client),
                    launch: launch.map_err(|fault| source.problem(fault)),
                    label: written.label,
                    usage,
                    guard,
                };
                (place, entry)
            });
        for (place, entry) in Vec::from_par_iter(entries) {
            self.keep(place, entry);
        }
    }

    fn keep(&mut self, place: Place, entry: Entry) {
        let (readings, entries) = (
            self.readings.entry(place).or_default(),
            &mut self.found.entries,
        );
        let is_alike = |known: &Entry| match (&known.launch, &entry.launch) {
            _ if known.location.client == entry.location.client => true,
            (Ok(ours), Ok(theirs)) => ours.values().eq(theirs.values()),
            (ours, theirs) => ours.is_err() && theirs.is_err(),
        };
        let alike = readings
            .iter()
            .find(|at| entries.get(**at).is_some_and(is_alike));
        match alike.and_then(|at| entries.get_mut(*at)) {
            Some(known) if rank(known.usage) < rank(entry.usage) => *known = entry,
            Some(_) => {}
            None => {
                readings.push(entries.len());
                entries.push(entry);
            }
        }
    }

    /// Leaves each file and each note once, and refuses a file that holds servers where none were read.
    fn finish(self) -> Inventory {
        let Self {
            mut found, sources, ..
        } = self;
        // Of a file's readers, the first that found an entry in it stands for all.
        let mut readers = HashMap::new();
        for Entry { location, .. } in &found.entries {
            readers.entry(&location.path).or_insert(location);
        }
        let mut seen = HashSet::new();
        found.files.retain_mut(|file| {
            if !seen.insert(file.path.clone()) {
                return false;
            } else if let Some(reader) = readers.get(&file.path) {
                *file = (*reader).clone();
                return true;
            }
            if let Some(Some(source)) = sources.get(&file.path)
                && let Some(at) = listing::stray_server(file, &source.root)
                && !found
                    .problems
                    .iter()
                    .any(|problem| problem.file == file.path)
            {
                let list = file.client.servers.first().copied().unwrap_or_default();
                let cause = format!(
                    "this looks like a server, but {} reads none here; its list is `{list}`",
                    file.client.name
                );
                found.problems.push(source.problem(Fault::new(at, cause)));
            }
            matches!(file.role, Role::Config)
        });
        for notes in [&mut found.problems, &mut found.beyond] {
            let mut seen = HashSet::new();
            notes.retain(|note| seen.insert(note.to_string()));
        }
        found
    }
}

/// Whether an entry only switches a server that is in no file here, such as each user's own.
fn is_only_a_switch(entry: &Node) -> bool {
    let is_switch = |key: &str| {
        listed(
            "enabled disabled enabled_tools disabled_tools required",
            key,
        )
    };
    !entry.members().is_empty() && entry.members().iter().all(|it| is_switch(&it.key))
}

/// The files that Codex's `config` gives to its agents, wherever they are.
fn agent_files((location, source): &Opened) -> Vec<Location> {
    let agents = source
        .root
        .get("agents")
        .into_iter()
        .flat_map(Node::members);
    let named = agents.filter_map(|agent| agent.value.text_at("config_file"));
    let paths =
        named.filter_map(|name| dunce::canonicalize(location.path.parent()?.join(name)).ok());
    Vec::from_iter(paths.map(|path| Location {
        path,
        ..location.clone()
    }))
}

fn is_plugin(folder: &Path) -> bool {
    let marks = locate::matching(folder, Plugin::MARKS);
    marks
        .iter()
        .any(|mark| mark.is_file() || mark.join("plugin.json").exists())
}
