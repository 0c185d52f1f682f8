//! The recorded way on, for a ledger whose last entries are lost for good.
//!
//! The log goes on under a new origin, so no head of it contradicts one that was signed before, and
//! no witness is asked to cosign a fork. A client that saw a lost entry follows only if admins whom
//! it already trusted voted for this.
//!
//! An origin ends in the time of the vote that began it. A count would not do: a resumption can be
//! lost too, and the next would then take the same origin.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Authority, NOW};
use crate::{
    Principal, Time,
    key::PublicKey,
    log::{self, Checkpoint, Head, note::Verifier},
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
    /// When the admin who completed it signed, which is after any resumption before it.
    pub time: Time,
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
        let first = log::origin(self.ledger);
        match self
            .resumptions
            .iter()
            .rfind(|resumed| resumed.index < size)
        {
            None => first,
            Some(resumed) => format!("{first}/{}", resumed.time.millis()),
        }
    }

    /// When the present origin began. The first began at zero.
    pub fn resumed_at(&self) -> Time {
        self.resumptions
            .last()
            .map(|resumed| resumed.time)
            .unwrap_or_default()
    }

    /// When `origin` began, if it is a name that this ledger could have.
    pub fn start_of(&self, origin: &str) -> Option<Time> {
        match origin.strip_prefix(&log::origin(self.ledger))? {
            "" => Some(Time::default()),
            rest => rest.strip_prefix('/')?.parse().ok().map(Time::from_millis),
        }
    }

    /// Reads a head that the key now in force signed, under any origin that began by `now`, and
    /// returns that too. A replaced key does not count, as it may be a thief's.
    pub fn open_own_head(&self, note: &str, now: Time) -> Option<(String, Head)> {
        let name = log::claimed_origin(note)?;
        self.start_of(name).filter(|start| *start <= now)?;
        let verifier = Verifier {
            name: name.into(),
            ..self.verifier(NOW)
        };
        Head::open(note, &verifier).map(|head| (verifier.name, head))
    }

    /// The resumption by which `other` leaves this history, if a quorum of this one's admins voted
    /// for it. The lost entries may have ended a stolen key, so `other`'s own word is not enough.
    pub fn agrees_to<'a>(&self, other: &'a Self) -> Option<&'a Resumption> {
        let next = other
            .resumptions
            .iter()
            .find(|resumed| resumed.time > self.resumed_at())?;
        let is_admin = |(name, key): &(&Principal, &PublicKey)| {
            self.require_role(name, key, Role::Admin, NOW).is_ok()
        };
        let votes = next.voters.iter().filter(is_admin).count();
        (votes >= self.policy().admin_quorum as usize).then_some(next)
    }
}
