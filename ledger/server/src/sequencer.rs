//! The one thread that orders statements: take a turn at the store, apply the rules to the state
//! that the append really follows, commit, sign, and only then answer.

use std::{
    iter,
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use consent_proof::{
    Time, Violation,
    log::Entry,
    state::NOW,
    statement::{Authentic, Body, Change},
};
use tokio::sync::oneshot;

use crate::{
    StoreError,
    error::Result,
    node::{Node, Snapshot},
    queue::{Job, Rejection, Reply},
    status::Halt,
    store::{Chain, Keyring, Later, Sequenced, Shown, Store},
};

/// How often an idle ledger signs a fresh head.
const HEARTBEAT: Duration = Duration::from_secs(1);
const MAX_BATCH: usize = 1024;

pub(crate) struct Sequencer {
    pub(crate) node: Arc<Node>,
    pub(crate) chain: Chain,
    store: Box<dyn Store>,
    keyring: Arc<Keyring>,
    /// What stops all signing, if anything does.
    later: Option<Later>,
    next_beat: Instant,
    is_stopping: bool,
}

#[derive(Default)]
struct Batch {
    accepted: Vec<Sequenced>,
    /// Refusals wait too, as one may rest on a statement of this batch.
    replies: Vec<(Reply, Result<Entry, Rejection>)>,
    refreshed: Vec<oneshot::Sender<()>>,
}

impl Sequencer {
    /// Takes a first turn, so that a node starts only if it can. Returns the queue's far end too.
    pub(crate) fn start(store: Box<dyn Store>, chain: Chain) -> Result<(Self, Receiver<Job>)> {
        let keyring = Arc::new(Keyring::open(&chain.folder)?);
        let first = dated(&chain, &keyring, chain.state.last().time)?;
        let (node, jobs) = Node::new(&chain, first, Some(keyring.clone()), None);
        let next_beat = Instant::now();
        let mut sequencer = Self {
            node,
            chain,
            store,
            keyring,
            later: None,
            next_beat,
            is_stopping: false,
        };
        sequencer.turn(&mut iter::empty())?;
        Ok((sequencer, jobs))
    }

    pub(crate) fn run(&mut self, jobs: &Receiver<Job>) {
        while !self.is_stopping {
            let until_beat = self.next_beat.saturating_duration_since(Instant::now());
            let wait = self
                .store
                .poll_interval()
                .map_or(until_beat, |poll| poll.min(until_beat));
            let first = match jobs.recv_timeout(wait) {
                Err(RecvTimeoutError::Disconnected) | Ok(Job::Stop) => return,
                other => other.ok(),
            };
            if first.is_some()
                || Instant::now() >= self.next_beat
                || self.store.has_news(&self.chain)
            {
                _ = self.turn(&mut first.into_iter().chain(jobs.try_iter()).take(MAX_BATCH));
            }
        }
    }

    /// Jobs are drawn only once the turn has come, so the wait for it fills the batch.
    fn turn(&mut self, jobs: &mut dyn Iterator<Item = Job>) -> Result {
        let mut batch = Batch::default();
        let outcome = self.commit(jobs, &mut batch);
        let failure = outcome
            .as_ref()
            .err()
            .map(|error| Rejection::Unavailable(error.to_string()));
        if let Some(failure) = &failure {
            self.chain.roll_back();
            self.next_beat = Instant::now() + HEARTBEAT;
            for job in jobs {
                match job {
                    Job::Append(_, reply) => batch.replies.push((reply, Err(failure.clone()))),
                    Job::Refresh(_, done) => batch.refreshed.push(done),
                    Job::Stop => self.is_stopping = true,
                }
            }
        }
        self.report(outcome.as_ref().err());
        for (reply, outcome) in batch.replies {
            _ = reply.send(failure.clone().map_or(outcome, Err));
        }
        outcome
    }

    fn commit(&mut self, jobs: &mut dyn Iterator<Item = Job>, batch: &mut Batch) -> Result {
        let tip = self
            .store
            .begin(&mut self.chain)
            .inspect_err(|error| self.warn_the_others(error))?;
        // The turn that learnt of a loss may have failed before the store kept it. A cosigner says
        // its word again, and may have taken it back at another node.
        let known = self.later.take().filter(|later| later.claimant().is_none());
        self.later = tip.later.filter(|later| later.contradicts(&self.chain));
        if let Some(later) = known {
            self.weigh(later);
        }
        for job in jobs {
            match job {
                Job::Append(statement, reply) => {
                    // What follows an erasure must find the subject gone.
                    let ends_batch = matches!(statement.body, Body::Erase(_));
                    batch.replies.push((
                        reply,
                        self.sequence(*statement, tip.time, &mut batch.accepted),
                    ));
                    if ends_batch {
                        break;
                    }
                }
                Job::Refresh(later, done) => {
                    batch.refreshed.push(done);
                    later.into_iter().for_each(|later| self.weigh(later));
                }
                Job::Stop => self.is_stopping = true,
            }
        }
        let outcome = self.store.commit(&mut self.chain, &batch.accepted);
        // A full disk stops writes, but what was stored before is still the tip.
        if outcome.is_err() {
            self.chain.roll_back();
        }
        if !matches!(outcome, Err(StoreError::Database(_))) {
            self.forget_if_answered();
            self.publish(tip.time)?;
        }
        outcome
    }

    fn weigh(&mut self, later: Later) {
        if later.supersedes(self.later.as_ref(), &self.chain) {
            if let Err(error) = self.store.record(&later) {
                tracing::error!("a later head cannot be saved: {error}");
            }
            self.later = Some(later).filter(|later| later.contradicts(&self.chain));
        }
    }

    fn forget_if_answered(&mut self) {
        let answered = self.later.take_if(|later| !later.contradicts(&self.chain));
        // Or its word would hold again if the policy took that cosigner back.
        if let Some(Later {
            origin,
            shown: Shown::Word(cosigner),
            ..
        }) = answered
        {
            _ = self.store.record(&Later::withdrawn(origin, cosigner));
        }
    }

    /// This node's own head shows that the database has lost entries, which other nodes may not know.
    fn warn_the_others(&mut self, error: &StoreError) {
        let has_proof = self
            .later
            .as_ref()
            .is_some_and(|later| later.claimant().is_none());
        if matches!(error, StoreError::Behind(_)) && !has_proof {
            let Snapshot { head, state, .. } = &**self.node.snapshot.load();
            let later = Later::signed(
                state.authority().origin(NOW),
                head.checkpoint(),
                head.note.clone(),
            );
            self.later = self.store.record(&later).ok().map(|()| later);
        }
    }

    fn report(&self, failure: Option<&StoreError>) {
        let halt = |why: String, refuses_lookups| {
            Some(Halt {
                why,
                refuses_lookups,
                claim: None,
            })
        };
        let disk = self.chain.check_disk().err();
        self.node
            .halted
            .set(match (failure.or(disk.as_ref()), &self.later) {
                (Some(error @ (StoreError::Behind(_) | StoreError::Moved)), _) => {
                    halt(error.to_string(), true)
                }
                (_, Some(later)) => Some(Halt {
                    why: later.remedy(),
                    refuses_lookups: true,
                    claim: later.claimant().map(|key| (key.clone(), later.size)),
                }),
                (Some(error @ (StoreError::Unwritten(_) | StoreError::Unerased(_))), _) => {
                    tracing::error!("{error}");
                    None
                }
                (Some(error), _) => halt(error.to_string(), false),
                (None, None) => None,
            });
        if self.later.is_some() {
            // No head is published to wake the thread that asks the cosigners again.
            self.node.published.raise();
        }
    }

    fn sequence(
        &mut self,
        statement: Authentic,
        time: Time,
        accepted: &mut Vec<Sequenced>,
    ) -> Result<Entry, Rejection> {
        self.admit(&statement)?;
        match self
            .chain
            .state
            .apply(&statement, time, &mut self.chain.recent)
        {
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

    /// What a node asks of a statement beyond the rules.
    fn admit(&self, statement: &Authentic) -> Result<(), Rejection> {
        let changes = match &statement.body {
            Body::Authority(amendment) => amendment.changes.as_slice(),
            _ => &[],
        };
        let stands = |later: &&Later| !changes.iter().any(|change| later.is_answered_by(change));
        if let Some(later) = self.later.as_ref().filter(stands) {
            return Err(Rejection::Unavailable(later.remedy()));
        } else if statement
            .body
            .stored_subject()
            .is_some_and(|digest| self.node.subjects.is_erased(digest))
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

    fn publish(&mut self, time: Time) -> Result {
        let (last, is_due) = (self.node.snapshot.load(), Instant::now() >= self.next_beat);
        if is_due {
            self.next_beat = Instant::now() + HEARTBEAT;
        }
        let has_grown = last.head.size < self.chain.size();
        let mut next = match self.later {
            None if has_grown || is_due => dated(&self.chain, &self.keyring, time)?,
            // An admin's vote to resume needs a receipt, but nothing may pass for a fresh head.
            Some(_) if has_grown => {
                dated(&self.chain, &self.keyring, self.chain.state.last().time)?
            }
            _ => return Ok(()),
        };
        if !has_grown {
            next.parts = last.parts.clone();
        }
        self.node.publish(next, self.chain.decided);
        Ok(())
    }
}

fn dated(chain: &Chain, keyring: &Keyring, time: Time) -> Result<Snapshot> {
    let notary = keyring.notary(chain.state.authority())?;
    let head = notary.head(chain.tree().checkpoint(), time);
    Ok(Snapshot::new(head, chain.state.clone(), Some(notary)))
}
