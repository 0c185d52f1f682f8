//! What follows from a refusal: its reason in words, the command to run next, and the drift's record.

use consent_proof::{
    lookup::Standing,
    state::NOW,
    statement::{Body, Drift, Role},
    text::clip,
};
use consent_verdict::{
    subject::Subject,
    verdict::{Nearest, Reason, Refused},
};

use super::{
    Checker,
    evidence::Evidence,
    report::{Finding, Offline, Report},
};
use crate::{
    filter,
    output::{command_line, note},
    records::Records,
    selection::Target,
};

/// A drift names this many fields at most, which keeps it within a statement's size.
const MAX_FIELDS: usize = 50;

impl Checker<'_> {
    pub fn refusal(&self, target: &Target, refused: &Refused, evidence: Evidence) -> Report {
        let standing = &refused.standing;
        let (name, reason) = (standing.name(), refused.reason);
        let mut unguarded = None;
        if let (Reason::Changed, Some(nearest)) = (reason, &refused.nearest) {
            unguarded = target.needs_a_guard(&nearest.launch);
            if unguarded.is_none() {
                self.record_drift(standing, nearest, evidence.subject.as_ref());
            }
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
        let next = if let Some(block) = &refused.block {
            command_line(["consent", "show", &block.index.to_string()])
        } else if refused.exposed.is_some() || reason == Reason::Unconfirmed || unguarded.is_some()
        {
            let start = ["consent", "wrap", target.label.as_str()].map(String::from);
            let config = target
                .entry
                .iter()
                .flat_map(|_| target.words(&evidence.secrets));
            command_line(start.into_iter().chain(config))
        } else if reason.needs_review() && !waits && reason != Reason::NotCompared {
            let verb = if decides { "approve" } else { "request" };
            let expect = match evidence.expect {
                Some(digest) if decides => vec!["--expect".into(), digest.to_string()],
                _ => Vec::new(),
            };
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
        let detail = detail(refused).or_else(|| waits.then(|| "a request for it is open".into()));
        let diff = if unguarded.is_none() {
            evidence.diff.map(Box::new)
        } else {
            None
        };
        let detail = unguarded.or(detail);
        Report {
            server: name.clone(),
            offline: Offline::of(standing),
            finding: Finding::Refused {
                reason,
                detail,
                diff,
                next,
            },
        }
    }

    /// The verdict stands whether or not the ledger takes the report.
    fn record_drift(&self, standing: &Standing, nearest: &Nearest, subject: Option<&Subject>) {
        let Records::Ledger(ledger) = self.records else {
            return;
        };
        let (approved, digest) = (nearest.found.content.digest(), subject.map(Subject::digest));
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
        let recorded = match consent_enforce::is_news(ledger, &drift) {
            Ok(true) => ledger.submit(Body::Drift(drift), subject).map(drop),
            other => other.map(drop),
        };
        if let Err(error) = recorded {
            note!("warning: the drift could not be recorded: {error}");
        }
    }
}

fn detail(refused: &Refused) -> Option<String> {
    if let Some((kind, key)) = &refused.exposed {
        let item = filter::label(*kind, key);
        return Some(format!(
            "{item} is kept from you, and the entry has no guard to hide it"
        ));
    }
    match (refused.reason, &refused.approval) {
        (Reason::ShortOfQuorum, Some(approval)) => Some(format!(
            "it has {} of {}",
            approval.reviewers.len(),
            approval.quorum
        )),
        (Reason::Expired | Reason::OutOfScope, Some(approval)) => {
            Some(format!("the approval is for {}", approval.scope()))
        }
        (Reason::Blocked, _) => refused.block.as_ref().map(ToString::to_string),
        (Reason::Revoked, _) => {
            let statement = refused.standing.revocation()?;
            let by = format!("by {} at {}", statement.principal, statement.time);
            Some(match &statement.body {
                Body::Revoke(revoke) if !revoke.reason.is_empty() => {
                    format!("{by}: {}", revoke.reason)
                }
                _ => by,
            })
        }
        _ => None,
    }
}
