//! The present state: heads, servers and subjects.

use std::{slice, time::Duration};

use actix_web::{
    http::StatusCode,
    rt::time::timeout,
    web::{Data, Path, Payload, Query},
};
use consent_ledger::now;
use consent_proof::{
    Digest, ServerName,
    api::ServerSummary,
    lookup::{Names, Since},
    state::{Authority, Server, tally},
};
use serde::Deserialize;

use super::{
    app::{App, blocking, reply, reply_with},
    auth::Reader,
    body,
    problem::{Problem, Result},
};

const MAX_WAIT: Duration = Duration::from_secs(30);
/// Room for the most names, each of the greatest length and fully escaped.
const MAX_NAMES_BYTES: usize = 128 << 10;

#[derive(Default, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(super) struct LookupQuery {
    /// The size of the client's head.
    since: u64,
    /// How many links of the authority the client has.
    links: u64,
    /// With `wait`: the index from which a decision is news.
    after: u64,
    /// Holds the answer until there is news, for up to this many milliseconds, and 30,000 at most.
    wait: u64,
}

pub(super) async fn server(
    reader: Reader,
    name: Path<ServerName>,
    query: Query<LookupQuery>,
    app: Data<App>,
) -> Result {
    // A client that holds a later head than the ledger must hear of that at once.
    if query.wait > 0 && query.since <= app.node.snapshot.load().head.size {
        let mut decisions = app.node.decisions.subscribe();
        let news = decisions.wait_for(|()| {
            app.node
                .snapshot
                .load()
                .state
                .changed_since(&name, query.after)
        });
        _ = timeout(Duration::from_millis(query.wait).min(MAX_WAIT), news).await;
        // The news may be that this reader has been removed.
        reader.check(&app.node.snapshot.load().state)?;
    }
    let snapshot = app
        .node
        .servable(slice::from_ref(&name), query.since)
        .await?;
    let since = Since {
        size: query.since,
        links: query.links,
    };
    let answer = (app.node).answer(&snapshot, &name, &reader.principal, since)?;
    reply_with(answer.bytes())
}

pub(super) async fn several(
    reader: Reader,
    Query(since): Query<Since>,
    payload: Payload,
    app: Data<App>,
) -> Result {
    let too_many = || Problem::bad_request(format!("ask for at most {} names at once", Names::MAX));
    let bytes = body::read(payload, MAX_NAMES_BYTES, too_many).await?;
    let Names { names } = serde_json::from_slice(&bytes).map_err(Problem::bad_request)?;
    if names.len() > Names::MAX {
        return Err(too_many());
    }
    let snapshot = app.node.servable(&names, since.size).await?;
    reply(
        &app.node
            .answers(&snapshot, &names, &reader.principal, since)?,
    )
}

#[derive(Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct IdentityQuery {
    /// The identity, such as `npm:NAME`.
    identity: String,
    /// The size of the client's head.
    #[serde(default)]
    since: u64,
    /// How many links of the authority the client has.
    #[serde(default)]
    links: u64,
}

pub(super) async fn identity(
    _: Reader,
    Query(query): Query<IdentityQuery>,
    app: Data<App>,
) -> Result {
    let since = Since {
        size: query.since,
        links: query.links,
    };
    app.node.reach(since.size).await;
    let answer = blocking(&app, move |node| {
        let (snapshot, tree) = (node.snapshot.load_full(), node.tree());
        let read = |index| node.log.record(index);
        Ok(snapshot
            .view(&tree)
            .identity(&query.identity, since, read)?)
    });
    reply(&answer.await?)
}

pub(super) async fn head(_: Reader, since: Query<Since>, app: Data<App>) -> Result {
    app.node.reach(since.size).await;
    reply(&app.node.anchor(&app.node.snapshot.load(), *since)?)
}

#[derive(Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct ServersQuery {
    /// Only the servers whose approved subjects have this identity.
    identity: Option<String>,
}

pub(super) async fn servers(
    _: Reader,
    Query(query): Query<ServersQuery>,
    app: Data<App>,
) -> Result {
    let summaries = blocking(&app, move |node| {
        let state = &node.snapshot.load_full().state;
        let wanted = |server: &&Server| {
            query
                .identity
                .as_ref()
                .is_none_or(|wanted| server.identities.contains(wanted))
        };
        let mut summaries: Vec<_> = state
            .servers()
            .filter(wanted)
            .map(|s| summary(s, state.authority()))
            .collect();
        summaries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(summaries)
    });
    reply(&summaries.await?)
}

fn summary(server: &Server, authority: &Authority) -> ServerSummary {
    let mut approvals = tally(&server.votes, authority);
    approvals.retain(|approval| !approval.scope().has_expired(now()));
    let short = approvals.extract_if(.., |approval| !approval.is_quorate());
    ServerSummary {
        short_of_quorum: short.map(|approval| approval.latest.index).collect(),
        name: server.name.clone(),
        identities: server.identities.iter().cloned().collect(),
        approved: approvals.iter().map(|approval| approval.digest()).collect(),
        requests: server.requests.iter().map(|request| request.id).collect(),
        expires: approvals
            .iter()
            .filter_map(|approval| approval.scope().expires)
            .min(),
    }
}

pub(super) async fn subject(reader: Reader, digest: Path<Digest>, app: Data<App>) -> Result {
    let bytes = blocking(&app, move |node| {
        if !reader.may_read_subject(node, *digest)? {
            let detail =
                "this subject has seals; reading it needs a role, or an approval that covers you";
            return Err(Problem::new(StatusCode::FORBIDDEN, detail));
        }
        let bytes = node.subjects.read(*digest)?;
        if bytes.as_ref().is_some_and(|bytes| !reader.may_read(bytes)) {
            let detail =
                "this is about a person or their machine; reading it needs the auditor role";
            return Err(Problem::new(StatusCode::FORBIDDEN, detail));
        }
        Ok(bytes)
    })
    .await?;
    let bytes = bytes
        .ok_or_else(|| Problem::not_found("no such subject: it was never stored, or was erased"))?;
    reply_with(bytes)
}
