//! `consent pending`.

use std::collections::BTreeSet;

use consent_ledger::Ledger;
use consent_proof::{
    Digest, Principal, ServerName, Time,
    statement::Scope,
    text::{listed, visible},
};
use consent_review::{Context, Diff, Level};
use consent_verdict::{
    block::Blocked,
    queue::{Asker, Id, Item, Precedent},
};
use serde::Serialize;

use crate::{
    approving::{Options, Review},
    exit::{Exit, Result},
    holdings,
    output::{self, command_line, out},
    person,
    records::Neighbours,
    selection::Local,
    team::{self, waiting::Waiting},
};

/// With more than this many, each diff is one command away.
const MAX_DIFFS: usize = 5;
/// How many of those who join a request are named.
const MAX_ASKERS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Only this request, or this server's
    #[arg(value_name = "ID|NAME")]
    which: Option<ServerName>,
    /// Print JSON, with every diff
    #[arg(long)]
    json: bool,
    /// Fetch its package, and show what is new in the code. None of that runs
    #[arg(long, requires = "which")]
    code: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(skip)]
    item: &'a Item,
    #[serde(skip)]
    is_code_read: bool,
    id: String,
    server: &'a ServerName,
    identity: Option<&'a str>,
    /// `request`, `drift`, or `vote` for an approval that a reviewer began unasked.
    kind: &'static str,
    /// This and the next three are the first asker's.
    principal: Option<&'a Principal>,
    index: Option<u64>,
    time: Option<Time>,
    reason: &'a str,
    askers: &'a [Asker],
    /// What a drift reported as changed.
    fields: Vec<&'a str>,
    digest: Option<Digest>,
    reviewers: &'a BTreeSet<Principal>,
    quorum: u32,
    needed: u32,
    scope: Option<&'a Scope>,
    approved_for: &'a [Scope],
    earlier: &'a [Precedent],
    blocked: Option<&'a Blocked>,
    grade: Option<Level>,
    diff: Option<Diff>,
    /// The command that approves it, or that lets it be approved.
    next: String,
}

pub fn run(Args { which, json, code }: &Args) -> Result {
    let ledger = Ledger::from_env()?;
    let mut all = match which {
        None => Waiting::all(&ledger, |_| true)?,
        Some(name) => match (
            Waiting::of(&ledger, &ledger.lookup(name)?)?,
            name.as_str().parse::<Id>(),
        ) {
            (own, Ok(id)) if own.is_empty() => vec![Waiting::find(&ledger, id)?],
            (own, _) => own,
        },
    };
    holdings::mark_blocked(&ledger, &mut all)?;
    let with_diffs = *json || which.is_some() || all.len() <= MAX_DIFFS;
    let neighbours = (with_diffs && !all.is_empty()).then(|| Neighbours::in_ledger(&ledger));
    let rows = all
        .iter()
        .map(|waiting| Row::of(waiting, &ledger, neighbours.as_ref()));
    let mut rows = rows.collect::<Result<Vec<_>>>()?;
    if *code {
        for (row, waiting) in rows.iter_mut().zip(&all) {
            row.add_code(waiting, &ledger)?;
        }
    }
    match rows.as_slice() {
        _ if *json => output::json(&rows),
        [] => out!("Nothing waits for a reviewer."),
        rows => rows.iter().for_each(Row::print),
    }
    Ok(Exit::Success)
}

impl<'a> Row<'a> {
    /// It has a diff only if there are `neighbours` to check it against.
    fn of(waiting: &'a Waiting, ledger: &Ledger, neighbours: Option<&Neighbours>) -> Result<Self> {
        let item = &waiting.item;
        let (id, first) = (item.id.to_string(), item.askers.first());
        let next = match item.approval_command() {
            None if item.request.is_none() => waiting.revoke_command().unwrap_or_default(),
            None => command_line(["consent", "deny", &id]),
            Some(_) if neighbours.is_none() => command_line(["consent", "pending", &id]),
            Some(words) => format!("consent {}", command_line(words)),
        };
        let diff = neighbours.map_or(Ok(None), |others| diff(waiting, ledger, others))?;
        Ok(Self {
            item,
            is_code_read: false,
            id,
            server: &item.server,
            identity: item.identity.as_deref(),
            kind: item.origin.name(),
            principal: first.map(|asker| &asker.principal),
            index: first
                .map(|asker| asker.index)
                .or(item.request.as_ref().map(|open| open.index)),
            time: first.and_then(|asker| asker.time),
            reason: first.map_or("", |asker| &asker.reason),
            askers: &item.askers,
            fields: item.fields(),
            digest: item.digest,
            reviewers: &item.votes.reviewers,
            quorum: item.votes.quorum,
            needed: item.votes.needed,
            scope: item.scope(),
            approved_for: &item.approved_for,
            earlier: &item.earlier,
            blocked: item.blocked.as_ref(),
            grade: diff.as_ref().and_then(Diff::level),
            diff,
            next,
        })
    }

    fn has_unread_code(&self) -> bool {
        let is_new_release = |diff: &Diff| {
            let mut changes = diff
                .groups
                .iter()
                .filter(|it| it.list.is_none())
                .flat_map(|it| &it.changes);
            changes
                .any(|it| it.field == "package" || it.field == "package.lock" && it.new.is_some())
        };
        let is_stored = self.identity.is_none_or(|it| !it.starts_with("oci:"));
        !self.is_code_read
            && is_stored
            && self.blocked.is_none()
            && self.diff.iter().any(is_new_release)
    }

    fn add_code(&mut self, waiting: &Waiting, ledger: &Ledger) -> Result<()> {
        let (mut options, local) = (Options::default(), Local::for_ledger(ledger)?);
        (options.code, self.is_code_read) = (true, true);
        let review = Review::of(ledger, &options, waiting.standing.clone())?;
        let Some(mut subject) = waiting.subject(ledger)? else {
            return Ok(());
        };
        // Only a lock that a reviewer has signed is believed.
        if waiting.item.begun.is_none() && waiting.item.stale().is_none() {
            subject = subject.without_lock();
        }
        if let Some(code) = review.recorded_code(&subject, &local, false)? {
            self.diff = self.diff.take().map(|diff| diff.with_code(code));
            self.grade = self.diff.as_ref().and_then(Diff::level);
        }
        Ok(())
    }

    fn print(&self) {
        let from = self.principal.map(|name| format!(" from {name}"));
        let time = self.time.map(|time| format!(" at {time}"));
        let origin: String = from.into_iter().chain(time).collect();
        let again = if self.item.was_revoked() {
            ", for a server that has had an approval revoked"
        } else {
            ""
        };
        out!("{}: {}{origin}{again}", self.server, self.kind);
        let row = |label: &str, value: &str| {
            if !value.is_empty() {
                out!("  {label:<8} {}", visible(value));
            }
        };
        row("id", &self.id);
        if let Some(digest) = self.digest {
            row("digest", &digest.to_string());
        }
        // The rest has text that a server, or whoever asked, has worded.
        if person::is_agent() {
            return out!("\nOnly a person may decide on this. {}\n", person::ASK);
        }
        row("identity", self.identity.unwrap_or_default());
        if self.askers.len() > 1 {
            row("from", &self.item.askers_in_words());
        }
        let labels =
            BTreeSet::from_iter(self.askers.iter().filter_map(|asker| asker.label.as_ref()));
        row(
            "labels",
            &listed(
                &Vec::from_iter(labels.into_iter().map(ServerName::as_str)),
                80,
            ),
        );
        row("reason", self.reason);
        // Those who give a reason come first, as the others are counted above.
        let mut others = Vec::from_iter(self.askers.iter().skip(1));
        others.sort_by_key(|asker| asker.reason.is_empty());
        for Asker {
            principal, reason, ..
        } in others.iter().take(MAX_ASKERS)
        {
            let colon = if reason.is_empty() { "" } else { ": " };
            row("also", &format!("{principal}{colon}{reason}"));
        }
        if others.len() > MAX_ASKERS {
            row(
                "also",
                &format!("{} in all; --json lists them", self.askers.len()),
            );
        }
        row("changed", &self.fields.join(", "));
        for scope in self.approved_for {
            row("approved", &format!("already, for {scope}"));
        }
        if let Some(scope) = self.scope {
            let (votes, names) = (&self.item.votes, team::list(self.reviewers));
            row("votes", &format!("{votes} ({names}), for {scope}"));
        }
        if self.item.widens() {
            row("warning", "these votes allow more than is approved now");
        }
        if let Some(blocked) = self.blocked {
            row("blocked", &blocked.to_string());
        }
        for precedent in self.earlier {
            row("warning", &precedent.to_string());
        }
        if let Some(diff) = &self.diff {
            out!("");
            output::diff(diff);
        } else if self.digest.is_none() {
            out!(
                "  A launch's values are never reported unasked. To review them, have `consent request` run there."
            );
        }
        if self.has_unread_code() {
            let read = command_line(["consent", "pending", &self.id, "--code"]);
            out!("\nIts code has not been read, and counts in no finding above. Next:\n  {read}\n");
        } else {
            out!("\nNext:\n  {}\n", self.next);
        }
    }
}

fn diff(waiting: &Waiting, ledger: &Ledger, neighbours: &Neighbours) -> Result<Option<Diff>> {
    let Some(content) = waiting.subject(ledger)? else {
        return Ok(None);
    };
    let baselines = waiting.baselines(ledger)?;
    let baselines: Vec<_> = baselines.iter().map(|old| old.subject()).collect();
    let context = Context {
        server: waiting.item.server.as_str(),
        scope: None,
        others: &neighbours.list(),
    };
    Ok(Some(consent_review::queue::diff(
        &waiting.item,
        &content,
        &baselines,
        &context,
    )))
}
