//! Signing in to a remote MCP server, and keeping its tokens where only this user can read them.

use std::{
    collections::BTreeSet,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use consent_ledger::{Home, files, now};
use consent_proof::{Digest, Time};
use serde::{Deserialize, Serialize};

use crate::{
    Error,
    discovery::Protection,
    oauth::{Client, Provider, Tokens},
    web::Result,
};

/// How many seconds before its end a token is renewed, unless that is over half of its life.
const MARGIN: u64 = 30;
/// The most that a server can have remembered of the scopes that it wants.
const MAX_SCOPE_BYTES: usize = 4096;

/// An access token, and when to get another.
#[derive(Clone, Serialize, Deserialize)]
pub struct Access {
    /// The bearer token.
    pub token: String,
    /// When it is nearly at its end, if that is known.
    pub renew_at: Option<Time>,
}

impl Access {
    fn of(tokens: &Tokens) -> Self {
        Self {
            token: tokens.access_token.clone(),
            renew_at: (tokens.lifetime()).map(|life| now().plus(life - MARGIN.min(life / 2))),
        }
    }

    /// Whether it should be renewed before it is used.
    pub fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|at| at <= now())
    }
}

#[derive(Serialize, Deserialize)]
struct Saved {
    resource: Option<String>,
    provider: Provider,
    client: Client,
    access: Access,
    refresh_token: Option<String>,
    /// Those that were asked for, and those that the server has since said that it lacks.
    #[serde(default)]
    scopes: BTreeSet<String>,
    /// The redirect URI of a client that the user named.
    #[serde(default)]
    redirect: Option<String>,
}

/// What a new sign-in takes over from the last one at the same issuer.
#[derive(Default)]
pub struct Earlier {
    /// The scopes to ask for again, so that stepping up loses none.
    pub scopes: BTreeSet<String>,
    /// The client that the user named, and its redirect URI.
    pub client: Option<(Client, String)>,
}

/// This user's sign-in to one endpoint. It is kept by URL and not by name, so that its token goes
/// nowhere else whatever a config says.
pub struct Login {
    path: PathBuf,
}

impl Login {
    /// The sign-in to `endpoint`, whether or not there has been one.
    pub fn at(home: &Home, endpoint: &str) -> Self {
        let place = endpoint.split(['?', '#']).next().unwrap_or_default();
        let name = Digest::of(place.trim_end_matches('/')).hex();
        let path = home.data.join("logins").join(name).with_extension("json");
        Self { path }
    }

    /// The file that holds it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What the last sign-in leaves to one at `provider`. Another issuer gets nothing of it.
    pub fn earlier(&self, provider: &Provider) -> Result<Earlier> {
        Ok(match self.read()? {
            Some(saved) if saved.provider.issuer == provider.issuer => Earlier {
                scopes: saved.scopes,
                client: saved.redirect.map(|redirect| (saved.client, redirect)),
            },
            _ => Earlier::default(),
        })
    }

    /// Notes that the server wants `scopes`, which have spaces between, for the next sign-in.
    pub fn want(&self, scopes: &str) -> Result<()> {
        let _lock = self.lock()?;
        let Some(mut saved) = self.read()? else {
            return Ok(());
        };
        let known = saved.scopes.len();
        saved
            .scopes
            .extend(scopes.split_whitespace().map(Into::into));
        let bytes: usize = saved.scopes.iter().map(String::len).sum();
        if saved.scopes.len() == known || bytes > MAX_SCOPE_BYTES {
            return Ok(());
        }
        self.write(&saved)
    }

    /// Keeps the tokens of a new sign-in. `redirect` is that of a client that the user named.
    pub fn save(
        &self,
        protection: Protection,
        client: Client,
        redirect: Option<String>,
        tokens: Tokens,
    ) -> Result<()> {
        let _lock = self.lock()?;
        self.write(&Saved {
            resource: protection.resource,
            provider: protection.provider,
            scopes: protection.scopes.into_iter().collect(),
            redirect,
            client,
            access: Access::of(&tokens),
            refresh_token: tokens.refresh_token,
        })
    }

    /// Deletes the tokens, and says whether there were any.
    pub fn forget(&self) -> Result<bool> {
        let _lock = self.lock()?;
        match std::fs::remove_file(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            other => other.map(|()| true).map_err(|e| self.fault(&e)),
        }
    }

    /// A token other than the one that the server `rejected`; `None` if a new sign-in is needed.
    pub fn access(&self, rejected: Option<&str>) -> Result<Option<Access>> {
        let is_good =
            |saved: &Saved| !saved.access.is_due() && Some(&*saved.access.token) != rejected;
        match self.read()? {
            Some(saved) if !is_good(&saved) => {}
            other => return Ok(other.map(|saved| saved.access)),
        }
        // A refresh token may be good only once, and several guards may share this one.
        let _lock = self.lock()?;
        let mut saved = match self.read()? {
            Some(saved) if !is_good(&saved) => saved,
            other => return Ok(other.map(|saved| saved.access)),
        };
        let renewed = (saved.refresh_token.as_ref()).map(|token| {
            saved
                .provider
                .refresh(&saved.client, saved.resource.as_deref(), token)
        });
        match renewed {
            Some(Ok(tokens)) => {
                saved.access = Access::of(&tokens);
                saved.refresh_token = tokens.refresh_token.or(saved.refresh_token);
                self.write(&saved)?;
            }
            // It is due, but the server may take it for a little longer.
            _ if rejected.is_none() => {}
            Some(Err(error @ Error::Unreachable(_))) => return Err(error),
            Some(Err(Error::Refused(_))) | None => return Ok(None),
        }
        Ok(Some(saved.access))
    }

    /// A damaged file counts as none, as the remedy is the same.
    fn read(&self) -> Result<Option<Saved>> {
        let bytes = files::read(&self.path).map_err(|e| self.fault(&e))?;
        Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    fn write(&self, saved: &Saved) -> Result<()> {
        let mut bytes = Vec::new();
        consent_proof::json::plain(saved, &mut bytes);
        files::replace_durably(&self.path, &bytes).map_err(|e| self.fault(&e))
    }

    fn lock(&self) -> Result<File> {
        let locked = || {
            self.path.parent().map_or(Ok(()), files::create_dir)?;
            let file = files::options().open(self.path.with_extension("lock"))?;
            file.lock().map(|()| file)
        };
        locked().map_err(|e| self.fault(&e))
    }

    fn fault(&self, cause: &io::Error) -> Error {
        Error::Refused(format!("{}: {cause}", self.path.display()))
    }
}
