//! A bare MCP client on a process's standard streams.

use std::{
    io::{BufRead as _, BufReader, ErrorKind, Write as _},
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
};

pub use consent_mcp::protocol::Era;
use consent_mcp::{
    protocol::{LEGACY_VERSION, MODERN_VERSION, meta},
    relay::NOTICE_TOOL,
};
use serde_json::{Value, json};

use super::{PATIENCE, Run, output::Output};

/// Its process is killed when it is dropped.
pub struct Session {
    pub child: Child,
    /// Every line received so far.
    pub transcript: Vec<String>,
    era: Era,
    lines: mpsc::Receiver<String>,
    stderr: Output,
    last_id: u64,
}

impl Session {
    pub fn start(command: &mut Command, era: Era) -> Self {
        let stderr = Output::new();
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(stderr.writer()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::sync_channel(0);
        thread::spawn(move || {
            output
                .lines()
                .try_for_each(|line| sender.send(line.ok()?).ok())
        });
        Self {
            child,
            transcript: Vec::new(),
            era,
            lines,
            stderr,
            last_id: 0,
        }
    }

    pub fn write(&mut self, line: impl ToString) {
        let input = self.child.stdin.as_mut().unwrap();
        // A program that has ended shows in the reply that does not come, or in its exit code.
        if let Err(error) = input.write_all((line.to_string() + "\n").as_bytes()) {
            assert_eq!(error.kind(), ErrorKind::BrokenPipe);
        }
    }

    /// Reads up to the first message that `is_wanted` accepts.
    #[track_caller]
    pub fn until(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let Ok(line) = self.lines.recv_timeout(PATIENCE) else {
                panic!(
                    "the message did not come after {:#?}\n{}",
                    self.transcript,
                    self.log()
                );
            };
            let message = line.parse().unwrap();
            self.transcript.push(line);
            if is_wanted(&message) {
                return message;
            }
        }
    }

    /// Sends a request, and returns its id.
    pub fn send(&mut self, method: &str, mut params: Value) -> u64 {
        if self.era == Era::Modern {
            params["_meta"][meta::VERSION] = MODERN_VERSION.into();
            params["_meta"][meta::CAPABILITIES] = json!({});
        }
        self.last_id += 1;
        self.write(
            json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }),
        );
        self.last_id
    }

    #[track_caller]
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.until(|message| message["id"] == id && message.get("method").is_none())
    }

    /// The handshake of its era, and in the modern one a subscription to changes of the tools.
    #[track_caller]
    pub fn open(&mut self) -> Value {
        if self.era == Era::Modern {
            let reply = self.ask("server/discover", json!({}));
            let filter = json!({ "notifications": { "toolsListChanged": true } });
            let id = self.send("subscriptions/listen", filter);
            self.until(|m| m["id"] == id || m["params"]["_meta"][meta::SUBSCRIPTION] == id);
            return reply;
        }
        let client = json!({ "name": "test", "version": "1" });
        let params =
            json!({ "protocolVersion": LEGACY_VERSION, "capabilities": {}, "clientInfo": client });
        let reply = self.ask("initialize", params);
        self.write(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        reply
    }

    /// The items of every page of the list `kind`, or the error or the notice that ends it.
    #[track_caller]
    pub fn list(&mut self, kind: &str) -> Result<Vec<Value>, Value> {
        let (mut items, mut params) = (Vec::new(), json!({}));
        loop {
            let mut reply = self.ask(&format!("{kind}/list"), params);
            let Some(page) = reply["result"][kind].as_array() else {
                return Err(reply["error"].take());
            };
            if let [only] = &page[..]
                && only["name"] == NOTICE_TOOL
            {
                return Err(json!({ "notice": true, "message": only["description"] }));
            }
            items.extend(page.iter().cloned());
            match reply["result"].get("nextCursor") {
                Some(cursor) => params = json!({ "cursor": cursor }),
                None => return Ok(items),
            }
        }
    }

    /// The result of calling `tool` with no arguments, or the error.
    #[track_caller]
    pub fn call(&mut self, tool: &str) -> Result<Value, Value> {
        let mut reply = self.ask("tools/call", json!({ "name": tool, "arguments": {} }));
        reply
            .get_mut("result")
            .map(Value::take)
            .ok_or_else(|| reply["error"].take())
    }

    #[track_caller]
    pub fn await_list_changed(&mut self) {
        self.until(|message| message["method"] == "notifications/tools/list_changed");
    }

    /// What the process has written to stderr.
    pub fn log(&self) -> String {
        self.stderr.text()
    }

    /// Closes the process's input, and waits for its end.
    pub fn end(mut self) -> Run {
        drop(self.child.stdin.take());
        self.transcript.extend(self.lines.iter());
        let code = self.child.wait().unwrap().code();
        Run {
            code,
            stdout: self.transcript.join("\n"),
            stderr: self.log(),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
