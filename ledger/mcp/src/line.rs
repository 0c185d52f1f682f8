//! A launch as it is typed.

use consent_launch::{CommandLine, LaunchError, Machine};
use consent_verdict::subject::launch::{LiveLaunch, View};

use crate::remote::RemoteLine;

/// A launch as typed, local or remote.
#[derive(Clone)]
pub enum Line {
    /// A local server's.
    Command(CommandLine),
    /// A remote server's.
    Remote(RemoteLine),
}

impl Line {
    /// The launch that this would be on `machine`.
    pub fn live(&self, machine: &Machine, view: View) -> Result<LiveLaunch, LaunchError> {
        match self {
            Self::Command(line) => line.live(machine, view),
            Self::Remote(line) => line.live(machine, view),
        }
    }
}
