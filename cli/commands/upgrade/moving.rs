//! Reviewing the next releases, and signing each launch again.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
};

use consent_ledger::Ledger;
use consent_proof::{Digest, statement::Scope};
use consent_review::{
    Context, Diff, Level,
    code::CodeReview,
    render::{self, Row},
};
use consent_verdict::subject::{Kind, Launch, Subject, launch::Package};

use super::{
    current::{Current, package_of},
    outdated::{Upgrade, open},
    reading,
};
use crate::{
    approving::{
        Failures, Options, Outcome, Proposal, Review, require_reviewer,
        screen::{self, Entry, Screen},
    },
    blocks, code,
    exit::{Exit, Failure, Result},
    output::{command_line, note, out},
    prompt::has_terminal,
    records::{Neighbours, approved_contents},
    release::{self, Settler},
    selection::{Input, Local, TIMEOUT, TargetArgs},
};

pub struct Moving<'a> {
    pub ledger: &'a Ledger,
    pub local: &'a Local,
    pub options: &'a Options,
    pub relocks: bool,
}

/// A next release, locked and compared, of which nothing has run.
struct Next<'a> {
    upgrade: &'a Upgrade,
    package: Package,
    /// Each launch that it is for, and that launch as it will be.
    launches: Vec<(&'a Current, Launch)>,
    code: CodeReview,
    /// What a yes would accept that no yes has before.
    warnings: Vec<String>,
    /// What stood beside the question whether to run it.
    told: Row,
}

/// One launch with its next release, ready to be signed.
struct Move<'a> {
    review: Review<'a>,
    proposal: Proposal,
    next: &'a Next<'a>,
}

impl Moving<'_> {
    pub fn run(&self, due: &[&Upgrade], failures: &mut Failures) -> Result<Vec<Outcome>> {
        let mut all: Vec<Next<'_>> = Vec::new();
        if due.len() > 1 {
            note!(
                "Locking {} releases and reading their code. None of it runs yet.",
                due.len()
            );
        }
        for upgrade in due {
            require_reviewer(self.ledger, &upgrade.first.standing)?;
            let next = self.prepare(upgrade, &all);
            all.extend(failures.note(upgrade.report.names(), next)?.flatten());
        }
        let (begun, fresh): (Vec<_>, Vec<_>) = all
            .into_iter()
            .partition(|next| next.upgrade.begun().is_some());
        let mut all = self.ask_to_run(fresh)?;
        all.extend(begun);

        let configured = TargetArgs::of_file(None).gather(self.local)?.targets;
        let neighbours = Neighbours::in_ledger(self.ledger);
        let mut moves = Vec::new();
        for next in &all {
            for (current, moved) in &next.launches {
                let propose = || -> Result<Move<'_>> {
                    let mut review = self.review(current)?;
                    review.code = next.code.clone().into();
                    let subject = match &current.begun {
                        Some(vote) => vote.content.subject().clone(),
                        None => {
                            reading::read(&review, current, moved.clone(), &configured, self.local)?
                        }
                    };
                    let proposal = review.propose(&subject, &neighbours.list())?;
                    Ok(Move {
                        review,
                        proposal,
                        next,
                    })
                };
                moves.extend(failures.note(current.standing.name(), propose())?);
            }
        }
        let (mut outcomes, mut moved) = (Vec::new(), BTreeMap::new());
        for one in self.ask_to_sign(moves)? {
            let Some(outcome) =
                failures.note(one.review.standing.name(), one.review.sign(&one.proposal))?
            else {
                continue;
            };
            if !self.options.sign.json {
                let mut how = format!("at {}", one.next.package.version);
                if outcome.scope != Scope::default() {
                    how = format!("{how}, for {}", outcome.scope);
                }
                out!("{}", outcome.in_short(&how));
            }
            if outcome.is_quorate() {
                moved.insert(&one.next.package.name, &one.next.package.version);
            }
            outcomes.push(outcome);
        }
        for target in &configured {
            if let (Input::Launch(live), Some(file)) = (&target.source, &target.file)
                && let Some(package) = &live.package
                && let Some((own, new)) = package.version.as_ref().zip(moved.get(&package.name))
                && own != *new
            {
                let (label, file) = (&target.label, self.local.short(file));
                note!(
                    "{label} in {} names {own}, and keeps it until you write {new} or latest there.",
                    file.display()
                );
            }
        }
        Ok(outcomes)
    }

    fn review(&self, current: &Current) -> Result<Review<'_>> {
        let mut review = Review::of(self.ledger, self.options, current.standing.clone())?;
        review.follows = Some(current.found.clone());
        review.begun = current.begun.as_ref().map(|vote| vote.approval.clone());
        review.is_together = true;
        Ok(review)
    }

    /// Locks the next release and reads its code. There is none if a new lock is the same as the old.
    fn prepare<'u>(&self, upgrade: &'u Upgrade, earlier: &[Next<'_>]) -> Result<Option<Next<'u>>> {
        let (first, machine) = (&upgrade.first, &self.local.machine);
        let package = match upgrade.begun() {
            Some(package) => package.clone(),
            None => self.lock(upgrade, earlier)?,
        };
        if package == first.package {
            note!(
                "{}: the dependencies of {} {} are up to date",
                upgrade.report.names(),
                package.name,
                package.version
            );
            return Ok(None);
        }
        let mut launches = Vec::new();
        let mut warnings = Vec::from_iter(release::new_scripts(
            first.package.lock.as_ref(),
            package.lock.as_ref(),
        ));
        for current in upgrade.launches() {
            let moved = current.moved_to(&package, open(current, machine)?.1.spelling.as_ref());
            let (standing, identity) = (&current.standing, &current.subject().identity);
            blocks::refuse(standing.held().authority(), standing.name(), |blocks| {
                blocks.against_launch(identity, Some(&moved))
            })?;
            launches.push((current, moved));
            if package.version == first.package.version {
                continue;
            }
            for ended in &standing.server().ended {
                let content = self.ledger.subject(ended.digest)?;
                let refused = content
                    .as_ref()
                    .and_then(|content| package_of(content.subject()));
                let warning = format!(
                    "this version was refused at entry {0}; see `consent show {0}`",
                    ended.index
                );
                if refused
                    .is_some_and(|it| (&it.name, &it.version) == (&package.name, &package.version))
                    && !warnings.contains(&warning)
                {
                    warnings.push(warning);
                }
            }
        }
        // Of a version that was approved with no lock, nobody knows which bytes were reviewed.
        let old =
            Some(&first.package).filter(|old| old.lock.is_some() || old.version != package.version);
        let code = code::review(
            &|| Ok(open(first, machine)?.0),
            old,
            &package,
            self.options.code,
        )?;
        Ok(Some(Next {
            upgrade,
            package,
            launches,
            code,
            warnings,
            told: Row::default(),
        }))
    }

    fn lock(&self, upgrade: &Upgrade, earlier: &[Next<'_>]) -> Result<Package> {
        let (held, machine) = (&upgrade.first.package, &self.local.machine);
        let (source, mut asked) = open(&upgrade.first, machine)?;
        asked.version.clone_from(&upgrade.report.to);
        // All who run one release should run the same bytes.
        let mut made = earlier
            .iter()
            .map(|next| &next.package)
            .filter(|it| it.overrides == held.overrides);
        if let Some(made) = made.find(|it| asked.lock_in(it).is_some()) {
            return Ok(made.clone());
        }
        let approvals = approved_contents(self.ledger, &upgrade.first.standing)?;
        let signed = approvals
            .iter()
            .flat_map(|found| &found.content.subject().launch);
        let settler = Settler {
            machine,
            timeout: TIMEOUT,
            consent: self.options.sign.consent,
            signed: [&upgrade.first.launch].into_iter().chain(signed).collect(),
            relocks: self.relocks,
            asks_later: true,
        };
        settler.settle_from(&source, &mut asked)?;
        Ok(Package {
            version: asked
                .version
                .ok_or_else(|| Failure::incomplete("the registry named no version"))?,
            overrides: asked.overrides,
            lock: asked.lock,
            ..held.clone()
        })
    }

    fn ask_to_run<'u>(&self, mut all: Vec<Next<'u>>) -> Result<Vec<Next<'u>>> {
        let (mut entries, mut unexpected) = (Vec::new(), Vec::new());
        for next in &mut all {
            let (report, first) = (&next.upgrade.report, &next.upgrade.first);
            let context = Context {
                server: first.standing.name().as_str(),
                ..Context::default()
            };
            let diff = Diff::of_code(next.code.clone(), &context);
            let cells = vec![
                next.versions(),
                report.lag(),
                screen::findings(&diff),
                next.size(),
            ];
            let mut entry = Entry::new(report.names(), cells, diff, next.warnings.clone());
            for (current, moved) in &next.launches {
                let presumed = Subject {
                    launch: Some(moved.clone()),
                    ..current.subject().clone()
                };
                // The locks have findings of their own, such as other bytes under an old version.
                for alarm in
                    render::alarms(&Diff::between(Some(current.subject()), &presumed, &context))
                {
                    let warning = format!("{}: {}", alarm.place, alarm.message);
                    if !next.told.alarms.contains(&alarm) {
                        entry.row.warnings.push(warning);
                        next.told.alarms.push(alarm);
                    }
                }
                let is_quiet = entry.row.alarms.is_empty() && entry.row.warnings.is_empty();
                if !is_quiet && !self.options.expects(&presumed) {
                    unexpected.push(presumed.digest());
                }
            }
            next.told.warnings.clone_from(&entry.row.warnings);
            entries.push(entry);
        }
        let screen = Screen::show(
            &["server", "version", "behind", "findings", "code"],
            &entries,
            self.options.sign.consent,
        );
        if !has_terminal() && !unexpected.is_empty() {
            return Err(needs_expecting(
                "nothing was run, as there is a high finding or a warning",
                &unexpected,
            ));
        }
        let chosen = screen.ask(|rows| match (&all[..], rows) {
            ([only], _) => format!(
                "Run {} {} to read its tools?",
                only.package.name, only.package.version
            ),
            (_, [row]) => format!("Run {} at the version above to read its tools?", row.name),
            _ => format!(
                "Run these {} releases, at the versions above, to read their tools?",
                rows.len()
            ),
        })?;
        Ok(screen::chosen(all, chosen))
    }

    fn ask_to_sign<'m>(&self, moves: Vec<Move<'m>>) -> Result<Vec<Move<'m>>> {
        let (mut entries, mut unexpected) = (Vec::<Entry>::new(), Vec::new());
        // The row of each move. One launch has one, in however many scopes it is approved.
        let mut rows = Vec::new();
        for Move {
            review,
            proposal,
            next,
        } in &moves
        {
            let mut proposal = proposal.clone();
            let is_same = |it: &Entry| {
                (&*it.row.name, it.diff.new) == (review.standing.name().as_str(), proposal.diff.new)
            };
            let known = entries.iter().position(is_same);
            rows.push(known.unwrap_or(entries.len()));
            if let Some(entry) = known.and_then(|row| entries.get_mut(row)) {
                let also = proposal.diff.scope.unwrap_or_default();
                for scopes in entry
                    .row
                    .cells
                    .last_mut()
                    .into_iter()
                    .chain(&mut entry.diff.scope)
                {
                    *scopes = format!("{scopes}; and also for {also}");
                }
                continue;
            }
            // A later reviewer was not asked whether to run it, and so has not seen its code yet.
            if next.upgrade.begun().is_some() {
                proposal.diff = proposal.diff.with_code(next.code.clone());
                proposal.earlier_code = None;
                proposal.warnings.extend_from_slice(&next.warnings);
            }
            let entry = proposal.entry().after(&next.told);
            let is_quiet = entry.row.alarms.is_empty()
                && entry.row.warnings.is_empty()
                && shows_the_same(&entry.diff);
            if !is_quiet && !self.options.expects(&proposal.subject) {
                unexpected.push(proposal.subject.digest());
            }
            entries.push(entry);
        }
        let screen = Screen::show(Proposal::HEADING, &entries, self.options.sign.consent);
        if !has_terminal() && !unexpected.is_empty() {
            return Err(needs_expecting(
                "nothing was signed, as more than the version has changed",
                &unexpected,
            ));
        }
        let chosen = screen.ask(|rows| match rows {
            [row] => format!("Upgrade {}?", row.name),
            _ => format!("Upgrade these {} launches?", rows.len()),
        })?;
        let is_chosen = |row: usize| chosen.get(row) == Some(&true);
        Ok(screen::chosen(
            moves,
            rows.into_iter().map(is_chosen).collect(),
        ))
    }
}

impl Next<'_> {
    fn versions(&self) -> String {
        match (&self.upgrade.report.version, &self.package.version) {
            (old, new) if old == new => format!("{old}, relocked"),
            (old, new) => format!("{old} -> {new}"),
        }
    }

    fn size(&self) -> String {
        let lines = self.code.own().map_or(0, |own| own.lines_changed());
        let others = self.code.packages.len() - usize::from(self.code.own().is_some());
        format!("{lines} lines, {others} dependencies")
    }
}

/// Whether the model is shown what it was before. A server that names its own version does not count.
fn shows_the_same(diff: &Diff) -> bool {
    diff.groups.iter().all(|group| match group.list {
        None => true,
        Some(Kind::Server) => group.level() < Some(Level::Medium),
        Some(_) => false,
    })
}

/// The refusal of what a script has not named, with this run's command line naming it.
fn needs_expecting(cause: &str, digests: &[Digest]) -> Failure {
    let given = env::args_os()
        .skip(1)
        .map(|word| word.to_string_lossy().into_owned());
    let expected = BTreeSet::from_iter(digests)
        .into_iter()
        .flat_map(|digest| ["--expect".into(), digest.to_string()]);
    let command = command_line(["consent".into()].into_iter().chain(given).chain(expected));
    Failure::new(
        Exit::NeedsReview,
        format!("{cause}, and there is no terminal. To accept what is shown above:\n  {command}"),
    )
}
