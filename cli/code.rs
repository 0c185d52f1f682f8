//! Fetching what a review of code needs. Nothing of a package is run or unpacked on disk.

use std::{collections::BTreeMap, fs, path::PathBuf};

use consent_launch::{Locking, PackageSource};
use consent_ledger::now;
use consent_proof::Time;
use consent_review::code::{CodeReview, Comparison, Evidence, Publication, Release};
use consent_verdict::subject::launch::{Lock, Locked, Package};
use rayon::prelude::*;

use crate::{
    exit::{Failure, Result},
    prompt::has_terminal,
};

/// The registry is asked who published this many changed packages, as each question starts npm.
const MOST_ASKED: usize = 100;
/// After a failure, this many archives are tried one by one. With no network, each would wait.
const MOST_RETRIED: usize = 8;

/// Reviews the code of `new`, against `old` if there is one. A package with no lock is locked as
/// it would be today. `open` is called for each thread, as a source serves one at a time.
pub fn review<'a>(
    open: &(impl Fn() -> Result<PackageSource<'a>> + Sync),
    old: Option<&Package>,
    new: &Package,
    is_whole: bool,
) -> Result<CodeReview> {
    let source = open()?;
    let mut fetched = Fetched::default();
    let (old_lock, new_lock) = (
        old.map(|old| fetched.lock(&source, old)),
        fetched.lock(&source, new),
    );
    let before = old.zip(old_lock.as_ref());
    let comparison = Comparison::new(before.map(release), release((new, &new_lock)));
    let pairs = comparison.pairs();
    fetched.fetch(&source, &comparison, old_lock.as_ref(), &new_lock);
    let asked = Vec::from_iter(
        pairs
            .iter()
            .filter(|(_, locked)| old.is_some() || locked.name == new.name)
            .take(MOST_ASKED),
    );
    let answers = asked
        .par_iter()
        .map_init(open, |source, &&(earlier, locked)| {
            let ask = |lock, locked: &Locked| {
                Some((
                    locked.clone(),
                    publication(source.as_ref().ok()?, lock, locked)?,
                ))
            };
            let later = ask(&new_lock, locked);
            // The earlier version matters only where there is something to compare.
            let is_told = later.as_ref().is_some_and(|(_, told)| {
                told.publisher.is_some() || told.provenance == Some(false)
            });
            let earlier = if is_told {
                old_lock.as_ref().zip(earlier)
            } else {
                None
            };
            [earlier.and_then(|(lock, locked)| ask(lock, locked)), later]
        });
    fetched.publications = answers.flatten().flatten().collect();
    if !is_whole && old.is_some() && has_terminal() {
        return Ok(comparison.review(&fetched, true, now()).abridged());
    }
    Ok(comparison.review(&fetched, is_whole, now()))
}

/// The texts of the code of `package` itself, without its dependencies.
pub fn of_package(source: &PackageSource<'_>, package: &Package) -> Result<Vec<String>> {
    let mut fetched = Fetched::default();
    let lock = fetched.lock(source, package);
    let own = || lock.packages.iter().filter(|it| it.name == package.name);
    fetched.fetch_each(source, &lock, own());
    let mut texts = Vec::new();
    for locked in own() {
        let archive = fetched.archive(locked).map_err(Failure::incomplete)?;
        texts.extend(consent_review::code::texts(&archive));
    }
    Ok(texts)
}

/// Reviews one package of a lock by itself, against its version in an `earlier` lock if that has one.
pub fn review_alone(
    source: &PackageSource<'_>,
    registry: &str,
    earlier: Option<&Lock>,
    (lock, locked): (&Lock, &Locked),
) -> CodeReview {
    let alone = |lock: &Lock| {
        let mut lock = lock.clone();
        lock.packages.retain(|it| it.name == locked.name);
        lock
    };
    let (old, new) = (earlier.map(alone), alone(lock));
    let release = |lock, version| Release {
        registry,
        name: &locked.name,
        version,
        lock,
    };
    let before = old
        .as_ref()
        .and_then(|lock| Some(release(lock, &lock.packages.first()?.version)));
    let comparison = Comparison::new(before, release(&new, &locked.version));
    let mut fetched = Fetched::default();
    fetched.fetch(source, &comparison, old.as_ref(), &new);
    comparison.review(&fetched, false, now())
}

fn release<'a>((package, lock): (&'a Package, &'a Lock)) -> Release<'a> {
    Release {
        registry: &package.registry,
        name: &package.name,
        version: &package.version,
        lock,
    }
}

/// What a registry that does not answer would have said is shown as unknown.
fn publication(source: &PackageSource<'_>, lock: &Lock, locked: &Locked) -> Option<Publication> {
    let published = source.published(lock, locked).ok()?;
    let millis = published
        .time
        .and_then(|time| time.as_millisecond().try_into().ok());
    Some(Publication {
        time: millis.map(Time::from_millis),
        publisher: published.publisher,
        provenance: published.provenance,
    })
}

#[derive(Default)]
struct Fetched {
    /// Each archive's file, or why there is none.
    archives: BTreeMap<Locked, std::result::Result<PathBuf, String>>,
    publications: BTreeMap<Locked, Publication>,
}

impl Fetched {
    /// The lock of `package`. If none can be made, one whose only archive is missing for that cause.
    fn lock(&mut self, source: &PackageSource<'_>, package: &Package) -> Lock {
        let lock = package
            .lock
            .clone()
            .map_or_else(|| source.lock(&package.version, Locking::default()), Ok);
        lock.unwrap_or_else(|error| {
            let own = Locked {
                name: package.name.clone(),
                version: package.version.clone(),
                ..Locked::default()
            };
            self.archives.insert(own.clone(), Err(error.to_string()));
            Lock {
                packages: vec![own],
                ..Lock::default()
            }
        })
    }

    fn fetch(
        &mut self,
        source: &PackageSource<'_>,
        of: &Comparison<'_>,
        old: Option<&Lock>,
        new: &Lock,
    ) {
        let later = Vec::from_iter(of.pairs().iter().flat_map(|(_, new)| of.archives(new)));
        self.fetch_each(source, new, later.iter());
        if let Some(old) = old {
            let earlier = of.pairs().iter().filter_map(|(old, _)| *old);
            let earlier = Vec::from_iter(earlier.flat_map(|old| of.archives(old)));
            self.fetch_each(source, old, earlier.iter());
        }
    }

    fn fetch_each<'l>(
        &mut self,
        source: &PackageSource<'_>,
        lock: &Lock,
        packages: impl Iterator<Item = &'l Locked>,
    ) {
        let packages = Vec::from_iter(packages.filter(|locked| !locked.hashes.is_empty()));
        let mut failures = 0;
        match source.archives(lock, &packages) {
            Ok(files) => self
                .archives
                .extend(packages.into_iter().cloned().zip(files.into_iter().map(Ok))),
            Err(error) => {
                for locked in packages {
                    let files = if failures < MOST_RETRIED {
                        source
                            .archives(lock, &[locked])
                            .map_err(|error| error.to_string())
                    } else {
                        Err(error.to_string())
                    };
                    failures += usize::from(files.is_err());
                    self.archives.insert(
                        locked.clone(),
                        files.map(|files| files.into_iter().collect()),
                    );
                }
            }
        }
    }
}

impl Evidence for Fetched {
    fn archive(&self, locked: &Locked) -> std::result::Result<Vec<u8>, String> {
        let file = self
            .archives
            .get(locked)
            .ok_or("it is built from a git commit")?
            .clone()?;
        match fs::metadata(&file) {
            Ok(about) if about.len() > 512 << 20 => Err("it is over 512 MiB".into()),
            _ => fs::read(file).map_err(|error| error.to_string()),
        }
    }

    fn publication(&self, locked: &Locked) -> Publication {
        self.publications.get(locked).cloned().unwrap_or_default()
    }
}
