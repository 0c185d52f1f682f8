//! `consent show`.

use consent_core::{Digest, ServerName, api::Filter, statement::Body, text::visible};
use consent_ledger::Ledger;

use crate::{
    exit::{Exit, Failure, Result},
    history::{self, Event},
    output::{self, out},
};

#[derive(clap::Args)]
pub struct Args {
    /// An entry's index or id, a subject's digest, or a server's name for its latest approval
    what: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(Args { what, json }: &Args) -> Result {
    let ledger = Ledger::from_env()?;
    if what.starts_with("sha256:") {
        return show_subject(&ledger, what.parse()?);
    }
    let index = find(&ledger, what)?.ok_or_else(|| {
        Failure::incomplete(format!(
            "the ledger has no entry or approval for {what}; see `consent log`"
        ))
    })?;
    let held = ledger.sync()?;
    let (entry, statement) = ledger.entry(index, &held)?;
    let event = Event::new(&entry, statement.signed());
    if *json {
        output::json(&event);
        return Ok(Exit::Success);
    }
    let approve = if let Body::Approve(approve) = &statement.body {
        Some(approve)
    } else {
        None
    };
    let rows = [
        (
            "entry",
            Some(format!(
                "{index}, proved to be in the log of {} entries",
                held.head().size
            )),
        ),
        ("kind", Some(event.kind.into())),
        ("time", Some(event.time.to_string())),
        (
            "principal",
            Some(format!("{} ({})", event.principal, statement.key())),
        ),
        ("server", event.server.map(ServerName::to_string)),
        ("identity", statement.body.identity().map(Into::into)),
        ("digest", event.digest.map(|digest| digest.to_string())),
        (
            "detail",
            Some(event.detail()).filter(|detail| !detail.is_empty()),
        ),
        (
            "policy",
            approve.map(|approve| format!("version {}", approve.policy)),
        ),
        (
            "profile",
            approve.map(|a| {
                format!(
                    "{}: a config's formatting, comments and key order do not count",
                    a.profile
                )
            }),
        ),
        ("client", Some(statement.client.clone())),
        ("id", Some(event.id.to_string())),
        ("hash", Some(entry.hash().to_string())),
        ("previous", Some(entry.previous.to_string())),
        (
            "content",
            statement
                .body
                .stored_subject()
                .map(|digest| format!("consent show {digest}")),
        ),
    ];
    for (label, value) in rows {
        value.inspect(|value| out!("{label:<10} {}", visible(value)));
    }
    Ok(Exit::Success)
}

fn find(ledger: &Ledger, what: &str) -> Result<Option<u64>> {
    if let Ok(index) = what.parse() {
        Ok(Some(index))
    } else if let Ok(id) = what.parse() {
        let found = history::records(
            ledger,
            Filter {
                id: Some(id),
                ..Filter::default()
            },
        )
        .next();
        Ok(found.transpose()?.map(|(entry, _)| entry.index))
    } else {
        let standing = ledger.lookup(&what.parse()?)?;
        Ok(standing
            .approvals()
            .first()
            .map(|approval| approval.latest.index)
            .or(standing.server().revocation))
    }
}

fn show_subject(ledger: &Ledger, digest: Digest) -> Result {
    // The ledger's copy, as one in the cache may since have been erased.
    let bytes = ledger.stored_subject(digest)?;
    let bytes = bytes.ok_or_else(|| {
        Failure::incomplete(format!(
            "the ledger has no subject {digest}: it was never stored, or was erased"
        ))
    })?;
    let subject = consent_core::subject::Subject::open(&bytes, digest)
        .map_err(|error| Failure::new(Exit::Misbehaviour, error))?;
    output::json(&subject.value());
    Ok(Exit::Success)
}
