//! Pointing out the exported variables that a guard would keep from a server, and declaring them.

use std::{
    collections::BTreeSet,
    sync::{Mutex, PoisonError},
};

use consent_launch::{
    Machine, PackageSource,
    variables::{self, Answer, Answers},
};
use consent_ledger::Home;
use consent_proof::{
    ServerName,
    text::{clip, visible},
};
use consent_verdict::subject::{
    Launch,
    launch::{LiveLaunch, Package, redact},
};
use rayon::prelude::*;

use crate::{
    code,
    exit::Result,
    notices::Notice,
    output::note,
    person,
    prompt::{Consent, has_terminal},
    selection::TIMEOUT,
    slots,
};

/// A server whose variables are looked at.
pub struct Server<'a> {
    pub label: &'a ServerName,
    pub live: &'a mut LiveLaunch,
    /// The approved launch that it follows, if there is one.
    pub approved: Option<&'a Launch>,
}

/// What a yes to a setting does.
#[derive(Clone, Copy, PartialEq)]
pub enum Declaring {
    /// It becomes part of the launch that is under review.
    ForReview,
    /// It becomes part of the launch on this machine, which then needs a review.
    OnMachine,
    /// It is not asked for, as the launch must stay what a digest says.
    SelectorsOnly,
    /// Nothing is asked or kept.
    Nothing,
}

/// Points out what `servers` would lose under a guard, and asks whether they may keep it. Says
/// whether a launch has changed. `--yes` declares no credential.
pub fn offer(
    servers: &mut [Server<'_>],
    machine: &Machine,
    consent: Consent,
    declaring: Declaring,
) -> Result<bool> {
    let home = Home::from_env()?;
    let mut answers = Answers::read(&home.data);
    let inherits = |it: &Server<'_>| it.live.command.is_some() && !it.live.own.exported.is_withheld;
    let mut selectors = answers.open_selectors(machine);
    // `wrap` also confirms for a guard that is in no config here.
    if declaring != Declaring::OnMachine {
        let lacks = |name: &str| {
            servers
                .iter()
                .any(|it| inherits(it) && !it.live.env.contains_key(name))
        };
        selectors.retain(|(name, _)| lacks(name));
    }
    offer_selectors(selectors, &mut answers, machine, consent, declaring)?;
    for server in servers.iter_mut() {
        slots::measure(server.live, machine);
    }

    // Only a review has asked the user before it reaches a registry that a launch chooses.
    let is_settled = matches!(declaring, Declaring::ForReview | Declaring::SelectorsOnly);
    let named: Vec<_> = servers
        .par_iter()
        .map(|it| named(it, machine, is_settled))
        .collect();
    let mut is_changed = false;
    for (server, names) in servers.iter_mut().zip(named) {
        let agreed = agreed(server, &names, consent, declaring)?;
        for name in &agreed {
            if declaring == Declaring::OnMachine {
                answers.add(Answer::Declare(server.live, name))?;
            }
            server.live.take_exported(name);
            is_changed = true;
        }
        let is_asked = consent.yes || has_terminal() || declaring == Declaring::SelectorsOnly;
        if is_asked && declaring != Declaring::Nothing && !names.is_empty() {
            let declined = names.iter().filter(|name| !agreed.contains(&name.as_str()));
            skip(server, declined, &mut answers, machine)?;
            Notice::remove_warnings(&home, server.label);
        }
    }
    Ok(is_changed)
}

/// Records that `server` is to run without the settings `names`.
fn skip<'n>(
    server: &Server<'_>,
    names: impl Iterator<Item = &'n String>,
    answers: &mut Answers,
    machine: &Machine,
) -> Result<()> {
    let live = &*server.live;
    let is_guarded = || {
        let entries = consent_configs::everywhere(machine).entries;
        let guarded = entries.iter().filter(|entry| entry.guard.is_some());
        guarded
            .flat_map(|entry| &entry.launch)
            .any(|it| it.identity() == live.identity())
    };
    for name in names {
        let answer = Answer::Skip(live, name);
        if answers.has(answer) {
            continue;
        }
        // This answer lifts a guard's block.
        if variables::is_steering(live, name)
            && is_guarded()
            && let Err(failure) = person::require_key(&format!("leave {name} out"))
        {
            note!("It stays unconfirmed: {}", failure.message);
            continue;
        }
        answers.add(answer)?;
    }
    Ok(())
}

fn offer_selectors(
    mut selectors: Vec<(&str, &str)>,
    answers: &mut Answers,
    machine: &Machine,
    consent: Consent,
    declaring: Declaring,
) -> Result<()> {
    // One command may review many servers in turn, and the answer is for all of them.
    static OFFERED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let mut offered = OFFERED.lock().unwrap_or_else(PoisonError::into_inner);
    selectors.retain(|(name, _)| offered.insert((*name).into()));
    if selectors.is_empty() {
        return Ok(());
    }
    note!("You export these choices of account, cluster, engine, proxy or version manager:");
    for (name, value) in &selectors {
        let value = match value.rsplit_once('@') {
            Some((_, host)) if variables::holds_password(name, value) => format!("*@{host}"),
            _ => redact(value),
        };
        note!("  {name}={}", visible(&value));
    }
    if declaring == Declaring::Nothing || !consent.yes && !has_terminal() {
        note!(
            "A server that could follow one is blocked until you confirm them with `consent wrap`."
        );
        return Ok(());
    }
    // Once there are guards, either answer lifts their block.
    let entries = consent_configs::everywhere(machine).entries;
    if entries.iter().any(|entry| entry.guard.is_some())
        && let Err(failure) = person::require_key("confirm new values for your servers")
    {
        if declaring == Declaring::OnMachine {
            return Err(failure);
        }
        note!("They stay unconfirmed: {}", failure.message);
        return Ok(());
    }
    let (secret, plain): (Vec<_>, Vec<_>) =
        (selectors.into_iter()).partition(|(name, value)| variables::holds_password(name, value));
    let question = |group: &[(&str, &str)]| {
        let names = Vec::from_iter(group.iter().map(|(name, _)| *name));
        format!("Pass {} on to your servers?", names.join(", "))
    };
    let passes_plain = !plain.is_empty() && (consent.yes || consent.offer(&question(&plain))?);
    let passes_secret = !secret.is_empty() && consent.offer(&question(&secret))?;
    for (group, passes) in [(plain, passes_plain), (secret, passes_secret)] {
        for (name, value) in group {
            if passes {
                answers.add(Answer::Pass(name, value))?;
                note!("{name} is passed on. Its value is yours, and stays on this machine.");
            } else {
                answers.add(Answer::LeaveOut(name, value))?;
                note!("{name} is left out{}.", why_not(consent));
            }
        }
    }
    Ok(())
}

fn why_not(consent: Consent) -> &'static str {
    if consent.yes {
        ", as --yes declares no credential"
    } else {
        ""
    }
}

/// Those of the settings `names` that the user wants `server` to have.
fn agreed<'n>(
    server: &Server<'_>,
    names: &'n [String],
    consent: Consent,
    declaring: Declaring,
) -> Result<Vec<&'n str>> {
    let label = server.label;
    if !names.is_empty() {
        note!(
            "{label}'s code names these variables, which you export and its launch does not declare:"
        );
    }
    let (mut secret, mut plain) = (Vec::new(), Vec::new());
    for (name, value) in &server.live.own.exported.values {
        let Some(name) = names.iter().find(|named| *named == name) else {
            continue;
        };
        if variables::is_credential(name, value) {
            note!("  {name} (a credential)");
            secret.push(name.as_str());
        } else {
            note!("  {name}={}", clip(&visible(&value.expose()), 200));
            plain.push(name.as_str());
        }
    }
    let may_ask = matches!(declaring, Declaring::ForReview | Declaring::OnMachine);
    let mut agreed = Vec::new();
    for (group, is_presumed) in [(plain, consent.yes), (secret, false)] {
        if group.is_empty() {
            continue;
        }
        let listed = group.join(", ");
        if may_ask && (is_presumed || consent.offer(&format!("Declare {listed} for {label}?"))?) {
            note!("{label} gets {listed}, as part of its launch.");
            agreed.extend(group);
        } else {
            let why = if may_ask { why_not(consent) } else { "" };
            note!(
                "Under a guard {label} runs without {listed}{why}. To pass a variable on, name it in the entry, or with --env."
            );
        }
    }
    Ok(agreed)
}

/// The exported settings that the arguments or the code of `server` name, and that it lacks.
fn named(server: &Server<'_>, machine: &Machine, is_settled: bool) -> Vec<String> {
    let live = &*server.live.with_exported(server.approved);
    let open = variables::undeclared(live, machine);
    let mut found = variables::named(live, machine, &open);
    // A release that is under review is not in the store yet.
    let archived = || -> Result<Vec<String>> {
        if !open.is_empty()
            && let Some(package) = release(live, server.approved, is_settled)
            && let Some(source) =
                PackageSource::of(live, machine, TIMEOUT)?.filter(PackageSource::is_stored)
        {
            return code::of_package(&source, &package);
        }
        Ok(Vec::new())
    };
    match archived() {
        Ok(texts) => {
            let is_named = |name: &&&str| {
                texts
                    .iter()
                    .any(|text| variables::names(text.as_bytes(), name))
            };
            found.extend(open.iter().filter(is_named).map(|name| (*name).to_owned()));
        }
        Err(failure) => note!(
            "warning: {}'s release was not searched for the variables that you export: {}",
            server.label,
            failure.message
        ),
    }
    Vec::from_iter(found)
}

/// The release that `live` has settled on, or else the one that it is held to.
fn release(live: &LiveLaunch, approved: Option<&Launch>, is_settled: bool) -> Option<Package> {
    let own = live.package.as_ref().filter(|it| !it.is_local_copy())?;
    let held = approved.and_then(|launch| launch.package.clone());
    match (&own.version, held) {
        (Some(version), held) if own.lock.is_some() || held.is_none() && is_settled => {
            Some(Package {
                registry: own.registry.clone(),
                name: own.name.clone(),
                version: version.clone(),
                overrides: Vec::new(),
                lock: own.lock.clone(),
            })
        }
        (_, held) => held,
    }
}
