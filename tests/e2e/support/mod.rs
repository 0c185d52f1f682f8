//! What the tests share: a user with a throw-away home, their service, and a lab server.

pub mod archive;
#[allow(dead_code, reason = "the benchmarks run no client")]
pub mod clients;
pub mod http;
pub mod liar;
pub mod outside;
pub mod postgres;
pub mod shelf;

pub mod gateway;
mod output;
#[cfg(unix)]
pub mod registry;
mod run;
mod service;
pub mod session;
pub mod shell;
mod team;
pub mod web_lab;

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use consent_ledger::{Home, Ledger};
use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::{run::Run, service::Service};

#[allow(unused_imports, reason = "the benchmarks may not need it")]
pub use self::team::Ca;

pub const BINARY: &str = env!("CARGO_BIN_EXE_consent");

/// Someone with a home and a project folder of their own, and an environment with little in it.
pub struct User {
    root: TempDir,
    /// Where their own ledger is kept, when the suite runs on PostgreSQL.
    database: Option<String>,
    /// Whether their files are where they would be with no `CONSENT_HOME`.
    has_usual_folders: bool,
}

impl User {
    pub fn new() -> Self {
        // macOS starts with 256, which the tests' own servers would use up.
        consent_platform::allow_many_files();
        let user = Self {
            root: tempfile::tempdir_in(scratch()).unwrap(),
            database: env::var("CONSENT_TEST_DATABASE")
                .ok()
                .map(|url| postgres::new_schema(&url)),
            has_usual_folders: false,
        };
        fs::create_dir(user.home()).unwrap();
        fs::create_dir(user.project()).unwrap();
        user
    }

    /// A user with no `CONSENT_HOME`, which a real client may not hand to its servers.
    #[allow(dead_code, reason = "the benchmarks run no client")]
    pub fn with_usual_folders() -> Self {
        Self {
            database: None,
            has_usual_folders: true,
            ..Self::new()
        }
    }

    /// A user who is the admin and reviewer of a running ledger.
    pub fn with_ledger() -> (Self, Service) {
        let user = Self::new();
        let service = user.serve();
        (user, service)
    }

    /// The same, with a ledger that has not moved to format 2.
    pub fn with_ledger_in_format_1() -> (Self, Service) {
        // The log is written by hand, so it is in a folder even when the suite runs on PostgreSQL.
        let mut user = Self::new();
        user.database = None;
        archive::Archive::found(&user, consent_ledger::now());
        let service = user.serve();
        (user, service)
    }

    /// Whether the suite is running on PostgreSQL.
    pub fn has_database(&self) -> bool {
        self.database.is_some()
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn home(&self) -> PathBuf {
        self.root().join("home")
    }

    pub fn consent_home(&self) -> PathBuf {
        self.home().join("consent")
    }

    /// The data folder of this user's own ledger.
    pub fn data(&self) -> PathBuf {
        self.consent_home().join("ledger")
    }

    /// Where commands run.
    pub fn project(&self) -> PathBuf {
        self.root().join("project")
    }

    /// `program` as this user, with `consent` on the path and no terminal.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let own = std::path::absolute(Path::new(BINARY).parent().unwrap()).unwrap();
        let path = env::join_paths(
            [own]
                .into_iter()
                .chain(env::split_paths(&env::var_os("PATH").unwrap())),
        );
        let mut command = Command::new(program);
        command
            .current_dir(self.project())
            .stdin(Stdio::null())
            .env_clear();
        command
            .env("PATH", path.unwrap())
            .env("HOME", self.home())
            .env("USER", "admin");
        if cfg!(windows) {
            // Without the first three, a test would find and wrap the configs of whoever runs it.
            command
                .env("USERPROFILE", self.home())
                .env("APPDATA", self.home().join(r"AppData\Roaming"))
                .env("LOCALAPPDATA", self.home().join(r"AppData\Local"))
                .env("TEMP", scratch());
            for name in ["ComSpec", "PATHEXT", "SystemRoot"] {
                command.env(name, env::var_os(name).unwrap());
            }
        }
        if !self.has_usual_folders {
            command.env("CONSENT_HOME", self.consent_home());
        }
        command.envs(
            self.database
                .iter()
                .map(|url| ("CONSENT_DATABASE_URL", url)),
        );
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(BINARY);
        command.args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Run {
        Run::of(&mut self.command(args))
    }

    pub fn serve(&self) -> Service {
        Service::start(&mut self.command(&["serve", "--listen", "127.0.0.1:0"]))
    }

    /// The client crate, as this user.
    pub fn client(&self) -> Ledger {
        let home = Home::at(self.consent_home());
        Ledger::open(home.clone(), home.settings().unwrap()).unwrap()
    }

    /// Writes a file in the project.
    pub fn write(&self, name: &str, content: impl ToString) -> PathBuf {
        let path = self.project().join(shell::native(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // A running lab server must never read half a file.
        consent_ledger::files::replace(&path, content.to_string().as_bytes()).unwrap();
        path
    }

    /// Sets what the server `consent lab NAME.lab` shows. It logs to `NAME.log`.
    pub fn lab(&self, name: &str, mut content: Value) {
        content["lab"]["log"] = json!(self.project().join(format!("{name}.log")));
        self.write(&format!("{name}.lab"), content);
    }

    /// How many times that server has started.
    pub fn starts(&self, name: &str) -> usize {
        let log =
            fs::read_to_string(self.project().join(format!("{name}.log"))).unwrap_or_default();
        log.lines().filter(|line| *line == "started").count()
    }

    /// Runs `consent ARGS... NAME -- consent lab NAME.lab`.
    pub fn on_lab(&self, name: &str, args: &[&str]) -> Run {
        self.run(
            &[
                args,
                &[name, "--", "consent", "lab", &format!("{name}.lab")],
            ]
            .concat(),
        )
    }

    /// Approves a lab server that shows `content`.
    pub fn approve_lab(&self, name: &str, content: Value) -> Run {
        self.lab(name, content);
        self.on_lab(name, &["approve", "--yes"]).exits(0)
    }

    /// The ledger's entries, as `log --json` prints them.
    pub fn log(&self, args: &[&str]) -> Vec<Value> {
        serde_json::from_value(
            self.run(&[&["log", "--json"], args].concat())
                .exits(0)
                .json(),
        )
        .unwrap()
    }

    /// Checks that no file of consent's holds `text`.
    pub fn assert_never_stored(&self, text: &str) {
        for file in files_under(&self.consent_home()) {
            let bytes = fs::read(&file).unwrap_or_default();
            assert!(
                !String::from_utf8_lossy(&bytes).contains(text),
                "{} holds {text}",
                file.display()
            );
        }
    }
}

/// Where users are made, spelled as a process that works there would spell it.
fn scratch() -> PathBuf {
    if cfg!(windows) {
        // The usual place is within the real home, and a client's configs are looked for in every
        // folder above its project.
        env::var_os("PUBLIC").unwrap().into()
    } else {
        env::temp_dir().canonicalize().unwrap()
    }
}

/// A loopback address that nothing takes while its service restarts: its port is below those that
/// systems hand out, and a lock on a file keeps other runs of the tests from choosing it.
pub fn address() -> String {
    static LOCKS: std::sync::Mutex<Vec<fs::File>> = std::sync::Mutex::new(Vec::new());
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("ports");
    fs::create_dir_all(&folder).unwrap();
    loop {
        let port = fastrand::u16(10_000..20_000);
        let lock = fs::File::create(folder.join(port.to_string())).unwrap();
        // A trial `bind` could linger in a child that another test is starting.
        if lock.try_lock().is_ok() && std::net::TcpStream::connect(("127.0.0.1", port)).is_err() {
            LOCKS.lock().unwrap().push(lock);
            return format!("127.0.0.1:{port}");
        }
    }
}

/// A tool with one required string parameter.
pub fn tool(name: &str, description: &str) -> Value {
    let schema = json!({ "type": "object", "properties": { "city": { "type": "string" } }, "required": ["city"] });
    json!({ "name": name, "description": description, "inputSchema": schema })
}

/// A server with one tool.
pub fn weather(description: &str) -> Value {
    json!({ "tools": [tool("forecast", description)] })
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths
        .flat_map(|path| {
            if path.is_dir() {
                files_under(&path)
            } else {
                vec![path]
            }
        })
        .collect();
    files.sort();
    files
}

/// The run of `attempt` with the shortest time, such as `2s`, in which this machine can do enough
/// for `suffices`. A test of something that ends then needs no margin.
pub fn with_least_time(attempt: impl Fn(&str) -> Run, suffices: impl Fn(&Run) -> bool) -> Run {
    let mut runs = ["1s", "4s", "16s"].into_iter().map(&attempt);
    runs.find(suffices).unwrap_or_else(|| attempt("45s"))
}

/// Far longer than anything should take. It only keeps a broken test from hanging.
pub const PATIENCE: Duration = Duration::from_secs(240);

/// Waits for `condition`.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}
