//! Where a listing stopped: a file that holds the ledger's id and the next index.

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
};

use consent_ledger::{Ledger, files};
use consent_proof::{Digest, text};
use serde::Serialize;

use crate::{
    exit::{Failure, Result},
    output::note,
};

pub(super) struct Cursor {
    path: PathBuf,
    ledger: Digest,
    /// Two listings that moved one cursor would each miss what the other printed.
    _lock: File,
}

impl Cursor {
    pub(super) fn at(path: PathBuf, ledger: &Ledger) -> Result<Self> {
        let in_use = Failure::file(&path)("another `consent log` is using this cursor");
        Self::open(path, ledger)?.ok_or(in_use)
    }

    /// This user's own cursor for a `listing`, unless it is in use.
    pub(super) fn remembered(ledger: &Ledger, listing: &impl Serialize) -> Result<Option<Self>> {
        let name = Digest::of(text::json(&(ledger.settings().ledger, listing))).hex();
        let folder = ledger.home().data.join("cursors");
        files::create_dir(&folder).map_err(Failure::file(&folder))?;
        let cursor = Self::open(folder.join(name), ledger)?;
        if cursor.is_none() {
            note!(
                "another `consent log` follows the same entries, so this one keeps no place; --cursor FILE gives it its own"
            );
        }
        Ok(cursor)
    }

    fn open(path: PathBuf, ledger: &Ledger) -> Result<Option<Self>> {
        let mut lock_path = path.clone().into_os_string();
        lock_path.push(".lock");
        let lock = files::options()
            .open(&lock_path)
            .map_err(Failure::file(&path))?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Self {
                path,
                ledger: ledger.settings().ledger,
                _lock: lock,
            })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(Failure::file(Path::new(&lock_path))(error)),
        }
    }

    pub(super) fn load(&self) -> Result<Option<u64>> {
        let bytes = files::read(&self.path)
            .map_err(Failure::file(&self.path))?
            .unwrap_or_default();
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let fault = match Vec::from_iter(text.split_whitespace()).as_slice() {
            [] => return Ok(None),
            [ledger, index] => match (ledger.parse::<Digest>(), index.parse()) {
                (Ok(ledger), Ok(index)) if ledger == self.ledger => return Ok(Some(index)),
                (Ok(_), Ok(_)) => "this cursor is another ledger's",
                _ => "this is not a cursor",
            },
            _ => "this is not a cursor",
        };
        Err(Failure::file(&self.path)(format!(
            "{fault}; delete it, or name another file"
        )))
    }

    pub(super) fn save(&self, next: u64) -> Result<()> {
        files::replace(&self.path, format!("{} {next}\n", self.ledger).as_bytes())
            .map_err(Failure::file(&self.path))
    }
}
