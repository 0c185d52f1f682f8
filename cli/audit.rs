//! Audits with a progress bar, and of a service's data folder.

use std::{fs, io, path::Path};

use consent_ledger::{
    Error, Ledger,
    audit::{self, Exporter, Frames, Progress, Source, Summary},
    files,
};
use consent_proof::{Digest, audit::Flaw, evidence::Evidence, lookup::Trust};
use consent_server::store::{Folder, Scan};
use indicatif::{ProgressBar, ProgressStyle};

use crate::{
    exit::{Exit, Failure},
    output::note,
};

const BATCH: usize = 1000;

/// Audits the running ledger, and copies it to `exporter`.
pub fn running(ledger: &Ledger, exporter: Option<Exporter>) -> Result<Summary, Failure> {
    with_bar(|progress| ledger.verify(exporter, progress))
}

/// Audits an export or a data folder.
pub fn stored(path: &Path, trust: &Trust) -> Result<Summary, Failure> {
    let folder = DataFolder(Folder::new(path));
    if !folder.0.has_log() {
        return with_bar(|progress| audit::verify_export(path, trust, progress));
    }
    check_evidence(&folder, trust)?;
    with_bar(|progress| audit::verify(&folder, trust, progress))
}

fn with_bar(
    audit: impl FnOnce(Progress<'_>) -> consent_ledger::Result<Summary>,
) -> Result<Summary, Failure> {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} entries, {eta} left");
    let bar =
        ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let summary = audit(&|done, all| {
        bar.set_length(all);
        bar.set_position(done);
    });
    bar.finish_and_clear();
    Ok(summary?)
}

/// Fails if a mirror has left evidence that holds.
fn check_evidence(folder: &DataFolder, trust: &Trust) -> Result<(), Failure> {
    let path = folder.0.evidence();
    let Some(bytes) = files::read(&path).map_err(Failure::file(&path))? else {
        return Ok(());
    };
    let evidence: Evidence = serde_json::from_slice(&bytes).map_err(Failure::file(&path))?;
    if let Some(proven) = evidence.proves(audit::entries(folder, trust.ledger)?) {
        return Err(Failure::new(
            Exit::Misbehaviour,
            format!("{} proves that {proven}", path.display()),
        ));
    }
    note!(
        "{} does not prove that the ledger misbehaved",
        path.display()
    );
    Ok(())
}

struct DataFolder(Folder);

impl Source for DataFolder {
    fn note(&self) -> Result<String, Error> {
        let bytes = fs::read(self.0.head()).map_err(Error::file(self.0.head()))?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    /// The saved head can be a moment behind the log, so all that is stored is read.
    fn batches(
        &self,
        _: u64,
    ) -> Result<Box<dyn Iterator<Item = Result<Frames, Error>> + '_>, Error> {
        let mut scan = Scan::new(&self.0.log()).map_err(Error::file(self.0.log()))?;
        let mut is_over = false;
        Ok(Box::new(std::iter::from_fn(move || {
            let mut batch = Vec::new();
            while !is_over && batch.len() < BATCH {
                match scan.next() {
                    Some(Ok(frame)) => batch.push(Ok(frame)),
                    Some(Err(error)) if error.kind() != io::ErrorKind::InvalidData => {
                        return Some(Err(Error::file(self.0.log())(error)));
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

    fn subject(&self, digest: Digest) -> Result<Option<Vec<u8>>, Error> {
        let path = self.0.subject(digest);
        files::read(&path).map_err(Error::file(&path))
    }
}
