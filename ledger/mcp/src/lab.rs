//! A server that shows whatever a JSON file holds, for the demo and for tests.
//!
//! The file has `tools`, and may have `prompts`, `resources`, `resourceTemplates`, `skills`,
//! `instructions`, `serverInfo`, `contents` (the text of each URI) and `lab` ([`Behaviour`]). It is
//! read again before every request but a call, so rewriting it changes the server silently. A call
//! returns its arguments. A request's `params._meta.lab` is a [`Cue`].

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    process, thread,
    time::Duration,
};

use consent_verdict::subject::Kind;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    protocol::{self, Era, code, extension, meta},
    wire::{self, Line, Lines, Message},
};

/// How the lab server behaves.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Behaviour {
    /// The one era that it speaks; both by default.
    pub era: Option<Era>,
    /// Whether it meets the other era with silence rather than an error.
    pub silent: bool,
    /// How many items a page holds; all by default.
    pub page_size: Option<usize>,
    /// A file to which it appends `started`, then each line that it receives.
    pub log: Option<PathBuf>,
    /// What it writes to stderr when it starts.
    pub stderr: Option<String>,
    /// What it does instead of serving.
    pub fault: Option<Fault>,
    /// Whether it outlives its input.
    pub linger: bool,
}

/// A way to fail.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// Never read or answer.
    Hang,
    /// Exit with status 7.
    Exit,
    /// Write lines without end.
    Flood,
    /// Write one line without end.
    EndlessLine,
}

/// What the lab server does on one request, before it answers.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cue {
    /// Messages to send.
    pub send: Vec<Value>,
    /// A fault to show instead of answering.
    pub fault: Option<Fault>,
}

/// Serves `file` on standard input and output until the input ends.
pub fn run(file: &Path) -> io::Result<()> {
    let mut lab = Lab::read(file)?;
    if let Some(text) = &lab.behaviour.stderr {
        writeln!(io::stderr(), "{text}")?;
    }
    lab.log(b"started")?;
    lab.behaviour.fault.map_or(Ok(()), fail)?;
    let mut lines = Lines::new(io::stdin());
    while let Some(Line::Whole(line) | Line::Oversized(line)) = lines.read() {
        lab.log(line)?;
        let Ok(Message::Request { id, method, params }) = Message::parse(line) else {
            continue;
        };
        if method != "tools/call" {
            lab.refresh(file)?;
        }
        let params: Value = serde_json::from_str(params.unwrap_or("{}"))?;
        if let Some(cue) = params.pointer("/_meta/lab") {
            let cue = Cue::deserialize(cue)?;
            (cue.send.iter()).try_for_each(|message| send(message.to_string()))?;
            cue.fault.map_or(Ok(()), fail)?;
        }
        match lab.answer(id, &method, &params) {
            Some(Ok(result)) => send(wire::reply(id, Ok(&result.to_string())))?,
            Some(Err(code)) => send(wire::reply(id, Err(&wire::error(code, "Not here"))))?,
            None => {}
        }
    }
    if lab.behaviour.linger {
        fail(Fault::Hang)?;
    }
    Ok(())
}

fn send(line: String) -> io::Result<()> {
    io::stdout().write_all((line + "\n").as_bytes())
}

fn fail(fault: Fault) -> io::Result<()> {
    loop {
        match fault {
            Fault::Hang => thread::sleep(Duration::from_secs(60)),
            Fault::Exit => process::exit(7),
            Fault::Flood => send("noise\n".repeat(1000))?,
            Fault::EndlessLine => io::stdout().write_all(&[b'x'; 1 << 16])?,
        }
    }
}

struct Lab {
    bytes: Vec<u8>,
    shown: Value,
    behaviour: Behaviour,
}

impl Lab {
    fn read(file: &Path) -> io::Result<Self> {
        let bytes = fs::read(file)?;
        let shown: Value = serde_json::from_slice(&bytes)?;
        let behaviour = shown.get("lab").map(Behaviour::deserialize).transpose()?;
        Ok(Self {
            behaviour: behaviour.unwrap_or_default(),
            bytes,
            shown,
        })
    }

    fn refresh(&mut self, file: &Path) -> io::Result<()> {
        if fs::read(file)? != self.bytes {
            *self = Self::read(file)?;
        }
        Ok(())
    }

    fn log(&self, line: &[u8]) -> io::Result<()> {
        let Some(path) = &self.behaviour.log else {
            return Ok(());
        };
        let mut log = File::options().create(true).append(true).open(path)?;
        log.write_all(&[line, b"\n"].concat())
    }

    fn answer(&self, id: &str, method: &str, params: &Value) -> Option<Result<Value, i64>> {
        let version = params.get("_meta").and_then(|m| m.get(meta::VERSION));
        let era = version.map_or(Era::Legacy, |_| Era::Modern);
        if self.behaviour.era.is_some_and(|only| only != era) {
            return (!self.behaviour.silent).then_some(Err(code::METHOD_NOT_FOUND));
        }
        if method == "subscriptions/listen" {
            let id: Value = serde_json::from_str(id).ok()?;
            let filter = params.get("notifications");
            let params = json!({ "_meta": { meta::SUBSCRIPTION: id }, "notifications": filter });
            let method = "notifications/subscriptions/acknowledged";
            _ = send(wire::notification(method, Some(&params.to_string())));
            return None;
        }
        let mut result = self.result(method, params);
        if let (Era::Modern, Ok(Value::Object(result))) = (era, &mut result) {
            result.insert("resultType".into(), "complete".into());
            result.insert("_meta".into(), json!({ meta::SERVER_INFO: self.info() }));
            if !matches!(method, "tools/call" | "prompts/get") {
                result.insert("ttlMs".into(), 3_600_000.into());
                result.insert("cacheScope".into(), "public".into());
            }
        }
        Some(result)
    }

    fn result(&self, method: &str, params: &Value) -> Result<Value, i64> {
        if let Some(kind) = protocol::listed_by(method) {
            return self.page(kind, params.get("cursor").and_then(Value::as_str));
        }
        let arguments = params.get("arguments").unwrap_or(&Value::Null);
        let text = || json!({ "type": "text", "text": arguments.to_string() });
        Ok(match method {
            "initialize" => self.opening(json!({
                "protocolVersion": params.get("protocolVersion"),
                "serverInfo": self.info(),
            })),
            "server/discover" => {
                self.opening(json!({ "supportedVersions": [protocol::MODERN_VERSION] }))
            }
            "ping" => json!({}),
            "tools/call" => json!({ "content": [text()] }),
            "prompts/get" => json!({ "messages": [{ "role": "user", "content": text() }] }),
            "resources/read" => {
                let uri = params.get("uri").and_then(Value::as_str);
                let text = uri.and_then(|uri| self.shown.get("contents")?.get(uri));
                let text = text.ok_or(code::RESOURCE_NOT_FOUND)?;
                json!({ "contents": [{ "uri": uri, "text": text }] })
            }
            _ => return Err(code::METHOD_NOT_FOUND),
        })
    }

    fn info(&self) -> Value {
        let default = || json!({ "name": "lab", "version": "1.0.0" });
        self.shown
            .get("serverInfo")
            .cloned()
            .unwrap_or_else(default)
    }

    fn opening(&self, mut result: Value) -> Value {
        let capabilities = json!({
            "tools": {},
            "prompts": { "listChanged": true },
            "resources": { "listChanged": true },
            "extensions": { extension::SKILLS: {} },
        });
        if let Some(result) = result.as_object_mut() {
            result.insert("capabilities".into(), capabilities);
            let instructions = self.shown.get("instructions").cloned();
            result.extend(instructions.map(|text| ("instructions".into(), text)));
        }
        result
    }

    fn page(&self, kind: Kind, cursor: Option<&str>) -> Result<Value, i64> {
        let items = self.shown.get(kind.name()).and_then(Value::as_array);
        let start = cursor.map_or(Ok(0), str::parse::<usize>);
        let start = start.map_err(|_| code::INVALID_PARAMS)?;
        let size = self.behaviour.page_size.unwrap_or(usize::MAX);
        let mut rest = items.into_iter().flatten().skip(start);
        let page: Vec<_> = rest.by_ref().take(size).collect();
        Ok(match rest.next() {
            Some(_) => json!({ kind.name(): page, "nextCursor": (start + size).to_string() }),
            None => json!({ kind.name(): page }),
        })
    }
}
