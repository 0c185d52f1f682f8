//! Capturing from a remote server.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{self, Receiver, Sender},
    },
    time::Instant,
};

use super::{
    connection::{Connection, Server},
    error::Cause,
};
use crate::{
    remote::{self, Arrival, Endpoint, Fault, Listener, OnExpiry, Remote},
    wire::{self, Line},
};

/// How many messages may wait to be read.
const WINDOW: usize = 4;

impl Server for Arc<Endpoint> {
    fn connect(&self, _elsewhere: bool) -> Result<Box<dyn Connection>, Cause> {
        let (sender, messages) = mpsc::channel();
        let unread = Arc::<AtomicUsize>::default();
        let inbox = Inbox {
            sender,
            unread: unread.clone(),
        };
        let runtime = remote::runtime().map_err(Cause::Connect)?;
        Ok(Box::new(Session {
            remote: Remote::new(self.clone(), inbox, runtime, OnExpiry::End),
            messages,
            unread,
        }))
    }
}

struct Inbox {
    sender: Sender<Result<Vec<u8>, Fault>>,
    unread: Arc<AtomicUsize>,
}

impl Listener for Inbox {
    fn hear(&self, arrival: Arrival, (Line::Whole(bytes) | Line::Oversized(bytes)): Line) -> bool {
        self.unread.fetch_add(1, Relaxed);
        _ = self.sender.send(Ok(bytes.into()));
        (arrival.request).is_some_and(|id| !wire::replies_to(bytes, id))
    }

    fn failed(&self, _id: u64, fault: &Fault) {
        self.ended(fault);
    }

    fn ended(&self, fault: &Fault) {
        _ = self.sender.send(Err(fault.clone()));
    }

    fn is_congested(&self, _request: Option<u64>) -> bool {
        self.unread.load(Relaxed) > WINDOW
    }
}

struct Session {
    remote: Remote,
    messages: Receiver<Result<Vec<u8>, Fault>>,
    unread: Arc<AtomicUsize>,
}

impl Connection for Session {
    fn send(&mut self, message: String) {
        self.remote.send(message, None);
    }

    fn receive(&mut self, deadline: Instant) -> Result<Vec<u8>, Cause> {
        let left = deadline.saturating_duration_since(Instant::now());
        let message = self.messages.recv_timeout(left).or(Err(Cause::Timeout))??;
        self.unread.fetch_sub(1, Relaxed);
        Ok(message)
    }

    fn log(&self) -> Vec<String> {
        Vec::new()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.remote.close_and_wait();
    }
}
