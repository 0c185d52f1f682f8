//! Statements about servers: requests and decisions.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::is_default;
use crate::{BlockSpec, Digest, Principal, ServerName, Time};

/// A reviewer's approval of one subject, within a scope.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Approve {
    /// The digest of the latest change of authority, so that the service cannot leave one out.
    pub authority: Digest,
    /// The requests that it decides, beyond those for the same digest.
    #[serde(default, skip_serializing_if = "is_default")]
    pub closes: BTreeSet<Uuid>,
    /// The subject's digest.
    pub digest: Digest,
    /// The gravest findings in the locked code, by the signer's word. That there are none says nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub findings: Vec<CodeFinding>,
    /// The subject's identity.
    pub identity: String,
    /// The index of the server's latest revocation, so that no replay or race undoes one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lifts: Option<u64>,
    /// The version of the policy in force.
    pub policy: u64,
    /// The subject's profile, which says what its digest covers and what it ignores.
    pub profile: String,
    /// The least quorum that this vote takes, as its server is new and may be one for which the
    /// policy has a higher quorum by name. Only in format 2.
    #[serde(default, skip_serializing_if = "is_default")]
    pub quorum: Option<u32>,
    /// Why.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
    /// Whether the server's other approvals end when this one reaches its quorum.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replace: bool,
    /// Who may use it, where, for what and until when.
    pub scope: Scope,
    /// The server's name.
    pub server: ServerName,
}

/// What a reviewer's program found at one place in a package's code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct CodeFinding {
    /// Its grade.
    pub level: String,
    /// What was found.
    pub message: String,
    /// The file and the line.
    pub place: String,
    /// The id of its rule.
    pub rule: String,
}

/// The bounds of an approval. The default is everyone, everywhere, every tool, with no end.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Scope {
    /// Only in these environments.
    #[serde(skip_serializing_if = "is_default")]
    pub environments: BTreeSet<String>,
    /// Only before this time.
    #[serde(skip_serializing_if = "is_default")]
    pub expires: Option<Time>,
    /// What the server may ask of a client beyond the usual, such as `sampling`.
    #[serde(skip_serializing_if = "is_default")]
    pub grants: BTreeSet<String>,
    /// Only for members of these groups, and for `principals`.
    #[serde(skip_serializing_if = "is_default")]
    pub groups: BTreeSet<String>,
    /// What a guard does when the server differs.
    #[serde(skip_serializing_if = "is_default")]
    pub on_mismatch: OnMismatch,
    /// Only for these principals, and for `groups`.
    #[serde(skip_serializing_if = "is_default")]
    pub principals: BTreeSet<Principal>,
    /// Only these tools.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: BTreeSet<String>,
}

impl Scope {
    /// Whether it covers `principal`, who is in `groups`.
    pub fn covers_principal(&self, principal: &Principal, groups: &BTreeSet<String>) -> bool {
        (self.principals.is_empty() && self.groups.is_empty())
            || self.principals.contains(principal)
            || !self.groups.is_disjoint(groups)
    }

    /// Whether it covers `environment`. An unset one fails a scope that names any.
    pub fn covers_environment(&self, environment: Option<&str>) -> bool {
        self.environments.is_empty() || environment.is_some_and(|e| self.environments.contains(e))
    }

    /// Whether it covers the tool `name`.
    pub fn covers_tool(&self, name: &str) -> bool {
        self.tools.is_empty() || self.tools.contains(name)
    }

    /// Whether it allows all that `other` does.
    pub fn includes(&self, other: &Self) -> bool {
        let includes = |own: &BTreeSet<String>, theirs: &BTreeSet<String>| {
            own.is_empty() || !theirs.is_empty() && theirs.is_subset(own)
        };
        let is_for_all = |scope: &Self| scope.principals.is_empty() && scope.groups.is_empty();
        let has_its_people = !is_for_all(other)
            && other.principals.is_subset(&self.principals)
            && other.groups.is_subset(&self.groups);
        let lasts = |end| other.expires.is_some_and(|theirs| theirs <= end);
        (is_for_all(self) || has_its_people)
            && includes(&self.environments, &other.environments)
            && includes(&self.tools, &other.tools)
            && other.grants.is_subset(&self.grants)
            && self.on_mismatch == other.on_mismatch
            && self.expires.is_none_or(lasts)
    }

    /// Whether there are `approved` scopes, and it allows more than each of them.
    pub fn widens(&self, approved: &[Self]) -> bool {
        !approved.is_empty() && !approved.iter().any(|scope| scope.includes(self))
    }

    /// Whether it has ended by `now`.
    pub fn has_expired(&self, now: Time) -> bool {
        self.expires.is_some_and(|end| end <= now)
    }
}

impl std::fmt::Display for Scope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let principals = self.principals.iter().map(Principal::to_string);
        let groups = self.groups.iter().map(|group| format!("group {group}"));
        let who: Vec<_> = principals.chain(groups).collect();
        f.write_str(&if who.is_empty() {
            "everyone".into()
        } else {
            who.join(", ")
        })?;
        let sets = [
            ("in", &self.environments),
            ("tools", &self.tools),
            ("grants", &self.grants),
        ];
        for (label, set) in sets.into_iter().filter(|(_, set)| !set.is_empty()) {
            write!(
                f,
                "; {label} {}",
                Vec::from_iter(set.iter().map(String::as_str)).join(", ")
            )?;
        }
        match self.expires {
            Some(end) => write!(f, "; until {end}")?,
            None => f.write_str("; no expiry")?,
        }
        match self.on_mismatch {
            OnMismatch::Stop => Ok(()),
            OnMismatch::Withhold => f.write_str("; withholds what differs"),
        }
    }
}

/// What a guard does when a server differs from its approval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum OnMismatch {
    /// Refuses the whole server.
    #[default]
    Stop,
    /// Hides only the items that differ.
    Withhold,
}

/// A member's request that a subject be reviewed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Request {
    /// Whether a program made it from what it found, unasked. It then reopens no denial.
    #[serde(default, skip_serializing_if = "is_default")]
    pub automatic: bool,
    /// The subject's digest.
    pub digest: Digest,
    /// The subject's identity.
    pub identity: String,
    /// Why.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
    /// The server's name.
    pub server: ServerName,
    /// The version of the package that is asked for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
}

/// Closes one request, and leaves approvals alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Deny {
    /// Why.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
    /// The id of the statement that opened the request.
    pub request: Uuid,
    /// The server's name.
    pub server: ServerName,
}

/// Ends a server's approvals, those short of a quorum too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Revoke {
    /// Only the approvals of this subject.
    #[serde(default, skip_serializing_if = "is_default")]
    pub digest: Option<Digest>,
    /// Why.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
    /// The server's name.
    pub server: ServerName,
}

/// Removes a stored subject, and with it every approval of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Erase {
    /// The subject's digest.
    pub digest: Digest,
    /// Why.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
}

/// Puts blocks in force, or votes to lift them. Either is a link of the authority, so no head can
/// leave one out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Blocking {
    /// The digest of the link before this one.
    pub previous: Digest,
    /// Why.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
    /// What is blocked.
    pub specs: BTreeSet<BlockSpec>,
}
