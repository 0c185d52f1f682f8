//! One asker's relay, between their HTTP requests and an upstream of their own.

mod ear;
mod waiters;

use std::{
    mem,
    pin::Pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use consent_enforce::LedgerJudge;
use consent_ledger::now;
use consent_mcp::{
    protocol,
    relay::{Output, Relay},
    remote::{OnExpiry, Remote, Source, mirror},
    wire::{self, Line, Object},
};
use consent_proof::Time;
use consent_verdict::filter::Asker;
use consent_verdict::subject::Item;
use tokio::runtime::Handle;

use self::waiters::Waiters;
pub(crate) use self::{
    ear::Ear,
    waiters::{Part, Parts, Purpose, Request},
};
use crate::{
    child::Child,
    fronted::Fronted,
    lock,
    sessions::{Client, Key},
};

/// How many seconds a session that nobody uses is kept.
const LEGACY_IDLE: u64 = 3600;
const MODERN_IDLE: u64 = 300;
/// The same, until a legacy client has come back with its id. The relay may have a report to finish.
const UNCLAIMED_IDLE: u64 = 30;
const KEEP_ALIVE: u64 = 15;

pub(crate) struct Session {
    pub server: Arc<Fronted>,
    pub is_modern: bool,
    asker: Arc<Asker>,
    runtime: Handle,
    ear: Ear,
    is_closed: AtomicBool,
    inner: Mutex<Inner>,
}

struct Inner {
    relay: Relay<LedgerJudge>,
    upstream: Option<Upstream>,
    waiters: Waiters,
    used: Time,
    requests: u64,
    kept_alive: Time,
}

enum Upstream {
    Remote(Remote),
    Child(Child),
}

/// Waits until an upstream has been taken leave of.
pub(crate) type Ending = Pin<Box<dyn Future<Output = ()>>>;

impl Session {
    pub fn new(
        server: Arc<Fronted>,
        key: &Key,
        relay: Relay<LedgerJudge>,
        runtime: Handle,
    ) -> Arc<Self> {
        Arc::new_cyclic(|own| Self {
            server,
            is_modern: matches!(key.client, Client::Modern(_)),
            asker: key.asker.clone(),
            runtime,
            ear: Ear(own.clone()),
            is_closed: AtomicBool::new(false),
            inner: Mutex::new(Inner {
                relay,
                upstream: None,
                waiters: Waiters::default(),
                used: now(),
                requests: 0,
                kept_alive: now(),
            }),
        })
    }

    pub fn begin(&self) {
        self.step(Source::ASIDE, |inner, now| {
            self.server.inform(&mut inner.relay, now)
        });
    }

    /// Takes in news from the ledger.
    pub fn review(&self) {
        // News may start a local server, long after its files were hashed.
        let may_start = self.server.endpoint.is_none() && !lock(&self.inner).relay.has_started();
        let Ok(launch) = may_start.then(|| self.server.launch()).transpose() else {
            self.close();
            return;
        };
        self.step(Source::ASIDE, |inner, now| {
            if let Some(launch) = launch.filter(|_| !inner.relay.has_started()) {
                inner.relay.judge_mut().launch = launch;
            }
            self.server.inform(&mut inner.relay, now);
        });
    }

    /// Takes a message that gets no reply.
    pub fn tell(&self, message: &[u8]) {
        self.step(Source::ASIDE, |inner, now| {
            (inner.used, inner.requests) = (now, inner.requests + 1);
            inner.relay.from_client(Line::Whole(message), now);
        });
    }

    /// Takes a request or a batch, or with no message opens a legacy client's stream.
    pub fn ask(&self, message: Option<&[u8]>, request: Request) -> (u64, Parts) {
        self.step(Source::ASIDE, |inner, now| {
            (inner.used, inner.requests) = (now, inner.requests + 1);
            let (route, parts) = inner.waiters.add(request, now.plus(self.server.timeout));
            match message {
                Some(message) => inner.relay.from_route(route, message, now),
                None if self.is_closed() => _ = inner.waiters.remove(route),
                None => {}
            }
            (route, parts)
        })
    }

    /// The response of `route` has lost its reader, which only in the modern era cancels.
    pub fn disconnected(&self, route: u64) {
        self.step(Source::ASIDE, |inner, now| {
            inner.used = now;
            let waiter = inner.waiters.by_route.get(&route);
            // A legacy call stays, so that it still times out and is waited for at shutdown.
            if waiter.is_some_and(|one| self.is_modern || one.request.purpose == Purpose::Stream) {
                inner.waiters.remove(route);
                inner.relay.abandon(route);
            }
        });
    }

    pub fn tick(&self, now: Time) {
        let standing = self.server.standing.load();
        let authority = standing
            .as_ref()
            .map(|standing| standing.held().authority());
        let is_idle = self.step(Source::ASIDE, |inner, _| {
            inner.relay.tick(now);
            if now >= inner.kept_alive.plus(KEEP_ALIVE) {
                inner.kept_alive = now;
                inner.waiters.keep_alive();
            }
            for (route, why, status) in inner.waiters.overdue(now, authority, self.server.timeout) {
                let message = format!("consent: the server `{}` {why}.", self.server.name);
                inner.waiters.fail(route, &message, status);
                inner.relay.abandon(route);
            }
            let limit = match inner.requests {
                _ if self.is_modern => MODERN_IDLE,
                0 | 1 => UNCLAIMED_IDLE,
                _ => LEGACY_IDLE,
            };
            inner.waiters.by_route.is_empty() && now > inner.used.plus(limit)
        });
        if is_idle {
            self.close();
        }
    }

    pub fn has_calls(&self) -> bool {
        let inner = lock(&self.inner);
        (inner.waiters.by_route.values()).any(|waiter| waiter.request.purpose == Purpose::Call)
    }

    /// When it was last used, unless a response is open or it has yet to be used.
    pub fn idle_since(&self) -> Option<Time> {
        let inner = lock(&self.inner);
        (inner.waiters.by_route.is_empty() && inner.requests > 0).then_some(inner.used)
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    pub fn close(&self) -> Option<Ending> {
        self.end("has had this session closed")
    }

    /// Fails what is in flight, and ends the upstream. `why` completes "the server".
    fn end(&self, why: &str) -> Option<Ending> {
        self.is_closed.store(true, Relaxed);
        self.step(Source::ASIDE, |inner, now| {
            inner.relay.server_ended(why, now)
        });
        let mut inner = lock(&self.inner);
        inner.waiters = Waiters::default();
        Some(match inner.upstream.take()? {
            Upstream::Remote(remote) => {
                let farewell = remote.close();
                Box::pin(async { _ = farewell.await })
            }
            Upstream::Child(child) => {
                let exit = child.close();
                Box::pin(async { _ = exit.await })
            }
        })
    }

    /// Makes a `change`, and carries out what the relay then has to say.
    fn step<T>(&self, source: Source, change: impl FnOnce(&mut Inner, Time) -> T) -> T {
        let (inner, now) = (&mut *lock(&self.inner), now());
        let result = change(inner, now);
        self.carry_out(inner, source, now);
        result
    }

    fn carry_out(&self, inner: &mut Inner, source: Source, now: Time) {
        let deadline = now.plus(self.server.timeout);
        let (mut route, mut tool) = (None, None);
        while let Some(output) = inner.relay.next_output() {
            match output {
                Output::Route(next) => route = Some(next),
                Output::Tool(next) => tool = Some(next),
                Output::Client(line) => match route.take() {
                    Some(route) => inner.waiters.pass(route, line, deadline),
                    None if self.is_modern => {
                        inner.waiters.pass_log(line, source.request, deadline)
                    }
                    None => inner.waiters.pass_loose(line, source.request, deadline),
                },
                Output::Settled { route, reply, code } => {
                    if let Some((mut waiter, reply)) = inner.waiters.remove(route).zip(reply) {
                        let is_own = waiter.asked_as.is_some() && waiter.asked_as == source.request;
                        waiter.send(Part::Reply(
                            reply,
                            code,
                            if is_own { source.status } else { 200 },
                        ));
                    }
                    inner.used = now;
                }
                Output::Server(line) => {
                    self.send(inner, line, route.take(), mem::take(&mut tool), now)
                }
                Output::Start => self.start(inner, now),
                Output::Report(report) => self.server.report(report, &self.asker.principal),
            }
        }
    }

    fn start(&self, inner: &mut Inner, now: Time) {
        let (server, ear) = (&self.server, self.ear.clone());
        if self.is_closed() {
            return;
        }
        if let Some(endpoint) = server.endpoint.clone() {
            let remote = Remote::new(endpoint, ear, self.runtime.clone(), OnExpiry::End);
            inner.upstream = Some(Upstream::Remote(remote));
            return;
        }
        match inner.relay.judge_mut().command(&server.common.machine, now) {
            Ok((command, secrets)) => {
                let child = Child::start(server.name.to_string(), command, secrets, ear);
                inner.upstream = Some(Upstream::Child(child));
            }
            Err(why) => {
                tracing::error!("{}: it {why}", server.name);
                self.is_closed.store(true, Relaxed);
                inner.relay.server_ended("could not be started", now);
            }
        }
    }

    fn send(
        &self,
        inner: &mut Inner,
        line: String,
        route: Option<u64>,
        tool: Option<Item>,
        now: Time,
    ) {
        if let Some((route, id)) = route.zip(wire::request_id(&line)) {
            inner.waiters.note_asked(route, id);
            let waiter = inner
                .waiters
                .by_route
                .get(&route)
                .filter(|_| self.is_modern);
            // Checked only now, so that the answer says nothing of a tool that is hidden.
            let wrong = tool
                .as_ref()
                .zip(waiter)
                .and_then(|(t, w)| disagreement(t, &line, &w.request));
            if let Some(header) = wrong {
                let message = format!("Header mismatch: `{header}` does not agree with the body");
                let error = wire::error(protocol::code::HEADER_MISMATCH, &message);
                let reply = wire::reply(&id.to_string(), Err(&error));
                return inner.relay.from_server(Line::Whole(reply.as_bytes()), now);
            }
        }
        match &inner.upstream {
            Some(Upstream::Remote(remote)) => remote.send(line, tool.as_ref()),
            Some(Upstream::Child(child)) if !child.send(line) => {
                self.is_closed.store(true, Relaxed);
                inner.relay.server_ended("has stopped reading", now);
            }
            _ => {}
        }
    }
}

/// The first header that a call of `tool` should have and that `request` lacks or has otherwise.
fn disagreement(tool: &Item, line: &str, request: &Request) -> Option<String> {
    let params = Object::parse(line, &[]).and_then(|message| message.object("params", &[]));
    let wrong = mirror::arguments(tool, &params.ok()?)
        .into_iter()
        .find(|argument| {
            let mut given = request
                .arguments
                .iter()
                .filter(|(name, _)| *name == argument.header);
            !argument.agrees_with(given.next().map(|(_, value)| value.as_str()))
                || given.next().is_some()
        });
    wrong.map(|argument| argument.header)
}
