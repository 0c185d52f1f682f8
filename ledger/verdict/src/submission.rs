//! What a client sends to be appended, and the ledger reads with [`Signed::parse_sent`].

use consent_proof::{
    attachment::Attachment,
    key::{PublicKey, Signature},
    statement::{Signed, Statement},
};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::subject::Subject;

/// A signed statement, with the subject that it names if the ledger may not have it.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Submission {
    /// The signer's key.
    pub key: PublicKey,
    /// The signature.
    pub signature: Signature,
    /// The statement.
    pub statement: Statement,
    /// The subject or the attachment, in its canonical bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schemas", schemars(with = "Option<Stored>"))]
    pub subject: Option<Box<RawValue>>,
}

/// What is stored beside the log.
#[cfg(feature = "schemas")]
#[derive(schemars::JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum Stored {
    Subject(Box<Subject>),
    Attachment(Attachment),
}

impl Submission {
    /// Joins a statement and a subject.
    pub fn new(signed: Signed, subject: Option<&Subject>) -> Self {
        Self::of_bytes(signed, subject.map(Subject::bytes))
    }

    /// Joins a statement and its attachment.
    pub fn with_attachment(signed: Signed, attachment: &Attachment) -> Self {
        Self::of_bytes(signed, Some(attachment.bytes()))
    }

    fn of_bytes(signed: Signed, stored: Option<Vec<u8>>) -> Self {
        let Signed {
            key,
            signature,
            statement,
        } = signed;
        let text = stored.and_then(|bytes| String::from_utf8(bytes).ok());
        Self {
            key,
            signature,
            statement,
            subject: text.and_then(|t| RawValue::from_string(t).ok()),
        }
    }
}
