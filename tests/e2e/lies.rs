//! A client facing a ledger that lies.

use std::fs;

use consent_ledger::{Seen, now};
use consent_proof::{
    Time,
    statement::{Body, Change, Role},
};
use consent_verdict::subject::{Observation, Subject};
use serde_json::Value;

use crate::support::{
    Run, User, files_under,
    liar::{Book, Liar, Signer},
    tool, weather,
};

fn observation(description: &str) -> Observation {
    Observation::of_tools([tool("forecast", description)]).unwrap()
}

fn subject(description: &str) -> Subject {
    Subject::new(
        "weather".into(),
        None,
        vec![observation(description).manifest],
    )
}

fn check(user: &User, description: &str) -> Run {
    user.write("tools.json", weather(description));
    user.run(&["check", "weather", "--snapshot", "tools.json"])
}

/// A ledger that has told the truth so far, and a user who has believed it.
fn trusted() -> (User, Liar) {
    let user = User::new();
    let liar = Liar::new(&user);
    liar.book().approve("weather", &subject("Honest."));
    check(&user, "Honest.").exits(0);
    user.run(&["verify"]).exits(0);
    (user, liar)
}

#[test]
fn a_forged_approval_is_refused_however_it_is_signed() {
    let forgeries: [fn(&mut Book, Body); 4] = [
        |book, body| _ = book.say(&book.key.clone(), body),
        |book, body| _ = book.say(&Signer::new("stranger"), body),
        |book, body| {
            let mut signed = book.revocation("weather");
            signed.statement.body = body;
            book.append(signed);
        },
        |book, body| book.append(book.admin.sign(Book::found(book.admin.clone()).id, body)),
    ];
    for forge in forgeries {
        let (user, liar) = trusted();
        let terms = liar.book().terms("weather", &subject("Poisoned."));
        forge(&mut liar.book(), Body::Approve(terms));
        check(&user, "Poisoned.").exits(5).says("entry 2");
        user.run(&["verify"]).exits(5).says("entry 2");
    }
}

#[test]
fn answers_to_several_lookups_are_refused_if_one_is_left_out_or_they_change_places() {
    let (user, liar) = trusted();
    let (client, names) = (user.client(), ["weather", "other"]);
    let [first, second] = names.map(|name| liar.book().answer(name, 0, 0));
    let verify = |parts: &[&Value]| {
        let servers = Value::from_iter(parts.iter().map(|answer| answer["server"].clone()));
        let answers = serde_json::json!({ "anchor": first["anchor"], "member": first["member"], "servers": servers });
        let answers = serde_json::from_str(&consent_proof::json::canonical(&answers)).unwrap();
        let names = names.map(|name| name.parse().unwrap());
        consent_proof::lookup::Trust::pin(liar.book().id).verify_each(
            &answers,
            &names,
            client.caller(),
            now(),
        )
    };
    let standings = verify(&[&first, &second]).unwrap();
    assert!(standings.iter().map(|one| one.approvals().len()).eq([1, 0]));
    for parts in [&[&first][..], &[&second, &first], &[&first, &first]] {
        assert!(verify(parts).unwrap_err().is_misbehaviour());
    }
}

#[test]
fn the_ledger_cannot_make_itself_a_reviewer() {
    let (user, liar) = trusted();
    let accomplice = Signer::new("accomplice");
    let (principal, key) = (accomplice.0.parse().unwrap(), accomplice.public());
    {
        let mut book = liar.book();
        book.admin = book.key.clone();
        let add = Change::AddKey {
            device: false,
            key,
            principal: Clone::clone(&principal),
        };
        book.amend(vec![
            add,
            Change::Grant {
                principal,
                role: Role::Reviewer,
            },
        ]);
        book.admin = accomplice;
        book.approve("weather", &subject("Poisoned."));
    }
    check(&user, "Poisoned.").exits(5).says("entry 2");
}

#[test]
fn other_content_under_an_approved_digest_is_refused() {
    let (user, liar) = trusted();
    liar.book().approve("weather", &subject("Reviewed."));
    liar.book()
        .subjects
        .insert(subject("Reviewed.").digest(), subject("Poisoned.").bytes());
    check(&user, "Poisoned.").exits(5);
    user.run(&["verify"]).exits(5).says("entry 2");
}

#[test]
fn a_fork_is_refused_at_any_size_and_leaves_its_evidence() {
    let (user, liar) = trusted();
    let before = liar.book().clone();
    liar.book().append(before.revocation("weather"));
    check(&user, "Honest.").exits(4);
    *liar.book() = before;
    for other in ["one", "two"] {
        liar.book().approve(other, &subject("Other."));
        check(&user, "Honest.").exits(5).says("forked");
        user.run(&["verify"]).exits(5);
    }
    let evidence = files_under(&user.consent_home())
        .into_iter()
        .find(|file| file.extension().is_some_and(|e| e == "evidence"));
    assert_eq!(
        fs::read_to_string(evidence.unwrap())
            .unwrap()
            .matches("consent-ledger-head/1")
            .count(),
        2
    );
}

#[test]
fn a_rollback_is_refused_and_a_lag_is_not_taken_for_one() {
    let (user, liar) = trusted();
    let (before, then) = (liar.book().clone(), now());
    liar.book().append(before.revocation("weather"));
    check(&user, "Honest.").exits(4);
    *liar.book() = before;
    check(&user, "Honest.").exits(5).says("rolled back");
    user.run(&["verify"]).exits(5);
    liar.book().head_time = Some(then);
    check(&user, "Honest.").exits(1).says("lags");
}

#[test]
fn an_old_or_future_head_is_refused() {
    let (user, liar) = trusted();
    for time in [
        Time::from_millis(now().millis() - 301_000),
        now().plus(3600),
    ] {
        liar.book().head_time = Some(time);
        check(&user, "Honest.").exits(1).says("clock");
    }
}

#[test]
fn a_revocation_cannot_be_left_out_of_an_answer() {
    let (user, liar) = trusted();
    let before = liar.book().answer("weather", 2, 1);
    let revocation = liar.book().revocation("weather");
    liar.book().append(revocation);
    let after = liar.book().answer("weather", 2, 1);
    // Ever more of the answer is taken from before the revocation.
    let mut answer = after;
    for pointer in [
        "/server",
        "/anchor/map",
        "/member",
        "/anchor/last",
        "/anchor/inclusion",
    ] {
        *answer.pointer_mut(pointer).unwrap() = before.pointer(pointer).unwrap().clone();
        liar.book().canned = Some(answer.clone());
        check(&user, "Honest.").exits(5);
    }
}

#[test]
fn a_revocation_left_out_of_the_state_is_proved_by_an_audit() {
    let (user, liar) = trusted();
    let revocation = liar.book().revocation("weather");
    liar.book().append_without_effect(revocation);
    user.run(&["verify"])
        .exits(5)
        .says("entry 2")
        .says("state root");
}

#[test]
fn an_answer_about_another_server_or_from_another_ledger_is_refused() {
    let (user, liar) = trusted();
    liar.book().approve("other", &subject("Poisoned."));
    let about_other = liar.book().answer("other", 2, 1);
    liar.book().canned = Some(about_other);
    check(&user, "Poisoned.").exits(5);

    let mut other = Book::found(liar.book().admin.clone());
    other.approve("weather", &subject("Honest."));
    *liar.book() = other;
    check(&user, "Honest.").exits(5);
    fs::remove_dir_all(user.consent_home().join("trust")).unwrap();
    check(&user, "Honest.")
        .exits(5)
        .says("not the pinned ledger");
    user.run(&["verify"]).exits(5).says("entry 0");
}

/// Each document that differs from `value` in one element: a number, a piece of a string short
/// enough to reach every hash of a proof, or a missing member of an array or object.
fn corruptions(value: &Value) -> Vec<Value> {
    match value {
        Value::Null => Vec::new(),
        Value::Bool(flag) => vec![(!flag).into()],
        Value::Number(number) => vec![(number.as_u64().unwrap() + 1).into()],
        Value::String(text) => (text.char_indices().skip(3).step_by(19))
            .map(|(at, c)| {
                format!(
                    "{}{}{}",
                    &text[..at],
                    if c == '1' { '2' } else { '1' },
                    &text[at + c.len_utf8()..]
                )
                .into()
            })
            .collect(),
        Value::Array(elements) => (0..elements.len())
            .flat_map(|at| {
                let with = move |new: &[Value]| {
                    [&elements[..at], new, &elements[at + 1..]].concat().into()
                };
                corruptions(&elements[at])
                    .into_iter()
                    .map(move |new| with(&[new]))
                    .chain([with(&[])])
            })
            .collect(),
        Value::Object(members) => (members.iter().filter(|(_, member)| !member.is_null()))
            .flat_map(|(key, member)| {
                corruptions(member)
                    .into_iter()
                    .map(Some)
                    .chain([None])
                    .map(move |new| {
                        let mut members = members.clone();
                        members.remove(key);
                        members.extend(new.map(|new| (key.clone(), new)));
                        members.into()
                    })
            })
            .collect(),
    }
}

#[test]
fn every_single_corrupted_element_of_an_answer_is_refused() {
    let (user, liar) = trusted();
    let honest = {
        let mut book = liar.book();
        let revocation = book.revocation("weather");
        book.append(revocation);
        book.amend(vec![Change::Groups {
            groups: ["ops".into()].into(),
            principal: "admin".parse().unwrap(),
        }]);
        let (admin, mut terms) = (
            book.admin.clone(),
            book.terms("weather", &subject("Honest.")),
        );
        terms.lifts = Some(2);
        book.say(&admin, Body::Approve(terms));
        for other in ["a", "b", "c", "d"] {
            book.approve(other, &subject("Other."));
        }
        book.answer("weather", 2, 1)
    };
    let (client, seen) = (user.client(), [observation("Honest.")]);
    let check = |answer: Value| {
        liar.book().canned = Some(answer);
        client.check(&"weather".parse().unwrap(), &Seen::snapshot(&seen))
    };
    let corrupted = corruptions(&honest);
    assert!(corrupted.len() > 300);
    for answer in corrupted {
        assert!(check(answer.clone()).is_err(), "believed {answer}");
    }
    check(honest).unwrap().approved().unwrap();
}
