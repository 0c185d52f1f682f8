//! The format of segment files, and reading them from start to end.
//!
//! A segment is named by its first index. It starts with a version line, then has a frame for each
//! record: the payload's length and CRC-32 as big-endian 32-bit integers, and the payload, which is
//! the entry's bytes and then the signed statement's.

use std::{
    fs::{self, File},
    io::{self, BufRead as _, BufReader, Read as _},
    path::{Path, PathBuf},
};

use consent_proof::{audit::Frame, log::Entry, statement};

pub(super) const HEADER: &[u8] = b"consent-segment/1\n";
const PREFIX_LEN: usize = 8;
const EXTENSION: &str = "segment";

pub(super) fn encode(entry: &Entry, signed: &[u8], out: &mut Vec<u8>) {
    let entry = entry.bytes();
    out.extend(((entry.len() + signed.len()) as u32).to_be_bytes());
    out.extend(checksum(&entry, signed));
    out.extend(entry);
    out.extend(signed);
}

/// Reads one whole frame.
pub(super) fn decode(bytes: &[u8]) -> io::Result<Frame> {
    let read = || {
        let (prefix, payload) = bytes.split_at_checked(PREFIX_LEN)?;
        let (entry, signed) = payload.split_at_checked(Entry::LEN)?;
        if !prefix.ends_with(&checksum(entry, signed)) {
            return None;
        }
        Some(Frame {
            entry: Entry::from_bytes(entry)?,
            signed: signed.to_vec(),
        })
    };
    read().ok_or_else(|| damage("its checksum is wrong"))
}

fn checksum(entry: &[u8], signed: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(entry);
    hasher.update(signed);
    hasher.finalize().to_be_bytes()
}

fn damage(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

pub(super) fn segment_path(log: &Path, first: u64) -> PathBuf {
    log.join(format!("{first:020}.{EXTENSION}"))
}

/// Every frame of a log, in order. Bad bytes give an error of kind `InvalidData`.
#[derive(Debug)]
pub struct Scan {
    /// The segments not yet opened, last first.
    waiting: Vec<PathBuf>,
    current: Option<(PathBuf, BufReader<File>)>,
    offset: u64,
    buffer: Vec<u8>,
}

impl Scan {
    /// Starts on the folder of segments at `log`.
    pub fn new(log: &Path) -> io::Result<Self> {
        let paths = fs::read_dir(log)?.map(|entry| entry.map(|entry| entry.path()));
        let mut waiting = paths.collect::<io::Result<Vec<_>>>()?;
        waiting.retain(|path| {
            path.extension()
                .is_some_and(|extension| extension == EXTENSION)
        });
        waiting.sort_by(|a, b| b.cmp(a));
        Ok(Self {
            waiting,
            current: None,
            offset: 0,
            buffer: Vec::new(),
        })
    }

    /// The segment being read, and the offset just past its last good frame.
    pub(super) fn place(&self) -> Option<(&Path, u64)> {
        self.current
            .as_ref()
            .map(|(path, _)| (path.as_path(), self.offset))
    }

    /// The segment being read and all those after it.
    pub(super) fn remaining(&self) -> impl Iterator<Item = &PathBuf> {
        self.current
            .iter()
            .map(|(path, _)| path)
            .chain(self.waiting.iter().rev())
    }

    fn read(&mut self) -> io::Result<Option<Frame>> {
        loop {
            if let Some((_, input)) = &mut self.current
                && !input.fill_buf()?.is_empty()
            {
                let frame = read_frame(input, &mut self.buffer)?;
                self.offset += self.buffer.len() as u64;
                return Ok(Some(frame));
            }
            let Some(path) = self.waiting.pop() else {
                return Ok(None);
            };
            let input = BufReader::with_capacity(256 << 10, File::open(&path)?);
            let mut header = [0; HEADER.len()];
            self.current
                .insert((path, input))
                .1
                .read_exact(&mut header)?;
            if header != HEADER {
                return Err(damage(
                    "its segment is not of a version that this program knows",
                ));
            }
            self.offset = HEADER.len() as u64;
        }
    }
}

fn read_frame(input: &mut impl io::Read, buffer: &mut Vec<u8>) -> io::Result<Frame> {
    let mut length = [0; 4];
    input.read_exact(&mut length)?;
    let payload = u32::from_be_bytes(length) as usize;
    if payload > Entry::LEN + statement::MAX_BYTES {
        return Err(damage("its length is impossible"));
    }
    buffer.resize(PREFIX_LEN + payload, 0);
    input.read_exact(buffer.split_at_mut(length.len()).1)?;
    decode(buffer)
}

impl Iterator for Scan {
    type Item = io::Result<Frame>;

    fn next(&mut self) -> Option<Self::Item> {
        let cut_short = |error: io::Error| match error.kind() {
            io::ErrorKind::UnexpectedEof => damage("it is cut short"),
            _ => error,
        };
        self.read().map_err(cut_short).transpose()
    }
}
