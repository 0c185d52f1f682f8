//! How much one member may write. Admins and reviewers have no limit.
//!
//! Each kind of statement has an allowance of its own, so that no flood of one kind holds up another.

use std::{
    collections::HashMap,
    num::NonZeroU64,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use consent_proof::{
    Principal,
    state::{NOW, State},
    statement::{Authentic, Body, Role},
};

use super::problem::{Problem, Result};

const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(24 * 3600);

/// The allowance of each principal who is neither an admin nor a reviewer.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Statements a minute.
    pub writes: NonZeroU64,
    /// Bytes of statements and new subjects a day.
    pub bytes: NonZeroU64,
}

impl Limits {
    /// The least there can be, for a mirror, which takes no writes.
    pub const NONE: Self = Self {
        writes: NonZeroU64::MIN,
        bytes: NonZeroU64::MIN,
    };
}

/// What an allowance is for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Lane {
    Kind(&'static str),
    /// Drifts from an approval whose change already waits for review. A server that keeps changing
    /// spends only this allowance, and so the first drift of another is still taken.
    FurtherDrift,
}

impl Lane {
    fn of(body: &Body, state: &State) -> Self {
        if let Body::Drift(drift) = body
            && let Some(server) = state.server(&drift.server)
            && server
                .requests
                .iter()
                .any(|open| open.stale == Some(drift.approved) && open.digest.is_some())
        {
            return Self::FurtherDrift;
        }
        Self::Kind(body.kind())
    }
}

/// For each member and lane, when all that they have used of each allowance will have come back.
pub(crate) struct Meter {
    limits: Limits,
    whole_at: Mutex<HashMap<(Principal, Lane), [Instant; 2]>>,
}

impl Meter {
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            limits,
            whole_at: Mutex::default(),
        }
    }

    /// Counts `statement`, with `subject_bytes` to be stored for it, against its signer.
    pub(super) fn charge(
        &self,
        state: &State,
        statement: &Authentic,
        subject_bytes: usize,
    ) -> Result<()> {
        let who = &statement.principal;
        let mut roles = state.authority().roles(who);
        // An invite's own terms limit its joins.
        if matches!(statement.body, Body::Join(_)) || roles.any(|role| role != Role::Auditor) {
            return Ok(());
        }
        // The statement is checked before it is counted. Otherwise anyone could spend a member's
        // allowance, by using their name or by replaying their old statements.
        if statement.ledger == state.authority().ledger() {
            state.authenticate(who, statement.key())?;
        }
        state.authority().authorise(
            statement,
            NOW,
            consent_ledger::now().max(state.last().time),
        )?;
        let bytes = statement.signed_bytes().len() + subject_bytes;
        self.spend(
            who,
            Lane::of(&statement.body, state),
            bytes as u64,
            Instant::now(),
        )
    }

    fn spend(&self, who: &Principal, lane: Lane, bytes: u64, now: Instant) -> Result<()> {
        let Limits {
            writes,
            bytes: quota,
        } = self.limits;
        if bytes > quota.get() {
            return Err(Problem::new(
                actix_web::http::StatusCode::PAYLOAD_TOO_LARGE,
                format!(
                    "{bytes} bytes is over a member's whole quota of {quota} a day; ask a reviewer to approve it from their own machine"
                ),
            ));
        }
        let mut all = self.whole_at.lock().unwrap_or_else(PoisonError::into_inner);
        let before = all.entry((who.clone(), lane)).or_insert([now; 2]);
        let mut after = *before;
        let allowances = [
            (1, writes, MINUTE, "statements a minute"),
            (bytes, quota, DAY, "bytes a day"),
        ];
        for (whole_at, (cost, limit, period, unit)) in after.iter_mut().zip(allowances) {
            *whole_at = now.max(*whole_at) + period.mul_f64(cost as f64 / limit.get() as f64);
            // The slack keeps rounding from refusing the last write of an allowance.
            let wait = whole_at.saturating_duration_since(now + period + Duration::from_millis(1));
            if !wait.is_zero() {
                let seconds = wait.as_secs() + 1;
                return Err(Problem::too_many(
                    format!("{who} is over the limit of {limit} {unit}; try again in {seconds} s"),
                    seconds,
                ));
            }
        }
        *before = after;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allowance_is_one_members_own_and_comes_back_evenly() {
        let [writes, bytes] = [6, 1000].map(|limit| NonZeroU64::new(limit).unwrap());
        let (meter, start) = (Meter::new(Limits { writes, bytes }), Instant::now());
        let may = |who: &str, bytes, seconds| {
            let now = start + Duration::from_secs(seconds);
            meter
                .spend(&who.parse().unwrap(), Lane::Kind("load"), bytes, now)
                .is_ok()
        };
        assert_eq!((0..10).filter(|_| may("ann", 1, 0)).count(), 6);
        assert!(!may("ann", 1, 9) && may("ann", 1, 10) && !may("ann", 1, 10));
        assert_eq!((0..10).filter(|_| may("ann", 1, 3600)).count(), 6);

        assert!(!may("bob", 1001, 0) && may("bob", 1000, 0));
        assert!(!may("bob", 500, 11 * 3600) && may("bob", 500, 12 * 3600));
    }
}
