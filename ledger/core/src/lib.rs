//! The formats, proofs and rules of the consent ledger.
//!
//! Nothing here does I/O or reads a clock: bytes and time are arguments.

pub mod diff;
pub mod digest;
pub mod json;
pub mod subject;
pub mod text;

mod textual;

pub use digest::Digest;
pub use textual::Expected;
