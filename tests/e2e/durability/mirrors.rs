//! Mirrors: following, serving, stopping with evidence, and lagging.

use std::{fs, thread};

use consent_ledger::{keyfile, now};
use consent_proof::{
    Digest, Record,
    api::{Notes, Page},
    evidence::Evidence,
    log::{self, Entry, Head, Tree},
    lookup::Proven,
    statement::{Authentic, Body, Erase, Revoke},
};
use consent_server::store::Folder;
use serde_json::value::RawValue;

use super::{Promises, Site, copy, entries, is_ready, size_at, trust};
use crate::support::{
    Run, Service, address, eventually, files_under, http,
    session::{Era, Session},
};

#[test]
fn a_mirror_serves_verified_lookups_with_no_key_and_clients_fail_over_to_it() {
    let (site, service) = Site::with_approval();
    let mirror = site.mirror();
    assert!(!Folder::new(site.path("mirror")).key().exists());
    site.check_at(&mirror.url).exits(0);
    http::get(&format!("{}/v1/servers/weather", mirror.url), None).is_problem(401, "Bearer");

    let (mirror_first, ledger_first) = (
        format!("{}, {}", mirror.url, service.url),
        format!("{},{}", service.url, mirror.url),
    );
    let revoke = |urls: &str| {
        Run::of(
            site.user
                .command(&["revoke", "weather", "--yes", "--reason", "x"])
                .env("CONSENT_LEDGER", urls),
        )
    };
    revoke(&mirror.url).exits(1).says("takes no writes");
    revoke(&mirror_first).exits(0);
    site.check_at(&mirror.url).exits(4);

    drop(service);
    site.check_at(&ledger_first).exits(4);
    eventually("the mirror is not ready", || !is_ready(&mirror.url));
    drop(mirror);
    let mirror = site.mirror();
    site.check_at(&mirror.url).exits(4);
    let _service = site.serve(&[]);
    eventually("the mirror is ready", || is_ready(&mirror.url));
    Run::of(
        site.user
            .command(&["verify"])
            .env("CONSENT_LEDGER", &mirror.url),
    )
    .exits(0);
}

#[test]
fn a_ledger_whose_folder_is_lost_is_restored_from_its_mirror() {
    let (site, service) = Site::with_approval();
    let (promises, mirror, data) = (Promises::new(&site.user), site.mirror(), site.user.data());
    let (erased, _) = promises.request(&service.url);
    eventually("the mirror has the subject", || {
        Folder::new(site.path("mirror")).subject(erased).exists()
    });
    promises.send(
        &service.url,
        Body::Erase(Erase {
            digest: erased,
            reason: String::new(),
        }),
        None,
    );
    site.revoke().exits(0);
    eventually("the mirror has it all", || size_at(&mirror.url) == 5);
    assert!(!Folder::new(site.path("mirror")).subject(erased).exists());
    drop(service);
    let key = fs::read(data.join("key")).unwrap();
    fs::remove_dir_all(&data).unwrap();

    let from = site.path("mirror");
    site.user
        .run(&["restore", "--from", &from])
        .exits(2)
        .says("--yes");
    site.user
        .run(&["restore", "--from", &from, "--yes"])
        .exits(0)
        .says("has 5 entries")
        .says("`key`");
    consent_ledger::files::replace(&data.join("key"), &key).unwrap();
    let service = site.serve(&[]);
    site.check().exits(4);
    promises.request(&service.url);
    eventually("the mirror follows on", || size_at(&mirror.url) == 6);
    mirror.stop().exits(0);
    promises.assert_kept(&site.user, &from);
    Service::try_start(
        &mut site
            .user
            .command(&["serve", "--listen", &address(), "--data", &from]),
    )
    .err()
    .unwrap()
    .exits(1)
    .says("consent restore");
}

#[test]
fn a_mirror_needs_the_auditor_role_and_says_so() {
    let (site, service) = Site::with_approval();
    Promises::new(&site.user).load(&service.url);
    let (invite, operator) = (
        site.user.run(&["invite", "mirror"]).exits(0).stdout,
        Site::new(),
    );
    operator
        .user
        .run(&["join", invite.trim(), "--yes"])
        .exits(0);
    let refusal = Service::try_start(&mut operator.mirror_command(&address(), &[]))
        .err()
        .unwrap();
    refusal.exits(1).says("consent role grant mirror auditor");
    site.user
        .run(&["role", "grant", "mirror", "auditor", "--yes"])
        .exits(0);
    site.check_at(&operator.mirror().url).exits(0);
    operator.verify();
}

/// Runs the mirror until it stops, and checks that its evidence proves `what` with no ledger.
#[track_caller]
fn assert_stops_and_proves(site: &Site, url: &str, what: &str) {
    let ended = Service::try_start(
        site.mirror_command(&address(), &[])
            .env("CONSENT_LEDGER", url),
    );
    ended
        .map_or_else(|run| run, Service::wait)
        .exits(5)
        .says(what)
        .says("evidence.json");
    let verify = || {
        Run::of(
            site.user
                .command(&["verify", "--from", &site.path("mirror")])
                .env("CONSENT_LEDGER", format!("http://{}", address())),
        )
    };
    verify().exits(5).says("proves that").says(what);
    Service::try_start(&mut site.mirror_command(&address(), &[]))
        .err()
        .unwrap()
        .exits(5);

    let path = Folder::new(site.path("mirror")).evidence();
    let mut evidence: Evidence = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    evidence.refused = evidence.accepted.clone();
    fs::write(path, serde_json::to_vec(&evidence).unwrap()).unwrap();
    verify().exits(0).says("does not prove");
}

#[test]
fn a_mirror_proves_a_rollback_and_a_fork_of_any_length() {
    for (writes, what) in [(0, "rolled back"), (1, "forked"), (3, "forked")] {
        let (site, service) = Site::with_approval();
        service.stop().exits(0);
        copy(site.user.data(), site.path("backup"));
        let service = site.serve(&[]);
        site.revoke().exits(0);
        drop((site.mirror(), service));

        copy(site.path("backup"), site.user.data());
        let (service, promises) = (site.serve(&[]), Promises::new(&site.user));
        (0..writes).for_each(|_| _ = promises.load(&service.url));
        assert_stops_and_proves(&site, &service.url, what);
        assert!(
            !is_ready(&service.url),
            "the mirror has shown the ledger its later head"
        );
    }
}

#[test]
fn a_mirror_proves_a_revocation_that_was_left_out_of_the_state() {
    let (site, service) = Site::with_approval();
    drop((site.mirror(), service));
    let (log, key) = (
        entries(&site.user.data()),
        keyfile::load(&site.user.data().join("key")).unwrap(),
    );
    let revoke = Revoke {
        digest: None,
        reason: String::new(),
        server: "weather".parse().unwrap(),
    };
    let statement = Authentic::check(site.user.client().sign(Body::Revoke(revoke))).unwrap();
    let entry = Entry {
        index: 2,
        previous: log[1].hash(),
        statement: Digest::of(statement.signed_bytes()),
        time: now(),
        state: log[1].state,
    };
    let mut tree = Tree::default();
    log.iter()
        .chain([&entry])
        .for_each(|entry| tree.push(entry.hash()));
    let head = Head::sign(
        tree.checkpoint(),
        now(),
        &log::origin(trust(&site.user).ledger),
        &key,
    )
    .note;
    let signed =
        RawValue::from_string(String::from_utf8(statement.signed_bytes().into()).unwrap()).unwrap();
    let (record, inclusion) = (
        Record { entry, signed },
        tree.prove_inclusion(2, 3).unwrap(),
    );
    let url = http::stand_in(move |target| {
        let record = record.clone();
        match target.split('?').next()? {
            "/v1/notes" => serde_json::to_vec(&Notes {
                checkpoint: String::new(),
                cosigned: None,
                head: head.clone(),
            }),
            "/v1/entries" => serde_json::to_vec(&Page {
                records: vec![record],
                next: None,
                size: 3,
                incomplete: false,
            }),
            "/v1/entries/2" => serde_json::to_vec(&Proven {
                inclusion: inclusion.clone(),
                record,
            }),
            _ => return None,
        }
        .ok()
    });
    assert_stops_and_proves(&site, &url, "false entry 2: its state root");
}

#[test]
fn a_lagging_mirror_and_many_guards_starting_at_once_never_look_like_a_fork() {
    let (site, service) = Site::with_approval();
    let (mirror, promises, name) = (
        site.mirror(),
        Promises::new(&site.user),
        "weather".parse().unwrap(),
    );
    let urls = [
        mirror.url.clone(),
        service.url.clone(),
        format!("{},{}", mirror.url, service.url),
    ];
    promises.under_load(&[site.url()], || {
        thread::scope(|threads| {
            for url in urls.iter().cycle().take(12) {
                threads.spawn(|| {
                    let mut command = site.user.command(&[
                        "guard",
                        "weather",
                        "--",
                        "consent",
                        "lab",
                        "weather.lab",
                    ]);
                    let mut guard =
                        Session::start(command.env("CONSENT_LEDGER", &*url), Era::Legacy);
                    guard.open();
                    // With no other URL to try, a mirror that lags is a refusal.
                    assert!(
                        guard
                            .call("forecast")
                            .is_ok_and(|result| result["isError"] != true)
                            || *url == mirror.url,
                        "{}",
                        guard.log()
                    );
                    guard.end().never_says("forked").never_says("rolled back");
                    for _ in 0..3 {
                        match site.client_at(url).lookup(&name) {
                            Ok(standing) => assert_eq!(standing.approvals().len(), 1),
                            Err(error) => {
                                assert!(*url == mirror.url && !error.is_misbehaviour(), "{error}")
                            }
                        }
                    }
                });
            }
        });
    });

    let trusted = files_under(&site.user.consent_home().join("trust"));
    assert!(
        trusted
            .iter()
            .all(|file| file.extension().unwrap() != "evidence")
    );

    // A mirror that is cut off lags for good.
    service.stop().exits(0);
    let elsewhere = Service::start(&mut site.user.command(&["serve", "--listen", &address()]));
    site.revoke().exits(0);
    site.check_at(&mirror.url).exits(1).says("lags");
    site.check_at(&format!("{},{}", mirror.url, elsewhere.url))
        .exits(4);
    elsewhere.stop().exits(0);
    promises.assert_kept(&site.user, site.user.data());
}
