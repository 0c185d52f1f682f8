//! A receiver of alerts: its settings, and the Standard Webhooks signature that it expects.

use std::{collections::BTreeSet, time::Duration};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use consent_ledger::{
    now,
    tls::{self, Roots},
};
use consent_proof::{Time, statement::Body, text::clip};
use hmac::{Hmac, KeyInit as _, Mac as _};
use serde::Deserialize;
use sha2::Sha256;
use ureq::{Agent, http::Uri};

/// The kinds that raise an alert unless a receiver lists its own.
const DEFAULT_KINDS: &str = "request,drift,revoke,erase,authority,invite,block,unblock";
const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_WEBHOOKS: usize = 32;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    webhook: Vec<Settings>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    name: String,
    url: String,
    secret: String,
    kinds: Option<Vec<String>>,
}

/// A receiver of alerts. Its URL is as secret as its key, so only its name is ever shown.
pub struct Webhook {
    pub(super) name: String,
    /// As a filter lists them.
    pub(super) kinds: String,
    url: Uri,
    key: Hmac<Sha256>,
    agent: Agent,
}

impl Webhook {
    /// Reads a TOML file of `[[webhook]]` tables. An error quotes none of its values.
    pub fn parse_all(text: &str) -> Result<Vec<Self>, String> {
        let file: File = toml::from_str(text).map_err(|error| {
            let before = error
                .span()
                .and_then(|span| text.get(..span.start))
                .unwrap_or_default();
            // A message about a type quotes the value.
            let message = error
                .message()
                .split_once(", expected")
                .filter(|(start, _)| start.starts_with("invalid"));
            let message = message.map_or(error.message().into(), |(_, wanted)| {
                format!("expected{wanted}")
            });
            format!("line {}: {message}", before.split('\n').count())
        })?;
        if !(1..=MAX_WEBHOOKS).contains(&file.webhook.len()) {
            return Err(format!(
                "it must have 1 to {MAX_WEBHOOKS} [[webhook]] tables, each with `name`, `url` and `secret`"
            ));
        }
        let mut names = BTreeSet::new();
        let check = |(settings, number): (Settings, usize)| {
            let is_new = names.insert(settings.name.clone());
            let webhook = if is_new {
                Self::new(settings)
            } else {
                Err("an earlier one has the same `name`".into())
            };
            webhook.map_err(|why| format!("webhook {number}: {why}"))
        };
        file.webhook.into_iter().zip(1..).map(check).collect()
    }

    fn new(
        Settings {
            name,
            url,
            secret,
            kinds,
        }: Settings,
    ) -> Result<Self, String> {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
        if !(1..=64).contains(&name.len()) || !name.chars().all(is_plain) {
            return Err("`name` must be 1 to 64 lower-case letters, digits, `-` or `_`".into());
        }
        let url: Uri = url.trim().parse().unwrap_or_default();
        if url.scheme_str() != Some("https")
            && !(tls::is_loopback(&url) && url.scheme_str() == Some("http"))
        {
            return Err("`url` must start with https://, or with http:// for this machine".into());
        }
        let secret = secret.trim();
        let key = BASE64_STANDARD
            .decode(secret.strip_prefix("whsec_").unwrap_or(secret))
            .ok();
        let key = key
            .filter(|key| (24..=64).contains(&key.len()))
            .and_then(|key| Hmac::new_from_slice(&key).ok());
        let key = key.ok_or("`secret` must be `whsec_` and 24 to 64 bytes in base64; `openssl rand -base64 32` makes those")?;
        let kinds = kinds.map_or_else(|| DEFAULT_KINDS.into(), |kinds| kinds.join(","));
        if kinds.split(',').any(|kind| !Body::KINDS.contains(&kind)) {
            return Err(format!(
                "`kinds` must list some of {}",
                Body::KINDS.join(", ")
            ));
        }
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_global(Some(TIMEOUT))
            .user_agent(concat!("consent/", env!("CARGO_PKG_VERSION")));
        let agent =
            tls::agent(config, &url, &Roots::default()).map_err(|error| error.to_string())?;
        Ok(Self {
            name,
            kinds,
            url,
            key,
            agent,
        })
    }

    fn signature(&self, id: &str, timestamp: u64, body: &str) -> String {
        let mac = self
            .key
            .clone()
            .chain_update(format!("{id}.{timestamp}.{body}"));
        format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
    }

    /// Makes one attempt. Only a 2xx answer is a delivery.
    pub(super) fn send(&self, id: &str, body: &str) -> Result<(), String> {
        let timestamp = now().since(Time::default());
        let request = (self.agent.post(&self.url).content_type("application/json"))
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", self.signature(id, timestamp, body));
        match request.send(body) {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => Err(format!("it answered {}", response.status().as_u16())),
            // These quote the URL.
            Err(ureq::Error::BadUri(_) | ureq::Error::RequireHttpsOnly(_)) => {
                Err("its URL cannot be used".into())
            }
            Err(error) => Err(clip(&error.to_string(), 200).into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "whsec_CANARYCANARYCANARYCANARYCANARY00";

    #[test]
    fn each_fault_in_the_settings_is_named_without_quoting_a_secret() {
        let good = format!(
            "[[webhook]]\nname = 'chat'\nurl = 'https://chat.example/CANARY'\nsecret = '{SECRET}'\n"
        );
        assert_eq!(Webhook::parse_all(&good).unwrap()[0].kinds, DEFAULT_KINDS);
        for (text, fault) in [
            (String::new(), "1 to 32 [[webhook]]"),
            (good.repeat(2), "webhook 2: an earlier one"),
            (good.replace("'chat'", "'../chat'"), "`name`"),
            (good.replace("https:", "http:"), "`url`"),
            (good.replace("RY00", "RY0"), "`secret`"),
            (good.replace("url", "uri"), "line 3: unknown field `uri`"),
            (good.replace("00'", "00"), "line 4"),
            (format!("{good}kinds = ['drifts']"), "`kinds`"),
            (format!("{good}kinds = []"), "`kinds`"),
            (
                format!("{good}kinds = '{SECRET}'"),
                "line 5: expected a sequence",
            ),
        ] {
            let error = Webhook::parse_all(&text).err().unwrap();
            assert!(
                error.contains(fault) && !error.contains("CANARY"),
                "{error}"
            );
        }
    }
}
