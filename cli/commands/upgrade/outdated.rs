//! What the registries have that is newer, and since when.

use std::{cmp::Ordering, collections::BTreeSet};

use consent_launch::{Machine, PackageSource};
use consent_ledger::now;
use consent_proof::{ServerName, Time, text::visible, time::rough};
use consent_review::render;
use consent_verdict::{
    block::{Blocks, Registry},
    subject::launch::{Launch, LivePackage, Lock, Locked, Package},
};
use rayon::prelude::*;
use serde::Serialize;

use super::current::{Current, package_of};
use crate::{
    exit::{Failure, Result},
    output,
    selection::TIMEOUT,
};

/// The launches that hold one release, and would get the same next one.
pub struct Upgrade {
    pub first: Current,
    pub others: Vec<Current>,
    pub report: Report,
}

/// Where the user wants the launches.
#[derive(Clone, Copy)]
pub struct Goal<'a> {
    pub version: Option<&'a str>,
    pub relocks: bool,
}

#[derive(Serialize)]
pub struct Report {
    pub registry: String,
    pub package: String,
    pub servers: BTreeSet<ServerName>,
    pub version: String,
    pub state: State,
    /// The version that it would move to.
    pub to: Option<String>,
    releases_behind: Option<usize>,
    /// When the first release after `version` was published.
    behind_since: Option<Time>,
    pub error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Current,
    Due,
    /// The move has some votes, and not this user's.
    Begun,
    /// The move has this user's vote, and needs another.
    Waiting,
    /// A block stops the release that it would move to.
    Blocked,
    /// It does not run from the store, so only `approve` moves it.
    Unlocked,
    Error,
}

impl Upgrade {
    /// Asks the registries about `all`. Nothing of a package is fetched or run.
    pub fn all(all: Vec<Current>, goal: Goal<'_>, machine: &Machine) -> Vec<Self> {
        let (mut keys, mut upgrades) = (Vec::new(), Vec::<Self>::new());
        for mut current in all {
            let is_wanted = |new: &Package| match goal.version {
                Some(version) => new.version == version,
                None => !goal.relocks || new.version == current.package.version,
            };
            let begun = current
                .begun
                .as_ref()
                .and_then(|vote| package_of(vote.content.subject()));
            let begun = begun.filter(|new| is_wanted(new)).cloned();
            if begun.is_none() {
                current.begun = None;
            }
            // A range, or a setting that leads to another registry, gives a launch an answer of its own.
            let key = match open(&current, machine) {
                Ok((source, asked)) if asked.spelling.is_some() && !source.redirects() => {
                    Some((current.package.clone(), asked.extras, begun))
                }
                _ => None,
            };
            let alike = keys.iter().position(|other| key.is_some() && *other == key);
            match alike.and_then(|index| upgrades.get_mut(index)) {
                Some(upgrade) => {
                    upgrade
                        .report
                        .servers
                        .insert(current.standing.name().clone());
                    upgrade.others.push(current);
                }
                None => {
                    keys.push(key);
                    upgrades.push(Self::of(current));
                }
            }
        }
        upgrades.par_iter_mut().for_each(|upgrade| {
            if let Err(failure) = upgrade.look_up(goal, machine) {
                (upgrade.report.state, upgrade.report.error) =
                    (State::Error, Some(failure.message));
            }
        });
        upgrades
    }

    fn of(first: Current) -> Self {
        let report = Report {
            registry: first.package.registry.clone(),
            package: first.package.name.clone(),
            servers: [first.standing.name().clone()].into(),
            version: first.package.version.clone(),
            state: State::Current,
            to: None,
            releases_behind: None,
            behind_since: None,
            error: None,
        };
        Self {
            first,
            others: Vec::new(),
            report,
        }
    }

    pub fn launches(&self) -> impl Iterator<Item = &Current> {
        [&self.first].into_iter().chain(&self.others)
    }

    /// The release that another reviewer has voted for.
    pub fn begun(&self) -> Option<&Package> {
        package_of(self.first.begun.as_ref()?.content.subject())
    }

    fn look_up(&mut self, goal: Goal<'_>, machine: &Machine) -> Result<()> {
        let (source, _) = open(&self.first, machine)?;
        let held = &self.first.package;
        let (Some(registry), true) = (Registry::named(&held.registry), source.is_stored()) else {
            self.report.state = State::Unlocked;
            return Ok(());
        };
        let has_my_vote = |it: &Current| {
            it.begun
                .iter()
                .any(|vote| vote.approval.reviewers.contains(it.standing.principal()))
        };
        let (state, to) = match (self.begun(), goal.version) {
            (Some(new), _) if self.launches().all(has_my_vote) => {
                (State::Waiting, new.version.clone())
            }
            (Some(new), _) => (State::Begun, new.version.clone()),
            (None, Some(version)) if version == held.version && !goal.relocks => return Ok(()),
            (None, Some(version)) => (State::Due, version.to_owned()),
            (None, None) if goal.relocks => (State::Due, held.version.clone()),
            (None, None) => {
                let newest = source.newest(false)?;
                // A mirror that lags, or a minimum release age, must not take anyone back.
                if newest == held.version
                    || registry
                        .compare(&newest, &held.version)
                        .is_some_and(Ordering::is_le)
                {
                    return Ok(());
                }
                (State::Due, newest)
            }
        };
        if let Some((count, since)) = behind(&source, registry, held, &to) {
            (self.report.releases_behind, self.report.behind_since) = (Some(count), since);
        }
        let next = Launch {
            package: Some(Package {
                version: to.clone(),
                lock: None,
                ..held.clone()
            }),
            ..Launch::default()
        };
        let blocks = Blocks::of(self.first.standing.held().authority());
        // One that the user has named is refused later, with the block.
        let is_blocked = goal.version.is_none() && blocks.against_launch("", Some(&next)).is_some();
        self.report.state = if is_blocked { State::Blocked } else { state };
        self.report.to = Some(to);
        Ok(())
    }
}

/// Keeps of `all` the launches of the one package that `to` is a release of, and returns its version.
pub fn choose_package<'t>(
    all: &mut Vec<Current>,
    to: &'t str,
    machine: &Machine,
) -> Result<&'t str> {
    let packages = |all: &[Current]| BTreeSet::from_iter(all.iter().map(Current::package_id));
    let (known, mut version) = (packages(all), to);
    if let Some((package, named)) = to.rsplit_once('@') {
        all.retain(|it| it.package_id() == package || it.package.name == package);
        version = named;
    } else if known.len() > 1 {
        // A package stays in question unless its registry says that it has no such version.
        let versions = |it: &Current| {
            open(it, machine)
                .ok()?
                .0
                .versions(it.package.lock.as_ref()?)
                .ok()
        };
        all.retain(|it| versions(it).is_none_or(|versions| versions.iter().any(|it| it == to)));
    }
    let cause = match packages(all).len() {
        1 => return Ok(version),
        0 => "no package",
        _ => "more than one package",
    };
    let choices = Vec::from_iter(known.iter().map(|it| format!("--to {it}@VERSION")));
    Err(Failure::usage(format!(
        "{} is a release of {cause} of that server; write {}",
        visible(to),
        visible(&choices.join(" or "))
    )))
}

/// The registry of the package of `current`, and that package as its launch asks for it.
pub fn open<'m>(
    current: &Current,
    machine: &'m Machine,
) -> Result<(PackageSource<'m>, LivePackage)> {
    PackageSource::of_recorded(&current.floating(), machine, TIMEOUT)?
        .ok_or_else(|| Failure::incomplete("the launch's command names no package"))
}

/// How many releases follow `held` up to `to`, and when the first came, as far as the registry says.
fn behind(
    source: &PackageSource<'_>,
    registry: Registry,
    held: &Package,
    to: &str,
) -> Option<(usize, Option<Time>)> {
    let is_before = |one: &str, other: &str| registry.compare(one, other) == Some(Ordering::Less);
    if !is_before(&held.version, to) {
        return None;
    }
    let index = match &held.lock {
        Some(lock) => lock.source.clone(),
        None => match source.private_registry(to).ok()? {
            Some(line) => line.split_once('=')?.1.to_owned(),
            None => "https://pypi.org/simple".into(),
        },
    };
    let lock = Lock {
        source: index,
        ..Lock::default()
    };
    let mut later = source.versions(&lock).ok()?;
    let is_final = |version: &str| version.chars().all(|c| c.is_ascii_digit() || c == '.');
    later
        .retain(|it| it == to || is_final(it) && is_before(&held.version, it) && is_before(it, to));
    let first = later
        .iter()
        .min_by(|one, other| registry.compare(one, other).unwrap_or(Ordering::Equal))?;
    let first = Locked {
        name: held.name.clone(),
        version: first.clone(),
        ..Locked::default()
    };
    let time = source
        .published(&lock, &first)
        .ok()
        .and_then(|published| published.time);
    Some((
        later.len(),
        time.and_then(|time| time.as_millisecond().try_into().ok())
            .map(Time::from_millis),
    ))
}

impl Report {
    pub fn names(&self) -> String {
        Vec::from_iter(self.servers.iter().map(ServerName::as_str)).join(", ")
    }

    /// How far behind it is, in words.
    pub fn lag(&self) -> String {
        let releases = self
            .releases_behind
            .map(|count| format!("{count} release{}", if count == 1 { "" } else { "s" }));
        let time = self.behind_since.map(|since| rough(now().since(since)));
        match Vec::from_iter(releases.into_iter().chain(time)) {
            parts if parts.is_empty() => "-".into(),
            parts => parts.join(", "),
        }
    }

    fn remark(&self) -> String {
        match self.state {
            State::Current => "up to date".into(),
            State::Due if self.to.as_ref() == Some(&self.version) => "to be locked again".into(),
            State::Due => self.lag(),
            State::Begun => "waits for your vote".into(),
            State::Waiting => "waits for another reviewer".into(),
            State::Unlocked => "not looked up; `consent approve NAME` moves it".into(),
            State::Blocked => "that release is blocked".into(),
            State::Error => "could not be looked up".into(),
        }
    }
}

/// Prints the table of `upgrades` as the result.
pub fn print<'a>(upgrades: impl Iterator<Item = &'a Upgrade>) {
    let mut lines = vec![Vec::from(
        ["server", "package", "held", "next", "behind"].map(String::from),
    )];
    lines.extend(upgrades.map(|Upgrade { report, .. }| {
        let to = report.to.clone().unwrap_or_else(|| "-".into());
        vec![
            report.names(),
            report.package.clone(),
            report.version.clone(),
            to,
            report.remark(),
        ]
    }));
    if lines.len() > 1 {
        output::styled(|width| render::columns(&lines, width));
    }
}
