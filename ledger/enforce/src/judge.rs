//! Judging by the latest verified answer of the ledger.

use std::{collections::HashSet, process::Command, sync::Arc};

use consent_launch::{Machine, Pin, Start};
use consent_ledger::{Error, Ledger, Standing};
use consent_mcp::relay::{Decision, Judge, Ruling};
use consent_proof::{Digest, Time};
use consent_verdict::verdict::Judging as _;
use consent_verdict::{
    filter::{Action, Asker, Context, Sieve, Sieves},
    subject::{
        Item, Kind, Observation,
        launch::{LiveLaunch, Scrubber, Sealer},
    },
    verdict::{Refused, Seen, Verdict},
};

use super::{News, Nudge};

const MISBEHAVIOUR: &str = "the ledger failed verification";

/// Judges one launch, for the ledger's principal or for a gateway's caller.
pub struct LedgerJudge {
    /// The launch. It may be replaced until the server is started.
    pub launch: LiveLaunch,
    ledger: Ledger,
    sealer: Arc<dyn Sealer + Send + Sync>,
    context: Context,
    caller: Option<Arc<Asker>>,
    /// The Cedar policy of the standing, and its decisions for whoever is judged for.
    sieves: Option<(Arc<Sieves>, Arc<Sieve>)>,
    nudge: Nudge,
    standing: Option<Arc<Standing>>,
    /// The standing under the policy's offline grace, while the ledger is away.
    offline: Option<Arc<Standing>>,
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
        context: Context,
        nudge: Nudge,
    ) -> Self {
        Self {
            launch,
            ledger,
            sealer,
            context,
            caller: None,
            sieves: None,
            nudge,
            standing: None,
            offline: None,
            distrust: None,
            missing: HashSet::new(),
            refused: None,
        }
    }

    /// A judge of `launch` for `caller`, which knows what this one does. Its news comes by
    /// [`LedgerJudge::learn_from`].
    pub fn on_behalf_of(&self, caller: Arc<Asker>, launch: LiveLaunch) -> Self {
        let (ledger, sealer) = (self.ledger.clone(), self.sealer.clone());
        let mut judge = Self::new(
            ledger,
            launch,
            sealer,
            caller.context.clone(),
            self.nudge.clone(),
        );
        judge.caller = Some(caller);
        judge.learn_from(self);
        judge
    }

    /// Takes in all that `other` has heard.
    pub fn learn_from(&mut self, other: &Self) {
        (self.standing, self.offline) = (other.standing.clone(), other.offline.clone());
        (self.distrust, self.missing) = (other.distrust, other.missing.clone());
        let known = other.sieves.as_ref().zip(other.standing.as_deref());
        self.sieves = known.map(|((all, _), standing)| (all.clone(), all.of(self.asker(standing))));
    }

    fn asker(&self, standing: &Standing) -> Arc<Asker> {
        let own = || Asker::of(standing, self.context.clone()).into();
        self.caller.clone().unwrap_or_else(own)
    }

    /// Whether the ledger's word is recent enough to decide by.
    pub fn is_informed(&self, now: Time) -> bool {
        let standing = self.offline.as_ref().or(self.standing.as_ref());
        self.distrust.is_none() && standing.is_some_and(|standing| standing.check_age(now).is_ok())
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
                let kept = self
                    .sieves
                    .take()
                    .filter(|(sieves, _)| sieves.are_for(&new));
                let sieves = kept.map_or_else(|| Arc::new(Sieves::new(&new)), |(kept, _)| kept);
                let sieve = sieves.of(self.asker(&new));
                self.sieves = Some((sieves, sieve));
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
                self.offline = self.standing.as_deref().map(|known| known.offline().into());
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
        let standing = self.offline.as_deref().or(self.standing.as_deref())?;
        for approval in standing.approvals() {
            let content = self.ledger.subject(approval.digest()).ok()??;
            if self.launch.measure(&content.subject().launch).is_err() {
                self.distrust = Some("its code could not be read");
                return None;
            }
        }
        let seen = Seen::launch(&self.launch, &*self.sealer).showing(seen);
        let mut seen = seen
            .environment(self.context.environment.as_deref())
            .guarded(true);
        if let Some(caller) = &self.caller {
            seen = seen.on_behalf_of(&caller.principal, &caller.groups);
        }
        // Approved subjects are at hand. Only telling why a server is refused can fetch one.
        let fetch = |digest| {
            let is_missing = self.missing.contains(&digest);
            let content = (!is_missing)
                .then(|| self.ledger.subject(digest).ok()?)
                .flatten();
            self.missing.extend(content.is_none().then_some(digest));
            Ok::<_, Error>(content)
        };
        let verdict = standing.judge(&seen, now, fetch).ok()?;
        self.refused = verdict.clone().approved().err();
        Some((verdict, standing))
    }

    /// The server's command and its secrets, held to the package version that was approved. An
    /// error completes the sentence "the server".
    pub fn command(&mut self, machine: &Machine, now: Time) -> Result<(Command, Scrubber), String> {
        let verdict = self.verdict(&Observation::default(), now);
        let approved = verdict.and_then(|(verdict, _)| verdict.approved().ok());
        let pin = approved.as_ref().map(|approved| approved.newest());
        let pin = pin.and_then(|found| {
            Some(Pin {
                launch: found.content.subject().launch.as_ref()?,
                approved_at: i64::try_from(found.approval.latest.time.millis() / 1000).ok(),
            })
        });
        if pin.is_none() && !self.standing().is_some_and(|s| s.policy().report_only) {
            return Err("lost its approval as it was starting".into());
        }
        let start = Start::new(&self.launch, machine, pin);
        let start = start.map_err(|error| format!("could not be started: {error}"))?;
        Ok((start.command(), self.secrets()))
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
    fn admits(&self, action: Action, kind: Kind, key: &str, approved: Option<&Item>) -> bool {
        (self.sieves.as_ref()).is_some_and(|(_, sieve)| sieve.allows(action, kind, key, approved))
    }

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
