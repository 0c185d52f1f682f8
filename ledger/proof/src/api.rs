//! The bodies of the HTTP API that carry no proof. Clients use them to find things, never to decide.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Device, Digest, Principal, Record, ServerName, Time, statement::Body};

/// Which entries to list. All that is given must hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    /// About this server.
    pub server: Option<ServerName>,
    /// Signed by this principal.
    pub principal: Option<Principal>,
    /// Signed by this principal, or done to them: an invite, a change of authority, or a scope.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<Principal>,
    /// Of this kind, or of one of several that commas part.
    pub kind: Option<String>,
    /// About this subject.
    pub digest: Option<Digest>,
    /// That names this package, URL or script, whatever a config calls it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    /// That reports or requests this version of a package.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Reported from this machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<Device>,
    /// Reported by a gateway in this caller's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    /// That names this tool, or that approves, requests or reports content which has it.
    pub tool: Option<String>,
    /// Recorded at this time or after it.
    pub since: Option<Time>,
    /// Recorded before this time.
    pub until: Option<Time>,
    /// With this statement id.
    pub id: Option<Uuid>,
    /// At this index or after it.
    pub from: Option<u64>,
    /// Before this index.
    pub before: Option<u64>,
    /// Newest first.
    pub reverse: bool,
    /// At most this many: 100 unless given, and never over 1,000.
    pub limit: Option<usize>,
}

impl Filter {
    /// The kinds that `kind` lists.
    pub fn kinds(&self) -> impl Iterator<Item = &str> {
        self.kind.iter().flat_map(|kinds| kinds.split(','))
    }

    /// What it asks of the [`Body::claims`] of an entry, in their order.
    pub fn claims(&self) -> [Option<&str>; 4] {
        [
            self.identity.as_deref(),
            self.version.as_deref(),
            self.device.as_ref().map(Device::as_str),
            self.caller.as_deref(),
        ]
    }

    /// Checks what the fields' types cannot. The error names the field.
    pub fn check(&self) -> Result<(), String> {
        if self.kinds().any(|kind| !Body::KINDS.contains(&kind)) {
            Err(format!("`kind` must be one of {}", Body::KINDS.join(", ")))
        } else if self.limit == Some(0) {
            Err("`limit` must be 1 or more".into())
        } else if self.until.is_some() && self.since > self.until {
            Err("`since` must not be later than `until`".into())
        } else {
            Ok(())
        }
    }
}

/// One page of the log.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Page {
    /// The records. A page may have few or none though more follow.
    pub records: Vec<Record>,
    /// If there may be more: the next page's `from`, or in reverse its `before`.
    pub next: Option<u64>,
    /// The size of the log that was searched: the `from` by which to ask for what is new.
    #[serde(default)]
    pub size: u64,
    /// Whether the page ends early because the indexes are being rebuilt. `next` still leads to
    /// every match.
    #[serde(default)]
    pub incomplete: bool,
}

/// A server, as the ledger sums it up.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct ServerSummary {
    /// Its name.
    pub name: ServerName,
    /// Every identity that has been approved under its name.
    pub identities: Vec<String>,
    /// The subjects that have a quorum and have not expired, newest first.
    pub approved: Vec<Digest>,
    /// The ids of its open requests.
    pub requests: Vec<Uuid>,
    /// The index of the latest vote of each approval that lacks its quorum.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub short_of_quorum: Vec<u64>,
    /// When its first approval to end does so.
    pub expires: Option<Time>,
}

/// A way in to the console, good for one use.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct ConsoleLink {
    /// What follows the ledger's URL.
    pub path: String,
    /// When it stops working.
    pub expires: Time,
}

/// All that the ledger has lately signed, which a mirror serves in its turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Notes {
    /// The checkpoint of `head`'s tree.
    pub checkpoint: String,
    /// The latest head that has the cosignatures that the policy requires, if it requires any.
    pub cosigned: Option<Cosigned>,
    /// The latest head.
    pub head: String,
}

/// A head, and the lines that cosign its checkpoint.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Cosigned {
    /// The lines.
    pub cosignatures: String,
    /// The head.
    pub head: String,
}

/// A head that the ledger signed, and that it seems to have lost.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct LaterHead {
    /// The head.
    pub head: String,
}

/// An error, as RFC 9457 describes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Problem {
    /// The status's name.
    pub title: String,
    /// The HTTP status.
    pub status: u16,
    /// The cause and the remedy.
    pub detail: String,
}
