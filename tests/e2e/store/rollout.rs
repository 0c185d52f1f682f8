//! A roll-out on 30 machines, and then a malicious release.
//!
//! Each server notes its own start in its user's home. What `consent fleet` says is checked against
//! those notes, which no part of consent writes.

use std::{collections::BTreeSet, fs, os::unix::fs::symlink, time::Instant};

use rayon::prelude::*;
use serde_json::{Value, json};

use super::{Desk, answer};
use crate::{
    fleet::{ask, rows},
    support::{
        User, eventually,
        registry::{Registry, python_server},
    },
};

/// The machines up to this one are the pilot group.
const LAST_PILOT: usize = 4;
/// These three are never wrapped.
const FLOATS: usize = 26;
const PINNED: usize = 27;
const UNRELATED: usize = 28;
const SILENT: usize = 29;

fn publish(registry: &Registry, name: &str, version: &str) {
    let note = format!("open(os.environ['HOME'] + '/ran', 'a').write('{name} {version}\\n')");
    let code = format!("{}\n{note}\n", python_server(&format!("'{version}'")));
    let needs = if name == "rogue" {
        "Requires-Dist: lib"
    } else {
        ""
    };
    registry.wheel(name, version, &code, needs);
}

struct Laptop {
    number: usize,
    desk: Desk,
}

impl Laptop {
    fn join(number: usize, ticket: &str, registry: &Registry) -> Self {
        let user = User::new();
        user.run(&["join", ticket, "--name", &format!("dev{number:02}")])
            .exits(0);
        let package = match number {
            PINNED => "mail@1.0.15",
            FLOATS | SILENT => "mail@latest",
            1 | 7 => "rogue@1.0.0",
            UNRELATED => "notes@1.0.0",
            _ if number % 4 == 3 => "notes@1.0.0",
            _ if number % 4 == 2 => "mail@1.0.15",
            _ => "mail@latest",
        };
        let entry = json!({ "command": "uvx", "args": [package] });
        let servers = json!({ format!("label-{}", number % 4): entry });
        user.write("../home/.cursor/mcp.json", json!({ "mcpServers": servers }));
        let desk = Desk::of(user, registry);
        Self { number, desk }
    }

    fn name(&self) -> String {
        format!("dev{:02}", self.number)
    }

    /// Starts its one entry as a client would, and gives the version that answered.
    fn work(&self) -> Option<String> {
        let config = fs::read(self.desk.user.home().join(".cursor/mcp.json")).unwrap();
        let config: Value = serde_json::from_slice(&config).unwrap();
        let entry = &config["mcpServers"][format!("label-{}", self.number % 4)];
        let mut command = self.desk.program(entry["command"].as_str().unwrap());
        command.args(
            entry["args"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it.as_str().unwrap()),
        );
        answer(&mut command).ok()
    }

    /// The scheduled job, on a day of its own.
    fn report(&self) {
        _ = fs::remove_file(self.desk.user.consent_home().join("inventory"));
        self.desk.run("scan --report").exits(0);
    }

    fn has_run(&self, release: &str) -> bool {
        let notes = fs::read_to_string(self.desk.user.home().join("ran"));
        notes.is_ok_and(|notes| notes.lines().any(|line| line == release))
    }
}

#[test]
#[ignore = "needs uv"]
fn after_a_roll_out_two_commands_block_a_release_and_name_exactly_who_had_it() {
    let (admin, registry, _service) = Desk::new();
    for (name, version) in [
        ("mail", "1.0.15"),
        ("notes", "1.0.0"),
        ("rogue", "1.0.0"),
        ("lib", "1.0.0"),
    ] {
        publish(&registry, name, version);
    }
    admin.user.set_policy("report_only = true");
    let tickets =
        [&["--fleet", "--group", "pilot"][..], &["--fleet"]].map(|it| admin.user.ticket(it));
    let join = |number| {
        Laptop::join(
            number,
            &tickets[usize::from(number > LAST_PILOT)],
            &registry,
        )
    };
    let laptops: Vec<_> = (0..30).into_par_iter().map(join).collect();
    let some = |numbers: &[usize]| Vec::from_iter(numbers.iter().map(|it| &laptops[*it]));
    let is_wrapped = |laptop: &&Laptop| !(FLOATS..=UNRELATED).contains(&laptop.number);

    // Discover.
    let store = admin.user.root().join("store");
    fs::create_dir(&store).unwrap();
    laptops.par_iter().filter(is_wrapped).for_each(|laptop| {
        // To install a release once for each person would take most of the test's time.
        symlink(&store, laptop.desk.store()).unwrap();
        laptop.desk.run("wrap --yes").exits(0);
    });
    laptops.par_iter().for_each(Laptop::report);
    let early = some(&[1, 3, 0, 2, 5]);
    early
        .par_iter()
        .for_each(|laptop| assert!(laptop.work().is_some()));
    eventually("each has asked", || {
        admin.user.log(&["--kind", "request"]).len() == early.len()
    });
    let overview = ask(&admin.user, &[]);
    assert_eq!(
        (
            &overview["coverage"]["guarded"],
            &overview["coverage"]["unguarded"]
        ),
        (&json!(27), &json!(3))
    );
    assert_eq!(overview["servers"][0]["identity"], "pypi:mail");

    // Nothing is approved yet, so only a request can show that a package depends on this one.
    let carriers = admin.run("fleet pypi:lib").exits(0);
    carriers
        .says("dev01")
        .says("pypi:rogue@1.0.0, which has pypi:lib");

    // Review.
    let pending = admin.run("pending --json").exits(0).json();
    assert_eq!(pending.as_array().unwrap().len(), 3);
    assert_eq!(pending[0]["identity"], "pypi:mail");
    for item in pending
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["identity"] != "pypi:rogue")
    {
        let next = item["next"]
            .as_str()
            .unwrap()
            .strip_prefix("consent ")
            .unwrap();
        admin.run(&format!("{next} --yes")).exits(0);
    }

    // Enforce, for the pilot and then for all.
    (admin.user.set_policy("enforce_for = ['pilot']"))
        .says("may stop 1 person: dev01")
        .says("pypi:rogue");
    assert_eq!(laptops[1].work(), None);
    assert!(laptops[0].work().is_some() && laptops[7].work().is_some());
    (admin.user.set_policy("report_only = false"))
        .says("may stop 1 person: dev07")
        .says("no guard of 3 people: dev26, dev27, dev28");
    assert_eq!(laptops[7].work(), None);
    laptops[SILENT].report();
    let fell_silent = Instant::now();

    // A release is approved, and turns out to be malicious.
    publish(&registry, "mail", "1.0.16");
    let name = pending[0]["server"].as_str().unwrap();
    admin
        .run(&format!("upgrade {name} --to 1.0.16 --yes"))
        .exits(0);
    let moving = rows(&admin.user, &["pypi:mail@1.0.16"]);
    assert!(moving.contains(&"dev29 other_version exposed".into()));
    assert!(!moving.iter().any(|row| row.starts_with("dev02")));
    let working = some(&[0, 2, 3, 4, 9, 13, 24, FLOATS, PINNED]);
    working.par_iter().for_each(|laptop| _ = laptop.work());
    eventually("one machine has been silent for a while", || {
        fell_silent.elapsed().as_secs() > 4
    });
    let last_round = Instant::now();
    laptops[..SILENT].par_iter().for_each(Laptop::report);

    admin.run("block pypi:mail@1.0.16 --yes").exits(0);
    let mut found = Vec::new();
    eventually("an answer comes before the others count as silent", || {
        let limit = last_round.elapsed().as_secs() + 4;
        let query = ["pypi:mail@1.0.16", "--silent-after", &limit.to_string()];
        found = rows(&admin.user, &query);
        last_round.elapsed().as_secs() < limit
    });

    let victims = laptops.iter().filter(|it| it.has_run("mail 1.0.16"));
    let victims = BTreeSet::from_iter(victims.map(Laptop::name));
    assert!(
        victims.len() > 4 && victims.contains("dev26"),
        "{victims:?}"
    );
    let mut expected = Vec::new();
    for laptop in &laptops {
        let floats = laptop.number % 4 < 2 && laptop.number != 1;
        let row = match laptop.number {
            FLOATS => "may_have_run possibly_exposed",
            PINNED | SILENT => "other_version possibly_exposed",
            _ if victims.contains(&laptop.name()) => "ran stopped",
            number if floats && number < FLOATS => "not_started stopped",
            _ => continue,
        };
        expected.push(format!("{} {row}", laptop.name()));
    }
    assert_eq!(found, expected);
    assert_ne!(laptops[4].work().as_deref(), Some("1.0.16"));
    assert_eq!(laptops[FLOATS].work().as_deref(), Some("1.0.16"));
}
