//! Confirming the values with which a user fills slots. No reviewer takes part.

use consent_configs::Pins;
use consent_enforce::held;
use consent_launch::{CachedSealer, Machine, variables::Answers};
use consent_ledger::{Home, Ledger, Reason, Seen};
use consent_proof::{ServerName, text::visible};
use consent_verdict::subject::{Subject, launch::LiveLaunch};

use crate::{
    exit::Result,
    output::note,
    person,
    prompt::Consent,
    selection::{Input, Local, TargetArgs},
};

/// Adds to `live` its exported variables, and what its slots are judged by. With no home there are no pins.
pub fn measure(live: &mut LiveLaunch, machine: &Machine) {
    if let Ok(home) = Home::from_env() {
        Answers::read(&home.data).measure(live, machine);
        Pins::new(&home.data).measure(live, machine);
    }
}

/// Pins the values of `live`, if it is from the user's own config and they agree to any new ones.
/// Every command that pins goes through here.
pub fn confirm(name: &ServerName, live: &mut LiveLaunch, consent: Consent) -> Result<()> {
    if live.own.entry.is_none() {
        return Ok(());
    }
    let new = live.unpinned_values();
    if !new.is_empty() {
        note!("{name} has values of your own, which stay on this machine:");
        for (position, value) in &new {
            note!("  {:<12} {}", visible(position), visible(value));
        }
        consent.confirm(&format!("Let {name} start with them?"))?;
    }
    // The first values go with a first approval. Any later one could be an attacker's.
    if !live.own.pins.is_empty() && (!new.is_empty() || is_unconfirmed(name, live)) {
        person::require_key(&format!("confirm new values for {name}"))?;
    }
    Pins::new(&Home::from_env()?.data).confirm(live)?;
    live.presume_confirmed();
    Ok(())
}

/// Whether a slot holds a value that is not pinned, though it does not look personal.
fn is_unconfirmed(name: &ServerName, live: &LiveLaunch) -> bool {
    if live.pins().is_subset(&live.own.pins) {
        return false;
    }
    let (live, sealer) = (
        held(live),
        CachedSealer::new(Home::from_env().ok().as_ref()),
    );
    let verdict =
        Ledger::from_env().and_then(|ledger| ledger.check(name, &Seen::launch(&live, &sealer)));
    verdict.map_or(true, |verdict| {
        verdict.reason() == Some(Reason::Unconfirmed)
    })
}

/// Why `approved` does not cover this user's own entry `label`, if a reviewer has narrowed a slot
/// so. Their values never left this machine, so nobody else can tell them.
pub fn outside_limits(label: &ServerName, approved: &Subject) -> Result<Option<String>> {
    let Some(launch) = &approved.launch else {
        return Ok(None);
    };
    let narrowed = launch.slots().filter(|(_, slot)| !slot.only.is_empty());
    let limits =
        Vec::from_iter(narrowed.map(|(at, slot)| format!("{at} to {}", slot.only.join(" or "))));
    if limits.is_empty() {
        return Ok(None);
    }
    let local = Local::for_guards()?;
    for target in TargetArgs::of_file(None).gather(&local)?.targets {
        if let Input::Launch(live) = &target.source
            && target.label == *label
            && live.identity() == approved.identity
        {
            let mut live = held(live);
            live.presume_confirmed();
            let mut outside = launch.differences(&approved.identity, &live, &local.sealer);
            outside.retain(|field| live.values().any(|(at, _)| at.to_string() == *field));
            if !outside.is_empty() {
                let (limits, outside) = (limits.join(", "), outside.join(", "));
                return Ok(Some(format!(
                    "the reviewer limited {limits}, which leaves out your {outside}; change that, or ask again"
                )));
            }
        }
    }
    Ok(None)
}
