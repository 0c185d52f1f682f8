//! A ledger that is restored from an old backup.

use std::fs;

use consent_proof::state::NOW;

use super::{Promises, Site, copy, is_ready, size_at, trust};
use crate::support::{Service, User, eventually};

/// Stops `service`, backs its folder up, and starts it again.
pub(super) fn back_up(site: &Site, service: Service) -> Service {
    service.stop().exits(0);
    copy(site.user.data(), site.path("backup"));
    site.serve(&[])
}

/// Keeps the folder as `newer`, and starts the backup in its place.
pub(super) fn roll_back(site: &Site, service: Service) -> Service {
    service.stop().exits(0);
    copy(site.user.data(), site.path("newer"));
    copy(site.path("backup"), site.user.data());
    site.serve(&[])
}

/// Brings back the entries and the keys that `roll_back` lost.
pub(super) fn restore(site: &Site, service: Service) -> Service {
    drop(service);
    site.user
        .agree(&["restore", "--from", &site.path("newer")])
        .exits(0);
    if fs::exists(site.path("newer/keys")).unwrap() {
        copy(site.path("newer/keys"), site.user.data().join("keys"));
    }
    site.serve(&[])
}

#[test]
fn shown_a_later_head_it_stops_signing_until_the_entries_are_back() {
    let (site, service) = Site::with_approval();
    let (service, promises) = (back_up(&site, service), Promises::new(&site.user));
    promises.request(&service.url);
    site.revoke().exits(0);
    let service = roll_back(&site, service);

    site.check().exits(5).says("rolled back");
    let assert_stopped = || {
        assert!(!is_ready(&site.url()));
        promises
            .load(&site.url())
            .unwrap()
            .is_problem(503, "consent restore");
        site.as_a_stranger(|| {
            site.check()
                .exits(1)
                .says("stopped signing")
                .says("consent resume")
        });
    };
    assert_stopped();
    service.stop().says("stopped signing");
    let service = site.serve(&[]);
    assert_stopped();
    let restore = || {
        site.user
            .run(&["restore", "--from", &site.path("newer"), "--yes"])
    };
    restore().exits(1).says("is using");
    drop(service);

    restore().exits(0).says("has 4 entries");
    let service = site.serve(&[]);
    site.check().exits(4);
    assert_eq!(promises.load(&service.url).unwrap().status, 200);
    service.stop().exits(0);
    promises.assert_kept(&site.user, site.user.data());
}

#[test]
fn a_client_shows_its_head_before_it_writes() {
    let (site, service) = Site::with_approval();
    let service = back_up(&site, service);
    site.revoke().exits(0);
    let service = roll_back(&site, service);
    let load = consent_proof::statement::Load {
        caller: None,
        seen: None,
        digest: Default::default(),
        server: "weather".parse().unwrap(),
    };
    let error = site
        .user
        .client()
        .submit(consent_proof::statement::Body::Load(load), None)
        .unwrap_err();
    assert!(error.is_misbehaviour() && size_at(&service.url) == 2 && !is_ready(&service.url));
    let _service = restore(&site, service);
    site.verify();
}

#[test]
fn a_member_who_joined_in_the_lost_tail_stops_it_too() {
    let (site, service) = Site::with_approval();
    let service = back_up(&site, service);
    let member = site.user.invite("member");
    let service = roll_back(&site, service);
    member.run(&["whoami"]).exits(1).says("401");
    assert!(!is_ready(&service.url));
    let _service = restore(&site, service);
    member.run(&["whoami"]).exits(0);
    site.verify();
}

#[test]
fn it_knows_a_later_head_though_the_lost_tail_rotated_its_key() {
    let (site, service) = Site::with_approval();
    let rotate = || site.user.agree(&["key", "rotate-ledger"]).exits(0);
    rotate();
    let service = back_up(&site, service);
    (0..3).for_each(|_| _ = rotate());
    site.revoke().exits(0);
    let service = roll_back(&site, service);
    site.check().exits(5);
    assert!(!is_ready(&service.url));
    let _service = restore(&site, service);
    site.check().exits(4);
    site.verify();
}

#[test]
fn it_knows_a_later_head_though_the_lost_tail_resumed_and_never_takes_that_origin_again() {
    let (site, service) = Site::with_approval();
    let service = back_up(&site, service);
    site.user.agree(&["resume"]).exits(0);
    site.revoke().exits(0);
    let lost = trust(&site.user).held.unwrap();
    let service = roll_back(&site, service);
    site.check().exits(5);
    assert!(!is_ready(&service.url));

    site.user.agree(&["resume"]).exits(0);
    site.check().exits(0);
    let present = trust(&site.user).held.unwrap();
    assert_ne!(
        present.authority().origin(NOW),
        lost.authority().origin(NOW)
    );
    site.user.client().show(lost.head()).unwrap();
    assert!(is_ready(&service.url));
    site.verify();

    // The branch that was given up has a resume too, but an earlier one.
    drop(service);
    copy(site.path("newer"), site.path("given-up"));
    let given_up = site.serve(&["--data", &site.path("given-up")]);
    site.check().exits(5);
    assert!(!is_ready(&given_up.url));
}

#[test]
fn a_new_machine_refuses_a_log_from_before_its_invite() {
    let (site, service) = Site::with_approval();
    let service = back_up(&site, service);
    site.set_policy("head_age = 60").exits(0);
    let address = site.user.run(&["whoami", "--address"]).exits(0).stdout;
    let service = roll_back(&site, service);

    // This machine has no key that the old log knows yet, so it sees no head as it joins.
    let (machine, key) = (User::new(), |user: &User| user.consent_home().join("key"));
    machine
        .run(&["join", &address])
        .exits(0)
        .says("not enrolled yet");
    copy(key(&site.user), key(&machine));
    for command in [&["whoami"][..], &["join", &address]] {
        machine.run(command).exits(1).says("an older log");
    }
    let _service = restore(&site, service);
    machine.run(&["verify"]).exits(0);
}

#[test]
fn a_head_that_it_did_not_sign_or_that_it_has_stops_nothing() {
    let ((site, service), (other, _other)) = (Site::with_approval(), Site::with_approval());
    other.revoke().exits(0);
    let head = |site: &Site| site.user.client().sync().unwrap().head().clone();
    assert!(
        site.user
            .client()
            .show(&head(&other))
            .unwrap_err()
            .to_string()
            .contains("did not sign")
    );
    site.user.client().show(&head(&site)).unwrap();
    assert!(is_ready(&service.url));
    site.verify();
}

#[test]
fn a_false_head_by_a_key_that_was_replaced_stops_nothing() {
    let (site, service) = Site::with_approval();
    let stolen = consent_ledger::keyfile::load(&site.user.data().join("key")).unwrap();
    let held = site.user.client().sync().unwrap();
    site.user.run(&["key", "rotate-ledger", "--yes"]).exits(0);
    let mut tree = held.head().checkpoint();
    tree.root = consent_proof::Digest::ZERO;
    let origin = held.authority().origin(tree.size);
    let head = consent_proof::log::Head::sign(tree, held.head().time, &origin, &stolen);
    site.user.client().show(&head).unwrap();
    assert!(is_ready(&service.url));
    site.check().exits(0);
    site.verify();
}

#[test]
fn a_folder_that_took_writes_after_its_restore_is_not_merged() {
    let (site, service) = Site::with_approval();
    let service = back_up(&site, service);
    site.revoke().exits(0);
    let service = roll_back(&site, service);
    Promises::new(&site.user).load(&service.url);
    drop(service);
    site.user
        .run(&["restore", "--from", &site.path("newer"), "--yes"])
        .exits(1)
        .says("took writes");
    site.user
        .run(&["verify", "--from", &site.path("newer")])
        .exits(0);
}

/// Has `site`'s admin make another, and returns them.
fn second_admin(site: &Site) -> Site {
    let (invite, other) = (
        site.user.run(&["invite", "second"]).exits(0).stdout,
        Site::new(),
    );
    other.user.run(&["join", invite.trim(), "--yes"]).exits(0);
    site.user
        .run(&[
            "role",
            "grant",
            "second",
            "admin",
            "--insecure-machine-key",
            "--yes",
        ])
        .exits(0);
    other
}

#[test]
fn a_quorum_of_admins_gives_a_lost_tail_up_and_clients_follow() {
    let (site, service) = Site::with_approval();
    let second = second_admin(&site);
    site.set_policy("admin_quorum = 2").exits(0);
    let service = back_up(&site, service);
    site.revoke().exits(0);
    let lost = site.user.client().sync().unwrap().head().clone();
    let service = roll_back(&site, service);
    site.check().exits(5);

    site.user
        .run(&["resume", "--reason", "the disk burned"])
        .exits(2)
        .says("in force again");
    site.user
        .run(&["resume", "--reason", "the disk burned", "--yes"])
        .exits(0)
        .says("1 of the 2 votes");
    assert!(!is_ready(&service.url));
    second
        .user
        .run(&["resume", "--yes"])
        .exits(0)
        .says("is in force")
        .says("the log's new key");
    eventually("it is ready", || is_ready(&service.url));

    site.check().exits(0);
    site.user.client().show(&lost).unwrap();
    assert!(
        is_ready(&service.url),
        "a head that was given up stops nothing"
    );
    site.revoke().exits(0);
    drop(service);
    let _service = site.serve(&[]);
    site.check().exits(4);
    site.user
        .run(&["log"])
        .exits(0)
        .says("give up every entry after");
    site.verify();
}

#[test]
fn an_admin_who_was_removed_in_the_lost_tail_cannot_lead_clients_away_from_it() {
    let (site, service) = Site::with_approval();
    let second = second_admin(&site);
    let service = back_up(&site, service);
    site.user
        .run(&["role", "withdraw", "second", "admin", "--yes"])
        .exits(0);
    site.revoke().exits(0);
    let _service = roll_back(&site, service);
    second.user.run(&["resume", "--yes"]).exits(0);
    site.check().exits(5);
    second.verify();
}
