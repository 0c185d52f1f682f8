//! What is done in the background for a server that a report-only policy let start.
//!
//! A client may kill its guard at any time, and shows it only some of a server. So the guard starts
//! a copy of itself, which outlives it and does two things:
//!
//! 1. If the package floats, it asks the registry what the runner has just been given, and reports
//!    the start again with that version.
//! 2. It does what `consent request --yes` would, once the client's own instance has had time to
//!    take its ports and files. Every machine with that server then asks for the same content.
//!
//! The copy judges the launch for itself, and does nothing for one that a guard would refuse.

use std::{
    env, fs, io,
    path::PathBuf,
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use consent_enforce::{Check, Spool};
use consent_ledger::{Ledger, files};
use consent_mcp::relay::Report;
use consent_proof::{Digest, Format, ServerName, json};
use consent_verdict::{
    subject::launch::LiveLaunch,
    verdict::{Delivery, Reason, Verdict},
};

use super::{Options, request};
use crate::{
    exit::{Exit, Result},
    selection::{Gathered, Input, Local, TIMEOUT, Target, TargetArgs},
};

const COPY: &str = "GUARD_ONLY_REQUESTS";
const HEAD_START: Duration = Duration::from_secs(10);
/// How long after an attempt, and after a request, the same server is left alone.
const AFTER_ATTEMPT: Duration = Duration::from_secs(24 * 3600);
const AFTER_REQUEST: Duration = Duration::from_secs(30 * 24 * 3600);

/// Whether this guard is such a copy.
pub fn is_copy() -> bool {
    env::var_os(COPY).is_some()
}

/// Starts a copy, if there is something for it to do about `launch`.
pub fn begin(
    ledger: &Ledger,
    label: &ServerName,
    launch: &LiveLaunch,
    verdict: &Verdict,
) -> io::Result<()> {
    if !is_waived(verdict) || !floats(launch) && due(ledger, label, launch, verdict).is_none() {
        return Ok(());
    }
    let mut command = Command::new(env::current_exe()?);
    command.args(env::args_os().skip(1)).env(COPY, "1");
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    let mut copy = command.spawn()?;
    // Its input ends when this process does.
    let input = copy.stdin.take();
    thread::spawn(move || (copy.wait(), input));
    Ok(())
}

/// What the copy does.
pub fn run(ledger: &Ledger, label: &ServerName, mut launch: LiveLaunch) -> Result {
    let local = Local::for_ledger(ledger)?;
    let check = Check {
        delivery: Delivery::Guarded,
        start: None,
        ..Check::new(ledger, &local.machine, &local.sealer)
    };
    let verdict = check.launch(label, &launch)?.verdict;
    if !is_waived(&verdict) {
        return Ok(Exit::Success);
    }
    let given = launch.clone();
    if floats(&launch)
        && let Some(source) = consent_launch::PackageSource::of(&given, &local.machine, TIMEOUT)?
        && let (Some(package), Some(reason)) = (&mut launch.package, verdict.reason())
    {
        package.version = Some(source.newest(false)?);
        let report = Report::Refusal {
            approved: None,
            reason: format!("it is {reason}"),
            tool: None,
            is_waived: true,
        };
        let spool = Spool::new(ledger);
        _ = spool.add(report, verdict.standing(), spool.sighting(&launch), None);
        spool.deliver();
    }
    if due(ledger, label, &launch, &verdict).is_none() {
        return Ok(Exit::Success);
    }

    let (ended, guard) = mpsc::channel();
    thread::spawn(move || ended.send(io::copy(&mut io::stdin(), &mut io::sink())));
    _ = guard.recv_timeout(HEAD_START);
    // A client starts all of its servers at once, and each request may install a package.
    let _alone = files::lock(&ledger.home().data.join("requested").join("lock"))?;
    let verdict = check.launch(label, &given)?.verdict;
    let Some(mark) = due(ledger, label, &launch, &verdict) else {
        return Ok(Exit::Success);
    };
    files::replace(&mark, b"")?;
    let exit = request(ledger, &local, label, given)?;
    if exit == Exit::Success {
        files::replace(&mark, b"requested\n")?;
    }
    Ok(exit)
}

fn request(ledger: &Ledger, local: &Local, label: &ServerName, launch: LiveLaunch) -> Result {
    // Only its config entry says which values are the user's own, and so become slots.
    let mut entries = TargetArgs::of_file(None).gather(local)?.targets.into_iter();
    let entry = entries.find(|entry| match &entry.source {
        Input::Launch(theirs) => entry.guard().is_some() && starts_alike(theirs, &launch),
        Input::Snapshot(_) => false,
    });
    let gathered = Gathered {
        targets: vec![entry.unwrap_or_else(|| Target::of_launch(label.clone(), launch))],
        faults: Vec::new(),
    };
    let mut options = Options {
        is_automatic: true,
        makes_slots: true,
        ..Options::default()
    };
    options.sign.consent.yes = true;
    options.sign.reason = "it ran unapproved".into();
    request::send(ledger, local, &options, &gathered)
}

/// Format 1 has no place for a version, and would make each label and token a request of its own.
fn is_waived(verdict: &Verdict) -> bool {
    let format = verdict.standing().policy().format;
    verdict.reason().is_some() && !verdict.is_enforced() && format == Format::Two
}

/// An image does not count, as its runner takes whichever copy it has.
fn floats(launch: &LiveLaunch) -> bool {
    (launch.package.iter()).any(|package| package.version.is_none() && package.registry != "oci")
}

/// The file in which to note a request for `launch`, if it lacks a review and none was tried lately.
fn due(
    ledger: &Ledger,
    label: &ServerName,
    launch: &LiveLaunch,
    verdict: &Verdict,
) -> Option<PathBuf> {
    let reason = verdict.reason()?;
    let lacks_review = matches!(
        reason,
        Reason::Unknown | Reason::Changed | Reason::SnapshotOnly | Reason::Expired
    );
    if !lacks_review || !is_waived(verdict) {
        return None;
    }
    let version = launch.package.as_ref().map(|package| &package.version);
    let server = (
        ledger.settings().ledger,
        label,
        launch.identity(),
        version,
        reason,
    );
    let name = Digest::of(json::record(&server)).hex();
    let mark = ledger.home().data.join("requested").join(name);
    let is_recent = fs::metadata(&mark).is_ok_and(|file| {
        let rest = if file.len() == 0 {
            AFTER_ATTEMPT
        } else {
            AFTER_REQUEST
        };
        file.modified()
            .is_ok_and(|time| time.elapsed().is_ok_and(|age| age < rest))
    });
    (!is_recent).then_some(mark)
}

fn starts_alike(one: &LiveLaunch, other: &LiveLaunch) -> bool {
    let [ours, theirs] = [one, other].map(|it| it.values().map(|(at, value)| (at, value.expose())));
    ours.eq(theirs) && one.files == other.files
}
