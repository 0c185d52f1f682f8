//! Who takes what a remote server sends.

use super::fault::Fault;
use crate::wire::Line;

/// Takes what a remote receives. No method may wait.
pub trait Listener: Send + Sync {
    /// Takes one message, and says whether the request in `arrival` still lacks its reply.
    fn hear(&self, arrival: Arrival, line: Line) -> bool;

    /// The request `id` will get no reply.
    fn failed(&self, id: u64, fault: &Fault);

    /// The server has ended the session, and no other has taken its place.
    fn ended(&self, fault: &Fault);

    /// The server had forgotten the session, and so has not acted on `request`. There is a new one,
    /// under [`OnExpiry::Renew`].
    fn renewed(&self, _request: &[u8]) {}

    /// Whether reading for `request` should pause, as what came earlier has not been passed on.
    fn is_congested(&self, request: Option<u64>) -> bool;
}

/// Where a message came in.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    /// The request whose response carried it.
    pub request: Option<u64>,
    /// That response's status.
    pub status: u16,
}

impl Arrival {
    /// On a stream that belongs to no request.
    pub const ASIDE: Self = Self {
        request: None,
        status: 200,
    };
}

/// What to do when a legacy server has forgotten the session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnExpiry {
    /// Repeat the handshake, for a client that cannot be told to.
    Renew,
    /// Tell the [`Listener`].
    End,
}
