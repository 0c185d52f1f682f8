//! Showing what is new in a package's code, before any of it runs.

use consent_launch::PackageSource;
use consent_proof::statement::CodeFinding;
use consent_review::{Context, Diff, code::CodeReview};
use consent_verdict::subject::{
    Subject,
    launch::{LiveLaunch, Package},
};

use super::review::Review;
use crate::{
    code,
    exit::{Failure, Result},
    output,
    selection::{Local, TIMEOUT, Target},
};

impl Review<'_> {
    /// Shows the code of the release that `live` has settled on. Returns its name and version.
    pub fn show_live_code(
        &self,
        live: &LiveLaunch,
        target: &Target,
        local: &Local,
    ) -> Result<Option<String>> {
        if !self.options.hides_text {
            self.refuse_known_to_agent()?;
            self.show_code(self.live_code(live, target, local)?);
        }
        Ok(live
            .package
            .as_ref()
            .and_then(|package| Some(format!("{} {}", package.name, package.version.as_ref()?))))
    }

    /// What is new in the code of the release that `live` has settled on.
    pub fn live_code(
        &self,
        live: &LiveLaunch,
        target: &Target,
        local: &Local,
    ) -> Result<Option<CodeReview>> {
        let package = live
            .package
            .as_ref()
            .filter(|package| !package.is_local_copy());
        let Some((package, version)) =
            package.and_then(|package| Some((package, package.version.clone()?)))
        else {
            return Ok(None);
        };
        let package = Package {
            registry: package.registry.clone(),
            name: package.name.clone(),
            version,
            overrides: Vec::new(),
            lock: package.lock.clone(),
        };
        let (machine, timeout) = (&local.machine, target.timeout);
        self.compare_code(&package, &|| {
            PackageSource::of(live, machine, timeout)?.ok_or_else(no_source)
        })
    }

    /// What is new in the code of the release in `subject`, which somebody else recorded. Unless the
    /// user has said that we `may_look_up`, they are asked before any host that its launch chose is reached.
    pub fn recorded_code(
        &self,
        subject: &Subject,
        local: &Local,
        may_look_up: bool,
    ) -> Result<Option<CodeReview>> {
        let Some((launch, package)) = subject
            .launch
            .as_ref()
            .and_then(|launch| Some((launch, launch.package.as_ref()?)))
        else {
            return Ok(None);
        };
        if package.local_copy().is_some() || self.is_reviewed(package) {
            return Ok(None);
        }
        let machine = &local.machine;
        let open = || {
            Ok(PackageSource::of_recorded(launch, machine, TIMEOUT)?
                .ok_or_else(no_source)?
                .0)
        };
        if !may_look_up
            && open()
                .is_ok_and(|source: PackageSource<'_>| source.is_stored() && source.redirects())
        {
            self.confirm_look_up(launch)?;
        }
        self.compare_code(package, &open)
    }

    /// Compares `new` with the newest release of it that a quorum has reviewed, unless it is one.
    fn compare_code<'s>(
        &self,
        new: &Package,
        open: &(impl Fn() -> Result<PackageSource<'s>> + Sync),
    ) -> Result<Option<CodeReview>> {
        if self.is_reviewed(new) || !open()?.is_stored() {
            return Ok(None);
        }
        // Of a version that was approved with no lock, nobody knows which bytes were reviewed.
        let old = self
            .releases(new)
            .find(|old| old.lock.is_some() || old.version != new.version);
        let review = code::review(open, old, new, self.options.code)?;
        Ok(Some(self.code.get_or_init(|| review).clone()))
    }

    /// What a vote for `subject` tells the other reviewers. With no lock, its bytes were not what was read.
    pub fn warnings_about(&self, subject: &Subject) -> Vec<CodeFinding> {
        match (self.code.get(), subject.lock()) {
            (Some(code), Some(_)) => code.warnings(),
            _ => Vec::new(),
        }
    }

    pub fn show_code(&self, review: Option<CodeReview>) {
        let context = Context {
            server: self.standing.name().as_str(),
            ..Context::default()
        };
        if let Some(review) = review {
            output::diff_aside(&Diff::of_code(review, &context));
        }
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
