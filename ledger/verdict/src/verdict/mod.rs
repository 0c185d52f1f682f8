//! The decision: whether what a client sees of a server is approved for it, here and now.
//!
//! All that needs a disk or a network comes first, and a failure there is an error. The ledger's
//! answer on one name and its subjects make a [`Dossier`]. Comparing a launch with dossiers makes
//! [`Facts`]. Then [`decide`] answers a [`Question`] from those facts alone, as often as it is asked.
//!
//! Under one name it decides in this order:
//!
//! 1. An answer that is too old decides nothing.
//! 2. A block of the launch refuses it. An approval of what is blocked approves nothing, and is
//!    the reason for a refusal if the server matches it.
//! 3. An approval that is in force for the asker, and from which nothing differs, approves.
//! 4. Otherwise the reason is the latest thing that happened to this very content: its approval
//!    expired, lacks votes or is for others, or it was revoked or denied, or its user has yet
//!    to confirm the value of a slot.
//! 5. Failing that, the server has changed, if some other approval is in force.
//! 6. Failing that, the reason is the latest thing that happened to the server.
//!
//! A guard may go on under the nearest approval, and withhold the items that differ, if that
//! approval says so. It never may for content that was revoked.
//!
//! A label is only a first guess at the ledger's name for a server. Unless the label approves it,
//! or it is revoked or out of scope there, the other names of its identity are tried.

mod content;
mod facts;
mod outcome;
mod permit;
mod question;
#[cfg(test)]
mod tests;

use consent_proof::{
    Time,
    lookup::{Purpose, Standing, Untrusted},
    state::{Approval, Ending},
    statement::OnMismatch,
};

use self::facts::{Block, Compared, Measured};
pub use self::{
    content::{Content, Match},
    facts::{Dossier, Facts, epoch},
    outcome::{Approved, Nearest, Reason, Refused, Verdict},
    permit::Permit,
    question::{Delivery, Question, Seen},
};
use crate::{
    allowance::Allowance,
    filter::{Asker, BoundFilter},
    subject::{Kind, launch::Place, matching::Mismatch},
};

/// The verdict on a server. An error means that the facts are too old to give one.
pub fn decide(facts: &Facts, question: &Question<'_>, now: Time) -> Result<Verdict, Untrusted> {
    let mut best = decide_under(&facts.first, question, now)?;
    if best.settles(&facts.label) {
        return Ok(best);
    }
    let mut has_identity = facts.first.has_identity(&facts.identity);
    for other in &facts.others {
        if !other.standing.stands_in_for(&facts.label) {
            continue;
        }
        let verdict = decide_under(other, question, now)?;
        match verdict.reason() {
            None => return Ok(verdict),
            Some(Reason::Unknown) => {}
            Some(Reason::Blocked) => (best, has_identity) = (verdict, true),
            // Unrelated projects share paths such as `server.py`.
            Some(Reason::Changed) if is_within_project(&facts.identity) => {}
            Some(Reason::Revoked) if !best.is_enforced() => (best, has_identity) = (verdict, true),
            Some(_) if !has_identity => (best, has_identity) = (verdict, true),
            Some(_) => {}
        }
    }
    Ok(best)
}

/// Why `approval` is not in force for `asker`, whatever the server's content.
pub fn obstacle(
    standing: &Standing,
    approval: &Approval,
    asker: &Asker,
    now: Time,
) -> Option<Reason> {
    let scope = approval.scope();
    // A slow clock here must not prolong an approval.
    if scope.has_expired(now.max(standing.held().head().time)) {
        Some(Reason::Expired)
    } else if !approval.is_quorate() {
        Some(Reason::ShortOfQuorum)
    } else if !scope.covers_principal(&asker.principal, &asker.groups)
        || !scope.covers_environment(asker.context.environment.as_deref())
    {
        Some(Reason::OutOfScope)
    } else {
        None
    }
}

/// Something in the log that speaks against a server.
struct Cause<'a> {
    index: u64,
    reason: Reason,
    approval: Option<&'a Approval>,
}

/// An approval in force, and how the server differs from it.
struct Near<'a> {
    found: &'a Match,
    launch: &'a [String],
    items: Vec<Mismatch>,
}

fn decide_under(name: &Measured, question: &Question<'_>, now: Time) -> Result<Verdict, Untrusted> {
    let standing = &name.standing;
    standing.check_age(now)?;
    let asker = question.asker(standing);
    let only_reports = standing.policy().only_reports(&asker.groups);
    if let Some(blocked) = &name.blocked {
        return Ok(Verdict::Refused(Refused::by_block(blocked, standing)));
    }
    let permit = |found: &Match, allowance| {
        let bound_filter =
            BoundFilter::new(name.filter.clone(), asker.clone(), standing.name().clone());
        Permit::new(found.content.clone(), allowance, bound_filter)
    };

    // Whoever holds a lockfile would otherwise have its maker's leave to change code.
    let author = (standing.purpose() != Purpose::Lock).then_some(&asker.principal);
    let (mut matches, mut near) = (Vec::new(), Vec::new());
    let (mut against_content, mut against_server) = (Vec::new(), Vec::new());
    let mut blocked = None;
    for (found, launch) in &name.approvals {
        let compared = name.compare(&found.content, launch, question, author);
        if let Some(block) = name.blocked_approvals.get(&found.content.digest()) {
            match (block, compared) {
                (Block::OfCode(block), Compared::Differs([], _))
                | (
                    Block::OfCode(block) | Block::OfSubject(block),
                    Compared::Same | Compared::Nothing(Reason::Unconfirmed),
                ) => blocked = blocked.or(Some(block)),
                _ => {}
            }
            continue;
        }
        let approval = &found.approval;
        let cause = |reason| Cause {
            index: approval.latest.index,
            reason,
            approval: Some(approval),
        };
        let obstacle = obstacle(standing, approval, &asker, now);
        match (compared, obstacle) {
            (Compared::Same, None) => matches.push(found.clone()),
            (Compared::Nothing(Reason::Unconfirmed), _) => {
                against_content.push(cause(obstacle.unwrap_or(Reason::Unconfirmed)));
            }
            (Compared::Same, Some(reason)) => against_content.push(cause(reason)),
            (Compared::Differs(launch, items), None) => near.push(Near {
                found,
                launch,
                items,
            }),
            // A vote for other content says nothing of this.
            (Compared::Differs(..), Some(Reason::ShortOfQuorum)) => {}
            (Compared::Nothing(reason), None) | (_, Some(reason)) => {
                against_server.push(cause(reason))
            }
        }
    }
    let for_others = name.unread.iter().filter(|approval| approval.is_quorate());
    against_server.extend(for_others.map(|approval| Cause {
        index: approval.latest.index,
        reason: Reason::OutOfScope,
        approval: Some(approval),
    }));
    if let Some(newest) = matches.first() {
        let permit = permit(newest, Allowance::of(matches.iter().map(Match::scoped)));
        let approved = Approved {
            standing: standing.clone(),
            newest: matches.remove(0),
            older: matches,
            permit,
            only_reports,
        };
        return Ok(deliver(approved, question));
    }
    if let Some(blocked) = blocked {
        return Ok(Verdict::Refused(Refused::by_block(blocked, standing)));
    }

    let endings = name.ended.iter().filter(|(_, content, launch)| {
        matches!(
            name.compare(content, launch, question, None),
            Compared::Same | Compared::Nothing(Reason::Unconfirmed)
        )
    });
    let endings = Vec::from_iter(endings.map(|(ended, ..)| ended));
    // Denying a request for revoked content does not make it any less revoked.
    let revoked = endings.iter().rfind(|ended| ended.how == Ending::Revoked);
    if let Some(ended) = revoked.or(endings.last()) {
        let reason = if revoked.is_some() {
            Reason::Revoked
        } else {
            Reason::Denied
        };
        against_content.push(Cause {
            index: ended.index,
            reason,
            approval: None,
        });
    }
    if let Some(index) = standing.server().revocation {
        against_server.push(Cause {
            index,
            reason: Reason::Revoked,
            approval: None,
        });
    }

    // A value that only its user must confirm is no drift from any approval.
    if latest(&against_content).is_some_and(|cause| cause.reason == Reason::Unconfirmed) {
        near.clear();
    }
    let nearest = nearest(near);
    let (reason, approval) = match (latest(&against_content), &nearest, latest(&against_server)) {
        (Some(cause), ..) | (None, None, Some(cause)) => (cause.reason, cause.approval),
        (None, Some(_), _) => (Reason::Changed, None),
        (None, None, None) => (Reason::Unknown, None),
    };
    let may_be_revoked = reason == Reason::Revoked || name.lacks_revoked_content;
    let withholding = match &nearest {
        Some((nearest, allowance)) if !may_be_revoked && may_withhold(nearest) => {
            Some(Box::new(permit(&nearest.found, allowance.clone())))
        }
        _ => None,
    };
    Ok(Verdict::Refused(Refused {
        approval: approval.cloned().map(Box::new),
        nearest: nearest.map(|(nearest, _)| Box::new(nearest)),
        withholding,
        // Nothing would hold an unapproved server to a version that is not blocked.
        is_waived: only_reports && reason != Reason::Revoked && !name.may_be_blocked,
        ..Refused::new(reason, standing)
    }))
}

/// Approves, unless a client with no guard would be shown what is kept from its user.
fn deliver(approved: Approved, question: &Question<'_>) -> Verdict {
    // Under a lockfile, the policy would answer for whoever made it, and not for this user.
    let with_policy = approved.standing.purpose() != Purpose::Lock;
    if question.delivery == Delivery::Unguarded
        && !approved.only_reports
        && let Some(item) = approved.permit.first_hidden(with_policy)
    {
        return Verdict::Refused(Refused {
            exposed: Some(item),
            ..Refused::new(Reason::OutOfScope, &approved.standing)
        });
    }
    Verdict::Approved(approved)
}

/// On a tie the first wins: an approval that replaced others is not itself revoked.
fn latest<'a, 'b>(causes: &'a [Cause<'b>]) -> Option<&'a Cause<'b>> {
    causes.iter().rev().max_by_key(|cause| cause.index)
}

/// The newest of the approvals that differ least, and what all of those allow.
fn nearest(mut near: Vec<Near<'_>>) -> Option<(Nearest, Allowance)> {
    let distance = |one: &Near<'_>| (one.launch.len(), one.items.len());
    let least = near.iter().map(distance).min()?;
    near.retain(|one| distance(one) == least);
    let allowance = Allowance::of(near.iter().map(|one| one.found.scoped()));
    let Near {
        found,
        launch,
        items,
    } = near.into_iter().next()?;
    Some((
        Nearest {
            found: found.clone(),
            launch: launch.to_vec(),
            items,
        },
        allowance,
    ))
}

fn may_withhold(nearest: &Nearest) -> bool {
    // Resource lists are often data, so a differing resource stops nothing else.
    let only_resources = nearest
        .items
        .iter()
        .all(|item| item.kind == Kind::Resources);
    let is_signed = nearest.found.approval.scope().on_mismatch == OnMismatch::Withhold;
    nearest.launch.is_empty() && (is_signed || only_resources)
}

pub(crate) fn is_within_project(identity: &str) -> bool {
    let is_relative = !identity.starts_with(['/', '<']) && !identity.contains(':');
    identity.starts_with(Place::Project.mark()) || is_relative && identity.contains(['.', '/'])
}
