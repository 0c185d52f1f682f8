//! Reading a target: recording its launch, and starting it to see what it shows.

use consent_enforce::Reader;
use consent_launch as launch;
use consent_mcp::{
    capture,
    snapshot::{Content, Snapshot},
};
use consent_verdict::subject::{
    Kind, Launch, Subject, Tolerance,
    launch::{Choices, LiveLaunch},
};

use crate::{
    exit::{Failure, Result},
    target::{Local, Source, Target},
};

/// A subject as captured, and the tolerances that its noise would need.
pub struct Survey {
    pub subject: Subject,
    pub proposed: Vec<Tolerance>,
}

/// A launch that is ready to be recorded and started.
pub struct Prepared<'a> {
    pub live: &'a LiveLaunch,
    pub target: &'a Target,
    pub local: &'a Local,
}

impl Prepared<'_> {
    /// Records the launch, with the parts of `approved` wherever they still fit.
    pub fn record(&self, approved: Option<&Subject>, choices: &Choices) -> Launch {
        let (live, sealer) = (self.live, &self.local.sealer);
        match approved.and_then(|subject| subject.launch.as_ref()) {
            Some(approved) => live.record_following(approved, &live.identity(), choices, sealer),
            None => live.record(choices, sealer),
        }
    }

    /// The subject that this launch makes if its server still shows what `approved` holds.
    pub fn presumed(&self, launch: Launch, approved: &Subject) -> Subject {
        Subject {
            identity: self.live.identity(),
            launch: Some(launch),
            ..approved.clone()
        }
    }

    /// Whether there is a server to read, and not only code that the client runs itself.
    pub fn is_server(&self) -> bool {
        self.live.command.is_some() || self.live.url.is_some()
    }

    /// Starts the server as each kind of client would.
    pub fn capture(&self, mut launch: Launch) -> Result<Survey> {
        if let Some(unreadable) = launch.unreadable() {
            return Err(unreadable.into());
        }
        if !self.is_server() {
            let subject = Subject::new(self.live.identity(), Some(launch), Vec::new());
            return Ok(Survey {
                subject,
                proposed: Vec::new(),
            });
        }
        let reader = Reader {
            live: self.live,
            machine: &self.local.machine,
            timeout: self.target.timeout,
        };
        let capture = launch::first_run::<_, Failure>(
            self.live,
            reader.machine,
            &mut launch,
            |launch| Ok(reader.read(launch, None, capture::all)?),
            |launch| Ok(reader.read(launch, None, capture::once).map(drop)?),
        )?;
        let subject = Subject::new(self.live.identity(), Some(launch), capture.manifests);
        Ok(Survey {
            subject,
            proposed: capture.proposed,
        })
    }
}

impl Target {
    /// `live` with a floating package resolved, which runs the package manager.
    pub fn resolved(&self, live: &LiveLaunch, local: &Local) -> Result<LiveLaunch> {
        let mut live = live.clone();
        launch::resolve(&mut live, &local.machine, self.timeout)?;
        Ok(live)
    }

    /// The subject that the target amounts to, with no ledger to follow. A launch is started.
    pub fn survey(&self, local: &Local, choices: &Choices) -> Result<Survey> {
        match &self.source {
            Source::Launch(live) => {
                let prepared = Prepared {
                    live: &self.resolved(live, local)?,
                    target: self,
                    local,
                };
                prepared.capture(prepared.record(None, choices))
            }
            Source::Snapshot(snapshot) => Ok(Survey {
                subject: subject_of(snapshot, self.label.as_str())?,
                proposed: Vec::new(),
            }),
        }
    }
}

/// The subject of a snapshot, which cannot hold two items of one name.
pub fn subject_of(snapshot: &Snapshot, name: &str) -> Result<Subject> {
    if let Content::Observed { seen, .. } = &snapshot.content
        && let Some((kind, key)) = seen.repeated.first()
    {
        return Err(Failure::incomplete(format!(
            "two items of `{}` are both called {key:?}",
            kind.name()
        )));
    }
    Ok(snapshot.subject(name))
}

/// The number of distinct tools in `subject`.
pub fn tool_count(subject: &Subject) -> usize {
    let names = subject
        .manifests
        .iter()
        .flat_map(|manifest| manifest.list(Kind::Tools))
        .map(|(name, _)| name);
    std::collections::BTreeSet::from_iter(names).len()
}
