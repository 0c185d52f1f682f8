//! One POST, and what comes back for it.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use reqwest::{Method, Response, StatusCode};

use super::{
    endpoint::Headers,
    fault::Fault,
    http::{self, EVENTS, JSON},
    listener::Arrival,
    outgoing::{Kind, Outgoing},
    session::Session,
};
use crate::{
    mirror,
    wire::{self, Message, Object},
};

/// How long a server that is only thought to speak HTTP+SSE has to show it. One that speaks
/// Streamable HTTP may hold the same GET open and say nothing.
const SSE_GUESS: Duration = Duration::from_secs(3);
/// How long it has when nothing else has worked.
const SSE_PATIENCE: Duration = Duration::from_secs(30);
/// The largest successful response that is searched for an error about the session.
const MAX_COMPLAINT_BYTES: usize = 4096;

/// Why a POST has brought no result. The listener has not been told, as it may be sent again.
pub(super) struct Failure {
    pub fault: Fault,
    /// The JSON text of the server's own error.
    pub error: Option<String>,
    /// Whether the server's words are about its session.
    pub blames_session: bool,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self {
            fault,
            error: None,
            blames_session: false,
        }
    }
}

impl Failure {
    fn of(status: StatusCode, body: &[u8]) -> Self {
        Self {
            fault: Fault::Status(status.as_u16()),
            error: error_in(body),
            blames_session: blames_session(body),
        }
    }

    /// Whether this is how a server of the other transport would answer.
    fn suggests_other_transport(&self) -> bool {
        match self.fault {
            Fault::Status(405) | Fault::ContentType => true,
            Fault::Status(400 | 404 | 406 | 415 | 501) => self.error.is_none(),
            _ => false,
        }
    }
}

impl Session {
    /// Sends `message` by whichever transport the server turns out to speak.
    pub(super) async fn post(self: &Arc<Self>, message: &Outgoing) -> Result<(), Failure> {
        let mut headers = message.headers.clone();
        let is_sse = {
            let state = self.state();
            if message.kind != Kind::Initialize && !message.is_modern {
                headers.extend(state.session_headers());
            }
            state.is_sse
        };
        if is_sse {
            return Box::pin(self.post_to_inbox(message, &headers)).await;
        }
        if self.endpoint.expects_sse.load(Relaxed) {
            match Box::pin(self.open_inbox(SSE_GUESS)).await {
                Ok(_) => return Box::pin(self.post_to_inbox(message, &headers)).await,
                Err(Fault::Status(..=501) | Fault::ContentType | Fault::NoReply) => {
                    self.endpoint.expects_sse.store(false, Relaxed);
                }
                Err(fault) => return Err(fault.into()),
            }
        }
        match self.post_to_endpoint(message, &headers).await {
            Err(failure)
                if message.kind == Kind::Initialize && failure.suggests_other_transport() =>
            {
                match Box::pin(self.open_inbox(SSE_PATIENCE)).await {
                    Ok(_) => Box::pin(self.post_to_inbox(message, &headers)).await,
                    Err(Fault::ForeignEndpoint) => Err(Fault::ForeignEndpoint.into()),
                    Err(_) => Err(failure),
                }
            }
            outcome => outcome,
        }
    }

    /// Streamable HTTP.
    async fn post_to_endpoint(&self, message: &Outgoing, headers: &Headers) -> Result<(), Failure> {
        let response = self
            .request(Method::POST, headers, message.body.clone())
            .await?;
        let response = accepted(response).await?;
        let status = response.status();
        let sent = headers.iter().find(|(name, _)| name == mirror::SESSION);
        if !message.is_modern {
            let (mut state, given) = (self.state(), response.headers().get(mirror::SESSION));
            // A server may change the id later, but a slow response must not bring an old one back.
            let is_current = state.id.as_ref() == sent.map(|(_, id)| id);
            if message.kind == Kind::Initialize || (given.is_some() && is_current) {
                state.id = given.cloned();
            }
        }
        let Some(id) = message.id else {
            drain(response).await;
            return Ok(());
        };
        let arrival = Arrival {
            request: Some(id),
            status: status.as_u16(),
        };
        if status == StatusCode::ACCEPTED && !message.is_modern && self.has_stream() {
            // The reply will come on the stream beside all requests.
            drain(response).await;
            return Ok(());
        }
        if http::is(&response, EVENTS) {
            return Ok(Box::pin(self.read_reply(response, arrival, !message.is_modern)).await?);
        }
        if !http::is(&response, JSON) {
            return Err(Fault::ContentType.into());
        }
        let body = http::body(response).await?;
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
        if sent.is_some()
            && body.len() <= MAX_COMPLAINT_BYTES
            && blames_session(body)
            && error_in(body).is_some()
        {
            return Err(Failure::of(status, body));
        }
        let mut is_awaited = true;
        if body.trim_ascii_start().starts_with(b"[") {
            for member in wire::batch(body).map_err(|_| Fault::NoReply)? {
                is_awaited &= self.hear(arrival, member.as_bytes());
            }
        } else {
            is_awaited = self.hear(arrival, body);
        }
        if is_awaited {
            return Err(Fault::NoReply.into());
        }
        Ok(())
    }

    /// HTTP+SSE, whose server answers everything on its one stream.
    async fn post_to_inbox(
        self: &Arc<Self>,
        message: &Outgoing,
        headers: &Headers,
    ) -> Result<(), Failure> {
        let inbox = self.open_inbox(SSE_PATIENCE).await?;
        self.state().due.extend(message.id);
        let (endpoint, body) = (&self.endpoint, message.body.clone());
        let response = endpoint
            .request(Method::POST, &inbox, headers, body, &self.cookies)
            .await?;
        drain(accepted(response).await?).await;
        Ok(())
    }
}

async fn accepted(response: Response) -> Result<Response, Failure> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    // The status says enough if the body cannot be read.
    let body = http::body(response).await.unwrap_or_default();
    Err(Failure::of(status, &body))
}

/// Reads a body that says nothing, so that its connection can be used again.
async fn drain(response: Response) {
    if !http::is(&response, EVENTS) {
        _ = http::body(response).await;
    }
}

/// The JSON-RPC error in a body, whatever its id: servers often leave that out.
fn error_in(body: &[u8]) -> Option<String> {
    let Ok(Message::Reply {
        outcome: Err(error),
        ..
    }) = Message::parse(body)
    else {
        return None;
    };
    Object::parse(error, &[])
        .ok()?
        .get("code")
        .map(|_| error.into())
}

fn blames_session(body: &[u8]) -> bool {
    let says = |word: &str| {
        let mut places = body.windows(word.len()).take(MAX_COMPLAINT_BYTES);
        places.any(|place| place.eq_ignore_ascii_case(word.as_bytes()))
    };
    says("session") || says("initializ")
}
