//! The smallest edits that put words before an entry's command, and take them out again.
//!
//! The command's own text moves unchanged, and nothing else is rewritten, so that taking the words
//! out restores the bytes with nothing remembered. Where cases would look alike afterwards, the
//! spacing tells them apart: a list that was added `[…]`, was empty `[… ]`, or was null `[ …]`, and
//! one more space before a YAML command that had no quotes until it stood in a list.

use std::ops::Range;

use consent_launch::shell::Word;

use super::{source::ParsedFile, spelling::Spelling};
use crate::document::{Format, Kind, Member, Node};

/// The spellings of null. A list that replaces one begins with one space more for each before it.
const NULLS: [&str; 5] = ["null", "~", "Null", "NULL", ""];

pub(super) struct Edit {
    range: Range<usize>,
    text: String,
}

/// `text` with `edits` made; `None` if they overlap, as when YAML entries share an anchor.
pub(super) fn apply(text: &str, mut edits: Vec<Edit>) -> Option<String> {
    edits.sort_by_key(|edit| (edit.range.start, edit.range.end));
    let (mut edited, mut done) = (String::with_capacity(text.len()), 0);
    for edit in edits {
        edited.extend([text.get(done..edit.range.start)?, &edit.text]);
        done = edit.range.end;
    }
    Some(edited + text.get(done..)?)
}

pub(super) fn replace(range: Range<usize>, text: impl Into<String>) -> Edit {
    Edit {
        range,
        text: text.into(),
    }
}

fn insert(at: usize, text: String) -> Edit {
    replace(at..at, text)
}

/// A string as all three formats read it.
pub(super) fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// One entry in its file.
pub(super) struct Editor<'a> {
    pub source: &'a ParsedFile,
    pub spelling: Spelling<'a>,
    /// The words of a command that is a whole line.
    pub line: Option<Vec<Word>>,
}

impl Editor<'_> {
    /// Makes the entry run `program` with `words`, and then what it ran before.
    pub fn prefix(&self, program: &str, words: &[String]) -> Option<Vec<Edit>> {
        let command = &self.spelling.command.value;
        let all = || std::iter::once(program).chain(words.iter().map(String::as_str));
        if self.line.is_some() {
            let is_plain = |word: &str| {
                word.chars()
                    .all(|c| c.is_alphanumeric() || "-_./:\\@+".contains(c))
            };
            let spelled = all().map(|word| {
                if is_plain(word) {
                    format!("{word} ")
                } else {
                    format!("\"{word}\" ")
                }
            });
            let (start, escapes) = self.inside(command)?;
            let text: String = spelled.collect();
            let quoted = quote(&text);
            return Some(vec![insert(
                start,
                if escapes {
                    quoted.get(1..quoted.len() - 1)?.into()
                } else {
                    text
                },
            )]);
        }
        if let Kind::List(elements) = &command.kind {
            return Some(vec![self.before(
                elements.first()?,
                command,
                all().map(quote),
            )]);
        }
        let is_flow = !self
            .spelling
            .holder
            .get("args")
            .is_some_and(|args| self.is_block(args));
        let written = self.text(command.span.clone());
        let is_plain = self.source.format.is_yaml() && !written.starts_with(['"', '\'']);
        let needs_quotes = is_plain
            && (written.contains('\n')
                || written != command.text()?
                || is_flow && written.contains([',', '[', ']', '{', '}']));
        let moved = if needs_quotes {
            format!(
                " \"{}\"",
                written.replace('\\', "\\\\").replace('"', "\\\"")
            )
        } else {
            written.into()
        };
        let elements = words.iter().map(|word| quote(word)).chain([moved]);
        let listed = elements.clone().collect::<Vec<_>>().join(", ");
        let args = match self.spelling.holder.member("args") {
            None => {
                let (at, lead) = self.new_member();
                insert(at, format!("{lead}[{listed}]"))
            }
            Some(Member { value, at, .. }) if value.is_null() => {
                let spelled = self.text(value.span.clone());
                let position = NULLS
                    .iter()
                    .position(|null| *null == spelled || null.is_empty())?;
                let list = format!("[{}{listed}]", " ".repeat(position + 1));
                if position + 1 < NULLS.len() {
                    replace(value.span.clone(), list)
                } else {
                    insert(at + self.rest(*at).find(':')? + 1, format!(" {list}"))
                }
            }
            Some(Member { value, .. }) => match value.elements().first() {
                Some(first) => self.before(first, value, elements),
                None => insert(value.span.start + 1, format!("{listed} ")),
            },
        };
        Some(vec![replace(command.span.clone(), quote(program)), args])
    }

    /// Takes out the program and its first `count` arguments.
    pub fn strip(&self, count: usize) -> Option<Vec<Edit>> {
        let command = &self.spelling.command.value;
        if let Some(line) = &self.line {
            let (start, escapes) = self.inside(command)?;
            let gone = command
                .text()?
                .get(..line.get(count + 1)?.within.clone()?.start)?;
            let length = if escapes {
                quote(gone).len() - 2
            } else {
                gone.len()
            };
            return Some(vec![replace(start..start + length, "")]);
        }
        if let Kind::List(elements) = &command.kind {
            return Some(vec![replace(
                elements.first()?.span.start..elements.get(count + 1)?.span.start,
                "",
            )]);
        }
        let args = self.spelling.holder.get("args")?;
        let (first, inner) = (
            args.elements().first()?.span.start,
            &args.elements().get(count)?.span,
        );
        let restore = replace(command.span.clone(), self.as_it_was(args, count)?);
        if let Some(next) = args.elements().get(count + 1) {
            return Some(vec![restore, replace(first..next.span.start, "")]);
        }
        let (open, after) = (args.span.start, self.rest(inner.end));
        let (at, lead) = self.new_member();
        let padding = self.text(open + 1..first);
        let null = match padding.len().checked_sub(1) {
            Some(position) if padding.trim_matches(' ').is_empty() => NULLS.get(position),
            _ => None,
        };
        let null = null.filter(|null| **null == "null" || self.source.format.is_yaml());
        let emptied = match self.text(open..first) {
            _ if self.is_block(args) => replace(
                self.line_start(first)..inner.end,
                format!("{}  []", self.indent(first)),
            ),
            "[" if after.starts_with(']') && self.text(at..open) == lead => {
                replace(at..inner.end + 1, "")
            }
            _ if after.starts_with(']') && null.is_some() => {
                let colon = self.text(0..open).trim_end_matches(' ').len();
                let start = if null == Some(&"") { colon } else { open };
                replace(start..inner.end + 1, *null?)
            }
            "[" if after.starts_with(' ') && !after.trim_start().starts_with(',') => {
                replace(first..inner.end + 1, "")
            }
            _ => replace(open + 1..inner.end + after.find(']')?, ""),
        };
        Some(vec![restore, emptied])
    }

    /// The text that the command at `position` in `args` had, before it was moved there.
    fn as_it_was(&self, args: &Node, position: usize) -> Option<String> {
        let span = |at: usize| Some(args.elements().get(at)?.span.clone());
        let gap = |at: usize| Some(self.text(span(at.checked_sub(1)?)?.end..span(at)?.start));
        let written = self.text(span(position)?);
        let was_plain = self.source.format.is_yaml() && gap(position)?.strip_suffix(' ') == gap(1);
        let inside = written
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'));
        Some(match inside {
            Some(inside) if was_plain => {
                Vec::from_iter(inside.split("\\\\").map(|part| part.replace("\\\"", "\"")))
                    .join("\\")
            }
            _ => written.into(),
        })
    }

    /// Puts `elements` before the `first` of `list`, laid out as it is.
    fn before(&self, first: &Node, list: &Node, elements: impl Iterator<Item = String>) -> Edit {
        let lead = self.text(self.line_start(first.span.start)..first.span.start);
        let separator = match (self.is_block(list), lead.trim().is_empty()) {
            (true, _) => format!("{}{lead}", self.newline()),
            (false, true) => format!(",{}{lead}", self.newline()),
            (false, false) => ", ".into(),
        };
        insert(
            first.span.start,
            elements.map(|element| element + &separator).collect(),
        )
    }

    /// Where an `args` member goes after the command, and the text that comes before its list.
    fn new_member(&self) -> (usize, String) {
        let (holder, command) = (self.spelling.holder, self.spelling.command);
        let end = command.value.span.end;
        let lead = self.text(self.line_start(command.at)..command.at);
        let line_end = self.source.line_around(end).end;
        let is_inline = self.rest(holder.span.start).starts_with('{');
        let newline = self.newline();
        match self.source.format {
            Format::Json if lead.trim().is_empty() => (end, format!(",{newline}{lead}\"args\": ")),
            Format::Json => (end, ", \"args\": ".into()),
            Format::Toml if is_inline => (end, ", args = ".into()),
            Format::Toml => (line_end, format!("{newline}{lead}args = ")),
            _ if is_inline => (end, ", args: ".into()),
            _ => (
                line_end,
                format!("{newline}{}args: ", " ".repeat(lead.chars().count())),
            ),
        }
    }

    /// Where a string's content begins, and whether it is written with escapes.
    fn inside(&self, string: &Node) -> Option<(usize, bool)> {
        let first = self.rest(string.span.start).chars().next()?;
        Some((
            string.span.start + usize::from(matches!(first, '"' | '\'')),
            first == '"',
        ))
    }

    fn is_block(&self, list: &Node) -> bool {
        !list.elements().is_empty() && !self.rest(list.span.start).starts_with('[')
    }

    fn newline(&self) -> &'static str {
        let after_first = self.rest(self.source.line_around(0).end);
        if after_first.starts_with('\r') {
            "\r\n"
        } else {
            "\n"
        }
    }

    fn line_start(&self, at: usize) -> usize {
        self.source.line_around(at).start
    }

    fn indent(&self, at: usize) -> &str {
        let line = self.text(self.line_start(at)..at);
        line.split_at(line.len() - line.trim_start().len()).0
    }

    fn text(&self, range: Range<usize>) -> &str {
        self.source.text.get(range).unwrap_or_default()
    }

    fn rest(&self, at: usize) -> &str {
        self.text(at..self.source.text.len())
    }
}
