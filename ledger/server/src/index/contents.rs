//! Stored subjects, kept parsed for the queries and pages that read them again and again.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex, PoisonError},
};

use consent_proof::Digest;
use consent_verdict::subject::Subject;

use crate::node::Node;

const MAX_BYTES: usize = 32 << 20;
/// About what a small subject takes beyond its bytes.
const OVERHEAD: usize = 2048;

#[derive(Default)]
pub(crate) struct Contents(Mutex<(HashMap<Digest, Arc<Subject>>, usize)>);

impl Contents {
    /// The subject that has `digest`, unless it is erased, missing or altered.
    pub(crate) fn get(&self, node: &Node, digest: Digest) -> io::Result<Option<Arc<Subject>>> {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if node.subjects.is_erased(digest) {
            lock().0.remove(&digest);
            return Ok(None);
        } else if let Some(subject) = lock().0.get(&digest) {
            return Ok(Some(subject.clone()));
        }
        let bytes = node.subjects.read(digest)?.unwrap_or_default();
        let Ok(subject) = Subject::open(&bytes, digest).map(Arc::new) else {
            return Ok(None);
        };
        let mut kept = lock();
        if kept.1 + bytes.len() > MAX_BYTES {
            *kept = Default::default();
        }
        kept.0.insert(digest, subject.clone());
        kept.1 += bytes.len() + OVERHEAD;
        Ok(Some(subject))
    }
}
