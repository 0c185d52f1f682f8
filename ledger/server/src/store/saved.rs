//! A recent state, so that a restart folds only the entries after it.
//!
//! The file is a digest of the rest and of this program's version, a line that lists the erased
//! subjects, and the state. It is never the truth: on any doubt the whole log is folded.

use std::{collections::HashSet, fs, io, path::PathBuf};

use consent_ledger::files;
use consent_proof::{Digest, json, state::State};

use super::Folder;

const VERSION: &[u8] = env!("CARGO_PKG_VERSION").as_bytes();

pub(crate) struct Saved {
    pub(crate) state: State,
    pub(crate) erased: HashSet<Digest>,
}

fn path(folder: &Folder) -> PathBuf {
    folder.root().join("state")
}

impl Saved {
    pub(crate) fn write(&self, folder: &Folder) -> io::Result<()> {
        let mut bytes = Digest::ZERO.0.to_vec();
        json::plain(&self.erased, &mut bytes);
        bytes.push(b'\n');
        self.state.save(&mut bytes);
        if let Some((sum, rest)) = bytes.split_first_chunk_mut() {
            *sum = Digest::of_parts(&[VERSION, rest]).0;
        }
        files::replace_durably(&path(folder), &bytes)
    }

    pub(super) fn read(folder: &Folder) -> Option<Self> {
        let bytes = fs::read(path(folder)).ok()?;
        let (sum, rest) = bytes.split_first_chunk()?;
        if Digest::of_parts(&[VERSION, rest]).0 != *sum {
            return None;
        }
        let mut parts = rest.splitn(2, |byte| *byte == b'\n');
        Some(Self {
            erased: serde_json::from_slice(parts.next()?).ok()?,
            state: State::load(parts.next()?)?,
        })
    }
}
