//! Routine changes to the side effects that tools declare, gathered by tool.
//!
//! A release adds several hints to every tool at once. Gathered by hint, as other changes are,
//! they would leave a reader to piece each tool together from as many lists.

use std::collections::{BTreeMap, BTreeSet};

use consent_proof::text::listed;

use super::{
    overview::counted,
    page::{Page, Tone},
};
use crate::{Change, Group, Level};

pub(super) fn write(page: &mut Page, edits: &[(&Group, &Change)]) {
    let mut tools: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for (group, change) in edits {
        for tool in &group.items {
            tools.entry(tool).or_default().insert(step(change));
        }
    }
    let title = format!("the hints of {}", counted(tools.len(), "tool"));
    page.heading('~', &[(Tone::Strong, &title)]);
    let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (tool, steps) in tools {
        alike.entry(steps).or_default().push(tool);
    }
    for (steps, tools) in alike {
        let (tools, steps) = (listed(&tools, usize::MAX), Vec::from_iter(steps).join(", "));
        page.marked('~', Some(Level::Low), 0, &[(Tone::Plain, &tools)]);
        page.marked('~', None, 2, &[(Tone::Faint, &steps)]);
    }
}

fn step(change: &Change) -> String {
    let hint = change.field.trim_start_matches("annotations.");
    match (&change.old, &change.new) {
        (Some(old), Some(new)) => format!("{hint} {old} -> {new}"),
        (Some(old), None) => format!("{hint} {old} -> unset"),
        (None, Some(new)) => format!("{hint} {new}"),
        (None, None) => hint.into(),
    }
}
