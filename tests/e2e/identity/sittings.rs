//! Several requests in one run.

use std::fs;

use super::{ask, on, pending};
use crate::support::User;

fn three_requests(admin: &User) -> (User, [String; 3]) {
    let ann = admin.invite("ann");
    let ids = ["a", "b", "c"].map(|name| ask(&ann, name, &format!("{name}.lab"), ""));
    (ann, ids)
}

#[test]
fn one_that_fails_does_not_stop_the_others_and_expect_covers_only_its_own() {
    let (admin, _service) = User::with_ledger();
    let (ann, [a, b, c]) = three_requests(&admin);
    let second = pending(&admin)[1]["digest"].as_str().unwrap().to_owned();
    let run = admin.run(&[
        "approve",
        "--request",
        &a,
        "--request",
        &b,
        "--expect",
        &second,
    ]);
    run.exits(3).says(&format!("Not done: {a}"));
    on(&ann, &["check"], "b", "b.lab").exits(0);
    let denied = admin.agree(&["deny", &a, &b, &c, "--json"]).exits(1);
    assert_eq!(denied.json().as_array().unwrap().len(), 2);
    assert!(pending(&admin).is_empty());
    admin
        .run(&["approve", "--pending"])
        .exits(2)
        .says("no terminal");
}

#[test]
#[ignore = "needs OpenSSH and script"]
fn a_sitting_unlocks_the_key_once() {
    let (admin, _service) = User::with_ledger();
    let setup = r#"ssh-keygen -q -t ed25519 -N phrase -f id &&
        printf '#!/bin/sh\necho >> unlocks\necho phrase\n' > ask && chmod +x ask"#;
    admin.shell(setup).exits(0);
    let with_key = |line: &str| {
        admin.write("unlocks", "");
        let run = admin.shell(&format!(
            "export SSH_ASKPASS=./ask SSH_ASKPASS_REQUIRE=force; {line}"
        ));
        (
            run.exits(0),
            fs::read(admin.project().join("unlocks")).unwrap().len(),
        )
    };
    let (ann, [a, b, c]) = three_requests(&admin);
    let [d, e, _, _, _] =
        ["d", "e", "f", "g", "h"].map(|name| ask(&ann, name, &format!("{name}.lab"), ""));
    with_key("consent key use id --yes");
    assert_eq!(
        with_key(&format!(
            "consent approve --yes --request {a} --request {b} --request {c}"
        ))
        .1,
        1
    );
    assert_eq!(with_key(&format!("consent deny --yes {d} {e}")).1, 1);

    // Approve the first, deny the second with a reason, and leave the third. A terminal is asked
    // for the passphrase, and a second unlock would take one of the later answers for it.
    let answers = "printf '%s\\n' y phrase n y risky n n";
    with_key(&format!(
        "{answers} | script -qec 'consent approve --pending' /dev/null"
    ));
    let status = ann.run(&["status"]);
    status
        .says("f: approved")
        .says("g: denied")
        .says("risky")
        .says("h: requested");
}
