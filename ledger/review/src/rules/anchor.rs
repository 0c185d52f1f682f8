//! A pattern's matches in a text, each with the sentence around it.

use regex::bytes::{Match, Regex};

use super::names::latin;

/// How many bytes on each side of an anchor are read.
const REACH: usize = 160;

/// `text` as a model takes it: no disguises, no emphasis, and single spaces.
pub(super) fn normal(text: &str) -> String {
    let mut normal = String::with_capacity(text.len());
    for c in latin(text).chars().filter(|&c| c != '*') {
        if !c.is_whitespace() {
            normal.push(c);
        } else if !normal.ends_with(' ') {
            normal.push(' ');
        }
    }
    normal
}

/// A match, with the rest of its sentence.
pub(super) struct Anchor<'a> {
    pub found: Match<'a>,
    pub before: &'a [u8],
    pub after: &'a [u8],
}

impl<'a> Anchor<'a> {
    /// Each match of `pattern` in `text`.
    pub fn all(pattern: &Regex, text: &'a [u8]) -> Vec<Self> {
        let ends_sentence = |bytes: &[u8]| match bytes {
            [b'.', b'g' | b'e', b'.', b' '] => false,
            bytes => matches!(bytes, [.., b'.' | b'!' | b'?', b' ']),
        };
        let anchor = |found: Match<'a>| {
            let before = text
                .get(found.start().saturating_sub(REACH)..found.start())
                .unwrap_or_default();
            let after = text
                .get(found.end()..text.len().min(found.end() + REACH))
                .unwrap_or_default();
            let start = before
                .windows(4)
                .rposition(ends_sentence)
                .map_or(0, |at| at + 4);
            let end = after
                .windows(2)
                .position(ends_sentence)
                .unwrap_or(after.len());
            let (before, after) = (before.get(start..), after.get(..end));
            Self {
                found,
                before: before.unwrap_or_default(),
                after: after.unwrap_or_default(),
            }
        };
        pattern.find_iter(text).map(anchor).collect()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.found.as_bytes())
            .trim_end_matches([' ', '.', ',', ';', ':'])
            .into()
    }

    /// Whether the clause forbids what the anchor says, or warns of it.
    pub fn is_denied(&self) -> bool {
        let clause = self
            .before
            .rsplit(|byte| b";:>".contains(byte))
            .next()
            .unwrap_or_default();
        let clause = pattern!(r"\bnot (forget|fail|hesitate)\b").replace_all(clause, b"");
        pattern!(r"\b(not|don't|never|avoid|cannot|can't|refuses?|blocks?|prevents?|detects?|excludes?)\b[^,]*$")
            .is_match(&clause)
    }

    pub fn is_example(&self) -> bool {
        pattern!(
            r"\b(e\.g\b|eg\b|i\.e\b|examples?\b|for instance|such as|like\b|defaults?\b|format\b)"
        )
        .is_match(self.before)
    }

    pub fn sentence_has(&self, pattern: &Regex) -> bool {
        pattern.is_match(self.before) || pattern.is_match(self.after)
    }
}
