//! The thread that keeps a recent head and a recent state on disk, off the path of appends.

use std::{
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::Duration,
};

use crate::{
    StoreError,
    error::Result,
    node::Node,
    snapshot::Snapshot,
    store::{Chain, Folder, Saved},
};

const INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct Keeper {
    folder: Folder,
    /// The sizes that the saved head and the saved state cover.
    head: u64,
    state: u64,
    /// Whether appends leave syncing to this thread.
    is_copy: bool,
}

impl Keeper {
    pub(crate) fn new(chain: &Chain, is_copy: bool) -> Self {
        Self {
            folder: chain.folder.clone(),
            head: chain.head.as_ref().map_or(0, |head| head.size),
            state: chain.saved,
            is_copy,
        }
    }

    /// Runs until `running` is disconnected, and fails if the last head could not be saved.
    pub(crate) fn run(mut self, node: &Node, running: &Receiver<()>) -> Result {
        let (mut stopping, mut failed_before) = (false, false);
        loop {
            let snapshot = node.snapshot.load_full();
            let outcome = self.save_head(node, &snapshot);
            if stopping {
                return outcome;
            }
            let outcome = outcome.and_then(|()| self.save_state(node, &snapshot));
            if let (Err(error), false) = (&outcome, failed_before) {
                tracing::error!("the head or the state cannot be saved: {error}");
            }
            failed_before = outcome.is_err();
            drop(snapshot);
            stopping = running.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Disconnected);
        }
    }

    /// The next start tells damage from a torn tail by the saved head.
    /// A mirror saves each head as it comes.
    fn save_head(&mut self, node: &Node, Snapshot { head, .. }: &Snapshot) -> Result {
        if head.size > self.head && node.mirror.is_none() {
            if self.is_copy {
                node.log
                    .sync_from(self.head)
                    .map_err(StoreError::file(self.folder.log()))?;
            }
            self.folder.save_head(head)?;
            self.head = head.size;
        }
        Ok(())
    }

    fn save_state(&mut self, node: &Node, snapshot: &Snapshot) -> Result {
        if (self.state + 1..=snapshot.head.size).contains(&node.log.last_roll()) {
            let saved = Saved {
                state: snapshot.state.clone(),
                erased: node.subjects.erased(),
            };
            saved
                .write(&self.folder)
                .map_err(StoreError::file(self.folder.root()))?;
            self.state = snapshot.head.size;
        }
        Ok(())
    }
}
