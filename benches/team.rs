//! A warm `check` in a team of 10,000 members and 100 reviewers, against one in a team of one.

use consent_ledger::{keyfile, now};
use consent_proof::{
    key::PublicKey,
    statement::{Amendment, Body, Change, Invite, Join, Role, Statement},
};
use rayon::prelude::*;

use crate::{
    harness::{Goal, compare, load, medians, sized, state, timed},
    support::{Service, User, weather},
};

pub fn run() {
    let (alone, _small) = User::with_ledger();
    let (admin, large) = User::with_ledger();
    let members = sized(10_000);
    enrol(&admin, &large, members);
    appoint(&admin, sized(100).min(members));
    let (peer, member) = (alone.invite("bob"), admin.invite("bob"));
    for user in [&alone, &admin, &peer, &member] {
        user.write("tools.json", weather("Weather."));
    }
    let run = |user: &User, verb: &[&str]| {
        _ = user
            .run(&[verb, &["weather", "--snapshot", "tools.json"]].concat())
            .exits(0);
    };
    for reviewer in [&alone, &admin] {
        run(reviewer, &["approve", "--yes"]);
    }
    state(
        "A new member's first `check` in that team",
        timed(|| run(&member, &["check"])),
    );
    run(&peer, &["check"]);

    // A snapshot starts no server, whose own time would hide a difference.
    let [solo, small, large] = medians(
        sized(1000).max(5),
        [
            &mut || run(&alone, &["check"]),
            &mut || run(&peer, &["check"]),
            &mut || run(&member, &["check"]),
        ],
    );
    let work = "Warm `check`, 10,000 members and 100 reviewers";
    compare(
        work,
        large,
        ("one member and one reviewer", small),
        Goal::AtMost(1.5),
    );
    compare(
        work,
        large,
        ("one person, who never joined", solo),
        Goal::AtMost(1.5),
    );
}

fn name(number: usize) -> consent_proof::Principal {
    format!("member-{number}").parse().unwrap()
}

fn enrol(admin: &User, service: &Service, members: usize) {
    let (client, key) = (admin.client(), keyfile::generate());
    let invite = Invite {
        authority: client.sync().unwrap().authority().tip(),
        expires: now().plus(600),
        groups: ["developers".into()].into(),
        key: PublicKey::of(&key),
        name: None,
        uses: members as u64,
    };
    client.submit(Body::Invite(invite), None).unwrap();
    let joins = (0..members).into_par_iter().map(|number| {
        let join = client.statement(Body::Join(Join {
            key: PublicKey::of(&keyfile::generate()),
        }));
        let signed = Statement {
            principal: name(number),
            ..join
        }
        .sign(&key);
        load::post("/v1/statements", &serde_json::to_vec(&signed).unwrap())
    });
    load::run(&[&service.url], 64, joins.collect(), members);
    assert_eq!(admin.entries(), members as u64 + 2);
}

/// One amendment each, as `role grant --key` makes them.
fn appoint(admin: &User, reviewers: usize) {
    let client = admin.client();
    for principal in (0..reviewers).map(name) {
        let key = PublicKey::of(&keyfile::generate());
        let changes = vec![
            Change::AddKey {
                device: false,
                key,
                principal: principal.clone(),
            },
            Change::Grant {
                principal,
                role: Role::Reviewer,
            },
        ];
        let previous = client.sync().unwrap().authority().tip();
        let amendment = Amendment {
            note: None,
            changes,
            previous,
            reason: String::new(),
        };
        client.submit(Body::Authority(amendment), None).unwrap();
    }
}
