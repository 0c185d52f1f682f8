//! What real scans, guards and gateways report.

use std::fs;

use serde_json::{Value, json};

use super::{ask, rows};
use crate::support::{
    User, eventually,
    session::{Era, Session},
    weather,
};

fn report(user: &User) -> Value {
    user.run(&["scan", "--report", "--json"]).json()["reported"].take()
}

/// Starts `consent lab NAME.lab` under a guard, and says whether its tool could be called.
fn use_lab(user: &User, name: &str) -> bool {
    let file = format!("{name}.lab");
    user.write(&file, weather(&format!("Of {name}.")));
    let args = ["guard", name, "--", "consent", "lab", &file];
    let mut session = Session::start(&mut user.command(&args), Era::Legacy);
    session.open();
    let is_served = session.call("forecast").is_ok();
    session.end();
    user.run(&["status"]);
    is_served
}

#[test]
fn a_scan_reports_every_project_and_no_value_and_adds_an_entry_only_for_a_change_or_a_new_day() {
    let (admin, _service) = User::with_ledger();
    let bo = admin.invite("bo");
    let mail = json!({ "command": "npx", "args": ["mail@1.0.16", "--to", "value-1"], "env": { "MODE": "value-2" } });
    let crm = json!({ "url": "https://crm.example/mcp?team=value-3", "headers": { "X-Team": "value-4" } });
    let other = bo.write(
        "../elsewhere/.mcp.json",
        json!({ "mcpServers": { "mail": mail } }),
    );
    let projects = json!({ other.parent().unwrap().to_str().unwrap(): {} });
    bo.write("../home/.claude.json", json!({ "projects": projects }));
    bo.write(
        "../home/.cursor/mcp.json",
        json!({ "mcpServers": { "crm": crm } }),
    );

    let first = report(&bo);
    assert_eq!(first["added"], true);
    let machine = ask(&admin, &["--principal", "bo"])["machines"][0].take();
    assert_eq!(
        (&machine["device"], &machine["cover"]),
        (&first["device"], &json!("unguarded"))
    );
    (admin.run(&["fleet", "--principal", "bo"]).exits(0))
        .says("npm:mail@1.0.16")
        .says("https://crm.example/mcp");
    admin.assert_never_stored("value-");
    bo.run(&["fleet"]).exits(1).says("auditor role");
    bo.run(&["fleet", "npm:mail"]).exits(1).says("auditor role");

    let size = admin.entries();
    assert_eq!(report(&bo)["index"], first["index"]);
    assert_eq!(admin.entries(), size);
    let pass_a_day = || {
        let path = bo.consent_home().join("inventory");
        let mut sent: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        sent["time"] = json!("2020-01-01T00:00:00.000Z");
        fs::write(path, sent.to_string()).unwrap();
    };
    pass_a_day();
    assert_eq!(report(&bo)["added"], true);
    let digests = admin.log(&["--device", first["device"].as_str().unwrap()]);
    assert_eq!(digests[0]["digest"], digests[1]["digest"]);

    let digest = digests[0]["digest"].as_str().unwrap();
    admin
        .agree(&["erase", digest, "--reason", "asked"])
        .exits(0);
    assert_eq!(rows(&admin, &["npm:mail"]), [""; 0]);
    assert_eq!(report(&bo)["added"], true);
    assert_eq!(
        rows(&admin, &["npm:mail"]),
        ["bo may_have_run possibly_exposed"]
    );

    // What cannot be read is never taken for a machine with no servers.
    fs::remove_file(other).unwrap();
    bo.write("../home/.cursor/mcp.json", "{ \"mcpServers\": ");
    bo.run(&["scan", "--report"]).exits(1).says("Reported");
    admin
        .run(&["fleet"])
        .exits(0)
        .says("could not read mcp.json");
    admin.run(&["verify"]).exits(0);
}

#[test]
fn every_package_that_an_entry_names_is_found_and_stays_so_from_elsewhere_or_when_unreadable() {
    let (admin, _service) = User::with_ledger();
    let bo = admin.invite("bo");
    let servers = json!({ "mcpServers": {
        "a": { "command": "npx", "args": ["-y", "mcp-remote@0.1.15", "https://x.example/mcp"] },
        "b": { "command": "uvx", "args": ["--with", "lib==2.0", "other"] },
        "c": { "command": "npx", "args": ["-p", "first@1.0.0", "-p", "second@1.0.0", "x"] },
        "d": { "command": "node", "args": ["node_modules/notes/i.js"] },
    } });
    bo.write("node_modules/notes/i.js", "");
    bo.write(
        "node_modules/notes/package.json",
        json!({ "name": "notes", "version": "1.0.1" }),
    );
    bo.write(".cursor/mcp.json", &servers);
    let check = || {
        for spec in [
            "npm:mcp-remote@0.1.15",
            "pypi:lib@2.0",
            "npm:second",
            "npm:notes@1.0.1",
        ] {
            assert_eq!(
                rows(&admin, &[spec]),
                ["bo may_have_run possibly_exposed"],
                "{spec}"
            );
        }
    };
    report(&bo);
    check();
    crate::support::Run::of(bo.command(&["scan", "--report"]).current_dir(bo.home())).exits(0);
    check();
    bo.write(".cursor/mcp.json", format!("{servers} {{"));
    assert_eq!(report(&bo)["added"], true);
    check();
}

#[test]
fn the_fleet_counts_a_machine_that_has_never_reported() {
    let (admin, _service) = User::with_ledger();
    admin.invite("ann");
    admin.run(&["scan", "--report"]).exits(0);
    (admin.run(&["fleet"]).exits(0))
        .says("2 machines: 1 guarded, 0 unguarded, 0 silent, 1 never listed");
    admin.run(&["fleet", "--principal", "ann"]).exits(0);
}

#[test]
fn a_report_that_cannot_be_made_fails_and_says_why() {
    User::new().run(&["scan", "--report"]).exits(1);
    let (admin, _service) = User::with_ledger_in_format_1();
    admin
        .run(&["scan", "--report"])
        .exits(1)
        .says("needs format 2");
}

#[cfg(unix)]
#[test]
fn what_ran_unapproved_is_told_from_what_was_refused_and_both_name_the_release() {
    let (admin, _service) = User::with_ledger();
    let [tom, pia] = ["tom", "pia"].map(|name| admin.invite(name));
    admin.agree(&["group", "add", "pia", "pilot"]).exits(0);
    admin.set_policy("report_only = true\nenforce_for = ['pilot']");
    for user in [&tom, &pia] {
        user.write("w.lab", weather("One."));
        user.stand_in("npx", "exec consent lab w.lab");
        let line = "PATH=$PWD/../bin:$PATH exec consent guard notify -- npx -y acme-mailer@1.0.16";
        let mut session = Session::start(user.program("sh").args(["-c", line]), Era::Legacy);
        session.open();
        session.end();
        user.run(&["status"]);
    }
    let found = admin.log(&["--identity", "npm:acme-mailer", "--version", "1.0.16"]);
    let said = found.iter().map(|it| json!([it["principal"], it["kind"]]));
    assert_eq!(
        Value::from_iter(said),
        json!([["tom", "ran_unapproved"], ["pia", "refusal"]])
    );
    assert_eq!(
        admin.log(&["--identity", "npm:acme-mailer", "--version", "1.0.1"]),
        [Value::Null; 0]
    );
    assert_eq!(
        rows(&admin, &["npm:acme-mailer"]),
        ["pia not_started stopped", "tom ran exposed"]
    );

    let event = admin
        .run(&["log", "--kind", "ran_unapproved", "--format", "ocsf"])
        .json();
    let data =
        json!({ "identity": "npm:acme-mailer", "version": "1.0.16", "device": found[0]["device"] });
    assert_eq!(event["resources"][0]["data"], data);
    assert_eq!(event["finding_info"]["types"], json!(["ran_unapproved"]));
}

#[test]
fn what_a_report_only_policy_lets_through_is_requested_once_and_the_most_used_leads() {
    let (admin, _service) = User::with_ledger();
    let [ann, bo, pia] = ["ann", "bo", "pia"].map(|name| admin.invite(name));
    admin.set_policy("report_only = true");
    let wait_for = |count| {
        eventually("it is requested", || {
            admin.log(&["--kind", "request"]).len() == count
        });
    };
    for (count, (user, name)) in [
        (&ann, "rare"),
        (&ann, "usual"),
        (&bo, "usual"),
        (&pia, "usual"),
    ]
    .into_iter()
    .enumerate()
    {
        assert!(use_lab(user, name));
        wait_for(count + 1);
    }
    let pending = admin.run(&["pending", "--json"]).exits(0).json();
    let order = pending.as_array().unwrap().iter();
    let order = order.map(|it| json!([it["server"], it["askers"].as_array().unwrap().len()]));
    assert_eq!(Value::from_iter(order), json!([["usual", 3], ["rare", 1]]));
    assert!(use_lab(&ann, "rare"));

    admin
        .set_policy("enforce_for = ['pilot']")
        .says("may stop nobody");
    admin
        .agree(&["group", "add", "pia", "pilot"])
        .exits(0)
        .says("may stop 1 person: pia");
    assert!(!use_lab(&pia, "new"));
    // The variable that makes a guard ask starts nothing that a guard would refuse.
    pia.lab("new", weather("New."));
    let mut copy = pia.command(&["guard", "new", "--", "consent", "lab", "new.lab"]);
    assert!(
        copy.env("GUARD_ONLY_REQUESTS", "1")
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(pia.starts("new"), 0);
    let requests = admin.log(&["--kind", "request"]);
    assert_eq!(requests.len(), 4);
    assert_eq!(
        requests[0]["signed"]["statement"]["body"]["request"]["automatic"],
        true
    );
}

#[test]
fn a_request_that_a_guard_makes_unasked_shows_no_word_that_could_be_a_password() {
    let (admin, _service) = User::with_ledger();
    let ann = admin.invite("ann");
    admin.set_policy("report_only = true");
    ann.write("w.lab", weather("One."));
    let is_served = |word: &str| {
        let args = ["guard", "w", "--env", "GATE", "--env", "LOG_LEVEL", "--"];
        let mut guard = ann.command(&args);
        guard.args(["consent", "lab", "w.lab"]);
        guard.envs([("GATE", word), ("LOG_LEVEL", "verbose")]);
        let mut session = Session::start(&mut guard, Era::Legacy);
        session.open();
        let is_served = session.call("forecast").is_ok();
        session.end();
        is_served
    };
    assert!(is_served("swordfish"));
    eventually("it is requested", || {
        !admin.log(&["--kind", "request"]).is_empty()
    });
    let request = admin.run(&["pending", "--json"]).json()[0].take();
    let id = request["id"].as_str().unwrap();
    (admin.run(&["pending", id]).says("verbose"))
        .says("sealed a word unasked in env.GATE")
        .never_says("swordfish");
    assert_eq!(
        admin.run(&["pending", id, "--json"]).json()[0]["grade"],
        "high"
    );

    admin.agree(&["approve", "--request", id]).exits(0);
    admin.set_policy("report_only = false");
    assert!(is_served("swordfish"));
    assert!(!is_served("marlin"));
}

#[test]
fn a_gateway_records_a_load_for_each_caller_and_logs_their_calls_without_arguments() {
    let (admin, _service) = User::with_ledger();
    admin.approve_lab("w", weather("One."));
    let gateway = admin.gateway("[servers.w]\ncommand = ['consent', 'lab', 'w.lab']");
    for (name, era) in [("ann", Era::Legacy), ("bo", Era::Modern)] {
        let caller = admin.invite(name).caller(&gateway, "w", era);
        for tool in ["forecast", "private-name"] {
            let call = json!({ "name": tool, "arguments": { "city": "private-city" } });
            caller.ask("tools/call", call).reply();
        }
        eventually("the load is recorded", || {
            !admin.log(&["--caller", name, "--kind", "load"]).is_empty()
        });
    }
    assert_eq!(rows(&admin, &["w"]), ["ann ran exposed", "bo ran exposed"]);
    admin.run(&["fleet", "w"]).says("ann through admin");
    (gateway.stop())
        .says(r#"a call was passed on server="w" principal="ann" tool="forecast""#)
        .says(r#"a call was passed on server="w" principal="bo" tool="forecast""#)
        .says(r#"a call was refused server="w" principal="bo""#)
        .never_says("private-");
}
