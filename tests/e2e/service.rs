//! Starting and stopping the service.

use std::fs;

use crate::support::{Service, User, weather};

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
