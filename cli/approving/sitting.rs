//! Deciding several requests in one run, for which the reviewer's key is unlocked once.

use consent_ledger::Ledger;
use consent_verdict::queue::Id;

use super::{Options, outcome::Outcome, requested, review::require_reviewer};
use crate::{
    exit::{Exit, Failure, Result},
    output::{self, note, out},
    prompt::{self, has_terminal},
    selection::Local,
    team::waiting::{self, Waiting},
};

/// Reviews each of `ids` with the same `options`.
pub fn approve(ledger: &Ledger, local: &Local, options: &Options, ids: &[Id]) -> Result {
    let mut outcomes = Vec::new();
    let exit = waiting::each(ledger, ids, |waiting| {
        let outcome = approve_one(ledger, local, options, waiting)?;
        if options.sign.json {
            outcomes.push(outcome);
        } else {
            outcome.print();
        }
        Ok(())
    })?;
    if options.sign.json {
        output::json_each(&outcomes);
    }
    Ok(exit)
}

/// Shows all that waits, one item at a time. What is not approved can be denied, or left.
pub fn go_through_queue(ledger: &Ledger, local: &Local, options: &Options) -> Result {
    if !has_terminal() {
        return Err(Failure::usage(
            "--pending asks about each request, and there is no terminal; name them with --request and --expect",
        ));
    }
    let all = Waiting::all(ledger, |_| true)?;
    let Some(first) = all.first() else {
        out!("Nothing waits for a reviewer.");
        return Ok(Exit::Success);
    };
    require_reviewer(ledger, &first.standing)?;
    for (listed, number) in all.iter().zip(1..) {
        // An earlier decision of this sitting may have closed it, or changed what it is compared with.
        let fresh = Waiting::of(ledger, &ledger.lookup(&listed.item.server)?)?;
        let Some(waiting) = fresh.iter().find(|it| it.item.id == listed.item.id) else {
            continue;
        };
        note!("\n[{number}/{}] {}", all.len(), waiting.item.server);
        match approve_one(ledger, local, options, waiting) {
            Ok(outcome) => outcome.print(),
            Err(failure) if failure.exit == Exit::Misbehaviour => return Err(failure),
            Err(failure) => {
                note!("{}", failure.message);
                if waiting.item.request.is_some() && options.sign.consent.offer("Deny it?")? {
                    let index =
                        waiting.deny(ledger, prompt::line("Why? Those who asked see this:")?)?;
                    out!(
                        "the request for {} is denied (entry {index})",
                        waiting.item.server
                    );
                }
            }
        }
    }
    Ok(Exit::Success)
}

fn approve_one(
    ledger: &Ledger,
    local: &Local,
    options: &Options,
    waiting: &Waiting,
) -> Result<Outcome> {
    require_reviewer(ledger, &waiting.standing)?;
    requested::approve(ledger, local, options.clone(), waiting)
}
