//! The review queue as commands use it: fetching what it is made from, and acting on its items.

use std::{collections::BTreeSet, sync::Arc};

use consent_ledger::{Error, Ledger, now};
use consent_proof::{
    Digest, Format, Principal, ServerName,
    api::{Filter, ServerSummary},
    lookup::{Standing, VerifiedHead},
    state::{OpenRequest, Server},
    statement::{Body, Deny, Statement},
    text::visible,
};
use consent_verdict::{
    queue::{self, History, Id, Item, Log, Page, Precedent, Queue},
    subject::Subject,
    verdict::Content,
};
use rayon::prelude::*;

use crate::{
    exit::{Exit, Failure, Result},
    output::{command_line, note},
};

/// The queue of the server of `standing`.
pub fn queue<'a>(ledger: &Ledger, standing: &'a Standing) -> Result<Queue<'a>> {
    let (server, held) = (standing.server(), standing.held());
    let history = History::read(&ProvenLog { ledger, held }, server, held.authority())?;
    Ok(Queue::of(server, held.authority(), &history, now()))
}

/// The standing of each name under which `identity` has had a vote. Only format 2 proves the list.
pub fn namesakes(ledger: &Ledger, identity: &str) -> consent_ledger::Result<Vec<Arc<Standing>>> {
    let names: Vec<ServerName> = match ledger.format()? {
        Format::One => ledger
            .servers(Some(identity))?
            .into_iter()
            .map(|server| server.name)
            .collect(),
        Format::Two => ledger.identity(identity)?.names.into_iter().collect(),
    };
    names.iter().map(|name| ledger.lookup(name)).collect()
}

/// The revocations of `identity` under any name, up to the head of `standing`.
pub fn revocations(
    ledger: &Ledger,
    standing: &Standing,
    identity: &str,
    digest: Option<Digest>,
) -> Result<Vec<Precedent>> {
    let held = standing.held();
    Ok(queue::revocations(
        &ProvenLog { ledger, held },
        identity,
        digest,
    )?)
}

/// A subject, if this user may read it. It is not cached, as what waits may hold something that is to be erased.
pub fn subject(ledger: &Ledger, digest: Digest) -> consent_ledger::Result<Option<Subject>> {
    match ledger.stored_subject(digest) {
        Err(Error::Rejected { status: 403, .. }) => Ok(None),
        bytes => Ok(bytes?.and_then(|bytes| Subject::open(&bytes, digest).ok())),
    }
}

pub fn warn(precedent: &Precedent) {
    note!("warning: {}", visible(&precedent.to_string()));
}

/// Does `act` to each of the items `ids`, as it is by then. Among several, one that fails does not
/// stop the others, and the gravest failure is the exit code.
pub fn each(ledger: &Ledger, ids: &[Id], mut act: impl FnMut(&Waiting) -> Result<()>) -> Result {
    if let [only] = ids {
        return act(&Waiting::find(ledger, *only)?).map(|()| Exit::Success);
    }
    let (mut exit, mut failed) = (Exit::Success, Vec::new());
    for (id, number) in ids.iter().zip(1..) {
        note!("\n[{number}/{}] {id}", ids.len());
        match Waiting::find(ledger, *id).and_then(|waiting| act(&waiting)) {
            Ok(()) => {}
            Err(failure) if failure.exit == Exit::Misbehaviour => return Err(failure),
            Err(failure) => {
                note!("error: {}", failure.message);
                exit = exit.max(failure.exit);
                failed.push(id.to_string());
            }
        }
    }
    if !failed.is_empty() {
        note!("\nNot done: {}", failed.join(", "));
    }
    Ok(exit)
}

/// The ledger's search, with each entry that it finds proven under one head.
struct ProvenLog<'a> {
    ledger: &'a Ledger,
    held: &'a VerifiedHead,
}

impl Log for ProvenLog<'_> {
    type Error = Error;

    fn search(&self, filter: &Filter) -> consent_ledger::Result<Page> {
        let size = self.held.head().size;
        let page = self.ledger.entries(&Filter {
            before: Some(filter.before.map_or(size, |before| before.min(size))),
            ..filter.clone()
        })?;
        let entries = page.records.par_iter().map(|record| {
            let (entry, said) = self.ledger.entry(record.entry.index, self.held)?;
            Ok((entry.index, Statement::clone(&said)))
        });
        Ok(Page {
            entries: entries.collect::<consent_ledger::Result<_>>()?,
            next: page.next,
        })
    }

    fn namesakes(&self, identity: &str) -> consent_ledger::Result<Vec<Server>> {
        let standings = namesakes(self.ledger, identity)?;
        Ok(standings
            .iter()
            .map(|standing| standing.server().clone())
            .collect())
    }

    fn subject(&self, digest: Digest) -> consent_ledger::Result<Option<Subject>> {
        subject(self.ledger, digest)
    }

    fn groups(&self, principal: &Principal) -> consent_ledger::Result<BTreeSet<String>> {
        match self.ledger.profile(principal) {
            Err(Error::Rejected { status: 403, .. }) => Ok(BTreeSet::new()),
            profile => Ok(profile?.groups()),
        }
    }
}

/// An item, with the standing that it was made from.
pub struct Waiting {
    pub item: Item,
    pub standing: Arc<Standing>,
}

impl Waiting {
    /// All that waits on the servers which `wanted` picks.
    pub fn all(ledger: &Ledger, wanted: impl Fn(&ServerSummary) -> bool) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for server in ledger.servers(None)? {
            if (!server.requests.is_empty() || !server.short_of_quorum.is_empty())
                && wanted(&server)
            {
                all.extend(Self::of(ledger, &ledger.lookup(&server.name)?)?);
            }
        }
        all.sort_by_key(|waiting| waiting.item.rank());
        Ok(all)
    }

    pub fn find(ledger: &Ledger, id: Id) -> Result<Self> {
        let has_it = |server: &ServerSummary| match id {
            Id::Request(id) => server.requests.contains(&id),
            Id::Vote(index) => server.short_of_quorum.contains(&index),
        };
        let mut found = Self::all(ledger, has_it)?
            .into_iter()
            .find(|waiting| waiting.item.id == id);
        // `request` and `log` name a request by its entry.
        if let (None, Id::Vote(index)) = (&found, id) {
            let is_its = |it: &Self| it.item.askers.iter().any(|asker| asker.index == index);
            found = Self::all(ledger, |_| true)?.into_iter().find(is_its);
        }
        found.ok_or_else(|| {
            Failure::incomplete(format!("request {id} is not open; see `consent pending`"))
        })
    }

    pub fn of(ledger: &Ledger, standing: &Arc<Standing>) -> Result<Vec<Self>> {
        let items = queue(ledger, standing)?.items.into_iter();
        Ok(items
            .map(|item| Self {
                item,
                standing: standing.clone(),
            })
            .collect())
    }

    /// The request or drift, which a vote that nobody asked for is not.
    pub fn request(&self) -> Result<&OpenRequest> {
        self.item.request.as_ref().ok_or_else(|| {
            let advice = self.how_to_end_votes().unwrap_or_default();
            Failure::usage(format!(
                "that is a reviewer's vote, not a request; {advice}"
            ))
        })
    }

    /// Signs its denial, and returns the entry's index.
    pub fn deny(&self, ledger: &Ledger, reason: String) -> Result<u64> {
        let deny = Deny {
            reason,
            request: self.request()?.id,
            server: self.item.server.clone(),
        };
        let index = ledger.submit(Body::Deny(deny), None)?.entry.index;
        if let Some(advice) = self.how_to_end_votes() {
            note!("the votes that it already has still stand; {advice}");
        }
        Ok(index)
    }

    /// A revocation names a digest, and so ends its votes in every scope.
    fn how_to_end_votes(&self) -> Option<String> {
        let revoke = self.revoke_command()?;
        Some(if self.item.approved_for.is_empty() {
            format!("to end the voting:\n  {revoke}")
        } else {
            "only `consent revoke` ends a vote, and it would end the approval that this content has too".into()
        })
    }

    pub fn revoke_command(&self) -> Option<String> {
        let digest = self.item.begun.as_ref()?.digest().to_string();
        Some(command_line([
            "consent",
            "revoke",
            self.item.server.as_str(),
            "--digest",
            &digest,
        ]))
    }

    /// The subject to review, which is not cached, as it may hold something that is to be erased.
    pub fn subject(&self, ledger: &Ledger) -> Result<Option<Subject>> {
        let fetch = |digest| {
            let bytes = ledger.stored_subject(digest)?.unwrap_or_default();
            Subject::open(&bytes, digest).map_err(|_| {
                let message =
                    format!("the ledger does not serve the subject {digest}; run `consent verify`");
                Failure::new(Exit::Misbehaviour, message)
            })
        };
        self.item.digest.map(fetch).transpose()
    }

    /// The subjects of its baselines.
    pub fn baselines(&self, ledger: &Ledger) -> Result<Vec<Arc<Content>>> {
        let mut contents = Vec::new();
        for digest in &self.item.baselines {
            contents.extend(ledger.subject(*digest)?);
        }
        Ok(contents)
    }
}
