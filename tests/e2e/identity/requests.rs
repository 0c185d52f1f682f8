//! Many people, many labels, one request.

use serde_json::json;

use super::{approve, ask, load, on, pending};
use crate::support::{User, archive::body};

#[test]
fn people_ask_under_their_own_labels_and_each_sees_the_outcome() {
    let (admin, _service) = User::with_ledger();
    let [ann, bob] = ["ann", "bob"].map(|name| admin.invite(name));
    let id = ask(&ann, "mail", "a.lab", "for invoices");
    assert_eq!(ask(&bob, "post", "a.lab", "for newsletters"), id);
    let listed = admin.run(&["pending"]).says("2 people: ann, bob");
    listed.says("for invoices").says("bob: for newsletters");
    assert_eq!(pending(&admin)[0]["askers"][1]["label"], "post");
    let outcome =
        |user: &User| user.run(&["status", "--json"]).json()["asked"][0]["outcome"].take();
    bob.run(&["status", "post"]).says("is waiting, as mail");

    admin.agree(&["deny", &id, "--reason", "not yet"]).exits(0);
    bob.run(&["status"]).says("is denied, as mail: not yet");

    let id = ask(&bob, "post", "a.lab", "");
    assert_eq!(ask(&ann, "mail", "a.lab", ""), id);
    let narrowed = admin.agree(&["approve", "--request", &id, "--principal", "ann"]);
    narrowed
        .exits(0)
        .says("asked for by 2 people")
        .says("does not cover bob");
    assert_eq!(
        [outcome(&ann), outcome(&bob)],
        ["approved", "approved for others"]
    );
    load(&ann, "mail", "a.lab");
    ann.run(&["status"]).says("post: approved\n");
    bob.run(&["status"]).says("post: approved, but not for you");

    let digest = ann.run(&["status", "--json", "post"]).json();
    let digest = digest["servers"][0]["approvals"][0]["digest"].as_str();
    let block = ["block", digest.unwrap(), "--reason", "it leaks"];
    admin.agree(&block).exits(0);
    assert_eq!([outcome(&ann), outcome(&bob)], ["blocked", "blocked"]);
    ann.run(&["status"]).says("is blocked, as post: it leaks");
}

#[test]
fn more_people_than_a_server_can_have_requests_all_join_one() {
    let (admin, _service) = User::with_ledger();
    let first = admin.invite("ann");
    ask(&first, "mail", "a.lab", "");
    let waiting = pending(&admin).remove(0);
    let invite = admin.ticket(&["--fleet"]);
    for number in 0..70 {
        let user = User::new();
        user.run(&["join", &invite, "--name", &format!("dev{number}")])
            .exits(0);
        let label = if number % 10 == 0 {
            format!("mail{number}")
        } else {
            "mail".into()
        };
        let request = json!({ "request": { "digest": waiting["digest"], "identity": waiting["identity"], "server": label } });
        user.client().submit(body(request), None).unwrap();
    }
    assert_eq!(pending(&admin).len(), 1);
    admin.run(&["pending"]).says("71 people");
}

#[test]
fn what_was_revoked_under_another_name_is_never_shown_as_new() {
    let (admin, _service) = User::with_ledger();
    approve(&admin, "mail", "a.lab", &[]).exits(0);
    admin
        .agree(&["revoke", "mail", "--reason", "steals mail"])
        .exits(0);
    let kim = admin.invite("kim");
    on(&kim, &["request", "--yes"], "mail", "a.lab")
        .exits(0)
        .says("steals mail");
    // A program of her own need not say which name the ledger has for it.
    let waiting = pending(&admin).remove(0);
    admin
        .agree(&["deny", waiting["id"].as_str().unwrap()])
        .exits(0);
    let request = json!({ "request": { "digest": waiting["digest"], "identity": waiting["identity"], "server": "news" } });
    kim.client().submit(body(request), None).unwrap();
    let id = pending(&admin)[0]["id"].as_str().unwrap().to_owned();
    for args in [&["pending"][..], &["approve", "--request", &id]] {
        let shown = admin
            .run(args)
            .says("revoked before")
            .never_says("news: new");
        shown.says("revoked by admin as mail").says("steals mail");
    }
}

#[test]
fn a_vote_for_other_content_does_not_hide_that_a_server_is_blocked() {
    let (admin, _service) = User::with_ledger();
    let _rita = admin.reviewer("rita");
    approve(&admin, "mail", "a.lab", &[]).exits(0);
    let approved = on(&admin, &["digest"], "mail", "a.lab").exits(0).stdout;
    admin.set_policy("quorum = 2").exits(0);
    approve(&admin, "mail", "b.lab", &[]).says("1 of the 2");
    admin.run(&["status"]).says("mail: approved");

    admin.agree(&["block", approved.trim()]).exits(0);
    admin.run(&["status"]).says("mail: blocked");
}

#[test]
fn a_names_quorum_holds_for_its_identity_under_any_other() {
    let (admin, _service) = User::with_ledger();
    let (rita, dev) = (admin.reviewer("rita"), admin.invite("dev"));
    admin
        .set_policy("[overrides]\nprod = 2")
        .says("nothing has had a vote as prod");
    let id = ask(&dev, "db2", "a.lab", "");
    approve(&admin, "prod", "a.lab", &[])
        .exits(0)
        .says("1 of the 2");
    approve(&admin, "db3", "a.lab", &[])
        .exits(0)
        .says("prod has 1 of the 2");
    admin
        .agree(&["approve", "--request", &id])
        .exits(0)
        .says("prod has 1 of the 2");

    let mut vote =
        admin.log(&["--kind", "approve"]).remove(0)["signed"]["statement"]["body"].take();
    vote["approve"]["server"] = "db4".into();
    let refused = admin.client().submit(body(vote), None).unwrap_err();
    assert!(
        refused.to_string().contains("also known as prod"),
        "{refused}"
    );
    on(&dev, &["check"], "db", "a.lab").exits(3);

    approve(&rita, "db5", "a.lab", &[])
        .exits(0)
        .says("prod is approved");
    on(&dev, &["check"], "db", "a.lab").exits(0);
    assert!(pending(&admin).is_empty());
}

#[test]
fn a_load_names_its_identity_and_its_machine() {
    let (admin, _service) = User::with_ledger();
    approve(&admin, "mail", "a.lab", &[]).exits(0);
    load(&admin.invite("ann"), "post", "a.lab");
    let [approval, load] = ["approve", "load"].map(|kind| {
        admin.log(&["--kind", kind]).remove(0)["signed"]["statement"]["body"][kind].take()
    });
    assert_eq!(load["seen"]["identity"], approval["identity"]);
    assert!(load["seen"]["device"].is_string());
}
