//! What one machine has said.

use std::{collections::BTreeMap, fmt};

use consent_proof::{Device, Digest, Principal, ServerName, Time, key::PublicKey};
use serde::{Deserialize, Serialize};

use crate::block::Component;

/// An entry of the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Stamp {
    /// Its place.
    pub index: u64,
    /// When it was recorded.
    pub time: Time,
}

/// One machine, or one caller of a gateway.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Who {
    /// Who signs its reports.
    pub principal: Principal,
    /// What it calls itself. Reports in format 1 do not say.
    pub device: Option<Device>,
    /// Whom the principal says it served, as a gateway.
    pub caller: Option<String>,
}

impl Who {
    /// The person that it stands for.
    pub fn person(&self) -> &str {
        self.caller.as_deref().unwrap_or(self.principal.as_str())
    }

    /// Where they were. Any member can name a caller, so the signer is always shown with one.
    pub fn place(&self) -> String {
        match (&self.caller, &self.device) {
            (Some(_), _) => format!("through {}", self.principal),
            (None, Some(device)) => format!("on {device}"),
            (None, None) => String::new(),
        }
    }
}

impl fmt::Display for Who {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(format!("{} {}", self.person(), self.place()).trim_end())
    }
}

/// Something that a machine has said of a server. Many machines say the same, so each is kept once.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Claim {
    pub identity: String,
    pub version: Option<String>,
    /// The approved subject that it matches, or that it was started as.
    pub digest: Option<Digest>,
    pub label: ServerName,
    pub how: How,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum How {
    Listed {
        client: String,
        guarded: bool,
        /// It names no version. The claim's is that of the approval which it matched.
        floats: bool,
        verdict: String,
    },
    Loaded,
    RanUnapproved,
    Refused,
    Unwrapped,
}

impl Claim {
    pub fn is_unguarded(&self) -> bool {
        matches!(
            self.how,
            How::Listed { guarded: false, .. } | How::Unwrapped
        )
    }

    /// Whether it could start another version than the claim's.
    pub fn floats(&self) -> bool {
        self.version.is_none() || matches!(self.how, How::Listed { floats: true, .. })
    }

    pub fn may_start(&self, version: &Option<String>) -> bool {
        self.floats() || self.version == *version
    }

    /// What it is made of, as far as its identity and its version say.
    pub fn parts(&self) -> Vec<Component> {
        let package = self.identity.split_once(':');
        let mut parts = package.map_or_else(Vec::new, |(registry, name)| {
            Component::of_package(registry, name, self.version.as_deref())
        });
        if parts.is_empty() {
            parts.extend(Component::of_identity(&self.identity));
        }
        parts
    }

    /// A refusal names an approved subject only if its server was started as that.
    pub fn is_run(&self) -> bool {
        match self.how {
            How::Loaded | How::RanUnapproved => true,
            How::Refused => self.digest.is_some(),
            How::Listed { .. } | How::Unwrapped => false,
        }
    }
}

/// From one entry to another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Span {
    pub first: Stamp,
    pub last: Stamp,
}

/// An inventory, for as long as a machine went on signing it.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Listing {
    pub digest: Digest,
    pub span: Span,
    pub claims: Vec<usize>,
    pub unread: Vec<String>,
    pub is_erased: bool,
}

/// All that one machine has said.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    pub who: Who,
    /// The key of its latest statement.
    pub key: PublicKey,
    /// That key has ended. With no device, its principal was removed.
    pub is_retired: bool,
    /// It stands for a principal with no working key but those of the devices that they have named.
    pub is_superseded: bool,
    /// Oldest first.
    pub listings: Vec<Listing>,
    pub reports: BTreeMap<usize, Span>,
    /// The entries that have no guard now: those of the latest listing, and those unwrapped since.
    pub unguarded: Vec<usize>,
}

impl Record {
    pub fn listing(&self) -> Option<&Listing> {
        self.listings.last().filter(|listing| !listing.is_erased)
    }

    /// Whether it is a machine that is expected to list its servers.
    pub fn is_counted(&self) -> bool {
        !self.is_retired && !self.is_superseded && self.who.caller.is_none()
    }
}
