//! `consent guard`.

mod noticeboard;

use std::{
    path::PathBuf,
    process::Command,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use consent_enforce::{Follower, LedgerJudge, News, Reporter, Spool};
use consent_launch::{CachedSealer, CommandLine, LaunchError, Machine, Store};
use consent_ledger::{Home, Ledger, now};
use consent_mcp::{
    Line,
    pump::{Ending, Pump},
    relay::{Decision, Judge, Relay, Report, Ruling},
    remote::Endpoint,
};
use consent_proof::{ServerName, Time};
use consent_verdict::filter::{Action, Context};
use consent_verdict::subject::{
    Item, Kind, Observation,
    launch::{LiveLaunch, Scrubber, View},
};

use self::noticeboard::Noticeboard;
use crate::{
    exit::{Exit, Failure, Result},
    notices::Notice,
    output::note,
    records::offline_caveat,
    remote::{ContextArgs, RemoteArgs},
    target::Local,
};

/// How long reports have to reach the ledger at exit. What is left waits for the next run.
const LAST_REPORTS: Duration = Duration::from_millis(500);

/// A start that took longer than this to prepare is judged again.
const QUICK_START: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// The server's name
    name: ServerName,
    /// A variable for the server: K=V, or K to pass it on. Beyond a base set it gets no others
    #[arg(long, value_name = "K[=V]", conflicts_with = "url")]
    env: Vec<String>,
    /// The server's working directory
    #[arg(long, value_name = "DIR", conflicts_with = "url")]
    cwd: Option<PathBuf>,
    /// The project's root, where the current folder does not tell
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    #[command(flatten)]
    remote: RemoteArgs,
    /// How the entry was spelled before `wrap`, for `unwrap`
    #[arg(long = "was", hide = true)]
    _was: Option<String>,
    #[command(flatten)]
    context: ContextArgs,
    /// The server's command and arguments
    #[arg(last = true, required_unless_present = "url", conflicts_with = "url")]
    command: Vec<String>,
}

/// One guarded server.
struct Guarded {
    label: ServerName,
    line: Line,
    context: Context,
    machine: Machine,
    sealer: Arc<CachedSealer>,
    ledger: Ledger,
}

pub fn run(args: Args) -> Result {
    let label = args.name.clone();
    let prepared = Guarded::new(args).and_then(|guarded| Ok((guarded.launch()?, guarded)));
    match prepared {
        Ok((launch, guarded)) => Arc::new(guarded).run(launch),
        Err(failure) if failure.exit == Exit::Usage => Err(failure),
        Err(failure) => Ok(refuse_everything(&label, &failure)),
    }
}

impl Guarded {
    fn new(args: Args) -> Result<Self> {
        let Local { machine, sealer } = Local::new()?;
        Ok(Self {
            label: args.name,
            line: match args.remote.line() {
                Some(line) => Line::Remote(line),
                None => Line::Command(CommandLine {
                    env: args.env,
                    cwd: args.cwd,
                    project: args.project,
                    command: args.command,
                }),
            },
            context: args.context.context(),
            machine,
            sealer: Arc::new(sealer),
            ledger: Ledger::from_env()?,
        })
    }

    /// The launch, with its files as they are now.
    fn launch(&self) -> std::result::Result<LiveLaunch, LaunchError> {
        let mut live = self.line.live(&self.machine, View::Guard)?;
        crate::slots::measure(&mut live, &self.machine);
        Ok(live)
    }

    /// The server's command. An install holds up no news, and what came meanwhile counts.
    fn command(
        self: &Arc<Self>,
        pump: &Pump<LedgerJudge>,
    ) -> std::result::Result<(Command, Scrubber), String> {
        let attempt = || {
            pump.update(|relay, _| relay.judge().clone())
                .command(&self.machine, now())
        };
        let began = Instant::now();
        let mut command = attempt()?;
        if began.elapsed() > QUICK_START {
            command = attempt()?;
        }
        if Store::of(&self.machine).is_ok_and(|store| store.is_due_for_cleaning()) {
            let guarded = Arc::clone(self);
            thread::spawn(move || consent_enforce::clean_store(&guarded.ledger, &guarded.machine));
        }
        Ok(command)
    }

    fn run(self: Arc<Self>, launch: LiveLaunch) -> Result {
        let endpoint =
            (launch.url.as_ref()).map(|_| Endpoint::new(&launch, Some(self.ledger.home())));
        let endpoint = endpoint.transpose()?;
        let (ledger, sealer) = (self.ledger.clone(), self.sealer.clone());
        let mut judge = LedgerJudge::new(
            ledger,
            self.label.clone(),
            launch,
            sealer,
            self.context.clone(),
        );
        let news = judge.look_up();
        if let Some(error) = news.error() {
            note!("consent: {error}");
        }
        judge.hear(news);
        if let Some(error) = judge.unreadable() {
            note!("consent: {error}");
        }
        if let Some(caveat) = judge
            .standing()
            .and_then(|standing| offline_caveat(standing))
        {
            note!("consent: {caveat}");
        }
        if judge
            .decide(&Observation::default(), now())
            .is_some_and(|verdict| !verdict.is_enforced())
        {
            note!("consent: the policy is report-only, so only what is revoked will be blocked");
        }
        let secrets = judge.secrets();
        let relay = Relay::new(self.label.as_str(), judge, secrets, now());

        let spool = Spool::new(&self.ledger);
        let reporter = Reporter::start(spool.clone());
        let board = Noticeboard::new(&self);
        let later = reporter.clone();
        let (pump, events) = Pump::new(relay, move |report, judge| {
            record(report, judge, &board, &spool, &later);
        });

        consent_enforce::follow(Arc::new(Running {
            guarded: Arc::clone(&self),
            pump: Arc::clone(&pump),
        }));

        let command = || self.command(&pump);
        let ending = match endpoint {
            Some(endpoint) => pump.run_remote(events, self.label.as_str(), endpoint)?,
            None => pump.run(events, command),
        };
        reporter.finish(LAST_REPORTS);
        Ok(pump.update(|relay, now| exit(ending, relay, now)))
    }
}

/// A guard whose relay runs.
struct Running {
    guarded: Arc<Guarded>,
    pump: Arc<Pump<LedgerJudge>>,
}

impl Follower for Running {
    fn judge(&self) -> LedgerJudge {
        self.pump.update(|relay, _| relay.judge().clone())
    }

    fn hear(&self, mut news: News) {
        // News may start the server, long after its files were hashed.
        let mut fresh = None;
        if let News::Answer(dossier) = &news
            && !self.pump.update(|relay, _| relay.has_started())
        {
            match self.guarded.launch() {
                Ok(launch) => fresh = Some(launch),
                Err(error) => {
                    news = News::Unfetched(
                        dossier.standing().clone(),
                        consent_ledger::Error::Settings(error.to_string()),
                    )
                }
            }
        }
        self.pump.update(|relay, now| {
            if let Some(launch) = fresh
                && !relay.has_started()
            {
                relay.judge_mut().set_launch(launch);
            }
            relay.judge_mut().hear(news);
            relay.set_secrets(relay.judge().secrets());
            relay.review(now);
        });
    }
}

/// A client may kill its guard on being refused, so what leads to that is on disk before the client
/// hears of it. Anything else is written in the background.
fn record(
    report: Report,
    judge: &LedgerJudge,
    board: &Noticeboard,
    spool: &Spool,
    later: &Reporter,
) {
    board.post(&report, judge);
    let Some(standing) = judge.standing().cloned() else {
        return;
    };
    let is_urgent = matches!(
        report,
        Report::Drift { manifest: None, .. } | Report::Refusal { tool: None, .. }
    );
    let seen = consent_enforce::sighting(judge.launch());
    let keep = move |spool: &Spool| {
        if let Err(error) = spool.add(report, &standing, seen, None) {
            note!("consent: a report could not be kept: {error}");
        }
    };
    if is_urgent {
        keep(spool);
        later.later(|_| ());
    } else {
        later.later(keep);
    }
}

fn exit(ending: Ending, relay: &mut Relay<LedgerJudge>, now: Time) -> Exit {
    if !relay.is_closed() {
        return match ending {
            Ending::ServerLeft(status) if !status.is_some_and(|s| s.success()) => Exit::Incomplete,
            Ending::NotStarted => Exit::Incomplete,
            _ => Exit::Success,
        };
    } else if relay.judge().has_seen_misbehaviour() {
        return Exit::Misbehaviour;
    }
    match relay.judge().last_refusal() {
        Some(refused) => refused.reason.into(),
        None if relay.judge().decide(&Observation::default(), now).is_some() => Exit::NeedsReview,
        None => Exit::Incomplete,
    }
}

/// Refuses a launch that cannot be judged.
struct Unjudged;

impl Judge for Unjudged {
    fn admits(&self, _: Action, _: Kind, _: &str, _: Option<&Item>) -> bool {
        false
    }

    fn judge(&mut self, _: &Observation, _: Time) -> Ruling {
        Ruling {
            decision: Decision::Refuse("its approval could not be checked".into()),
            ..Ruling::unsure()
        }
    }
}

/// Clients lose a server's stderr, so the guard stays to give its answer to each request.
fn refuse_everything(label: &ServerName, failure: &Failure) -> Exit {
    note!("consent: {}", failure.message);
    if let Ok(home) = Home::from_env() {
        Notice::of_failure(label, &failure.message).save(&home);
    }
    let relay = Relay::new(label.as_str(), Unjudged, Scrubber::default(), now());
    let (pump, events) = Pump::new(relay, |_, _| ());
    pump.run(events, || Err("is not approved".into()));
    failure.exit
}
