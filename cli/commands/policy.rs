//! `consent policy`.

use std::path::PathBuf;

use consent_access::filter::SCHEMA;
use consent_core::statement::Change;
use consent_ledger::Ledger;
use serde_json::json;

use crate::{
    exit::{Exit, Result},
    filter::{self, explain, impact},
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
    /// Sign the next version of the policy. A key that is left out keeps its value, and a
    /// FILE.cedar sets only the Cedar policies
    Set {
        file: PathBuf,
        #[command(flatten)]
        amend: AmendArgs,
    },
    /// Say whether a principal can use a tool and why, or who would gain or lose what
    Explain(Box<explain::Args>),
    /// Print the schema that Cedar policies must fit
    Schema,
}

pub fn run(command: Command) -> Result {
    if let Command::Schema = command {
        out!("{}", SCHEMA.trim_end());
        return Ok(Exit::Success);
    }
    let ledger = Ledger::from_env()?;
    let held = ledger.sync()?;
    let (version, present) = (held.authority().policy_version(), held.authority().policy());
    match command {
        Command::Explain(args) => return explain::run(&args, &ledger),
        Command::Schema => {}
        Command::Show { json: true } => {
            output::json(&json!({ "version": version, "policy": present }))
        }
        Command::Show { .. } => out!("# Version {version}.\n\n{}", policy_file::render(present)),
        Command::Set { file, amend } => {
            let policy = filter::read_policy(&file, present)?;
            if policy.cedar != present.cedar {
                note!(
                    "{}",
                    impact::render(&impact::between(&ledger, held.authority(), &policy)?)
                );
            }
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
