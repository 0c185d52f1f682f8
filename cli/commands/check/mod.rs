//! `consent check`.

mod judge;

use consent_core::{
    Digest, ServerName, diff::Diff, statement::Scope, text::visible, verdict::Reason,
};
use consent_ledger::Ledger;
use serde::Serialize;

use self::judge::Checker;
use crate::{
    exit::{Exit, Result},
    output::{self, note, out},
    target::{Local, TargetArgs},
};

#[derive(clap::Args)]
pub struct Args {
    /// Where it would run, for approvals that are scoped to an environment
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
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
    let checker = Checker {
        ledger: &Ledger::from_env()?,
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
        if !args.json {
            report.print();
        }
        reports.push(report);
    }
    if args.json {
        output::json_each(&reports);
    }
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
