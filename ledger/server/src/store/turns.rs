//! What a sequencer needs of the place where its log is the truth.

use std::time::Duration;

use consent_proof::Time;

use super::{Chain, LossEvidence, Sequenced};
use crate::error::Result;

/// The truth about the order of entries. Nodes take turns, each from `begin` to `commit`.
pub(crate) trait Store: Send {
    /// Waits for this node's turn, and brings `chain` up to the tip.
    fn begin(&mut self, chain: &mut Chain) -> Result<Tip>;

    /// Makes `batch` durable, writes it to `chain`, and ends the turn.
    fn commit(&mut self, chain: &mut Chain, batch: &[Sequenced]) -> Result;

    /// Keeps a sign that entries were lost, for every node and through restarts.
    fn record(&mut self, loss: &LossEvidence) -> Result;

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
    pub(crate) loss: Option<LossEvidence>,
}
