//! What a guard leaves for `consent status`, as clients show little of a server's errors.

use std::{
    collections::BTreeSet,
    env, fs,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use consent_enforce::LedgerJudge;
use consent_launch::CommandLine;
use consent_ledger::{Home, files, now};
use consent_mcp::{Line, relay::Report};
use consent_proof::{Digest, ServerName, Time, text::visible};
use consent_verdict::{
    subject::{
        Subject,
        launch::{Choices, LiveLaunch, Part, Scrubber},
    },
    verdict::{Content, Reason},
};
use serde::{Deserialize, Serialize};

use super::Guarded;
use crate::{
    output::{note, out},
    remote,
};

/// Why one guard, in one folder, last refused something. It holds no secret.
#[derive(Clone, Serialize, Deserialize)]
pub struct Notice {
    /// What the client's config calls the server.
    pub label: ServerName,
    /// What the ledger calls it.
    pub server: ServerName,
    pub folder: PathBuf,
    pub time: Time,
    pub reasons: BTreeSet<String>,
    /// The changed fields and items.
    pub fields: Vec<String>,
    /// The approved subject that it differs from.
    pub approved: Option<Digest>,
    /// The size of the ledger then. A later approval supersedes the notice.
    pub entries: Option<u64>,
    /// Whether a review is what it lacks, as against a reviewer having decided against it.
    pub needs_review: bool,
    pub launch_differs: bool,
    /// Whether all that it lacks is its user's yes to the value of a slot.
    #[serde(default)]
    pub unconfirmed: bool,
    /// The arguments that name the launch, after its label.
    pub target: Vec<String>,
    /// The digest of the changed launch, if its server still shows what was approved.
    pub presumed: Option<Digest>,
}

impl Notice {
    fn new(label: &ServerName) -> Self {
        Self {
            label: label.clone(),
            server: label.clone(),
            folder: env::current_dir().unwrap_or_default(),
            time: now(),
            reasons: BTreeSet::new(),
            fields: Vec::new(),
            approved: None,
            entries: None,
            needs_review: false,
            launch_differs: false,
            unconfirmed: false,
            target: Vec::new(),
            presumed: None,
        }
    }

    pub(super) fn of_failure(label: &ServerName, why: &str) -> Self {
        Self {
            reasons: [why.into()].into(),
            ..Self::new(label)
        }
    }

    /// This user's notices, oldest first: all of them, or those on the server `name`.
    pub fn all(home: &Home, name: Option<&ServerName>) -> Vec<Self> {
        let files = fs::read_dir(folder(home)).into_iter().flatten().flatten();
        let read = |file: fs::DirEntry| serde_json::from_slice(&fs::read(file.path()).ok()?).ok();
        let mut notices: Vec<Self> = files.filter_map(read).collect();
        notices.retain(|notice| {
            name.is_none_or(|name| [&notice.label, &notice.server].contains(&name))
        });
        notices.sort_by_key(|notice| notice.time);
        notices
    }

    fn path(&self, home: &Home) -> PathBuf {
        let place = self.folder.as_os_str().as_encoded_bytes();
        folder(home).join(Digest::of_parts(&[self.label.as_str().as_bytes(), b"\0", place]).hex())
    }

    pub(super) fn save(&self, home: &Home) {
        // The refusal stands whether or not it can be explained later.
        _ = serde_json::to_vec(self).map(|bytes| files::replace(&self.path(home), &bytes));
    }

    pub(super) fn remove(&self, home: &Home) {
        _ = fs::remove_file(self.path(home));
    }

    pub fn print(&self) {
        let folder = self.folder.display().to_string();
        out!(
            "\nThe guard of {} in {}, at {}:",
            self.label,
            visible(&folder),
            self.time
        );
        self.reasons
            .iter()
            .for_each(|why| out!("  {}", visible(why)));
        if !self.fields.is_empty() {
            out!("  not as approved: {}", visible(&self.fields.join(", ")));
        }
    }
}

fn folder(home: &Home) -> PathBuf {
    home.data.join("notices")
}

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
                Notice::new(label).remove(ledger.home());
            }
            return;
        }
        let notice = kept.get_or_insert_with(|| Notice::new(label));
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
        notice.needs_review = refused.map_or(
            notice.approved.is_some() || matches!(report, Report::Drift { .. }),
            |refused| refused.reason.needs_review(),
        );
        match report {
            Report::Refusal { reason, tool, .. } => {
                let tool = tool.iter().map(|tool| format!(" ({tool})"));
                let reason = format!("refused: {reason}{}", String::from_iter(tool));
                note!("consent: {label}: {reason}; see `consent status`");
                notice.reasons.insert(reason);
            }
            Report::Drift {
                approved, fields, ..
            } => {
                notice.fields.clone_from(fields);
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
        let (old, live, sealer) = (approved.subject(), judge.launch(), &*self.guarded.sealer);
        let (launch, identity) = (old.launch.as_ref()?, live.identity());
        let is_plain = live.package.is_none() && judge.secrets().is_empty();
        is_plain.then(|| {
            let launch =
                Some(live.record_following(launch, &identity, &Choices::default(), sealer));
            Subject {
                identity,
                launch,
                ..old.clone()
            }
            .digest()
        })
    }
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
