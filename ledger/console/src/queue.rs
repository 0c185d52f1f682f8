//! The review queue, and one request with the commands that decide it.

use consent_proof::{
    api::Filter,
    state::{OpenRequest, Server},
    statement::Body,
};
use maud::{Markup, html};
use uuid::Uuid;

use super::{
    Problem, Result, Visit, diff, entry,
    layout::{Page, Section},
    parts::{self, command, text},
    review::{self, Reviewer},
};

pub(super) fn list(visit: &Visit) -> Result<Page> {
    let all = review::in_order(review::waiting(visit));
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
            "Approved servers that changed come first, then requests by how long they have waited."
        }
    };
    Ok(Page::new(Section::Queue, "Review queue", body).lead(lead))
}

fn verb(request: &OpenRequest) -> &'static str {
    if request.stale.is_some() {
        "changed since its approval"
    } else {
        "is requested"
    }
}

pub(super) fn rows(visit: &Visit, requests: &[(&Server, &OpenRequest)]) -> Result<Markup> {
    let reviewer = Reviewer::new(visit);
    Ok(html! { @for (server, request) in requests {
        @let grade = reviewer.grade(server, request)?;
        li.linked {
            span.grade { (grade.level.map_or_else(|| parts::badge("plain", "ungraded"), parts::level)) }
            div {
                a.cover href=(parts::path("queue", request.id)) { strong { (text(server.name.as_str())) } " " (verb(request)) }
                p { (grade.summary) }
            }
            span.when { (request.principal) " · " (parts::relative(request.opened())) }
        }
    } })
}

pub(super) fn one(visit: &Visit) -> Result<Page> {
    let id: Uuid = visit.key()?;
    let Some((server, request)) = review::waiting(visit).find(|(_, request)| request.id == id)
    else {
        // A decided request's address still leads to what was asked.
        let found = visit.latest(
            Filter {
                id: Some(id),
                ..Filter::default()
            },
            1,
        )?;
        let (first, _) = found
            .records
            .first()
            .ok_or_else(|| Problem::not_found("you can see no request that has this id"))?;
        return entry::show(visit, first.index);
    };
    let statement = visit.backend().statement(request.index)?.statement;
    let (reason, fields) = match &statement.body {
        Body::Request(asked) if visit.reader.may_see(&statement) => {
            (asked.reason.as_str(), &[][..])
        }
        Body::Drift(drift) => ("", drift.fields.as_slice()),
        _ => ("", &[][..]),
    };
    let diff = Reviewer::new(visit).request(server, request)?;
    let about = parts::facts([
        ("Server", Some(parts::server(&server.name))),
        (
            "Identity",
            diff.as_ref().and_then(|diff| parts::mono(&diff.identity)),
        ),
        (
            "Approved",
            request
                .stale
                .or(diff.as_ref().and_then(|diff| diff.old))
                .map(parts::subject),
        ),
        (
            if request.stale.is_some() {
                "Reported"
            } else {
                "Requested"
            },
            request.digest.map(parts::subject),
        ),
        ("Reason", (!reason.is_empty()).then(|| text(reason))),
        (
            "Entry",
            visit
                .reader
                .may_see(&statement)
                .then(|| parts::entry(request.index)),
        ),
    ]);
    let body = html! {
        div.columns {
            @match &diff {
                Some(diff) => { (diff::findings(diff)) }
                None => { (parts::card("What differs", "", html! { div.summary {
                    p { "A launch can hold secrets, so a report names only the fields that changed. " (request.principal) " can send the values with " code { "consent request" } "." }
                    ul { @for field in fields { li { code { (text(field)) } } } }
                } })) }
            }
            (parts::card("Request", "", about))
        }
        @if let Some(diff) = &diff {
            (diff::changes(diff, if diff.old.is_some() { "Changes" } else { "Content" }, ["Approved", if request.stale.is_some() { "Now served" } else { "Requested" }]))
        }
        (decisions(server, request))
    };
    let level = diff.as_ref().and_then(|diff| diff.level());
    let how = if request.stale.is_some() {
        "Reported"
    } else {
        "Asked for"
    };
    Ok(Page::new(Section::Queue, format!("{} {}", server.name, verb(request)), body)
        .badge(level.map(parts::level).unwrap_or_default())
        .lead(html! { (how) " by " (parts::principal(visit, &request.principal)) ", " (parts::relative(request.opened())) ". " a href="#decide" { "Decide" } }))
}

fn decisions(server: &Server, request: &OpenRequest) -> Markup {
    let (id, digest) = (
        request.id.to_string(),
        request.digest.map(|digest| digest.to_string()),
    );
    let body = html! { div.summary #decide {
        @if let Some(digest) = &digest {
            h3 { "Approve" }
            (command(["approve", "--request", &id, "--expect", digest]))
        }
        h3 { "Deny, and leave what is approved alone" }
        (command(["deny", &id]))
        @if request.stale.is_some() {
            h3 { "Or block every version of the server" }
            (command(["revoke", server.name.as_str()]))
        }
    } };
    parts::card(
        "Decide",
        "In your terminal, with your own key: the console never signs",
        body,
    )
}
