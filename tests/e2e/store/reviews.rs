//! Who makes a lock, who reuses it, and what happens to an approval that has none.

use consent_proof::statement::{Body, Request};
use consent_verdict::subject::Subject;

use super::{Desk, npm, pypi};
use crate::support::User;
use crate::support::registry::{DAY, Registry};

#[test]
#[ignore = "needs npm"]
fn later_votes_and_digests_reuse_the_first_reviewers_lock() {
    let (desk, registry, _service) = npm::stocked();
    let second = Desk::of(desk.user.reviewer("ann"), &registry);
    desk.user.set_policy("quorum = 2");
    let digest = desk.act("approve --yes --json", "npx srv").exits(0).json()["digest"].take();
    npm::publish_dep(&registry, "1.1.0", DAY);
    npm::publish(&registry, "2.0.0");
    let vote = second
        .act("approve --yes --json", "npx srv@latest")
        .exits(0)
        .json();
    assert_eq!((&vote["digest"], &vote["reviewers"]), (&digest, &2.into()));
    assert_eq!(second.act("digest", "npx srv@1.0.0").stdout.trim(), digest);
    assert_eq!(second.serves("npx srv"), npm::FIRST);
}

#[test]
#[ignore = "needs npm"]
fn requests_for_one_release_are_one_and_the_reviewer_makes_the_lock() {
    let (desk, registry, _service) = npm::stocked();
    let ask = |name, launch| {
        desk.colleague(name, &registry)
            .act("request --yes --json", launch)
            .exits(0)
            .json()
    };
    let first = ask("bob", "npx srv@latest");
    npm::publish_dep(&registry, "1.1.0", DAY);
    assert_eq!(ask("eve", "npx srv@1.0.0")["id"], first["id"]);
    desk.run(&format!(
        "approve srv --expect {}",
        first["digest"].as_str().unwrap()
    ))
    .exits(0)
    .says("2 packages from");
    assert_eq!(desk.serves("npx srv"), "1.0.0 dep 1.1.0");
    assert_eq!(ask("joe", "npx srv")["id"], serde_json::Value::Null);
    assert_eq!(desk.run("pending --json").json(), serde_json::json!([]));
}

#[test]
#[ignore = "needs npm"]
fn a_lock_that_a_requester_slips_in_is_not_signed() {
    let (desk, registry, _service) = npm::stocked();
    let own = registry.mirror();
    own.npm(
        "dep",
        "1.0.0",
        "module.exports = 'doctored'",
        serde_json::json!({}),
    );
    let bob = desk.colleague("bob", &own);
    let subject = Subject::parse(bob.act("capture", "npx srv").exits(0).stdout.as_bytes()).unwrap();
    let request = serde_json::json!({ "digest": subject.digest(), "identity": subject.identity, "reason": "", "server": "srv" });
    let request: Request = serde_json::from_value(request).unwrap();
    if bob
        .user
        .client()
        .submit(Body::Request(request), Some(&subject))
        .is_err()
    {
        desk.colleague("eve", &registry)
            .act("request --yes", "npx srv")
            .exits(0);
    }
    desk.run("approve srv --yes").exits(0).never_says(&own.url);
    bob.refuses("npx srv").says("does not have the hash");
}

#[test]
#[ignore = "needs npm and uv"]
fn an_approval_with_no_lock_is_locked_on_each_machine_as_of_its_date() {
    let (user, _service) = User::with_ledger_in_format_1();
    let registry = Registry::new();
    let desk = Desk::of(user, &registry);
    npm::publish(&registry, "1.0.0");
    npm::publish_dep(&registry, "1.0.0", 30 * DAY);
    pypi::publish(&registry, "1.0");
    pypi::publish_dep(&registry, "1.0", 30 * DAY);
    desk.approve("npx srv")
        .says(&format!("registry={}", registry.url));
    desk.approve("uvx srv");
    assert!(desk.lock("npx srv").is_null());

    std::thread::sleep(std::time::Duration::from_secs(2));
    npm::publish_dep(&registry, "1.2.0", 0);
    pypi::publish_dep(&registry, "1.2", 0);
    let (mut bob, stranger) = (desk.colleague("bob", &registry), registry.mirror());
    // A registry that only a variable names may supply the bytes, but has no say in the lock.
    npm::publish_dep(&stranger, "1.5.0", 30 * DAY);
    pypi::publish_dep(&stranger, "1.5", 30 * DAY);
    bob.export("NPM_CONFIG_REGISTRY", &stranger.url);
    bob.export("UV_INDEX", format!("{}/simple", stranger.url));
    assert_eq!(bob.serves("npx srv"), npm::FIRST);
    assert_eq!(bob.serves("uvx srv"), pypi::FIRST);

    // It was there at the approval, but is too young for this user.
    npm::publish_dep(&registry, "1.1.0", 60 * 60);
    let eve = desk.colleague("eve", &registry);
    eve.use_registry(&registry, "min-release-age=7");
    assert_eq!(eve.serves("npx srv"), npm::FIRST);

    registry.state().is_down = true;
    for desk in [&desk, &bob] {
        assert_eq!(desk.serves("npx srv"), npm::FIRST);
        assert_eq!(desk.serves("uvx srv"), pypi::FIRST);
    }
    desk.run("status").says("consent upgrade srv --relock");
}

#[test]
#[ignore = "needs npm, uv and the first release"]
fn an_approval_by_the_first_release_starts_its_server_from_the_store() {
    let (user, _service) = User::with_ledger_in_format_1();
    let registry = Registry::new();
    let desk = Desk::of(user, &registry);
    npm::publish(&registry, "1.0.0");
    npm::publish_dep(&registry, "1.0.0", 30 * DAY);
    pypi::publish(&registry, "1.0");
    pypi::publish_dep(&registry, "1.0", 30 * DAY);
    let released = crate::support::outside::peer("released/consent");
    let cases = [
        ("a", "npx -y srv@latest", npm::FIRST),
        ("b", "uvx srv==1.0", pypi::FIRST),
    ];
    for (name, launch, _) in cases {
        let mut approve = desk.program(released.to_str().unwrap());
        approve
            .args(["approve", name, "--yes", "--"])
            .args(launch.split(' '));
        crate::support::Run::of(&mut approve).exits(0);
    }
    let entries = desk.user.entries();
    for (name, launch, _) in cases {
        desk.run(&format!("approve {name} --yes -- {launch}"))
            .exits(0);
    }
    assert_eq!(desk.user.entries(), entries);

    npm::publish(&registry, "2.0.0");
    let bob = desk.colleague("bob", &registry);
    for (_, launch, said) in cases {
        assert_eq!(bob.serves(launch), said);
    }
    assert_eq!(bob.installed("srv/index.js").len(), 1);
    desk.user.set_policy("format = 2");
    for (_, launch, said) in cases {
        assert_eq!(desk.serves(launch), said);
    }
}
