//! Asking a package manager which version a floating request would run now.

use std::{
    io::{Read as _, Seek as _, Write as _},
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::{Duration, Instant},
};

use consent_proof::text::visible;
use consent_verdict::subject::launch::LiveLaunch;
use serde_json::Value;

use super::{
    LaunchError, Machine, overrides,
    package::{self, LOCAL_IMAGE, Request, Runner},
    paths, shell,
    start::Site,
};

/// The declared variables that choose a registry or log in to it. No other reaches the look-up.
const SOURCE_VARIABLES: [&str; 10] = [
    "NPM_CONFIG_REGISTRY",
    "NPM_CONFIG_@",
    "UV_INDEX",
    "UV_DEFAULT_INDEX",
    "UV_EXTRA_INDEX",
    "UV_FIND_LINKS",
    "PIP_INDEX",
    "PIP_EXTRA_INDEX",
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
];

/// Fills in the version of a floating package, and does nothing for any other launch.
///
/// This runs the package manager and no code of the package, but it does contact the registry that
/// the launch names. So call it only for a launch that is otherwise approved, or is being reviewed.
pub fn resolve(
    live: &mut LiveLaunch,
    machine: &Machine,
    timeout: Duration,
) -> Result<(), LaunchError> {
    let is_floating = live
        .package
        .as_ref()
        .is_some_and(|package| package.version.is_none());
    let Some(request) = package::first(&shell::words_of(live)).filter(|_| is_floating) else {
        return Ok(());
    };
    let lookup = Lookup {
        site: Site::new(live, machine),
        deadline: Instant::now() + timeout,
        request: &request,
        live,
    };
    let version = lookup.version().and_then(|version| {
        let version = version.filter(|version| package::is_version(version));
        version.ok_or("the answer names no version; write an exact one in the launch".into())
    });
    let version = version.map_err(|cause| LaunchError::Resolve {
        package: request.name.clone(),
        cause: visible(&live.scrubber([]).text(&cause)).into(),
    })?;
    if let Some(package) = &mut live.package {
        package.version = Some(version);
    }
    Ok(())
}

struct Lookup<'a> {
    live: &'a LiveLaunch,
    request: &'a Request,
    site: Site<'a>,
    deadline: Instant,
}

impl Lookup<'_> {
    fn version(&self) -> Result<Option<String>, String> {
        let Request {
            spec,
            source_flags,
            runner,
            ..
        } = self.request;
        let flags: Vec<&str> = source_flags.iter().map(String::as_str).collect();
        let requirement = spec.text.trim_end_matches("@latest");
        // Python's runners ignore a project's settings, so the look-up must not find them either.
        let elsewhere = tempfile::tempdir().map_err(|error| error.to_string())?;
        match runner {
            Runner::Engine => self.image(&flags),
            Runner::Uvx => {
                let args = [
                    "pip",
                    "compile",
                    "-",
                    "--no-deps",
                    "--no-build",
                    "--no-header",
                    "--no-annotate",
                    "--quiet",
                ];
                let newest = |requirements: &str| {
                    let answer = self.run(
                        "uv",
                        &[&args, &*flags].concat(),
                        elsewhere.path(),
                        requirements,
                    )?;
                    let version = answer
                        .split_once("==")
                        .and_then(|(_, rest)| rest.split_whitespace().next());
                    Ok(version.map(Into::into))
                };
                match self.installed_tool(elsewhere.path())? {
                    Some(version) if !requirement.contains(['<', '>', '=']) => Ok(Some(version)),
                    // It runs only if it is in the range.
                    Some(version) => {
                        newest(&format!("{requirement}\n{}=={version}", self.request.name))
                            .or_else(|_| newest(requirement))
                    }
                    None => newest(requirement),
                }
            }
            Runner::Pipx => {
                let args = [
                    "-m",
                    "pip",
                    "install",
                    "--dry-run",
                    "--no-deps",
                    "--ignore-installed",
                    "--break-system-packages",
                    "--only-binary=:all:",
                    "--quiet",
                    "--report=-",
                    requirement,
                ];
                let answer =
                    json(&self.run("python3", &[&args, &*flags].concat(), elsewhere.path(), "")?);
                Ok(answer
                    .pointer("/install/0/metadata/version")
                    .and_then(Value::as_str)
                    .map(Into::into))
            }
            Runner::Npx | Runner::Bunx | Runner::Pnpm | Runner::Yarn => {
                let args = [
                    "view",
                    &spec.text,
                    "version",
                    "--json",
                    "--prefer-online",
                    "--no-update-notifier",
                ];
                let answer =
                    json(&self.run("npm", &[&args, &*flags].concat(), &self.site.folder, "")?);
                let offered = answer
                    .as_array()
                    .map_or(std::slice::from_ref(&answer), Vec::as_slice);
                let numbers = |version: &&str| -> Vec<u64> {
                    version.split('.').map_while(|n| n.parse().ok()).collect()
                };
                Ok(offered
                    .iter()
                    .filter_map(Value::as_str)
                    .max_by_key(numbers)
                    .map(Into::into))
            }
        }
    }

    /// An engine runs the image that it has under a tag, and pulls only if it has none.
    fn image(&self, flags: &[&str]) -> Result<Option<String>, String> {
        let Request {
            spec,
            name,
            program,
            pulls,
            ..
        } = self.request;
        let engine = |args: &[&str]| {
            self.run(
                &paths::tool_name(program),
                &[flags, args, &[&spec.text]].concat(),
                &self.site.folder,
                "",
            )
        };
        let inspect = || engine(&["image", "inspect"]);
        let present = if *pulls { None } else { inspect().ok() };
        let answer = json(
            &present.map_or_else(|| engine(&["pull", "--quiet"]).and_then(|_| inspect()), Ok)?,
        );
        let known = answer
            .pointer("/0/RepoDigests")
            .and_then(Value::as_array)
            .into_iter()
            .flatten();
        let digest = known
            .filter_map(|known| known.as_str()?.split_once('@'))
            .find(|(repository, _)| repository.ends_with(name) || name.ends_with(repository));
        let id = || {
            Some(format!(
                "{LOCAL_IMAGE}{}",
                answer.pointer("/0/Id")?.as_str()?
            ))
        };
        Ok(digest.map(|(_, digest)| digest.into()).or_else(id))
    }

    /// The user's own copy of `tool`, else the one beside the launch's runner; never the project's.
    fn find(&self, tool: &str) -> Option<PathBuf> {
        let machine = self.site.machine;
        let undeclared = LiveLaunch {
            places: self.live.places.clone(),
            ..LiveLaunch::default()
        };
        let on_path = Site::new(&undeclared, machine)
            .find(tool, &self.site.folder)
            .ok()?;
        on_path.or_else(|| {
            let runner = self
                .site
                .find(&self.request.program, &self.site.folder)
                .ok()??;
            let beside = self
                .site
                .find(
                    &super::text(&runner.with_file_name(tool)),
                    &self.site.folder,
                )
                .ok()?;
            beside.filter(|beside| !self.site.is_in_project(beside))
        })
    }

    /// The version that `uv tool install` left, if uvx would prefer it to the registry's.
    fn installed_tool(&self, folder: &Path) -> Result<Option<String>, String> {
        if !self.request.reuses {
            return Ok(None);
        }
        let tools = self.run("uv", &["tool", "list"], folder, "")?;
        let start = format!("{} v", self.request.name);
        Ok(tools
            .lines()
            .find_map(|line| Some(line.strip_prefix(&start)?.split(' ').next()?.into())))
    }

    fn run(&self, tool: &str, args: &[&str], folder: &Path, input: &str) -> Result<String, String> {
        let missing = || {
            format!(
                "`{tool}` is needed to ask, and was not found; install it, or write an exact version"
            )
        };
        let mut command = Command::new(self.find(tool).ok_or_else(missing)?);
        let registry = overrides::registry(self.request, &self.site);
        let chooses_source = |name: &&String| {
            SOURCE_VARIABLES
                .iter()
                .any(|start| name.to_ascii_uppercase().starts_with(start))
        };
        let declared = self
            .live
            .env
            .keys()
            .filter(chooses_source)
            .filter_map(|name| Some((name, self.site.declared(name)?)));
        command
            .args(args)
            .current_dir(folder)
            .env_clear()
            .envs(self.site.base())
            .envs(registry.map(|url| ("npm_config_registry", url)))
            .envs(declared);
        match output(command, input, self.deadline) {
            Ok(Some((true, answer, _))) => Ok(answer),
            Ok(Some((false, _, complaint))) => {
                let lines: Vec<&str> = complaint
                    .lines()
                    .map(str::trim)
                    .filter(|line| !line.is_empty())
                    .take(3)
                    .collect();
                Err(format!(
                    "`{tool}` failed: {}",
                    consent_verdict::subject::launch::redact(&lines.join(" "))
                ))
            }
            Ok(None) => Err(format!(
                "`{tool}` did not answer in time; try a longer --timeout"
            )),
            Err(error) => Err(format!("`{tool}` could not be run: {error}")),
        }
    }
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}

/// Whether `command` succeeded, and the start of what it wrote; `None` if the deadline passed.
/// Files stand in for pipes, so that nothing has to be drained.
fn output(
    mut command: Command,
    input: &str,
    deadline: Instant,
) -> std::io::Result<Option<(bool, String, String)>> {
    let [mut stdin, stdout, stderr] = [
        tempfile::tempfile()?,
        tempfile::tempfile()?,
        tempfile::tempfile()?,
    ];
    stdin.write_all(input.as_bytes())?;
    stdin.rewind()?;
    let mut child = command
        .stdin(stdin)
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?)
        .spawn()?;
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if Instant::now() < deadline => thread::sleep(Duration::from_millis(5)),
            None => return child.kill().and_then(|()| child.wait()).map(|_| None),
        }
    };
    let read = |mut file: std::fs::File| -> std::io::Result<String> {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.take(16 << 20).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into())
    };
    Ok(Some((status.success(), read(stdout)?, read(stderr)?)))
}
