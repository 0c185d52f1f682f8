//! Signed notes (c2sp.org/signed-note): lines of text, a blank line, then a line for each signature.

use std::{fmt, str::FromStr};

use base64::{Engine as _, prelude::BASE64_STANDARD};

use crate::{
    Digest, Expected,
    key::{PublicKey, Signature, SigningKey},
};

const ED25519: u8 = 1;
const MAX_SIGNATURES: usize = 100;

/// A named key that signs notes, written as a `vkey`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verifier {
    /// The name on its signature lines.
    pub name: String,
    /// The key.
    pub key: PublicKey,
}

/// Signs `text`, which ends in a newline, as `name`.
pub fn sign(text: &str, name: &str, key: &SigningKey) -> String {
    let signature = Signature::new(key, text.as_bytes());
    let id = key_id(name, &PublicKey::of(key));
    let line = BASE64_STANDARD.encode([&id[..], &signature.0].concat());
    format!("{text}\n\u{2014} {name} {line}\n")
}

fn key_id(name: &str, key: &PublicKey) -> [u8; 4] {
    let [a, b, c, d, ..] = Digest::of_parts(&[name.as_bytes(), &[b'\n', ED25519], &key.0]).0;
    [a, b, c, d]
}

impl Verifier {
    /// The text of `note`, if it is well formed and this key signed it. Other keys' lines are ignored.
    pub fn open<'a>(&self, note: &'a str) -> Option<&'a str> {
        if note.bytes().any(|byte| byte < b' ' && byte != b'\n') {
            return None;
        }
        let (text, lines) = note.split_at_checked(note.rfind("\n\n")? + 1)?;
        let lines = lines.strip_prefix('\n')?.strip_suffix('\n')?.split('\n');
        let id = key_id(&self.name, &self.key);
        let mut signed = false;
        for (count, line) in lines.enumerate() {
            (count < MAX_SIGNATURES).then_some(())?;
            let (name, encoded) = line.strip_prefix("\u{2014} ")?.split_once(' ')?;
            let bytes = BASE64_STANDARD.decode(encoded).ok()?;
            if let Some(signature) = bytes.strip_prefix(&id).filter(|_| name == self.name) {
                let signature = Signature(signature.try_into().ok()?);
                self.key.signed(text.as_bytes(), &signature).then_some(())?;
                signed = true;
            }
        }
        signed.then_some(text)
    }
}

impl fmt::Display for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = u32::from_be_bytes(key_id(&self.name, &self.key));
        let key = BASE64_STANDARD.encode([&[ED25519][..], &self.key.0].concat());
        write!(f, "{}+{id:08x}+{key}", self.name)
    }
}

impl FromStr for Verifier {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        let read = || {
            let (name, rest) = text.split_once('+')?;
            let bytes = BASE64_STANDARD.decode(rest.split_once('+')?.1).ok()?;
            let verifier = Self {
                name: name.into(),
                key: PublicKey(*bytes.last_chunk()?),
            };
            (verifier.to_string() == text).then_some(verifier)
        };
        read().ok_or(Expected("an Ed25519 verifier key: NAME+ID+KEY"))
    }
}
