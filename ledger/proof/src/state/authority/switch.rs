//! How a ledger moves from format 1 to format 2.
//!
//! The switch is a policy that says `format = 2`, and programs that read only format 1 stop at the
//! first entry that says so. Every vote is an entry that every client reads, so under a quorum one
//! admin's vote would stop them all. Each vote but the last is therefore an **announcement**: the
//! same list of changes, whose policy stays in format 1 and has a marker among its overrides. The
//! last vote is for the real list, and the announcement's votes count towards it.

use super::Authority;
use crate::{
    Format, Principal, Time,
    statement::{Change, Override},
};

impl Authority {
    /// The format in force.
    pub fn format(&self) -> Format {
        self.policy().format
    }

    /// The format that governed the entry at `index`.
    pub fn format_at(&self, index: u64) -> Format {
        self.policy_at(index).1.format
    }

    /// Whether `changes` would move the ledger to format 2.
    pub fn is_switch(&self, changes: &[Change]) -> bool {
        self.format() == Format::One && sets_format_2(changes)
    }

    /// What `voter` must sign at `now` to vote for `changes`: those, or their announcement.
    pub fn ballot(&self, changes: &[Change], voter: &Principal, now: Time) -> Vec<Change> {
        let announced = self.as_proposed(changes);
        let mut voters = self
            .open_proposal(&announced, now)
            .map(|open| open.voters)
            .unwrap_or_default();
        voters.remove(voter);
        if voters.len() + 1 >= self.policy().admin_quorum as usize {
            changes.to_vec()
        } else {
            announced
        }
    }

    /// The list under which the votes for `changes` add up.
    pub fn as_proposed(&self, changes: &[Change]) -> Vec<Change> {
        let mut changes = changes.to_vec();
        if self.is_switch(&changes) {
            for change in &mut changes {
                if let Change::Policy(policy) = change {
                    policy.format = Format::One;
                    policy.overrides.insert(self.marker());
                }
            }
        }
        changes
    }

    /// What the voters for the list `proposed` mean by it. This undoes [`Authority::as_proposed`].
    pub fn as_meant(&self, proposed: &[Change]) -> Vec<Change> {
        let mut changes = proposed.to_vec();
        for change in &mut changes {
            if let Change::Policy(policy) = change
                && policy.overrides.remove(&self.marker())
            {
                policy.format = Format::Two;
            }
        }
        changes
    }

    /// An older program can second an announcement, and so enact the marker as an override that
    /// does nothing. The version keeps that leftover from announcing anything later.
    #[expect(clippy::expect_used, reason = "the text is a valid name")]
    fn marker(&self) -> Override {
        let name = format!("format 2 from version {}", self.policy_version() + 1);
        Override {
            quorum: 1,
            server: name.parse().expect("a server name"),
        }
    }
}

pub(in crate::state) fn sets_format_2(changes: &[Change]) -> bool {
    (changes.iter()).any(|it| matches!(it, Change::Policy(policy) if policy.format == Format::Two))
}
