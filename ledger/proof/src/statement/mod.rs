//! What principals sign.
//!
//! Every type here declares its fields in sorted order and leaves out those that are empty, so
//! that each statement has one spelling: see [`json::record`].

mod authority;
mod cosigners;
mod format;
mod policy;
mod review;
mod signed;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use self::{authority::*, cosigners::*, policy::*, review::*, signed::*};
use crate::{Digest, Principal, ServerName, Time, json};

/// Ends the `client` of each program that reads format 2, whatever the format of what it signs.
const READS_FORMAT_2: &str = " format/2";
/// The largest signed statement, in bytes.
pub const MAX_BYTES: usize = 64 << 10;

/// One principal's word, for one ledger, at one time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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
        let mut statement = Self {
            body,
            client: format!("consent/{}{READS_FORMAT_2}", env!("CARGO_PKG_VERSION")),
            id: uuid::Builder::from_unix_timestamp_millis(time.millis(), &random).into_uuid(),
            ledger,
            principal,
            time,
            version: 0,
        };
        statement.version = statement.format().into();
        statement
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

/// The kinds of statement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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
}

impl Body {
    /// The name of every kind.
    pub const KINDS: [&str; 12] = [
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
    ];

    /// The kinds that can change a verdict.
    pub const DECISIONS: [&str; 5] = ["authority", "approve", "deny", "revoke", "erase"];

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
            | Self::Load(Load { server, .. }) => Some(server),
            _ => None,
        }
    }

    /// The subject that it is about.
    pub fn digest(&self) -> Option<Digest> {
        match self {
            Self::Revoke(Revoke { digest, .. }) | Self::Refusal(Refusal { digest, .. }) => *digest,
            Self::Load(Load { digest, .. }) | Self::Erase(Erase { digest, .. }) => Some(*digest),
            _ => self.stored_subject(),
        }
    }

    /// The subject that must be stored beside the log before this is accepted.
    pub fn stored_subject(&self) -> Option<Digest> {
        match self {
            Self::Request(Request { digest, .. }) | Self::Approve(Approve { digest, .. }) => {
                Some(*digest)
            }
            Self::Drift(drift) => drift.digest,
            _ => None,
        }
    }

    /// The identity that it claims for its subject.
    pub fn identity(&self) -> Option<&str> {
        match self {
            Self::Request(Request { identity, .. }) | Self::Approve(Approve { identity, .. }) => {
                Some(identity)
            }
            _ => None,
        }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
