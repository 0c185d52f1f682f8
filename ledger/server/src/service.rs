//! Starting the service's threads, and stopping them in order.

use std::{
    fs::File,
    io,
    sync::{
        Arc, OnceLock, RwLock,
        mpsc::{self, Receiver, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use arc_swap::ArcSwap;
use consent_core::state::State;
use consent_ledger::files;

use crate::{
    Founder, StoreError, http,
    index::Index,
    node::{Node, Snapshot},
    sequencer::{Job, Notary, Queue, Sequencer},
    store::{self, Folder, Recovered},
};

const HEAD_SAVE_INTERVAL: Duration = Duration::from_millis(500);

/// An open ledger, which owns its folder until it is dropped.
pub struct Service {
    folder: Folder,
    sequencer: Sequencer,
    jobs: Receiver<Job>,
    _lock: File,
}

impl Service {
    /// Opens the ledger in `folder`. If there is none, `founder` becomes a new one's first admin.
    pub fn open(folder: Folder, founder: Option<Founder>) -> Result<Self, StoreError> {
        let Recovered {
            keys,
            state,
            recent,
            tree,
            reader,
            writer,
            subjects,
            lock,
        } = store::open(&folder, founder)?;
        let notary = Arc::new(Notary::new(&state, keys));
        let snapshot = Snapshot::new(
            notary.head(tree.checkpoint(), state.authority()),
            state.clone(),
            Arc::default(),
        );
        let (queue, jobs) = Queue::new();
        let node = Arc::new(Node {
            snapshot: ArcSwap::from_pointee(snapshot),
            tree: RwLock::new(tree),
            log: reader,
            subjects,
            index: Index::new(folder.index()),
            queue,
            decisions: tokio::sync::watch::Sender::new(()),
            halted: OnceLock::new(),
        });
        Ok(Self {
            folder,
            sequencer: Sequencer {
                node,
                notary,
                state,
                recent,
                writer,
            },
            jobs,
            _lock: lock,
        })
    }

    /// The ledger's state.
    pub fn state(&self) -> &State {
        &self.sequencer.state
    }

    /// Serves until the process is told to stop. `ready` is called once requests and signals are
    /// both being handled.
    pub fn run(
        self,
        endpoint: http::Endpoint,
        monitoring: http::Monitoring,
        ready: impl FnOnce(),
    ) -> io::Result<()> {
        let Self {
            folder,
            sequencer,
            jobs,
            _lock,
        } = self;
        let (node, notary) = (sequencer.node.clone(), sequencer.notary.clone());
        let (node, folder) = (&node, &folder);
        let monitor = http::Monitor::start(monitoring, node, folder.root(), &endpoint.origins)?;
        thread::scope(|threads| {
            // Dropping a sender stops the thread that has its receiver.
            let (keep_indexing, indexing) = mpsc::channel();
            let (keep_saving, saving) = mpsc::channel();
            let sequencing = threads.spawn(move || sequencer.run(&jobs));
            let saver = threads.spawn(move || save_heads(node, folder, &saving));
            threads.spawn(move || node.index.follow(node, &indexing));

            let served = http::serve(
                http::App {
                    node: node.clone(),
                    notary,
                    origins: endpoint.origins.clone(),
                    meter: http::Meter::new(endpoint.limits),
                    monitor,
                    console: Default::default(),
                },
                endpoint,
                ready,
            );
            node.queue.stop();
            let panicked = |_| io::Error::other("a thread of the service failed");
            sequencing.join().map_err(panicked)?;
            drop((keep_indexing, keep_saving));
            served.and(saver.join().map_err(panicked)?)
        })
    }
}

/// Keeps the latest head on disk, by which the next start tells damage from a torn tail.
fn save_heads(node: &Node, folder: &Folder, running: &Receiver<()>) -> io::Result<()> {
    let (mut saved, mut outcome) = (0, Ok(()));
    loop {
        let stopping =
            running.recv_timeout(HEAD_SAVE_INTERVAL) == Err(RecvTimeoutError::Disconnected);
        let snapshot = node.snapshot.load_full();
        if snapshot.head.size > saved {
            let failed_before = outcome.is_err();
            outcome = files::replace_durably(&folder.head(), snapshot.head.note.as_bytes());
            match &outcome {
                Ok(()) => saved = snapshot.head.size,
                Err(_) if failed_before => {}
                Err(error) => tracing::error!("the head cannot be saved: {error}"),
            }
        }
        if stopping {
            return outcome;
        }
    }
}
