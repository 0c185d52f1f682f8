//! The formats in which reviews are printed.

use std::{
    fs,
    io::{self, Write as _},
    path::{Path, PathBuf},
};

use consent_core::diff::{Diff, Level, render};
use serde_json::json;

use crate::{
    exit::{Exit, Failure, Result},
    output::{self, out},
};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For a terminal
    Text,
    /// For programs
    Json,
    /// For a pull request or a job summary
    #[value(alias = "md")]
    Markdown,
    /// For code scanning
    Sarif,
}

#[derive(clap::Args)]
pub struct FormatArgs {
    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// The same as `--format json`
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Also write the findings to this file, as SARIF
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
}

impl FormatArgs {
    pub fn format(&self) -> Format {
        if self.json { Format::Json } else { self.format }
    }

    /// Prints or saves the SARIF that was asked for, if any.
    pub fn sarif(&self, diffs: impl FnOnce() -> Vec<Diff>) -> Result<()> {
        let is_printed = self.format() == Format::Sarif;
        if !is_printed && self.sarif.is_none() {
            return Ok(());
        }
        let log = render::sarif(&diffs()) + "\n";
        if is_printed {
            _ = io::stdout().write_all(log.as_bytes());
        }
        let save = |path: &PathBuf| fs::write(path, &log).map_err(Failure::file(path));
        self.sarif.iter().try_for_each(save)
    }

    /// Prints `diffs`, and says whether any has a finding at `gate` or above.
    pub fn report(&self, diffs: Vec<Diff>, gate: Level) -> Result {
        let level = diffs.iter().filter_map(Diff::level).max();
        let fails = level >= Some(gate);
        match self.format() {
            Format::Text => {
                let are_several = diffs.len() > 1;
                for diff in diffs.iter().filter(|_| are_several) {
                    out!("{}", render::title(diff));
                }
                for diff in diffs
                    .iter()
                    .filter(|diff| !(are_several && diff.is_empty()))
                {
                    if are_several {
                        out!("");
                    }
                    output::diff(diff);
                }
            }
            Format::Json => output::json(
                &json!({ "level": level, "fail_on": gate, "passed": !fails, "servers": diffs }),
            ),
            Format::Markdown => out!("{}", render::markdown(&diffs).trim_end()),
            Format::Sarif => {}
        }
        self.sarif(|| diffs)?;
        Ok(if fails {
            Exit::NeedsReview
        } else {
            Exit::Success
        })
    }
}

/// `file` as code scanning wants it: relative to the current folder, if it is within.
pub fn located(file: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    file.strip_prefix(here)
        .unwrap_or(file)
        .display()
        .to_string()
}
