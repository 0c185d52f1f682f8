//! Putting the guard into a config file, and taking it out.
//!
//! Each entry that is to change gets a [`Job`]. A file's jobs are done together, in stages, and the
//! result is read back: every entry must still be the launch that it was. If that fails they are done
//! in halves, so that an entry whose layout cannot be edited stops no other.

use consent_launch::{Machine, Site, shell};
use consent_verdict::subject::launch::{LiveLaunch, LiveValue, Transport};

pub use super::plan::{Change, Plan};
use super::{
    Level, Location, Problem,
    clients::Syntax,
    edit::{self, Edit, Editor, quote, replace},
    entry, fixed,
    guard_args::{FIXED, Parsed},
    launch::{Started, as_started},
    layout::Layout,
    listing,
    lists::{Lists, Ruling},
    plist, remote,
    source::ParsedFile,
    spelling::{self, Spelling},
    wrapper::{self, PROGRAM},
    written::Written,
};
use crate::document::{Fault, Node};

/// Decides an entry's fate from its label and its position in the file: the name that its guard is
/// to look up, or `None` to leave it alone.
pub type Chooser<'a> = &'a dyn Fn(&str, usize) -> Option<String>;

/// [`wrap`] or [`unwrap`].
pub type Planner = fn(&Location, &Machine, Chooser<'_>) -> Result<Plan, Problem>;

/// The client must not find a reference to expand in a guard's name.
const NOT_IN_A_NAME: [char; 5] = ['$', '{', '}', '"', '%'];
const BY_HAND: &str = "its guard holds part of its launch, so it must be edited by hand";
const ODD_LAYOUT: &str = "its layout cannot be edited safely, as when entries share a YAML anchor";

/// Plans to guard each server in the file. An entry that is guarded as it should be stays.
pub fn wrap(location: &Location, machine: &Machine, choose: Chooser<'_>) -> Result<Plan, Problem> {
    let lists = Lists::of(location, machine);
    let file = File { location, machine };
    file.plan(choose, |written, name| {
        file.wrapping(written, &name, &lists)
    })
}

/// Plans to take each guard out of the file.
pub fn unwrap(
    location: &Location,
    machine: &Machine,
    choose: Chooser<'_>,
) -> Result<Plan, Problem> {
    let file = File { location, machine };
    file.plan(choose, |written, _| {
        let Some(guard) = file.guard_in(&file.as_written(written)) else {
            return Ok(Need::Nothing);
        };
        if !guard.is_removable() && !guard.is_wrapped_remote() {
            return Ok(Need::Skip(BY_HAND.into()));
        }
        Ok(Need::Job(Job {
            old: Some(guard.into()),
            new: None,
        }))
    })
}

enum Need {
    Nothing,
    Skip(String),
    Job(Job),
}

/// The guard to take out of an entry, and the one to put in.
struct Job {
    old: Option<Box<Parsed>>,
    new: Option<NewGuard>,
}

struct NewGuard {
    program: String,
    /// Its arguments; none for a remote server's guard that keeps those it has.
    words: Vec<String>,
    is_fixed: bool,
}

/// A job, with its entry's position in the file.
struct Task {
    position: usize,
    job: Job,
    change: Change,
}

struct File<'a> {
    location: &'a Location,
    machine: &'a Machine,
}

impl File<'_> {
    fn plan(
        &self,
        choose: Chooser<'_>,
        need: impl Fn(&Written, String) -> Result<Need, Fault>,
    ) -> Result<Plan, Problem> {
        let path = &self.location.path;
        if plist::is_plist(path) {
            return Err(Problem::new(
                path,
                None,
                "it comes from a device profile; change that profile",
            ));
        }
        let mut source = ParsedFile::read(path)?;
        let (mut plan, mut tasks) = (Plan::new(&source), Vec::new());
        for (position, written) in self.entries(&source).into_iter().enumerate() {
            let line = source.line(written.at);
            let Some(name) = choose(&written.label, line) else {
                continue;
            };
            match need(&written, name) {
                Ok(Need::Nothing) => {}
                Ok(Need::Skip(reason)) => plan.skipped.push((written.label, reason)),
                Ok(Need::Job(job)) => {
                    let guard = job.new.iter().flat_map(NewGuard::shown).collect();
                    let change = Change {
                        label: written.label,
                        line,
                        guard,
                    };
                    tasks.push(Task {
                        position,
                        job,
                        change,
                    });
                }
                Err(fault) => plan.faults.push(source.problem(fault)),
            }
        }
        let mut pending = vec![tasks];
        while let Some(mut tasks) = pending.pop() {
            if tasks.is_empty() {
                continue;
            } else if let Some(edited) = self.edited(&source, &tasks) {
                source = edited;
                plan.changes
                    .extend(tasks.into_iter().map(|task| task.change));
            } else if let [task] = &*tasks {
                plan.skipped
                    .push((task.change.label.clone(), ODD_LAYOUT.into()));
            } else {
                pending.extend([tasks.split_off(tasks.len() / 2), tasks]);
            }
        }
        plan.after = source.bytes();
        Ok(plan)
    }

    fn wrapping(&self, written: &Written, name: &str, lists: &Lists<'_>) -> Result<Need, Fault> {
        let Self { location, machine } = *self;
        if let Some(reason) = obstacle(location, &written.node) {
            return Ok(Need::Skip(reason.into()));
        }
        let started = as_started(location, written, machine)?;
        let live = &started.live;
        if let Some(name) = wrapper::steering(live) {
            return Ok(Need::Skip(format!(
                "it sets {name}, which would change what its guard trusts"
            )));
        }
        let old = self.guard_in(live);
        let seen = wrapper::see_through(
            &mut live.clone(),
            machine,
            &started.workspace,
            started.lacks_env_file,
        );
        let name = old
            .as_ref()
            .map_or(name.replace(NOT_IN_A_NAME, "_"), |old| {
                old.guard.name.clone()
            });
        let words = match (&old, &live.command, &live.url) {
            (Some(old), ..) if old.url.is_some() && seen.is_ok() => Ok(Vec::new()),
            (Some(old), ..) if !old.is_removable() => Err(BY_HAND.into()),
            (_, Some(_), _) => self.local_words(&started, name, old.as_ref()),
            (_, None, Some(_)) => remote::guard_words(location.client, &written.node, live, name),
            (_, None, None) => {
                Err("the client runs it itself, which `check` and `exec` cover".into())
            }
        };
        let mut new = NewGuard {
            program: match location.level {
                Level::Project => PROGRAM.into(),
                Level::User | Level::System => wrapper::own_path(machine),
            },
            words: words.clone().unwrap_or_default(),
            is_fixed: false,
        };
        let inner = old
            .as_ref()
            .map_or(live.command.iter().chain(&live.args).collect(), |old| {
                Vec::from_iter(&old.command)
            });
        let after = Vec::from_iter(
            new.shown()
                .into_iter()
                .chain(inner.into_iter().map(LiveValue::expose)),
        );
        let ruling = lists.ruling(&written.label, live, &after);

        let command = live
            .command
            .as_ref()
            .map(LiveValue::expose)
            .unwrap_or_default();
        if let (Some(old), Ok(Some(_))) = (&old, &seen) {
            let is_as_it_should_be = match &ruling {
                Ruling::Fixed(program) => old.is_fixed && command == *program,
                Ruling::Program(program) => command == *program,
                Ruling::Misjudged(_) => true,
                Ruling::Unlisted(_) => false,
                Ruling::Free => {
                    old.is_fixed
                        || words.is_err()
                        || (command == PROGRAM) == (new.program == PROGRAM)
                }
            };
            if is_as_it_should_be {
                return Ok(Need::Nothing);
            }
        }
        match (words, ruling) {
            (Err(reason), _) | (_, Ruling::Misjudged(reason) | Ruling::Unlisted(reason)) => {
                return Ok(Need::Skip(reason));
            }
            (_, Ruling::Fixed(program)) => (new.program, new.is_fixed) = (program, true),
            (_, Ruling::Program(program)) => new.program = program,
            // It may be for an allow list on another machine.
            (_, Ruling::Free) if old.as_ref().is_some_and(|old| old.is_fixed) => {
                new.is_fixed = true
            }
            (_, Ruling::Free) => {}
        }
        let site = Site::new(live, machine);
        if live.env.contains_key("PATH")
            && !matches!(site.find(&new.program, &site.folder), Ok(Some(_)))
        {
            return Ok(Need::Skip(
                "the client would not find `consent` in the PATH that it sets".into(),
            ));
        }
        Ok(Need::Job(Job {
            old: old.map(Box::new),
            new: Some(new),
        }))
    }

    /// The guard's arguments for a local server, up to its command, or why it can have none.
    fn local_words(
        &self,
        started: &Started,
        name: String,
        old: Option<&Parsed>,
    ) -> Result<Vec<String>, String> {
        let live = &started.live;
        if old.is_none() {
            consent_launch::complete(&mut live.clone(), self.machine, &started.workspace, true)
                .map_err(|error| format!("a guard would not start it: {error}"))?;
        }
        let mut words = vec!["guard".into(), name];
        for name in live.env.keys() {
            if !old.is_some_and(|old| old.carriers.contains(name)) {
                words.extend(["--env".into(), name.clone()]);
            }
        }
        if live.cwd.is_some() {
            words.extend(["--cwd".into(), ".".into()]);
        }
        if started.names_workspace && self.location.client.syntax.contains(&Syntax::Workspace) {
            words.extend(["--project".into(), "${workspaceFolder}".into()]);
        }
        words.extend(old.iter().flat_map(|old| old.context.clone()));
        words.push("--".into());
        Ok(words)
    }

    /// `source` with `tasks` done, or `None` unless every entry reads back as it should.
    fn edited(&self, source: &ParsedFile, tasks: &[Task]) -> Option<ParsedFile> {
        let client = self.location.client;
        let unfolded = self.stage(source, tasks, |layout, written, job| match &job.old {
            Some(old) if old.is_fixed => fixed::unfold(layout, &written.node),
            _ => Some(Vec::new()),
        })?;
        let bare = self.stage(&unfolded, tasks, |layout, written, job| {
            match (&job.old, &job.new) {
                (Some(old), _) if old.url.is_none() => {
                    self.editor(layout, written)?.strip(old.length)
                }
                (Some(old), None) => remote::unwrap(layout, client, &written.node, old),
                _ => Some(Vec::new()),
            }
        })?;
        let guarded = self.stage(&bare, tasks, |layout, written, job| {
            let Some(NewGuard { program, words, .. }) = &job.new else {
                return Some(Vec::new());
            };
            let Some(editor) = self.editor(layout, written) else {
                return remote::wrap(layout, client, &written.node, program, words);
            };
            if !words.is_empty() {
                return editor.prefix(program, words);
            }
            let command = &editor.spelling.command.value;
            let old = command.elements().first().unwrap_or(command);
            Some(vec![replace(old.span.clone(), quote(program))])
        })?;
        let edited = self.stage(&guarded, tasks, |layout, written, job| match &job.new {
            Some(new) if new.is_fixed => fixed::fold(layout, &written.node),
            _ => Some(Vec::new()),
        })?;

        let mut expected = self.readings(source);
        for task in tasks {
            expected.get_mut(task.position)?.guard =
                task.job.new.as_ref().map(|it| it.program.clone());
        }
        (self.readings(&edited) == expected).then_some(edited)
    }

    /// `source` with the edits that one stage makes for each of `tasks`.
    fn stage(
        &self,
        source: &ParsedFile,
        tasks: &[Task],
        edits_for: impl Fn(Layout<'_>, &Written, &Job) -> Option<Vec<Edit>>,
    ) -> Option<ParsedFile> {
        let (entries, mut edits) = (self.entries(source), Vec::new());
        for task in tasks {
            edits.extend(edits_for(
                Layout(source),
                entries.get(task.position)?,
                &task.job,
            )?);
        }
        source.edited(edit::apply(&source.text, edits)?).ok()
    }

    fn editor<'e>(&self, layout: Layout<'e>, written: &'e Written) -> Option<Editor<'e>> {
        let spelling = Spelling::of(&written.node)?;
        let line = spelling.line(written, self.location.client);
        Some(Editor {
            source: layout.0,
            spelling,
            line,
        })
    }

    fn entries(&self, source: &ParsedFile) -> Vec<Written> {
        listing::entries(self.location, &source.root).0
    }

    fn readings(&self, source: &ParsedFile) -> Vec<Reading> {
        let reading = |written: &Written| {
            // An entry that cannot be read is still compared by its words.
            let started = as_started(self.location, written, self.machine);
            let mut live = started.map_or_else(|_| self.as_written(written), |it| it.live);
            let (parsed, mut guard) = (self.guard_in(&live), None);
            if let Some(parsed) = parsed {
                guard = live.command.as_ref().map(LiveValue::expose);
                wrapper::unguard(&mut live, parsed, self.machine);
            }
            let values = live
                .values()
                .map(|(at, value)| (at.to_string(), value.clone()));
            Reading {
                guard,
                transport: live.transport,
                values: values.collect(),
            }
        };
        self.entries(source).iter().map(reading).collect()
    }

    /// The guard in `live`, even one whose program has since moved.
    fn guard_in(&self, live: &LiveLaunch) -> Option<Parsed> {
        let command = live.command.as_ref()?.expose();
        let parsed = Parsed::of(live)?;
        let is_ours =
            shell::tool_name(&command) == PROGRAM || wrapper::is_ours(&command, live, self.machine);
        is_ours.then_some(parsed)
    }

    /// An entry's command, arguments and variables, with nothing expanded.
    fn as_written(&self, written: &Written) -> LiveLaunch {
        let Some(spelling) = Spelling::of(&written.node) else {
            return LiveLaunch::default();
        };
        let command = &spelling.command.value;
        let mut words: Vec<LiveValue> = match spelling.line(written, self.location.client) {
            Some(line) => line.into_iter().map(|word| word.text.into()).collect(),
            None => {
                let nodes = command.elements().iter().chain([command]);
                nodes.filter_map(Node::text).map(Into::into).collect()
            }
        };
        words.extend(spelling.holder.texts_at("args").map(LiveValue::from));
        let mut words = words.into_iter();
        let variables = written
            .node
            .get(self.location.client.local_words().variables);
        let variables = variables.into_iter().flat_map(Node::members);
        LiveLaunch {
            command: words.next(),
            args: words.collect(),
            env: variables
                .filter_map(|it| Some((it.key.clone(), it.value.text()?.into())))
                .collect(),
            ..LiveLaunch::default()
        }
    }
}

/// What must be the same of an entry after an edit, but for the program of its guard.
#[derive(PartialEq)]
struct Reading {
    guard: Option<String>,
    transport: Transport,
    values: Vec<(String, LiveValue)>,
}

impl NewGuard {
    /// The command and arguments that it puts into the entry.
    fn shown(&self) -> Vec<String> {
        let words = match (self.is_fixed, self.words.is_empty()) {
            (true, _) => FIXED.map(String::from).into(),
            (false, true) => vec!["guard".into()],
            (false, false) => self.words.clone(),
        };
        [vec![self.program.clone()], words].concat()
    }
}

/// Why no guard could work in `entry`, whatever it starts.
fn obstacle(location: &Location, entry: &Node) -> Option<&'static str> {
    let client = location.client;
    let is_on = |key| client.honours(key) && entry.text_at(key) == Some("true");
    let place = entry
        .text_at("environment_id")
        .or(entry.text_at("experimental_environment"));
    if let Some(reason) = entry::uncovered(entry, client) {
        Some(reason)
    } else if client.merges && !spelling::has_launch(entry) {
        Some("it only adds to an entry in another file")
    } else if location.file_name().ends_with("devcontainer.json") {
        Some("it starts inside the container, where there may be no guard")
    } else if is_on("remote") || place.is_some_and(|place| place != "local") {
        Some("it starts on another machine, where there may be no guard")
    } else if is_on("sandboxEnabled") {
        Some("the client's sandbox would keep a guard from its ledger")
    } else {
        location.plugin()?.obstacle
    }
}
