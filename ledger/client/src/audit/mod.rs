//! Auditing a whole ledger: one that runs, an export, or any other [`Source`].

mod export;
mod running;

use std::{num::NonZero, path::Path, thread};

use consent_proof::{
    Digest,
    audit::{Audit, Finding, Flaw, Frame},
    log::{self, Checkpoint, Entry, Head},
    lookup::Trust,
    statement::Authentic,
};
use serde::Serialize;

pub use self::export::Exporter;
use self::{export::Export, running::Running};
use crate::{Error, Ledger, Result};

/// Records in order. An error is a flaw at that index.
pub type Frames = Vec<std::result::Result<Frame, Flaw>>;

/// Told how many entries have been verified, and how many there are.
pub type Progress<'a> = &'a dyn Fn(u64, u64);

/// Somewhere that a whole ledger can be read from.
pub trait Source {
    /// A signed checkpoint or head, which the entries must reach.
    fn note(&self) -> Result<String>;
    /// The records. `size` is what the note claims.
    fn batches(&self, size: u64) -> Result<Box<dyn Iterator<Item = Result<Frames>> + '_>>;
    /// The stored bytes of a subject.
    fn subject(&self, digest: Digest) -> Result<Option<Vec<u8>>>;
}

/// What an audit found to hold.
#[derive(Serialize)]
pub struct Summary {
    verified: bool,
    /// The ledger's id.
    pub ledger: Digest,
    /// How many entries it has.
    pub entries: u64,
    /// Their signed root.
    pub root: Digest,
    /// How many subjects they name.
    pub subjects: usize,
    /// The most entries that this machine had seen before.
    pub seen: u64,
}

impl Ledger {
    /// Audits the running ledger, as `consent verify` does, and copies it to `exporter`.
    pub fn verify(&self, exporter: Option<Exporter>, progress: Progress<'_>) -> Result<Summary> {
        let held = match self.sync() {
            Ok(held) => held,
            // The replay may still name the entry at fault.
            Err(error) if error.is_misbehaviour() => {
                let replayed = replay(&Running(self), &self.trust()?, None, progress);
                return Err(replayed
                    .err()
                    .filter(Error::is_misbehaviour)
                    .unwrap_or(error));
            }
            Err(error) => return Err(error),
        };
        if held
            .authority()
            .roles(&self.settings().principal)
            .next()
            .is_none()
        {
            return Err(Error::NotAuditor);
        }
        let (audit, summary) = replay(&Running(self), &self.trust()?, exporter, progress)?;
        audit.check_root(held.head().checkpoint())?;
        if let Some(state) = audit.state() {
            self.0
                .answers
                .withdraw_if(|name, size| state.changed_since(name, size));
        }
        Ok(summary)
    }
}

/// Audits the export in the folder `path`.
pub fn verify_export(path: &Path, trust: &Trust, progress: Progress<'_>) -> Result<Summary> {
    let export = Export::new(path);
    let (audit, summary) = replay(&export, trust, None, progress)?;
    export.check_derived_files(&audit)?;
    Ok(summary)
}

/// Audits `source`.
pub fn verify(source: &dyn Source, trust: &Trust, progress: Progress<'_>) -> Result<Summary> {
    Ok(replay(source, trust, None, progress)?.1)
}

/// Replays all the entries of `source` by the rules, and compares them with no signed root.
pub fn entries(source: &dyn Source, ledger: Digest) -> Result<Audit> {
    fold(source, ledger, 0, &mut None, &|_, _| ())
}

fn replay(
    source: &dyn Source,
    trust: &Trust,
    mut exporter: Option<Exporter>,
    progress: Progress<'_>,
) -> Result<(Audit, Summary)> {
    let note = source.note()?;
    let unsigned = || {
        Error::Unsound(
            "the ledger fails verification: the pinned ledger did not sign its checkpoint".into(),
        )
    };
    // The key that must have signed it is known only once the log has been replayed.
    let size = log::claimed_size(&note).ok_or_else(unsigned)?;
    let audit = fold(source, trust.ledger, size, &mut exporter, progress)?;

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
        if let Some(exporter) = &exporter {
            exporter.subject(digest, &bytes)?;
        }
    }
    if let Some(exporter) = exporter {
        exporter.finish(audit.tree(), &verifier, &note)?;
    }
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
    ledger: Digest,
    size: u64,
    exporter: &mut Option<Exporter>,
    progress: Progress<'_>,
) -> Result<Audit> {
    let mut audit = Audit::new(ledger);
    let mut batches = source.batches(size)?;
    let (mut read, mut checked) = (batches.next().transpose()?, Checked::new());
    while read.is_some() || !checked.is_empty() {
        (read, checked) = thread::scope(|threads| {
            let checkers = read.map_or(Vec::new(), |frames| authenticate(frames, threads));
            for record in checked {
                let (entry, statement) = record.map_err(|flaw| audit.finding(flaw))?;
                audit.step(&entry, &statement)?;
                if let Some(exporter) = exporter {
                    exporter.record(&entry, &statement)?;
                }
            }
            let next = batches.next().transpose()?;
            let shares = checkers.into_iter().map(thread::ScopedJoinHandle::join);
            let checked = shares
                .flat_map(|share| share.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            Ok::<_, Error>((next, Vec::from_iter(checked)))
        })?;
        progress(audit.tree().size(), size);
    }
    Ok(audit)
}

type Checked = Vec<std::result::Result<(Entry, Authentic), Flaw>>;

/// Starts a thread for each core's share of `frames`.
fn authenticate<'s>(
    mut frames: Frames,
    threads: &'s thread::Scope<'s, '_>,
) -> Vec<thread::ScopedJoinHandle<'s, Checked>> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let (share, mut checkers) = (frames.len().div_ceil(cores), Vec::new());
    while !frames.is_empty() {
        let own = Vec::from_iter(frames.drain(..share.min(frames.len())));
        checkers
            .push(threads.spawn(|| own.into_iter().map(|frame| frame?.authenticate()).collect()));
    }
    checkers
}
