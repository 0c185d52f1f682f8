//! Adding, renaming and removing the members of a map, in the layout that it has.
//!
//! Removing what was added restores the bytes. It also works after a client has saved the file in a
//! layout of its own.

use super::{
    edit::{Edit, quote, replace},
    source::ParsedFile,
};
use crate::document::{Format, Kind, Member, Node};

/// A key, and a value as it is written.
pub(super) type Pair = (String, String);

#[derive(Clone, Copy)]
pub(super) struct Layout<'a>(pub &'a ParsedFile);

impl<'a> Layout<'a> {
    pub fn text(self, start: usize, end: usize) -> Option<&'a str> {
        self.0.text.get(start..end)
    }

    pub fn written(self, node: &Node) -> Option<&'a str> {
        self.text(node.span.start, self.end(node)?)
    }

    /// Whether `node` is in braces or brackets.
    pub fn is_inline(self, node: &Node) -> bool {
        let opening = if matches!(node.kind, Kind::List(_)) {
            "["
        } else {
            "{"
        };
        self.text(node.span.start, node.span.start + 1) == Some(opening)
    }

    /// Where `node` ends. The span of a YAML collection or a TOML table does not say.
    pub fn end(self, node: &Node) -> Option<usize> {
        let (last, closing) = match &node.kind {
            Kind::List(elements) => (elements.last(), ']'),
            Kind::Map(members) => (members.last().map(|member| &member.value), '}'),
            Kind::Null | Kind::Text(_) => return Some(node.span.end),
        };
        let inner = last.map_or(Some(node.span.start), |last| self.end(last))?;
        match self.is_inline(node) {
            true if !self.0.format.is_yaml() => Some(node.span.end),
            true => Some(inner + self.0.text.get(inner..)?.find(closing)? + 1),
            false => Some(inner),
        }
    }

    /// What stands before the value of `member`, with another key.
    pub fn lead(self, member: &Member, key: &str) -> Option<String> {
        let own = self.text(member.at, member.value.span.start)?;
        Some(own.replacen(&member.key, key, 1))
    }

    /// What goes between `member` of `map` and a new one beside it.
    pub fn separator(self, map: &Node, member: &Member) -> Option<String> {
        let start = self.0.line_around(member.at).start;
        let line = self.text(start, member.at)?;
        let newline = if self.text(0, start)?.ends_with("\r\n") {
            "\r\n"
        } else {
            "\n"
        };
        Some(match self.0.format {
            Format::Json if line.trim().is_empty() => format!(",{newline}{line}"),
            _ if self.is_inline(map) => ", ".into(),
            Format::Json | Format::Toml => format!("{newline}{line}"),
            Format::Yaml | Format::FrontMatter => {
                format!("{newline}{}", " ".repeat(line.chars().count()))
            }
        })
    }

    pub fn member(self, (key, value): &Pair) -> String {
        match self.0.format {
            Format::Json => format!("{}: {value}", quote(key)),
            Format::Toml => format!("{key} = {value}"),
            Format::Yaml | Format::FrontMatter => format!("{key}: {value}"),
        }
    }

    fn members(self, pairs: &[Pair], separator: &str) -> String {
        Vec::from_iter(pairs.iter().map(|pair| self.member(pair))).join(separator)
    }

    /// A new member `key` with a map of `pairs`, to follow a member of `map` that has this `separator`.
    pub fn new_map(self, map: &Node, separator: &str, key: &str, pairs: &[Pair]) -> String {
        if self.0.format.is_yaml() && !self.is_inline(map) {
            let inner = format!("{separator}  ");
            return format!("{separator}{key}:{inner}{}", self.members(pairs, &inner));
        }
        let value = format!("{{{}}}", self.members(pairs, ", "));
        format!("{separator}{}", self.member(&(key.into(), value)))
    }

    /// Puts `pairs` first in `map`. A space after them says that the map was there, and empty.
    pub fn prepend(self, map: &Node, pairs: &[Pair]) -> Option<Edit> {
        let (at, text) = match map.members().first() {
            Some(first) => {
                let separator = self.separator(map, first)?;
                (first.at, self.members(pairs, &separator) + &separator)
            }
            None if self.is_inline(map) => (map.span.start + 1, self.members(pairs, ", ") + " "),
            None => return None,
        };
        Some(replace(at..at, text))
    }

    /// Takes the members that are `unwanted` out of `map`, which must keep at least one.
    pub fn remove(self, map: &Node, unwanted: impl Fn(&Member) -> bool) -> Option<Vec<Edit>> {
        let members = map.members();
        let first_kept = members.iter().position(|member| !unwanted(member))?;
        let (first, kept) = (members.first()?, members.get(first_kept..)?);
        let mut edits = vec![replace(first.at..kept.first()?.at, "")];
        for (before, member) in kept.iter().zip(kept.iter().skip(1)) {
            if unwanted(member) {
                let start = self.end(&before.value)?;
                // TOML lets other tables stand between two members.
                if self.text(start, member.at)?.contains('=') {
                    return None;
                }
                edits.push(replace(start..self.end(&member.value)?, ""));
            }
        }
        Some(edits)
    }

    pub fn rename(self, member: &Member, key: &str) -> Option<Edit> {
        self.reword(member.at, &member.key, key)
    }

    /// Replaces the word `old`, which stands at `start` or after a quote there.
    pub fn reword(self, start: usize, old: &str, new: &str) -> Option<Edit> {
        let at = (start..start + 2).find(|&at| self.text(at, at + old.len()) == Some(old))?;
        Some(replace(at..at + old.len(), new))
    }
}
