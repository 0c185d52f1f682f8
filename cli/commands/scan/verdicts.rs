//! The verdicts on many launches at once, with nothing started and nothing recorded.

use std::{collections::BTreeMap, sync::Arc};

use consent_core::{
    ServerName,
    lookup::Standing,
    verdict::{Reason, Seen, Verdict},
};
use consent_ledger::{Error, Ledger};
use consent_mcp::config::Entry;
use rayon::prelude::*;

use crate::{
    survey::held,
    target::{Local, name_of},
};

/// What the ledger says of an entry's launch.
pub struct Judged {
    /// The ledger's name for the server.
    pub name: ServerName,
    /// `None` if the launch is approved.
    pub refusal: Option<Reason>,
    /// The fields that differ from the nearest approval.
    pub changed: Vec<String>,
}

/// The verdict on each of `entries` that could be read. A floating package is taken to be at its
/// approved version, as only its package manager could say otherwise.
pub fn judge(
    ledger: &Ledger,
    local: &Local,
    entries: &[Entry],
    environment: Option<&str>,
) -> Result<Vec<Option<Judged>>, Error> {
    // The list only says which names are worth asking for. Each approval is still proven.
    let known = ledger.servers(None)?;
    let mut by_identity: BTreeMap<&str, Vec<&ServerName>> = BTreeMap::new();
    for server in &known {
        server
            .identities
            .iter()
            .for_each(|identity| by_identity.entry(identity).or_default().push(&server.name));
    }
    let by_name: BTreeMap<&ServerName, _> = known.iter().map(|server| (&server.name, ())).collect();
    let candidates = |entry: &Entry| -> Option<(Option<&ServerName>, &[&ServerName])> {
        let others = by_identity.get(&*entry.launch.as_ref().ok()?.identity());
        Some((
            by_name
                .get_key_value(&name_of(entry))
                .map(|(name, ())| *name),
            others.map_or(&[], Vec::as_slice),
        ))
    };
    let mut wanted: Vec<&ServerName> = (entries.iter().filter_map(candidates))
        .flat_map(|(labelled, others)| labelled.into_iter().chain(others.iter().copied()))
        .collect();
    wanted.sort();
    wanted.dedup();
    let standings: BTreeMap<&ServerName, Arc<Standing>> = (wanted
        .into_par_iter()
        .map(|name| Ok((name, ledger.lookup(name)?))))
    .collect::<Result<_, Error>>()?;

    let judge_one = |entry: &Entry| {
        let (Ok(live), Some((labelled, others))) = (&entry.launch, candidates(entry)) else {
            return Ok(None);
        };
        let live = held(live);
        let environment = environment.or(entry
            .guard
            .as_ref()
            .and_then(|guard| guard.environment.as_deref()));
        let seen = Seen::launch(&live, &local.sealer).environment(environment);
        let mut best = Judged {
            name: name_of(entry),
            refusal: Some(Reason::Unknown),
            changed: Vec::new(),
        };
        let mut fits = false;
        for name in labelled.into_iter().chain(
            others
                .iter()
                .copied()
                .filter(|name| Some(*name) != labelled),
        ) {
            let Some(standing) = standings.get(name) else {
                continue;
            };
            let judged = match ledger.judge(standing, &seen)? {
                Verdict::Approved(_) => Judged {
                    name: name.clone(),
                    refusal: None,
                    changed: Vec::new(),
                },
                Verdict::Refused(refused) => Judged {
                    name: name.clone(),
                    refusal: Some(refused.reason),
                    changed: refused
                        .nearest
                        .map(|nearest| nearest.launch)
                        .unwrap_or_default(),
                },
            };
            // As in `Ledger::find`: a decision under the label stands, and otherwise any approval does.
            let is_final = judged
                .refusal
                .is_none_or(|reason| Some(name) == labelled && !reason.needs_review());
            if is_final {
                return Ok(Some(judged));
            } else if !fits {
                (best, fits) = (judged, others.contains(&name));
            }
        }
        Ok(Some(best))
    };
    entries.par_iter().map(judge_one).collect()
}
