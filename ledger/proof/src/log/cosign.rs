//! Cosignatures (c2sp.org/tlog-cosignature), and the request for one (c2sp.org/tlog-witness).
//!
//! A cosignature is a note's signature line whose bytes start with a time in seconds. It says that
//! at that time the cosigner knew of no later tree, and that this one extends all that it had seen.

use std::{fmt, str::FromStr};

use base64::{Engine as _, prelude::BASE64_STANDARD};

use super::{
    Checkpoint, Proof,
    note::{NamedKey, is_key_name},
};
use crate::{
    Digest, Time,
    key::{PublicKey, Signature, SigningKey},
    textual::{Expected, textual},
};

const COSIGNATURE_V1: u8 = 4;
const MAX_PROOF: usize = 63;

/// A witness's or a mirror's name and key, written as a `vkey`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct CosignerKey {
    name: String,
    key: PublicKey,
}

textual!(CosignerKey, r"^[^+\s]+\+[0-9a-f]{8}\+B[A-Za-z0-9+/]{43}$");

impl CosignerKey {
    /// The cosigner `name`, which must have no space and no plus sign.
    pub fn new(name: &str, key: PublicKey) -> Result<Self, Expected> {
        if !is_key_name(name) || name.contains(char::is_control) {
            return Err(Expected("a name with no space and no plus sign"));
        }
        let name = name.into();
        Ok(Self { name, key })
    }

    /// The name on its signature lines.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The key.
    pub fn key(&self) -> &PublicKey {
        &self.key
    }

    fn named(&self) -> NamedKey<'_> {
        NamedKey {
            name: &self.name,
            algorithm: COSIGNATURE_V1,
            key: self.key,
        }
    }

    /// The line by which `private`, this cosigner's key, cosigns the log `origin` at `time`.
    pub fn cosign(
        &self,
        origin: &str,
        tree: Checkpoint,
        time: Time,
        private: &SigningKey,
    ) -> String {
        let seconds = time.since(Time::default());
        let signature = Signature::new(private, message(origin, tree, seconds).as_bytes());
        self.named()
            .line(&[&seconds.to_be_bytes()[..], &signature.bytes].concat())
    }

    /// This cosigner's first line among `lines`, and its time, if it cosigns `tree`.
    pub fn find<'a>(
        &self,
        lines: &'a str,
        origin: &str,
        tree: Checkpoint,
    ) -> Option<(&'a str, Time)> {
        let (line, bytes) = self.named().signatures(lines)?.into_iter().next()?;
        let (seconds, signature) = bytes.split_first_chunk()?;
        let (seconds, signature) = (
            u64::from_be_bytes(*seconds),
            Signature::from(<[u8; 64]>::try_from(signature).ok()?),
        );
        let is_valid = seconds.cast_signed() > 0
            && self
                .key
                .signed(message(origin, tree, seconds).as_bytes(), &signature);
        is_valid.then_some((line, Time::default().plus(seconds)))
    }
}

fn message(origin: &str, tree: Checkpoint, seconds: u64) -> String {
    format!("cosignature/v1\ntime {seconds}\n{}", tree.text(origin))
}

impl fmt::Display for CosignerKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.named().fmt(f)
    }
}

impl FromStr for CosignerKey {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        let named = NamedKey::parse(text, COSIGNATURE_V1);
        let named = named.ok_or(Expected("an Ed25519 cosigner's key (type 4): NAME+ID+KEY"))?;
        Self::new(named.name, named.key)
    }
}

/// The body of a witness's `add-checkpoint`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AddCheckpoint {
    /// The size that the witness is thought to hold.
    pub old: u64,
    /// Proves that the checkpoint extends that size.
    pub proof: Proof,
    /// The signed checkpoint.
    pub checkpoint: String,
}

impl fmt::Display for AddCheckpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "old {}", self.old)?;
        for hash in &self.proof.0 {
            writeln!(f, "{}", BASE64_STANDARD.encode(hash.0))?;
        }
        write!(f, "\n{}", self.checkpoint)
    }
}

impl FromStr for AddCheckpoint {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        let read = || {
            let (start, checkpoint) = text.split_once("\n\n")?;
            let mut lines = start.split('\n');
            let old = lines.next()?.strip_prefix("old ")?.parse().ok()?;
            let hash = |line| Some(Digest(BASE64_STANDARD.decode(line).ok()?.try_into().ok()?));
            let proof = Proof(lines.take(MAX_PROOF).map(hash).collect::<Option<_>>()?);
            let request = Self {
                old,
                proof,
                checkpoint: checkpoint.into(),
            };
            (request.to_string() == text).then_some(request)
        };
        read().ok_or(Expected(
            "`old SIZE`, a proof's lines, an empty line and a checkpoint",
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cosignature_holds_only_for_its_log_its_tree_and_its_time() {
        let private = SigningKey::from_bytes(&[2; 32]);
        let cosigner = CosignerKey::new("witness.test/a", PublicKey::of(&private)).unwrap();
        assert_eq!(cosigner.to_string().parse(), Ok(cosigner.clone()));
        let tree = Checkpoint {
            size: 7,
            root: Digest::of("root"),
        };
        let line = cosigner.cosign("log", tree, Time::from_millis(9_999), &private);
        let lines = format!("\u{2014} another AAAAAAAA\n{line}");
        assert_eq!(
            cosigner.find(&lines, "log", tree),
            Some((&*line, Time::from_millis(9_000)))
        );
        assert_eq!(cosigner.find(&line, "other", tree), None);
        assert_eq!(
            cosigner.find(&line, "log", Checkpoint { size: 8, ..tree }),
            None
        );

        for seconds in [0u64, 1 << 63] {
            let signature = Signature::new(&private, message("log", tree, seconds).as_bytes());
            let line = cosigner
                .named()
                .line(&[&seconds.to_be_bytes()[..], &signature.bytes].concat());
            assert_eq!(cosigner.find(&line, "log", tree), None);
        }

        let (_, mut bytes) = cosigner.named().signatures(&line).unwrap().remove(0);
        bytes[7] += 1;
        assert_eq!(
            cosigner.find(&cosigner.named().line(&bytes), "log", tree),
            None
        );
    }

    #[test]
    fn a_request_has_exactly_one_spelling() {
        let proof = Proof(vec![Digest::ZERO; 2]);
        let request = AddCheckpoint {
            old: 3,
            proof,
            checkpoint: "log\n\nline\n".into(),
        };
        let text = request.to_string();
        assert_eq!(text.parse(), Ok(request));
        for other in [
            text.replace("old 3", "old 03"),
            text.replacen("AAAA", "", 1),
            text.replace("old", "new"),
        ] {
            assert!(other.parse::<AddCheckpoint>().is_err(), "{other}");
        }
    }
}
