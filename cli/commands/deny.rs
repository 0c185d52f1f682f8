//! `consent deny`.

use consent_ledger::Ledger;
use consent_proof::statement::{Body, Deny, Role};
use consent_verdict::queue::Id;
use serde_json::json;

use crate::{
    exit::{Exit, Failure, Result},
    output::{self, command_line, note, out},
    prompt::SignArgs,
    team::{self, waiting::Waiting},
};

#[derive(clap::Args)]
#[command(mut_arg("reason", |arg| arg.help("Why; the requester sees it in `status`")))]
pub struct Args {
    /// The request, from `consent pending`
    id: Id,
    #[command(flatten)]
    sign: SignArgs,
}

pub fn run(args: Args) -> Result {
    let ledger = Ledger::from_env()?;
    let Waiting { item, standing } = Waiting::find(&ledger, args.id)?;
    team::require_role(&ledger, standing.held().authority(), Role::Reviewer)?;
    let server = item.server.clone();
    let revoke = item.begun.as_ref().map(|begun| {
        command_line([
            "consent",
            "revoke",
            server.as_str(),
            "--digest",
            &begun.digest().to_string(),
        ])
    });
    let Some(request) = &item.request else {
        let revoke = revoke.unwrap_or_default();
        return Err(Failure::usage(format!(
            "that is a reviewer's vote, not a request; to end it:\n  {revoke}"
        )));
    };
    let (what, askers) = (item.origin.name(), team::list(item.principals()));
    args.sign
        .consent
        .confirm(&format!("Deny the {what} of {server}, from {askers}?"))?;
    let deny = Deny {
        reason: args.sign.reason,
        request: request.id,
        server: server.clone(),
    };
    let index = ledger.submit(Body::Deny(deny), None)?.entry.index;
    if args.sign.json {
        output::json(
            &json!({ "server": server, "id": request.id, "digest": request.digest, "index": index }),
        );
    } else {
        out!("the request for {server} is denied (entry {index})");
    }
    if let Some(revoke) = revoke {
        note!("the votes that it already has still stand; to end them:\n  {revoke}");
    }
    Ok(Exit::Success)
}
