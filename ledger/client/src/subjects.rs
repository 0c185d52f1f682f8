//! Approved content, fetched once and kept. A copy is believed only if it has its digest.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, Weak},
};

use consent_proof::{Digest, lookup::Untrusted};
use consent_verdict::{
    subject::{Subject, SubjectError},
    verdict::Content,
};

use crate::{Error, Home, Result, failover::Nodes, files, lock};

pub(crate) struct Subjects {
    folder: PathBuf,
    /// Those that are in use, so that a process holds one copy of each.
    in_use: Mutex<HashMap<Digest, Weak<Content>>>,
}

impl Subjects {
    pub(crate) fn new(home: &Home) -> Self {
        Self {
            folder: home.cache.join("subjects"),
            in_use: Mutex::default(),
        }
    }

    pub(crate) fn get(&self, digest: Digest, http: &Nodes) -> Result<Option<Arc<Content>>> {
        if let Some(content) = lock(&self.in_use).get(&digest).and_then(Weak::upgrade) {
            return Ok(Some(content));
        }
        let path = self.folder.join(digest.hex());
        let on_disk = std::fs::read(&path)
            .ok()
            .and_then(|bytes| Content::open(&bytes, digest).ok());
        let content = match on_disk {
            Some(content) => content,
            None => {
                let bytes = match download(digest, http) {
                    Ok(Some(bytes)) => bytes,
                    // Its seals are for others.
                    Ok(None) | Err(Error::Rejected { status: 403, .. }) => return Ok(None),
                    Err(error) => return Err(error),
                };
                let content = Content::open(&bytes, digest).map_err(|error| match error {
                    SubjectError::Digest(_) => {
                        Untrusted::False("a subject does not have its digest").into()
                    }
                    other => Error::Garbled(other.to_string()),
                })?;
                // A cache that cannot be written only costs time.
                _ = files::replace(&path, &bytes);
                content
            }
        };
        let (content, mut in_use) = (Arc::new(content), lock(&self.in_use));
        in_use.retain(|_, other| other.strong_count() > 0);
        in_use.insert(digest, Arc::downgrade(&content));
        Ok(Some(content))
    }

    /// Keeps a subject that this user sent, as the ledger may not let them read its seals back.
    pub(crate) fn keep(&self, subject: &Subject) {
        if subject.launch.iter().any(|launch| launch.has_seals()) {
            let bytes = subject.bytes();
            _ = files::replace(&self.folder.join(Digest::of(&bytes).hex()), &bytes);
        }
    }

    /// Drops the copies of an erased subject.
    pub(crate) fn forget(&self, digest: Digest) {
        lock(&self.in_use).remove(&digest);
        _ = std::fs::remove_file(self.folder.join(digest.hex()));
    }
}

pub(crate) fn download(digest: Digest, http: &Nodes) -> Result<Option<Vec<u8>>> {
    match http.get(&format!("/v1/subjects/{digest}")) {
        Err(Error::Rejected {
            status: 404 | 410, ..
        }) => Ok(None),
        other => other.map(Some),
    }
}
