//! How a running service is watched: its log lines, metrics, webhooks and console.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    sync::atomic::Ordering,
};

use consent_access::oauth::Client;
use consent_console::Console;
use consent_proof::text::{visible, visible_json};
use consent_server::{Monitoring, Webhook, pages::Backend};
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    prelude::*,
};

use crate::exit::{Failure, Result};

const MIN_TOKEN_LENGTH: usize = 16;

#[derive(clap::Args)]
#[command(next_help_heading = "Monitoring")]
#[group(id = "monitoring")]
pub struct Args {
    /// Send alerts to the receivers in this TOML file
    #[arg(long, value_name = "FILE")]
    webhooks: Option<PathBuf>,
    /// Let whoever bears the token in this file read /metrics, and nothing else
    #[arg(long, value_name = "FILE")]
    metrics_token_file: Option<PathBuf>,
    /// Offer single sign-on to the console, as this client of the policy's OIDC issuer
    #[arg(long, value_name = "ID")]
    console_client_id: Option<String>,
    /// That client's secret, unless it is a public client
    #[arg(long, value_name = "FILE", requires = "console_client_id")]
    console_client_secret_file: Option<PathBuf>,
    /// How to write log lines, which go to stderr
    #[arg(long, value_enum, default_value = "text")]
    log_format: LogFormat,
    /// The least level to log: error, warn, info, or debug for every request
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Args {
    /// Starts logging, and reads the files that the options name. The second result makes the console.
    pub fn start(&self) -> Result<(Monitoring, impl FnOnce(Backend) -> Console + use<>)> {
        let format = self.log_format;
        crate::output::COMMENTS_ARE_JSON.store(format == LogFormat::Json, Ordering::Relaxed);
        // A full disk or a closed pipe must not turn a log line into a panic.
        let logs = tracing_subscriber::fmt()
            .with_writer(move || Lines(format))
            .with_max_level(self.log_level)
            .with_target(false)
            .log_internal_errors(false);
        // The web server tells of each worker that it starts and stops.
        let wanted = Targets::new()
            .with_default(self.log_level)
            .with_target("actix_server", self.log_level.min(LevelFilter::WARN));
        match format {
            LogFormat::Text => logs.finish().with(wanted).init(),
            LogFormat::Json => logs.json().flatten_event(true).finish().with(wanted).init(),
        }
        let webhooks = |path: &Path| Webhook::parse_all(&read(path)?).map_err(Failure::file(path));
        let token = |path: &Path| match read(path)?.trim() {
            token
                if token.len() >= MIN_TOKEN_LENGTH
                    && token.bytes().all(|byte| byte.is_ascii_graphic()) =>
            {
                Ok(token.to_owned())
            }
            _ => Err(Failure::file(path)(
                "the token must be one word of 16 or more ASCII characters; `openssl rand -hex 32` makes one",
            )),
        };
        let secret = self
            .console_client_secret_file
            .as_deref()
            .map(read)
            .transpose()?;
        let client = |client_id| Client {
            client_id,
            client_secret: secret.map(|secret| secret.trim().into()),
            ..Client::default()
        };
        let client = self.console_client_id.clone().map(client);
        let monitoring = Monitoring {
            webhooks: self
                .webhooks
                .as_deref()
                .map(webhooks)
                .transpose()?
                .unwrap_or_default(),
            metrics_token: self.metrics_token_file.as_deref().map(token).transpose()?,
        };
        Ok((monitoring, |backend| Console::new(backend, client)))
    }
}

fn read(path: &Path) -> Result<String> {
    consent_ledger::files::read_text(path).map_err(Failure::file(path))
}

/// Writes each event as one line with no hidden character, whatever its fields hold.
struct Lines(LogFormat);

impl Write for Lines {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        let line = match self.0 {
            LogFormat::Text => visible(text.trim_end()),
            LogFormat::Json => visible_json(text.trim_end()),
        };
        io::stderr().write_all(format!("{line}\n").as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
