//! What is approved: a server's identity, its launch, and the manifests that it showed.

pub mod launch;
pub mod manifest;
pub mod matching;
pub mod proposal;
pub mod tolerance;

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub use self::{
    launch::Launch,
    manifest::{Item, Kind, Manifest, Observation},
    tolerance::Tolerance,
};
use consent_proof::{Digest, Format, json};

/// The largest subject, in canonical bytes: room for four manifests of the largest size.
pub const MAX_BYTES: usize = 4 * manifest::MAX_BYTES;

/// The content that an approval binds to.
#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    /// The package without its version, the URL without its query, or the script's path.
    pub identity: String,
    /// How the server starts. A subject from a snapshot has none, and never satisfies a start.
    pub launch: Option<Launch>,
    /// Each distinct manifest that the server showed, sorted.
    pub manifests: Vec<Manifest>,
    /// The differences that are not drift, sorted.
    pub tolerances: Vec<Tolerance>,
    /// Whether a remote server was approved unread, so that this covers its launch and no item.
    pub endpoint_only: bool,
}

/// The content that an approval binds to.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct Stored<'a> {
    /// Whether a remote server was approved unread, so that this covers its launch and no item.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    endpoint_only: bool,
    /// The package without its version, the URL without its query, or the script's path.
    identity: Cow<'a, str>,
    /// How the server starts. A subject from a snapshot has none, and never satisfies a start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    launch: Option<Cow<'a, Launch>>,
    /// Each distinct manifest that the server showed, sorted.
    manifests: Cow<'a, [Manifest]>,
    /// `consent/2` if it uses anything of format 2, and otherwise `consent/1`.
    profile: Cow<'a, str>,
    /// The differences that are not drift, sorted.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    tolerances: Cow<'a, [Tolerance]>,
}

/// The profile of a subject that needs `format`. It names the rules by which that is recorded.
pub fn profile(format: Format) -> &'static str {
    match format {
        Format::One => "consent/1",
        Format::Two => "consent/2",
    }
}

/// Why bytes are not a subject.
#[derive(Debug, thiserror::Error)]
pub enum SubjectError {
    /// Not JSON of a subject's shape.
    #[error("not a subject: {0}")]
    Shape(#[from] serde_json::Error),
    /// Recorded by rules that this version does not know, or not by those that it names.
    #[error(
        "the subject's profile is not {0}, as its content needs; if a later version made it, upgrade consent"
    )]
    Profile(&'static str),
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
            tolerances: Vec::new(),
            endpoint_only: false,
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
        serde_json::from_slice::<Stored<'_>>(bytes)?.into_subject()
    }

    /// The earliest format of a ledger that can hold it.
    pub fn format(&self) -> Format {
        // One line for each thing that consent 0.1.0 cannot read, or would read otherwise.
        let additions: &[bool] = &[
            self.lock().is_some(),
            self.launch.iter().any(|launch| !launch.code.is_empty()),
            self.launch.iter().any(|launch| !launch.fetches.is_empty()),
            self.endpoint_only,
            self.tolerances
                .iter()
                .any(|one| one.format() == Format::Two),
            self.launch.iter().any(|it| it.slots().next().is_some()),
        ];
        Format::needed(additions.contains(&true))
    }

    /// The lock of its package, if it has one.
    pub fn lock(&self) -> Option<&launch::Lock> {
        self.launch.as_ref()?.package.as_ref()?.lock.as_ref()
    }

    /// This subject as a request holds it: with a version, and no lock that a requester could doctor.
    pub fn without_lock(&self) -> Self {
        let mut subject = self.clone();
        if let Some(package) = subject
            .launch
            .as_mut()
            .and_then(|launch| launch.package.as_mut())
        {
            package.lock = None;
        }
        subject
    }

    /// Names the rules by which it is recorded and hashed.
    pub fn profile(&self) -> &'static str {
        profile(self.format())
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

impl Stored<'_> {
    fn into_subject(self) -> Result<Subject, SubjectError> {
        let subject = Subject {
            identity: self.identity.into_owned(),
            launch: self.launch.map(Cow::into_owned),
            manifests: self.manifests.into_owned(),
            tolerances: self.tolerances.into_owned(),
            endpoint_only: self.endpoint_only,
        };
        if self.profile != subject.profile() {
            return Err(SubjectError::Profile(subject.profile()));
        }
        Ok(subject)
    }
}

impl Serialize for Subject {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = Stored {
            endpoint_only: self.endpoint_only,
            identity: Cow::Borrowed(&self.identity),
            launch: self.launch.as_ref().map(Cow::Borrowed),
            manifests: Cow::Borrowed(&self.manifests),
            profile: Cow::Borrowed(self.profile()),
            tolerances: Cow::Borrowed(&self.tolerances),
        };
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Subject {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Stored::deserialize(input)?
            .into_subject()
            .map_err(de::Error::custom)
    }
}

#[cfg(feature = "schemas")]
impl schemars::JsonSchema for Subject {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Subject".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        Stored::json_schema(generator)
    }
}
