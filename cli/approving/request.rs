//! `consent request`, which captures a server just as `approve` does.

use consent_ledger::{Ledger, now};
use consent_proof::{
    Format, ServerName,
    state::{Approval, Condition},
    statement::{Body, Request},
};
use consent_review::{Context, Diff, render::Row};
use consent_verdict::subject::{Subject, Tolerance};
use consent_verdict::{filter::Asker, verdict::obstacle};
use serde_json::{Value, json};

use super::{
    Options,
    batch::{self, Failures},
    choices::ValueArgs,
    review::Review,
    screen::{self, Entry, Screen},
    together,
};
use crate::{
    exit::{Failure, Result},
    output::{self, note, out},
    prompt::{SignArgs, has_terminal},
    selection::{Gathered, Input, Local, TargetArgs},
    slots,
    survey::tool_count,
};

#[derive(clap::Args)]
#[command(mut_arg("reason", |arg| arg.help("Why you need it, for the reviewers")))]
pub struct Args {
    #[command(flatten)]
    values: ValueArgs,
    /// Ask that a difference between runs be accepted, such as `subset:tools`
    #[arg(long, value_name = "TOLERANCE")]
    tolerate: Vec<Tolerance>,
    /// For a server that you are writing: ask that you may run it with other code
    #[arg(long, conflicts_with = "snapshot")]
    tolerate_code: bool,
    #[command(flatten)]
    reading: super::ReadingArgs,
    #[command(flatten)]
    sign: SignArgs,
    #[command(flatten)]
    target: TargetArgs,
}

/// What is about to be sent to the reviewers.
struct Draft {
    server: ServerName,
    subject: Subject,
    diff: Diff,
}

pub fn run(mut args: Args) -> Result {
    let ledger = Ledger::from_env()?;
    let local = Local::for_ledger(&ledger)?;
    let options = Options {
        values: args.values,
        tolerate: args.tolerate,
        tolerate_code: args.tolerate_code,
        reading: args.reading,
        sign: args.sign,
        ..Options::default()
    };
    args.target.guarded_elsewhere = true;
    request_all(&ledger, &local, options, args.target.gather(&local)?)
}

/// Asks for a review of each of `gathered`.
pub fn request_all(
    ledger: &Ledger,
    local: &Local,
    mut options: Options,
    mut gathered: Gathered,
) -> Result {
    options.makes_slots = ledger.format()? == Format::Two;
    options.hides_text = crate::person::is_agent();
    let consent = options.sign.consent;
    batch::refuse_unused(&options.values.choices(), &gathered.targets)?;
    for target in &mut gathered.targets {
        if let (Input::Launch(live), true) = (&mut target.source, options.makes_slots) {
            slots::confirm(&target.label, live, consent)?;
        }
    }
    send(ledger, local, &options, &gathered)
}

pub(super) fn send(
    ledger: &Ledger,
    local: &Local,
    options: &Options,
    gathered: &Gathered,
) -> Result {
    let (mut outcomes, consent) = (Vec::new(), options.sign.consent);
    let is_asked = has_terminal() && !consent.yes && !options.hides_text;
    let exit = if is_asked && gathered.targets.len() > 1 && !options.reading.endpoint_only {
        request_together(ledger, local, options, gathered, &mut outcomes)?
    } else {
        batch::each(gathered, local, |target| {
            let mut review = Review::open(ledger, options, target, local)?;
            // Asking accepts no change, so it needs no --expect.
            review.is_known = false;
            let presumed = review.presume_if_revoked(target, local)?;
            let was_revoked = presumed.is_some();
            let locked = presumed.map_or_else(|| review.subject(target, local), Ok)?;
            if let Some(draft) = review.draft(&locked, was_revoked, &mut outcomes) {
                if !options.hides_text {
                    output::diff_aside(&draft.diff);
                }
                consent.confirm(&format!("Send this to the reviewers of {}?", draft.server))?;
                outcomes.push(draft.send(ledger, options)?);
            }
            Ok(())
        })?
    };
    if options.sign.json {
        output::json_each(&outcomes);
    } else if outcomes.iter().any(|it| it.get("index").is_some()) {
        note!("`consent status` will show the outcome");
    }
    Ok(exit)
}

/// Asks about all of them at once, as `approve` does.
fn request_together(
    ledger: &Ledger,
    local: &Local,
    options: &Options,
    gathered: &Gathered,
    outcomes: &mut Vec<Value>,
) -> Result {
    let mut failures = Failures::of(gathered);
    let (mut drafts, mut to_run) = (Vec::new(), Vec::new());
    for target in &gathered.targets {
        let opened = Review::open(ledger, options, target, local)
            .and_then(|review| Ok((review.presume_if_revoked(target, local)?, review)));
        match failures.note(&target.label, opened)? {
            Some((Some(presumed), review)) => {
                drafts.push((review.draft(&presumed, true, outcomes), Row::default()));
            }
            Some((None, _)) => to_run.push(target),
            None => {}
        }
    }
    for (server, locked) in together::read(ledger, options, to_run, local, &mut failures)? {
        drafts.push((server.review.draft(&locked, false, outcomes), server.told));
    }
    let (mut unique, mut entries) = (Vec::<Draft>::new(), Vec::new());
    for (draft, told) in drafts {
        let is_new = |new: &Draft| unique.iter().all(|old| old.subject != new.subject);
        if let Some(draft) = draft.filter(is_new) {
            let tools = tool_count(&draft.subject).to_string();
            let cells = vec![tools, screen::findings(&draft.diff)];
            entries.push(
                Entry::new(&draft.server, cells, draft.diff.clone(), Vec::new()).after(&told),
            );
            unique.push(draft);
        }
    }
    let screen = Screen::show(
        &["server", "tools", "findings"],
        &entries,
        options.sign.consent,
    );
    let answer =
        screen.ask(|rows| format!("Send {} to the reviewers?", together::counted(rows)))?;
    for draft in screen::chosen(unique, answer) {
        outcomes.extend(failures.note(&draft.server, draft.send(ledger, options))?);
    }
    Ok(failures.finish())
}

impl Draft {
    fn send(&self, ledger: &Ledger, options: &Options) -> Result<Value> {
        let (server, subject, digest) = (&self.server, &self.subject, self.subject.digest());
        let package = subject.launch.as_ref().and_then(|it| it.package.as_ref());
        let request = Request {
            automatic: options.is_automatic,
            digest,
            identity: subject.identity.clone(),
            reason: options.sign.reason.clone(),
            server: server.clone(),
            version: package.map(|package| package.version.clone()),
        };
        let index = ledger
            .submit(Body::Request(request), Some(subject))?
            .entry
            .index;
        // Everyone who asks for the same content shares one request, under its first label.
        let identity = ledger.identity(&subject.identity)?;
        let after = ledger.lookup(identity.requested_as(digest).unwrap_or(server))?;
        let open = after.server().request_for(digest);
        let id = open.map(|open| open.id).ok_or_else(|| {
            Failure::incomplete("the request was decided at once; see `consent status`")
        })?;
        if !options.sign.json {
            out!("{server} is requested as {digest} (entry {index})\n  id  {id}");
            if open.is_some_and(|open| open.index != index) {
                note!("this joins the request that is open for {}", after.name());
            }
        }
        Ok(json!({ "server": server, "digest": digest, "id": id, "index": index }))
    }
}

impl Review<'_> {
    /// The request for `locked`. If it needs none, that is added to `outcomes`.
    fn draft(
        &self,
        locked: &Subject,
        was_revoked: bool,
        outcomes: &mut Vec<Value>,
    ) -> Option<Draft> {
        let (server, digest) = (self.standing.name(), locked.digest());
        let mut approvals = self.standing.approvals().iter();
        if approvals.any(|it| it.digest() == digest && self.is_unrestricted(it)) {
            outcomes.push(json!({ "server": server, "digest": digest, "id": null }));
            note!("{server} is already approved for you as {digest}");
            return None;
        }
        let context = Context {
            server: server.as_str(),
            ..Context::default()
        };
        let subject = locked.without_lock();
        let mut diff = Diff::nearest(self.reviewed(), &subject, &context);
        if was_revoked {
            diff.mark_revoked();
        }
        Some(Draft {
            server: server.clone(),
            subject,
            diff,
        })
    }

    /// Whether `approval` leaves this user nothing to ask for, not even its renewal.
    fn is_unrestricted(&self, approval: &Approval) -> bool {
        let scope = approval.scope();
        let soon = now().plus(Condition::NOTICE_DAYS * 24 * 3600);
        let is_whole = scope.tools.is_empty() && !scope.has_expired(soon);
        let asker = Asker::of(&self.standing, Default::default());
        is_whole && obstacle(&self.standing, approval, &asker, now()).is_none()
    }
}
