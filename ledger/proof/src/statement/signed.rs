//! A statement with its signature, before and after that is checked.

use std::ops::Deref;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{MAX_BYTES, Statement};
use crate::{
    Digest, Format, Violation, json,
    key::{PublicKey, Signature, SigningKey, ssh_signing_input},
    time::time_of,
};

/// A statement, a key, and what is claimed to be that key's signature over it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Signed {
    /// The signer's key.
    pub key: PublicKey,
    /// The Ed25519 signature of an SSH signature over the statement's canonical bytes.
    pub signature: Signature,
    /// The statement.
    pub statement: Statement,
}

impl Statement {
    /// Signs with a key in memory.
    pub fn sign(self, key: &SigningKey) -> Signed {
        let signature = Signature::new(key, &self.signing_input());
        Signed {
            key: PublicKey::of(key),
            signature,
            statement: self,
        }
    }

    /// The bytes for a key held elsewhere, such as in an SSH agent, to sign.
    pub fn signing_input(&self) -> Vec<u8> {
        ssh_signing_input(&self.bytes())
    }
}

impl Signed {
    /// Reads a signed statement, without checking its signature.
    pub fn parse(bytes: &[u8]) -> Result<Self, Violation> {
        if bytes.len() > MAX_BYTES {
            return Err(Violation::TooLarge);
        }
        read(bytes)
    }

    /// Reads one that is sent to be appended, and the `subject` that may come with it.
    pub fn parse_sent(bytes: &[u8]) -> Result<(Self, Option<Box<RawValue>>), Violation> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Submission {
            key: PublicKey,
            signature: Signature,
            statement: Statement,
            subject: Option<Box<RawValue>>,
        }
        let sent: Submission = read(bytes)?;
        let signed = Self {
            key: sent.key,
            signature: sent.signature,
            statement: sent.statement,
        };
        Ok((signed, sent.subject))
    }
}

fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Violation> {
    serde_json::from_slice(bytes).map_err(|error| Violation::Malformed(error.to_string()))
}

/// A statement that its key did sign. Whether that key may say it is for the rules to decide.
#[derive(Clone, Debug)]
pub struct Authentic {
    signed: Signed,
    bytes: Vec<u8>,
    digest: Digest,
}

/// What the statement follows in canonical bytes. Neither a key nor a signature has a comma.
const STATEMENT_FIELD: &[u8] = br#","statement":"#;

impl Authentic {
    /// Checks the form and the signature.
    pub fn check(signed: Signed) -> Result<Self, Violation> {
        let Signed {
            key,
            signature,
            statement,
        } = &signed;
        let version = Format::try_from(statement.version)
            .map_err(|_| Violation::Version(statement.version))?;
        if version != statement.format() {
            return Err(Violation::Malformed(format!(
                "what it holds has version {}, not {version}",
                statement.format()
            )));
        }
        if statement.id.get_version_num() != 7 || time_of(&statement.id) != statement.time {
            return Err(Violation::Id);
        }
        let bytes = json::record(&signed);
        if bytes.len() > MAX_BYTES {
            return Err(Violation::TooLarge);
        }
        let start = (bytes.windows(STATEMENT_FIELD.len())).position(|it| it == STATEMENT_FIELD);
        let message = start.and_then(|at| bytes.get(at + STATEMENT_FIELD.len()..bytes.len() - 1));
        if !message.is_some_and(|message| key.signed(&ssh_signing_input(message), signature)) {
            return Err(Violation::Signature);
        }
        Ok(Self {
            digest: Digest::of(&bytes),
            signed,
            bytes,
        })
    }

    /// Reads a signed statement and checks it.
    pub fn parse(bytes: &[u8]) -> Result<Self, Violation> {
        Self::check(Signed::parse(bytes)?)
    }

    /// Reads bytes that were checked before, as a service does with its own log under its own
    /// signed head.
    pub fn checked_before(bytes: Vec<u8>) -> Result<Self, Violation> {
        Ok(Self {
            signed: Signed::parse(&bytes)?,
            digest: Digest::of(&bytes),
            bytes,
        })
    }

    /// The statement with its key and signature.
    pub fn signed(&self) -> &Signed {
        &self.signed
    }

    /// The signer's key.
    pub fn key(&self) -> &PublicKey {
        &self.signed.key
    }

    /// The canonical bytes of the signed statement.
    pub fn signed_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The digest that its entry holds.
    pub fn digest(&self) -> Digest {
        self.digest
    }
}

impl Deref for Authentic {
    type Target = Statement;

    fn deref(&self) -> &Statement {
        &self.signed.statement
    }
}
