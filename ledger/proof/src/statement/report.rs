//! What machines observe. A report is its signer's claim, and approves nothing.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::{Device, Digest, ServerName, json};

/// A report that a server differs from its approval. It marks that approval stale.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Drift {
    /// The nearest approved subject.
    pub approved: Digest,
    /// The subject that holds the changed manifest. A changed launch has none: its values never
    /// leave a machine unasked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub digest: Option<Digest>,
    /// The paths of the changed fields, without their values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fields: Vec<String>,
    /// The server's name.
    pub server: ServerName,
}

impl Drift {
    /// What all reports of one change share, with its content or without.
    pub fn change(&self) -> Digest {
        Digest::of(json::record(&(self.approved, &self.fields)))
    }
}

/// A report that a start or a call was refused. It never holds a call's arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Refusal {
    /// Whose call it was, if the signer is a gateway.
    #[serde(default, skip_serializing_if = "is_default")]
    pub caller: Option<String>,
    /// The approved subject, if there was one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub digest: Option<Digest>,
    /// The version of the policy in force.
    pub policy: u64,
    /// Why.
    pub reason: String,
    /// What it was, and where.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seen: Option<Sighting>,
    /// The server's name.
    pub server: ServerName,
    /// The tool that was called.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tool: Option<String>,
}

/// A report that the signer loaded a subject for the first time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Load {
    /// Who loaded it, if the signer is a gateway.
    #[serde(default, skip_serializing_if = "is_default")]
    pub caller: Option<String>,
    /// The subject's digest.
    pub digest: Digest,
    /// What it was, and where.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seen: Option<Sighting>,
    /// The server's name.
    pub server: ServerName,
}

/// A report that a server's entry in a config no longer has a guard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Unwrap {
    /// The client whose config it is.
    pub client: String,
    /// What the entry starts, and where.
    pub seen: Sighting,
    /// The server's name.
    pub server: ServerName,
}

/// Which server a report is about, whatever a config calls it, and on which machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Sighting {
    /// The machine.
    pub device: Device,
    /// The server's identity.
    pub identity: String,
    /// Its package's version, if that is known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
}

impl fmt::Display for Sighting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.identity)?;
        if let Some(version) = &self.version {
            write!(f, "@{version}")?;
        }
        write!(f, " on {}", self.device)
    }
}

/// A machine's list of its servers. The list is an attachment, so one that has not changed costs
/// only this statement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Inventory {
    /// The machine.
    pub device: Device,
    /// The attachment's digest.
    pub digest: Digest,
}
