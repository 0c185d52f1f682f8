//! Starting, stopping and crashing the service.

use std::{fs, sync::Mutex, thread};

use crate::{
    statements::load,
    support::{BINARY, Service, User, eventually, files_under, http, weather},
};

#[test]
fn a_ledger_survives_a_restart_and_its_user_follows_it_to_a_new_port() {
    let (user, service) = User::with_ledger();
    user.approve_lab("weather", weather("Weather."));
    service.stop().exits(0);
    let service = user.serve();
    assert_eq!(user.client().settings().url, service.url);
    user.on_lab("weather", &["check"]).exits(0);
}

#[test]
fn a_key_without_its_log_is_an_error_and_never_a_new_ledger() {
    let (user, service) = User::with_ledger();
    service.stop().exits(0);
    fs::remove_dir_all(user.data().join("log")).unwrap();
    let refusal = Service::try_start(&mut user.command(&["serve", "--listen", "127.0.0.1:0"]));
    refusal.err().unwrap().exits(1).says("is missing");
}

#[test]
fn one_process_owns_a_folder() {
    let (user, _service) = User::with_ledger();
    let second = Service::try_start(&mut user.command(&["serve", "--listen", "127.0.0.1:0"]));
    second
        .err()
        .unwrap()
        .exits(1)
        .says("another `consent serve`");
}

#[test]
fn a_torn_tail_is_set_aside_and_reported() {
    let (user, service) = User::with_ledger();
    user.approve_lab("weather", weather("Weather."));
    service.stop().exits(0);
    let segment = files_under(&user.data().join("log")).remove(0);
    let torn = b"\0\0\x02\0half a record";
    fs::write(&segment, [&fs::read(&segment).unwrap()[..], torn].concat()).unwrap();
    let service = user.serve();
    user.run(&["revoke", "weather", "--yes"]).exits(0);
    user.run(&["verify"]).exits(0).says("3 entries");
    service.stop().exits(0).says("17 bytes are set aside");
    assert_eq!(
        fs::read(&files_under(&user.data().join("set-aside"))[0]).unwrap(),
        torn
    );
}

#[test]
fn a_kill_under_write_load_loses_no_acknowledged_record() {
    let user = User::new();
    let acknowledged = Mutex::new(Vec::new());
    for round in 1..=3 {
        let service = user.serve();
        let (client, url) = (user.client(), format!("{}/v1/statements", service.url));
        let write = || {
            let body = || serde_json::to_vec(&client.sign(load(0))).unwrap();
            while let Ok(reply) = http::try_request(&url, None, Some(&body())) {
                assert_eq!(reply.status, 200);
                acknowledged
                    .lock()
                    .unwrap()
                    .push(reply.json()["entry"].clone());
            }
        };
        thread::scope(|threads| {
            (0..8).for_each(|_| _ = threads.spawn(write));
            eventually("the writers are busy", || {
                acknowledged.lock().unwrap().len() > 60 * round
            });
            drop(service);
        });
    }
    let _service = user.serve();
    let log = user.log(&[]);
    for entry in acknowledged.into_inner().unwrap() {
        assert_eq!(
            log[entry["index"].as_u64().unwrap() as usize]["entry"],
            entry
        );
    }
    user.run(&["verify"]).exits(0);
}

#[test]
#[ignore = "needs strace"]
fn the_sync_comes_before_the_answer() {
    let (user, service) = User::with_ledger();
    service.stop().exits(0);
    let mut traced = user.program("strace");
    // With -D the tracer is a grandchild, and the service is the process that this test stops.
    traced.args([
        "-Df",
        "-y",
        "-s",
        "20",
        "-o",
        "trace",
        "-e",
        "trace=write,writev,sendto,fdatasync",
    ]);
    // A slow sync gives an early answer every chance to overtake it.
    traced.args([
        "-e",
        "inject=fdatasync:delay_enter=100000",
        BINARY,
        "serve",
        "--listen",
        "127.0.0.1:0",
    ]);
    let service = Service::start(&mut traced);
    let (client, url) = (user.client(), format!("{}/v1/statements", service.url));
    for number in 0..5 {
        assert_eq!(
            http::post(
                &url,
                &serde_json::to_vec(&client.sign(load(number))).unwrap()
            )
            .status,
            200
        );
    }
    service.stop().exits(0);

    let trace = fs::read_to_string(user.project().join("trace")).unwrap();
    let steps = trace.lines().filter_map(|line| match line {
        _ if line.contains("write(") && line.contains(".segment>") => Some("write"),
        _ if line.contains("fdatasync") && line.contains("= 0") => Some("synced"),
        _ if line.contains("HTTP/1.1 200") => Some("answer"),
        _ => None,
    });
    let steps: Vec<_> = steps.skip_while(|step| *step != "write").collect();
    assert_eq!(steps, ["write", "synced", "answer"].repeat(5));
}
