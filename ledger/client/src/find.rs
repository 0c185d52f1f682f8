//! Finding the ledger's name for a server that a config only labels.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use consent_proof::{
    ServerName,
    api::ServerSummary,
    lookup::{Names, Standing},
};
use consent_verdict::{
    subject::launch::Place,
    verdict::{Reason, Seen, Verdict},
};

use crate::{Ledger, Result};

impl Ledger {
    /// The verdict on a server that a config calls `label`, with the standing that it rests on.
    ///
    /// A label is only a first guess at the ledger's name for a server. Unless that name approves
    /// it or a reviewer has decided against it, the names that have its `identity` are tried too.
    pub fn find(
        &self,
        label: &ServerName,
        identity: &str,
        seen: &Seen<'_>,
    ) -> Result<(Arc<Standing>, Verdict)> {
        let names = || {
            let servers = self.servers(Some(identity))?;
            Ok(servers.into_iter().map(|server| server.name).collect())
        };
        self.choose(label, identity, seen, |name| self.lookup(name), names)
    }

    /// A [`Finder`] that has asked nothing yet.
    pub fn finder(&self) -> Finder<'_> {
        Finder {
            ledger: self,
            standings: Mutex::default(),
            servers: Mutex::default(),
        }
    }

    /// `names` only says which are worth asking for. Each approval is still proven.
    fn choose(
        &self,
        label: &ServerName,
        identity: &str,
        seen: &Seen<'_>,
        lookup: impl Fn(&ServerName) -> Result<Arc<Standing>>,
        names: impl FnOnce() -> Result<Vec<ServerName>>,
    ) -> Result<(Arc<Standing>, Verdict)> {
        let judged = |name: &ServerName| -> Result<_> {
            let standing = lookup(name)?;
            let verdict = self.judge(&standing, seen)?;
            Ok((standing, verdict))
        };
        choose_standing(label, identity, judged(label)?, names, judged)
    }
}

/// The rule of [`Ledger::find`], for standings from any source.
///
/// `first` is the verdict under `label`, or under another name if `label` has no standing. `names`
/// gives those that have `identity`, and `judged` the verdict under one of them.
pub fn choose_standing<E>(
    label: &ServerName,
    identity: &str,
    first: (Arc<Standing>, Verdict),
    names: impl FnOnce() -> Result<Vec<ServerName>, E>,
    judged: impl Fn(&ServerName) -> Result<(Arc<Standing>, Verdict), E>,
) -> Result<(Arc<Standing>, Verdict), E> {
    let reason = |verdict: &Verdict| match verdict {
        Verdict::Approved(_) => None,
        Verdict::Refused(refused) => Some(refused.reason),
    };
    let (tried, mut best) = (first.0.name().clone(), first);
    if reason(&best.1).is_none_or(|reason| tried == *label && !reason.needs_review()) {
        return Ok(best);
    }
    let names = names()?;
    let mut fits = names.contains(&tried);
    for name in names.iter().filter(|name| **name != tried) {
        let other = judged(name)?;
        if !other.0.stands_in_for(label) {
            continue;
        }
        match reason(&other.1) {
            None => return Ok(other),
            Some(Reason::Changed) if is_within_project(identity) => {}
            Some(_) if !fits => (best, fits) = (other, true),
            Some(_) => {}
        }
    }
    Ok(best)
}

/// [`Ledger::find`] for many servers at one moment, on any number of threads. It keeps each answer,
/// so make a new one for each occasion.
#[derive(Debug)]
pub struct Finder<'a> {
    ledger: &'a Ledger,
    standings: Mutex<HashMap<ServerName, Arc<Standing>>>,
    servers: Mutex<Option<Vec<ServerSummary>>>,
}

impl Finder<'_> {
    /// Looks `labels` up together, which spares a request and a head's signature for each.
    pub fn prefetch(&self, labels: &[ServerName]) -> Result<()> {
        for names in labels.chunks(Names::MAX) {
            let standings = self.ledger.lookup_each(names)?.into_iter().map(Arc::new);
            lock(&self.standings).extend(names.iter().cloned().zip(standings));
        }
        Ok(())
    }

    /// As [`Ledger::find`].
    pub fn find(
        &self,
        label: &ServerName,
        identity: &str,
        seen: &Seen<'_>,
    ) -> Result<(Arc<Standing>, Verdict)> {
        let (lookup, names) = (|name: &_| self.lookup(name), || self.names(identity));
        self.ledger.choose(label, identity, seen, lookup, names)
    }

    fn lookup(&self, name: &ServerName) -> Result<Arc<Standing>> {
        if let Some(known) = lock(&self.standings).get(name) {
            return Ok(known.clone());
        }
        let standing = self.ledger.lookup(name)?;
        lock(&self.standings).insert(name.clone(), standing.clone());
        Ok(standing)
    }

    fn names(&self, identity: &str) -> Result<Vec<ServerName>> {
        let mut servers = lock(&self.servers);
        if servers.is_none() {
            *servers = Some(self.ledger.servers(None)?);
        }
        let known = (servers.iter().flatten())
            .filter(|server| server.identities.iter().any(|known| known == identity));
        Ok(known.map(|server| server.name.clone()).collect())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Unrelated projects share paths such as `server.py`, so other content there is another server.
fn is_within_project(identity: &str) -> bool {
    let is_relative = !identity.starts_with(['/', '<']) && !identity.contains(':');
    identity.starts_with(Place::Project.mark()) || is_relative && identity.contains(['.', '/'])
}
