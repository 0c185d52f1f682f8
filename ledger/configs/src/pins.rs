//! The values with which this user fills slots, kept privately on this machine.
//!
//! Each server's identity has a folder. In it, each config entry that the user has confirmed has a
//! file of pins, one to a line, so that confirming a new value forgets the old one. A pin is a fast
//! hash, as the name of a remembered seal is.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use consent_launch::{Machine, text};
use consent_ledger::files;
use consent_proof::Digest;
use consent_verdict::subject::launch::{Configs, LiveLaunch, LiveValue, Position, Target, View};

use super::{Entry, Level, discover};

/// The first line of each file.
const FORMAT: &str = "consent pins 1";
/// The file in which a guard remembers the credentials that it last found free to rotate.
const ROTATED: &str = "rotated";

/// One user's pins.
#[derive(Clone, Debug)]
pub struct Pins {
    folder: PathBuf,
}

impl Pins {
    /// The pins in a user's private `data` folder.
    pub fn new(data: &Path) -> Self {
        let folder = data.join("pins");
        Self { folder }
    }

    /// Adds to `live` what its slots are judged by: its pins, and where its paths lead.
    pub fn measure(&self, live: &mut LiveLaunch, machine: &Machine) {
        let project = live.places.project.as_deref().map(Path::new);
        let is_checkout = |root: &&Path| machine.may_be_project(root) && root.join(".git").exists();
        live.own.project = project.filter(is_checkout).map(text);
        for path in live.personal_paths() {
            let target = live
                .absolute(&path)
                .and_then(|it| target(Path::new(&it), machine));
            live.own.targets.extend(target.map(|target| (path, target)));
        }
        // A pin that cannot be read confirms nothing, which fails closed.
        let kept = fs::read_dir(self.of(live)).into_iter().flatten().flatten();
        for content in kept.filter_map(|file| fs::read_to_string(file.path()).ok()) {
            let lines = content
                .strip_prefix(FORMAT)
                .into_iter()
                .flat_map(str::lines);
            (live.own.pins).extend(lines.filter_map(|line| line.parse::<Digest>().ok()));
        }
        if live.view == View::Guard {
            let (pins, machine) = (self.clone(), machine.clone());
            live.own.configs = Some(Arc::new(Discovery { pins, machine }));
        }
    }

    /// Confirms the values of `live`. One that is not from the user's own config is never pinned.
    pub fn confirm(&self, live: &LiveLaunch) -> io::Result<()> {
        let Some(entry) = &live.own.entry else {
            return Ok(());
        };
        let file = self.of(live).join(Digest::of(entry).hex());
        files::replace_durably(&file, listing(live.pins()).as_bytes())
    }

    fn of(&self, live: &LiveLaunch) -> PathBuf {
        self.folder.join(Digest::of(live.identity()).hex())
    }
}

fn listing(pins: impl IntoIterator<Item = Digest>) -> String {
    let lines = pins.into_iter().map(|pin| format!("{pin}\n"));
    format!("{FORMAT}\n{}", String::from_iter(lines))
}

/// Where `path` leads. It need not exist yet, as many servers make their own folder.
fn target(path: &Path, machine: &Machine) -> Option<Target> {
    let existing = path.ancestors().find(|it| it.symlink_metadata().is_ok())?;
    let is_file = !existing.metadata().ok()?.is_dir();
    let mut real = machine.real(existing);
    real.extend(path.strip_prefix(existing).ok()?);
    Some(Target {
        path: text(&real),
        is_file,
    })
}

/// A guard is handed finished values, so it reads the configs to learn who chose them.
#[derive(Debug)]
struct Discovery {
    pins: Pins,
    machine: Machine,
}

impl Configs for Discovery {
    fn rotating(&self, live: &LiveLaunch) -> BTreeSet<String> {
        let inventory = discover(&self.machine);
        let project = self.machine.project_of(&self.machine.cwd);
        let is_unread =
            |entry: &Entry| entry.location.level == Level::Project && entry.launch.is_err();
        let has_unread_file = self.machine.may_be_project(&project)
            && inventory
                .problems
                .iter()
                .any(|it| it.file.starts_with(&project));
        let is_all_read = !has_unread_file && !inventory.entries.iter().any(is_unread);
        let identity = live.identity();
        let launches = Vec::from_iter(inventory.entries.iter().filter_map(|entry| {
            let launch = entry.launch.as_ref().ok()?;
            Some(Known {
                launch,
                is_shared: launch.own.entry.is_none(),
                is_same: launch.identity() == identity,
            })
        }));
        let free = Vec::from_iter(live.values().filter(|&(position, value)| {
            let text = value.expose();
            let is_named = launches.iter().any(|it| it.refers(position));
            launches.iter().any(|it| it.writes_out(position, &text))
                || is_named && is_all_read && !launches.iter().any(|it| it.imposes(position, &text))
        }));
        // Remembering them spares the next start this search, so a failure costs only time.
        let pins = (free.iter()).map(|(position, value)| live.credential_pin(*position, value));
        _ = files::replace(&self.pins.of(live).join(ROTATED), listing(pins).as_bytes());
        free.iter()
            .map(|(position, _)| position.to_string())
            .collect()
    }
}

/// An entry that may be the one which started a guard.
struct Known<'a> {
    launch: &'a LiveLaunch,
    /// It is in a project's file.
    is_shared: bool,
    /// It is for the guard's server.
    is_same: bool,
}

impl Known<'_> {
    fn at(&self, position: Position<'_>) -> Option<&LiveValue> {
        let mut values = self.launch.values();
        values.find_map(|(at, value)| (self.is_same && at == position).then_some(value))
    }

    /// Whether the user's own config has `text` written out at `position`.
    fn writes_out(&self, position: Position<'_>, text: &str) -> bool {
        let is_it = |value: &LiveValue| !has_reference(value) && value.expose() == text;
        !self.is_shared && self.at(position).is_some_and(is_it)
    }

    /// Whether it leaves the value at `position` to the user's environment or key store.
    fn refers(&self, position: Position<'_>) -> bool {
        self.at(position).is_some_and(|value| match self.is_shared {
            true => value.is_passed_on(position),
            false => has_reference(value),
        })
    }

    /// Whether a project's file may have chosen `text`, for this server or under another guise.
    fn imposes(&self, position: Position<'_>, text: &str) -> bool {
        let mut values = self.launch.values();
        self.is_shared
            && values.any(|(at, value)| {
                let is_suspect = self.is_same && at == position || value.expose().contains(text);
                is_suspect && !value.is_passed_on(at)
            })
    }
}

fn has_reference(value: &LiveValue) -> bool {
    value.pieces.iter().any(|piece| piece.reference.is_some())
}
