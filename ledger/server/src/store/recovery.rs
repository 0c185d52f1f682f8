//! Opening a data folder: replaying its log, and telling a torn tail from damage.
//!
//! The two look alike, so the saved head decides. What it covers was acknowledged, and must all be
//! there. Whatever is bad beyond it is the [`Tail`].

use std::{collections::HashSet, io, ops::Range, path::PathBuf};

use consent_ledger::files;
use consent_proof::{
    Digest,
    audit::{self, Finding, Flaw},
    log::{self, Head, Tree},
    state::{Recent, State},
    statement::{Authentic, Body},
};

use super::{Folder, Frame, LogSource, Reader, Role, Saved, Scan, tail::Tail};
use crate::{StoreError, error::Result};

/// A folder's log, read and checked. Nothing in the folder has been changed.
pub(super) struct Replayed {
    pub(super) state: State,
    pub(super) recent: Recent,
    pub(super) tree: Tree,
    pub(super) log: Reader,
    pub(super) erased: HashSet<Digest>,
    pub(super) head: Option<Head>,
    /// How many entries the saved state spared.
    pub(super) saved: u64,
    pub(super) tail: Tail,
    folder: Folder,
}

impl Replayed {
    pub(super) fn read(folder: &Folder) -> Result<Self> {
        let role = folder.role()?;
        let note = files::read(&folder.head()).map_err(StoreError::file(folder.head()))?;
        let note = note.map(String::from_utf8).transpose();
        let note = note.map_err(|_| StoreError::Head(folder.head()))?;
        let vouched = match note.as_deref().map(log::claimed_size) {
            None if role == Role::Truth => return Err(StoreError::Missing(folder.head())),
            Some(size) => size.ok_or_else(|| StoreError::Head(folder.head()))?,
            None => 0,
        };
        // A mirror's further entries were under no head that it had accepted.
        let limit = if role == Role::Mirror {
            vouched.max(1)
        } else {
            u64::MAX
        };
        let attempt = |saved| Replay::new(vouched, saved).run(folder, note.as_deref(), limit);
        match Saved::read(folder).filter(|saved| saved.state.size() <= vouched) {
            Some(saved) => attempt(Some(saved)).or_else(|_| attempt(None)),
            None => attempt(None),
        }
    }
}

impl LogSource for Replayed {
    fn frames(&mut self, indexes: Range<u64>) -> Result<Vec<Frame>> {
        let frames = indexes.map(|index| self.log.frame(index));
        frames
            .collect::<io::Result<_>>()
            .map_err(StoreError::file(self.folder.log()))
    }

    fn subject(&mut self, digest: Digest) -> Result<Option<Vec<u8>>> {
        if self.erased.contains(&digest) {
            return Ok(None);
        }
        let path = self.folder.subject(digest);
        files::read(&path).map_err(StoreError::file(path))
    }
}

struct Replay {
    /// The head's root vouches for the records below this size. The rest are checked in full.
    vouched: u64,
    state: Option<State>,
    recent: Recent,
    tree: Tree,
    erased: HashSet<Digest>,
}

impl Replay {
    fn new(vouched: u64, saved: Option<Saved>) -> Self {
        let (state, erased) = saved.map(|saved| (saved.state, saved.erased)).unzip();
        Self {
            vouched,
            state,
            erased: erased.unwrap_or_default(),
            recent: Recent::default(),
            tree: Tree::default(),
        }
    }

    /// Replays up to `limit` records, the end, or the first bad record.
    fn run(mut self, folder: &Folder, note: Option<&str>, limit: u64) -> Result<Replayed> {
        let unreadable = |error| StoreError::file(folder.log())(error);
        let saved = self.state.as_ref().map_or(0, State::size);
        let mut scan = Scan::new(&folder.log()).map_err(unreadable)?;
        let (log, mut end, mut flaw) = (Reader::default(), None::<(PathBuf, u64)>, None);
        while self.tree.size() < limit
            && let Some(frame) = scan.next()
        {
            let index = self.tree.size();
            flaw = match frame {
                Ok(frame) => self.step(frame).err(),
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    Some(Flaw::Unreadable(error.to_string()))
                }
                Err(error) => return Err(unreadable(error)),
            };
            let (None, Some((path, offset))) = (&flaw, scan.place()) else {
                break;
            };
            match &mut end {
                Some((last, end)) if last.as_os_str() == path.as_os_str() => *end = offset,
                end => {
                    log.add_segment(index, path).map_err(unreadable)?;
                    *end = Some((path.into(), offset));
                }
            }
            log.add_frames([offset]);
        }
        let Self {
            vouched,
            state,
            recent,
            tree,
            erased,
        } = self;
        let damage = |index, flaw| StoreError::Damaged(Finding { index, flaw });
        let (Some(state), Some(end), Some(root)) = (state, end, tree.root(vouched)) else {
            return Err(damage(tree.size(), flaw.unwrap_or(Flaw::Missing)));
        };
        let open = |note| {
            state
                .authority()
                .open_head(note)
                .ok_or_else(|| StoreError::Head(folder.head()))
        };
        let head = note.map(open).transpose()?;
        if head.as_ref().is_some_and(|head| head.root != root) {
            return Err(damage(vouched.saturating_sub(1), Flaw::Root));
        } else if state.root() != state.last().state {
            return Err(damage(state.last().index, Flaw::State));
        }
        let rest = scan.remaining().cloned().collect();
        Ok(Replayed {
            state,
            recent,
            tree,
            log,
            erased,
            head,
            saved,
            tail: Tail { end, rest, flaw },
            folder: folder.clone(),
        })
    }

    fn step(&mut self, Frame { entry, signed }: Frame) -> Result<(), Flaw> {
        match self.state.as_ref().map(State::last) {
            // The root will show whether these are the entries that the saved state came of.
            Some(last) if self.tree.size() <= last.index => {
                let is_known = self.recent.restore(&entry, &signed, last.time).is_some();
                if !is_known || (self.tree.size() == last.index && entry != *last) {
                    return Err(Flaw::State);
                }
            }
            _ => self.fold(Frame { entry, signed })?,
        }
        self.tree.push(entry.hash());
        Ok(())
    }

    fn fold(&mut self, frame: Frame) -> Result<(), Flaw> {
        let index = self.tree.size();
        let (entry, statement) = if index < self.vouched {
            (frame.entry, Authentic::checked_before(frame.signed)?)
        } else {
            frame.authenticate()?
        };
        let previous = self.tree.leaves().last().copied().unwrap_or(Digest::ZERO);
        audit::check_place(&entry, &statement, index, previous)?;
        match &mut self.state {
            Some(state) => state.restore(entry, &statement, &mut self.recent)?,
            None => self.state = Some(State::found(&statement)?),
        }
        if let Body::Erase(erase) = &statement.body {
            self.erased.insert(erase.digest);
        } else if let Some(digest) = statement.body.stored_subject() {
            self.erased.remove(&digest);
        }
        Ok(())
    }
}
