//! The data folder.
//!
//! ```text
//! key              the ledger's private key, which signs heads and can approve nothing
//! keys/HEX         the keys made to follow it
//! lock             held by the one process that owns the folder
//! log/NNN.segment  the entries and their statements: the truth
//! log/head         a recent signed head, below which no damage is tolerated
//! subjects/HEX     captured content, by digest
//! index/           query indexes, which can be deleted
//! webhooks/NAME    the index from which a receiver has yet to be alerted
//! set-aside/       bytes that a crash left after the last whole record
//! ```

mod founding;
mod keyring;
mod recovery;
mod scan;
mod segments;
mod subjects;

use std::path::{Path, PathBuf};

pub use self::{
    founding::Founder,
    scan::{Frame, Scan},
};
pub(crate) use self::{
    keyring::Keyring,
    recovery::{Recovered, open},
    segments::{AppendError, Reader, Writer},
    subjects::Subjects,
};

/// The paths in a data folder.
#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    /// The data folder at `root`.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self(root.into())
    }

    /// Whether it holds a log.
    pub fn has_log(&self) -> bool {
        self.log().exists()
    }

    /// The folder itself.
    pub fn root(&self) -> &Path {
        &self.0
    }

    /// The ledger's private key.
    pub fn key(&self) -> PathBuf {
        self.0.join("key")
    }

    /// The folder of the private keys that follow the first.
    pub fn keys(&self) -> PathBuf {
        self.0.join("keys")
    }

    /// The folder of segments.
    pub fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    /// The latest head that was saved.
    pub fn head(&self) -> PathBuf {
        self.log().join("head")
    }

    /// The subject that has `digest`.
    pub fn subject(&self, digest: consent_core::Digest) -> PathBuf {
        self.subjects().join(digest.hex())
    }

    pub(crate) fn subjects(&self) -> PathBuf {
        self.0.join("subjects")
    }

    pub(crate) fn index(&self) -> PathBuf {
        self.0.join("index")
    }
}
