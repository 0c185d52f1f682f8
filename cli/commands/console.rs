//! `consent console`.

use consent_ledger::Ledger;
use serde_json::json;

use crate::{
    exit::{Exit, Result},
    output::{self, note, out},
};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result {
    let ledger = Ledger::from_env()?;
    // The link must lead to the pinned ledger, and to no other at its address.
    ledger.sync()?;
    let (url, expires) = ledger.console_link()?;
    if args.json {
        output::json(&json!({ "url": url, "expires": expires }));
    } else {
        note!(
            "open this link to sign in as {}; it works once, until {expires}",
            ledger.settings().principal
        );
        out!("{url}");
    }
    Ok(Exit::Success)
}
