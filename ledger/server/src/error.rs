//! Why a data folder cannot be used.

use std::{io, path::PathBuf};

use consent_core::{Violation, audit::Finding};

/// A failure to open or create a ledger.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message is the variant's documentation")]
pub enum StoreError {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("another `consent serve` is using {}", .0.display())]
    InUse(PathBuf),
    #[error("{} is missing, though the rest of a ledger is there; restore it from a backup. A new ledger needs an empty folder", .0.display())]
    Missing(PathBuf),
    #[error(
        "the stored log is damaged at {0}; nothing was changed, so restore the folder from a backup"
    )]
    Damaged(#[from] Finding),
    #[error("{} is not a head that this ledger signed; restore the folder from a backup", .0.display())]
    Head(PathBuf),
    #[error("neither {} nor any file of the `keys` folder beside it is this ledger's present key; restore that from a backup", .0.display())]
    Key(PathBuf),
    #[error("the ledger cannot be founded: {0}")]
    Founding(#[from] Violation),
}

impl StoreError {
    /// Whether what is stored fails verification.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged(_) | Self::Head(_))
    }

    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::File {
            path: path.into(),
            cause,
        }
    }
}
