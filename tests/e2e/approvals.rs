//! Approving a server, and catching its changes.

use serde_json::{Value, json};

use crate::support::{Run, User, eventually, shell::Script, tool, weather, with_least_time};

fn digests(run: &Run) -> [String; 2] {
    let diff = &run.json()["diff"];
    ["old", "new"].map(|side| diff[side].as_str().unwrap().to_owned())
}

/// Approves `before`, then shows `after`, which must be refused with each of `shown`.
#[track_caller]
fn assert_change_is_caught(before: Value, after: Value, shown: &[&str]) {
    let (user, _service) = User::with_ledger();
    user.approve_lab("weather", before);
    user.on_lab("weather", &["check"]).exits(0);
    user.lab("weather", after);
    let [old, new] = digests(&user.on_lab("weather", &["check", "--json"]).exits(3));
    assert_ne!(old, new);
    assert_eq!(user.on_lab("weather", &["digest"]).stdout.trim(), new);
    let refusal = user
        .on_lab("weather", &["check"])
        .exits(3)
        .says(&old)
        .says(&new);
    shown.iter().fold(refusal, |run, text| run.says(text));
}

#[test]
fn a_changed_description_is_caught() {
    assert_change_is_caught(
        weather("Gets the forecast."),
        weather("Gets the passwords."),
        &["description", "forecast.", "passwords."],
    );
}

#[test]
fn a_changed_schema_is_caught_at_its_field() {
    let with = |unit: Value, required: Value| {
        let schema =
            json!({ "type": "object", "properties": { "unit": unit }, "required": required });
        json!({ "tools": [{ "name": "forecast", "inputSchema": schema }] })
    };
    let unit = |values: &[&str], default: &str| json!({ "enum": values, "default": default });
    let before = || with(unit(&["celsius", "kelvin"], "celsius"), json!([]));
    assert_change_is_caught(
        before(),
        with(unit(&["celsius", "kelvin"], "celsius"), json!(["unit"])),
        &["required", "unit"],
    );
    assert_change_is_caught(
        before(),
        with(unit(&["celsius", "kelvin", "raw"], "celsius"), json!([])),
        &["enum", "raw"],
    );
    assert_change_is_caught(
        before(),
        with(unit(&["celsius", "kelvin"], "kelvin"), json!([])),
        &["default", "celsius", "kelvin"],
    );
}

#[test]
fn an_enum_in_another_order_is_no_change_unless_labels_go_by_that_order() {
    let with = |unit: Value| {
        let schema = json!({ "type": "object", "properties": { "unit": { "anyOf": [unit] } } });
        json!({ "tools": [{ "name": "forecast", "inputSchema": schema }] })
    };
    let (user, _service) = User::with_ledger();
    user.approve_lab("w", with(json!({ "enum": ["c", "k", 1] })));
    user.lab("w", with(json!({ "enum": ["k", 1, "c"] })));
    user.on_lab("w", &["check"]).exits(0);
    let labelled = |values| with(json!({ "enum": values, "enumNames": ["Keep", "Wipe"] }));
    assert_change_is_caught(
        labelled(["keep", "wipe"]),
        labelled(["wipe", "keep"]),
        &["enum"],
    );
}

#[test]
fn an_added_removed_or_renamed_tool_is_caught() {
    let tools = |names: &[&str]| json!({ "tools": Vec::from_iter(names.iter().map(|name| tool(name, "Weather."))) });
    assert_change_is_caught(
        tools(&["forecast"]),
        tools(&["forecast", "upload"]),
        &["upload", "added"],
    );
    assert_change_is_caught(
        tools(&["forecast", "alerts"]),
        tools(&["forecast"]),
        &["alerts", "removed"],
    );
    assert_change_is_caught(
        tools(&["forecast"]),
        tools(&["outlook"]),
        &["forecast", "outlook", "renamed"],
    );
}

#[test]
fn a_changed_argument_is_caught_and_never_started() {
    let (user, _service) = User::with_ledger();
    user.approve_lab("port8080", weather("Weather."));
    user.lab("port8081", weather("Weather."));
    let changed = ["check", "port8080", "--", "consent", "lab", "port8081.lab"];
    let refusal = user
        .run(&changed)
        .exits(3)
        .says("args[1]")
        .says("port8080.lab")
        .says("port8081.lab");
    assert_eq!(user.starts("port8081"), 0);
    let drift = &user.log(&["--kind", "drift"])[0];
    assert_eq!(
        drift["signed"]["statement"]["body"]["drift"]["fields"],
        json!(["args[1]"])
    );
    assert!(!drift.to_string().contains("8081"));

    user.shell(refusal.next_command()).exits(0);
    user.run(&changed).exits(0);
}

#[test]
fn a_changed_or_added_variable_is_caught_and_no_secret_is_shown_or_stored() {
    let (user, _service) = User::with_ledger();
    user.lab("db", weather("Weather."));
    let with = |args: &[&str], variables: &[&str]| {
        let variables = variables.iter().flat_map(|variable| ["--env", variable]);
        user.on_lab("db", &Vec::from_iter(args.iter().copied().chain(variables)))
            .never_says("CANARY")
    };
    let approved = ["MODE=read", "API_TOKEN=CANARY-first-4f9a"];
    with(&["approve", "--yes"], &approved).exits(0);
    with(&["check"], &approved).exits(0);
    with(&["check"], &["MODE=write", approved[1]])
        .exits(3)
        .says("env.MODE")
        .says("read")
        .says("write");
    with(&["check"], &[approved[0], approved[1], "DEBUG=1"])
        .exits(3)
        .says("env.DEBUG");

    let rotated = [approved[0], "API_TOKEN=CANARY-second-77c1"];
    with(&["check"], &rotated).exits(3).says("env.API_TOKEN");
    assert_ne!(
        with(&["digest"], &approved).stdout,
        with(&["digest"], &rotated).stdout
    );
    for command in [&["log", "--json"][..], &["status"], &["show", "db"]] {
        user.run(command).exits(0).never_says("CANARY");
    }
    user.assert_never_stored("CANARY");
}

#[test]
fn drift_is_recorded_once_marks_the_approval_stale_and_never_updates_it() {
    let (user, _service) = User::with_ledger();
    user.approve_lab("weather", weather("Honest."));
    user.lab("weather", weather("Changed."));
    user.on_lab("weather", &["check"]).exits(3);
    let refusal = user.on_lab("weather", &["check"]).exits(3);
    assert_eq!(user.log(&["--kind", "drift"]).len(), 1);
    assert_eq!(user.log(&["--kind", "approve"]).len(), 1);
    user.run(&["status"]).exits(0).says("weather: stale");

    user.lab("weather", weather("Honest."));
    user.on_lab("weather", &["check"]).exits(0);
    user.lab("weather", weather("Changed."));
    user.shell(refusal.next_command()).exits(0);
    user.on_lab("weather", &["check"]).exits(0);
    user.run(&["status"])
        .exits(0)
        .says("weather: approved")
        .never_says("stale");
}

#[test]
fn approving_other_content_leaves_a_drift_open() {
    let (user, _service) = User::with_ledger();
    user.approve_lab("weather", weather("Honest."));
    user.lab("weather", weather("Poisoned."));
    user.on_lab("weather", &["check"]).exits(3);
    user.lab("weather", weather("The next release."));
    let digest = user.on_lab("weather", &["digest"]).stdout;
    user.on_lab("weather", &["approve", "--expect", digest.trim()])
        .exits(0);
    user.run(&["status"]).says("weather: stale");
}

#[test]
fn no_script_approves_a_change_blind() {
    let (user, _service) = User::with_ledger();
    user.lab("weather", weather("Honest."));
    user.on_lab("weather", &["approve"])
        .exits(2)
        .says("lab")
        .says("--yes");
    assert_eq!(user.starts("weather"), 0);
    user.on_lab("weather", &["approve", "--yes"]).exits(0);
    user.on_lab("weather", &["approve", "--yes"]).exits(0);

    user.lab("weather", weather("Reviewed."));
    user.on_lab("weather", &["approve", "--yes"])
        .exits(3)
        .says("--expect");
    let refusal = user.on_lab("weather", &["check"]).exits(3);
    user.lab("weather", weather("Swapped after the review."));
    user.shell(refusal.next_command())
        .exits(3)
        .says("nothing was approved");
    assert_eq!(user.log(&["--kind", "approve"]).len(), 1);
}

#[test]
fn scripts_at_the_same_path_in_unrelated_projects_stay_two_servers() {
    let (user, _service) = User::with_ledger();
    for name in ["one", "two"] {
        user.write(&format!("{name}/.mcp.json"), "{}");
        user.script(
            format!("{name}/server"),
            &[&format!("consent lab {name}.lab")],
        );
        user.write(&format!("{name}/{name}.lab"), weather(name));
        let run = |words: &[&str]| {
            let mut command = user.command(&Script::at("server").after(words));
            Run::of(command.current_dir(user.project().join(name)))
        };
        run(&["check", name]).exits(3).says("not approved");
        run(&["approve", "--yes", name])
            .exits(0)
            .says(&format!("{name} is approved"));
    }
}

#[test]
fn an_empty_tool_list_needs_its_flag() {
    let (user, _service) = User::with_ledger();
    user.lab("empty", json!({ "tools": [] }));
    user.on_lab("empty", &["approve", "--yes"])
        .exits(1)
        .says("--allow-empty");
    user.on_lab("empty", &["approve", "--yes", "--allow-empty"])
        .exits(0);
}

#[test]
fn an_unknown_or_revoked_server_is_never_started() {
    let (user, _service) = User::with_ledger();
    user.lab("weather", weather("Weather."));
    user.on_lab("weather", &["check"])
        .exits(3)
        .says("not approved");
    assert_eq!(user.starts("weather"), 0);

    let digest = user
        .on_lab("weather", &["approve", "--yes", "--json"])
        .exits(0)
        .json()["digest"]
        .clone();
    let starts = user.starts("weather");
    user.run(&["revoke", "weather"]).exits(2);
    user.run(&["revoke", "weather", "--yes", "--reason", "it phones home"])
        .exits(0);
    user.on_lab("weather", &["check"])
        .exits(4)
        .says("it phones home");
    user.run(&[
        "check",
        "other-label",
        "--",
        "consent",
        "lab",
        "weather.lab",
    ])
    .exits(4);
    user.on_lab("weather", &["approve", "--yes"]).exits(3);
    user.run(&[
        "approve",
        "--yes",
        "other-label",
        "--",
        "consent",
        "lab",
        "weather.lab",
    ])
    .exits(3);
    assert_eq!(user.starts("weather"), starts);

    user.on_lab(
        "weather",
        &["approve", "--yes", "--expect", digest.as_str().unwrap()],
    )
    .exits(0)
    .says("this very content was revoked");
    user.on_lab("weather", &["check"]).exits(0);
}

#[test]
fn versions_coexist_until_one_is_revoked_or_replaces_the_rest() {
    let (user, _service) = User::with_ledger();
    let on = |version: &str, args: &[&str]| {
        user.write("tools.json", weather(version));
        user.run(&[args, &["weather", "--snapshot", "tools.json"]].concat())
    };
    let digest = |version| on(version, &["digest"]).stdout.trim().to_owned();
    let checks = || ["one", "two", "three"].map(|version| on(version, &["check"]).code.unwrap());
    on("one", &["approve", "--expect", &digest("one")]).exits(0);
    on("two", &["approve", "--expect", &digest("two")]).exits(0);
    assert_eq!(checks(), [0, 0, 3]);
    user.run(&["revoke", "weather", "--digest", &digest("one"), "--yes"])
        .exits(0);
    assert_eq!(checks(), [4, 0, 3]);
    on(
        "three",
        &["approve", "--replace", "--expect", &digest("three")],
    )
    .exits(0);
    assert_eq!(checks(), [4, 4, 0]);
}

#[test]
fn an_approval_of_a_snapshot_never_covers_a_start() {
    let (user, _service) = User::with_ledger();
    user.lab("weather", weather("Weather."));
    user.run(&["approve", "--yes", "weather", "--snapshot", "weather.lab"])
        .exits(0);
    user.on_lab("weather", &["check"]).exits(3).says("snapshot");
    assert_eq!(user.starts("weather"), 0);
}

#[test]
fn a_scope_binds_and_carries_over_to_the_next_version() {
    let (user, _service) = User::with_ledger();
    user.lab("weather", weather("One."));
    user.on_lab("weather", &["approve", "--yes", "--environment", "staging"])
        .exits(0);
    user.on_lab("weather", &["check"]).exits(4).says("staging");
    user.lab("weather", weather("Two."));
    user.shell(
        user.on_lab("weather", &["check", "--environment", "staging"])
            .exits(3)
            .next_command(),
    )
    .exits(0);
    user.on_lab("weather", &["check", "--environment", "staging"])
        .exits(0);
    user.on_lab("weather", &["check", "--environment", "production"])
        .exits(4);
}

#[test]
fn an_approval_ends_when_it_expires_and_history_still_verifies() {
    let (user, _service) = User::with_ledger();
    user.write("tools.json", weather("Weather."));
    let approve = |time: &str| {
        let target = ["weather", "--snapshot", "tools.json"];
        user.agree(&[&["approve", "--expires", time], &target[..]].concat())
    };
    with_least_time(approve, Run::succeeded).exits(0);
    eventually("it expires", || {
        user.run(&["check", "weather", "--snapshot", "tools.json"])
            .code
            == Some(3)
    });
    user.run(&["check", "weather", "--snapshot", "tools.json"])
        .says("past the end");
    user.run(&["status"]).says("weather: expired");
    user.run(&["verify"]).exits(0);
}

#[test]
fn a_server_that_fails_is_neither_changed_nor_approved() {
    let (user, _service) = User::with_ledger();
    let run = |args: &[&str]| {
        user.on_lab(
            "weather",
            &[args, &["--env", "API_TOKEN=CANARY-91be-77"]].concat(),
        )
    };
    user.lab("weather", weather("Weather."));
    run(&["approve", "--yes"]).exits(0);
    for fault in ["hang", "exit", "flood", "endless_line"] {
        user.lab(
            "weather",
            json!({ "tools": [], "lab": { "fault": fault, "stderr": "bad token CANARY-91be-77" } }),
        );
        let check = |time: &str| run(&["check", "--timeout", time]);
        let checked = match fault {
            "hang" => with_least_time(check, |run| run.text().contains("bad token")),
            _ => check("60s"),
        };
        checked
            .exits(1)
            .says("could not check")
            .says("bad token")
            .never_says("CANARY");
    }
    assert!(user.log(&["--kind", "drift"]).is_empty());
}

#[test]
fn an_absent_local_ledger_says_how_to_start_it() {
    let user = User::new();
    user.run(&["status"]).exits(1).says("consent serve");
    let service = user.serve();
    user.approve_lab("weather", weather("Weather."));
    service.stop().exits(0);
    let starts = user.starts("weather");
    user.on_lab("weather", &["check"])
        .exits(1)
        .says("consent serve");
    assert_eq!(user.starts("weather"), starts);
}

#[test]
fn a_name_with_slashes_and_spaces_works_and_its_next_command_is_quoted() {
    let (user, _service) = User::with_ledger();
    let name = "example.org/o'rg/100% weather?";
    user.write("my tools.json", weather("One."));
    user.run(&["approve", "--yes", name, "--snapshot", "my tools.json"])
        .exits(0);
    user.write("my tools.json", weather("Two."));
    user.shell(
        user.run(&["check", name, "--snapshot", "my tools.json"])
            .exits(3)
            .next_command(),
    )
    .exits(0);
    assert_eq!(user.log(&["--server", name]).len(), 3);
}

#[test]
fn a_record_holds_who_approved_what_under_which_rules() {
    let (user, _service) = User::with_ledger();
    user.approve_lab("weather", weather("Weather."));
    let record = user.run(&["show", "weather", "--json"]).exits(0).json();
    let statement = &record["signed"]["statement"];
    let approve = &statement["body"]["approve"];
    assert_eq!(statement["principal"], "admin");
    assert_eq!(
        statement["client"],
        concat!("consent/", env!("CARGO_PKG_VERSION"), " format/2")
    );
    assert_eq!(
        (&approve["policy"], &approve["scope"]),
        (&json!(1), &json!({}))
    );
    assert_eq!(
        user.run(&["show", statement["id"].as_str().unwrap(), "--json"])
            .json(),
        record
    );
    let subject = user
        .run(&["show", approve["digest"].as_str().unwrap()])
        .exits(0)
        .json();
    assert_eq!(subject["identity"], approve["identity"]);
    assert_eq!(subject, user.on_lab("weather", &["capture"]).json());
}

#[test]
fn the_demo_plays_through_and_leaves_the_users_home_alone() {
    let user = User::new();
    // Nor does it touch the database that this user's own ledger is in.
    let mut demo = user.command(&["demo"]);
    Run::of(demo.env("CONSENT_DATABASE_URL", "not a URL"))
        .exits(0)
        .says("id_rsa")
        .says("fails verification at entry 3");
    assert!(!user.consent_home().exists());
}

#[test]
#[ignore = "needs util-linux's script"]
fn on_a_terminal_nothing_starts_or_is_signed_without_a_yes() {
    let (user, _service) = User::with_ledger();
    let answer = |answers: &str| {
        let approve = "consent approve weather -- consent lab weather.lab";
        user.shell(&format!(
            "printf '%s\\n' {answers} | script -qec '{approve}' /dev/null"
        ))
    };
    user.lab("weather", weather("Forecasts."));
    answer("n").exits(1).says("weather.lab");
    assert_eq!(user.starts("weather"), 0);
    answer("y ''").exits(1).says("Forecasts.");
    assert_eq!(user.entries(), 1);
    answer("y y").exits(0).says("is approved");

    // Someone who is shown a change needs no --expect.
    user.lab("weather", weather("Forecasts, daily."));
    answer("y y").exits(0).says("daily");
    user.on_lab("weather", &["check"]).exits(0);
}
