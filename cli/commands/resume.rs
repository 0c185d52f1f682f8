//! `consent resume`.

use consent_ledger::{Home, Ledger, now};
use consent_proof::statement::Change;

use crate::{exit::Result, output::note, prompt::SignArgs};

pub fn run(args: &SignArgs) -> Result {
    // This machine may hold a head that is lost, so the ledger is verified afresh from its genesis.
    let (own, scratch) = (Ledger::from_env()?, tempfile::tempdir()?);
    let home = Home {
        data: scratch.path().into(),
        ..own.home().clone()
    };
    let ledger = Ledger::open(home, own.settings().clone())?;
    let held = ledger.sync()?;
    let open = held
        .authority()
        .proposals()
        .iter()
        .find(|open| matches!(*open.changes, [Change::Resume(_)]) && now() < open.expires);
    let changes = open.map_or_else(
        || vec![Change::Resume(held.head().checkpoint())],
        |open| open.changes.clone(),
    );
    note!(
        "the ledger has {} entries, and this machine has seen {}. Any mirror or backup that has more is better than this.\n\
         What was revoked or removed in the lost entries is in force again, so do that anew straight afterwards",
        held.head().size,
        own.trust()?.since().size
    );
    let exit = args.vote(&ledger, held.authority(), changes)?;
    let after = ledger.sync()?;
    if after.authority().resumptions().len() > held.authority().resumptions().len() {
        let key = after.authority().verifier(after.head().size);
        note!("give each witness the log's new key, {key}");
    }
    Ok(exit)
}
