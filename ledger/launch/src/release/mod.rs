//! Where a launch's package comes from: choosing a version, locking it, and fetching its bytes.
//!
//! There is no resolver here. The user's own npm or uv is run in an empty folder, with that user's
//! registries, tokens and minimum release age, and with those settings of the project which the
//! review shows. No code of a package runs unless the caller allows builds.

mod archive;
mod fault;
mod fetched;
mod image;
mod index;
mod logins;
mod npm;
mod pypi;
pub(crate) mod settings;
mod terms;
mod tool;

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use consent_verdict::subject::launch::{
    Launch, LiveLaunch, LivePackage, LiveValue, Lock, Locked, Package, Part, Parts, Scrubber,
    decides_code, redact,
};
use tempfile::TempDir;

pub(crate) use self::{
    fault::{Fault, Result},
    logins::logins,
    npm::folder_of,
    pypi::site_packages,
};
pub use self::{
    fetched::fetched,
    terms::{Locking, Published},
};
use self::{
    index::Index,
    logins::{is_login, without_login},
    npm::Npm,
    pypi::Uv,
    terms::validate,
    tool::Tool,
};
use crate::{
    LaunchError, Machine, Progress, Site, listed,
    package::{self, Request, Runner},
    paths, shell,
};

/// How long one step of an install may take. Some compile code or download a browser.
const INSTALL_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// The flags of a runner that cannot send npm or uv to another host or program.
const HARMLESS_FLAGS: &str = "-y --yes -q --quiet --silent --package --from --spec --with -w \
    --no-cache --refresh --isolated --prefer-online --prefer-offline --loglevel --bun -p --python";
const PUBLIC_REGISTRIES: &str = "https://registry.npmjs.org https://pypi.org/simple";

/// The registry of one launch's package, as this user reaches it.
pub struct PackageSource<'a> {
    request: Request,
    site: Site<'a>,
    /// The environment of the plain runner.
    variables: BTreeMap<String, String>,
    /// The declared variables that neither are secret nor choose code.
    settings: BTreeMap<String, String>,
    /// The project's registries that count, as `key=URL`.
    registries: Vec<String>,
    /// The folder in which the plain runner would start.
    start: PathBuf,
    redirects: bool,
    /// If there are any, only these releases may be built while locking.
    buildable: RefCell<Vec<Locked>>,
    secrets: Scrubber,
    timeout: Duration,
    folder: TempDir,
}

impl<'a> PackageSource<'a> {
    /// The source of the package of `live`, if it has one. Nothing is run yet. `timeout` is for
    /// each question to the registry.
    pub fn of(
        live: &LiveLaunch,
        machine: &'a Machine,
        timeout: Duration,
    ) -> std::result::Result<Option<Self>, LaunchError> {
        let words = shell::words_of(live);
        let (Some(request), Some(package)) = (package::first(&words), &live.package) else {
            return Ok(None);
        };
        let site = Site::new(live, machine);
        let commands = shell::commands(&words);
        let assigned = commands.iter().filter(|command| {
            command.len() == 1 || command.first().is_some_and(|word| word.text == "export")
        });
        let assigned = assigned
            .flatten()
            .filter_map(|word| shell::assignment(&word.text));
        let declared = live
            .env
            .keys()
            .filter_map(|name| Some((&**name, site.declared(name)?)));
        let own = declared.chain(assigned.filter(|(_, value)| !value.contains('$')));
        let own = BTreeMap::from_iter(own.map(|(name, value)| (name.to_owned(), value.to_owned())));

        let is_registry = |line: &&String| {
            line.split_once('=')
                .is_some_and(|(key, _)| settings::registry_key(key).is_some())
        };
        let registries = Vec::from_iter(package.overrides.iter().filter(is_registry).cloned());
        let redirects = !registries.is_empty()
            || !is_plain(&request)
            || own.keys().any(|name| {
                tool::is_setting(name)
                    || name.starts_with("XDG_")
                    || name.to_ascii_uppercase().ends_with("_PROXY")
                    || name == "PATH"
            });
        let (secrets, logins) = (live.scrubber([]), logins(live, &request, &site));
        let mut settings = own.clone();
        settings.retain(|name, value| {
            !decides_code(name)
                && !is_login(name)
                && !logins.contains(name)
                && secrets.text(value) == **value
        });
        let mut variables = machine.env.clone();
        variables.extend(own);
        let work = machine.store()?.join("work");
        let folder = consent_platform::create_dir(&work).and_then(|()| tempfile::tempdir_in(&work));
        Ok(Some(Self {
            folder: folder.map_err(|error| Fault::from(error).about(&request.name, &secrets))?,
            start: site.folder.join(&package.folder),
            request,
            site,
            variables,
            settings,
            registries,
            redirects,
            buildable: RefCell::default(),
            secrets,
            timeout,
        }))
    }

    /// The source of a `launch` that someone else recorded, and its package as that asks for it.
    /// The launch's secrets are not at hand, so only this user's own tokens apply.
    pub fn of_recorded(
        launch: &Launch,
        machine: &'a Machine,
        timeout: Duration,
    ) -> std::result::Result<Option<(Self, LivePackage)>, LaunchError> {
        let Some(recorded) = &launch.package else {
            return Ok(None);
        };
        let shown = |parts: &Parts| LiveValue::from(parts.to_string());
        let open = launch
            .env
            .iter()
            .filter(|(_, parts)| parts.0.iter().all(|part| matches!(part, Part::Text(_))));
        let mut live = LiveLaunch {
            command: launch.command.as_ref().map(shown),
            args: launch.args.iter().map(shown).collect(),
            env: open
                .map(|(name, parts)| (name.clone(), shown(parts)))
                .collect(),
            places: machine.places(&machine.cwd, false),
            ..LiveLaunch::default()
        };
        if let Some(request) = package::first(&shell::words_of(&live)) {
            request.record(&mut live, Path::new(""));
        }
        let is_its = |own: &&mut LivePackage| {
            (&own.registry, &own.name) == (&recorded.registry, &recorded.name)
        };
        let Some(package) = live.package.as_mut().filter(is_its) else {
            let fault = Fault::from("the launch's command names another package");
            return Err(fault.about(&recorded.name, &Scrubber::default()));
        };
        package.version = Some(recorded.version.clone());
        package.overrides.clone_from(&recorded.overrides);
        Ok(Self::of(&live, machine, timeout)?.zip(live.package))
    }

    /// Whether the launch or its project chooses the hosts or programs that a question would reach.
    /// If so, ask the user before the first question about a launch that is not approved.
    pub fn redirects(&self) -> bool {
        self.redirects
    }

    /// Whether the package runs from the store, and so has a lock.
    pub fn is_stored(&self) -> bool {
        self.request.is_stored()
    }

    /// The version that the plain runner would fetch now, or an image's digest.
    pub fn newest(&self, may_build: bool) -> std::result::Result<String, LaunchError> {
        self.ask(|| {
            let version = match self.request.runner.registry() {
                "npm" => self.npm(self.timeout)?.newest()?,
                "pypi" => self.uv(self.timeout)?.newest(may_build)?,
                _ => {
                    let name = shell::tool_name(&self.request.program.text);
                    image::digest(&self.tool(&name, self.timeout)?, &self.request, &self.start)?
                }
            };
            if !package::is_version(&version) {
                return Err("the answer names no version; write an exact one in the launch".into());
            }
            Ok(version)
        })
    }

    /// The override that names the registry of `version`, unless that is the public one.
    pub fn private_registry(
        &self,
        version: &str,
    ) -> std::result::Result<Option<String>, LaunchError> {
        let (key, url) = self.ask(|| match self.request.runner.registry() {
            "npm" => self.npm(self.timeout)?.registry(),
            _ => Ok(("registry".into(), self.uv(self.timeout)?.registry(version)?)),
        })?;
        Ok((!listed(PUBLIC_REGISTRIES, &url) && !url.is_empty())
            .then(|| format!("{key}={}", without_login(&url))))
    }

    /// Every version that the registry of `lock` has of the package, in the registry's order.
    pub fn versions(&self, lock: &Lock) -> std::result::Result<Vec<String>, LaunchError> {
        self.ask(|| match self.request.runner.registry() {
            "npm" => self.npm(self.timeout)?.versions(),
            _ => self.index(lock).versions(&self.request.name),
        })
    }

    /// Locks `version` of the package, with all that the launch installs beside it.
    pub fn lock(&self, version: &str, locking: Locking) -> std::result::Result<Lock, LaunchError> {
        self.ask(|| {
            self.report(Progress::Locking);
            let mut lock = match self.request.runner.registry() {
                _ if !package::is_version(version) => Err("that is no version".into()),
                "npm" => self.npm(self.timeout)?.lock(version, locking),
                _ => self.uv(self.timeout)?.lock(version, locking),
            }?;
            // pnpm runs the install scripts of no package that it is not told to.
            lock.runs_builds &=
                self.request.runner != Runner::Pnpm || self.request.has("--allow-build");
            lock.extras = self.request.extras();
            for url in lock
                .packages
                .iter_mut()
                .filter_map(|locked| locked.url.as_mut())
            {
                *url = without_login(url);
            }
            lock.source = without_login(&lock.source);
            validate(&lock)?;
            Ok(lock)
        })
    }

    /// What can be read of `version`, or of the newest, before the next build: the source packages
    /// that would be built, or for npm the package itself. Nothing runs that was not allowed to.
    pub fn unbuilt(&self, version: Option<&str>) -> std::result::Result<Lock, LaunchError> {
        self.ask(|| match (self.request.runner.registry(), version) {
            ("npm", Some(version)) => self.npm(self.timeout)?.unbuilt(version),
            _ => self.uv(self.timeout)?.unbuilt(version),
        })
    }

    /// Adds `releases` to the only ones that locking may build. With none, it may build any.
    pub fn allow_builds(&self, releases: &[Locked]) {
        let mut buildable = self.buildable.borrow_mut();
        if releases.is_empty() {
            buildable.clear();
        }
        buildable.extend_from_slice(releases);
    }

    /// An archive of each of `packages`, with a hash that `lock` holds. Nothing is run or unpacked.
    /// For npm each is a `.tgz`; for PyPI, a wheel if there is one, under its own name.
    pub fn archives(
        &self,
        lock: &Lock,
        packages: &[&Locked],
    ) -> std::result::Result<Vec<PathBuf>, LaunchError> {
        self.ask(|| {
            validate(lock)?;
            if self.request.runner.registry() == "npm" {
                return self.npm(INSTALL_TIMEOUT)?.archives(packages);
            }
            let (index, folder) = (self.index(lock), self.archive_folder());
            packages
                .iter()
                .map(|locked| index.archive(locked, &folder))
                .collect()
        })
    }

    /// What the registry says of `locked`, one of the packages of `lock`.
    pub fn published(
        &self,
        lock: &Lock,
        locked: &Locked,
    ) -> std::result::Result<Published, LaunchError> {
        self.ask(|| match self.request.runner.registry() {
            _ if locked.url.is_some() => Ok(Published::default()),
            "npm" => self.npm(self.timeout)?.published(locked),
            _ => self.index(lock).published(locked),
        })
    }

    /// Installs the bytes of `lock` into the empty folder `tree`.
    pub(crate) fn install(&self, lock: &Lock, tree: &Path) -> Result<()> {
        validate(lock)?;
        let installed = if self.request.runner.registry() == "npm" {
            let npm = self.npm(INSTALL_TIMEOUT)?;
            let builder = self.builder(&npm.tool);
            npm.install(lock, tree, &self.tool("node", self.timeout)?, builder)
        } else {
            self.uv(INSTALL_TIMEOUT)?.install(lock, tree)
        };
        installed.map_err(|fault| match fault {
            Fault::Other(cause) if ["E404", "ETARGET", "No solution"].iter().any(|mark| cause.contains(mark)) => {
                Fault::Other(format!("{cause} It was locked from {}; point your settings at that registry, or at a mirror of it", lock.source))
            }
            other => other,
        })
    }

    /// Makes sure that a lock which no reviewer will see comes from where `approved` did. So it
    /// forgets the settings that this process was given and the launch does not declare.
    pub fn hold_to(&mut self, approved: &Package) -> std::result::Result<(), LaunchError> {
        let reviewed = Vec::from_iter(
            approved
                .overrides
                .iter()
                .filter_map(|line| line.split_once('=')),
        );
        let is_source = |name: &str| {
            let name = name.to_ascii_uppercase();
            let chooses = [
                "REGISTRY",
                "INDEX",
                "LINKS",
                "CONFIG_FILE",
                "USERCONFIG",
                "GLOBALCONFIG",
                "OVERRIDE",
                "CONSTRAINT",
            ];
            tool::is_setting(&name)
                && !is_login(&name)
                && chooses.iter().any(|word| name.contains(word))
        };
        let site = &self.site;
        self.variables.retain(|name, value| {
            let is_declared =
                site.declared(name).is_some() || site.machine.env.get(name) != Some(value);
            let is_reviewed = reviewed
                .iter()
                .any(|(_, url)| *url == without_login(value).trim_end_matches('/'));
            !is_source(name) || is_declared || is_reviewed
        });
        let is_named = |(key, _): &&(&str, &str)| {
            settings::registry_key(key).is_some() || key.ends_with("url")
        };
        let named = Vec::from_iter(reviewed.iter().filter(is_named));
        if approved.registry == "npm" {
            let usable = named.iter().filter(|(_, url)| !url.contains(['*', '$']));
            self.registries
                .extend(usable.map(|(key, url)| format!("{key}={url}")));
        } else if let Some((_, expected)) = named.iter().find(|(key, _)| *key == "registry") {
            self.ask(
                || match self.uv(self.timeout)?.registry(&approved.version) {
                    Ok(found) if without_login(&found) == *expected => Ok(()),
                    _ => Err(format!(
                        "it was reviewed from {expected}; name that index in your uv.toml"
                    )
                    .into()),
                },
            )?;
        }
        Ok(())
    }

    fn ask<T>(&self, step: impl FnOnce() -> Result<T>) -> std::result::Result<T, LaunchError> {
        let answer = step();
        self.report(Progress::Done);
        answer.map_err(|fault| fault.about(&self.request.name, &self.secrets))
    }

    fn report(&self, progress: Progress) {
        (self.site.machine.progress)(&self.request.name, progress);
    }

    fn tool(&self, name: &str, timeout: Duration) -> Result<Tool> {
        Ok(Tool::find(
            name,
            &self.request.program.text,
            &self.site,
            &self.variables,
            timeout,
        )?)
    }

    /// `tool` for a step that runs a package's code: with the launch's settings, such as one that
    /// skips a download, and none of its secrets.
    fn builder(&self, tool: &Tool) -> Tool {
        let mut builder = tool.without_credentials(&self.site);
        builder.env.extend(self.settings.clone());
        builder
    }

    fn archive_folder(&self) -> PathBuf {
        let cache = self.site.machine.cache.as_deref();
        cache.unwrap_or(self.folder.path()).join("archives")
    }

    fn npm(&self, timeout: Duration) -> Result<Npm<'_>> {
        let runner = self.request.runner;
        let of_project =
            settings::in_npms_words(&settings::of_project(runner, &self.site, &self.start));
        // What is recorded has no password, so the project's own line is used where there is one.
        let registries = self.registries.iter().filter_map(|line| {
            let own = of_project
                .iter()
                .find(|setting| settings::shown(setting) == *line);
            own.cloned().or(line
                .split_once('=')
                .map(|(key, url)| (key.into(), url.into())))
        });
        let mut lines = Vec::from_iter(registries);
        let logins = of_project
            .iter()
            .filter(|(key, _)| key.starts_with("//") && !self.registries.is_empty());
        lines.extend(logins.cloned());
        lines.extend(settings::in_npms_words(&settings::of_user(
            runner,
            &self.site,
            &self.variables,
        )));
        let is_one_line = |(key, value): &&(String, String)| {
            !key.contains(['\n', '\r']) && !value.contains(['\n', '\r'])
        };
        let lines = lines.iter().rev().filter(is_one_line);
        let folder = self.folder.path();
        fs::write(
            folder.join(".npmrc"),
            String::from_iter(lines.map(|(key, value)| format!("{key}={value}\n"))),
        )?;
        fs::write(folder.join("package.json"), "{}")?;
        Ok(Npm {
            tool: self.tool("npm", timeout)?,
            request: &self.request,
            folder,
            archives: self.archive_folder(),
            machine: self.site.machine,
        })
    }

    fn uv(&self, timeout: Duration) -> Result<Uv<'_>> {
        let tool = self.tool("uv", timeout)?;
        let mut builder = self.builder(&tool);
        let is_open = |(name, value): &(&String, &String)| {
            (name.starts_with("UV_") || name.starts_with("XDG_"))
                && !is_login(name)
                && redact(value) == **value
        };
        builder.env.extend(
            tool.env
                .iter()
                .filter(is_open)
                .map(|(k, v)| (k.clone(), v.clone())),
        );
        // uv takes the nearest of these as its project's, and looks no further up.
        fs::write(self.folder.path().join("uv.toml"), "")?;
        Ok(Uv {
            tool,
            builder,
            request: &self.request,
            folder: self.folder.path(),
            start: self.start.clone(),
            indexes: self.pips_indexes(),
            buildable: self.buildable.borrow().clone(),
            machine: self.site.machine,
        })
    }

    /// The indexes that pipx would use, as uv's flags.
    fn pips_indexes(&self) -> Vec<String> {
        let of_user = settings::of_user(self.request.runner, &self.site, &self.variables);
        let given = self.request.values("--pip-args").flat_map(shell::words);
        let given = Vec::from_iter(given.map(|word| word.text));
        let given = given
            .join(" ")
            .replace("-url ", "-url=")
            .replace("-i ", "--index-url=");
        let given = given
            .split(' ')
            .filter_map(|word| word.strip_prefix("--")?.split_once('='));
        let all = Vec::from_iter(given.chain(of_user.iter().map(|(key, url)| (&**key, &**url))));
        let is_given = self.request.has("-i --index-url");
        let main = all.iter().find(|(key, _)| *key == "index-url" && !is_given);
        let extra = all.iter().filter(|(key, _)| *key == "extra-index-url");
        let urls = main.into_iter().chain(extra);
        urls.flat_map(|(key, urls)| {
            urls.split_whitespace()
                .map(move |url| format!("--{key}={url}"))
        })
        .collect()
    }

    fn index(&self, lock: &Lock) -> Index {
        let flags = self
            .request
            .flags
            .iter()
            .filter_map(|(_, value)| value.clone());
        Index::new(
            &lock.source,
            self.site.machine,
            &self.variables,
            flags.chain(self.pips_indexes()),
            self.timeout,
        )
    }
}

/// Whether nothing in `request` names a host, a path or a program of its own.
fn is_plain(request: &Request) -> bool {
    let names_a_place = |value: &String| {
        value.contains(['\\', ':']) || value.contains('/') && !value.starts_with('@')
    };
    let is_harmless = |(flag, value): &(String, Option<String>)| {
        listed(HARMLESS_FLAGS, flag) && !value.iter().any(names_a_place)
    };
    request.runner != Runner::Engine
        && request.flags.iter().all(is_harmless)
        && paths::is_bare(&request.program.text)
}
