//! `consent remove`.

use consent_ledger::Ledger;
use consent_proof::{Principal, statement::Change};

use crate::{exit::Result, prompt::SignArgs};

#[derive(clap::Args)]
pub struct Args {
    /// The principal
    name: Principal,
    #[command(flatten)]
    amend: SignArgs,
}

pub fn run(Args { name, amend }: Args) -> Result {
    let ledger = Ledger::from_env()?;
    amend.vote(
        &ledger,
        ledger.sync()?.authority(),
        vec![Change::Remove(name)],
    )
}
