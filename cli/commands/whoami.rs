//! `consent whoami` and `consent key list`.

use consent_ledger::{Ledger, keyfile};
use serde_json::{Value, json};

use crate::{
    exit::{Exit, Failure, Result},
    output::{self, out},
    team::profile::{as_json, print},
    team::ticket::Ticket,
};

#[derive(clap::Args)]
pub struct Args {
    /// Print only the string, with no secret in it, by which another machine of yours joins
    #[arg(long, conflicts_with = "json")]
    address: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result {
    let ledger = Ledger::from_env()?;
    let (settings, own) = (ledger.settings(), ledger.caller().key);
    if args.address {
        let name = Some(settings.principal.clone());
        out!(
            "{}",
            Ticket {
                name,
                ..Ticket::to(&ledger)?
            }
        );
        return Ok(Exit::Success);
    }
    let profile = ledger.profile(&settings.principal)?;
    let file = ledger.home().signing_key()?;
    let signing = file
        .as_deref()
        .map(|path| keyfile::public(path).map_err(Failure::file(path)));
    let signing = signing.transpose()?;
    if args.json {
        let more = json!({ "ledger": settings.ledger, "url": settings.url, "key": own, "signing_key": signing });
        let parts = [as_json(&profile), more].into_iter();
        let fields = parts.filter_map(|part| part.as_object().cloned()).flatten();
        output::json(&Value::Object(fields.collect()));
        return Ok(Exit::Success);
    }
    print(&profile);
    out!(
        "  ledger   {} at {}\n  machine  {own}",
        settings.ledger,
        settings.url
    );
    if let Some((key, file)) = signing.zip(file) {
        out!("  signing  {key} ({})", file.display());
    }
    Ok(Exit::Success)
}
