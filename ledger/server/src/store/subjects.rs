//! Captured content, stored beside the log by digest, so that it can be erased and the chain stay whole.

use std::{
    collections::{HashMap, HashSet},
    fs, io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use consent_ledger::files;
use consent_proof::{Digest, Format, statement::Body};
use consent_verdict::subject::Subject;

use super::{Folder, reserve::takes_trust_away};
use crate::error::StoreError;

#[derive(Debug)]
pub(crate) struct Subjects {
    folder: Folder,
    known: Mutex<Known>,
    /// Held while a file is written or removed, so that an erasure never removes a later copy.
    disk: Mutex<()>,
}

/// What a statement's claims about its subject are checked against.
#[derive(Clone, Debug)]
pub(crate) struct Facts {
    pub(crate) identity: Arc<str>,
    pub(crate) format: Format,
    pub(crate) has_seals: bool,
    pub(crate) has_lock: bool,
}

impl Facts {
    pub(crate) fn of(subject: &Subject) -> Self {
        Self {
            identity: subject.identity.as_str().into(),
            format: subject.format(),
            has_seals: subject.launch.iter().any(|launch| launch.has_seals()),
            has_lock: subject.lock().is_some(),
        }
    }
}

#[derive(Debug)]
struct Known {
    /// Each subject that has been found stored and whole.
    facts: HashMap<Digest, Facts>,
    erased: HashSet<Digest>,
}

impl Subjects {
    /// Also finishes any erasure that a crash interrupted.
    pub(super) fn open(folder: &Folder, erased: HashSet<Digest>) -> io::Result<Self> {
        files::create_dir(&folder.subjects())?;
        files::sync_dir(folder.root())?;
        // A killed process may have left a name that was never synced.
        files::sync_dir(&folder.subjects())?;
        let known = Known {
            facts: HashMap::new(),
            erased: HashSet::new(),
        };
        let subjects = Self {
            folder: folder.clone(),
            known: Mutex::new(known),
            disk: Mutex::default(),
        };
        erased
            .into_iter()
            .try_for_each(|digest| subjects.erase(digest))?;
        Ok(subjects)
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn is_erased(&self, digest: Digest) -> bool {
        self.known().erased.contains(&digest)
    }

    pub(crate) fn erased(&self) -> HashSet<Digest> {
        self.known().erased.clone()
    }

    /// Whether it has a file, which may be damaged.
    pub(super) fn has(&self, digest: Digest) -> bool {
        self.known_facts(digest).is_some()
            || (!self.is_erased(digest) && self.folder.subject(digest).exists())
    }

    /// Stores an attachment, or a subject that an entry of another node's names, durably.
    pub(crate) fn store(&self, digest: Digest, bytes: &[u8]) -> io::Result<()> {
        let _disk = self.disk.lock();
        self.write(digest, bytes)?;
        self.known().erased.remove(&digest);
        Ok(())
    }

    /// Stores the attachment of `body`. The reason for a removal may use the reserve, as the removal may.
    pub(crate) fn attach(&self, body: &Body, digest: Digest, bytes: &[u8]) -> io::Result<()> {
        if !takes_trust_away(body) {
            return self.store(digest, bytes);
        }
        let store = || self.store(digest, bytes).map_err(StoreError::Unwritten);
        self.folder
            .reserve()
            .lend(store)
            .map_err(|error| match error {
                StoreError::Unwritten(cause) => cause,
                other => io::Error::other(other),
            })
    }

    /// A file that may not be durable is removed, or it would later pass for a stored one.
    fn write(&self, digest: Digest, bytes: &[u8]) -> io::Result<()> {
        let path = self.folder.subject(digest);
        let existed = path.try_exists()?;
        files::replace_durably(&path, bytes).inspect_err(|_| {
            if !existed {
                _ = fs::remove_file(&path);
            }
        })
    }

    pub(crate) fn read(&self, digest: Digest) -> io::Result<Option<Vec<u8>>> {
        if self.is_erased(digest) {
            Ok(None)
        } else {
            files::read(&self.folder.subject(digest))
        }
    }

    /// The facts of a subject that is known to be stored, without touching the disk.
    pub(crate) fn known_facts(&self, digest: Digest) -> Option<Facts> {
        self.known().facts.get(&digest).cloned()
    }

    /// The facts of the subject of `digest`, if it is stored and whole.
    pub(crate) fn facts(&self, digest: Digest) -> io::Result<Option<Facts>> {
        let _disk = self.disk.lock();
        let subject = self
            .read(digest)?
            .and_then(|bytes| Subject::open(&bytes, digest).ok());
        Ok(subject.map(|subject| self.note(digest, &subject)))
    }

    /// Stores `subject`, whose canonical `bytes` have `digest`, durably.
    pub(crate) fn put(&self, digest: Digest, subject: &Subject, bytes: &[u8]) -> io::Result<()> {
        let _disk = self.disk.lock();
        if self.read(digest)?.as_deref() != Some(bytes) {
            self.write(digest, bytes)?;
        }
        self.note(digest, subject);
        Ok(())
    }

    fn note(&self, digest: Digest, subject: &Subject) -> Facts {
        let mut known = self.known();
        known.erased.remove(&digest);
        known
            .facts
            .entry(digest)
            .or_insert_with(|| Facts::of(subject))
            .clone()
    }

    pub(crate) fn erase(&self, digest: Digest) -> io::Result<()> {
        let _disk = self.disk.lock();
        self.known().facts.remove(&digest);
        self.known().erased.insert(digest);
        match fs::remove_file(self.folder.subject(digest)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.and_then(|()| files::sync_dir(&self.folder.subjects())),
        }
    }
}
