//! Why a ledger cannot be opened, extended or copied.

use std::{io, path::PathBuf};

use consent_proof::{Violation, audit::Finding};

/// A failure of a data folder, a database or a mirrored ledger.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message is the variant's documentation")]
pub enum StoreError {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("another `consent serve` or `consent mirror` is using {}", .0.display())]
    InUse(PathBuf),
    #[error("{} is missing, though the rest of a ledger is there; restore it from a backup. A new ledger needs an empty folder", .0.display())]
    Missing(PathBuf),
    #[error(
        "the stored log is damaged at {0}; nothing was changed, so restore it into an empty folder from a mirror or a backup"
    )]
    Damaged(#[from] Finding),
    #[error("{} is not a head that this ledger signed; restore the folder from a backup", .0.display())]
    Head(PathBuf),
    #[error("neither {} nor any file of the `keys` folder beside it is this ledger's present key; restore that from a backup", .0.display())]
    Key(PathBuf),
    #[error("the ledger cannot be founded: {0}")]
    Founding(#[from] Violation),
    /// Nothing of the batch is left on disk, and a later one may succeed.
    #[error("the statement was not stored: {0}")]
    Unwritten(io::Error),
    #[error("the disk failed, and the ledger takes no writes until it is restarted: {0}")]
    DiskFailed(String),
    #[error("the erasure is recorded, but its file stays until a restart: {0}")]
    Unerased(io::Error),
    #[error("the database: {0}")]
    Database(String),
    #[error(
        "the database lacks entries that this node has, so it was restored from an old backup or is another ledger's. \
         Bring it up to date with `consent restore --from {} --database-url URL`", .0.display()
    )]
    Behind(PathBuf),
    #[error(
        "the ledger was moved out of this database by `consent move`; serve it from the folder that it was moved to"
    )]
    Moved,
    /// What was asked would fork the ledger, or makes no sense for this folder or database.
    #[error("{0}")]
    Refused(String),
    #[error("the log that is being copied fails verification at {0}")]
    False(Finding),
    #[error("{0}")]
    Serving(io::Error),
    #[error(transparent)]
    Ledger(#[from] consent_ledger::Error),
    #[error("the mirror has stopped: {why}. Its evidence is {}, which `consent verify --from` checks offline; move it away to start again", evidence.display())]
    Misbehaviour { why: String, evidence: PathBuf },
}

impl StoreError {
    /// Whether what is stored, or what is followed, fails verification.
    pub fn is_damage(&self) -> bool {
        match self {
            Self::Damaged(_) | Self::Head(_) | Self::False(_) | Self::Misbehaviour { .. } => true,
            Self::Ledger(error) => error.is_misbehaviour(),
            _ => false,
        }
    }

    /// Whether it left nothing behind, and freeing some room would mend it.
    pub(crate) fn is_disk_full(&self) -> bool {
        matches!(self, Self::Unwritten(cause) | Self::File { cause, .. } if is_disk_full(cause))
    }

    pub(crate) fn diverged(destination: &str) -> Self {
        Self::Refused(format!(
            "{destination} has entries that the copy does not: it is another ledger's, or took writes after it was restored. Use an empty one"
        ))
    }

    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::File {
            path: path.into(),
            cause,
        }
    }
}

pub(crate) fn is_disk_full(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
    )
}

pub(crate) type Result<T = (), E = StoreError> = std::result::Result<T, E>;
