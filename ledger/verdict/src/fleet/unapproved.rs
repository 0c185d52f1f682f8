//! Whom enforcement would stop.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::{
    View,
    record::{Claim, How, Who},
};

/// For how many days a report shows that someone still runs a server.
pub const RECENT_DAYS: u64 = 30;

/// A machine that has servers which are not approved for it, or which no guard holds.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Unapproved {
    /// Which.
    #[serde(flatten)]
    pub who: Who,
    /// The groups that the ledger gives that person. An issuer's are not known here.
    pub groups: BTreeSet<String>,
    /// The identities that its guards would refuse, wholly or in part.
    pub refused: BTreeSet<String>,
    /// How many of its entries have no guard, and so would start all the same.
    pub unguarded: usize,
}

impl View<'_> {
    /// What machines have lately run or listed unapproved, less what was approved for them since.
    pub fn unapproved(&self) -> Vec<Unapproved> {
        let (mut all, mut decided) = (Vec::new(), HashMap::new());
        let positions = self.fleet.positions.values();
        let records = positions.filter_map(|position| self.fleet.records.get(*position));
        for record in records.filter(|record| !record.is_retired) {
            let listed = record.listing().into_iter().flat_map(|listing| {
                (listing.claims.iter()).map(|number| (*number, listing.span.last))
            });
            let reported = record.reports.iter().map(|(number, it)| (*number, it.last));
            let recent = listed.chain(reported);
            let recent = recent.filter(|(_, at)| self.now < at.time.plus(RECENT_DAYS * 24 * 3600));
            let claims = recent.filter_map(|(number, at)| Some((self.fleet.claim(number)?, at)));
            let claims = Vec::from_iter(claims.filter(|(it, _)| is_waived(it, &record.who)));
            if claims.is_empty() && record.unguarded.is_empty() {
                continue;
            }
            let (who, groups) = (&record.who, self.groups(&record.who));
            let mut refused = BTreeSet::new();
            for (claim, at) in claims {
                let identity = &claim.identity;
                let decided = (decided.entry(identity)).or_insert_with(|| self.decided(identity));
                let mut approvals = decided.approvals(claim, who, &groups);
                if !approvals.any(|approval| approval.latest.index > at.index) {
                    refused.insert(identity.clone());
                }
            }
            if !refused.is_empty() || !record.unguarded.is_empty() {
                all.push(Unapproved {
                    who: who.clone(),
                    groups,
                    refused,
                    unguarded: record.unguarded.len(),
                });
            }
        }
        all
    }
}

/// Whether `claim` is of something that a guard lets through only under a report-only policy.
fn is_waived(claim: &Claim, who: &Who) -> bool {
    match &claim.how {
        How::RanUnapproved => true,
        // Format 1 names no device, and has no other word for it.
        How::Refused => who.device.is_none(),
        How::Listed {
            guarded, verdict, ..
        } => {
            *guarded
                && !matches!(
                    verdict.as_str(),
                    "approved" | "unchecked" | "revoked" | "blocked"
                )
        }
        How::Loaded | How::Unwrapped => false,
    }
}
