//! The policy as TOML, for people to read and edit.

use std::{collections::BTreeMap, fmt};

use consent_core::{
    ServerName,
    statement::{Override, Policy},
};
use serde::{Deserialize, Deserializer, de};

use crate::duration;

/// A policy's file. A key that is left out keeps its present value.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PolicyFile {
    quorum: Option<u32>,
    admin_quorum: Option<u32>,
    requester_counts: Option<bool>,
    max_lifetime: Option<Seconds>,
    head_age: Option<Seconds>,
    offline_grace: Option<Seconds>,
    lock_age: Option<Seconds>,
    report_only: Option<bool>,
    oldest_version: Option<u64>,
    overrides: Option<BTreeMap<ServerName, u32>>,
}

/// The policy that `text` makes of `present`.
pub fn parse(text: &str, present: &Policy) -> Result<Policy, toml::de::Error> {
    fn set<T>(field: &mut T, value: Option<T>) {
        if let Some(value) = value {
            *field = value;
        }
    }
    let (file, mut policy): (PolicyFile, _) = (toml::from_str(text)?, present.clone());
    let seconds = |given: Option<Seconds>| given.map(|seconds| seconds.0);
    set(&mut policy.quorum, file.quorum);
    set(&mut policy.admin_quorum, file.admin_quorum);
    set(&mut policy.requester_counts, file.requester_counts);
    set(
        &mut policy.max_lifetime,
        seconds(file.max_lifetime).map(|s| (s > 0).then_some(s)),
    );
    set(&mut policy.head_age, seconds(file.head_age));
    set(&mut policy.offline_grace, seconds(file.offline_grace));
    set(&mut policy.lock_age, seconds(file.lock_age));
    set(&mut policy.report_only, file.report_only);
    set(&mut policy.oldest_version, file.oldest_version);
    let own = |(server, quorum)| Override { quorum, server };
    set(
        &mut policy.overrides,
        file.overrides.map(|all| all.into_iter().map(own).collect()),
    );
    Ok(policy)
}

/// The text that [`parse`] reads back as `policy`.
pub fn render(policy: &Policy) -> String {
    let mut text = format!(
        "\
# How many reviewers must approve the same digest and scope.
quorum = {}
# How many admins must vote to change keys, roles, groups or this policy.
admin_quorum = {}
# Whether a reviewer may approve their own request.
requester_counts = {}
# The longest life of a new approval, such as \"90d\".
max_lifetime = {}
# The oldest signed head that a client accepts.
head_age = {}
# How much longer a client may use its last answer while the ledger is away.
offline_grace = {}
# The oldest lockfile that `check --lock` accepts.
lock_age = {}
# Whether guards only report what they would have refused.
report_only = {}
# Approvals made under an older version of this policy no longer count.
oldest_version = {}

# Servers that have a quorum of their own: NAME = REVIEWERS.
[overrides]",
        policy.quorum,
        policy.admin_quorum,
        policy.requester_counts,
        Seconds(policy.max_lifetime.unwrap_or(0)),
        Seconds(policy.head_age),
        Seconds(policy.offline_grace),
        Seconds(policy.lock_age),
        policy.report_only,
        policy.oldest_version,
    );
    for Override { quorum, server } in &policy.overrides {
        text += &format!("\n{} = {quorum}", serde_json::Value::from(server.as_str()));
    }
    text
}

/// The lines that `new` drops from `old`, then those that it adds.
pub fn differences(old: &Policy, new: &Policy) -> Vec<String> {
    let (old, new) = (render(old), render(new));
    let only = |mark: char, one: &str, other: &str| {
        let other = std::collections::HashSet::<_>::from_iter(other.lines());
        let own = one.lines().filter(|line| !other.contains(line));
        Vec::from_iter(own.map(|line| format!("  {mark} {line}")))
    };
    [only('-', &old, &new), only('+', &new, &old)].concat()
}

/// A length of time: seconds, or text such as `"12h"`, or `"none"`.
struct Seconds(u64);

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(24 * 3600, 'd'), (3600, 'h'), (60, 'm')];
        match units
            .into_iter()
            .find(|(size, _)| self.0.is_multiple_of(*size))
        {
            _ if self.0 == 0 => f.write_str("\"none\""),
            Some((size, unit)) => write!(f, "\"{}{unit}\"", self.0 / size),
            None => write!(f, "\"{}s\"", self.0),
        }
    }
}

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = match toml::Value::deserialize(input)? {
            toml::Value::String(text) => text,
            other => other.to_string(),
        };
        if matches!(text.trim(), "none" | "0" | "0s") {
            return Ok(Self(0));
        }
        let seconds = duration::parse(text.trim())
            .ok()
            .map(|length| length.as_secs());
        let expected = r#"expected a length of time, such as "90s", "12h" or "30d", or "none""#;
        seconds
            .filter(|s| *s > 0)
            .map(Self)
            .ok_or_else(|| de::Error::custom(expected))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_policy_reads_back_as_it_was_shown() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..200 {
            let mut time = || random.u64(..100) * [1, 60, 3600, 86_400][random.usize(..4)];
            let (head_age, lock_age, offline_grace, life) = (time(), time(), time(), time());
            let own = ["plain", "a \"b\" \\ c.d", "é]"].map(|name| Override {
                quorum: random.u32(..9),
                server: name.parse().unwrap(),
            });
            let mut policy = Policy::default();
            (policy.head_age, policy.lock_age, policy.offline_grace) =
                (head_age, lock_age, offline_grace);
            policy.max_lifetime = (life > 0).then_some(life);
            (policy.quorum, policy.admin_quorum) = (random.u32(..9), random.u32(..9));
            (policy.report_only, policy.requester_counts) = (random.bool(), random.bool());
            policy.oldest_version = random.u64(..9);
            policy.overrides = own.into_iter().take(random.usize(..4)).collect();
            assert_eq!(parse(&render(&policy), &Policy::default()).unwrap(), policy);
        }
    }
}
