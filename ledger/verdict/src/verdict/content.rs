//! Subjects whose digests have been checked.

use std::sync::Arc;

use consent_proof::{Digest, state::Approval, statement::Scope};

use crate::subject::{Subject, SubjectError};

/// A subject that is known to have its digest.
#[derive(Debug, PartialEq)]
pub struct Content {
    pub(super) digest: Digest,
    pub(super) subject: Subject,
}

impl Content {
    /// Reads `bytes` as the subject of `digest`.
    pub fn open(bytes: &[u8], digest: Digest) -> Result<Self, SubjectError> {
        Subject::open(bytes, digest).map(|subject| Self { digest, subject })
    }

    /// The digest.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The subject.
    pub fn subject(&self) -> &Subject {
        &self.subject
    }
}

/// An approval, and the content that it binds.
#[derive(Clone, Debug)]
pub struct Match {
    /// The approval.
    pub approval: Approval,
    /// Its subject.
    pub content: Arc<Content>,
}

impl Match {
    pub(super) fn scoped(&self) -> (Digest, &Scope) {
        (self.content.digest, self.approval.scope())
    }
}
