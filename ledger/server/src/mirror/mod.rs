//! A mirror: it follows a ledger, audits each entry as it arrives, and serves what the ledger signed.

mod copy;

use std::{
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::Duration,
};

use consent_ledger::Ledger;
use consent_proof::{
    api::{Cosigned, Notes},
    evidence::Misbehaviour,
    log::Head,
    state::{Recent, State},
    statement::Authentic,
};

use self::copy::Replica;

use crate::{
    StoreError,
    cosigner::{Cosigner, Mirror},
    error::Result,
    node::Node,
    queue::{Job, Rejection},
    snapshot::Snapshot,
    status::Halt,
    store::{Folder, Frame, LossEvidence, ShownBy},
};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) struct Follower {
    pub(crate) node: Arc<Node>,
    pub(crate) copy: Replica,
    /// The state under the latest cosigned head, from which the next one's is folded.
    cosigned: State,
}

impl Follower {
    pub(crate) fn start(
        folder: &Folder,
        ledger: Ledger,
        cosigner: Option<Cosigner>,
    ) -> Result<(Self, Receiver<Job>)> {
        let (copy, head) = Replica::open(folder, ledger)?;
        let (state, mirror) = (copy.chain.state.clone(), Mirror::new(cosigner, head.size));
        let (node, jobs) = Node::new(
            &copy.chain,
            Snapshot::new(head, state.clone()),
            None,
            Some(mirror),
        );
        let mut follower = Self {
            node,
            copy,
            cosigned: state,
        };
        follower.step(None)?;
        Ok((follower, jobs))
    }

    /// Runs until it is stopped, or the ledger misbehaves.
    pub(crate) fn run(&mut self, jobs: &Receiver<Job>) -> Result {
        loop {
            let first = match jobs.recv_timeout(POLL_INTERVAL) {
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                other => other.ok(),
            };
            let (mut shown, mut waiting) = (None, Vec::new());
            for job in first.into_iter().chain(jobs.try_iter()) {
                match job {
                    Job::Append(_, reply) => _ = reply.send(Err(Rejection::Mirror)),
                    Job::Refresh(loss, done) => {
                        shown = loss.or(shown);
                        waiting.push(done);
                    }
                    Job::Stop => return Ok(()),
                }
            }
            self.step(shown)?;
        }
    }

    /// Only misbehaviour is an error. Anything else leaves the mirror not ready, until it passes.
    fn step(&mut self, shown: Option<LossEvidence>) -> Result {
        let outcome = self.poll();
        let outcome = shown.map_or(Ok(()), |loss| self.weigh(&loss)).and(outcome);
        let failure = outcome.as_ref().err();
        let is_over = matches!(failure, Some(StoreError::Misbehaviour { .. }));
        self.node
            .halted
            .set(failure.map(|error| Halt::because(error, is_over)));
        if is_over { outcome } else { Ok(()) }
    }

    /// A signed tree that is merely larger proves nothing: the ledger may be out of reach.
    fn weigh(&self, loss: &LossEvidence) -> Result {
        let Snapshot {
            head: accepted,
            state,
            ..
        } = &**self.node.snapshot.load();
        if let ShownBy::Note(note) = &loss.shown
            && loss.origin == state.authority().origin(accepted.size)
            && loss.size <= accepted.size
            && loss.contradicts(&self.copy.chain)
        {
            let fork = Misbehaviour::Fork(accepted.size, loss.size);
            return Err(self.copy.alert(Some(accepted), note, None, &fork));
        }
        Ok(())
    }

    fn poll(&mut self) -> Result {
        let Notes {
            checkpoint,
            cosigned,
            head,
        } = self.copy.ledger().notes()?;
        let last = self.node.snapshot.load_full();
        if let Some(head) = self.copy.accept(Some(&last.head), &head)? {
            let chain = &self.copy.chain;
            let mut next = Snapshot::new(head, chain.state.clone());
            if chain.state.authority().open_checkpoint(&checkpoint) == Some(next.head.checkpoint())
            {
                next.checkpoint = Some(checkpoint);
            } else if next.head.size == last.head.size {
                next.checkpoint = last.checkpoint.clone();
            }
            if let Some(mirror) = &self.node.mirror {
                mirror.raise(chain.decided);
            }
            self.node.publish(next, chain.decided);
        }
        cosigned.map_or(Ok(()), |cosigned| self.serve(cosigned))
    }

    fn serve(&mut self, Cosigned { cosignatures, head }: Cosigned) -> Result {
        let (tip, chain) = (self.node.snapshot.load_full(), &self.copy.chain);
        let is_audited = |head: &Head| {
            (self.cosigned.size()..=tip.head.size).contains(&head.size)
                && chain.tree().root(head.size) == Some(head.root)
        };
        let Some(head) = tip.state.authority().open_head(&head).filter(is_audited) else {
            return Ok(());
        };
        if head.size == tip.head.size {
            self.cosigned = tip.state.clone();
        }
        for index in self.cosigned.size()..head.size {
            let Frame { entry, signed } = chain
                .log
                .frame(index)
                .map_err(StoreError::file(chain.folder.log()))?;
            self.cosigned.restore(
                entry,
                &Authentic::checked_before(signed)?,
                &mut Recent::default(),
            )?;
        }
        let next = Snapshot::new(head, self.cosigned.clone());

        self.node.serve(next.cosigned(cosignatures));
        Ok(())
    }
}
