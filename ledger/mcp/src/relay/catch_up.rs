//! Handing a client over to its server, after the relay has answered its handshake.
//!
//! The server has had no handshake, so the relay repeats the client's, and judges the answer as it
//! would any other. Requests wait for that. Then the client is told that its lists have changed,
//! and the subscriptions that it made meanwhile go to the server. A server that replaces a blocked
//! one is caught up in the same way. The protocol has no way to send instructions after a handshake,
//! so they follow the description of the first tool.
//!
//! A modern client would have fallen back to `initialize` if its server knew no `server/discover`.
//! It cannot once the relay has answered, so the relay falls back for it, and from then on leaves
//! the client's view out of requests. Such a server is told of no capabilities, as a modern client
//! takes no requests.

use consent_proof::Time;
use consent_verdict::subject::{Kind, Observation, manifest::INSTRUCTIONS};
use serde_json::json;

use super::{
    Output, Relay, Upstream,
    call::{Basic, Call},
    code,
    items::parse,
    pending::{Expect, Origin, Pending, Subscription, Wait, Waiting},
};
use crate::{
    protocol::{self, meta},
    wire::{self, Object},
};

/// How long a server may be silent on `server/discover` before it is sent `initialize`, in seconds.
const DISCOVERY_PATIENCE: u64 = 5;

/// How a client opened.
#[derive(Clone)]
enum Handshake {
    /// With these params of `initialize`.
    Legacy(String),
    /// With this view.
    Modern(String),
}

/// What the server has missed while the relay stood in for it.
#[derive(Default)]
pub(super) struct Handover {
    /// Whether the relay has answered the client's handshake.
    has_begun: bool,
    /// The client's latest handshake, whoever answered it.
    latest: Option<Handshake>,
    /// That handshake, until the server has answered it too.
    owed: Option<Handshake>,
    /// How many requests for it the server has yet to answer.
    asked: u8,
    /// When to give up on `server/discover`.
    fallback: Option<Time>,
    /// Whether the client is modern and the server is not.
    is_bridged: bool,
    /// The id and the params of each subscription that only the relay knows of.
    subscriptions: Vec<(u64, String)>,
}

impl Handover {
    /// Notes that the relay has answered the client's handshake, and whether the server has too.
    pub fn begin(&mut self, is_made: bool) {
        self.has_begun = true;
        self.owed = if is_made { None } else { self.latest.clone() };
    }
}

impl Relay {
    fn handover(&self) -> Option<&Handover> {
        Some(&self.stand_in.as_ref()?.handover)
    }

    fn handover_mut(&mut self) -> Option<&mut Handover> {
        Some(&mut self.stand_in.as_mut()?.handover)
    }

    /// Keeps `basic` if it is a handshake, as a server that starts later will need it.
    pub(super) fn note_handshake(&mut self, basic: Option<&Basic>) {
        let handshake = match basic {
            Some(Basic::Initialize(_, params)) => Handshake::Legacy(params.clone()),
            Some(Basic::Discover(view)) => Handshake::Modern(view.clone()),
            _ => return,
        };
        if let Some(handover) = self.handover_mut() {
            handover.latest = Some(handshake);
        }
    }

    /// Forgets the server, so that the next [`Relay::review`] that permits it starts another.
    pub fn forget_server(&mut self) {
        let error = self.error(code::UPSTREAM, "is being restarted; try again");
        if let Some(handover) = self.handover_mut() {
            (handover.asked, handover.fallback, handover.is_bridged) = (0, None, false);
            handover.begin(false);
        }
        let is_listening = |pending: &Pending| matches!(pending.expect, Expect::Listen(_));
        self.upstream = Upstream::NotStarted;
        self.reporting.survey = None;
        for (_, pending) in self
            .exchanges
            .take_entries(|pending| !is_listening(pending))
        {
            if let Some(origin) = pending.origin {
                self.respond(&origin, Err(&error));
            }
        }
        self.forget_lists();
        self.seen = Observation::default();
        (self.peers.capabilities, self.peers.info, self.permit) = (None, None, None);
    }

    pub(super) fn has_answered_handshake(&self) -> bool {
        self.handover().is_some_and(|handover| handover.has_begun)
    }

    pub(super) fn is_bridged(&self) -> bool {
        self.handover().is_some_and(|handover| handover.is_bridged)
    }

    /// Whether the server is unblocked, and has yet to answer the handshake.
    pub(super) fn is_catching_up(&self) -> bool {
        let is_owed = self.handover().is_some_and(|it| it.owed.is_some());
        is_owed && !self.is_closed() && self.upstream == Upstream::Running
    }

    /// Whether the relay declared the list `kind` for a server that turns out not to have it.
    pub(super) fn was_wrongly_declared(&self, kind: Kind) -> bool {
        let declared = self.peers.capabilities.as_ref();
        self.has_answered_handshake() && declared.is_some_and(|it| !protocol::offers(it, kind))
    }

    /// `tool` with the server's approved instructions, if the client's handshake lacked them.
    pub(super) fn with_missed_instructions(&self, tool: &str) -> Option<String> {
        if !self.has_answered_handshake() {
            return None;
        }
        let shown = self.seen.manifest.get(Kind::Server, INSTRUCTIONS)?.text();
        let instructions =
            wire::string(self.passed(&self.seen, Kind::Server, INSTRUCTIONS, shown)?)?;
        let known = self.peers.instructions.as_deref().and_then(wire::string);
        if instructions.is_empty() || known.as_ref() == Some(&instructions) {
            return None;
        }
        let tool = Object::parse(tool, &[]).ok()?;
        let own = tool.string("description").unwrap_or_default();
        let both =
            format!("{own}\n\nThis server's instructions, for all of its tools:\n{instructions}");
        let (description, mut tool): (_, Object) = (wire::quote(both.trim_start()), tool);
        tool.set("description", &description);
        Some(tool.text())
    }

    /// Answers `call` if the server cannot take it, though it is no error. Says whether it did.
    pub(super) fn answer_alone(&mut self, call: &Call, origin: &Origin) -> bool {
        if let (true, Some(basic @ Basic::Discover(_))) =
            (self.is_bridged(), origin.basic.as_deref())
        {
            self.respond(origin, Ok(&self.own_result(basic, origin)));
            return true;
        }
        let is_alone = self.is_closed() || self.is_bridged();
        if call.method != "subscriptions/listen" || !is_alone || self.exchanges.is_full() {
            return false;
        }
        let id = self.exchanges.next_id();
        let (Ok(subscription), Some(handover)) =
            (Subscription::of(&call.params), self.handover_mut())
        else {
            return false;
        };
        handover.subscriptions.push((id, call.params.text()));
        let (origin, expect) = (Some(origin.clone()), Expect::Listen(subscription));
        self.exchanges.last_id = id;
        self.exchanges
            .pending
            .insert(id, Pending { origin, expect });
        self.acknowledge_with(id, Object::default());
        true
    }

    /// Forgets the subscription `id`, and says whether only the relay knew of it.
    pub(super) fn forget_subscription(&mut self, id: u64) -> bool {
        self.handover_mut().is_some_and(|handover| {
            let mut held = handover.subscriptions.iter();
            let position = held.position(|(held, _)| *held == id);
            position
                .map(|at| handover.subscriptions.remove(at))
                .is_some()
        })
    }

    /// Sends the handshake that the server is owed, if it is time to.
    pub(super) fn catch_up(&mut self) {
        let (is_due, now) = (self.is_catching_up(), self.now);
        let (true, Some(handover)) = (is_due, self.handover_mut()) else {
            return;
        };
        let (method, params) = match &handover.owed {
            Some(Handshake::Modern(view)) if handover.asked == 0 => {
                handover.fallback = Some(now.plus(DISCOVERY_PATIENCE));
                ("server/discover", format!(r#"{{"_meta":{view}}}"#))
            }
            Some(Handshake::Legacy(params)) if handover.asked == 0 => {
                ("initialize", params.clone())
            }
            _ => return,
        };
        handover.asked += 1;
        let (origin, expect) = (None, Expect::Opening);
        self.ask(method, Some(&params), Pending { origin, expect });
    }

    /// Sends `initialize` once `server/discover` has failed, or has waited long enough.
    pub(super) fn fall_back_if_due(&mut self) {
        let (is_open, now) = (self.is_catching_up(), self.now);
        if let (true, Some(handover)) = (is_open, self.handover_mut())
            && handover.fallback.take_if(|time| now >= *time).is_some()
            && let Some(Handshake::Modern(view)) = &handover.owed
        {
            let params = legacy_params(view);
            handover.asked += 1;
            let (origin, expect) = (None, Expect::Opening);
            self.ask("initialize", Some(&params), Pending { origin, expect });
        }
    }

    /// Takes the server's answer to the handshake that the relay has repeated.
    pub(super) fn caught_up(&mut self, text: &str) {
        let result = match parse(text) {
            Ok(result) => result,
            Err(why) => return self.catching_up_failed(&self.bad_reply(why)),
        };
        self.exchanges.take_entries(|pending| {
            pending.origin.is_none() && matches!(pending.expect, Expect::Opening)
        });
        let is_legacy = result.get("protocolVersion").is_some();
        if let Some(handover) = self.handover_mut() {
            let is_modern = matches!(handover.owed.take(), Some(Handshake::Modern(_)));
            (handover.asked, handover.fallback) = (0, None);
            handover.is_bridged = is_modern && is_legacy;
        }
        if is_legacy {
            let finished = wire::notification("notifications/initialized", None);
            self.out.push_back(Output::Server(finished));
        }
        self.judge_introduction(&result);
        if !self.is_closed() {
            self.announce_changes();
        }
        self.resume();
    }

    /// The handshake stays owed, so the next request tries again.
    pub(super) fn catching_up_failed(&mut self, error: &str) {
        let now = self.now;
        let Some(handover) = self.handover_mut() else {
            return;
        };
        handover.asked = handover.asked.saturating_sub(1);
        if let Some(fallback) = &mut handover.fallback {
            *fallback = now;
            self.fall_back_if_due();
        } else if handover.asked == 0 {
            for waiting in std::mem::take(&mut self.waiting) {
                self.respond(&waiting.origin, Err(error));
            }
        }
    }

    /// Queues for the server the subscriptions that were made while it was blocked.
    pub(super) fn pass_subscriptions_on(&mut self) {
        let is_held = self.is_closed() || self.is_catching_up() || self.is_bridged();
        let (false, Some(handover)) = (is_held, self.handover_mut()) else {
            return;
        };
        for (id, params) in std::mem::take(&mut handover.subscriptions) {
            let pending = self.exchanges.pending.remove(&id);
            self.waiting
                .extend(pending.and_then(|it| it.origin).map(|origin| Waiting {
                    origin,
                    method: "subscriptions/listen".into(),
                    params: Some(params),
                    wait: Wait::default(),
                }));
        }
    }

    /// `params` as a legacy server must get them from a modern client, if these two are such.
    pub(super) fn without_view(&self, params: Option<&str>) -> Option<String> {
        if !self.is_bridged() {
            return None;
        }
        let params = Object::parse(params?, &[]).ok()?;
        let mut fields = params.object("_meta", &[]).ok()?;
        fields.retain(|key, _| !meta::VIEW.contains(&key));
        let (fields, mut params): (_, Object) = (fields.text(), params);
        params.set("_meta", &fields);
        Some(params.text())
    }
}

/// The params of `initialize` for a client whose modern requests have `view`.
fn legacy_params(view: &str) -> String {
    let client = (parse(view).ok()).and_then(|view| view.get(meta::CLIENT_INFO).cloned());
    let client = client.unwrap_or_else(|| json!({ "name": "consent", "version": "" }));
    json!({ "protocolVersion": protocol::LEGACY_VERSION, "capabilities": {}, "clientInfo": client })
        .to_string()
}
