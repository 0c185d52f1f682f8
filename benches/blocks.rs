//! What 1,000 blocks cost those who ask about something else. Each has a statement of its own, so
//! the chain of authority that a client holds is as long as they can make it.

use serde_json::json;

use crate::{
    harness::{Goal, compare, fill::Fleet, medians, sized, state, timed},
    support::{User, archive::body, weather},
};

pub fn run() {
    let ledgers = [0, sized(1000)].map(|blocks| {
        let (user, service) = User::with_ledger();
        let fleet = Fleet::approve(user.client(), sized(10_000));
        user.write("tools.json", weather("One."));
        user.run(&["approve", "weather", "--yes", "--snapshot", "tools.json"])
            .exits(0);
        for number in 0..blocks {
            let previous = fleet.client.sync().unwrap().authority().tip();
            let specs = [format!("npm:malware-{number}@>=1.2.0")];
            let block = json!({ "block": { "previous": previous, "specs": specs } });
            fleet.client.submit(body(block), None).unwrap();
        }
        (user, fleet, service)
    });
    let [(plain_user, plain, _), (user, blocked, _)] = &ledgers;
    for (work, fleet) in [("no block", plain), ("1,000 blocks", blocked)] {
        let (lookups, health) = fleet.lookups();
        let work = format!("Lookups, {work}");
        compare(&work, lookups, ("`/healthz`", health), Goal::AtLeast(0.67));
    }
    let beside_none = |work, [none, many]: [_; 2]| {
        compare(work, many, ("with none", none), Goal::AtMost(1.5));
    };
    beside_none(
        "Client crate: a verdict, 1,000 blocks",
        medians(
            sized(2000),
            [&mut || plain.check(1), &mut || blocked.check(1)],
        ),
    );
    let check = |user: &User| {
        user.run(&["check", "weather", "--snapshot", "tools.json"])
            .exits(0);
    };
    beside_none(
        "`check`, 1,000 blocks",
        medians(sized(100), [&mut || check(plain_user), &mut || check(user)]),
    );
    state(
        "One more `block`, with its preview",
        timed(|| _ = user.agree(&["block", "npm:another"]).exits(0)),
    );
}
