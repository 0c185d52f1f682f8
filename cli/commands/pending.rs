//! `consent pending`.

use std::collections::BTreeSet;

use consent_ledger::{Error, Ledger};
use consent_proof::{
    Digest, Principal, ServerName, Time,
    statement::{Body, Scope},
    text::visible,
};
use consent_review::{Context, Diff};
use serde::Serialize;

use crate::{
    exit::{Exit, Result},
    output::{self, command_line, out},
    records::Neighbours,
    team::{
        self,
        waiting::{Id, Waiting},
    },
};

/// With more than this many, each diff is one command away.
const MAX_DIFFS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// Only this request, or this server's
    #[arg(value_name = "ID|NAME")]
    which: Option<ServerName>,
    /// Print JSON, with every diff
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Item {
    id: String,
    server: ServerName,
    /// `request`, `drift`, or `vote` for an approval that a reviewer began unasked.
    kind: &'static str,
    principal: Option<Principal>,
    index: Option<u64>,
    time: Option<Time>,
    reason: String,
    /// What a drift reported as changed.
    fields: Vec<String>,
    digest: Option<Digest>,
    reviewers: BTreeSet<Principal>,
    quorum: u32,
    scope: Option<Scope>,
    diff: Option<Diff>,
    /// The command that approves it, or that lets it be approved.
    next: String,
}

pub fn run(Args { which, json }: &Args) -> Result {
    let ledger = Ledger::from_env()?;
    let all = match which {
        None => Waiting::all(&ledger, |_| true)?,
        Some(name) => match (
            Waiting::of(&ledger.lookup(name)?),
            name.as_str().parse::<Id>(),
        ) {
            (own, Ok(id)) if own.is_empty() => vec![Waiting::find(&ledger, id)?],
            (own, _) => own,
        },
    };
    let with_diffs = *json || which.is_some() || all.len() <= MAX_DIFFS;
    let neighbours = (with_diffs && !all.is_empty()).then(|| Neighbours::in_ledger(&ledger));
    let items = all
        .iter()
        .map(|waiting| Item::of(waiting, &ledger, neighbours.as_ref()));
    let items = items.collect::<Result<Vec<_>>>()?;
    match items.as_slice() {
        _ if *json => output::json(&items),
        [] => out!("Nothing waits for a reviewer."),
        items => items.iter().for_each(Item::print),
    }
    Ok(Exit::Success)
}

impl Item {
    /// It has a diff only if there are `neighbours` to check it against.
    fn of(waiting: &Waiting, ledger: &Ledger, neighbours: Option<&Neighbours>) -> Result<Self> {
        let (id, server, begun) = (
            waiting.id.to_string(),
            waiting.server(),
            waiting.begun.as_ref(),
        );
        let vote = begun.map(|approval| &approval.latest);
        let request = waiting.request.as_ref();
        let index = request
            .map(|open| open.index)
            .or(vote.map(|vote| vote.index));
        let said = match index.map(|index| ledger.entry(index, waiting.standing.held())) {
            // Another member's words are not a member's to read.
            Some(Err(Error::Rejected { status: 403, .. })) => None,
            other => other.transpose()?.map(|(_, statement)| statement),
        };
        let (reason, fields) = match said.as_ref().map(|statement| &statement.body) {
            Some(Body::Request(request)) => (request.reason.clone(), Vec::new()),
            Some(Body::Approve(approve)) => (approve.reason.clone(), Vec::new()),
            Some(Body::Drift(drift)) => (String::new(), drift.fields.clone()),
            _ => Default::default(),
        };
        let next = match waiting.digest().map(|digest| digest.to_string()) {
            None => command_line(["consent", "deny", &id]),
            Some(_) if neighbours.is_none() => command_line(["consent", "pending", &id]),
            Some(digest) => {
                command_line(["consent", "approve", "--request", &id, "--expect", &digest])
            }
        };
        let opener = request
            .map(|open| &open.principal)
            .or(vote.map(|vote| &vote.principal));
        Ok(Self {
            kind: match (request, waiting.stale()) {
                (None, _) => "vote",
                (_, None) => "request",
                _ => "drift",
            },
            principal: said
                .as_ref()
                .map(|said| &said.principal)
                .or(opener)
                .cloned(),
            time: said.as_ref().map(|said| said.time),
            digest: waiting.digest(),
            reviewers: begun.map(|it| it.reviewers.clone()).unwrap_or_default(),
            quorum: waiting.standing.policy().quorum_for(server),
            scope: begun.map(|approval| approval.scope().clone()),
            diff: neighbours.map_or(Ok(None), |others| diff(waiting, ledger, others))?,
            server: server.clone(),
            id,
            index,
            reason,
            fields,
            next,
        })
    }

    fn print(&self) {
        let time = self
            .time
            .map(|time| format!(" at {time}"))
            .unwrap_or_default();
        out!(
            "{}: {} from {}{time}",
            self.server,
            self.kind,
            team::list(&self.principal)
        );
        let votes = self.scope.as_ref().map(|scope| {
            let (count, names) = (self.reviewers.len(), team::list(&self.reviewers));
            format!("{count} of {} ({names}), for {scope}", self.quorum)
        });
        let rows = [
            ("id", Some(self.id.clone())),
            ("digest", self.digest.map(|digest| digest.to_string())),
            ("reason", Some(self.reason.clone())),
            ("changed", Some(self.fields.join(", "))),
            ("votes", votes),
        ];
        for (label, value) in rows {
            value
                .filter(|value| !value.is_empty())
                .inspect(|value| out!("  {label:<8} {}", visible(value)));
        }
        if let Some(diff) = &self.diff {
            out!("");
            output::diff(diff);
        } else if self.digest.is_none() {
            out!(
                "  A launch's values are never reported unasked. To review them, have `consent request` run there."
            );
        }
        out!("\nNext:\n  {}\n", self.next);
    }
}

fn diff(waiting: &Waiting, ledger: &Ledger, neighbours: &Neighbours) -> Result<Option<Diff>> {
    let reviewed = waiting.reviewed(ledger)?;
    let context = Context {
        server: waiting.server().as_str(),
        scope: None,
        others: &neighbours.list(),
    };
    let olds = reviewed.iter().map(|content| content.subject());
    Ok(waiting
        .subject(ledger)?
        .map(|new| Diff::nearest(olds, &new, &context)))
}
