//! Settling which release a review is about, and showing how its install is going.

use std::{collections::BTreeSet, sync::Mutex, time::Duration};

use consent_launch::{LaunchError, Locking, Machine, PackageSource, Progress};
use consent_proof::{Format, text::visible};
use consent_review::{Context, Diff};
use consent_verdict::subject::launch::{Launch, LiveLaunch, LivePackage, Lock, Locked};
use indicatif::{ProgressBar, ProgressStyle};

use crate::{
    code,
    exit::Result,
    output::{self, note},
    prompt::Consent,
};

/// Gives a package its version and its lock.
pub struct Settler<'a> {
    pub machine: &'a Machine,
    pub timeout: Duration,
    /// Answers for builds and install scripts.
    pub consent: Consent,
    /// The launches that reviewers have signed, whose locks are reused, the newest first.
    pub signed: Vec<&'a Launch>,
    /// Makes a new lock, though one is signed.
    pub relocks: bool,
    /// Presumes a yes to install scripts. The caller shows [`new_scripts`] beside its own question,
    /// before anything is installed.
    pub asks_later: bool,
}

impl Settler<'_> {
    /// Fills in the version that a floating package of `live` would get now, and the lock if the
    /// ledger's format has locks. This contacts the registry, and runs no code unasked.
    pub fn settle(&self, live: &mut LiveLaunch) -> Result<()> {
        let source = PackageSource::of(live, self.machine, self.timeout)?;
        match (source, &mut live.package) {
            (Some(source), Some(package)) => self.settle_from(&source, package),
            _ => Ok(()),
        }
    }

    /// [`Settler::settle`], for a package whose `source` is at hand.
    pub fn settle_from(&self, source: &PackageSource<'_>, package: &mut LivePackage) -> Result<()> {
        let mut may_build = false;
        let version = match package.version.clone() {
            Some(version) => version,
            None => self.with_builds(source, package, &mut may_build, |may_build| {
                source.newest(may_build)
            })?,
        };
        package.version = Some(version.clone());
        if !source.is_stored() || package.is_local_copy() {
            return Ok(());
        }
        let mut signed = self.signed.iter().flat_map(|launch| &launch.package);
        if self.machine.format == Format::One {
            // With no lock, only this keeps another machine from taking a stranger's package.
            let known = signed.find(|ours| ours.name == package.name && ours.version == version);
            let is_known = known.is_some_and(|ours| {
                package
                    .overrides
                    .iter()
                    .all(|line| ours.overrides.contains(line))
            });
            if !is_known && let Some(line) = source.private_registry(&version)? {
                package.overrides.push(line);
                package.overrides.sort();
                package.overrides.dedup();
            }
            return Ok(());
        }
        let lock = match signed.find_map(|ours| package.lock_in(ours)) {
            Some(lock) if !self.relocks => lock.clone(),
            _ => {
                let lock = |may_build| {
                    source.lock(
                        &version,
                        Locking {
                            as_of: None,
                            may_build,
                        },
                    )
                };
                let mut lock = self.with_builds(source, package, &mut may_build, lock)?;
                if lock.runs_builds && !may_build {
                    lock.runs_builds = self.allows_scripts(&package.name, &version, &lock)?;
                }
                lock
            }
        };
        package.lock = Some(lock);
        Ok(())
    }

    /// Does `step` with no builds. Each that it needs is shown, and runs if the user agrees.
    fn with_builds<T>(
        &self,
        source: &PackageSource<'_>,
        package: &LivePackage,
        may_build: &mut bool,
        step: impl Fn(bool) -> std::result::Result<T, LaunchError>,
    ) -> Result<T> {
        let mut may_build_any = false;
        loop {
            match step(*may_build) {
                Err(need @ LaunchError::NeedsBuild { .. }) if !may_build_any => note!("{need}."),
                done => return Ok(done?),
            }
            let mut lock = source
                .unbuilt(package.version.as_deref())
                .unwrap_or_else(|error| {
                    note!("warning: {error}");
                    Lock::default()
                });
            self.show_unbuilt(source, package, &lock);
            lock.packages.retain(|locked| locked.builds);
            may_build_any = lock.packages.is_empty();
            let names = lock
                .packages
                .iter()
                .map(|it| format!("{} {}", it.name, it.version));
            self.consent
                .confirm(&match Vec::from_iter(names).join(", ") {
                    _ if may_build_any => {
                        "What would be built could not be read. Run that code now?".into()
                    }
                    names => format!("Build {}, which runs that code now?", visible(&names)),
                })?;
            source.allow_builds(&lock.packages);
            *may_build = true;
        }
    }

    fn show_unbuilt(&self, source: &PackageSource<'_>, package: &LivePackage, unbuilt: &Lock) {
        let signed = self.signed.iter().flat_map(|launch| &launch.package);
        let mut locks = signed
            .filter(|it| it.name == package.name)
            .flat_map(|it| &it.lock);
        let earlier = locks.next();
        let alone = |locked: &Locked| {
            code::review_alone(source, &package.registry, earlier, (unbuilt, locked))
        };
        let mut reviews = Vec::from_iter(unbuilt.packages.iter().map(alone));
        if unbuilt.builds().next().is_none() {
            let own = Locked {
                name: package.name.clone(),
                version: package.version.clone().unwrap_or("latest".into()),
                ..Locked::default()
            };
            let mut review = reviews.pop().unwrap_or_else(|| alone(&own));
            review.note_unread_build();
            reviews.push(review);
        }
        for review in reviews {
            let context = Context {
                server: &package.name,
                ..Context::default()
            };
            output::diff_aside(&Diff::of_code(review, &context));
        }
    }

    fn allows_scripts(&self, name: &str, version: &str, lock: &Lock) -> Result<bool> {
        let earlier = self
            .signed
            .iter()
            .flat_map(|launch| &launch.package)
            .find(|ours| ours.name == name);
        match earlier.and_then(|ours| ours.lock.as_ref()) {
            Some(answered) if builders(lock).is_subset(&builders(answered)) => {
                return Ok(answered.runs_builds);
            }
            _ if self.asks_later => return Ok(true),
            _ => {}
        }
        let builds = lock
            .builds()
            .map(|locked| format!("{} {}", locked.name, locked.version));
        note!(
            "Installing {name} {version} runs the install scripts or builds of {}. What they fetch is not pinned.",
            visible(&Vec::from_iter(builds).join(", "))
        );
        let question = "Let them run, here and wherever it is installed?";
        if crate::prompt::has_terminal() && !self.consent.yes {
            return self.consent.offer(question);
        }
        self.consent.confirm(question).map(|()| true)
    }
}

/// Says which install scripts and builds the `new` lock runs, and the `old` one did not.
pub fn new_scripts(old: Option<&Lock>, new: Option<&Lock>) -> Option<String> {
    let [old, new] = [old, new].map(|lock| {
        lock.filter(|lock| lock.runs_builds)
            .map(builders)
            .unwrap_or_default()
    });
    let names = Vec::from_iter(new.difference(&old).copied()).join(", ");
    if names.is_empty() {
        return None;
    }
    Some(format!(
        "the install scripts of {names} run, here and on every machine"
    ))
}

fn builders(lock: &Lock) -> BTreeSet<&str> {
    lock.builds().map(|locked| &*locked.name).collect()
}

/// Shows `progress` as a bar, if standard error is a terminal.
pub fn show(package: &str, progress: Progress) {
    static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);
    let Ok(mut shown) = BAR.lock() else { return };
    let (doing, count) = match progress {
        Progress::Locking => ("locking", None),
        Progress::Fetching { done, total } => ("fetching", Some((done, total))),
        Progress::Installing => ("installing", None),
        Progress::Building => ("running the install scripts of", None),
        Progress::Damaged { .. } | Progress::Displaced { .. } | Progress::Done => {
            if let Some(bar) = shown.take() {
                bar.finish_and_clear();
            }
            return Progress::log(package, progress);
        }
    };
    let bar = shown.get_or_insert_with(|| {
        let bar = ProgressBar::no_length();
        bar.enable_steady_tick(Duration::from_millis(120));
        bar
    });
    let template = match count {
        Some(_) => "{spinner} {msg} {wide_bar} {pos}/{len} {elapsed}",
        None => "{spinner} {msg} {elapsed}",
    };
    if let Ok(style) = ProgressStyle::with_template(template) {
        bar.set_style(style);
    }
    if let Some((done, total)) = count {
        bar.set_length(total as u64);
        bar.set_position(done as u64);
    }
    bar.set_message(format!("{doing} {}", visible(package)));
}
