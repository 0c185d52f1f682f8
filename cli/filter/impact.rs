//! Who gains or loses what when the Cedar policy changes.
//!
//! Nobody can list those whom an issuer vouches for, so beside the ledger's own principals this
//! tries a stranger in each group that a policy or a scope names, and one in none.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use consent_ledger::{Ledger, Records as _, now};
use consent_proof::{
    Principal, ServerName, api,
    state::Authority,
    statement::{Authentic, Policy},
    text::visible,
};
use consent_verdict::{
    filter::{Action, Asker, BoundFilter, Context, Filter, Mentions, Risk},
    verdict::{Dossier, obstacle},
};
use rayon::prelude::*;
use serde::Serialize;

use super::{items, label};
use crate::{exit::Result, history, output::note};

/// How many names a line shows.
const SHOWN: usize = 12;

/// What changes for some people, on one server, in some contexts.
#[derive(Serialize)]
pub struct Change {
    server: ServerName,
    who: Vec<String>,
    /// Absent if it is the same in every context that was tried.
    contexts: Option<Vec<Context>>,
    #[serde(flatten)]
    shift: Shift,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Shift {
    gains: BTreeSet<String>,
    loses: BTreeSet<String>,
}

struct Person {
    title: String,
    principal: Principal,
    groups: BTreeSet<String>,
}

/// The differences between the policy of `authority` and `new`, over all approved servers.
pub fn between(ledger: &Ledger, authority: &Authority, new: &Policy) -> Result<Vec<Change>> {
    let policies = [authority.policy(), new];
    let filters = policies.map(|policy| Arc::new(Filter::of(policy)));
    let mut dossiers = Vec::new();
    let servers = ledger.servers(None)?;
    for server in servers.iter().filter(|server| !server.approved.is_empty()) {
        dossiers.push(ledger.dossier(ledger.lookup(&server.name)?)?);
    }

    let [mut named, more] = filters.each_ref().map(|filter| filter.mentions());
    warn_of_unknown_servers(&more, &dossiers);
    named.groups.extend(more.groups);
    named.principals.extend(more.principals);
    named.tasks.extend(more.tasks);
    named.environments.extend(more.environments);
    let texts = String::from_iter(policies.iter().filter_map(|policy| policy.cedar.as_deref()));
    let tells_names_apart = !named.principals.is_empty() || more.reads_names || named.reads_names;
    for found in dossiers.iter().flat_map(Dossier::approvals) {
        let scope = found.approval.scope();
        named.groups.extend(scope.groups.iter().cloned());
        named
            .principals
            .extend(scope.principals.iter().map(Principal::to_string));
        named
            .environments
            .extend(scope.environments.iter().cloned());
    }
    let people = people(ledger, authority, &named.principals, &named.groups)?;
    let risks = Risk::ALL
        .into_iter()
        .filter(|&risk| risk == Risk::Low || texts.contains("risk"));
    let or_none = |names: &BTreeSet<String>| {
        Vec::from_iter([None].into_iter().chain(names.iter().cloned().map(Some)))
    };
    let mut contexts = Vec::new();
    for risk in risks {
        for task in or_none(&named.tasks) {
            let each = |environment| Context {
                risk,
                task: task.clone(),
                environment,
            };
            contexts.extend(or_none(&named.environments).into_iter().map(each));
        }
    }
    let trial = Trial {
        filters,
        people,
        contexts,
        tells_names_apart,
    };
    Ok(dossiers
        .par_iter()
        .flat_map(|dossier| trial.on(dossier))
        .collect())
}

/// A `forbid` that uses a config's label for a server would seem to protect something.
fn warn_of_unknown_servers(named: &Mentions, approved: &[Dossier]) {
    let known = Vec::from_iter(approved.iter().map(|it| it.standing().name().as_str()));
    let is_on = |id: &str, name| id.strip_prefix(name).is_some_and(|it| it.starts_with('/'));
    let servers = (named.servers.iter()).filter(|id| !known.contains(&id.as_str()));
    let items = (named.items.iter()).filter(|id| !known.iter().any(|name| is_on(id, *name)));
    let unknown = Vec::from_iter(servers.chain(items));
    if !unknown.is_empty() {
        note!(
            "warning: no approved server fits {}, so what the policy says there has no effect\n\
             A policy names a server as `consent status` does, whatever a config calls it, and an item as SERVER/ITEM.",
            some(unknown)
        );
    }
}

fn people(
    ledger: &Ledger,
    authority: &Authority,
    principals: &BTreeSet<String>,
    groups: &BTreeSet<String>,
) -> Result<Vec<Person>> {
    let mut names = BTreeSet::from_iter(authority.people().keys().cloned());
    names.extend(principals.iter().filter_map(|name| name.parse().ok()));
    let joins = api::Filter {
        kind: Some("join".into()),
        ..api::Filter::default()
    };
    for record in history::records(ledger, joins) {
        names.extend(Authentic::check(record?.1).map(|join| join.principal.clone()));
    }
    names.retain(|name| !authority.has_removed(name));
    let known = |principal: Principal| {
        let groups = ledger.profile(&principal)?.groups();
        Ok(Person {
            title: principal.to_string(),
            principal,
            groups,
        })
    };
    let mut people = names
        .into_par_iter()
        .map(known)
        .collect::<Result<Vec<_>>>()?;
    let principal: Principal = "_".parse()?;
    people.extend(groups.iter().map(Some).chain([None]).map(|group| Person {
        title: group.map_or("anyone else".into(), |group| format!("group {group}")),
        principal: principal.clone(),
        groups: group.into_iter().cloned().collect(),
    }));
    Ok(people)
}

/// Who asks, and which of a server's approvals are in force for them.
type Case = (Asker, Vec<bool>);

struct Trial {
    /// The present one, and the new.
    filters: [Arc<Filter>; 2],
    people: Vec<Person>,
    contexts: Vec<Context>,
    tells_names_apart: bool,
}

impl Trial {
    fn on(&self, dossier: &Dossier) -> Vec<Change> {
        let server = dossier.standing().name();
        let (cases, of_people) = self.cases(dossier);
        let shifts = Vec::from_par_iter(
            (cases.into_par_iter()).map(|(asker, in_force)| self.shift(dossier, asker, &in_force)),
        );
        let mut alike = BTreeMap::<_, Vec<String>>::new();
        for (person, cases) in self.people.iter().zip(of_people) {
            let mut places = BTreeMap::<Shift, Vec<usize>>::new();
            let shifts = cases.into_iter().filter_map(|case| shifts.get(case));
            for (place, shift) in shifts.enumerate() {
                places.entry(shift.clone()).or_default().push(place);
            }
            places.remove(&Shift::default());
            places
                .into_iter()
                .for_each(|key| alike.entry(key).or_default().push(person.title.clone()));
        }
        let change = |((shift, places), who): ((Shift, Vec<usize>), _)| {
            let contexts = places
                .iter()
                .filter_map(|&place| self.contexts.get(place).cloned());
            let contexts = (places.len() < self.contexts.len()).then(|| contexts.collect());
            Change {
                server: server.clone(),
                who,
                contexts,
                shift,
            }
        };
        alike.into_iter().map(change).collect()
    }

    /// The cases that may differ, and for each person the index of theirs in each context.
    fn cases(&self, dossier: &Dossier) -> (Vec<Case>, Vec<Vec<usize>>) {
        let (mut cases, mut known, mut of_people) = (Vec::new(), HashMap::new(), Vec::new());
        for person in &self.people {
            let mut own = Vec::new();
            for (place, context) in self.contexts.iter().enumerate() {
                let asker = Asker {
                    principal: person.principal.clone(),
                    groups: person.groups.clone(),
                    context: context.clone(),
                    narrowed: None,
                };
                let in_force = dossier.approvals().iter().map(|one| {
                    obstacle(dossier.standing(), &one.approval, &asker, now()).is_none()
                });
                let in_force = Vec::from_iter(in_force);
                let name = self.tells_names_apart.then_some(&person.principal);
                let class = (name, &person.groups, place, in_force.clone());
                own.push(*known.entry(class).or_insert_with(|| {
                    cases.push((asker, in_force));
                    cases.len() - 1
                }));
            }
            of_people.push(own);
        }
        (cases, of_people)
    }

    fn shift(&self, dossier: &Dossier, asker: Asker, in_force: &[bool]) -> Shift {
        let (asker, server) = (Arc::new(asker), dossier.standing().name());
        let bound_filters = self
            .filters
            .clone()
            .map(|filter| BoundFilter::new(filter, asker.clone(), server.clone()));
        let approvals = dossier
            .approvals()
            .iter()
            .zip(in_force)
            .filter(|(_, is_in)| **is_in);
        let mut shift = Shift::default();
        for (kind, key, item) in approvals.flat_map(|(found, _)| items(found)) {
            // 0 is hidden, 1 only listed, and 2 usable.
            let [before, after] = bound_filters.each_ref().map(|bound_filter| {
                let allows = |action: &Action| bound_filter.allows(*action, kind, key, Some(item));
                [Action::List, Action::Call]
                    .into_iter()
                    .take_while(allows)
                    .count()
            });
            let part = match (before.min(after), before.max(after)) {
                (0, 2) => "",
                (0, 1) => " (listing)",
                (1, 2) => " (calling)",
                _ => continue,
            };
            let side = if after > before {
                &mut shift.gains
            } else {
                &mut shift.loses
            };
            side.insert(label(kind, key) + part);
        }
        shift
    }
}

pub fn describe(context: &Context) -> String {
    let parts = [
        ("for the task", &context.task),
        ("in", &context.environment),
    ];
    let parts = parts
        .iter()
        .filter_map(|(word, name)| Some(format!(" {word} {}", visible(name.as_ref()?))));
    format!(
        "at {} risk{}",
        context.risk.name(),
        String::from_iter(parts)
    )
}

fn some(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names = Vec::from_iter(names);
    let shown = Vec::from_iter(names.iter().take(SHOWN).map(|name| visible(name.as_ref())));
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

pub fn render(changes: &[Change]) -> String {
    let mut lines = Vec::new();
    for Change {
        server,
        who,
        contexts,
        shift,
    } in changes
    {
        let when = contexts
            .iter()
            .map(|all| format!(" ({})", some(all.iter().map(describe))));
        lines.push(format!(
            "On {server}, for {}{}:",
            some(who),
            String::from_iter(when)
        ));
        for (word, names) in [("+ gains", &shift.gains), ("- loses", &shift.loses)] {
            lines.extend((!names.is_empty()).then(|| format!("  {word} {}", some(names))));
        }
    }
    if lines.is_empty() {
        lines.push("Nobody gains or loses an approved item.".into());
    }
    lines.join("\n")
}
