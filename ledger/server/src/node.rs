//! What the service's threads share: the latest durable snapshot, and the means to read it.

use std::{
    collections::HashMap,
    hash::Hash,
    io,
    sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard},
};

use arc_swap::ArcSwap;
use consent_core::{
    Principal, ServerName,
    log::{Head, Tree},
    lookup::{Answer, Since, View},
    state::State,
};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::watch;

use crate::{
    index::Index,
    sequencer::Queue,
    store::{Reader, Subjects},
};

/// How many parts of answers of one kind are kept for one size of the log.
const MAX_PARTS: usize = 20_000;

pub(crate) struct Node {
    pub(crate) snapshot: ArcSwap<Snapshot>,
    pub(crate) tree: RwLock<Tree>,
    pub(crate) log: Reader,
    pub(crate) subjects: Subjects,
    pub(crate) index: Index,
    pub(crate) queue: Queue,
    /// Fires when a commit may have changed a verdict.
    pub(crate) decisions: watch::Sender<()>,
    /// Why writes have stopped, if they have.
    pub(crate) halted: OnceLock<String>,
}

/// The ledger at one signed head.
pub(crate) struct Snapshot {
    pub(crate) head: Head,
    pub(crate) state: State,
    /// The anchor for a client that is up to date.
    anchor: OnceLock<Json>,
    pub(crate) parts: Arc<Parts>,
}

type Json = Arc<RawValue>;

/// What has been made for one size of the log, and holds for each head of that size.
#[derive(Default)]
pub(crate) struct Parts {
    pub(crate) checkpoint: OnceLock<String>,
    servers: Memo<ServerName>,
    members: Memo<Principal>,
}

struct Memo<K>(RwLock<HashMap<K, Json>>);

impl<K> Default for Memo<K> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<K: Clone + Eq + Hash> Memo<K> {
    fn get<T: Serialize>(&self, key: &K, make: impl FnOnce() -> io::Result<T>) -> io::Result<Json> {
        if let Some(json) = self
            .0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(key)
        {
            return Ok(json.clone());
        }
        let json = to_json(&make()?)?;
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if known.len() < MAX_PARTS {
            known.insert(key.clone(), json.clone());
        }
        Ok(json)
    }
}

fn to_json(value: &impl Serialize) -> io::Result<Json> {
    Ok(to_raw_value(value)?.into())
}

impl Snapshot {
    pub(crate) fn new(head: Head, state: State, parts: Arc<Parts>) -> Self {
        Self {
            head,
            state,
            anchor: OnceLock::new(),
            parts,
        }
    }

    pub(crate) fn view<'a>(&'a self, tree: &'a Tree) -> View<'a> {
        View {
            head: &self.head,
            state: &self.state,
            tree,
        }
    }
}

impl Node {
    pub(crate) fn tree(&self) -> RwLockReadGuard<'_, Tree> {
        self.tree.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn anchor(&self, snapshot: &Snapshot, since: Since) -> io::Result<Json> {
        let make = || {
            to_json(
                &snapshot
                    .view(&self.tree())
                    .anchor(since, |index| self.log.record(index))?,
            )
        };
        let up_to_date = Since {
            size: snapshot.head.size,
            links: snapshot.state.authority().link_count(),
        };
        match snapshot.anchor.get() {
            _ if since != up_to_date => make(),
            Some(anchor) => Ok(anchor.clone()),
            None => make().map(|anchor| snapshot.anchor.get_or_init(|| anchor).clone()),
        }
    }

    pub(crate) fn answer(
        &self,
        name: &ServerName,
        caller: &Principal,
        since: Since,
    ) -> io::Result<Answer<Json, Json, Json>> {
        let snapshot = self.snapshot.load();
        let read = |index| self.log.record(index);
        Ok(Answer {
            anchor: self.anchor(&snapshot, since)?,
            member: snapshot
                .parts
                .members
                .get(caller, || snapshot.view(&self.tree()).member(caller, read))?,
            server: snapshot
                .parts
                .servers
                .get(name, || snapshot.view(&self.tree()).server(name, read))?,
        })
    }
}
