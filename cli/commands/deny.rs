//! `consent deny`.

use consent_ledger::Ledger;
use consent_proof::statement::Role;
use consent_verdict::queue::Id;
use serde_json::json;

use crate::{
    exit::Result,
    output::{self, out},
    prompt::SignArgs,
    team::{self, waiting},
};

#[derive(clap::Args)]
#[command(mut_arg("reason", |arg| arg.help("Why; those who asked see it in `status`")))]
pub struct Args {
    /// The requests, from `consent pending`
    #[arg(required = true, value_name = "ID")]
    ids: Vec<Id>,
    #[command(flatten)]
    sign: SignArgs,
}

pub fn run(Args { ids, sign }: Args) -> Result {
    let ledger = Ledger::from_env()?;
    let mut outcomes = Vec::new();
    let exit = waiting::each(&ledger, &ids, |waiting| {
        team::require_role(&ledger, waiting.standing.held().authority(), Role::Reviewer)?;
        let (item, request) = (&waiting.item, waiting.request()?);
        let (server, what, askers) = (&item.server, item.origin.name(), item.askers_in_words());
        sign.consent
            .confirm(&format!("Deny the {what} of {server}, from {askers}?"))?;
        let index = waiting.deny(&ledger, sign.reason.clone())?;
        outcomes.push(
            json!({ "server": server, "id": request.id, "digest": request.digest, "index": index }),
        );
        if !sign.json {
            out!("the request for {server} is denied (entry {index})");
        }
        Ok(())
    })?;
    if sign.json {
        output::json_each(&outcomes);
    }
    Ok(exit)
}
