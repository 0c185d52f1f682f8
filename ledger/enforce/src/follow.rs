//! Keeping a judge's facts up to date. All waiting on the ledger happens here, on threads of its own.

use std::{
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use consent_ledger::now;

use crate::judge::{LedgerJudge, News};

/// The pauses between attempts while the ledger is away: short at first, so that a decision made
/// right after a restart is heard in time, and long once it stays away.
const SHORT_PAUSE: Duration = Duration::from_millis(400);
const LONG_PAUSE: Duration = Duration::from_secs(3);
const SHORT_PAUSES: u32 = 150;

/// The least time between two lookups that a judge asks for.
const REFRESH_PAUSE: Duration = Duration::from_secs(1);

/// Whoever has the judge.
pub trait Follower: Send + Sync + 'static {
    /// A copy of the judge, so that no lock is held while the ledger is asked.
    fn judge(&self) -> LedgerJudge;

    /// Passes `news` to the judge, and acts on its new verdict.
    fn hear(&self, news: News);
}

/// Follows the ledger for as long as this process lives.
pub fn follow(follower: Arc<impl Follower>) {
    let (refresh, requests) = mpsc::sync_channel(1);
    follower.judge().when_stale(refresh);
    let own = follower.clone();
    thread::spawn(move || watch(&*own));
    // After a laptop's sleep, the connection that `watch` waits on may be dead without its knowing.
    thread::spawn(move || {
        for () in requests {
            follower.hear(follower.judge().look_up());
            thread::sleep(REFRESH_PAUSE);
        }
    });
}

fn watch(follower: &impl Follower) {
    let mut failures = 0;
    loop {
        let mut judge = follower.judge();
        let news = if failures == 0 {
            judge.watch()
        } else {
            judge.look_up()
        };
        let is_live = news.is_live();
        follower.hear(news);
        let mut judge = follower.judge();
        if is_live && judge.is_informed(now()) {
            failures = 0;
            if let Some(news) = judge.search_again() {
                follower.hear(news);
            }
        } else {
            failures += 1;
            thread::sleep(if failures < SHORT_PAUSES {
                SHORT_PAUSE
            } else {
                LONG_PAUSE
            });
        }
    }
}
