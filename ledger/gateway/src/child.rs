//! A local server's process, for one session.

use std::{
    io::Write as _,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::Duration,
};

use consent_launch::process::{Pipes, Process, Stderr};
use consent_mcp::{
    remote::{Listener as _, Source},
    wire::{Lines, MAX_MESSAGE_BYTES},
};
use consent_proof::text::visible;
use consent_verdict::subject::launch::Scrubber;
use tokio::sync::oneshot;

use crate::session::Ear;

const POLL: Duration = Duration::from_millis(250);
/// How long it has to exit once its input is closed.
const GRACE: Duration = Duration::from_secs(2);
const MAX_UNWRITTEN_BYTES: usize = 2 * MAX_MESSAGE_BYTES;

/// Dropping it ends the process and its descendants.
pub(crate) struct Child {
    input: Sender<String>,
    unwritten: Arc<AtomicUsize>,
    _wanted: Sender<()>,
    gone: oneshot::Receiver<()>,
}

impl Child {
    /// Starts `command` in the background. `ear` hears its messages, and of its end.
    pub fn start(name: String, command: Command, secrets: Scrubber, ear: Ear) -> Self {
        let ((input, lines), (wanted, unwanted)) = (mpsc::channel(), mpsc::channel());
        let (running, gone) = oneshot::channel::<()>();
        let unwritten = Arc::<AtomicUsize>::default();
        let count = unwritten.clone();
        thread::spawn(move || {
            let _running = running;
            match Process::spawn(command) {
                Ok((
                    process,
                    Pipes {
                        mut input,
                        output,
                        errors,
                    },
                )) => {
                    let _log = Stderr::drain(errors, move |line| {
                        tracing::info!("{name}: {}", visible(&secrets.text(line)));
                        String::new()
                    });
                    thread::spawn(move || {
                        lines.iter().try_for_each(|line: String| {
                            count.fetch_sub(line.len(), Relaxed);
                            input.write_all((line + "\n").as_bytes())
                        })
                    });
                    supervise(process, Lines::new(output), &unwanted, &ear);
                }
                Err(cause) => {
                    tracing::error!("{name}: it could not be started: {cause}");
                    ear.gone("could not be started");
                }
            }
        });
        Self {
            input,
            unwritten,
            _wanted: wanted,
            gone,
        }
    }

    /// Queues a message, unless the server has long stopped reading.
    pub fn send(&self, line: String) -> bool {
        let has_room = self.unwritten.fetch_add(line.len(), Relaxed) < MAX_UNWRITTEN_BYTES;
        has_room && self.input.send(line).is_ok()
    }

    /// Ends it, and returns what waits for that.
    pub fn close(self) -> oneshot::Receiver<()> {
        self.gone
    }
}

fn supervise(
    mut process: Process,
    mut lines: Lines<std::process::ChildStdout>,
    unwanted: &Receiver<()>,
    ear: &Ear,
) {
    let has_spoken = Arc::new(AtomicBool::new(false));
    let (spoke, own) = (has_spoken.clone(), ear.clone());
    thread::spawn(move || {
        while let Some(line) = lines.read() {
            own.hear(Source::ASIDE, line);
            spoke.store(true, Relaxed);
            while own.is_congested(None) {
                thread::sleep(Duration::from_millis(5));
            }
        }
        own.gone("has exited");
    });
    while unwanted.recv_timeout(POLL) == Err(mpsc::RecvTimeoutError::Timeout) {
        if has_spoken.swap(false, Relaxed) {
            process.track_descendants();
        }
        if process.wait(Duration::ZERO).is_some() {
            // Its children may keep its output open, and its last messages may be on their way.
            thread::sleep(POLL);
            return ear.gone("has exited");
        }
    }
    process.track_descendants();
    process.wait(GRACE);
}
