//! Checking each target, and putting its verdict into a report.

mod evidence;
mod refusal;
pub mod report;

use std::{cell::OnceCell, path::Path};

use consent_enforce::{Check, Checked};
use consent_ledger::Ledger;
use consent_mcp::snapshot::Snapshot;
use consent_proof::ServerName;
use consent_verdict::{
    subject::launch::LiveLaunch,
    verdict::{Question, Verdict},
};

use self::report::{Finding, Report};
use crate::{
    exit::{Exit, Failure, Result},
    output::note,
    records::{Neighbours, Records},
    selection::{Gathered, Input, Local, Target},
    survey::Prepared,
};

pub struct Checker<'a> {
    pub records: &'a Records,
    /// Fetched for the first diff.
    pub neighbours: OnceCell<Neighbours>,
    may_start: bool,
    local: &'a Local,
    environment: Option<&'a str>,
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
            offline: None,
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
            let environment = self.environment.or(own);
            let report = match &target.source {
                Input::Launch(live) => self.check_launch(target, live, environment),
                Input::Snapshot(snapshot) => self.check_snapshot(target, snapshot, environment),
            };
            let report = report.unwrap_or_else(|failure| failed(&target.label, failure));
            (
                report,
                target.file.as_deref(),
                target.entry.as_ref().map(|entry| entry.client),
            )
        }))
    }

    fn check_snapshot(
        &self,
        target: &Target,
        snapshot: &Snapshot,
        environment: Option<&str>,
    ) -> Result<Report> {
        let (records, observations) = (self.records.source(), snapshot.observations());
        let subject = || snapshot.subject(target.label.as_str());
        let Some(standing) = records.standing(&target.label)? else {
            return Ok(Report::unlocked(
                &target.label,
                self.first_look(target, &subject()),
            ));
        };
        let question = Question {
            observations: &observations,
            environment,
            ..Question::default()
        };
        let refused = match records.verdict(standing, None, &self.local.sealer, &question)? {
            Verdict::Approved(approved) => return Ok(Report::approved(&approved, "the snapshot")),
            Verdict::Refused(refused) => refused,
        };
        let evidence = self.against_snapshot(target, subject(), &observations, &refused);
        Ok(self.refusal(target, &refused, evidence))
    }

    fn check_launch(
        &self,
        target: &Target,
        live: &LiveLaunch,
        environment: Option<&str>,
    ) -> Result<Report> {
        let check = Check {
            environment,
            delivery: target.delivery(),
            start: self.may_start.then_some(target.timeout),
            ..Check::new(
                self.records.source(),
                &self.local.machine,
                &self.local.sealer,
            )
        };
        let Checked {
            verdict,
            live,
            observation,
        } = match check.launch(&target.label, live) {
            Err(consent_enforce::Error::NotLocked(label)) => {
                return Ok(Report::unlocked(&label, None));
            }
            checked => checked?,
        };
        let prepared = Prepared {
            live: &live,
            target,
            local: self.local,
        };
        let caveat = live.package.as_ref().and_then(|package| package.caveat());
        let caveat = caveat.map_or(String::new(), |caveat| format!(" ({caveat})"));
        Ok(match (verdict, observation) {
            (Verdict::Approved(approved), _)
                if approved.newest().content.subject().endpoint_only =>
            {
                Report::approved(&approved, "the endpoint only, and none of its tools")
            }
            (Verdict::Approved(approved), None) => Report::approved(
                &approved,
                &format!("the launch alone, with nothing started{caveat}"),
            ),
            (Verdict::Approved(approved), Some(_)) => Report::approved(
                &approved,
                &format!("the launch and the running server{caveat}"),
            ),
            (Verdict::Refused(refused), None) => {
                self.refusal(target, &refused, self.unstarted(&prepared, &refused))
            }
            (Verdict::Refused(refused), Some(seen)) => {
                self.refusal(target, &refused, self.started(&prepared, &refused, &seen))
            }
        })
    }
}

/// Checks all that is `gathered`, and prints only what does not hold.
pub fn refusals(
    gathered: &Gathered,
    local: &Local,
    environment: Option<&str>,
    may_start: bool,
) -> Result {
    let records = Records::Ledger(Ledger::from_env()?);
    let checker = Checker::new(&records, local, environment, may_start);
    let (mut exit, mut caveat) = (Exit::Success, None);
    for (report, ..) in checker.each(gathered) {
        exit = exit.max(report.exit());
        if report.exit() != Exit::Success {
            report.print();
        } else if let Some(offline) = report.offline {
            caveat = Some(offline.caveat);
        }
    }
    if let Some(caveat) = caveat {
        note!("{caveat}");
    }
    Ok(exit)
}
