//! The way from the threads that answer requests to the one thread that extends the log.

use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};

use consent_proof::{Violation, log::Entry, statement::Authentic};
use tokio::sync::oneshot;

use crate::{StoreError, store::LossEvidence};

const MAX_WAITING: usize = 8192;

/// Why a statement was not appended.
#[derive(Clone, Debug)]
pub(crate) enum Rejection {
    Rule(Violation),
    /// Its subject was erased while it waited.
    Erased,
    /// This node takes no writes at all.
    Mirror,
    DiskFull,
    /// It may succeed later, or at another node.
    Unavailable(String),
}

impl From<&StoreError> for Rejection {
    fn from(error: &StoreError) -> Self {
        if error.is_disk_full() {
            Self::DiskFull
        } else {
            Self::Unavailable(error.to_string())
        }
    }
}

pub(crate) type Reply = oneshot::Sender<Result<Entry, Rejection>>;

pub(crate) enum Job {
    Append(Box<Authentic>, Reply),
    /// Catch up with the store, and then weigh a sign that entries were lost. Dropping the sender
    /// says that it is done.
    Refresh(Option<LossEvidence>, oneshot::Sender<()>),
    Stop,
}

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

    /// What it returns closes once the node has tried to catch up, or at once if it is overloaded.
    pub(crate) fn refresh(&self, loss: Option<LossEvidence>) -> oneshot::Receiver<()> {
        let (done, outcome) = oneshot::channel();
        _ = self.0.try_send(Job::Refresh(loss, done));
        outcome
    }

    /// Ends that thread, after the statements that already wait.
    pub(crate) fn stop(&self) {
        _ = self.0.send(Job::Stop);
    }
}
