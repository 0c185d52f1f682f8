//! Reports wait on disk until the ledger has taken them.
//!
//! A report's file is named by its content, so the guards of one user, however many, keep one copy.
//! Whoever holds the folder's lock delivers. A delivered report leaves an empty mark, which keeps
//! it from being made again.

use std::{
    fs, io,
    path::PathBuf,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use consent_ledger::{Error, Ledger, Standing, files, now};
use consent_mcp::relay::Report;
use consent_proof::{
    Digest, Principal, json,
    statement::{Body, Drift, Load, Refusal},
};
use consent_verdict::subject::Subject;

const RETRY: Duration = Duration::from_secs(2);

/// The most reports that wait. Later ones are dropped, and made again if their cause remains.
const MAX_WAITING: usize = 1000;

/// How long the mark of a refusal or a drift keeps the same one from being recorded, in seconds.
const DAY: u64 = 24 * 3600;

/// One user's reports for one ledger.
#[derive(Clone)]
pub struct Spool {
    ledger: Ledger,
    folder: PathBuf,
}

impl Spool {
    /// The spool in `ledger`'s home.
    pub fn new(ledger: &Ledger) -> Self {
        let settings = ledger.settings();
        let owner = Digest::of(format!("{} {}", settings.ledger, settings.principal));
        Self {
            folder: ledger.home().data.join("reports").join(owner.hex()),
            ledger: ledger.clone(),
        }
    }

    /// Keeps a relay's report on the server of `standing`, unless the ledger has it already.
    /// A gateway names the `caller` whom it refused.
    pub fn add(
        &self,
        report: Report,
        standing: &Standing,
        caller: Option<&Principal>,
    ) -> io::Result<()> {
        let (server, mut subject) = (standing.name().clone(), None);
        let body = match report {
            Report::Load(digest) => Body::Load(Load { digest, server }),
            Report::Refusal {
                approved,
                reason,
                tool,
            } => Body::Refusal(Refusal {
                caller: caller.map(Principal::to_string),
                digest: approved,
                policy: standing.held().authority().policy_version(),
                reason,
                server,
                tool,
            }),
            Report::Drift {
                approved,
                fields,
                manifest,
            } => {
                let old = approved.subject();
                subject = manifest.map(|manifest| {
                    let new =
                        Subject::new(old.identity.clone(), old.launch.clone(), vec![manifest]);
                    new.tolerating(old.tolerances.iter().cloned()).bytes()
                });
                let (approved, digest) = (approved.digest(), subject.as_ref().map(Digest::of));
                let mut open = standing.server().requests.iter();
                if open
                    .any(|o| o.stale == Some(approved) && (digest.is_none() || o.digest == digest))
                {
                    return Ok(());
                }
                Body::Drift(Drift {
                    approved,
                    digest: digest.filter(|digest| *digest != approved),
                    fields,
                    server,
                })
            }
        };
        let latest = standing.approvals().first().map(|one| one.latest.index);
        self.keep(
            &body,
            subject.filter(|_| body.stored_subject().is_some()),
            latest,
        )
    }

    /// Keeps `body` with the bytes of the subject that it names. A load is made once. Anything
    /// else is made once a day, and again after a newer approval than `latest`.
    pub fn keep(
        &self,
        body: &Body,
        subject: Option<Vec<u8>>,
        latest: Option<u64>,
    ) -> io::Result<()> {
        let record = json::record(body);
        let name = match body {
            Body::Load(_) => format!("once-{}", Digest::of(&record).hex()),
            _ => {
                let report = Digest::of_parts(&[&record, &latest.unwrap_or(0).to_be_bytes()]);
                format!("{}-{}", today(), report.hex())
            }
        };
        let paths = ["sent", "waiting"].map(|stage| self.folder.join(stage).join(&name));
        if paths.iter().any(|path| path.exists()) || self.waiting() >= MAX_WAITING {
            return Ok(());
        }
        let [_, path] = paths;
        files::replace(
            &path,
            &[record, vec![b'\n'], subject.unwrap_or_default()].concat(),
        )
    }

    /// How many reports wait.
    pub fn waiting(&self) -> usize {
        self.files("waiting").len()
    }

    /// Sends what waits, oldest first, and says whether nothing is left.
    pub fn deliver(&self) -> bool {
        if self.waiting() == 0 {
            return true;
        }
        let lock = files::options().open(self.folder.join("lock"));
        let Some(_lock) = lock.ok().filter(|lock| lock.try_lock().is_ok()) else {
            return false;
        };
        let mut waiting = self.files("waiting");
        waiting.sort_by_cached_key(|file| file.metadata().and_then(|meta| meta.modified()).ok());
        let is_delivered = waiting.iter().all(|file| self.send(file).is_some());
        let today = format!("{}-", today());
        for mark in self.files("sent") {
            let name = mark.file_name().to_string_lossy().into_owned();
            if !name.starts_with("once-") && !name.starts_with(&today) {
                _ = fs::remove_file(mark.path());
            }
        }
        is_delivered
    }

    /// `None` says to try again later.
    fn send(&self, file: &fs::DirEntry) -> Option<()> {
        let bytes = fs::read(file.path()).ok()?;
        let mut parts = bytes.splitn(2, |&byte| byte == b'\n');
        let body = parts
            .next()
            .and_then(|body| serde_json::from_slice::<Body>(body).ok());
        // Whoever can write this folder must not get an approval signed by it.
        let body = body.filter(|b| matches!(b, Body::Drift(_) | Body::Refusal(_) | Body::Load(_)));
        if let Some(body) = body {
            let subject = body.stored_subject().zip(parts.next());
            let subject = subject.and_then(|(digest, bytes)| Subject::open(bytes, digest).ok());
            match self.ledger.submit(body, subject.as_ref()) {
                // The ledger has refused the report itself, and always would.
                Ok(_)
                | Err(Error::Rejected {
                    status: 400 | 409 | 413 | 422,
                    ..
                }) => {}
                Err(_) => return None,
            }
            files::replace(&self.folder.join("sent").join(file.file_name()), b"").ok()?;
        }
        fs::remove_file(file.path()).ok()
    }

    fn files(&self, stage: &str) -> Vec<fs::DirEntry> {
        let files = fs::read_dir(self.folder.join(stage)).into_iter().flatten();
        let is_whole = |file: &fs::DirEntry| !file.file_name().to_string_lossy().starts_with('.');
        files.flatten().filter(is_whole).collect()
    }
}

fn today() -> u64 {
    now().millis() / 1000 / DAY
}

type Job = Box<dyn FnOnce(&Spool) + Send>;

/// Fills a spool and delivers it, each on a thread of its own, so that no call waits for either.
#[derive(Clone)]
pub struct Reporter {
    jobs: mpsc::Sender<Job>,
    deliveries: mpsc::Sender<Option<mpsc::Sender<()>>>,
}

impl Reporter {
    /// Starts with whatever earlier runs have left in `spool`.
    pub fn start(spool: Spool) -> Self {
        let (jobs, queue) = mpsc::channel::<Job>();
        let (deliveries, requests) = mpsc::channel();
        let (own, deliver) = (spool.clone(), deliveries.clone());
        thread::spawn(move || {
            for job in queue {
                job(&own);
                _ = deliver.send(None);
            }
        });
        thread::spawn(move || {
            let mut waiter = None;
            loop {
                let patience = if spool.deliver() {
                    Duration::MAX
                } else {
                    RETRY
                };
                drop(waiter);
                waiter = match requests.recv_timeout(patience) {
                    Err(RecvTimeoutError::Disconnected) => return,
                    request => request.ok().flatten(),
                };
            }
        });
        Self { jobs, deliveries }
    }

    /// Runs `job` in the background, and then delivers.
    pub fn later(&self, job: impl FnOnce(&Spool) + Send + 'static) {
        _ = self.jobs.send(Box::new(job));
    }

    /// Waits at most `patience` for the jobs so far, and for one attempt to deliver.
    pub fn finish(&self, patience: Duration) {
        let (waiter, done) = mpsc::channel();
        let deliveries = self.deliveries.clone();
        self.later(move |_| _ = deliveries.send(Some(waiter)));
        _ = done.recv_timeout(patience);
    }
}
