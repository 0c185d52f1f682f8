//! Statements about who may say what.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Policy, is_default};
use crate::role::Role;
use crate::{Digest, Principal, Time, key::PublicKey, log::Checkpoint};

/// The first statement, signed by the ledger's own key. Its digest is the ledger's id, so to pin
/// the id is to pin the first admin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Genesis {
    /// The first admin, who is also the first reviewer.
    pub admin: Principal,
    /// That principal's key.
    pub key: PublicKey,
    /// Version 1 of the policy.
    pub policy: Policy,
}

/// An admin's vote for a list of changes. They take effect together, when a quorum of admins has
/// voted for the same list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Amendment {
    /// The changes, in order.
    pub changes: Vec<Change>,
    /// The digest of an attachment that says why, for those who hold a role.
    #[serde(default, skip_serializing_if = "is_default")]
    pub note: Option<Digest>,
    /// The digest of the link before this one.
    pub previous: Digest,
    /// Why, for every member to read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
}

/// One change of authority.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Change {
    /// Enrols a key, and its principal if that is new.
    AddKey {
        /// Whether the key is only for reads, requests and reports, and can decide nothing.
        #[serde(default, skip_serializing_if = "is_default")]
        device: bool,
        /// The key.
        key: PublicKey,
        /// Its owner.
        principal: Principal,
    },
    /// Ends a key.
    EndKey {
        /// The key.
        key: PublicKey,
        /// Its owner.
        principal: Principal,
        /// If it was stolen, the index from which what it signed no longer counts. Otherwise it
        /// is retired, and all that it signed stands.
        #[serde(default, skip_serializing_if = "is_default")]
        stolen_from: Option<u64>,
    },
    /// Lets a key only read, request and report from now on. What it has signed stands.
    LimitKey {
        /// The key.
        key: PublicKey,
        /// Its owner.
        principal: Principal,
    },
    /// Gives a role.
    Grant {
        /// To whom.
        principal: Principal,
        /// The role.
        role: Role,
    },
    /// Takes a role away.
    Withdraw {
        /// From whom.
        principal: Principal,
        /// The role.
        role: Role,
    },
    /// Sets all of a principal's groups.
    Groups {
        /// The groups.
        groups: BTreeSet<String>,
        /// Whose they are.
        principal: Principal,
    },
    /// Ends a principal's roles and keys for good. The name is never used again.
    Remove(Principal),
    /// Ends the invite that has this key. Those who joined by it stay.
    CancelInvite(PublicKey),
    /// Sets the next version of the policy.
    Policy(Policy),
    /// Replaces the key that signs heads and checkpoints.
    LedgerKey(PublicKey),
    /// Gives up whatever the ledger once had beyond this tree, and goes on under a new origin.
    Resume(Checkpoint),
}

impl Change {
    /// The principal whom it is about.
    pub fn principal(&self) -> Option<&Principal> {
        match self {
            Self::AddKey { principal, .. }
            | Self::EndKey { principal, .. }
            | Self::LimitKey { principal, .. }
            | Self::Grant { principal, .. }
            | Self::Withdraw { principal, .. }
            | Self::Groups { principal, .. }
            | Self::Remove(principal) => Some(principal),
            Self::CancelInvite(_) | Self::Policy(_) | Self::LedgerKey(_) | Self::Resume(_) => None,
        }
    }
}

/// The terms on which the holder of a key may enrol members.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Invite {
    /// The digest of the latest change of authority.
    pub authority: Digest,
    /// When it ends.
    pub expires: Time,
    /// The groups of those who join.
    #[serde(default, skip_serializing_if = "is_default")]
    pub groups: BTreeSet<String>,
    /// The key that signs joins.
    pub key: PublicKey,
    /// The only name that may join. A fleet's invite has none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<Principal>,
    /// How many may join.
    pub uses: u64,
}

/// Enrols the statement's principal as a member. An invite's key signs it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Join {
    /// The member's own key, for reads, requests and reports.
    pub key: PublicKey,
}
