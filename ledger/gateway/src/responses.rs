//! The open HTTP responses of one session, and which of them each message goes to.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use consent_mcp::{
    relay::code,
    wire::{self, Object},
};
use consent_proof::{Time, state::Authority};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use crate::caller::Caller;

/// How much may be queued for a response before the server has to wait.
const WINDOW_BYTES: usize = 1 << 20;
/// How much is kept for a legacy client that has no stream open.
const BACKLOG_BYTES: usize = 256 << 10;
/// How many seconds a call may wait while the server is waiting for the user.
const USER_PATIENCE: u64 = 3600;

/// A part of a response.
pub(crate) enum Part {
    Message(String),
    /// The reply, with the code of its error and the upstream's status.
    Reply(String, Option<i64>, u16),
    KeepAlive,
}

/// What a request brings besides its message.
pub(crate) struct Request {
    pub caller: Arc<Caller>,
    /// Its id, or `null`.
    pub id: String,
    pub progress_token: Option<String>,
    /// Its `Mcp-Param-*` headers.
    pub arguments: Vec<(String, String)>,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Call,
    /// `subscriptions/listen`.
    Subscription,
    /// A legacy client's GET.
    Stream,
}

pub(crate) struct Response {
    pub request: Request,
    /// When the server has been silent about it for too long.
    deadline: Option<Time>,
    /// The id under which the server knows it.
    pub asked_as: Option<u64>,
    is_streaming: bool,
    sender: UnboundedSender<Part>,
    queued: Arc<AtomicUsize>,
}

/// The other end of a [`Response`].
pub(crate) struct Parts {
    receiver: UnboundedReceiver<Part>,
    queued: Arc<AtomicUsize>,
}

impl Parts {
    pub fn poll(&mut self, context: &mut Context) -> Poll<Option<Part>> {
        let part = self.receiver.poll_recv(context);
        if let Poll::Ready(Some(Part::Message(line))) = &part {
            self.queued.fetch_sub(line.len(), Relaxed);
        }
        part
    }
}

impl Response {
    pub fn send(&mut self, part: Part) {
        if let Part::Message(line) = &part {
            self.queued.fetch_add(line.len(), Relaxed);
        }
        self.is_streaming = true;
        _ = self.sender.send(part);
    }

    fn is_congested(&self) -> bool {
        self.queued.load(Relaxed) > WINDOW_BYTES && !self.sender.is_closed()
    }
}

#[derive(Default)]
pub(crate) struct Responses {
    pub by_route: BTreeMap<u64, Response>,
    /// The route of each request that the server has, by the id that it knows.
    routes: HashMap<u64, u64>,
    last_route: u64,
    backlog: VecDeque<String>,
}

impl Responses {
    pub fn add(&mut self, request: Request, deadline: Time) -> (u64, Parts) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let (queued, is_stream) = (
            Arc::<AtomicUsize>::default(),
            request.purpose == Purpose::Stream,
        );
        let mut response = Response {
            request,
            deadline: if is_stream { None } else { Some(deadline) },
            asked_as: None,
            is_streaming: false,
            sender,
            queued: queued.clone(),
        };
        if is_stream {
            // The newer stream wins, as the older may be dead without our knowing.
            self.by_route
                .retain(|_, older| older.request.purpose != Purpose::Stream);
            response.send(Part::KeepAlive);
            self.backlog
                .drain(..)
                .for_each(|line| response.send(Part::Message(line)));
        }
        self.last_route += 1;
        self.by_route.insert(self.last_route, response);
        (self.last_route, Parts { receiver, queued })
    }

    pub fn remove(&mut self, route: u64) -> Option<Response> {
        let response = self.by_route.remove(&route)?;
        if let Some(id) = response.asked_as {
            self.routes.remove(&id);
        }
        Some(response)
    }

    pub fn keep_alive(&mut self) {
        let streams = self.by_route.values_mut().filter(|one| one.is_streaming);
        streams.for_each(|response| response.send(Part::KeepAlive));
    }

    /// The routes that must end, each with what completes "the server", and a status.
    pub fn overdue(
        &self,
        now: Time,
        authority: Option<&Authority>,
        timeout: u64,
    ) -> Vec<(u64, String, u16)> {
        let overdue = self.by_route.iter().filter_map(|(&route, response)| {
            let Request {
                caller, purpose, ..
            } = &response.request;
            let has_lapsed = *purpose != Purpose::Call && caller.expires <= now;
            if has_lapsed || !authority.is_some_and(|authority| caller.holds(authority)) {
                return Some((
                    route,
                    "has a caller whose token no longer holds".into(),
                    503,
                ));
            }
            let is_late = response.deadline.is_some_and(|due| due < now);
            is_late.then(|| (route, format!("was silent for {timeout} s"), 504))
        });
        overdue.collect()
    }

    /// Ends a response, with an error if it is owed a reply.
    pub fn fail(&mut self, route: u64, message: &str, status: u16) {
        let response = self.remove(route);
        if let Some(mut response) = response.filter(|one| one.request.purpose != Purpose::Stream) {
            let error = wire::error(code::UPSTREAM, message);
            let reply = wire::reply(&response.request.id, Err(&error));
            response.send(Part::Reply(reply, Some(code::UPSTREAM), status));
        }
    }

    pub fn note_asked(&mut self, route: u64, id: u64) {
        if let Some(response) = self.by_route.get_mut(&route) {
            if let Some(earlier) = response.asked_as.replace(id) {
                self.routes.remove(&earlier);
            }
            self.routes.insert(id, route);
        }
    }

    fn route_of(&self, id: Option<u64>) -> Option<u64> {
        self.routes.get(&id?).copied()
    }

    pub fn is_congested(&self, id: Option<u64>) -> bool {
        match self
            .route_of(id)
            .and_then(|route| self.by_route.get(&route))
        {
            Some(response) => response.is_congested(),
            None => self.by_route.values().any(Response::is_congested),
        }
    }

    /// Sends a message that is not the last of its response. `deadline` is the next one's.
    pub fn pass(&mut self, route: u64, line: String, deadline: Time) {
        if let Some(response) = self.by_route.get_mut(&route) {
            response.deadline = match response.request.purpose {
                Purpose::Call => response.deadline.max(Some(deadline)),
                Purpose::Subscription | Purpose::Stream => None,
            };
            response.send(Part::Message(line));
        }
    }

    /// Of what the relay has tied to no request, a modern client gets only a log message, and only in
    /// the response that it belongs to. A local server does not say which, unless it has one call.
    pub fn pass_log(&mut self, line: String, asked_as: Option<u64>, deadline: Time) {
        let message = Object::parse(&line, &[]).unwrap_or_default();
        if message.string("method").as_deref() != Some("notifications/message") {
            return;
        }
        let mut calls = self
            .by_route
            .iter()
            .filter(|(_, response)| response.request.purpose == Purpose::Call);
        let route = match (asked_as, calls.next(), calls.next()) {
            (None, Some((&only, _)), None) => Some(only),
            _ => self.route_of(asked_as),
        };
        if let Some(route) = route {
            self.pass(route, line, deadline);
        }
    }

    /// Sends a legacy client what the relay has tied to no request. It came in the response to `asked_as`.
    pub fn pass_loose(&mut self, line: String, asked_as: Option<u64>, deadline: Time) {
        let message = Object::parse(&line, &[]).unwrap_or_default();
        let method = message.string("method").unwrap_or_default();
        let token = message
            .object("params", &[])
            .ok()
            .and_then(|p| p.get("progressToken"));

        if message.get("id").is_some() && method != "ping" {
            for due in self
                .by_route
                .values_mut()
                .filter_map(|w| w.deadline.as_mut())
            {
                *due = deadline.plus(USER_PATIENCE);
            }
        }
        let newest = |fits: &dyn Fn(&Request) -> bool| {
            let mut responses = self.by_route.iter().rev();
            responses
                .find(|(_, response)| fits(&response.request) && !response.sender.is_closed())
                .map(|(&route, _)| route)
        };
        let stream = || newest(&|request| request.purpose == Purpose::Stream);
        let route = match token {
            _ if method.ends_with("/list_changed") => stream().or(self.route_of(asked_as)),
            Some(token) => (self.route_of(asked_as))
                .or_else(|| newest(&|request| request.progress_token.as_deref() == Some(token)))
                .or_else(stream),
            None => (self.route_of(asked_as).or_else(stream))
                .or_else(|| newest(&|request| request.purpose == Purpose::Call)),
        };
        match route {
            Some(route) => self.pass(route, line, deadline),
            None if self.backlog.contains(&line) => {}
            None => {
                self.backlog.push_back(line);
                while self.backlog.iter().map(String::len).sum::<usize>() > BACKLOG_BYTES {
                    self.backlog.pop_front();
                }
            }
        }
    }
}
