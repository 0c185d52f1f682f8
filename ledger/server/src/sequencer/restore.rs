//! Noticing that the log was restored from an old backup.
//!
//! A client, a mirror or a cosigner may have seen entries that this log now lacks. Once one of them
//! shows that, the ledger signs no fresh head and takes no statement, until the entries are back or
//! the admins give them up. The evidence is kept in the store, for every node and through restarts.

use consent_proof::{state::NOW, statement::Change};

use crate::{
    queue::Rejection,
    snapshot::Snapshot,
    status::Halt,
    store::{Chain, LossEvidence, Store},
};

#[derive(Default)]
pub(super) struct RestoreDetector {
    /// The strongest evidence that the log contradicts.
    evidence: Option<LossEvidence>,
}

impl RestoreDetector {
    pub(super) fn has_stopped_signing(&self) -> bool {
        self.evidence.is_some()
    }

    /// Starts a turn from the evidence that the store has.
    pub(super) fn load(
        &mut self,
        stored: Option<LossEvidence>,
        store: &mut dyn Store,
        chain: &Chain,
    ) {
        // Proof is weighed again, as the store may have failed to keep it. A cosigner's claim is
        // not: the cosigner repeats it if it stands, and may have withdrawn it at another node.
        let proof = self.evidence.take().filter(LossEvidence::is_proof);
        self.evidence = stored.filter(|stored| stored.contradicts(chain));
        if let Some(proof) = proof {
            self.weigh(proof, store, chain);
        }
    }

    /// Keeps `new` if it is stronger than what is known, or withdraws that.
    pub(super) fn weigh(&mut self, new: LossEvidence, store: &mut dyn Store, chain: &Chain) {
        if new.supersedes(self.evidence.as_ref(), chain) {
            record(store, &new);
            self.evidence = Some(new).filter(|new| new.contradicts(chain));
        }
    }

    /// Lets signing go on if what was just committed has settled the matter.
    pub(super) fn forget_if_settled(&mut self, store: &mut dyn Store, chain: &Chain) {
        if let Some(settled) = self.evidence.take_if(|known| !known.contradicts(chain))
            && let Some(cosigner) = settled.claimant().cloned()
        {
            // A claim is settled by dropping its cosigner from the policy. If it stayed in the
            // store, it would stop the ledger again when a later policy named that cosigner.
            record(store, &LossEvidence::withdrawn(settled.origin, cosigner));
        }
    }

    /// The database lacks entries under this node's `own` head. Nodes that never had those entries
    /// cannot tell, so the head is left in the database as proof.
    pub(super) fn warn_other_nodes(&mut self, own: &Snapshot, store: &mut dyn Store) {
        if self.evidence.as_ref().is_some_and(LossEvidence::is_proof) {
            return;
        }
        let origin = own.state.authority().origin(NOW);
        let proof = LossEvidence::signed(origin, own.head.checkpoint(), own.head.note.clone());
        // If the database does not take it, the next turn tries again.
        self.evidence = store.record(&proof).is_ok().then_some(proof);
    }

    /// A ledger that has stopped takes only the votes for `changes` that would let it go on.
    pub(super) fn admit(&self, changes: &[Change]) -> Result<(), Rejection> {
        match &self.evidence {
            Some(known) if !changes.iter().any(|change| known.is_answered_by(change)) => {
                Err(Rejection::Unavailable(known.remedy()))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn halt(&self) -> Option<Halt> {
        let known = self.evidence.as_ref()?;
        Some(Halt {
            why: known.remedy(),
            refuses_lookups: true,
            claim: known.claimant().map(|key| (key.clone(), known.size)),
        })
    }
}

fn record(store: &mut dyn Store, evidence: &LossEvidence) {
    if let Err(error) = store.record(evidence) {
        tracing::error!("a later head cannot be saved: {error}");
    }
}
