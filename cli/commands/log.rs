//! `consent log`.

use consent_core::{
    Digest, Principal, ServerName,
    api::Filter,
    log::Entry,
    statement::{Body, Signed},
    text::visible,
};
use consent_ledger::Ledger;

use crate::{
    exit::{Exit, Result},
    history::{self, Event},
    output::{self, out},
};

#[derive(clap::Args)]
pub struct Args {
    /// Only entries about this server
    #[arg(long, value_name = "NAME")]
    server: Option<ServerName>,
    /// Only entries that this principal signed
    #[arg(long, value_name = "NAME")]
    principal: Option<Principal>,
    /// Only entries of this kind
    #[arg(long, value_parser = Body::KINDS)]
    kind: Option<String>,
    /// Only entries about this content
    #[arg(long)]
    digest: Option<Digest>,
    /// Only the latest COUNT
    #[arg(long, short = 'n', value_name = "COUNT")]
    limit: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(
    Args {
        server,
        principal,
        kind,
        digest,
        limit,
        json,
    }: Args,
) -> Result {
    let ledger = Ledger::from_env()?;
    let filter = Filter {
        server,
        principal,
        kind,
        digest,
        reverse: limit.is_some(),
        limit: limit.or(Some(1000)),
        ..Filter::default()
    };
    let records = history::records(&ledger, filter).take(limit.unwrap_or(usize::MAX));
    let mut records: Vec<(Entry, Signed)> = records.collect::<Result<_>>()?;
    records.sort_by_key(|(entry, _)| entry.index);
    let events: Vec<_> = records
        .iter()
        .map(|(entry, signed)| Event::new(entry, signed))
        .collect();
    if json {
        output::json(&events)
    } else {
        events.iter().for_each(print)
    }
    Ok(Exit::Success)
}

fn print(event: &Event<'_>) {
    let Event {
        index,
        time,
        kind,
        principal,
        ..
    } = event;
    let server = event.server.map(ServerName::to_string);
    let digest = event
        .digest
        .map(|digest| format!("{:.19}", digest.to_string()));
    let about = Vec::from_iter(server.into_iter().chain(digest).chain([event.detail()])).join("  ");
    out!(
        "{index:>5}  {time}  {kind:<9} {principal:<12} {}",
        visible(about.trim_end())
    );
}
