//! Where reports wait: in a folder that all of a user's processes share, or else in memory.
//!
//! ```text
//! waiting/NAME   a statement's body, a line break, and the subject that it names
//! sent/NAME      an empty mark
//! lock           held by the process that delivers
//! ```
//!
//! What cannot be done to the folder, because it is full or read-only, is noted in memory instead.

use std::{
    collections::HashSet,
    fs::{self, File, TryLockError},
    io,
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
};

use consent_ledger::{Error, files, now};
use consent_proof::Digest;

const DAY_MILLIS: u64 = 24 * 3600 * 1000;

/// `once-REPORT`, or `DAY-REPORT.LANE`. The start says how long its mark is kept.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Name(String);

impl Name {
    pub(super) fn once(report: Digest) -> Self {
        Self(format!("once-{}", report.hex()))
    }

    pub(super) fn daily(report: Digest, lane: Digest) -> Self {
        Self(format!("{}-{}.{}", today(), report.hex(), lane.hex()))
    }

    pub(super) fn is_once(&self) -> bool {
        self.0.starts_with("once-")
    }

    /// A name that gives no lane is a lane of its own.
    pub(super) fn lane(&self) -> &str {
        self.0.split_once('.').map_or(&self.0, |(_, lane)| lane)
    }

    fn has_expired(&self) -> bool {
        !self.is_once() && !self.0.starts_with(&format!("{}-", today()))
    }
}

fn today() -> u64 {
    now().millis() / DAY_MILLIS
}

pub(super) struct Shelf {
    folder: PathBuf,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// Oldest first.
    waiting: Vec<(Name, Vec<u8>)>,
    /// The marks that could not be written.
    sent: HashSet<Name>,
    /// The files that could not be removed.
    discarded: HashSet<Name>,
}

/// The right to deliver, until it is dropped.
pub(super) struct Claim<'a> {
    shelf: &'a Shelf,
    /// False while another process delivers from the folder.
    has_folder: bool,
    _lock: Option<File>,
}

impl Claim<'_> {
    /// The reports that are this process's to deliver, oldest first.
    pub(super) fn waiting(&self) -> Vec<Name> {
        if self.has_folder {
            self.shelf.waiting()
        } else {
            self.shelf.waiting_in_memory()
        }
    }
}

impl Shelf {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            memory: Mutex::default(),
        }
    }

    /// Oldest first.
    pub(super) fn waiting(&self) -> Vec<Name> {
        let mut names = self.list("waiting");
        names.retain(|name| !self.memory().discarded.contains(name));
        names.sort_by_cached_key(|name| {
            fs::metadata(self.path("waiting", name))
                .and_then(|file| file.modified())
                .ok()
        });
        names.extend(self.waiting_in_memory());
        names
    }

    /// Keeps a report that neither waits nor was sent. After an error it is kept in memory.
    pub(super) fn put(&self, name: &Name, bytes: Vec<u8>) -> io::Result<()> {
        let (path, mut memory) = (self.path("waiting", name), self.memory());
        if memory.sent.contains(name) || self.path("sent", name).exists() {
            return Ok(());
        }
        memory.discarded.remove(name);
        if path.exists() || memory.waiting.iter().any(|(old, _)| old == name) {
            return Ok(());
        }
        files::replace(&path, &bytes).map_err(|error| {
            memory.waiting.push((name.clone(), bytes));
            let folder = self.folder.display();
            io::Error::new(
                error.kind(),
                format!("{folder}: {error}; it is sent from memory instead"),
            )
        })
    }

    pub(super) fn read(&self, name: &Name) -> Result<Vec<u8>, Error> {
        if let Some((_, bytes)) = self.memory().waiting.iter().find(|(old, _)| old == name) {
            return Ok(bytes.clone());
        }
        let path = self.path("waiting", name);
        fs::read(&path).map_err(Error::file(path))
    }

    pub(super) fn mark_sent(&self, name: &Name) {
        if files::replace(&self.path("sent", name), b"").is_err() {
            self.memory().sent.insert(name.clone());
        }
        self.discard(name);
    }

    pub(super) fn discard(&self, name: &Name) {
        let (path, mut memory) = (self.path("waiting", name), self.memory());
        memory.waiting.retain(|(old, _)| old != name);
        if fs::remove_file(&path).is_err() && path.exists() {
            memory.discarded.insert(name.clone());
        }
    }

    pub(super) fn drop_old_marks(&self) {
        self.memory().sent.retain(|name| !name.has_expired());
        for name in self.list("sent").into_iter().filter(Name::has_expired) {
            // A mark that stays does no harm, as no new report has its name.
            _ = fs::remove_file(self.path("sent", &name));
        }
    }

    /// Where no lock can be had at all, a report that is sent twice is better than one never sent.
    pub(super) fn claim(&self) -> Claim<'_> {
        let lock = files::options().open(self.folder.join("lock")).ok();
        let is_taken = matches!(
            lock.as_ref().map(File::try_lock),
            Some(Err(TryLockError::WouldBlock))
        );
        Claim {
            shelf: self,
            has_folder: !is_taken,
            _lock: lock,
        }
    }

    fn waiting_in_memory(&self) -> Vec<Name> {
        self.memory()
            .waiting
            .iter()
            .map(|(name, _)| name.clone())
            .collect()
    }

    fn list(&self, stage: &str) -> Vec<Name> {
        let files = fs::read_dir(self.folder.join(stage))
            .into_iter()
            .flatten()
            .flatten();
        let names = files.filter_map(|file| file.file_name().into_string().ok());
        // A name that starts with a dot is that of a file still being written.
        names
            .filter(|name| !name.starts_with('.'))
            .map(Name)
            .collect()
    }

    fn path(&self, stage: &str, name: &Name) -> PathBuf {
        self.folder.join(stage).join(&name.0)
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
