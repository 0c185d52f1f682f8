//! `consent login`.

use std::{
    env,
    io::{BufRead as _, BufReader, Read as _, Write as _},
    net::{Ipv4Addr, TcpListener, TcpStream},
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use consent_access::{
    login::{Login, Protection},
    oauth::{Attempt, Client},
};
use consent_ledger::Home;
use consent_proof::text::visible;
use consent_verdict::subject::launch::LiveValue;

use crate::{
    exit::{Exit, Failure, Result},
    output::{note, out},
    prompt::has_terminal,
    target::{Local, Source, TargetArgs},
};

/// How long the user has to sign in.
const PATIENCE: Duration = Duration::from_secs(600);
const MAX_REQUEST_BYTES: u64 = 64 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// A client that is registered with the issuer, or the URL of its metadata document. Its
    /// secret, if it has one, is read from CONSENT_CLIENT_SECRET [default: register one]
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The port in the redirect URI, http://127.0.0.1:PORT/callback [default: a free one]
    #[arg(long, default_value = "0", hide_default_value = true)]
    port: u16,
    /// A scope to ask for, besides those that the server names
    #[arg(long)]
    scope: Vec<String>,
    /// Only print the address to sign in at
    #[arg(long)]
    no_browser: bool,
    /// Delete the tokens instead
    #[arg(long, conflicts_with_all = ["client_id", "scope"])]
    forget: bool,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: Args) -> Result {
    let usage = || Failure::usage("name one remote server: `NAME`, or `NAME --url URL`");
    let name = args.target.name.clone().ok_or_else(usage)?;
    let targets = args.target.resolve(&Local::new()?)?;
    let [Source::Launch(live)] = Vec::from_iter(targets.iter().map(|t| &t.source))[..] else {
        return Err(usage());
    };
    let url = live.url.as_ref().map(LiveValue::expose).ok_or_else(usage)?;
    let (login, identity) = (Login::at(&Home::from_env()?, &url), live.identity());
    if args.forget {
        let had = login.forget().map_err(Failure::incomplete)?;
        out!(
            "{} for {identity}",
            if had {
                "deleted the tokens"
            } else {
                "there were no tokens"
            }
        );
        return Ok(Exit::Success);
    } else if live.headers.contains_key("authorization") {
        return Err(Failure::usage(format!(
            "{name} is sent an Authorization header of its own; remove that to sign in"
        )));
    }

    let protection = Protection::discover(&url).map_err(Failure::incomplete)?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)).map_err(|cause| {
        Failure::incomplete(format!(
            "cannot listen for the sign-in: {cause}; choose another --port"
        ))
    })?;
    let redirect = format!("http://{}/callback", listener.local_addr()?);
    let provider = &protection.provider;
    let client = match args.client_id {
        Some(client_id) => Client {
            client_id,
            client_secret: env::var("CONSENT_CLIENT_SECRET")
                .ok()
                .filter(|s| !s.is_empty()),
            ..Client::default()
        },
        None => provider.register(&redirect).map_err(Failure::incomplete)?,
    };
    let attempt = Attempt::new(&redirect, Some(&protection.resource));
    let scope = [&protection.scopes[..], &args.scope].concat().join(" ");
    let address = provider
        .sign_in_url(&client, &attempt, &scope)
        .map_err(Failure::incomplete)?;
    note!(
        "To let {identity} be used as you, sign in to {} at:",
        visible(&provider.issuer)
    );
    out!("{address}");
    if !args.no_browser && has_terminal() {
        open(&address);
    }

    let (query, mut browser) = wait_for_return(listener, attempt.clone())?;
    let tokens = provider.redeem(&client, &attempt, &query);
    let saved = tokens.and_then(|tokens| login.save(protection, client, tokens));
    let page = if saved.is_ok() {
        "Signed in. You can close this page."
    } else {
        "The sign-in failed; see the terminal."
    };
    answer(&mut browser, "200 OK", page);
    saved.map_err(Failure::incomplete)?;
    out!(
        "signed in to {name}; its tokens are in {}",
        login.path().display()
    );
    Ok(Exit::Success)
}

/// No shell sees the address, which is an http or https URL.
fn open(address: &str) {
    let opener: &[&str] = match env::consts::OS {
        "macos" => &["open"],
        "windows" => &["rundll32", "url.dll,FileProtocolHandler"],
        _ => &["xdg-open"],
    };
    if let Some((program, args)) = opener.split_first() {
        let mut command = Command::new(program);
        command.args(args).arg(address).stdin(Stdio::null());
        _ = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    }
}

/// The query with which the browser comes back. Browsers also open connections that they never
/// use, and any page can send one here, so each has a thread and only the right `state` counts.
fn wait_for_return(listener: TcpListener, attempt: Attempt) -> Result<(String, TcpStream)> {
    let (returns, returned) = mpsc::channel();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let (returns, attempt) = (returns.clone(), attempt.clone());
            thread::spawn(move || {
                match query_of(&stream).filter(|query| attempt.is_answered_by(query)) {
                    Some(query) => _ = returns.send((query, stream)),
                    None => answer(
                        &mut stream,
                        "404 Not Found",
                        "This is not the sign-in that is awaited.",
                    ),
                }
            });
        }
    });
    let late = |_| Failure::incomplete("nobody signed in within 10 minutes; run the command again");
    returned.recv_timeout(PATIENCE).map_err(late)
}

fn query_of(stream: &TcpStream) -> Option<String> {
    stream
        .set_read_timeout(Some(Duration::from_secs(30)))
        .ok()?;
    let lines = BufReader::new(stream.take(MAX_REQUEST_BYTES)).lines();
    let head = Vec::from_iter(lines.map_while(|line| line.ok().filter(|line| !line.is_empty())));
    let (query, _) = head
        .first()?
        .strip_prefix("GET /callback?")?
        .split_once(' ')?;
    Some(query.into())
}

fn answer(stream: &mut TcpStream, status: &str, text: &str) {
    let fields = "content-type: text/plain\r\ncache-control: no-store\r\nconnection: close";
    let response = format!(
        "HTTP/1.1 {status}\r\n{fields}\r\ncontent-length: {}\r\n\r\n{text}",
        text.len()
    );
    _ = stream.write_all(response.as_bytes());
}
