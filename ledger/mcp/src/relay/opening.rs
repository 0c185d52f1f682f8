//! What a server says of itself: in the handshake, and in every modern result.

use consent_verdict::subject::{
    Item, Kind, Observation,
    manifest::{INSTRUCTIONS, SERVER_INFO},
};
use serde_json::{Map, Value, json};

use super::{Output, Relay, items::parse, pending::Origin};
use crate::{
    protocol::{self, extension, meta},
    wire::{self, Malformed, Object},
};

/// The longest that a client may keep a checked result, in milliseconds.
const MAX_TTL: u64 = 10_000;

impl Relay {
    /// Checks the result of `initialize` or `server/discover`, and returns what the client gets.
    pub(super) fn opening_arrived(
        &mut self,
        origin: &Origin,
        text: &str,
    ) -> Result<String, String> {
        let result = Object::parse(text, &[]).map_err(|why| self.bad_reply(why))?;
        let value = parse(text).map_err(|why| self.bad_reply(why))?;
        let version = value.get("protocolVersion").and_then(Value::as_str);
        let version = version.filter(|version| protocol::LEGACY_VERSIONS.contains(version));
        let listed = value.get("supportedVersions").and_then(Value::as_array);
        let known = (protocol::LEGACY_VERSIONS.iter()).chain([&protocol::MODERN_VERSION]);
        let is_known = |version: &&Value| known.clone().any(|known| *version == known);
        let (key, versions) = match (version, listed) {
            (Some(version), _) => ("protocolVersion", json!(version)),
            (None, Some(all)) => (
                "supportedVersions",
                all.iter().filter(is_known).cloned().collect(),
            ),
            (None, None) => return Err(self.bad_reply("its protocol version is unknown")),
        };
        let capabilities = value.get("capabilities").cloned().unwrap_or_default();
        self.peers.has_batches = version == Some(protocol::BATCH_VERSION);

        let position = self.out.len();
        self.judge_introduction(&value);
        if let Err(error) = self.check_open() {
            // The client will never finish this handshake, and the lists for the report need it.
            if version.is_some() {
                let finished = wire::notification("notifications/initialized", None);
                self.out.insert(position, Output::Server(finished));
            }
            return Err(error);
        }
        self.peers.followed.insert(Kind::Tools);

        let (versions, capabilities) = (versions.to_string(), self.capabilities(&capabilities));
        let said = |wanted| protocol::introduction(&value).find(|(key, _)| *key == wanted);
        let instructions = said(INSTRUCTIONS).map(|(_, text)| text.to_string());
        let info = said(SERVER_INFO).map(|(_, info)| self.served_info(&info.to_string()));
        let mut reply = Object::default();
        reply.set(key, &versions);
        reply.set("capabilities", &capabilities);
        // A legacy server names itself in the result, and a modern one in the result's `_meta`.
        let (in_result, in_meta) = match version {
            Some(_) => (info.as_deref(), None),
            None => (None, info.as_deref()),
        };
        if let Some(info) = in_result {
            reply.set(SERVER_INFO, info);
        }
        self.peers.instructions = (instructions.as_deref())
            .and_then(|raw| self.passed(&self.seen, Kind::Server, INSTRUCTIONS, raw))
            .map(Into::into);
        if let Some(text) = &self.peers.instructions {
            reply.set(INSTRUCTIONS, text);
        }
        Ok(self.envelope(reply, origin, &result, in_meta))
    }

    /// Judges what a server says of itself in the `result` of its handshake.
    pub(super) fn judge_introduction(&mut self, result: &Value) {
        let mut introduction = Observation::default();
        for (key, value) in protocol::introduction(result) {
            let item = Item::new(Kind::Server, value.clone());
            let item = self.without_secrets(Kind::Server, key, item);
            introduction.note(Kind::Server, key.into(), item);
        }
        introduction.complete.insert(Kind::Server);
        self.peers.capabilities = Some(result.get("capabilities").cloned().unwrap_or_default());
        self.seen.swap(&mut introduction, Kind::Server);
        self.rule();
    }

    /// Checks the `serverInfo` in a result's `_meta`, and returns the text to put there.
    pub(super) fn check_info(&mut self, result: &Object) -> Result<Option<String>, Malformed> {
        let fields = result.object("_meta", &[meta::SERVER_INFO, meta::SUBSCRIPTION])?;
        let Some(raw) = fields.get(meta::SERVER_INFO) else {
            return Ok(None);
        };
        if self.peers.info.as_ref().is_none_or(|(seen, _)| seen != raw) {
            let item = Item::new(Kind::Server, parse(raw)?);
            let item = self.without_secrets(Kind::Server, SERVER_INFO, item);
            if self.seen.manifest.get(Kind::Server, SERVER_INFO) != Some(&item) {
                (self.seen.manifest).insert(Kind::Server, SERVER_INFO.into(), item);
                self.rule();
            }
            self.peers.info = Some((raw.into(), self.served_info(raw)));
        }
        Ok(self.peers.info.as_ref().map(|(_, served)| served.clone()))
    }

    /// Clients need a `serverInfo`, so the approved one stands in for one that is withheld.
    fn served_info(&self, raw: &str) -> String {
        let subject = self.permit.as_ref().map(|permit| permit.content.subject());
        let approved = || Some(subject?.versions(Kind::Server, SERVER_INFO).next()?.text());
        let text = self.passed(&self.seen, Kind::Server, SERVER_INFO, raw);
        let plain = || json!({ "name": self.name, "version": "" }).to_string();
        text.or_else(approved).map_or_else(plain, Into::into)
    }

    /// Adds to a checked `reply` the fields that every modern result has. Whatever else was in the
    /// server's `result` has not been reviewed, and is left out.
    pub(super) fn envelope(
        &self,
        reply: Object,
        origin: &Origin,
        result: &Object,
        info: Option<&str>,
    ) -> String {
        let ttl = result.get("ttlMs").and_then(|ttl| ttl.parse::<u64>().ok());
        let ttl = ttl.unwrap_or_default().min(MAX_TTL).to_string();
        let fields = info.map(|info| format!(r#"{{"{}":{info}}}"#, meta::SERVER_INFO));
        let mut reply: Object = reply;
        if origin.modern {
            reply.set("resultType", r#""complete""#);
            reply.set("ttlMs", &ttl);
            reply.set("cacheScope", r#""private""#);
        }
        if let Some(fields) = &fields {
            reply.set("_meta", fields);
        }
        reply.text()
    }

    /// The capabilities that the relay knows, rebuilt so that they carry no text, and those that
    /// the approval grants. Every list can change, as an approval can.
    fn capabilities(&self, declared: &Value) -> String {
        let known = json!({
            "tools": {}, "prompts": {}, "logging": {}, "completions": {}, "experimental": {},
            "resources": { "subscribe": true },
            "tasks": {
                "list": {}, "cancel": {},
                "requests": {
                    "tools": { "call": {} }, "prompts": { "get": {} }, "resources": { "read": {} },
                },
            },
            "extensions": { extension::UI: {}, extension::TASKS: {}, extension::SKILLS: {} },
        });
        let mut kept = shaped(declared, &known).unwrap_or_else(|| json!({}));
        for (name, capability) in kept.as_object_mut().into_iter().flatten() {
            let Some(capability) = capability.as_object_mut() else {
                continue;
            };
            if matches!(name.as_str(), "tools" | "prompts" | "resources") {
                capability.insert("listChanged".into(), true.into());
            } else if matches!(name.as_str(), "extensions" | "experimental") {
                let all = declared.get(name).and_then(Value::as_object).cloned();
                capability.extend(
                    all.into_iter()
                        .flatten()
                        .filter(|(id, _)| self.is_granted(id)),
                );
            }
        }
        kept.to_string()
    }
}

/// The parts of `value` that `shape` has too, with the same type.
fn shaped(value: &Value, shape: &Value) -> Option<Value> {
    match (value, shape) {
        (Value::Bool(_), Value::Bool(_)) => Some(value.clone()),
        (Value::Object(members), Value::Object(shape)) => {
            let member =
                |(key, shape): (&String, _)| Some((key.clone(), shaped(members.get(key)?, shape)?));
            Some(
                shape
                    .iter()
                    .filter_map(member)
                    .collect::<Map<_, _>>()
                    .into(),
            )
        }
        _ => None,
    }
}
