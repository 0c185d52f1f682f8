//! A client's sign-in is its own, so a remote entry that needs one is wrapped only once the guard has one.

use consent_access::login::Login;
use consent_configs::Entry;
use consent_ledger::Home;
use consent_mcp::remote::Endpoint;
use consent_verdict::subject::launch::LiveLaunch;

use crate::{
    output::{command_line, note},
    prompt::{Consent, has_terminal},
    selection::name_of,
    sign_in::{self, is_written_out},
};

/// Whether a guard would be turned away where the client is not. This asks the server.
pub fn is_needed(entry: &Entry, is_approved: bool) -> bool {
    let (Ok(live), None, Ok(home)) = (&entry.launch, &entry.guard, Home::from_env()) else {
        return false;
    };
    let (Some(url), false) = (&live.url, live.headers.contains_key("authorization")) else {
        return false;
    };
    // Some servers ask only at the first call, so the entry's word is taken for it.
    if names_a_client(live) && !Login::at(&home, &url.expose()).path().exists() {
        return true;
    }
    // A file that anyone could have written is given none of the user's secrets before a review.
    let may_ask = is_approved || live.own.entry.is_some() || is_written_out(live);
    may_ask && Endpoint::new(live, Some(&home)).is_ok_and(|it| it.is_turned_down())
}

fn names_a_client(live: &LiveLaunch) -> bool {
    let mut paths = live.helpers.keys();
    paths.any(|path| {
        path.to_ascii_lowercase()
            .replace('_', "")
            .ends_with(".clientid")
    })
}

/// Signs in to `entry` if there is a person to do it, or says why it is to stay as it is.
pub fn get(entry: &Entry, consent: Consent) -> Result<(), String> {
    let name = name_of(entry);
    let file = entry.location.path.to_string_lossy();
    let login = command_line(["consent", "login", name.as_str(), "--config", &file]);
    let later = format!("a guard needs a sign-in of its own; run `{login}`, and wrap it again");
    let question = format!("A guard needs a sign-in of its own for {name}. Sign in now?");
    let is_wanted = has_terminal() && consent.confirm(&question).is_ok();
    let (Ok(live), true) = (&entry.launch, is_wanted) else {
        return Err(later);
    };
    let url = live.url.as_ref().ok_or(later)?.expose();
    let signed = sign_in::run(&url, live, sign_in::Options::default(), |address| {
        note!("{address}")
    });
    signed
        .map(drop)
        .map_err(|failure| format!("a guard could not sign in: {}", failure.message))
}
