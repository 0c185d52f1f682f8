//! What the ledger holds on a server under review.

use std::{cell::OnceCell, env, sync::Arc};

use consent_enforce::held;
use consent_ledger::{Ledger, now};
use consent_proof::{
    Digest, Format,
    lookup::Standing,
    state::{Approval, NOW},
    statement::{Override, Role},
};
use consent_review::code::CodeReview;
use consent_verdict::{
    filter::{Asker, Context},
    subject::{
        Subject,
        launch::{LiveLaunch, Scrubber},
    },
    verdict::{Match, Reason, Seen, obstacle},
};
use uuid::Uuid;

use super::Options;
use crate::{
    exit::{Exit, Failure, Result},
    output::{command_line, note},
    prompt::has_terminal,
    records::approved_contents,
    selection::{Input, Local, Target},
    team,
};

/// The review of one server.
pub struct Review<'a> {
    pub ledger: &'a Ledger,
    pub options: &'a Options,
    pub standing: Arc<Standing>,
    /// Its approvals, in force or not, newest first.
    pub earlier: Vec<Match>,
    /// Whether new content is a change: the user named an approved server, or this one has been
    /// refused before.
    pub is_known: bool,
    /// A guard holds a floating package at its approved version, and only naming it moves it on.
    pub keeps_version: bool,
    /// The request that it decides.
    pub request: Option<Uuid>,
    /// The votes that it is meant to add to.
    pub begun: Option<Approval>,
    /// The approval that it is to succeed, where that is not simply the nearest.
    pub follows: Option<Match>,
    /// It is one of many that share each question. What would be asked of it alone is presumed,
    /// and shown beside that question.
    pub is_together: bool,
    /// What is new in its package's code, once that has been read.
    pub code: OnceCell<CodeReview>,
}

impl<'a> Review<'a> {
    pub fn open(
        ledger: &'a Ledger,
        options: &'a Options,
        target: &Target,
        local: &Local,
    ) -> Result<Self> {
        let labelled = ledger.lookup(&target.label)?;
        let is_known = was_approved(&labelled);
        let standing = match &target.source {
            Input::Snapshot(_) => labelled,
            Input::Launch(live) => {
                let identity = live.identity();
                let held = held(live);
                let seen = Seen::launch(&held, &local.sealer);
                let (found, verdict) = ledger.find(&target.label, &identity, &seen)?;
                let is_twin = verdict.reason() == Some(Reason::Changed)
                    && *found.name() != target.label
                    && local.has_twin(found.name(), live);
                if is_twin { labelled } else { found }
            }
        };
        let standing = match &target.source {
            Input::Launch(live) => with_highest_quorum(ledger, standing, &live.identity())?,
            Input::Snapshot(_) => standing,
        };

        if *standing.name() != target.label {
            note!("the ledger knows {} as {}", target.label, standing.name());
        }
        let is_known = is_known || !standing.server().ended.is_empty();
        Ok(Self {
            is_known,
            ..Self::of(ledger, options, standing)?
        })
    }

    pub fn of(ledger: &'a Ledger, options: &'a Options, standing: Arc<Standing>) -> Result<Self> {
        Ok(Self {
            is_known: was_approved(&standing) || !standing.server().ended.is_empty(),
            earlier: approved_contents(ledger, &standing)?,
            ledger,
            options,
            standing,
            keeps_version: false,
            request: None,
            begun: None,
            follows: None,
            is_together: false,
            code: OnceCell::new(),
        })
    }

    /// The subjects that a whole quorum has reviewed. A second reviewer is shown all that the
    /// first was.
    pub fn reviewed(&self) -> impl Iterator<Item = &Subject> {
        let quorate = self
            .earlier
            .iter()
            .filter(|found| found.approval.is_quorate());
        quorate.map(|found| found.content.subject())
    }

    /// Tells the store that the release which was just reviewed for `live` is approved as `subject`.
    pub fn keep_release(&self, live: &LiveLaunch, subject: &Subject, local: &Local) -> Result<()> {
        if live.package.is_none() {
            return Ok(());
        }
        let (standing, digest) = (self.ledger.lookup(self.standing.name())?, subject.digest());
        let approvals = approved_contents(self.ledger, &standing)?;
        if let Some(found) = approvals
            .iter()
            .find(|found| found.content.digest() == digest)
        {
            consent_enforce::fill_store(live, &local.machine, found)?;
        }
        Ok(())
    }

    pub fn expects(&self, subject: &Subject) -> bool {
        self.options.expects(subject)
    }

    /// Whether a change must be refused, as no script accepts one blind.
    pub fn lacks_expectation(&self) -> bool {
        self.is_known && self.options.expect.is_empty() && !has_terminal()
    }

    /// The refusal of a change that a script did not name, with the `remedy`.
    pub fn unexpected(&self, remedy: &str) -> Failure {
        let name = self.standing.name();
        let cause = format!("this changes what is approved as {name}, and there is no terminal");
        Failure::new(Exit::NeedsReview, format!("{cause}. {remedy}"))
    }
}

/// `standing`, unless `identity` is known under a name whose quorum a vote there would evade.
pub fn with_highest_quorum(
    ledger: &Ledger,
    standing: Arc<Standing>,
    identity: &str,
) -> Result<Arc<Standing>> {
    let policy = standing.policy();
    if policy.overrides.is_empty() || policy.format == Format::One {
        return Ok(standing);
    }
    let names = ledger.identity(identity)?.names;
    match policy.stricter_name(standing.name(), identity, &names) {
        Some(name) => Ok(ledger.lookup(name)?),
        None => Ok(standing),
    }
}

/// The override whose quorum a first approval of `identity` needs, as nothing shows yet which server
/// it is for.
pub fn unplaced_override<'a>(
    ledger: &Ledger,
    standing: &'a Standing,
    identity: &str,
) -> Result<Option<&'a Override>> {
    let is_approved = |identity: &str| -> Result<bool> {
        let standings = team::waiting::namesakes(ledger, identity)?;
        let mut approvals = standings.iter().flat_map(|it| it.approvals());
        Ok(approvals.any(|it| it.is_quorate() && it.latest.terms.identity == identity))
    };
    for own in standing.policy().evadable(standing.name(), identity) {
        let named = ledger.lookup(&own.server)?;
        if !named.approvals().iter().any(Approval::is_quorate) && !is_approved(own.server.as_str())?
        {
            return Ok((!is_approved(identity)?).then_some(own));
        }
    }
    Ok(None)
}

pub fn require_reviewer(ledger: &Ledger, standing: &Standing) -> Result<()> {
    let authority = standing.held().authority();
    team::require_role(ledger, authority, Role::Reviewer).map_err(|failure| {
        if authority.holds(&ledger.settings().principal, Role::Reviewer, NOW) {
            return failure;
        }
        Failure::incomplete(format!(
            "{}. To ask for a review, use `consent request`",
            failure.message
        ))
    })
}

/// This run's own command line, less its `secrets`, also expecting `digest`. What it expected
/// already stays, as that is what lets it start a changed launch, and no other.
pub fn again_expecting(digest: Digest, secrets: &Scrubber) -> String {
    let given = env::args_os().skip(2);
    let given = given.map(|word| secrets.text(&word.to_string_lossy()).into_owned());
    let start = ["consent", "approve", "--expect", &digest.to_string()].map(String::from);
    command_line(start.into_iter().chain(given))
}

/// Whether the launch of `approval` may be started unasked. A reviewer need not be in its scope.
pub fn may_start(standing: &Standing, approval: &Approval) -> bool {
    let obstacle = obstacle(
        standing,
        approval,
        &Asker::of(standing, Context::default()),
        now(),
    );
    matches!(obstacle, None | Some(Reason::OutOfScope))
}

/// Whether it has some of the votes that it needs, and can still get the rest.
pub fn is_begun(approval: &Approval) -> bool {
    !approval.is_quorate() && !approval.reviewers.is_empty() && !approval.scope().has_expired(now())
}

fn was_approved(standing: &Standing) -> bool {
    !standing.approvals().iter().all(is_begun)
}
