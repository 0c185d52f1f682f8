//! The two notes that the ledger signs about its tree.
//!
//! A checkpoint (c2sp.org/tlog-checkpoint) is three lines: origin, size and root. A head is a
//! version line, those three, and a time in milliseconds. A head's second line is not a number,
//! so neither can be taken for the other.

use std::slice;

use base64::{Engine as _, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

use super::note::{self, Verifier};
use crate::{Digest, Time, key::SigningKey};

const HEAD_VERSION: &str = "consent-ledger-head/1\n";

/// The name of the ledger `id` in notes.
pub fn origin(id: Digest) -> String {
    format!("consent-ledger/{}", id.hex())
}

/// The log's name in a head or a checkpoint, unchecked.
pub fn claimed_origin(note: &str) -> Option<&str> {
    claims(note).next()
}

/// The size in a head or a checkpoint, unchecked: which key must have signed it depends on that.
pub fn claimed_size(note: &str) -> Option<u64> {
    claims(note).nth(1)?.parse().ok()
}

fn claims(note: &str) -> impl Iterator<Item = &str> {
    note.strip_prefix(HEAD_VERSION).unwrap_or(note).lines()
}

/// A tree's size and root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {
    /// The tree's root.
    pub root: Digest,
    /// The number of entries.
    pub size: u64,
}

impl Checkpoint {
    /// Signs the checkpoint of the log `origin`.
    pub fn sign(&self, origin: &str, key: &SigningKey) -> String {
        note::sign(&self.text(origin), origin, key)
    }

    /// Reads a checkpoint that `verifier` signed, of the log that has its name. The ledger writes no
    /// extension lines, and a cosignature would have to cover them, so they are refused.
    pub fn open(note: &str, verifier: &Verifier) -> Option<Self> {
        let (checkpoint, extensions) = Self::read(verifier.open(note)?, &verifier.name)?;
        extensions.is_empty().then_some(checkpoint)
    }

    pub(super) fn text(&self, origin: &str) -> String {
        let root = BASE64_STANDARD.encode(self.root.0);
        format!("{origin}\n{}\n{root}\n", self.size)
    }

    /// Returns the lines that follow too.
    fn read<'a>(text: &'a str, origin: &str) -> Option<(Self, &'a str)> {
        let mut lines = text.lines().skip(1);
        let size = lines.next()?.parse().ok()?;
        let root = Digest(
            BASE64_STANDARD
                .decode(lines.next()?)
                .ok()?
                .try_into()
                .ok()?,
        );
        let checkpoint = Self { size, root };
        Some((checkpoint, text.strip_prefix(&checkpoint.text(origin))?))
    }
}

/// The ledger's signed word that at `time` its log had this size and root.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Head {
    /// The signed note, which is the evidence.
    pub note: String,
    /// The tree's root.
    pub root: Digest,
    /// The number of entries.
    pub size: u64,
    /// When the ledger last saw that this was its tip.
    pub time: Time,
}

impl Head {
    /// Signs a head of the log `origin`.
    pub fn sign(tree: Checkpoint, time: Time, origin: &str, key: &SigningKey) -> Self {
        Self::sign_with_each(tree, time, origin, slice::from_ref(key))
    }

    /// The same, with a signature line by each of `keys`.
    pub fn sign_with_each(tree: Checkpoint, time: Time, origin: &str, keys: &[SigningKey]) -> Self {
        let text = format!("{HEAD_VERSION}{}{}\n", tree.text(origin), time.millis());
        let mut note = format!("{text}\n");
        note.extend(
            keys.iter()
                .map(|key| note::signature_line(&text, origin, key)),
        );
        Self {
            note,
            root: tree.root,
            size: tree.size,
            time,
        }
    }

    /// Reads a head that `verifier` signed, of the log that has its name.
    pub fn open(note: &str, verifier: &Verifier) -> Option<Self> {
        let text = verifier.open(note)?.strip_prefix(HEAD_VERSION)?;
        let (Checkpoint { size, root }, rest) = Checkpoint::read(text, &verifier.name)?;
        let time = Time::from_millis(rest.strip_suffix('\n')?.parse().ok()?);
        Some(Self {
            note: note.into(),
            root,
            size,
            time,
        })
    }

    /// The size and root alone.
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            size: self.size,
            root: self.root,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::key::PublicKey;

    #[test]
    fn a_head_and_a_checkpoint_cannot_be_taken_for_each_other() {
        let key = SigningKey::from_bytes(&[1; 32]);
        let name = origin(Digest::ZERO);
        let tree = Checkpoint {
            size: 7,
            root: Digest::of("root"),
        };
        let head = Head::sign(tree, Time::from_millis(5), &name, &key);
        let checkpoint = tree.sign(&name, &key);
        let verifier = Verifier {
            name,
            key: PublicKey::of(&key),
        };
        assert_eq!(Head::open(&head.note, &verifier).as_ref(), Some(&head));
        assert_eq!(Checkpoint::open(&checkpoint, &verifier), Some(tree));
        assert_eq!(Head::open(&checkpoint, &verifier), None);
        assert_eq!(Checkpoint::open(&head.note, &verifier), None);
        let extended = note::sign(
            &(tree.text(&verifier.name) + "more\n"),
            &verifier.name,
            &key,
        );
        assert_eq!(Checkpoint::open(&extended, &verifier), None);
    }
}
