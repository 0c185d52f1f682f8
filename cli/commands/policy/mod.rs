//! `consent policy`.

mod export;

use std::path::{Path, PathBuf};

use consent_cedar::SCHEMA;
use consent_ledger::Ledger;
use consent_proof::statement::{Change, Policy};
use serde_json::json;

use crate::{
    exit::{Exit, Result},
    filter::{self, explain, impact},
    output::{self, note, out},
    prompt::SignArgs,
    team::policy_file,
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
        /// TOML as `show` prints it, or Cedar policies
        file: PathBuf,
        #[command(flatten)]
        amend: SignArgs,
    },
    /// Say whether a principal can use a tool and why, or who would gain or lose what
    Explain(Box<explain::Args>),
    /// Write the managed settings under which a client starts only guarded entries
    Export(export::Args),
    /// Print the schema that Cedar policies must fit
    Schema,
}

pub fn run(command: Command) -> Result {
    match command {
        Command::Show { json } => show(json),
        Command::Set { file, amend } => set(&file, &amend),
        Command::Explain(args) => {
            let ledger = Ledger::from_env()?;
            ledger.sync()?;
            explain::run(&args, &ledger)
        }
        Command::Export(args) => export::run(&args),
        Command::Schema => {
            out!("{}", SCHEMA.trim_end());
            Ok(Exit::Success)
        }
    }
}

fn show(json: bool) -> Result {
    let held = Ledger::from_env()?.sync()?;
    let (version, policy) = (held.authority().policy_version(), held.authority().policy());
    if json {
        output::json(&json!({ "version": version, "policy": policy }));
    } else {
        out!("# Version {version}.\n\n{}", policy_file::render(policy));
    }
    Ok(Exit::Success)
}

fn set(file: &Path, amend: &SignArgs) -> Result {
    let ledger = Ledger::from_env()?;
    let held = ledger.sync()?;
    let (version, present) = (held.authority().policy_version(), held.authority().policy());
    let policy = filter::read_policy(file, present)?;
    if policy.cedar != present.cedar {
        let impact = impact::between(&ledger, held.authority(), &policy)?;
        note!("{}", impact::render(&impact));
    }
    if policy.oldest_version > present.oldest_version {
        note!(
            "warning: every approval made before version {} will need a new review",
            policy.oldest_version
        );
    }
    warn_of_unknown_overrides(&ledger, present, &policy)?;
    if policy != *present {
        return amend.vote(&ledger, held.authority(), vec![Change::Policy(policy)]);
    } else if amend.json {
        output::json(&json!({ "changes": [], "version": version }));
    } else {
        out!("version {version} says this already; a key that is left out keeps its value");
    }
    Ok(Exit::Success)
}

/// A name protects only the identities that have had a vote under it.
fn warn_of_unknown_overrides(ledger: &Ledger, present: &Policy, new: &Policy) -> Result<()> {
    let added = new
        .overrides
        .iter()
        .filter(|own| !present.overrides.contains(own));
    for name in added.map(|own| &own.server) {
        let is_identity =
            name.as_str().contains(':') || !ledger.servers(Some(name.as_str()))?.is_empty();
        let servers = ledger.servers(None)?;
        if !is_identity
            && !servers
                .iter()
                .any(|it| it.name == *name && !it.identities.is_empty())
        {
            note!(
                "warning: nothing has had a vote as {name}, so any server may be it. In format 2, each new package or URL needs at least its quorum until {name} is approved; to spare the others, write its identity, as in `\"npm:acme-db\" = 2`"
            );
        }
    }
    Ok(())
}
