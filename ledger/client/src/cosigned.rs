//! Waiting until the cosigners have an entry. A receipt is the ledger's word alone.

use std::{
    thread,
    time::{Duration, Instant},
};

use consent_proof::api::Cosigned;

use crate::{Ledger, Result};

/// Longer than the ledger takes to give up on a cosigner once and ask it again.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(100);

impl Ledger {
    /// Waits a few seconds for a head that holds the entry at `index` and has the cosignatures that
    /// the policy requires, if any. Returns whether one came.
    pub fn await_cosigners(&self, index: u64) -> Result<bool> {
        let held = self.trust()?.held.map_or_else(|| self.sync(), Ok)?;
        if !held.authority().policy().requires_cosignatures() {
            return Ok(true);
        }
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.is_cosigned(index) {
                Ok(true) => return Ok(true),
                Err(error) if error.is_misbehaviour() => return Err(error),
                _ if Instant::now() >= deadline => return Ok(false),
                _ => thread::sleep(PAUSE),
            }
        }
    }

    fn is_cosigned(&self, index: u64) -> Result<bool> {
        let Some(Cosigned { cosignatures, head }) = self.notes()?.cosigned else {
            return Ok(false);
        };
        let held = self.sync()?;
        let authority = held.authority();
        let Some(head) = authority.open_head(&head).filter(|head| head.size > index) else {
            return Ok(false);
        };
        self.check_agreement(&head, held.head())?;
        let (origin, tree) = (authority.origin(head.size), head.checkpoint());
        Ok(authority
            .policy()
            .cosigned_at(&cosignatures, &origin, tree, head.time)
            .is_ok())
    }
}
