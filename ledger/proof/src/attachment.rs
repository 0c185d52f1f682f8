//! What is known of people and their machines, kept beside the log by digest.
//!
//! Every member reads the chain of authority, and nothing ever leaves the log. So a statement names
//! such content by its digest alone. The service stores it as it does a subject, shows it only to
//! those who hold a role, and drops it on an `erase`.

use serde::{Deserialize, Serialize};

use crate::{Digest, ServerName, json, statement::Body};

/// The largest attachment, in canonical bytes.
pub const MAX_BYTES: usize = 1 << 20;

/// Content that a statement names by its digest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Attachment {
    /// What it says.
    pub attached: Attached,
    profile: Profile,
    /// Random bytes, without which anyone could test a guess against the digest.
    salt: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schemas", schemars(rename = "AttachmentProfile"))]
enum Profile {
    #[serde(rename = "consent-attachment/1")]
    One,
}

/// The kinds of attachment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Attached {
    /// The reason for an amendment.
    Note(String),
    /// What a machine has.
    Inventory {
        /// Each entry of its clients' configs.
        servers: Vec<Installed>,
        /// What could not be read: the name of each such file, and the client of each such entry.
        unread: Vec<String>,
    },
}

/// One entry of a client's config, with none of its values.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Installed {
    /// The client whose config it is.
    pub client: String,
    /// The approved subject that it matches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// Whether a guard starts it.
    pub guarded: bool,
    /// The server's identity.
    pub identity: String,
    /// What the config calls it.
    pub label: ServerName,
    /// The verdict on it, as `scan` words it.
    pub verdict: String,
    /// Its package's version, unless that floats.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

impl Installed {
    /// Its identity, with its version if it has one.
    pub fn release(&self) -> String {
        match &self.version {
            Some(version) => format!("{}@{version}", self.identity),
            None => self.identity.clone(),
        }
    }
}

/// Why bytes are not the attachment that was named.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message is the variant's documentation")]
pub enum AttachmentError {
    #[error("the attachment is over the limit of 1 MiB")]
    TooLarge,
    #[error("not an attachment: {0}")]
    Shape(#[from] serde_json::Error),
    #[error("the attachment is not in canonical form, or does not have the digest {0}")]
    Digest(Digest),
}

impl Attachment {
    /// A machine that keeps its `salt` gets the same digest for as long as its inventory is the same.
    pub fn new(attached: Attached, salt: [u8; 32]) -> Self {
        Self {
            attached,
            profile: Profile::One,
            salt: Digest(salt),
        }
    }

    /// Reads the canonical `bytes` of the attachment that has `digest`.
    pub fn open(bytes: &[u8], digest: Digest) -> Result<Self, AttachmentError> {
        if bytes.len() > MAX_BYTES {
            return Err(AttachmentError::TooLarge);
        }
        let attachment: Self = serde_json::from_slice(bytes)?;
        if Digest::of(bytes) != digest || attachment.bytes() != bytes {
            return Err(AttachmentError::Digest(digest));
        }
        Ok(attachment)
    }

    /// Whether bytes that are stored beside the log are an attachment's, and not a subject's.
    pub fn is_spelled_by(stored: &[u8]) -> bool {
        stored.starts_with(br#"{"attached":"#)
    }

    /// Whether it is of the kind that `body` can name.
    pub fn fits(&self, body: &Body) -> bool {
        match self.attached {
            Attached::Note(_) => matches!(body, Body::Authority(_)),
            Attached::Inventory { .. } => matches!(body, Body::Inventory(_)),
        }
    }

    /// The canonical bytes, as stored beside the log.
    pub fn bytes(&self) -> Vec<u8> {
        json::record(self)
    }

    /// The digest that a statement names.
    pub fn digest(&self) -> Digest {
        Digest::of(self.bytes())
    }
}
