//! Targets that are entries in clients' configs.

use std::path::{Path, PathBuf};

use consent_configs::{self as config, Entry, Guard, Inventory, Level, Problem, Usage};
use consent_ledger::{Home, files};
use consent_proof::{
    ServerName,
    text::{clip, visible},
};
use consent_verdict::subject::launch::LiveLaunch;

use super::{Input, Local, Reach, Target, TargetArgs};
use crate::{
    exit::{Failure, Result},
    output::{command_line, note},
    slots,
};

/// The file that lists the projects which were reported or wrapped.
const PROJECTS: &str = "projects.json";

/// The clients that give a server a short list of the user's variables, and not all of them.
const WITHHOLDING: [&str; 5] = ["codex", "claude-desktop", "cline", "roo", "continue"];

/// The servers that some arguments name, and what could not be read among them.
#[derive(Default)]
pub struct Gathered {
    pub targets: Vec<Target>,
    /// Each entry or file that could not be read, by its name.
    pub faults: Vec<(ServerName, Problem)>,
}

impl Gathered {
    /// A gate that found nothing to look at must not pass.
    pub fn require_some(&self) -> Result<()> {
        if self.targets.is_empty() && self.faults.is_empty() {
            return Err(Failure::usage(
                "no config has a server to start here; name one: `NAME -- COMMAND...`, `--config FILE` or `NAME --snapshot FILE`",
            ));
        }
        Ok(())
    }
}

/// What a target's config entry adds to its launch.
pub struct Origin {
    pub client: &'static str,
    pub guard: Option<Guard>,
}

impl Local {
    /// The config `file`, or else every config that applies in this folder or, in a repository, below it.
    pub fn inventory(&self, file: Option<&Path>) -> Inventory {
        self.measured(match file {
            Some(file) => config::read(file, &self.machine),
            None => config::repository(&self.machine),
        })
    }

    /// Every config of this user and of all their projects.
    pub fn everywhere(&self) -> Inventory {
        self.measured(config::everywhere_and(&self.machine, &remembered()))
    }

    /// Whether the user's entry `name` runs the same program as `live`, with other values. Then `live`
    /// is a second server, such as a second database, and needs a name of its own.
    pub fn has_twin(&self, name: &ServerName, live: &LiveLaunch) -> bool {
        let is_twin =
            |it: &LiveLaunch| it.identity() == live.identity() && !it.values().eq(live.values());
        let mut entries = self.everywhere().entries.into_iter();
        entries.any(|entry| name_of(&entry) == *name && entry.launch.iter().any(is_twin))
    }

    /// Has [`Local::everywhere`] look in the projects of `inventory` from now on.
    pub fn remember_projects(inventory: &Inventory) -> Result<()> {
        let mut folders = remembered();
        let count = folders.len();
        for location in inventory.entries.iter().map(|entry| &entry.location) {
            if location.level == Level::Project && !folders.contains(&location.folder) {
                folders.push(location.folder.clone());
            }
        }
        if folders.len() > count {
            let path = Home::from_env()?.data.join(PROJECTS);
            let bytes = serde_json::to_vec(&folders).map_err(std::io::Error::from)?;
            files::replace(&path, &bytes).map_err(Failure::file(&path))?;
        }
        Ok(())
    }

    fn measured(&self, mut inventory: Inventory) -> Inventory {
        for entry in &mut inventory.entries {
            if let Ok(live) = &mut entry.launch {
                live.own.exported.is_withheld = WITHHOLDING.contains(&entry.location.client.id);
                slots::measure(live, &self.machine);
            }
        }
        inventory
    }

    /// `path` as short as it can be shown here.
    pub fn short(&self, path: &Path) -> PathBuf {
        let machine = &self.machine;
        let in_home = || Some(Path::new("~").join(path.strip_prefix(machine.home.as_ref()?).ok()?));
        match path.strip_prefix(&machine.cwd) {
            Ok(below) if machine.may_be_project(&machine.cwd) => below.into(),
            _ => in_home().unwrap_or(path.into()),
        }
    }
}

fn remembered() -> Vec<PathBuf> {
    let bytes = Home::from_env()
        .ok()
        .and_then(|home| std::fs::read(home.data.join(PROJECTS)).ok());
    bytes
        .and_then(|bytes| serde_json::from_slice(&bytes).ok())
        .unwrap_or_default()
}

/// The name under which `entry` is looked up first.
pub fn name_of(entry: &Entry) -> ServerName {
    to_name(
        entry
            .guard
            .as_ref()
            .map_or(&entry.label, |guard| &guard.name),
    )
}

/// Whether `entry` is the one that the user calls `name`.
pub fn is_named(entry: &Entry, name: &ServerName) -> bool {
    name_of(entry) == *name || to_name(&entry.label) == *name
}

/// `label` as a server's name. A name approves nothing, so a label that cannot be one is bent.
#[expect(clippy::expect_used, reason = "the last resort is a constant")]
fn to_name(label: &str) -> ServerName {
    let bent = || {
        clip(&visible(label), 45)
            .trim_start_matches(['-', ' '])
            .trim()
            .parse()
    };
    (label
        .parse()
        .or_else(|_| bent())
        .or_else(|_| "unnamed".parse()))
    .expect("a valid name")
}

impl TargetArgs {
    /// The named entry, or each that would be started, of `--config` or of all that apply here.
    pub(super) fn of_configs(&self, local: &Local) -> Result<Gathered> {
        let mut inventory = self.inventory(local);
        if !self.exclude.is_empty() {
            self.leave_out(&mut inventory, local)?;
        }
        self.of_inventory(inventory, local)
    }

    /// Drops the files below each `--exclude`. It is a flag because a pull request could add to a
    /// file of exclusions, and it spares whatever a client would load in the current folder.
    fn leave_out(&self, inventory: &mut Inventory, local: &Local) -> Result<()> {
        let machine = &local.machine;
        let (top, here) = (machine.real(&machine.cwd), config::discover(machine));
        let loaded = here.entries.iter().map(|entry| &entry.location.path);
        let loaded = Vec::from_iter(loaded.chain(here.problems.iter().map(|it| &it.file)));
        for given in &self.exclude {
            // A link is not followed, or a pull request could point it at other configs.
            let folder = top.join(given);
            let is_below =
                folder != top && folder.starts_with(&top) && !given.iter().any(|it| it == "..");
            if !is_below {
                let given = given.display();
                return Err(Failure::usage(format!(
                    "--exclude {given} is not below the current folder"
                )));
            }
            let stays = |file: &PathBuf| !file.starts_with(&folder) || loaded.contains(&file);
            inventory
                .entries
                .retain(|entry| stays(&entry.location.path));
            inventory.problems.retain(|problem| stays(&problem.file));
        }
        Ok(())
    }

    /// The same, among the entries of `inventory`.
    pub fn of_inventory(&self, inventory: Inventory, local: &Local) -> Result<Gathered> {
        let Inventory {
            mut entries,
            mut problems,
            ..
        } = inventory;
        match &self.name {
            Some(name) => {
                let labels = Vec::from_iter(entries.iter().map(|entry| name_of(entry).to_string()));
                entries.retain(|entry| is_named(entry, name));
                if entries.is_empty() && problems.is_empty() {
                    return Err(self.unknown(name, &labels));
                }
                // Several entries can share the name that their guards look up.
                if entries.iter().any(|entry| to_name(&entry.label) == *name) {
                    entries.retain(|entry| to_name(&entry.label) == *name);
                }
                if entries.iter().any(|entry| entry.usage == Usage::Active) {
                    entries.retain(|entry| entry.usage == Usage::Active);
                }
                if self.config.is_none() {
                    choose(&mut entries, name)?;
                }
            }
            None if self.project_only && self.config.is_none() => {
                let project = local.machine.project_of(&local.machine.cwd);
                problems.retain(|problem| problem.file.starts_with(&project));
                entries
                    .retain(|entry| entry.location.level == Level::Project && is_due(entry, local));
            }
            None => entries.retain(|entry| {
                self.guarded_elsewhere && entry.usage == Usage::Elsewhere && entry.guard.is_some()
                    || is_due(entry, local)
            }),
        }
        let mut gathered = Gathered::default();
        // A name that was found needs nothing of other clients' files.
        let matters =
            |_: &Problem| self.name.is_none() || self.config.is_some() || entries.is_empty();
        let file_name = |problem: &Problem| {
            to_name(
                &problem
                    .file
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy(),
            )
        };
        gathered.faults.extend(
            problems
                .into_iter()
                .filter(matters)
                .map(|problem| (file_name(&problem), problem)),
        );
        for entry in entries {
            let label = name_of(&entry);
            let Entry {
                location,
                launch,
                guard,
                ..
            } = entry;
            match launch {
                Err(problem) => gathered.faults.push((label, problem)),
                Ok(live) => gathered.targets.push(Target {
                    label,
                    source: Input::Launch(live.into()),
                    timeout: self.timeout,
                    words: vec![
                        "--config".into(),
                        self.config
                            .as_ref()
                            .unwrap_or(&location.path)
                            .display()
                            .to_string(),
                    ],
                    file: Some(
                        location
                            .path
                            .strip_prefix(&local.machine.cwd)
                            .unwrap_or(&location.path)
                            .into(),
                    ),
                    entry: Some(Origin {
                        client: location.client.name,
                        guard,
                    }),
                }),
            }
        }
        Ok(gathered)
    }

    fn inventory(&self, local: &Local) -> Inventory {
        if let Reach::HereAs(ids) = self.reach {
            return local.measured(config::discover_as(ids, &local.machine));
        }
        // A name means the entry that applies here, before any in a folder below.
        if self.config.is_none() && (self.reach == Reach::Here || self.name.is_some()) {
            let here = local.measured(config::discover(&local.machine));
            let has = |name| here.entries.iter().any(|entry| is_named(entry, name));
            if self.name.as_ref().is_none_or(has) {
                return here;
            }
        }
        local.inventory(self.config.as_deref())
    }

    fn unknown(&self, name: &ServerName, labels: &[String]) -> Failure {
        let others = if labels.is_empty() {
            "none".into()
        } else {
            clip(&labels.join(", "), 400).into_owned()
        };
        Failure::usage(match &self.config {
            Some(file) => format!("{} has no server {name}; it has {others}", file.display()),
            None => format!(
                "no config that applies here has a server {name}; `consent scan` lists those that \
                 there are. To name another: `NAME -- COMMAND...` or `NAME --snapshot FILE`"
            ),
        })
    }
}

/// Whether a command on a whole config takes `entry`. It says so when it does not.
///
/// What a user installed in their own client is their own affair, even if its launch cannot be
/// seen. In a project's file anyone could have put it there, so it needs an approval too.
fn is_due(entry: &Entry, local: &Local) -> bool {
    let why = match (entry.usage, entry.uncovered) {
        (Usage::Shadowed | Usage::Elsewhere, _) => return false,
        (Usage::Disabled, _) if entry.launch.is_ok() => "it is disabled",
        (_, Some(reason)) if entry.location.level != Level::Project => reason,
        _ => return true,
    };
    note!(
        "{} in {} is left out: {why}",
        name_of(entry),
        visible(&local.short(&entry.location.path).to_string_lossy())
    );
    false
}

/// Leaves the one entry that a bare name means, or lists the choices.
fn choose(entries: &mut Vec<Entry>, name: &ServerName) -> Result<()> {
    let is_same = |a: &LiveLaunch, b: &LiveLaunch| {
        a.values().eq(b.values())
            && (&a.files, &a.auto_approve, a.transport) == (&b.files, &b.auto_approve, b.transport)
    };
    entries.dedup_by(|a, b| matches!((&a.launch, &b.launch), (Ok(a), Ok(b)) if is_same(a, b)));
    if entries.len() < 2 {
        return Ok(());
    }
    let choices = entries.iter().map(|entry| {
        let words = [
            name.as_str(),
            "--config",
            &entry.location.path.to_string_lossy(),
        ]
        .map(String::from);
        format!(
            "\n  {}    ({})",
            command_line(words),
            entry.location.client.name
        )
    });
    Err(Failure::usage(format!(
        "several configs have a different {name}; name one of:{}",
        String::from_iter(choices)
    )))
}
