//! The others whose signatures a policy can require on a head.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Policy;
use crate::{
    Time,
    log::{Checkpoint, CosignerKey},
};

const MAX_MEMBERS: usize = 32;

/// Cosigners of one kind, and how many of them a head needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Cosigners {
    /// Those whom the ledger asks.
    pub members: BTreeSet<Cosigner>,
    /// How many must have cosigned a head before a client decides by it.
    pub quorum: u32,
}

/// A witness or a mirror.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Cosigner {
    /// Its name and key.
    pub key: CosignerKey,
    /// The URL under which it has `add-checkpoint`.
    pub url: String,
}

/// A head has fewer cosignatures than the policy requires.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the ledger's head is cosigned by {have} {kind}, and the policy requires {need}; the ledger's log says which are away"
)]
pub struct Uncosigned {
    kind: &'static str,
    have: usize,
    need: usize,
}

impl Policy {
    /// Every mirror and witness.
    pub fn cosigners(&self) -> impl Iterator<Item = &Cosigner> {
        self.mirrors.members.iter().chain(&self.witnesses.members)
    }

    /// Whether a head counts only once it is cosigned.
    pub fn requires_cosignatures(&self) -> bool {
        self.mirrors.quorum > 0 || self.witnesses.quorum > 0
    }

    /// The time of the oldest cosignature that the quorums need, of those in `lines` that cosign
    /// `tree`. None counts as later than `latest`, which is also the answer if none is needed.
    pub fn cosigned_at(
        &self,
        lines: &str,
        origin: &str,
        tree: Checkpoint,
        latest: Time,
    ) -> Result<Time, Uncosigned> {
        let mut oldest = latest;
        for (kind, group) in [("mirrors", &self.mirrors), ("witnesses", &self.witnesses)] {
            let need = group.quorum as usize;
            if need == 0 {
                continue;
            }
            let found = group
                .members
                .iter()
                .filter_map(|member| member.key.find(lines, origin, tree));
            let mut times: Vec<_> = found.map(|(_, time)| time).collect();
            times.sort();
            let have = times.len();
            let needed = have.checked_sub(need).and_then(|spare| times.get(spare));
            oldest = oldest.min(*needed.ok_or(Uncosigned { kind, have, need })?);
        }
        Ok(oldest)
    }

    /// The rule about cosigners that it breaks, if any.
    pub(crate) fn broken_cosigner_rule(&self) -> Option<&'static str> {
        let count = self.cosigners().count();
        let keys: BTreeSet<_> = self.cosigners().map(|member| member.key.key()).collect();
        let is_web = |member: &Cosigner| {
            ["http://", "https://"]
                .iter()
                .any(|scheme| member.url.starts_with(scheme))
        };
        let is_in_reach = |group: &Cosigners| group.quorum as usize <= group.members.len();
        let rules = [
            (
                count <= MAX_MEMBERS,
                "a policy can have 32 cosigners at most",
            ),
            (keys.len() == count, "two cosigners have the same key"),
            (
                !keys.iter().any(|key| key.is_weak()),
                "a cosigner's key is weak",
            ),
            (
                self.cosigners().all(is_web),
                "a cosigner's url must start with http:// or https://",
            ),
            (
                is_in_reach(&self.mirrors) && is_in_reach(&self.witnesses),
                "a quorum of cosigners is more than their number",
            ),
        ];
        rules
            .into_iter()
            .find(|(holds, _)| !holds)
            .map(|(_, rule)| rule)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Digest,
        key::{PublicKey, SigningKey},
    };

    const TREE: Checkpoint = Checkpoint {
        size: 3,
        root: Digest::ZERO,
    };

    fn cosigner(seed: u8) -> Cosigner {
        let key = PublicKey::of(&SigningKey::from_bytes(&[seed; 32]));
        Cosigner {
            key: CosignerKey::new("name", key).unwrap(),
            url: "https://witness.test".into(),
        }
    }

    fn line(seed: u8, seconds: u64) -> String {
        let time = Time::default().plus(seconds);
        cosigner(seed)
            .key
            .cosign("log", TREE, time, &SigningKey::from_bytes(&[seed; 32]))
    }

    fn policy() -> Policy {
        Policy {
            mirrors: Cosigners {
                members: [cosigner(1)].into(),
                quorum: 1,
            },
            witnesses: Cosigners {
                members: [2, 3, 4].map(cosigner).into(),
                quorum: 2,
            },
            ..Policy::default()
        }
    }

    #[test]
    fn a_head_is_as_old_as_the_oldest_cosignature_that_it_needs() {
        let date = |lines: &[(u8, u64)]| {
            let lines: String = lines
                .iter()
                .map(|(seed, seconds)| line(*seed, *seconds))
                .collect();
            let time = policy().cosigned_at(&lines, "log", TREE, Time::default().plus(100));
            time.map(|time| time.since(Time::default())).ok()
        };
        assert_eq!(date(&[(1, 90), (2, 10), (3, 80), (4, 70)]), Some(70));
        assert_eq!(date(&[(1, 50), (2, 90), (3, 80)]), Some(50));
        assert_eq!(date(&[(1, 500), (2, 500), (3, 500)]), Some(100));
        assert_eq!(
            date(&[(2, 90), (3, 90), (4, 90)]),
            None,
            "witnesses do not stand in for a mirror"
        );
        assert_eq!(
            date(&[(1, 90), (2, 90), (2, 91), (5, 90)]),
            None,
            "neither a repeat nor a stranger counts"
        );
    }

    #[test]
    fn one_key_cannot_be_two_cosigners_nor_a_quorum_out_of_reach() {
        assert_eq!(policy().broken_cosigner_rule(), None);
        let (mut twice, mut unreachable) = (policy(), policy());
        twice.witnesses.members.insert(cosigner(1));
        unreachable.mirrors.quorum = 2;
        assert!(
            twice.broken_cosigner_rule().is_some() && unreachable.broken_cosigner_rule().is_some()
        );
    }
}
