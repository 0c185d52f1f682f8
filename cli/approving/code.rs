//! Showing what is new in a package's code, before any of it runs.

use consent_launch::Source;
use consent_review::{Context, Diff};
use consent_verdict::subject::{
    Subject,
    launch::{LiveLaunch, Package},
};

use super::review::Review;
use crate::{
    code,
    exit::{Failure, Result},
    output,
    target::{Local, TIMEOUT, Target},
};

impl Review<'_> {
    /// Shows the code of the release that `live` has settled on. Returns its name and version.
    pub fn show_live_code(
        &self,
        live: &LiveLaunch,
        target: &Target,
        local: &Local,
    ) -> Result<Option<String>> {
        let Some((package, version)) = live
            .package
            .as_ref()
            .and_then(|package| Some((package, package.version.clone()?)))
        else {
            return Ok(None);
        };
        let named = format!("{} {version}", package.name);
        if !package.is_local_copy() {
            let package = Package {
                registry: package.registry.clone(),
                name: package.name.clone(),
                version,
                overrides: Vec::new(),
                lock: package.lock.clone(),
            };
            let (machine, timeout) = (&local.machine, target.timeout);
            self.show_code(&package, &|| {
                Source::of(live, machine, timeout)?.ok_or_else(no_source)
            })?;
        }
        Ok(Some(named))
    }

    /// Shows the code of the release in `subject`, which somebody else recorded. Unless the user has
    /// said that we `may_look_up`, they are asked before any host that its launch chose is reached.
    pub fn show_recorded_code(
        &self,
        subject: &Subject,
        local: &Local,
        may_look_up: bool,
    ) -> Result<()> {
        let Some((launch, package)) = subject
            .launch
            .as_ref()
            .and_then(|launch| Some((launch, launch.package.as_ref()?)))
        else {
            return Ok(());
        };
        if package.local_copy().is_some() || self.is_reviewed(package) {
            return Ok(());
        }
        let machine = &local.machine;
        let open = || {
            Ok(Source::of_recorded(launch, machine, TIMEOUT)?
                .ok_or_else(no_source)?
                .0)
        };
        if !may_look_up
            && open().is_ok_and(|source: Source<'_>| source.is_stored() && source.redirects())
        {
            self.confirm_look_up(launch)?;
        }
        self.show_code(package, &open)
    }

    /// Compares `new` with the newest release of it that a quorum has reviewed, unless it is one.
    fn show_code<'s>(
        &self,
        new: &Package,
        open: &(impl Fn() -> Result<Source<'s>> + Sync),
    ) -> Result<()> {
        if self.is_reviewed(new) || !open()?.is_stored() {
            return Ok(());
        }
        // Of a version that was approved with no lock, nobody knows which bytes were reviewed.
        let old = self
            .releases(new)
            .find(|old| old.lock.is_some() || old.version != new.version);
        let review = code::review(open, old, new, self.options.code)?;
        let context = Context {
            server: self.standing.name().as_str(),
            ..Context::default()
        };
        output::diff_aside(&Diff::of_code(review, &context));
        Ok(())
    }

    fn is_reviewed(&self, new: &Package) -> bool {
        self.releases(new)
            .any(|old| (&old.version, &old.lock) == (&new.version, &new.lock))
    }

    /// The releases of `package` that a quorum has reviewed, newest first.
    fn releases<'r>(&'r self, package: &'r Package) -> impl Iterator<Item = &'r Package> {
        let reviewed = self
            .reviewed()
            .filter_map(|subject| subject.launch.as_ref()?.package.as_ref());
        reviewed.filter(|old| (&old.registry, &old.name) == (&package.registry, &package.name))
    }
}

fn no_source() -> Failure {
    Failure::incomplete("the launch's command names no package")
}
