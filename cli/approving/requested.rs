//! `consent approve --request`. What a request holds is shown and signed, and never run.

use consent_ledger::Ledger;
use consent_proof::{
    Format, ServerName,
    text::{listed, visible},
};
use consent_verdict::subject::Tolerance;
use consent_verdict::{
    queue::{Item, Origin},
    subject::{
        Subject,
        launch::{Choices, Scrubber},
    },
};

use super::{
    Options,
    outcome::Outcome,
    recapture::recapture,
    review::{Review, with_highest_quorum},
};
use crate::{
    exit::{Exit, Failure, Result},
    output::{command_line, note},
    prompt::has_terminal,
    selection::Local,
    team::{self, harm, waiting::Waiting},
};

/// How many of the askers' reasons come before a review. `pending --json` has them all.
const MAX_REASONS: usize = 10;

/// The one thing that waits on the server `name`, if anything does.
pub fn only(ledger: &Ledger, name: &ServerName) -> Result<Option<Waiting>> {
    let mut all = Waiting::of(ledger, &ledger.lookup(name)?)?;
    if all.len() > 1 {
        return Err(Failure::usage(format!(
            "{name} has several requests; see `consent pending`, and choose with --request: {}",
            team::list(all.iter().map(|waiting| waiting.item.id))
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
    let item = &waiting.item;
    let (id, name) = (item.id, &item.server);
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
    let reviewed = waiting.baselines(ledger)?;
    let subject = match item.stale() {
        Some(stale) if item.begun.is_none() => {
            let approved = reviewed.iter().find(|content| content.digest() == stale);
            let approved = approved.map(|content| content.subject()).ok_or_else(|| {
                Failure::incomplete(format!(
                    "the approval that {name} drifted from has no quorum; have it requested afresh"
                ))
            })?;
            complete(&reported, approved, waiting, local, &mut options)
        }
        _ => reported,
    };
    // `--yes` never accepts a tolerance, whoever proposed it.
    let is_accepted = |tolerance: &&Tolerance| {
        let mut known = reviewed.iter().map(|content| &content.subject().tolerances);
        let mut typed = options.tolerate.iter();
        typed.any(|it| it == *tolerance || it.clone().in_format(Format::Two) == **tolerance)
            || known.any(|all| all.contains(tolerance))
    };
    let unaccepted = subject.tolerances.iter().find(|it| !is_accepted(it));
    if let Some(tolerance) = unaccepted
        && options.sign.consent.yes
        && options.expect.is_empty()
    {
        let flag = command_line(["--tolerate", &tolerance.to_string()]);
        let message = format!("the request asks for a tolerance; to accept it, add {flag}");
        return Err(Failure::new(Exit::NeedsReview, message));
    }
    let author = |subject: &Subject| Some(subject.launch.as_ref()?.code.author.clone()?.principal);
    if let Some(principal) = author(&subject)
        && options.sign.consent.yes
        && options.expect.is_empty()
        && !options.tolerate_code
    {
        let message = format!(
            "the request asks that {principal} may change the code; to accept that, add --tolerate-code"
        );
        return Err(Failure::new(Exit::NeedsReview, message));
    }
    if subject.endpoint_only
        && !options.reading.endpoint_only
        && options.sign.consent.yes
        && options.expect.is_empty()
    {
        let message = "the request is for the endpoint only, and covers no tool; to accept that, add --endpoint-only";
        return Err(Failure::new(Exit::NeedsReview, message));
    }
    let typed = super::tolerances::typed(ledger, &options, &subject)?;
    let mut subject = subject.tolerating(typed);
    options.narrow.apply(&mut subject, &mut options.expect)?;

    admit_outsiders(item, &mut options)?;

    show_askers(item);
    let standing = with_highest_quorum(ledger, waiting.standing.clone(), &subject.identity)?;
    if standing.name() != name {
        note!("the ledger knows {name} as {}", standing.name());
    }
    let mut review = Review::of(ledger, &options, standing)?;
    review.request = item.request.as_ref().map(|open| open.id);
    review.begun = item.begun.clone();
    let subject = if item.begun.is_none() && item.stale().is_none() {
        review.with_lock(&subject, local)?
    } else {
        subject
    };
    let was_locked = item.begun.is_none() && item.stale().is_none() && subject.lock().is_some();
    review.show_code(review.recorded_code(&subject, local, was_locked)?);
    let outcome = review.decide(&subject, &Scrubber::default())?;
    if item.origin != Origin::Vote {
        let scopes = Vec::from_iter(item.approved_for.iter().chain([&outcome.scope]));
        let mut left_out = Vec::new();
        for asker in item.principals() {
            if !harm::is_covered(ledger, asker, &scopes)? {
                left_out.push(asker.as_str());
            }
        }
        if !left_out.is_empty() {
            note!(
                "warning: this scope does not cover {}, who asked",
                listed(&left_out, 200)
            );
        }
    }
    Ok(outcome)
}

fn show_askers(item: &Item) {
    if item.origin != Origin::Request {
        return;
    }
    note!("{} is asked for by {}", item.server, item.askers_in_words());
    let reasons = item.askers.iter().filter(|asker| !asker.reason.is_empty());
    for asker in reasons.take(MAX_REASONS) {
        note!("  {}: {}", asker.principal, visible(&asker.reason));
    }
}

/// Content that is approved for others is now to be approved for those who ask, unless the reviewer
/// says for whom. Anyone can join a request at any time, so that takes a person who sees the names.
fn admit_outsiders(item: &Item, options: &mut Options) -> Result<()> {
    if item.outsiders.is_empty() || item.begun.is_some() || options.scope.names_whom() {
        return Ok(());
    }
    if has_terminal() && !options.sign.consent.yes {
        options.scope.principal.clone_from(&item.outsiders);
        return Ok(());
    }
    let words = item.approval_command().into_iter().flatten();
    let message = format!(
        "this content is approved already, but not for {}. To approve it for them too:\n  consent {}",
        team::list(&item.outsiders),
        command_line(words)
    );
    Err(Failure::new(Exit::NeedsReview, message))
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
            waiting.item.server,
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
    .tolerating(approved.tolerances.clone())
    .keeping_labels_of(approved);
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
