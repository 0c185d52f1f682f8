//! Showing a subject, and signing exactly what was shown.

use std::collections::BTreeSet;

use consent_ledger::now;
use consent_proof::{
    Digest,
    state::Approval,
    statement::{Approve, Body, Scope},
    text::visible,
};
use consent_review::{Action, Context, Diff, code::CodeReview};
use consent_verdict::subject::{self, Kind, Subject, launch::Scrubber};
use uuid::Uuid;

use super::{
    outcome::Outcome,
    review::{Review, again_expecting, is_begun, unplaced_override},
    screen::{self, Entry, Screen},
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

/// A subject, its review, and the statement that a yes would sign.
#[derive(Clone)]
pub struct Proposal {
    pub subject: Subject,
    pub diff: Diff,
    pub warnings: Vec<String>,
    /// The review of its code, where that was shown before it ran.
    pub earlier_code: Option<CodeReview>,
    /// The approval that has this very vote already, if signing again would do nothing.
    pub signed: Option<Approval>,
    terms: Approve,
    /// The further scopes that the same yes signs it for.
    more_scopes: Vec<Scope>,
    /// Whether no quorum has reviewed this content.
    is_new: bool,
}

impl Proposal {
    /// The titles of the columns of [`Proposal::entry`].
    pub const HEADING: &'static [&'static str] = &["server", "version", "tools", "findings", "for"];

    pub fn entry(&self) -> Entry {
        let package = self
            .subject
            .launch
            .as_ref()
            .and_then(|launch| launch.package.as_ref());
        let mut tools = tool_count(&self.subject).to_string();
        for (word, actions) in [
            ("new", &[Action::Added][..]),
            ("changed", &[Action::Changed, Action::Renamed][..]),
            ("gone", &[Action::Removed][..]),
        ] {
            let groups =
                self.diff.groups.iter().filter(|group| {
                    group.list == Some(Kind::Tools) && actions.contains(&group.action)
                });
            let count = BTreeSet::from_iter(groups.flat_map(|group| &group.items)).len();
            if count > 0 && self.diff.old.is_some() {
                tools = format!("{tools}, {count} {word}");
            }
        }
        let version = package.map_or_else(|| "-".into(), |package| package.version.clone());
        let with_code = |code: &CodeReview| self.diff.clone().with_code(code.clone());
        let all = self.earlier_code.as_ref().map(with_code);
        let cells = vec![
            version,
            tools,
            screen::findings(all.as_ref().unwrap_or(&self.diff)),
            describe(&self.terms.scope, &self.more_scopes),
        ];
        let (diff, warnings) = (self.diff.clone(), self.warnings.clone());
        Entry {
            earlier_code: self.earlier_code.clone(),
            ..Entry::new(&self.terms.server, cells, diff, warnings)
        }
    }
}

impl Review<'_> {
    /// Shows `subject`, and signs exactly that if the user agrees. The command line may hold `secrets`.
    pub fn decide(&self, subject: &Subject, secrets: &Scrubber) -> Result<Outcome> {
        let (options, name, digest) = (self.options, self.standing.name(), subject.digest());
        let proposal = self.propose(subject, &Neighbours::in_ledger(self.ledger).list())?;
        let remedy = || {
            format!(
                "To accept what is shown above:\n  {}",
                again_expecting(digest, secrets)
            )
        };
        if !options.expect.is_empty() && !self.expects(subject) {
            output::diff_aside(&proposal.diff);
            return Err(Failure::new(
                Exit::NeedsReview,
                format!(
                    "{name} has the digest {digest}, not the one expected; nothing was approved. {}",
                    remedy()
                ),
            ));
        } else if let Some(same) = &proposal.signed {
            return Ok(Outcome::of(same, subject));
        }

        let entries = [proposal.entry()];
        let screen = Screen::show(Proposal::HEADING, &entries, options.sign.consent);
        if options.replace {
            note!("--replace revokes the other approvals of {name}.");
            let successor = Some((digest, &proposal.terms.scope));
            harm::preview_on(
                self.ledger,
                &self.standing,
                |old| !agrees(old, &proposal.terms),
                successor,
            )?;
        }
        if proposal.is_new && self.lacks_expectation() {
            return Err(self.unexpected(&remedy()));
        }
        if has_terminal() || !self.expects(subject) {
            let mut packages = subject.launch.iter().flat_map(|launch| &launch.package);
            let release = packages.find(|it| it.registry != "oci");
            let version = release.map(|it| format!(" at {}", visible(&it.version)));
            screen.ask(|_| format!("Approve {name}{}?", version.as_deref().unwrap_or("")))?;
        }
        self.sign(&proposal)
    }

    /// Reviews `subject` among the `others` that share a model with it. Nothing is shown or signed.
    pub fn propose(&self, subject: &Subject, others: &[(&str, &Subject)]) -> Result<Proposal> {
        let (options, name, digest) = (self.options, self.standing.name(), subject.digest());
        let authority = self.standing.held().authority();
        blocks::refuse(authority, name, |blocks| blocks.against_subject(subject))?;
        let follows = self.follows.as_ref().map(|found| found.content.subject());
        let allows_empty = options.allow_empty || follows.is_some_and(|old| tool_count(old) == 0);
        if tool_count(subject) == 0 && !subject.manifests.is_empty() && !allows_empty {
            let message = format!(
                "{name} lists no tools, as some servers do without their credentials; if that is right, pass --allow-empty"
            );
            return Err(Failure::incomplete(message));
        }

        let olds = follows.map_or_else(|| Vec::from_iter(self.reviewed()), |old| vec![old]);
        let context = Context {
            server: name.as_str(),
            scope: None,
            others,
        };
        let mut diff = Diff::nearest(olds.iter().copied(), subject, &context);
        if self.code.get().is_some() {
            diff.mark_code_shown();
        }
        let approvals = || self.standing.approvals().iter();
        let nearest = match &self.follows {
            Some(found) => Some(&found.approval),
            None => approvals().find(|old| old.is_quorate() && Some(old.digest()) == diff.old),
        };
        // Votes for the same content under another scope are for another launch of an upgrade.
        let is_joined =
            |old: &&Approval| self.follows.is_none() && old.digest() == digest && is_begun(old);
        let is_mine = |approval: &&Approval| approval.reviewers.contains(self.standing.principal());
        let all_begun = || self.begun.iter().chain(approvals().filter(is_joined));
        // To follow one's own vote would complete nothing.
        let theirs = all_begun().find(|begun| !is_mine(begun));
        let begun = theirs.or(all_begun().next());
        let followed = begun.or(nearest).or(approvals().next());
        let mut scope = options
            .scope
            .resolve(subject, followed, self.standing.policy())?;
        if let Some(theirs) = theirs {
            options.scope.join(&mut scope, theirs.scope());
        }
        let mut terms = self.terms(subject, digest, scope, nearest);
        let unplaced = unplaced_override(self.ledger, &self.standing, &subject.identity)?;
        terms.quorum = unplaced.map(|own| own.quorum);
        terms.closes.extend(self.request_without_lock(subject)?);
        if self.request.is_some() && approvals().any(|old| old.is_quorate() && agrees(old, &terms))
        {
            return Err(Failure::usage(format!(
                "this is already approved for {}, so signing it again would close the request and grant nothing. \
                 Say what to grant with --principal, --group, --tool or --new-scope, or deny the request",
                terms.scope
            )));
        }
        let more_scopes = self.other_scopes(subject, nearest, &terms.scope)?;
        let mut signed = None;
        if !options.replace && terms.closes.is_empty() && more_scopes.is_empty() {
            signed = approvals()
                .filter(is_mine)
                .find(|old| agrees(old, &terms))
                .cloned();
        }

        diff.scope = Some(describe(&terms.scope, &more_scopes));
        let revocations =
            waiting::revocations(self.ledger, &self.standing, &subject.identity, Some(digest))?;
        if !revocations.is_empty() {
            diff.mark_revoked();
        }
        let mut warnings = Vec::from_iter(revocations.iter().map(ToString::to_string));
        warnings.extend(unplaced.map(|own| {
            format!(
                "it needs {} reviewers, as it may be {}, which the policy names and nothing is approved as",
                own.quorum, own.server
            )
        }));
        for ended in &self.standing.server().ended {
            if ended.digest == digest && !revocations.iter().any(|it| it.ended == *ended) {
                warnings.push(format!(
                    "this very content was refused at entry {0}; see `consent show {0}`",
                    ended.index
                ));
            }
        }
        warnings.extend(self.scope_warnings(&terms, begun));
        if self.is_together {
            let old = olds.iter().find(|old| Some(old.digest()) == diff.old);
            let new = subject
                .tolerances
                .iter()
                .filter(|it| old.is_none_or(|old| !old.tolerances.contains(it)));
            let new = Vec::from_iter(new.map(ToString::to_string));
            if !new.is_empty() {
                warnings.push(format!("it varies, so a yes tolerates {}", new.join(", ")));
            }
        }
        let is_new = nearest.is_none_or(|old| old.digest() != digest);
        let proposal = Proposal {
            subject: subject.clone(),
            diff,
            warnings,
            earlier_code: self.code.get().cloned(),
            signed,
            terms,
            more_scopes,
            is_new,
        };
        self.require_person(&proposal)?;
        Ok(proposal)
    }

    /// How `terms` stand to the other votes for that content. With no scope given, they join `begun`.
    fn scope_warnings(&self, terms: &Approve, begun: Option<&Approval>) -> Vec<String> {
        let mut warnings = Vec::new();
        let signed = |other: &Approval| {
            let (names, digest) = (team::list(&other.reviewers), other.digest());
            format!(
                "{names} signed {digest} for {}, and votes that differ do not add up",
                other.scope()
            )
        };
        if let Some(begun) = begun.filter(|begun| !agrees(begun, terms)) {
            warnings.push(format!("{}; to join theirs, give no scope", signed(begun)));
        }
        let mut approved = Vec::new();
        for other in self.standing.approvals() {
            if other.digest() != terms.digest || other.scope().has_expired(now()) {
                continue;
            } else if other.is_quorate() {
                approved.push(other.scope().clone());
            } else if begun.is_some_and(|it| it != other)
                && is_begun(other)
                && !agrees(other, terms)
            {
                warnings.push(signed(other));
            }
        }
        if let Some((first, more)) = approved.split_first()
            && terms.scope.widens(&approved)
        {
            let approved = describe(first, more);
            warnings.push(format!(
                "this allows more than its approval, which is for {approved}"
            ));
        }
        warnings
    }

    /// Signs `proposal`, to which the user has said yes.
    pub fn sign(&self, proposal: &Proposal) -> Result<Outcome> {
        let (name, mut terms) = (self.standing.name(), proposal.terms.clone());
        if self.is_together && !terms.closes.is_empty() {
            // Another vote of the same yes may have closed some of them.
            let open = self.ledger.lookup(name)?;
            let was_here = |id: &Uuid| {
                self.standing
                    .server()
                    .requests
                    .iter()
                    .any(|it| it.id == *id)
            };
            terms
                .closes
                .retain(|id| !was_here(id) || open.server().requests.iter().any(|it| it.id == *id));
        }
        self.ledger
            .submit(Body::Approve(terms.clone()), Some(&proposal.subject))?;
        for scope in proposal.more_scopes.iter().cloned() {
            let terms = Approve {
                closes: [].into(),
                scope,
                ..terms.clone()
            };
            self.ledger.submit(Body::Approve(terms), None)?;
        }
        let after = self.ledger.lookup(name)?;
        let approval = after
            .approvals()
            .iter()
            .find(|approval| agrees(approval, &terms));
        approval
            .map(|it| Outcome::of(it, &proposal.subject).with_code(self.code.get()))
            .ok_or_else(|| {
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

    /// The scopes besides `signed` in which `nearest`'s content is approved. A change is approved
    /// in each of them, or their people would be left with no approval and nothing in the queue.
    fn other_scopes(
        &self,
        subject: &Subject,
        nearest: Option<&Approval>,
        signed: &Scope,
    ) -> Result<Vec<Scope>> {
        let (options, digest) = (self.options, subject.digest());
        let Some(old_digest) = nearest.map(Approval::digest) else {
            return Ok(Vec::new());
        };
        // An upgrade makes a proposal for each approval.
        if self.follows.is_some()
            || old_digest == digest
            || options.replace
            || options.scope.names_whom()
        {
            return Ok(Vec::new());
        }
        // Votes add up only if their scopes are equal, and each reviewer would work out another end.
        let timeless = |scope: &Scope| Scope {
            expires: None,
            ..scope.clone()
        };
        let all = self.standing.approvals();
        let mut scopes: Vec<Scope> = Vec::new();
        for old in all.iter().filter(|old| old.digest() == old_digest) {
            if !old.is_quorate() || old.scope().has_expired(now()) {
                continue;
            }
            let scope = options
                .scope
                .resolve(subject, Some(old), self.standing.policy())?;
            let is_alike = |other: &Scope| timeless(other) == timeless(&scope);
            let voted = all
                .iter()
                .find(|new| new.digest() == digest && is_alike(new.scope()));
            let is_done = voted.is_some_and(|new| {
                !is_begun(new) || new.reviewers.contains(self.standing.principal())
            });
            if !is_done && !is_alike(signed) && !scopes.iter().any(is_alike) {
                scopes.push(voted.map_or(scope, |new| new.scope().clone()));
            }
        }
        Ok(scopes)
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
            findings: self.warnings_about(subject),
            identity: subject.identity.clone(),
            lifts: server.revocation,
            policy: authority.policy_version(),
            profile: subject.profile().into(),
            quorum: None,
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

fn describe(first: &Scope, more: &[Scope]) -> String {
    let all = [first].into_iter().chain(more);
    Vec::from_iter(all.map(Scope::to_string)).join("; and also for ")
}
