//! Which of the client's requests may go to the server.

use consent_verdict::subject::Kind;

use super::{
    Relay,
    call::{Call, Halt},
    pending::{Expect, Subscription},
    tasks::unknown_task,
};
use crate::{
    protocol::{self, code},
    wire::{self, MAX_NAME_BYTES, Malformed, Object},
};

impl Relay {
    /// Decides on a request, and says how its reply must be checked.
    pub(super) fn gate(&mut self, call: &Call) -> Result<Expect, Halt> {
        self.check_tasks(call)?;
        match self.enforce(call) {
            Err(Halt::Deny(_)) if !self.enforces() => Ok(Expect::Result(None)),
            other => other,
        }
    }

    fn enforce(&mut self, call: &Call) -> Result<Expect, Halt> {
        if let Some(kind) = protocol::listed_by(call.method) {
            return Ok(Expect::Page(self.walk_for(kind, call)?));
        }
        let params = &call.params;
        match call.method {
            "initialize" | "server/discover" => return Ok(Expect::Opening),
            "skills/get" => return Ok(Expect::Skill),
            "subscriptions/listen" => {
                self.gate_subscription(call)?;
                return Ok(Expect::Listen(Subscription::of(params)?));
            }
            "tasks/list" if self.is_shared => return Ok(Expect::Tasks),
            "resources/read" => return self.gate_resource(call, &text(params, "uri")?),
            "resources/subscribe" if call.view.is_empty() => {
                self.gate_resource(call, &text(params, "uri")?)?;
            }
            "tools/call" => {
                let tool = text(params, "name")?;
                self.gate_item(call, Kind::Tools, &tool)?;
                return Ok(Expect::Result(Some(tool)));
            }
            "prompts/get" => self.gate_item(call, Kind::Prompts, &text(params, "name")?)?,
            "completion/complete" => self.gate_completion(call)?,
            "tasks/get" | "tasks/result" | "tasks/update" => self.gate_task(call)?,
            "ping"
            | "logging/setLevel"
            | "resources/unsubscribe"
            | "tasks/list"
            | "tasks/cancel" => {}
            method if self.is_granted(method) => {}
            _ => return Err(Halt::Deny(wire::unknown_method())),
        }
        Ok(Expect::Result(None))
    }

    /// Whether the approval grants a method, an extension or a capability that is not pinned.
    pub(super) fn is_granted(&self, grant: &str) -> bool {
        !self.enforces() || self.has_grant(grant)
    }

    /// Whether `method` is a notification that is granted, by itself or with its capability.
    pub(super) fn is_granted_notification(&self, method: &str) -> bool {
        (method.strip_prefix("notifications/")).is_some_and(|name| {
            self.is_granted(method) || name.contains('/') && self.is_granted(name)
        })
    }

    pub(super) fn has_grant(&self, grant: &str) -> bool {
        (self.permit.as_ref()).is_some_and(|permit| permit.allowance.grants.contains(grant))
    }

    pub(super) fn require_list(&self, call: &Call, kind: Kind) -> Result<(), Halt> {
        if self.is_unserved(kind)
            || call.settled.contains(&kind)
            || self.lists.is_fresh(kind, &call.view, self.now)
        {
            return Ok(());
        }
        Err(Halt::Wait(kind))
    }

    fn gate_item(&mut self, call: &Call, kind: Kind, key: &str) -> Result<(), Halt> {
        self.require_list(call, kind)?;
        if kind == Kind::Tools && self.callable.contains(key) {
            return Ok(());
        } else if !self.is_callable(kind, key) {
            return Err(self.unknown(call, kind, key));
        }
        if kind == Kind::Tools {
            self.callable.insert(key.into());
        }
        Ok(())
    }

    fn gate_completion(&mut self, call: &Call) -> Result<(), Halt> {
        let target = call.params.object("ref", &["type", "name", "uri"])?;
        if text(&target, "type")? == "ref/prompt" {
            return self.gate_item(call, Kind::Prompts, &text(&target, "name")?);
        }
        if text(&target, "type")? != "ref/resource" {
            return Err(Malformed::Shape("its `ref` is of no known type").into());
        }
        let uri = text(&target, "uri")?;
        self.require_list(call, Kind::ResourceTemplates)?;
        match self.is_usable(Kind::ResourceTemplates, &uri) {
            Some(true) if self.may_call(Kind::ResourceTemplates, &uri) => Ok(()),
            Some(_) => Err(self.unknown(call, Kind::ResourceTemplates, &uri)),
            None => self.gate_resource(call, &uri).map(drop),
        }
    }

    /// A task is as usable as its tool. One from an earlier session could be any tool's.
    fn gate_task(&mut self, call: &Call) -> Result<(), Halt> {
        let known = self
            .tasks
            .lock()
            .get(&text(&call.params, "taskId")?)
            .cloned();
        if let Some(tool) = known {
            return tool.map_or(Ok(()), |tool| self.gate_item(call, Kind::Tools, &tool));
        }
        self.require_list(call, Kind::Tools)?;
        let mut tools = self.seen.manifest.list(Kind::Tools);
        if tools.any(|(tool, _)| !self.is_callable(Kind::Tools, tool)) {
            return Err(unknown_task());
        }
        Ok(())
    }

    /// The one answer for an item that is hidden and for one that does not exist.
    pub(super) fn unknown(&mut self, call: &Call, kind: Kind, key: &str) -> Halt {
        if let (Kind::Tools, Some(error)) = (kind, self.outdated_notice(key)) {
            return Halt::Deny(error);
        }
        self.report_denial(kind, key);
        let (code, noun) = match kind {
            Kind::Tools => (code::INVALID_PARAMS, "tool"),
            Kind::Prompts => (code::INVALID_PARAMS, "prompt"),
            _ if call.view.is_empty() => (code::RESOURCE_NOT_FOUND, "resource"),
            _ => (code::INVALID_PARAMS, "resource"),
        };
        let key: String = key.chars().take(MAX_NAME_BYTES).collect();
        let message = format!("Unknown {noun}: {key}. If it should exist, see `consent status`.");
        let mut error = serde_json::json!({ "code": code, "message": message });
        if noun == "resource"
            && let Some(error) = error.as_object_mut()
        {
            error.insert("data".into(), serde_json::json!({ "uri": key }));
        }
        Halt::Deny(error.to_string())
    }
}

fn text(params: &Object, key: &str) -> Result<String, Halt> {
    let missing = || wire::error(code::INVALID_PARAMS, &format!("`{key}` must be a string"));
    let text = params.string(key).ok_or_else(|| Halt::Deny(missing()))?;
    Ok(text.into_owned())
}
