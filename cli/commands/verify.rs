//! `consent verify`.

use std::path::PathBuf;

use consent_ledger::{Error, Ledger, audit::Summary};
use consent_proof::{Digest, lookup::Trust};
use serde_json::json;

use crate::{
    audit,
    exit::{Exit, Failure, Result},
    output::{self, note, out},
};

#[derive(clap::Args)]
pub struct Args {
    /// An export or a data folder, instead of the running ledger
    #[arg(long, value_name = "DIR", group = "offline")]
    from: Option<PathBuf>,
    /// One entry's proof, from `consent show --proof`, instead of the whole ledger
    #[arg(long, value_name = "FILE", group = "offline")]
    proof: Option<PathBuf>,
    /// The ledger's id, if it is not the one in your settings
    #[arg(long, value_name = "DIGEST", requires = "offline")]
    ledger: Option<Digest>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result {
    if let Some(file) = &args.proof {
        return crate::proof_file::verify(file, trust(args.ledger)?.ledger, args.json);
    }
    let summary = match &args.from {
        None => audit::running(&Ledger::from_env()?, None),
        Some(folder) => audit::stored(folder, &trust(args.ledger)?),
    };
    match summary {
        Err(failure) if args.json => {
            output::json(&json!({ "verified": false, "error": failure.message }));
            return Ok(failure.exit);
        }
        Err(failure) => return Err(failure),
        Ok(summary) if args.json => output::json(&summary),
        Ok(summary) => print(&summary),
    }
    Ok(Exit::Success)
}

fn trust(given: Option<Digest>) -> Result<Trust> {
    match (given, Ledger::from_env()) {
        (_, Ok(ledger)) if given.is_none_or(|id| id == ledger.settings().ledger) => {
            Ok(ledger.trust()?)
        }
        (Some(id), _) => Ok(Trust::pin(id)),
        (None, Err(Error::NotSetUp(_)) | Ok(_)) => Err(Failure::usage(
            "no ledger is pinned here; pass --ledger with the id that `consent status` shows to someone you trust",
        )),
        (None, Err(error)) => Err(error.into()),
    }
}

fn print(
    Summary {
        ledger,
        entries,
        root,
        subjects,
        seen,
        ..
    }: &Summary,
) {
    out!("verified {entries} entries of the ledger {ledger}");
    out!(
        "  the hash chain, every signature, each signer's authority, and the state after each entry"
    );
    out!("  the signed root {root}");
    out!("  every stored subject ({subjects})");
    if seen > entries {
        note!("this copy is not the latest: this machine has seen {seen} entries");
    }
}
