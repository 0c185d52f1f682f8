//! Reviewing a server and signing its approval, for `approve`, `request` and `upgrade`.

pub mod automatic;
pub mod request;
pub mod screen;

mod batch;
mod capture;
mod choices;
mod code;
mod decide;
mod narrow;
mod outcome;
mod recapture;
mod requested;
mod review;
mod revoked;
mod scope;
mod sitting;
mod together;
mod tolerances;
mod unattended;

use std::collections::BTreeSet;

use consent_ledger::Ledger;
use consent_mcp::protocol::Era;
use consent_proof::Digest;
use consent_verdict::queue::Id;
use consent_verdict::subject::{Subject, Tolerance, launch::Scrubber};

pub use self::{
    batch::Failures,
    decide::Proposal,
    outcome::Outcome,
    review::{Review, is_begun, require_reviewer},
};
use self::{choices::ValueArgs, narrow::NarrowArgs, scope::ScopeArgs};
use crate::{
    exit::Result,
    output,
    prompt::{SignArgs, has_terminal},
    selection::{Gathered, Input, Local, TargetArgs},
};

#[derive(clap::Args)]
pub struct Args {
    /// Approve what this request or drift holds; `consent pending` lists them. Repeat it for several
    #[arg(long, value_name = "ID", conflicts_with_all = ["name", "snapshot", "config", "command"])]
    request: Vec<Id>,
    /// Go through all that waits, and approve, deny or leave each
    #[arg(long, conflicts_with_all = ["request", "name", "snapshot", "config", "command", "yes", "json", "expect", "replace"])]
    pending: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    target: TargetArgs,
}

#[derive(Clone, Default, clap::Args)]
pub struct Options {
    /// Approve only if the content has this digest. Without a terminal, a change needs it
    #[arg(long, value_name = "DIGEST")]
    expect: Vec<Digest>,
    #[command(flatten)]
    values: ValueArgs,
    /// Whether personal values from the user's own config become slots.
    #[arg(skip)]
    makes_slots: bool,
    /// Whether nothing that the server words may be printed, as a coding agent would read it.
    #[arg(skip)]
    hides_text: bool,
    /// Whether a guard asks, and not its user.
    #[arg(skip)]
    is_automatic: bool,
    #[command(flatten)]
    narrow: NarrowArgs,
    /// Accept a difference between runs, as proposed, such as `subset:tools`
    #[arg(long, value_name = "TOLERANCE")]
    tolerate: Vec<Tolerance>,
    /// For a server that you are writing: let you, and nobody else, run it with other code
    #[arg(long, conflicts_with = "snapshot")]
    tolerate_code: bool,
    #[command(flatten)]
    reading: ReadingArgs,
    /// Show every changed line of a package's code, and not only a small change
    #[arg(long)]
    pub code: bool,
    /// Approve a server that lists no tools
    #[arg(long)]
    allow_empty: bool,
    /// Revoke the server's other approvals
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    pub sign: SignArgs,
    #[command(flatten)]
    scope: ScopeArgs,
}

#[derive(Clone, Default, clap::Args)]
struct ReadingArgs {
    /// Cover a remote server's URL and headers and no tool, as it lets only other clients sign in
    #[arg(long, conflicts_with_all = ["tolerate", "era"])]
    endpoint_only: bool,
    /// Speak only this era to the server: legacy (`initialize`) or modern (2026-07-28) [default: each]
    #[arg(long)]
    era: Option<Era>,
}

impl Options {
    pub fn for_upgrade(sign: SignArgs, expect: Vec<Digest>, code: bool) -> Self {
        Self {
            sign,
            expect,
            code,
            ..Self::default()
        }
    }

    /// Whether `--expect` names `subject`. A request's digest, and one that `check` prints for a new
    /// version, is of the subject before it has a lock.
    pub fn expects(&self, subject: &Subject) -> bool {
        !self.expect.is_empty()
            && (self.expect.contains(&subject.digest())
                || subject.lock().is_some()
                    && self.expect.contains(&subject.without_lock().digest()))
    }
}

pub fn run(
    Args {
        mut request,
        pending,
        options,
        mut target,
    }: Args,
) -> Result {
    let ledger = Ledger::from_env()?;
    let local = Local::for_ledger(&ledger)?;
    if pending {
        return sitting::go_through_queue(&ledger, &local, &options);
    }
    if let Some(name) = target.unconfigured(&local) {
        request.extend(requested::only(&ledger, name)?.map(|waiting| waiting.item.id));
    }
    if !request.is_empty() {
        return sitting::approve(&ledger, &local, &options, &request);
    }
    let is_named = target.name.is_some();
    target.guarded_elsewhere = true;
    approve_all(&ledger, &local, &options, &target.gather(&local)?, is_named)
}

/// Reviews each of `gathered`, which `is_named` if the user picked it by its name.
pub fn approve_all(
    ledger: &Ledger,
    local: &Local,
    options: &Options,
    gathered: &Gathered,
    is_named: bool,
) -> Result {
    batch::refuse_unused(&options.values.choices(), &gathered.targets)?;
    let is_asked = has_terminal() && !options.sign.consent.yes;
    if is_asked
        && gathered.targets.len() > 1
        && !is_named
        && options.expect.is_empty()
        && !options.replace
        && !options.reading.endpoint_only
    {
        let (outcomes, failures) = together::approve(ledger, options, gathered, local)?;
        consent_enforce::clean_store(ledger, &local.machine);
        if options.sign.json {
            output::json_each(&outcomes);
        }
        return Ok(failures.finish());
    }
    let mut outcomes = Vec::new();
    let mut first_approved = BTreeSet::new();
    let exit = batch::each(gathered, local, |target| {
        let mut review = Review::open(ledger, options, target, local)?;
        require_reviewer(ledger, &review.standing)?;
        review.keeps_version = !is_named && target.guard().is_some();
        // Two configs may spell one new server differently, and neither is a change of the other.
        review.is_known &= !first_approved.contains(review.standing.name());
        let subject = review.subject(target, local)?;
        let secrets = match &target.source {
            Input::Launch(live) => live.scrubber(&subject.launch),
            Input::Snapshot(_) => Scrubber::default(),
        };
        let outcome = review.decide(&subject, &secrets)?;
        if let Input::Launch(live) = &target.source {
            review.keep_release(live, &subject, local)?;
        }
        first_approved.extend((!review.is_known).then(|| outcome.server.clone()));
        if options.sign.json {
            outcomes.push(outcome)
        } else {
            outcome.print()
        }
        Ok(())
    })?;
    consent_enforce::clean_store(ledger, &local.machine);
    if options.sign.json {
        output::json_each(&outcomes);
    }
    Ok(exit)
}
