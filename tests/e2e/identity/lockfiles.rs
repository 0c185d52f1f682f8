//! What a lockfile holds of the chain of authority.

use std::fs;

use base64::{Engine as _, engine::general_purpose::STANDARD};
use serde_json::Value;

use super::{approve, on};
use crate::support::User;

/// The format of the user's lockfile, and all its proofs as text.
fn decoded(user: &User) -> (Value, String) {
    let text = fs::read(user.project().join("consent.lock")).unwrap();
    let lock: Value = serde_json::from_slice(&text).unwrap();
    let proofs = lock["proofs"]
        .as_object()
        .unwrap()
        .values()
        .chain([&lock["authority"]]);
    let bytes = proofs
        .filter_map(Value::as_str)
        .flat_map(|it| STANDARD.decode(it).unwrap());
    (
        lock["format"].clone(),
        String::from_utf8(bytes.collect()).unwrap(),
    )
}

#[test]
fn a_lockfile_has_the_chain_once_and_no_reason_for_a_removal() {
    let (admin, _service) = User::with_ledger();
    let (dev, _sue) = (admin.invite("dev"), admin.invite("sue"));
    admin
        .agree(&["group", "add", "sue", "night-shift"])
        .exits(0);
    admin
        .agree(&["remove", "sue", "--reason", "dismissed"])
        .exits(0);
    for name in ["a", "b", "c"] {
        let file = format!("{name}.lab");
        approve(&admin, name, &file, &[]).exits(0);
        on(&dev, &["lock"], name, &file)
            .exits(0)
            .never_says("warning");
    }
    let (format, proofs) = decoded(&dev);
    assert_eq!(format, "consent-lock/2");
    assert_eq!(proofs.matches("night-shift").count(), 1);
    assert!(!proofs.contains("dismissed"));
    on(&dev, &["check", "--lock", "consent.lock"], "b", "b.lab").exits(0);
}

#[test]
fn a_ledger_in_format_1_gets_the_first_layout_which_verifies_after_the_move() {
    let (admin, _service) = User::with_ledger_in_format_1();
    admin.invite("sue");
    admin
        .agree(&["remove", "sue", "--reason", "dismissed"])
        .exits(0);
    approve(&admin, "a", "a.lab", &[]).exits(0);
    let lock = || {
        on(&admin, &["lock"], "a", "a.lab")
            .exits(0)
            .says("holds the reasons")
    };
    let check = || on(&admin, &["check", "--lock", "consent.lock"], "a", "a.lab").exits(0);
    lock();
    assert_eq!(decoded(&admin).0, "consent-lock/1");
    admin.set_policy("format = 2");
    check();
    lock();
    assert_eq!(decoded(&admin).0, "consent-lock/2");
    check();
}
