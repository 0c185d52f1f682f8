//! `consent guard`.

mod healing;
mod noticeboard;
mod project;

use std::{
    path::PathBuf,
    process::Command,
    sync::{Arc, OnceLock},
    thread,
    time::{Duration, Instant},
};

use consent_enforce::{LedgerJudge, Reporter, Spool};
use consent_launch::{
    CachedSealer, CommandLine, LaunchError, Machine, Store,
    variables::{self, Answers},
};
use consent_ledger::{Home, Ledger, now};
use consent_mcp::{
    Line,
    pump::{Ending, Events, Pump},
    relay::{Relay, Report},
    remote::Endpoint,
};
use consent_proof::{ServerName, Time};
use consent_verdict::filter::Context;
use consent_verdict::subject::{
    Observation,
    launch::{LiveLaunch, Scrubber, View},
};

use self::noticeboard::Noticeboard;
use crate::{
    approving::automatic,
    exit::{Exit, Result},
    notices::Notice,
    output::note,
    records::offline_caveat,
    remote::{ContextArgs, RemoteArgs},
    selection::Local,
};

/// How long reports have to reach the ledger at exit. What is left waits for the next run.
const LAST_REPORTS: Duration = Duration::from_millis(500);

/// A start that took longer than this to prepare is judged again.
const QUICK_START: Duration = Duration::from_secs(1);

/// How often a blocked guard looks for the changes that the ledger cannot tell it of.
const RETRY: Duration = Duration::from_secs(2);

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
    /// While blocked, fail the handshake instead of listing a notice, for a client that must not run without the server
    #[arg(long)]
    refuse_handshake: bool,
    /// Take the home and PATH from the system, as the settings of `policy export` require
    #[arg(long)]
    managed: bool,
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
    /// Its entry's project, if the client has started it elsewhere.
    project: OnceLock<PathBuf>,
    /// Whether its server is a process that another can replace in the middle of a session.
    may_restart: bool,
}

/// A guard's relay has no judge while its ledger's settings or its launch cannot be read.
type GuardRelay = Relay<Option<LedgerJudge>>;
type GuardPump = Pump<Option<LedgerJudge>>;

pub fn run(args: Args) -> Result {
    if args.managed {
        crate::managed::restart_in_own_home()?;
    }
    let label = &args.name;
    if automatic::is_copy() {
        let guarded = Guarded::new(&args)?;
        return automatic::run(&guarded.ledger, label, guarded.launch()?);
    }
    let mut relay = Relay::new(label.as_str(), None, Scrubber::default(), now());
    if !args.refuse_handshake {
        relay.stand_in();
    }
    let (pump, events) = Pump::new(relay);
    let mut said = None;
    // Clients lose a server's stderr, so the guard stays to give its answer to each request.
    loop {
        let failure = match Guarded::new(&args).and_then(|it| Ok((it.launch()?, it))) {
            Ok((launch, guarded)) => return Arc::new(guarded).run(launch, &pump, events),
            Err(failure) if failure.exit == Exit::Usage && said.is_none() => return Err(failure),
            Err(failure) => failure,
        };
        if said.as_ref() != Some(&failure.message) {
            note!("consent: {}", failure.message);
            if let Ok(home) = Home::from_env() {
                Notice::of_failure(label, &failure.message).save(&home);
            }
        }
        if !pump.wait(&events, RETRY) {
            return Ok(failure.exit);
        }
        said = Some(failure.message);
    }
}

#[expect(
    clippy::expect_used,
    reason = "`Guarded::run` gives the relay its judge first"
)]
fn judge_of(relay: &mut GuardRelay) -> &mut LedgerJudge {
    relay.judge_mut().as_mut().expect("a judge")
}

impl Guarded {
    fn new(args: &Args) -> Result<Self> {
        let Local {
            mut machine,
            sealer,
        } = Local::new()?;
        let line = match args.remote.line() {
            Some(line) => Line::Remote(line),
            None => Line::Command(CommandLine {
                env: args.env.clone(),
                cwd: args.cwd.clone(),
                project: args.project.clone(),
                command: args.command.clone(),
            }),
        };
        if args.managed {
            crate::managed::confine(&mut machine, &line)?;
        }
        Ok(Self {
            label: args.name.clone(),
            line,
            context: args.context.context(),
            machine,
            sealer: Arc::new(sealer),
            ledger: Ledger::from_env()?,
            project: OnceLock::new(),
            may_restart: !args.command.is_empty() && !args.refuse_handshake,
        })
    }

    /// The launch, with its files as they are now.
    fn launch(&self) -> std::result::Result<LiveLaunch, LaunchError> {
        let mut line = self.line.clone();
        if let (Line::Command(line), Some(project)) = (&mut line, self.project.get()) {
            line.project = Some(project.clone());
        }
        let mut live = line.live(&self.machine, View::Guard)?;
        crate::slots::measure(&mut live, &self.machine);
        self.answers().find_unconfirmed(&mut live, &self.machine);
        Ok(live)
    }

    fn answers(&self) -> Answers {
        Answers::read(&self.ledger.home().data)
    }

    /// Tells of the exported settings that the code of `started` names, and that it was not given.
    fn warn_of_dropped_settings(&self, started: &LiveLaunch) {
        let mut notice = Notice {
            is_warning: true,
            unconfirmed: true,
            ..self.notice()
        };
        let names = self.answers().unasked(started, &self.machine, false);
        if names.is_empty() {
            return notice.remove(self.ledger.home());
        }
        for name in &names {
            let value = self.machine.inherited(name);
            let shown = (!variables::is_credential(name, &value)).then(|| value.expose());
            notice.exported.insert(name.clone(), shown);
        }
        let why = "its server runs without exported variables that its code names";
        notice.reasons.insert(why.into());
        notice.save(self.ledger.home());
        let names = Vec::from_iter(names).join(", ");
        note!(
            "consent: {}: {why}: {names}; see `consent status`",
            self.label
        );
    }

    /// The server's command. An install holds up no news, and what came meanwhile counts.
    fn command(
        self: &Arc<Self>,
        pump: &GuardPump,
    ) -> std::result::Result<(Command, Scrubber), String> {
        let attempt = || {
            pump.update(|relay, _| judge_of(relay).clone())
                .command(&self.machine, now())
        };
        let began = Instant::now();
        let mut command = attempt()?;
        if began.elapsed() > QUICK_START {
            command = attempt()?;
        }
        let started = pump.update(|relay, _| judge_of(relay).started_launch());
        let guarded = Arc::clone(self);
        thread::spawn(move || guarded.warn_of_dropped_settings(&started));
        if Store::of(&self.machine).is_ok_and(|store| store.is_due_for_cleaning()) {
            let guarded = Arc::clone(self);
            thread::spawn(move || consent_enforce::clean_store(&guarded.ledger, &guarded.machine));
        }
        Ok(command)
    }

    /// A judge of `launch` that has asked the ledger, and what went wrong with that.
    fn ask(&self, launch: LiveLaunch) -> (LedgerJudge, Option<String>) {
        let (ledger, label, sealer) =
            (self.ledger.clone(), self.label.clone(), self.sealer.clone());
        let mut judge = LedgerJudge::new(ledger, label, launch, sealer, self.context.clone());
        let news = judge.look_up();
        let error = news.error().map(ToString::to_string);
        judge.hear(news);
        (judge, error)
    }

    /// An empty notice, for the folder in which its commands will find the entry.
    fn notice(&self) -> Notice {
        let mut notice = Notice::new(&self.label);
        if let Some(project) = self.project.get() {
            notice.folder.clone_from(project);
        }
        notice
    }

    /// Says what a server was not given, if it has gone before its handshake.
    fn explain_failed_start(&self, pump: &GuardPump) {
        let (has_opened, launch) =
            pump.update(|relay, _| (relay.has_opened(), judge_of(relay).started_launch()));
        if !has_opened
            && launch.command.is_some()
            && let Some(left_out) = variables::left_out(&launch, &self.machine)
        {
            let why = format!("its server exited before its handshake. {left_out}");
            note!("consent: {}: {why}", self.label);
            let reasons = [why].into();
            Notice {
                reasons,
                ..self.notice()
            }
            .save(self.ledger.home());
        }
    }

    fn run(self: Arc<Self>, launch: LiveLaunch, pump: &Arc<GuardPump>, events: Events) -> Result {
        if launch.url.is_some() {
            let endpoint = Endpoint::new(&launch, Some(self.ledger.home()))?;
            pump.connect(self.label.as_str(), endpoint)?;
        }
        let (mut judge, mut error) = self.ask(launch);
        let verdict = judge.decide(&Observation::default(), now());
        if verdict.is_none_or(|verdict| verdict.reason().is_some())
            && matches!(&self.line, Line::Command(line) if line.project.is_none())
            && let Some(project) = project::elsewhere(judge.launch(), &self.machine)
        {
            self.project.get_or_init(|| project);
            (judge, error) = self.ask(self.launch()?);
        }
        if let Some(error) = error {
            note!("consent: {error}");
        }
        if let Some(error) = judge.unreadable() {
            note!("consent: {error}");
        }
        if let Some(caveat) = judge
            .standing()
            .and_then(|standing| offline_caveat(standing))
        {
            note!("consent: {caveat}");
        }
        if let Some(verdict) = judge.decide(&Observation::default(), now())
            && !verdict.is_enforced()
        {
            note!(
                "consent: the policy is report-only, so only what is revoked or blocked is stopped"
            );
            if let Err(error) =
                automatic::begin(&self.ledger, &self.label, judge.launch(), &verdict)
            {
                note!("consent: a review could not be requested: {error}");
            }
        }

        let spool = Spool::new(&self.ledger);
        let reporter = Reporter::start(spool.clone());
        let board = Noticeboard::new(&self);
        let later = reporter.clone();
        pump.on_report(move |report, judge| {
            if let Some(judge) = judge {
                record(report, judge, &board, &spool, &later);
            }
        });
        pump.update(|relay, now| {
            relay.set_secrets(judge.secrets());
            *relay.judge_mut() = Some(judge);
            relay.review(now);
        });

        healing::follow(&self, pump);
        let ending = pump.run(events, || self.command(pump));
        if let Ending::ServerLeft(_) = ending {
            self.explain_failed_start(pump);
        }
        reporter.finish(LAST_REPORTS);
        Ok(pump.update(|relay, now| exit(ending, relay, now)))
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
    let seen = spool.sighting(judge.launch());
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

fn exit(ending: Ending, relay: &mut GuardRelay, now: Time) -> Exit {
    if !relay.is_closed() {
        return match ending {
            Ending::ServerLeft(status) if !status.is_some_and(|s| s.success()) => Exit::Incomplete,
            Ending::NotStarted => Exit::Incomplete,
            _ => Exit::Success,
        };
    }
    let judge = judge_of(relay);
    if judge.has_seen_misbehaviour() {
        return Exit::Misbehaviour;
    }
    match judge.last_refusal() {
        Some(refused) => refused.reason.into(),
        None if judge.decide(&Observation::default(), now).is_some() => Exit::NeedsReview,
        None => Exit::Incomplete,
    }
}
