//! Messages from the client.

use std::collections::VecDeque;

use consent_proof::Time;
use consent_verdict::subject::Kind;

use super::{
    Decision, Output, Relay, Upstream,
    call::{Call, Halt, PROGRESS_TOKEN},
    code,
    pending::{Expect, LEDGER_PATIENCE, Origin, Pending, Wait, Waiting, id_key},
};
use crate::{
    mirror,
    protocol::{self, meta},
    wire::{self, Line, MAX_MESSAGE_BYTES, Malformed, Message, Object, Remains},
};

/// How many lists a request waits for while the server keeps saying that each is out of date.
const MAX_ROUNDS: u8 = 3;

const MAX_WAITING: usize = 1024;
const MAX_BATCH: usize = 1000;

const PARAM_KEYS: &[&str] = &[
    "_meta",
    "name",
    "uri",
    "arguments",
    "cursor",
    "ref",
    "task",
    "taskId",
    "requestId",
    "notifications",
    "protocolVersion",
    "capabilities",
];

const NOTIFICATIONS: [&str; 4] = [
    "notifications/initialized",
    "notifications/progress",
    "notifications/roots/list_changed",
    "notifications/tasks/status",
];

impl Relay {
    /// Takes one message, or one batch, from the client.
    pub fn from_client(&mut self, line: Line, now: Time) {
        self.advance(now);
        match line {
            Line::Oversized(ends) => self.refuse_bytes(ends, Malformed::TooLarge, None),
            Line::Whole(bytes) => match bytes.trim_ascii_start().first() {
                None => {}
                Some(b'[') => self.client_batch(bytes),
                Some(_) => self.client_message(bytes, None),
            },
        }
    }

    fn client_batch(&mut self, bytes: &[u8]) {
        let members = wire::batch(bytes).and_then(|members| match members.len() {
            1..=MAX_BATCH if self.peers.has_batches => Ok(members),
            _ => Err(Malformed::Shape(
                "a batch needs protocol 2025-03-26, and 1 to 1,000 members",
            )),
        });
        match members {
            Err(why) => self.refuse_bytes(b"", why, None),
            Ok(members) => {
                let batch = Some(self.exchanges.open_batch(self.route));
                for member in members {
                    self.client_message(member.as_bytes(), batch);
                }
                self.settle(batch);
            }
        }
    }

    fn client_message(&mut self, bytes: &[u8], batch: Option<u64>) {
        match Message::parse(bytes) {
            Err(why) => self.refuse_bytes(bytes, why, batch),
            Ok(Message::Request { id, method, params }) => {
                self.exchanges.owe(batch);
                let origin = Origin::new(id.into(), batch, self.route);
                self.request(origin, &method, params, Wait::default());
            }
            Ok(Message::Notification { method, params }) => self.notify_server(&method, params),
            Ok(Message::Reply { id, outcome }) => self.answer_server(id, outcome),
        }
    }

    fn refuse_bytes(&mut self, bytes: &[u8], why: Malformed, batch: Option<u64>) {
        let error = why.error();
        let id = match wire::remains(bytes) {
            Remains::Reply(id) => return self.answer_server(&id, Err(&error)),
            Remains::Request(id) => id,
            Remains::Other => "null".into(),
        };
        self.exchanges.owe(batch);
        self.respond(&Origin::new(id, batch, self.route), Err(&error));
    }

    fn answer_server(&mut self, id: &str, outcome: Result<&str, &str>) {
        if let Some(id) = self.exchanges.take_asked(id) {
            let refusal = self.refusal();
            let reply = wire::reply(&id, refusal.as_deref().map_or(outcome, Err));
            self.out.push_back(Output::Server(reply));
        }
    }

    fn notify_server(&mut self, method: &str, params: Option<&str>) {
        let Ok(fields) = Object::parse(params.unwrap_or("{}"), PARAM_KEYS) else {
            return;
        };
        if method == "notifications/cancelled" {
            return self.cancel(fields);
        }
        let is_known = NOTIFICATIONS.contains(&method) || self.is_granted_notification(method);
        // The relay finishes the server's handshake if it has answered the client's.
        let is_early = self.is_catching_up()
            || method == "notifications/initialized" && self.has_answered_handshake();
        if is_known && !is_early && self.upstream == Upstream::Running && self.refusal().is_none() {
            let notification = wire::notification(method, params);
            self.out.push_back(Output::Server(notification));
        }
    }

    fn cancel(&mut self, params: Object) {
        let key = id_key(params.get("requestId").unwrap_or_default());
        self.withdraw(|origin| id_key(&origin.id) == key, &params);
    }

    /// Drops the client's requests that `is_it` picks, and tells the server of those that it has.
    pub(super) fn withdraw(&mut self, is_it: impl Fn(&Origin) -> bool + Copy, params: &Object) {
        let waiting = std::mem::take(&mut self.waiting).into_iter();
        let (dropped, kept): (VecDeque<_>, _) = waiting.partition(|waiting| is_it(&waiting.origin));
        self.waiting = kept;
        for waiting in dropped {
            self.drop_request(&waiting.origin);
        }
        let sent = (self.exchanges).take_entries(|p| p.origin.as_ref().is_some_and(is_it));
        for (id, pending) in sent {
            // `initialize` must never be cancelled.
            let is_modern = pending.origin.as_ref().is_some_and(|origin| origin.modern);
            if is_modern || !matches!(pending.expect, Expect::Opening) {
                self.cancel_upstream(id, params);
            }
            if let Some(origin) = &pending.origin {
                self.drop_request(origin);
            }
        }
    }

    fn request(&mut self, mut origin: Origin, method: &str, params: Option<&str>, mut wait: Wait) {
        let settled = std::mem::take(&mut wait.settled);
        let call = match read_call(method, params, &settled) {
            Ok(call) => call,
            Err(error) => return self.respond(&origin, Err(&error)),
        };
        origin.modern = !call.view.is_empty();
        origin.basic = self.basic(&call).map(Box::new);
        self.note_handshake(origin.basic.as_deref());
        self.peers.note_request(call.method, &call.view);
        if let Upstream::Gone(error) = &self.upstream {
            let error = self.refusal().unwrap_or_else(|| error.clone());
            return self.respond(&origin, Err(&error));
        }
        if self.answer_alone(&call, &origin) {
            return;
        }
        self.catch_up();
        let awaits_ledger = self.ruling.decision == Decision::Unsure
            && !(origin.basic.is_some() && self.has_given_notice())
            && self.now < wait.unsure.get_or_insert(self.now).plus(LEDGER_PATIENCE);
        if !awaits_ledger && !self.is_catching_up() {
            match self
                .check_open()
                .map_err(Halt::Deny)
                .and_then(|()| self.gate(&call))
            {
                Ok(Expect::Page(walk)) if self.is_unserved(walk.kind) => {
                    return self.empty_page(Some(origin), walk);
                }
                Ok(_) if self.exchanges.is_full() => return self.turn_away(&origin),
                Ok(expect) => {
                    if let (true, Expect::Result(Some(tool))) = (origin.modern, &expect) {
                        let tool = self.seen.manifest.get(Kind::Tools, tool);
                        let tool = tool.filter(|tool| tool.text().contains(mirror::KEYWORD));
                        self.out.extend(tool.cloned().map(Output::Tool));
                    }
                    self.note_call(&call, true);
                    let changed = self.with_own_token(&call, &mut origin);
                    let (params, origin) = (changed.as_deref().or(params), Some(origin));
                    return self.ask(method, params, Pending { origin, expect });
                }
                Err(Halt::Deny(error)) => {
                    self.note_call(&call, false);
                    return self.respond(&origin, Err(&error));
                }
                Err(Halt::Wait(kind)) => {
                    self.list_for_itself(kind, &call.view);
                    (wait.unsure, wait.list) = (None, Some((kind, call.view)));
                }
            }
        }
        let sizes = self
            .waiting
            .iter()
            .filter_map(|waiting| waiting.params.as_deref());
        let bytes: usize = sizes.chain(params).map(str::len).sum();
        if self.waiting.len() >= MAX_WAITING || bytes > MAX_MESSAGE_BYTES {
            return self.turn_away(&origin);
        }
        self.waiting.push_back(Waiting {
            origin,
            method: method.into(),
            params: params.map(Into::into),
            wait: Wait { settled, ..wait },
        });
    }

    /// Takes back a request that the server has not acted on, and decides on it afresh.
    pub fn ask_again(&mut self, request: &[u8], now: Time) {
        self.advance(now);
        let Ok(Message::Request { id, method, params }) = Message::parse(request) else {
            return;
        };
        match self.exchanges.take(id).map(|(_, pending)| pending) {
            Some(Pending {
                origin: Some(origin),
                ..
            }) => self.request(origin, &method, params, Wait::default()),
            Some(own) => self.ask(&method, params, own),
            None => {}
        }
    }

    fn turn_away(&mut self, origin: &Origin) {
        let message = "consent: too many requests are waiting; try again";
        self.respond(origin, Err(&wire::error(code::UNAVAILABLE, message)));
    }

    /// Tries again each request that waits, in the order in which they came.
    pub(super) fn resume(&mut self) {
        self.pass_subscriptions_on();
        for waiting in std::mem::take(&mut self.waiting) {
            self.request(
                waiting.origin,
                &waiting.method,
                waiting.params.as_deref(),
                waiting.wait,
            );
        }
    }

    /// Tells the requests that wait for the list `kind` in `view` how it ended.
    pub(super) fn list_ended(&mut self, kind: Kind, view: &str, error: Option<&str>) {
        // A resource that one list fails to vouch for may be in the other.
        let is_fatal = self.enforces() && matches!(kind, Kind::Tools | Kind::Prompts);
        for mut waiting in std::mem::take(&mut self.waiting) {
            let awaited = waiting.wait.list.as_ref();
            if awaited.is_some_and(|(k, v)| (*k, v.as_str()) == (kind, view)) {
                waiting.wait.rounds += 1;
                if is_fatal && let Some(error) = error {
                    self.respond(&waiting.origin, Err(error));
                    continue;
                }
                if error.is_some() || waiting.wait.rounds >= MAX_ROUNDS {
                    waiting.wait.settled.push(kind);
                }
            }
            self.waiting.push_back(waiting);
        }
    }
}

fn read_call<'a>(
    method: &'a str,
    params: Option<&'a str>,
    settled: &'a [Kind],
) -> Result<Call<'a>, String> {
    let params = Object::parse(params.unwrap_or("{}"), PARAM_KEYS).map_err(Malformed::error)?;
    let mut fields = params
        .object("_meta", meta::VIEW)
        .map_err(Malformed::error)?;
    let progress = fields.given(PROGRESS_TOKEN);
    let view = match fields.string(meta::VERSION).as_deref() {
        Some(protocol::MODERN_VERSION) => {
            fields.retain(|key, _| meta::VIEW.contains(&key));
            fields.text()
        }
        Some(version) if !protocol::LEGACY_VERSIONS.contains(&version) => {
            return Err(protocol::unsupported(version));
        }
        _ => String::new(),
    };
    Ok(Call {
        method,
        params,
        view,
        progress,
        settled,
    })
}
