//! SHA-256 digests, written `sha256:` and 64 lower-case hex digits.

use std::{fmt, str::FromStr};

use sha2::{Digest as _, Sha256};

use crate::textual::{Expected, textual};

/// A SHA-256 digest.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 32]);

textual!(Digest, "^sha256:[0-9a-f]{64}$");

impl Digest {
    /// Stands for "none": the parent of the first entry, and an empty part of the state map.
    pub const ZERO: Self = Self([0; 32]);

    /// Hashes `bytes`.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Hashes `parts` as if they were one run of bytes.
    pub fn of_parts(parts: &[&[u8]]) -> Self {
        let mut hasher = Sha256::new();
        parts.iter().for_each(|part| hasher.update(part));
        Self(hasher.finalize().into())
    }

    /// The hex digits alone, as in file names.
    pub fn hex(&self) -> String {
        faster_hex::hex_string(&self.0)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = [0; 64];
        f.write_str("sha256:")?;
        f.write_str(faster_hex::hex_encode(&self.0, &mut digits).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for Digest {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        let mut bytes = [0; 32];
        text.strip_prefix("sha256:")
            .filter(|digits| digits.len() == 64 && !digits.bytes().any(|b| b.is_ascii_uppercase()))
            .and_then(|digits| faster_hex::hex_decode(digits.as_bytes(), &mut bytes).ok())
            .ok_or(Expected("a digest: `sha256:` and 64 lower-case hex digits"))?;
        Ok(Self(bytes))
    }
}
