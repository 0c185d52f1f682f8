//! What an MCP server or client sends, and what a reviewer is shown of it.
#![no_main]

use consent_mcp::{
    snapshot,
    wire::{self, Lines, Message},
};
use consent_proof::text;
use consent_review::{Context, Diff, render};
use consent_verdict::subject::{Subject, Tolerance};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    message(bytes);
    review(bytes);
    let mut lines = Lines::with_limit(bytes, 64);
    while lines.read().is_some() {}
    if let Ok(text) = str::from_utf8(bytes) {
        _ = text.parse::<Tolerance>();
        assert!(!text::visible(text).chars().any(|c| c == '\u{1b}'));
    }
});

fn message(bytes: &[u8]) {
    _ = wire::remains(bytes);
    if let Ok(message) = Message::parse(bytes) {
        // What our scanner takes for JSON, another reader must too.
        serde_json::from_slice::<&serde_json::value::RawValue>(bytes).unwrap();
        let line = message.line();
        assert_eq!(
            Message::parse(line.trim_end().as_bytes()).unwrap().line(),
            line
        );
    }
}

/// A NUL parts an old snapshot from a new one.
fn review(bytes: &[u8]) {
    let read = |bytes| Some(snapshot::read(bytes).ok()?.first()?.subject("server"));
    let mut subjects = bytes.splitn(2, |byte| *byte == 0).filter_map(read);
    let Some(first) = subjects.next() else {
        return;
    };
    if let Ok(again) = Subject::parse_canonical(&first.bytes()) {
        assert_eq!(again.digest(), first.digest());
    }
    let context = Context {
        server: "server",
        ..Context::default()
    };
    let diff = match subjects.next() {
        Some(second) => Diff::between(Some(&first), &second, &context),
        None => Diff::between(None, &first, &context),
    };
    render::terminal(&diff, Some(80));
    let diffs = [diff];
    render::markdown(&diffs);
    render::sarif(&diffs);
}
