//! `consent diff` of two releases in a registry.

use std::path::Path;

use consent_launch::{Locking, PackageSource};
use consent_review::{Context, Diff};
use consent_verdict::subject::launch::{LiveLaunch, Package};

use crate::{
    code,
    exit::{Failure, Result},
    selection::{Local, TIMEOUT},
};

/// A release as it is typed: `npm:NAME@VERSION` or `pypi:NAME@VERSION`.
pub struct Release<'a> {
    runner: &'static str,
    spec: &'a str,
}

impl<'a> Release<'a> {
    /// The release that `argument` names, if it is not a file.
    pub fn named(argument: &'a Path) -> Option<Self> {
        let (registry, spec) = argument.to_str()?.split_once(':')?;
        let runner = match registry {
            _ if argument.exists() => return None,
            "npm" => "npx",
            "pypi" => "uvx",
            _ => return None,
        };
        Some(Self { runner, spec })
    }

    /// The launch that would run it, and its package with the lock that it would get today.
    fn locked(&self, local: &Local) -> Result<(LiveLaunch, Package)> {
        let malformed = || {
            Failure::usage(format!(
                "{:?} is no release; write npm:NAME@VERSION or pypi:NAME@VERSION",
                self.spec
            ))
        };
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "@/._-+=!".contains(c);
        if self.spec.starts_with(['-', '.', '/']) || !self.spec.chars().all(is_plain) {
            return Err(malformed());
        }
        let mut live = LiveLaunch::stdio(self.runner, [self.spec]);
        consent_launch::complete(&mut live, &local.machine, &local.machine.cwd, true)?;
        let source =
            PackageSource::of(&live, &local.machine, TIMEOUT)?.filter(PackageSource::is_stored);
        let (source, asked) = source.zip(live.package.clone()).ok_or_else(malformed)?;
        let version = asked.version.map_or_else(|| source.newest(false), Ok)?;
        let lock = Some(source.lock(&version, Locking::default())?);
        Ok((
            live,
            Package {
                registry: asked.registry,
                name: asked.name,
                version,
                overrides: Vec::new(),
                lock,
            },
        ))
    }
}

pub fn compare(old: &Release<'_>, new: &Release<'_>, is_whole: bool) -> Result<Diff> {
    let local = Local::new()?;
    let machine = &local.machine;
    let ((_, old), (live, new)) = (old.locked(&local)?, new.locked(&local)?);
    if (&old.registry, &old.name) != (&new.registry, &new.name) {
        return Err(Failure::usage(format!(
            "{} and {} are different packages; name two releases of one",
            old.name, new.name
        )));
    }
    let open = || {
        PackageSource::of(&live, machine, TIMEOUT)?
            .ok_or_else(|| Failure::usage("that names no package"))
    };
    let review = code::review(&open, Some(&old), &new, is_whole)?;
    Ok(Diff::of_code(
        review,
        &Context {
            server: &new.name,
            ..Context::default()
        },
    ))
}
