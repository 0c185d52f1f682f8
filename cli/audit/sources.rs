//! Reading a whole ledger from its service, or from its data folder.

use std::{fs, io};

use consent_ledger::{Ledger, files};
use consent_proof::{Digest, api::Filter, audit::Flaw};
use consent_server::store::{Folder, Frame, Scan};

use super::{Batch, Source};
use crate::{
    exit::{Failure, Result},
    history,
};

const BATCH: usize = 1000;

pub(super) struct Running<'a>(pub(super) &'a Ledger);

impl Source for Running<'_> {
    fn note(&self) -> Result<String> {
        Ok(self.0.checkpoint()?)
    }

    fn batches(&self, size: u64) -> Result<Box<dyn Iterator<Item = Result<Batch>> + Send + '_>> {
        let filter = Filter {
            before: Some(size),
            limit: Some(BATCH),
            ..Filter::default()
        };
        Ok(Box::new(history::pages(self.0, filter).map(move |page| {
            Ok(page?
                .into_iter()
                .map(|record| Ok(Frame::from(record)))
                .collect())
        })))
    }

    fn subject(&self, digest: Digest) -> Result<Option<Vec<u8>>> {
        Ok(self.0.stored_subject(digest)?)
    }
}

impl Source for Folder {
    fn note(&self) -> Result<String> {
        let bytes = fs::read(self.head()).map_err(Failure::file(&self.head()))?;
        Ok(String::from_utf8(bytes).unwrap_or_default())
    }

    /// The saved head can be a moment behind the log, so all that is stored is read.
    fn batches(&self, _: u64) -> Result<Box<dyn Iterator<Item = Result<Batch>> + Send + '_>> {
        let mut scan = Scan::new(&self.log()).map_err(Failure::file(&self.log()))?;
        let mut is_over = false;
        Ok(Box::new(std::iter::from_fn(move || {
            let mut batch = Vec::new();
            while !is_over && batch.len() < BATCH {
                match scan.next() {
                    Some(Ok(frame)) => batch.push(Ok(frame)),
                    Some(Err(error)) if error.kind() != io::ErrorKind::InvalidData => {
                        return Some(Err(error.into()));
                    }
                    end => {
                        batch.extend(
                            end.and_then(io::Result::err)
                                .map(|error| Err(Flaw::Unreadable(error.to_string()))),
                        );
                        is_over = true;
                    }
                }
            }
            (!batch.is_empty()).then_some(Ok(batch))
        })))
    }

    fn subject(&self, digest: Digest) -> Result<Option<Vec<u8>>> {
        let path = Folder::subject(self, digest);
        files::read(&path).map_err(Failure::file(&path))
    }
}
