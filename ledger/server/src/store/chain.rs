//! One node's copy of the log, and the state that it folds to.

use std::{
    collections::BTreeSet,
    fs::File,
    mem,
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard},
};

use consent_proof::{
    Digest,
    audit::{Finding, Flaw},
    log::{Entry, Head, Tree},
    state::{Recent, State},
    statement::{Authentic, Body},
};
use rayon::prelude::*;

use super::{
    Folder, Frame, LogSource, Reader, Role, Subjects, founding,
    recovery::Replayed,
    segments::{Durability, Writer},
};
use crate::{StoreError, error::Result};

/// How many records are copied at a time.
pub(super) const CHUNK: u64 = 1000;
/// Fewer signatures than this are not worth another thread.
const SIGNATURES_PER_THREAD: usize = 128;

/// A statement, and the entry that the rules made of it.
pub(crate) type Sequenced = (Entry, Authentic);

pub(crate) struct Chain {
    pub(crate) folder: Folder,
    /// Runs ahead of the log while a batch is put together.
    pub(crate) state: State,
    pub(crate) recent: Recent,
    pub(crate) tree: Arc<RwLock<Tree>>,
    pub(crate) log: Reader,
    pub(crate) subjects: Arc<Subjects>,
    /// The saved head. A copy has none until it is whole.
    pub(crate) head: Option<Head>,
    /// How many entries the saved state covers.
    pub(crate) saved: u64,
    /// No decision has this index or a later one.
    pub(crate) decided: u64,
    /// How many erasures have been written since it was opened.
    pub(super) erasures: u64,
    written: State,
    writer: Writer,
    /// The subjects that a source did not have, and that no entry has erased yet.
    missing: BTreeSet<Digest>,
    _lock: File,
}

impl Chain {
    pub(super) fn open(folder: &Folder, lock: File) -> Result<Self> {
        let replayed = Replayed::read(folder)?;
        let vouched = replayed.head.as_ref().map_or(0, |head| head.size);
        let writer = folder.reserve().lend(|| {
            let mended = replayed.tail.mend(folder, &replayed.log, vouched);
            mended.map_err(StoreError::file(folder.log()))
        })?;
        let subjects =
            Subjects::open(folder, replayed.erased).map_err(StoreError::file(folder.subjects()))?;
        folder.sweep().map_err(StoreError::file(folder.root()))?;
        Ok(Self {
            folder: folder.clone(),
            decided: replayed.state.size(),
            erasures: 0,
            written: replayed.state.clone(),
            tree: Arc::new(RwLock::new(replayed.tree)),
            subjects: Arc::new(subjects),
            missing: BTreeSet::new(),
            state: replayed.state,
            recent: replayed.recent,
            log: replayed.log,
            head: replayed.head,
            saved: replayed.saved,
            writer,
            _lock: lock,
        })
    }

    /// Opens a copy of the log of `source`, which starts with its genesis if `folder` has none.
    pub(crate) fn open_copy(
        folder: &Folder,
        roles: &[Role],
        source: &mut dyn LogSource,
    ) -> Result<Self> {
        let lock = folder.claim(roles)?;
        if !folder.has_log() {
            let frame = source.frames(0..1)?.into_iter().next().ok_or(Flaw::Missing);
            let genesis = frame
                .and_then(Frame::authenticate)
                .map_err(|flaw| StoreError::False(Finding { index: 0, flaw }))?;
            founding::start_log(folder, &genesis.1, None)?;
        }
        Self::open(folder, lock)
    }

    /// The number of entries that are written.
    pub(crate) fn size(&self) -> u64 {
        self.written.size()
    }

    pub(crate) fn tree(&self) -> RwLockReadGuard<'_, Tree> {
        self.tree.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Why nothing more can be written, if that is so.
    pub(crate) fn check_disk(&self) -> Result {
        self.writer.check()
    }

    /// Writes what the state has run ahead by. Only its last statement may be an erasure.
    pub(super) fn write(&mut self, batch: &[Sequenced], durability: Durability) -> Result {
        let Some((_, last)) = batch.last() else {
            return Ok(());
        };
        // A crash before this returns leaves records that nobody was promised, whole or torn.
        let frames = batch
            .iter()
            .map(|(entry, statement)| (*entry, statement.signed_bytes()));
        self.writer.append(&Vec::from_iter(frames), durability)?;
        self.written = self.state.clone();
        let mut tree = self.tree.write().unwrap_or_else(PoisonError::into_inner);
        for (entry, statement) in batch {
            tree.push(entry.hash());
            if statement.body.is_decision() {
                self.decided = entry.index + 1;
            }
        }
        drop(tree);
        let Body::Erase(erase) = &last.body else {
            return Ok(());
        };
        // A crash before this is mended at the next start.
        self.erasures += 1;
        self.missing.remove(&erase.digest);
        self.subjects
            .erase(erase.digest)
            .map_err(StoreError::Unerased)
    }

    /// Takes the state back to what is written.
    pub(crate) fn roll_back(&mut self) {
        if self.state.size() != self.size() {
            self.recent.truncate(self.size());
        }
        self.state = self.written.clone();
    }

    /// Copies and audits the entries of `source` until there are `size`.
    pub(crate) fn follow(&mut self, source: &mut dyn LogSource, size: u64) -> Result {
        while self.size() < size {
            let frames = source.frames(self.size()..size.min(self.size() + CHUNK))?;
            if frames.is_empty() {
                return Err(StoreError::False(Finding {
                    index: self.size(),
                    flaw: Flaw::Missing,
                }));
            }
            self.take(source, frames)
                .inspect_err(|_| self.roll_back())?;
        }
        Ok(())
    }

    fn take(&mut self, source: &mut dyn LogSource, frames: Vec<Frame>) -> Result {
        let checked: Vec<_> = if frames.len() > SIGNATURES_PER_THREAD {
            frames.into_par_iter().map(Frame::authenticate).collect()
        } else {
            frames.into_iter().map(Frame::authenticate).collect()
        };
        let mut batch = Vec::with_capacity(checked.len());
        for (index, record) in (self.size()..).zip(checked) {
            let flawed = |flaw| StoreError::False(Finding { index, flaw });
            let (entry, statement) = record.map_err(flawed)?;
            self.state
                .audit(&entry, &statement, &mut self.recent)
                .map_err(flawed)?;
            if let Some(digest) = statement.body.stored_subject() {
                self.fetch(source, digest)?;
            }
            let is_erasure = matches!(statement.body, Body::Erase(_));
            batch.push((entry, statement));
            if is_erasure {
                self.write(&mem::take(&mut batch), Durability::Deferred)?;
            }
        }
        self.write(&batch, Durability::Deferred)
    }

    fn fetch(&mut self, source: &mut dyn LogSource, digest: Digest) -> Result {
        if self.missing.contains(&digest) || self.subjects.has(digest) {
            return Ok(());
        }
        match source
            .subject(digest)?
            .filter(|bytes| Digest::of(bytes) == digest)
        {
            Some(bytes) => self
                .subjects
                .store(digest, &bytes)
                .map_err(StoreError::Unwritten)?,
            None => _ = self.missing.insert(digest),
        }
        Ok(())
    }

    /// Asks again for the subjects that were missing, and fails if one still is.
    pub(crate) fn complete(&mut self, source: &mut dyn LogSource) -> Result {
        for digest in self.missing.clone() {
            self.missing.remove(&digest);
            self.fetch(source, digest)
                .inspect_err(|_| _ = self.missing.insert(digest))?;
        }
        self.missing.first().map_or(Ok(()), |digest| {
            Err(StoreError::False(Finding {
                index: self.size() - 1,
                flaw: Flaw::Subject(*digest),
            }))
        })
    }

    /// Makes all that is written durable, and then `head`, which must be of this log.
    pub(crate) fn save(&mut self, head: &Head) -> Result {
        self.writer.sync()?;
        if self
            .head
            .as_ref()
            .is_none_or(|saved| saved.size < head.size)
        {
            self.folder.save_head(head)?;
            self.head = Some(head.clone());
        }
        Ok(())
    }
}
