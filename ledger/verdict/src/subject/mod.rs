//! What is approved: a server's identity, its launch, and the manifests that it showed.

pub mod launch;
pub mod manifest;
pub mod matching;
pub mod proposal;
pub mod tolerance;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    launch::Launch,
    manifest::{Item, Kind, Manifest, Observation},
    tolerance::Tolerance,
};
use consent_proof::{Digest, json};

/// Names the rules by which a subject is recorded and hashed.
pub const PROFILE: &str = "consent/1";

/// The largest subject, in canonical bytes: room for four manifests of the largest size.
pub const MAX_BYTES: usize = 4 * manifest::MAX_BYTES;

/// The content that an approval binds to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Subject {
    /// The package without its version, the URL without its query, or the script's path.
    pub identity: String,
    /// How the server starts. A subject from a snapshot has none, and never satisfies a start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launch: Option<Launch>,
    /// Each distinct manifest that the server showed, sorted.
    pub manifests: Vec<Manifest>,
    /// Always [`PROFILE`].
    pub profile: String,
    /// The differences that are not drift, sorted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerances: Vec<Tolerance>,
}

/// Why bytes are not a subject.
#[derive(Debug, thiserror::Error)]
pub enum SubjectError {
    /// Not JSON of a subject's shape.
    #[error("not a subject: {0}")]
    Shape(#[from] serde_json::Error),
    /// Recorded by rules that this version does not know.
    #[error("the subject's profile is not {PROFILE}; upgrade consent")]
    Profile,
    /// A subject, but not in its one permitted spelling.
    #[error("the subject is not in canonical form")]
    NotCanonical,
    /// Other content than was asked for.
    #[error("the subject's content does not have the digest {0}")]
    Digest(Digest),
}

impl Subject {
    /// Builds a subject, whatever the order of `manifests` and however often each appears.
    pub fn new(identity: String, launch: Option<Launch>, mut manifests: Vec<Manifest>) -> Self {
        manifests.sort();
        manifests.dedup();
        Self {
            identity,
            launch,
            manifests,
            profile: PROFILE.into(),
            tolerances: Vec::new(),
        }
    }

    /// Reads a subject from a file or a stranger, with every item checked and made canonical.
    pub fn parse(bytes: &[u8]) -> Result<Self, SubjectError> {
        json::parse_nested(bytes, json::MAX_SUBJECT_DEPTH)?;
        let mut subject = Self::read(bytes)?;
        for manifest in &mut subject.manifests {
            manifest.make_canonical()?;
        }
        subject.manifests.sort();
        subject.manifests.dedup();
        subject.tolerances.sort();
        subject.tolerances.dedup();
        Ok(subject)
    }

    /// [`Subject::parse`], for bytes that must already be canonical.
    pub fn parse_canonical(bytes: &[u8]) -> Result<Self, SubjectError> {
        let subject = Self::parse(bytes)?;
        if subject.bytes() != bytes {
            return Err(SubjectError::NotCanonical);
        }
        Ok(subject)
    }

    /// Reads the subject that has `digest`. A signed digest vouches for the bytes, so this skips
    /// the checks of [`Subject::parse`], and is much faster.
    pub fn open(bytes: &[u8], digest: Digest) -> Result<Self, SubjectError> {
        if Digest::of(bytes) != digest {
            return Err(SubjectError::Digest(digest));
        }
        Self::read(bytes)
    }

    fn read(bytes: &[u8]) -> Result<Self, SubjectError> {
        let subject: Self = serde_json::from_slice(bytes)?;
        if subject.profile != PROFILE {
            return Err(SubjectError::Profile);
        }
        Ok(subject)
    }

    /// The subject as a JSON value.
    #[expect(clippy::expect_used, reason = "each item was parsed when it was made")]
    pub fn value(&self) -> serde_json::Value {
        let mut plain = Vec::new();
        json::plain(self, &mut plain);
        json::parse_nested(&plain, json::MAX_SUBJECT_DEPTH).expect("a subject is JSON")
    }

    /// The canonical bytes, as stored beside the log.
    pub fn bytes(&self) -> Vec<u8> {
        json::canonical(&self.value()).into_bytes()
    }

    /// The digest that an approval names.
    pub fn digest(&self) -> Digest {
        Digest::of(self.bytes())
    }
}
