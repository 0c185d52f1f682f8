//! Messages from the server.

use std::borrow::Cow;

use consent_proof::Time;
use consent_verdict::subject::Kind;

use super::{
    Output, Relay, code,
    pending::{Expect, Origin, Pending},
};
use crate::{
    protocol::{self, meta},
    wire::{self, Line, Malformed, Message, Object, Remains},
};

/// The grant that lets a server put its own prompt and tools before the client's model.
const SAMPLING: &str = "sampling";

const RESULT_KEYS: &[&str] = &["_meta", "inputRequests", "cacheScope"];

/// The notifications that pass as they are, as their text cannot be pinned.
const NOTIFICATIONS: [&str; 6] = [
    "notifications/progress",
    "notifications/message",
    "notifications/resources/updated",
    "notifications/elicitation/complete",
    "notifications/tasks",
    "notifications/tasks/status",
];

impl Relay {
    /// Takes one message, or one batch, from the server.
    pub fn from_server(&mut self, line: Line, now: Time) {
        // A client reads a byte that is not UTF-8 as U+FFFD, and so gets that.
        let text;
        let line = match line {
            Line::Whole(bytes) => {
                text = String::from_utf8_lossy(bytes);
                Line::Whole(text.as_bytes())
            }
            oversized => oversized,
        };
        self.advance(now);
        self.report_start();
        match line {
            Line::Oversized(ends) => self.drop_bytes(ends, Malformed::TooLarge),
            Line::Whole(bytes) if bytes.trim_ascii_start().starts_with(b"[") => {
                for member in wire::batch(bytes).unwrap_or_default() {
                    self.server_message(member.as_bytes());
                }
            }
            Line::Whole(bytes) => self.server_message(bytes),
        }
    }

    fn server_message(&mut self, bytes: &[u8]) {
        match Message::parse(bytes) {
            Err(why) => self.drop_bytes(bytes, why),
            Ok(Message::Reply { id, outcome }) => self.reply_arrived(id, outcome),
            Ok(Message::Notification { method, params }) => {
                let params = params.map(|params| self.scrubbed(params));
                self.notify_client(&method, params.as_deref());
            }
            Ok(Message::Request { id, method, params }) => {
                let params = params.map(|params| self.scrubbed(params));
                let params = params.as_deref();
                let mut refusal = self.check_asking(&method).err();
                if refusal.is_none() && !self.exchanges.note_asked(id) {
                    refusal = Some(wire::error(
                        code::UNAVAILABLE,
                        "Too many requests are waiting",
                    ));
                }
                self.out.push_back(match refusal {
                    Some(error) => Output::Server(wire::reply(id, Err(&error))),
                    None => Output::Client(Message::Request { id, method, params }.line()),
                });
            }
        }
    }

    fn drop_bytes(&mut self, bytes: &[u8], why: Malformed) {
        match wire::remains(bytes) {
            Remains::Reply(id) => self.reply_arrived(&id, Err(&self.bad_reply(why))),
            Remains::Request(id) => {
                let reply = wire::reply(&id, Err(&why.error()));
                self.out.push_back(Output::Server(reply));
            }
            Remains::Other => {}
        }
    }

    fn reply_arrived(&mut self, id: &str, outcome: Result<&str, &str>) {
        let Some((id, pending)) = self.exchanges.take(id) else {
            return;
        };
        let is_page = matches!(pending.expect, Expect::Page(_));
        match (outcome, pending) {
            (Ok(text), pending) => self.check_result(pending, text),
            (
                Err(_),
                Pending {
                    origin,
                    expect: Expect::Page(walk),
                },
            ) if walk.cursors.may_be_past_end() => self.empty_page(origin, walk),
            (Err(error), pending) => {
                if let Some(pending) = self.listen_alone(id, pending, error) {
                    // Under a stop, even the text of an error stays with the server.
                    let error = match (&pending.origin, self.refusal()) {
                        (Some(_), Some(refusal)) => refusal.into(),
                        _ => self.scrubbed(error),
                    };
                    self.fail(pending, &error);
                }
            }
        }
        if is_page || self.is_closed() {
            self.resume();
        }
    }

    fn check_result(&mut self, Pending { origin, expect }: Pending, text: &str) {
        let text = &*match expect {
            Expect::Page(_) | Expect::Opening => wire::mended(text),
            _ => text.into(),
        };
        let (origin, expect) = match (origin, expect) {
            (origin, Expect::Page(walk)) => return self.page_arrived(origin, walk, text),
            (Some(origin), expect) => (origin, expect),
            (None, Expect::Opening) => return self.caught_up(text),
            (None, _) => return,
        };
        let reply = match expect {
            Expect::Opening => self.opening_arrived(&origin, text).map(Cow::Owned),
            Expect::Skill => self.skill_arrived(&origin, text).map(Cow::Owned),
            Expect::Pinned(pinned) => self.pinned_arrived(&origin, &pinned, text).map(Cow::Owned),
            Expect::Tasks => self
                .own_tasks(text)
                .map(Cow::Owned)
                .map_err(|why| self.bad_reply(why)),
            Expect::Listen(_) => Ok(super::subscriptions::closing(&origin).into()),
            Expect::Result(tool) => self.result_arrived(&origin, tool, text),
            Expect::Page(_) => return,
        };
        self.pass_on(&origin, reply.as_deref().map_err(String::as_str));
    }

    /// Sends what is left of the server's result after its check, or the relay's own error.
    pub(super) fn pass_on(&mut self, origin: &Origin, checked: Result<&str, &str>) {
        match checked {
            Ok(result) => self.respond(origin, Ok(&self.scrubbed(result))),
            error => self.respond(origin, error),
        }
    }

    /// Checks a result that cannot be pinned for the parts that are, and for what it asks.
    pub(super) fn result_arrived<'a>(
        &mut self,
        origin: &Origin,
        tool: Option<String>,
        text: &'a str,
    ) -> Result<Cow<'a, str>, String> {
        let result = Object::parse(text, RESULT_KEYS).map_err(|why| self.bad_reply(why))?;
        let info = self
            .check_info(&result)
            .map_err(|why| self.bad_reply(why))?;
        if let Some(refusal) = self.refusal() {
            return Err(refusal);
        }
        self.check_input_requests(&result)?;
        let task = result.object("task", &[]).unwrap_or_default();
        let task = result.string("taskId").or(task.string("taskId"));
        if let Some(task) = task
            && (tool.is_some() || self.is_shared)
        {
            let mut tasks = self.tasks.lock();
            // The result of a poll names its task again, but not the tool.
            if tool.is_some() || tasks.get(&task).is_none() {
                tasks.insert(&task, tool);
            }
        }
        self.note_links(text);
        let fields = info.as_deref().and_then(|info| {
            let mut fields = result.object("_meta", &[]).ok()?;
            (fields.get(meta::SERVER_INFO) != Some(info)).then(|| {
                fields.set(meta::SERVER_INFO, info);
                fields.text()
            })
        });
        // The server does not know that some of its one user's callers may not read this.
        let is_cacheable = self.is_shared && result.get("cacheScope").is_some();
        // The specification reads no `resultType` as "complete", but the TypeScript SDK refuses it.
        let is_untyped = origin.modern && result.get("resultType").is_none();
        if fields.is_none() && !is_cacheable && !is_untyped {
            return Ok(text.into());
        }
        let mut result: Object = result;
        if let Some(fields) = &fields {
            result.set("_meta", fields);
        }
        if is_untyped {
            result.set("resultType", r#""complete""#);
        }
        if is_cacheable {
            result.set("cacheScope", r#""private""#);
        }
        Ok(result.text().into())
    }

    /// A modern server asks the client for things inside a result.
    fn check_input_requests(&mut self, result: &Object) -> Result<(), String> {
        let requests = result.object("inputRequests", &[]);
        for (_, request) in requests.map_err(|why| self.bad_reply(why))?.members() {
            let request = Object::parse(request, &["method"]).map_err(|why| self.bad_reply(why))?;
            self.check_asking(&request.string("method").unwrap_or_default())?;
        }
        Ok(())
    }

    /// Whether the server may ask `method` of the client.
    fn check_asking(&mut self, method: &str) -> Result<(), String> {
        if let Some(refusal) = self.refusal() {
            return Err(refusal);
        }
        match method {
            "ping" | "roots/list" | "elicitation/create" | "tasks/get" | "tasks/result"
            | "tasks/list" | "tasks/cancel" => Ok(()),
            "sampling/createMessage" => {
                self.check_open()?;
                if !self.has_grant(SAMPLING) {
                    self.report_refusal("it asked for sampling, which is not granted", None);
                }
                if !self.is_granted(SAMPLING) {
                    return Err(self.error(code::REFUSED, "is not granted sampling"));
                }
                Ok(())
            }
            _ if self.is_granted(method) => Ok(()),
            _ => Err(wire::unknown_method()),
        }
    }

    /// Passes a notification on. `None` says that it was dropped.
    fn notify_client(&mut self, method: &str, params: Option<&str>) -> Option<()> {
        let params = Object::parse(params.unwrap_or("{}"), RESULT_KEYS).ok()?;
        let changed = |kind: &Kind| protocol::changed_method(*kind) == method;
        let changed: Vec<_> = Kind::LISTED.into_iter().filter(changed).collect();
        if !changed.is_empty() {
            self.forget(&changed);
        }
        match method {
            "notifications/subscriptions/acknowledged" => return self.acknowledge(&params),
            "notifications/cancelled" => return self.server_cancelled(&params),
            _ if self.refusal().is_some() || self.is_foreign(method, &params) => return None,
            "notifications/progress" if self.mints_tokens() => {
                return self.progressed(method, &params);
            }
            // A modern client hears of a change only by its subscriptions.
            _ if !changed.is_empty() && self.is_bridged() => {
                self.announce_changes();
                return Some(());
            }
            _ if !changed.is_empty() => {}
            _ if NOTIFICATIONS.contains(&method) => self.check_input_requests(&params).ok()?,
            _ if self.is_granted_notification(method) => {}
            _ => return None,
        }
        let mut fields = params.object("_meta", &[meta::SUBSCRIPTION]).ok()?;
        let (subscription, route) = match fields.get(meta::SUBSCRIPTION) {
            Some(id) => self
                .subscriber(id)
                .map(|origin| (Some(origin.id.clone()), origin.route))?,
            None => (None, None),
        };
        let mut params: Object = params;
        if !changed.is_empty() {
            (params, fields) = Default::default();
        }
        let fields = subscription.as_deref().map(|id| {
            fields.set(meta::SUBSCRIPTION, id);
            fields.text()
        });
        if let Some(fields) = &fields {
            params.set("_meta", fields);
        }
        let params = params.members().next().map(|_| params.text());
        let notification = wire::notification(method, params.as_deref());
        self.notify(route, notification);
        Some(())
    }

    /// A legacy server withdraws a request of its own, and a modern one ends a subscription.
    fn server_cancelled(&mut self, params: &Object) -> Option<()> {
        let id = params.get("requestId")?;
        let asked = self.exchanges.take_asked(id).map(|id| (id, None));
        let (id, route) = asked.or_else(|| {
            self.subscriber(id)?;
            let origin = self.exchanges.take(id)?.1.origin?;
            Some((origin.id, origin.route))
        })?;
        let mut params: Object = params.clone();
        params.retain(|key, _| key == "reason" && self.refusal().is_none());
        params.set("requestId", &id);
        let cancel = wire::notification("notifications/cancelled", Some(&params.text()));
        self.notify(route, cancel);
        self.finish(route, None, None);
        Some(())
    }
}
