//! Keeping one running guard's notice up to date.

use std::sync::{Arc, Mutex, PoisonError};

use consent_enforce::LedgerJudge;
use consent_launch::{CommandLine, variables};
use consent_ledger::now;
use consent_mcp::{Line, relay::Report};
use consent_proof::Digest;
use consent_verdict::{
    subject::launch::{Choices, LiveLaunch, Part, Scrubber},
    verdict::{Content, Reason},
};

use super::Guarded;
use crate::{
    notices::{self, Notice},
    output::note,
    remote,
};

/// Keeps one running guard's notice up to date.
pub(super) struct Noticeboard {
    guarded: Arc<Guarded>,
    notice: Mutex<Option<Notice>>,
}

impl Noticeboard {
    pub fn new(guarded: &Arc<Guarded>) -> Self {
        Self {
            guarded: Arc::clone(guarded),
            notice: Mutex::default(),
        }
    }

    pub fn post(&self, report: &Report, judge: &LedgerJudge) {
        let Guarded { label, ledger, .. } = &*self.guarded;
        let standing = judge.standing();
        let mut kept = self.notice.lock().unwrap_or_else(PoisonError::into_inner);
        kept.take_if(|notice| standing.is_some_and(|standing| notice.is_superseded(standing)));
        if matches!(report, Report::Load(_)) {
            // Whatever an earlier run refused here is over.
            if kept.is_none() {
                self.guarded.notice().remove(ledger.home());
            }
            return;
        }
        let notice = kept.get_or_insert_with(|| self.guarded.notice());
        notice.time = now();
        notice.target = target(&self.guarded, judge.launch(), &judge.secrets());
        if let Some(standing) = standing {
            notice.server = standing.name().clone();
            notice.entries = Some(standing.held().head().size);
        }
        let refused = judge.last_refusal();
        let nearest = refused.and_then(|refused| refused.nearest.as_deref());
        notice.launch_differs = nearest.is_some_and(|nearest| !nearest.launch.is_empty());
        notice.unconfirmed = refused.is_some_and(|it| it.reason == Reason::Unconfirmed);
        notice.exported.clear();
        let launch = judge.launch();
        if notice.unconfirmed {
            for name in &judge.unconfirmed_exports() {
                let value = self.guarded.machine.var(name);
                let value = value.filter(|value| !variables::holds_password(name, value));
                notice.exported.insert(name.clone(), value.map(Into::into));
            }
        }
        notice.needs_review = refused.map_or(
            notice.approved.is_some() || matches!(report, Report::Drift { .. }),
            |refused| refused.reason.needs_review(),
        );
        match report {
            Report::Refusal {
                reason,
                tool,
                is_waived,
                ..
            } => {
                let tool = tool.iter().map(|tool| format!(" ({tool})"));
                let outcome = if *is_waived {
                    "refused, were the policy not report-only"
                } else {
                    "refused"
                };
                let reason = format!("{outcome}: {reason}{}", String::from_iter(tool));
                note!("consent: {label}: {reason}; see `consent status`");
                notice.reasons.insert(reason);
            }
            Report::Drift {
                approved, fields, ..
            } => {
                notice.fields.clone_from(fields);
                if let Some(missing) = missing_variables(approved, launch) {
                    note!("consent: {label}: {missing}");
                    notice.reasons.insert(missing);
                }
                notice.approved = Some(approved.digest());
                notice.presumed = (notice
                    .launch_differs
                    .then(|| self.presumed(approved, judge)))
                .flatten();
            }
            Report::Load(_) => {}
        }
        notice.save(ledger.home());
    }

    /// A package's version or a secret's source may be recorded otherwise by `approve`.
    fn presumed(&self, approved: &Content, judge: &LedgerJudge) -> Option<Digest> {
        let live = judge.launch();
        if live.package.is_some() || !judge.secrets().is_empty() {
            return None;
        }
        Some(notices::presumed(live, approved.subject(), &self.guarded.sealer)?.digest())
    }
}

/// Says so if `live` only lacks a value, as when its client was started from another shell. A new
/// review would approve the server without it.
fn missing_variables(approved: &Content, live: &LiveLaunch) -> Option<String> {
    let names = approved.subject().launch.as_ref()?.env.keys();
    let missing = Vec::from_iter(names.map(String::as_str).filter(|name| {
        live.env.get(*name).is_none_or(|value| value.absent)
            && !live.own.exported.values.contains_key(*name)
    }));
    (!missing.is_empty()).then(|| {
        format!(
            "it was approved with {}, which is not set here. Export that before you start the client, \
             or put it in the entry; a new review would approve it without",
            missing.join(", ")
        )
    })
}

/// The guard's own arguments, as they would be typed in a shell that lacks the client's variables.
fn target(guarded: &Guarded, launch: &LiveLaunch, secrets: &Scrubber) -> Vec<String> {
    let CommandLine {
        env, cwd, command, ..
    } = match &guarded.line {
        Line::Command(line) => line,
        Line::Remote(line) => {
            let secrets = launch.scrubber([&launch.record(&Choices::default(), &*guarded.sealer)]);
            return remote::words(line)
                .iter()
                .map(|word| secrets.text(word).into_owned())
                .collect();
        }
    };
    let recorded = launch.record(&Choices::default(), &*guarded.sealer);
    let is_plain = |part: &Part| matches!(part, Part::Text(_) | Part::Place(_));
    let mut words = Vec::new();
    for variable in env {
        let name = variable.split('=').next().unwrap_or_default();
        let value = launch
            .env
            .get(name)
            .filter(|value| !value.absent)
            .map(|value| value.expose());
        let is_plain = recorded
            .env
            .get(name)
            .is_some_and(|parts| parts.0.iter().all(is_plain));
        let variable = match value {
            Some(value) if is_plain => format!("{name}={value}"),
            _ if variable.contains('=') => format!("{name}={}", Scrubber::MARK),
            _ => name.into(),
        };
        words.extend(["--env".into(), variable]);
    }
    words.extend(
        cwd.iter()
            .flat_map(|cwd| ["--cwd".into(), cwd.display().to_string()]),
    );
    words.push("--".into());
    words.extend(command.iter().cloned());
    words
        .iter()
        .map(|word| secrets.text(word).into_owned())
        .collect()
}
