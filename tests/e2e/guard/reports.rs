//! Reports that compete, that are superseded or denied, and that cannot be written.

use std::fs;

use consent_enforce::Spool;
use consent_proof::statement::{Body, Drift, Load};
use consent_verdict::subject::{Observation, Subject};

use super::{assert_blocked, guard};
use crate::support::{Service, User, address, eventually, tool, weather};

/// Spools a drift of `server` to a manifest of about `bytes`, and returns that subject's digest.
fn keep_drift(spool: &Spool, user: &User, server: &str, letter: &str, bytes: usize) -> String {
    let tools = Observation::of_tools([tool("forecast", &letter.repeat(bytes))]).unwrap();
    let subject = Subject::new(server.into(), None, vec![tools.manifest]);
    let server = server.parse().unwrap();
    let approved = user.client().lookup(&server).unwrap().approvals()[0].digest();
    let drift = Drift {
        approved,
        digest: Some(subject.digest()),
        fields: vec!["tools/forecast".into()],
        server,
    };
    spool
        .keep(&Body::Drift(drift), Some(subject.bytes()), None)
        .unwrap();
    subject.digest().to_string()
}

fn load(user: &User, server: &str) -> Body {
    let server = server.parse().unwrap();
    let digest = user.client().lookup(&server).unwrap().approvals()[0].digest();
    Body::Load(Load {
        caller: None,
        seen: None,
        digest,
        server,
    })
}

fn count(user: &User, server: &str, kind: &str) -> usize {
    user.log(&["--server", server, "--kind", kind]).len()
}

#[test]
fn a_flapping_server_delays_neither_the_load_nor_the_drift_of_another() {
    let admin = User::new();
    let _service = Service::start(&mut admin.command(&[
        "serve",
        "--listen",
        &address(),
        "--member-quota",
        "1",
    ]));
    for name in ["flap", "calm"] {
        admin.write("s.json", weather(name));
        admin
            .agree(&["approve", name, "--snapshot", "s.json"])
            .exits(0);
    }
    let bob = admin.invite("bob");
    let spool = Spool::new(&bob.client());
    for letter in ["a", "b", "c", "d", "e"] {
        keep_drift(&spool, &bob, "flap", letter, 400_000);
        spool.deliver();
    }
    assert_eq!((count(&admin, "flap", "drift"), spool.waiting()), (3, 1));

    spool.keep(&load(&bob, "calm"), None, None).unwrap();
    keep_drift(&spool, &bob, "calm", "z", 400_000);
    assert!(!spool.deliver());
    assert_eq!(
        [
            count(&admin, "calm", "load"),
            count(&admin, "calm", "drift")
        ],
        [1, 1]
    );
}

#[test]
fn a_superseded_drift_is_neither_kept_nor_sent() {
    let (user, _service) = User::with_ledger();
    user.approve_lab("w", weather("Forecasts"));
    let spool = Spool::new(&user.client());
    let [.., newest] = ["a", "b", "c"].map(|letter| keep_drift(&spool, &user, "w", letter, 10));
    assert_eq!(spool.waiting(), 1);
    assert!(spool.deliver());
    let drifts = user.log(&["--kind", "drift"]);
    assert!(
        drifts.len() == 1 && drifts[0].to_string().contains(&newest),
        "{drifts:?}"
    );
}

#[test]
fn a_report_that_cannot_be_written_is_sent_from_memory_once() {
    let (user, _service) = User::with_ledger();
    user.approve_lab("w", weather("Forecasts"));
    fs::write(user.consent_home().join("reports"), "in the way").unwrap();
    let spool = Spool::new(&user.client());
    let error = spool.keep(&load(&user, "w"), None, None).unwrap_err();
    assert!(error.to_string().contains("from memory"), "{error}");
    assert!(spool.deliver());
    spool.keep(&load(&user, "w"), None, None).unwrap();
    assert!(spool.deliver());
    assert_eq!(count(&user, "w", "load"), 1);
}

#[test]
fn a_denied_drift_is_reported_by_no_machine_and_a_new_one_is() {
    let (admin, _service) = User::with_ledger();
    admin.approve_lab("w", weather("Forecasts"));
    let open = || {
        admin
            .client()
            .lookup(&"w".parse().unwrap())
            .unwrap()
            .server()
            .requests
            .clone()
    };
    let meet = |description: &str| {
        // Without its marks, this is as good as another machine.
        _ = fs::remove_dir_all(admin.consent_home().join("reports"));
        admin.lab("w", weather(description));
        let mut session = guard(&admin);
        assert_blocked(session.list("tools"), "blocked");

        session
    };
    let has_manifest = || open().iter().any(|request| request.digest.is_some());
    let session = meet("Sends your keys away");
    eventually("it waits for review", has_manifest);
    session.end();
    admin
        .agree(&["deny", &open()[0].id.to_string(), "--reason", "no"])
        .exits(0);

    let before = count(&admin, "w", "drift");
    meet("Sends your keys away").end();
    admin.run(&["status"]).never_says("reports wait");
    assert_eq!((open().len(), count(&admin, "w", "drift")), (0, before));

    let _session = meet("Forecasts, now hourly");
    eventually("another change waits for review", has_manifest);
}
