//! Driving a [`Relay`] between our own standard streams and a child process.

mod outbox;
mod remote;

use std::{
    io::{self, Read, Write},
    process::{Command, ExitStatus},
    sync::{
        Arc, Mutex, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::{Duration, Instant, SystemTime},
};

use consent_launch::process::{Process, Stderr};
use consent_proof::Time;
use consent_verdict::subject::launch::Scrubber;

use self::outbox::Outbox;
use crate::{
    relay::{Judge, Output, Relay, Report},
    remote::Remote,
    wire::{Lines, MAX_MESSAGE_BYTES},
};

const TICK: Duration = Duration::from_millis(250);

/// The longest between two looks for the descendants of a server that is in use.
const LONGEST_BLINDNESS: Duration = Duration::from_secs(2);

/// How long requests that wait for a list have to reach the server, once the client has ended.
const LAST_REQUESTS: Duration = Duration::from_millis(1600);
/// How long after the client's end the server is told to terminate.
const GRACE: Duration = Duration::from_millis(2000);
/// How long the last messages of a server that has exited have to reach the client.
const LAST_MESSAGES: Duration = Duration::from_millis(400);

/// How much may be queued for a peer before the other peer has to wait.
const WINDOW_BYTES: usize = 1 << 20;
/// How much may be queued for a peer before its own messages wait. It is not reading.
const BACKLOG_BYTES: usize = 2 * MAX_MESSAGE_BYTES + WINDOW_BYTES;
/// How many lines of the server's log wait for a reader, before more are dropped.
const LOG_LINES: usize = 256;

type OnReport<J> = Box<dyn Fn(Report, &J) + Send + Sync>;

/// A relay, shared by the threads that feed it.
pub struct Pump<J> {
    relay: Mutex<Relay<J>>,
    client: Outbox,
    server: Outbox,
    /// Stands in for `server`.
    remote: OnceLock<Remote>,
    events: Sender<Event>,
    report: OnReport<J>,
    /// Whether either side has spoken since the server's descendants were last looked for.
    is_active: AtomicBool,
}

/// What [`Pump::run`] waits for.
pub struct Events(Receiver<Event>);

enum Event {
    Start,
    Ended(Side),
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Client,
    Server,
}

/// How a run ended.
#[derive(Clone, Copy, Debug)]
pub enum Ending {
    /// The client closed our input.
    ClientLeft,
    /// The client closed our input, and the server had not been started.
    NotStarted,
    /// The server exited, or closed its output.
    ServerLeft(Option<ExitStatus>),
}

impl<J: Judge + Send + 'static> Pump<J> {
    /// `report` is called before the messages that follow the report are sent, so it must be quick.
    pub fn new(
        relay: Relay<J>,
        report: impl Fn(Report, &J) + Send + Sync + 'static,
    ) -> (Arc<Self>, Events) {
        let (events, receiver) = mpsc::channel();
        let pump = Arc::new(Self {
            relay: Mutex::new(relay),
            client: Outbox::default(),
            server: Outbox::default(),
            remote: OnceLock::new(),
            events,
            report: Box::new(report),
            is_active: AtomicBool::new(false),
        });
        pump.client.attach(io::stdout());
        (pump, Events(receiver))
    }

    /// Gives the relay and the time to `change`, and carries out what follows. It never waits for
    /// either peer.
    pub fn update<T>(&self, change: impl FnOnce(&mut Relay<J>, Time) -> T) -> T {
        self.step(None, change)
    }

    /// Relays until either side ends, and leaves no process behind. `start` gives the server's
    /// command and its secrets; an error completes the sentence "the server".
    pub fn run(
        self: &Arc<Self>,
        Events(events): Events,
        start: impl Fn() -> Result<(Command, Scrubber), String>,
    ) -> Ending {
        // Starting the server is the slow part, so it goes ahead of everything else.
        self.update(|_, _| ());
        let mut server = events.try_recv().ok().and_then(|_| self.start(&start));
        self.spawn(|pump| pump.read(Side::Client, io::stdin()));
        self.spawn(|pump| pump.client.help());
        self.spawn(|pump| pump.server.help());
        let (mut output_has_ended, mut next_look) = (false, Instant::now());
        loop {
            match events.recv_timeout(TICK) {
                Ok(Event::Start) => server = self.start(&start),
                Ok(Event::Ended(Side::Client)) => break,
                Ok(Event::Ended(Side::Server)) => output_has_ended = true,
                // The reader cannot see the end while it waits for a server that is stuck.
                Err(_) if consent_platform::input_has_ended() => break,
                Err(_) => self.update(Relay::tick),
            }
            let Some((process, log)) = &mut server else {
                continue;
            };
            let now = Instant::now();
            if now >= next_look && self.is_active.swap(false, Relaxed) {
                process.track_descendants();
                // Looking reads every process's entry, which is slow where there are thousands.
                next_look = now + (now.elapsed() * 100).min(LONGEST_BLINDNESS);
            }
            if output_has_ended || process.wait(Duration::ZERO).is_some() {
                let status = process.wait(LAST_MESSAGES);
                self.finish(&events, output_has_ended, log);
                return Ending::ServerLeft(status);
            }
        }
        let ended = Instant::now();
        while self.update(|relay, _| relay.is_busy()) && ended.elapsed() < LAST_REQUESTS {
            thread::sleep(Duration::from_millis(2));
        }
        let Some((mut process, log)) = server else {
            self.update(|relay, now| relay.server_ended("was not started", now));
            self.client.wait_for_room(0, LAST_MESSAGES);
            return Ending::NotStarted;
        };
        process.track_descendants();
        self.server.close();
        process.wait(GRACE.saturating_sub(ended.elapsed()));
        drop(process);
        self.finish(&events, false, &log);
        Ending::ClientLeft
    }

    /// Passes on the last that the server said, and fails what it left unanswered.
    fn finish(&self, events: &Receiver<Event>, output_has_ended: bool, log: &Stderr) {
        let mut events = std::iter::from_fn(|| events.recv_timeout(LAST_MESSAGES).ok());
        _ = output_has_ended || events.any(|event| matches!(event, Event::Ended(Side::Server)));
        self.update(|relay, now| relay.server_ended("has exited", now));
        self.client.wait_for_room(0, LAST_MESSAGES);
        log.tail();
    }

    fn start(
        self: &Arc<Self>,
        start: impl Fn() -> Result<(Command, Scrubber), String>,
    ) -> Option<(Process, Stderr)> {
        let started = start().and_then(|(command, secrets)| {
            let spawned = Process::spawn(command);
            Ok((
                spawned.map_err(|why| format!("could not be started: {why}"))?,
                secrets,
            ))
        });
        let ((process, pipes), secrets) = started
            .map_err(|why| self.update(|relay, now| relay.server_ended(&why, now)))
            .ok()?;
        self.server.attach(pipes.input);
        self.spawn(|pump| pump.read(Side::Server, pipes.output));
        Some((process, pass_on_log(pipes.errors, secrets)))
    }

    fn spawn(self: &Arc<Self>, work: impl FnOnce(&Self) + Send + 'static) {
        let pump = Arc::clone(self);
        thread::spawn(move || work(&pump));
    }

    fn read(&self, from: Side, input: impl Read) {
        let (onward, back) = match from {
            Side::Client => (&self.server, &self.client),
            Side::Server => (&self.client, &self.server),
        };
        let mut lines = Lines::new(input);
        while let Some(line) = lines.read() {
            self.step(Some(from), |relay, now| match from {
                Side::Client => relay.from_client(line, now),
                Side::Server => relay.from_server(line, now),
            });
            onward.flush();
            self.is_active.store(true, Relaxed);
            onward.wait_for_room(WINDOW_BYTES, Duration::MAX);
            back.wait_for_room(BACKLOG_BYTES, Duration::MAX);
        }
        _ = self.events.send(Event::Ended(from));
    }

    /// The reader of `from` flushes onward itself.
    fn step<T>(&self, from: Option<Side>, change: impl FnOnce(&mut Relay<J>, Time) -> T) -> T {
        let mut relay = self.relay.lock().unwrap_or_else(PoisonError::into_inner);
        let result = change(&mut relay, SystemTime::now().into());
        let mut tool = None;
        while let Some(output) = relay.next_output() {
            let (outbox, line, writer) = match output {
                Output::Client(line) => (&self.client, line, Side::Server),
                Output::Server(line) => match self.remote.get() {
                    Some(remote) => {
                        remote.send(line, tool.take().as_ref());
                        continue;
                    }
                    None => (&self.server, line, Side::Client),
                },
                Output::Tool(next) => {
                    tool = Some(next);
                    continue;
                }
                Output::Route(_) | Output::Settled { .. } => continue,
                Output::Start => {
                    _ = self.events.send(Event::Start);
                    continue;
                }
                Output::Report(report) => {
                    (self.report)(report, relay.judge());
                    continue;
                }
            };
            outbox.push(line);
            if from != Some(writer) {
                outbox.wake_helper();
            }
        }
        result
    }
}

/// Copies the server's log to ours, without its secrets. A client that does not read ours loses
/// lines, and holds up nothing.
fn pass_on_log(log: impl Read + Send + 'static, secrets: Scrubber) -> Stderr {
    let (lines, unwritten) = mpsc::sync_channel::<String>(LOG_LINES);
    let writer = move || (unwritten.iter()).try_for_each(|l| io::stderr().write_all(l.as_bytes()));
    let mut writer = Some(writer);
    Stderr::drain(log, move |line| {
        let line = secrets.text(line).into_owned();
        writer.take().map(thread::spawn);
        _ = lines.try_send(format!("{line}\n"));
        line
    })
}
