//! Query indexes in sled. They follow the log from a thread of their own, and are never the truth:
//! on any error they are thrown away and built again.

mod postings;
mod query;

use std::{
    fs,
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::Duration,
};

use arc_swap::ArcSwapOption;

use self::postings::Postings;
use crate::node::Node;

/// An insert costs sled far more than a record costs to read, so records are indexed in batches,
/// and a query reads those that still wait.
const BATCH: u64 = 8192;
const INTERVAL: Duration = Duration::from_millis(250);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

pub(crate) struct Index {
    path: PathBuf,
    postings: ArcSwapOption<Postings>,
    /// Set by a query that met damage.
    broken: AtomicBool,
}

impl Index {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self {
            path,
            postings: ArcSwapOption::empty(),
            broken: AtomicBool::new(false),
        }
    }

    /// Keeps up with the log until `running` is disconnected.
    pub(crate) fn follow(&self, node: &Node, running: &Receiver<()>) {
        let stopped = |pause| running.recv_timeout(pause) == Err(RecvTimeoutError::Disconnected);
        let mut pause = Duration::ZERO;
        loop {
            let outcome = guarded(|| self.keep_up(node, stopped));
            self.postings.store(None);
            let Err(error) = outcome else { return };
            tracing::warn!("rebuilding the query indexes: {error}");
            _ = fs::remove_dir_all(&self.path);
            if stopped(std::mem::replace(&mut pause, PAUSE_AFTER_FAILURE)) {
                return;
            }
        }
    }

    fn keep_up(&self, node: &Node, stopped: impl Fn(Duration) -> bool) -> sled::Result<()> {
        let postings = Arc::new(Postings::open(&self.path, node)?);
        self.postings.store(Some(postings.clone()));
        let (mut size_before, mut pause) = (0, Duration::ZERO);
        while !stopped(pause) {
            if self.broken.swap(false, Ordering::Relaxed) {
                return Err(postings::damage("a query could not read them"));
            }
            let (indexed, size) = (postings.size(), node.snapshot.load().head.size);
            let is_idle = size == std::mem::replace(&mut size_before, size);
            if size - indexed >= BATCH || (is_idle && size > indexed) {
                postings.add(node, indexed..size.min(indexed + BATCH))?;
            }
            pause = if size - postings.size() >= BATCH {
                Duration::ZERO
            } else {
                INTERVAL
            };
        }
        Ok(())
    }
}

/// sled can panic on a damaged file.
fn guarded<T>(work: impl FnOnce() -> sled::Result<T>) -> sled::Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(postings::damage("sled panicked")))
}
