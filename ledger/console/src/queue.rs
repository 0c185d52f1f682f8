//! The review queue, and one item with the commands that decide it.

use consent_proof::{api::Filter, text::listed};
use consent_review::Diff;
use consent_verdict::queue::{Id, Item, Origin};
use maud::{Markup, html};

use super::{
    Problem, Result, Visit, diff, entry,
    layout::{Page, Section},
    parts::{self, command, text},
    review::{self, Reviewer},
};

/// How many characters of names a row has room for.
const NAMES: usize = 24;

pub(super) fn list(visit: &Visit) -> Result<Page> {
    let all = review::waiting(visit)?;
    let (shown, pager) = parts::paged(visit, &all)?;
    let body = html! { section.card {
        @if all.is_empty() {
            (parts::empty("Nothing waits for review", html! {
                p { "A guard reports here when an approved server changes. Anyone can ask for a new one:" }
                (command(["request", "NAME", "--", "COMMAND"]))
            }))
        } @else { ul.rows { (rows(visit, shown)?) } (pager) }
    } };
    let lead = match visit.reader.as_member() {
        Some(_) => "Your requests and reports that wait for a reviewer.",
        None => {
            "Approved servers that changed come first, then requests and votes by how long they have waited."
        }
    };
    Ok(Page::new(Section::Queue, "Review queue", body).lead(lead))
}

fn verb(item: &Item) -> &'static str {
    match item.origin {
        Origin::Drift => "changed since its approval",
        Origin::Request if item.approved_for.is_empty() && item.was_revoked() => {
            "is requested after a revocation"
        }
        Origin::Request if item.approved_for.is_empty() => "is requested",
        Origin::Request => "is requested for a wider scope",
        Origin::Vote => "needs another reviewer",
    }
}

pub(super) fn rows(visit: &Visit, items: &[Item]) -> Result<Markup> {
    let reviewer = Reviewer::new(visit);
    Ok(html! { @for item in items {
        @let grade = reviewer.grade(item)?;
        @let names = Vec::from_iter(item.principals().map(ToString::to_string));
        li.linked {
            span.grade { (grade.level.map_or_else(|| parts::badge("plain", "ungraded"), parts::level)) }
            div {
                a.cover href=(parts::path("queue", item.id)) { strong { (text(item.server.as_str())) } " " (verb(item)) }
                p {
                    (grade.summary)
                    @if item.begun.is_some() { " " (parts::badge("info", &format!("votes: {}", item.votes))) }
                    @if let Some(last) = item.earlier.last() { " " (parts::badge("bad", &format!("{} before", last.ended.how))) }
                }
            }
            span.when { (text(&listed(&names, NAMES))) " · " (parts::relative(item.since)) }
        }
    } })
}

pub(super) fn one(visit: &Visit) -> Result<Page> {
    let id: Id = visit.key()?;
    let Some(item) = review::waiting(visit)?
        .into_iter()
        .find(|item| item.id == id)
    else {
        return decided(visit, id);
    };
    let diff = Reviewer::new(visit).diff(&item)?;
    let (now_shown, how) = match item.origin {
        Origin::Drift => ("Now served", "Reported"),
        Origin::Request => ("Requested", "Asked for"),
        Origin::Vote => ("Voted for", "Signed"),
    };
    let body = html! {
        @for precedent in &item.earlier {
            p.notice.bad { (parts::sentence(&precedent.to_string())) " " (parts::entry(precedent.ended.index)) }
        }
        @if !item.approved_for.is_empty() { (scope_notice(visit, &item)) }
        div.columns {
            @match &diff {
                Some(diff) => { (diff::findings(diff)) }
                None => { (parts::card("What differs", "", html! { div.summary {
                    p { "A launch can hold secrets, so a report names only the fields that changed. Whoever reported it can send the values with " code { "consent request" } "." }
                    ul { @for field in item.fields() { li { code { (text(field)) } } } }
                } })) }
            }
            (parts::card("Request", "", about(visit, &item, diff.as_ref(), now_shown)))
        }
        @if let Some(diff) = &diff && !diff.is_empty() {
            (diff::changes(diff, if diff.old.is_some() { "Changes" } else { "Content" }, ["Approved", now_shown]))
        }
        (askers(visit, &item, how))
        (decisions(&item))
    };
    let level = diff.as_ref().and_then(Diff::level);
    let lead = html! {
        (how)
        @if let Some(first) = item.askers.first() { " by " (parts::principal(visit, &first.principal)) }
        @if item.askers.len() > 1 { " and " (item.askers.len() - 1) " more" }
        ", " (parts::relative(item.since)) ". " a href="#decide" { "Decide" }
    };
    Ok(Page::new(
        Section::Queue,
        format!("{} {}", item.server, verb(&item)),
        body,
    )
    .badge(level.map(parts::level).unwrap_or_default())
    .lead(lead))
}

/// A decided item's address still leads to what was asked.
fn decided(visit: &Visit, id: Id) -> Result<Page> {
    let filter = match id {
        Id::Request(id) => Filter {
            id: Some(id),
            ..Filter::default()
        },
        Id::Vote(index) => Filter {
            kind: Some("approve".into()),
            from: Some(index),
            before: Some(index.saturating_add(1)),
            ..Filter::default()
        },
    };
    let found = visit.latest(filter, 1)?;
    let missing = || Problem::not_found("you can see no request that has this id");
    entry::show(visit, found.records.first().ok_or_else(missing)?.0.index)
}

fn scope_notice(visit: &Visit, item: &Item) -> Markup {
    html! { div.notice.info {
        @for scope in &item.approved_for { p { strong { "This content is approved already" } ", for " (text(&scope.to_string())) "." } }
        @if !item.outsiders.is_empty() { p { "That leaves out " (parts::principals(visit, &item.outsiders)) "." } }
    } }
}

fn about(visit: &Visit, item: &Item, diff: Option<&Diff>, now_shown: &str) -> Markup {
    let baseline = diff.map_or(item.stale(), |diff| diff.old);
    let votes = html! { (item.votes) @if !item.votes.reviewers.is_empty() { ": " (parts::principals(visit, &item.votes.reviewers)) } };
    parts::facts([
        ("Server", Some(parts::server(&item.server))),
        (
            "Identity",
            diff.and_then(|diff| parts::mono(&diff.identity)),
        ),
        ("Approved", baseline.map(parts::subject)),
        (now_shown, item.digest.map(parts::subject)),
        ("Votes", item.digest.map(|_| votes)),
        ("Scope", item.scope().map(|scope| text(&scope.to_string()))),
    ])
}

fn askers(visit: &Visit, item: &Item, how: &str) -> Markup {
    let rows = item.askers.iter().map(|asker| {
        let said = if item.origin == Origin::Drift {
            listed(&asker.fields, 120)
        } else {
            asker.reason.clone()
        };
        [
            html! { (parts::principal(visit, &asker.principal)) @if let Some(label) = &asker.label { ", as " (text(label.as_str())) } },
            text(&said),
            html! { @if let Some(time) = asker.time { (parts::relative(time)) } },
            parts::entry(asker.index),
        ]
    });
    let said = if item.origin == Origin::Drift {
        "Fields"
    } else {
        "Reason"
    };
    parts::card(
        &format!("{how} by"),
        "",
        parts::table(["Who", said, "When", "Entry"], rows),
    )
}

fn decisions(item: &Item) -> Markup {
    let (id, server) = (item.id.to_string(), item.server.as_str());
    let body = html! { div.summary #decide {
        @if let Some(words) = item.approval_command() {
            h3 { "Approve" }
            (command(words.iter().map(String::as_str)))
        }
        @if item.request.is_some() {
            h3 { "Deny, and leave what is approved alone" }
            (command(["deny", &id]))
        }
        @if let Some(begun) = &item.begun {
            h3 { @if item.approved_for.is_empty() { "End the votes so far" } @else { "End the votes so far, and each approval of this content" } }
            (command(["revoke", server, "--digest", &begun.digest().to_string()]))
        }
        @if item.origin == Origin::Drift {
            h3 { "Or block every version of the server" }
            (command(["revoke", server]))
        }
    } };
    parts::card(
        "Decide",
        "In your terminal, with your own key: the console never signs",
        body,
    )
}
