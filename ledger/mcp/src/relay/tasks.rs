//! Keeping principals to their own tasks, where the server takes them all for one user.

use super::{
    Relay,
    call::{Call, Halt},
};
use crate::{
    protocol::{code, meta},
    wire::{self, Malformed, Object},
};

pub(super) fn unknown_task() -> Halt {
    Halt::Deny(wire::error(code::INVALID_PARAMS, "Unknown task"))
}

impl Relay {
    fn is_own_task(&self, id: Option<&str>) -> bool {
        let id = id.and_then(wire::string);
        !self.is_shared || id.is_some_and(|id| self.tasks.lock().get(&id).is_some())
    }

    /// Whether a message with this method and these `params` is about another's task.
    pub(super) fn is_foreign(&self, method: &str, params: &Object) -> bool {
        let is_about_task = method.starts_with("notifications/tasks")
            || (method.starts_with("tasks/") && method != "tasks/list");
        is_about_task && !self.is_own_task(params.get("taskId"))
    }

    pub(super) fn check_tasks(&self, call: &Call) -> Result<(), Halt> {
        if !self.is_shared {
            return Ok(());
        }
        let mut is_own = !self.is_foreign(call.method, &call.params);
        // A server may queue the reply to such a request with that task's own messages.
        if call.view.is_empty() {
            let fields = call.params.object("_meta", &[meta::RELATED_TASK])?;
            let related = fields
                .object(meta::RELATED_TASK, &["taskId"])?
                .get("taskId");
            is_own &= related.is_none() || self.is_own_task(related);
        }
        if call.method == "subscriptions/listen" {
            let wanted = call
                .params
                .object("notifications", &["taskIds"])?
                .array("taskIds")?;
            is_own &= wanted.into_iter().all(|id| self.is_own_task(Some(id)));
        }
        if is_own { Ok(()) } else { Err(unknown_task()) }
    }

    /// The result of `tasks/list`, with the client's own tasks only.
    pub(super) fn own_tasks(&self, text: &str) -> Result<String, Malformed> {
        let result = Object::parse(text, &["tasks"])?;
        let mut tasks = result.array("tasks")?;
        tasks.retain(|task| {
            Object::parse(task, &["taskId"]).is_ok_and(|t| self.is_own_task(t.get("taskId")))
        });
        let (tasks, mut result): (_, Object) = (format!("[{}]", tasks.join(",")), result);
        result.retain(|key, _| matches!(key, "nextCursor" | "resultType"));
        result.set("tasks", &tasks);
        Ok(result.text())
    }
}
