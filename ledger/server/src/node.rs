//! What the service's threads share: the latest durable snapshot, and the means to read it.

use std::{
    collections::HashMap,
    hash::Hash,
    io,
    sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard, mpsc::Receiver},
    time::Duration,
};

use arc_swap::{ArcSwap, ArcSwapOption};
use consent_proof::{
    Principal, ServerName,
    log::{Head, Tree},
    lookup::{Anchor, Answer, Answers, Since, View},
    state::State,
};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::{
    sync::{Notify, watch},
    time::timeout,
};

use crate::{
    index::Index,
    mirror::Mirror,
    queue::{Job, Queue, Rejection},
    status::{Halted, Signal},
    store::{Chain, Keyring, Later, Notary, Reader, Subjects},
};

/// How long a request waits for this node to catch up, or for its cosigners.
const PATIENCE: Duration = Duration::from_secs(3);
/// How many parts of answers of one kind are kept for one size of the log.
const MAX_PARTS: usize = 20_000;

pub(crate) struct Node {
    /// The tip.
    pub(crate) snapshot: ArcSwap<Snapshot>,
    /// What lookups are answered from: the tip, or the latest head that is cosigned as required.
    pub(crate) served: ArcSwapOption<Snapshot>,
    tree: Arc<RwLock<Tree>>,
    pub(crate) log: Reader,
    pub(crate) subjects: Arc<Subjects>,
    pub(crate) index: Index,
    pub(crate) queue: Queue,
    /// A node has one of these two.
    pub(crate) keys: Option<Arc<Keyring>>,
    pub(crate) mirror: Option<Mirror>,
    /// Fires when a commit may have changed a verdict.
    pub(crate) decisions: watch::Sender<()>,
    /// Fires when `served` changes.
    progress: watch::Sender<()>,
    /// Raised for each head that cosigners should see.
    pub(crate) published: Signal,
    pub(crate) halted: Halted,
    /// Fires when nothing extends the log any more.
    pub(crate) ended: Notify,
}

/// The ledger at one signed head.
pub(crate) struct Snapshot {
    pub(crate) head: Head,
    pub(crate) cosignatures: String,
    pub(crate) state: State,
    notary: Option<Notary>,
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
    pub(crate) fn new(head: Head, state: State, notary: Option<Notary>) -> Self {
        Self {
            head,
            cosignatures: String::new(),
            state,
            notary,
            anchor: OnceLock::new(),
            parts: Arc::default(),
        }
    }

    pub(crate) fn cosigned(&self, cosignatures: String) -> Self {
        Self {
            cosignatures,
            parts: self.parts.clone(),
            ..Self::new(self.head.clone(), self.state.clone(), None)
        }
    }

    /// A mirror has none until its ledger has given it one.
    pub(crate) fn checkpoint(&self) -> Option<&str> {
        let Some(notary) = &self.notary else {
            return self.parts.checkpoint.get().map(String::as_str);
        };
        Some(
            self.parts
                .checkpoint
                .get_or_init(|| notary.checkpoint(self.head.checkpoint())),
        )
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
    pub(crate) fn new(
        chain: &Chain,
        first: Snapshot,
        keys: Option<Arc<Keyring>>,
        mirror: Option<Mirror>,
    ) -> (Arc<Self>, Receiver<Job>) {
        let ((queue, jobs), first) = (Queue::new(), Arc::new(first));
        let is_enough = !first.state.authority().policy().requires_cosignatures();
        let node = Self {
            served: is_enough.then(|| first.clone()).into(),
            snapshot: first.into(),
            tree: chain.tree.clone(),
            log: chain.log.clone(),
            subjects: chain.subjects.clone(),
            index: Index::new(chain.folder.index()),
            queue,
            keys,
            mirror,
            decisions: watch::Sender::new(()),
            progress: watch::Sender::new(()),
            published: Signal::default(),
            halted: Halted::default(),
            ended: Notify::new(),
        };
        (Arc::new(node), jobs)
    }

    /// Makes `next` the tip. No decision has the index `decided` or a later one.
    pub(crate) fn publish(&self, next: Snapshot, decided: u64) {
        let next = Arc::new(next);
        let policy = next.state.authority().policy();
        if !policy.requires_cosignatures() {
            self.served.store(Some(next.clone()));
            self.progress.send_replace(());
        }
        let before = self.snapshot.swap(next.clone());
        if decided > before.head.size {
            self.decisions.send_replace(());
        }
        if policy.cosigners().next().is_some() {
            self.published.raise();
        }
    }

    /// Answers lookups from a head that has its cosignatures, unless a later one does already.
    pub(crate) fn serve(&self, next: Snapshot) {
        let next = Arc::new(next);
        if next.state.authority().policy().requires_cosignatures() {
            let is_later = |served: &Arc<Snapshot>| served.head.size > next.head.size;
            self.served
                .rcu(|served| served.clone().filter(is_later).or(Some(next.clone())));
            self.progress.send_replace(());
        }
    }

    /// Gives the node a moment to catch up with its store, and to weigh a sign of lost entries.
    pub(crate) async fn refresh(&self, later: Option<Later>) {
        _ = timeout(PATIENCE, self.queue.refresh(later)).await;
    }

    /// Catches up if a client has seen `size` entries at another node.
    pub(crate) async fn reach(&self, size: u64) {
        if size > self.snapshot.load().head.size {
            self.refresh(None).await;
        }
    }

    /// What to answer a lookup of `names` from, for a client that has seen `since` entries. A head
    /// from before a decision that this node knows of is never given out.
    pub(crate) async fn servable(
        &self,
        names: &[ServerName],
        since: u64,
    ) -> Result<Arc<Snapshot>, Rejection> {
        self.reach(since).await;
        self.halted.allow_lookups()?;
        let tip = self.snapshot.load_full();
        let fitting = |least: u64| {
            self.served.load_full().filter(|served| {
                let size = served.head.size;
                let is_news = |name| tip.state.changed_since(name, size);
                size >= tip.head.size || (size >= least && !names.iter().any(is_news))
            })
        };
        if let Some(served) = fitting(since) {
            return Ok(served);
        }
        _ = timeout(
            PATIENCE,
            self.progress
                .subscribe()
                .wait_for(|()| fitting(since).is_some()),
        )
        .await;
        let why = "the ledger's head lacks the cosignatures that its policy requires; its log says which cosigner is away";
        fitting(0).ok_or_else(|| Rejection::Unavailable(why.into()))
    }

    pub(crate) fn tree(&self) -> RwLockReadGuard<'_, Tree> {
        self.tree.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn anchor(&self, snapshot: &Snapshot, since: Since) -> io::Result<Json> {
        let make = || {
            let anchor = snapshot
                .view(&self.tree())
                .anchor(since, |index| self.log.record(index))?;
            to_json(&Anchor {
                cosignatures: snapshot.cosignatures.clone(),
                ..anchor
            })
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
        snapshot: &Snapshot,
        name: &ServerName,
        caller: &Principal,
        since: Since,
    ) -> io::Result<Answer<Json, Json, Json>> {
        Ok(Answer {
            anchor: self.anchor(snapshot, since)?,
            member: self.member(snapshot, caller)?,
            server: self.server(snapshot, name)?,
        })
    }

    pub(crate) fn answers(
        &self,
        snapshot: &Snapshot,
        names: &[ServerName],
        caller: &Principal,
        since: Since,
    ) -> io::Result<Answers<Json, Json, Json>> {
        let servers = names.iter().map(|name| self.server(snapshot, name));
        Ok(Answers {
            anchor: self.anchor(snapshot, since)?,
            member: self.member(snapshot, caller)?,
            servers: servers.collect::<io::Result<_>>()?,
        })
    }

    fn member(&self, snapshot: &Snapshot, name: &Principal) -> io::Result<Json> {
        let read = |index| self.log.record(index);
        (snapshot.parts.members).get(name, || snapshot.view(&self.tree()).member(name, read))
    }

    fn server(&self, snapshot: &Snapshot, name: &ServerName) -> io::Result<Json> {
        let read = |index| self.log.record(index);
        (snapshot.parts.servers).get(name, || snapshot.view(&self.tree()).server(name, read))
    }
}
