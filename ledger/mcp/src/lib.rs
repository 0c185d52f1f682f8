//! The protocol: wire formats, transports, capture and the relay.

pub mod capture;
pub mod lab;
pub mod mirror;
pub mod protocol;
pub mod pump;
pub mod relay;
pub mod remote;
pub mod snapshot;
pub mod wire;

mod cursors;
mod line;

pub use consent_launch as launch;

pub use self::line::Line;
