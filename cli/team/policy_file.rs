//! The policy as TOML, for people to read and edit.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use consent_proof::{
    Format, ServerName,
    statement::{Cosigners, Oidc, Override, Policy},
    text::{self, is_hidden},
};
use serde::{Deserialize, Deserializer, de};

use crate::duration;

/// A policy's file. A key that is left out keeps its present value.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PolicyFile {
    format: Option<Format>,
    quorum: Option<u32>,
    admin_quorum: Option<u32>,
    requester_counts: Option<bool>,
    max_lifetime: Option<Seconds>,
    head_age: Option<Seconds>,
    offline_grace: Option<Seconds>,
    lock_age: Option<Seconds>,
    report_only: Option<bool>,
    enforce_for: Option<BTreeSet<String>>,
    oldest_version: Option<u64>,
    cedar: Option<String>,
    oidc: Option<OidcFile>,
    mirrors: Option<Cosigners>,
    witnesses: Option<Cosigners>,
    overrides: Option<BTreeMap<ServerName, u32>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OidcFile {
    issuer: String,
    audience: Option<String>,
    principal_claim: Option<String>,
    groups_claim: Option<String>,
}

/// Cedar text as a policy holds it. Blank text is no policy.
pub fn cedar(text: &str) -> Option<String> {
    let text = text.trim().replace("\r\n", "\n");
    (!text.is_empty()).then(|| text + "\n")
}

/// The policy that `text` makes of `present`.
pub fn parse(text: &str, present: &Policy) -> Result<Policy, toml::de::Error> {
    fn set<T>(field: &mut T, value: Option<T>) {
        if let Some(value) = value {
            *field = value;
        }
    }
    // A failed `policy show > FILE` leaves this, and "nothing to change" would hide it.
    if text.trim().is_empty() {
        return Err(de::Error::custom("the file is empty"));
    }
    let (file, mut policy): (PolicyFile, _) = (toml::from_str(text)?, present.clone());
    let seconds = |given: Option<Seconds>| given.map(|seconds| seconds.0);
    set(&mut policy.format, file.format);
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
    set(&mut policy.enforce_for, file.enforce_for);
    set(&mut policy.oldest_version, file.oldest_version);
    set(&mut policy.cedar, file.cedar.as_deref().map(cedar));
    let oidc = |file: OidcFile| {
        (!file.issuer.is_empty()).then(|| Oidc {
            audience: file.audience.filter(|audience| !audience.is_empty()),
            groups_claim: file.groups_claim.unwrap_or("groups".into()),
            issuer: file.issuer,
            principal_claim: file.principal_claim.unwrap_or("sub".into()),
        })
    };
    set(&mut policy.oidc, file.oidc.map(oidc));
    set(&mut policy.mirrors, file.mirrors);
    set(&mut policy.witnesses, file.witnesses);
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
# What the ledger may hold. Programs older than the format stop, and it never goes back.
format = {}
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
# The groups whose guards enforce all the same. It needs format 2.
enforce_for = [{}]
# Approvals made under an older version of this policy no longer count.
oldest_version = {}
# Who cosigns heads, each as {{ key = VKEY, url = URL }}, and how many of them a client requires.
{}
{}
# Cedar policies on who may list and call each approved item; with none, all in scope may.
cedar = {}

# The issuer whose tokens the gateway accepts, and the ledger for reads.
[oidc]
{}

# Servers that have a quorum of their own: NAME = REVIEWERS. In format 2, NAME may be an identity.
[overrides]",
        policy.format,
        policy.quorum,
        policy.admin_quorum,
        policy.requester_counts,
        Seconds(policy.max_lifetime.unwrap_or(0)),
        Seconds(policy.head_age),
        Seconds(policy.offline_grace),
        Seconds(policy.lock_age),
        policy.report_only,
        Vec::from_iter(policy.enforce_for.iter().map(|group| quote(group))).join(", "),
        policy.oldest_version,
        cosigners("mirrors", &policy.mirrors),
        cosigners("witnesses", &policy.witnesses),
        // Only a one-line string can spell a hidden character, which is never printed as it is.
        match policy.cedar.as_deref() {
            Some(text) if !text.contains(|c| c != '\n' && is_hidden(c)) =>
                toml::Value::from(text).to_string(),
            text => quote(text.unwrap_or_default()),
        },
        policy.oidc.as_ref().map_or("issuer = \"\"".into(), |oidc| {
            let keys = [
                ("issuer", oidc.issuer.as_str()),
                ("audience", oidc.audience.as_deref().unwrap_or_default()),
                ("principal_claim", &oidc.principal_claim),
                ("groups_claim", &oidc.groups_claim),
            ];
            keys.map(|(key, value)| format!("{key} = {}", quote(value)))
                .join("\n")
        }),
    );
    for Override { quorum, server } in &policy.overrides {
        text += &format!("\n{} = {quorum}", serde_json::Value::from(server.as_str()));
    }
    text
}

fn quote(string: &str) -> String {
    text::json(&string)
}

/// Each line names its group, so that it stands alone among the differences.
fn cosigners(name: &str, group: &Cosigners) -> String {
    let members = group.members.iter().map(|member| {
        format!(
            "{{ key = {}, url = {} }}",
            quote(&member.key.to_string()),
            quote(&member.url)
        )
    });
    format!(
        "{name}.quorum = {}\n{name}.members = [{}]",
        group.quorum,
        Vec::from_iter(members).join(", ")
    )
}

/// The lines that `new` drops from `old`, then those that it adds.
pub fn differences(old: &Policy, new: &Policy) -> Vec<String> {
    // A line of Cedar means little alone, so new text is shown whole.
    let text = match new.cedar.as_deref() {
        _ if new.cedar == old.cedar => String::new(),
        Some(text) => format!("the Cedar policies become:\n{text}"),
        None => "the Cedar policies are removed".into(),
    };
    let [old, new] = [old, new].map(|policy| {
        render(&Policy {
            cedar: None,
            ..policy.clone()
        })
    });
    let only = |mark: char, one: &str, other: &str| {
        let other = std::collections::HashSet::<_>::from_iter(other.lines());
        let own = one.lines().filter(|line| !other.contains(line));
        Vec::from_iter(own.map(|line| format!("  {mark} {line}")))
    };
    let text = text.lines().map(|line| format!("    {line}")).collect();
    [only('-', &old, &new), only('+', &new, &old), text].concat()
}

/// A length of time: seconds, or text such as `"12h"`, or `"none"`.
struct Seconds(u64);

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", consent_proof::time::exact(self.0))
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
            let texts = ["", "a\n\"\"\" ''' \\", "\ta\u{202e}b"];
            policy.cedar = cedar(random.choice(texts).unwrap());
            policy.oidc = random.bool().then(|| Oidc {
                audience: random.bool().then(|| "api://ledger".into()),
                groups_claim: "realm_access.roles".into(),
                issuer: "https://id.example.com".into(),
                principal_claim: "email".into(),
            });
            policy.enforce_for.extend(
                ["a \"b\"", "é"]
                    .map(Into::into)
                    .into_iter()
                    .take(random.usize(..3)),
            );
            policy.format = Format::needed(random.bool());
            policy.oldest_version = random.u64(..9);
            policy.overrides = own.into_iter().take(random.usize(..4)).collect();
            assert_eq!(parse(&render(&policy), &Policy::default()).unwrap(), policy);
        }
    }
}
