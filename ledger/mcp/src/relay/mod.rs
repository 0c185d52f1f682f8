//! What stands between one client and one server, and lets only what is approved through.
//!
//! The relay does no I/O and reads no clock. Its driver hands it each message with the time, calls
//! [`Relay::review`] when the [`Judge`] has news and [`Relay::tick`] a few times a second, and
//! after each of these carries out every [`Relay::next_output`].
//!
//! It checks the very bytes that the client will get, and never a copy fetched on the side, as a
//! server could show the two different things. What it has checked it keeps in `seen`, and the judge
//! rules on that: permit these items, refuse the server, or unsure while the ledger is away.
//!
//! A request from the client is decided in this order (`client`, then `gate`):
//!
//! 1. It must read as one message to every parser, in a revision that we know.
//! 2. The server must be running and not refused. With no verdict, the request waits for 3 s.
//! 3. Its method must be one that we know, or one that the approval grants.
//! 4. An item that it names must be in a list of the last minute. If there is no such list the
//!    relay asks for one itself, and the request waits and then starts again from 1.
//! 5. That item must be as approved, in scope, and allowed by the policy. One that is not gets the
//!    same error as one that does not exist.
//!
//! It then goes to the server under an id of the relay's own, with a note of how its reply must be
//! checked. From the server (`server`), only a reply to such an id passes, and only once. An
//! opening, a page of a list or a pinned resource is added to `seen`, judged again, and rebuilt
//! from its approved parts (`opening`, `lists`, `resources`). A tool's result cannot be pinned, and
//! passes unless the server has been refused meanwhile.
//!
//! A refusal fails what is in flight, and lasts until a reviewer decides something. Each drift,
//! refusal and load is reported once (`drift`). A guard's relay stands in for a blocked server
//! (`notice`), and hands its client over when the block ends (`catch_up`).
//!
//! `call`, `peers`, `pending`, `recent`, `report` and `walk` hold the state that these steps share.

mod call;
mod catch_up;
mod client;
mod drift;
mod exchange;
mod gate;
mod items;
mod lists;
mod notice;
mod opening;
mod peers;
mod pending;
mod progress;
mod recent;
mod report;
mod resources;
mod routes;
mod ruling;
mod server;
mod subscriptions;
mod tasks;
mod templates;
#[cfg(test)]
mod tests;
mod walk;

use std::{
    collections::{BTreeSet, VecDeque},
    ops::{Deref, DerefMut},
};

use consent_proof::Time;
use consent_verdict::subject::{Item, Kind, Observation, launch::Scrubber};

pub use self::{
    notice::NOTICE_TOOL,
    recent::OwnTasks,
    report::Report,
    ruling::{Decision, Drift, Judge, Permit, Ruling},
    templates::templates_behind,
};
use self::{
    notice::StandIn,
    peers::Peers,
    pending::{Exchanges, Waiting},
    recent::Recent,
    report::Reporting,
    walk::Lists,
};
use crate::wire::{self, Object};

/// The relay's own error codes, outside the range that JSON-RPC reserves.
pub mod code {
    /// The server, or what it asked for, is not approved.
    pub const REFUSED: i64 = -31403;
    /// The server is gone, or sent something that cannot be passed on.
    pub const UPSTREAM: i64 = -31502;
    /// There is no verdict, or no room for the request.
    pub const UNAVAILABLE: i64 = -31503;
}

/// Something that the driver must do.
#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    /// Start the server, or connect to it. This comes once, before any [`Output::Server`].
    Start,
    /// Send this one-line message to the client.
    Client(String),
    /// Send this one-line message to the server.
    Server(String),
    /// Pass this on to the ledger, without making the relay wait.
    Report(Report),
    /// The next message, to either side, belongs to this route: see [`Relay::from_route`].
    Route(u64),
    /// The next message to the server calls this tool, which wants arguments mirrored in headers.
    Tool(Item),
    /// A gateway's caller has called a tool. This is for its own log.
    Call {
        /// The tool, if the server lists one of that name.
        tool: Option<String>,
        /// Whether the call goes to the server.
        is_passed: bool,
    },
    /// A route's request or batch is over.
    Settled {
        /// The route.
        route: u64,
        /// The one-line reply for the client, unless it was cancelled.
        reply: Option<String>,
        /// The code of the reply's error.
        code: Option<i64>,
    },
}

/// The state of one client's connection to one server.
///
/// Its owner knows the judge's type. All else is written for any judge, and so compiled once.
pub struct Relay<J: ?Sized = dyn Judge> {
    name: String,
    secrets: Scrubber,
    /// Those of the secrets that results lose too.
    credentials: Scrubber,
    /// Whether the client is one of many who use the server under another's credential.
    is_shared: bool,
    /// Whether it is the HTTP client on behalf of one that speaks stdio.
    mirrors_arguments: bool,
    now: Time,
    out: VecDeque<Output>,
    upstream: Upstream,
    ruling: Ruling,
    /// The latest permit, which still governs what is in flight while the ledger is away.
    permit: Option<Permit>,
    /// What the server says of itself, the pages that were read, and each latest complete list.
    seen: Observation,
    peers: Peers,
    lists: Lists,
    /// The tools that have passed the gate since the last change to the ruling or the lists.
    callable: BTreeSet<String>,
    exchanges: Exchanges,
    waiting: VecDeque<Waiting>,
    tasks: OwnTasks,

    /// The route of the message that is being read.
    route: Option<u64>,
    /// The resources that results have linked to.
    links: Recent<()>,
    reporting: Reporting,
    stand_in: Option<StandIn>,
    judge: J,
}

#[derive(PartialEq)]
enum Upstream {
    NotStarted,
    Running,
    /// With the error that every request now gets.
    Gone(String),
}

impl<J: Judge + 'static> Deref for Relay<J> {
    type Target = Relay;

    fn deref(&self) -> &Relay {
        self
    }
}

impl<J: Judge + 'static> DerefMut for Relay<J> {
    fn deref_mut(&mut self) -> &mut Relay {
        self
    }
}

impl<J: Judge + 'static> Relay<J> {
    /// A relay for the server `name`. It removes `secrets` from all that it reports.
    pub fn new(name: &str, judge: J, secrets: Scrubber, now: Time) -> Self {
        let mut relay = Self {
            judge,
            name: name.into(),
            credentials: secrets.for_results(),
            secrets,
            is_shared: false,
            mirrors_arguments: false,
            now,
            out: VecDeque::new(),
            upstream: Upstream::NotStarted,
            ruling: Ruling::unsure(),
            permit: None,
            seen: Observation::default(),
            peers: Peers::default(),
            lists: Lists::default(),
            callable: BTreeSet::new(),
            exchanges: Exchanges::default(),
            waiting: VecDeque::new(),
            tasks: OwnTasks::default(),

            route: None,
            links: Recent::default(),
            reporting: Reporting::default(),
            stand_in: None,
        };
        relay.review(now);
        relay
    }

    /// The judge.
    pub fn judge(&self) -> &J {
        &self.judge
    }

    /// The judge, to be given news before a [`Relay::review`].
    pub fn judge_mut(&mut self) -> &mut J {
        self.callable.clear();
        &mut self.judge
    }
}

impl Relay {
    /// What the driver must do next.
    pub fn next_output(&mut self) -> Option<Output> {
        self.out.pop_front()
    }

    /// Whether [`Output::Start`] has been given.
    pub fn has_started(&self) -> bool {
        self.upstream != Upstream::NotStarted
    }

    /// Whether the server has answered a handshake.
    pub fn has_opened(&self) -> bool {
        self.peers.capabilities.is_some()
    }

    /// Replaces the secrets to remove, as when an approval names more of them.
    pub fn set_secrets(&mut self, secrets: Scrubber) {
        self.credentials = secrets.for_results();
        self.secrets = secrets;
    }

    /// Serves one of many callers whom the server takes for one user. Even in report-only mode,
    /// they get none of its secrets, and only the tasks in `own`, to which theirs are added.
    pub fn share(&mut self, own: OwnTasks) {
        (self.tasks, self.is_shared) = (own, true);
    }

    /// Leaves out of modern lists the tools whose arguments cannot be mirrored in headers, as an
    /// HTTP client must. A client on stdio does not know to.
    pub fn mirror_arguments(&mut self) {
        self.mirrors_arguments = true;
    }

    /// Whether it has more to send to the server: a request that waits, or lists for a report.
    pub fn is_busy(&self) -> bool {
        !self.waiting.is_empty() || self.reporting.is_surveying()
    }

    /// Asks the judge again.
    pub fn review(&mut self, now: Time) {
        self.now = now;
        let mut ruling = self.judge.judge(&self.seen, now);
        if ruling.epoch != self.ruling.epoch && ruling.decision != Decision::Unsure {
            self.reporting.begin_epoch();
            if ruling.drift.is_some() {
                // The lists are as old as the refusal, and the server may have moved on since.
                self.forget_lists();
                ruling = self.judge.judge(&self.seen, now);
            }
        }
        let was_closed = self.is_closed();
        let before = self.permit.clone();
        self.adopt(ruling);
        if !self.is_closed() && (was_closed || before != self.permit) {
            self.announce_changes();
        }
        self.update_notice();
        self.resume();
    }

    /// Notices expiry, and gives up on what has waited too long.
    pub fn tick(&mut self, now: Time) {
        self.advance(now);
        self.abandon_slow_lists();
        self.update_notice();
        self.fall_back_if_due();
        self.resume();
    }

    /// Fails every request, now and later, as the server is gone. `why` completes "the server".
    pub fn server_ended(&mut self, why: &str, now: Time) {
        self.now = now;
        if matches!(self.upstream, Upstream::Gone(_)) {
            return;
        }
        let error = self.error(code::UPSTREAM, why);
        self.upstream = Upstream::Gone(error.clone());
        for (_, pending) in self.exchanges.take_entries(|_| true) {
            self.fail(pending, &error);
        }
        self.resume();
    }

    fn advance(&mut self, now: Time) {
        self.now = now;
        if now >= self.ruling.until {
            self.review(now);
        }
    }

    /// Judges what has been seen.
    fn rule(&mut self) {
        let ruling = self.judge.judge(&self.seen, self.now);
        self.adopt(ruling);
    }

    fn adopt(&mut self, mut ruling: Ruling) {
        self.callable.clear();
        if ruling.decision == Decision::Unsure {
            ruling.epoch = self.ruling.epoch;
        }
        let was_refused = self.refusal().is_some();
        // Showing the approved content again does not lift a stop: only a reviewer does.
        if was_refused && self.upstream != Upstream::NotStarted && ruling.epoch == self.ruling.epoch
        {
            self.ruling.until = ruling.until;
            self.note_drift(ruling.drift);
            return;
        }
        let drift = ruling.drift.take();
        self.ruling = ruling;
        match self.ruling.decision.clone() {
            Decision::Permit(permit) => {
                if self.permit.as_ref() != Some(&permit) {
                    self.peers.forget_served_info();
                }
                self.permit = Some(permit);
            }
            Decision::Refuse(why) => self.report_refusal(&why, None),
            Decision::Unsure => {}
        }
        if self.upstream == Upstream::NotStarted && !self.is_closed() {
            self.upstream = Upstream::Running;
            self.out.push_back(Output::Start);
        }
        self.catch_up();
        if !was_refused && let Some(error) = self.refusal() {
            self.stop(&error);
        }
        self.note_drift(drift);
    }

    /// Fails what is in flight, and has the client drop the lists that it holds.
    fn stop(&mut self, error: &str) {
        self.lists.mark_stale(Kind::LISTED);
        for (id, pending) in self.exchanges.take_calls() {
            self.cancel_upstream(id, &Object::default());
            self.fail(pending, error);
        }
        self.announce_changes();
    }

    fn enforces(&self) -> bool {
        !self.ruling.report_only
    }

    /// Whether no request may go to the server.
    pub fn is_closed(&self) -> bool {
        match self.ruling.decision {
            Decision::Permit(_) => false,
            Decision::Refuse(_) => self.enforces(),
            Decision::Unsure => true,
        }
    }

    /// The error that every request gets while the server is refused.
    fn refusal(&self) -> Option<String> {
        match &self.ruling.decision {
            Decision::Refuse(why) if self.enforces() => {
                Some(self.error(code::REFUSED, &format!("is blocked: {why}")))
            }
            _ => None,
        }
    }

    /// Why no request may go to the server, in words of our own.
    fn why_closed(&self) -> Option<&str> {
        match &self.ruling.decision {
            Decision::Refuse(why) if self.enforces() => Some(why),
            Decision::Unsure => Some("the ledger cannot be reached to confirm its approval"),
            _ => None,
        }
    }

    /// [`Relay::refusal`], or the error for having no verdict.
    fn check_open(&self) -> Result<(), String> {
        let Some(why) = self.why_closed() else {
            return Ok(());
        };
        let unsure = || self.error(code::UNAVAILABLE, &format!("is blocked: {why}"));
        Err(self.refusal().unwrap_or_else(unsure))
    }

    /// The model reads this, so it holds neither changed text nor a command that approves.
    fn error(&self, code: i64, what: &str) -> String {
        let name = &self.name;
        let message = format!("consent: the server `{name}` {what}. See `consent status`.");
        wire::error(code, &message)
    }

    fn bad_reply(&self, why: impl std::fmt::Display) -> String {
        let name = &self.name;
        let message = format!("consent: a reply of the server `{name}` was refused: {why}.");
        wire::error(code::UPSTREAM, &message)
    }
}
