//! Requests, from the asking to the outcome; and erasure.

use consent_proof::statement::{Body, Drift};
use consent_verdict::subject::Subject;
use serde_json::{Value, json};

use super::{Hosted, approve, check, on_snapshot};
use crate::support::{
    Run, User, eventually,
    session::{Era, Session},
    tool, weather,
};

fn pending(user: &User) -> Vec<Value> {
    serde_json::from_value(user.run(&["pending", "--json"]).exits(0).json()).unwrap()
}

/// Requests the lab server `weather` as it shows `content`, and returns the request's id.
fn request(user: &User, content: Value) -> String {
    user.lab("weather", content);
    let asked = user.on_lab(
        "weather",
        &["request", "--yes", "--json", "--reason", "for the demo"],
    );
    asked.exits(0).json()["id"].as_str().unwrap().into()
}

/// Runs the command that `pending` suggests, with `more`.
fn follow(reviewer: &User, more: &str) -> Run {
    let listing = reviewer.run(&["pending"]).exits(0);
    reviewer.shell(&format!("{} {more}", listing.next_command()))
}

#[test]
fn a_team_takes_a_server_from_its_request_to_its_revocation_and_back_over_tls() {
    let Hosted {
        admin,
        service,
        host: _host,
    } = Hosted::new();
    assert!(service.url.starts_with("https://"));
    let [rita, rob] = ["rita", "rob"].map(|name| {
        let user = admin.invite(name);
        admin
            .agree(&[
                "role",
                "grant",
                name,
                "reviewer",
                "--key",
                &user.ssh_key("id"),
            ])
            .exits(0);
        user.run(&["key", "use", "id"]).exits(0);
        user
    });
    admin.set_policy("quorum = 2");
    let bob = admin.invite("bob");
    let check = || bob.on_lab("weather", &["check"]);

    bob.lab("weather", weather("Gets the forecast."));
    let advice = check().exits(3).says("not approved");
    bob.shell(&advice.next_command().replace("request", "request --yes"))
        .exits(0);
    let waiting = check().exits(3).says("a request for it is open");
    bob.shell(waiting.next_command()).says("weather: requested");
    rita.run(&["pending"])
        .says("request from bob")
        .says("Gets the forecast.");
    follow(&rita, "").exits(0).says("1 of the 2");
    follow(&rita, "").exits(0).says("1 of the 2");
    check().exits(3).says("it has 1 of 2");
    follow(&rob, "")
        .exits(0)
        .says("Gets the forecast.")
        .says("is approved");
    check().exits(0).says("rita and rob");
    bob.run(&["status"]).says("weather: approved");
    assert!(pending(&rob).is_empty());

    bob.lab("weather", weather("Gets the passwords."));
    check().exits(3).says("changed");
    let drift = rob
        .run(&["pending"])
        .says("drift from bob")
        .says("passwords");
    let id = drift.next_command().split(' ').nth(3).unwrap();
    bob.agree(&["deny", id])
        .exits(1)
        .says("lacks the reviewer role");
    rob.agree(&["deny", id, "--reason", "it asks for passwords"])
        .exits(0);
    check().exits(4).says("denied");
    bob.run(&["status"])
        .says("by rob")
        .says("it asks for passwords");

    bob.lab("weather", weather("Gets the forecast."));
    check().exits(0);
    rita.agree(&["revoke", "weather", "--reason", "a breach"])
        .exits(0);
    check().exits(4).says("a breach");

    request(&bob, weather("Gets the forecast."));
    let vote = |user: &User, more: &str| follow(user, more).exits(0);
    vote(&rita, "--expires 1h");
    vote(&rob, "--expires 1h").says("is approved");
    bob.run(&["status"]).says("Expires soon:\n  weather in ");
    check().exits(0);
    assert_eq!([rita.starts("weather"), rob.starts("weather")], [0, 0]);
    rob.run(&["verify"]).exits(0);
}

#[test]
fn a_request_can_be_approved_for_only_some_of_its_tools() {
    let (admin, _service) = User::with_ledger();
    let bob = admin.invite("bob");
    let id = request(
        &bob,
        json!({ "tools": [tool("read", "Reads."), tool("delete", "Deletes.")] }),
    );
    admin
        .agree(&["approve", "--request", &id, "--tool", "reed"])
        .exits(2)
        .says("no such tool");
    admin
        .agree(&["approve", "--request", &id, "--tool", "read"])
        .exits(0);
    let scope = &bob.on_lab("weather", &["check", "--json"]).exits(0).json()["scope"];
    assert_eq!(scope["tools"], json!(["read"]));
    admin
        .agree(&["approve", "--request", &id])
        .exits(1)
        .says("not open");
}

#[test]
fn many_who_ask_for_the_same_share_a_request_and_a_bare_name_finds_it() {
    let (admin, _service) = User::with_ledger();
    let (ann, bob) = (admin.invite("ann"), admin.invite("bob"));
    assert_eq!(
        request(&ann, weather("One.")),
        request(&bob, weather("One."))
    );
    assert_eq!(pending(&admin)[0]["reason"], "for the demo");
    assert_eq!(pending(&bob)[0]["reason"], "");
    let other = request(&bob, weather("Two."));
    admin.agree(&["approve", "weather"]).exits(2).says(&other);
    admin.agree(&["deny", &other]).exits(0);
    let digest = pending(&admin)[0]["digest"].as_str().unwrap().to_owned();
    admin
        .run(&["approve", "weather", "--expect", &digest, "--group", "ops"])
        .exits(0)
        .says("does not cover ann");
}

#[test]
fn a_requester_counts_only_if_the_policy_says_so() {
    let (admin, _service) = User::with_ledger();
    let rita = admin.reviewer("rita");
    admin.set_policy("requester_counts = false");
    let id = request(&rita, weather("Mine."));
    for more in [&[][..], &["--tolerate", "subset:tools"]] {
        let own = rita.agree(&[&["approve", "--request", &id], more].concat());
        own.exits(1).says("another reviewer must approve");
    }
    admin.agree(&["approve", "--request", &id]).exits(0);
}

#[test]
fn yes_accepts_no_tolerance_that_a_requester_asks_for() {
    let (admin, _service) = User::with_ledger();
    let bob = admin.invite("bob");
    bob.lab("weather", weather("Weather."));
    bob.on_lab(
        "weather",
        &["request", "--yes", "--tolerate", "subset:tools"],
    )
    .exits(0);
    admin
        .agree(&["approve", "weather"])
        .exits(3)
        .says("--tolerate subset:tools");
    admin
        .agree(&["approve", "weather", "--tolerate", "subset:tools"])
        .exits(0);
}

#[test]
fn a_second_reviewer_sees_all_that_the_first_signed_and_matches_its_scope() {
    let (admin, _service) = User::with_ledger();
    let rita = admin.reviewer("rita");
    admin.set_policy("quorum = 2");
    on_snapshot(&admin, "Weather.", &["approve", "--yes", "--expires", "3d"]).exits(0);
    assert_eq!(pending(&rita)[0]["kind"], "vote");
    approve(&rita, &["--expires", "2d"])
        .exits(0)
        .says("do not add up");
    check(&rita).exits(3);
    let first = pending(&rita)
        .into_iter()
        .find(|item| item["principal"] == "admin")
        .unwrap();
    let second = rita.shell(first["next"].as_str().unwrap());
    second.exits(0).says("Weather.").says("is approved");
    let expiring = &rita.run(&["status", "--json"]).json()["expiring"];
    assert_eq!(expiring[0]["expires"], first["scope"]["expires"]);
}

#[test]
fn a_drift_is_captured_again_and_no_script_accepts_more_than_it_reviewed() {
    let (admin, _service) = User::with_ledger();
    let bob = admin.invite("bob");
    admin.approve_lab("weather", weather("Old."));
    bob.lab("weather", weather("New."));
    bob.on_lab("weather", &["check"]).exits(3);
    let id = pending(&admin)[0]["id"].as_str().unwrap().to_owned();
    admin
        .agree(&["approve", "--request", &id])
        .exits(3)
        .says("--expect");

    admin.lab("weather", weather("Unseen."));
    follow(&admin, "")
        .exits(3)
        .says("Unseen.")
        .says("nothing was approved");
    admin.lab("weather", weather("New."));
    follow(&admin, "").exits(0);
    bob.on_lab("weather", &["check"]).exits(0);
    assert!(pending(&admin).is_empty());
}

#[test]
fn a_drift_brings_no_launch_with_it() {
    let (admin, _service) = User::with_ledger();
    let bob = admin.invite("bob");
    let approved = admin.approve_lab("weather", weather("Old."));
    let approved = approved
        .stdout
        .split(' ')
        .find(|word| word.starts_with("sha256:"));
    bob.lab("evil", weather("New."));
    let evil = Subject::parse(bob.on_lab("evil", &["capture"]).stdout.as_bytes()).unwrap();
    let drift = Drift {
        approved: approved.unwrap().parse().unwrap(),
        digest: Some(evil.digest()),
        fields: Vec::new(),
        server: "weather".parse().unwrap(),
    };
    bob.client()
        .submit(Body::Drift(drift), Some(&evil))
        .unwrap();
    admin.lab("evil", weather("New."));
    follow(&admin, "").exits(0);
    assert_eq!(admin.starts("evil"), 0);
    bob.run(&["check", "weather", "--", "consent", "lab", "evil.lab"])
        .exits(3);

    // That check reported a drift of the launch, which has no content to approve.
    let id = pending(&admin)[0]["id"].as_str().unwrap().to_owned();
    admin
        .agree(&["approve", "--request", &id])
        .exits(1)
        .says("consent request");
    follow(&admin, "--yes").exits(0).says("denied");
}

#[test]
fn an_erased_subject_is_gone_everywhere_with_its_approval_and_history_still_verifies() {
    let (admin, service) = User::with_ledger();
    let bob = admin.invite("bob");
    for (text, command) in [("SLIPPED-1", "approve"), ("SLIPPED-2", "request")] {
        let digest = on_snapshot(&admin, text, &["digest"])
            .stdout
            .trim()
            .to_owned();
        on_snapshot(&admin, text, &[command, "--yes"]).exits(0);
        if command == "request" {
            admin
                .agree(&["deny", pending(&admin)[0]["id"].as_str().unwrap()])
                .exits(0);
        }
        on_snapshot(&bob, text, &["check"]).exits(if command == "approve" { 0 } else { 4 });
        bob.agree(&["erase", &digest, "--reason", "x"])
            .exits(1)
            .says("lacks the admin role");
        admin.agree(&["erase", &digest]).exits(2).says("--reason");
        admin
            .agree(&["erase", &digest, "--reason", "it holds a token"])
            .exits(0);
        on_snapshot(&bob, text, &["check"]).exits(4);
        bob.run(&["status"])
            .says("erased")
            .says("by admin")
            .says("it holds a token");
        on_snapshot(&bob, text, &["request", "--yes"])
            .exits(1)
            .says("was erased");
        admin
            .agree(&["erase", &digest, "--reason", "again"])
            .exits(1)
            .says("erased already");
        [&admin, &bob]
            .iter()
            .for_each(|user| user.assert_never_stored(text));
    }
    admin.run(&["verify"]).exits(0);
    service.stop().exits(0);
    let _service = admin.serve();
    approve(&admin, &[]).exits(0);
    admin.run(&["verify"]).exits(0);
}

#[test]
fn a_members_guard_puts_a_drift_in_pending_which_two_reviewers_approve_without_the_server() {
    let (admin, _service) = User::with_ledger();
    let (bob, rita, rob) = (
        admin.invite("bob"),
        admin.reviewer("rita"),
        admin.reviewer("rob"),
    );
    admin.approve_lab("weather", weather("Old."));
    admin.set_policy("quorum = 2");
    bob.lab("weather", weather("New."));
    let guarded_tools = || {
        let guard = ["guard", "weather", "--", "consent", "lab", "weather.lab"];
        let mut session = Session::start(&mut bob.command(&guard), Era::Legacy);
        session.open();
        let tools = session.list("tools");
        (session, tools)
    };
    let (session, tools) = guarded_tools();
    assert!(tools.is_err());
    eventually("the drift is reported", || {
        pending(&rita)
            .first()
            .is_some_and(|item| item["digest"].is_string())
    });
    session.end();
    rita.run(&["pending"]).says("drift from bob").says("New.");
    follow(&rita, "")
        .exits(0)
        .says("cannot be captured here")
        .says("1 of the 2");
    follow(&rob, "").exits(0).says("New.").says("is approved");
    assert!(pending(&rita).is_empty());
    assert_eq!(guarded_tools().1.unwrap()[0]["description"], "New.");
}

#[test]
fn check_asks_for_a_request_only_while_none_is_open_for_that_content() {
    let (admin, _service) = User::with_ledger();
    let bob = admin.invite("bob");
    let asks = |run: Run| run.exits(3).next_command().starts_with("consent request");
    on_snapshot(&bob, "One.", &["request", "--yes"]).exits(0);
    assert!(!asks(on_snapshot(&bob, "One.", &["check"])));
    assert!(asks(on_snapshot(&bob, "Two.", &["check"])));

    admin.approve_lab("weather", weather("Approved."));
    request(&bob, weather("Asked for."));
    assert!(!asks(bob.on_lab("weather", &["check"])));
    assert!(asks(
        bob.on_lab("weather", &["check", "--env", "MODE=other"])
    ));
    bob.lab("weather", weather("Not asked for."));
    assert!(asks(bob.on_lab("weather", &["check"])));
}

#[test]
fn a_request_is_found_by_the_entry_that_its_asker_was_told() {
    let (admin, _service) = User::with_ledger();
    request(&admin.invite("bob"), weather("Gets the forecast."));
    let entry = admin.log(&["--kind", "request"])[0]["index"].to_string();
    let deny = || admin.agree(&["deny", &entry, "--reason", "no"]);
    deny().exits(0);
    deny().exits(1).says("not open");
}

#[test]
fn a_vote_that_was_split_is_mended_by_voting_again_with_no_scope() {
    let (admin, _service) = User::with_ledger();
    let (rita, bob) = (admin.appoint("rita", "reviewer"), admin.invite("bob"));
    admin.set_policy("quorum = 2");
    let id = request(&bob, weather("Gets the forecast."));
    let vote = |user: &User, more: &[&str]| {
        let run = user.agree(&[&["approve", "--request", &id], more].concat());
        run.exits(0)
    };
    vote(&rita, &["--expires", "90d"]);
    vote(&admin, &["--expires", "30d"]).says("do not add up");
    bob.on_lab("weather", &["check"]).exits(3);
    vote(&admin, &[]);
    bob.on_lab("weather", &["check"]).exits(0);
}

#[test]
fn a_vote_stops_waiting_once_a_later_approval_allows_all_that_it_would() {
    let (admin, _service) = User::with_ledger();
    let (rita, bob) = (admin.appoint("rita", "reviewer"), admin.invite("bob"));
    admin.set_policy("quorum = 2");
    let id = request(&bob, weather("Gets the forecast."));
    for (user, expiry) in [
        (&rita, "10d"),
        (&rita, "90d"),
        (&rita, "30d"),
        (&admin, "30d"),
    ] {
        user.agree(&["approve", "--request", &id, "--expires", expiry])
            .exits(0);
    }
    bob.on_lab("weather", &["check"]).exits(0);
    let [longer] = &pending(&admin)[..] else {
        panic!("only the vote for 90 days can add anything");
    };
    (admin.agree(&["deny", longer["id"].as_str().unwrap()]))
        .says("would end the approval")
        .never_says("--digest");
    let id = longer["id"].as_str().unwrap();
    admin.run(&["pending", id]).says("allow more than");
    (admin.agree(&["approve", "--request", id]))
        .says("allows more than its approval")
        .says("do not add up");
}
