//! Splitting a byte stream into lines, in bounded memory.

use std::io::{self, BufRead, BufReader, Read};

/// The largest message.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

const BUFFER_BYTES: usize = 64 << 10;

/// How much of each end of an oversized line is kept.
const END_BYTES: usize = 1024;

/// One line, without its end.
#[derive(Debug, PartialEq, Eq)]
pub enum Line<'a> {
    /// All of it.
    Whole(&'a [u8]),
    /// The two ends of a line over the limit, joined.
    Oversized(&'a [u8]),
}

/// Reads lines.
pub struct Lines<R> {
    input: BufReader<R>,
    line: Vec<u8>,
    limit: usize,
}

impl<R: Read> Lines<R> {
    /// Reads messages from `input`.
    pub fn new(input: R) -> Self {
        Self::with_limit(input, MAX_MESSAGE_BYTES)
    }

    /// Reads lines of at most `limit` bytes from `input`.
    pub fn with_limit(input: R, limit: usize) -> Self {
        let input = BufReader::with_capacity(BUFFER_BYTES, input);
        let line = Vec::new();
        Self { input, line, limit }
    }

    /// The next line, or none once the input has ended or failed.
    pub fn read(&mut self) -> Option<Line<'_>> {
        self.read_noting_overflow(|| ())
    }

    /// [`Lines::read`], which calls `overflowed` as soon as the line has passed the limit.
    pub(super) fn read_noting_overflow(&mut self, overflowed: impl FnOnce()) -> Option<Line<'_>> {
        self.line.clear();
        self.line.shrink_to(BUFFER_BYTES);
        if self.read_on(self.limit + 1).ok()? {
            return (!self.line.is_empty()).then(|| Line::Whole(self.line.trim_ascii_end()));
        }
        overflowed();
        loop {
            let tail = self.line.len().saturating_sub(END_BYTES);
            self.line.drain(END_BYTES.min(tail)..tail);
            if self.read_on(BUFFER_BYTES).ok()? {
                return Some(Line::Oversized(&self.line));
            }
        }
    }

    /// Appends at most `room` bytes, and says whether the line has ended.
    fn read_on(&mut self, room: usize) -> io::Result<bool> {
        let mut input = self.input.by_ref().take(room as u64);
        let read = input.read_until(b'\n', &mut self.line)?;
        Ok(read < room || self.line.ends_with(b"\n"))
    }
}
