//! Fetching what the review queue is made from, and the subjects of its items.

use std::{collections::BTreeSet, sync::Arc};

use consent_ledger::{Error, Ledger, now};
use consent_proof::{
    Principal,
    api::{Filter, ServerSummary},
    lookup::{Standing, VerifiedHead},
    statement::Statement,
};
use consent_verdict::{
    queue::{History, Id, Item, Log, Page, Queue},
    subject::Subject,
    verdict::Content,
};
use rayon::prelude::*;

use crate::exit::{Exit, Failure, Result};

/// The queue of the server of `standing`.
pub fn queue<'a>(ledger: &Ledger, standing: &'a Standing) -> Result<Queue<'a>> {
    let (server, held) = (standing.server(), standing.held());
    let history = History::read(&ProvenLog { ledger, held }, server, held.authority())?;
    Ok(Queue::of(server, held.authority(), &history, now()))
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
        let found = Self::all(ledger, has_it)?
            .into_iter()
            .find(|waiting| waiting.item.id == id);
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
