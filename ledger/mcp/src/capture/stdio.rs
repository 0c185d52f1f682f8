//! Capturing from a child process.

use std::{
    io::Write,
    process::Command,
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread,
    time::{Duration, Instant},
};

use consent_launch::process::{Process, Stderr};
use consent_verdict::subject::launch::Scrubber;

use super::{Cause, Connection, Server};
use crate::wire::{Line, Lines, Malformed};

/// How often a silent server is checked for having exited. Its children may keep its output open.
const EXIT_POLL: Duration = Duration::from_millis(200);

/// How long a server has to exit once its input is closed.
const FAREWELL: Duration = Duration::from_millis(300);

/// What a repeat runs under, to show whatever depends on the machine's settings.
const ELSEWHERE: [(&str, &str); 3] = [
    ("TZ", "Pacific/Chatham"),
    ("LANG", "tr_TR.UTF-8"),
    ("LC_ALL", "tr_TR.UTF-8"),
];

/// A server that runs as a child process.
pub struct StdioServer<'a> {
    /// Makes the command that starts it.
    pub command: &'a dyn Fn() -> Command,
    /// The variables that its launch declares, which a repeat leaves alone.
    pub declared: &'a [&'a str],
    /// The secrets to remove from its log.
    pub secrets: &'a Scrubber,
}

impl Server for StdioServer<'_> {
    fn connect(&self, elsewhere: bool) -> Result<Box<dyn Connection>, Cause> {
        let mut command = (self.command)();
        if elsewhere {
            let locale = ["LANG", "LC_ALL"].iter().any(|k| self.declared.contains(k));
            let free = |key| !self.declared.contains(&key) && (key == "TZ" || !locale);
            command.envs(ELSEWHERE.into_iter().filter(|&(key, _)| free(key)));
        }
        let (process, mut pipes) = Process::spawn(command).map_err(Cause::Connect)?;
        let secrets = self.secrets.clone();
        let stderr = Stderr::drain(pipes.errors, move |line| secrets.text(line).into_owned());

        let (input, unsent) = mpsc::channel::<String>();
        thread::spawn(move || {
            (unsent.iter()).try_for_each(|line| pipes.input.write_all((line + "\n").as_bytes()))
        });
        let (received, output) = mpsc::sync_channel(1);
        thread::spawn(move || {
            let mut lines = Lines::new(pipes.output);
            // An endless line is a flood, so there is no point in waiting for its end.
            while let Some(line) = lines.read_or_give_up() {
                let line = match line {
                    Line::Whole(line) => Ok(line.to_vec()),
                    Line::Oversized(_) => Err(Malformed::TooLarge),
                };
                if received.send(line).is_err() {
                    break;
                }
            }
        });
        Ok(Box::new(Child {
            input: Some(input),
            output,
            stderr,
            process,
        }))
    }
}

struct Child {
    input: Option<Sender<String>>,
    output: Receiver<Result<Vec<u8>, Malformed>>,
    stderr: Stderr,
    process: Process,
}

impl Connection for Child {
    fn send(&mut self, message: String) {
        // A server that no longer reads shows as silence, or as its exit.
        _ = self.input.as_ref().map(|input| input.send(message));
    }

    fn receive(&mut self, deadline: Instant) -> Result<Vec<u8>, Cause> {
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let status = match self.output.recv_timeout(left.min(EXIT_POLL)) {
                Ok(line) => return Ok(line?),
                Err(RecvTimeoutError::Disconnected) => self.process.wait(FAREWELL),
                Err(RecvTimeoutError::Timeout) => match self.process.wait(Duration::ZERO) {
                    None if left.is_zero() => return Err(Cause::Timeout),
                    None => continue,
                    status => match self.output.recv_timeout(EXIT_POLL) {
                        Ok(line) => return Ok(line?),
                        Err(_) => status,
                    },
                },
            };
            let how = status.map(|status| format!("exited ({status})"));
            return Err(Cause::Gone(how.unwrap_or("closed its output".into())));
        }
    }

    fn log(&self) -> Vec<String> {
        self.stderr.tail()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.process.track_descendants();
        self.input = None;
        self.process.wait(FAREWELL);
    }
}
