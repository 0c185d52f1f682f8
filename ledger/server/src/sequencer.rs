//! The one thread that orders statements: apply the rules, write, sync, sign, and only then answer.

use std::{
    io,
    sync::{
        Arc, PoisonError,
        mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError},
    },
    time::{Duration, Instant},
};

use consent_core::{
    Violation,
    log::{self, Checkpoint, Entry, Head},
    state::{Authority, Recent, State},
    statement::{Authentic, Body, Change},
};
use consent_ledger::now;
use tokio::sync::oneshot;

use crate::{
    node::{Node, Parts, Snapshot},
    store::{AppendError, Keyring, Writer},
};

/// How often an idle ledger signs a fresh head.
const HEARTBEAT: Duration = Duration::from_secs(1);
const MAX_BATCH: usize = 1024;
const MAX_WAITING: usize = 8192;

/// Why a statement was not appended.
#[derive(Clone, Debug)]
pub(crate) enum Rejection {
    Rule(Violation),
    /// Its subject was erased while it waited.
    Erased,
    /// It may succeed later.
    Unavailable(String),
}

type Reply = oneshot::Sender<Result<Entry, Rejection>>;

pub(crate) enum Job {
    Append(Box<Authentic>, Reply),
    Stop,
}

/// The way in to the sequencer.
pub(crate) struct Queue(SyncSender<Job>);

impl Queue {
    pub(crate) fn new() -> (Self, Receiver<Job>) {
        let (sender, receiver) = mpsc::sync_channel(MAX_WAITING);
        (Self(sender), receiver)
    }

    /// Resolves once the statement is durable and a signed head covers it.
    pub(crate) async fn append(&self, statement: Authentic) -> Result<Entry, Rejection> {
        let stopping = || Rejection::Unavailable("the ledger is stopping".into());
        let (reply, outcome) = oneshot::channel();
        self.0
            .try_send(Job::Append(Box::new(statement), reply))
            .map_err(|error| match error {
                TrySendError::Full(_) => Rejection::Unavailable("the ledger is overloaded".into()),
                TrySendError::Disconnected(_) => stopping(),
            })?;
        outcome.await.map_err(|_| stopping())?
    }

    /// Ends the sequencer, after the statements that already wait.
    pub(crate) fn stop(&self) {
        _ = self.0.send(Job::Stop);
    }
}

/// Signs heads and checkpoints.
pub(crate) struct Notary {
    origin: String,
    pub(crate) keys: Keyring,
}

impl Notary {
    pub(crate) fn new(state: &State, keys: Keyring) -> Self {
        Self {
            origin: log::origin(state.authority().ledger()),
            keys,
        }
    }

    pub(crate) fn head(&self, tree: Checkpoint, authority: &Authority) -> Head {
        let key = self.keys.signing(&authority.verifier(tree.size).key);
        Head::sign(tree, now(), &self.origin, &key)
    }

    pub(crate) fn checkpoint(&self, tree: Checkpoint, authority: &Authority) -> String {
        tree.sign(
            &self.origin,
            &self.keys.signing(&authority.verifier(tree.size).key),
        )
    }

    /// Refuses a rotation to a key that it could not sign with, which would silence the ledger.
    fn require_keys(&self, body: &Body) -> Result<(), Rejection> {
        let lacks = |change: &Change| matches!(change, Change::LedgerKey(key) if self.keys.get(key).is_none());
        match body {
            Body::Authority(amendment) if amendment.changes.iter().any(lacks) => {
                Err(Rejection::Rule(Violation::Impossible(
                    "the service does not hold that key; let `consent key rotate-ledger` make one",
                )))
            }
            _ => Ok(()),
        }
    }
}

pub(crate) struct Sequencer {
    pub(crate) node: Arc<Node>,
    pub(crate) notary: Arc<Notary>,
    pub(crate) state: State,
    pub(crate) recent: Recent,
    pub(crate) writer: Writer,
}

#[derive(Default)]
struct Batch {
    accepted: Vec<(Entry, Box<Authentic>)>,
    /// Refusals wait too, as one may rest on a statement of this batch.
    replies: Vec<(Reply, Result<Entry, Rejection>)>,
}

impl Sequencer {
    pub(crate) fn run(mut self, jobs: &Receiver<Job>) {
        let mut next_beat = Instant::now() + HEARTBEAT;
        let mut running = true;
        while running {
            let first = match jobs.recv_timeout(next_beat.saturating_duration_since(Instant::now()))
            {
                Err(RecvTimeoutError::Disconnected) => return,
                other => other.ok(),
            };
            let mut batch = Batch::default();
            for job in first.into_iter().chain(jobs.try_iter()).take(MAX_BATCH) {
                let Job::Append(statement, reply) = job else {
                    running = false;
                    break;
                };
                // What follows an erasure must find the subject gone.
                let ends_batch = matches!(statement.body, Body::Erase(_));
                let outcome = self.sequence(statement, &mut batch.accepted);
                batch.replies.push((reply, outcome));
                if ends_batch {
                    break;
                }
            }
            let failure = self.commit(&batch.accepted).err();
            for (reply, outcome) in batch.replies {
                _ = reply.send(failure.clone().map_or(outcome, Err));
            }
            if Instant::now() >= next_beat {
                let last = self.node.snapshot.load();
                self.publish(last.head.checkpoint(), last.parts.clone());
                next_beat = Instant::now() + HEARTBEAT;
            }
        }
    }

    fn sequence(
        &mut self,
        statement: Box<Authentic>,
        accepted: &mut Vec<(Entry, Box<Authentic>)>,
    ) -> Result<Entry, Rejection> {
        if let Some(why) = self.node.halted.get() {
            return Err(Rejection::Unavailable(why.clone()));
        } else if statement
            .body
            .stored_subject()
            .is_some_and(|digest| self.node.subjects.is_erased(digest))
        {
            return Err(Rejection::Erased);
        }
        self.notary.require_keys(&statement.body)?;
        match self.state.apply(&statement, now(), &mut self.recent) {
            Ok(entry) => {
                accepted.push((entry, statement));
                Ok(entry)
            }
            Err(Violation::Repeated(index)) => {
                let pending = accepted
                    .iter()
                    .map(|(entry, _)| *entry)
                    .find(|entry| entry.index == index);
                let first =
                    pending.map_or_else(|| self.node.log.frame(index).map(|frame| frame.entry), Ok);
                let first = first.map_err(|error| {
                    Rejection::Unavailable(format!("the log cannot be read: {error}"))
                })?;
                let is_retry = first.statement == statement.digest();
                is_retry
                    .then_some(first)
                    .ok_or(Rejection::Rule(Violation::Repeated(index)))
            }
            Err(violation) => Err(Rejection::Rule(violation)),
        }
    }

    fn commit(&mut self, accepted: &[(Entry, Box<Authentic>)]) -> Result<(), Rejection> {
        if accepted.is_empty() {
            return Ok(());
        }
        // A crash before this returns leaves records that nobody was promised, whole or torn.
        let frames: Vec<_> = accepted
            .iter()
            .map(|(entry, statement)| (*entry, statement.signed_bytes()))
            .collect();
        self.writer
            .append(&frames)
            .map_err(|error| self.roll_back(error))?;

        let mut tree = self
            .node
            .tree
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        accepted
            .iter()
            .for_each(|(entry, _)| tree.push(entry.hash()));
        let checkpoint = tree.checkpoint();
        drop(tree);
        self.publish(checkpoint, Arc::default());

        let bodies = || accepted.iter().map(|(_, statement)| &statement.body);
        if bodies().any(Body::is_decision) {
            self.node.decisions.send_replace(());
        }
        // A crash before this is mended at the next start.
        if let Some(Body::Erase(erase)) = bodies().next_back() {
            let failed = |error: io::Error| {
                Rejection::Unavailable(format!(
                    "the erasure is recorded, but its file stays until a restart: {error}"
                ))
            };
            self.node.subjects.erase(erase.digest).map_err(failed)?;
        }
        Ok(())
    }

    fn roll_back(&mut self, error: AppendError) -> Rejection {
        self.state = self.node.snapshot.load().state.clone();
        self.recent.truncate(self.state.size());
        let why = match error {
            AppendError::RolledBack(error) => format!("the statement was not stored: {error}"),
            AppendError::Unknown(error) => {
                let why = || {
                    format!(
                        "the disk failed, and the ledger takes no writes until it is restarted: {error}"
                    )
                };
                self.node.halted.get_or_init(why).clone()
            }
        };
        tracing::error!("{why}");
        Rejection::Unavailable(why)
    }

    fn publish(&self, tree: Checkpoint, parts: Arc<Parts>) {
        let snapshot = Snapshot::new(
            self.notary.head(tree, self.state.authority()),
            self.state.clone(),
            parts,
        );
        self.node.snapshot.store(Arc::new(snapshot));
    }
}
