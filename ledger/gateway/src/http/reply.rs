//! Responses: a refusal, one JSON reply, or a stream of events.

use std::{
    convert::Infallible,
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use actix_web::{
    HttpResponse,
    body::{BodySize, MessageBody},
    http::{
        StatusCode,
        header::{self, HeaderName, HeaderValue},
    },
    web::Bytes,
};
use consent_mcp::{protocol::code, relay::code as own, wire};

use crate::{
    metrics::Outcome,
    responses::{Part, Parts},
    session::Session,
};

/// A request that no relay has seen.
pub(super) struct Refusal {
    status: StatusCode,
    id: Option<String>,
    error: String,
    pub challenge: Option<String>,
}

impl Refusal {
    pub fn new(status: StatusCode, code: i64, message: &str) -> Self {
        Self::with_error(status, wire::error(code, message))
    }

    pub fn with_error(status: StatusCode, error: String) -> Self {
        Self {
            status,
            id: None,
            error,
            challenge: None,
        }
    }

    /// One that is about the HTTP request, and not its message.
    pub fn plain(status: StatusCode, why: &str) -> Self {
        let code = if status.is_server_error() {
            own::UNAVAILABLE
        } else {
            code::INVALID_REQUEST
        };
        Self::new(status, code, &format!("consent: {why}"))
    }

    pub fn of_request(self, id: Option<&str>) -> Self {
        let id = id.map(Into::into);
        Self { id, ..self }
    }

    pub fn outcome(&self) -> Outcome {
        match self.status.as_u16() {
            401 => Outcome::Unauthenticated,
            429 | 500.. => Outcome::Unavailable,
            _ => Outcome::Invalid,
        }
    }

    pub fn response(self) -> HttpResponse {
        let reply = wire::reply(self.id.as_deref().unwrap_or("null"), Err(&self.error));
        let mut response = json(self.status, reply);
        let headers = response.headers_mut();
        if let Some(Ok(challenge)) = self.challenge.map(HeaderValue::try_from) {
            headers.insert(header::WWW_AUTHENTICATE, challenge);
        }
        match self.status.as_u16() {
            405 => _ = headers.insert(header::ALLOW, HeaderValue::from_static("POST")),
            429 | 503 => _ = headers.insert(header::RETRY_AFTER, HeaderValue::from_static("1")),
            _ => {}
        }
        response
    }
}

pub(super) fn no_server() -> Refusal {
    Refusal::plain(
        StatusCode::NOT_FOUND,
        "no such server; each is at /mcp/NAME",
    )
}

/// Another's session gets the same answer as one that never was.
pub(super) fn no_session() -> Refusal {
    Refusal::plain(
        StatusCode::NOT_FOUND,
        "no such session; begin another with `initialize`",
    )
}

fn typed(mut response: HttpResponse, media: &'static str) -> HttpResponse {
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(media));
    // What one caller may see, no cache may show to another.
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

pub(super) fn json(status: StatusCode, body: String) -> HttpResponse {
    typed(
        HttpResponse::with_body(status, body).map_into_boxed_body(),
        "application/json",
    )
}

pub(super) fn no_events() -> HttpResponse {
    typed(HttpResponse::Ok().finish(), "text/event-stream")
}

/// An open response. Dropping it early tells the session that its reader is gone.
pub(super) struct Exchange {
    session: Arc<Session>,
    route: u64,
    parts: Parts,
    first: Option<Part>,
    is_streaming: bool,
    is_over: bool,
}

impl Exchange {
    pub fn new(session: Arc<Session>, (route, parts): (u64, Parts)) -> Self {
        Self {
            session,
            route,
            parts,
            first: None,
            is_streaming: false,
            is_over: false,
        }
    }

    fn poll(&mut self, context: &mut Context) -> Poll<Option<Part>> {
        let part = ready!(self.parts.poll(context));
        self.is_over |= matches!(part, None | Some(Part::Reply(..)));
        Poll::Ready(part)
    }

    /// JSON if the reply comes first or the client takes no stream, and otherwise a stream. The
    /// flag says whether it may still end in a result.
    pub async fn respond(mut self, takes_events: bool) -> (HttpResponse, bool) {
        let first = loop {
            match poll_fn(|context| self.poll(context)).await {
                Some(Part::Reply(reply, code, upstream)) => {
                    let status = self.status(code, upstream);
                    self.session.server.meters.count(outcome(code));
                    return (json(status, reply), code.is_none());
                }
                Some(part) if takes_events => break part,
                Some(_) => {}
                None if self.session.is_closed() => return (no_session().response(), false),
                None => return (HttpResponse::Accepted().finish(), true),
            }
        };
        (self.first, self.is_streaming) = (Some(first), true);
        self.session.server.meters.streams.inc();
        let mut response = typed(HttpResponse::Ok().body(self), "text/event-stream");
        let name = HeaderName::from_static("x-accel-buffering");
        response
            .headers_mut()
            .insert(name, HeaderValue::from_static("no"));
        (response, true)
    }

    fn status(&self, code: Option<i64>, upstream: u16) -> StatusCode {
        let is_modern = self.session.is_modern;
        let status = match (code, upstream) {
            // Clients show a refusal only if it comes as an answer, and take 403 for a lack of scope.
            (None | Some(own::REFUSED), _) => 200,
            (Some(own::UPSTREAM), _) if !is_modern && self.session.is_closed() => 404,
            // These are about the gateway's own credential, which the caller cannot mend.
            (_, 401 | 403 | 407) => 502,
            (_, 404) if !is_modern => 200,
            (_, 400..) => upstream,
            (Some(own::UPSTREAM), _) => 502,
            (Some(own::UNAVAILABLE), _) => 503,
            (Some(code::PARSE_ERROR), _) => 400,
            (Some(code::METHOD_NOT_FOUND), _) if is_modern => 404,
            (
                Some(code::INVALID_REQUEST | code::UNSUPPORTED_VERSION..=code::HEADER_MISMATCH),
                _,
            ) if is_modern => 400,
            _ => 200,
        };
        StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY)
    }
}

fn outcome(code: Option<i64>) -> Outcome {
    match code {
        None => Outcome::Ok,
        Some(own::REFUSED) => Outcome::Refused,
        Some(own::UPSTREAM | own::UNAVAILABLE) => Outcome::Unavailable,
        Some(_) => Outcome::Error,
    }
}

impl MessageBody for Exchange {
    type Error = Infallible;

    fn size(&self) -> BodySize {
        BodySize::Stream
    }

    fn poll_next(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Bytes, Infallible>>> {
        let part = match self.first.take() {
            None => ready!(self.poll(context)),
            first => first,
        };
        if let Some(Part::Reply(_, code, _)) = &part {
            self.session.server.meters.count(outcome(*code));
        }
        Poll::Ready(part.map(|part| match part {
            Part::KeepAlive => Ok(Bytes::from_static(b":\n\n")),
            Part::Message(line) | Part::Reply(line, ..) => {
                Ok(format!("event: message\ndata: {line}\n\n").into())
            }
        }))
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if self.is_streaming {
            self.session.server.meters.streams.dec();
        }
        if !self.is_over {
            self.session.disconnected(self.route);
        }
    }
}
