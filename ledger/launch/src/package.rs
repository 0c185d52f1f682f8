//! Which package a runner such as `npx`, `uvx` or `docker run` is asked for.

use consent_verdict::subject::launch::{LiveLaunch, redact};

use super::{
    listed, paths,
    shell::{self, Arguments, Word},
};

const NPM_VALUES: &str = "-p --package -c --call --registry --cache --userconfig --node-options \
    --prefix -w --workspace --loglevel --before --allow-build --reporter";
pub(super) const UV_VALUES: &str = "--from --with -w --with-editable --with-requirements -p \
    --python --index --default-index -i --index-url --extra-index-url -f --find-links \
    --index-strategy --keyring-provider --resolution --prerelease --exclude-newer --link-mode \
    --cache-dir --config-file --directory --project --env-file -c --constraints --overrides \
    --refresh-package --reinstall-package -P --upgrade-package --python-preference --color \
    --allow-insecure-host -C --config-setting --python-platform --extra --group --package";
const PIPX_VALUES: &str = "--spec --python -i --index-url --pip-args --with --backend";
const ENGINE_VALUES: &str = "-H --host -c --context --config -l --log-level --connection --url";
const ENGINE_SWITCHES: &str = "--rm --init --interactive --tty --detach --privileged --read-only \
    --quiet --no-healthcheck --oom-kill-disable --publish-all --sig-proxy --replace --rmi \
    --use-api-socket --disable-content-trust --tls-verify --no-hosts --env-host";
/// The flags that choose where a package is looked up, which a look-up must be given too.
const SOURCE_FLAGS: &str = "--registry --userconfig --before --index --default-index --index-url \
    --extra-index-url --find-links --index-strategy --prerelease --exclude-newer --python";

/// Marks the version of an image that no registry has.
pub(super) const LOCAL_IMAGE: &str = "local:";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Runner {
    Npx,
    Bunx,
    Pnpm,
    Yarn,
    Uvx,
    Pipx,
    Engine,
}

/// A runner's request for one package from a registry.
pub(super) struct Request {
    pub runner: Runner,
    /// The runner as the launch names it.
    pub program: String,
    pub name: String,
    /// The exact version, if the request has one.
    pub version: Option<String>,
    pub spec: Word,
    /// The flags that a look-up needs.
    pub source_flags: Vec<String>,
    /// Other packages that it installs at no exact version.
    pub extras: Vec<String>,
    /// The folder that npm takes as the project, if not the one that it runs in.
    pub prefix: Option<String>,
    /// The engine pulls the tag on every start.
    pub pulls: bool,
    /// Nothing in it keeps uvx from using a copy that `uv tool install` made.
    pub reuses: bool,
}

/// The package that the launch `words` runs.
pub(super) fn first(words: &[String]) -> Option<Request> {
    shell::commands(words)
        .iter()
        .find_map(|command| read(command)?.ok())
}

/// What `command` asks a runner for: a registry's package, or else some URL or path.
pub(super) fn read(command: &[Word]) -> Option<Result<Request, String>> {
    let (program, args) = command.split_first()?;
    let tool = paths::tool_name(&program.text);
    let takes_value = match &*tool {
        "npx" | "npm" | "bunx" | "bun" | "pnpx" | "pnpm" | "yarn" => NPM_VALUES,
        "uvx" | "uv" => UV_VALUES,
        "pipx" => PIPX_VALUES,
        "docker" | "podman" | "nerdctl" => ENGINE_VALUES,
        _ => return None,
    };
    let mut given = Arguments::read(args, |flag| listed(takes_value, flag));
    let verbs: Vec<&str> = given.rest.iter().take(2).map(|word| &*word.text).collect();
    let (runner, verb_count) = match (&*tool, verbs.as_slice()) {
        ("npx", _) => (Runner::Npx, 0),
        ("npm", ["exec" | "x", ..]) => (Runner::Npx, 1),
        ("bunx", _) => (Runner::Bunx, 0),
        ("bun", ["x", ..]) => (Runner::Bunx, 1),
        ("pnpx", _) => (Runner::Pnpm, 0),
        ("pnpm", ["dlx", ..]) => (Runner::Pnpm, 1),
        ("yarn", ["dlx", ..]) => (Runner::Yarn, 1),
        ("uvx", _) => (Runner::Uvx, 0),
        ("uv", ["tool", "run"]) => (Runner::Uvx, 2),
        ("pipx", ["run", ..]) => (Runner::Pipx, 1),
        ("docker" | "podman" | "nerdctl", ["run", ..]) => (Runner::Engine, 1),
        ("docker" | "podman" | "nerdctl", ["container", "run"]) => (Runner::Engine, 2),
        _ => return None,
    };
    let forwarded = if runner == Runner::Engine {
        ENGINE_VALUES
    } else {
        SOURCE_FLAGS
    };
    let mut source_flags = flags_in(&given, forwarded);
    if verb_count > 0 {
        let later = Arguments::read(given.rest.get(verb_count..)?, |flag| match runner {
            Runner::Engine => engine_takes_value(flag),
            _ => listed(takes_value, flag),
        });
        if runner != Runner::Engine {
            source_flags.extend(flags_in(&later, forwarded));
        }
        given.flags.extend(later.flags);
        given.rest = later.rest;
    }
    let (chosen, added) = match runner {
        Runner::Engine => ("", ""),
        Runner::Uvx | Runner::Pipx => (
            "--from --spec",
            "--with -w --with-editable --with-requirements",
        ),
        _ => ("-p --package", ""),
    };
    let mut specs = given.values(chosen);
    let spec = specs.next().or(given.rest.first())?;
    let Some((name, version)) = runner.parse(&spec.text) else {
        return Some(Err(spec.text.clone()));
    };
    let extras = (specs.chain(given.values(added))).filter(|extra| {
        runner
            .parse(&extra.text)
            .is_none_or(|(_, version)| version.is_none())
    });
    Some(Ok(Request {
        runner,
        program: program.text.clone(),
        name,
        version,
        source_flags,
        extras: extras.map(|extra| redact(&extra.text)).collect(),
        prefix: given
            .values("--prefix")
            .last()
            .map(|folder| folder.text.clone()),
        pulls: given.values("--pull").any(|policy| policy.text == "always"),
        reuses: !spec.text.ends_with("@latest")
            && given.flags.iter().all(|(flag, _)| {
                listed(
                    "--from -q --quiet -v --verbose --offline --no-progress",
                    flag,
                )
            }),
        spec: spec.clone(),
    }))
}

fn flags_in(given: &Arguments<'_>, names: &str) -> Vec<String> {
    let named = given.flags.iter().filter(|(flag, _)| listed(names, flag));
    (named.filter_map(|(flag, value)| Some([(*flag).into(), value.as_ref()?.text.clone()])))
        .flatten()
        .collect()
}

fn engine_takes_value(flag: &str) -> bool {
    match flag
        .strip_prefix('-')
        .filter(|letters| !letters.starts_with('-'))
    {
        Some(letters) => letters.trim_start_matches(['i', 't', 'd', 'q', 'P']).len() == 1,
        None => !listed(ENGINE_SWITCHES, flag),
    }
}

fn is_made_of(text: &str, marks: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

/// Whether `version` can be put into a command as it is.
pub(super) fn is_version(version: &str) -> bool {
    is_made_of(version, ".-+_:!") && version.contains(|c: char| c.is_ascii_digit())
}

impl Runner {
    pub fn registry(self) -> &'static str {
        match self {
            Self::Npx | Self::Bunx | Self::Pnpm | Self::Yarn => "npm",
            Self::Uvx | Self::Pipx => "pypi",
            Self::Engine => "oci",
        }
    }

    /// The name and any exact version in `spec`, if it names a package in a registry.
    fn parse(self, spec: &str) -> Option<(String, Option<String>)> {
        let is_archive =
            listed("tgz gz whl zip py js", &paths::extension(spec)) && !spec.starts_with('@');
        if spec.starts_with(['.', '/', '~', '-']) || spec.contains("://") || is_archive {
            return None;
        }
        let (name, exact) = match self.registry() {
            "npm" => {
                let at = spec.match_indices('@').map(|(at, _)| at).find(|at| *at > 0);
                let (name, range) = spec.split_at(at.unwrap_or(spec.len()));
                let range = range.trim_start_matches(['@', '=', 'v']);
                let numbers = range.split(['-', '+']).next().unwrap_or(range).split('.');
                let is_exact = numbers.map(|n| n.parse::<u64>().is_ok()).eq([true; 3]);
                let is_plain = name.matches('/').count() == usize::from(name.starts_with('@'));
                (is_plain && is_made_of(name, "@/._-") && !range.contains([':', '/']))
                    .then_some(())?;
                (name.into(), is_exact.then_some(range))
            }
            "pypi" => {
                let (name, rest) = spec.split_at(
                    spec.find(|c: char| "[@=<>~! ".contains(c))
                        .unwrap_or(spec.len()),
                );
                let rest = rest.split_once(']').map_or(rest, |(_, rest)| rest);
                is_made_of(name, "._-").then_some(())?;
                let exact = rest.strip_prefix("==").or(rest.strip_prefix('@'));
                (name.to_ascii_lowercase().replace(['_', '.'], "-"), exact)
            }
            _ => {
                let (tagged, digest) = spec.split_once('@').unzip();
                let tagged = tagged.unwrap_or(spec);
                let tag = tagged
                    .rsplit_once(':')
                    .filter(|(_, tag)| !tag.contains('/'));
                is_made_of(tagged, "/:._-").then_some(())?;
                (tag.map_or(tagged, |(name, _)| name).into(), digest)
            }
        };
        Some((
            name,
            exact.filter(|version| is_version(version)).map(Into::into),
        ))
    }
}

impl Request {
    /// Rewrites the launch `words` to ask for exactly `version`.
    pub fn pin(&self, words: &mut [String], version: &str) {
        if self.version.is_some() || !is_version(version) {
            return;
        }
        let spec = &self.spec.text;
        let exact = match (self.runner.registry(), version.strip_prefix(LOCAL_IMAGE)) {
            ("pypi", _) => {
                let end = (spec.find(']').map(|at| at + 1))
                    .or(spec.find(|c: char| "@=<>~! ".contains(c)));
                format!("{}=={version}", spec.split_at(end.unwrap_or(spec.len())).0)
            }
            (_, Some(id)) => id.into(),
            _ => format!("{}@{version}", self.name),
        };
        let Some(argument) = words.get_mut(self.spec.argument) else {
            return;
        };
        let range = self.spec.within.clone().unwrap_or(0..argument.len());
        // Inside the word's own quotes, if it has any, so that they keep their meaning.
        let inside = argument.get(range.clone()).and_then(|word| word.find(spec));
        let range = inside.map_or(range.clone(), |at| {
            range.start + at..range.start + at + spec.len()
        });
        if argument.get(range.clone()).is_some() {
            argument.replace_range(range, &exact);
        }
    }

    /// The variable with which the runner leaves out what was published after a date. uv takes a
    /// file with no date as too new, and other indexes than PyPI seldom give one.
    pub fn date_variable(&self, live: &LiveLaunch) -> Option<&'static str> {
        let is_redirected = live
            .package
            .iter()
            .any(|package| !package.overrides.is_empty())
            || self
                .source_flags
                .iter()
                .any(|flag| flag.contains("index") || flag.contains("links"))
            || live.env.keys().any(|name| {
                name.starts_with("UV_") && (name.contains("INDEX") || name.contains("LINKS"))
            });
        match self.runner {
            Runner::Npx => Some("npm_config_before"),
            Runner::Uvx if !is_redirected => Some("UV_EXCLUDE_NEWER"),
            _ => None,
        }
    }
}
