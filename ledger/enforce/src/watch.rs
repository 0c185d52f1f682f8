//! Keeping a server's standing up to date.

use std::{
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use consent_ledger::{Ledger, Standing};

/// A server's standing, with its approved subjects at hand, or why there is none.
pub type News = consent_ledger::Result<Arc<Standing>>;

/// The pauses between attempts while the ledger is away: short at first, so that a decision made
/// right after a restart is heard in time, and long once it stays away.
const SHORT_PAUSE: Duration = Duration::from_millis(400);
const LONG_PAUSE: Duration = Duration::from_secs(3);
const SHORT_PAUSES: u32 = 150;

/// Asks for a fresh answer now.
#[derive(Clone)]
pub struct Nudge(mpsc::SyncSender<()>);

/// The other end of a [`Nudge`].
pub struct Nudges(mpsc::Receiver<()>);

/// A [`Nudge`] for a judge, and its other end for [`refresh`].
pub fn nudges() -> (Nudge, Nudges) {
    let (sender, receiver) = mpsc::sync_channel(1);
    (Nudge(sender), Nudges(receiver))
}

impl Nudge {
    pub(super) fn send(&self) {
        _ = self.0.try_send(());
    }
}

/// Passes each change of a standing to `hear`, for as long as that returns true. `look_up` gives a
/// standing to start from, if there is no `first`, and after each failure.
pub fn follow(
    ledger: &Ledger,
    first: Option<Arc<Standing>>,
    look_up: impl Fn() -> News,
    mut hear: impl FnMut(News) -> bool,
) {
    let (mut latest, mut failures) = (first, 0);
    loop {
        let news = latest.map_or_else(&look_up, |standing| ledger.watch(&standing));
        let news = with_subjects(ledger, news);
        latest = news.as_ref().ok().cloned();
        failures = if latest.is_some() { 0 } else { failures + 1 };
        if !hear(news) {
            return;
        }
        if failures > 0 {
            thread::sleep(if failures < SHORT_PAUSES {
                SHORT_PAUSE
            } else {
                LONG_PAUSE
            });
        }
    }
}

/// Looks the standing up whenever the judge finds its own too old, until the judge is gone. After
/// a sleep, the connection that [`follow`] waits on may be dead without its knowing.
pub fn refresh(ledger: &Ledger, nudges: &Nudges, look_up: impl Fn() -> News, hear: impl Fn(News)) {
    for () in &nudges.0 {
        hear(with_subjects(ledger, look_up()));
        thread::sleep(Duration::from_secs(1));
    }
}

/// Fetches what judging will need, so that no call waits for it.
fn with_subjects(ledger: &Ledger, news: News) -> News {
    let standing = news?;
    for approval in standing.approvals() {
        ledger.subject(approval.digest())?;
    }
    Ok(standing)
}
