//! Keeping the store in step with the ledger.

use consent_launch::{LaunchError, Machine, Pin, Start, Store};
use consent_ledger::Ledger;
use consent_proof::{Digest, ServerName};
use consent_verdict::{subject::launch::LiveLaunch, verdict::Match};

/// What a start under the approval `found` is held to, unless that has no launch.
pub fn pin(found: &Match) -> Option<Pin<'_>> {
    Some(Pin {
        launch: found.content.subject().launch.as_ref()?,
        approval: Some(&found.approval),
    })
}

/// Installs the release that the approval `found` names for `live`, so that its first start is quick.
/// That start brings along what the server has stored without a guard.
pub fn fill_store(live: &LiveLaunch, machine: &Machine, found: &Match) -> Result<(), LaunchError> {
    if live
        .package
        .as_ref()
        .is_some_and(|package| package.registry != "oci")
    {
        Start::new(live, machine, pin(found))?.expect_runners_data()?;
    }
    Ok(())
}

/// Removes the releases that `ledger` no longer approves. What fails now is tried again next time.
pub fn clean_store(ledger: &Ledger, machine: &Machine) {
    let stands = |server: &ServerName, digest: Digest| match ledger.lookup(server) {
        Ok(standing) => standing.approvals().iter().any(|approval| {
            approval.digest() == digest && !approval.scope().has_expired(consent_ledger::now())
        }),
        Err(_) => true,
    };
    if let Ok(store) = Store::of(machine) {
        _ = store.clean(stands);
    }
}
