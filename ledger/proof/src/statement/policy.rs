//! The ledger's signed policy.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
};

use serde::{Deserialize, Serialize};

use super::{Cosigners, is_default};
use crate::{Format, ServerName, time::exact};

/// The rules that admins set. Durations are in seconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// How many admins must vote for a change of authority.
    pub admin_quorum: u32,
    /// Cedar policies that decide who may list and call each approved item. Without them, everyone
    /// in an approval's scope may.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cedar: Option<String>,
    /// The groups whose guards enforce even under `report_only`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub enforce_for: BTreeSet<String>,
    /// The ledger's format. It never goes back.
    #[serde(default, skip_serializing_if = "is_default")]
    #[cfg_attr(feature = "schemas", schemars(with = "u32", range(min = 1, max = 2)))]
    pub format: Format,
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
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
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Override {
    /// How many reviewers it needs.
    pub quorum: u32,
    /// The server's name or, in format 2, its identity.
    pub server: ServerName,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            admin_quorum: 1,
            cedar: None,
            enforce_for: BTreeSet::new(),
            format: Format::One,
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

    /// The first policy of a new ledger.
    pub fn founding() -> Self {
        Self {
            format: Format::Two,
            ..Self::default()
        }
    }

    /// How many reviewers the server that has `name` and `identity` needs.
    pub fn quorum_for(&self, name: &ServerName, identity: Option<&str>) -> u32 {
        let applies = |own: &&Override| {
            own.server == *name
                || (self.format == Format::Two && Some(own.server.as_str()) == identity)
        };
        let own = self.overrides.iter().filter(applies);
        own.map(|own| own.quorum).max().unwrap_or(self.quorum)
    }

    /// Of the `names` under which `identity` has had votes, the one whose own quorum a vote under
    /// `name` would evade. A name that has an override of its own evades nothing: an admin chose that.
    pub fn stricter_name<'a>(
        &self,
        name: &ServerName,
        identity: &str,
        names: impl IntoIterator<Item = &'a ServerName>,
    ) -> Option<&'a ServerName> {
        if self.overrides.is_empty() || self.overrides.iter().any(|own| own.server == *name) {
            return None;
        }
        let quorum = |name: &ServerName| self.quorum_for(name, Some(identity));
        let stricter = names
            .into_iter()
            .filter(|other| quorum(other) > quorum(name));
        stricter.max_by_key(|other| quorum(other))
    }

    /// The overrides by name that a first approval of `identity` under `name` could evade, highest
    /// first. Each holds for it until a full approval has shown which server that name means.
    pub fn evadable(&self, name: &ServerName, identity: &str) -> Vec<&Override> {
        let is_own = |it: &Override| it.server == *name || it.server.as_str() == identity;
        // A script has another identity at each path, so no quorum can follow it anyway.
        let is_script = !identity.contains(':');
        if self.format == Format::One || is_script || self.overrides.iter().any(is_own) {
            return Vec::new();
        }
        let by_name = |it: &&Override| !it.server.as_str().contains([':', '/']);
        let mut all = Vec::from_iter(self.overrides.iter().filter(by_name));
        all.retain(|it| it.quorum > self.quorum);
        all.sort_by_key(|it| std::cmp::Reverse(it.quorum));
        all
    }

    /// Whether the guards of someone who is in `groups` only report what they would have refused.
    pub fn only_reports(&self, groups: &BTreeSet<String>) -> bool {
        self.report_only && self.enforce_for.is_disjoint(groups)
    }

    /// Each setting that differs from `old`, in words. The short ones come first, so that a reader
    /// who gets only the start misses the fewest.
    pub fn changes_from(&self, old: &Self) -> Vec<String> {
        let (before, after) = (old.settings(), self.settings());
        let names = BTreeSet::from_iter(before.keys().chain(after.keys()));
        let change = |name: &String| {
            let [old, new] =
                [&before, &after].map(|side| side.get(name).map_or("none", |value| value));
            (old != new).then(|| format!("{name} from {old} to {new}"))
        };
        let mut changes = Vec::from_iter(names.into_iter().filter_map(change));
        changes.extend(match (&old.cedar, &self.cedar) {
            (old, new) if old == new => None,
            (None, _) => Some("cedar added".into()),
            (_, None) => Some("cedar removed".into()),
            _ => Some("cedar edited".into()),
        });
        changes.sort_by_key(String::len);
        changes
    }

    /// Its values but the Cedar text, by their names in a policy's file.
    fn settings(&self) -> BTreeMap<String, String> {
        let Self {
            admin_quorum,
            cedar: _,
            enforce_for,
            format,
            head_age,
            lock_age,
            max_lifetime,
            mirrors,
            offline_grace,
            oidc,
            oldest_version,
            overrides,
            quorum,
            report_only,
            requester_counts,
            witnesses,
        } = self;
        let mut all = BTreeMap::new();
        let mut set = |name: &str, value: &dyn Display| all.insert(name.into(), value.to_string());
        set("admin_quorum", admin_quorum);
        if !enforce_for.is_empty() {
            set("enforce_for", &format!("{enforce_for:?}"));
        }
        set("format", format);
        set("head_age", &exact(*head_age));
        set("lock_age", &exact(*lock_age));
        set("max_lifetime", &exact(max_lifetime.unwrap_or(0)));
        set("offline_grace", &exact(*offline_grace));
        set("oldest_version", oldest_version);
        set("quorum", quorum);
        set("report_only", report_only);
        set("requester_counts", requester_counts);
        for Override { quorum, server } in overrides {
            set(&format!("overrides.{server}"), quorum);
        }
        for (kind, Cosigners { members, quorum }) in
            [("mirrors", mirrors), ("witnesses", witnesses)]
        {
            set(&format!("{kind}.quorum"), quorum);
            for member in members {
                set(&format!("{kind}.members.{}", member.key), &member.url);
            }
        }
        if let Some(Oidc {
            audience,
            groups_claim,
            issuer,
            principal_claim,
        }) = oidc
        {
            set("oidc.audience", &audience.as_deref().unwrap_or("none"));
            set("oidc.groups_claim", groups_claim);
            set("oidc.issuer", issuer);
            set("oidc.principal_claim", principal_claim);
        }
        all
    }

    /// Every reviewer quorum that it sets.
    pub(crate) fn quorums(&self) -> impl Iterator<Item = u32> {
        self.overrides.iter().map(|o| o.quorum).chain([self.quorum])
    }
}
