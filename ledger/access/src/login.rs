//! Signing in to a remote MCP server, and keeping its tokens where only this user can read them.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use consent_ledger::{Home, files, now};
use consent_proof::{Digest, Time};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{
    Error,
    challenge::parameter,
    oauth::{Client, Provider, Tokens},
    web::{self, Result, quoted, refused},
};

/// How many seconds before its end a token is renewed, unless that is over half of its life.
const MARGIN: u64 = 30;

/// What a server says about getting a token for it (RFC 9728).
pub struct Protection {
    /// The identifier that tokens are asked for.
    pub resource: String,
    /// Who issues them.
    pub provider: Provider,
    /// The scopes to ask for.
    pub scopes: Vec<String>,
}

#[derive(Deserialize)]
struct ResourceMetadata {
    resource: String,
    #[serde(default)]
    authorization_servers: Vec<String>,
    #[serde(default)]
    scopes_supported: Vec<String>,
}

impl Protection {
    /// Asks the server at `endpoint` without a token, and follows its challenge.
    pub fn discover(endpoint: &str) -> Result<Self> {
        let url = web::secure(endpoint, None)?;
        let request = web::agent(&url)?.post(url.as_str());
        let response = request
            .header("accept", "application/json, text/event-stream")
            .content_type("application/json")
            .send(r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#)
            .map_err(web::unreachable(&url))?;
        let challenges = response.headers().get_all("www-authenticate");
        let said = |name| (challenges.iter()).find_map(|c| parameter(c.to_str().ok()?, name));

        let mut root = url.clone();
        root.set_path("");
        let places = match said("resource_metadata") {
            Some(place) => vec![web::secure(&place, Some(&url))?],
            None => {
                Vec::from([&url, &root].map(|u| web::well_known(u, "oauth-protected-resource")))
            }
        };
        let Some(metadata) = web::first::<ResourceMetadata>(&places)? else {
            return refused("the server offers no OAuth sign-in; if it takes a key, pass --header");
        };
        if !covers(&metadata.resource, &url) {
            let other = quoted(&metadata.resource);
            return refused(format!(
                "the server asks for a token for another resource, {other}"
            ));
        }
        let Some(issuer) = metadata.authorization_servers.first() else {
            return refused("the server names no authorization server");
        };
        web::secure(issuer, Some(&url))?;
        let provider = Provider::discover(issuer)?;
        let challenged = said("scope").map(|all| all.split_whitespace().map(Into::into).collect());
        let mut scopes = challenged.unwrap_or(metadata.scopes_supported);
        let offline = String::from("offline_access");
        // On its own it would replace the provider's default scopes.
        if !scopes.is_empty() && !scopes.contains(&offline) {
            scopes.extend(
                provider
                    .scopes_supported
                    .contains(&offline)
                    .then_some(offline),
            );
        }
        Ok(Self {
            resource: metadata.resource,
            provider,
            scopes,
        })
    }
}

/// Whether the identifier `resource` is that of `endpoint`, or of a folder above it.
fn covers(resource: &str, endpoint: &Url) -> bool {
    let folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    Url::parse(resource).is_ok_and(|resource| {
        resource.origin() == endpoint.origin() && folder(endpoint).starts_with(&folder(&resource))
    })
}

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
    resource: String,
    provider: Provider,
    client: Client,
    access: Access,
    refresh_token: Option<String>,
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

    /// Keeps the tokens of a new sign-in.
    pub fn save(&self, protection: Protection, client: Client, tokens: Tokens) -> Result<()> {
        let _lock = self.lock()?;
        self.write(&Saved {
            resource: protection.resource,
            provider: protection.provider,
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
                .refresh(&saved.client, &saved.resource, token)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_cannot_ask_for_the_token_of_another_resource() {
        let endpoint = Url::parse("https://example.com/crm/mcp?x=1").unwrap();
        for own in ["https://example.com", "https://example.com/crm/mcp/"] {
            assert!(covers(own, &endpoint), "{own}");
        }
        for other in [
            "https://example.org",
            "https://example.com/cr",
            "https://example.com:8",
        ] {
            assert!(!covers(other, &endpoint), "{other}");
        }
    }
}
