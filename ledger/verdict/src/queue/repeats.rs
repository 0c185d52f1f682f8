//! Which reports say nothing new.
//!
//! A guard can report one change twice: at once with only the names of the fields, and then with the
//! content. Format 1 ignores content that was refused, but takes the first report for a new drift.
//! It also forgets the denial of a drift that never had content. So the leaf alone would bring a
//! denied drift back for each machine that meets it, and the log has to say what was denied.

use consent_proof::{
    api::Filter,
    state::Server,
    statement::{Body, Drift, Request, Statement},
};

use super::{history::History, log::Log};
use crate::subject::Kind;

/// How many of a server's earlier entries are searched for the same news.
const LOOK_BACK: usize = 20;

/// The reports that reviewers had refused by some entry.
pub(super) struct Refused<'a> {
    server: &'a Server,
    before: u64,
    reports: Vec<&'a Drift>,
}

impl<'a> Refused<'a> {
    pub(super) fn before(before: u64, server: &'a Server, history: &'a History) -> Self {
        let mut refused = Self {
            server,
            before,
            reports: Vec::new(),
        };
        let all = history.entries.values().filter_map(drift_of);
        refused.reports = all.filter(|drift| refused.has_content_of(drift)).collect();

        for (denied, id) in history.bare_denials(server) {
            let Some((opened, opener)) = history.by_id(id) else {
                continue;
            };
            if let Some(opener) = drift_of(opener)
                && opened < denied
                && denied < before
            {
                // The reviewer was shown each of these, as one item.
                let meanwhile = history.entries.range(opened..denied);
                let reports = meanwhile.filter_map(|(_, said)| drift_of(said));
                refused.reports.extend(
                    reports.filter(|drift| {
                        drift.digest.is_none() && drift.approved == opener.approved
                    }),
                );
            }
        }
        refused.reports.dedup();
        refused
    }

    /// Whether `drift` reports only what was refused.
    pub(super) fn covers(&self, drift: &Drift) -> bool {
        if drift.digest.is_some() {
            return self.has_content_of(drift);
        }
        // Anyone can report refused content with any fields, which must not silence a changed launch.
        let is_of_manifest =
            !drift.fields.is_empty() && drift.fields.iter().all(|field| names_item(field));
        self.reports.iter().any(|old| {
            let is_same = match old.digest {
                None => drift.fields.is_empty() == old.fields.is_empty(),
                Some(_) => is_of_manifest,
            };
            is_same
                && old.approved == drift.approved
                && drift.fields.iter().all(|field| old.fields.contains(field))
        })
    }

    fn has_content_of(&self, drift: &Drift) -> bool {
        let mut ended = self.server.ended.iter();
        ended.any(|ended| Some(ended.digest) == drift.digest && ended.index < self.before)
    }
}

pub(super) fn drift_of(said: &Statement) -> Option<&Drift> {
    match &said.body {
        Body::Drift(drift) => Some(drift),
        _ => None,
    }
}

fn names_item(field: &str) -> bool {
    let kind = field.split_once('/').map(|(kind, _)| kind);
    kind.is_some_and(|kind| serde_json::from_value::<Kind>(kind.into()).is_ok())
}

/// Whether the entry at `index` tells a reviewer something. A request or a drift does not if it
/// repeats one with no decision on the server in between, and a drift does not if it was denied.
/// `server` is the present state of the server that it is about.
pub fn is_news<L: Log>(
    log: &L,
    server: Option<&Server>,
    index: u64,
    said: &Statement,
) -> Result<bool, L::Error> {
    let body = &said.body;
    let drift = match body {
        Body::Request(request) => return Ok(!joins_a_request(log, server, index, request)?),
        Body::Drift(drift) => drift,
        _ => return Ok(true),
    };
    let filter = Filter {
        server: body.server().cloned(),
        kind: Some("drift,approve,deny,revoke".into()),
        before: Some(index),
        ..Filter::default()
    };
    let mut history = History::default();
    history.read_latest(log, filter, LOOK_BACK)?;
    let earlier = history.entries.values().rev().map(|said| &said.body);
    let is_repeat = earlier
        .take_while(|other| !other.is_decision())
        .any(|other| matches!(other, Body::Drift(other) if other == drift));
    if is_repeat {
        return Ok(false);
    }
    if let Some(server) = server {
        history.read_denials(log, server)?;
        return Ok(!Refused::before(index, server, &history).covers(drift));
    }
    Ok(true)
}

/// Whether the `request` at `index` repeats one, under any label, that no decision has come after.
fn joins_a_request<L: Log>(
    log: &L,
    server: Option<&Server>,
    index: u64,
    request: &Request,
) -> Result<bool, L::Error> {
    if server.is_some_and(|server| server.requests.iter().any(|open| open.index == index)) {
        return Ok(false);
    }
    let before = Filter {
        before: Some(index),
        ..Filter::default()
    };
    let same = Filter {
        kind: Some("request".into()),
        digest: Some(request.digest),
        ..before.clone()
    };
    let mut history = History::default();
    history.read_latest(log, same.clone(), 1)?;
    let Some((previous, _)) = history.entries.pop_last() else {
        return Ok(false);
    };
    let since = Filter {
        kind: Some("approve,deny,revoke".into()),
        from: Some(previous),
        ..before
    };
    history.read_all(log, since)?;
    for decision in history.entries.values().map(|said| &said.body) {
        if decision.server() == Some(&request.server)
            || decision.identity() == Some(request.identity.as_str())
        {
            return Ok(false);
        }
        if let Body::Deny(deny) = decision {
            let denied = Filter {
                id: Some(deny.request),
                ..same.clone()
            };
            if !log.search(&denied)?.entries.is_empty() {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
