//! Driving a [`Relay`] between our own standard streams and a child process.

mod remote;

use std::{
    io::{self, Write},
    process::{Command, ExitStatus},
    sync::{
        Arc, Mutex, Once, OnceLock, PoisonError,
        mpsc::{self, Receiver, Sender, SyncSender},
    },
    thread,
    time::{Duration, Instant, SystemTime},
};

use consent_launch::process::{Child, Outbox, Watcher};
use consent_proof::Time;
use consent_verdict::subject::launch::Scrubber;

use crate::{
    relay::{Judge, Output, Relay, Report},
    remote::Remote,
    wire::{Line, Lines, MAX_MESSAGE_BYTES},
};

const TICK: Duration = Duration::from_millis(250);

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
    client: Arc<Outbox>,
    /// The input of the present server.
    server: Mutex<Arc<Outbox>>,
    /// Stands in for `server`.
    remote: OnceLock<Remote>,
    events: Sender<Event>,
    report: OnceLock<OnReport<J>>,
    reading: Once,
}

/// What [`Pump::run`] waits for.
pub struct Events(Receiver<Event>);

enum Event {
    Start,
    ClientLeft,
    ServerLeft(Option<ExitStatus>),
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
    /// A pump that writes to our standard output, and reads nothing yet.
    pub fn new(relay: Relay<J>) -> (Arc<Self>, Events) {
        let (events, receiver) = mpsc::channel();
        let pump = Arc::new(Self {
            relay: Mutex::new(relay),
            client: Arc::default(),
            server: Mutex::default(),
            remote: OnceLock::new(),
            events,
            report: OnceLock::new(),
            reading: Once::new(),
        });
        pump.client.attach(io::stdout());
        // What a relay made of having no judge yet is nobody's to report.
        pump.update(|_, _| ());
        (pump, Events(receiver))
    }

    /// `report` is called before the messages that follow the report are sent, so it must be quick.
    pub fn on_report(&self, report: impl Fn(Report, &J) + Send + Sync + 'static) {
        self.report.get_or_init(|| Box::new(report));
    }

    /// Answers the client for `time`, while there is no server to start. False once it has left.
    pub fn wait(self: &Arc<Self>, Events(events): &Events, time: Duration) -> bool {
        self.read_client();
        let is_there = events.recv_timeout(time).is_err();
        if !is_there {
            self.finish("was not started");
        }
        is_there
    }

    /// Gives the relay and the time to `change`, and carries out what follows. It never waits for
    /// either peer.
    pub fn update<T>(&self, change: impl FnOnce(&mut Relay<J>, Time) -> T) -> T {
        self.step(None, change)
    }

    /// Has the next server that is permitted replace the one that runs, after `change`.
    pub fn replace_server(&self, change: impl FnOnce(&mut Relay<J>, Time)) {
        self.update(|relay, now| {
            *self.server.lock().unwrap_or_else(PoisonError::into_inner) = Arc::default();
            relay.forget_server();
            change(relay, now);
        });
    }

    fn server(&self) -> Arc<Outbox> {
        Arc::clone(&self.server.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Relays until either side ends, and leaves no process behind. `start` gives a local server's
    /// command and its secrets; an error completes the sentence "the server".
    pub fn run(
        self: &Arc<Self>,
        events: Events,
        start: impl Fn() -> Result<(Command, Scrubber), String>,
    ) -> Ending {
        if let Some(remote) = self.remote.get() {
            return self.run_remote(events, remote);
        }
        let Events(events) = events;
        // Starting the server is the slow part, so it goes ahead of everything else.
        let mut server = None;
        if !self.reading.is_completed() && events.try_recv().is_ok() {
            server = self.start(&start);
        }
        self.read_client();
        let ending = loop {
            match events.recv_timeout(TICK) {
                Ok(Event::Start) => {
                    // The one that is replaced may hold a port or a lock.
                    if let Some(mut replaced) = server.take() {
                        replaced.close(GRACE);
                    }
                    server = self.start(&start);
                }
                Ok(Event::ClientLeft) => break Ending::ClientLeft,
                Ok(Event::ServerLeft(status)) => break Ending::ServerLeft(status),
                // The reader cannot see the end while it waits for a server that is stuck.
                Err(_) if consent_platform::input_has_ended() => break Ending::ClientLeft,
                Err(_) => self.update(|relay, now| relay.tick(now)),
            }
        };
        let ended = Instant::now();
        if let Ending::ClientLeft = ending {
            while self.update(|relay, _| relay.is_busy()) && ended.elapsed() < LAST_REQUESTS {
                thread::sleep(Duration::from_millis(2));
            }
        }
        let Some(mut server) = server else {
            self.finish("was not started");
            return Ending::NotStarted;
        };
        server.close(GRACE.saturating_sub(ended.elapsed()));
        self.finish("has exited");
        // This waits for the end of its log, which usually says why it has gone.
        server.log();
        ending
    }

    /// Fails what the server left unanswered. `why` completes "the server".
    fn finish(&self, why: &str) {
        self.update(|relay, now| relay.server_ended(why, now));
        self.client.wait_for_room(0, LAST_MESSAGES);
    }

    fn start(
        self: &Arc<Self>,
        start: impl Fn() -> Result<(Command, Scrubber), String>,
    ) -> Option<Child> {
        let started = start().and_then(|(command, secrets)| {
            let watcher = ServerWatcher {
                pump: self.clone(),
                input: self.server(),
                log: OnceLock::new(),
            };
            Child::start(command, secrets, watcher.input.clone(), watcher)
                .map_err(|why| format!("could not be started: {why}"))
        });
        if let Err(why) = &started {
            self.update(|relay, now| relay.server_ended(why, now));
        }
        started.ok()
    }

    fn read_client(self: &Arc<Self>) {
        let pump = self.clone();
        let read = move || {
            let mut lines = Lines::new(io::stdin());
            while let Some(line) = lines.read() {
                pump.carry(Side::Client, line, &pump.server());
            }
            _ = pump.events.send(Event::ClientLeft);
        };
        self.reading.call_once(|| _ = thread::spawn(read));
    }

    /// Whether `input` is that of the present server, and not of one that was replaced.
    fn is_present(&self, input: &Arc<Outbox>) -> bool {
        Arc::ptr_eq(input, &self.server())
    }

    /// Relays one line, and waits while either peer is far behind.
    fn carry(&self, from: Side, line: Line, server: &Arc<Outbox>) {
        let (onward, back) = match from {
            Side::Client => (server, &self.client),
            Side::Server => (&self.client, server),
        };
        self.step(Some(from), |relay, now| match from {
            Side::Client => relay.from_client(line, now),
            Side::Server if self.is_present(server) => relay.from_server(line, now),
            Side::Server => {}
        });
        if from == Side::Client && !self.is_present(server) {
            self.server().flush();
        }
        onward.flush();
        onward.wait_for_room(WINDOW_BYTES, Duration::MAX);
        back.wait_for_room(BACKLOG_BYTES, Duration::MAX);
    }

    /// The reader of `from` flushes onward itself.
    fn step<T>(&self, from: Option<Side>, change: impl FnOnce(&mut Relay<J>, Time) -> T) -> T {
        let mut relay = self.relay.lock().unwrap_or_else(PoisonError::into_inner);
        let result = change(&mut relay, SystemTime::now().into());
        let (mut tool, server) = (None, self.server());
        while let Some(output) = relay.next_output() {
            let (outbox, line, writer) = match output {
                Output::Client(line) => (&self.client, line, Side::Server),
                Output::Server(line) => match self.remote.get() {
                    Some(remote) => {
                        remote.send(line, tool.take().as_ref());
                        continue;
                    }
                    None => (&server, line, Side::Client),
                },
                Output::Tool(next) => {
                    tool = Some(next);
                    continue;
                }
                Output::Route(_) | Output::Call { .. } | Output::Settled { .. } => continue,
                Output::Start => {
                    _ = self.events.send(Event::Start);
                    continue;
                }
                Output::Report(report) => {
                    if let Some(take) = self.report.get() {
                        take(report, relay.judge());
                    }
                    continue;
                }
            };
            if from == Some(writer) {
                outbox.push(line);
            } else {
                outbox.send(line);
            }
        }
        result
    }
}

struct ServerWatcher<J> {
    pump: Arc<Pump<J>>,
    input: Arc<Outbox>,
    /// Feeds the thread that copies the server's log to ours, once there is a log.
    log: OnceLock<SyncSender<String>>,
}

impl<J: Judge + Send + 'static> Watcher for ServerWatcher<J> {
    fn line(&self, line: Line) {
        self.pump.carry(Side::Server, line, &self.input);
    }

    /// A client that does not read our log loses lines, and holds up nothing.
    fn log(&self, line: &str) {
        let log = self.log.get_or_init(|| {
            let (log, unwritten) = mpsc::sync_channel::<String>(LOG_LINES);
            thread::spawn(move || {
                for line in unwritten {
                    _ = io::stderr().write_all(line.as_bytes());
                }
            });
            log
        });
        _ = log.try_send(format!("{line}\n"));
    }

    fn ended(&self, status: Option<ExitStatus>) {
        if self.pump.is_present(&self.input) {
            _ = self.pump.events.send(Event::ServerLeft(status));
        }
    }
}
