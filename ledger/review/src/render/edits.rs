//! Two texts, with the words that differ marked and the rest folded.
//!
//! Old text stands only on `-` lines and new text only on `+` lines, so text that imitates the
//! word markers cannot pass itself off as removed.

use consent_proof::json::canonical;
use serde_json::Value;

use super::page::{Page, Tone};
use crate::{Span, words};

/// How many characters of unchanged text stay on each side of an edit.
const CONTEXT: usize = 40;

/// `text` without indentation, blank lines and runs of spaces, which would bury its words.
pub(super) fn tidy(text: &str) -> String {
    let lines = text.split('\n').map(|line| {
        line.split(' ')
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()
            .join(" ")
    });
    lines
        .filter(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

/// `value` as JSON, but for text of several lines, which keeps them for [`Page::paragraph`].
pub(super) fn quoted(value: &Value) -> String {
    match value.as_str() {
        Some(text) if text.contains('\n') => format!("\"{}\"", tidy(text)),
        _ => canonical(value),
    }
}

/// Text on as many lines as it has.
pub(super) fn prose(page: &mut Page, mark: char, tone: Tone, text: &str) {
    for line in tidy(text).split('\n').filter(|line| !line.is_empty()) {
        page.marked(mark, None, 2, &[(tone, line)]);
    }
}

pub(super) fn write(page: &mut Page, old: &str, new: &str) {
    let (before, after) = (tidy(old), tidy(new));
    let (old, new) = if before == after {
        (old, new)
    } else {
        (&*before, &*after)
    };
    let spans = words(old, new);
    let kept = spans.iter().map(|span| match span {
        Span::Same(text) => text.trim().len(),
        Span::Differs(..) => 0,
    });
    // Marking the few words that a rewrite happens to keep would only get in the way.
    if before != after && kept.sum::<usize>() * 5 < old.len().min(new.len()) * 2 {
        prose(page, '-', Tone::Removed, old);
        return prose(page, '+', Tone::Added, new);
    }
    for (mark, tone, open, close) in [
        ('-', Tone::Removed, "[-", "-]"),
        ('+', Tone::Added, "{+", "+}"),
    ] {
        let mut pieces = Vec::new();
        let mut same = String::new();
        for span in &spans {
            match *span {
                Span::Same(text) => same.push_str(text),
                Span::Differs(old, new) => {
                    let edit = if mark == '-' { old } else { new };
                    if !edit.is_empty() {
                        pieces.push((Tone::Plain, folded(&same, !pieces.is_empty(), true)));
                        pieces.push((tone, format!("{open}{edit}{close}")));
                        same.clear();
                    }
                }
            }
        }
        if !pieces.is_empty() {
            pieces.push((Tone::Plain, folded(&same, true, false)));
            let pieces: Vec<_> = pieces.iter().map(|(tone, text)| (*tone, &**text)).collect();
            // Where only the spacing has changed, the escapes are what there is to see.
            if before == after {
                page.marked(mark, None, 2, &pieces);
            } else {
                page.paragraph(mark, None, 2, &[], &pieces);
            }
        }
    }
}

/// Unchanged text, cut down to the ends that touch an edit.
fn folded(text: &str, keep_start: bool, keep_end: bool) -> String {
    let room = |keep| if keep { CONTEXT } else { 0 };
    let length = text.chars().count();
    if length <= room(keep_start) + room(keep_end) + CONTEXT / 2 {
        return text.into();
    }
    let start: String = text.chars().take(room(keep_start)).collect();
    let end: String = text.chars().skip(length - room(keep_end)).collect();
    let start = start.rsplit_once(' ').map_or(&*start, |(words, _)| words);
    let end = end.split_once(' ').map_or(&*end, |(_, words)| words);
    let gap = |keep| if keep { " " } else { "" };
    format!("{start}{}…{}{end}", gap(keep_start), gap(keep_end))
}
