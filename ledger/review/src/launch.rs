//! What differs outside the manifests: the identity, the launch and the tolerances.

use std::collections::{BTreeMap, BTreeSet};

use consent_verdict::subject::{
    Launch, Subject, Tolerance,
    launch::{ENTRY_UNBOUND, Part, Parts, SEALED_UNASKED, Slot, SlotKind},
    tolerance,
};
use imara_diff::{Algorithm, Diff, InternedInput};
use serde_json::{Value, json};

use super::{
    Access, Action, Change, Finding, Group, Level, Rule,
    change::{At, member},
    own_code,
    rules::{Surroundings, launch as risks},
};

/// The groups `subject` and `launch`, where they differ.
pub(super) fn compare(
    old: Option<&Subject>,
    new: &Subject,
    around: &Surroundings<'_>,
) -> Vec<Group> {
    let mut subject = Vec::new();
    let before = old.map(|old| old.identity.as_str());
    if before != Some(&new.identity) {
        let message = "another package, endpoint or script under the same name";
        let finding = Finding::new(Rule::IdentityChanged, Level::High, message);
        let finding = before.map(|_| finding.expanding(Access::Launch));
        let change = texts("identity", before, Some(&new.identity)).with(finding);
        subject.push(change.with(around.names.inspect_identity(&new.identity)));
        // With nothing before it, the identity is news only if it resembles another.
        subject.retain(|change| !change.findings.is_empty());
    }
    if new.endpoint_only != old.is_some_and(|old| old.endpoint_only) {
        subject.push(coverage(new.endpoint_only));
    }
    subject.extend(tolerances(
        old.map_or(&[], |old| &old.tolerances),
        &new.tolerances,
    ));
    let launch = launches(
        old.and_then(|old| old.launch.as_ref()),
        new.launch.as_ref(),
        old.is_none(),
    );
    let action = old.map_or(Action::Added, |_| Action::Changed);
    let groups = [("subject", subject), ("launch", launch)].into_iter();
    let groups = groups.filter(|(_, changes)| !changes.is_empty());
    groups
        .map(|(name, changes)| Group::new(None, name, action, changes))
        .collect()
}

/// How many fields differ.
pub(super) fn distance(old: Option<&Launch>, new: &Launch) -> usize {
    match old == Some(new) {
        true => 0,
        false => launches(old, Some(new), false).len(),
    }
}

/// How many values differ. Another release of one launch has none, and so is nearer than another
/// launch of the same release.
pub(super) fn other_values(old: Option<&Launch>, new: Option<&Launch>) -> usize {
    let (Some(old), Some(new)) = (old, new) else {
        return if old.is_none() == new.is_none() {
            0
        } else {
            usize::MAX
        };
    };
    let old = Launch {
        args: respelled(old, new),
        ..old.clone()
    };
    let [old, new] = [&old, new].map(|launch| BTreeMap::from_iter(launch.values()));
    let positions = BTreeSet::from_iter(old.keys().chain(new.keys()));
    let differs = |position: &&_| old.get(*position) != new.get(*position);
    positions.into_iter().filter(differs).count()
}

fn texts(field: &str, old: Option<&str>, new: Option<&str>) -> Change {
    Change::new(
        &At::named(field),
        old.map(Value::from).as_ref(),
        new.map(Value::from).as_ref(),
    )
}

/// The elements that only one side has, as `(old, new)`.
fn one_sided<'a, T: Ord>(old: &'a [T], new: &'a [T]) -> Vec<(Option<&'a T>, Option<&'a T>)> {
    let (old, new): (BTreeSet<_>, BTreeSet<_>) = (old.iter().collect(), new.iter().collect());
    let added = new.difference(&old).map(|&element| (None, Some(element)));
    added
        .chain(old.difference(&new).map(|&element| (Some(element), None)))
        .collect()
}

fn coverage(is_endpoint_only: bool) -> Change {
    const TEXT: Option<&str> = Some("endpoint only");
    if !is_endpoint_only {
        let finding = Finding::new(
            Rule::ToleranceChanged,
            Level::Info,
            "its tools are now pinned",
        );
        return texts("covers", TEXT, None).with([finding]);
    }
    let message = "endpoint only: its tools were not read, and nothing will notice if they change";
    let finding = Finding::new(Rule::ToleranceChanged, Level::High, message);
    texts("covers", None, TEXT).with([finding.expanding(Access::Unreviewed)])
}

fn tolerances(old: &[Tolerance], new: &[Tolerance]) -> Vec<Change> {
    let change = |(old, new): (Option<&Tolerance>, Option<&Tolerance>)| {
        let finding = |level, message| Finding::new(Rule::ToleranceChanged, level, message);
        let finding = match new.map(|new| new.rule) {
            None => finding(Level::Info, "pinned again"),
            Some(tolerance::Rule::Unordered) => finding(Level::Low, "may come in any order"),
            Some(tolerance::Rule::Subset) => finding(Level::Low, "items may be missing"),
            Some(tolerance::Rule::Unserved) => {
                finding(Level::Low, "not pinned, and a guard serves none of it")
            }
            Some(tolerance::Rule::Frozen | tolerance::Rule::Varies) => {
                finding(Level::Low, "a guard serves the approved value")
            }
            Some(tolerance::Rule::Live) => {
                finding(Level::Medium, "not pinned").expanding(Access::Unreviewed)
            }
        };
        let [old, new] = [old, new].map(|side| side.map(|tolerance| json!(tolerance.to_string())));
        Change::new(&At::named("tolerance"), old.as_ref(), new.as_ref()).with([finding])
    };
    one_sided(old, new).into_iter().map(change).collect()
}

fn launches(old: Option<&Launch>, new: Option<&Launch>, is_first: bool) -> Vec<Change> {
    let nothing = Launch::default();
    let (before, after) = (old.unwrap_or(&nothing), new.unwrap_or(&nothing));
    let mut walk = Walk {
        is_first,
        changes: Vec::new(),
    };
    let [was, now] = [old, new].map(|side| side.map(|launch| json!(launch.transport)));
    walk.plain(
        "transport",
        was,
        now,
        changed(Level::High, "another transport"),
    );
    walk.parts("command", before.command.as_ref(), after.command.as_ref());
    walk.arguments(&respelled(before, after), &after.args);
    walk.parts("cwd", before.cwd.as_ref(), after.cwd.as_ref());
    walk.parts("url", before.url.as_ref(), after.url.as_ref());
    for (name, old, new) in [
        ("env", &before.env, &after.env),
        ("headers", &before.headers, &after.headers),
        ("helpers", &before.helpers, &after.helpers),
    ] {
        for key in keys(old, new) {
            walk.parts(&member(name, key), old.get(key), new.get(key));
        }
    }
    let code =
        |message| Finding::new(Rule::CodeChanged, Level::Medium, message).expanding(Access::Launch);
    let [was, now] = [before, after].map(|launch| {
        let package = launch.package.as_ref()?;
        Some(format!("{}:{} {}", package.registry, package.name, package.version).into())
    });
    walk.plain("package", was, now, code("another version, so other code"));
    walk.changes
        .extend(super::lock::compare(before, after, is_first));
    let [was, now] = [before, after].map(|launch| {
        launch
            .package
            .as_ref()
            .map_or(&[][..], |package| &package.overrides)
    });
    walk.list("package.overrides", was, now, |_| {
        Finding::new(
            Rule::LaunchRisk,
            Level::High,
            "changes where the package comes from",
        )
        .expanding(Access::Launch)
    });
    walk.list("fetches", &before.fetches, &after.fetches, |_| {
        Finding::new(Rule::Unpinned, Level::Info, "as it was at this review")
    });
    walk.changes
        .extend(own_code::compare(before, after, is_first));
    walk.list(
        "auto_approve",
        &before.auto_approve,
        &after.auto_approve,
        |tool| {
            let level = if tool == "*" {
                Level::High
            } else {
                Level::Medium
            };
            Finding::new(Rule::AutoApproved, level, "called without asking")
                .expanding(Access::Unprompted)
        },
    );
    walk.list("unpinned", &before.unpinned, &after.unpinned, |note| {
        let finding = if note.starts_with(ENTRY_UNBOUND) || note.starts_with(SEALED_UNASKED) {
            Finding::new(Rule::Unpinned, Level::High, note)
        } else {
            Finding::new(Rule::Unpinned, Level::Low, "can change with no review")
        };
        finding.expanding(Access::Unreviewed)
    });
    if walk.changes.is_empty() {
        let [was, now] = [old, new].map(|side| side.map(|launch| json!(launch)));
        walk.plain(
            "record",
            was,
            now,
            changed(Level::Low, "recorded differently"),
        );
    }
    walk.changes.extend(risks::of_whole(old, after));
    walk.changes
}

fn keys<'a, T>(old: &'a BTreeMap<String, T>, new: &'a BTreeMap<String, T>) -> BTreeSet<&'a String> {
    old.keys().chain(new.keys()).collect()
}

/// A variable that is declared to be unset has no parts.
fn shown(parts: &Parts) -> Value {
    (!parts.0.is_empty()).then(|| parts.to_string()).into()
}

fn changed(level: Level, message: &str) -> Finding {
    Finding::new(Rule::LaunchChanged, level, message).expanding(Access::Launch)
}

/// An approval with a slot covers values that no reviewer sees.
fn widening(slot: &Slot) -> Finding {
    let level = match slot.kind {
        SlotKind::Credential | SlotKind::Name => Level::Low,
        _ if !slot.only.is_empty() => Level::Low,
        _ => Level::Medium,
    };
    let message = format!("each person fills in {}", slot.kind.meaning());
    Finding::new(Rule::Slot, level, message).expanding(Access::Unreviewed)
}

struct Walk {
    is_first: bool,
    changes: Vec<Change>,
}

impl Walk {
    fn plain(&mut self, field: &str, old: Option<Value>, new: Option<Value>, finding: Finding) {
        if old != new {
            let change = Change::new(&At::named(field), old.as_ref(), new.as_ref());
            self.changes
                .push(change.with((!self.is_first).then_some(finding)));
        }
    }

    fn list(&mut self, field: &str, old: &[String], new: &[String], grade: fn(&str) -> Finding) {
        for (old, new) in one_sided(old, new) {
            let gone = || Finding::new(Rule::LaunchChanged, Level::Info, "no longer listed");
            let finding = new.map_or_else(gone, |new| grade(new));
            let change = texts(field, old.map(String::as_str), new.map(String::as_str));
            self.changes.push(change.with([finding]));
        }
    }

    fn parts(&mut self, field: &str, old: Option<&Parts>, new: Option<&Parts>) {
        if old == new {
            return;
        }
        let [mut was, mut now] = [old, new].map(|side| side.map(shown));
        if was == now {
            // Text can spell out what a sealed part or a place looks like.
            [was, now] = [old, new].map(|side| side.map(|parts| json!(parts)));
        }
        let finding = match field.split(['.', '[']).next() {
            Some("command") => changed(Level::High, "another program runs"),
            Some("url") => changed(Level::High, "another endpoint"),
            Some("helpers") => changed(Level::High, "a helper differs"),
            Some("args") => changed(Level::Medium, "an argument differs"),
            Some("env") => changed(Level::Medium, "a variable differs"),
            Some("headers") => changed(Level::Medium, "a header differs"),
            _ => changed(Level::Medium, "another working directory"),
        };
        let change = Change::new(&At::named(field), was.as_ref(), now.as_ref());
        let change = change.with((!self.is_first).then_some(finding));
        let secrets = new
            .into_iter()
            .flat_map(|parts| &parts.0)
            .filter_map(|part| match part {
                Part::Sealed(_) => Some("sealed: only this one value matches, and it is not shown"),
                Part::Open(_) => Some("open: each user's own credential matches"),
                Part::Text(_) | Part::Place(_) | Part::Slot(_) => None,
            });
        let secrets = secrets.map(|message| Finding::new(Rule::Secret, Level::Info, message));
        let secrets = secrets.chain(new.into_iter().flat_map(Parts::slots).map(widening));
        self.changes
            .push(change.with(secrets.chain(new.and_then(|new| risks::of_value(field, new)))));
    }

    /// Aligns the arguments, so that one inserted does not shift the rest into changes.
    fn arguments(&mut self, old: &[Parts], new: &[Parts]) {
        let mut input = InternedInput::default();
        input.update_before(old.iter().map(|parts| json!(parts)));
        input.update_after(new.iter().map(|parts| json!(parts)));
        for mut hunk in Diff::compute(Algorithm::Myers, &input).hunks() {
            loop {
                let (was, now) = (hunk.before.next(), hunk.after.next());
                let Some(index) = now.or(was) else { break };
                let (was, now) = (
                    was.and_then(|at| old.get(at as usize)),
                    now.and_then(|at| new.get(at as usize)),
                );
                self.parts(&format!("args[{index}]"), was, now);
            }
        }
    }
}

/// The arguments of `before`, with its package written as `after` writes it. Another release is one
/// finding, and not also a changed argument.
fn respelled(before: &Launch, after: &Launch) -> Vec<Parts> {
    let mut args = before.args.clone();
    let (Some(old), Some(new)) = (&before.package, &after.package) else {
        return args;
    };
    if old == new || old.name != new.name {
        return args;
    }
    let bare = |argument: &Parts, version: &str| {
        let [Part::Text(text)] = argument.0.as_slice() else {
            return None;
        };
        let name = &old.name;
        let endings = [
            "@latest".into(),
            format!("@{version}"),
            format!("=={version}"),
        ];
        Some(endings.iter().fold(text.clone(), |text, ending| {
            text.replace(&format!("{name}{ending}"), name)
        }))
    };
    for (was, now) in args.iter_mut().zip(&after.args) {
        if bare(was, &old.version).is_some_and(|text| Some(text) == bare(now, &new.version)) {
            was.clone_from(now);
        }
    }
    args
}
