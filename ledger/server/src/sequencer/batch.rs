//! Which jobs share a turn, and their answers.

use std::{
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::Duration,
};

use consent_proof::{log::Entry, statement::Body};
use tokio::sync::oneshot;

use crate::{
    StoreError,
    queue::{Job, Rejection, Reply},
    store::{Sequenced, takes_trust_away},
};

const MAX_JOBS: usize = 1024;

/// The jobs of one turn. Its statements are stored all together, or not at all.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) accepted: Vec<Sequenced>,
    /// Refusals wait for the commit too, as one may rest on a statement of this batch.
    pub(super) replies: Vec<(Reply, Result<Entry, Rejection>)>,
    /// Dropping these tells their receivers that the turn is over.
    pub(super) refreshes: Vec<oneshot::Sender<()>>,
}

impl Batch {
    fn has_room_for(&self, job: &Job) -> bool {
        if self.replies.len() + self.refreshes.len() >= MAX_JOBS {
            return false;
        }
        let (Job::Append(next, _), Some((_, last))) = (job, self.accepted.last()) else {
            return true;
        };
        // What follows an erasure must find the subject gone.
        let follows_erasure = matches!(last.body, Body::Erase(_));
        // A full disk refuses a batch whole, so a revocation never shares one with a report.
        !follows_erasure && takes_trust_away(&last.body) == takes_trust_away(&next.body)
    }

    /// Tells each writer its outcome, or the `failure` of the whole turn.
    pub(super) fn answer(self, failure: Option<&StoreError>) {
        for (reply, outcome) in self.replies {
            // A writer who has hung up learns the outcome by trying again.
            _ = reply.send(match failure {
                Some(error) => Err(error.into()),
                None => outcome,
            });
        }
    }
}

/// The jobs that wait, in order. One that does not fit a batch is the first of the next.
pub(super) struct Inbox<'a> {
    first: Option<Job>,
    rest: &'a Receiver<Job>,
}

impl<'a> Inbox<'a> {
    pub(super) fn new(rest: &'a Receiver<Job>) -> Self {
        Self { first: None, rest }
    }

    /// Returns once a job waits.
    pub(super) fn wait(&mut self, patience: Duration) -> Result<(), RecvTimeoutError> {
        if self.first.is_none() {
            match self.rest.recv_timeout(patience)? {
                // With nothing before it to answer, stopping need not wait for the store.
                Job::Stop => return Err(RecvTimeoutError::Disconnected),
                job => self.first = Some(job),
            }
        }
        Ok(())
    }

    pub(super) fn next_for(&mut self, batch: &Batch) -> Option<Job> {
        if self.first.is_none() {
            self.first = self.rest.try_recv().ok();
        }
        self.first.take_if(|job| batch.has_room_for(job))
    }
}
