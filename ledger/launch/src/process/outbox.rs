//! The lines on their way to one peer.
//!
//! The thread that reads from one peer writes to the other itself, which costs no hand-over and
//! gives the back-pressure of a plain pipe. What it has for the peer that it reads from, a helper
//! writes: that peer may be waiting for it to read.

use std::{
    collections::VecDeque,
    io::Write,
    mem,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

/// A queue of lines for one stream.
#[derive(Default)]
pub struct Outbox {
    state: Mutex<State>,
    /// Wakes the helper.
    work: Condvar,
    /// Wakes those who wait for the queue to shrink.
    room: Condvar,
}

#[derive(Default)]
struct State {
    lines: VecDeque<String>,
    /// The size of the lines that are queued or being written.
    bytes: usize,
    /// Absent while a thread is writing to it.
    sink: Option<Box<dyn Write + Send>>,
    waiting: usize,
    was_used: bool,
    is_closing: bool,
    is_closed: bool,
}

impl Outbox {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives it its stream, and starts its helper.
    pub fn attach(self: &Arc<Self>, sink: impl Write + Send + 'static) {
        self.lock().sink = Some(Box::new(sink));
        let outbox = self.clone();
        thread::spawn(move || outbox.help());
    }

    /// Queues a line for the helper to write.
    pub fn send(&self, line: String) {
        self.push(line);
        self.work.notify_one();
    }

    /// Queues a line that the caller will [`Outbox::flush`] itself.
    pub fn push(&self, mut line: String) {
        line.push('\n');
        let mut state = self.lock();
        state.bytes += line.len();
        state.was_used = true;
        state.lines.push_back(line);
    }

    /// Writes what is queued, unless another thread is doing so.
    pub fn flush(&self) {
        let mut state = self.lock();
        let Some(mut sink) = state.sink.take() else {
            return;
        };
        while let Some(line) = state.lines.pop_front() {
            drop(state);
            // A peer that has gone shows as the end of its output.
            _ = sink.write_all(line.as_bytes()).and_then(|()| sink.flush());
            state = self.lock();
            state.bytes -= line.len();
            if state.waiting > 0 {
                self.room.notify_all();
            }
        }
        if state.is_closing {
            state.is_closed = true;
            self.work.notify_one();
        } else {
            state.sink = Some(sink);
        }
    }

    /// The helper's whole life.
    fn help(&self) {
        let has_work = |s: &State| s.sink.is_some() && (s.is_closing || !s.lines.is_empty());
        loop {
            let woken = self
                .work
                .wait_while(self.lock(), |s| !s.is_closed && !has_work(s));
            if woken.unwrap_or_else(PoisonError::into_inner).is_closed {
                return;
            }
            self.flush();
        }
    }

    /// Whether a line has been queued since this was last asked.
    pub(super) fn was_used(&self) -> bool {
        mem::take(&mut self.lock().was_used)
    }

    /// How many bytes are queued or being written.
    pub fn unwritten(&self) -> usize {
        self.lock().bytes
    }

    /// Waits at most `patience` until no more than `bytes` are unwritten.
    pub fn wait_for_room(&self, bytes: usize, patience: Duration) {
        let mut state = self.lock();
        if state.bytes > bytes {
            state.waiting += 1;
            let waited = self
                .room
                .wait_timeout_while(state, patience, |s| s.bytes > bytes);
            waited.unwrap_or_else(PoisonError::into_inner).0.waiting -= 1;
        }
    }

    /// Closes the sink once what is queued has been written.
    pub fn close(&self) {
        self.lock().is_closing = true;
        self.work.notify_one();
    }
}
