//! Results go to stdout and commentary to stderr, and neither lets other people's text act.

use std::{
    io::{self, Write as _},
    sync::atomic::{AtomicBool, Ordering},
};

pub use consent_proof::text::command_line;
use consent_proof::text::{self, visible};
use consent_review::{Diff, render};
use serde::Serialize;

/// Prints a line of the result.
macro_rules! out {
    ($($format:tt)*) => { $crate::output::write(std::io::stdout(), &format!($($format)*)) };
}

/// Prints a line of commentary.
macro_rules! note {
    ($($format:tt)*) => { $crate::output::comment(&format!($($format)*)) };
}

pub(crate) use {note, out};

/// Set once stderr is a stream of JSON log lines, which commentary must not break.
pub static COMMENTS_ARE_JSON: AtomicBool = AtomicBool::new(false);

pub fn comment(text: &str) {
    if COMMENTS_ARE_JSON.load(Ordering::Relaxed) {
        let (level, message) = text
            .strip_prefix("error: ")
            .map_or(("INFO", text), |rest| ("ERROR", rest));
        let line = serde_json::json!({ "timestamp": consent_ledger::now(), "level": level, "message": message });
        write(io::stderr(), &text::visible_json(&line.to_string()));
    } else {
        write(io::stderr(), text);
    }
}

/// Writes `text` and a newline, with each hidden character but the newline made visible.
///
/// A reader that has gone away must not change the exit code, which is the verdict.
pub fn write(mut stream: impl io::Write, text: &str) {
    let shown: String = text.split('\n').map(|line| visible(line) + "\n").collect();
    _ = stream.write_all(shown.as_bytes());
}

/// Prints a result as JSON.
pub fn json(value: &impl Serialize) {
    _ = writeln!(io::stdout(), "{}", text::json(value));
}

/// Prints the result for one server as an object, and those for several as an array.
pub fn json_each(results: &[impl Serialize]) {
    match results {
        [only] => json(only),
        several => json(&several),
    }
}

/// Prints a diff as the result, in colour on a terminal.
pub fn diff(diff: &Diff) {
    styled(|width| render::terminal(diff, width));
}

/// Prints a diff as commentary.
pub fn diff_aside(diff: &Diff) {
    styled_aside(&render::terminal(diff, aside_width()));
}

/// Prints as the result what a function of [`render`] makes for the width that there is.
pub fn styled(render: impl FnOnce(Option<usize>) -> String) {
    _ = anstream::stdout().write_all(render(width(io::stdout())).as_bytes());
}

/// Prints as commentary what [`render`] has made, and so made harmless.
pub fn styled_aside(text: &str) {
    _ = anstream::stderr().write_all(text.as_bytes());
}

/// The columns to wrap commentary at.
pub fn aside_width() -> Option<usize> {
    width(io::stderr())
}

/// The columns to wrap at, if `stream` is a terminal. Longer lines are hard to read.
fn width(stream: impl io::IsTerminal) -> Option<usize> {
    let columns = || terminal_size::terminal_size().map_or(80, |(width, _)| usize::from(width.0));
    stream.is_terminal().then(|| columns().min(110))
}
