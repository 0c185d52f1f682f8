//! Driving an audit over a running ledger, an export or a data folder.

mod export;
mod sources;

use std::path::Path;

use consent_ledger::{Ledger, files};
use consent_proof::{
    Digest,
    audit::{Audit, Finding, Flaw},
    evidence::Evidence,
    log::{self, Checkpoint, Entry, Head},
    lookup::Trust,
    statement::Authentic,
};
use consent_server::store::{Folder, Frame};
use indicatif::{ProgressBar, ProgressStyle};
use rayon::prelude::*;
use serde::Serialize;

pub use self::export::Exporter;
use self::{export::Export, sources::Running};
use crate::{
    exit::{Exit, Failure, Result},
    output::note,
};

/// Records in order. An inner error is a flaw at that index, and an outer one a failure to read.
type Batch = Vec<std::result::Result<Frame, Flaw>>;

/// Somewhere that a whole ledger can be read from.
trait Source: Sync {
    /// A signed checkpoint or head, which the entries must reach.
    fn note(&self) -> Result<String>;
    /// The records. `size` is what the note claims.
    fn batches(&self, size: u64) -> Result<Box<dyn Iterator<Item = Result<Batch>> + Send + '_>>;
    fn subject(&self, digest: Digest) -> Result<Option<Vec<u8>>>;
}

/// What an audit found to hold.
#[derive(Serialize)]
pub struct Summary {
    verified: bool,
    pub ledger: Digest,
    pub entries: u64,
    pub root: Digest,
    pub subjects: usize,
    /// The most entries that this machine had seen before.
    pub seen: u64,
}

/// Audits the running ledger, and copies it to `exporter`.
pub fn running(ledger: &Ledger, exporter: Option<Exporter>) -> Result<Summary> {
    // If the head fails verification, the replay may still name the entry at fault.
    let synced = match ledger.sync() {
        Err(error) if !error.is_misbehaviour() => return Err(error.into()),
        Ok(held)
            if held
                .authority()
                .roles(&ledger.settings().principal)
                .next()
                .is_none() =>
        {
            return Err(Failure::incomplete(
                "reading the whole log needs the auditor role",
            ));
        }
        synced => synced,
    };
    let replayed = replay(
        &Running(ledger),
        &ledger.trust()?,
        exporter.filter(|_| synced.is_ok()),
    );
    match (replayed, synced) {
        (Err(failure), synced) if failure.exit == Exit::Misbehaviour || synced.is_ok() => {
            Err(failure)
        }
        (Ok((audit, summary)), Ok(held)) => Ok(audit
            .check_root(held.head().checkpoint())
            .map(|()| summary)?),
        (_, Err(error)) => Err(error.into()),
        (Err(failure), _) => Err(failure),
    }
}

/// Audits an export or a data folder.
pub fn stored(path: &Path, trust: &Trust) -> Result<Summary> {
    let folder = Folder::new(path);
    if folder.has_log() {
        check_evidence(&folder, trust)?;
        return Ok(replay(&folder, trust, None)?.1);
    }
    let export = Export::new(path);
    let (audit, summary) = replay(&export, trust, None)?;
    export.check_derived_files(&audit)?;
    Ok(summary)
}

/// Fails if a mirror has left evidence that holds.
fn check_evidence(folder: &Folder, trust: &Trust) -> Result<()> {
    let path = folder.evidence();
    let Some(bytes) = files::read(&path).map_err(Failure::file(&path))? else {
        return Ok(());
    };
    let evidence: Evidence = serde_json::from_slice(&bytes).map_err(Failure::file(&path))?;
    let mut audit = Audit::new(trust.ledger);
    fold(folder, 0, &mut audit, &mut None)?;
    match evidence.proves(audit) {
        Some(proven) => Err(Failure::new(
            Exit::Misbehaviour,
            format!("{} proves that {proven}", path.display()),
        )),
        None => {
            note!(
                "{} does not prove that the ledger misbehaved",
                path.display()
            );
            Ok(())
        }
    }
}

fn replay(
    source: &dyn Source,
    trust: &Trust,
    mut exporter: Option<Exporter>,
) -> Result<(Audit, Summary)> {
    let note = source.note()?;
    let unsigned = || {
        Failure::new(
            Exit::Misbehaviour,
            "the ledger fails verification: the pinned ledger did not sign its checkpoint",
        )
    };
    // The key that must have signed it is known only once the log has been replayed.
    let size = log::claimed_size(&note).ok_or_else(unsigned)?;
    let mut audit = Audit::new(trust.ledger);
    fold(source, size, &mut audit, &mut exporter)?;

    let verifier = audit
        .state()
        .ok_or(audit.finding(Flaw::Missing))?
        .authority()
        .verifier(size);
    let signed = Checkpoint::open(&note, &verifier)
        .or_else(|| Some(Head::open(&note, &verifier)?.checkpoint()));
    let signed = signed.ok_or_else(unsigned)?;
    audit.check_root(signed)?;
    let (entries, held) = (
        audit.tree().size(),
        trust.held.as_ref().map(|held| held.head().checkpoint()),
    );
    if let Some(held) = held.filter(|held| held.size <= entries) {
        audit.check_root(held)?;
    }
    let subjects = audit.subjects();
    for &(index, digest) in &subjects {
        let bytes = source
            .subject(digest)?
            .filter(|bytes| Digest::of(bytes) == digest);
        let bytes = bytes.ok_or(Finding {
            index,
            flaw: Flaw::Subject(digest),
        })?;
        exporter
            .as_ref()
            .map(|exporter| exporter.subject(digest, &bytes))
            .transpose()?;
    }
    exporter
        .map(|exporter| exporter.finish(audit.tree(), &verifier, &note))
        .transpose()?;
    let (ledger, seen) = (trust.ledger, trust.since().size);
    Ok((
        audit,
        Summary {
            verified: true,
            ledger,
            entries,
            root: signed.root,
            subjects: subjects.len(),
            seen,
        },
    ))
}

/// Signatures take most of the time, so one batch's are checked on all cores while the batch
/// before is folded and the batch after is read.
fn fold(
    source: &dyn Source,
    size: u64,
    audit: &mut Audit,
    exporter: &mut Option<Exporter>,
) -> Result<()> {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} entries, {eta} left");
    let bar =
        ProgressBar::new(size).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let mut batches = source.batches(size)?;
    let (mut read, mut checked) = (batches.next().transpose()?, Vec::new());
    while read.is_some() || !checked.is_empty() {
        let step = |record: std::result::Result<(Entry, Authentic), Flaw>| {
            let (entry, statement) = record.map_err(|flaw| audit.finding(flaw))?;
            audit.step(&entry, &statement)?;
            exporter
                .as_mut()
                .map_or(Ok(()), |exporter| exporter.record(&entry, &statement))
        };
        let (next, now_checked) = rayon::join(
            || {
                checked
                    .into_iter()
                    .try_for_each(step)
                    .and_then(|()| batches.next().transpose())
            },
            || {
                read.unwrap_or_default()
                    .into_par_iter()
                    .map(|frame| frame?.authenticate())
                    .collect()
            },
        );
        (read, checked) = (next?, now_checked);
        bar.set_position(audit.tree().size());
    }
    bar.finish_and_clear();
    Ok(())
}
