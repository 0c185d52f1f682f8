//! Judging a relay's messages by the latest verified answer of the ledger.
//!
//! Asking the ledger gives [`News`]. Taking news in measures the launch against it. Judging a
//! message then only calls the decision, and touches neither disk nor network.

use std::{
    process::Command,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, mpsc},
};

use consent_launch::{LaunchError, Machine, Start};
use consent_ledger::{Error, Ledger, Records as _, Standing, now};
use consent_mcp::relay::{Decision, Judge, Ruling};
use consent_proof::{ServerName, Time, lookup::Purpose};
use consent_verdict::{
    block::Blocks,
    filter::{Action, Asker, Context},
    subject::{
        Item, Kind, Observation,
        launch::{LiveLaunch, Lock, Scrubber, Sealer},
    },
    verdict::{Content, Delivery, Dossier, Facts, Question, Refused, Verdict, decide},
};

use crate::store;

/// What came of asking the ledger.
pub enum News {
    /// All that it says of the server.
    Answer(Dossier),
    /// A verified standing whose subjects could not be fetched. It still ends what was known.
    Unfetched(Arc<Standing>, Error),
    /// Nothing that could be verified.
    Failed(Error),
}

impl News {
    /// What went wrong, if anything.
    pub fn error(&self) -> Option<&Error> {
        match self {
            Self::Answer(_) => None,
            Self::Unfetched(_, error) | Self::Failed(error) => Some(error),
        }
    }

    pub(crate) fn is_live(&self) -> bool {
        matches!(self, Self::Answer(dossier) if dossier.standing().purpose() == Purpose::Live)
    }
}

/// Why the ledger's last answer cancels those before it.
#[derive(Clone, Copy, PartialEq)]
enum Distrust {
    Misbehaviour,
    Unauthorised,
}

/// What has been heard from the ledger, which is the same for every caller of a gateway.
#[derive(Clone, Default)]
struct Heard {
    standing: Option<Arc<Standing>>,
    /// That of `standing`, unless it could not be fetched.
    dossier: Option<Dossier>,
    distrust: Option<Distrust>,
}

/// Judges one launch, for the ledger's principal or for a gateway's caller.
#[derive(Clone)]
pub struct LedgerJudge {
    ledger: Ledger,
    label: ServerName,
    launch: LiveLaunch,
    sealer: Arc<dyn Sealer + Send + Sync>,
    context: Context,
    caller: Option<Arc<Asker>>,
    heard: Heard,
    /// The launch as it compares with the dossier, and who asks. An error is a file's that could
    /// not be hashed.
    measured: Option<Result<(Facts, Arc<Asker>), String>>,
    verdict: Option<Verdict>,
    /// The approved subject that the server was started as. Clones share it, as a guard starts its
    /// server from one.
    started: Arc<Mutex<Option<Arc<Content>>>>,
    /// The lock of what was started, if none was signed. Clones share it too.
    own_lock: Arc<Mutex<Option<Lock>>>,
    refresh: Arc<OnceLock<mpsc::SyncSender<()>>>,
}

impl LedgerJudge {
    /// A judge of the server that a config calls `label`. It has heard nothing, so permits nothing.
    pub fn new(
        ledger: Ledger,
        label: ServerName,
        launch: LiveLaunch,
        sealer: Arc<dyn Sealer + Send + Sync>,
        context: Context,
    ) -> Self {
        Self {
            ledger,
            label,
            launch,
            sealer,
            context,
            caller: None,
            heard: Heard::default(),
            measured: None,
            verdict: None,
            started: Arc::default(),
            own_lock: Arc::default(),
            refresh: Arc::default(),
        }
    }

    /// This judge, for `caller` and with `launch` as it is now. Its news then comes by
    /// [`LedgerJudge::learn_from`].
    #[must_use]
    pub fn on_behalf_of(mut self, caller: Arc<Asker>, launch: LiveLaunch) -> Self {
        self.caller = Some(caller);
        self.for_new_start(launch)
    }

    /// This judge, for a server that is yet to be started as `launch`.
    #[must_use]
    pub fn for_new_start(mut self, launch: LiveLaunch) -> Self {
        (self.started, self.own_lock, self.verdict) = (Arc::default(), Arc::default(), None);
        self.set_launch(launch);
        self
    }

    /// The launch.
    pub fn launch(&self) -> &LiveLaunch {
        &self.launch
    }

    /// The launch, with the exported variables that its server was started with.
    pub fn started_launch(&self) -> LiveLaunch {
        let started = self.started().clone();
        let approved = started.iter().flat_map(|content| &content.subject().launch);
        self.launch.with_exported(approved).into_owned()
    }

    /// The exported variables that await the user's answer, and that no approval declares.
    pub fn unconfirmed_exports(&self) -> Vec<String> {
        let approvals = self.heard.dossier.iter().flat_map(Dossier::approvals);
        let approved = approvals.flat_map(|found| &found.content.subject().launch);
        let launch = self.launch.with_exported(approved);
        launch.unconfirmed_exports().cloned().collect()
    }

    /// Replaces the launch of a server that has not been started.
    pub fn set_launch(&mut self, launch: LiveLaunch) {
        self.launch = launch;
        self.measure();
    }

    /// Asks the ledger under the name that is followed, or at first, for the name to follow.
    pub fn look_up(&mut self) -> News {
        match self.standing() {
            Some(known) => self.fetch(self.ledger.lookup(known.name())),
            None => self.search(),
        }
    }

    /// Waits until something may have been decided, or it is time for a fresher answer.
    pub(crate) fn watch(&mut self) -> News {
        match &self.heard.dossier {
            Some(known) if self.is_informed(now()) => {
                self.fetch(self.ledger.watch(known.standing()))
            }
            _ => self.look_up(),
        }
    }

    /// The answer under another name, if that is now the one to follow.
    pub(crate) fn search_again(&mut self) -> Option<News> {
        let verdict = self.decide(&Observation::default(), now())?;
        let name = verdict.standing().name();
        if *name == self.label && verdict.settles(name) {
            return None;
        }
        match self.search() {
            News::Answer(other) if other.standing().name() != name => Some(News::Answer(other)),
            _ => None,
        }
    }

    fn search(&mut self) -> News {
        let question = Question {
            delivery: Delivery::Guarded,
            environment: self.context.environment.as_deref(),
            ..Question::default()
        };
        let server = (&self.label, &*self.launch.identity());
        match self
            .ledger
            .search(server, Some(&mut self.launch), &*self.sealer, &question)
        {
            Ok(Some(verdict)) => self.fetch(Ok(verdict.standing().clone())),
            // Taking the answer in finds the file again, and then says so.
            Ok(None) | Err(Error::Unreadable(_)) => self.fetch(self.ledger.lookup(&self.label)),
            Err(error) => News::Failed(error),
        }
    }

    fn fetch(&self, standing: Result<Arc<Standing>, Error>) -> News {
        match standing.map(|standing| (self.ledger.dossier(standing.clone()), standing)) {
            Ok((Ok(dossier), _)) => News::Answer(dossier),
            Ok((Err(error), standing)) if !error.is_misbehaviour() => {
                News::Unfetched(standing, error)
            }
            Ok((Err(error), _)) | Err(error) => News::Failed(error),
        }
    }

    pub(crate) fn when_stale(&self, refresh: mpsc::SyncSender<()>) {
        self.refresh.get_or_init(|| refresh);
    }

    /// Takes in an answer, or a failure to get one.
    pub fn hear(&mut self, news: News) {
        match news {
            News::Answer(dossier) => self.adopt(dossier.standing().clone(), Some(dossier)),
            News::Unfetched(standing, _) => self.adopt(standing, None),
            News::Failed(error) if error.is_misbehaviour() => {
                self.heard.distrust = Some(Distrust::Misbehaviour)
            }
            News::Failed(Error::Rejected {
                status: 401 | 403, ..
            }) => self.heard.distrust = Some(Distrust::Unauthorised),
            News::Failed(error) if error.is_outage() => {
                self.heard.dossier = self.heard.dossier.take().map(Dossier::offline)
            }
            News::Failed(_) => {}
        }
        self.measure();
    }

    fn adopt(&mut self, standing: Arc<Standing>, dossier: Option<Dossier>) {
        // Two lookups may overtake each other. Their times say nothing, as a clock can be set back.
        let position = |standing: &Standing| {
            (
                standing.held().authority().resumed_at(),
                standing.held().head().size,
            )
        };
        if self
            .standing()
            .is_some_and(|known| position(known) > position(&standing))
        {
            return;
        }
        if standing.purpose() == Purpose::Live {
            self.heard.distrust = None;
        }
        (self.heard.standing, self.heard.dossier) = (Some(standing), dossier);
    }

    /// Takes in all that `other` has heard.
    pub fn learn_from(&mut self, other: &Self) {
        self.heard = other.heard.clone();
        self.measure();
    }

    fn started(&self) -> MutexGuard<'_, Option<Arc<Content>>> {
        self.started.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn own_lock(&self) -> MutexGuard<'_, Option<Lock>> {
        self.own_lock.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn measure(&mut self) {
        let started = self.started().clone();
        // A floating launch matches any release, but only an approval of the one that runs covers it.
        let running = started
            .as_ref()
            .and_then(|it| it.subject().launch.as_ref()?.package.as_ref());
        if let (Some(running), Some(package)) = (running, &mut self.launch.package) {
            package.version = Some(running.version.clone());
            package.lock.clone_from(&running.lock);
        }
        self.measured = self.heard.dossier.as_ref().map(|dossier| {
            let facts = Facts::measure(dossier, Some(&mut self.launch), &*self.sealer);
            let facts = facts.map(|facts| match &started {
                Some(content) => facts.running(content.subject()),
                None => facts,
            });
            let own = || Asker::of(dossier.standing(), self.context.clone()).into();
            Ok((
                facts.map_err(|error| error.to_string())?,
                self.caller.clone().unwrap_or_else(own),
            ))
        });
    }

    /// Why the launch could not be measured.
    pub fn unreadable(&self) -> Option<&str> {
        self.measured.as_ref()?.as_ref().err().map(String::as_str)
    }

    /// Whether the ledger's word is recent enough to decide by.
    pub fn is_informed(&self, now: Time) -> bool {
        let is_recent = |dossier: &Dossier| dossier.standing().check_age(now).is_ok();
        self.heard.distrust.is_none() && self.heard.dossier.as_ref().is_some_and(is_recent)
    }

    /// Whether the ledger's last answer failed verification.
    pub fn has_seen_misbehaviour(&self) -> bool {
        self.heard.distrust == Some(Distrust::Misbehaviour)
    }

    /// The verdict on the latest message, if that was a refusal.
    pub fn last_refusal(&self) -> Option<&Refused> {
        match self.verdict.as_ref()? {
            Verdict::Approved(_) => None,
            Verdict::Refused(refused) => Some(refused),
        }
    }

    /// The latest verified standing, however old.
    pub fn standing(&self) -> Option<&Arc<Standing>> {
        let fetched = self.heard.dossier.as_ref().map(Dossier::standing);
        fetched.or(self.heard.standing.as_ref())
    }

    /// The verdict on the launch and on what its server has shown, if the facts can give one.
    pub fn decide(&self, seen: &Observation, now: Time) -> Option<Verdict> {
        let (facts, asker) = self.measured.as_ref()?.as_ref().ok()?;
        let question = Question {
            observations: std::slice::from_ref(seen),
            delivery: Delivery::Guarded,
            environment: None,
            asker: Some(asker),
        };
        let verdict = decide(facts, &question, now).ok()?;
        Some(match (&self.launch.package, &*self.own_lock()) {
            (Some(package), Some(lock)) => verdict.with_own_lock(&package.registry, lock),
            _ => verdict,
        })
    }

    /// Installs the approved release, if there is one and the store lacks it. That can take
    /// minutes, so call this on a copy of the judge, and [`LedgerJudge::command`] after it.
    pub fn install(&self, machine: &Machine, now: Time) -> Result<(), LaunchError> {
        match self.decide(&Observation::default(), now) {
            Some(Verdict::Approved(approved)) => {
                store::fill_store(&self.launch, machine, approved.newest())
            }
            _ => Ok(()),
        }
    }

    /// The server's command and its secrets, held to the release that was approved. An error
    /// completes the sentence "the server".
    pub fn command(&self, machine: &Machine, now: Time) -> Result<(Command, Scrubber), String> {
        let verdict = self.decide(&Observation::default(), now);
        let pin = match &verdict {
            Some(Verdict::Approved(approved)) => {
                *self.started() = Some(approved.newest().content.clone());
                store::pin(approved.newest())
            }
            Some(refusal) if !refusal.is_enforced() => None,
            _ => return Err("lost its approval as it was starting".into()),
        };
        let standing = self.heard.standing.as_ref();
        let standing = standing.ok_or("lost its approval as it was starting")?;
        let blocks = Blocks::of(standing.held().authority());
        let start = Start::serving(&self.launch, machine, pin, blocks);
        let start = start.and_then(|start| start.bring_data(machine).map(|()| start));
        let start = start.map_err(|error| format!("could not be started: {error}"))?;
        *self.own_lock() = start.own_lock().cloned();
        Ok((start.command(), self.secrets()))
    }

    /// The launch's secrets, with whatever an approval of it has sealed or left open.
    pub fn secrets(&self) -> Scrubber {
        let approvals = self.heard.dossier.iter().flat_map(Dossier::approvals);
        self.launch
            .scrubber(approvals.filter_map(|found| found.content.subject().launch.as_ref()))
    }
}

impl Judge for LedgerJudge {
    fn admits(&self, action: Action, kind: Kind, key: &str, approved: Option<&Item>) -> bool {
        let permit = self.verdict.as_ref().and_then(Verdict::permit);
        permit.is_some_and(|permit| permit.allows(action, kind, key, approved))
    }

    fn judge(&mut self, seen: &Observation, now: Time) -> Ruling {
        let why = match self.heard.distrust {
            Some(Distrust::Misbehaviour) => Some("the ledger failed verification"),
            Some(Distrust::Unauthorised) => Some("the ledger does not accept this user"),
            None => self.unreadable().map(|_| "its code could not be read"),
        };
        if let Some(why) = why {
            self.verdict = None;
            return Ruling {
                decision: Decision::Refuse(why.into()),
                ..Ruling::unsure()
            };
        }
        self.verdict = self.decide(seen, now);
        if let Some(verdict) = &self.verdict {
            return Ruling::enforcing(verdict, now);
        }
        if let Some(refresh) = self.refresh.get() {
            // If the channel is full, a lookup is on its way.
            _ = refresh.try_send(());
        }
        Ruling::unsure()
    }
}
