//! Starting a server, or calling it, to see what it shows.

use std::{sync::Arc, time::Duration};

use consent_launch::{Machine, Pin, Start};
use consent_ledger::Home;
use consent_mcp::{
    capture::{self, CaptureError, Options, StdioServer},
    remote::Endpoint,
};
use consent_proof::Time;
use consent_verdict::subject::{Launch, launch::LiveLaunch};

use crate::Error;

/// One launch on one machine.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    /// The launch.
    pub live: &'a LiveLaunch,
    /// The machine.
    pub machine: &'a Machine,
    /// How long the server may take to show its lists.
    pub timeout: Duration,
}

impl Reader<'_> {
    /// Runs the server as `launch` records it, with dependencies as they were when it was
    /// `approved_at`, and gives it to `read`.
    pub fn read<T>(
        self,
        launch: &Launch,
        approved_at: Option<Time>,
        read: impl FnOnce(&dyn capture::Server, Options) -> Result<T, CaptureError>,
    ) -> Result<T, Error> {
        let (secrets, timeout) = (&self.live.scrubber([launch]), self.timeout);
        if self.live.url.is_some() {
            let endpoint = Arc::new(Endpoint::new(self.live, Home::from_env().ok().as_ref())?);
            return Ok(read(&endpoint, Options { timeout, secrets })?);
        }
        let pin = Pin {
            launch,
            approved_at: approved_at.and_then(|time| time.millis().div_ceil(1000).try_into().ok()),
        };
        let start = Start::new(self.live, self.machine, Some(pin))?;
        let declared: Vec<_> = self.live.env.keys().map(String::as_str).collect();
        let server = StdioServer {
            command: &|| start.command(),
            declared: &declared,
            secrets,
        };
        Ok(read(&server, Options { timeout, secrets })?)
    }
}
