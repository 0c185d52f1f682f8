//! The blocks in force.

use std::collections::{BTreeMap, BTreeSet};

use consent_ledger::{Ledger, now};
use consent_proof::{BlockSpec, statement::Body, text::visible};
use serde_json::json;

use crate::{
    exit::{Exit, Result},
    output::{self, out},
    team,
};

/// Prints them by the statement that made them, oldest first.
pub fn print(ledger: &Ledger, json: bool) -> Result {
    let held = ledger.sync()?;
    let authority = held.authority();
    let mut by_entry = BTreeMap::<u64, BTreeSet<&BlockSpec>>::new();
    for (spec, index) in authority.blocks() {
        by_entry.entry(*index).or_default().insert(spec);
    }
    let mut rows = Vec::new();
    for (index, specs) in by_entry {
        let (entry, statement) = ledger.entry(index, &held)?;
        let (principal, time) = (&statement.principal, entry.time);
        let reason = match &statement.body {
            Body::Block(block) => block.reason.as_str(),
            _ => "",
        };
        if !json {
            let colon = if reason.is_empty() { "" } else { ": " };
            out!(
                "entry {index}, by {principal} at {time}{colon}{}",
                visible(reason)
            );
        }
        for spec in specs {
            let lifters = authority.lifters(spec, now());
            if json {
                rows.push(json!({
                    "spec": spec, "index": index, "principal": principal, "time": time,
                    "reason": reason, "votes_to_lift": lifters,
                }));
            } else if lifters.is_empty() {
                out!("  {spec}");
            } else {
                out!("  {spec}  (voted to lift: {})", team::list(lifters));
            }
        }
    }
    if json {
        output::json(&rows);
    } else if authority.blocks().is_empty() {
        out!("Nothing is blocked.");
    }
    Ok(Exit::Success)
}
