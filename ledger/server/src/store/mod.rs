//! Where the log is kept.
//!
//! Every node has a [`Folder`] with the whole log, and reads nothing else to answer. What differs is
//! the truth that an append must reach: that folder itself, or a database that several nodes share.

mod chain;
mod embedded;
mod folder;
mod founding;
mod keyring;
mod later;
mod postgres;
mod recovery;
mod saved;
mod scan;
mod segments;
mod subjects;
mod tail;
mod transfer;

use std::{ops::Range, time::Duration};

use consent_proof::{Digest, Time, log::Entry, statement::Authentic};

pub(crate) use self::{
    chain::Chain,
    embedded::Embedded,
    folder::Role,
    keyring::{Keyring, Notary},
    later::{Later, Shown},
    postgres::Postgres,
    saved::Saved,
    segments::Reader,
    subjects::{Facts, Subjects},
};
pub use self::{
    folder::Folder,
    founding::Founder,
    postgres::Database,
    scan::{Frame, Scan},
    transfer::{move_to_database, move_to_folder, restore_database, restore_folder},
};
use crate::error::Result;

/// A statement, and the entry that the rules made of it.
pub(crate) type Sequenced = (Entry, Authentic);

/// The truth about the order of entries. Nodes take turns, each from `begin` to `commit`.
pub(crate) trait Store: Send {
    /// Waits for this node's turn, and brings `chain` up to the tip.
    fn begin(&mut self, chain: &mut Chain) -> Result<Tip>;

    /// Makes `batch` durable, writes it to `chain`, and ends the turn.
    fn commit(&mut self, chain: &mut Chain, batch: &[Sequenced]) -> Result;

    /// Keeps a sign that entries were lost, for every node and through restarts.
    fn record(&mut self, later: &Later) -> Result;

    /// How often to ask [`Store::has_news`], if others append too.
    fn poll_interval(&self) -> Option<Duration> {
        None
    }

    /// Whether a turn would find more than `chain` has.
    fn has_news(&mut self, _: &Chain) -> bool {
        false
    }
}

/// What a turn starts with.
pub(crate) struct Tip {
    /// The store's time. It is read within the turn, so a smaller head never has a later one.
    pub(crate) time: Time,
    pub(crate) later: Option<Later>,
}

/// Somewhere that a log can be copied from. Nothing that it gives is believed unchecked.
pub(crate) trait Source {
    /// Some or all of the records at `indexes`, from the first on.
    fn frames(&mut self, indexes: Range<u64>) -> Result<Vec<Frame>>;

    /// A subject, unless it was erased.
    fn subject(&mut self, digest: Digest) -> Result<Option<Vec<u8>>>;
}
