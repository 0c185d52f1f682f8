//! For a driver whose client sends each request on a channel of its own, as over HTTP.
//!
//! The driver numbers these routes, and the relay says which route each message belongs to. So
//! several clients of one principal can share a relay, though their request ids collide.

use consent_proof::Time;

use super::{Output, Relay, pending::Origin};
use crate::wire::{self, Line, Object};

impl Relay {
    /// Takes one request, or one batch, which ends with an [`Output::Settled`] for `route`.
    pub fn from_route(&mut self, route: u64, message: &[u8], now: Time) {
        self.route = Some(route);
        self.from_client(Line::Whole(message), now);
        self.route = None;
    }

    /// Cancels what `route` has asked, as nobody waits for it now.
    pub fn abandon(&mut self, route: u64) {
        self.withdraw(|origin| origin.route == Some(route), &Object::default());
    }

    /// Whether the request that the server knows as `id` lacks its reply.
    pub fn awaits(&self, id: u64) -> bool {
        self.exchanges.pending.contains_key(&id)
    }

    /// Sends a notification that belongs to `route`, if that is known.
    pub(super) fn notify(&mut self, route: Option<u64>, line: String) {
        self.out.extend(route.map(Output::Route));
        self.out.push_back(Output::Client(line));
    }

    /// Sends the last that a request or a batch gets, if it gets anything.
    pub(super) fn finish(
        &mut self,
        route: Option<u64>,
        reply: Option<String>,
        error: Option<&str>,
    ) {
        let code = error.map(|error| wire::error_code(error).unwrap_or_default());
        match route {
            Some(route) => self.out.push_back(Output::Settled { route, reply, code }),
            None => self.out.extend(reply.map(Output::Client)),
        }
    }

    /// Notes that a request will get no reply.
    pub(super) fn drop_request(&mut self, origin: &Origin) {
        match origin.batch {
            Some(_) => self.settle(origin.batch),
            None => self.finish(origin.route, None, None),
        }
    }
}
