//! `consent approve --request`. What a request holds is shown and signed, and never run.

use consent_ledger::Ledger;
use consent_proof::ServerName;
use consent_verdict::subject::{
    Subject,
    launch::{Choices, Scrubber},
};

use super::{Options, outcome::Outcome, recapture::recapture, review::Review};
use crate::{
    exit::{Exit, Failure, Result},
    output::{command_line, note},
    target::Local,
    team::{self, waiting::Waiting},
};

/// The one thing that waits on the server `name`, if anything does.
pub fn only(ledger: &Ledger, name: &ServerName) -> Result<Option<Waiting>> {
    let mut all = Waiting::of(&ledger.lookup(name)?);
    if all.len() > 1 {
        return Err(Failure::usage(format!(
            "{name} has several requests; see `consent pending`, and choose with --request: {}",
            team::list(all.iter().map(|waiting| waiting.id))
        )));
    }
    Ok(all.pop())
}

pub fn approve(
    ledger: &Ledger,
    local: &Local,
    mut options: Options,
    waiting: &Waiting,
) -> Result<Outcome> {
    let (id, name) = (waiting.id, waiting.server());
    if options.values.choices() != Choices::default() {
        return Err(Failure::usage(
            "--secret and --not-secret are chosen with the launch; have it requested again with that flag",
        ));
    }
    let reported = waiting.subject(ledger)?.ok_or_else(|| {
        Failure::incomplete(format!(
            "the launch of {name} changed, and its values are never reported unasked; have `consent request` run on that machine, or `consent deny {id}`"
        ))
    })?;
    let reviewed = waiting.reviewed(ledger)?;
    let subject = match waiting.stale().filter(|_| waiting.begun.is_none()) {
        None => reported,
        Some(stale) => {
            let approved = reviewed.iter().find(|content| content.digest() == stale);
            let approved = approved.map(|content| content.subject()).ok_or_else(|| {
                Failure::incomplete(format!(
                    "the approval that {name} drifted from has no quorum; have it requested afresh"
                ))
            })?;
            complete(&reported, approved, waiting, local, &mut options)
        }
    };
    // `--yes` never accepts a tolerance, whoever proposed it.
    let is_accepted = |tolerance: &&_| {
        let mut known = reviewed.iter().map(|content| &content.subject().tolerances);
        options.tolerate.contains(tolerance) || known.any(|all| all.contains(tolerance))
    };
    let unaccepted = subject.tolerances.iter().find(|it| !is_accepted(it));
    if let Some(tolerance) =
        unaccepted.filter(|_| options.sign.consent.yes && options.expect.is_empty())
    {
        let flag = command_line(["--tolerate", &tolerance.to_string()]);
        let message = format!("the request asks for a tolerance; to accept it, add {flag}");
        return Err(Failure::new(Exit::NeedsReview, message));
    }
    let subject = subject.tolerating(options.tolerate.clone());

    let mut review = Review::of(ledger, &options, waiting.standing.clone())?;
    review.request = waiting.request.as_ref().map(|open| open.id);
    review.begun = waiting.begun.clone();
    let outcome = review.decide(&subject, &Scrubber::default())?;
    if let Some(open) = &waiting.request {
        let groups = ledger.profile(&open.principal)?.groups();
        if !outcome.scope.covers_principal(&open.principal, &groups) {
            note!(
                "warning: this scope does not cover {}, who asked",
                open.principal
            );
        }
    }
    Ok(outcome)
}

/// The approved launch, with what it shows here and what a member `reported`. A report brings
/// only manifests: never a launch or a tolerance.
fn complete(
    reported: &Subject,
    approved: &Subject,
    waiting: &Waiting,
    local: &Local,
    options: &mut Options,
) -> Subject {
    let captured = recapture(approved, &waiting.standing, local).unwrap_or_else(|failure| {
        note!(
            "{} cannot be captured here, so only what was reported is offered: {}",
            waiting.server(),
            failure.message
        );
        Vec::new()
    });
    let manifests = [captured, reported.manifests.clone()].concat();
    let subject = Subject::new(
        approved.identity.clone(),
        approved.launch.clone(),
        manifests,
    )
    .tolerating(approved.tolerances.clone());
    // Whoever expects the report has reviewed it and the approval, and nothing else.
    let adds_nothing = subject
        .manifests
        .iter()
        .flat_map(|manifest| manifest.items())
        .all(|(kind, key, item)| {
            let mut known = reported
                .versions(kind, key)
                .chain(approved.versions(kind, key));
            known.any(|known| known == item)
        });
    if adds_nothing && options.expect.contains(&reported.digest()) {
        options.expect.push(subject.digest());
    }
    subject
}
