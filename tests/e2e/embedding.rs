//! The client crate, in another program.

use std::{path::Path, thread};

use consent_ledger::{Observation, Reason, Seen};

use crate::{
    statements::load,
    support::{BINARY, Run, User, tool, weather},
};

fn approve(user: &User) {
    user.write("tools.json", weather("Honest."));
    user.run(&["approve", "--yes", "weather", "--snapshot", "tools.json"])
        .exits(0);
}

#[test]
fn an_async_caller_gets_the_same_verdicts() {
    let (user, _service) = User::with_ledger();
    approve(&user);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let reason = |description: &'static str| {
        let client = user.client();
        let check = runtime.spawn(async move {
            let seen = [Observation::of_tools([tool("forecast", description)]).unwrap()];
            client
                .check_async(&"weather".parse().unwrap(), &Seen::snapshot(&seen))
                .await
        });
        runtime
            .block_on(check)
            .unwrap()
            .unwrap()
            .approved()
            .err()
            .map(|refused| refused.reason)
    };
    assert_eq!(
        [reason("Honest."), reason("Changed.")],
        [None, Some(Reason::Changed)]
    );
    user.run(&["revoke", "weather", "--yes"]).exits(0);
    assert_eq!(reason("Honest."), Some(Reason::Revoked));
}

#[test]
fn a_watch_sees_a_revocation() {
    let (user, _service) = User::with_ledger();
    approve(&user);
    let client = user.client();
    let standing = client.lookup(&"weather".parse().unwrap()).unwrap();
    let watch = thread::spawn(move || client.watch(&standing).unwrap());
    user.client().submit(load(0), None).unwrap();
    user.run(&["revoke", "weather", "--yes"]).exits(0);
    assert!(watch.join().unwrap().approvals().is_empty());
}

#[test]
fn clients_that_share_a_home_under_writes_never_see_a_fork() {
    let (user, _service) = User::with_ledger();
    approve(&user);
    let work = || {
        let client = user.client();
        for number in 0..10 {
            client.submit(load(number), None).unwrap();
            assert_eq!(
                client
                    .lookup(&"weather".parse().unwrap())
                    .unwrap()
                    .approvals()
                    .len(),
                1
            );
        }
    };
    thread::scope(|threads| (0..6).for_each(|_| _ = threads.spawn(work)));
    assert_eq!(user.client().trust().unwrap().since().size, 62);
}

#[test]
#[ignore = "needs the example, which `cargo test` builds"]
fn the_example_runs() {
    let (user, _service) = User::with_ledger();
    approve(&user);
    let example = Path::new(BINARY).with_file_name("examples/load_time");
    let run = || Run::of(user.program(&example).args(["weather", "tools.json"]));
    run().exits(0).says("weather is approved as sha256:");
    user.write("tools.json", weather("Changed."));
    run().exits(1).says("changed");
}
