//! Hearing the upstream for a session, without keeping the session alive.

use std::sync::Weak;

use consent_mcp::{
    remote::{Fault, Listener, Source},
    wire::Line,
};

use super::Session;
use crate::lock;

#[derive(Clone)]
pub(crate) struct Ear(pub(super) Weak<Session>);

impl Ear {
    /// The process is gone. `why` completes "the server".
    pub fn gone(&self, why: &str) {
        self.0.upgrade().map(|session| session.end(why));
    }
}

impl Listener for Ear {
    fn hear(&self, source: Source, line: Line) -> bool {
        self.0.upgrade().is_some_and(|session| {
            session.step(source, |inner, now| {
                inner.relay.from_server(line, now);
                source.request.is_some_and(|id| inner.relay.awaits(id))
            })
        })
    }

    fn failed(&self, id: u64, fault: &Fault) {
        if let Some(session) = self.0.upgrade() {
            let reply = fault.reply(session.server.name.as_str(), id);
            let source = Source {
                request: Some(id),
                // A client that meets these falls back to the other era, as it would with no gateway.
                status: match *fault {
                    Fault::Status(status @ (400 | 404 | 405)) if session.is_modern => status,
                    Fault::Status(429) => 429,
                    _ => 502,
                },
            };
            self.hear(source, Line::Whole(reply.as_bytes()));
        }
    }

    fn ended(&self, fault: &Fault) {
        self.gone(&fault.to_string());
    }

    fn is_congested(&self, request: Option<u64>) -> bool {
        (self.0.upgrade()).is_some_and(|session| lock(&session.inner).waiters.is_congested(request))
    }
}
