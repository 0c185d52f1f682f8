//! What principals sign.
//!
//! Every type here declares its fields in sorted order and leaves out those that are empty, so
//! that each statement has one spelling: see [`json::record`].

mod authority;
mod cosigners;
mod format;
mod policy;
mod report;
mod review;
mod signed;

use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use self::{authority::*, cosigners::*, policy::*, report::*, review::*, signed::*};
pub use crate::role::Role;
use crate::{Device, Digest, Principal, ServerName, Time, json};

/// Ends the `client` of each program that reads format 2, whatever the format of what it signs.
const READS_FORMAT_2: &str = " format/2";
/// The largest signed statement, in bytes.
pub const MAX_BYTES: usize = 64 << 10;

/// One principal's word, for one ledger, at one time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Statement {
    /// What is said.
    pub body: Body,
    /// The program that made it, its version, and the latest format that it reads.
    pub client: String,
    /// A version 7 UUID that holds `time`.
    pub id: Uuid,
    /// The ledger's id: the digest of its first statement, in which this is zeros.
    pub ledger: Digest,
    /// How the signer says that a decision was made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub manner: Option<Manner>,
    /// Who says it.
    pub principal: Principal,
    /// The signer's time.
    pub time: Time,
    /// The earliest format that can hold it.
    pub version: u32,
}

impl Statement {
    /// A statement whose id is made of `time` and `random`.
    pub fn new(
        ledger: Digest,
        principal: Principal,
        body: Body,
        time: Time,
        random: [u8; 10],
    ) -> Self {
        let statement = Self {
            body,
            client: format!("consent/{}{READS_FORMAT_2}", env!("CARGO_PKG_VERSION")),
            id: uuid::Builder::from_unix_timestamp_millis(time.millis(), &random).into_uuid(),
            ledger,
            manner: None,
            principal,
            time,
            version: 0,
        };
        statement.versioned()
    }

    /// The same statement, as that of `principal`.
    #[must_use]
    pub fn by(self, principal: Principal) -> Self {
        Self { principal, ..self }.versioned()
    }

    /// The same statement, saying that it was made in `manner`. That needs format 2.
    #[must_use]
    pub fn made(self, manner: Manner) -> Self {
        let manner = Some(manner);
        Self { manner, ..self }.versioned()
    }

    fn versioned(self) -> Self {
        let version = self.format().into();
        Self { version, ..self }
    }

    /// Whether the program that made it says that it reads format 2.
    pub fn client_reads_format_2(&self) -> bool {
        self.client.ends_with(READS_FORMAT_2)
    }

    /// The canonical bytes, over which the SSH signature is made.
    pub fn bytes(&self) -> Vec<u8> {
        json::record(self)
    }
}

/// How a decision was made. It is the signer's claim, and no rule reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Manner {
    /// Whether a person was asked, at a terminal.
    pub asked: bool,
    /// Whether the key needs a passphrase, an agent or a touch.
    pub protected: bool,
}

impl fmt::Display for Manner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let asked = if self.asked {
            "a person was asked"
        } else {
            "nobody was asked"
        };
        let key = if self.protected {
            "protected"
        } else {
            "unprotected"
        };
        write!(f, "{asked}, and the key was {key}")
    }
}

/// The kinds of statement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Body {
    /// Founds the ledger.
    Genesis(Genesis),
    /// An admin's vote to change keys, roles, groups or the policy.
    Authority(Amendment),
    /// An admin lets the holder of a key join.
    Invite(Invite),
    /// A new member enrols.
    Join(Join),
    /// A member asks for a review.
    Request(Request),
    /// A reviewer approves a subject.
    Approve(Approve),
    /// A reviewer closes a request.
    Deny(Deny),
    /// A reviewer or an admin ends approvals.
    Revoke(Revoke),
    /// A client saw a server differ from its approval.
    Drift(Drift),
    /// A client refused a start or a call.
    Refusal(Refusal),
    /// A principal loaded a subject for the first time.
    Load(Load),
    /// An admin removes a stored subject.
    Erase(Erase),
    /// A reviewer or an admin refuses code or hosts, whatever is approved.
    Block(Blocking),
    /// A reviewer's vote to lift blocks.
    Unblock(Blocking),
    /// A guard that only reports let through what it would have refused.
    RanUnapproved(Refusal),
    /// A principal took the guard off a server.
    Unwrap(Unwrap),
    /// A machine lists its servers.
    Inventory(Inventory),
}

impl Body {
    /// The name of every kind. Indexes store a kind's position, so new ones go last.
    pub const KINDS: [&str; 17] = [
        "genesis",
        "authority",
        "invite",
        "join",
        "request",
        "approve",
        "deny",
        "revoke",
        "drift",
        "refusal",
        "load",
        "erase",
        "block",
        "unblock",
        "ran_unapproved",
        "unwrap",
        "inventory",
    ];

    /// The kinds that can change a verdict.
    pub const DECISIONS: [&str; 7] = [
        "authority",
        "approve",
        "deny",
        "revoke",
        "erase",
        "block",
        "unblock",
    ];

    /// The kind's name.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Genesis(_) => "genesis",
            Self::Authority(_) => "authority",
            Self::Invite(_) => "invite",
            Self::Join(_) => "join",
            Self::Request(_) => "request",
            Self::Approve(_) => "approve",
            Self::Deny(_) => "deny",
            Self::Revoke(_) => "revoke",
            Self::Drift(_) => "drift",
            Self::Refusal(_) => "refusal",
            Self::Load(_) => "load",
            Self::Erase(_) => "erase",
            Self::Block(_) => "block",
            Self::Unblock(_) => "unblock",
            Self::RanUnapproved(_) => "ran_unapproved",
            Self::Unwrap(_) => "unwrap",
            Self::Inventory(_) => "inventory",
        }
    }

    /// Whether it can change a verdict.
    pub fn is_decision(&self) -> bool {
        Self::DECISIONS.contains(&self.kind())
    }

    /// The server that it is about.
    pub fn server(&self) -> Option<&ServerName> {
        match self {
            Self::Request(Request { server, .. })
            | Self::Approve(Approve { server, .. })
            | Self::Deny(Deny { server, .. })
            | Self::Revoke(Revoke { server, .. })
            | Self::Drift(Drift { server, .. })
            | Self::Refusal(Refusal { server, .. })
            | Self::RanUnapproved(Refusal { server, .. })
            | Self::Unwrap(Unwrap { server, .. })
            | Self::Load(Load { server, .. }) => Some(server),
            _ => None,
        }
    }

    /// The principals to whom it does something, by name.
    pub fn affected(&self) -> Vec<&Principal> {
        match self {
            Self::Genesis(genesis) => vec![&genesis.admin],
            Self::Authority(it) => it.changes.iter().filter_map(Change::principal).collect(),
            Self::Invite(invite) => invite.name.iter().collect(),
            Self::Approve(approve) => approve.scope.principals.iter().collect(),
            _ => Vec::new(),
        }
    }

    /// The subject or the attachment that it is about.
    pub fn digest(&self) -> Option<Digest> {
        match self {
            Self::Revoke(Revoke { digest, .. })
            | Self::Refusal(Refusal { digest, .. })
            | Self::RanUnapproved(Refusal { digest, .. }) => *digest,
            Self::Load(Load { digest, .. }) | Self::Erase(Erase { digest, .. }) => Some(*digest),
            _ => self.stored_subject(),
        }
    }

    /// The subject or the attachment that must be stored beside the log before this is accepted.
    pub fn stored_subject(&self) -> Option<Digest> {
        match self {
            Self::Request(Request { digest, .. }) | Self::Approve(Approve { digest, .. }) => {
                Some(*digest)
            }
            Self::Drift(drift) => drift.digest,
            _ => self.attachment(),
        }
    }

    /// The digest of its [attachment](crate::attachment).
    pub fn attachment(&self) -> Option<Digest> {
        match self {
            Self::Authority(amendment) => amendment.note,
            Self::Inventory(inventory) => Some(inventory.digest),
            _ => None,
        }
    }

    /// What a report says was running, and where.
    pub fn sighting(&self) -> Option<&Sighting> {
        match self {
            Self::Load(Load { seen, .. })
            | Self::Refusal(Refusal { seen, .. })
            | Self::RanUnapproved(Refusal { seen, .. }) => seen.as_ref(),
            Self::Unwrap(unwrap) => Some(&unwrap.seen),
            _ => None,
        }
    }

    /// Its identity, version, device and caller.
    pub fn claims(&self) -> [Option<&str>; 4] {
        let device = self.device().map(Device::as_str);
        [self.identity(), self.version(), device, self.caller()]
    }

    /// Whom a gateway says that a report is about.
    pub fn caller(&self) -> Option<&str> {
        match self {
            Self::Load(Load { caller, .. })
            | Self::Refusal(Refusal { caller, .. })
            | Self::RanUnapproved(Refusal { caller, .. }) => caller.as_deref(),
            _ => None,
        }
    }

    /// The machine that it is about.
    pub fn device(&self) -> Option<&Device> {
        match self {
            Self::Inventory(inventory) => Some(&inventory.device),
            _ => self.sighting().map(|seen| &seen.device),
        }
    }

    /// The version that it claims for its package.
    pub fn version(&self) -> Option<&str> {
        match self {
            Self::Request(request) => request.version.as_deref(),
            _ => self.sighting()?.version.as_deref(),
        }
    }

    /// The identity that it claims for its subject.
    pub fn identity(&self) -> Option<&str> {
        match self {
            Self::Request(Request { identity, .. }) | Self::Approve(Approve { identity, .. }) => {
                Some(identity)
            }
            _ => self.sighting().map(|seen| seen.identity.as_str()),
        }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
