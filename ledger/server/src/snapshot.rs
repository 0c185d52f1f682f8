//! The ledger at one signed head. It never changes, so any number of threads can answer from it.

use consent_proof::{
    log::{Head, Tree},
    lookup::View,
    state::State,
};

#[derive(Clone)]
pub(crate) struct Snapshot {
    pub(crate) head: Head,
    /// The head's tree, signed for cosigners. A mirror has none until its ledger gives it one.
    pub(crate) checkpoint: Option<String>,
    pub(crate) cosignatures: String,
    pub(crate) state: State,
}

impl Snapshot {
    pub(crate) fn new(head: Head, state: State) -> Self {
        Self {
            head,
            checkpoint: None,
            cosignatures: String::new(),
            state,
        }
    }

    pub(crate) fn cosigned(&self, cosignatures: String) -> Self {
        Self {
            cosignatures,
            ..self.clone()
        }
    }

    pub(crate) fn view<'a>(&'a self, tree: &'a Tree) -> View<'a> {
        View {
            head: &self.head,
            state: &self.state,
            tree,
        }
    }
}
