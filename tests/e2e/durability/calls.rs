//! Each file system call fails in turn, in each way.

use std::{collections::BTreeSet, fs, io::Write as _, process::Command};

use consent_proof::statement::{Body, Erase};
use consent_server::store::Folder;

use super::{Promises, Site, copy, with_shim};
use crate::support::{Service, files_under};

/// Every batch starts a segment, and so the state is saved too.
const ALWAYS_ROLL: [&str; 2] = ["--segment-bytes", "1"];

/// For each thread, runs `scenario` with a fault at its first call, then at its second, until it
/// makes no more. Returns the names of the calls.
fn sweep(site: &Site, how: &str, scenario: impl Fn(&mut Command)) -> BTreeSet<String> {
    let (journal, mut names) = (site.path("journal"), BTreeSet::new());
    let (mut threads, mut swept) = (BTreeSet::from(["consent".to_owned()]), BTreeSet::new());
    while let Some(thread) = threads.difference(&swept).next().cloned() {
        for at in 1.. {
            fs::write(&journal, "").unwrap();
            let mut command = with_shim(site.command(&ALWAYS_ROLL));
            println!("{how} at call {at} of {thread}");
            scenario(
                command
                    .env("FAULT_DIR", site.user.data())
                    .env("FAULT_JOURNAL", &journal)
                    .env("FAULT_THREAD", &thread)
                    .env("FAULT_AT", at.to_string())
                    .env("FAULT_HOW", how),
            );
            let lines = fs::read_to_string(&journal).unwrap();
            let after = |word| {
                lines
                    .lines()
                    .filter_map(move |line| line.strip_prefix(word))
            };
            threads.extend(after("thread ").map(String::from));
            let Some(fault) = after("fault ").next() else {
                break;
            };
            names.insert(fault.split(' ').next().unwrap().to_owned());
        }
        swept.insert(thread);
    }
    names
}

fn reopen(site: &Site) {
    super::open_here(site.user.data()).unwrap();
}

/// A start that finds a torn tail, then an append with a subject, an erasure and another append.
fn working(how: &str) {
    let site = Site::new();
    let service = site.serve(&ALWAYS_ROLL);
    let (promises, url) = (Promises::new(&site.user), site.url());
    let (first, _) = promises.request(&url);
    service.stop().exits(0);
    let segments = files_under(&site.user.data().join("log"));
    let mut last = fs::File::options().append(true).open(&segments[1]).unwrap();
    last.write_all(b"\0\0\x02torn").unwrap();
    copy(site.user.data(), site.path("before"));

    let names = sweep(&site, how, |command| {
        copy(site.path("before"), site.user.data());
        promises.receipts.lock().unwrap().truncate(1);
        let mut is_erased = false;
        if let Ok(_service) = Service::try_start(command) {
            let erase = Body::Erase(Erase {
                digest: first,
                reason: String::new(),
            });
            let replies = [
                promises.request(&url).1,
                promises.send(&url, erase, None),
                promises.load(&url),
            ];
            let statuses = replies.map(|reply| reply.map(|reply| reply.status));
            assert!(
                statuses
                    .iter()
                    .flatten()
                    .all(|status| [200, 503].contains(status)),
                "{statuses:?}"
            );
            is_erased = statuses[1] == Some(200);
        }
        reopen(&site);
        promises.assert_kept(&site.user, site.user.data());
        assert!(!is_erased || !Folder::new(site.user.data()).subject(first).exists());
    });
    for name in [
        "open64",
        "write",
        "fdatasync",
        "fsync",
        "rename",
        "ftruncate64",
        "unlink",
        "read",
        "flock",
    ] {
        assert!(names.contains(name), "no {name} among {names:?}");
    }
}

fn founding(how: &str) {
    let site = Site::new();
    let names = sweep(&site, how, |command| {
        _ = fs::remove_dir_all(site.user.consent_home());
        // A ledger that has once listened must be the one that is there afterwards.
        let promises = Service::try_start(command).ok().map(|_service| {
            let promises = Promises::new(&site.user);
            promises.load(&site.url());
            promises
        });
        drop(site.serve(&[]));
        let promises = promises.unwrap_or_else(|| Promises::new(&site.user));
        promises.assert_kept(&site.user, site.user.data());
    });
    assert!(
        names.contains("mkdir") && names.contains("rename"),
        "{names:?}"
    );
}

#[test]
#[ignore = "slow"]
fn nothing_is_lost_when_each_call_in_turn_is_lost() {
    working("lost");
    founding("lost");
}

#[test]
#[ignore = "slow"]
fn nothing_is_lost_when_each_call_in_turn_is_done_but_reported_failed() {
    working("done");
    founding("done");
}

#[test]
#[ignore = "slow"]
fn nothing_is_lost_when_the_process_is_killed_at_each_call_in_turn() {
    working("kill");
    founding("kill");
}
