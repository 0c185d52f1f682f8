//! Having uv install just what a lock holds.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use consent_verdict::subject::launch::{Lock, Locked, python_name};
use pep440_rs::Version;

use super::{BUILD_FLAGS, Python, SOURCE_FLAGS, Uv};
use crate::{
    Progress, listed,
    release::{
        fault::{Fault, Result},
        tool::Tool,
    },
    text,
};

/// The variables that would have an install take something else than it is given.
const RESOLVER_VARIABLES: &str = "UV_OVERRIDE UV_EXCLUDE UV_CONSTRAINT";

impl Uv<'_> {
    /// Makes `tree` an environment that holds just what `lock` has for this platform.
    pub fn install(&self, lock: &Lock, tree: &Path) -> Result<()> {
        let python = self.environment(
            tree,
            lock.python.as_ref().map(|oldest| format!(">={oldest}")),
        )?;
        let oldest = lock.python.as_deref().and_then(Python::parse);
        if let Some(oldest) = oldest.filter(|oldest| python.minor < oldest.minor) {
            return Err(format!("it needs Python {oldest} or newer, and uv chose {python}").into());
        }
        (self.machine.progress)(&self.request.name, Progress::Installing);
        let (built, ready): (Vec<&Locked>, Vec<_>) =
            lock.packages.iter().partition(|locked| locked.builds);
        self.add(
            &self.tool,
            &ready,
            tree,
            &["--no-build", "--require-hashes"],
        )?;
        if built.is_empty() {
            return compare(lock, tree);
        }
        if !lock.runs_builds {
            return Err("it needs a build from source, and builds were not approved".into());
        }
        (self.machine.progress)(&self.request.name, Progress::Building);
        let (from_git, hashed): (Vec<&Locked>, Vec<_>) =
            built.iter().partition(|locked| locked.is_from_git());
        self.add(&self.builder, &hashed, tree, &["--require-hashes"])?;
        self.add(&self.builder, &from_git, tree, &[])?;
        compare(lock, tree)
    }

    fn add(&self, tool: &Tool, packages: &[&Locked], tree: &Path, more: &[&str]) -> Result<()> {
        if packages.is_empty() {
            return Ok(());
        }
        fs::write(
            self.folder.join("locked.txt"),
            String::from_iter(packages.iter().map(|locked| line_of(locked))),
        )?;
        _ = fs::remove_dir_all(self.folder.join("cache"));
        let mut tool = tool.clone();
        // uv leaves out a file that would land outside its folder, and says so only here.
        tool.env.insert("RUST_LOG".into(), "uv_extract=warn".into());
        let python = format!("--python={}", text(tree));
        let mut args = vec![
            "pip",
            "install",
            "--requirements=locked.txt",
            "--no-deps",
            &python,
        ];
        args.extend(
            ["--compile-bytecode", "--link-mode=copy"]
                .iter()
                .chain(more),
        );
        tool.env.retain(|name, _| !listed(RESOLVER_VARIABLES, name));
        let run =
            |more: &[&str]| self.run(&tool, &[SOURCE_FLAGS, BUILD_FLAGS], &[&args, more].concat());
        let output = run(&[]).or_else(|fault| match &fault {
            // The lock was made under a minimum release age, and the hashes now decide.
            Fault::Other(cause) if cause.contains("No solution") => {
                run(&["--exclude-newer=2999-01-01"]).map_err(|_| fault)
            }
            _ => Err(fault),
        });
        let output = output.map_err(|fault| match fault {
            Fault::Other(cause) if cause.contains("Hash mismatch") => Fault::Other(format!(
                "an archive does not have the hash that was locked. Its bytes were replaced, so use \
                 a mirror that has the reviewed ones, or review it afresh. {cause}"
            )),
            other => other,
        })?;
        match output.stderr.split_once("unsafe file name: ") {
            Some((_, rest)) => Err(format!(
                "an archive holds `{}`, which reaches outside its folder; do not use this release",
                rest.lines().next().unwrap_or_default()
            )
            .into()),
            None => Ok(()),
        }
    }
}

/// Makes sure that no setting of uv's has added a package to `tree`, or left one out.
fn compare(lock: &Lock, tree: &Path) -> Result<()> {
    let mut installed = BTreeSet::new();
    for entry in fs::read_dir(site_packages(tree).ok_or("uv made no environment")?)? {
        let file = text(entry?.file_name().as_ref());
        if let Some((name, version)) = file
            .strip_suffix(".dist-info")
            .and_then(|stem| stem.rsplit_once('-'))
        {
            installed.insert((python_name(name), version.to_owned()));
        }
    }
    for (name, version) in &installed {
        let same = || lock.packages.iter().filter(|locked| locked.name == *name);
        // A folder may spell a version otherwise than the index does.
        let is_it =
            |locked: &Locked| match [&locked.version, version].map(|it| it.parse::<Version>()) {
                [Ok(one), Ok(other)] => one == other,
                _ => locked.version == *version,
            };
        if !same().any(|locked| locked.url.is_some() || is_it(locked)) {
            return Err(format!("uv installed {name} {version}, which is not in the lock; look for an override in its settings").into());
        }
    }
    let always = format!(
        "python_full_version >= '{}'",
        lock.python.as_deref().unwrap_or_default()
    );
    let due = lock
        .packages
        .iter()
        .filter(|locked| locked.marker.iter().all(|marker| *marker == always));
    let mut missing = due.filter(|locked| !installed.iter().any(|(name, _)| *name == locked.name));
    match missing.next() {
        Some(locked) => Err(format!(
            "uv left out {}, which is in the lock; look for an exclusion in its settings",
            locked.name
        )
        .into()),
        None => Ok(()),
    }
}

/// The folder of packages in the Python `environment`.
pub(crate) fn site_packages(environment: &Path) -> Option<PathBuf> {
    let versions = fs::read_dir(environment.join("lib"))
        .into_iter()
        .flatten()
        .flatten();
    let libraries = versions
        .map(|entry| entry.path())
        .chain([environment.join("Lib")]);
    libraries
        .map(|library| library.join("site-packages"))
        .find(|site| site.is_dir())
}

/// `locked` as a line of a requirements file.
fn line_of(locked: &Locked) -> String {
    let mut line = match &locked.url {
        Some(url) => format!("{} @ {url}", locked.name),
        None => format!("{}=={}", locked.name, locked.version),
    };
    line.extend(locked.marker.iter().flat_map(|marker| [" ; ", marker]));
    line.extend(locked.hashes.iter().flat_map(|hash| [" --hash=", hash]));
    line + "\n"
}
