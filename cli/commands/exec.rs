//! `consent exec`.

use std::{path::PathBuf, process::Command};

use consent_configs as config;
use consent_launch::{Machine, Os, Site};
use consent_verdict::subject::launch::LiveLaunch;

use crate::{
    checking,
    exit::{Exit, Failure, Result},
    output::note,
    selection::{Local, TargetArgs},
};

#[derive(clap::Args)]
pub struct Args {
    /// A further config that the client will read
    #[arg(long, value_name = "FILE")]
    config: Vec<PathBuf>,
    /// Where the servers would run, for approvals that are scoped to an environment
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
    /// Check only the launches, which is quicker; guards check the rest as the client loads it
    #[arg(long)]
    no_start: bool,
    /// The client's command and arguments
    #[arg(last = true, required = true)]
    client: Vec<String>,
}

pub fn run(args: &Args) -> Result {
    let local = Local::new()?;
    let Some((client, client_args)) = args.client.split_first() else {
        return Err(Failure::usage("name the client after `--`"));
    };
    let named = config::named_by(&args.client, &local.machine).map_err(Failure::usage)?;
    let mut gathered = TargetArgs::of_client(&args.client).gather(&local)?;
    for file in args.config.iter().cloned().chain(named) {
        let more = TargetArgs::of_file(Some(file)).gather(&local)?;
        gathered.targets.extend(more.targets);
        gathered.faults.extend(more.faults);
    }
    let exit = checking::refusals(
        &gathered,
        &local,
        args.environment.as_deref(),
        !args.no_start,
    )?;
    if exit != Exit::Success {
        note!("{client} was not started");
        return Ok(exit);
    }
    let program = program_of(client, &local.machine)?;
    let error = consent_platform::become_program(Command::new(program).args(client_args));
    Err(Failure::incomplete(format!(
        "cannot start {client}: {error}"
    )))
}

/// What to run for `client`. Left to itself, Windows would miss the `.cmd` files that npm installs.
fn program_of(client: &str, machine: &Machine) -> Result<PathBuf> {
    if machine.os != Os::Windows {
        return Ok(client.into());
    }
    let found = Site::new(&LiveLaunch::default(), machine).find(client, &machine.cwd);
    Ok(found.map_err(Failure::incomplete)?.unwrap_or(client.into()))
}
