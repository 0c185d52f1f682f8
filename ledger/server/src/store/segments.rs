//! Appending to the segment files, and reading any record from them.

use std::{
    fs::File,
    io::{self, Write as _},
    path::{Path, PathBuf},
    sync::{Arc, PoisonError, RwLock},
};

use consent_core::log::{Entry, Record};
use consent_ledger::files;
use serde_json::value::RawValue;

use super::scan::{Frame, HEADER, segment_path};

/// A segment takes no further batch once it has this many bytes.
const SEGMENT_BYTES: u64 = 64 << 20;

#[derive(Debug)]
struct Segment {
    first: u64,
    file: Arc<File>,
    /// Where each frame ends.
    ends: Vec<u32>,
}

/// Reads durable records by index.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reader(Arc<RwLock<Vec<Segment>>>);

impl Reader {
    pub(crate) fn frame(&self, index: u64) -> io::Result<Frame> {
        let (file, start, end) = self.locate(index).ok_or(io::ErrorKind::NotFound)?;
        let mut bytes = vec![0; (end - start) as usize];
        files::read_at(&file, &mut bytes, start.into())?;
        Frame::decode(&bytes)
    }

    pub(crate) fn record(&self, index: u64) -> io::Result<Record> {
        self.frame(index)?.into_record()
    }

    fn locate(&self, index: u64) -> Option<(Arc<File>, u32, u32)> {
        let segments = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let segment = segments.get(
            segments
                .partition_point(|s| s.first <= index)
                .checked_sub(1)?,
        )?;
        let position = usize::try_from(index - segment.first).ok()?;
        let before = position
            .checked_sub(1)
            .and_then(|before| segment.ends.get(before));
        Some((
            segment.file.clone(),
            before.map_or(HEADER.len() as u32, |end| *end),
            *segment.ends.get(position)?,
        ))
    }

    /// Notes that the segment at `path` holds the entries from `first` on.
    pub(super) fn add_segment(&self, first: u64, path: &Path) -> io::Result<()> {
        let segment = Segment {
            first,
            file: Arc::new(File::open(path)?),
            ends: Vec::new(),
        };
        self.0
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .push(segment);
        Ok(())
    }

    /// Notes further frames of the last segment.
    pub(super) fn add_frames(&self, ends: impl IntoIterator<Item = u64>) {
        if let Some(last) = self
            .0
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .last_mut()
        {
            last.ends.extend(ends.into_iter().map(|end| end as u32));
        }
    }
}

impl Frame {
    pub(crate) fn into_record(self) -> io::Result<Record> {
        let text = String::from_utf8(self.signed).map_err(io::Error::other)?;
        Ok(Record {
            entry: self.entry,
            signed: RawValue::from_string(text)?,
        })
    }
}

/// Why a batch is not stored.
#[derive(Debug)]
pub(crate) enum AppendError {
    /// Nothing of it is left on disk, and a later batch may succeed.
    RolledBack(io::Error),
    /// What is on disk is unknown, so nothing more may be written until a restart has read it.
    Unknown(io::Error),
}

/// Appends batches of records, each durable as a whole before it returns.
#[derive(Debug)]
pub(crate) struct Writer {
    log: PathBuf,
    file: File,
    length: u64,
    reader: Reader,
    buffer: Vec<u8>,
    segment_bytes: u64,
}

impl Writer {
    /// Starts the log in the folder `log`.
    pub(super) fn create(log: &Path) -> io::Result<Self> {
        let reader = Reader::default();
        Self::resume(log, &start_segment(log, 0, &reader)?, reader)
    }

    /// Goes on at the end of the segment `last`, which `reader` knows.
    pub(super) fn resume(log: &Path, last: &Path, reader: Reader) -> io::Result<Self> {
        let file = files::options().append(true).open(last)?;
        // A killed process may have left records that were read back but never synced.
        file.sync_data()?;
        files::sync_dir(log)?;
        let length = file.metadata()?.len();
        Ok(Self {
            log: log.into(),
            file,
            length,
            reader,
            buffer: Vec::new(),
            segment_bytes: SEGMENT_BYTES,
        })
    }

    pub(crate) fn append(&mut self, batch: &[(Entry, &[u8])]) -> Result<(), AppendError> {
        if let Some((first, _)) = batch.first().filter(|_| self.length >= self.segment_bytes) {
            self.roll(first.index)?;
        }
        self.buffer.clear();
        let mut ends = Vec::with_capacity(batch.len());
        for (entry, signed) in batch {
            Frame::encode(entry, signed, &mut self.buffer);
            ends.push(self.length + self.buffer.len() as u64);
        }
        if let Err(error) = self.file.write_all(&self.buffer) {
            let undone = self
                .file
                .set_len(self.length)
                .and_then(|()| self.file.sync_data());
            return Err(
                undone.map_or_else(AppendError::Unknown, |()| AppendError::RolledBack(error))
            );
        }
        // After a failed sync the kernel may have dropped the pages, so a retry would prove nothing.
        self.file.sync_data().map_err(AppendError::Unknown)?;
        self.length += self.buffer.len() as u64;
        self.reader.add_frames(ends);
        Ok(())
    }

    /// A crash here leaves either no new segment or an empty one, and both are a whole log.
    fn roll(&mut self, first: u64) -> Result<(), AppendError> {
        let path =
            start_segment(&self.log, first, &self.reader).map_err(AppendError::RolledBack)?;
        self.file = files::options()
            .append(true)
            .open(path)
            .map_err(AppendError::Unknown)?;
        self.length = HEADER.len() as u64;
        Ok(())
    }
}

fn start_segment(log: &Path, first: u64, reader: &Reader) -> io::Result<PathBuf> {
    let path = segment_path(log, first);
    files::replace_durably(&path, HEADER)?;
    reader.add_segment(first, &path)?;
    Ok(path)
}

#[cfg(test)]
mod tests {
    use consent_core::{Digest, Time};

    use super::*;
    use crate::store::Scan;

    #[test]
    fn records_are_read_back_by_index_and_in_order_across_segments() {
        let folder = tempfile::tempdir().unwrap();
        let mut writer = Writer::create(folder.path()).unwrap();
        writer.segment_bytes = 400;
        let text = |index: u64| index.to_string().into_bytes();
        for first in (0..20).step_by(2) {
            let (previous, state, statement, time) =
                (Digest::ZERO, Digest::ZERO, Digest::ZERO, Time::default());
            let entry = |index| Entry {
                index,
                previous,
                state,
                statement,
                time,
            };
            writer
                .append(&[
                    (entry(first), &text(first)),
                    (entry(first + 1), &text(first + 1)),
                ])
                .unwrap();
        }
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 5);
        let scanned = Scan::new(folder.path())
            .unwrap()
            .map(|frame| frame.unwrap().signed);
        assert!(scanned.eq((0..20).map(text)));
        assert!((0..20).all(|index| writer.reader.frame(index).unwrap().signed == text(index)));
        assert!(writer.reader.frame(20).is_err());
    }
}
