//! Sealing: a slow hash that binds a secret without revealing it.

use argon2::{Algorithm, Argon2, Block, Params, Version};
use consent_proof::Digest;

use super::Position;

const MEMORY_KIB: u32 = 19 * 1024;
const PASSES: u32 = 2;
/// Once a block of up to 32 MiB has been freed, glibc serves the next from its heap and keeps it
/// for good. A larger one always goes back to the system, and pages that stay untouched are free.
const RESERVED_KIB: usize = 33 * 1024;

/// Ties a seal to one position of one server, so that equal secrets do not look equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Salt(pub [u8; 32]);

impl Salt {
    /// The salt of `position` in a launch of the server with this `identity`.
    pub fn new(identity: &str, position: Position<'_>) -> Self {
        Self(Digest::of(format!("consent/1 seal\0{identity}\0{position}")).0)
    }
}

/// Computes seals. Each takes tens of milliseconds, so an implementation may remember them.
pub trait Sealer: Send + Sync {
    /// What [`Argon2Sealer`] returns for `secret` and `salt`.
    fn seal(&self, salt: Salt, secret: &str) -> String;
}

/// Argon2id with 19 MiB, two passes and one lane, as 64 hex digits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Argon2Sealer;

impl Sealer for Argon2Sealer {
    #[expect(
        clippy::expect_used,
        reason = "the parameters are constants, and no launch holds a value of 4 GiB"
    )]
    fn seal(&self, salt: Salt, secret: &str) -> String {
        let mut hash = [0; 32];
        let params = Params::new(MEMORY_KIB, PASSES, 1, Some(hash.len())).expect("valid costs");
        let mut memory = Vec::with_capacity(RESERVED_KIB);
        memory.resize(params.block_count(), Block::default());
        Argon2::new(Algorithm::Argon2id, Version::V0x13, params)
            .hash_password_into_with_memory(secret.as_bytes(), &salt.0, &mut hash, memory)
            .expect("valid lengths");
        faster_hex::hex_string(&hash)
    }
}
