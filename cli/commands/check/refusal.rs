//! What follows from a refusal: its reason in words, the command to run next, and the drift's record.

use consent_ledger::now;
use consent_proof::{
    lookup::Standing,
    state::NOW,
    statement::{Body, Drift, Role},
    text::clip,
};
use consent_verdict::verdict::Judging as _;
use consent_verdict::{
    subject::Subject,
    verdict::{Nearest, Reason, Refused},
};

use super::{
    evidence::Evidence,
    judge::Checker,
    report::{Finding, Report},
};
use crate::{
    output::{command_line, note},
    records::Records,
    target::{Source, Target},
};

/// A drift names this many fields at most, which keeps it within a statement's size.
const MAX_FIELDS: usize = 50;

impl Checker<'_> {
    pub fn refusal(
        &self,
        target: &Target,
        standing: &Standing,
        refused: &Refused,
        evidence: Evidence,
    ) -> Report {
        let (name, reason) = (standing.name(), refused.reason);
        if let (Reason::Changed, Some(nearest)) = (reason, &refused.nearest) {
            self.record_drift(standing, nearest, evidence.subject.as_ref());
        }
        let authority = standing.held().authority();
        let decides = authority.holds(standing.principal(), Role::Reviewer, NOW);
        let mut asked = standing
            .server()
            .requests
            .iter()
            .filter(|open| open.stale.is_none());
        let waits = reason.needs_review()
            && !decides
            && asked.any(|open| open.digest == evidence.requested);
        let next = if reason.needs_review() && !waits {
            let verb = if decides { "approve" } else { "request" };
            let expect = evidence
                .expect
                .filter(|_| decides)
                .into_iter()
                .flat_map(|digest| ["--expect".into(), digest.to_string()]);
            let start = ["consent", verb, target.label.as_str()].map(String::from);
            command_line(
                start
                    .into_iter()
                    .chain(expect)
                    .chain(target.words(&evidence.secrets)),
            )
        } else {
            command_line(["consent", "status", name.as_str()])
        };
        let detail = (self.detail(standing, reason))
            .or_else(|| waits.then(|| "a request for it is open".into()));
        let diff = evidence.diff.map(Box::new);
        Report {
            server: name.clone(),
            finding: Finding::Refused {
                reason,
                detail,
                diff,
                next,
            },
        }
    }

    /// The refusal of a server of which the lockfile says nothing.
    pub fn unlocked(&self, target: &Target) -> Option<Report> {
        let identity = match &target.source {
            Source::Launch(live) => Some(live.identity()),
            Source::Snapshot(_) => None,
        };
        if self.records.covers(&target.label, identity.as_deref()) {
            return None;
        }
        let refused = Refused {
            reason: Reason::Unknown,
            nearest: None,
        };
        let diff = match &target.source {
            Source::Snapshot(snapshot) => {
                self.first_look(target, &snapshot.subject(target.label.as_str()), &refused)
            }
            Source::Launch(_) => None,
        };
        let finding = Finding::Refused {
            reason: refused.reason,
            detail: Some("it is not in the lockfile; approve it, then lock again".into()),
            diff: diff.map(Box::new),
            next: "consent lock".into(),
        };
        Some(Report {
            server: target.label.clone(),
            finding,
        })
    }

    fn detail(&self, standing: &Standing, reason: Reason) -> Option<String> {
        let mut approvals = standing.approvals().iter();
        match approvals
            .find(|approval| standing.obstacle(approval, self.environment, now()) == Some(reason))
        {
            Some(approval) if reason == Reason::ShortOfQuorum => Some(format!(
                "it has {} of {}",
                approval.reviewers.len(),
                approval.quorum
            )),
            Some(approval) => Some(format!("the approval is for {}", approval.scope())),
            None => standing
                .revocation()
                .filter(|_| reason == Reason::Revoked)
                .map(|statement| {
                    let why = if let Body::Revoke(revoke) = &statement.body {
                        &revoke.reason
                    } else {
                        ""
                    };
                    format!("by {} at {}: {why}", statement.principal, statement.time)
                        .trim_end_matches([':', ' '])
                        .into()
                }),
        }
    }

    /// The verdict stands whether or not the ledger takes the report.
    fn record_drift(&self, standing: &Standing, nearest: &Nearest, subject: Option<&Subject>) {
        let Records::Ledger(ledger) = self.records else {
            return;
        };
        let (approved, digest) = (nearest.found.content.digest(), subject.map(Subject::digest));
        let mut open = standing
            .server()
            .requests
            .iter()
            .filter(|open| open.stale == Some(approved));
        if open.any(|open| digest.is_none() || open.digest == digest) {
            return;
        }
        let items = nearest
            .items
            .iter()
            .map(|item| format!("{}/{}", item.kind.name(), item.key));
        let fields = nearest.launch.iter().cloned().chain(items).take(MAX_FIELDS);
        let fields = fields.map(|field| clip(&field, 150).into_owned()).collect();
        let drift = Drift {
            approved,
            digest,
            fields,
            server: standing.name().clone(),
        };
        if let Err(error) = ledger.submit(Body::Drift(drift), subject) {
            note!("warning: the drift could not be recorded: {error}");
        }
    }
}
