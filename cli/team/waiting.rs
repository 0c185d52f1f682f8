//! What waits for a reviewer: requests, drifts, and approvals that lack their quorum.

use std::{fmt, str::FromStr, sync::Arc};

use consent_ledger::{Ledger, now};
use consent_proof::{
    Digest, Expected, ServerName,
    api::ServerSummary,
    lookup::Standing,
    state::{Approval, OpenRequest},
};
use consent_verdict::{subject::Subject, verdict::Content};
use uuid::Uuid;

use crate::exit::{Exit, Failure, Result};

/// A request's id, or the index of a vote that no request led to.
#[derive(Clone, Copy, PartialEq)]
pub enum Id {
    Request(Uuid),
    Vote(u64),
}

impl FromStr for Id {
    type Err = Expected;

    fn from_str(text: &str) -> std::result::Result<Self, Expected> {
        let id = text.parse().map(Self::Request).ok();
        id.or(text.parse().map(Self::Vote).ok())
            .ok_or(Expected("an id from `consent pending`"))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request(id) => id.fmt(f),
            Self::Vote(index) => index.fmt(f),
        }
    }
}

pub struct Waiting {
    pub id: Id,
    pub standing: Arc<Standing>,
    pub request: Option<OpenRequest>,
    /// The approval that some reviewers have signed, and that others must match.
    pub begun: Option<Approval>,
}

impl Waiting {
    /// All that waits on the servers which `wanted` picks.
    pub fn all(ledger: &Ledger, wanted: impl Fn(&ServerSummary) -> bool) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for server in ledger.servers(None)? {
            if (!server.requests.is_empty() || !server.short_of_quorum.is_empty())
                && wanted(&server)
            {
                all.extend(Self::of(&ledger.lookup(&server.name)?));
            }
        }
        Ok(all)
    }

    pub fn find(ledger: &Ledger, id: Id) -> Result<Self> {
        let has_it = |server: &ServerSummary| match id {
            Id::Request(id) => server.requests.contains(&id),
            Id::Vote(index) => server.short_of_quorum.contains(&index),
        };
        let found = Self::all(ledger, has_it)?
            .into_iter()
            .find(|item| item.id == id);
        found.ok_or_else(|| {
            Failure::incomplete(format!("request {id} is not open; see `consent pending`"))
        })
    }

    pub fn of(standing: &Arc<Standing>) -> Vec<Self> {
        let short = standing
            .approvals()
            .iter()
            .filter(|approval| !approval.is_quorate() && !approval.scope().has_expired(now()));
        let item = |id, request: Option<&OpenRequest>, begun: Option<&Approval>| Self {
            id,
            standing: standing.clone(),
            request: request.cloned(),
            begun: begun.cloned(),
        };
        let mut all = Vec::new();
        for request in &standing.server().requests {
            let begun = short.clone().find(|approval| {
                let vote = &approval.latest;
                // A drift that has moved on since the vote is no longer what was voted on.
                let closes = vote.terms.closes.contains(&request.id) && vote.index > request.index;
                closes || Some(approval.digest()) == request.digest
            });
            all.push(item(Id::Request(request.id), Some(request), begun));
        }
        for approval in short {
            if !all.iter().any(|item| item.begun.as_ref() == Some(approval)) {
                all.push(item(Id::Vote(approval.latest.index), None, Some(approval)));
            }
        }
        all
    }

    pub fn server(&self) -> &ServerName {
        self.standing.name()
    }

    /// The approved subject that it is a drift from.
    pub fn stale(&self) -> Option<Digest> {
        self.request.as_ref()?.stale
    }

    /// The subject to review. A drift of the launch has none.
    pub fn digest(&self) -> Option<Digest> {
        let begun = self.begun.as_ref().map(Approval::digest);
        begun.or_else(|| self.request.as_ref()?.digest)
    }

    /// That subject, which is not cached, as it may hold something that is to be erased.
    pub fn subject(&self, ledger: &Ledger) -> Result<Option<Subject>> {
        let fetch = |digest| {
            let bytes = ledger.stored_subject(digest)?.unwrap_or_default();
            Subject::open(&bytes, digest).map_err(|_| {
                let message =
                    format!("the ledger does not serve the subject {digest}; run `consent verify`");
                Failure::new(Exit::Misbehaviour, message)
            })
        };
        self.digest().map(fetch).transpose()
    }

    /// The subjects that it is to be compared with: those that a whole quorum has reviewed.
    pub fn reviewed(&self, ledger: &Ledger) -> Result<Vec<Arc<Content>>> {
        let quorate = self.standing.approvals().iter().filter(|a| a.is_quorate());
        let contents = quorate.map(|approval| ledger.subject(approval.digest()).transpose());
        Ok(contents.flatten().collect::<consent_ledger::Result<_>>()?)
    }
}
