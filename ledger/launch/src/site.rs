//! Where a server runs: its folder, its environment, and the programs that it finds there.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use consent_proof::text::visible;
use consent_verdict::subject::launch::{LiveLaunch, LiveValue};

use super::{LaunchError, Machine, Os, listed, paths, text};

/// What every server inherits: who and where the user is, and whom this machine trusts for TLS.
const BASE: &str = "HOME LOGNAME PATH SHELL TERM USER LANG LC_ALL LC_CTYPE TZ TMPDIR \
    DISPLAY WAYLAND_DISPLAY XAUTHORITY XDG_RUNTIME_DIR \
    SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE PIP_CERT";
const WINDOWS_BASE: &str = "APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATHEXT \
    PROCESSOR_ARCHITECTURE PROGRAMDATA PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP TMP USERNAME \
    USERPROFILE WINDIR";
/// Inherited too, unless they hold a password.
const PROXIES: &str = "HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy";

/// Where a launch runs.
pub struct Site<'a> {
    /// The machine.
    pub machine: &'a Machine,
    /// Its working directory.
    pub folder: PathBuf,
    /// The client's project, and that of the working directory, which is the one that a guard sees.
    projects: Vec<PathBuf>,
    declared: BTreeMap<String, Option<String>>,
}

impl<'a> Site<'a> {
    /// Where `live` runs on `machine`.
    pub fn new(live: &LiveLaunch, machine: &'a Machine) -> Self {
        let folder = live
            .cwd
            .as_ref()
            .map(LiveValue::expose)
            .or(live.folder.clone());
        let value = |value: &LiveValue| (!value.absent).then(|| value.expose());
        let folder = folder.map_or(machine.cwd.clone(), |folder| machine.cwd.join(folder));
        let own = live.cwd.as_ref().map(|_| machine.project_of(&folder));
        let projects = live.places.project.iter().map(PathBuf::from).chain(own);
        Self {
            machine,
            projects: projects
                .filter(|project| machine.may_be_project(project))
                .collect(),
            folder,
            declared: live
                .env
                .iter()
                .map(|(k, v)| (k.clone(), value(v)))
                .collect(),
        }
    }

    /// A declared variable's value.
    pub fn declared(&self, name: &str) -> Option<&str> {
        self.declared.get(name)?.as_deref()
    }

    /// Whether whoever can write to the project controls `path`.
    pub fn is_in_project(&self, path: &Path) -> bool {
        let holds = |path: &Path| {
            self.projects
                .iter()
                .any(|project| path.starts_with(project))
        };
        !self.projects.is_empty() && (holds(path) || holds(&self.machine.real(path)))
    }

    /// The base environment. Its `PATH` leaves out the project, where an interpreter could be
    /// planted for a script that looks one up.
    pub fn base(&self) -> BTreeMap<String, String> {
        let machine = self.machine;
        let windows = WINDOWS_BASE
            .split(' ')
            .filter(|_| machine.os == Os::Windows);
        let mut base: BTreeMap<String, String> =
            (BASE.split(' ').chain(windows).chain(PROXIES.split(' ')))
                .filter_map(|name| Some((name.to_owned(), machine.var(name)?.to_owned())))
                .filter(|(name, value)| !(listed(PROXIES, name) && value.contains('@')))
                .collect();
        if let Some(path) = base.get_mut("PATH") {
            let outside =
                env::split_paths(path).filter(|dir| dir.is_absolute() && !self.is_in_project(dir));
            *path = env::join_paths(outside)
                .unwrap_or_default()
                .to_string_lossy()
                .into();
        }
        // An empty PATH means the current folder.
        base.retain(|name, value| name != "PATH" || !value.is_empty());
        base
    }

    /// The base environment with the declared variables.
    pub(crate) fn environment(&self) -> BTreeMap<String, String> {
        let mut env = self.base();
        for (name, value) in &self.declared {
            match value {
                Some(value) => env.insert(name.clone(), value.clone()),
                None => env.remove(name),
            };
        }
        env
    }

    /// The file that `command` runs from `folder`, if there is one.
    pub fn find(&self, command: &str, folder: &Path) -> Result<Option<PathBuf>, LaunchError> {
        if !paths::is_bare(command) {
            return Ok(self.program_at(folder.join(command)));
        }
        let path = self.declared("PATH").or(self.machine.var("PATH"));
        let here = (self.machine.os == Os::Windows).then(PathBuf::new);
        for dir in here
            .into_iter()
            .chain(env::split_paths(path.unwrap_or("/usr/bin:/bin")))
        {
            let Some(found) = self.program_at(folder.join(&dir).join(command)) else {
                continue;
            };
            if dir.is_relative() && self.machine.may_be_project(folder)
                || self.is_in_project(&dir)
                || self.is_in_project(&found)
            {
                return Err(LaunchError::PathInProject {
                    command: visible(command).into(),
                    found: visible(&text(&found)).into(),
                });
            }
            return Ok(Some(found));
        }
        Ok(None)
    }

    /// The program `name`, from a folder of `PATH` that is not the project's, or else from beside
    /// the launch's `runner`.
    pub(crate) fn find_outside_project(&self, name: &str, runner: &str) -> Option<PathBuf> {
        let path = self.declared("PATH").or(self.machine.var("PATH"));
        let beside = Path::new(runner).parent().map(Path::to_path_buf);
        let folders = env::split_paths(path.unwrap_or("/usr/bin:/bin")).chain(beside);
        folders
            .filter(|folder| folder.is_absolute())
            .find_map(|folder| {
                let found = self.program_at(folder.join(name))?;
                (!self.is_in_project(&folder) && !self.is_in_project(&found)).then_some(found)
            })
    }

    /// `path`, with the ending that Windows would add, if that is a program.
    pub(crate) fn program_at(&self, path: PathBuf) -> Option<PathBuf> {
        let is_program = |path: &PathBuf| {
            path.metadata()
                .is_ok_and(|meta| consent_platform::is_program(&meta))
        };
        if self.machine.os != Os::Windows {
            return Some(path).filter(is_program);
        }
        let endings = self.machine.var("PATHEXT").unwrap_or(".COM;.EXE;.BAT;.CMD");
        let spelled = endings.split(';').chain([""]);
        spelled
            .map(|ending| PathBuf::from(text(&path) + ending))
            .find(is_program)
    }
}
