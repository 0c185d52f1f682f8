//! Proof that a ledger misbehaved, which stands with the auditor's copy of the log and no network.

use serde::{Deserialize, Serialize};

use crate::{
    Digest,
    audit::{Audit, Finding},
    log::{Checkpoint, Head, merkle},
    lookup::{Proven, Untrusted},
    state::Authority,
    statement::Authentic,
};

/// Two notes that the ledger signed, and what contradicts them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Evidence {
    /// The last head that the auditor accepted.
    pub accepted: String,
    /// The head or checkpoint that it did not.
    pub refused: String,
    /// The first entry under `refused` that does not follow the auditor's copy.
    pub record: Option<Proven>,
}

/// What evidence proves.
#[derive(Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "each message is the variant's documentation")]
pub enum Misbehaviour {
    #[error(
        "the ledger has forked: it signed trees of {0} and {1} entries that cannot both be true"
    )]
    Fork(u64, u64),
    #[error(
        "the ledger has been rolled back: it signed a head of {0} entries, and later one of {1}"
    )]
    Rollback(u64, u64),
    #[error("the ledger signed a head over a false {0}")]
    FalseEntry(Finding),
}

impl Evidence {
    /// What this proves, given an `audit` of the auditor's copy. Made-up evidence proves nothing.
    pub fn proves(&self, mut audit: Audit) -> Option<Misbehaviour> {
        let authority = audit.state()?.authority();
        let (refused, refused_head) = open(authority, &self.refused)?;
        let accepted = authority.open_head(&self.accepted);
        let accepted = accepted.filter(|head| audit.check_root(head.checkpoint()).is_ok());
        if let Some(accepted) = accepted.as_ref().filter(|head| refused.size <= head.size) {
            let later = refused_head.filter(|head| Untrusted::is_rollback(accepted, head));
            return match audit.check_root(refused) {
                Err(_) => Some(Misbehaviour::Fork(accepted.size, refused.size)),
                Ok(()) => later.map(|head| Misbehaviour::Rollback(accepted.size, head.size)),
            };
        }
        let Proven { inclusion, record } = self.record.as_ref()?;
        let (entry, signed) = (&record.entry, record.signed.get().as_bytes());
        let is_signed = merkle::check_inclusion(
            inclusion,
            entry.hash(),
            entry.index,
            refused.size,
            refused.root,
        );
        let before = audit
            .tree()
            .leaves()
            .get(entry.index.checked_sub(1)? as usize)?;
        if !is_signed {
            None
        } else if entry.previous != *before {
            let accepted = accepted.filter(|head| entry.index <= head.size)?;
            Some(Misbehaviour::Fork(accepted.size, refused.size))
        } else if entry.index != audit.tree().size() || entry.statement != Digest::of(signed) {
            None
        } else {
            let statement = Authentic::parse(signed).map_err(|error| audit.finding(error.into()));
            let audited = statement.and_then(|statement| audit.step(entry, &statement));
            audited.err().map(Misbehaviour::FalseEntry)
        }
    }
}

fn open(authority: &Authority, note: &str) -> Option<(Checkpoint, Option<Head>)> {
    match authority.open_head(note) {
        Some(head) => Some((head.checkpoint(), Some(head))),
        None => Some((authority.open_checkpoint(note)?, None)),
    }
}
