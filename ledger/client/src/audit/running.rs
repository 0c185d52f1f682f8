//! Reading a whole ledger from its service.

use consent_proof::{Digest, api::Filter, audit::Frame};

use super::{Frames, Source};
use crate::{Ledger, Result};

pub(super) struct Running<'a>(pub(super) &'a Ledger);

impl Source for Running<'_> {
    fn note(&self) -> Result<String> {
        self.0.checkpoint()
    }

    fn batches(&self, size: u64) -> Result<Box<dyn Iterator<Item = Result<Frames>> + '_>> {
        let filter = Filter {
            before: Some(size),
            limit: Some(1000),
            ..Filter::default()
        };
        Ok(Box::new(self.0.pages(filter).map(|page| {
            Ok(page?
                .records
                .into_iter()
                .map(|record| Ok(Frame::from(record)))
                .collect())
        })))
    }

    fn subject(&self, digest: Digest) -> Result<Option<Vec<u8>>> {
        self.0.stored_subject(digest)
    }
}
