//! A diff's consequence and totals.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Access, Action, Group, Level};

/// One way in which approving expands access.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Expansion {
    /// How.
    pub access: Access,
    /// The items, or the fields of the launch, that do so.
    pub items: Vec<String>,
}

pub(super) fn expansions(groups: &[Group]) -> Vec<Expansion> {
    let mut found: BTreeMap<Access, BTreeSet<&String>> = BTreeMap::new();
    for group in groups {
        let mut ways = BTreeSet::new();
        for finding in group.changes.iter().flat_map(|change| &change.findings) {
            match finding.expands {
                Some(access) if group.list.is_none() => {
                    found.entry(access).or_default().insert(&finding.field);
                }
                Some(access) if ways.insert(access) => {
                    found.entry(access).or_default().extend(&group.items);
                }
                _ => {}
            }
        }
    }
    let expansion = |(access, items): (_, BTreeSet<&String>)| Expansion {
        access,
        items: items.into_iter().cloned().collect(),
    };
    found.into_iter().map(expansion).collect()
}

/// The counts of a diff.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Totals {
    /// Items that are new.
    pub added: usize,
    /// Items that differ under the same name.
    pub changed: usize,
    /// Items that have a new name.
    pub renamed: usize,
    /// Items that are gone.
    pub removed: usize,
    /// Items that are the same.
    pub unchanged: usize,
    /// Fields that differ in the launch, and in changed and renamed items.
    pub fields: usize,
    /// Findings by level. One that several items share counts once.
    pub findings: BTreeMap<Level, usize>,
}

impl Totals {
    /// Counts groups that still have one item each.
    pub(super) fn of(groups: &[Group], unchanged: usize) -> Self {
        let mut totals = Self {
            unchanged,
            ..Self::default()
        };
        for group in groups {
            let count = match group.action {
                Action::Added => &mut totals.added,
                Action::Changed => &mut totals.changed,
                Action::Renamed => &mut totals.renamed,
                Action::Removed => &mut totals.removed,
            };
            *count += usize::from(group.list.is_some());
            if matches!(group.action, Action::Changed | Action::Renamed) {
                totals.fields += group.changes.len();
            }
        }
        totals
    }

    pub(super) fn count_findings(&mut self, groups: &[Group]) {
        self.findings.clear();
        let changes = groups.iter().flat_map(|group| &group.changes);
        for finding in changes.flat_map(|change| &change.findings) {
            *self.findings.entry(finding.level).or_default() += 1;
        }
    }
}
