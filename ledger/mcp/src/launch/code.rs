//! Finding the code and the config files that a launch names.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use consent_core::{
    Digest,
    subject::launch::{LiveLaunch, LivePackage, decides_code, redact, words},
    text::visible,
};

use super::{
    LaunchError,
    disk::{self, CODE, Disk},
    env_file, imports, listed, overrides,
    package::{self, Request, UV_VALUES},
    paths, roots,
    shell::{self, Arguments, SHELLS, Word},
    start::Site,
    text,
};

/// Programs that run the script named after them.
const INTERPRETERS: &str = "node nodejs deno bun tsx ts-node python pythonw py pypy ruby php perl \
    lua java dotnet rscript julia elixir pwsh powershell source";
const INTERPRETER_VALUES: &str = "-r --require --import --loader --experimental-loader -m -c -e \
    --eval -p --print -W -X -cp -classpath --config --env-file -o";
/// Programs that run the package in the working directory.
const PROJECT_RUNNERS: &str = "uv npm pnpm yarn bun deno cargo go dotnet poetry pdm pipenv hatch \
    bundle mvn gradle make";
const OTHER_TOOLS: &str = "npx bunx pnpx uvx pipx docker podman nerdctl cmd env nohup wsl";
const BUILT_INS: &str = "cd export set unset echo true test [ if fi done umask ulimit sleep";
const FOLDER_FLAGS: &str = "--directory --project --prefix --cwd --dir -C";
const CONFIG: &str = "json jsonc json5 yaml yml toml ini conf cfg properties xml hcl";
/// Words in a flag or a file's name that say that the server writes it, or that it is a user's own.
const DATA_WORDS: &str = "data db database output out log logs cache state storage store memory \
    history session credential credentials creds token tokens key keys secret secrets auth cookies \
    account kubeconfig";

/// Hashes what `live` names, and notes its package and what stays unpinned.
pub(super) fn bind(live: &mut LiveLaunch, site: &Site<'_>) -> Result<(), LaunchError> {
    let commands = shell::commands(&shell::words_of(live));
    let helpers: Vec<String> = (live.helpers.iter())
        .filter(|(name, _)| {
            words(name)
                .iter()
                .any(|word| listed("helper command", word))
        })
        .map(|(_, script)| script.expose())
        .collect();
    let variables: Vec<_> = live
        .env
        .iter()
        .map(|(name, value)| (name.clone(), value.expose()))
        .collect();
    let mut binder = Binder {
        live,
        site,
        at: PathBuf::new(),
        scripts: Vec::new(),
        folders: Vec::new(),
    };
    commands
        .iter()
        .try_for_each(|command| binder.command(command))?;
    for script in helpers {
        binder.at.clear();
        let commands = shell::commands(&["sh".into(), "-c".into(), script]);
        commands
            .iter()
            .skip(1)
            .try_for_each(|command| binder.helper(command))?;
    }
    binder.at.clear();
    variables
        .iter()
        .try_for_each(|(name, value)| binder.variable(name, value))?;
    if !binder.scripts.is_empty() || !binder.folders.is_empty() {
        binder.unpinned(
            "installed dependencies, and files that the code loads by a computed name".into(),
        );
    }
    let Binder {
        scripts, folders, ..
    } = binder;
    live.disk = Some(Arc::new(Disk {
        machine: site.machine.clone(),
        folder: site.folder.clone(),
        scripts,
        folders,
    }));
    Ok(())
}

struct Binder<'a> {
    live: &'a mut LiveLaunch,
    site: &'a Site<'a>,
    /// Where a script's `cd` or a runner's flag has led, from the working directory.
    at: PathBuf,
    scripts: Vec<PathBuf>,
    folders: Vec<PathBuf>,
}

impl Binder<'_> {
    fn command(&mut self, command: &[Word]) -> Result<(), LaunchError> {
        let Some((program, args)) = command.split_first() else {
            return Ok(());
        };
        let name = if program.text == "." {
            "source".into()
        } else {
            paths::tool_name(&program.text)
        };
        if program.within.is_some() && listed(BUILT_INS, &program.text) {
            if let ("cd", Some(folder)) = (&*name, args.last()) {
                self.at = self.path(&folder.text);
            }
            return Ok(());
        }
        let is_tool = name == "source" || self.program(&program.text)?;
        match package::read(command) {
            Some(Ok(request)) => self.package(&request)?,
            Some(Err(spec)) if self.full(&spec).exists() => self.run(&spec)?,
            Some(Err(spec)) => self.unpinned(format!("what {} serves", redact(&spec))),
            None if is_tool => self.tool(&name, args)?,
            None => {}
        }
        let flags = [""].into_iter().chain(args.iter().map(|word| &*word.text));
        flags
            .zip(args)
            .try_for_each(|(flag, word)| match word.text.split_once('=') {
                Some((flag, value)) => self.mention(flag, value),
                None => self.mention(
                    if flag.starts_with('-') && !flag.contains('=') {
                        flag
                    } else {
                        ""
                    },
                    &word.text,
                ),
            })
    }

    /// A helper's own program and scripts. No guard starts it, so its package cannot be held.
    fn helper(&mut self, command: &[Word]) -> Result<(), LaunchError> {
        let (package, program) = (self.live.package.clone(), self.live.program.clone());
        self.live.package.get_or_insert_default();
        self.command(command)?;
        (self.live.package, self.live.program) = (package, program);
        Ok(())
    }

    /// Binds the program `command`, unless it is one of the system's tools. Returns whether it has
    /// the name of one.
    fn program(&mut self, command: &str) -> Result<bool, LaunchError> {
        let is_tool = |path: &str| {
            let name = paths::tool_name(path);
            [INTERPRETERS, PROJECT_RUNNERS, OTHER_TOOLS, SHELLS]
                .iter()
                .any(|list| listed(list, &name))
        };
        let name = if paths::is_bare(command) {
            command.into()
        } else {
            text(&self.path(command))
        };
        let spelled = if paths::is_bare(command) {
            name.clone()
        } else {
            text(&self.full(command))
        };
        let Some(file) = self.site.find(&spelled, &self.site.folder)? else {
            if !is_tool(command) {
                self.missing(&name);
            }
            return Ok(is_tool(command));
        };
        let real = self.site.machine.real(&file);
        let is_planted = self.site.is_in_project(&real)
            || file
                .parent()
                .is_some_and(|folder| self.site.is_in_project(folder))
                && !is_tool(&text(&real));
        if is_tool(command) && !is_planted {
            return Ok(true);
        }
        match imports::read(&real) {
            Some(source) if paths::is_bare(command) || python_package(&real, &source).is_some() => {
                let digest = self
                    .installed(&real, &source)
                    .map_err(|error| unreadable(&name, &error))?;
                self.live.files.insert(name.clone(), digest);
                self.unpinned(format!("the dependencies of {}", paths::file_name(&name)));
            }
            Some(_) => self.script(name.clone().into())?,
            None => self.file(&name, &file)?,
        }
        if !is_tool(command) {
            self.live.program = Some(name);
        }
        Ok(is_tool(command))
    }

    /// One digest for an installed command and its package, the same wherever it is installed.
    fn installed(&self, file: &Path, source: &str) -> std::io::Result<Digest> {
        let machine = self.site.machine;
        let in_modules = file.iter().any(|part| part == "node_modules");
        let node_package =
            || roots::nearest_package(machine, file, file.parent().filter(|_| in_modules)?);
        let python = python_package(file, source);
        // An installer writes its interpreter's path into the first line.
        let (first, body) = source.split_once('\n').unwrap_or((source, ""));
        let first = if python.is_some() {
            paths::tool_name(first)
        } else {
            first.into()
        };
        let package = python
            .or_else(node_package)
            .map(|path| disk::digest(machine, &path, path.is_dir()));
        let package = package.transpose()?.unwrap_or_default();
        Ok(Digest::of_parts(&[
            &package.0,
            first.as_bytes(),
            b"\n",
            body.as_bytes(),
        ]))
    }

    fn package(&mut self, request: &Request) -> Result<(), LaunchError> {
        let Request { name, runner, .. } = request;
        for extra in &request.extras {
            self.unpinned(format!("the version of {extra}"));
        }
        if self.live.package.is_some() {
            if request.version.is_none() {
                self.unpinned(format!("the version of {name}"));
            }
            return Ok(());
        }
        let mut package = LivePackage {
            registry: runner.registry().into(),
            name: name.clone(),
            version: request.version.clone(),
            held: false,
            overrides: overrides::settings(request, self.site),
        };
        if let Some(copy) = overrides::local_copy(request, self.site) {
            let full = self.site.folder.join(&copy.path);
            let path = if full.is_dir() {
                paths::root_name(&copy.path)
            } else {
                text(&copy.path)
            };
            self.file(&path, &full)?;
            package
                .overrides
                .insert(0, format!("a local copy at {path}"));
            package.version = package.version.or(copy.version).or(Some("local".into()));
        }
        self.live.package = Some(package);
        match (runner.registry(), request.date_variable(self.live)) {
            ("oci", _) => {}
            (_, Some(_)) => self.unpinned(format!(
                "the dependencies of {name}, which only a guard holds to the approval's date"
            )),
            (_, None) => self.unpinned(format!("the dependencies of {name}")),
        }
        Ok(())
    }

    /// What an interpreter or a project's runner is told to run.
    fn tool(&mut self, name: &str, args: &[Word]) -> Result<(), LaunchError> {
        let is_runner = listed(PROJECT_RUNNERS, name);
        let takes_value = |flag: &str| match name {
            "uv" => listed(UV_VALUES, flag) || flag == "-m",
            _ if listed(SHELLS, name) => flag == "-o",
            _ => listed(INTERPRETER_VALUES, flag) || is_runner && listed(FOLDER_FLAGS, flag),
        };
        let mut given = Arguments::read(args, takes_value);
        if let Some((_, rest)) = given
            .rest
            .split_first()
            .filter(|(verb, _)| is_runner && listed("run exec task", &verb.text))
        {
            let later = Arguments::read(rest, takes_value);
            given.flags.extend(later.flags);
            given.rest = later.rest;
        }
        if let Some(folder) = given
            .values("--directory --cwd -C")
            .last()
            .filter(|_| is_runner)
        {
            self.at = self.path(&folder.text);
        }
        for extra in given
            .values("--with -w")
            .filter(|extra| !extra.text.contains("=="))
        {
            self.unpinned(format!("the version of {}", redact(&extra.text)));
        }
        let scripts = self.scripts.len();
        match (given.values("-m").next(), given.rest.split_first()) {
            (Some(module), _) if name.starts_with("py") || name == "uv" => {
                self.module(&module.text)?
            }
            _ if given.values("-c -e --eval -p --print").next().is_some() && !is_runner => {}
            (_, Some((inner, rest)))
                if is_runner && listed(INTERPRETERS, &paths::tool_name(&inner.text)) =>
            {
                self.tool(&paths::tool_name(&inner.text), rest)?;
            }
            _ if listed("docker podman nerdctl", name) => {
                self.unpinned(format!("what {name} runs"))
            }
            (_, Some((operand, _)))
                if operand.text.contains("://")
                    || operand.text.starts_with("npm:")
                    || operand.text.starts_with("jsr:") =>
            {
                self.unpinned(format!("what {} serves", redact(&operand.text)));
            }
            (_, Some((operand, _))) if !is_runner || self.full(&operand.text).is_file() => {
                self.run(&operand.text)?
            }
            _ => {}
        }
        if is_runner {
            let project = given
                .values("--project --prefix --dir")
                .last()
                .map(|folder| self.path(&folder.text));
            let from = project.as_ref().unwrap_or(&self.at);
            match roots::nearest_package(self.site.machine, &self.site.folder, from) {
                Some(package) => self.folder(package),
                None if self.scripts.len() == scripts => self.unpinned(format!("what {name} runs")),
                None => {}
            }
        }
        Ok(())
    }

    /// A script or a package's folder that is run.
    fn run(&mut self, operand: &str) -> Result<(), LaunchError> {
        let spellings = ["", ".js"].map(|ending| format!("{operand}{ending}"));
        match spellings
            .iter()
            .find(|spelled| self.full(spelled).is_file())
        {
            Some(script) => {
                self.live.program = Some(text(&paths::clean(&self.path(script))));
                self.script(self.path(script))?;
            }
            None if self.full(operand).is_dir() => self.folder(self.path(operand)),
            None => self.missing(&text(&paths::clean(&self.path(operand)))),
        }
        Ok(())
    }

    /// Python takes a module from the working directory before an installed one.
    fn module(&mut self, module: &str) -> Result<(), LaunchError> {
        let top = module.split('.').next().unwrap_or(module);
        let name = format!("python -m {}", redact(top));
        self.live.program = Some(format!("python -m {}", redact(module)));
        let interpreter = self
            .live
            .command
            .as_ref()
            .map(|command| command.expose())
            .unwrap_or_default();
        let interpreter = self.site.find(&interpreter, &self.site.folder)?;
        if self.full(top).is_dir() {
            let root = paths::root_name(&self.path(top));
            self.file(&root, &self.full(top))?;
            self.scripts
                .push(self.path(&module.replace('.', "/")).with_extension("py"));
            self.scripts.push(self.path(top).join("__main__.py"));
        } else if self.full(&format!("{top}.py")).is_file() {
            self.script(self.path(&format!("{top}.py")))?;
        } else if let Some(installed) = interpreter.and_then(|python| site_package(&python, top)) {
            let digest = disk::digest(self.site.machine, &installed, installed.is_dir());
            self.live
                .files
                .insert(name, digest.map_err(|error| unreadable(top, &error))?);
            self.unpinned(format!("the dependencies of {}", redact(top)));
        } else {
            self.unpinned(format!("the installed module {}", redact(top)));
        }
        Ok(())
    }

    /// A word that may be a file of code or configuration, after `flag`.
    fn mention(&mut self, flag: &str, word: &str) -> Result<(), LaunchError> {
        let (extension, flag_words) = (paths::extension(word), words(flag));
        let says = |words: &[String], list: &str| words.iter().any(|word| listed(list, word));
        let is_config = says(&flag_words, "config conf settings") && !says(&flag_words, DATA_WORDS)
            || listed(CONFIG, &extension)
                && !says(&flag_words, DATA_WORDS)
                && !says(&words(paths::file_name(word)), DATA_WORDS);
        let (path, full) = (self.path(word), self.full(word));
        if says(&flag_words, "env dotenv") && says(&flag_words, "file path") || extension == "env" {
            self.env_file(&path)
        } else if listed(CODE, &extension) && full.is_file() {
            self.script(path)
        } else if is_config && full.is_file() {
            self.file(&text(&path), &full)
        } else {
            Ok(())
        }
    }

    /// Its variables are bound one by one, so that a credential in it can be rotated.
    fn env_file(&mut self, path: &Path) -> Result<(), LaunchError> {
        let full = self.site.folder.join(path);
        if full.is_dir() {
            return Ok(());
        }
        let mut names: Vec<String> = self
            .live
            .helpers
            .get("env_file")
            .map(|names| names.expose())
            .into_iter()
            .collect();
        for (name, value) in
            env_file::read(&full).map_err(|error| unreadable(&text(path), &error))?
        {
            names.push(name.clone());
            self.live.helpers.insert(format!("env.{name}"), value);
        }
        names.sort();
        self.live
            .helpers
            .insert("env_file".into(), names.join(",").into());
        Ok(())
    }

    fn variable(&mut self, name: &str, value: &str) -> Result<(), LaunchError> {
        if listed("PYTHONPATH RUBYLIB PERL5LIB", name) {
            let folders = std::env::split_paths(value)
                .filter(|folder| self.site.folder.join(folder).is_dir());
            self.folders.extend(folders);
        } else if decides_code(name) && name != "PATH" {
            return value
                .split([' ', '=', ':'])
                .try_for_each(|word| self.mention("", word));
        } else if words(name).iter().any(|word| word == "config")
            && listed(CONFIG, &paths::extension(value))
        {
            return self.mention(name, value);
        }
        Ok(())
    }

    fn script(&mut self, path: PathBuf) -> Result<(), LaunchError> {
        let base = &self.site.folder;
        if self.scripts.contains(&path) {
            return Ok(());
        }
        self.file(&text(&path), &base.join(&path))?;
        // A module that appears beside a lone Python script takes the place of an installed one.
        let folder = path.parent().unwrap_or(&path);
        if paths::extension(&text(&path)) == "py"
            && roots::nearest_package(self.site.machine, base, folder).is_none()
        {
            for module in imports::of(base, &paths::clean(&path), folder) {
                self.file(&text(&module), &base.join(&module))?;
            }
        }
        self.scripts.push(path);
        Ok(())
    }

    fn folder(&mut self, path: PathBuf) {
        self.live.program.get_or_insert(paths::root_name(&path));
        self.folders.push(path);
    }

    fn file(&mut self, name: &str, full: &Path) -> Result<(), LaunchError> {
        let digest = disk::digest(self.site.machine, full, name.ends_with('/'));
        self.live.files.insert(
            name.into(),
            digest.map_err(|error| unreadable(name, &error))?,
        );
        Ok(())
    }

    fn missing(&mut self, name: &str) {
        let name = redact(name);
        self.unpinned(format!(
            "{}, which is not on this machine",
            self.live.places.abbreviate(&name)
        ));
        self.live.program.get_or_insert(name);
    }

    fn unpinned(&mut self, what: String) {
        self.live.unpinned.push(what);
    }

    /// The path that `word` names, from the working directory.
    fn path(&self, word: &str) -> PathBuf {
        let from_home = ["~/", "$HOME/", "${HOME}/"]
            .iter()
            .find_map(|start| word.strip_prefix(start));
        let home = self.site.machine.home.as_deref();
        from_home
            .zip(home)
            .map_or_else(|| self.at.join(word), |(rest, home)| home.join(rest))
    }

    fn full(&self, word: &str) -> PathBuf {
        self.site.folder.join(self.path(word))
    }
}

fn unreadable(path: &str, error: &std::io::Error) -> LaunchError {
    LaunchError::File {
        path: visible(&redact(path)).into(),
        cause: error.to_string(),
    }
}

/// The installed package that a Python entry point at `file` imports.
fn python_package(file: &Path, source: &str) -> Option<PathBuf> {
    let lines = source
        .lines()
        .filter(|line| line.starts_with("from ") && imports::is_python(file, source));
    (lines.flat_map(imports::modules))
        .find_map(|module| site_package(file, module.split('.').next()?))
}

/// The module `top` in the environment whose `bin` folder holds `program`.
fn site_package(program: &Path, top: &str) -> Option<PathBuf> {
    let prefix = program.parent()?.parent()?;
    let versions = fs::read_dir(prefix.join("lib"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let mut libraries: Vec<PathBuf> = versions
        .filter(|path| paths::file_name(&text(path)).starts_with("python"))
        .collect();
    libraries.sort();
    libraries.push(prefix.join("Lib"));
    let candidates = libraries
        .iter()
        .map(|library| library.join("site-packages").join(top));
    candidates
        .flat_map(|path| [path.clone(), path.with_extension("py")])
        .find(|path| !top.is_empty() && path.exists())
}
