//! One server behind the gateway: its launch, and what the ledger says of it.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread::{self, JoinHandle},
};

use arc_swap::ArcSwapOption;
use consent_enforce::{Follower, LedgerJudge, News, Reporter};
use consent_launch::{CachedSealer, LaunchError, Machine};
use consent_ledger::{Ledger, Standing, now};
use consent_mcp::{
    Line,
    relay::{OwnTasks, Relay, Report},
    remote::Endpoint,
};
use consent_proof::{Digest, Principal, ServerName, Time, statement::Sighting};
use consent_verdict::{
    filter::{Asker, Context},
    subject::{
        Observation,
        launch::{LiveLaunch, View},
    },
    verdict::{Reason, Verdict},
};
use quick_cache::sync::Cache;

use crate::{
    caller::Caller,
    config::{ConfigError, Upstream},
    lock::lock,
    metrics::{Meters, Metrics},
};

/// How many seconds a principal's tasks are remembered after their last session.
const TASK_MEMORY: u64 = 24 * 3600;
const MAX_CALLERS: usize = 20_000;

/// What all servers share.
pub(crate) struct Common {
    pub ledger: Ledger,
    pub machine: Machine,
    pub sealer: Arc<CachedSealer>,
    pub reporter: Reporter,
}

pub(crate) struct Server {
    pub name: ServerName,
    pub context: Context,
    pub timeout: u64,
    pub common: Arc<Common>,
    /// Absent for a local server.
    pub endpoint: Option<Arc<Endpoint>>,
    pub standing: ArcSwapOption<Standing>,
    /// The callers that it has seen, by token.
    pub callers: Cache<Box<str>, Arc<Caller>>,
    pub meters: Meters,
    line: Line,
    seen: Sighting,
    /// It hears the ledger for the judges of all sessions.
    judge: Mutex<LedgerJudge>,
    tasks: Mutex<HashMap<Principal, (OwnTasks, Time)>>,
    /// The approval whose release was last put in the store.
    installed: Mutex<Option<Digest>>,
    /// How many installs are under way.
    installs: AtomicUsize,
    /// What the log last said of the ledger's word on it.
    last_said: Mutex<String>,
}

/// The launch of `line`. The operator wrote its credentials and names, so they fill slots. Its paths
/// are never measured and so fill none: a person's own folder must not be served to every caller.
fn operators(line: &Line, machine: &Machine) -> Result<LiveLaunch, LaunchError> {
    let mut launch = line.live(machine, View::Guard)?;
    launch.presume_confirmed();
    Ok(launch)
}

impl Server {
    pub fn new(
        upstream: Upstream,
        common: &Arc<Common>,
        metrics: &Metrics,
    ) -> Result<Arc<Self>, ConfigError> {
        let Upstream {
            name,
            line,
            context,
            timeout,
            ..
        } = upstream;
        let unusable = |why: LaunchError| ConfigError::new(format!("[servers.{name}]: {why}"));
        let launch = operators(&line, &common.machine).map_err(unusable)?;
        let endpoint = launch
            .url
            .as_ref()
            .map(|_| Endpoint::new(&launch, Some(common.ledger.home())));
        let (ledger, sealer) = (common.ledger.clone(), common.sealer.clone());
        Ok(Arc::new(Self {
            seen: consent_enforce::sighting(&common.ledger, &launch),
            endpoint: endpoint.transpose().map_err(unusable)?.map(Arc::new),
            judge: Mutex::new(LedgerJudge::new(
                ledger,
                name.clone(),
                launch,
                sealer,
                context.clone(),
            )),
            meters: metrics.of(name.as_str()),
            common: common.clone(),
            standing: ArcSwapOption::empty(),
            callers: Cache::new(MAX_CALLERS),
            tasks: Mutex::default(),
            installed: Mutex::default(),
            installs: AtomicUsize::new(0),
            last_said: Mutex::default(),
            name,
            context,
            timeout,
            line,
        }))
    }

    /// Looks the server up, and follows the ledger from then on. `on_news` comes after each answer.
    pub fn follow(self: &Arc<Self>, on_news: impl Fn() + Send + Sync + 'static) {
        let following = Following {
            server: self.clone(),
            on_news,
        };
        if let Some(install) = self.hear(following.judge().look_up()) {
            _ = install.join();
        }
        consent_enforce::follow(Arc::new(following));
    }

    /// Whether a session that started the server now would have to wait for an install, and would
    /// hold up the news for all the others meanwhile.
    pub fn is_installing(&self) -> bool {
        self.installs.load(SeqCst) > 0
    }

    /// Begins to install the release that `judge` approves, if that is a new one.
    fn install(self: &Arc<Self>, judge: &LedgerJudge) -> Option<JoinHandle<()>> {
        let Verdict::Approved(approved) = judge.decide(&Observation::default(), now())? else {
            return None;
        };
        let content = &approved.newest().content;
        content.subject().launch.as_ref()?.package.as_ref()?;
        if lock(&self.installed).replace(content.digest()) == Some(content.digest()) {
            return None;
        }
        self.installs.fetch_add(1, SeqCst);
        let (server, judge) = (self.clone(), judge.clone());
        Some(thread::spawn(move || {
            let Common {
                ledger, machine, ..
            } = &*server.common;
            if let Err(error) = judge.install(machine, now()) {
                tracing::error!("{}: {error}", server.name);
            }
            server.installs.fetch_sub(1, SeqCst);
            consent_enforce::clean_store(ledger, machine);
        }))
    }

    /// Takes `news`, and returns the install that it has begun, if any.
    fn hear(self: &Arc<Self>, news: News) -> Option<JoinHandle<()>> {
        let outage = news.error().map(ToString::to_string);
        let mut judge = lock(&self.judge);
        judge.hear(news);
        self.standing.store(judge.standing().cloned());
        let word = outage.unwrap_or_else(|| match judge.decide(&Observation::default(), now()) {
            // The gateway's own principal need not be in the scope of its callers.
            Some(Verdict::Refused(refused)) if refused.reason != Reason::OutOfScope => {
                format!("its launch is {refused}; callers are refused")
            }
            _ => String::new(),
        });
        let install = self.install(&judge);
        drop(judge);
        if std::mem::replace(&mut *lock(&self.last_said), word.clone()) != word {
            if word.is_empty() {
                tracing::info!("{}: serving again", self.name)
            } else {
                tracing::warn!("{}: {word}", self.name)
            }
        }
        install
    }

    /// Brings a session's relay up to date with the ledger.
    pub fn inform(&self, relay: &mut Relay<LedgerJudge>, now: Time) {
        relay.judge_mut().learn_from(&lock(&self.judge));
        let secrets = relay.judge().secrets();
        relay.set_secrets(secrets);
        relay.review(now);
    }

    /// The launch, with its files as they are now.
    pub fn launch(&self) -> Result<LiveLaunch, LaunchError> {
        operators(&self.line, &self.common.machine)
    }

    /// A relay for a new session of `asker`. This may read files.
    pub fn relay(&self, asker: &Arc<Asker>) -> Result<Relay<LedgerJudge>, LaunchError> {
        let launch = self.launch()?;
        let shared = lock(&self.judge).clone();
        let judge = shared.on_behalf_of(asker.clone(), launch);
        let secrets = judge.secrets();
        let mut relay = Relay::new(self.name.as_str(), judge, secrets, now());
        let mut tasks = lock(&self.tasks);
        let (own, used) = tasks.entry(asker.principal.clone()).or_default();
        *used = now();
        relay.share(own.clone());
        Ok(relay)
    }

    pub fn report(&self, report: Report, caller: &Principal) {
        let (Some(standing), caller) = (self.standing.load_full(), caller.clone()) else {
            return;
        };
        let seen = self.seen.clone();
        self.common.reporter.later(move |spool| {
            if let Err(error) = spool.add(report, &standing, seen, Some(&caller)) {
                tracing::error!("a report could not be kept: {error}");
            }
        });
    }

    /// Whether the ledger's word on it is recent enough to decide by.
    pub fn is_ready(&self) -> bool {
        lock(&self.judge).is_informed(now())
    }

    pub fn tick(&self, now: Time) {
        self.meters.ready.set(self.is_ready().into());
        lock(&self.tasks).retain(|_, (own, used)| {
            *used = if own.is_shared() { now } else { *used };
            now < used.plus(TASK_MEMORY)
        });
    }
}

struct Following<F> {
    server: Arc<Server>,
    on_news: F,
}

impl<F: Fn() + Send + Sync + 'static> Follower for Following<F> {
    fn judge(&self) -> LedgerJudge {
        lock(&self.server.judge).clone()
    }

    fn hear(&self, news: News) {
        self.server.hear(news);
        (self.on_news)();
    }
}
