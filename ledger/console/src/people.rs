//! The principals, and what each has done.

use std::collections::BTreeSet;

use consent_proof::{Principal, api::Filter, state::NOW};
use maud::{Markup, html};

use super::{
    Problem, Result, StatusCode, Visit,
    layout::{Page, Section},
    log,
    parts::{self, badge, text},
};

fn groups(visit: &Visit, name: &Principal) -> Markup {
    let groups = Vec::from_iter(
        visit
            .state()
            .authority()
            .groups(name, visit.state().member(name)),
    );
    html! { @if !groups.is_empty() { (text(&groups.join(", "))) } }
}

fn standing(visit: &Visit, name: &Principal) -> Markup {
    let authority = visit.state().authority();
    match authority
        .people()
        .get(name)
        .and_then(|person| person.removed)
    {
        Some(_) => badge("bad", "removed"),
        None => {
            html! { @for role in parts::roles(authority, name).split(", ") { (badge(if role == "member" { "plain" } else { "info" }, role)) " " } }
        }
    }
}

pub(super) fn list(visit: &Visit) -> Result<Page> {
    let (state, search) = (
        visit.state(),
        visit
            .field::<String>("q")?
            .unwrap_or_default()
            .to_lowercase(),
    );
    let names = state
        .authority()
        .people()
        .keys()
        .chain(state.members().map(|member| &member.name));
    let names = names.filter(|name| {
        visit
            .reader
            .as_member()
            .is_none_or(|member| member == *name)
    });
    let names = names.filter(|name| name.as_str().to_lowercase().contains(&search));
    let all = Vec::from_iter(BTreeSet::from_iter(
        names.map(|name| (state.authority().roles(name).next().is_none(), name)),
    ));
    let (shown, pager) = parts::paged(visit, &all)?;
    let mut rows = Vec::new();
    for (_, name) in shown {
        let found = visit.latest(
            Filter {
                principal: Some((*name).clone()),
                ..Filter::default()
            },
            1,
        )?;
        let last = html! { @match found.records.first() {
            Some((entry, signed)) => { (parts::kind(signed.statement.body.kind())) " " span.faint { (parts::relative(entry.time)) } }
            None => { span.faint { @if found.incomplete { "unknown while the indexes are rebuilt" } @else { "none" } } }
        } };
        rows.push([
            html! { strong { (parts::person(name)) } },
            standing(visit, name),
            groups(visit, name),
            last,
        ]);
    }
    let body = html! {
        @if visit.reader.reads_everything { (parts::filters(visit, "/console/people", parts::input(visit, "q", "Name", ""))) }
        section.card {
            @if rows.is_empty() { (parts::empty("Nobody matches", html! { p { "An admin adds someone with:" } (parts::command(["invite", "NAME"])) })) }
            @else { (parts::table(["Principal", "Roles", "Groups", "Latest entry"], rows)) (pager) }
        }
    };
    let lead = if visit.reader.reads_everything {
        "Everyone who can sign, with those who hold a role first."
    } else {
        "As a member, you see only your own activity."
    };
    Ok(Page::new(Section::People, "People", body).lead(lead))
}

pub(super) fn one(visit: &Visit) -> Result<Page> {
    let name: Principal = visit.key()?;
    if visit
        .reader
        .as_member()
        .is_some_and(|member| *member != name)
    {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "seeing other people's activity needs the auditor role",
        ));
    }
    let (person, member) = (
        visit.state().authority().people().get(&name),
        visit.state().member(&name),
    );
    let filter = Filter {
        principal: Some(name.clone()),
        ..Filter::default()
    };
    let (timeline, has_entries) = log::history(visit, &filter, ("principal", name.as_str()))?;
    if person.is_none() && member.is_none() && !has_entries && name != visit.reader.principal {
        return Err(Problem::not_found(
            "the ledger has no principal of this name",
        ));
    }
    let enrolled = person
        .into_iter()
        .flat_map(|person| &person.keys)
        .map(|(key, enrolment)| {
            let state = match (enrolment.stolen_from, enrolment.tenure.covers(NOW)) {
                (Some(_), _) => badge("bad", "stolen"),
                (None, false) => badge("plain", "retired"),
                (None, true) => badge("good", "in use"),
            };
            (
                key,
                state,
                if enrolment.device || enrolment.limited.is_some() {
                    "reads and reports"
                } else {
                    "all that the roles allow"
                },
                enrolment.tenure.from,
            )
        });
    let joined = member
        .filter(|member| person.is_none_or(|person| !person.keys.contains_key(&member.key)))
        .map(|member| {
            let is_valid = visit.state().authenticate(&name, &member.key).is_ok();
            (
                &member.key,
                if is_valid {
                    badge("good", "in use")
                } else {
                    badge("plain", "ended")
                },
                "reads and reports",
                member.index,
            )
        });
    let keys: Vec<_> = enrolled
        .chain(joined)
        .map(|(key, state, signs, since)| {
            [
                parts::mono(key).unwrap_or_default(),
                state,
                html! { (signs) },
                parts::entry(since),
            ]
        })
        .collect();
    let body = html! { @if !keys.is_empty() { (parts::card("Keys", "", parts::table(["Key", "Condition", "Signs", "Since"], keys))) } (timeline) };
    let groups = groups(visit, &name);
    let lead = html! { @if !groups.0.is_empty() { "In " (groups) } };
    Ok(Page::new(Section::People, &name, body)
        .badge(standing(visit, &name))
        .lead(lead))
}
