//! An entry: one link of the hash chain, and one leaf of the tree.
//!
//! Its bytes are a version (1), the index and the time in milliseconds as big-endian 64-bit
//! integers, and three digests: the previous entry's, the signed statement's and the state's.

use serde::{Deserialize, Serialize};

use super::merkle;
use crate::{Digest, Time};

const VERSION: u8 = 1;

/// What the ledger commits to when it accepts a statement. It holds nothing private.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Entry {
    /// Its place in the log, from zero.
    pub index: u64,
    /// The hash of the entry before it; zeros for the first.
    pub previous: Digest,
    /// The root of the state after it.
    pub state: Digest,
    /// The digest of the signed statement.
    pub statement: Digest,
    /// The ledger's time, which never goes back.
    pub time: Time,
}

impl Entry {
    /// The length of an entry's bytes.
    pub const LEN: usize = 1 + 2 * 8 + 3 * 32;

    /// The bytes that are hashed, stored and published.
    pub fn bytes(&self) -> [u8; Self::LEN] {
        let mut bytes = [VERSION; Self::LEN];
        bytes[1..9].copy_from_slice(&self.index.to_be_bytes());
        bytes[9..17].copy_from_slice(&self.time.millis().to_be_bytes());
        bytes[17..]
            .copy_from_slice([self.previous.0, self.statement.0, self.state.0].as_flattened());
        bytes
    }

    /// Reads an entry's bytes.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (index, rest) = bytes.strip_prefix(&[VERSION])?.split_first_chunk()?;
        let (millis, rest) = rest.split_first_chunk()?;
        let ([previous, statement, state], []) = rest.as_chunks() else {
            return None;
        };
        let millis = u64::from_be_bytes(*millis);
        Some(Self {
            index: u64::from_be_bytes(*index),
            previous: Digest(*previous),
            state: Digest(*state),
            statement: Digest(*statement),
            time: Some(Time::from_millis(millis)).filter(|time| time.millis() == millis)?,
        })
    }

    /// The entry's hash, in the chain and in the tree alike.
    pub fn hash(&self) -> Digest {
        merkle::leaf_hash(&self.bytes())
    }
}
