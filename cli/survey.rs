//! Reading a target: recording its launch, and starting it to see what it shows.

use consent_enforce::{Reader, held};
use consent_launch as launch;
use consent_ledger::Ledger;
use consent_mcp::{
    capture,
    protocol::Era,
    snapshot::{Content, Snapshot},
};
use consent_proof::Format;
use consent_proof::text::visible;
use consent_verdict::subject::{
    Kind, Launch, Subject, Tolerance,
    launch::{Choices, LiveLaunch},
    tolerance::Rule,
};
use consent_verdict::verdict::{Match, Seen};

use crate::{
    blocks,
    exit::{Failure, Result},
    output::note,
    prompt::Consent,
    records::approved_contents,
    release::Settler,
    selection::{Input, Local, Target},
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

    /// Starts the server as each kind of client would, in `era` or in each. What `tolerances` leave
    /// unpinned is not read.
    pub fn capture(
        &self,
        mut launch: Launch,
        tolerances: &[Tolerance],
        era: Option<Era>,
    ) -> Result<Survey> {
        let (held, machine) = (blocks::latest_head()?, &self.local.machine);
        let has_blocks = held
            .iter()
            .any(|it| !it.authority().block_list().is_empty());
        match launch::fetched(self.live, machine, self.target.timeout) {
            Ok(fetches) if machine.format == Format::Two => launch.fetches = fetches,
            Ok(_) => {}
            Err(error) if has_blocks => return Err(error.into()),
            Err(error) => note!("warning: a block of its package would not stop it: {error}"),
        }
        if let Some(held) = held {
            blocks::refuse(held.authority(), &self.target.label, |blocks| {
                blocks.against_launch(&self.live.identity(), Some(&launch))
            })?;
        }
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
        let pieces = self.live.headers.values().flat_map(|value| &value.pieces);
        for unset in pieces.filter_map(|piece| piece.missing()) {
            let (label, source) = (&self.target.label, visible(&unset.source));
            note!("{label}: `{source}` has no value here, so its header lacks it");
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
            |launch| {
                Ok(reader.read(launch, None, |server, options| {
                    capture::all(
                        server,
                        capture::Options {
                            tolerances,
                            era,
                            ..options
                        },
                    )
                })?)
            },
            |launch| {
                Ok(reader
                    .read(launch, None, |server, options| {
                        capture::once(
                            server,
                            capture::Options {
                                tolerances,
                                era,
                                ..options
                            },
                        )
                    })
                    .map(drop)?)
            },
        )?;
        for text in &capture.notes {
            note!("{}: {text}", self.target.label);
        }
        let mut subject = Subject::new(self.live.identity(), Some(launch), capture.manifests);
        if capture.has_unpinnable_resources {
            subject = subject.tolerating([Tolerance::of_list(Rule::Unserved, Kind::Resources)]);
        }
        Ok(Survey {
            subject,
            proposed: capture.proposed,
        })
    }
}

impl Target {
    /// The approvals of the server that `live` is, as far as they can be learnt.
    fn signed(&self, live: &LiveLaunch, local: &Local) -> Vec<Match> {
        let find = || {
            let (ledger, held) = (Ledger::from_env()?, held(live));
            let seen = Seen::launch(&held, &local.sealer);
            approved_contents(
                &ledger,
                &ledger.find(&self.label, &live.identity(), &seen)?.0,
            )
        };
        match live.package {
            Some(_) => find().unwrap_or_default(),
            None => Vec::new(),
        }
    }

    /// The subject that the target amounts to. A launch is started. A package gets the lock that
    /// reviewers have signed for its release, if this user has a ledger that holds one.
    pub fn survey(&self, local: &Local, choices: &Choices) -> Result<Survey> {
        match &self.source {
            Input::Launch(live) => {
                // Locking may build a source package, so that waits for this too.
                if let Some(held) = blocks::latest_head()? {
                    blocks::refuse(held.authority(), &self.label, |blocks| {
                        blocks.against_live(live)
                    })?;
                }
                let mut live = (**live).clone();
                let signed = self.signed(&live, local);
                if self.guard().is_some() {
                    let is_locked = signed
                        .iter()
                        .any(|found| found.content.subject().lock().is_some());
                    launch::inspect(&mut live, &local.machine, !is_locked)?;
                }
                Settler {
                    machine: &local.machine,
                    timeout: self.timeout,
                    // To run the server is what the command is for.
                    consent: Consent { yes: true },
                    relocks: false,
                    asks_later: false,
                    signed: signed
                        .iter()
                        .flat_map(|found| &found.content.subject().launch)
                        .collect(),
                }
                .settle(&mut live)?;
                let prepared = Prepared {
                    live: &live,
                    target: self,
                    local,
                };
                prepared.capture(prepared.record(None, choices), &[], None)
            }
            Input::Snapshot(snapshot) => Ok(Survey {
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
