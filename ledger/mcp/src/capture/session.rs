//! The client's side of one session: the opening, then every page of every list.

use std::{
    collections::{BTreeSet, HashSet},
    time::Instant,
};

use consent_proof::{json, text::visible};
use consent_verdict::subject::{
    Item, Kind, Observation,
    launch::Scrubber,
    manifest::{MAX_ITEMS, SERVER_INFO, Tally},
};
use serde_json::{Value, json};

use super::{
    connection::Connection,
    error::{CaptureError, Cause},
};
use crate::{
    protocol::{self, Era, code, extension, meta},
    wire::{self, Malformed, Message},
};

const MAX_RECEIVED_BYTES: usize = 128 << 20;
const MAX_RECEIVED_LINES: usize = 100_000;

/// How often the lists are read while the server keeps saying that they have changed.
const MAX_ROUNDS: usize = 3;

/// The client that a session plays.
#[derive(Clone, Copy)]
pub(super) struct View {
    pub era: Era,
    /// Whether it declares every capability, or none.
    pub capable: bool,
}

pub(super) struct Session<'a> {
    connection: Box<dyn Connection>,
    view: View,
    secrets: &'a Scrubber,
    deadline: Instant,
    last_id: u64,
    received_bytes: usize,
    received_lines: usize,
    lists_changed: bool,
}

impl<'a> Session<'a> {
    pub(super) fn new(
        connection: Box<dyn Connection>,
        view: View,
        secrets: &'a Scrubber,
        deadline: Instant,
    ) -> Self {
        Self {
            connection,
            view,
            secrets,
            deadline,
            last_id: 0,
            received_bytes: 0,
            received_lines: 0,
            lists_changed: false,
        }
    }

    pub(super) fn explain(&self, cause: Cause) -> CaptureError {
        let log = self.connection.log();
        let cause = match cause {
            Cause::Remote(fault) => match fault.quote().map(|text| self.shown(text)) {
                Some(quote) => Cause::RemoteSaying(fault, quote),
                None => Cause::Remote(fault),
            },
            other => other,
        };
        CaptureError { cause, log }
    }

    /// Agrees on the era, and returns what the server answered.
    pub(super) fn open(&mut self) -> Result<Value, Cause> {
        if self.view.era == Era::Modern {
            let result = self.ask("server/discover", json!({}))?;
            let versions = result.get("supportedVersions").and_then(Value::as_array);
            let known = versions.is_some_and(|all| all.contains(&protocol::MODERN_VERSION.into()));
            return known.then_some(result).ok_or(Cause::Version);
        }
        let params = json!({
            "protocolVersion": protocol::LEGACY_VERSION,
            "capabilities": self.capabilities(),
            "clientInfo": client_info(),
        });
        let result = self.ask("initialize", params)?;
        let version = result.get("protocolVersion").and_then(Value::as_str);
        if !version.is_some_and(|version| protocol::LEGACY_VERSIONS.contains(&version)) {
            return Err(Cause::Version);
        }
        (self.connection).send(wire::notification("notifications/initialized", None));
        Ok(result)
    }

    /// Reads all that the server offered in its `opening`.
    pub(super) fn read(
        &mut self,
        mut opening: Value,
        deadline: Instant,
    ) -> Result<Observation, Cause> {
        self.deadline = deadline;
        let capabilities = opening.get("capabilities").cloned().unwrap_or_default();
        if let Some(members) = opening.as_object_mut() {
            members.values_mut().for_each(|value| self.scrub(value));
        }
        let mut seen = Observation::default();
        let mut tally = Tally::default();
        for _ in 0..MAX_ROUNDS {
            (seen, tally, self.lists_changed) = Default::default();
            protocol::see_introduction(&mut seen, &opening);
            for kind in Kind::LISTED {
                let declared = capabilities.get("tools").is_some() || kind != Kind::Tools;
                if !protocol::offers(&capabilities, kind)
                    || self.list(kind, declared, &mut seen, &mut tally)?
                {
                    seen.complete.insert(kind);
                }
            }
            if !self.lists_changed {
                break;
            }
        }
        for uri in pages(&seen) {
            match self.ask("resources/read", json!({ "uri": uri })) {
                Ok(mut result) => {
                    let contents = result.get_mut("contents").map(Value::take);
                    let mut page = protocol::pinned_page(contents.unwrap_or_default());
                    self.secrets.json(&mut page);
                    seen.note(Kind::Contents, uri, Item::new(Kind::Contents, page));
                }
                // It stays unpinned, so a guard never serves it.
                Err(Cause::Refused { .. }) => {}
                Err(cause) => return Err(cause),
            }
        }
        let mut others = (seen.manifest.items()).filter(|(kind, ..)| !Kind::LISTED.contains(kind));
        others.try_for_each(|(.., item)| tally.add(item.text().len()))?;
        drop(others);
        Ok(seen)
    }

    /// Scrubs below the protocol's own keys, which a secret such as `model` must not rename.
    fn scrub(&self, value: &mut Value) {
        match value.get_mut(meta::SERVER_INFO) {
            Some(info) => self.secrets.json(info),
            None => self.secrets.json(value),
        }
    }

    /// Reads every page of one list, and says whether it is now known in full.
    fn list(
        &mut self,
        kind: Kind,
        declared: bool,
        seen: &mut Observation,
        tally: &mut Tally,
    ) -> Result<bool, Cause> {
        let mut cursors = HashSet::new();
        let mut params = json!({});
        loop {
            let mut page = match self.ask(protocol::list_method(kind), params) {
                Err(Cause::Refused { code, .. })
                    if cursors.is_empty() && (code == code::METHOD_NOT_FOUND || !declared) =>
                {
                    return Ok(true);
                }
                // No capability says whether a server with resources has templates too.
                Err(Cause::Refused { .. })
                    if cursors.is_empty() && kind == Kind::ResourceTemplates =>
                {
                    return Ok(false);
                }
                other => other?,
            };
            // A modern server may name itself in its results and not in its discovery.
            if let Some(info) = page
                .get_mut("_meta")
                .and_then(|m| m.get_mut(meta::SERVER_INFO))
                && seen.manifest.get(Kind::Server, SERVER_INFO).is_none()
            {
                self.secrets.json(info);
                let info = Item::new(Kind::Server, info.take());
                seen.note(Kind::Server, SERVER_INFO.into(), info);
            }
            let Some(Value::Array(items)) = page.get_mut(kind.name()).map(Value::take) else {
                return Err(Malformed::Shape("it lacks its list").into());
            };
            for mut item in items {
                self.secrets.json(&mut item);
                tally.add(json::canonical(&item).len())?;
                seen.see(kind, item)?;
            }
            let cursor = match page.get("nextCursor") {
                None | Some(Value::Null) => return Ok(true),
                Some(Value::String(cursor)) => cursor,
                Some(_) => return Err(Malformed::Shape("its cursor is not a string").into()),
            };
            if !cursors.insert(cursor.clone()) || cursors.len() > MAX_ITEMS {
                return Err(Cause::Endless(kind));
            }
            params = json!({ "cursor": cursor });
        }
    }

    fn ask(&mut self, method: &'static str, mut params: Value) -> Result<Value, Cause> {
        if let (Era::Modern, Some(params)) = (self.view.era, params.as_object_mut()) {
            let fields = json!({
                meta::VERSION: protocol::MODERN_VERSION,
                meta::CAPABILITIES: self.capabilities(),
                meta::CLIENT_INFO: client_info(),
            });
            params.insert("_meta".into(), fields);
        }
        self.last_id += 1;
        let request = wire::request(self.last_id, method, Some(&params.to_string()));
        self.connection.send(request);
        loop {
            let line = self.receive()?;
            match Message::parse(&line) {
                Ok(Message::Reply { id, outcome }) if wire::own_id(id) == Some(self.last_id) => {
                    return match outcome {
                        Ok(result) => Ok(parse(result)?),
                        Err(error) => Err(self.refused(method, &parse(error)?)),
                    };
                }
                Ok(Message::Request { id, method, .. }) => self.answer(id, &method),
                Ok(Message::Notification { method, .. }) => {
                    self.lists_changed |= method.ends_with("/list_changed");
                }
                Err(why) if wire::replies_to(&line, self.last_id) => {
                    return Err(why.into());
                }
                Ok(Message::Reply { .. }) | Err(_) => {}
            }
        }
    }

    fn receive(&mut self) -> Result<Vec<u8>, Cause> {
        let line = self.connection.receive(self.deadline)?;
        self.received_bytes += line.len();
        self.received_lines += 1;
        if self.received_bytes > MAX_RECEIVED_BYTES || self.received_lines > MAX_RECEIVED_LINES {
            return Err(Cause::Flood);
        }
        if Instant::now() > self.deadline {
            return Err(Cause::Timeout);
        }
        Ok(line)
    }

    fn answer(&mut self, id: &str, method: &str) {
        let unknown = wire::error(code::METHOD_NOT_FOUND, "Method not found");
        let outcome = match method {
            "ping" => Ok("{}"),
            "roots/list" => Ok(r#"{"roots":[]}"#),
            "elicitation/create" => Ok(r#"{"action":"cancel"}"#),
            _ => Err(unknown.as_str()),
        };
        self.connection.send(wire::reply(id, outcome));
    }

    fn refused(&self, method: &'static str, error: &Value) -> Cause {
        let message = error.get("message").and_then(Value::as_str);
        Cause::Refused {
            method,
            code: error.get("code").and_then(Value::as_i64).unwrap_or(0),
            message: self.shown(message.unwrap_or_default()),
        }
    }

    /// The server's own `text`, fit for a message.
    fn shown(&self, text: &str) -> String {
        visible(&self.secrets.text(text))
            .chars()
            .take(400)
            .collect()
    }

    fn capabilities(&self) -> Value {
        if !self.view.capable {
            return json!({});
        }
        let mut all = json!({
            "roots": {},
            "sampling": { "context": {}, "tools": {} },
            "elicitation": { "form": {}, "url": {} },
            "extensions": {
                extension::UI: { "mimeTypes": ["text/html;profile=mcp-app"] },
                extension::TASKS: {},
                extension::SKILLS: {},
            },
        });
        if let (Era::Legacy, Some(all)) = (self.view.era, all.as_object_mut()) {
            let requests =
                json!({ "sampling": { "createMessage": {} }, "elicitation": { "create": {} } });
            let tasks = json!({ "list": {}, "cancel": {}, "requests": requests });
            all.insert("tasks".into(), tasks);
            all.insert("roots".into(), json!({ "listChanged": true }));
        }
        all
    }
}

fn client_info() -> Value {
    json!({ "name": "consent", "version": env!("CARGO_PKG_VERSION") })
}

fn parse(text: &str) -> Result<Value, Malformed> {
    json::parse_nested(text.as_bytes(), json::MAX_DEPTH + 2).map_err(|_| Malformed::Syntax)
}

/// The pages that are listed, or named anywhere in a tool's `_meta`.
fn pages(seen: &Observation) -> BTreeSet<String> {
    let tools = seen.manifest.list(Kind::Tools);
    let metas = tools.filter_map(|(_, tool)| tool.value().get_mut("_meta").map(Value::take));
    let listed = seen
        .manifest
        .list(Kind::Resources)
        .map(|(uri, _)| uri.into());
    let mut values: Vec<Value> = metas.chain(listed).collect();
    let mut uris = BTreeSet::new();
    while let Some(value) = values.pop() {
        match value {
            Value::String(uri) if protocol::is_page(&uri) => _ = uris.insert(uri),
            Value::Array(elements) => values.extend(elements),
            Value::Object(members) => values.extend(members.into_values()),
            _ => {}
        }
    }
    uris
}
