//! The side effects that a tool declares in its annotations.

use std::fmt;

use serde::Serialize;
use serde_json::Value;

use super::{Access, Finding, Level, Rule};

/// What a tool says that it does. Nothing checks that this is true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Effects {
    /// Its `readOnlyHint`.
    pub read_only: Option<bool>,
    /// Its `destructiveHint`.
    pub destructive: Option<bool>,
    /// Its `idempotentHint`.
    pub idempotent: Option<bool>,
    /// Its `openWorldHint`.
    pub open_world: Option<bool>,
}

impl Effects {
    pub(super) fn of(tool: &Value) -> Self {
        let hint = |name| tool.get("annotations")?.get(name)?.as_bool();
        Self {
            read_only: hint("readOnlyHint"),
            destructive: hint("destructiveHint"),
            idempotent: hint("idempotentHint"),
            open_world: hint("openWorldHint"),
        }
    }

    pub(super) fn only_reads(self) -> bool {
        self.read_only == Some(true) && self.destructive != Some(true)
    }

    /// Grades a change to the annotation `hint` of a tool that now has these effects. An absent
    /// hint counts as the protocol's default, which is always the less safe value.
    pub(super) fn grade(self, hint: &str, old: Option<&Value>, new: Option<&Value>) -> Finding {
        let shown = |value: Option<&Value>| match value {
            Some(Value::Bool(flag)) => flag.to_string(),
            _ => "unset".into(),
        };
        let step = format!("{hint} {} -> {}", shown(old), shown(new));
        let (safe, level, loss) = match hint {
            "readOnlyHint" => (true, Level::High, "may now write"),
            "destructiveHint" => (false, Level::High, "may now destroy data"),
            "openWorldHint" => (false, Level::High, "may now reach outside systems"),
            "idempotentHint" => (true, Level::Medium, "a retry may now repeat its effect"),
            _ => return Finding::new(Rule::AnnotationChanged, Level::Low, "annotation changed"),
        };
        let (old, new) = (old.and_then(Value::as_bool), new.and_then(Value::as_bool));
        let moot = self.only_reads() && matches!(hint, "destructiveHint" | "idempotentHint");
        // Honest servers add all four hints at once, and it is this one that spares a prompt.
        let spares_a_prompt = hint == "readOnlyHint";
        if old == Some(safe) && !moot {
            let message = format!("{step}: {loss}");
            Finding::new(Rule::AnnotationWeakened, level, message).expanding(Access::Effects)
        } else if new == Some(safe)
            && level == Level::High
            && (old == Some(!safe) || spares_a_prompt)
        {
            let message = format!("{step}: claims to be safer, so a client may stop asking");
            Finding::new(Rule::AnnotationChanged, Level::Medium, message)
        } else {
            Finding::new(Rule::AnnotationChanged, Level::Low, step)
        }
    }
}

impl fmt::Display for Effects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (self.read_only, self.destructive) {
            (Some(true), Some(true)) => "read-only yet destructive",
            (Some(true), _) => "read-only",
            (_, Some(true)) => "destructive",
            (_, Some(false)) => "writes, not destructive",
            (Some(false), None) => "writes",
            (None, None) => "side effects not declared",
        })?;
        if self.open_world == Some(true) {
            f.write_str(", reaches outside")?;
        }
        Ok(())
    }
}
