//! The arguments, prompts and printing of the `consent` command.

mod approving;
mod audit;
mod blocks;
mod checking;
mod code;
mod commands;
mod duration;
mod exit;
mod filter;
mod format;
mod gaps;
mod help;
mod history;
mod holdings;
mod input;
mod managed;
#[cfg(test)]
mod manual_tests;
mod notices;
mod output;
mod pager;
mod person;
mod prompt;
mod proof_file;
mod records;
mod release;
mod remote;
mod selection;
mod service;
mod sign_in;
mod slots;
mod survey;
mod team;
mod variables;
mod verdicts;
mod wrapping;

use std::process::ExitCode;

use clap::{CommandFactory as _, FromArgMatches as _, Parser};

use crate::{commands::Command, output::note};

/// Binds the approval of MCP servers to their content, in a signed, append-only ledger.
#[derive(Parser)]
#[command(name = "consent", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

/// Runs the command that this process's arguments name.
pub fn run() -> ExitCode {
    consent_cedar::install();
    let words = consent_configs::with_fixed_words(std::env::args_os());
    let mut matches = help::grouped(Cli::command()).get_matches_from(words);
    let exit = Cli::from_arg_matches_mut(&mut matches)
        .unwrap_or_else(|error| error.exit())
        .command
        .run()
        .unwrap_or_else(|failure| {
            note!("error: {}", failure.message);
            failure.exit
        });
    ExitCode::from(exit as u8)
}
