//! A sign that the log once had entries that it now lacks, as after a restore from an old backup.

use std::cmp::Ordering;

use consent_proof::{
    Digest,
    log::{Checkpoint, CosignerKey},
    state::Authority,
    statement::{Change, Policy},
    text::visible,
};
use serde::{Deserialize, Serialize};

use super::Chain;

/// A tree that someone has seen under the ledger's signature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LossEvidence {
    pub(crate) origin: String,
    pub(crate) size: u64,
    /// A cosigner tells only the size.
    pub(crate) root: Option<Digest>,
    pub(crate) shown: ShownBy,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ShownBy {
    /// By the ledger's own signed note, which is proof.
    Note(String),
    /// By a cosigner's unsigned word, which holds only until it cosigns or the policy drops it.
    Word(CosignerKey),
}

impl LossEvidence {
    /// The `tree` of a `note` whose signature has been checked.
    pub(crate) fn signed(origin: String, tree: Checkpoint, note: String) -> Self {
        Self {
            origin,
            size: tree.size,
            root: Some(tree.root),
            shown: ShownBy::Note(note),
        }
    }

    /// Takes back whatever `cosigner` has said of `origin`.
    pub(crate) fn withdrawn(origin: String, cosigner: CosignerKey) -> Self {
        Self {
            origin,
            size: 0,
            root: None,
            shown: ShownBy::Word(cosigner),
        }
    }

    /// Whether it bears the ledger's own signature.
    pub(crate) fn is_proof(&self) -> bool {
        self.claimant().is_none()
    }

    /// The cosigner on whose word alone it rests.
    pub(crate) fn claimant(&self) -> Option<&CosignerKey> {
        match &self.shown {
            ShownBy::Note(_) => None,
            ShownBy::Word(key) => Some(key),
        }
    }

    /// False once the entries are back, or the admins have given them up.
    pub(crate) fn contradicts(&self, chain: &Chain) -> bool {
        let authority = chain.state.authority();
        if self.is_dropped_by(authority.policy()) {
            return false;
        }
        match authority
            .start_of(&self.origin)
            .cmp(&Some(authority.resumed_at()))
        {
            Ordering::Less => false,
            Ordering::Equal => (chain.tree().root(self.size))
                .is_none_or(|root| self.root.is_some_and(|shown| shown != root)),
            Ordering::Greater => true,
        }
    }

    /// Whether it takes the place of `known`. Of two proofs the larger is kept, so that restoring
    /// some of the entries is not enough.
    pub(crate) fn supersedes(&self, known: Option<&Self>, chain: &Chain) -> bool {
        let is_news = match (&self.shown, known.map(|known| (known, &known.shown))) {
            (ShownBy::Word(key), Some((known, ShownBy::Word(earlier)))) if key == earlier => {
                return self != known;
            }
            (_, None | Some((_, ShownBy::Word(_)))) => true,
            (ShownBy::Word(_), Some((_, ShownBy::Note(_)))) => false,
            (ShownBy::Note(_), Some((known, ShownBy::Note(_)))) => {
                let authority = chain.state.authority();
                self.rank(authority) > known.rank(authority)
            }
        };
        is_news && self.contradicts(chain)
    }

    fn rank(&self, authority: &Authority) -> impl Ord {
        (authority.start_of(&self.origin), self.size)
    }

    /// Whether `change` would end it, so that a ledger that has stopped must take votes for that.
    pub(crate) fn is_answered_by(&self, change: &Change) -> bool {
        match change {
            Change::Resume(_) => true,
            Change::Policy(policy) => self.is_dropped_by(policy),
            _ => false,
        }
    }

    fn is_dropped_by(&self, policy: &Policy) -> bool {
        self.claimant()
            .is_some_and(|key| policy.cosigners().all(|cosigner| cosigner.key != *key))
    }

    pub(crate) fn remedy(&self) -> String {
        let (sign, otherwise) = match self.claimant() {
            None => ("it was shown a head of its own".into(), ""),
            Some(key) => (
                format!(
                    "its cosigner {} says that it holds a tree",
                    visible(key.name())
                ),
                ". If nothing was lost, mend that cosigner or drop it from the policy",
            ),
        };
        format!(
            "the ledger has stopped signing: {sign}, of {} entries, that its log lacks, as after a restore from an old backup. \
             Stop it and run `consent restore --from DIR` on a mirror's or a newer backup's folder. \
             If those entries are lost for good, the admins run `consent resume`{otherwise}",
            self.size
        )
    }
}
