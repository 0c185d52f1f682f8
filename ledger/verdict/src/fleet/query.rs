//! What the service is asked about the fleet.

use consent_proof::{Principal, ServerName, Time};
use serde::{Deserialize, Serialize};

/// The question that an [`Overview`](super::Overview) answers.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct FleetQuery {
    /// Only this principal's machines, each with all of its entries.
    pub principal: Option<Principal>,
    /// How many seconds without an inventory make a machine silent: ten days unless given.
    pub silent_after: Option<u64>,
    /// How many entries the asker has seen, perhaps at another node.
    pub since: u64,
}

/// The question that an [`Exposure`](super::Exposure) answers.
#[derive(Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct ExposureQuery {
    /// What to look for, written as for a block.
    pub spec: Option<String>,
    /// Or else all that was approved or run under this name.
    pub server: Option<ServerName>,
    /// When it was published. A version that floated only before then cannot have been it.
    pub published: Option<Time>,
    /// Identities that have no lock in the ledger and are known to depend on it, a line each.
    pub within: String,
    /// How many seconds without an inventory make a machine silent: ten days unless given.
    pub silent_after: Option<u64>,
    /// How many entries the asker has seen, perhaps at another node.
    pub since: u64,
}
