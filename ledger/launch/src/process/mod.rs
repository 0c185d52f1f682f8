//! Running a server so that neither it nor anything that it starts outlives its user.

mod lines;
mod stderr;

use std::{
    io,
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use consent_platform::Tree;

pub use self::{
    lines::{Line, Lines, MAX_MESSAGE_BYTES},
    stderr::Stderr,
};

/// How long a process has between being asked to end and being killed.
const TERMINATION: Duration = Duration::from_secs(1);

/// A running server. Dropping it ends the server and its descendants, and so does the death of
/// this process.
pub struct Process {
    child: Child,
    tree: Tree,
}

/// A server's standard streams.
pub struct Pipes {
    /// Its input. Closing this asks it to exit.
    pub input: ChildStdin,
    /// Its output.
    pub output: ChildStdout,
    /// Its log, which must be drained.
    pub errors: ChildStderr,
}

impl Process {
    /// Starts `command`.
    pub fn spawn(mut command: Command) -> io::Result<(Self, Pipes)> {
        command.stdin(Stdio::piped());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let (tree, mut child) = Tree::spawn(&mut command)?;
        let streams = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let process = Self { child, tree };
        let (Some(input), Some(output), Some(errors)) = streams else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let pipes = Pipes {
            input,
            output,
            errors,
        };
        Ok((process, pipes))
    }

    /// Looks for descendants that have left the server's process group, so that they end with it.
    pub fn track_descendants(&mut self) {
        self.tree.track();
    }

    /// Waits at most `patience` for the server to exit.
    pub fn wait(&mut self, patience: Duration) -> Option<ExitStatus> {
        let start = Instant::now();
        loop {
            let status = self.child.try_wait().ok().flatten();
            if status.is_some() || start.elapsed() >= patience {
                return status;
            }
            thread::sleep((start.elapsed() / 8).max(Duration::from_micros(200)));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.tree.end();
        if self.wait(TERMINATION).is_none() {
            _ = self.child.kill();
            _ = self.child.wait();
        }
    }
}
