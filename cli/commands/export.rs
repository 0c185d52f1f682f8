//! `consent export`.

use std::path::PathBuf;

use consent_ledger::{Ledger, audit::Exporter};

use crate::{
    audit,
    exit::{Exit, Result},
    output::{self, out},
};

#[derive(clap::Args)]
pub struct Args {
    /// A folder that is new or empty
    dir: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(Args { dir, json }: &Args) -> Result {
    let ledger = Ledger::from_env()?;
    let summary = audit::running(&ledger, Some(Exporter::create(dir)?))?;
    if *json {
        output::json(&summary);
    } else {
        let folder = dir.display().to_string();
        out!(
            "exported {} entries, with their subjects. Anyone can check them with:",
            summary.entries
        );
        out!(
            "  {}",
            output::command_line([
                "consent",
                "verify",
                "--from",
                &folder,
                "--ledger",
                &summary.ledger.to_string()
            ])
        );
    }
    Ok(Exit::Success)
}
