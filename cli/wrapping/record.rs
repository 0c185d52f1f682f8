//! Telling the ledger that a guard was taken off.

use consent_configs::Entry;
use consent_enforce::{Spool, sighting};
use consent_ledger::{Ledger, now};
use consent_proof::{
    Format,
    statement::{Body, Refusal, Unwrap},
};

use crate::{exit::Result, output::note, selection::name_of};

/// Reports each of `entries`. While the ledger is away the reports wait, as a guard's do.
pub fn unwrapped(ledger: &Ledger, entries: &[&Entry]) -> Result<()> {
    let (spool, held) = (Spool::new(ledger), ledger.trust()?.held);
    let authority = held.as_ref().map(|held| held.authority());
    for entry in entries {
        let (server, client) = (name_of(entry), entry.location.client.id);
        let seen = entry
            .launch
            .as_ref()
            .ok()
            .map(|live| sighting(ledger, live));
        let body = match seen {
            Some(seen) if authority.is_some_and(|it| it.format() == Format::Two) => {
                Body::Unwrap(Unwrap {
                    client: client.into(),
                    seen,
                    server,
                })
            }
            // This is the nearest that format 1 holds.
            _ => Body::Refusal(Refusal {
                caller: None,
                digest: None,
                policy: authority.map_or(1, |it| it.policy_version()),
                reason: format!("its user took the guard off in {client}"),
                seen: None,
                server,
                tool: None,
            }),
        };
        // The time keeps a second unwrap on one day from passing for a repeat.
        if let Err(error) = spool.keep(&body, None, Some(now().millis())) {
            note!("warning: the record of this could not be kept: {error}");
        }
    }
    if !spool.deliver() {
        note!("The record of this waits for the ledger.");
    }
    Ok(())
}
