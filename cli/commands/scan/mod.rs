//! `consent scan`.

mod report;
mod table;

use std::{collections::BTreeMap, path::PathBuf};

use consent_configs::{Entry, Level, Problem, Usage};
use consent_ledger::{Error, Ledger};
use consent_proof::{Digest, ServerName};
use consent_verdict::{
    subject::launch::{Choices, Salt, Sealer, Transport},
    verdict::Reason,
};
use serde::Serialize;
use serde_json::json;

use crate::{
    exit::{Exit, Failure, Result},
    output::{self, note},
    selection::{Local, name_of},
    verdicts::{self, Judged},
};

#[derive(clap::Args)]
pub struct Args {
    /// Read this file, and no other
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where the servers would run, for approvals that are scoped to an environment
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
    /// Read the configs of all your projects too, and sign the list for `consent fleet`. It holds no values
    #[arg(long, conflicts_with = "config")]
    report: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// One server in one file.
#[derive(Serialize)]
struct Row<'a> {
    label: &'a str,
    /// The ledger's name for it.
    server: ServerName,
    client: &'static str,
    file: String,
    line: usize,
    level: Level,
    usage: Usage,
    guarded: bool,
    verdict: Verdict,
    /// The version of its package that is approved, and at which a guard holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    /// The approved subject that it matches.
    #[serde(skip)]
    digest: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
    #[serde(flatten)]
    launch: Option<Shown>,
}

/// The verdict on a launch alone.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Approved,
    NotCovered,
    Error,
    /// There was no ledger to ask.
    Unchecked,
    #[serde(untagged)]
    Refused(Reason),
}

/// A launch with its secrets left out.
#[derive(Serialize)]
struct Shown {
    identity: String,
    transport: Transport,
    launch: BTreeMap<String, String>,
    auto_approve: Vec<String>,
    unpinned: Vec<String>,
}

/// Marks a secret without paying for its seal.
struct Mask;

impl Sealer for Mask {
    fn seal(&self, _: Salt, _: &str) -> String {
        "value".into()
    }
}

pub fn run(args: &Args) -> Result {
    let local = Local::new()?;
    let inventory = if args.report {
        local.everywhere()
    } else {
        local.inventory(args.config.as_deref())
    };
    let entries = &inventory.entries;
    let asked = Ledger::from_env()
        .map_err(consent_enforce::Error::from)
        .and_then(|ledger| verdicts::judge(&ledger, &local, entries, args.environment.as_deref()));
    let (judged, trouble) = match asked {
        Ok(judged) => (judged, None),
        Err(error) => (Vec::new(), Some(error)),
    };
    let rows: Vec<Row<'_>> = (entries.iter().enumerate())
        .map(|(index, entry)| {
            Row::new(entry, judged.get(index).and_then(Option::as_ref), args.json)
        })
        .collect();
    let errors: Vec<&Problem> = (inventory.problems.iter())
        .chain(
            entries
                .iter()
                .filter_map(|entry| entry.launch.as_ref().err()),
        )
        .collect();
    let offline = judged
        .iter()
        .flatten()
        .find_map(|judged| judged.offline.as_ref());
    // A launch that cannot be judged must not hide the machine's other entries.
    let reported = args.report.then(|| report::send(&inventory, &rows));
    if args.json {
        let reported = reported.iter().flatten().next();
        output::json(
            &json!({ "servers": rows, "not_covered": inventory.beyond, "errors": errors, "offline": offline, "reported": reported }),
        );
    } else {
        table::print(&inventory, &rows, &local);
    }
    if let Some(caveat) = offline {
        note!("{caveat}");
    }
    errors.iter().for_each(|problem| note!("error: {problem}"));
    match trouble {
        Some(consent_enforce::Error::Ledger(error @ Error::NotSetUp(_))) if !args.report => {
            note!("no verdicts: {error}")
        }
        Some(error) => return Err(Failure::from(error)),
        None => {}
    }
    if let Some(reported) = reported {
        note!("{}", reported?);
    }
    Ok(if errors.is_empty() {
        Exit::Success
    } else {
        Exit::Incomplete
    })
}

impl<'a> Row<'a> {
    fn new(entry: &'a Entry, judged: Option<&Judged>, with_launch: bool) -> Self {
        let refusal = judged.map(|judged| judged.refusal);
        let package = entry
            .launch
            .as_ref()
            .ok()
            .and_then(|live| live.package.as_ref());
        let floats = package.is_some_and(|package| package.floats());
        let (verdict, detail) = match (&entry.launch, entry.uncovered, refusal) {
            (Err(problem), ..) => (Verdict::Error, Some(problem.message.clone())),
            (_, Some(reason), _) => (Verdict::NotCovered, Some(reason.into())),
            (.., None) => (Verdict::Unchecked, None),
            (.., Some(None)) if judged.is_some_and(|it| it.is_endpoint_only) => {
                (Verdict::Approved, Some("endpoint only".into()))
            }
            (.., Some(None)) => (
                Verdict::Approved,
                package.and_then(|package| package.caveat()).map(Into::into),
            ),
            (.., Some(Some(reason))) => {
                let changed = judged.map(|judged| match &judged.changed[..] {
                    [only] if floats && only == "package.version" => {
                        "its version floats; pin it or wrap it".into()
                    }
                    changed => changed.join(", "),
                });
                (
                    Verdict::Refused(reason),
                    changed.filter(|changed| !changed.is_empty()),
                )
            }
        };
        let shown = if with_launch {
            entry.launch.as_ref().ok()
        } else {
            None
        };
        let launch = shown.map(|live| {
            let mut bare = live.clone();
            bare.disk = None;
            let launch = bare.record(&Choices::default(), &Mask);
            Shown {
                identity: live.identity(),
                transport: launch.transport,
                launch: launch
                    .values()
                    .map(|(position, parts)| (position.to_string(), parts.to_string()))
                    .collect(),
                auto_approve: launch.auto_approve,
                unpinned: launch.unpinned,
            }
        });
        Self {
            label: &entry.label,
            server: judged.map_or_else(|| name_of(entry), |judged| judged.name.clone()),
            client: entry.location.client.id,
            file: entry.location.path.to_string_lossy().into(),
            line: entry.line,
            level: entry.location.level,
            usage: entry.usage,
            guarded: entry.guard.is_some(),
            verdict,
            version: judged.and_then(Judged::version),
            digest: judged.and_then(|it| Some(it.approval.as_ref()?.content.digest())),
            detail,
            launch,
        }
    }
}
