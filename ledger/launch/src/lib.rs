//! From a command line or a config entry to a [`LiveLaunch`], and from there to a process.
//!
//! Reading a launch looks at files and starts nothing. Only [`PackageSource`], [`Start`] and [`is_tracked`]
//! run programs.

mod cache;
mod code;
mod declared;
mod disk;
mod entry;
pub mod env_file;
mod follow;
mod git;
mod imports;
mod installed;
mod known;
mod machine;
mod own_code;
mod package;
mod paths;
pub mod process;
mod project;
mod release;
pub mod shell;
mod site;
mod start;
mod store;
mod tree;
mod variable_use;
pub mod variables;

use std::path::{Path, PathBuf};

use consent_proof::Format;
use consent_verdict::subject::launch::{LiveLaunch, LiveValue, Places, Unreadable, View};

pub use self::{
    cache::CachedSealer,
    git::{git_files, is_tracked},
    machine::{Machine, Os, Progress},
    own_code::{first_run, sources},
    package::named_packages,
    paths::text,
    project::{as_guarded, inspect},
    release::{Locking, PackageSource, Published, fetched},
    site::Site,
    start::{Pin, Start},
    store::Store,
};

/// Why a launch cannot be read, resolved or started. No variant holds a secret.
#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    /// There is nothing to run.
    #[error("the launch has no command; give one after `--`")]
    NoCommand,
    /// Blocks, revocations and quorums would not know the package.
    #[error(
        "an npm alias hides which package runs; write `PACKAGE@VERSION` in place of `ALIAS@npm:PACKAGE@VERSION`"
    )]
    Alias,
    /// `--env` was given something other than a variable.
    #[error("`--env` takes NAME or NAME=VALUE, and each name once")]
    Variable,
    /// A remote server's URL or headers cannot be used.
    #[error("{0}")]
    Remote(String),
    /// The program is not installed.
    #[error("`{0}` was not found; install it, or give its full path")]
    NotFound(String),
    /// Whoever can write to the project would choose the program.
    #[error(
        "PATH resolves `{command}` to {found}, inside the project; take that folder out of PATH, \
         or name the program by its path so that the approval covers it"
    )]
    PathInProject {
        /// The bare name.
        command: String,
        /// Where it leads.
        found: String,
    },
    /// A file that the approval must cover could not be hashed.
    #[error(transparent)]
    File(#[from] Unreadable),
    /// There is nowhere to install a package.
    #[error("there is no home folder for the store; set CONSENT_HOME")]
    NoStore,
    /// Its dependencies cannot be learnt without running code, and nobody has agreed to that.
    #[error(
        "{package} cannot be locked without building a package from source or from git, which runs its code"
    )]
    NeedsBuild {
        /// The package's name.
        package: String,
    },
    /// A package could not be looked up, locked or installed.
    #[error("could not get {package}: {cause}")]
    Release {
        /// The package's name.
        package: String,
        /// What went wrong.
        cause: String,
    },
}

/// A launch as typed: `[--env K[=V]]... [--cwd DIR] [--project DIR] -- COMMAND...`.
#[derive(Clone, Default)]
pub struct CommandLine {
    /// `K=V`, or `K` for a variable that is passed on from this process.
    pub env: Vec<String>,
    /// The working directory. `wrap` writes `.`, as the client has already changed to it.
    pub cwd: Option<PathBuf>,
    /// The project's root, where it cannot be told from the current folder.
    pub project: Option<PathBuf>,
    /// The program and its arguments.
    pub command: Vec<String>,
}

impl CommandLine {
    /// The launch that this would be on `machine`, with the files that it names hashed.
    pub fn live(&self, machine: &Machine, view: View) -> Result<LiveLaunch, LaunchError> {
        let (command, args) = self.command.split_first().ok_or(LaunchError::NoCommand)?;
        let mut live = LiveLaunch::stdio(command, args.iter().map(String::as_str));
        live.view = view;
        for variable in &self.env {
            let (name, value) = match variable.split_once('=') {
                Some((name, value)) => (name, value.into()),
                None => (&**variable, machine.inherited(variable)),
            };
            if name.is_empty() || live.env.insert(name.into(), value).is_some() {
                return Err(LaunchError::Variable);
            }
        }
        live.cwd = self.cwd.as_deref().map(|cwd| text(cwd).into());
        let project = machine
            .cwd
            .join(self.project.as_deref().unwrap_or(Path::new("")));
        live.places = machine.places(&project, self.project.is_some());
        complete(&mut live, machine, &machine.cwd, view == View::Guard)?;
        Ok(live)
    }
}

impl Machine {
    /// The places of a launch that belongs to `folder`, or merely starts there.
    pub fn places(&self, folder: &Path, in_project: bool) -> Places {
        Places {
            home: self.home.as_deref().map(text),
            project: Some(text(&self.project_of(folder))),
            in_project,
        }
    }

    /// The variable `name`, passed on from this process.
    pub fn inherited(&self, name: &str) -> LiveValue {
        LiveValue::inherited(name, self.var(name).map(Into::into))
    }
}

/// Adds what the disk says about a launch that starts in `folder`: its code, config files and
/// package. `guarded` says that a guard will start it, at the approved version.
pub fn complete(
    live: &mut LiveLaunch,
    machine: &Machine,
    folder: &Path,
    guarded: bool,
) -> Result<(), LaunchError> {
    live.folder = Some(text(folder));
    let declared =
        (live.cwd.as_ref()).filter(|cwd| cwd.pieces.iter().all(|p| p.missing().is_none()));
    if let Some(cwd) = declared.map(LiveValue::expose) {
        live.places.in_project |= !paths::is_absolute(&cwd);
        if Path::new(&cwd).is_absolute() || !paths::is_absolute(&cwd) {
            live.cwd = Some(text(&machine.real(&folder.join(cwd))).into());
        }
    }
    live.format = machine.format;
    if live.format == Format::Two {
        live.add_yes_flag();
    }
    // A launch of the project's own may well mean the project's environment.
    let may_mean_project = |live: &LiveLaunch| {
        let site = Site::new(live, machine);
        let mut paths = live.args.iter().map(|arg| site.folder.join(arg.expose()));
        live.places.in_project || paths.any(|path| path.is_file() && site.is_in_project(&path))
    };
    live.is_guarded = guarded || machine.presumes_guards && !may_mean_project(live);
    own_code::bind(live, machine)?;
    if let Some(package) = &mut live.package {
        package.held = guarded;
        if !guarded {
            inspect(live, machine, true)?;
        }
    }
    Ok(())
}

/// Whether `word` is in the space-separated `list`.
pub fn listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}
