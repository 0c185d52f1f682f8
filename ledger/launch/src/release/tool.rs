//! Running the user's own npm, uv or container engine, which runs no package's code unless asked.

use std::{
    collections::BTreeMap,
    env,
    ffi::OsStr,
    fs::File,
    io::{self, Read as _, Seek as _},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use consent_proof::text::clip;
use consent_verdict::subject::launch::decides_code;

use crate::{Site, process::Process, text};

const MAX_OUTPUT: u64 = 64 << 20;

/// How the variables begin that are a package manager's settings.
const SETTINGS: [&str; 8] = [
    "NPM_CONFIG_",
    "UV_",
    "PIP_",
    "PNPM_",
    "YARN_",
    "BUN_",
    "DOCKER_",
    "CONTAINER_",
];

/// One of the user's programs, with the environment that it gets.
#[derive(Clone)]
pub(super) struct Tool {
    name: String,
    program: PathBuf,
    pub env: BTreeMap<String, String>,
    pub timeout: Duration,
}

/// What a tool wrote.
pub(super) struct Output {
    pub stdout: String,
    pub stderr: String,
}

/// Whether the variable `name` is a package manager's setting.
pub(super) fn is_setting(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    SETTINGS.iter().any(|start| name.starts_with(start))
}

impl Tool {
    /// The program `name`, from outside the project. It gets the `variables` that the plain runner
    /// would, as settings files may refer to any, but for those that would load code into it.
    pub fn find(
        name: &str,
        runner: &str,
        site: &Site<'_>,
        variables: &BTreeMap<String, String>,
        timeout: Duration,
    ) -> Result<Self, String> {
        let program = site.find_outside_project(name, runner).ok_or_else(|| {
            format!("`{name}` is needed, and was not found; install it, or add its folder to PATH")
        })?;
        let mut env = site.base();
        let passed = variables
            .iter()
            .filter(|(name, _)| is_setting(name) || !decides_code(name));
        env.extend(passed.map(|(name, value)| (name.clone(), value.clone())));
        // npm is a script, and looks for the `node` that was installed with it.
        let path = env.remove("PATH").unwrap_or_default();
        let folders = env::split_paths(&path).filter(|folder| folder.is_absolute());
        let folders = folders.chain(program.parent().map(Into::into));
        let path = env::join_paths(folders).map_err(|error| error.to_string())?;
        env.insert("PATH".into(), text(path.as_ref()));
        Ok(Self {
            name: name.into(),
            program,
            env,
            timeout,
        })
    }

    /// This tool with no more than a server would be given, for a step that runs a package's code.
    pub fn without_credentials(&self, site: &Site<'_>) -> Self {
        let mut env = site.base();
        env.extend(
            self.env
                .get_key_value("PATH")
                .map(|(k, v)| (k.clone(), v.clone())),
        );
        Self {
            env,
            ..self.clone()
        }
    }

    /// Runs it in `folder`. The error is all that it complained of.
    pub fn run<A: AsRef<OsStr>>(
        &self,
        folder: &Path,
        args: impl IntoIterator<Item = A>,
    ) -> Result<Output, String> {
        let name = &self.name;
        let mut command = Command::new(&self.program);
        command
            .args(args)
            .current_dir(folder)
            .env_clear()
            .envs(&self.env);
        // Files stand in for pipes, so that nothing has to be drained.
        let finish = |mut command: Command| {
            let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
            command
                .stdin(Stdio::null())
                .stdout(stdout.try_clone()?)
                .stderr(stderr.try_clone()?);
            // In a tree it dies with us, and cannot go on writing to an install that was given up.
            let status = Process::spawn(&mut command)?.wait(self.timeout);
            io::Result::Ok((status, read_back(stdout)?, read_back(stderr)?))
        };
        let (status, stdout, stderr) =
            finish(command).map_err(|error| format!("`{name}` could not be run: {error}"))?;
        match status {
            Some(status) if status.success() => Ok(Output { stdout, stderr }),
            Some(_) => Err(format!("`{name}` failed: {}", complaint(&stderr))),
            None => Err(format!(
                "`{name}` did not finish in {} s; check that the registry can be reached, or try a longer --timeout",
                self.timeout.as_secs()
            )),
        }
    }
}

fn read_back(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_OUTPUT).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// A tool's error on one line, from where it begins to say what went wrong.
fn complaint(stderr: &str) -> String {
    let is_error = |line: &&str| {
        ["error", "npm error", "npm ERR!", "×"]
            .iter()
            .any(|mark| line.trim_start().starts_with(mark))
    };
    let start = stderr.lines().position(|line| is_error(&line)).unwrap_or(0);
    let lines = stderr.lines().skip(start);
    let lines = lines.map(|line| line.trim().trim_start_matches("npm error").trim());
    let lines = lines.filter(|line| {
        !line.is_empty() && !line.contains("log of this run") && !line.contains("Log files")
    });
    clip(&Vec::from_iter(lines).join(" "), 900).into()
}
