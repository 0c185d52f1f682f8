//! Which database, and how the way to it is protected.

use std::{fmt, net::IpAddr, path::Path, time::Duration};

use consent_ledger::{files, tls::Roots};
use percent_encoding::percent_decode_str;
use tokio_postgres::{
    Config,
    config::{Host, SslMode, TargetSessionAttrs},
};

use crate::{StoreError, error::Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// A PostgreSQL database. Neither this nor any error shows its password.
#[derive(Clone)]
pub struct Database {
    pub(super) config: Config,
    pub(super) roots: Roots,
}

impl Database {
    /// Reads a `postgres://` URL. TLS is always verified in full, against `roots` and the URL's
    /// `sslrootcert`, and is required unless the database is on this machine.
    pub fn new(url: &str, mut roots: Roots) -> Result<Self> {
        let refuse = |why: &str| StoreError::Refused(format!("the database's URL {why}"));
        let url = url.trim();
        if !["postgres://", "postgresql://"]
            .iter()
            .any(|scheme| url.starts_with(scheme))
        {
            return Err(refuse(
                "must look like postgres://USER:PASSWORD@HOST/DATABASE",
            ));
        }
        let (start, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut others, mut mode) = (Vec::new(), None);
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", "system")) => mode = mode.or(Some("require")),
                Some(("sslrootcert", value)) => {
                    let path = percent_decode_str(value).decode_utf8_lossy();
                    let pem = files::read_text(Path::new(&*path));
                    roots = pem
                        .and_then(|pem| roots.with(&pem))
                        .map_err(StoreError::file(&*path))?;
                    mode = mode.or(Some("require"));
                }
                _ => others.push(parameter),
            }
        }
        let config = format!("{start}?{}", others.join("&")).parse::<Config>();
        let mut config = config.map_err(|_| {
            refuse("cannot be read; percent-encode its password, and check its parameters")
        })?;
        let is_local = config.get_hosts().iter().all(is_local)
            && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        let mode = match mode {
            Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
            None | Some("disable" | "allow" | "prefer") if is_local => SslMode::Disable,
            None | Some("allow" | "prefer") => SslMode::Require,
            Some("disable") => {
                return Err(refuse(
                    "turns TLS off, and the database is not on this machine",
                ));
            }
            Some(_) => return Err(refuse("has an unknown sslmode")),
        };
        config
            .ssl_mode(mode)
            .target_session_attrs(TargetSessionAttrs::ReadWrite);
        config
            .connect_timeout(CONNECT_TIMEOUT)
            .application_name("consent");
        Ok(Self { config, roots })
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Database")
            .field(&self.config.get_dbname())
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mode(url: &str) -> Result<SslMode, String> {
        let database = Database::new(url, Roots::default()).map_err(|error| error.to_string())?;
        Ok(database.config.get_ssl_mode())
    }

    #[test]
    fn only_a_database_on_this_machine_is_reached_without_tls() {
        assert_eq!(mode("postgres://me@localhost/ledger"), Ok(SslMode::Disable));
        assert_eq!(
            mode("postgres://me@localhost/ledger?sslmode=verify-full"),
            Ok(SslMode::Require)
        );
        assert_eq!(
            mode("postgresql://me@db.test/ledger?sslmode=prefer"),
            Ok(SslMode::Require)
        );
        assert_eq!(
            mode("postgres://me@localhost,db.test/ledger"),
            Ok(SslMode::Require)
        );
        assert!(mode("postgres://me@db.test/ledger?sslmode=disable").is_err());
    }

    #[test]
    fn a_url_that_cannot_be_read_is_not_quoted() {
        for url in [
            "mysql://me:hunter2@db",
            "postgres://me:hunter2@db:port/x",
            "postgres://db?hunter2=1",
        ] {
            assert!(!mode(url).unwrap_err().contains("hunter2"));
        }
    }
}
