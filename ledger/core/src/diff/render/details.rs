//! Every change, item by item.
//!
//! Old text stands only on `-` lines and new text only on `+` lines, so text that imitates the
//! word markers cannot pass itself off as removed.

use std::{borrow::Cow, collections::HashSet};

use serde_json::Value;

use super::{
    outline::Outliner,
    overview::{counted, noun},
    page::{MARGIN, Page, Tone, WIDTH},
};
use crate::{
    diff::{Action, Change, Diff, Group, Level, Rule, Span, words},
    json::canonical,
    subject::Kind,
    text::clip,
};

/// How many characters of unchanged text stay on each side of an edit.
const CONTEXT: usize = 40;

pub(super) fn write(page: &mut Page, diff: &Diff) {
    let mut outliner = Outliner::default();
    let mut was_removal = false;
    for group in &diff.groups {
        let is_removal = group.action == Action::Removed && group.list.is_some();
        if !(is_removal && was_removal) {
            page.blank();
        }
        was_removal = is_removal;
        heading(page, group);
        for change in group.changes.iter().filter(|_| !is_removal) {
            match (&change.new, group.list, group.action) {
                (Some(item), Some(_), Action::Added) => outliner.item(page, group, item),
                _ => field(page, &mut outliner, group, change),
            }
            remarks(page, change);
        }
    }
}

fn mark(action: Action) -> char {
    match action {
        Action::Added => '+',
        Action::Removed => '-',
        Action::Changed | Action::Renamed => '~',
    }
}

fn heading(page: &mut Page, group: &Group) {
    let kind = match (group.list, group.items.len()) {
        (None | Some(Kind::Server), 1) | (None, _) => String::new(),
        (Some(list), 1) => format!("{} ", noun(list)),
        (Some(list), count) => format!("the same in {}: ", counted(count, noun(list))),
    };
    let note = match (group.action, group.effects, group.changes.first()) {
        (Action::Removed, _, Some(Change { old: Some(old), .. })) => {
            let text = old
                .get("description")
                .unwrap_or(old)
                .as_str()
                .unwrap_or_default();
            format!(
                "  (removed) {}",
                clip(text.trim().lines().next().unwrap_or_default(), 44)
            )
        }
        (Action::Renamed, Some(effects), _) => format!("  (renamed; {effects})"),
        (_, Some(effects), _) => format!("  ({effects})"),
        _ => String::new(),
    };
    let tone = if group.items.len() == 1 {
        Tone::Strong
    } else {
        Tone::Plain
    };
    page.heading(
        mark(group.action),
        &[
            (Tone::Plain, &kind),
            (tone, &group.items.join(", ")),
            (Tone::Faint, &note),
        ],
    );
}

/// The findings that the change's own line does not make plain.
fn remarks(page: &mut Page, change: &Change) {
    for finding in &change.findings {
        let is_plain = match finding.rule {
            Rule::TextChanged | Rule::ItemAdded | Rule::LaunchChanged | Rule::CodeChanged => true,
            Rule::Secret | Rule::Exfiltration | Rule::ToleranceChanged => false,
            Rule::DefaultChanged => finding.level < Level::High,
            _ => finding.level < Level::Medium,
        };
        if !is_plain {
            let place = if finding.field == change.field {
                String::new()
            } else {
                format!("{}: ", finding.field)
            };
            let spans = [
                (Tone::Faint, finding.rule.id()),
                (Tone::Plain, "  "),
                (Tone::Plain, &place),
                (
                    Tone::Graded(finding.level.max(Level::Medium)),
                    &finding.message,
                ),
            ];
            page.marked('!', Some(finding.level), 2, &spans);
        }
    }
}

fn field<'a>(page: &mut Page, outliner: &mut Outliner<'a>, group: &'a Group, change: &'a Change) {
    let name = if change.field.is_empty() {
        "value"
    } else {
        &change.field
    };
    let mut line = |spans: &[(Tone, &str)]| {
        page.marked(
            mark(change.action()),
            change.level(),
            0,
            &[&[(Tone::Plain, name)], spans].concat(),
        );
    };
    let colon = (Tone::Plain, ": ");
    let (old, new) = match (&change.old, &change.new) {
        (Some(old), Some(new)) => (old, new),
        (None, Some(new)) => return outliner.value(page, group, change.level(), name, new),
        (Some(old), None) => return line(&[colon, (Tone::Removed, &canonical(old))]),
        (None, None) => return line(&[]),
    };
    let (before, after) = (canonical(old), canonical(new));
    if name.len() + before.len() + after.len() + 6 <= WIDTH - MARGIN {
        return line(&[
            colon,
            (Tone::Removed, &before),
            (Tone::Plain, " -> "),
            (Tone::Added, &after),
        ]);
    }
    let (before, after) = match (old, new) {
        (Value::String(old), Value::String(new)) => (old, new),
        _ => (&before, &after),
    };
    line(&[]);
    if let Some((gone, come)) = elements(old, new) {
        for (mark, tone, list) in [('-', Tone::Removed, gone), ('+', Tone::Added, come)] {
            if !list.is_empty() {
                page.marked(mark, None, 2, &[(tone, &list.join(", "))]);
            }
        }
    } else if group.list.is_none() {
        // A digest or a command is read, and copied, whole.
        page.marked('-', None, 2, &[(Tone::Removed, before)]);
        page.marked('+', None, 2, &[(Tone::Added, after)]);
    } else {
        edits(page, before, after);
    }
}

/// What left and what joined a list of plain values, if that is all that happened to it.
fn elements(old: &Value, new: &Value) -> Option<(Vec<String>, Vec<String>)> {
    let (old, new) = (old.as_array()?, new.as_array()?);
    let beyond = |these: &[Value], those: &[Value]| -> Vec<_> {
        let those: HashSet<_> = those.iter().collect();
        these
            .iter()
            .filter(|value| !those.contains(value))
            .map(canonical)
            .collect()
    };
    let (gone, come) = (beyond(old, new), beyond(new, old));
    let is_flat = old.iter().chain(new).all(|value| !value.is_object());
    (is_flat && gone.len() + come.len() > 0).then_some((gone, come))
}

fn edits(page: &mut Page, old: &str, new: &str) {
    let spans = words(old, new);
    let kept = spans.iter().map(|span| {
        if let Span::Same(text) = span {
            text.trim().len()
        } else {
            0
        }
    });
    // Marking the few words that a rewrite happens to keep would only get in the way.
    if kept.sum::<usize>() * 5 < old.len().min(new.len()) * 2 {
        prose(page, '-', Tone::Removed, old);
        return prose(page, '+', Tone::Added, new);
    }
    for (mark, tone, open, close) in [
        ('-', Tone::Removed, "[-", "-]"),
        ('+', Tone::Added, "{+", "+}"),
    ] {
        let mut pieces: Vec<(Tone, Cow<'_, str>)> = Vec::new();
        let mut same = String::new();
        for span in &spans {
            match *span {
                Span::Same(text) => same.push_str(text),
                Span::Differs(old, new) => {
                    let edit = if mark == '-' { old } else { new };
                    if !edit.is_empty() {
                        pieces.push((Tone::Plain, folded(&same, !pieces.is_empty(), true).into()));
                        pieces.push((tone, format!("{open}{edit}{close}").into()));
                        same.clear();
                    }
                }
            }
        }
        if !pieces.is_empty() {
            pieces.push((Tone::Plain, folded(&same, true, false).into()));
            let pieces: Vec<_> = pieces.iter().map(|(tone, text)| (*tone, &**text)).collect();
            page.marked(mark, None, 2, &pieces);
        }
    }
}

/// Text on as many lines as it has, without the blank ones.
pub(super) fn prose(page: &mut Page, mark: char, tone: Tone, text: &str) {
    for line in text
        .split('\n')
        .map(|line| line.trim_matches(' '))
        .filter(|line| !line.is_empty())
    {
        page.marked(mark, None, 2, &[(tone, line)]);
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
