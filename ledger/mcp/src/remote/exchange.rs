//! One POST, and what comes back for it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use consent_verdict::subject::{self, Item};
use hyper::{
    Method, StatusCode,
    body::Bytes,
    header::{self, HeaderName, HeaderValue},
};

use super::{Arrival, Barrier, Fault, OnExpiry, Shared, State, mirror, pool::Answer};
use crate::{
    protocol::{self, meta},
    wire::{self, Message, Object},
};

pub(super) const JSON: &str = "application/json";
pub(super) const EVENTS: &str = "text/event-stream";

pub(super) type Headers = Vec<(HeaderName, HeaderValue)>;

/// Takes a message, and says whether the request that brought it still lacks its reply.
pub(super) type Sink<'a> = &'a mut (dyn FnMut(Arrival, &[u8]) -> bool + Send);

/// A message, with what the transport has to know of it.
pub(super) struct Outgoing {
    pub id: Option<u64>,
    pub kind: Kind,
    pub is_modern: bool,
    headers: Headers,
    body: Bytes,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Initialize,
    Initialized,
    Cancel(u64),
    Other,
}

impl Outgoing {
    pub fn read(line: String, tool: Option<&Item>) -> Option<Self> {
        let envelope = Object::parse(&line, &[]).ok()?;
        let method = envelope.string("method");
        let params = envelope.object("params", &[]).unwrap_or_default();
        let version = params
            .object("_meta", &[])
            .ok()
            .and_then(|m| m.string(meta::VERSION));
        let is_modern = version.as_deref() == Some(protocol::MODERN_VERSION);
        let mut headers = Headers::with_capacity(6);
        headers.push((header::CONTENT_TYPE, HeaderValue::from_static(JSON)));
        if let Some(method) = method.as_deref().filter(|_| is_modern) {
            let mut add = |name, text: &str| {
                headers.extend(HeaderValue::from_str(&mirror::encode(text)).map(|v| (name, v)));
            };
            add(
                HeaderName::from_static(mirror::VERSION),
                protocol::MODERN_VERSION,
            );
            add(HeaderName::from_static(mirror::METHOD), method);
            if let Some(name) = mirror::named_by(method).and_then(|key| params.string(key)) {
                add(HeaderName::from_static(mirror::NAME), &name);
            }
            for argument in tool
                .into_iter()
                .flat_map(|tool| mirror::arguments(tool, &params))
            {
                if let (Ok(name), Some(text)) = (argument.header.try_into(), argument.text) {
                    add(name, &text);
                }
            }
        }
        let kind = match method.as_deref() {
            Some("initialize") if !is_modern => Kind::Initialize,
            Some("notifications/initialized") => Kind::Initialized,
            Some("notifications/cancelled") => {
                Kind::Cancel(wire::own_id(params.get("requestId")?)?)
            }
            _ => Kind::Other,
        };
        let id = method.and(envelope.get("id")).and_then(wire::own_id);
        Some(Self {
            id,
            kind,
            is_modern,
            headers,
            body: line.into(),
        })
    }
}

impl State {
    /// A server that forgets every session at once must not keep us going round.
    fn may_renew(&mut self) -> bool {
        self.renewals
            .retain(|at| at.elapsed() < Duration::from_secs(10));
        let may = self.renewals.len() < 3;
        self.renewals.extend(may.then(Instant::now));
        may
    }

    pub(super) fn session_headers(&self) -> Headers {
        let known = [
            (mirror::SESSION, &self.session),
            (mirror::VERSION, &self.version),
        ];
        let header =
            |(name, value): (_, &Option<_>)| Some((HeaderName::from_static(name), value.clone()?));
        known.into_iter().filter_map(header).collect()
    }
}

impl Shared {
    /// Sends `message`, and sees to it that a request gets its reply or fails.
    pub(super) async fn deliver(
        self: &Arc<Self>,
        message: &Outgoing,
        mut barrier: Option<Barrier>,
    ) {
        let session = self.state().session.clone();
        let sink: Sink = &mut |arrival, bytes| {
            if message.kind == Kind::Initialize && self.note_version(bytes).is_some() {
                barrier.take();
            }
            self.hear(arrival, bytes)
        };
        let mut outcome = self.post(message, sink).await;
        if outcome == Err(Fault::SessionEnded) {
            match Box::pin(self.renew(session)).await {
                Ok(()) => return self.listener.renewed(&message.body),
                Err(Fault::SessionEnded) => self.listener.ended(&Fault::SessionEnded),
                Err(fault) => outcome = Err(fault),
            }
        }
        match (outcome, message.id) {
            (Err(fault), Some(id)) => self.listener.failed(id, &fault),
            (Ok(()), None) if message.kind == Kind::Initialized => self.open_stream(),
            _ => {}
        }
    }

    async fn post(self: &Arc<Self>, message: &Outgoing, sink: Sink<'_>) -> Result<(), Fault> {
        let mut headers = message.headers.clone();
        let (is_sse, has_session) = {
            let mut state = self.state();
            match message.kind {
                Kind::Initialize => state.handshake = Some(message.body.clone()),
                _ if message.is_modern => {}
                _ => headers.extend(state.session_headers()),
            }
            (
                state.is_sse,
                headers.iter().any(|(name, _)| name == mirror::SESSION),
            )
        };
        let body = message.body.clone();
        if is_sse {
            return Box::pin(self.post_to_inbox(&headers, body)).await;
        }
        let mut answer = self
            .endpoint
            .request(Method::POST, None, &headers, body)
            .await?;
        let status = answer.status();
        if status == StatusCode::NOT_FOUND && has_session {
            return Err(Fault::SessionEnded);
        }
        if message.kind == Kind::Initialize && status.is_success() {
            self.state().session = answer.headers().get(mirror::SESSION).cloned();
        }
        let Some(id) = message.id else {
            answer.bytes().await?;
            return status
                .is_success()
                .then_some(())
                .ok_or(Fault::Status(status.as_u16()));
        };
        let arrival = Arrival {
            request: Some(id),
            status: status.as_u16(),
        };
        if !status.is_success() {
            return match error_in(&mut answer, id).await {
                Some(reply) => {
                    sink(arrival, reply.as_bytes());
                    Ok(())
                }
                // This is how the specification tells a server of the older transport.
                None if message.kind == Kind::Initialize
                    && matches!(arrival.status, 400 | 404 | 405) =>
                {
                    let posted = Box::pin(self.post_to_inbox(&headers, message.body.clone())).await;
                    posted.map_err(|_| Fault::Status(arrival.status))
                }
                None => Err(Fault::Status(arrival.status)),
            };
        }
        if answer.is(JSON) {
            let is_awaited = sink(arrival, &answer.bytes().await?);
            return (!is_awaited).then_some(()).ok_or(Fault::NoReply);
        } else if !answer.is(EVENTS) {
            return Err(Fault::ContentType);
        }
        Box::pin(self.read_reply(answer, arrival, !message.is_modern, sink)).await
    }

    fn note_version(&self, reply: &[u8]) -> Option<()> {
        let result = Object::parse(str::from_utf8(reply).ok()?, &[])
            .ok()?
            .object("result", &[]);
        let version = result.ok()?.string("protocolVersion")?;
        let version = protocol::LEGACY_VERSIONS
            .into_iter()
            .find(|known| *known == version)?;
        self.state().version = Some(HeaderValue::from_static(version));
        Some(())
    }

    /// Repeats the handshake of the session that has `expired`. The client hears nothing of the
    /// result, which has not been checked, but it is told that every list may have changed.
    async fn renew(self: &Arc<Self>, expired: Option<HeaderValue>) -> Result<(), Fault> {
        let _only_one = self.renewal.lock().await;
        let handshake = self.state().handshake.clone();
        let handshake = handshake.filter(|_| self.on_expiry == OnExpiry::Renew);
        let handshake = handshake.ok_or(Fault::SessionEnded)?;
        if self.state().session != expired {
            return Ok(());
        }
        if !self.state().may_renew() {
            return Err(Fault::Status(404));
        }
        let (version, mut agreed) = (self.state().version.clone(), None);
        let opening = String::from_utf8_lossy(&handshake).into_owned();
        for line in [
            opening,
            wire::notification("notifications/initialized", None),
        ] {
            let message = Outgoing::read(line, None).ok_or(Fault::SessionEnded)?;
            let sink: Sink = &mut |_, bytes| {
                agreed = self.note_version(bytes).or(agreed);
                !matches!(Message::parse(bytes), Ok(Message::Reply { .. }))
            };
            self.post(&message, sink).await?;
        }
        if agreed.is_none() || self.state().version != version {
            return Err(Fault::SessionEnded);
        }
        self.open_stream();
        self.announce_changes();
        Ok(())
    }

    pub(super) fn announce_changes(&self) {
        for kind in [
            subject::Kind::Tools,
            subject::Kind::Prompts,
            subject::Kind::Resources,
        ] {
            let changed = wire::notification(protocol::changed_method(kind), None);
            self.hear(Arrival::ASIDE, changed.as_bytes());
        }
    }
}

impl Arrival {
    /// A stream that belongs to no request.
    pub const ASIDE: Self = Self {
        request: None,
        status: 200,
    };
}

/// The JSON-RPC error in a failed response, as the reply to `id`: servers often leave the id out.
async fn error_in(answer: &mut Answer, id: u64) -> Option<String> {
    answer.is(JSON).then_some(())?;
    let body = answer.bytes().await.ok()?;
    let Message::Reply { outcome, .. } = Message::parse(&body).ok()? else {
        return None;
    };
    Some(wire::reply(&id.to_string(), Err(outcome.err()?)))
}
