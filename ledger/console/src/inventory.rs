//! Every server, with what is approved of it and who loads it.

use std::collections::BTreeSet;

use consent_ledger::now;
use consent_proof::{
    Digest,
    api::Filter,
    state::{Condition, Server, tally},
    statement::Scope,
};
use maud::{Markup, html};

use super::{
    Problem, Result, Visit,
    layout::{Page, Section},
    parts::{self, text},
    review,
};

/// How many versions, and how many of those who load it, a row names.
const NAMED: usize = 3;

pub(super) fn page(visit: &Visit) -> Result<Page> {
    let names = Condition::ALL.map(Condition::name);
    let (search, wanted) = (
        visit.field::<String>("q")?.map(|q| q.to_lowercase()),
        visit.field::<String>("condition")?,
    );
    if wanted
        .as_deref()
        .is_some_and(|wanted| !names.contains(&wanted))
    {
        return Err(Problem::bad_request(format!(
            "`condition` must be one of {}",
            names.join(", ")
        )));
    }
    let is_found = |server: &&Server| {
        let mut texts = server
            .identities
            .iter()
            .map(String::as_str)
            .chain([server.name.as_str()]);
        search
            .as_ref()
            .is_none_or(|search| texts.any(|text| text.to_lowercase().contains(search)))
    };
    let mut all = Vec::new();
    for server in visit.state().servers().filter(is_found) {
        // A name that has only been asked for is its requesters' activity.
        if !server.identities.is_empty()
            || visit.reader.reads_everything
            || !review::waiting_on(visit, server)?.is_empty()
        {
            let settled = review::settled(visit, server)?;
            all.push((
                Condition::of(&settled, visit.state().authority(), now()),
                server,
            ));
        }
    }
    all.retain(|(condition, _)| {
        wanted
            .as_deref()
            .is_none_or(|wanted| wanted == condition.name())
    });
    all.sort_unstable_by_key(|(condition, server)| (*condition, &server.name));
    let (shown, pager) = parts::paged(visit, &all)?;
    let rows = shown
        .iter()
        .map(|(condition, server)| row(visit, *condition, server))
        .collect::<Result<Vec<_>>>()?;
    let fields = html! { (parts::input(visit, "q", "Name or package", "")) (parts::select(visit, "condition", "Condition", names)) };
    let body = html! {
        (parts::filters(visit, "/console/servers", fields))
        section.card {
            @if !rows.is_empty() {
                (parts::table(["Server", "Condition", "Approved versions", "Scope", "Expires", "Loaded by"], rows)) (pager)
            } @else if visit.query.is_empty() {
                (parts::empty("No server yet", html! { p { "A server is listed once it is approved or requested." } (parts::command(["approve", "NAME", "--", "COMMAND"])) }))
            } @else { (parts::empty("No server matches", "Try fewer letters, or any condition.")) }
        }
    };
    Ok(Page::new(Section::Servers, "Servers", body)
        .lead("What may run, for whom, and until when. Those that need attention come first."))
}

fn row(visit: &Visit, condition: Condition, server: &Server) -> Result<[Markup; 6]> {
    let mut approvals = tally(&server.votes, visit.state().authority());
    approvals.retain(|approval| Condition::of_approval(approval, server, now()).is_in_force());
    let filter = Filter {
        server: Some(server.name.clone()),
        kind: Some("load".into()),
        ..Filter::default()
    };
    let loads = visit.latest(filter, NAMED + 1)?;
    let loaders: BTreeSet<_> = loads
        .records
        .iter()
        .take(NAMED)
        .map(|(_, signed)| &signed.statement.principal)
        .collect();
    let identity = approvals
        .first()
        .map(|approval| &approval.latest.terms.identity)
        .or(server.identities.first());
    let named = || approvals.iter().take(NAMED);
    Ok([
        html! { strong { (parts::server(&server.name)) } @if let Some(identity) = identity { small { (text(identity)) } } },
        parts::condition(condition),
        html! {
            @for approval in named() { div.line { (version(visit, approval.digest())?) } }
            @if approvals.len() > NAMED { small { "and " (approvals.len() - NAMED) " more" } }
        },
        html! { @for approval in named() { div.line { (text(&reach(approval.scope()))) } } },
        html! { @for approval in named() { div.line { (end(approval.scope())) } } },
        html! {
            (parts::principals(visit, loaders))
            @if loads.incomplete { " " span.faint { "(incomplete)" } } @else if loads.records.len() > NAMED { " " span.faint.name { "and more" } }
        },
    ])
}

pub(super) fn end(scope: &Scope) -> Markup {
    scope
        .expires
        .map_or_else(|| html! { span.faint { "never" } }, parts::relative)
}

/// A subject, with the version of its package if it has one.
pub(super) fn version(visit: &Visit, digest: Digest) -> Result<Markup> {
    let subject = visit.subject(digest)?;
    let is_endpoint_only = subject.as_ref().is_some_and(|it| it.endpoint_only);
    let package = subject
        .as_ref()
        .and_then(|subject| subject.launch.as_ref()?.package.as_ref());
    Ok(
        html! { (parts::subject(digest)) @if let Some(package) = package { " " span.faint { (text(&package.version)) } } @if is_endpoint_only { " " (parts::badge("warn", "endpoint only")) } },
    )
}

/// A scope in words, without its end.
pub(super) fn reach(scope: &Scope) -> String {
    Scope {
        expires: None,
        ..scope.clone()
    }
    .to_string()
    .replacen("; no expiry", "", 1)
}
