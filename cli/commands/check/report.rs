//! The outcome of checking one server.

use consent_proof::{Digest, ServerName, lookup::Standing, statement::Scope, text::visible};
use consent_review::Diff;
use consent_verdict::verdict::{Approved, Reason};
use serde::Serialize;

use crate::{
    exit::Exit,
    output::{self, note, out},
};

#[derive(Serialize)]
pub struct Report {
    pub server: ServerName,
    #[serde(flatten)]
    pub finding: Finding,
}

#[derive(Serialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum Finding {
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

impl Report {
    /// The report that `what` was checked, and is `approved`.
    pub fn approved(standing: &Standing, approved: &Approved, what: &str) -> Self {
        let found = approved.newest();
        let reviewers =
            Vec::from_iter(found.approval.reviewers.iter().map(|name| name.as_str())).join(" and ");
        let (index, size) = (found.approval.latest.index, standing.held().head().size);
        let checked = format!(
            "{what}, against what {reviewers} signed at entry {index}; not revoked as of {size} entries"
        );
        let finding = Finding::Approved {
            digest: found.content.digest(),
            scope: found.approval.scope().clone(),
            checked,
        };
        Self {
            server: standing.name().clone(),
            finding,
        }
    }

    pub fn exit(&self) -> Exit {
        match self.finding {
            Finding::Approved { .. } => Exit::Success,
            Finding::Refused { reason, .. } => reason.into(),
            Finding::Error { exit, .. } => exit,
        }
    }

    pub fn print(&self) {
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
