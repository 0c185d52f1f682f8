//! Where the log is kept.
//!
//! Every node has a [`Folder`] with the whole log, and reads nothing else to answer. What differs is
//! the truth that an append must reach: that folder itself, or a database that several nodes share.

mod chain;
mod embedded;
mod folder;
mod founding;
mod keyring;
mod loss;
mod postgres;
mod recovery;
mod reserve;
mod saved;
mod scan;
mod segments;
mod source;
mod subjects;
mod tail;
mod transfer;
mod turns;

pub(crate) use self::{
    chain::{Chain, Sequenced},
    embedded::Embedded,
    folder::Role,
    keyring::Keyring,
    loss::{LossEvidence, ShownBy},
    postgres::Postgres,
    reserve::takes_trust_away,
    saved::Saved,
    segments::Reader,
    source::LogSource,
    subjects::{Facts, Subjects},
    turns::{Store, Tip},
};
pub use consent_proof::audit::Frame;

pub use self::{
    folder::Folder,
    founding::Founder,
    postgres::Database,
    scan::Scan,
    transfer::{move_to_database, move_to_folder, restore_database, restore_folder},
};
