//! The log with its filters, and the timelines that other pages show of it.

use actix_web::ResponseError as _;
use consent_ledger::now;
use consent_proof::{Time, api::Filter, event::Event, statement::Body, text::clip};
use consent_server::pages::Found;
use maud::{Markup, html};

use super::{
    Problem, Result, Visit,
    layout::{Page, Section},
    parts::{self, input, text},
};

const PAGE: usize = 50;
const TIMELINE: usize = 20;
/// The entry's own page has the rest.
const MOST_DETAIL: usize = 160;
/// The query's fields that `consent log` has as options.
const OPTIONS: [&str; 7] = [
    "server",
    "principal",
    "kind",
    "digest",
    "tool",
    "since",
    "until",
];

pub(super) fn page(visit: &Visit) -> Result<Page> {
    let fields = html! {
        (input(visit, "server", "Server", "")) (input(visit, "principal", "Principal", ""))
        (parts::select(visit, "kind", "Kind", Body::KINDS)) (input(visit, "tool", "Tool", ""))
        (input(visit, "digest", "Digest", "sha256:…"))
        (input(visit, "since", "Since", "7d, or a date")) (input(visit, "until", "Until", "2h, or a date"))
    };
    let (results, status) = match filter(visit) {
        Ok(filter) => (results(visit, filter)?, super::StatusCode::OK),
        Err(problem) => (
            html! { p.notice.bad role="alert" { (parts::sentence(&problem.to_string())) } },
            problem.status_code(),
        ),
    };
    let body = html! { (parts::filters(visit, "/console/log", fields)) (results) };
    let lead = match visit.reader.as_member() {
        Some(_) => "Every decision, and your own entries. Newest first, in UTC.",
        None => "Every signed entry. Newest first, in UTC.",
    };
    let mut page = Page::new(Section::Log, "Log", body).lead(lead);
    page.status = status;
    Ok(page)
}

/// The form takes times as people type them.
fn filter(visit: &Visit) -> Result<Filter> {
    let mut pairs = visit.query.clone();
    for (name, value) in pairs
        .iter_mut()
        .filter(|(name, _)| name == "since" || name == "until")
    {
        let time = Time::typed(value, now())
            .map_err(|error| Problem::bad_request(format!("`{name}` is not valid: {error}")))?;
        *value = time.to_string();
    }
    visit.backend().filter(&pairs)
}

fn results(visit: &Visit, filter: Filter) -> Result<Markup> {
    let found = visit.latest(filter, PAGE)?;
    let rows = found.records.iter().map(|(entry, signed)| {
        let event = Event::new(entry, signed);
        [
            parts::entry(event.index),
            parts::time(event.time),
            parts::kind(event.kind),
            parts::principal(visit, event.principal),
            event.server.map(parts::server).unwrap_or_default(),
            detail(visit, event),
        ]
    });
    let options = visit
        .query
        .iter()
        .filter(|(name, _)| OPTIONS.contains(&name.as_str()));
    let options: Vec<_> = options
        .map(|(name, value)| format!("--{name}={value}"))
        .collect();
    Ok(html! {
        section.card.log {
            (incomplete(&found))
            @if !found.records.is_empty() { (parts::table(["Entry", "Time", "Kind", "Principal", "Server", "Detail"], rows)) }
            @else if found.next.is_none() { (parts::empty("No entry matches", "Names must be whole and exact. Try fewer filters.")) }
            (pager(visit, &found))
        }
        div.export {
            p.faint { "To export these entries, as csv, jsonl or ocsf:" }
            (parts::command(["log"].into_iter().chain(options.iter().map(String::as_str)).chain(["--format=csv"])))
        }
    })
}

fn detail(visit: &Visit, event: Event<'_>) -> Markup {
    let detail = event.under(visit.state().authority()).detail();
    html! {
        @if let Some(digest) = event.digest { (parts::subject(digest)) " " }
        @if !detail.is_empty() { span.faint { (text(&clip(&detail, MOST_DETAIL))) } }
    }
}

pub(super) fn incomplete(found: &Found) -> Markup {
    html! { @if found.incomplete {
        p.notice.warn role="status" { strong { "Incomplete. " } "The indexes are being rebuilt, so only part of the log was searched for this page." }
    } }
}

fn pager(visit: &Visit, found: &Found) -> Markup {
    let is_first = visit.query.iter().all(|(name, _)| name != "before");
    let newest = parts::with_query(
        "",
        visit
            .query
            .iter()
            .filter(|(name, _)| name != "before")
            .cloned(),
    );
    let older = found.next.map(|next| parts::requery(visit, "before", next));
    html! { @if !is_first || older.is_some() {
        (parts::pager(format!("The log has {} entries", parts::number(found.size)), ("Newest", (!is_first).then_some(newest)), ("Older", older)))
    } }
}

pub(super) fn timeline(visit: &Visit, found: &Found) -> Markup {
    html! {
        (incomplete(found))
        ol.timeline { @for (entry, signed) in &found.records {
            @let event = Event::new(entry, signed);
            li.(parts::tone_of_kind(event.kind)) {
                div {
                    (parts::principal(visit, event.principal)) " " (event.verb())
                    @if let Some(name) = event.server { " " (parts::server(name)) }
                    p { (detail(visit, event)) }
                }
                span.when { (parts::time(event.time)) " " (parts::entry(event.index)) }
            }
        } }
    }
}

/// The timeline of what `filter` matches, which the log's `field` also selects, and whether there may be any.
pub(super) fn history(
    visit: &Visit,
    filter: &Filter,
    field: (&str, &str),
) -> Result<(Markup, bool)> {
    let before = visit.field("before")?;
    let found = visit.latest(
        Filter {
            before,
            ..filter.clone()
        },
        TIMELINE,
    )?;
    let is_empty = found.records.is_empty() && found.next.is_none();
    let body = html! {
        @if is_empty { (parts::empty("Nothing is recorded", "Requests, decisions and reports appear here as they are signed.")) }
        @else { (timeline(visit, &found)) }
        (pager(visit, &found))
    };
    let link =
        html! { a href=(parts::with_query("/console/log", [field])) { "Filter in the log" } };
    Ok((
        parts::card("Timeline", link, body),
        !is_empty || before.is_some(),
    ))
}
