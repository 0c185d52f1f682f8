//! Ed25519 keys, and the SSH signature format (`PROTOCOL.sshsig`) in which statements are signed.

use std::{cell::Cell, fmt, str::FromStr};

use base64::{Engine as _, display::Base64Display, prelude::BASE64_STANDARD};
pub use ed25519_dalek::SigningKey;
use ed25519_dalek::{Signer as _, VerifyingKey};

use crate::{
    Digest,
    textual::{Expected, textual},
};

/// Keeps a statement's signature from being valid anywhere else, such as on a git commit.
pub const NAMESPACE: &str = "consent-ledger";

const ALGORITHM: &str = "ssh-ed25519";
const HASH: &str = "sha256";
const MAGIC: &[u8] = b"SSHSIG";

/// An Ed25519 public key, written as in an OpenSSH `.pub` file, without the comment.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PublicKey(pub [u8; 32]);

textual!(PublicKey, "^ssh-ed25519 [A-Za-z0-9+/]{68}$");

/// An Ed25519 signature, written in base64.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Signature(pub [u8; 64]);

textual!(Signature, "^[A-Za-z0-9+/]{86}==$");

impl PublicKey {
    /// The public half of `key`.
    pub fn of(key: &SigningKey) -> Self {
        Self(key.verifying_key().to_bytes())
    }

    /// Whether `signature` is this key's over `message`, by the strict rules.
    pub fn signed(&self, message: &[u8], signature: &Signature) -> bool {
        let signature = ed25519_dalek::Signature::from_bytes(&signature.0);
        (self.point()).is_some_and(|key| key.verify_strict(message, &signature).is_ok())
    }

    /// Decompressing a key is a tenth of a check, and one key often signs many in a row.
    fn point(&self) -> Option<VerifyingKey> {
        thread_local!(static LAST: Cell<Option<VerifyingKey>> = const { Cell::new(None) });
        let last = LAST.get().filter(|key| *key.as_bytes() == self.0);
        LAST.set(last.or_else(|| VerifyingKey::from_bytes(&self.0).ok()));
        LAST.get()
    }

    /// Whether this is no point of the curve, or one for which anybody can sign.
    pub fn is_weak(&self) -> bool {
        VerifyingKey::from_bytes(&self.0).map_or(true, |key| key.is_weak())
    }

    /// The key in SSH's wire encoding.
    pub fn ssh_blob(&self) -> Vec<u8> {
        ssh_strings(&[], &[ALGORITHM.as_bytes(), &self.0])
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let blob = self.ssh_blob();
        write!(
            f,
            "{ALGORITHM} {}",
            Base64Display::new(&blob, &BASE64_STANDARD)
        )
    }
}

impl FromStr for PublicKey {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        let read = || {
            let encoded = text.strip_prefix(ALGORITHM)?.strip_prefix(' ')?;
            let blob = BASE64_STANDARD.decode(encoded).ok()?;
            let key = Self(*blob.last_chunk()?);
            (key.ssh_blob() == blob).then_some(key)
        };
        read().ok_or(Expected("an Ed25519 public key: `ssh-ed25519 AAAA...`"))
    }
}

impl Signature {
    /// Signs `message` as it is.
    pub fn new(key: &SigningKey, message: &[u8]) -> Self {
        Self(key.sign(message).to_bytes())
    }

    /// A statement's signature as the file that `ssh-keygen -Y verify` reads.
    pub fn armored(&self, key: &PublicKey) -> String {
        let signature = ssh_strings(&[], &[ALGORITHM.as_bytes(), &self.0]);
        let (key, namespace, hash) = (key.ssh_blob(), NAMESPACE.as_bytes(), HASH.as_bytes());
        let start = [MAGIC, &1u32.to_be_bytes()].concat();
        let blob = ssh_strings(&start, &[&key, namespace, b"", hash, &signature]);
        let lines = blob
            .chunks(57)
            .map(|line| BASE64_STANDARD.encode(line) + "\n");
        let lines: String = lines.collect();
        format!("-----BEGIN SSH SIGNATURE-----\n{lines}-----END SSH SIGNATURE-----\n")
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Base64Display::new(&self.0, &BASE64_STANDARD).fmt(f)
    }
}

impl FromStr for Signature {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        let bytes = BASE64_STANDARD.decode(text).ok();
        let bytes = bytes.and_then(|bytes| bytes.try_into().ok());
        bytes
            .map(Self)
            .ok_or(Expected("a signature: 64 bytes in base64"))
    }
}

/// The bytes that a key signs to make an SSH signature over `message`.
pub(crate) fn ssh_signing_input(message: &[u8]) -> Vec<u8> {
    let digest = Digest::of(message);
    ssh_strings(
        MAGIC,
        &[NAMESPACE.as_bytes(), b"", HASH.as_bytes(), &digest.0],
    )
}

fn ssh_strings(start: &[u8], strings: &[&[u8]]) -> Vec<u8> {
    let mut out = Vec::with_capacity(96);
    out.extend(start);
    for string in strings {
        out.extend((string.len() as u32).to_be_bytes());
        out.extend(*string);
    }
    out
}
