//! The ledger's signed policy.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Cosigners, is_default};
use crate::ServerName;

/// The rules that admins set. Durations are in seconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// How many admins must vote for a change of authority.
    pub admin_quorum: u32,
    /// Cedar policies that decide who may list and call each approved item. Without them, everyone
    /// in an approval's scope may.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cedar: Option<String>,
    /// The oldest head that a client accepts.
    pub head_age: u64,
    /// The oldest lockfile that `check --lock` accepts.
    pub lock_age: u64,
    /// The longest life of an approval.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_lifetime: Option<u64>,
    /// The mirrors that cosign heads, each after recomputing the state.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mirrors: Cosigners,
    /// How long past `head_age` a client may use its last answer while the ledger is away.
    pub offline_grace: u64,
    /// The issuer whose tokens the gateway, and the ledger for reads, accept.
    #[serde(default, skip_serializing_if = "is_default")]
    pub oidc: Option<Oidc>,
    /// The oldest policy version whose approvals still count.
    pub oldest_version: u64,
    /// The servers that have a quorum of their own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overrides: BTreeSet<Override>,
    /// How many reviewers must approve the same digest and scope.
    pub quorum: u32,
    /// Whether guards only report what they would have refused.
    pub report_only: bool,
    /// Whether a reviewer may approve their own request.
    pub requester_counts: bool,
    /// The witnesses that cosign heads, each after checking that the log only grew.
    #[serde(default, skip_serializing_if = "is_default")]
    pub witnesses: Cosigners,
}

/// An OpenID Connect issuer, and how to read its tokens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Oidc {
    /// An audience that the ledger accepts for reads, besides its own origin.
    #[serde(default, skip_serializing_if = "is_default")]
    pub audience: Option<String>,
    /// The claim that lists the bearer's groups.
    pub groups_claim: String,
    /// The issuer's identifier, exactly as its tokens spell it.
    pub issuer: String,
    /// The claim that is the bearer's name in scopes and policies.
    pub principal_claim: String,
}

/// One server's own quorum.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Override {
    /// How many reviewers it needs.
    pub quorum: u32,
    /// The server's name.
    pub server: ServerName,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            admin_quorum: 1,
            cedar: None,
            head_age: 300,
            lock_age: 30 * 24 * 3600,
            max_lifetime: None,
            mirrors: Cosigners::default(),
            offline_grace: 0,
            oidc: None,
            oldest_version: 1,
            overrides: BTreeSet::new(),
            quorum: 1,
            report_only: false,
            requester_counts: true,
            witnesses: Cosigners::default(),
        }
    }
}

impl Policy {
    /// The least `head_age`: an idle ledger signs a head more often than this.
    pub const MIN_HEAD_AGE: u64 = 2;

    /// How many reviewers `server` needs.
    pub fn quorum_for(&self, server: &ServerName) -> u32 {
        let own = self.overrides.iter().filter(|o| o.server == *server);
        own.map(|o| o.quorum).max().unwrap_or(self.quorum)
    }

    /// Every reviewer quorum that it sets.
    pub(crate) fn quorums(&self) -> impl Iterator<Item = u32> {
        self.overrides.iter().map(|o| o.quorum).chain([self.quorum])
    }
}
