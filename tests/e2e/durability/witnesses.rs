//! Cosigners that the policy requires: a mirror of ours, and a witness that is not ours.

use std::{
    fs,
    net::TcpStream,
    process::{Child, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicU16, Ordering},
    },
    thread,
};

use consent_ledger::{keyfile, now};
use consent_proof::{
    key::PublicKey,
    log::{AddCheckpoint, CosignerKey, Head},
    state::NOW,
};
use serde_json::Value;

use super::{
    Site, is_ready,
    restores::{back_up, restore, roll_back},
    size_at, trust,
};
use crate::support::{Run, Service, address, eventually, http, outside, weather};

const NO_COSIGNERS: &str =
    "mirrors = { quorum = 0, members = [] }\nwitnesses = { quorum = 0, members = [] }";

fn requiring(kind: &str, key: &CosignerKey, url: &str) -> String {
    format!("{kind}.quorum = 1\n{kind}.members = [{{ key = \"{key}\", url = \"{url}\" }}]\n")
}

/// Starts a cosigning mirror at `address`, and returns the policy that requires it.
pub(super) fn cosigning_mirror(site: &Site, address: &str) -> (Service, String) {
    let mirror = Service::start(&mut site.mirror_command(address, &["--cosign-as", "mirror.test"]));
    let key = keyfile::load(site.path("mirror/cosigner-key").as_ref()).unwrap();
    let key = CosignerKey::new("mirror.test", PublicKey::of(&key)).unwrap();
    let policy = requiring("mirrors", &key, &mirror.url);
    (mirror, policy)
}

/// A thief with the ledger's key, who keeps giving the present answer under a fresh head.
fn thief(site: &Site, keeps_cosignatures: bool) -> String {
    let client = site.user.client();
    client.lookup(&"weather".parse().unwrap()).unwrap();
    let (held, token) = (client.sync().unwrap(), client.token(60));
    let (tree, links) = (held.head().checkpoint(), held.authority().link_count());
    let lookup = format!(
        "{}/v1/servers/weather?since={}&links={links}",
        site.url(),
        tree.size
    );
    let answer = http::get(&lookup, Some(&token)).json();
    let (key, origin) = (
        keyfile::load(&site.user.data().join("key")).unwrap(),
        held.authority().origin(NOW),
    );
    http::stand_in(move |target| {
        let mut answer = target
            .starts_with("/v1/servers/weather")
            .then(|| answer.clone())?;
        answer["anchor"]["head"] = Head::sign(tree, now(), &origin, &key).note.into();
        if !keeps_cosignatures {
            answer["anchor"]["cosignatures"] = Value::from("");
        }
        serde_json::to_vec(&answer).ok()
    })
}

#[test]
fn with_a_cosigning_mirror_a_stolen_ledger_key_cannot_hide_a_revocation() {
    let (site, _service) = Site::with_approval();
    site.check().exits(0);
    // With no cosigner required, this thief would be believed.
    site.check_at(&thief(&site, false)).exits(0);

    let (mirror, policy) = cosigning_mirror(&site, &address());
    site.user.shorten_head_age(&policy);
    eventually("the policy shows", || {
        site.user.run(&["policy", "show"]).text().contains(&policy)
    });
    eventually("a fresh head is cosigned", || site.check().succeeded());
    eventually("the mirror serves a cosigned head", || {
        site.check_at(&mirror.url).code == Some(0)
    });
    let checkpoint = site.user.client().checkpoint().unwrap();
    let thieves = [thief(&site, false), thief(&site, true)];

    site.as_a_stranger(|| site.revoke().exits(0));
    site.check_at(&thieves[0])
        .exits(1)
        .says("cosigned by 0 mirrors");
    eventually("the cosigned head is too old", || {
        site.check_at(&thieves[1]).code != Some(0)
    });
    site.check_at(&thieves[1])
        .exits(1)
        .says("accepts it only until");
    let ask = |old, checkpoint| {
        let request = AddCheckpoint {
            old,
            proof: Default::default(),
            checkpoint,
        };
        http::post(
            &format!("{}/add-checkpoint", mirror.url),
            request.to_string().as_bytes(),
        )
    };
    let again = ask(0, checkpoint.clone());
    assert_eq!((again.status, &*again.body), (409, &b"4\n"[..]));
    ask(0, format!("another-{checkpoint}")).is_problem(404, "does not follow");
    ask(0, checkpoint.replace("\n3\n", "\n4\n")).is_problem(403, "did not sign");
    ask(4, checkpoint.clone()).is_problem(400, "old size");
    ask(1, checkpoint).is_problem(422, "proof");
    site.check().exits(4);
    site.verify();
}

#[test]
fn while_its_cosigner_is_away_a_ledger_hides_no_revocation_and_its_policy_can_be_changed() {
    let ((site, service), place) = (Site::with_approval(), address());
    site.user.invite("leaver");
    site.user.write("notes.json", weather("Notes."));
    site.user
        .agree(&["approve", "notes", "--snapshot", "notes.json"])
        .exits(0);
    let (mirror, policy) = cosigning_mirror(&site, &place);
    site.set_policy(&policy.replace("quorum = 1", "quorum = 2"))
        .exits(1)
        .says("more than their number");
    site.set_policy(&policy).exits(0);
    site.check().exits(0);
    drop(mirror);
    site.check().exits(0);
    site.revoke()
        .exits(1)
        .says("weather is revoked")
        .says("no cosigned head holds it");
    site.as_a_stranger(|| site.check().exits(1).says("lacks the cosignatures"));

    site.user
        .agree(&["remove", "leaver"])
        .exits(1)
        .says("no cosigned head holds it");

    // A second revocation needs no lookup, and ends once the cosigner is back.
    let before = size_at(&service.url);
    thread::scope(|threads| {
        let revoking = threads.spawn(|| site.user.agree(&["revoke", "notes"]));
        eventually("it is recorded", || size_at(&service.url) > before);
        let _mirror = cosigning_mirror(&site, &place);
        revoking.join().unwrap().exits(0).says("cannot be shown");
    });
    site.set_policy(NO_COSIGNERS).exits(0);
    site.check().exits(4);
    site.verify();
    service.stop().says("mirror.test does not cosign");
}

/// A witness that claims a huge tree, and the policy that lists it.
fn fickle_witness(site: &Site) -> (Arc<AtomicU16>, String) {
    let (status, member) = witness(site, "fickle.test", 1_000_000);
    (
        status,
        format!("witnesses = {{ quorum = 0, members = [{member}] }}"),
    )
}

/// A witness that cosigns anything while its status is 200, and at 409 claims a tree of `size`.
/// Returns its entry for a policy too.
fn witness(site: &Site, name: &str, size: u64) -> (Arc<AtomicU16>, String) {
    let (status, private) = (Arc::new(AtomicU16::new(409)), keyfile::generate());
    let key = CosignerKey::new(name, PublicKey::of(&private)).unwrap();
    let authority = site.user.client().sync().unwrap().authority().clone();
    let (own_status, own_key) = (status.clone(), key.clone());
    let url = http::serve(move |_, body| {
        let request: AddCheckpoint = str::from_utf8(body).unwrap().parse().unwrap();
        let tree = authority.open_checkpoint(&request.checkpoint).unwrap();
        match own_status.load(Ordering::Relaxed) {
            200 => (
                200,
                own_key
                    .cosign(&authority.origin(NOW), tree, now(), &private)
                    .into(),
            ),
            other => (other, format!("{size}\n").into()),
        }
    });
    (status, format!("{{ key = \"{key}\", url = \"{url}\" }}"))
}

#[test]
fn a_witness_s_unsigned_word_stops_a_ledger_only_until_it_cosigns_or_is_dropped() {
    let (site, service) = Site::with_approval();
    let (status, policy) = fickle_witness(&site);
    site.set_policy(&policy).exits(0);
    eventually("it stops", || !is_ready(&service.url));
    site.check()
        .exits(1)
        .says("fickle.test says")
        .says("drop it");

    // Silence takes nothing back.
    status.store(500, Ordering::Relaxed);
    drop(service);
    let service = site.serve(&[]);
    assert!(!is_ready(&service.url));
    status.store(200, Ordering::Relaxed);
    eventually("it goes on", || is_ready(&service.url));
    site.check().exits(0);

    status.store(409, Ordering::Relaxed);
    drop(service);
    let service = site.serve(&[]);
    site.set_policy("head_age = 60")
        .exits(1)
        .says("stopped signing");
    site.set_policy(NO_COSIGNERS).exits(0);
    site.check().exits(0);
    status.store(500, Ordering::Relaxed);
    site.set_policy(&policy).exits(0);
    site.revoke().exits(0);
    assert!(is_ready(&service.url));
    site.verify();
}

#[test]
fn one_witness_s_word_is_not_forgotten_for_the_smaller_claim_of_another() {
    let (site, service) = Site::with_approval();
    let [(large, first), (small, second)] =
        [("large.test", 2000), ("small.test", 1000)].map(|(name, size)| witness(&site, name, size));
    site.set_policy(&format!(
        "witnesses = {{ quorum = 0, members = [{first}, {second}] }}"
    ))
    .exits(0);
    eventually("it stops", || !is_ready(&service.url));

    // A ledger asks its cosigners before it serves.
    large.store(500, Ordering::Relaxed);
    drop(service);
    let service = site.serve(&[]);
    site.check().exits(1).says("large.test says");
    small.store(200, Ordering::Relaxed);
    drop(service);
    let service = site.serve(&[]);
    site.check().exits(1).says("large.test says");
    large.store(200, Ordering::Relaxed);
    eventually("it goes on", || is_ready(&service.url));
}

#[test]
fn no_word_of_a_witness_hides_a_later_head_that_the_ledger_signed() {
    let (site, service) = Site::with_approval();
    let (status, policy) = fickle_witness(&site);
    status.store(200, Ordering::Relaxed);
    site.set_policy(&policy).exits(0);
    let service = back_up(&site, service);
    site.revoke().exits(0);
    status.store(409, Ordering::Relaxed);
    let service = roll_back(&site, service);
    assert!(site.user.client().sync().is_err());

    status.store(200, Ordering::Relaxed);
    site.as_a_stranger(|| {
        site.set_policy(NO_COSIGNERS)
            .exits(1)
            .says("a head of its own")
    });
    let _service = restore(&site, service);
    site.check().exits(4);
    site.verify();
}

struct Process(Child);

impl Process {
    fn start(command: &mut Command) -> Self {
        Self(
            command
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs litewitness"]
fn litewitness_cosigns_and_stops_a_ledger_that_was_restored() {
    let (site, service) = Site::with_approval();
    let (socket, key, db, listen) = (
        site.path("agent"),
        site.path("witness-key"),
        site.path("witness.db"),
        address(),
    );
    let _agent = Process::start(site.user.program("ssh-agent").args(["-D", "-a", &socket]));
    eventually("the agent listens", || fs::exists(&socket).unwrap());
    let public = PublicKey::of(&keyfile::create(key.as_ref()).unwrap());
    Run::of(
        site.user
            .program("ssh-add")
            .arg(&key)
            .env("SSH_AUTH_SOCK", &socket),
    )
    .exits(0);
    let listed = Run::of(
        site.user
            .program("ssh-add")
            .arg("-l")
            .env("SSH_AUTH_SOCK", &socket),
    )
    .exits(0)
    .stdout;
    let tool = |name: &str| {
        site.user
            .program(outside::peer(&format!("torchwood/usr/bin/{name}")))
    };
    let tell_it_the_key = || {
        let log = site.user.client().sync().unwrap().authority().verifier(NOW);
        Run::of(tool("witnessctl").args(["add-log", "-db", &db, "-origin", &log.name])).exits(0);
        Run::of(tool("witnessctl").args([
            "add-key",
            "-db",
            &db,
            "-origin",
            &log.name,
            "-key",
            &log.to_string(),
        ]))
        .exits(0);
    };
    tell_it_the_key();
    let flags = [
        "-name",
        "witness.test",
        "-db",
        &db,
        "-ssh-agent",
        &socket,
        "-listen",
        &listen,
    ];
    let _witness = Process::start(
        tool("litewitness")
            .args(flags)
            .args(["-key", listed.split(' ').nth(1).unwrap()]),
    );
    eventually("the witness listens", || {
        TcpStream::connect(&listen).is_ok()
    });

    let cosigner = CosignerKey::new("witness.test", public).unwrap();
    site.set_policy(&requiring(
        "witnesses",
        &cosigner,
        &format!("http://{listen}"),
    ))
    .exits(0);
    site.check().exits(0);
    let cosigned = site.user.client().notes().unwrap().cosigned.unwrap();
    assert!(cosigned.cosignatures.starts_with("\u{2014} witness.test "));
    let service = back_up(&site, service);
    site.revoke().exits(0);
    site.check().exits(4);

    // No client has shown it anything.
    let service = roll_back(&site, service);
    assert!(!is_ready(&service.url));
    site.user.run(&["resume", "--yes"]).exits(0);
    tell_it_the_key();
    eventually("it cosigns the new origin", || site.check().code == Some(0));
    assert_eq!(
        trust(&site.user)
            .held
            .unwrap()
            .authority()
            .resumptions()
            .len(),
        1
    );
    site.verify();
    service.stop().says("stopped signing");
}
