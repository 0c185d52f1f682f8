//! Stored subjects, kept parsed. A search by tool reads the same subject for each of its entries.

use std::{io, sync::Arc};

use consent_proof::Digest;
use consent_verdict::subject::Subject;
use quick_cache::{Weighter, sync::Cache};

use crate::store::Subjects;

const MAX_BYTES: u64 = 32 << 20;
/// The cache splits its room by the number of items that it expects. Expecting few keeps each part
/// large enough for a subject of some megabytes.
const EXPECTED_ITEMS: usize = 64;
/// About what a small subject takes beyond its bytes.
const OVERHEAD: u64 = 2048;

pub(crate) struct Contents {
    subjects: Arc<Subjects>,
    parsed: Cache<Digest, Parsed, ByBytes>,
}

/// A subject, and the number of its stored bytes.
type Parsed = (Arc<Subject>, u64);

#[derive(Clone)]
struct ByBytes;

impl Weighter<Digest, Parsed> for ByBytes {
    fn weight(&self, _: &Digest, (_, bytes): &Parsed) -> u64 {
        bytes + OVERHEAD
    }
}

impl Contents {
    pub(super) fn new(subjects: Arc<Subjects>) -> Self {
        Self {
            subjects,
            parsed: Cache::with_weighter(EXPECTED_ITEMS, MAX_BYTES, ByBytes),
        }
    }

    /// The subject that has `digest`, unless it is erased, missing or altered.
    pub(crate) fn get(&self, digest: Digest) -> io::Result<Option<Arc<Subject>>> {
        if self.subjects.is_erased(digest) {
            self.parsed.remove(&digest);
            return Ok(None);
        }
        if let Some((subject, _)) = self.parsed.get(&digest) {
            return Ok(Some(subject));
        }
        let Some(bytes) = self.subjects.read(digest)? else {
            return Ok(None);
        };
        let Ok(subject) = Subject::open(&bytes, digest).map(Arc::new) else {
            return Ok(None);
        };
        self.parsed
            .insert(digest, (subject.clone(), bytes.len() as u64));
        Ok(Some(subject))
    }
}
