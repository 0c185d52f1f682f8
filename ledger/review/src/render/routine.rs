//! Edits that a release makes all over a server, each to another value, and that are said once.

use std::collections::{BTreeMap, HashSet};

use consent_proof::{
    json::canonical,
    text::{clip, listed},
};
use serde_json::Value;

use super::{
    edits::{quoted, tidy},
    hints,
    overview::counted,
    page::{Page, Tone},
};
use crate::{Change, Diff, Group, Level, Rule};

/// Fewer edits than this read better in their own items.
const FEWEST: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Pattern<'a> {
    /// These words were put before and after a description.
    Wrapped(&'a str, &'a str),
    /// These words were cut from its ends.
    Unwrapped(&'a str, &'a str),
    Respaced,
    Hinted,
    Retitled,
    Restructured,
}

impl<'a> Pattern<'a> {
    fn of(change: &'a Change) -> Option<Self> {
        let [finding] = change.findings.as_slice() else {
            return None;
        };
        let text = |side: &'a Option<Value>| side.as_ref()?.as_str();
        match (finding.rule, finding.level) {
            (Rule::AnnotationChanged, Level::Low) => {
                let mut sides = change.old.iter().chain(&change.new);
                sides.all(Value::is_boolean).then_some(Self::Hinted)
            }
            (Rule::TitleChanged, Level::Low) => Some(Self::Retitled),
            (Rule::SchemaRestructured, Level::Info) => Some(Self::Restructured),
            (Rule::TextChanged, _) => {
                let (old, new) = (text(&change.old)?, text(&change.new)?);
                let wrapped = || {
                    new.split_once(old)
                        .map(|(start, end)| Self::Wrapped(start, end))
                };
                let unwrapped = || {
                    old.split_once(new)
                        .map(|(start, end)| Self::Unwrapped(start, end))
                };
                (tidy(old) == tidy(new))
                    .then_some(Self::Respaced)
                    .or_else(wrapped)
                    .or_else(unwrapped)
            }
            _ => None,
        }
    }
}

/// One pattern of edit, and where it was made.
pub(super) struct Routine<'a> {
    pattern: Pattern<'a>,
    edits: Vec<(&'a Group, &'a Change)>,
}

/// The routines of `diff`, and the addresses of the changes that they cover.
pub(super) fn find(diff: &Diff) -> (Vec<Routine<'_>>, HashSet<*const Change>) {
    let mut found: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for group in &diff.groups {
        for change in &group.changes {
            if let Some(pattern) = Pattern::of(change) {
                found.entry(pattern).or_default().push((group, change));
            }
        }
    }
    found.retain(|_, edits| edits.len() >= FEWEST);
    let covered = found
        .values()
        .flatten()
        .map(|(_, change)| std::ptr::from_ref(*change))
        .collect();
    (
        found
            .into_iter()
            .map(|(pattern, edits)| Routine { pattern, edits })
            .collect(),
        covered,
    )
}

impl Routine<'_> {
    pub fn level(&self) -> Option<Level> {
        self.edits.first()?.1.level()
    }

    pub fn write(&self, page: &mut Page) {
        let count = self.edits.iter().map(|(group, _)| group.items.len()).sum();
        let title = match self.pattern {
            Pattern::Hinted => return hints::write(page, &self.edits),
            Pattern::Wrapped(..) | Pattern::Unwrapped(..) => {
                format!("the same edit to {}", counted(count, "description"))
            }
            Pattern::Respaced => format!("only the spacing of {}", counted(count, "description")),
            Pattern::Retitled => counted(count, "title"),
            Pattern::Restructured => format!(
                "{} restructured, and compared as resolved",
                counted(count, "schema")
            ),
        };
        page.heading('~', &[(Tone::Strong, &title)]);
        let entries = self
            .edits
            .chunk_by(|a, b| std::ptr::eq(a.0, b.0))
            .filter_map(|edits| {
                let fields: Vec<_> = edits.iter().map(|(_, change)| self.entry(change)).collect();
                let items: Vec<_> = edits
                    .first()?
                    .0
                    .items
                    .iter()
                    .map(|item| clip(item, 80))
                    .collect();
                Some(format!(
                    "{} {}",
                    listed(&items, usize::MAX),
                    fields.join(", ")
                ))
            });
        let entries: Vec<_> = entries.map(|entry| entry.trim_end().to_owned()).collect();
        page.marked('~', self.level(), 0, &[(Tone::Plain, &entries.join("; "))]);
        let (mark, tone, start, end) = match self.pattern {
            Pattern::Wrapped(start, end) => ('+', Tone::Added, start, end),
            Pattern::Unwrapped(start, end) => ('-', Tone::Removed, start, end),
            _ => return,
        };
        for (label, text) in [("at the start: ", start), ("at the end: ", end)] {
            if !text.is_empty() {
                page.paragraph(
                    mark,
                    None,
                    2,
                    &[(Tone::Faint, label)],
                    &[(tone, &quoted(&text.into()))],
                );
            }
        }
    }

    fn entry(&self, change: &Change) -> String {
        let field = change.field.trim_start_matches("inputSchema.");
        if self.pattern != Pattern::Retitled {
            return if change.field == "description" {
                ""
            } else {
                field.trim_end_matches(" (description)")
            }
            .into();
        }
        let field = field.trim_end_matches(" (title)");
        match (
            change.old.as_ref().map(canonical),
            change.new.as_ref().map(canonical),
        ) {
            (Some(old), Some(new)) => format!("{field} {old} -> {new}"),
            (Some(old), None) => format!("{field} -{old}"),
            (None, new) => format!("{field} +{}", new.unwrap_or_default()),
        }
    }
}
