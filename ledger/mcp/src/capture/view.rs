//! The clients that capture plays.

use serde_json::{Value, json};

use crate::protocol::{self, Era, extension};

/// The client that one session plays.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct View {
    pub version: &'static str,
    pub declares: Declares,
}

/// Which capabilities it declares.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Declares {
    All,
    /// Roots, sampling and elicitation, with none of the fields that came later.
    Basic,
    Nothing,
}

impl View {
    pub const LEGACY: Self = Self::new(protocol::LEGACY_VERSION, Declares::All);
    pub const MODERN: Self = Self::new(protocol::MODERN_VERSION, Declares::All);
    /// What nearly every server takes.
    pub const PLAIN: Self = Self::new(protocol::OLDER_VERSION, Declares::Nothing);
    /// For a server that refuses what it does not know, most capable first.
    pub const OLDER: [Self; 4] = [
        Self::new(protocol::OLDER_VERSION, Declares::Basic),
        Self::PLAIN,
        Self::new(protocol::BATCH_VERSION, Declares::Nothing),
        Self::new("2024-11-05", Declares::Nothing),
    ];

    const fn new(version: &'static str, declares: Declares) -> Self {
        Self { version, declares }
    }

    pub fn era(self) -> Era {
        if self.version == protocol::MODERN_VERSION {
            Era::Modern
        } else {
            Era::Legacy
        }
    }

    pub fn without_capabilities(self) -> Self {
        Self::new(self.version, Declares::Nothing)
    }

    pub fn capabilities(self) -> Value {
        match self.declares {
            Declares::Nothing => return json!({}),
            Declares::Basic => {
                return json!({ "roots": { "listChanged": true }, "sampling": {}, "elicitation": {} });
            }
            Declares::All => {}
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
        if let (Era::Legacy, Some(all)) = (self.era(), all.as_object_mut()) {
            let requests =
                json!({ "sampling": { "createMessage": {} }, "elicitation": { "create": {} } });
            let tasks = json!({ "list": {}, "cancel": {}, "requests": requests });
            all.insert("tasks".into(), tasks);
            all.insert("roots".into(), json!({ "listChanged": true }));
        }
        all
    }
}
