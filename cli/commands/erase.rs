//! `consent erase`.

use consent_ledger::Ledger;
use consent_proof::{
    Digest,
    statement::{Body, Erase, Role},
};
use serde_json::json;

use crate::{
    exit::{Exit, Failure, Result},
    output::{self, note, out},
    prompt::Consent,
    team,
};

#[derive(clap::Args)]
pub struct Args {
    /// The stored subject's digest
    digest: Digest,
    /// Why, for the record, which is never erased
    #[arg(long, required = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    reason: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    consent: Consent,
}

pub fn run(args: Args) -> Result {
    let (ledger, digest) = (Ledger::from_env()?, args.digest);
    team::require_role(&ledger, ledger.sync()?.authority(), Role::Admin)?;
    if ledger.stored_subject(digest)?.is_none() {
        return Err(Failure::incomplete(format!(
            "the ledger has no subject {digest}: it was never stored, or is erased already; see `consent log`"
        )));
    }
    let mut servers = ledger.servers(None)?;
    servers.retain(|server| server.approved.contains(&digest));
    let servers = Vec::from_iter(servers.into_iter().map(|server| server.name));
    servers
        .iter()
        .for_each(|name| note!("{name} is approved as this subject, and that approval will end"));
    args.consent.confirm(&format!("Erase {digest} for good?"))?;
    let erase = Erase {
        digest,
        reason: args.reason,
    };
    let index = ledger.submit(Body::Erase(erase), None)?.entry.index;
    ledger.forget(digest);
    if args.json {
        output::json(&json!({ "digest": digest, "index": index, "servers": servers }));
    } else {
        out!("{digest} is erased (entry {index})");
    }
    note!(
        "backups, exports and lockfiles keep their copies; if it held a secret, change that secret"
    );
    Ok(Exit::Success)
}
