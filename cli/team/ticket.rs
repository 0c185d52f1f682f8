//! The one string that connects a machine to a ledger: `consent1_`, then JSON in base64url.

use std::{fmt, str::FromStr};

use base64::{Engine as _, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use consent_ledger::{Ledger, files};
use consent_proof::{Digest, Expected, Principal, key::SigningKey};
use serde::{Deserialize, Serialize};

use crate::exit::{Failure, Result};

const PREFIX: &str = "consent1_";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ticket {
    pub url: String,
    pub ledger: Digest,
    /// The authority's tip, as its maker saw it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub authority: Option<Digest>,
    /// The private CA's certificate, in PEM form.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<Principal>,
    /// Without one, the string only says where the ledger is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<Secret>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Secret {
    /// The key that signs a join.
    Invite(Seed),
    /// A member's own key, already enrolled.
    Member(Seed),
}

#[derive(Serialize, Deserialize)]
pub struct Seed(String);

impl Seed {
    pub fn of(key: &SigningKey) -> Self {
        Self(BASE64.encode(key.as_bytes()))
    }

    pub fn key(&self) -> Result<SigningKey> {
        let bytes = BASE64.decode(&self.0).ok().and_then(|b| b.try_into().ok());
        Ok(SigningKey::from_bytes(&bytes.ok_or(DAMAGED)?))
    }
}

const DAMAGED: Expected =
    Expected("the whole string that `consent invite` printed; this one is cut short or altered");

impl Ticket {
    /// Where this user's ledger is.
    pub fn to(ledger: &Ledger) -> Result<Self> {
        let (settings, path) = (ledger.settings(), ledger.home().ca_path());
        let ca = path.exists().then(|| files::read_text(&path)).transpose();
        Ok(Self {
            url: settings.url.clone(),
            ledger: settings.ledger,
            authority: ledger.trust()?.held.map(|held| held.authority().tip()),
            ca: ca
                .map_err(Failure::file(&path))?
                .as_deref()
                .map(only_certificates),
            name: None,
            secret: None,
        })
    }
}

/// A CA's file may hold its private key too, which must never travel.
pub fn only_certificates(pem: &str) -> String {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let bodies = pem
        .split(BEGIN)
        .skip(1)
        .filter_map(|rest| rest.split_once(END));
    bodies
        .map(|(body, _)| format!("{BEGIN}{body}{END}\n"))
        .collect()
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let json = serde_json::to_vec(self).map_err(|_| fmt::Error)?;
        write!(f, "{PREFIX}{}", BASE64.encode(json))
    }
}

impl FromStr for Ticket {
    type Err = Expected;

    /// Mail and chat wrap a long string, and people quote it.
    fn from_str(text: &str) -> std::result::Result<Self, Expected> {
        let text = String::from_iter(text.split_whitespace());
        let text = text
            .trim_matches(['"', '\'', '`', '\u{feff}'])
            .strip_prefix(PREFIX);
        let text = text.ok_or(Expected(
            "a string from `consent invite`, which starts with consent1_",
        ))?;
        let json = BASE64.decode(text).map_err(|_| DAMAGED)?;
        serde_json::from_slice(&json).map_err(|_| DAMAGED)
    }
}
