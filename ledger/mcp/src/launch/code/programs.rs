//! The program that a command starts: a system tool, a script, a binary, or an installed package.

use std::{
    fs,
    path::{Path, PathBuf},
};

use consent_core::{Digest, subject::launch::redact};

use super::{Binder, INTERPRETERS, PROJECT_RUNNERS, unreadable};
use crate::launch::{
    LaunchError, disk, imports, listed, paths, roots,
    shell::{LAUNCHERS, SHELLS},
    text,
};

const OTHER_TOOLS: &str = "npx bunx pnpx uvx pipx docker podman nerdctl  cmd";

impl Binder<'_> {
    /// Binds the program `command`, unless it is one of the system's tools. Returns whether it has
    /// the name of one.
    pub(super) fn program(&mut self, command: &str) -> Result<bool, LaunchError> {
        let is_tool = |path: &str| {
            let name = paths::tool_name(path);
            [
                INTERPRETERS,
                PROJECT_RUNNERS,
                OTHER_TOOLS,
                LAUNCHERS,
                SHELLS,
            ]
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
        // The search has already refused a bare name that leads into the project.
        if is_tool(command) && paths::is_bare(command) {
            return Ok(true);
        }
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

    /// Python takes a module from the working directory before an installed one.
    pub(super) fn module(&mut self, module: &str) -> Result<(), LaunchError> {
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
