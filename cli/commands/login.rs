//! `consent login`.

use consent_access::login::Login;
use consent_ledger::Home;
use consent_verdict::subject::launch::LiveValue;

use crate::{
    exit::{Exit, Failure, Result},
    output::out,
    selection::{Input, Local, TargetArgs},
    sign_in,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: sign_in::Options,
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
    let [Input::Launch(live)] = Vec::from_iter(targets.iter().map(|t| &t.source))[..] else {
        return Err(usage());
    };
    let url = live.url.as_ref().map(LiveValue::expose).ok_or_else(usage)?;
    if args.forget {
        let had = Login::at(&Home::from_env()?, &url).forget();
        let what = match had.map_err(Failure::incomplete)? {
            true => "deleted the tokens",
            false => "there were no tokens",
        };
        out!("{what} for {}", live.identity());
    } else if live.headers.contains_key("authorization") {
        return Err(Failure::usage(format!(
            "{name} is sent an Authorization header of its own; remove that to sign in"
        )));
    } else {
        let login = sign_in::run(&url, live, args.options, |address| out!("{address}"))?;
        out!(
            "signed in to {name}; its tokens are in {}",
            login.path().display()
        );
    }
    Ok(Exit::Success)
}
