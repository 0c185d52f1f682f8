//! The one driver of a server's process.
//!
//! Three threads carry its input, its output and its log, so that a full pipe holds up no other.
//! A fourth, the supervisor, owns the process. It waits for the first of three things: the output
//! ends, the process exits, or the owner closes the [`Child`]. Each can come without the others,
//! as a descendant may keep the output open and a server may close it and run on. Whichever it
//! was, the watcher gets the last messages and then the end, and the whole tree is ended.

use std::{
    io,
    process::{self, ChildStdout, Command, ExitStatus, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, Receiver, Sender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use consent_platform::Tree;
use consent_verdict::subject::launch::Scrubber;

use super::{
    lines::{Line, Lines},
    outbox::Outbox,
    stderr::Stderr,
};

/// How often a silent server is checked for having exited.
const POLL: Duration = Duration::from_millis(200);
/// The longest between two looks for the descendants of a server that is in use.
const LONGEST_BLINDNESS: Duration = Duration::from_secs(2);
/// How far apart a server's exit and the end of its output may be.
const LAST_MESSAGES: Duration = Duration::from_millis(400);
/// How long a server has to exit by itself, if its owner has not said.
const GRACE: Duration = Duration::from_secs(2);
/// How long a process has between being asked to end and being killed.
const TERMINATION: Duration = Duration::from_secs(1);

/// Takes what a [`Child`] writes.
pub trait Watcher: Send + Sync + 'static {
    /// Takes a line of its output. The server is held up for as long as this waits.
    fn line(&self, line: Line);

    /// A line has passed the limit. It comes as [`Line::Oversized`] if it ever ends.
    fn overflowed(&self) {}

    /// Takes a line of its log, without secrets. This must not wait.
    fn log(&self, _line: &str) {}

    /// It has exited, or with no status has only closed its output. This comes once.
    fn ended(&self, status: Option<ExitStatus>);
}

/// A running server. Dropping it ends the server and its descendants in the background, and so
/// does the death of this process.
pub struct Child {
    input: Arc<Outbox>,
    log: Stderr,
    events: Sender<Event>,
    supervisor: Option<JoinHandle<()>>,
}

enum Event {
    OutputEnded,
    Close { grace: Duration },
}

impl Child {
    /// Starts `command`, whose input is what `input` holds now and later.
    pub fn start(
        mut command: Command,
        secrets: Scrubber,
        input: Arc<Outbox>,
        watcher: impl Watcher,
    ) -> io::Result<Self> {
        command.stdin(Stdio::piped());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = Process::spawn(&mut command)?;
        let root = &mut process.root;
        let pipes = (root.stdin.take(), root.stdout.take(), root.stderr.take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        input.attach(stdin);

        let watcher = Arc::new(watcher);
        let (events, received) = mpsc::channel();
        let has_spoken = Arc::new(AtomicBool::new(false));
        let (reader, ended, spoke) = (watcher.clone(), events.clone(), has_spoken.clone());
        thread::spawn(move || {
            read(stdout, &*reader, &spoke);
            _ = ended.send(Event::OutputEnded);
        });
        let logger = watcher.clone();
        let log = Stderr::drain(stderr, secrets, move |line| logger.log(line));
        let supervisor = Supervisor {
            process,
            input: input.clone(),
            events: received,
            has_spoken,
        };
        Ok(Self {
            input,
            log,
            events,
            supervisor: Some(thread::spawn(move || supervisor.run(&*watcher))),
        })
    }

    /// The lines on their way to it.
    pub fn input(&self) -> &Outbox {
        &self.input
    }

    /// The last lines of its log, fit for a terminal.
    pub fn log(&self) -> Vec<String> {
        self.log.tail()
    }

    /// Closes its input, gives it `grace` to exit, and returns once it has been ended.
    pub fn close(&mut self, grace: Duration) {
        _ = self.events.send(Event::Close { grace });
        if let Some(supervisor) = self.supervisor.take() {
            _ = supervisor.join();
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        _ = self.events.send(Event::Close { grace: GRACE });
    }
}

fn read(output: ChildStdout, watcher: &impl Watcher, has_spoken: &AtomicBool) {
    let mut lines = Lines::new(output);
    while let Some(line) = lines.read_noting_overflow(|| watcher.overflowed()) {
        has_spoken.store(true, Relaxed);
        watcher.line(line);
    }
}

struct Supervisor {
    process: Process,
    input: Arc<Outbox>,
    events: Receiver<Event>,
    has_spoken: Arc<AtomicBool>,
}

impl Supervisor {
    fn run(mut self, watcher: &impl Watcher) {
        let event = self.wait_for_end();
        self.process.tree.track();
        self.input.close();
        let status = match event {
            Some(Event::OutputEnded) => return watcher.ended(self.process.wait(LAST_MESSAGES)),
            Some(Event::Close { grace }) => self.process.wait(grace),
            None => self.process.wait(Duration::ZERO),
        };
        // Ending the tree closes the output, if a descendant has kept it open.
        drop(self.process);
        while let Ok(Event::Close { .. }) = self.events.recv_timeout(LAST_MESSAGES) {}
        watcher.ended(status);
    }

    /// The event that ends the run, or none if the process has exited.
    fn wait_for_end(&mut self) -> Option<Event> {
        let mut next_look = Instant::now();
        loop {
            if let Ok(event) = self.events.recv_timeout(POLL) {
                return Some(event);
            }
            if self.process.wait(Duration::ZERO).is_some() {
                return None;
            }
            let now = Instant::now();
            if now >= next_look && (self.has_spoken.swap(false, Relaxed) | self.input.was_used()) {
                // Descendants that leave the process group must be known to be ended with it.
                self.process.tree.track();
                // Looking reads every process's entry, which is slow where there are thousands.
                next_look = now + (now.elapsed() * 100).min(LONGEST_BLINDNESS);
            }
        }
    }
}

/// A process that is ended, with its descendants, when this is dropped.
pub(crate) struct Process {
    root: process::Child,
    tree: Tree,
}

impl Process {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let (tree, root) = Tree::spawn(command)?;
        Ok(Self { root, tree })
    }

    pub fn wait(&mut self, patience: Duration) -> Option<ExitStatus> {
        let start = Instant::now();
        loop {
            let status = self.root.try_wait().ok().flatten();
            if status.is_some() || start.elapsed() >= patience {
                return status;
            }
            thread::sleep((start.elapsed() / 8).clamp(Duration::from_micros(200), POLL / 10));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.tree.end();
        if self.wait(TERMINATION).is_none() {
            _ = self.root.kill();
            _ = self.root.wait();
        }
    }
}
