//! `consent scan`.

pub mod verdicts;

use std::{collections::BTreeMap, path::PathBuf};

use consent_core::{
    ServerName,
    subject::launch::{Choices, Salt, Sealer, Transport},
    text::{clip, visible},
    verdict::Reason,
};
use consent_ledger::{Error, Ledger};
use consent_mcp::config::{Entry, Inventory, Level, Problem, Usage};
use serde::Serialize;
use serde_json::json;

use self::verdicts::Judged;
use crate::{
    exit::{Exit, Failure, Result},
    output::{self, note, out},
    target::{Local, name_of},
};

#[derive(clap::Args)]
pub struct Args {
    /// Read this file, and no other
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where the servers would run, for approvals that are scoped to an environment
    #[arg(long, value_name = "NAME")]
    environment: Option<String>,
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
    let inventory = local.inventory(args.config.as_deref());
    let entries = &inventory.entries;
    let asked = Ledger::from_env()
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
    if args.json {
        output::json(
            &json!({ "servers": rows, "not_covered": inventory.beyond, "errors": errors }),
        );
    } else {
        print(&inventory, &rows, &local);
    }
    errors.iter().for_each(|problem| note!("error: {problem}"));
    match trouble {
        Some(error @ Error::NotSetUp(_)) => note!("no verdicts: {error}"),
        Some(error) => return Err(Failure::from(error)),
        None => {}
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
        let floats = entry
            .launch
            .iter()
            .flat_map(|live| &live.package)
            .any(|package| package.version.is_none() && !package.held);
        let (verdict, detail) = match (&entry.launch, entry.uncovered, refusal) {
            (Err(problem), ..) => (Verdict::Error, Some(problem.message.clone())),
            (_, Some(reason), _) => (Verdict::NotCovered, Some(reason.into())),
            (.., None) => (Verdict::Unchecked, None),
            (.., Some(None)) => (
                Verdict::Approved,
                floats.then(|| "its version floats".into()),
            ),
            (.., Some(Some(reason))) => {
                let changed = judged.map(|judged| judged.changed.join(", "));
                (
                    Verdict::Refused(reason),
                    changed.filter(|changed| !changed.is_empty()),
                )
            }
        };
        let launch = entry
            .launch
            .as_ref()
            .ok()
            .filter(|_| with_launch)
            .map(|live| {
                let mut bare = live.clone();
                bare.disk = None;
                let launch = bare.record(&Choices::default(), &Mask);
                Shown {
                    identity: live.identity(),
                    transport: launch.transport,
                    launch: launch
                        .values()
                        .map(|(slot, parts)| (slot.to_string(), parts.to_string()))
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
            detail,
            launch,
        }
    }

    fn verdict_text(&self) -> String {
        let verdict = match self.verdict {
            Verdict::Approved => "approved".into(),
            Verdict::NotCovered => "not covered".into(),
            Verdict::Error => return format!("error at line {}", self.line),
            Verdict::Unchecked => "unchecked".into(),
            Verdict::Refused(Reason::Changed) => "changed".into(),
            Verdict::Refused(reason) => reason.to_string(),
        };
        let usage = match self.usage {
            Usage::Active => None,
            Usage::Disabled => Some("disabled"),
            Usage::Shadowed => Some("another entry of this name wins"),
            Usage::Elsewhere => Some("for another project"),
        };
        let remarks: Vec<&str> = self.detail.as_deref().into_iter().chain(usage).collect();
        match remarks.as_slice() {
            [] => verdict,
            _ => format!("{verdict} ({})", visible(&clip(&remarks.join("; "), 120))),
        }
    }
}

fn print(inventory: &Inventory, rows: &[Row<'_>], local: &Local) {
    let label = |row: &Row<'_>| visible(&clip(row.label, 40)).into_owned();
    let width = rows
        .iter()
        .map(|row| label(row).chars().count())
        .max()
        .unwrap_or(0);
    let (mut lines, mut file) = (Vec::new(), None);
    for (entry, row) in inventory.entries.iter().zip(rows) {
        let location = &entry.location;
        if file.replace(&location.path) != Some(&location.path) {
            lines.push(format!(
                "{}  {}",
                location.client.name,
                visible(&local.short(&location.path).to_string_lossy())
            ));
        }
        let guard = if row.guarded { "guarded" } else { "unguarded" };
        lines.push(format!(
            "  {:<width$}  {guard:<9}  {}",
            label(row),
            row.verdict_text()
        ));
    }
    for (
        index,
        Problem {
            file,
            line,
            message,
        },
    ) in inventory.beyond.iter().enumerate()
    {
        lines.extend((index == 0).then(|| "Not covered".into()));
        lines.push(format!(
            "  {}",
            Problem {
                file: local.short(file),
                line: *line,
                message: message.clone()
            }
        ));
    }
    let count = |test: &dyn Fn(&Row<'_>) -> bool| rows.iter().filter(|row| test(row)).count();
    let (approved, guarded) = (
        count(&|row| row.verdict == Verdict::Approved),
        count(&|row| row.guarded),
    );
    lines.extend((!lines.is_empty()).then(String::new));
    let plural =
        |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    lines.push(format!(
        "{} in {}: {approved} approved, {guarded} guarded.",
        plural(rows.len(), "server"),
        plural(inventory.files.len(), "file")
    ));
    out!("{}", lines.join("\n"));

    let active = || {
        inventory
            .entries
            .iter()
            .zip(rows)
            .filter(|(entry, _)| entry.usage == Usage::Active)
    };
    if active()
        .any(|(_, row)| matches!(row.verdict, Verdict::Refused(reason) if reason.needs_review()))
    {
        note!("Nothing was started. To review what is not approved, run `consent approve`.");
    } else if active().any(|(entry, row)| {
        !row.guarded
            && row.verdict == Verdict::Approved
            && entry.launch.iter().any(|live| live.command.is_some())
    }) {
        note!(
            "Nothing was started. To enforce these approvals inside each client, run `consent wrap`."
        );
    } else if approved > 0 {
        note!(
            "Nothing was started, so these verdicts are on launches; `consent check` also reads the tools."
        );
    }
}
