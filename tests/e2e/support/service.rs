//! A running `consent serve`.

use std::{
    fs::File,
    io::{BufRead as _, BufReader, Read as _, Seek as _},
    process::{Child, Command, Stdio},
};

use super::Run;

/// It is killed when dropped.
pub struct Service {
    pub url: String,
    child: Child,
    stderr: File,
}

impl Service {
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        Self::try_start(command)
            .unwrap_or_else(|run| panic!("the service did not start:\n{}", run.text()))
    }

    /// The service once it listens, or how it ended instead.
    pub fn try_start(command: &mut Command) -> Result<Self, Run> {
        let stderr = tempfile::tempfile().unwrap();
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(stderr.try_clone().unwrap())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let url =
            lines.find_map(|line| Some(line.unwrap().strip_prefix("listening on ")?.to_owned()));
        let service = Self {
            url: url.clone().unwrap_or_default(),
            child,
            stderr,
        };
        if url.is_some() {
            Ok(service)
        } else {
            Err(service.wait())
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// What it has said so far.
    pub fn stderr(&self) -> String {
        let mut bytes = vec![0; self.stderr.metadata().unwrap().len() as usize];
        consent_ledger::files::read_at(&self.stderr, &mut bytes, 0).unwrap();
        String::from_utf8_lossy(&bytes).into()
    }

    /// Asks it to stop, as a service manager would.
    pub fn stop(self) -> Run {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -TERM {}", self.id())])
                .status()
                .unwrap()
                .success()
        );
        self.wait()
    }

    pub fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }

    pub fn wait(mut self) -> Run {
        let code = self.child.wait().unwrap().code();
        let mut stderr = String::new();
        self.stderr.rewind().unwrap();
        self.stderr.read_to_string(&mut stderr).unwrap();
        Run {
            code,
            stdout: String::new(),
            stderr,
        }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.kill();
    }
}
