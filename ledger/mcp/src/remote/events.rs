//! Server-sent events, read as the HTML standard has it, in bounded memory.

use std::{mem, time::Duration};

use super::fault::Fault;
use crate::wire::MAX_MESSAGE_BYTES;

const MAX_ID_BYTES: usize = 1024;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Event {
    /// Its type; empty if it states none.
    pub name: Vec<u8>,
    pub data: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Events {
    line: Vec<u8>,
    event: Event,
    id: Option<Vec<u8>>,
    has_begun: bool,
    /// Whether the last byte was a carriage return, so that a line feed now ends nothing.
    after_return: bool,
    /// The id of the last whole event, from which a stream can be resumed.
    pub last_id: Option<Vec<u8>>,
    /// How long the server wants us to wait before that.
    pub retry: Option<Duration>,
}

impl Events {
    /// Reads `input` up to the end of the next event that has data, or else to its end.
    pub fn read(&mut self, input: &mut &[u8]) -> Result<Option<Event>, Fault> {
        while let Some((&first, rest)) = input.split_first() {
            if mem::take(&mut self.after_return) && first == b'\n' {
                *input = rest;
                continue;
            }
            let end = memchr::memchr2(b'\r', b'\n', input).unwrap_or(input.len());
            let (piece, rest) = input.split_at(end);
            if self.line.len() + self.event.data.len() + piece.len() > MAX_MESSAGE_BYTES {
                return Err(Fault::TooLarge);
            }
            self.line.extend_from_slice(piece);
            *input = rest.get(1..).unwrap_or_default();
            self.after_return = rest.starts_with(b"\r");
            if let Some(event) = rest.first().and_then(|_| self.end_line()) {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    /// Drops the unfinished event of a stream that has ended.
    pub fn restart(&mut self) {
        *self = Self {
            last_id: self.last_id.take(),
            retry: self.retry,
            ..Self::default()
        };
    }

    fn end_line(&mut self) -> Option<Event> {
        let line = mem::take(&mut self.line);
        let line = match line.strip_prefix("\u{feff}".as_bytes()) {
            Some(rest) if !self.has_begun => rest,
            _ => &line,
        };
        self.has_begun = true;
        if line.is_empty() {
            if let Some(id) = self.id.take() {
                self.last_id = Some(id).filter(|id| !id.is_empty());
            }
            let mut event = mem::take(&mut self.event);
            event.data.pop();
            return Some(event).filter(|event| !event.data.is_empty());
        }
        let (field, value) = line.split_at(memchr::memchr(b':', line).unwrap_or(line.len()));
        let value = value.get(1..).unwrap_or_default();
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match field {
            b"data" => {
                self.event.data.extend_from_slice(value);
                self.event.data.push(b'\n');
            }
            b"event" => self.event.name = value.iter().take(MAX_ID_BYTES).copied().collect(),
            b"id" if value.len() <= MAX_ID_BYTES => self.id = Some(value.into()),
            b"retry" => {
                let millis = str::from_utf8(value)
                    .ok()
                    .and_then(|text| text.parse().ok());
                self.retry = millis.map(Duration::from_millis).or(self.retry);
            }
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_reads_the_same_however_it_is_cut_and_whatever_ends_its_lines() {
        let text = "\u{feff}data: a\n\n: ping\n\nid: 1\ndata:\n\nevent: other\ndata:b\ndata:  c\n\
                    retry: 20\n\nid: 2\ndata: unfinished\n";
        let mut random = fastrand::Rng::with_seed(11);
        for _ in 0..300 {
            let text = text.replace('\n', random.choice(["\n", "\r", "\r\n"]).unwrap());
            let (mut events, mut read) = (Events::default(), Vec::new());
            for mut chunk in text.as_bytes().chunks(random.usize(1..20)) {
                while let Some(Event { name, data }) = events.read(&mut chunk).unwrap() {
                    read.push([name, data].map(|bytes| String::from_utf8(bytes).unwrap()));
                }
            }
            assert_eq!(read, [["", "a"], ["other", "b\n c"]]);
            assert_eq!(events.last_id.as_deref(), Some(&b"1"[..]));
            assert_eq!(events.retry, Some(Duration::from_millis(20)));
        }
    }

    #[test]
    fn an_endless_event_is_refused() {
        let (mut events, chunk) = (Events::default(), vec![b'x'; 8 << 20]);
        let mut outcomes = (0..9).map(|_| events.read(&mut chunk.as_slice()));
        assert_eq!(outcomes.find_map(Result::err), Some(Fault::TooLarge));
    }
}
