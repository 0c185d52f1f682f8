//! Alerts. The log is their queue: each receiver has a thread that reads it, and a file that says
//! how far it has got. So nothing waits for a receiver, and a restart loses nothing.

mod message;
mod webhook;

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use consent_ledger::files;
use consent_proof::{Time, api::Filter, event::Event};
use consent_verdict::queue;

pub use self::webhook::Webhook;
use crate::{history::NodeLog, node::Node};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// Delivers alerts to one receiver, in order.
pub(crate) struct Courier {
    webhook: Webhook,
    cursor: PathBuf,
    progress: Mutex<Progress>,
}

/// How a receiver is doing, since the service started.
#[derive(Clone, Default)]
pub(crate) struct Progress {
    pub(crate) delivered: u64,
    pub(crate) failures: u64,
    /// When the oldest alert that waits was recorded, and why the last attempt failed.
    pub(crate) stuck: Option<(Time, String)>,
}

/// Starts a courier for each of `webhooks`, with their cursors in `folder`. A new receiver hears of
/// what comes next. The threads are never waited for, so that a receiver cannot delay a stop.
pub(crate) fn start(
    webhooks: Vec<Webhook>,
    node: &Arc<Node>,
    folder: &Path,
    origin: &str,
) -> io::Result<Vec<Arc<Courier>>> {
    let start = |webhook: Webhook| {
        let courier = Arc::new(Courier {
            cursor: folder.join(&webhook.name),
            webhook,
            progress: Mutex::default(),
        });
        let next = courier.resume(node.snapshot.load().head.size);
        let next = next
            .map_err(|error| io::Error::other(format!("{}: {error}", courier.cursor.display())))?;
        let (own, node, origin) = (courier.clone(), node.clone(), origin.to_owned());
        thread::spawn(move || own.run(&node, next, &origin));
        Ok(courier)
    };
    webhooks.into_iter().map(start).collect()
}

impl Courier {
    pub(crate) fn name(&self) -> &str {
        &self.webhook.name
    }

    pub(crate) fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn resume(&self, size: u64) -> io::Result<u64> {
        let Some(bytes) = files::read(&self.cursor)? else {
            return self.save(size).map(|()| size);
        };
        let unreadable =
            "it must hold the index of the next alert; delete it to alert only on new entries";
        let next: u64 = String::from_utf8_lossy(&bytes)
            .trim()
            .parse()
            .map_err(|_| io::Error::other(unreadable))?;
        // After a restore the log is shorter, and what takes those places is news.
        if next > size {
            self.save(size)?;
        }
        Ok(next.min(size))
    }

    fn save(&self, next: u64) -> io::Result<()> {
        files::replace_durably(&self.cursor, format!("{next}\n").as_bytes())
    }

    fn run(&self, node: &Node, mut next: u64, origin: &str) {
        loop {
            // Waiting for the indexes spares reading each record twice.
            let end = if node.index.is_rebuilding() {
                node.snapshot.load().head.size
            } else {
                node.index.size()
            };
            if next >= end {
                thread::sleep(POLL_INTERVAL);
            } else if let Err(error) = self.deliver_page(node, &mut next, end, origin) {
                tracing::error!(webhook = self.name(), %error, "alerts are held up");
                thread::sleep(10 * FIRST_RETRY);
            }
        }
    }

    fn deliver_page(&self, node: &Node, next: &mut u64, end: u64, origin: &str) -> io::Result<()> {
        let filter = Filter {
            kind: Some(self.webhook.kinds.clone()),
            from: Some(*next),
            before: Some(end),
            ..Filter::default()
        };
        let found = node.index.find(&filter, None)?;

        for (entry, signed) in &found.records {
            let state = &node.snapshot.load_full().state;
            let log = NodeLog {
                node,
                state,
                member: None,
            };
            let event = Event::new(entry, signed);
            let server = event.server.and_then(|name| state.server(name));
            if queue::is_news(&log, server, entry.index, &signed.statement)? {
                let body = message::body(event, state.authority(), origin);
                self.deliver(&event, &body);
                *next = entry.index + 1;
                // A crash before this sends the alert again, under the same id.
                if let Err(error) = self.save(*next) {
                    tracing::error!(webhook = self.name(), %error, "alerts may repeat after a restart");
                }
            }
        }
        *next = found.next.unwrap_or(end);
        Ok(())
    }

    /// Returns only once the receiver has it: to give up would lose it, and to go on would reorder.
    fn deliver(&self, event: &Event<'_>, body: &str) {
        let (id, mut pause) = (format!("msg_{}", event.entry.hash().hex()), FIRST_RETRY);
        while let Err(error) = self.webhook.send(&id, body) {
            tracing::warn!(
                webhook = self.name(),
                entry = event.index,
                error,
                "an alert was not delivered"
            );
            let mut progress = self.progress();
            progress.failures += 1;
            progress.stuck = Some((event.time, error));
            drop(progress);
            thread::sleep(pause);
            pause = LONGEST_RETRY.min(pause * 2);
        }
        tracing::info!(
            webhook = self.name(),
            entry = event.index,
            kind = event.kind,
            "an alert was delivered"
        );
        let mut progress = self.progress();
        progress.delivered += 1;
        progress.stuck = None;
    }
}
