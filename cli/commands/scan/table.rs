//! A scan as people read it.

use consent_configs::{Inventory, Problem, Usage};
use consent_proof::text::{clip, visible};
use consent_verdict::verdict::Reason;

use super::{Row, Verdict};
use crate::{
    output::{note, out},
    selection::Local,
};

impl Row<'_> {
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
        let held = match &self.version {
            Some(version) if self.guarded => Some(format!("held at {}", clip(version, 24))),
            _ => None,
        };
        let remarks: Vec<&str> = held
            .iter()
            .chain(&self.detail)
            .map(String::as_str)
            .chain(usage)
            .collect();
        match remarks.as_slice() {
            [] => verdict,
            _ => format!("{verdict} ({})", visible(&clip(&remarks.join("; "), 120))),
        }
    }
}

pub(super) fn print(inventory: &Inventory, rows: &[Row<'_>], local: &Local) {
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
