//! Kills, a second service, and a clock that jumps.

use std::{fs, thread, time::Duration};

use consent_ledger::{Digest, files, now};
use consent_proof::statement::{Body, Load};
use consent_verdict::Submission;

use super::{Promises, Site, is_ready, with_shim};
use crate::support::{Service, address, eventually, http};

const SMALL_SEGMENTS: [&str; 2] = ["--segment-bytes", "20000"];

fn survives(kills: usize) {
    let site = Site::new();
    drop(site.serve(&[]));
    let (promises, mut random) = (Promises::new(&site.user), fastrand::Rng::with_seed(9));
    for _ in 0..kills {
        let (service, before) = (site.serve(&SMALL_SEGMENTS), promises.len());
        promises.under_load(&vec![site.url(); 3], || {
            while promises.len() == before {
                assert!(is_ready(&site.url()));
            }
            thread::sleep(Duration::from_micros(random.u64(..5000)));
            drop(service);
        });
    }
    site.serve(&[]).stop().exits(0);
    promises.assert_kept(&site.user, site.user.data());
}

#[test]
fn nothing_acknowledged_is_lost_in_five_kills_under_load() {
    survives(5);
}

#[test]
#[ignore = "slow"]
fn nothing_acknowledged_is_lost_in_two_hundred_kills_under_load() {
    survives(200);
}

#[test]
fn a_restart_from_the_saved_state_still_knows_a_retry_and_a_revocation() {
    let (site, service) = Site::with_approval();
    let load = Body::Load(Load {
        caller: None,
        seen: None,
        digest: Digest::ZERO,
        server: "weather".parse().unwrap(),
    });
    let statement =
        serde_json::to_vec(&Submission::new(site.user.client().sign(load), None)).unwrap();
    let send =
        || http::post(&format!("{}/v1/statements", site.url()), &statement).json()["entry"].clone();
    let first = send();
    site.user.invite("member");
    service.stop().exits(0);
    let service = site.serve(&["--segment-bytes", "1"]);
    site.revoke().exits(0);
    eventually("the state is saved", || {
        site.user.data().join("state").exists()
    });
    drop(service);

    let saved_at = || {
        fs::metadata(site.user.data().join("state"))
            .unwrap()
            .modified()
            .unwrap()
    };
    // The first start saves it again if the kill came between the roll and the saving.
    site.serve(&[]).stop().exits(0);
    let before = saved_at();
    site.serve(&[]).stop().exits(0);
    assert_eq!(
        saved_at(),
        before,
        "a start that cannot use the state saves another"
    );
    let _service = site.serve(&[]);
    assert_eq!(send(), first);
    site.check().exits(4);
    site.verify();
}

#[test]
fn a_second_service_on_one_folder_is_refused_and_harms_nothing() {
    let (site, _service) = Site::with_approval();
    let second = Service::try_start(&mut site.user.command(&["serve", "--listen", &address()]));
    second
        .err()
        .unwrap()
        .exits(1)
        .says("another `consent serve`");
    site.revoke().exits(0);
    site.verify();
}

#[test]
fn a_clock_that_jumps_either_way_gives_no_approval_and_no_false_alarm() {
    let site = Site::new();
    let clock = site.user.root().join("clock");
    let service = Service::start(with_shim(site.command(&[])).env("FAULT_CLOCK", &clock));
    site.user
        .approve_lab("weather", crate::support::weather("Weather."));
    let (promises, mirror) = (Promises::new(&site.user), site.mirror());
    let head_time = || {
        let head = fs::read_to_string(site.user.data().join("log/head")).unwrap();
        head.lines().nth(4).unwrap().parse::<u64>().unwrap()
    };
    for (shift, works) in [
        (100, true),
        (-100, true),
        (86_400, false),
        (0, true),
        (-86_400, false),
        (0, true),
    ] {
        files::replace(&clock, shift.to_string().as_bytes()).unwrap();
        // A wrong head needs a heartbeat to show itself.
        thread::sleep(Duration::from_millis(1100));
        eventually("the new time has had its effect", || {
            promises.load(&site.url()).unwrap();
            let code = site.check().code;
            assert!(matches!(code, Some(0 | 1)));
            (code == Some(0)) == works
        });
        // The mirror may lag, but it must never seem to have been rolled back.
        assert!(matches!(site.check_at(&mirror.url).code, Some(0 | 1)));
    }
    assert_eq!(promises.load(&site.url()).unwrap().status, 200);
    eventually("the mirror has caught up", || {
        site.check_at(&mirror.url).code == Some(0)
    });
    mirror.stop().exits(0);
    service.stop().exits(0);
    assert!(head_time() < now().plus(300).millis());
    site.user
        .run(&["verify", "--from", site.user.data().to_str().unwrap()])
        .exits(0);
    let kept = super::entries(&site.user.data());
    assert!(
        promises
            .receipts
            .lock()
            .unwrap()
            .iter()
            .all(|receipt| kept.contains(&receipt.entry))
    );
}

#[test]
fn heads_are_usable_again_once_a_clock_that_ran_ahead_is_corrected_though_the_log_has_not_grown() {
    let site = Site::new();
    let clock = site.user.root().join("clock");
    let start = |command| Service::start(with_shim(command).env("FAULT_CLOCK", &clock));
    let service = start(site.command(&[]));
    site.user
        .approve_lab("weather", crate::support::weather("Weather."));
    let mirror = start(site.mirror_command(&address(), &[]));
    for (shift, code) in [(3600, 1), (0, 0)] {
        files::replace(&clock, shift.to_string().as_bytes()).unwrap();
        for url in [&service.url, &mirror.url] {
            eventually("its head follows the clock", || {
                site.check_at(url).code == Some(code)
            });
        }
    }
}
