//! `consent gateway`.

use std::{io, path::PathBuf};

use consent_gateway::{Config, Error};
use consent_ledger::Ledger;

use crate::{
    exit::{Exit, Failure, Result},
    output::out,
    selection::Local,
};

#[derive(clap::Args)]
pub struct Args {
    /// The TOML file that names the servers, and says where to listen
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
}

pub fn run(args: &Args) -> Result {
    let config = Config::read(&args.config).map_err(Failure::file(&args.config))?;
    let log = tracing_subscriber::fmt().with_writer(io::stderr);
    log.with_target(false).log_internal_errors(false).init();
    let (ledger, machine) = (Ledger::from_env()?, Local::new()?.machine);
    match consent_gateway::run(&config, ledger, machine, |url| out!("listening on {url}")) {
        Ok(()) => Ok(Exit::Success),
        Err(Error::Config(why)) => Err(Failure::file(&args.config)(why)),
        Err(Error::Ledger(error)) => Err(error.into()),
        Err(Error::Io(error)) => Err(error.into()),
    }
}
