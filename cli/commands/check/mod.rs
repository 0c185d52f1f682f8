//! `consent check`.

mod formats;
mod judge;
mod strangers;

use std::{cell::OnceCell, path::PathBuf};

use consent_core::{
    Digest, ServerName, diff::Diff, statement::Scope, text::visible, verdict::Reason,
};
use consent_ledger::Ledger;
use serde::Serialize;

use self::judge::Checker;
use crate::{
    exit::{Exit, Result},
    format::{Format, FormatArgs},
    output::{self, note, out},
    records::Records,
    target::{Local, TargetArgs},
};

#[derive(clap::Args)]
pub struct Args {
    /// Where it would run, for approvals that are scoped to an environment
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
    /// Verify this lockfile and decide by it, without asking the ledger
    #[arg(long, value_name = "FILE")]
    lock: Option<PathBuf>,
    /// The ledger that the lockfile must come from [default: CONSENT_LEDGER_ID, else your own]
    #[arg(long, alias = "ledger", value_name = "ID", requires = "lock")]
    ledger_id: Option<Digest>,
    /// Check only the launches, and start nothing
    #[arg(long)]
    no_start: bool,
    #[command(flatten)]
    format: FormatArgs,
    #[command(flatten)]
    target: TargetArgs,
}

/// The outcome for one server.
#[derive(Serialize)]
struct Report {
    server: ServerName,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Serialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
enum Finding {
    Approved {
        digest: Digest,
        scope: Scope,
        /// The checks that were made.
        checked: String,
    },
    Refused {
        reason: Reason,
        #[serde(skip_serializing_if = "Option::is_none")]
        detail: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        diff: Option<Box<Diff>>,
        /// The command to run next.
        next: String,
    },
    /// It could not be checked, which is neither of the others.
    Error {
        error: String,
        #[serde(skip)]
        exit: Exit,
    },
}

pub fn run(args: Args) -> Result {
    let local = Local::new()?;
    let targets = args.target.resolve(&local)?;
    let records = match &args.lock {
        None => Records::Ledger(Ledger::from_env()?),
        Some(lock) => match Records::of_lock(lock, args.ledger_id) {
            Ok(records) => records,
            Err(failure) => return formats::refuse_lock(lock, failure, &args.format),
        },
    };
    let format = args.format.format();
    let checker = Checker {
        records: &records,
        neighbours: OnceCell::new(),
        may_start: !args.no_start,
        local: &local,
        environment: args.environment.as_deref(),
    };
    let mut reports = Vec::new();
    for target in &targets {
        let report = checker.check(target).unwrap_or_else(|failure| Report {
            server: target.label.clone(),
            finding: Finding::Error {
                error: failure.message,
                exit: failure.exit,
            },
        });
        if format == Format::Text {
            report.print();
        }
        reports.push(report);
    }
    let caveat = records.caveat();
    match format {
        Format::Json => output::json_each(&reports),
        Format::Markdown => formats::print_markdown(&reports, caveat.as_deref()),
        Format::Text | Format::Sarif => {}
    }
    match (caveat, format) {
        (Some(caveat), Format::Text) => out!("\n{caveat}"),
        (Some(caveat), _) => note!("{caveat}"),
        (None, _) => {}
    }
    let each = reports.iter().zip(&targets);
    args.format.sarif(|| {
        each.flat_map(|(report, target)| {
            report.diffs(target.file.as_deref().or(args.lock.as_deref()))
        })
        .collect()
    })?;
    Ok(reports
        .iter()
        .map(Report::exit)
        .max()
        .unwrap_or(Exit::Incomplete))
}

impl Report {
    fn exit(&self) -> Exit {
        match self.finding {
            Finding::Approved { .. } => Exit::Success,
            Finding::Refused { reason, .. } => reason.into(),
            Finding::Error { exit, .. } => exit,
        }
    }

    fn print(&self) {
        let server = &self.server;
        match &self.finding {
            Finding::Approved {
                digest,
                scope,
                checked,
            } => {
                out!(
                    "{server} is approved\n  digest   {digest}\n  scope    {}\n  checked  {checked}",
                    visible(&scope.to_string())
                );
            }
            Finding::Refused {
                reason,
                detail,
                diff,
                next,
            } => {
                let detail = detail
                    .as_ref()
                    .map(|detail| format!(" ({})", visible(detail)));
                out!(
                    "{server} is refused: {reason}{}",
                    detail.unwrap_or_default()
                );
                if let Some(diff) = diff {
                    out!("");
                    output::diff(diff);
                }
                out!("\nNext:\n  {next}");
            }
            Finding::Error { error, .. } => note!("error: could not check {server}: {error}"),
        }
    }
}
