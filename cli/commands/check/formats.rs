//! A check's reports for a pull request and for code scanning.

use std::path::Path;

use consent_review::{self as diff, Context, Diff, Level, Rule, render};

use crate::{
    checking::report::{Finding, Report},
    exit::{Exit, Failure, Result},
    format::{FormatArgs, located},
    output::out,
};

impl Report {
    /// Why it is not approved, in a line.
    fn objection(&self) -> Option<String> {
        match &self.finding {
            Finding::Approved { .. } => None,
            Finding::Refused {
                reason,
                detail: Some(detail),
                ..
            } => Some(format!("{reason}: {detail}")),
            Finding::Refused { reason, .. } => Some(reason.to_string()),
            Finding::Error { error, .. } => Some(format!("could not be checked: {error}")),
        }
    }

    fn diff(&self) -> Option<&Diff> {
        match &self.finding {
            Finding::Refused { diff, .. } => diff.as_deref(),
            _ => None,
        }
    }

    /// The refusal as a finding of its own, as a change of any grade fails, and then its diff.
    pub(super) fn diffs(&self, file: Option<&Path>) -> impl Iterator<Item = Diff> {
        let context = Context {
            server: self.server.as_str(),
            ..Context::default()
        };
        let finding = self
            .objection()
            .map(|why| diff::Finding::new(Rule::NotApproved, Level::High, why));
        let refusal = finding.map(|finding| Diff::refusal(finding, &context));
        let diffs = refusal.into_iter().chain(self.diff().cloned());
        diffs.map(move |diff| Diff {
            file: file.map(located),
            ..diff
        })
    }
}

pub(super) fn print_markdown(reports: &[Report], caveat: Option<&str>) {
    out!("# consent check\n");
    for report in reports {
        let server = render::code(report.server.as_str());
        match (&report.finding, report.objection()) {
            (Finding::Approved { digest, .. }, _) => out!("- {server} is approved as `{digest}`"),
            (_, why) => out!(
                "- {server} **fails**: {}",
                render::code(&why.unwrap_or_default())
            ),
        }
        if let Finding::Refused { next, .. } = &report.finding {
            out!("  - next: {}", render::code(next));
        }
    }
    if let Some(caveat) = caveat {
        out!("\n{caveat}");
    }
    let diffs: Vec<_> = reports.iter().filter_map(Report::diff).cloned().collect();
    if !diffs.is_empty() {
        out!("\n{}", render::markdown(&diffs).trim_end());
    }
}

/// Reports a lockfile that failed verification as a finding. Other failures stay errors.
pub(super) fn refuse_lock(lock: &Path, failure: Failure, format: &FormatArgs) -> Result {
    if failure.exit != Exit::Misbehaviour {
        return Err(failure);
    }
    let file = located(lock);
    let message = format!(
        "{}; restore the file, or write it again with `consent lock`",
        failure.message
    );
    let finding = diff::Finding::new(Rule::LockTampered, Level::Critical, message);
    let diff = Diff::refusal(
        finding,
        &Context {
            server: &file,
            ..Context::default()
        },
    );
    format.report(
        vec![Diff {
            file: Some(file),
            ..diff
        }],
        Level::Info,
    )?;
    Ok(Exit::Misbehaviour)
}
