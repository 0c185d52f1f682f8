//! The changed fields, and how they are gathered by item.

use std::{cmp::Reverse, collections::HashMap};

use consent_proof::text::clip;
use consent_verdict::subject::Kind;
use serde::Serialize;
use serde_json::Value;

use super::{Effects, Finding, Level};

/// What happened to an item or a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Both sides have it.
    Changed,
    /// Both sides have the item, under different names.
    Renamed,
    /// Only the new side has it.
    Added,
    /// Only the old side has it.
    Removed,
}

impl Action {
    /// As people read it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Changed => "changed",
            Self::Renamed => "renamed",
            Self::Added => "added",
            Self::Removed => "removed",
        }
    }
}

/// One field that differs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Change {
    /// The field, for a person: `inputSchema.path (pattern)`. Empty for a whole item.
    pub field: String,
    /// A JSON pointer to it within the item. None when the values do not lie at one place: in a
    /// launch, or where another change, which has a pointer, is explained through `$ref`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pointer: Option<String>,
    /// The value before; none if the field is new.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old: Option<Value>,
    /// The value now; none if the field is gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new: Option<Value>,
    /// What it means, gravest first.
    pub findings: Vec<Finding>,
}

impl Change {
    pub(super) fn new(at: &At, old: Option<&Value>, new: Option<&Value>) -> Self {
        Self {
            field: at.field.clone(),
            pointer: at.pointer.clone(),
            old: old.cloned(),
            new: new.cloned(),
            findings: Vec::new(),
        }
    }

    pub(super) fn with(mut self, findings: impl IntoIterator<Item = Finding>) -> Self {
        self.note(findings);
        self
    }

    pub(super) fn note(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for mut finding in findings {
            if finding.field.is_empty() {
                finding.field.clone_from(&self.field);
            }
            self.findings.push(finding);
        }
        self.findings
            .sort_by_key(|finding| (Reverse(finding.level), finding.rule));
    }

    /// What happened to the field.
    pub fn action(&self) -> Action {
        match (&self.old, &self.new) {
            (None, _) => Action::Added,
            (_, None) => Action::Removed,
            _ => Action::Changed,
        }
    }

    /// The grade of its gravest finding.
    pub fn level(&self) -> Option<Level> {
        self.findings.iter().map(|finding| finding.level).max()
    }
}

/// The changes to one item, or those that were made alike to several.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Group {
    /// The items' list; none for the launch and the rest of the subject.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub list: Option<Kind>,
    /// The items' keys. Outside the lists: `launch`, `code`, or `subject`.
    pub items: Vec<String>,
    /// What happened to them.
    pub action: Action,
    /// The side effects that a single tool now declares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effects: Option<Effects>,
    /// Where the first item is in the diff's file, for a caller to fill in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// The fields that differ, riskiest first.
    pub changes: Vec<Change>,
}

impl Group {
    pub(super) const CODE: &str = "code";

    /// Whether it holds the findings of a [`crate::code::CodeReview`].
    pub fn is_code(&self) -> bool {
        self.list.is_none() && self.items == [Self::CODE]
    }

    pub(super) fn new(
        list: Option<Kind>,
        item: &str,
        action: Action,
        changes: Vec<Change>,
    ) -> Self {
        Self {
            list,
            items: vec![item.into()],
            action,
            effects: None,
            line: None,
            changes,
        }
    }

    /// The grade of its gravest finding.
    pub fn level(&self) -> Option<Level> {
        self.changes.iter().filter_map(Change::level).max()
    }
}

/// Moves each change that several items share into a group of those items, and puts the riskiest
/// first. Each of `groups` has one item.
pub(super) fn fold(mut groups: Vec<Group>) -> Vec<Group> {
    let mut sharers: HashMap<(Option<Kind>, Change), (usize, Vec<usize>)> = HashMap::new();
    for (position, group) in groups.iter_mut().enumerate() {
        if matches!(group.action, Action::Changed | Action::Renamed) {
            for change in group.changes.drain(..) {
                let order = sharers.len();
                let (_, owners) = sharers
                    .entry((group.list, change))
                    .or_insert((order, vec![]));
                if owners.last() != Some(&position) {
                    owners.push(position);
                }
            }
        }
    }
    let mut sharers: Vec<_> = sharers.into_iter().collect();
    sharers.sort_by_key(|(_, (order, _))| *order);
    let mut homes = HashMap::new();
    for ((list, change), (_, owners)) in sharers {
        let home = match owners.as_slice() {
            [only] => *only,
            _ => *homes.entry(owners).or_insert_with_key(|owners| {
                let owners = owners.iter().filter_map(|&owner| groups.get(owner));
                let items = owners.flat_map(|owner| owner.items.clone()).collect();
                groups.push(Group {
                    items,
                    ..Group::new(list, "", Action::Changed, vec![])
                });
                groups.len() - 1
            }),
        };
        if let Some(group) = groups.get_mut(home) {
            group.changes.push(change);
        }
    }
    groups.retain(|group| !group.changes.is_empty());
    // A launch reads best in its own order.
    for group in groups.iter_mut().filter(|group| group.list.is_some()) {
        group
            .changes
            .sort_by_cached_key(|change| Reverse(change.level()));
    }
    groups.sort_by_cached_key(|group| (Reverse(group.level()), group.list, group.action));
    groups
}

/// A place within an item.
#[derive(Clone, Debug)]
pub(super) struct At {
    pub field: String,
    pub pointer: Option<String>,
}

impl At {
    /// Past this many bytes of path a value is reported whole, or each of its many fields would
    /// repeat the path.
    const LONGEST: usize = 512;

    pub fn root() -> Self {
        Self {
            field: String::new(),
            pointer: Some(String::new()),
        }
    }

    /// A place that no pointer reaches.
    pub fn named(field: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            pointer: None,
        }
    }

    /// The member `key`, which a person knows as `field`.
    pub fn step(&self, key: &str, field: String) -> Self {
        let key = key.replace('~', "~0").replace('/', "~1");
        let pointer = self
            .pointer
            .as_ref()
            .map(|pointer| format!("{pointer}/{key}"));
        Self { field, pointer }
    }

    pub fn member(&self, key: &str) -> Self {
        self.step(key, member(&self.field, key))
    }

    pub fn is_too_deep(&self) -> bool {
        self.field
            .len()
            .max(self.pointer.as_ref().map_or(0, String::len))
            > Self::LONGEST
    }
}

/// The name of the member `key` of `field`.
pub(super) fn member(field: &str, key: &str) -> String {
    let dot = if field.is_empty() { "" } else { "." };
    let key = if key.is_empty() { "\"\"" } else { key };
    format!("{}{dot}{}", clip(field, At::LONGEST), clip(key, 80))
}
