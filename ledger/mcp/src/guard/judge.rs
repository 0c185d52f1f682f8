//! Judging by the latest verified answer of the ledger.

use std::{collections::HashSet, sync::Arc};

use consent_core::{
    Digest, Time,
    lookup::Untrusted,
    subject::{
        Observation,
        launch::{LiveLaunch, Scrubber, Sealer},
    },
    verdict::{Refused, Seen, Verdict},
};
use consent_ledger::{Error, Ledger, Standing};

use super::{News, Nudge};
use crate::relay::{Decision, Judge, Ruling};

const MISBEHAVIOUR: &str = "the ledger failed verification";

/// Judges one launch, for the ledger's principal.
pub struct LedgerJudge {
    /// The launch. It may be replaced until the server is started.
    pub launch: LiveLaunch,
    ledger: Ledger,
    sealer: Arc<dyn Sealer + Send + Sync>,
    environment: Option<String>,
    nudge: Nudge,
    standing: Option<Arc<Standing>>,
    /// The standing under the policy's offline grace, while the ledger is away.
    offline: Option<Standing>,
    /// Why the ledger's last answer cancels those before it.
    distrust: Option<&'static str>,
    /// The revoked subjects that could not be fetched, and are not tried again for now.
    missing: HashSet<Digest>,
    refused: Option<Refused>,
}

impl LedgerJudge {
    /// A judge that has heard nothing yet, and so permits nothing.
    pub fn new(
        ledger: Ledger,
        launch: LiveLaunch,
        sealer: Arc<dyn Sealer + Send + Sync>,
        environment: Option<String>,
        nudge: Nudge,
    ) -> Self {
        Self {
            launch,
            ledger,
            sealer,
            environment,
            nudge,
            standing: None,
            offline: None,
            distrust: None,
            missing: HashSet::new(),
            refused: None,
        }
    }

    /// Takes in an answer, or a failure to get one.
    pub fn hear(&mut self, news: News) {
        let age = |standing: &Standing| (standing.held().head().size, standing.held().head().time);
        match news {
            // A watch and a refresh may overtake each other.
            Ok(new)
                if self
                    .standing
                    .as_deref()
                    .is_some_and(|old| age(old) > age(&new)) => {}
            Ok(new) => {
                (self.standing, self.offline, self.distrust) = (Some(new), None, None);
                self.missing.clear();
            }
            Err(error) if error.is_misbehaviour() => {
                self.distrust = Some(MISBEHAVIOUR);
            }
            Err(Error::Rejected {
                status: 401 | 403, ..
            }) => self.distrust = Some("the ledger does not accept this user"),
            Err(error) if error.is_outage() => {
                self.offline = self.standing.as_deref().map(Standing::offline);
            }
            Err(_) => {}
        }
    }

    /// Whether the ledger's last answer failed verification.
    pub fn has_seen_misbehaviour(&self) -> bool {
        self.distrust == Some(MISBEHAVIOUR)
    }

    /// The latest verdict, if that was a refusal.
    pub fn last_refusal(&self) -> Option<&Refused> {
        self.refused.as_ref()
    }

    /// The latest verified standing, however old.
    pub fn standing(&self) -> Option<&Arc<Standing>> {
        self.standing.as_ref()
    }

    /// The verdict on the launch and on what its server has shown, if the standing can give one.
    pub fn verdict(&mut self, seen: &Observation, now: Time) -> Option<(Verdict, &Standing)> {
        let standing = self.offline.as_ref().or(self.standing.as_deref())?;
        let seen = Seen::launch(&self.launch, &*self.sealer).showing(seen);
        let seen = seen.environment(self.environment.as_deref()).guarded(true);
        // Approved subjects are at hand. Only telling why a server is refused can fetch one.
        let fetch = |digest| {
            let is_missing = self.missing.contains(&digest);
            let content = (!is_missing)
                .then(|| self.ledger.subject(digest).ok()?)
                .flatten();
            self.missing.extend(content.is_none().then_some(digest));
            Ok::<_, Untrusted>(content)
        };
        let verdict = standing.judge(&seen, now, fetch).ok()?;
        self.refused = verdict.clone().approved().err();
        Some((verdict, standing))
    }

    /// The launch's secrets, with whatever an approval of it has sealed or left open.
    pub fn secrets(&self) -> Scrubber {
        let approvals = self
            .standing
            .iter()
            .flat_map(|standing| standing.approvals());
        let contents = approvals.filter_map(|one| self.ledger.subject(one.digest()).ok()?);
        let contents: Vec<_> = contents.collect();
        (self.launch).scrubber(contents.iter().filter_map(|c| c.subject().launch.as_ref()))
    }
}

impl Judge for LedgerJudge {
    fn judge(&mut self, seen: &Observation, now: Time) -> Ruling {
        if let Some(why) = self.distrust {
            return Ruling {
                decision: Decision::Refuse(why.into()),
                ..Ruling::unsure()
            };
        }
        let verdict = self.verdict(seen, now);
        let ruling = verdict.map(|(verdict, standing)| Ruling::enforcing(&verdict, standing, now));
        ruling.unwrap_or_else(|| {
            self.nudge.send();
            Ruling::unsure()
        })
    }
}
