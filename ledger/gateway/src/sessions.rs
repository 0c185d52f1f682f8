//! The sessions of one server. Each is found only together with its asker.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use actix_web::web;
use consent_ledger::now;
use consent_verdict::filter::Asker;

use crate::{lock::lock, server::Server, session::Session};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub asker: Arc<Asker>,
    pub client: Client,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Client {
    /// The id that we gave it.
    Legacy(String),
    /// What it says of itself in each request. A server may show each such view other lists.
    Modern(String),
}

/// Why there is no session.
pub(crate) enum Unopened {
    /// The caller, or everyone together, has as many as allowed, and all are in use.
    Full,
    /// The launch cannot be read.
    Broken,
}

pub(crate) struct Sessions {
    pub server: Arc<Server>,
    open: Mutex<HashMap<Key, Arc<Session>>>,
    most: usize,
}

impl Sessions {
    pub fn new(server: Arc<Server>, most: usize) -> Self {
        let open = Mutex::default();
        Self { server, open, most }
    }

    pub fn all(&self) -> Vec<Arc<Session>> {
        lock(&self.open).values().cloned().collect()
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Session>> {
        lock(&self.open)
            .get(key)
            .filter(|session| !session.is_closed())
            .cloned()
    }

    /// Gives each session the latest news from the ledger.
    pub fn review(&self) {
        for session in self.all() {
            session.review();
        }
    }

    /// Times out what is overdue, and forgets the sessions that have closed.
    pub fn tick(&self) {
        let now = now();
        for session in self.all() {
            session.tick(now);
        }
        let count = {
            let mut open = lock(&self.open);
            open.retain(|_, session| !session.is_closed());
            open.len()
        };
        self.server
            .meters
            .sessions
            .set(count.try_into().unwrap_or(i64::MAX));
        self.server.tick(now);
    }

    /// Opens the session of `key`, unless another request just has.
    pub async fn open(&self, key: Key) -> Result<Arc<Session>, Unopened> {
        let server = &self.server;
        let (own, asker) = (server.clone(), key.asker.clone());
        let relay = web::block(move || own.relay(&asker))
            .await
            .or(Err(Unopened::Broken))?;
        let relay = relay.map_err(|why| {
            tracing::error!("{}: {why}", server.name);
            Unopened::Broken
        })?;
        let session = {
            let mut open = lock(&self.open);
            open.retain(|_, session| !session.is_closed());
            if let Some(session) = open.get(&key) {
                return Ok(session.clone());
            }
            self.make_room(&open, &key.asker)?;
            let is_modern = matches!(key.client, Client::Modern(_));
            let session = Session::new(server.clone(), key.asker.clone(), is_modern, relay);
            open.insert(key, session.clone());
            session
        };
        // The ledger may have spoken before the session could be told.
        session.begin();
        Ok(session)
    }

    /// One principal may hold a quarter of the sessions. At either limit they give up their own
    /// idlest one; only a principal who has none takes another's place.
    fn make_room(&self, open: &HashMap<Key, Arc<Session>>, asker: &Asker) -> Result<(), Unopened> {
        let own = open
            .iter()
            .filter(|(key, _)| key.asker.principal == asker.principal);
        let own = Vec::from_iter(own.map(|(_, session)| session));
        if open.len() < self.most && own.len() < self.most.div_ceil(4) {
            return Ok(());
        }
        let candidates = if own.is_empty() {
            open.values().collect()
        } else {
            own
        };
        let idle = candidates
            .into_iter()
            .filter_map(|one| Some((one.idle_since()?, one)));
        let (_, idlest) = idle.min_by_key(|(since, _)| *since).ok_or(Unopened::Full)?;
        idlest.close();
        Ok(())
    }
}
