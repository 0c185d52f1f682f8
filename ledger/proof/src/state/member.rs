//! Members and the invites that they join by. They stand outside the authority, so that a client's
//! work does not grow with the size of the team.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Principal, key::PublicKey};

/// A principal who joined by an invite.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Member {
    /// The groups that the invite gave. An amendment can replace them.
    pub groups: BTreeSet<String>,
    /// The index of the join.
    pub index: u64,
    /// The key for reads, requests and reports.
    pub key: PublicKey,
    /// The member's name.
    pub name: Principal,
    /// Who signed the invite.
    pub sponsor: Sponsor,
}

/// The admin who signed an invite.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Sponsor {
    /// The index of the invite.
    pub index: u64,
    /// The key that signed it.
    pub key: PublicKey,
    /// That key's owner.
    pub principal: Principal,
}
