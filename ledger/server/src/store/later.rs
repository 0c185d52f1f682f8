//! A sign that the log once had entries that it now lacks, as after a restore from an old backup.

use consent_core::{Digest, log::Checkpoint, state::NOW};
use serde::{Deserialize, Serialize};

use super::Chain;

/// A tree that someone has seen under the ledger's signature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Later {
    pub(crate) origin: String,
    pub(crate) size: u64,
    /// A witness tells only the size.
    pub(crate) root: Option<Digest>,
    /// The signed note, or the name of the witness.
    pub(crate) shown: String,
}

impl Later {
    /// The `tree` of a `note` whose signature has been checked.
    pub(crate) fn signed(origin: String, tree: Checkpoint, note: String) -> Self {
        Self {
            origin,
            size: tree.size,
            root: Some(tree.root),
            shown: note,
        }
    }

    /// False once the entries are back, or the admins have given them up.
    pub(crate) fn contradicts(&self, chain: &Chain) -> bool {
        let root = chain.tree().root(self.size);
        self.origin == chain.state.authority().origin(NOW)
            && root.is_none_or(|root| self.root.is_some_and(|shown| shown != root))
    }

    pub(crate) fn remedy(&self) -> String {
        format!(
            "the ledger has stopped signing: it was shown a head of its own, of {} entries, that its log lacks, as after a restore from an old backup. \
             Stop it and run `consent restore --from DIR` on a mirror's or a newer backup's folder. \
             If those entries are lost for good, the admins run `consent resume`",
            self.size
        )
    }
}
