//! Asking about many servers at one moment.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use consent_proof::{
    Digest, ServerName,
    api::ServerSummary,
    lookup::{Names, Standing},
    statement::Policy,
};
use consent_verdict::{filter::Filter, verdict::Content};

use crate::{Ledger, Records, Result, lock};

/// A ledger's [`Records`] for many servers, on any number of threads. It keeps each answer, so make
/// a new one for each occasion.
#[derive(Debug)]
pub struct Batch<'a> {
    ledger: &'a Ledger,
    standings: Mutex<HashMap<ServerName, Arc<Standing>>>,
    servers: Mutex<Option<Vec<ServerSummary>>>,
}

impl<'a> Batch<'a> {
    /// One that has asked nothing yet.
    pub fn new(ledger: &'a Ledger) -> Self {
        Self {
            ledger,
            standings: Mutex::default(),
            servers: Mutex::default(),
        }
    }

    /// Looks `labels` up together, which spares a request and a head's signature for each.
    pub fn prefetch(&self, labels: &[ServerName]) -> Result<()> {
        for names in labels.chunks(Names::MAX) {
            let standings = self.ledger.lookup_each(names)?.into_iter().map(Arc::new);
            lock(&self.standings).extend(names.iter().cloned().zip(standings));
        }
        Ok(())
    }
}

impl Records for Batch<'_> {
    fn standing(&self, name: &ServerName) -> Result<Option<Arc<Standing>>> {
        if let Some(known) = lock(&self.standings).get(name) {
            return Ok(Some(known.clone()));
        }
        let standing = self.ledger.lookup(name)?;
        lock(&self.standings).insert(name.clone(), standing.clone());
        Ok(Some(standing))
    }

    fn names(&self, identity: &str) -> Result<Vec<ServerName>> {
        let mut servers = lock(&self.servers);
        if servers.is_none() {
            match self.ledger.servers(None) {
                Ok(all) => *servers = Some(all),
                Err(error) => return self.ledger.saved_names(identity, error),
            }
        }
        let namesakes = servers
            .iter()
            .flatten()
            .filter(|server| server.identities.iter().any(|known| known == identity));
        Ok(namesakes.map(|server| server.name.clone()).collect())
    }

    fn content(&self, digest: Digest) -> Result<Option<Arc<Content>>> {
        self.ledger.subject(digest)
    }

    fn filter(&self, policy: &Policy) -> Arc<Filter> {
        self.ledger.filter(policy)
    }
}
