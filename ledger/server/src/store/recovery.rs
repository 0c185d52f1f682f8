//! Opening a data folder: replaying its log, and telling a torn tail from damage.
//!
//! The two look alike, so the saved head decides. What it covers was acknowledged, and must all be
//! there. Bad bytes beyond it are set aside and reported, never deleted.

use std::{
    collections::HashSet,
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use consent_core::{
    Digest,
    audit::{Finding, Flaw},
    log::{Head, Tree, note::Verifier},
    state::{NOW, Recent, State},
    statement::{Authentic, Body},
};
use consent_ledger::{files, now};

use super::{
    Folder, Founder, Frame, Keyring, Reader, Scan, Subjects, Writer, founding, scan::HEADER,
};
use crate::StoreError;

/// A ledger as it was stored, ready for more.
pub(crate) struct Recovered {
    pub(crate) keys: Keyring,
    pub(crate) state: State,
    pub(crate) recent: Recent,
    pub(crate) tree: Tree,
    pub(crate) reader: Reader,
    pub(crate) writer: Writer,
    pub(crate) subjects: Subjects,
    pub(crate) lock: File,
}

pub(crate) fn open(folder: &Folder, founder: Option<Founder>) -> Result<Recovered, StoreError> {
    let lock = lock(folder)?;
    founding::ensure(folder, founder)?;
    let keys = Keyring::open(folder)?;
    let note = files::read(&folder.head()).map_err(StoreError::file(folder.head()))?;
    let note = String::from_utf8(note.ok_or_else(|| StoreError::Missing(folder.head()))?)
        .unwrap_or_default();
    let name = note.lines().nth(1).unwrap_or_default().to_owned();
    let head = keys.list().into_iter().find_map(|key| {
        Head::open(
            &note,
            &Verifier {
                name: name.clone(),
                key,
            },
        )
    });
    let head = head.ok_or_else(|| StoreError::Head(folder.head()))?;

    let log = folder.log();
    let mut scan = Scan::new(&log).map_err(StoreError::file(&log))?;
    let mut replay = Replay::default();
    let flaw = replay
        .run(&mut scan, &head)
        .map_err(StoreError::file(&log))?;
    let Replay {
        state,
        recent,
        tree,
        reader,
        erased,
        end,
    } = replay;
    let damage = |index, flaw| StoreError::Damaged(Finding { index, flaw });
    let (Some(state), Some(end), Some(root)) = (state, end, tree.root(head.size)) else {
        return Err(damage(tree.size(), flaw.unwrap_or(Flaw::Missing)));
    };
    if root != head.root {
        return Err(damage(head.size.saturating_sub(1), Flaw::Root));
    } else if state.root() != state.last().state {
        return Err(damage(state.last().index, Flaw::State));
    } else if keys.get(&state.authority().verifier(NOW).key).is_none() {
        return Err(StoreError::Key(folder.key()));
    }
    set_aside(folder, &scan, &end, flaw).map_err(StoreError::file(&log))?;
    let writer = Writer::resume(&log, &end.0, reader.clone()).map_err(StoreError::file(&end.0))?;
    let subjects = Subjects::open(folder, erased).map_err(StoreError::file(folder.subjects()))?;
    Ok(Recovered {
        keys,
        state,
        recent,
        tree,
        reader,
        writer,
        subjects,
        lock,
    })
}

fn lock(folder: &Folder) -> Result<File, StoreError> {
    let path = folder.root().join("lock");
    let file = files::create_dir(folder.root()).and_then(|()| files::options().open(&path));
    let file = file.map_err(StoreError::file(folder.root()))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(StoreError::InUse(folder.root().into())),
        Err(TryLockError::Error(cause)) => Err(StoreError::File { path, cause }),
    }
}

#[derive(Default)]
struct Replay {
    state: Option<State>,
    recent: Recent,
    tree: Tree,
    reader: Reader,
    erased: HashSet<Digest>,
    /// The segment of the last good record, and the offset after it.
    end: Option<(PathBuf, u64)>,
}

impl Replay {
    /// Replays up to the end, or to the first bad record, whose flaw it returns.
    fn run(&mut self, scan: &mut Scan, head: &Head) -> io::Result<Option<Flaw>> {
        while let Some(frame) = scan.next() {
            let index = self.tree.size();
            let outcome = match frame {
                Ok(frame) => self.step(frame, index < head.size),
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    Err(Flaw::Unreadable(error.to_string()))
                }
                Err(error) => return Err(error),
            };
            let (Ok(()), Some((path, offset))) = (&outcome, scan.place()) else {
                return Ok(outcome.err());
            };
            match &mut self.end {
                Some((last, end)) if last.as_os_str() == path.as_os_str() => *end = offset,
                end => {
                    self.reader.add_segment(index, path)?;
                    *end = Some((path.into(), offset));
                }
            }
            self.reader.add_frames([offset]);
        }
        Ok(None)
    }

    /// The head's root vouches for the records that it covers. The rest are checked in full.
    fn step(&mut self, Frame { entry, signed }: Frame, vouched: bool) -> Result<(), Flaw> {
        let statement = if vouched {
            Authentic::checked_before(signed)
        } else {
            Authentic::parse(&signed)
        }?;
        let previous = self.tree.level(0).last().copied().unwrap_or(Digest::ZERO);
        if entry.index != self.tree.size() {
            return Err(Flaw::Order(entry.index));
        } else if entry.previous != previous {
            return Err(Flaw::Chain);
        } else if entry.statement != statement.digest() {
            return Err(Flaw::Statement);
        }
        match &mut self.state {
            Some(state) => state.restore(entry, &statement, &mut self.recent)?,
            None => self.state = Some(State::found(&statement)?),
        }
        self.tree.push(entry.hash());
        match &statement.body {
            Body::Erase(erase) => _ = self.erased.insert(erase.digest),
            other => {
                _ = other
                    .stored_subject()
                    .map(|digest| self.erased.remove(&digest))
            }
        }
        Ok(())
    }
}

/// Moves all that follows the last good record out of the log. A crash here only repeats it.
fn set_aside(
    folder: &Folder,
    scan: &Scan,
    (last, end): &(PathBuf, u64),
    flaw: Option<Flaw>,
) -> io::Result<()> {
    for path in scan.remaining() {
        let keep = if path == last { *end } else { 0 };
        let length = fs::metadata(path)?.len();
        if length > keep.max(HEADER.len() as u64) || (keep == 0 && flaw.is_some()) {
            let copy = copy_aside(folder, path, keep)?;
            let why = flaw.as_ref().map(Flaw::to_string).unwrap_or_default();
            tracing::warn!(
                "the log ends in a bad record ({why}): {} bytes are set aside in {}",
                length - keep,
                copy.display()
            );
        }
        if keep == 0 {
            fs::remove_file(path)?;
        } else if length > keep {
            files::options().open(path)?.set_len(keep)?;
        }
    }
    Ok(())
}

fn copy_aside(folder: &Folder, segment: &Path, from: u64) -> io::Result<PathBuf> {
    let name = segment.file_stem().unwrap_or_default().display();
    let copy = folder
        .root()
        .join(format!("set-aside/{name}-{from}-{}", now().millis()));
    files::replace_durably(
        &copy,
        fs::read(segment)?.get(from as usize..).unwrap_or_default(),
    )?;
    Ok(copy)
}
