//! The largest head that this user has verified, shared by all their processes.
//!
//! A head that cannot be saved, as on a full disk, is still held for as long as the process lives.

use std::{io, path::PathBuf, sync::Mutex};

use consent_proof::{
    Digest, json,
    log::Head,
    lookup::{Trust, Untrusted, VerifiedHead},
};

use crate::{Error, Home, Result, files, lock};

pub(crate) struct TrustStore {
    ledger: Digest,
    path: PathBuf,
    /// The file as last read. Parsing it checks each key of the authority, which takes a while.
    last_read: Mutex<Option<(Vec<u8>, VerifiedHead)>>,
    unsaved: Mutex<Option<VerifiedHead>>,
}

impl TrustStore {
    pub(crate) fn new(home: &Home, ledger: Digest) -> Self {
        Self {
            ledger,
            path: home
                .data
                .join("trust")
                .join(format!("{}.v1.json", ledger.hex())),
            last_read: Mutex::default(),
            unsaved: Mutex::default(),
        }
    }

    pub(crate) fn load(&self) -> Result<Trust> {
        let unsaved = lock(&self.unsaved).clone();
        let held = if unsaved.is_some() {
            unsaved
        } else {
            self.read()?
        };
        Ok(Trust {
            ledger: self.ledger,
            held,
        })
    }

    /// Whether other processes can know all that this one has verified.
    pub(crate) fn is_saved(&self) -> bool {
        lock(&self.unsaved).is_none()
    }

    fn read(&self) -> Result<Option<VerifiedHead>> {
        let bytes = files::read(&self.path).map_err(Error::file(&self.path))?;
        let mut last = lock(&self.last_read);
        // An empty file is one that a power cut caught before its content was written.
        if let Some(bytes) = bytes
            && !bytes.is_empty()
            && last.as_ref().is_none_or(|(known, _)| *known != bytes)
        {
            let held = VerifiedHead::verified_before(&bytes).ok();
            let Some(held) = held.filter(|held| held.authority().ledger() == self.ledger) else {
                let remedy =
                    "the trust state is damaged; delete it, and the ledger is verified afresh";
                return Err(Error::file(&self.path)(io::Error::other(remedy)));
            };
            *last = Some((bytes, held));
        }
        Ok(last.as_ref().map(|(_, held)| held.clone()))
    }

    /// Keeps `new`, which was verified against `before`. If another process or thread has kept a
    /// head meanwhile, `agree` must show that the two are of one log.
    pub(crate) fn keep(
        &self,
        before: &Trust,
        new: &VerifiedHead,
        agree: impl Fn(&Head, &Head) -> Result<()>,
    ) -> Result<()> {
        if new.head().size == before.since().size {
            return Ok(());
        }
        let file_lock = files::lock(&self.path.with_extension("lock"));
        let (saved, unsaved) = (self.read()?, lock(&self.unsaved).clone());
        if saved.is_none() && unsaved.is_none() {
            self.check_first(new)?;
        }
        let mut largest = new;
        for other in saved.iter().chain(&unsaved) {
            let is_given_up = before
                .held
                .as_ref()
                .is_some_and(|held| held.authority().resumed_at() > other.authority().resumed_at());
            let is_before = before
                .held
                .as_ref()
                .is_some_and(|held| held.head().checkpoint() == other.head().checkpoint());
            if is_given_up || is_before {
                continue;
            }
            agree(other.head(), new.head())?;
            if other.head().size > largest.head().size {
                largest = other;
            }
        }
        self.write(largest, file_lock);
        Ok(())
    }

    /// Keeps `new` in place of a head whose entries the admins have given up.
    pub(crate) fn resume(&self, new: &VerifiedHead) -> Result<()> {
        let file_lock = files::lock(&self.path.with_extension("lock"));
        let start = |held: &VerifiedHead| held.authority().resumed_at();
        if self
            .load()?
            .held
            .is_none_or(|held| start(&held) < start(new))
        {
            self.write(new, file_lock);
        }
        Ok(())
    }

    fn write(&self, held: &VerifiedHead, file_lock: io::Result<std::fs::File>) {
        let mut bytes = Vec::new();
        json::plain(held, &mut bytes);
        let written = file_lock.and_then(|_lock| files::replace(&self.path, &bytes));
        *lock(&self.unsaved) = written.is_err().then(|| held.clone());
    }

    /// Makes `link` one that the first head's authority must have.
    pub(crate) fn require_link(&self, link: Digest) -> Result<()> {
        let path = self.link_path();
        files::replace_durably(&path, &link.0).map_err(Error::file(path))
    }

    fn check_first(&self, first: &VerifiedHead) -> Result<()> {
        let path = self.link_path();
        let Some(link) = files::read(&path).map_err(Error::file(path))? else {
            return Ok(());
        };
        match link.try_into() {
            Ok(link) if first.authority().has_link(Digest(link)) => Ok(()),
            _ => Err(Untrusted::BeforeInvite.into()),
        }
    }

    fn link_path(&self) -> PathBuf {
        self.path.with_extension("link")
    }

    /// Saves the two heads of a fork or a rollback, which prove it without the ledger's help.
    pub(crate) fn save_evidence(&self, [first, second]: &[Head; 2]) -> io::Result<()> {
        let both = format!("{}\n{}", first.note, second.note);
        files::replace(&self.path.with_extension("evidence"), both.as_bytes())
    }
}
