//! Where a service listens. Off this machine that takes TLS, its own or a proxy's.

use std::{net::TcpListener, path::PathBuf};

use consent_ledger::{origin, tls};

use crate::exit::{Failure, Result};

#[derive(clap::Args)]
#[command(next_help_heading = "Network")]
pub struct ListenArgs {
    /// The URL by which clients reach it; repeat it if there are several
    #[arg(long, value_name = "URL", value_parser = public_url)]
    public_url: Vec<String>,
    /// Its certificate, followed by any intermediates, in PEM form
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// That certificate's private key, in PEM form
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Speak plain HTTP to a proxy that serves --public-url with TLS
    #[arg(long, requires = "public_url", conflicts_with = "tls_cert")]
    behind_tls_proxy: bool,
}

/// A bound socket, and what it is called.
pub struct Listening {
    pub listener: TcpListener,
    pub tls: Option<rustls::ServerConfig>,
    /// The socket's own URL.
    pub url: String,
    /// The URL to give to clients.
    pub public_url: String,
    /// Each origin that a client may have dialled.
    pub origins: Vec<String>,
}

impl ListenArgs {
    pub fn bind(self, address: &str) -> Result<Listening> {
        let files = self.tls_cert.as_deref().zip(self.tls_key.as_deref());
        let tls = files.map(|(cert, key)| tls::server_config(cert, key));
        let tls = tls.transpose()?;
        let listener = TcpListener::bind(address).map_err(|cause| {
            Failure::incomplete(format!(
                "cannot listen on {address}: {cause}; choose another with --listen"
            ))
        })?;
        let address = listener.local_addr()?;
        let is_local = address.ip().is_loopback();
        if !is_local && tls.is_none() && !self.behind_tls_proxy {
            return Err(Failure::usage(format!(
                "{address} is not a loopback address, and tokens must not cross a network in the clear; pass --tls-cert and --tls-key, or --behind-tls-proxy"
            )));
        } else if address.ip().is_unspecified() && self.public_url.is_empty() {
            return Err(Failure::usage(format!(
                "clients cannot dial {address}; say where they reach it with --public-url"
            )));
        }
        let scheme = if tls.is_some() { "https" } else { "http" };
        let (url, port) = (format!("{scheme}://{address}"), address.port());
        let mut urls = self.public_url;

        if urls.is_empty() || is_local {
            urls.push(url.clone());
            urls.extend(is_local.then(|| format!("{scheme}://localhost:{port}")));
        }
        Ok(Listening {
            listener,
            tls,
            public_url: urls.first().unwrap_or(&url).clone(),
            url,
            origins: urls.iter().map(|url| origin(url)).collect(),
        })
    }
}

fn public_url(text: &str) -> std::result::Result<String, consent_ledger::Error> {
    consent_ledger::ledger_url(text).map(|(url, _)| url)
}
