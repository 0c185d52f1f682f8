//! What became of this user's own requests. One may have joined a colleague's, under another name.

use std::sync::Arc;

use consent_ledger::{Ledger, now};
use consent_proof::{
    Digest, ServerName,
    api::Filter,
    lookup::Standing,
    statement::{Body, Request},
    text::visible,
};
use consent_verdict::queue::reason_of;
use serde::Serialize;

use super::{BLOCKED, block_of};
use crate::{exit::Result, history, output::out, slots};

/// How many of the user's latest requests are read.
const MAX_REQUESTS: usize = 50;

/// The latest request that the user made under one label.
#[derive(Serialize)]
pub struct Asked {
    label: ServerName,
    identity: String,
    digest: Digest,
    index: u64,
    /// `waiting`, `approved`, `approved for others`, `blocked`, `denied`, `revoked`, `erased` or `closed`.
    outcome: String,
    /// The name under which it waits, or was decided.
    server: Option<ServerName>,
    /// The reviewer's.
    reason: String,
}

/// The user's latest request for each label and identity, newest first, or only those for `label`.
pub fn requests(ledger: &Ledger, label: Option<&ServerName>) -> Result<Vec<(u64, Request)>> {
    let own = Filter {
        kind: Some("request".into()),
        principal: Some(ledger.settings().principal.clone()),
        server: label.cloned(),
        reverse: true,
        limit: Some(MAX_REQUESTS),
        ..Filter::default()
    };
    let mut latest: Vec<(u64, Request)> = Vec::new();
    for record in &ledger.entries(&own)?.records {
        let (entry, signed) = history::read(record)?;
        if let Body::Request(request) = signed.statement.body
            && !latest
                .iter()
                .any(|(_, it)| it.server == request.server && it.identity == request.identity)
        {
            latest.push((entry.index, request));
        }
    }
    Ok(latest)
}

impl Asked {
    /// The outcome of the `request` at `index`, by the standings of all servers.
    pub fn of(
        index: u64,
        request: Request,
        all: &[Arc<Standing>],
        ledger: &Ledger,
    ) -> Result<Self> {
        let (mut waits, mut mine, mut others, mut ended) = (None, None, None, None);
        let mut blocked = None;
        for standing in all {
            if standing.server().request_for(request.digest).is_some() {
                waits = Some(standing);
            }
            // The reviewer adds a lock and may narrow a slot, so the approval can have another digest.
            for approval in standing.approvals() {
                let (vote, scope) = (&approval.latest, approval.scope());
                let is_in_force = approval.is_quorate() && !scope.has_expired(now());
                if !is_in_force || vote.index < index || vote.terms.identity != request.identity {
                    continue;
                } else if let Some(block) = block_of(ledger, standing, approval)? {
                    blocked = Some((standing, block.reason));
                } else if !scope.covers_principal(standing.principal(), standing.groups()) {
                    others = Some((standing, vote.terms.reason.clone()));
                } else if let Some(content) = ledger.subject(approval.digest())?
                    && let Some(why) = slots::outside_limits(&request.server, content.subject())?
                {
                    others = Some((standing, why));
                } else {
                    mine = Some((standing, &vote.terms));
                }
            }
            let mut endings = standing.server().ended.iter();
            if let Some(last) = endings.rfind(|it| it.digest == request.digest && it.index > index)
            {
                ended = Some((standing, last));
            }
        }
        let (outcome, standing, reason) = match (waits, ended, mine, others) {
            (Some(standing), ..) => ("waiting".into(), Some(standing), String::new()),
            (_, Some((standing, ended)), ..)
                if mine.is_none_or(|(_, terms)| terms.digest != request.digest) =>
            {
                let (_, said) = ledger.entry(ended.index, standing.held())?;
                (
                    ended.how.to_string(),
                    Some(standing),
                    reason_of(&said).into(),
                )
            }
            (.., Some((standing, terms)), _) => {
                ("approved".into(), Some(standing), terms.reason.clone())
            }
            (.., Some((standing, why))) => ("approved for others".into(), Some(standing), why),
            _ => match blocked {
                Some((standing, why)) => (BLOCKED.into(), Some(standing), why),
                None => ("closed".into(), None, String::new()),
            },
        };
        Ok(Self {
            label: request.server,
            identity: request.identity,
            digest: request.digest,
            index,
            outcome,
            server: standing.map(|standing| standing.name().clone()),
            reason,
        })
    }

    pub fn waits_as(&self, label: &ServerName) -> bool {
        self.label == *label && self.outcome == "waiting"
    }

    pub fn print(all: &[Self]) {
        if !all.is_empty() {
            out!("\nYour requests:");
        }
        for asked in all {
            let mut line = format!("{} ({}) is {}", asked.label, asked.identity, asked.outcome);
            if let Some(server) = asked
                .server
                .as_ref()
                .filter(|server| **server != asked.label)
            {
                line += &format!(", as {server}");
            }
            if !asked.reason.is_empty() {
                line += &format!(": {}", asked.reason);
            }
            out!("  {}", visible(&line));
        }
    }
}
