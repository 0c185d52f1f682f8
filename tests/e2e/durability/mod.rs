//! The fault campaign. Each test ends in a full audit, with no acknowledged record lost and no two
//! heads that disagree.

mod calls;
mod crashes;
mod disk;
mod hosted;
mod mirrors;
mod nodes;
mod power;
mod restores;
mod traffic;
mod witnesses;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{
        LazyLock, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    thread,
    time::Duration,
};

use consent_ledger::{Home, Ledger, Settings};
use consent_proof::{
    Digest,
    log::{self, Entry, Tree},
    lookup::{Receipt, Trust},
    statement::{Body, Load, Request},
};
use consent_server::{
    StoreError,
    store::{Folder, Scan},
};
use consent_verdict::{Submission, subject::Subject};

use crate::support::{
    Run, Service, User, address, eventually,
    http::{self, Reply},
    weather,
};

/// A user's ledger at an address that stays the same through restarts.
struct Site {
    user: User,
    address: String,
}

impl Site {
    fn new() -> Self {
        Self {
            user: User::new(),
            address: address(),
        }
    }

    /// One that is running, and has approved the lab server `weather`.
    fn with_approval() -> (Self, Service) {
        let site = Self::new();
        let service = site.serve(&[]);
        site.user.approve_lab("weather", weather("Weather."));
        (site, service)
    }

    fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    fn command(&self, more: &[&str]) -> Command {
        self.user
            .command(&[&["serve", "--listen", &self.address], more].concat())
    }

    #[track_caller]
    fn serve(&self, more: &[&str]) -> Service {
        Service::start(&mut self.command(more))
    }

    /// A path beside the user's home.
    fn path(&self, name: &str) -> String {
        self.user.root().join(name).display().to_string()
    }

    fn mirror_command(&self, address: &str, more: &[&str]) -> Command {
        self.user.command(
            &[
                &[
                    "mirror",
                    "--listen",
                    address,
                    "--data",
                    &self.path("mirror"),
                ],
                more,
            ]
            .concat(),
        )
    }

    #[track_caller]
    fn mirror(&self) -> Service {
        Service::start(&mut self.mirror_command(&address(), &[]))
    }

    fn check(&self) -> Run {
        self.user.on_lab("weather", &["check"])
    }

    /// `consent check` of the lab server, at other URLs.
    fn check_at(&self, urls: &str) -> Run {
        let args = ["check", "weather", "--", "consent", "lab", "weather.lab"];
        Run::of(self.user.command(&args).env("CONSENT_LEDGER", urls))
    }

    fn revoke(&self) -> Run {
        self.user
            .run(&["revoke", "weather", "--yes", "--reason", "a test"])
    }

    /// Audits the whole log, and that it has every head that this user saw.
    #[track_caller]
    fn verify(&self) {
        self.user.run(&["verify"]).exits(0);
    }

    fn set_policy(&self, text: &str) -> Run {
        self.user.write("policy.toml", text);
        self.user.run(&["policy", "set", "policy.toml", "--yes"])
    }

    /// The client crate, at other URLs.
    fn client_at(&self, urls: &str) -> Ledger {
        let home = Home::at(self.user.consent_home());
        let settings = Settings {
            url: urls.into(),
            ..home.settings().unwrap()
        };
        Ledger::open(home, settings).unwrap()
    }

    /// Runs `work` as on a machine that has seen nothing yet, and that is thrown away afterwards.
    fn as_a_stranger<T>(&self, work: impl FnOnce() -> T) -> T {
        let (trust, aside) = (self.user.consent_home().join("trust"), self.path("trust"));
        fs::rename(&trust, &aside).unwrap();
        let outcome = work();
        _ = fs::remove_dir_all(&trust);
        fs::rename(aside, trust).unwrap();
        outcome
    }
}

/// Opens the ledger at `data` in this process. A child that another test is just starting shares
/// the lock of an earlier opening until it has its own program, so that is waited out.
fn open_here(data: impl AsRef<Path>) -> Result<consent_server::Service, StoreError> {
    let mut opened = None;
    eventually("the folder is free", || {
        let service = consent_server::Service::open(Folder::new(data.as_ref()), None);
        !matches!(opened.insert(service), Err(StoreError::InUse(_)))
    });
    opened.unwrap()
}

/// Makes `to` a copy of the folder `from`.
fn copy(from: impl AsRef<Path>, to: impl AsRef<Path>) {
    _ = fs::remove_dir_all(&to);
    Run::of(
        Command::new("cp")
            .arg("-a")
            .arg(from.as_ref())
            .arg(to.as_ref()),
    )
    .exits(0);
}

fn is_ready(url: &str) -> bool {
    http::try_request(&format!("{url}/readyz"), None, None).is_ok_and(|reply| reply.status == 200)
}

/// The number of entries under the checkpoint at `url`.
fn size_at(url: &str) -> u64 {
    let reply = http::get(&format!("{url}/checkpoint"), None);
    log::claimed_size(&String::from_utf8_lossy(&reply.body)).unwrap_or(0)
}

/// `command`, with `tests/faults/shim.rs` preloaded.
fn with_shim(mut command: Command) -> Command {
    static SHIM: LazyLock<PathBuf> = LazyLock::new(|| {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/faults/shim.rs");
        let version = Digest::of(fs::read(source).unwrap()).hex();
        let shim = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("shim-{version}.so"));
        if !shim.exists() {
            let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
            let built = scratch.path().join("shim.so");
            let flags = [
                "--edition=2024",
                "--crate-type=cdylib",
                "-Cpanic=abort",
                "-Dwarnings",
                source,
                "-o",
            ];
            Run::of(Command::new("rustc").args(flags).arg(&built)).exits(0);
            fs::rename(built, &shim).unwrap();
        }
        shim
    });
    command.env("LD_PRELOAD", &*SHIM);
    command
}

/// Writes over plain HTTP, and remembers all that the ledger promised.
struct Promises {
    signer: Ledger,
    count: AtomicU64,
    receipts: Mutex<Vec<Receipt>>,
}

impl Promises {
    fn new(user: &User) -> Self {
        Self {
            signer: user.client(),
            count: AtomicU64::new(0),
            receipts: Mutex::default(),
        }
    }

    fn len(&self) -> usize {
        self.receipts.lock().unwrap().len()
    }

    fn send(&self, url: &str, body: Body, subject: Option<&Subject>) -> Option<Reply> {
        let body = serde_json::to_vec(&Submission::new(self.signer.sign(body), subject)).unwrap();
        let reply = http::try_request(&format!("{url}/v1/statements"), None, Some(&body)).ok()?;
        if reply.status == 200 {
            self.receipts
                .lock()
                .unwrap()
                .push(serde_json::from_slice(&reply.body).unwrap());
        }
        Some(reply)
    }

    /// Reports a first load, which stores no subject.
    fn load(&self, url: &str) -> Option<Reply> {
        let load = Load {
            caller: None,
            seen: None,
            digest: Digest::ZERO,
            server: "loaded".parse().unwrap(),
        };
        self.send(url, Body::Load(load), None)
    }

    /// Requests a new server, which changes the state and stores a subject.
    fn request(&self, url: &str) -> (Digest, Option<Reply>) {
        let name = format!("server-{}", self.count.fetch_add(1, Ordering::Relaxed));
        let subject = Subject::new(name.clone(), None, vec![Default::default()]);
        let (digest, server) = (subject.digest(), name.parse().unwrap());
        let request = Request {
            automatic: false,
            version: None,
            digest,
            identity: name,
            reason: String::new(),
            server,
        };
        (
            digest,
            self.send(url, Body::Request(request), Some(&subject)),
        )
    }

    /// Runs `work` while a thread for each of `urls` writes to it.
    fn under_load<T>(&self, urls: &[String], work: impl FnOnce() -> T) -> T {
        struct Done<'a>(&'a AtomicBool);
        impl Drop for Done<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        let is_done = AtomicBool::new(false);
        let write = |url: &str| {
            for round in (0..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                let reply = if round % 8 == 0 {
                    self.request(url).1
                } else {
                    self.load(url)
                };
                if reply.is_none_or(|reply| reply.status != 200) {
                    thread::sleep(Duration::from_millis(5));
                }
            }
        };
        thread::scope(|threads| {
            let _done = Done(&is_done);
            urls.iter().for_each(|url| _ = threads.spawn(|| write(url)));
            work()
        })
    }

    /// Audits the folder `data`, of which no service may be running, and looks for each promise.
    #[track_caller]
    fn assert_kept(&self, user: &User, data: impl AsRef<Path>) {
        let data = data.as_ref();
        user.run(&["verify", "--from", data.to_str().unwrap()])
            .exits(0);
        assert_promises_in(&entries(data), &self.receipts.lock().unwrap());
    }
}

fn entries(data: &Path) -> Vec<Entry> {
    let frames = Scan::new(&Folder::new(data).log()).unwrap();
    frames.map(|frame| frame.unwrap().entry).collect()
}

/// Each receipt's entry is in the log, each one's head is of it, and no smaller head is later.
#[track_caller]
fn assert_promises_in(entries: &[Entry], receipts: &[Receipt]) {
    let mut tree = Tree::default();
    entries.iter().for_each(|entry| tree.push(entry.hash()));
    let mut heads = Vec::new();
    for Receipt { entry, head, .. } in receipts {
        assert_eq!(
            entries.get(entry.index as usize),
            Some(entry),
            "an acknowledged record is lost"
        );
        let (size, lines) = (
            log::claimed_size(head).unwrap(),
            Vec::from_iter(head.lines()),
        );
        let root = tree
            .root(size)
            .map(|root| log::Proof(vec![root]).to_string());
        assert_eq!(root.as_deref(), Some(lines[3]), "a head is of another log");
        heads.push((size, lines[4].parse::<u64>().unwrap()));
    }
    heads.sort();
    assert!(
        heads.is_sorted_by_key(|(_, time)| time),
        "a smaller head was signed later"
    );
}

/// What `user` has verified of their ledger.
fn trust(user: &User) -> Trust {
    user.client().trust().unwrap()
}
