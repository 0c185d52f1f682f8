//! `consent check`.

mod formats;

use std::{
    borrow::Cow,
    path::{Path, PathBuf},
};

use consent_ledger::Ledger;
use consent_proof::Digest;
use serde::Serialize;

use crate::{
    checking::{Checker, report::Report},
    exit::{Exit, Result},
    format::{Format, FormatArgs},
    output::{self, note, out},
    records::Records,
    selection::{Local, TargetArgs},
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

/// A report, and the file that its server is in.
#[derive(Serialize)]
struct Located<'a> {
    #[serde(flatten)]
    report: &'a Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<Cow<'a, str>>,
}

pub fn run(mut args: Args) -> Result {
    let local = Local::new()?;
    args.target.project_only = args.lock.is_some();
    let gathered = args.target.gather(&local)?;
    let records = match &args.lock {
        None => Records::Ledger(Ledger::from_env()?),
        Some(lock) => match Records::of_lock(lock, args.ledger_id) {
            Ok(records) => records,
            Err(failure) => return formats::refuse_lock(lock, failure, &args.format),
        },
    };
    let format = args.format.format();
    let checker = Checker::new(
        &records,
        &local,
        args.environment.as_deref(),
        !args.no_start,
    );
    let (mut reports, mut files) = (Vec::new(), Vec::new());
    for (report, file, client) in checker.each(&gathered) {
        if format == Format::Text {
            if files.last() != Some(&file)
                && let (Some(file), Some(client)) = (file, client)
            {
                note!("In {} ({client}):", local.short(file).display());
            }
            report.print();
        }
        reports.push(report);
        files.push(file);
    }
    if reports.is_empty() {
        note!("there is no server to check here");
    }
    // Text and JSON say it with each server.
    let offline = reports.iter().find_map(|report| report.offline.as_ref());
    let caveat = match offline {
        Some(offline) if matches!(format, Format::Markdown | Format::Sarif) => {
            Some(offline.caveat.clone())
        }
        _ => records.caveat(),
    };
    match format {
        Format::Json => {
            let each = reports.iter().zip(&files).map(|(report, file)| Located {
                report,
                file: file.map(Path::to_string_lossy),
            });
            output::json_each(&Vec::from_iter(each));
        }
        Format::Markdown => formats::print_markdown(&reports, caveat.as_deref()),
        Format::Text | Format::Sarif => {}
    }
    match (caveat, format) {
        (Some(caveat), Format::Text) => out!("\n{caveat}"),
        (Some(caveat), _) => note!("{caveat}"),
        (None, _) => {}
    }
    args.format.sarif(|| {
        let each = reports.iter().zip(&files);
        each.flat_map(|(report, file)| report.diffs(file.or(args.lock.as_deref())))
            .collect()
    })?;
    Ok(reports
        .iter()
        .map(Report::exit)
        .max()
        .unwrap_or(Exit::Success))
}
