//! Asking for a package that was revoked. It may have been revoked for what it does, so it is not started.

use consent_enforce::held;
use consent_ledger::now;
use consent_verdict::subject::Subject;

use super::review::Review;
use crate::{
    blocks,
    exit::{Exit, Failure, Result},
    output::note,
    selection::{Input, Local, Target},
    survey::Prepared,
    team::waiting,
};

impl Review<'_> {
    /// Tells of each revocation of the target's identity. If one stands against its package, returns
    /// the subject to ask for: this launch, with the tools that the revoked approval had.
    pub fn presume_if_revoked(&self, target: &Target, local: &Local) -> Result<Option<Subject>> {
        let Input::Launch(live) = &target.source else {
            return Ok(None);
        };
        let (ledger, identity) = (self.ledger, live.identity());
        let revocations = waiting::revocations(ledger, &self.standing, &identity, None)?;
        revocations.iter().for_each(waiting::warn);
        if revocations.is_empty() {
            return Ok(None);
        }
        // A floating request is for the newest release, and not for the one that was revoked.
        let mut live = live.clone();
        if live
            .package
            .as_ref()
            .is_some_and(|package| package.version.is_none())
        {
            let source = consent_launch::PackageSource::of(&live, &local.machine, target.timeout)?;
            let is_safe = |source: &consent_launch::PackageSource<'_>| {
                source.is_stored() && !source.redirects()
            };
            let newest = source
                .filter(is_safe)
                .map(|source| source.newest(false))
                .transpose()?;
            if let Some(package) = &mut live.package {
                package.version = newest;
            }
        }
        let live = &live;
        let Some(package) = &live.package else {
            return Ok(None);
        };
        let version_of =
            |subject: &Subject| Some(subject.launch.as_ref()?.package.as_ref()?.version.clone());
        let (mut approved_versions, mut last_approved) = (Vec::new(), 0_u64);
        for standing in waiting::namesakes(ledger, &identity)? {
            for approval in standing.approvals() {
                let is_in_force = approval.is_quorate() && !approval.scope().has_expired(now());
                if is_in_force && approval.latest.terms.identity == identity {
                    let content = ledger.subject(approval.digest())?;
                    approved_versions.extend(content.and_then(|it| version_of(it.subject())));
                    last_approved = last_approved.max(approval.latest.index);
                }
            }
        }
        let is_approved =
            |version: &Option<String>| version.iter().any(|it| approved_versions.contains(it));
        if is_approved(&package.version) {
            return Ok(None);
        }
        for revocation in revocations.iter().rev() {
            let content = ledger.subject(revocation.ended.digest)?;
            let version = content.as_ref().and_then(|it| version_of(it.subject()));
            let is_this_release = version.is_some() && version == package.version;
            // Another release is suspect too, until a reviewer has approved the package again.
            if is_approved(&version) || !is_this_release && revocation.ended.index < last_approved {
                continue;
            }
            let Some(content) = content else {
                let message = format!(
                    "{identity} was revoked, so it is not started, and its record cannot be read here; ask a reviewer to look at it"
                );
                return Err(Failure::new(Exit::Refused, message));
            };
            note!("It is not started. The request has the tools that the revoked approval had.");
            let live = &held(live);
            let prepared = Prepared {
                live,
                target,
                local,
            };
            let choices = self.options.choices(live);
            let launch = prepared.record(Some(content.subject()), &choices);
            if choices.slots {
                super::choices::refuse_unfit(live, &launch, Some(content.subject()), &choices)?;
            }
            let subject = prepared.presumed(launch, content.subject());
            let authority = self.standing.held().authority();
            blocks::refuse(authority, &target.label, |blocks| {
                blocks.against_subject(&subject)
            })?;
            return Ok(Some(subject));
        }
        Ok(None)
    }
}
