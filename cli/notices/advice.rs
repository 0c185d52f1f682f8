//! What to run about a guard's notice.

use std::{collections::BTreeSet, env};

use consent_configs::{Entry, Usage};
use consent_launch::{CachedSealer, Machine};
use consent_ledger::Ledger;
use consent_proof::{Digest, ServerName, lookup::Standing, statement::Role};
use serde::Serialize;

use super::{Notice, presumed};
use crate::{
    exit::Result,
    output::{command_line, out},
    person,
    prompt::has_terminal,
    selection::{Local, is_named},
    verdicts::{self, Judged},
};

/// A notice that still stands, and the command that would settle it.
#[derive(Serialize)]
pub struct Advice {
    #[serde(flatten)]
    notice: Notice,
    next: Option<String>,
}

impl Notice {
    /// Whether a reviewer has approved the server since.
    pub fn is_superseded(&self, standing: &Standing) -> bool {
        let mut approvals = standing.approvals().iter().filter(|one| one.is_quorate());
        approvals.any(|one| self.entries.is_some_and(|size| one.latest.index >= size))
    }

    /// The servers whose guards found other tools than were approved, for which nobody has signed since.
    pub fn changed(ledger: &Ledger) -> Result<BTreeSet<ServerName>> {
        let mut changed = BTreeSet::new();
        for notice in Self::all(ledger.home(), None) {
            let is_drift =
                notice.needs_review && notice.approved.is_some() && !notice.launch_differs;
            if is_drift && !notice.is_superseded(&*ledger.lookup(&notice.server)?) {
                changed.insert(notice.label);
            }
        }
        Ok(changed)
    }

    /// The config entry that started this guard, and whether its name alone picks it. Of several,
    /// it is one that is refused.
    fn entry(&self, ledger: &Ledger, local: &Local) -> Option<(Entry, bool)> {
        let local = Local {
            machine: Machine {
                cwd: self.folder.clone(),
                ..local.machine.clone()
            },
            sealer: CachedSealer::new(Some(ledger.home())),
        };
        let mut entries = local.inventory(None).entries;
        entries.retain(|entry| is_named(entry, &self.label) && entry.usage == Usage::Active);
        let is_alone = entries.len() == 1;
        let judged = verdicts::judge(ledger, &local, &entries, None).ok()?;
        let is_refused = |it: &Option<Judged>| it.as_ref().is_some_and(|it| it.refusal.is_some());
        let ranked = entries.into_iter().zip(judged.iter().map(is_refused));
        let best = ranked.min_by_key(|(entry, is_refused)| (entry.guard.is_none(), !is_refused));
        best.map(|(entry, _)| (entry, is_alone))
    }

    /// What a command must begin with to run in the guard's folder.
    fn change_folder(&self) -> String {
        if env::current_dir().is_ok_and(|here| here == self.folder) {
            return String::new();
        }
        format!(
            "cd {} && ",
            command_line([self.folder.display().to_string()])
        )
    }

    /// The command that confirms its values, even in a shell that lacks the client's variables.
    fn confirmation(&self, is_in_a_config: bool) -> String {
        let assigned = self.exported.iter().filter_map(|(name, value)| {
            let value = value
                .as_ref()
                .filter(|it| env::var(name).ok().as_ref() != Some(it))?;
            Some(format!("{name}={value}"))
        });
        let mut words = Vec::from_iter(assigned);
        if !words.is_empty() {
            words.insert(0, "env".into());
        }
        words.extend(["consent".into(), "wrap".into()]);
        if self.exported.is_empty() || is_in_a_config {
            words.push(self.label.to_string());
        }
        self.change_folder() + &command_line(words)
    }

    /// The digest that `entry` will have if its server still shows what was approved. A config
    /// knows where a value came from, so this can differ from what the guard presumed.
    fn presumed_of(&self, entry: &Entry, ledger: &Ledger, local: &Local) -> Option<Digest> {
        let content = ledger.subject(self.presumed.and(self.approved)?).ok()??;
        let (old, mut live) = (content.subject(), entry.launch.clone().ok()?);
        live.measure(&old.launch).ok()?;
        Some(presumed(&live, old, &local.sealer)?.digest())
    }

    fn next(&self, standing: &Standing, ledger: &Ledger, local: &Local) -> Option<String> {
        if person::is_agent() {
            return None;
        }
        if self.unconfirmed {
            return Some(self.confirmation(self.entry(ledger, local).is_some()));
        }
        let mut roles = standing.held().authority().roles(standing.principal());
        let is_reviewer = roles.any(|role| role == Role::Reviewer);
        // On a terminal the reviewer is shown the change and asked. A script must name it.
        let expect = |digest: Option<Digest>| match digest {
            Some(digest) if is_reviewer && !has_terminal() => format!(" --expect {digest}"),
            _ => String::new(),
        };
        let mut requests = standing.server().requests.iter();
        let drift = requests.find(|open| open.stale.is_some() && open.stale == self.approved);
        if let Some(drift) = drift.filter(|drift| drift.digest.is_some() && !self.launch_differs) {
            let (id, expect) = (drift.id, expect(drift.digest));
            return Some(format!("consent approve --request {id}{expect}"));
        }
        let mut requests = standing.server().requests.iter();
        let has_asked =
            requests.any(|it| it.stale.is_none() && it.principal == *standing.principal());
        if !self.needs_review || has_asked && !is_reviewer {
            return None;
        }
        // A config has the values of the variables, which a shell may lack.
        let (digest, target) = match self.entry(ledger, local) {
            Some((entry, is_alone)) => {
                let file = entry.location.path.display().to_string();
                let words = if is_alone {
                    Vec::new()
                } else {
                    vec!["--config".into(), file]
                };
                (self.presumed_of(&entry, ledger, local), words)
            }
            None => (self.presumed, self.target.clone()),
        };
        let (enter, label) = (self.change_folder(), command_line([self.label.as_str()]));
        let verb = if is_reviewer { "approve" } else { "request" };
        let line = format!(
            "{enter}consent {verb} {label}{} {}",
            expect(digest),
            command_line(target)
        );
        Some(line.trim_end().into())
    }
}

impl Advice {
    /// The advice on each of `notices` that no approval has superseded.
    pub fn on(notices: Vec<Notice>, ledger: &Ledger, local: &Local) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for notice in notices {
            let standing = ledger.lookup(&notice.server)?;
            if notice.is_superseded(&standing) {
                notice.remove(ledger.home());
            } else {
                let next = notice.next(&standing, ledger, local);
                all.push(Self { notice, next });
            }
        }
        Ok(all)
    }

    pub fn is_for(&self, label: &ServerName) -> bool {
        self.notice.label == *label && !self.notice.is_warning
    }

    pub fn print(&self) {
        self.notice.print();
        if let Some(next) = &self.next {
            let purpose = match self.notice.unconfirmed {
                true if !self.notice.exported.is_empty() => "To say whether the server gets them",
                true => {
                    "To confirm the values in your own config (those in a project's file need a review)"
                }
                false => "To have it reviewed",
            };
            out!("  {purpose}:\n    {next}");
        }
    }
}
