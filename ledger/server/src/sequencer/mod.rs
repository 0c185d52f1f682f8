//! The one thread that orders statements.
//!
//! It works in turns, which the nodes of one ledger take one after another. In each it
//!
//! 1. waits for the store, and catches up with what other nodes have appended,
//! 2. applies the rules to the statements that wait, on the state that they will really follow,
//! 3. makes those that pass durable, as one batch,
//! 4. signs a head and publishes it, and only then
//! 5. answers.
//!
//! An idle ledger takes an empty turn at each heartbeat, so that its head stays fresh.
//!
//! A log that was restored from an old backup must not go on as if nothing had happened, since that
//! would fork the ledger. [`restore`] knows when that is so; this file only asks it.

mod batch;
mod restore;

use std::{
    io,
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use consent_proof::{
    Time, Violation,
    log::Entry,
    statement::{Authentic, Body, Change},
};

use self::{
    batch::{Batch, Inbox},
    restore::RestoreDetector,
};
use crate::{
    StoreError,
    error::Result,
    node::Node,
    queue::{Job, Rejection},
    snapshot::Snapshot,
    status::Halt,
    store::{Chain, Keyring, Store},
};

/// How often an idle ledger signs a fresh head.
const HEARTBEAT: Duration = Duration::from_secs(1);

pub(crate) struct Sequencer {
    pub(crate) node: Arc<Node>,
    pub(crate) chain: Chain,
    store: Box<dyn Store>,
    keyring: Arc<Keyring>,
    restore: RestoreDetector,
    next_beat: Instant,
    is_stopping: bool,
}

impl Sequencer {
    /// Takes a first turn, so that a node starts only if it can. Returns the queue's far end too.
    pub(crate) fn start(store: Box<dyn Store>, chain: Chain) -> Result<(Self, Receiver<Job>)> {
        let keyring = Arc::new(Keyring::open(&chain.folder)?);
        let first = sign(&chain, &keyring, chain.state.last().time)?;
        let (node, jobs) = Node::new(&chain, first, Some(keyring.clone()), None);
        let mut sequencer = Self {
            node,
            chain,
            store,
            keyring,
            restore: RestoreDetector::default(),
            next_beat: Instant::now(),
            is_stopping: false,
        };
        sequencer.turn(&mut Inbox::new(&jobs))?;
        Ok((sequencer, jobs))
    }

    /// Takes turns until it is told to stop.
    pub(crate) fn run(&mut self, jobs: &Receiver<Job>) {
        let mut inbox = Inbox::new(jobs);
        while !self.is_stopping {
            let until_beat = self.next_beat.saturating_duration_since(Instant::now());
            let patience = until_beat.min(self.store.poll_interval().unwrap_or(Duration::MAX));
            let has_work = match inbox.wait(patience) {
                Ok(()) => true,
                Err(RecvTimeoutError::Timeout) => {
                    Instant::now() >= self.next_beat || self.store.has_news(&self.chain)
                }
                Err(RecvTimeoutError::Disconnected) => return,
            };
            // The turn has told its failure to the log and to those who waited.
            if has_work && self.turn(&mut inbox).is_err() {
                // A beat that is overdue would have the next turn follow at once, and fail too.
                if self.next_beat <= Instant::now() {
                    self.next_beat = Instant::now() + HEARTBEAT;
                }
            }
        }
    }

    fn turn(&mut self, inbox: &mut Inbox<'_>) -> Result {
        let mut batch = Batch::default();
        let outcome = match self.begin() {
            Ok(time) => {
                // Jobs are drawn only now, so that the wait for the turn fills the batch.
                self.fill(&mut batch, inbox, time);
                self.commit(&batch, time)
            }
            Err(error) => {
                self.fill_to_refuse(&mut batch, inbox, &error);
                Err(error)
            }
        };
        self.set_readiness(outcome.as_ref().err());
        batch.answer(outcome.as_ref().err());
        outcome
    }

    /// Waits for this node's turn, and returns the time of all that is signed in it.
    fn begin(&mut self) -> Result<Time> {
        match self.store.begin(&mut self.chain) {
            Ok(tip) => {
                self.restore.load(tip.loss, &mut *self.store, &self.chain);
                Ok(tip.time)
            }
            Err(error) => {
                self.chain.roll_back();
                if matches!(error, StoreError::Behind(_)) {
                    let own = self.node.snapshot.load();
                    self.restore.warn_other_nodes(&own, &mut *self.store);
                }
                Err(error)
            }
        }
    }

    /// Applies the waiting statements to the chain's state, which then runs ahead of its log.
    fn fill(&mut self, batch: &mut Batch, inbox: &mut Inbox<'_>, time: Time) {
        while let Some(job) = inbox.next_for(batch) {
            match job {
                Job::Append(statement, reply) => {
                    let outcome = self.sequence(*statement, time, batch);
                    batch.replies.push((reply, outcome));
                }
                Job::Refresh(evidence, done) => {
                    batch.refreshes.push(done);
                    if let Some(evidence) = evidence {
                        self.restore.weigh(evidence, &mut *self.store, &self.chain);
                    }
                }
                Job::Stop => self.is_stopping = true,
            }
        }
    }

    /// Without a turn nothing can be applied, and whoever waits had better try another node.
    fn fill_to_refuse(&mut self, batch: &mut Batch, inbox: &mut Inbox<'_>, error: &StoreError) {
        while let Some(job) = inbox.next_for(batch) {
            match job {
                Job::Append(_, reply) => batch.replies.push((reply, Err(error.into()))),
                Job::Refresh(_, done) => batch.refreshes.push(done),
                Job::Stop => self.is_stopping = true,
            }
        }
    }

    /// Stores the batch, and publishes the head that covers it.
    fn commit(&mut self, batch: &Batch, time: Time) -> Result {
        // A crash before this returns leaves none, some or all of the batch. Nobody was promised
        // any of it, and the next start keeps the records that are whole.
        let stored = self.store.commit(&mut self.chain, &batch.accepted);
        if stored.is_err() {
            self.chain.roll_back();
        }
        if matches!(stored, Err(StoreError::Database(_))) {
            // The database may have taken the batch, so a fresh head could hide a decision.
            return stored;
        }
        // A crash from here on leaves entries that no head covers and no writer has heard of. The
        // next start signs them, and a writer who tries again is given the first entry.
        //
        // After a failed write what was stored before is still the tip, so it is signed afresh.
        self.publish(time)?;
        stored
    }

    fn sequence(
        &mut self,
        statement: Authentic,
        time: Time,
        batch: &mut Batch,
    ) -> Result<Entry, Rejection> {
        self.admit(&statement)?;
        let Chain { state, recent, .. } = &mut self.chain;
        match state.apply(&statement, time, recent) {
            Ok(entry) => {
                batch.accepted.push((entry, statement));
                Ok(entry)
            }
            Err(Violation::Repeated(index)) => {
                let first = self.entry(index, batch).map_err(|error| {
                    Rejection::Unavailable(format!("the log cannot be read: {error}"))
                })?;
                // The same bytes again are a retry. Other bytes with the same id are not.
                if first.statement == statement.digest() {
                    Ok(first)
                } else {
                    Err(Rejection::Rule(Violation::Repeated(index)))
                }
            }
            Err(violation) => Err(Rejection::Rule(violation)),
        }
    }

    /// The entry at `index`, which is in `batch` or in the log.
    fn entry(&self, index: u64, batch: &Batch) -> io::Result<Entry> {
        match batch
            .accepted
            .iter()
            .find(|(entry, _)| entry.index == index)
        {
            Some((entry, _)) => Ok(*entry),
            None => Ok(self.chain.log.frame(index)?.entry),
        }
    }

    /// What a node asks of a statement beyond the rules.
    fn admit(&self, statement: &Authentic) -> Result<(), Rejection> {
        let changes = match &statement.body {
            Body::Authority(amendment) => amendment.changes.as_slice(),
            _ => &[],
        };
        self.restore.admit(changes)?;
        if let Some(digest) = statement.body.stored_subject()
            && self.node.subjects.is_erased(digest)
        {
            return Err(Rejection::Erased);
        }
        let impossible = |why| Err(Rejection::Rule(Violation::Impossible(why)));
        changes.iter().try_for_each(|change| match change {
            Change::LedgerKey(key) if self.keyring.get(key).is_none() => impossible(
                "the service does not hold that key; let `consent key rotate-ledger` make one",
            ),
            Change::Resume(kept) if self.chain.tree().root(kept.size) != Some(kept.root) => {
                impossible("this log never had that tree")
            }
            _ => Ok(()),
        })
    }

    /// Signs a head if the log has grown or a heartbeat is due.
    fn publish(&mut self, time: Time) -> Result {
        self.restore
            .forget_if_settled(&mut *self.store, &self.chain);
        let is_due = Instant::now() >= self.next_beat;
        if is_due {
            self.next_beat = Instant::now() + HEARTBEAT;
        }
        let has_grown = self.node.snapshot.load().head.size < self.chain.size();
        let time = match (self.restore.has_stopped_signing(), has_grown) {
            (false, true) => time,
            (false, false) if is_due => time,
            // An admin's vote to resume needs a receipt, but nothing may pass for a fresh head.
            (true, true) => self.chain.state.last().time,
            (_, false) => return Ok(()),
        };
        let next = sign(&self.chain, &self.keyring, time)?;
        self.node.publish(next, self.chain.decided);
        Ok(())
    }

    /// Says whether this node is ready, after a turn that ended in `failure` or in none.
    fn set_readiness(&self, failure: Option<&StoreError>) {
        let disk = self.chain.check_disk().err();
        let halt = match (failure.or(disk.as_ref()), self.restore.halt()) {
            (Some(error @ (StoreError::Behind(_) | StoreError::Moved)), _) => {
                Some(Halt::because(error, true))
            }
            (_, Some(halt)) => Some(halt),
            // The log is whole and its head is fresh, so the node is still of use.
            (Some(error @ (StoreError::Unwritten(_) | StoreError::Unerased(_))), None) => {
                tracing::error!("{error}");
                None
            }
            (Some(error), None) => Some(Halt::because(error, false)),
            (None, None) => None,
        };
        self.node.halted.set(halt);
        if self.restore.has_stopped_signing() {
            // No head is published now, so nothing else would wake the thread that asks the
            // cosigners whether their claim still stands.
            self.node.published.raise();
        }
    }
}

/// The ledger as `chain` has it, under a head signed for `time`.
fn sign(chain: &Chain, keyring: &Keyring, time: Time) -> Result<Snapshot> {
    let notary = keyring.notary(chain.state.authority())?;
    let tree = chain.tree().checkpoint();
    Ok(Snapshot {
        checkpoint: Some(notary.checkpoint(tree)),
        ..Snapshot::new(notary.head(tree, time), chain.state.clone())
    })
}
