//! Appending a statement. Its signature is its credential.

use actix_web::{
    HttpRequest,
    http::{StatusCode, header::CONTENT_LENGTH},
    web::{Bytes, Data, Payload},
};
use consent_ledger::now;
use consent_proof::{
    Digest, Violation,
    attachment::Attachment,
    statement::{self, Authentic, Blocking, Body, Change, Policy, Role, Signed},
};
use consent_verdict::{
    block::Spec,
    filter::Filter,
    subject::{self, Subject},
};
use serde_json::value::RawValue;
use tokio::sync::SemaphorePermit;

use super::{
    app::{App, blocking, reply_with},
    auth::Reader,
    body,
    problem::{Problem, Result},
};
use crate::{node::Node, queue::Rejection, store::Facts};

/// The most that is read from someone who has not yet shown who they are.
const MAX_ANONYMOUS: usize = 2 * statement::MAX_BYTES;
const MAX_BODY: usize = subject::MAX_BYTES + statement::MAX_BYTES;

pub(super) async fn append(request: HttpRequest, payload: Payload, app: Data<App>) -> Result {
    if app.node.mirror.is_some() {
        return Err(Rejection::Mirror.into());
    }
    let (body, _room) = read_body(&request, payload).await?;
    let (statement, subject) = if body.len() > MAX_ANONYMOUS {
        blocking(&app, move |_| open(&body)).await
    } else {
        open(&body)
    }?;
    let statement = match &statement.body {
        Body::Authority(_) => {
            blocking(&app, |node| {
                check_cedar(node, &statement).map(|()| statement)
            })
            .await?
        }
        Body::Block(block) => check_specs(block).map(|()| statement)?,
        _ => statement,
    };
    let is_stored = |digest| app.node.subjects.known_facts(digest).is_some();
    let new_bytes = match &subject {
        Some(sent) if !statement.body.stored_subject().is_some_and(is_stored) => sent.get().len(),
        _ => 0,
    };
    app.meter
        .charge(&app.node.snapshot.load().state, &statement, new_bytes)?;
    let statement = match (statement.body.stored_subject(), subject) {
        (None, None) => statement,
        (None, Some(_)) => {
            return Err(Problem::bad_request(
                "this statement names no subject to store",
            ));
        }
        // The fleet keeps what each names, so each is charged for in full.
        (Some(_), None) if matches!(statement.body, Body::Inventory(_)) => {
            return Err(Problem::bad_request("send the inventory as `subject`"));
        }
        (Some(digest), sent) if statement.body.attachment().is_some() => {
            blocking(&app, move |node| {
                store_attachment(node, &statement, digest, sent).map(|()| statement)
            })
            .await?
        }
        (Some(digest), subject) => match app.node.subjects.known_facts(digest) {
            Some(facts) if subject.is_none() => {
                check_claims(&statement, &facts).map(|()| statement)?
            }
            _ => {
                blocking(&app, move |node| {
                    store(node, &statement, digest, subject).map(|()| statement)
                })
                .await?
            }
        },
    };
    let entry = app.node.queue.append(statement).await?;
    let receipt = app
        .node
        .snapshot
        .load()
        .view(&app.node.tree())
        .receipt(entry);
    reply_with(receipt.bytes())
}

/// Refuses Cedar text that does not fit the schema. Only an admin's is worth parsing.
fn check_cedar(node: &Node, statement: &Authentic) -> Result<()> {
    let Body::Authority(amendment) = &statement.body else {
        return Ok(());
    };
    for change in &amendment.changes {
        if let Change::Policy(policy @ Policy { cedar: Some(_), .. }) = change {
            let state = &node.snapshot.load().state;
            state.authority().require_role(
                &statement.principal,
                statement.key(),
                Role::Admin,
                state.size(),
            )?;
            Filter::of(policy)
                .validity()
                .map_err(Problem::bad_request)?;
        }
    }
    Ok(())
}

/// Clients find a block by its one spelling, so one in any other would block nothing.
fn check_specs(block: &Blocking) -> Result<()> {
    for text in &block.specs {
        let spec: Spec = text.as_str().parse().map_err(Problem::bad_request)?;
        if spec.text() != text {
            return Err(Problem::bad_request(format!(
                "write the block of {text} as {spec}"
            )));
        }
    }
    Ok(())
}

async fn read_body(
    request: &HttpRequest,
    payload: Payload,
) -> Result<(Bytes, Option<SemaphorePermit<'static>>)> {
    let length = request
        .headers()
        .get(CONTENT_LENGTH)
        .and_then(|value| value.to_str().ok()?.parse::<usize>().ok());
    let is_small = length.is_some_and(|length| length <= MAX_ANONYMOUS);
    let limit = if is_small || Reader::of(request).is_err() {
        MAX_ANONYMOUS
    } else {
        MAX_BODY
    };
    let too_large = || {
        let detail = "the body is over the limit: 64 KiB for a statement, and for its subject 64 MiB with a bearer token or 64 KiB without";
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
    };
    if length.is_some_and(|length| length > limit) {
        return Err(too_large());
    }
    let limit = length.unwrap_or(limit);
    let room = if limit > MAX_ANONYMOUS {
        Some(body::reserve(limit).await?)
    } else {
        None
    };
    Ok((body::read(payload, limit, too_large).await?, room))
}

fn open(body: &[u8]) -> Result<(Authentic, Option<Box<RawValue>>)> {
    let (signed, subject) = Signed::parse_sent(body)?;
    Ok((Authentic::check(signed)?, subject))
}

/// Makes the statement's subject durable, but never for a statement that the rules refuse.
fn store(
    node: &Node,
    statement: &Authentic,
    digest: Digest,
    sent: Option<Box<RawValue>>,
) -> Result<()> {
    if let Some(facts) = node.subjects.facts(digest)? {
        return check_claims(statement, &facts);
    }
    node.snapshot.load().state.admits(statement, now())?;
    if node.subjects.is_erased(digest) && !matches!(statement.body, Body::Approve(_)) {
        return Err(Rejection::Erased.into());
    }
    let sent = sent.ok_or_else(|| {
        Problem::bad_request(format!(
            "the ledger does not have the subject {digest}; send it as `subject`"
        ))
    })?;
    let bytes = sent.get().as_bytes();
    if Digest::of(bytes) != digest {
        return Err(Problem::bad_request(
            "the subject does not have the statement's digest; send its canonical bytes",
        ));
    }
    let subject = Subject::parse_canonical(bytes).map_err(Problem::bad_request)?;
    if subject.format() > node.snapshot.load().state.authority().format() {
        return Err(Violation::NeedsFormat2.into());
    }
    check_claims(statement, &Facts::of(&subject))?;
    Ok(node.subjects.put(digest, &subject, bytes)?)
}

/// Makes the statement's attachment durable, but never for a statement that the rules refuse.
fn store_attachment(
    node: &Node,
    statement: &Authentic,
    digest: Digest,
    sent: Option<Box<RawValue>>,
) -> Result<()> {
    node.snapshot.load().state.admits(statement, now())?;
    if node.subjects.is_erased(digest) {
        return Err(Rejection::Erased.into());
    }
    let stored = node.subjects.read(digest)?;
    let sent = sent.as_ref().map(|sent| sent.get().as_bytes());
    let bytes = sent.or(stored.as_deref()).ok_or_else(|| {
        Problem::bad_request(format!(
            "the ledger does not have the attachment {digest}; send it as `subject`"
        ))
    })?;
    let attachment = Attachment::open(bytes, digest).map_err(Problem::bad_request)?;
    if !attachment.fits(&statement.body) {
        return Err(Problem::bad_request(
            "the attachment is not of the kind that the statement needs",
        ));
    }
    if stored.as_deref() != Some(bytes) {
        node.subjects.attach(&statement.body, digest, bytes)?;
    }
    Ok(())
}

fn check_claims(statement: &Authentic, facts: &Facts) -> Result<()> {
    match &statement.body {
        body if body
            .identity()
            .is_some_and(|claimed| *claimed != *facts.identity) =>
        {
            Err(Problem::bad_request(
                "the statement's identity is not its subject's",
            ))
        }
        Body::Approve(approve) if approve.profile != subject::profile(facts.format) => Err(
            Problem::bad_request("the statement's profile is not its subject's"),
        ),
        Body::Request(_) if facts.has_lock => Err(Problem::bad_request(
            "a request names a package and a version, never a lock; the reviewer makes that",
        )),
        _ => Ok(()),
    }
}
