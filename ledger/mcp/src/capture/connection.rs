//! What capture needs of a transport.

use std::time::Instant;

use super::error::Cause;

/// A server that can be connected to afresh.
pub trait Server {
    /// Opens a connection. With `elsewhere`, the server runs in another time zone and locale if
    /// that is ours to choose.
    fn connect(&self, elsewhere: bool) -> Result<Box<dyn Connection>, Cause>;
}

/// Carries messages to and from one server.
pub trait Connection {
    /// Sends one message, without waiting for the server to read it.
    fn send(&mut self, message: String);

    /// The next message.
    fn receive(&mut self, deadline: Instant) -> Result<Vec<u8>, Cause>;

    /// The end of the server's log, without secrets.
    fn log(&self) -> Vec<String>;
}
