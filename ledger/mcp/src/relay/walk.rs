//! How far each list has been read, and whether it is recent enough to vouch for a call.

use std::collections::{BTreeMap, BTreeSet};

use consent_proof::Time;
use consent_verdict::subject::{Kind, Observation, manifest::Tally};

use crate::cursors::Cursors;

/// How long a list vouches for calls, in seconds. This bounds a silent change.
const FRESHNESS: u64 = 60;

/// One reading of a list, from one page to the next.
pub(super) struct Walk {
    pub kind: Kind,
    pub view: String,
    pub is_own: bool,
    /// Whether it began at the first page and has skipped none, so that it can become complete.
    pub is_whole: bool,
    pub began: Time,
    /// How often the list had been marked stale when it began.
    pub staleness: u64,
    /// The tools that were in scope then.
    pub scope: Option<BTreeSet<String>>,
    pub seen: Observation,
    pub tally: Tally,
    pub cursors: Cursors,
}

#[derive(Default)]
pub(super) struct List {
    pub staleness: u64,
    /// When the walk that last completed it began, and in which view.
    pub fresh: Option<(Time, String)>,
    /// The client's walk, with the cursor at which it would go on.
    pub paused: Option<(String, Box<Walk>)>,
}

#[derive(Default)]
pub(super) struct Lists(BTreeMap<Kind, List>);

impl Lists {
    pub fn of(&mut self, kind: Kind) -> &mut List {
        self.0.entry(kind).or_default()
    }

    pub fn mark_stale(&mut self, kinds: impl IntoIterator<Item = Kind>) {
        for kind in kinds {
            let list = self.of(kind);
            (list.staleness, list.fresh) = (list.staleness + 1, None);
        }
    }

    pub fn is_fresh(&self, kind: Kind, view: &str, now: Time) -> bool {
        let fresh = self.0.get(&kind).and_then(|list| list.fresh.as_ref());
        fresh.is_some_and(|(at, own)| own == view && (*at..at.plus(FRESHNESS)).contains(&now))
    }
}
