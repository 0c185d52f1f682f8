//! Room that is held back, so that a full disk never keeps a server approved or a stolen key alive.
//!
//! The reserve is a file of noise. A statement that takes trust away may shrink it to make room for
//! itself, and so may the few files that starting and stopping need. Any other statement is written
//! only while the reserve is whole, so room that is freed goes to the reserve first.
//!
//! Nothing is ever read from the file, so whatever a crash leaves of it is harmless.

use std::{
    fs::{self, File},
    io::{self, Seek as _, SeekFrom, Write as _},
    path::PathBuf,
};

use consent_ledger::{files, random};
use consent_proof::statement::{Body, Change};

use crate::error::Result;

/// Enough for several hundred revocations.
const BYTES: u64 = 512 << 10;
const BLOCK: usize = 4096;

/// Whether `body` may be written into the reserve.
pub(crate) fn takes_trust_away(body: &Body) -> bool {
    match body {
        Body::Revoke(_) | Body::Block(_) | Body::Deny(_) | Body::Erase(_) => true,
        Body::Authority(amendment) => amendment.changes.iter().any(|change| {
            matches!(
                change,
                Change::EndKey { .. }
                    | Change::LimitKey { .. }
                    | Change::Withdraw { .. }
                    | Change::Remove(_)
                    | Change::CancelInvite(_)
            )
        }),
        _ => false,
    }
}

/// The reserve at this path. Its file lock keeps one thread from filling what another has freed.
pub(super) struct Reserve(pub(super) PathBuf);

impl Reserve {
    /// Makes it whole, or as large as the disk allows.
    pub(super) fn fill(&self) -> io::Result<()> {
        if fs::metadata(&self.0).is_ok_and(|file| file.len() >= BYTES) {
            return Ok(());
        }
        let file = files::options().open(&self.0)?;
        file.lock()?;
        grow(&file, BYTES)
    }

    /// Runs `write`, and again with ever more of the reserve freed while it finds the disk full.
    pub(super) fn lend<T>(&self, mut write: impl FnMut() -> Result<T>) -> Result<T> {
        let needs_room = |outcome: &Result<T>| outcome.as_ref().is_err_and(|e| e.is_disk_full());
        let mut outcome = write();
        if !needs_room(&outcome) {
            return outcome;
        }
        // Where there is no reserve to be had, the full disk is the error to tell.
        let Ok((file, before)) = self.take() else {
            return outcome;
        };
        let (mut left, mut step) = (before, BLOCK as u64);
        while needs_room(&outcome) && left > 0 {
            left = left.saturating_sub(step);
            step *= 2;
            // Some file systems hand out freed blocks only once that is on disk.
            if file.set_len(left).and_then(|()| file.sync_all()).is_ok() {
                outcome = write();
            }
        }
        // Whatever was not needed is taken back, before another program fills it.
        _ = grow(&file, before);
        outcome
    }

    /// The locked file, and its length.
    fn take(&self) -> io::Result<(File, u64)> {
        let file = File::options().write(true).open(&self.0)?;
        file.lock()?;
        let length = file.metadata()?.len();
        Ok((file, length))
    }
}

fn grow(mut file: &File, length: u64) -> io::Result<()> {
    while file.seek(SeekFrom::End(0))? < length {
        // Zeros would take no room on a file system that compresses.
        file.write_all(&random::<BLOCK>())?;
    }
    file.sync_all()
}
