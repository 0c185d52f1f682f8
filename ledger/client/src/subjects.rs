//! Approved content, fetched once and kept. A copy is believed only if it has its digest.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use consent_proof::{Digest, lookup::Untrusted};
use consent_verdict::{subject::SubjectError, verdict::Content};

use crate::{Error, Home, Result, failover::Nodes, files};

/// How many subjects a long-lived client keeps in memory.
const MAX_IN_MEMORY: usize = 1024;

pub(crate) struct Subjects {
    folder: PathBuf,
    memory: Mutex<HashMap<Digest, Arc<Content>>>,
}

impl Subjects {
    pub(crate) fn new(home: &Home) -> Self {
        Self {
            folder: home.cache.join("subjects"),
            memory: Mutex::default(),
        }
    }

    fn memory(&self) -> MutexGuard<'_, HashMap<Digest, Arc<Content>>> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn in_memory(&self, digest: Digest) -> Option<Arc<Content>> {
        self.memory().get(&digest).cloned()
    }

    pub(crate) fn get(&self, digest: Digest, http: &Nodes) -> Result<Option<Arc<Content>>> {
        if let Some(content) = self.in_memory(digest) {
            return Ok(Some(content));
        }
        let path = self.folder.join(digest.hex());
        let on_disk = std::fs::read(&path)
            .ok()
            .and_then(|bytes| Content::open(&bytes, digest).ok());
        let content = match on_disk {
            Some(content) => content,
            None => {
                let Some(bytes) = download(digest, http)? else {
                    return Ok(None);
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
        let mut memory = self.memory();
        if memory.len() >= MAX_IN_MEMORY {
            memory.clear();
        }
        Ok(Some(
            memory.entry(digest).or_insert(Arc::new(content)).clone(),
        ))
    }

    /// Drops the copies of an erased subject.
    pub(crate) fn forget(&self, digest: Digest) {
        self.memory().remove(&digest);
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
