//! Approving many servers at a terminal, with one question for all of them at each step.
//!
//! The steps are those of one server: look its package up, run it, sign. A server that fails a step,
//! or that the user leaves out, takes no further one.

use consent_ledger::Ledger;
use consent_proof::{
    text::{clip, listed},
    time::rough,
};
use consent_review::{Context, Diff, Level, Seen, render::Row};
use consent_verdict::subject::{Launch, Subject, launch::Position};

use super::{
    Options,
    batch::Failures,
    capture::{LookUp, Plan},
    decide::Proposal,
    outcome::Outcome,
    review::{Review, require_reviewer},
    screen::{self, Entry, Screen},
};
use crate::{
    exit::Result,
    output::{note, out},
    prompt::Consent,
    records::Neighbours,
    release,
    selection::{Gathered, Input, Local, Target},
};

/// A command of more characters is cut short in the table, and a warning says so.
const LONGEST_COMMAND: usize = 240;

pub struct Server<'a> {
    target: &'a Target,
    pub review: Review<'a>,
    /// A snapshot has none.
    plan: Option<Plan>,
    /// What has stood beside earlier questions.
    pub told: Row,
}

pub fn approve(
    ledger: &Ledger,
    options: &Options,
    gathered: &Gathered,
    local: &Local,
) -> Result<(Vec<Outcome>, Failures)> {
    if let Some(first) = gathered.targets.first() {
        require_reviewer(ledger, &*ledger.lookup(&first.label)?)?;
    }
    let mut failures = Failures::of(gathered);
    let read = read(ledger, options, &gathered.targets, local, &mut failures)?;
    let outcomes = sign(ledger, options, &read, local, &mut failures)?;
    Ok((outcomes, failures))
}

/// Takes `targets` through each step but the last, and returns what they amount to.
pub fn read<'a>(
    ledger: &'a Ledger,
    options: &'a Options,
    targets: impl IntoIterator<Item = &'a Target>,
    local: &Local,
    failures: &mut Failures,
) -> Result<Vec<(Server<'a>, Subject)>> {
    let (mut all, mut launches) = (Vec::new(), Vec::new());
    for target in targets {
        let Some(server) =
            failures.note(&target.label, Server::open(ledger, options, target, local))?
        else {
            continue;
        };
        // Several clients often have the very same entry.
        let key = (
            server.review.standing.name().clone(),
            server.review.keeps_version,
            server.launch(local),
        );
        if !launches.contains(&key) {
            launches.push(key);
            all.push(server);
        }
    }

    let is_redirected = |plan: &Plan| plan.look_up == LookUp::Redirected;
    let all = ask(
        all,
        is_redirected,
        false,
        local,
        failures,
        "Look up the packages of",
        "with these settings",
    )?;
    let mut settled = Vec::new();
    for mut server in all {
        let step = match &mut server.plan {
            Some(plan) if plan.look_up != LookUp::Pull => {
                server.review.settle(plan, server.target, local)
            }
            _ => Ok(()),
        };
        if failures.note(&server.target.label, step)?.is_some() {
            settled.push(server);
        }
    }
    ask_about_variables(&mut settled, local)?;
    ask_about_credentials(&mut settled, options.sign.consent)?;
    let is_new = |plan: &Plan| !plan.is_approved;
    let all = ask(
        settled,
        is_new,
        true,
        local,
        failures,
        "Run",
        "as shown above, to read the tools",
    )?;

    let mut read = Vec::new();
    for mut server in all {
        if let Some(subject) = failures.note(&server.target.label, server.read(local))? {
            read.push((server, subject));
        }
    }
    Ok(read)
}

impl<'a> Server<'a> {
    fn open(
        ledger: &'a Ledger,
        options: &'a Options,
        target: &'a Target,
        local: &Local,
    ) -> Result<Self> {
        let mut review = Review::open(ledger, options, target, local)?;
        (review.keeps_version, review.is_together) = (target.guard().is_some(), true);
        let plan = match &target.source {
            Input::Launch(live) => Some(review.plan(live, target, local)?),
            Input::Snapshot(_) => None,
        };
        Ok(Self {
            target,
            review,
            plan,
            told: Row::default(),
        })
    }

    fn launch(&self, local: &Local) -> Option<Launch> {
        Some(self.plan.as_ref()?.record(self.target, local))
    }

    /// Its launch as an entry of a screen, and `with_code`, what is new in its package.
    fn entry(&self, plan: &Plan, with_code: bool, local: &Local) -> Result<Entry> {
        let (launch, identity) = (plan.record(self.target, local), plan.live.identity());
        let context = Context {
            server: self.target.label.as_str(),
            ..Context::default()
        };
        let seen = Seen {
            identity: &identity,
            launch: Some(&launch),
            observation: None,
            guarded: false,
        };
        let mut diff = Diff::observed(self.review.reviewed(), &seen, &context);
        if with_code && let Some(code) = self.review.live_code(&plan.live, self.target, local)? {
            diff = diff.with_code(code);
        }
        let old = plan
            .followed
            .as_ref()
            .filter(|old| old.approval.is_quorate())
            .and_then(|old| old.content.subject().lock());
        let new = plan.live.package.as_ref();
        let mut warnings = Vec::from_iter(release::new_scripts(
            old,
            new.and_then(|package| package.lock.as_ref()),
        ));
        let command = command_of(&launch);
        if command.chars().count() > LONGEST_COMMAND {
            warnings.push("its launch is too long for the table; read its review".into());
        }
        let version = new
            .and_then(|package| package.version.clone())
            .unwrap_or_else(|| "-".into());
        let mut size = Vec::new();
        if let Some(code) = &diff.code {
            size.push(format!(
                "{} dependencies",
                code.packages.len().saturating_sub(1)
            ));
            let published = code.own().and_then(|own| own.published.time);
            size.extend(published.map(|time| format!("{} old", rough(code.time.since(time)))));
            size.extend(
                diff.level()
                    .filter(|it| *it >= Level::Medium)
                    .map(|it| it.to_string()),
            );
        }
        let cells = vec![
            version,
            size.join(", "),
            clip(&command, LONGEST_COMMAND).into(),
        ];
        Ok(Entry::new(&self.target.label, cells, diff, warnings).after(&self.told))
    }

    fn read(&mut self, local: &Local) -> Result<Subject> {
        let Some(plan) = &mut self.plan else {
            return self.review.subject(self.target, local);
        };
        if plan.look_up == LookUp::Pull {
            self.review.settle(plan, self.target, local)?;
        }
        self.review.read(plan, self.target, local)
    }
}

/// `launch` on one line, much as a shell would have it.
fn command_of(launch: &Launch) -> String {
    let words = launch.values().map(|(position, value)| match position {
        Position::Command | Position::Arg(_) | Position::Url => value.to_string(),
        Position::Env(name) => format!("{name}={value}"),
        _ => format!("{position}={value}"),
    });
    let overrides = launch
        .package
        .iter()
        .flat_map(|package| package.overrides.clone());
    Vec::from_iter(words.chain(overrides)).join(" ")
}

/// Asks one question about the servers whose plan `needs_it`. Returns those that may go on.
fn ask<'a>(
    all: Vec<Server<'a>>,
    needs_it: impl Fn(&Plan) -> bool,
    with_code: bool,
    local: &Local,
    failures: &mut Failures,
    verb: &str,
    how: &str,
) -> Result<Vec<Server<'a>>> {
    let (mut others, mut asked, mut entries) = (Vec::new(), Vec::new(), Vec::new());
    for mut server in all {
        let Some(plan) = server.plan.as_ref().filter(|plan| needs_it(plan)) else {
            others.push(server);
            continue;
        };
        if let Some(entry) =
            failures.note(&server.target.label, server.entry(plan, with_code, local))?
        {
            server.told.alarms.extend_from_slice(&entry.row.alarms);
            server.told.warnings.extend_from_slice(&entry.row.warnings);
            entries.push(entry);
            asked.push(server);
        }
    }
    let screen = Screen::show(
        &[
            "server",
            "version",
            if with_code { "code" } else { "" },
            "starts",
        ],
        &entries,
        Consent::default(),
    );
    let answer = screen.ask(|rows| format!("{verb} {} {how}?", counted(rows)))?;
    others.extend(screen::chosen(asked, answer));
    Ok(others)
}

pub fn counted(rows: &[&Row]) -> String {
    match rows {
        [only] => only.name.clone(),
        _ => format!("these {} servers", rows.len()),
    }
}

fn ask_about_variables(all: &mut [Server<'_>], local: &Local) -> Result<()> {
    for Server {
        target,
        review,
        plan,
        ..
    } in all
    {
        if let Some(plan) = plan {
            review.offer_variables(&target.label, plan, local)?;
        }
    }
    Ok(())
}

/// Asks once whose the credentials are. What only may be a secret is sealed, as when nobody is asked.
fn ask_about_credentials(all: &mut [Server<'_>], consent: Consent) -> Result<()> {
    let (mut credentials, mut doubts) = (Vec::new(), Vec::new());
    for Server { target, plan, .. } in &*all {
        let named = |position: String| format!("{} {position}", target.label);
        if let Some(plan) = plan.as_ref().filter(|plan| !plan.is_approved) {
            if !plan.choices.slots {
                credentials.extend(plan.open_credentials().into_iter().map(named));
            }
            doubts.extend(plan.live.doubts(&plan.choices).into_iter().map(named));
        }
    }
    if !doubts.is_empty() {
        note!(
            "These may be secrets, and are sealed unless --not-secret names them: {}",
            listed(&doubts, 300)
        );
    }
    if credentials.is_empty() {
        return Ok(());
    }
    note!("These hold a credential: {}", credentials.join(", "));
    if consent.offer(
        "Let each user have their own and rotate it, rather than approve these values only?",
    )? {
        for plan in all
            .iter_mut()
            .flat_map(|server| &mut server.plan)
            .filter(|plan| !plan.is_approved && !plan.choices.slots)
        {
            let positions = plan.open_credentials();
            plan.choices.secrets.extend(positions);
        }
    }
    Ok(())
}

fn sign(
    ledger: &Ledger,
    options: &Options,
    read: &[(Server<'_>, Subject)],
    local: &Local,
    failures: &mut Failures,
) -> Result<Vec<Outcome>> {
    // They will share a model with each other too.
    let neighbours = Neighbours::in_ledger(ledger);
    let mut others = neighbours.list();
    others.extend(
        read.iter()
            .map(|(server, subject)| (server.review.standing.name().as_str(), subject)),
    );

    let (mut outcomes, mut proposals, mut entries, mut seen) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (server, subject) in read {
        let key = (server.review.standing.name(), subject.digest());
        if seen.contains(&key) {
            continue;
        }
        seen.push(key);
        match failures.note(
            &server.target.label,
            server.review.propose(subject, &others),
        )? {
            Some(Proposal {
                signed: Some(approval),
                ..
            }) => outcomes.push(Outcome::of(&approval, subject)),
            Some(proposal) => {
                entries.push(proposal.entry().after(&server.told));
                proposals.push((server, proposal));
            }
            None => {}
        }
    }
    if !outcomes.is_empty() {
        let names = Vec::from_iter(outcomes.iter().map(|outcome| outcome.server.as_str()));
        note!(
            "You have signed these already, as they are: {}",
            names.join(", ")
        );
    }
    let screen = Screen::show(Proposal::HEADING, &entries, options.sign.consent);
    let answer = screen.ask(|rows| format!("Approve {}?", counted(rows)))?;
    for (server, proposal) in screen::chosen(proposals, answer) {
        let Server { target, review, .. } = server;
        let Some(outcome) = failures.note(&target.label, review.sign(&proposal))? else {
            continue;
        };
        if !options.sign.json {
            out!(
                "{}",
                outcome.in_short(&format!(
                    "as {}",
                    clip(&proposal.subject.digest().to_string(), 19)
                ))
            );
        }
        outcomes.push(outcome);
        if let Input::Launch(live) = &target.source {
            failures.note(
                &target.label,
                review.keep_release(live, &proposal.subject, local),
            )?;
        }
    }
    Ok(outcomes)
}
