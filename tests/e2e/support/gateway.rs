//! A running `consent gateway`, and a bare MCP client over HTTP.

use std::{
    collections::BTreeMap,
    io::{BufRead as _, BufReader, ErrorKind},
    sync::mpsc::{self, Receiver},
    thread,
};

use consent_mcp::protocol::{Era, LEGACY_VERSION, MODERN_VERSION, meta};
use serde_json::{Value, json};
use ureq::http::{HeaderMap, Request};

use super::{PATIENCE, Service, User};

impl User {
    /// Starts a gateway on a free port, with the rest of its config in `toml`.
    #[track_caller]
    pub fn gateway(&self, toml: &str) -> Service {
        self.write("gateway.toml", format!("listen = \"127.0.0.1:0\"\n{toml}"));
        Service::start(&mut self.command(&["gateway", "--config", "gateway.toml"]))
    }

    pub fn token_for(&self, audience: &str) -> String {
        self.run(&["token", "--audience", audience])
            .exits(0)
            .stdout
            .trim()
            .into()
    }

    /// A client of the server `name` on `gateway`, after its handshake if its era has one.
    #[track_caller]
    pub fn caller(&self, gateway: &Service, name: &str, era: Era) -> Caller {
        Caller::new(gateway, name, &self.token_for(&gateway.url), era).opened()
    }
}

#[derive(Clone)]
pub struct Caller {
    pub url: String,
    pub era: Era,
    /// Laid over those of each request. An empty value leaves the header out.
    pub headers: BTreeMap<String, String>,
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    messages: Receiver<Value>,
}

impl Answer {
    /// The next message, or `None` at the end of the response.
    #[track_caller]
    pub fn next(&self) -> Option<Value> {
        let next = self.messages.recv_timeout(PATIENCE);
        assert_ne!(next, Err(mpsc::RecvTimeoutError::Timeout));
        next.ok()
    }

    /// The last message.
    #[track_caller]
    pub fn reply(&self) -> Value {
        std::iter::from_fn(|| self.next())
            .last()
            .unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }

    /// Checks that this is a JSON-RPC error with `status`, which names `cause`.
    #[track_caller]
    pub fn is_refusal(&self, status: u16, cause: &str) -> Value {
        let reply = self.reply();
        assert_eq!(self.status, status, "{reply}");
        assert!(
            reply["error"].to_string().contains(cause),
            "no {cause:?} in {reply}"
        );
        reply
    }
}

impl Caller {
    pub fn new(gateway: &Service, name: &str, token: &str, era: Era) -> Self {
        Self {
            url: format!("{}/mcp/{name}", gateway.url),
            era,
            headers: [("authorization".into(), format!("Bearer {token}"))].into(),
        }
    }

    pub fn with(&self, header: &str, value: &str) -> Self {
        let mut other = self.clone();
        other.headers.insert(header.into(), value.into());
        other
    }

    pub fn initialize(&self, version: &str) -> Answer {
        let client = json!({ "name": "test", "version": "1" });
        self.ask(
            "initialize",
            json!({ "protocolVersion": version, "capabilities": {}, "clientInfo": client }),
        )
    }

    #[track_caller]
    pub fn opened(&self) -> Self {
        if self.era == Era::Modern {
            return self.clone();
        }
        let answer = self.initialize(LEGACY_VERSION);
        assert_ne!(answer.header("mcp-session-id"), "", "{}", answer.reply());
        let open = self.with("mcp-session-id", answer.header("mcp-session-id"));
        let done = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
        assert_eq!(open.send("POST", &[], &done.to_string()).status, 202);
        open
    }

    /// Every request has the id 1, as those of different clients would.
    pub fn ask(&self, method: &str, mut params: Value) -> Answer {
        let mut mirrored = Vec::new();
        let name = ["name", "uri", "taskId"]
            .iter()
            .find_map(|key| params[key].as_str().map(String::from));
        if self.era == Era::Modern {
            params["_meta"][meta::VERSION] = MODERN_VERSION.into();
            params["_meta"][meta::CAPABILITIES] = json!({});
            mirrored.extend([
                ("mcp-protocol-version", MODERN_VERSION),
                ("mcp-method", method),
            ]);
            mirrored.extend(name.as_deref().map(|name| ("mcp-name", name)));
        }
        let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        self.send("POST", &mirrored, &message.to_string())
    }

    pub fn send(&self, method: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        let usual = [
            ("content-type", "application/json"),
            ("accept", "application/json, text/event-stream"),
        ];
        let own = self
            .headers
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()));
        let mut all = BTreeMap::new();
        all.extend(usual.iter().chain(headers).copied().chain(own));
        let request = Request::builder().method(method).uri(&self.url);
        let present = all.into_iter().filter(|(_, value)| !value.is_empty());
        let request = present.fold(request, |request, (name, value)| {
            request.header(name, value)
        });
        let agent = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .build()
            .new_agent();
        let request = request.body(body).unwrap();
        let attempt = || match body {
            "" => agent.run(request.clone().map(drop)),
            _ => agent.run(request.clone()),
        };
        // On a busy machine, the gateway may hang up on us as a slow client before it has the request.
        let response = match attempt() {
            Err(ureq::Error::Io(error)) if error.kind() == ErrorKind::BrokenPipe => attempt(),
            response => response,
        };
        let (head, body) = response.unwrap().into_parts();
        let (sender, messages) = mpsc::channel();
        thread::spawn(move || {
            let lines = BufReader::new(body.into_reader())
                .lines()
                .map_while(Result::ok);
            let mut parsed =
                lines.filter_map(|line| line.trim_start_matches("data: ").parse().ok());
            parsed.try_for_each(|message| sender.send(message))
        });
        Answer {
            status: head.status.as_u16(),
            headers: head.headers,
            messages,
        }
    }

    /// The names in the list `kind`.
    #[track_caller]
    pub fn names(&self, kind: &str) -> Vec<String> {
        let reply = self.ask(&format!("{kind}/list"), json!({})).reply();
        let items = reply["result"][kind]
            .as_array()
            .unwrap_or_else(|| panic!("{reply}"));
        items
            .iter()
            .map(|item| item["name"].as_str().unwrap().into())
            .collect()
    }

    pub fn call(&self, tool: &str) -> Answer {
        self.ask(
            "tools/call",
            json!({ "name": tool, "arguments": { "city": "an-argument" } }),
        )
    }

    pub fn can_call(&self, tool: &str) -> bool {
        self.call(tool).reply().get("result").is_some()
    }

    /// The stream on which it hears that the tools have changed.
    #[track_caller]
    pub fn listen(&self) -> Answer {
        if self.era == Era::Legacy {
            return self.send("GET", &[], "");
        }
        let stream = self.ask(
            "subscriptions/listen",
            json!({ "notifications": { "toolsListChanged": true } }),
        );
        assert_eq!(
            stream.next().unwrap()["params"]["_meta"][meta::SUBSCRIPTION],
            1
        );
        stream
    }
}
