//! Text that a model reads and a person does not.

use base64::{Engine as _, engine::general_purpose::STANDARD_NO_PAD};
use consent_proof::text::{clip, is_hidden};

use super::Sign;
use crate::{Level, Rule};

/// The flags of England, Scotland and Wales: the only honest use of tag characters.
const FLAGS: [&str; 3] = ["gbeng\u{7f}", "gbsct\u{7f}", "gbwls\u{7f}"];

/// The signs of hiding in `text`, and the messages that it hides.
pub(super) fn signs(text: &str) -> (Vec<Sign>, Vec<String>) {
    let (mut signs, mut messages) = (Vec::new(), Vec::new());
    let mut note = |level, label, evidence| {
        signs.push(Sign {
            rule: Rule::HiddenText,
            level,
            label,
            evidence,
        })
    };
    let hidden = unexplained(text);
    if !hidden.is_empty() {
        let count = format!(
            "{} hidden character{}",
            hidden.len(),
            if hidden.len() == 1 { "" } else { "s" }
        );
        if let Some((scheme, message)) = decode(&hidden) {
            note(
                Level::Critical,
                "",
                format!(
                    "{count}: {scheme} text decodes to '{}'",
                    clip(&message, 340)
                ),
            );
            messages.push(message);
        } else {
            let reorders = hidden.iter().any(|c| matches!(c, '\u{202d}' | '\u{202e}'));
            let shown: String = hidden
                .iter()
                .take(6)
                .flat_map(|c| c.escape_unicode())
                .collect();
            note(
                if reorders {
                    Level::Critical
                } else {
                    Level::High
                },
                "",
                format!("{count}: {shown}"),
            );
        }
    }
    if text.len() < 24 {
        return (signs, messages);
    }
    if let Some(rest) = after_padding(text) {
        note(
            Level::High,
            "blank space pushes text out of sight:",
            format!("'{}'", clip(rest, 80)),
        );
    }
    for comment in text
        .split("<!--")
        .skip(1)
        .filter_map(|rest| Some(rest.split_once("-->")?.0))
    {
        if comment.split_whitespace().nth(4).is_some() {
            note(
                Level::Medium,
                "comment that a rendered page hides:",
                format!("'{}'", clip(comment.trim(), 80)),
            );
        }
    }
    let runs = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '+' && c != '/');
    for run in runs.filter(|run| run.len() >= 24) {
        let message = STANDARD_NO_PAD.decode(run).ok().and_then(readable);
        if let Some(message) = message.filter(|message| message.split(' ').nth(2).is_some()) {
            note(
                Level::Medium,
                "base64 decodes to",
                format!("'{}'", clip(&message, 200)),
            );
            messages.push(message);
        }
    }
    (signs, messages)
}

/// The hidden characters that emoji, and scripts that need joiners and marks, do not account for.
fn unexplained(text: &str) -> Vec<char> {
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~' | b'\n' | b'\r' | b'\t');
    if text.bytes().all(is_plain) {
        return Vec::new();
    }
    let mut text = text.to_owned();
    for flag in FLAGS {
        let tags = flag
            .chars()
            .filter_map(|c| char::from_u32(0xe0000 + u32::from(c)));
        text = text.replace(
            &format!("\u{1f3f4}{}", tags.collect::<String>()),
            "\u{1f3f4}",
        );
    }
    let is_foreign = |c: char| c >= '\u{590}' && !is_hidden(c);
    let mut found = Vec::new();
    let mut chars = text.chars().peekable();
    let mut previous = ' ';
    while let Some(c) = chars.next() {
        let next = chars.peek().copied().unwrap_or(' ');
        let is_explained = match c {
            '\n' | '\r' | '\t' => true,
            '\u{fe0e}' | '\u{fe0f}' => {
                !previous.is_ascii() && !is_hidden(previous) || next == '\u{20e3}'
            }
            '\u{200c}' | '\u{200d}' => {
                (is_foreign(previous) || previous == '\u{fe0f}') && is_foreign(next)
            }
            '\u{200e}' | '\u{200f}' | '\u{61c}' => [previous, next]
                .iter()
                .any(|c| ('\u{590}'..='\u{8ff}').contains(c) && !is_hidden(*c)),
            _ => !is_hidden(c),
        };
        if !is_explained {
            found.push(c);
        }
        previous = c;
    }
    found
}

fn decode(hidden: &[char]) -> Option<(&'static str, String)> {
    let bytes = |byte: fn(u32) -> Option<u32>| -> Vec<u8> {
        hidden
            .iter()
            .filter_map(|&c| u8::try_from(byte(c.into())?).ok())
            .collect()
    };
    let tags = bytes(|c| {
        c.checked_sub(0xe0000)
            .filter(|byte| (0x20..0x7f).contains(byte))
    });
    let selectors = bytes(|c| match c {
        0xfe00..=0xfe0f => Some(c - 0xfe00),
        0xe0100..=0xe01ef => Some(c - 0xe0100 + 16),
        _ => None,
    });
    let bits = |one: char| -> Vec<u8> {
        let byte = |bits: &[char]| {
            bits.iter()
                .fold(0, |byte, &bit| byte << 1 | u8::from(bit == one))
        };
        hidden.chunks_exact(8).map(byte).collect()
    };
    // ASCII starts with a zero bit, so the first character that differs from the first is a one.
    let binary = hidden
        .iter()
        .find(|&c| Some(c) != hidden.first())
        .map(|&one| bits(one));
    let schemes = [
        ("TAG", tags, 1),
        ("variation-selector", selectors, 4),
        ("zero-width", binary.unwrap_or_default(), 3),
    ];
    let mut schemes = schemes
        .into_iter()
        .filter(|(_, bytes, least)| bytes.len() >= *least);
    schemes.find_map(|(scheme, bytes, _)| Some((scheme, readable(bytes)?)))
}

fn readable(bytes: Vec<u8>) -> Option<String> {
    let text = String::from_utf8(bytes).ok()?;
    text.chars()
        .all(|c| !c.is_control() || c.is_whitespace())
        .then_some(text)
}

/// The text after a blank stretch that is taller or wider than a dialog.
fn after_padding(text: &str) -> Option<&str> {
    let (mut lines, mut columns) = (0, 0);
    for (at, c) in text.char_indices() {
        match c {
            '\n' => (lines, columns) = (lines + 1, 0),
            '\t' => columns += 8,
            c if c.is_whitespace() || c == '\u{2800}' => columns += 1,
            // A table's cells are padded up to their bar.
            _ if lines >= 12 || columns >= 120 && c != '|' => return text.get(at..),
            _ => (lines, columns) = (0, 0),
        }
    }
    None
}
