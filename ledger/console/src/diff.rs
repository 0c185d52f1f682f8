//! A graded diff, with the two sides next to each other.

use consent_proof::text::{clip, listed};
use consent_review::{Action, Change, Diff, Group, Level, Span, render, words};
use consent_verdict::subject::Kind;
use maud::{Markup, html};
use serde_json::Value;

use super::parts::{self, prose, text};

/// Past this many bytes of changes a browser slows to a halt.
const MAX_BYTES: usize = 4 << 20;
/// A diff of so few groups is shown unfolded.
const FEW: usize = 4;

/// What to read first.
pub(super) fn findings(diff: &Diff) -> Markup {
    // A short diff shows each finding beside its change, on the same screen.
    let headlines = if diff.groups.len() > FEW {
        render::headlines(diff)
    } else {
        Vec::new()
    };
    let body = html! {
        @if !headlines.is_empty() {
            ul.rows { @for headline in headlines { li {
                span.grade { (parts::level(headline.level)) }
                div { strong { (text(&headline.place)) } " " span.rule title=(headline.rule.meaning()) { (headline.rule.id()) } p { (text(&headline.message)) } }
            } } }
        }
        div.summary {
            @if let Some(consequence) = render::consequence(diff) { p { strong { (consequence) } } }
            @if !diff.expands.is_empty() {
                ul { @for way in &diff.expands { li { (way.access.phrase()) ": " span.faint { (text(&listed(&way.items, 120))) } } } }
            }
            p.faint { (render::totals(diff)) }
        }
    };
    parts::card("Summary", "Grades help a reviewer, and never decide", body)
}

/// Every change, riskiest first. `sides` name the old and the new.
pub(super) fn changes(diff: &Diff, title: &str, sides: [&str; 2]) -> Markup {
    let mut room = MAX_BYTES;
    let groups = diff.groups.iter().map(|each| group(diff, each, sides));
    let shown: Vec<_> = groups
        .map_while(|markup| {
            room.checked_sub(markup.0.len())
                .map(|left| (room = left, markup).1)
        })
        .collect();
    let body = html! {
        @if diff.is_empty() { (parts::empty("Nothing differs", "Whatever varies is covered by the approval.")) }
        @for group in &shown { (group) }
        @if shown.len() < diff.groups.len() {
            p.notice.warn { "This page is incomplete: " (diff.groups.len() - shown.len()) " more items do not fit. A review in the terminal shows them all." }
        }
    };
    parts::card(title, "Riskiest first", body)
}

fn group(diff: &Diff, group: &Group, sides: [&str; 2]) -> Markup {
    let is_first = diff.old.is_none();
    let unfolded_from = if is_first { Level::High } else { Level::Medium };
    let is_open =
        group.level() >= Some(unfolded_from) || group.list.is_none() || diff.groups.len() <= FEW;
    let (action, tone) = match group.action {
        Action::Added => ("added", "added"),
        Action::Removed => ("removed", "removed"),
        Action::Changed => ("changed", "changed"),
        Action::Renamed => ("renamed", "changed"),
    };
    html! { details.group open[is_open] {
        summary {
            span.what {
                @if !is_first { span.action.(tone) { (action) } " " }
                @if let Some(list) = group.list.filter(|list| *list != Kind::Server) { span.faint { (render::noun(list)) @if group.items.len() > 1 { "s" } } " " }
                strong { (text(&listed(&group.items, 160))) }
                @if let Some(effects) = group.effects { " " span.effects { (effects) } }
            }
            @if let Some(level) = group.level() { (parts::level(level)) }
        }
        @if group.items.len() > 3 { p.shared { "The same in: " (text(&group.items.join(", "))) } }
        @for each in &group.changes { (change(each, (!is_first).then_some(sides))) }
    } }
}

fn change(change: &Change, sides: Option<[&str; 2]>) -> Markup {
    let findings = change
        .findings
        .iter()
        .filter(|finding| finding.level >= Level::Medium);
    html! { div.change.risky[change.level() >= Some(Level::High)] {
        @if !change.field.is_empty() { h3 { (text(&change.field)) } }
        @match (sides, &change.old, &change.new) {
            (Some([old_name, new_name]), old, new) => {
                @let [old, new] = side_by_side(old.as_ref(), new.as_ref());
                div.sides { div.old { h4 { (old_name) } (old) } div.new { h4 { (new_name) } (new) } }
            }
            (None, _, Some(new)) => { div.whole { (item(new)) } }
            (None, _, None) => {}
        }
        @for finding in findings {
            p.finding { span.grade { (parts::level(finding.level)) } span { @if finding.field != change.field { code { (text(&finding.field)) } " " } (text(&finding.message)) } }
        }
    } }
}

fn spelled(value: &Value, as_json: bool) -> String {
    match value {
        Value::String(text) if !as_json => text.clone(),
        _ => format!("{value:#}"),
    }
}

fn side_by_side(old: Option<&Value>, new: Option<&Value>) -> [Markup; 2] {
    let absent = || html! { p.absent { "not there" } };
    let (old, new) = match (old, new) {
        (Some(old), Some(new)) => (old, new),
        (Some(old), None) => return [html! { div.gone { (item(old)) } }, absent()],
        (None, new) => {
            return [
                absent(),
                html! { @if let Some(new) = new { div.come { (item(new)) } } },
            ];
        }
    };
    // Quotes tell the string "1" from the number.
    let as_json = !(old.is_string() && new.is_string());
    let (old, new) = (spelled(old, as_json), spelled(new, as_json));
    let spans = words(&old, &new);
    [false, true].map(|is_new| html! { pre { @for span in &spans { @match *span {
        Span::Same(same) => { (prose(same)) }
        Span::Differs(_, added) if is_new && !added.is_empty() => { ins { (prose(added)) } }
        Span::Differs(removed, _) if !is_new && !removed.is_empty() => { del { (prose(removed)) } }
        Span::Differs(..) => {}
    } } } })
}

/// A whole value. A description is what the model reads, so it comes first and as text.
fn item(value: &Value) -> Markup {
    let described = value
        .as_object()
        .and_then(|fields| Some((fields.get("description")?.as_str()?, fields.clone())));
    let Some((description, mut rest)) = described else {
        return html! { pre { (prose(&spelled(value, false))) } };
    };
    rest.retain(|name, _| name != "description");
    html! {
        pre { (prose(description)) }
        @if !rest.is_empty() {
            @let names = Vec::from_iter(rest.keys().map(|name| clip(name, 40).into_owned()));
            details.rest { summary { (text(&listed(&names, 80))) } pre { (prose(&spelled(&rest.into(), true))) } }
        }
    }
}
