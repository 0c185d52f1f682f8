//! Reporting in the background.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use super::Spool;

const RETRY: Duration = Duration::from_secs(2);

type Job = Box<dyn FnOnce(&Spool) + Send>;

/// Fills a spool and delivers it, each on a thread of its own, so that no call waits for either.
#[derive(Clone)]
pub struct Reporter {
    jobs: mpsc::Sender<Job>,
    deliveries: mpsc::Sender<Option<mpsc::Sender<()>>>,
}

impl Reporter {
    /// Starts with whatever earlier runs have left in `spool`.
    pub fn start(spool: Spool) -> Self {
        let (jobs, queue) = mpsc::channel::<Job>();
        let (deliveries, requests) = mpsc::channel();
        let (own, deliver) = (spool.clone(), deliveries.clone());
        thread::spawn(move || {
            for job in queue {
                job(&own);
                _ = deliver.send(None);
            }
        });
        thread::spawn(move || {
            let mut waiter = None;
            loop {
                let patience = if spool.deliver() {
                    Duration::MAX
                } else {
                    RETRY
                };
                drop(waiter);
                waiter = match requests.recv_timeout(patience) {
                    Err(RecvTimeoutError::Disconnected) => return,
                    request => request.ok().flatten(),
                };
            }
        });
        Self { jobs, deliveries }
    }

    /// Runs `job` in the background, and then delivers.
    pub fn later(&self, job: impl FnOnce(&Spool) + Send + 'static) {
        _ = self.jobs.send(Box::new(job));
    }

    /// Waits at most `patience` for the jobs so far, and for one attempt to deliver.
    pub fn finish(&self, patience: Duration) {
        let (waiter, done) = mpsc::channel();
        let deliveries = self.deliveries.clone();
        self.later(move |_| _ = deliveries.send(Some(waiter)));
        _ = done.recv_timeout(patience);
    }
}
