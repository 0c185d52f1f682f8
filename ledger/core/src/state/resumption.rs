//! The recorded way on, for a ledger whose last entries are lost for good.
//!
//! The log goes on under a new origin, so no head of it contradicts one that was signed before, and
//! no witness is asked to cosign a fork. A client that saw a lost entry follows only if admins whom
//! it already trusted voted for this.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Authority, NOW};
use crate::{
    Principal,
    key::PublicKey,
    log::{self, Checkpoint},
    statement::Role,
};

/// A decision that the log ends at `kept`, whatever was signed beyond it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resumption {
    /// The index of the entry that enacted it.
    pub index: u64,
    /// What is left of the log.
    pub kept: Checkpoint,
    /// The admins who voted for it, and their keys.
    pub voters: BTreeMap<Principal, PublicKey>,
}

impl Authority {
    /// Each time that the ledger has given entries up, oldest first.
    pub fn resumptions(&self) -> &[Resumption] {
        &self.resumptions
    }

    /// The name of the log in notes about it at `size`.
    pub fn origin(&self, size: u64) -> String {
        match self
            .resumptions
            .partition_point(|resumed| resumed.index < size)
        {
            0 => log::origin(self.ledger),
            count => format!("{}/{}", log::origin(self.ledger), count + 1),
        }
    }

    /// The resumption by which `other` leaves this history, if a quorum of this one's admins voted
    /// for it. The lost entries may have ended a stolen key, so `other`'s own word is not enough.
    pub fn agrees_to<'a>(&self, other: &'a Self) -> Option<&'a Resumption> {
        let next = other
            .resumptions
            .strip_prefix(self.resumptions.as_slice())?
            .first()?;
        let is_admin = |(name, key): &(&Principal, &PublicKey)| {
            self.require_role(name, key, Role::Admin, NOW).is_ok()
        };
        let votes = next.voters.iter().filter(is_admin).count();
        (votes >= self.policy().admin_quorum as usize).then_some(next)
    }
}
