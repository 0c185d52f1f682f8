//! The entries in a user's configs that are not both approved and guarded.

use std::path::PathBuf;

use consent_configs::{Entry, Inventory, Usage};
use consent_ledger::Ledger;
use consent_proof::{ServerName, text::visible};
use consent_verdict::verdict::Reason;
use serde::Serialize;

use crate::{
    exit::Result,
    notices::Notice,
    output::out,
    person,
    selection::{Local, is_named, name_of},
    verdicts,
};

/// An entry that a client would start.
#[derive(Serialize)]
pub struct Gap {
    pub label: ServerName,
    client: &'static str,
    file: PathBuf,
    pub guarded: bool,
    /// Why its launch is not approved.
    pub refusal: Option<Reason>,
}

/// Whether a client would start `entry` somewhere, and an approval can say what it runs.
pub fn is_coverable(entry: &Entry) -> bool {
    entry.usage == Usage::Active && entry.uncovered.is_none() && entry.launch.is_ok()
}

impl Gap {
    /// Those of `inventory`, or only those called `name`.
    pub fn all(
        ledger: &Ledger,
        local: &Local,
        inventory: Inventory,
        name: Option<&ServerName>,
    ) -> Result<Vec<Self>> {
        let mut entries = inventory.entries;
        entries.retain(|it| is_coverable(it) && name.is_none_or(|name| is_named(it, name)));
        let judged = verdicts::judge(ledger, local, &entries, None)?;
        let (mut gaps, changed) = (Vec::new(), Notice::changed(ledger)?);
        for (entry, judged) in entries.iter().zip(judged) {
            let Some(mut judged) = judged else { continue };
            if judged.refusal.is_none() && changed.contains(&name_of(entry)) {
                judged.refusal = Some(Reason::Changed);
            }
            // Code that the client runs itself, or a server that serves a guard no tool, can have none.
            let is_server =
                (entry.launch.iter()).any(|it| it.command.is_some() || it.url.is_some());
            let lacks_guard = entry.guard.is_none() && is_server && !judged.is_endpoint_only;
            if lacks_guard || judged.refusal.is_some() {
                gaps.push(Self {
                    label: name_of(entry),
                    client: entry.location.client.id,
                    file: entry.location.path.to_string_lossy().into_owned().into(),
                    guarded: entry.guard.is_some(),
                    refusal: judged.refusal,
                });
            }
        }
        Ok(gaps)
    }

    pub fn print(all: &[Self], local: &Local) {
        for (guarded, title) in [
            (false, "Unguarded, so they start whatever the ledger says:"),
            (true, "Guarded, but not approved:"),
        ] {
            let mut gaps = all.iter().filter(|gap| gap.guarded == guarded).peekable();
            if gaps.peek().is_some() {
                out!("\n{title}");
            }
            for gap in gaps {
                let verdict = match gap.refusal {
                    None => "approved".into(),
                    Some(Reason::Unknown) => "new, and not approved".into(),
                    Some(reason) => reason.to_string(),
                };
                let file = local.short(&gap.file);
                let file = visible(&file.to_string_lossy()).into_owned();
                out!("  {} in {file} is {verdict}", gap.label);
            }
        }
    }

    /// Says what would close them, if `setup` can.
    pub fn advise<'a>(all: impl IntoIterator<Item = &'a Self>) {
        let is_due = |gap: &Self| !gap.guarded || gap.refusal.is_some_and(Reason::needs_review);
        if all.into_iter().any(is_due) && !person::is_agent() {
            out!("To have them reviewed and guarded:\n  consent setup");
        }
    }
}
