//! The verdicts on many launches at once, with nothing started and nothing recorded.

use std::collections::BTreeSet;

use consent_configs::Entry;
use consent_enforce::{Check, Error};
use consent_ledger::{Batch, Ledger};
use consent_proof::ServerName;
use consent_verdict::verdict::{Delivery, Match, Reason, Verdict};
use rayon::prelude::*;

use crate::{
    records::offline_caveat,
    selection::{Local, name_of},
};

/// Fewer lookups than this are not worth a connection of their own.
const LEAST_SHARE: usize = 16;

/// What the ledger says of an entry's launch.
pub struct Judged {
    /// The ledger's name for the server.
    pub name: ServerName,
    /// The approval that it would start under.
    pub approval: Option<Match>,
    /// `None` if the launch is approved.
    pub refusal: Option<Reason>,
    /// Whether its approval covers no tool.
    pub is_endpoint_only: bool,
    /// The fields that differ from the nearest approval.
    pub changed: Vec<String>,
    /// What to say if the verdict rests on a saved answer.
    pub offline: Option<String>,
}

impl Judged {
    /// The version of the package that it would start.
    pub fn version(&self) -> Option<String> {
        let launch = self.approval.as_ref()?.content.subject().launch.as_ref()?;
        Some(launch.package.as_ref()?.version.clone())
    }
}

/// The verdict on each of `entries` that could be read.
pub fn judge(
    ledger: &Ledger,
    local: &Local,
    entries: &[Entry],
    environment: Option<&str>,
) -> Result<Vec<Option<Judged>>, Error> {
    judge_as(ledger, local, entries, environment, |entry| {
        entry.guard.is_some()
    })
}

/// The same, as if those that `is_guarded` picks had a guard.
pub fn judge_as(
    ledger: &Ledger,
    local: &Local,
    entries: &[Entry],
    environment: Option<&str>,
    is_guarded: fn(&Entry) -> bool,
) -> Result<Vec<Option<Judged>>, Error> {
    let batch = Batch::new(ledger);
    let labels = Vec::from_iter(BTreeSet::from_iter(entries.iter().map(name_of)));
    // Each thread verifies the signatures of its own share.
    let share = labels.len().div_ceil(rayon::current_num_threads());
    (labels.par_chunks(share.max(LEAST_SHARE))).try_for_each(|labels| batch.prefetch(labels))?;
    let judge_one = |entry: &Entry| {
        let Ok(live) = &entry.launch else {
            return Ok(None);
        };
        let own = entry
            .guard
            .as_ref()
            .and_then(|guard| guard.environment.as_deref());
        let check = Check {
            environment: environment.or(own),
            delivery: if is_guarded(entry) {
                Delivery::Guarded
            } else {
                Delivery::Unguarded
            },
            start: None,
            ..Check::new(&batch, &local.machine, &local.sealer)
        };
        let verdict = check.launch(&name_of(entry), live)?.verdict;
        Ok(Some(Judged {
            name: verdict.standing().name().clone(),
            offline: offline_caveat(verdict.standing()),
            approval: match &verdict {
                Verdict::Approved(approved) => Some(approved.newest().clone()),
                Verdict::Refused(_) => None,
            },
            refusal: verdict.reason(),
            is_endpoint_only: verdict.is_endpoint_only(),
            changed: (verdict.approved().err().and_then(|refused| refused.nearest))
                .map_or(Vec::new(), |nearest| nearest.launch),
        }))
    };
    entries.par_iter().map(judge_one).collect()
}
