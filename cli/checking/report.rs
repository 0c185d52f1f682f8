//! The outcome of checking one server.

use consent_ledger::now;
use consent_proof::{Digest, ServerName, Time, lookup::Standing, statement::Scope, text::visible};
use consent_review::Diff;
use consent_verdict::verdict::{Approved, Reason};
use serde::Serialize;

use crate::{
    exit::Exit,
    output::{self, note, out},
    records::offline_caveat,
};

#[derive(Serialize)]
pub struct Report {
    pub server: ServerName,
    #[serde(flatten)]
    pub finding: Finding,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offline: Option<Offline>,
}

/// Says that a verdict rests on a saved answer.
#[derive(Serialize)]
pub struct Offline {
    age_seconds: u64,
    until: Time,
    #[serde(skip)]
    pub caveat: String,
}

impl Offline {
    pub fn of(standing: &Standing) -> Option<Self> {
        Some(Self {
            caveat: offline_caveat(standing)?,
            age_seconds: now().since(standing.dated()),
            until: standing.valid_until(),
        })
    }
}

#[derive(Serialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum Finding {
    Approved {
        digest: Digest,
        scope: Scope,
        /// The checks that were made.
        checked: String,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        endpoint_only: bool,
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
    pub fn approved(approved: &Approved, what: &str) -> Self {
        let (standing, found) = (approved.standing(), approved.newest());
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
            endpoint_only: found.content.subject().endpoint_only,
        };
        Self {
            server: standing.name().clone(),
            finding,
            offline: Offline::of(standing),
        }
    }

    /// The refusal of a server of which the lockfile says nothing.
    pub fn unlocked(label: &ServerName, diff: Option<Diff>) -> Self {
        let finding = Finding::Refused {
            reason: Reason::Unknown,
            detail: Some("it is not in the lockfile; approve it, then lock again".into()),
            diff: diff.map(Box::new),
            next: "consent lock".into(),
        };
        Self {
            server: label.clone(),
            finding,
            offline: None,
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
                endpoint_only,
            } => {
                let extent = if *endpoint_only {
                    ", endpoint only"
                } else {
                    ""
                };
                out!(
                    "{server} is approved{extent}\n  digest   {digest}\n  scope    {}\n  checked  {checked}",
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
        if let Some(offline) = &self.offline {
            out!("  {}", offline.caveat);
        }
    }
}
