//! What a command is about: a launch, a config's entries, or a server in a snapshot file.

mod configs;
mod roots;

use std::{
    fs::File,
    io::Read as _,
    path::{Path, PathBuf},
    time::Duration,
};

use consent_launch::{CachedSealer, CommandLine, Machine};
use consent_ledger::{Home, Ledger};
use consent_mcp::{
    remote::RemoteLine,
    snapshot::{self, Snapshot},
};
use consent_proof::{ServerName, text::visible};
use consent_verdict::{
    subject::launch::{LiveLaunch, NEVER_APPROVED, Scrubber, View},
    verdict::Delivery,
};

pub use self::configs::{Gathered, Origin, is_named, name_of};
use crate::{
    duration,
    exit::{Failure, Result},
    prompt, release,
    remote::{self, RemoteArgs},
    slots,
};

pub const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Target")]
pub struct TargetArgs {
    /// The server's name. Alone, it is its entry in the configs that apply here; with none, all are
    pub name: Option<ServerName>,
    /// A saved `tools/list` result, a map of several, or the output of `capture`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["command", "env", "cwd", "url"])]
    snapshot: Option<PathBuf>,
    /// A client's config file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["snapshot", "command", "env", "cwd", "url"])]
    config: Option<PathBuf>,
    /// Leave out the configs in this subfolder, such as test fixtures, in which no client is started
    #[arg(long, value_name = "DIR", conflicts_with_all = ["config", "snapshot", "command", "url"])]
    exclude: Vec<PathBuf>,
    /// Bind this folder or file as the server's code, in place of its script's nearest package
    #[arg(
        long,
        value_name = "PATH",
        requires = "name",
        conflicts_with = "snapshot"
    )]
    root: Vec<PathBuf>,
    /// A variable for the server: K=V, or K to pass it on from here
    #[arg(long, value_name = "K[=V]", requires = "command")]
    env: Vec<String>,
    /// The server's working directory
    #[arg(long, value_name = "DIR", requires = "command")]
    cwd: Option<PathBuf>,
    #[command(flatten)]
    remote: RemoteArgs,
    /// How long the server may take to show its lists
    #[arg(long, value_parser = duration::parse, default_value = "120s", value_name = "TIME")]
    timeout: Duration,
    /// The server's command and arguments
    #[arg(last = true, conflicts_with = "url")]
    command: Vec<String>,
    /// With no target, take only the project's own configs.
    #[arg(skip)]
    pub project_only: bool,
    /// With no target, also take other projects' entries that a guard would block without a review.
    #[arg(skip)]
    pub guarded_elsewhere: bool,
    #[arg(skip)]
    reach: Reach,
}

/// Which configs are taken when no file is named.
#[derive(Clone, Copy, Default, PartialEq)]
enum Reach {
    /// Those that a client would read in the current folder.
    Here,
    /// Those that the clients with these ids would.
    HereAs(&'static [&'static str]),
    /// In a repository, also those of the folders below.
    #[default]
    Repository,
}

/// This machine, as reading and starting launches needs it.
pub struct Local {
    pub machine: Machine,
    pub sealer: CachedSealer,
}

impl Local {
    pub fn new() -> Result<Self> {
        let home = Home::from_env().ok();
        let sealer = CachedSealer::new(home.as_ref());
        let mut machine = Machine::current(home.map(|home| home.cache))?;
        // `digest` must record a launch as `approve` would, and asks the ledger nothing.
        if let Ok(Some(held)) = Ledger::from_env().and_then(|ledger| Ok(ledger.trust()?.held)) {
            machine.format = held.authority().format();
        }
        machine.progress = release::show;
        Ok(Self { sealer, machine })
    }

    /// For a command that prepares launches for their guards.
    pub fn for_guards() -> Result<Self> {
        let mut local = Self::new()?;
        local.machine.presumes_guards = true;
        Ok(local)
    }

    /// For a command that will submit what it records, in the format that `ledger` is in now.
    pub fn for_ledger(ledger: &Ledger) -> Result<Self> {
        let mut local = Self::for_guards()?;
        local.machine.format = ledger.format()?;
        Ok(local)
    }
}

/// One server to act on.
pub struct Target {
    /// What the user or the config calls it.
    pub label: ServerName,
    pub source: Input,
    pub timeout: Duration,
    /// The config or snapshot that it is in.
    pub file: Option<PathBuf>,
    /// Its entry, if it comes from a config.
    pub entry: Option<Origin>,
    /// The arguments that name it again, after its label. They may hold secrets.
    words: Vec<String>,
}

pub enum Input {
    Launch(Box<LiveLaunch>),
    Snapshot(Snapshot),
}

impl TargetArgs {
    /// Every entry of `config`, or of all the configs that apply here.
    pub fn of_file(config: Option<PathBuf>) -> Self {
        Self {
            config,
            timeout: TIMEOUT,
            reach: Reach::Here,
            ..Self::default()
        }
    }

    /// Every entry that the client which `command` starts would load here.
    pub fn of_client(command: &[String]) -> Self {
        Self {
            reach: consent_configs::started_by(command).map_or(Reach::Here, Reach::HereAs),
            ..Self::of_file(None)
        }
    }

    /// The server `name` that `line` starts, or if that is empty, its entry in a config.
    pub fn of_line(name: ServerName, line: CommandLine) -> Self {
        Self {
            name: Some(name),
            env: line.env,
            cwd: line.cwd,
            command: line.command,
            ..Self::of_file(None)
        }
    }

    /// The name, if it stands alone and no config here has it.
    pub fn unconfigured(&self, local: &Local) -> Option<&ServerName> {
        let is_bare = self.snapshot.is_none()
            && self.config.is_none()
            && self.command.is_empty()
            && self.root.is_empty();
        self.name.as_ref().filter(|name| {
            is_bare
                && !local
                    .inventory(None)
                    .entries
                    .iter()
                    .any(|entry| configs::is_named(entry, name))
        })
    }

    /// The servers that the arguments name, all of which must be readable. Nothing is started.
    pub fn resolve(self, local: &Local) -> Result<Vec<Target>> {
        let gathered = self.gather(local)?;
        gathered.require_some()?;
        let Gathered { targets, faults } = gathered;
        if faults.is_empty() {
            return Ok(targets);
        }
        let lines = faults
            .iter()
            .map(|(name, problem)| format!("could not read {name}: {problem}"));
        Err(Failure::incomplete(Vec::from_iter(lines).join("\n")))
    }

    /// [`TargetArgs::resolve`], for a command that goes on past an entry which cannot be read.
    pub fn gather(self, local: &Local) -> Result<Gathered> {
        let whole = |targets| Gathered {
            targets,
            faults: Vec::new(),
        };
        let mut gathered = match (&self.snapshot, &self.name) {
            (Some(file), _) => whole(self.of_snapshot(file)?),
            (None, Some(name)) if self.remote.line().is_some() => whole(self.of_url(name, local)?),
            _ if self.command.is_empty() => self.of_configs(local)?,
            (None, Some(name)) => whole(vec![self.of_command(name, local)?]),
            (None, None) => return Err(Failure::usage("give the server's NAME before `--`")),
        };
        for target in &mut gathered.targets {
            if let Input::Launch(live) = &mut target.source {
                if target.entry.is_none() {
                    slots::measure(live, &local.machine);
                }
                roots::choose(live, &self.root, local)?;
            }
        }
        Ok(gathered)
    }

    fn of_command(&self, name: &ServerName, local: &Local) -> Result<Target> {
        let [env, command] =
            [&self.env, &self.command].map(|words| words.iter().map(|w| with_secrets(w)));
        let (env, command) = (
            env.collect::<Result<Vec<_>>>()?,
            command.collect::<Result<Vec<_>>>()?,
        );
        let mut words: Vec<_> = env
            .iter()
            .flat_map(|variable| ["--env".into(), variable.clone()])
            .collect();
        words.extend(
            self.cwd
                .iter()
                .flat_map(|cwd| ["--cwd".into(), cwd.display().to_string()]),
        );
        words.extend(["--".into()].into_iter().chain(command.iter().cloned()));
        let line = CommandLine {
            env,
            cwd: self.cwd.clone(),
            project: None,
            command,
        };
        let source = Input::Launch(line.live(&local.machine, View::Config)?.into());
        Ok(Target {
            label: name.clone(),
            source,
            file: None,
            entry: None,
            timeout: self.timeout,
            words,
        })
    }

    fn of_url(&self, name: &ServerName, local: &Local) -> Result<Vec<Target>> {
        let target = |mut line: RemoteLine| {
            for word in line.headers.iter_mut().chain([&mut line.url]) {
                *word = with_secrets(word)?;
            }
            Ok(Target {
                label: name.clone(),
                source: Input::Launch(line.live(&local.machine, View::Config)?.into()),
                file: None,
                entry: None,
                timeout: self.timeout,
                words: remote::words(&line),
            })
        };
        self.remote.line().into_iter().map(target).collect()
    }

    fn of_snapshot(&self, file: &Path) -> Result<Vec<Target>> {
        let mut servers = read_snapshot(file)?;
        if let Some(name) = &self.name
            && servers.iter().any(|server| server.name.is_some())
        {
            let names: Vec<_> = servers
                .iter()
                .filter_map(|server| server.name.clone())
                .collect();
            servers.retain(|server| server.name.as_deref() == Some(name.as_str()));
            if servers.is_empty() {
                let names = visible(&names.join(", ")).into_owned();
                return Err(Failure::usage(format!(
                    "{} has no server {name}; it has {names}",
                    file.display()
                )));
            }
        }
        let target = |snapshot: Snapshot| {
            let label = match (&self.name, &snapshot.name) {
                (Some(name), _) => name.clone(),
                (None, Some(key)) => key.parse().map_err(Failure::file(file))?,
                (None, None) => {
                    return Err(Failure::usage("give the server's NAME before --snapshot"));
                }
            };
            let words = vec!["--snapshot".into(), file.display().to_string()];
            Ok(Target {
                label,
                source: Input::Snapshot(snapshot),
                file: Some(file.into()),
                entry: None,
                timeout: self.timeout,
                words,
            })
        };
        servers.into_iter().map(target).collect()
    }
}

pub fn read_snapshot(file: &Path) -> Result<Vec<Snapshot>> {
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|input| {
        input
            .take(snapshot::MAX_BYTES as u64 + 1)
            .read_to_end(&mut bytes)
    });
    read.map_err(Failure::file(file))?;
    snapshot::read(&bytes).map_err(Failure::file(file))
}

/// Asks for each secret that was left out of a command which we printed.
fn with_secrets(word: &str) -> Result<String> {
    let mut pieces = word.split(Scrubber::MARK);
    let mut whole = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        whole += &(prompt::secret(&format!("the secret in `{word}`"))? + piece);
    }
    Ok(whole)
}

impl Target {
    /// A launch that a guard was given.
    pub fn of_launch(label: ServerName, live: LiveLaunch) -> Self {
        Self {
            label,
            source: Input::Launch(live.into()),
            timeout: TIMEOUT,
            file: None,
            entry: None,
            words: Vec::new(),
        }
    }

    /// The guard that its config starts it with.
    pub fn guard(&self) -> Option<&consent_configs::Guard> {
        self.entry.as_ref()?.guard.as_ref()
    }

    /// What stands between its server and its client.
    pub fn delivery(&self) -> Delivery {
        match &self.entry {
            None => Delivery::Unknown,
            Some(Origin { guard: None, .. }) => Delivery::Unguarded,
            Some(_) => Delivery::Guarded,
        }
    }

    /// Why its package cannot be approved as it stands, unless a guard starts it. `fields` are
    /// those in which it differs from its nearest approval.
    pub fn needs_a_guard(&self, fields: &[String]) -> Option<String> {
        let Input::Launch(live) = &self.source else {
            return None;
        };
        let package = live.package.as_ref()?;
        let mut lines = package.overrides.iter();
        match (fields, lines.find(|line| line.starts_with(NEVER_APPROVED))) {
            ([only], Some(line)) if only == "package.overrides" => Some(format!(
                "it has no guard, so its runner would use {line}; remove that, or wrap it"
            )),
            ([only], _) if only == "package.version" && package.floats() => Some(
                "its version floats and it has no guard, so nothing holds it to the approved \
                 release; write that exact version in the entry, or wrap it"
                    .into(),
            ),
            _ => None,
        }
    }

    /// The arguments that name this target again, with a mark where each of `secrets` stood.
    pub fn words(&self, secrets: &Scrubber) -> impl Iterator<Item = String> {
        self.words
            .iter()
            .map(|word| secrets.text(word).into_owned())
    }
}
