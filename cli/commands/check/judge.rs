//! Judging a target: its launch first, and only then what its server shows.

use std::{cell::OnceCell, path::Path};

use consent_proof::{ServerName, lookup::Standing, text::visible};
use consent_verdict::{
    subject::launch::{Choices, LiveLaunch},
    verdict::{Approved, Reason, Seen, Verdict},
};

use super::{
    evidence::Evidence,
    report::{Finding, Report},
};
use crate::{
    exit::{Failure, Result},
    filter,
    output::command_line,
    records::{Neighbours, Records},
    survey::{Prepared, held},
    target::{Gathered, Local, Source, Target},
};

pub struct Checker<'a> {
    pub records: &'a Records,
    /// Fetched for the first diff.
    pub neighbours: OnceCell<Neighbours>,
    may_start: bool,
    local: &'a Local,
    pub environment: Option<&'a str>,
}

impl<'a> Checker<'a> {
    pub fn new(
        records: &'a Records,
        local: &'a Local,
        environment: Option<&'a str>,
        may_start: bool,
    ) -> Self {
        Self {
            records,
            neighbours: OnceCell::new(),
            may_start,
            local,
            environment,
        }
    }

    /// The report on each fault and target in turn, with its file and that file's client.
    pub fn each<'g>(
        &self,
        gathered: &'g Gathered,
    ) -> impl Iterator<Item = (Report, Option<&'g Path>, Option<&'g str>)> {
        let failed = |server: &ServerName, failure: Failure| Report {
            server: server.clone(),
            finding: Finding::Error {
                error: failure.message,
                exit: failure.exit,
            },
        };
        let faults = (gathered.faults.iter()).map(move |(name, problem)| {
            (
                failed(name, Failure::incomplete(problem)),
                Some(&*problem.file),
                None,
            )
        });
        faults.chain(gathered.targets.iter().map(move |target| {
            let own = target
                .guard()
                .and_then(|guard| guard.environment.as_deref());
            let report = match own.filter(|_| self.environment.is_none()) {
                Some(own) => {
                    Checker::new(self.records, self.local, Some(own), self.may_start).check(target)
                }
                None => self.check(target),
            };
            let report = report.unwrap_or_else(|failure| failed(&target.label, failure));
            (
                report,
                target.file.as_deref(),
                target.entry.as_ref().map(|entry| entry.client),
            )
        }))
    }

    fn check(&self, target: &Target) -> Result<Report> {
        if let Some(report) = self.unlocked(target) {
            return Ok(report);
        }
        match &target.source {
            Source::Launch(live) => self.check_launch(target, live),
            Source::Snapshot(snapshot) => {
                let observations = snapshot.observations();
                let standing = self.records.lookup(&target.label)?;
                let refused = match self.records.judge(
                    &standing,
                    &Seen::snapshot(&observations).environment(self.environment),
                )? {
                    Verdict::Approved(approved) => {
                        return Ok(Report::approved(&standing, &approved, "the snapshot"));
                    }
                    Verdict::Refused(refused) => refused,
                };
                let subject = snapshot.subject(target.label.as_str());
                let evidence = refused.nearest.as_deref().map(|nearest| {
                    let old = nearest.found.content.subject();
                    let differing = observations
                        .iter()
                        .find(|seen| !old.mismatches(seen, false).is_empty());
                    self.changed(&standing, nearest, subject.clone(), differing)
                });
                let evidence = evidence.unwrap_or_else(|| Evidence {
                    diff: self.first_look(target, &subject, &refused),
                    requested: Some(subject.digest()),
                    ..Evidence::default()
                });
                Ok(self.refusal(target, &standing, &refused, evidence))
            }
        }
    }

    fn check_launch(&self, target: &Target, live: &LiveLaunch) -> Result<Report> {
        let (ledger, local) = (self.records, self.local);
        // Resolving a version runs the package manager, so all else must be approved first.
        let held = held(live);
        let (standing, verdict) =
            ledger.find(&target.label, &live.identity(), &self.seen(&held))?;
        let (live, verdict) = match verdict {
            Verdict::Approved(_) if floats_free(live) && self.may_start => {
                let resolved = target.resolved(live, local)?;
                let verdict = ledger.judge(&standing, &self.seen(&resolved))?;
                (resolved, verdict)
            }
            verdict => (held, verdict),
        };
        let prepared = Prepared {
            live: &live,
            target,
            local,
        };
        if let Verdict::Approved(approved) = &verdict
            && let Some(report) = self.unfiltered(target, &standing, approved)
        {
            return Ok(report);
        }
        let approved = match verdict {
            Verdict::Approved(approved) if self.may_start && prepared.is_server() => approved,
            Verdict::Approved(approved) => {
                return Ok(Report::approved(
                    &standing,
                    &approved,
                    "the launch alone, with nothing started",
                ));
            }
            Verdict::Refused(refused) => {
                return Ok(self.refusal(
                    target,
                    &standing,
                    &refused,
                    self.unstarted(&prepared, &standing, &refused),
                ));
            }
        };
        let launch = prepared.record(
            Some(approved.newest().content.subject()),
            &Choices::default(),
        );
        // Only a guard holds dependencies to the approval's date.
        let approved_at = target
            .guard()
            .map(|_| approved.newest().approval.latest.time);
        let observation = prepared.observe(&launch, approved_at)?;
        // The server may have taken minutes, and a revocation may have come meanwhile.
        let standing = ledger.lookup(standing.name())?;
        let seen = self.seen(&live).guarded(target.guard().is_some());
        let refused = match ledger.judge(&standing, &seen.showing(&observation))? {
            Verdict::Approved(approved) => {
                return Ok(Report::approved(
                    &standing,
                    &approved,
                    "the launch and the running server",
                ));
            }
            Verdict::Refused(refused) => refused,
        };
        let evidence = refused
            .nearest
            .as_deref()
            .filter(|nearest| nearest.launch.is_empty());
        let evidence =
            evidence.map(|nearest| self.recaptured(&prepared, &standing, nearest, &observation));
        let evidence = Evidence {
            secrets: live.scrubber([&launch]),
            ..evidence.unwrap_or_default()
        };
        Ok(self.refusal(target, &standing, &refused, evidence))
    }

    /// Refuses a config's entry that would show this user what the Cedar policy keeps from them.
    fn unfiltered(
        &self,
        target: &Target,
        standing: &Standing,
        approved: &Approved,
    ) -> Option<Report> {
        let is_exposed = target.entry.is_some() && target.guard().is_none();
        // A lockfile speaks for whoever made it, and not for this user.
        (is_exposed && matches!(self.records, Records::Ledger(_))).then_some(())?;
        let withheld = filter::withheld(standing, approved, self.environment);
        let detail = format!(
            "the policy keeps {} from you, and the entry has no guard to hide it",
            visible(withheld.first()?)
        );
        Some(Report {
            server: standing.name().clone(),
            finding: Finding::Refused {
                reason: Reason::OutOfScope,
                detail: Some(detail),
                diff: None,
                next: command_line(["consent", "wrap", target.label.as_str()]),
            },
        })
    }

    fn seen<'s>(&'s self, live: &'s LiveLaunch) -> Seen<'s> {
        Seen::launch(live, &self.local.sealer).environment(self.environment)
    }
}

/// Whether what runs is up to the package manager.
fn floats_free(live: &LiveLaunch) -> bool {
    (live.package.as_ref()).is_some_and(|package| package.version.is_none() && !package.held)
}
