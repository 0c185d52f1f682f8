//! The append-only log: entries, the Merkle tree over them, and what the ledger signs about it.

mod cosign;
mod entry;
mod head;
pub mod merkle;
pub mod note;
pub mod tile;

pub use self::{
    cosign::{AddCheckpoint, CosignerKey},
    entry::Entry,
    head::{Checkpoint, Head, claimed_origin, claimed_size, origin},
    merkle::{Proof, Tree},
};
