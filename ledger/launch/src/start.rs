//! Starting a server: which program runs, where, and what it is given.
//!
//! A launch of an npm or PyPI package never reaches its runner. The approved release is taken from
//! the store, and the runner's words are replaced by the interpreter and the entry point, inside
//! whatever shell or wrapper surrounds them. An image is asked for by its digest.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use consent_proof::{state::Approval, text::visible};
use consent_verdict::block::Blocks;
use consent_verdict::subject::launch::{
    EnvReader, Launch, LiveLaunch, LivePackage, Lock, Package, redact,
};
use jiff::Timestamp;

use super::{
    LaunchError, Locking, Machine, Os, PackageSource, Site, Store, entry, env_file,
    known::SHELLS,
    listed,
    package::{self, Request},
    paths,
    release::{self, Fault, folder_of},
    shell,
    store::Checked,
    text,
};

/// How long the registry may take over a lock that a start has to make.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// The approval that a start is held to.
#[derive(Clone, Copy, Debug)]
pub struct Pin<'a> {
    /// The approved launch, or the one under review.
    pub launch: &'a Launch,
    /// Its approval, which keeps the release in the store. If the launch has no lock, one is made as
    /// of the approval's date.
    pub approval: Option<&'a Approval>,
}

impl Pin<'_> {
    /// The lock that a start of `live` would take, if the approval has none and the store runs it.
    /// Nothing is installed, and unless it `may_build`, no package's code runs.
    pub fn own_lock(
        self,
        live: &LiveLaunch,
        machine: &Machine,
        may_build: bool,
    ) -> Result<Option<Lock>, LaunchError> {
        let live = &*live.with_exported(Some(self.launch));
        let request = package::first(&shell::words_of(live)).filter(Request::is_stored);
        let (Some(request), Some(package)) = (&request, &self.launch.package) else {
            return Ok(None);
        };
        let stored = Stored {
            live,
            site: &Site::new(live, machine),
            request,
            package,
            blocks: None,
        };
        if package.lock.is_some() || stored.local_copy().is_some() {
            return Ok(None);
        }
        let lock = stored.unsigned_lock(self.approval.and_then(date_of), may_build);
        let explain = |fault: Fault| fault.about(&package.name, &live.scrubber([]));
        lock.map(Some).map_err(explain)
    }
}

impl Locking {
    /// As of the date of `approval`, or of today. Nothing is built.
    pub fn of(approval: Option<&Approval>) -> Self {
        Self {
            as_of: approval.and_then(date_of),
            may_build: false,
        }
    }
}

fn date_of(approval: &Approval) -> Option<Timestamp> {
    let seconds = approval.latest.time.millis().div_ceil(1000);
    Timestamp::from_second(seconds.try_into().ok()?).ok()
}

/// A process that is ready to be started, any number of times.
#[derive(Clone)]
pub struct Start {
    program: PathBuf,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    folder: PathBuf,
    release: Option<Checked>,
    own_lock: Option<Lock>,
}

impl Start {
    /// Prepares `live` with the base environment and its declared variables.
    ///
    /// The package in `pin` is checked in the store, and installed there if need be, which may run
    /// its install scripts. With no pin, which only a launch that is not enforced lacks, the
    /// runner starts whatever it would have.
    pub fn new(
        live: &LiveLaunch,
        machine: &Machine,
        pin: Option<Pin<'_>>,
    ) -> Result<Self, LaunchError> {
        Self::prepare(live, machine, pin, None)
    }

    /// The same, for a start that serves a client. The decision has seen only signed locks, so a
    /// package with none is locked here, and refused if `blocks` cover any of its dependencies.
    pub fn serving(
        live: &LiveLaunch,
        machine: &Machine,
        pin: Option<Pin<'_>>,
        blocks: Blocks<'_>,
    ) -> Result<Self, LaunchError> {
        let is_at_stake = |package: &LivePackage| blocks.name_any_of(&package.registry);
        if !live.package.as_ref().is_some_and(is_at_stake) {
            return Self::new(live, machine, pin);
        }
        let unapproved = match pin {
            None => as_its_runner_would_fetch(live, machine)?,
            Some(_) => None,
        };
        let approval = None;
        let pin = pin.or(unapproved.as_ref().map(|launch| Pin { launch, approval }));
        Self::prepare(live, machine, pin, Some(blocks))
    }

    fn prepare(
        live: &LiveLaunch,
        machine: &Machine,
        pin: Option<Pin<'_>>,
        blocks: Option<Blocks<'_>>,
    ) -> Result<Self, LaunchError> {
        let live = &*live.with_exported(pin.map(|pin| pin.launch));
        let site = Site::new(live, machine);
        let mut words = shell::words_of(live);
        let mut start = Self {
            program: PathBuf::new(),
            args: Vec::new(),
            env: site.environment(),
            folder: site.folder.clone(),
            release: None,
            own_lock: None,
        };
        let approved = pin.and_then(|pin| Some((pin.launch.package.as_ref()?, pin.approval)));
        if let (Some(request), Some((package, approval))) = (package::first(&words), approved) {
            if request.is_stored() {
                let stored = Stored {
                    live,
                    site: &site,
                    request: &request,
                    package,
                    blocks,
                };
                let entry = stored.prepare(approval.and_then(date_of), &mut start);
                let entry =
                    entry.map_err(|fault| fault.about(&package.name, &live.scrubber([])))?;
                replace_runner(&mut words, &request, entry, machine.os);
                if let (Some(release), Some(approval)) = (&start.release, approval) {
                    // Without the note, the release is at worst removed and installed again.
                    _ = release.keep_for(&approval.latest.terms.server, approval.digest());
                }
            } else {
                request.pin(&mut words, &package.version);
            }
        }
        if pin.is_some_and(|pin| runs_own_python(pin.launch)) {
            // Nothing vouches for a `__pycache__` beside the code, so Python is given one of ours.
            let cache = text(&machine.store()?.join("bytecode"));
            (start.env.entry("PYTHONPYCACHEPREFIX".into())).or_insert(cache);
        }
        let command = words.first().ok_or(LaunchError::NoCommand)?;
        let not_found = || LaunchError::NotFound(visible(&redact(command)).into());
        start.program = site.find(command, &site.folder)?.ok_or_else(not_found)?;
        start.args = words.split_off(1);
        Ok(start)
    }

    /// Has the next [`Start::bring_data`] bring what the server has stored under its own runner.
    pub fn expect_runners_data(&self) -> Result<(), LaunchError> {
        let Some(release) = &self.release else {
            return Ok(());
        };
        release.expect_runners_data().map_err(|error| {
            Fault::Other(error.to_string()).about(&release.name, &Default::default())
        })
    }

    /// Brings what the server has stored beside its code into this release. Call it before a start
    /// that serves a client, and not before one that only reads the server's lists.
    pub fn bring_data(&self, machine: &Machine) -> Result<(), LaunchError> {
        let Some(release) = &self.release else {
            return Ok(());
        };
        release.take_over(machine).map_err(|error| {
            let cause = format!("its data could not be carried over: {error}");
            Fault::Other(cause).about(&release.name, &Default::default())
        })
    }

    /// The lock that this machine made for it, if none was signed.
    pub fn own_lock(&self) -> Option<&Lock> {
        self.own_lock.as_ref()
    }

    /// A fresh command. The caller sets up its pipes.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        (command.args(&self.args).current_dir(&self.folder))
            .env_clear()
            .envs(&self.env);
        command
    }
}

/// A launch of the release that the runner of `live` would fetch from the user's registry now.
/// `None` if it would take something else, such as the project's own copy.
fn as_its_runner_would_fetch(
    live: &LiveLaunch,
    machine: &Machine,
) -> Result<Option<Launch>, LaunchError> {
    let mut live = live.clone();
    crate::inspect(&mut live, machine, true)?;
    let source = PackageSource::of(&live, machine, LOCK_TIMEOUT)?.filter(PackageSource::is_stored);
    let package = live.package.as_ref().filter(|it| it.overrides.is_empty());
    let (Some(source), Some(package)) = (source, package) else {
        return Ok(None);
    };
    let version = match &package.version {
        Some(version) => version.clone(),
        None => source.newest(true)?,
    };
    Ok(Some(Launch {
        package: Some(Package {
            registry: package.registry.clone(),
            name: package.name.clone(),
            version,
            overrides: Vec::new(),
            lock: None,
        }),
        ..Launch::default()
    }))
}

fn runs_own_python(launch: &Launch) -> bool {
    let in_trees = launch.code.trees.values().flat_map(|tree| tree.keys());
    let mut files = launch.files.keys().chain(in_trees);
    launch.package.is_none() && files.any(|file| file.ends_with(".py"))
}

/// The start of a package that runs from the store.
struct Stored<'a> {
    live: &'a LiveLaunch,
    site: &'a Site<'a>,
    request: &'a Request,
    package: &'a Package,
    blocks: Option<Blocks<'a>>,
}

impl Stored<'_> {
    /// Gives `start` the release and its environment. Returns the words that stand for the runner's.
    fn prepare(
        &self,
        approved_at: Option<Timestamp>,
        start: &mut Start,
    ) -> release::Result<Vec<String>> {
        let Self {
            site,
            request,
            package,
            ..
        } = *self;
        for name in release::logins(self.live, request, site) {
            start.env.remove(&name);
        }
        self.follow_flags(start)?;
        if let Some(copy) = self.local_copy() {
            return entry::of_node(request, None, [copy].into_iter(), site);
        }

        let store = Store::of(site.machine)?;
        let unsigned;
        let lock = match &package.lock {
            Some(lock) => lock,
            None => {
                // Its approval let the runner build whatever it needed.
                unsigned = self.unsigned_lock(approved_at, true)?;
                let against =
                    |blocks: Blocks<'_>| blocks.against_lock(&package.registry, &unsigned);
                if let Some(blocked) = self.blocks.and_then(against) {
                    return Err(blocked.to_string().into());
                }
                start.own_lock = Some(unsigned.clone());
                &unsigned
            }
        };
        let install = |tree: &Path| self.source()?.install(lock, tree);
        let os = site.machine.os;
        let (release, words) = if package.registry == "npm" {
            let node = entry::interpreter("node", request, site)?;
            // What an install script builds is for one version of Node.
            let built_for = if lock.runs_builds {
                text(&site.machine.real(&node))
            } else {
                String::new()
            };
            let release = store.provide(package, lock, &built_for, |_| true, install)?;
            store.fence_in(&release, &node)?;
            let tree = release.tree();
            let own = format!("node_modules/{}", package.name);
            let others = lock
                .packages
                .iter()
                .map(folder_of)
                .filter(|folder| folder.matches("node_modules/").count() == 1);
            let folders = [own]
                .into_iter()
                .chain(others)
                .map(|folder| tree.join(folder));
            (
                release,
                entry::of_node(request, Some(&tree), folders, site)?,
            )
        } else {
            let asked = request
                .values("-p --python")
                .last()
                .or(site.declared("UV_PYTHON"));
            let has_python = |tree: &Path| entry::has_its_python(request, tree, os);
            let release = store.provide(
                package,
                lock,
                asked.unwrap_or_default(),
                has_python,
                install,
            )?;
            // `python -m` would look in the working folder first.
            if request
                .command
                .as_ref()
                .is_some_and(|command| paths::tool_name(command) == "python")
            {
                start
                    .env
                    .entry("PYTHONSAFEPATH".into())
                    .or_insert("1".into());
            }
            let words = entry::of_python(request, &release.tree(), site)?;
            (release, words)
        };
        let path = start.env.remove("PATH");
        let first = entry::commands(request, &release.tree(), os);
        let path = env::join_paths(
            [first]
                .into_iter()
                .chain(path.iter().flat_map(env::split_paths)),
        );
        start.env.insert(
            "PATH".into(),
            text(path.map_err(|error| error.to_string())?.as_ref()),
        );
        start.release = Some(release);
        Ok(words)
    }

    /// Does what the runner's flags would have done to the server's folder and environment.
    fn follow_flags(&self, start: &mut Start) -> release::Result<()> {
        if let Some(options) = self.request.values("--node-options").last() {
            start.env.insert("NODE_OPTIONS".into(), options.into());
        }
        if let Some(folder) = self.request.values("--directory").last() {
            start.folder.push(folder);
        }
        for file in Vec::from_iter(self.request.values("--env-file"))
            .iter()
            .rev()
        {
            for (name, value) in env_file::read_as(&start.folder.join(file), EnvReader::Uv)? {
                start.env.entry(name).or_insert(value.expose());
            }
        }
        Ok(())
    }

    /// The source, with those of the project's registries that the approval shows.
    fn source(&self) -> release::Result<PackageSource<'_>> {
        let mut live = self.live.clone();
        crate::inspect(&mut live, self.site.machine, false)?;
        if let Some(own) = &mut live.package {
            own.overrides
                .retain(|line| self.package.overrides.contains(line));
        }
        Ok(PackageSource::of(&live, self.site.machine, LOCK_TIMEOUT)?
            .ok_or("the launch names no package")?)
    }

    /// The project's own copy of the package, if the runner would take that.
    fn local_copy(&self) -> Option<PathBuf> {
        let copy = self.package.local_copy()?;
        (self.request.spec.text == self.request.name).then(|| self.site.folder.join(copy))
    }

    /// The lock of an approval that has only a version, from the registry that it was reviewed with.
    fn unsigned_lock(&self, as_of: Option<Timestamp>, may_build: bool) -> release::Result<Lock> {
        let make = || {
            let mut source = self.source()?;
            if as_of.is_some() {
                source.hold_to(self.package)?;
            }
            Ok(source.lock(&self.package.version, Locking { as_of, may_build })?)
        };
        // What is served with no approval keeps one lock for a day.
        let date = as_of.or(self.blocks.map(|_| Timestamp::now()));
        let store = Store::of(self.site.machine)?;
        store.unsigned_lock(self.package, &self.request.extras(), date, make)
    }
}

/// Puts `entry` in the place of the runner's words in the launch `words`.
fn replace_runner(words: &mut Vec<String>, request: &Request, entry: Vec<String>, os: Os) {
    let (first, last) = (&request.program, &request.last);
    let shells = words
        .iter()
        .take(first.argument)
        .map(|word| paths::tool_name(word));
    let shell = shells
        .rev()
        .find(|name| listed(SHELLS, name) || listed("cmd pwsh powershell", name));
    let (Some(from), Some(to)) = (&first.within, &last.within) else {
        // `cmd /c` is there only to find `npx.cmd`, and would spoil the quotes around a path.
        let is_plain = !words
            .iter()
            .any(|word| word.contains(['%', '&', '|', '<', '>']));
        let is_needless = os == Os::Windows
            && is_plain
            && words
                .first()
                .is_some_and(|word| paths::tool_name(word) == "cmd");
        words.splice(
            if is_needless { 0 } else { first.argument }..=last.argument,
            entry,
        );
        return;
    };
    let quote = |word: &String| match shell.as_deref() {
        _ if package::is_made_of(word, "/._-+=:") => word.clone(),
        Some("cmd") => format!("\"{word}\""),
        Some("pwsh" | "powershell") => format!("'{}'", word.replace('\'', "''")),
        _ if package::is_made_of(word, "/._-+=:@") => word.clone(),
        _ => format!("'{}'", word.replace('\'', r"'\''")),
    };
    let call = if matches!(shell.as_deref(), Some("pwsh" | "powershell")) {
        "& "
    } else {
        ""
    };
    let line = format!(
        "{call}{}",
        Vec::from_iter(entry.iter().map(quote)).join(" ")
    );
    if let Some(script) = words
        .get_mut(first.argument)
        .filter(|script| script.get(from.start..to.end).is_some())
    {
        script.replace_range(from.start..to.end, &line);
    } else {
        // The runner must never be left in its place.
        words.clear();
    }
}
