//! Which trees a mirror cosigns.

use std::sync::{Mutex, PoisonError};

use consent_ledger::now;
use consent_proof::{
    key::{PublicKey, SigningKey},
    log::{Checkpoint, CosignerKey},
};

/// A mirror's own key, with which it cosigns the heads whose state it has recomputed.
pub struct Cosigner {
    public: CosignerKey,
    private: SigningKey,
}

impl Cosigner {
    /// The cosigner `name`.
    pub fn new(name: &str, private: SigningKey) -> Result<Self, consent_proof::Expected> {
        let public = CosignerKey::new(name, PublicKey::of(&private))?;
        Ok(Self { public, private })
    }

    /// What a policy names it by.
    pub fn key(&self) -> &CosignerKey {
        &self.public
    }
}

/// What a mirror's node has beyond any other.
pub(crate) struct Mirror {
    pub(crate) cosigner: Option<Cosigner>,
    /// The least size that it will still cosign: none before a decision that it knows of, as that
    /// would hide the decision behind a fresh time.
    floor: Mutex<u64>,
}

impl Mirror {
    pub(crate) fn new(cosigner: Option<Cosigner>, floor: u64) -> Self {
        Self {
            cosigner,
            floor: Mutex::new(floor),
        }
    }

    /// Cosigns `tree`, which it has audited, or returns the least size that it would.
    pub(crate) fn cosign(
        &self,
        cosigner: &Cosigner,
        origin: &str,
        tree: Checkpoint,
    ) -> Result<String, u64> {
        // The time is read first, so that it is before any decision that this misses.
        let time = now();
        match self.raise(tree.size) {
            floor if floor > tree.size => Err(floor),
            _ => Ok(cosigner
                .public
                .cosign(origin, tree, time, &cosigner.private)),
        }
    }

    pub(crate) fn raise(&self, size: u64) -> u64 {
        let mut floor = self.floor.lock().unwrap_or_else(PoisonError::into_inner);
        *floor = size.max(*floor);
        *floor
    }
}
