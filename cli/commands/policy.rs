//! `consent policy`.

use std::path::PathBuf;

use consent_core::statement::Change;
use consent_ledger::{Ledger, files};
use serde_json::json;

use crate::{
    exit::{Exit, Failure, Result},
    output::{self, note, out},
    team::{AmendArgs, policy_file},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the policy as the TOML that `set` reads
    Show {
        /// Print JSON, with lengths of time in seconds
        #[arg(long)]
        json: bool,
    },
    /// Sign the next version of the policy. A key that is left out keeps its value
    Set {
        file: PathBuf,
        #[command(flatten)]
        amend: AmendArgs,
    },
}

pub fn run(command: Command) -> Result {
    let ledger = Ledger::from_env()?;
    let held = ledger.sync()?;
    let (version, present) = (held.authority().policy_version(), held.authority().policy());
    match command {
        Command::Show { json: true } => {
            output::json(&json!({ "version": version, "policy": present }))
        }
        Command::Show { .. } => out!("# Version {version}.\n\n{}", policy_file::render(present)),
        Command::Set { file, amend } => {
            let text = files::read_text(&file).map_err(Failure::file(&file))?;
            let policy = policy_file::parse(&text, present).map_err(|error| {
                Failure::file(&file)(format!("{error}nothing was changed; `consent policy show` prints a policy to start from"))
            })?;
            if policy.oldest_version > present.oldest_version {
                note!(
                    "warning: every approval made before version {} will need a new review",
                    policy.oldest_version
                );
            }
            if policy != *present {
                return amend.vote(&ledger, held.authority(), vec![Change::Policy(policy)]);
            } else if amend.json {
                output::json(&json!({ "changes": [], "version": version }));
            } else {
                out!("version {version} says this already; a key that is left out keeps its value");
            }
        }
    }
    Ok(Exit::Success)
}
