//! The append-only log: entries, the Merkle tree over them, and what the ledger signs about it.

mod entry;
mod head;
pub mod merkle;
pub mod note;
pub mod tile;

pub use self::{
    entry::{Entry, Record},
    head::{Checkpoint, Head, origin},
    merkle::{Proof, Tree},
};
