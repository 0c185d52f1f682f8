//! Draining a server's log, and keeping its end.

use std::{
    collections::VecDeque,
    io::Read,
    sync::{Arc, Mutex, PoisonError, mpsc},
    thread,
    time::Duration,
};

use consent_proof::text::visible;
use consent_verdict::subject::launch::Scrubber;

use super::lines::{Line, Lines};

const KEPT_LINES: usize = 20;
const MAX_LINE_BYTES: usize = 64 << 10;
const SHOWN_CHARS: usize = 400;

/// How long a dead server's last words may take to arrive.
const LAST_WORDS: Duration = Duration::from_millis(300);

/// The end of a server's log.
pub(super) struct Stderr {
    kept: Arc<Mutex<VecDeque<String>>>,
    ended: mpsc::Receiver<()>,
}

impl Stderr {
    /// Reads `log` to its end. `pass_on` gets each line, without `secrets`.
    pub fn drain(
        log: impl Read + Send + 'static,
        secrets: Scrubber,
        pass_on: impl Fn(&str) + Send + 'static,
    ) -> Self {
        let kept = Arc::new(Mutex::new(VecDeque::new()));
        let (end, ended) = mpsc::channel();
        let shared = Arc::clone(&kept);
        thread::spawn(move || {
            let mut lines = Lines::with_limit(log, MAX_LINE_BYTES);
            while let Some(line) = lines.read() {
                let line = match line {
                    Line::Whole(line) => secrets.text(&String::from_utf8_lossy(line)).into_owned(),
                    // A cut could fall inside a secret, and leave a piece that no one recognises.
                    Line::Oversized(_) => "(a line of over 64 KiB)".into(),
                };
                pass_on(&line);
                let mut kept = shared.lock().unwrap_or_else(PoisonError::into_inner);
                if kept.len() == KEPT_LINES {
                    kept.pop_front();
                }
                kept.push_back(line);
            }
            drop(end);
        });
        Self { kept, ended }
    }

    /// The last lines, fit for a terminal.
    pub fn tail(&self) -> Vec<String> {
        _ = self.ended.recv_timeout(LAST_WORDS);
        let kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        let shown = |line: &String| visible(line).chars().take(SHOWN_CHARS).collect();
        kept.iter().map(shown).collect()
    }
}
