//! `consent approve`.

pub mod request;

mod recapture;
mod requested;
mod scope;

use std::{collections::BTreeSet, sync::Arc};

use consent_core::{
    Digest, ServerName,
    diff::{Context, Diff},
    lookup::Standing,
    state::Approval,
    statement::{Approve, Body, Role, Scope},
    subject::{
        self, Launch, Subject, Tolerance,
        launch::{Choices, LiveLaunch},
    },
    verdict::{Match, Reason, Seen},
};
use consent_ledger::{Ledger, now};
use serde::Serialize;
use uuid::Uuid;

use self::scope::ScopeArgs;
use crate::{
    batch,
    exit::{Exit, Failure, Result},
    output::{self, note, out},
    prompt::{Consent, has_terminal},
    records::Neighbours,
    survey::{Prepared, Survey, held, tool_count},
    target::{Local, Source, Target, TargetArgs},
    team::{
        self,
        waiting::{Id, Waiting},
    },
};

#[derive(clap::Args)]
pub struct Args {
    /// Approve what this request or drift holds; `consent pending` lists them
    #[arg(long, value_name = "ID", conflicts_with_all = ["name", "snapshot", "config", "command"])]
    request: Option<Id>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    target: TargetArgs,
}

#[derive(Default, clap::Args)]
struct Options {
    /// Approve only if the content has this digest. Without a terminal, a change needs it
    #[arg(long, value_name = "DIGEST")]
    expect: Vec<Digest>,
    /// A variable, header or flag whose value is each user's own credential
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
    /// Accept a difference between runs, as proposed, such as `subset:tools`
    #[arg(long, value_name = "TOLERANCE")]
    tolerate: Vec<Tolerance>,
    /// Approve a server that lists no tools
    #[arg(long)]
    allow_empty: bool,
    /// Revoke the server's other approvals
    #[arg(long)]
    replace: bool,
    /// Why, for the record
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    scope: ScopeArgs,
}

/// What became of one approval.
#[derive(Serialize)]
struct Outcome {
    server: ServerName,
    digest: Digest,
    index: u64,
    scope: Scope,
    reviewers: usize,
    quorum: u32,
}

impl Outcome {
    fn print(&self) {
        let Self {
            server,
            digest,
            index,
            reviewers,
            quorum,
            ..
        } = self;
        if *reviewers >= *quorum as usize {
            out!("{server} is approved as {digest} (entry {index})");
        } else {
            out!(
                "{server} has {reviewers} of the {quorum} approvals that it needs as {digest} (entry {index})"
            );
        }
    }
}

pub fn run(
    Args {
        request,
        options,
        target,
    }: Args,
) -> Result {
    let (ledger, local) = (Ledger::from_env()?, Local::new()?);
    let waiting = match (request, target.unconfigured(&local)) {
        (Some(id), _) => Some(Waiting::find(&ledger, id)?),
        (_, Some(name)) => requested::only(&ledger, name)?,
        _ => None,
    };
    if let Some(waiting) = waiting {
        require_reviewer(&ledger, &waiting.standing)?;
        let json = options.json;
        let outcome = requested::approve(&ledger, &local, options, &waiting)?;
        if json {
            output::json(&outcome)
        } else {
            outcome.print()
        }
        return Ok(Exit::Success);
    }
    let is_named = target.name.is_some();
    let gathered = target.gather(&local)?;
    batch::refuse_unused(&options.secret, &gathered.targets)?;
    let mut outcomes = Vec::new();
    let mut first_approved = BTreeSet::new();
    let exit = batch::each(&gathered, &local, |target| {
        let mut review = Review::open(&ledger, &options, target, &local)?;
        require_reviewer(&ledger, &review.standing)?;
        review.keeps_version = !is_named && target.guard().is_some();
        // Two configs may spell one new server differently, and neither is a change of the other.
        review.is_known &= !first_approved.contains(review.standing.name());
        let outcome = review.decide(&review.subject(target, &local)?)?;
        first_approved.extend((!review.is_known).then(|| outcome.server.clone()));
        if options.json {
            outcomes.push(outcome)
        } else {
            outcome.print()
        }
        Ok(())
    })?;
    if options.json {
        output::json_each(&outcomes);
    }
    Ok(exit)
}

fn require_reviewer(ledger: &Ledger, standing: &Standing) -> Result<()> {
    team::require_role(ledger, standing.held().authority(), Role::Reviewer).map_err(|failure| {
        Failure::incomplete(format!(
            "{}. To ask for a review, use `consent request`",
            failure.message
        ))
    })
}

/// The review of one server.
struct Review<'a> {
    ledger: &'a Ledger,
    options: &'a Options,
    standing: Arc<Standing>,
    /// Its approvals, in force or not, newest first.
    earlier: Vec<Match>,
    /// Whether new content is a change: the user named an approved server, or this one has been
    /// refused before.
    is_known: bool,
    /// A guard holds a floating package at its approved version, and only naming it moves it on.
    keeps_version: bool,
    /// The request that it decides.
    request: Option<Uuid>,
    /// The votes that it is meant to add to.
    begun: Option<Approval>,
}

impl<'a> Review<'a> {
    fn open(
        ledger: &'a Ledger,
        options: &'a Options,
        target: &Target,
        local: &Local,
    ) -> Result<Self> {
        let labelled = ledger.lookup(&target.label)?;
        let is_known = was_approved(&labelled);
        let standing = match &target.source {
            Source::Snapshot(_) => labelled,
            Source::Launch(live) => {
                ledger
                    .find(
                        &target.label,
                        &live.identity(),
                        &Seen::launch(&held(live), &local.sealer),
                    )?
                    .0
            }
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

    fn of(ledger: &'a Ledger, options: &'a Options, standing: Arc<Standing>) -> Result<Self> {
        let mut earlier = Vec::new();
        for approval in standing.approvals() {
            let content = ledger.subject(approval.digest())?;
            earlier.extend(content.map(|content| Match {
                approval: approval.clone(),
                content,
            }));
        }
        Ok(Self {
            is_known: was_approved(&standing) || !standing.server().ended.is_empty(),
            ledger,
            options,
            standing,
            earlier,
            keeps_version: false,
            request: None,
            begun: None,
        })
    }

    /// The subjects that a whole quorum has reviewed. A second reviewer is shown all that the
    /// first was.
    fn reviewed(&self) -> impl Iterator<Item = &Subject> {
        let quorate = self
            .earlier
            .iter()
            .filter(|found| found.approval.is_quorate());
        quorate.map(|found| found.content.subject())
    }

    /// Captures the target, with the tolerances that are accepted for it.
    fn subject(&self, target: &Target, local: &Local) -> Result<Subject> {
        let (Survey { subject, proposed }, inherited) = match &target.source {
            Source::Snapshot(_) => (target.survey(local, &Choices::default())?, None),
            Source::Launch(live) => self.capture(live, target, local)?,
        };
        let mut accepted = self.options.tolerate.clone();
        accepted.extend(
            inherited
                .into_iter()
                .flat_map(|subject| subject.tolerances.iter().cloned()),
        );
        for tolerance in proposed {
            let varies = format!("{} varies from run to run", target.label);
            if accepted.contains(&tolerance) {
                continue;
            } else if self
                .options
                .consent
                .offer(&format!("{varies}. Tolerate {tolerance}?"))?
            {
                accepted.push(tolerance);
            } else {
                note!(
                    "{varies}; to allow that, add {}",
                    output::command_line(["--tolerate", &tolerance.to_string()])
                );
            }
        }
        Ok(subject.tolerating(accepted))
    }

    /// Shows the launch, and starts it only if it is approved or the user agrees. Also returns the
    /// approved subject of the same server that it follows.
    fn capture(
        &self,
        live: &LiveLaunch,
        target: &Target,
        local: &Local,
    ) -> Result<(Survey, Option<&Subject>)> {
        let mut choices = Choices {
            secrets: self.options.secret.clone(),
        };
        let identity = live.identity();
        let subjects = self.earlier.iter().map(|found| found.content.subject());
        let distance = |old: &Subject, live: &LiveLaunch| {
            (old.launch.as_ref()).map(|l| l.differences(&old.identity, live, &local.sealer).len())
        };
        let mut live = held(live);
        let followed = subjects
            .filter(|old| old.identity == identity && old.launch.is_some())
            .min_by_key(|old| distance(old, &live));
        let is_in_force = |found: &&Match| {
            let obstacle = self.standing.obstacle(&found.approval, None, now());
            matches!(obstacle, None | Some(Reason::OutOfScope))
        };
        let is_approved = |live: &LiveLaunch| {
            let mut in_force = self.earlier.iter().filter(is_in_force);
            in_force.any(|found| distance(found.content.subject(), live) == Some(0))
        };
        // Resolving a version contacts a registry, which only an approved launch may do unasked.
        let was_approved = is_approved(&live);
        if was_approved && !self.keeps_version {
            live = target.resolved(&live, local)?;
        }
        if !is_approved(&live) {
            for slot in live.literal_credentials() {
                let question = format!(
                    "{slot} holds a credential. Let each user have their own, rather than approve this value only?"
                );
                if self.options.expect.is_empty() && self.options.consent.offer(&question)? {
                    choices.secrets.push(slot);
                }
            }
            let prepared = Prepared {
                live: &live,
                target,
                local,
            };
            let launch = prepared.record(followed, &choices);
            show_launch(&target.label, &launch);
            let is_expected =
                followed.is_some_and(|old| self.expects(prepared.presumed(launch, old).digest()));
            if has_terminal() || !is_expected {
                self.require_expectation()?;
                self.options.consent.confirm("Run it to read its tools?")?;
            }
        }
        if !was_approved {
            live = target.resolved(&live, local)?;
        }
        let prepared = Prepared {
            live: &live,
            target,
            local,
        };
        Ok((
            prepared.capture(prepared.record(followed, &choices))?,
            followed,
        ))
    }

    fn expects(&self, digest: Digest) -> bool {
        self.options.expect.contains(&digest)
    }

    /// No script accepts a change blind.
    fn require_expectation(&self) -> Result<()> {
        if self.is_known && self.options.expect.is_empty() && !has_terminal() {
            let name = self.standing.name();
            let remedy = "review it, then pass --expect with its new digest, which `consent check` or `consent pending` shows";
            return Err(Failure::new(
                Exit::NeedsReview,
                format!(
                    "this changes what is approved as {name}, and there is no terminal; {remedy}"
                ),
            ));
        }
        Ok(())
    }

    /// Shows `subject`, and signs exactly that if the user agrees.
    fn decide(&self, subject: &Subject) -> Result<Outcome> {
        let (options, name, digest) = (self.options, self.standing.name(), subject.digest());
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
        let terms = self.terms(subject, digest, scope, nearest);
        let is_mine = |approval: &&Approval| approval.reviewers.contains(self.standing.principal());
        let same = self
            .standing
            .approvals()
            .iter()
            .filter(is_mine)
            .find(|old| agrees(old, &terms));
        if !options.expect.is_empty() && !self.expects(digest) {
            output::diff_aside(&diff);
            return Err(Failure::new(
                Exit::NeedsReview,
                format!(
                    "{name} has the digest {digest}, not the one expected; nothing was approved. To accept what is shown above, run this again with {}--expect {digest}",
                    if has_terminal() { "" } else { "--yes " }
                ),
            ));
        } else if let Some(same) = same.filter(|_| !options.replace && terms.closes.is_empty()) {
            return Ok(outcome(same));
        }

        diff.scope = Some(terms.scope.to_string());
        output::diff_aside(&diff);
        for ended in self
            .standing
            .server()
            .ended
            .iter()
            .filter(|ended| ended.digest == digest)
        {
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
        if nearest.is_none_or(|old| old.digest() != digest) {
            self.require_expectation()?;
        }
        if has_terminal() || !self.expects(digest) {
            options.consent.confirm(&format!("Approve {name}?"))?;
        }
        self.ledger
            .submit(Body::Approve(terms.clone()), Some(subject))?;
        let after = self.ledger.lookup(name)?;
        let approval = after
            .approvals()
            .iter()
            .find(|approval| agrees(approval, &terms));
        approval.map(outcome).ok_or_else(|| {
            Failure::new(
                Exit::Refused,
                format!("{name} was revoked as soon as it was approved"),
            )
        })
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
            profile: subject::PROFILE.into(),
            reason: self.options.reason.clone(),
            replace: self.options.replace,
            scope,
            server: server.name.clone(),
        }
    }
}

/// Whether it has some of the votes that it needs, and can still get the rest.
fn is_begun(approval: &Approval) -> bool {
    !approval.is_quorate() && !approval.reviewers.is_empty() && !approval.scope().has_expired(now())
}

fn was_approved(standing: &Standing) -> bool {
    !standing.approvals().iter().all(is_begun)
}

fn agrees(approval: &Approval, terms: &Approve) -> bool {
    approval.digest() == terms.digest && *approval.scope() == terms.scope
}

fn outcome(approval: &Approval) -> Outcome {
    Outcome {
        server: approval.latest.terms.server.clone(),
        digest: approval.digest(),
        index: approval.latest.index,
        scope: approval.scope().clone(),
        reviewers: approval.reviewers.len(),
        quorum: approval.quorum,
    }
}

fn show_launch(label: &ServerName, launch: &Launch) {
    note!("{label} starts like this:");
    for (slot, value) in launch.values() {
        let (slot, value) = (slot.to_string(), value.to_string());
        note!(
            "  {:<12} {}",
            consent_core::text::visible(&slot),
            consent_core::text::visible(&value)
        );
    }
    if let Some(package) = launch.package.as_ref() {
        package.overrides.iter().for_each(|setting| {
            note!(
                "  {:<12} {}",
                "override",
                consent_core::text::visible(setting)
            )
        });
    }
}
