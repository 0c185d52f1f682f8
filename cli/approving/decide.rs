//! Showing a subject, and signing exactly what was shown.

use consent_proof::{
    Digest,
    state::Approval,
    statement::{Approve, Body, Scope},
};
use consent_review::{Context, Diff};
use consent_verdict::subject::{self, Subject, launch::Scrubber};
use uuid::Uuid;

use super::{
    outcome::Outcome,
    review::{Review, again_expecting, is_begun},
};
use crate::{
    blocks,
    exit::{Exit, Failure, Result},
    output::{self, note},
    prompt::has_terminal,
    records::Neighbours,
    survey::tool_count,
    team::{self, harm, waiting},
};

impl Review<'_> {
    /// Shows `subject`, and signs exactly that if the user agrees. The command line may hold `secrets`.
    pub fn decide(&self, subject: &Subject, secrets: &Scrubber) -> Result<Outcome> {
        let (options, name, digest) = (self.options, self.standing.name(), subject.digest());
        let authority = self.standing.held().authority();
        blocks::refuse(authority, name, |blocks| blocks.against_subject(subject))?;
        if tool_count(subject) == 0 && !subject.manifests.is_empty() && !options.allow_empty {
            let message = format!(
                "{name} lists no tools, as some servers do without their credentials; if that is right, pass --allow-empty"
            );
            return Err(Failure::incomplete(message));
        }

        let neighbours = Neighbours::in_ledger(self.ledger);
        let mut diff = Diff::nearest(
            self.reviewed(),
            subject,
            &Context {
                server: name.as_str(),
                scope: None,
                others: &neighbours.list(),
            },
        );
        let approvals = || self.standing.approvals().iter();
        let nearest = approvals().find(|old| old.is_quorate() && Some(old.digest()) == diff.old);
        let begun = self
            .begun
            .as_ref()
            .or(approvals().find(|old| old.digest() == digest && is_begun(old)));
        let followed = begun.or(nearest).or(approvals().next());
        let scope = options
            .scope
            .resolve(subject, followed, self.standing.policy())?;
        let mut terms = self.terms(subject, digest, scope, nearest);
        terms.closes.extend(self.request_without_lock(subject)?);
        let is_mine = |approval: &&Approval| approval.reviewers.contains(self.standing.principal());
        let same = self
            .standing
            .approvals()
            .iter()
            .filter(is_mine)
            .find(|old| agrees(old, &terms));
        let remedy = || {
            format!(
                "To accept what is shown above:\n  {}",
                again_expecting(digest, secrets)
            )
        };
        if !options.expect.is_empty() && !self.expects(subject) {
            output::diff_aside(&diff);
            return Err(Failure::new(
                Exit::NeedsReview,
                format!(
                    "{name} has the digest {digest}, not the one expected; nothing was approved. {}",
                    remedy()
                ),
            ));
        } else if let Some(same) = same.filter(|_| !options.replace && terms.closes.is_empty()) {
            return Ok(Outcome::of(same, subject));
        }

        diff.scope = Some(terms.scope.to_string());
        let revocations =
            waiting::revocations(self.ledger, &self.standing, &subject.identity, Some(digest))?;
        if !revocations.is_empty() {
            diff.mark_revoked();
        }
        output::diff_aside(&diff);
        revocations.iter().for_each(waiting::warn);
        let mut refusals = self.standing.server().ended.clone();
        refusals.retain(|ended| {
            ended.digest == digest && !revocations.iter().any(|it| it.ended == *ended)
        });
        for ended in refusals {
            note!(
                "warning: this very content was refused at entry {0}; see `consent show {0}`",
                ended.index
            );
        }
        if let Some(begun) = begun.filter(|begun| !agrees(begun, &terms)) {
            note!(
                "warning: {} signed {} for {}, and votes that differ do not add up",
                team::list(&begun.reviewers),
                begun.digest(),
                begun.scope()
            );
        }
        if options.replace {
            let successor = Some((digest, &terms.scope));
            harm::preview_on(
                self.ledger,
                &self.standing,
                |old| !agrees(old, &terms),
                successor,
            )?;
        }
        if nearest.is_none_or(|old| old.digest() != digest) && self.lacks_expectation() {
            return Err(self.unexpected(&remedy()));
        }
        if has_terminal() || !self.expects(subject) {
            options.sign.consent.confirm(&format!("Approve {name}?"))?;
        }
        self.ledger
            .submit(Body::Approve(terms.clone()), Some(subject))?;
        let after = self.ledger.lookup(name)?;
        let approval = after
            .approvals()
            .iter()
            .find(|approval| agrees(approval, &terms));
        approval.map(|it| Outcome::of(it, subject)).ok_or_else(|| {
            Failure::new(
                Exit::Refused,
                format!("{name} was revoked as soon as it was approved"),
            )
        })
    }

    /// The open request, under any label, for `subject` as it was before it had a lock.
    fn request_without_lock(&self, subject: &Subject) -> Result<Option<Uuid>> {
        if subject.lock().is_none() {
            return Ok(None);
        }
        let unlocked = subject.without_lock().digest();
        let identity = self.ledger.identity(&subject.identity)?;
        let standing = self.ledger.lookup(
            identity
                .requested_as(unlocked)
                .unwrap_or(self.standing.name()),
        )?;
        Ok(standing.server().request_for(unlocked).map(|open| open.id))
    }

    /// Whether `subject` holds what a drift `reported`. If not, nobody has yet reviewed that.
    fn covers(&self, subject: &Subject, reported: Digest) -> bool {
        let is_held = |manifest: &subject::Manifest| {
            subject
                .mismatches(&manifest.clone().into(), true)
                .is_empty()
        };
        matches!(self.ledger.subject(reported), Ok(Some(drift)) if drift.subject().manifests.iter().all(is_held))
    }

    fn terms(
        &self,
        subject: &Subject,
        digest: Digest,
        scope: Scope,
        nearest: Option<&Approval>,
    ) -> Approve {
        let (server, authority) = (self.standing.server(), self.standing.held().authority());
        // Approving the old content again says nothing of a drift that has content of its own.
        let changed = nearest.map(Approval::digest).filter(|old| *old != digest);
        let drifts = server
            .requests
            .iter()
            .filter(|open| open.stale.is_some() && open.stale == changed)
            .filter(|open| {
                open.digest
                    .is_none_or(|reported| self.covers(subject, reported))
            });
        Approve {
            authority: authority.tip(),
            closes: drifts.map(|open| open.id).chain(self.request).collect(),
            digest,
            identity: subject.identity.clone(),
            lifts: server.revocation,
            policy: authority.policy_version(),
            profile: subject.profile().into(),
            reason: self.options.sign.reason.clone(),
            replace: self.options.replace,
            scope,
            server: server.name.clone(),
        }
    }
}

fn agrees(approval: &Approval, terms: &Approve) -> bool {
    approval.digest() == terms.digest && *approval.scope() == terms.scope
}
