//! How much of the fleet is guarded, and which servers it uses.

use std::{cmp::Reverse, collections::BTreeSet, fmt};

use consent_proof::{Principal, Time, attachment::Installed, text::listed, time::rough};
use serde::{Deserialize, Serialize};

use super::{
    View,
    fold::Spread,
    record::{Claim, How, Record, Stamp, Who},
};
use crate::block::Blocks;

/// What is known of a machine's configs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Cover {
    /// Every entry has a guard.
    Guarded,
    /// An entry has none, or a config could not be read.
    Unguarded,
    /// It has not listed its servers lately.
    Silent,
    /// It has never listed them. A member with a key that has named no machine counts as one such.
    Unlisted,
}

impl fmt::Display for Cover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Guarded => "guarded",
            Self::Unguarded => "unguarded",
            Self::Silent => "silent",
            Self::Unlisted => "never listed",
        })
    }
}

/// How many machines have each [`Cover`]. One whose key has ended is not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Coverage {
    /// The machines on which every entry has a guard.
    pub guarded: usize,
    /// Those on which one has none.
    pub unguarded: usize,
    /// Those that have not listed their servers lately.
    pub silent: usize,
    /// Those that never have.
    pub unlisted: usize,
    /// The entries in all the machines' latest lists.
    pub entries: usize,
    /// Those of them that have no guard.
    pub unguarded_entries: usize,
}

impl Coverage {
    /// How many machines have `cover`.
    pub fn of(&self, cover: Cover) -> usize {
        match cover {
            Cover::Guarded => self.guarded,
            Cover::Unguarded => self.unguarded,
            Cover::Silent => self.silent,
            Cover::Unlisted => self.unlisted,
        }
    }

    /// How many machines there are.
    pub fn machines(&self) -> usize {
        self.guarded + self.unguarded + self.silent + self.unlisted
    }
}

/// One machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schemas", schemars(rename = "FleetMachine"))]
pub struct Machine {
    /// Which.
    #[serde(flatten)]
    pub who: Who,
    /// What is known of its configs.
    pub cover: Cover,
    /// Its latest inventory.
    pub listed: Option<Stamp>,
    /// How many entries that has.
    pub servers: usize,
    /// Those with no guard, or all of them if one principal's machines were asked for.
    pub entries: Vec<Installed>,
    /// The files, and the clients with an entry, that could not be read.
    pub unread: Vec<String>,
}

impl Machine {
    /// What keeps it from counting as guarded.
    pub fn trouble(&self, now: Time) -> String {
        let mut parts = Vec::new();
        if let (Cover::Silent, Some(last)) = (self.cover, self.listed) {
            let length = rough(now.since(last.time));
            parts.push(format!("last listed {length} ago"));
        }
        let unguarded = self.entries.iter().filter(|entry| !entry.guarded);
        let unguarded = Vec::from_iter(BTreeSet::from_iter(unguarded.map(Installed::release)));
        if !unguarded.is_empty() {
            parts.push(format!("no guard on {}", listed(&unguarded, 80)));
        }
        if !self.unread.is_empty() {
            parts.push(format!("could not read {}", listed(&self.unread, 60)));
        }
        parts.join("; ")
    }
}

/// On how many machines one server is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Usage {
    /// The server.
    pub identity: String,
    /// Each version that has been reported.
    pub versions: Vec<String>,
    /// The machines whose configs have it now.
    pub listed: usize,
    /// Those of them that have it with no guard.
    pub unguarded: usize,
    /// Those on which it matched no approval, or has since lost it or had its version blocked.
    pub unapproved: usize,
    /// The machines, and the callers of gateways, for which a guard has ever started it.
    pub ran: usize,
}

/// All that `consent fleet` shows.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Overview {
    /// The counts.
    pub coverage: Coverage,
    /// By principal.
    pub machines: Vec<Machine>,
    /// The most used first.
    pub servers: Vec<Usage>,
}

impl View<'_> {
    /// The counts.
    pub fn coverage(&self) -> Coverage {
        let mut coverage = Coverage::default();
        for record in self.fleet.records.iter().filter(|it| it.is_counted()) {
            *match self.cover(record) {
                Cover::Guarded => &mut coverage.guarded,
                Cover::Unguarded => &mut coverage.unguarded,
                Cover::Silent => &mut coverage.silent,
                Cover::Unlisted => &mut coverage.unlisted,
            } += 1;
            let entries = record.listing().map_or(0, |it| it.claims.len());
            coverage.entries += entries.max(record.unguarded.len());
            coverage.unguarded_entries += record.unguarded.len();
        }
        coverage
    }

    /// Every machine, or those that have `cover`, by principal.
    pub fn machines(&self, cover: Option<Cover>) -> impl Iterator<Item = Machine> {
        let wanted = self.counted();
        let wanted = wanted.filter(move |it| cover.is_none_or(|cover| self.cover(it) == cover));
        wanted.map(|record| self.machine(record, false))
    }

    /// The machines of `principal`, with all of their entries.
    pub fn machines_of(&self, principal: &Principal) -> Vec<Machine> {
        let own = self.counted().filter(|it| it.who.principal == *principal);
        own.map(|record| self.machine(record, true)).collect()
    }

    /// Each server that a machine has or has run, the most used first.
    pub fn servers(&self) -> Vec<Usage> {
        let spreads = self.fleet.spreads.iter();
        let used = spreads.filter(|(_, it)| !it.listed.is_empty() || !it.ran.is_empty());
        let mut all = Vec::from_iter(used.map(|(identity, spread)| Usage {
            identity: identity.clone(),
            versions: spread.versions.iter().cloned().collect(),
            listed: spread.listed.len(),
            unguarded: spread.unguarded.len(),
            unapproved: self.count_unapproved(identity, spread),
            ran: spread.ran.len(),
        }));
        all.sort_by_key(|usage| Reverse((usage.listed.max(usage.ran), usage.ran)));
        all
    }

    /// An inventory has the verdicts of its day, which a revocation, an expiry or a block may have overtaken.
    fn count_unapproved(&self, identity: &str, spread: &Spread) -> usize {
        let (decided, blocks) = (self.decided(identity), Blocks::of(self.state.authority()));
        let has_lapsed = |number: &&usize| {
            self.fleet.claim(**number).is_some_and(|claim| {
                matches!(claim.how, How::Listed { .. })
                    && claim.digest.is_some()
                    && (!decided.has_version_of(claim)
                        || blocks.against(|| claim.parts()).is_some())
            })
        };
        let lapsed = BTreeSet::from_iter(spread.claims.iter().filter(has_lapsed));
        if lapsed.is_empty() {
            return spread.unapproved.len();
        }
        let others = spread.listed.difference(&spread.unapproved);
        let listings = others.filter_map(|position| self.fleet.records.get(*position)?.listing());
        let overtaken =
            listings.filter(|it| it.claims.iter().any(|number| lapsed.contains(number)));
        spread.unapproved.len() + overtaken.count()
    }

    /// The whole fleet, with every machine or only those of `principal`.
    pub fn overview(&self, principal: Option<&Principal>) -> Overview {
        Overview {
            coverage: self.coverage(),
            machines: match principal {
                Some(principal) => self.machines_of(principal),
                None => self.machines(None).collect(),
            },
            servers: self.servers(),
        }
    }

    pub(super) fn cover(&self, record: &Record) -> Cover {
        match record.listing() {
            _ if self.is_silent(record) => Cover::Silent,
            _ if !record.unguarded.is_empty() => Cover::Unguarded,
            Some(listing) if !listing.unread.is_empty() => Cover::Unguarded,
            Some(_) => Cover::Guarded,
            None => Cover::Unlisted,
        }
    }

    fn counted(&self) -> impl Iterator<Item = &Record> {
        let positions = self.fleet.positions.values();
        let records = positions.filter_map(|position| self.fleet.records.get(*position));
        records.filter(|record| record.is_counted())
    }

    fn machine(&self, record: &Record, is_whole: bool) -> Machine {
        let listing = record.listing();
        let listed = listing.map_or(&[][..], |listing| &listing.claims);
        let claim = |number: &usize| self.fleet.claim(*number);
        let mut claims = Vec::from_iter(record.unguarded.iter().filter_map(claim));
        if is_whole {
            claims.extend(
                listed
                    .iter()
                    .filter_map(claim)
                    .filter(|it| !it.is_unguarded()),
            );
        }
        Machine {
            who: record.who.clone(),
            cover: self.cover(record),
            listed: listing.map(|listing| listing.span.last),
            servers: listed.len().max(record.unguarded.len()),
            entries: claims.into_iter().map(installed).collect(),
            unread: listing.map_or_else(Vec::new, |listing| listing.unread.clone()),
        }
    }
}

fn installed(claim: &Claim) -> Installed {
    let (client, verdict) = match &claim.how {
        How::Listed {
            client, verdict, ..
        } => (client.as_str(), verdict.as_str()),
        _ => ("", "unwrapped"),
    };
    Installed {
        client: client.into(),
        digest: claim.digest,
        guarded: !claim.is_unguarded(),
        identity: claim.identity.clone(),
        label: claim.label.clone(),
        verdict: verdict.into(),
        version: claim.version.clone(),
    }
}
