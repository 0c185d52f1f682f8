//! Putting the guard into a config file, and taking it out.

use std::collections::BTreeMap;

use consent_verdict::subject::launch::LiveLaunch;

pub use super::plan::{Change, Plan};
use super::{
    Level, Location, Problem,
    edit::{self, Edit, Editor},
    entry,
    guard_args::Parsed,
    inventory::as_started,
    listing,
    remote::{self, Task},
    source::Source,
    spelling::{self, Spelling},
    wrapper::{self, PROGRAM},
    written::Written,
};
use crate::document::Fault;
use consent_launch::{Machine, shell};

/// Decides an entry's fate from its label and its position in the file: the name that its guard is
/// to look up, or `None` to leave it alone.
pub type Chooser<'a> = &'a dyn Fn(&str, usize) -> Option<String>;

/// [`wrap`] or [`unwrap`].
pub type Planner = fn(&Location, &Machine, Chooser<'_>) -> Result<Plan, Problem>;

/// Plans to guard each server in the file. An entry that is guarded as it should be stays.
pub fn wrap(location: &Location, machine: &Machine, choose: Chooser<'_>) -> Result<Plan, Problem> {
    let source = Source::read(&location.path)?;
    let mut plan = Plan::new(&source);
    let program = match location.level {
        Level::Project => PROGRAM.into(),
        Level::User | Level::System => wrapper::own_path(machine),
    };
    let (mut wanted, mut outdated, mut remote) = (Vec::new(), Vec::new(), Remotes::default());
    for (position, written) in listing::entries(location, &source.root)
        .0
        .into_iter()
        .enumerate()
    {
        let line = source.line(written.at);
        let name = choose(&written.label, line);
        let mut task = None;
        match name.map_or(Ok(Need::Nothing), |name| {
            need(location, &written, machine, name)
        }) {
            Ok(Need::Nothing) => {}
            Ok(Need::Unguardable(reason)) => plan.skipped.push((written.label, reason)),
            Ok(Need::Guard { words, old }) => {
                let guard = [program.clone()].into_iter().chain(words.clone()).collect();
                plan.changes.push(Change {
                    label: written.label,
                    line,
                    guard,
                });
                task = Some((words, old));
            }
            Ok(Need::Remote(task)) => {
                let words = if let Task::Wrap(words) = &task {
                    words.clone()
                } else {
                    vec!["guard".into()]
                };
                let guard = [program.clone()].into_iter().chain(words).collect();
                remote.add(
                    position,
                    task,
                    Change {
                        label: written.label,
                        line,
                        guard,
                    },
                );
            }
            Err(fault) => plan.faults.push(source.problem(fault)),
        }
        let (words, old) = task.unzip();
        wanted.push(words);
        outdated.push(old.flatten());
    }
    let bare = strip(location, &source, &outdated)?;
    let prefixed = |old: &[String], words: &Vec<String>| {
        Some([std::slice::from_ref(&program), words, old].concat())
    };
    let local = rewrite(
        location,
        &bare,
        &wanted,
        |editor, words| editor.prefix(&program, words),
        prefixed,
    )?;
    remote.finish(&mut plan, location, &local, machine, &program);
    Ok(plan)
}

/// Plans to take each guard out of the file.
pub fn unwrap(
    location: &Location,
    machine: &Machine,
    choose: Chooser<'_>,
) -> Result<Plan, Problem> {
    let source = Source::read(&location.path)?;
    let mut plan = Plan::new(&source);
    let (mut counts, mut remote) = (Vec::new(), Remotes::default());
    for (position, written) in listing::entries(location, &source.root)
        .0
        .into_iter()
        .enumerate()
    {
        let line = source.line(written.at);
        let words = words_of(location, &written);
        let live = LiveLaunch::stdio(
            words.first().map_or("", String::as_str),
            words.iter().skip(1).map(String::as_str),
        );
        let mut guard = guard_in(&live, machine).filter(|_| choose(&written.label, line).is_some());
        if let Some(guard) = guard.take_if(|guard| guard.is_wrapped_remote()) {
            let change = Change {
                label: written.label.clone(),
                line,
                guard: Vec::new(),
            };
            remote.add(position, Task::Unwrap(guard.into()), change);
        }
        let is_removable = guard.as_ref().is_some_and(Parsed::is_removable);
        match guard {
            Some(_) if is_removable => plan.changes.push(Change {
                label: written.label,
                line,
                guard: Vec::new(),
            }),
            Some(_) => plan.skipped.push((written.label, BY_HAND.into())),
            None => {}
        }
        counts.push(
            guard
                .filter(Parsed::is_removable)
                .map(|guard| live.args.len() - guard.command.len()),
        );
    }
    let local = strip(location, &source, &counts)?;
    remote.finish(&mut plan, location, &local, machine, "");
    Ok(plan)
}

/// The changes to remote entries, which are made after the others.
#[derive(Default)]
struct Remotes {
    tasks: BTreeMap<usize, Task>,
    changes: Vec<Change>,
}

impl Remotes {
    fn add(&mut self, position: usize, task: Task, change: Change) {
        self.tasks.insert(position, task);
        self.changes.push(change);
    }

    fn finish(
        self,
        plan: &mut Plan,
        location: &Location,
        source: &Source,
        machine: &Machine,
        program: &str,
    ) {
        let rewrite = || remote::rewrite(location, source, machine, program, &self.tasks);
        let edited = (!self.tasks.is_empty()).then(rewrite).flatten();
        plan.after = edited.as_ref().unwrap_or(source).bytes();
        if edited.is_some() {
            plan.changes.extend(self.changes);
            plan.changes.sort_by_key(|change| change.line);
        } else {
            let why = "the layout of this file's remote entries cannot be edited safely";
            plan.skipped.extend(
                self.changes
                    .into_iter()
                    .map(|change| (change.label, why.into())),
            );
        }
    }
}

/// Takes out of each entry that has a count its program and that many arguments.
fn strip(
    location: &Location,
    source: &Source,
    counts: &[Option<usize>],
) -> Result<Source, Problem> {
    let rest = |old: &[String], count: &usize| old.get(count + 1..).map(Into::into);
    rewrite(
        location,
        source,
        counts,
        |editor, count| editor.strip(*count),
        rest,
    )
}

/// The client must not find a reference to expand in a guard's name.
const NOT_IN_A_NAME: [char; 5] = ['$', '{', '}', '"', '%'];

const BY_HAND: &str = "its guard holds part of its launch, so it must be edited by hand";

/// The guard in `live`, even one whose program has since moved.
fn guard_in(live: &LiveLaunch, machine: &Machine) -> Option<Parsed> {
    let command = live.command.as_ref()?.expose();
    Parsed::read(&live.args).filter(|_| {
        shell::tool_name(&command) == PROGRAM || wrapper::is_ours(&command, live, machine)
    })
}

/// What wrapping does to one entry.
enum Need {
    Nothing,
    Unguardable(String),
    Remote(Task),
    /// The guard's arguments, and how many an outdated guard that is there has.
    Guard {
        words: Vec<String>,
        old: Option<usize>,
    },
}

fn need(
    location: &Location,
    written: &Written,
    machine: &Machine,
    name: String,
) -> Result<Need, Fault> {
    let unguardable = |reason: &str| Ok(Need::Unguardable(reason.into()));
    if let Some(reason) = entry::uncovered(&written.node, location.client) {
        return unguardable(reason);
    }
    if location.client.merges && !spelling::has_launch(&written.node) {
        return unguardable("it only adds to an entry in another file");
    }
    let (live, reader) = as_started(location, written, machine)?;
    let command = match (&live.command, &live.url) {
        (Some(command), _) => command.expose(),
        (None, Some(_)) => {
            let words = remote::guard_words(written, &live, name.replace(NOT_IN_A_NAME, "_"));
            return Ok(
                words.map_or_else(Need::Unguardable, |words| Need::Remote(Task::Wrap(words)))
            );
        }
        (None, None) => {
            return unguardable("the client runs it itself, which `check` and `exec` cover");
        }
    };
    if let Some(name) = wrapper::steering(&live) {
        return unguardable(&format!(
            "it sets {name}, which would change what its guard trusts"
        ));
    }
    let old = guard_in(&live, machine);
    if let Some(old) = &old {
        let seen = wrapper::see_through(
            &mut live.clone(),
            machine,
            reader.expander.workspace,
            reader.lacks_env_file,
        );
        if matches!(seen, Ok(Some(_))) && (command == PROGRAM) == (location.level == Level::Project)
        {
            return Ok(Need::Nothing);
        }
        if old.transport().is_some() && seen.is_ok() {
            return Ok(Need::Remote(Task::Renew));
        }
        if !old.is_removable() {
            return unguardable(BY_HAND);
        }
    }
    let name = old
        .as_ref()
        .map_or(name.replace(NOT_IN_A_NAME, "_"), |old| {
            old.guard.name.clone()
        });
    let mut words = vec!["guard".into(), name];
    words.extend(
        live.env
            .keys()
            .flat_map(|name| ["--env".into(), name.clone()]),
    );
    words.extend(live.cwd.iter().flat_map(|_| ["--cwd".into(), ".".into()]));
    if reader.expander.named_workspace {
        words.extend(["--project".into(), "${workspaceFolder}".into()]);
    }
    words.extend(
        old.iter()
            .flat_map(|old| old.context.clone())
            .chain(["--".into()]),
    );
    let old = old.map(|old| live.args.len() - old.command.len());
    Ok(Need::Guard { words, old })
}

/// An entry's command and arguments as they are written.
fn words_of(location: &Location, written: &Written) -> Vec<String> {
    let Some(spelling) = Spelling::of(&written.node) else {
        return Vec::new();
    };
    let command = &spelling.command.value;
    let mut words: Vec<String> = match spelling.line(written, location.client) {
        Some(line) => line.into_iter().map(|word| word.text).collect(),
        None => command
            .elements()
            .iter()
            .chain([command])
            .filter_map(|node| node.text().map(Into::into))
            .collect(),
    };
    words.extend(spelling.holder.texts_at("args").map(Into::into));
    words
}

/// Edits each entry that has a task, then reads the result back: every entry must have the words
/// that are `expected` of it, or its old ones.
fn rewrite<T>(
    location: &Location,
    source: &Source,
    tasks: &[Option<T>],
    edits_for: impl Fn(&Editor<'_>, &T) -> Option<Vec<Edit>>,
    expected: impl Fn(&[String], &T) -> Option<Vec<String>>,
) -> Result<Source, Problem> {
    let entries = listing::entries(location, &source.root).0;
    let attempt = || {
        let (mut edits, mut expectations) = (Vec::new(), Vec::new());
        for (written, task) in entries.iter().zip(tasks) {
            let old = words_of(location, written);
            let Some(task) = task else {
                expectations.push(old);
                continue;
            };
            let spelling = Spelling::of(&written.node)?;
            let line = spelling.line(written, location.client);
            edits.extend(edits_for(
                &Editor {
                    source,
                    spelling,
                    line,
                },
                task,
            )?);
            expectations.push(expected(&old, task)?);
        }
        let edited = source.edited(edit::apply(&source.text, edits)?).ok()?;
        let results = listing::entries(location, &edited.root).0;
        results
            .iter()
            .map(|written| words_of(location, written))
            .eq(expectations)
            .then_some(edited)
    };
    let message = "its layout cannot be edited safely, as when entries share a YAML anchor; write each entry out";
    attempt().ok_or_else(|| Problem::new(&source.path, None, message))
}
