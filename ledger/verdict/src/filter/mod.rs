//! The Cedar policy: which of a server's approved items one principal may list and call.

mod bound;
mod rules;

use std::{collections::BTreeSet, fmt, str::FromStr};

use consent_proof::{Expected, Principal, lookup::Standing, statement::Policy};
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::bound::Case;
pub use self::{
    bound::BoundFilter,
    rules::{Parser, Rules, install},
};
use crate::subject::{Item, Kind};

const MAX_REMEMBERED: usize = 100_000;

/// The Cedar text of one signed policy, ready to decide. With none, it allows everything.
#[derive(Default)]
pub struct Filter {
    text: Option<String>,
    rules: Option<Result<Box<dyn Rules>, Invalid>>,
    decided: Option<Cache<Case, bool>>,
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Filter").field(&self.text).finish()
    }
}

/// Why Cedar text cannot be a policy.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the Cedar policy is not valid: {0}")]
pub struct Invalid(pub String);

/// How much is at stake in a session.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "what a level means is the policy's to say")]
pub enum Risk {
    #[default]
    Low,
    Medium,
    High,
}

/// The circumstances of a request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Context {
    /// The risk level.
    pub risk: Risk,
    /// What the agent is working on.
    pub task: Option<String>,
    /// Where it runs, such as `production`.
    pub environment: Option<String>,
}

/// Who asks, and in which circumstances.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Asker {
    /// Their name.
    pub principal: Principal,
    /// Their groups.
    pub groups: BTreeSet<String>,
    /// From their token, or from the operator.
    pub context: Context,
    /// The context that they state themselves. A use must be allowed in both, so this only narrows.
    pub narrowed: Option<Context>,
}

impl Asker {
    /// The principal who looked `standing` up, in `context`.
    pub fn of(standing: &Standing, context: Context) -> Self {
        Self {
            principal: standing.principal().clone(),
            groups: standing.groups().clone(),
            context,
            narrowed: None,
        }
    }
}

/// What is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// To see the item.
    List,
    /// To call, get or read it. What cannot be listed cannot be called.
    Call,
}

/// One item of one server.
#[derive(Clone, Copy, Debug)]
pub struct Object<'a> {
    /// The ledger's name for the server.
    pub server: &'a str,
    /// The list that the item is in.
    pub kind: Kind,
    /// Its name or URI.
    pub key: &'a str,
    /// The item as it was approved.
    pub approved: Option<&'a Item>,
}

/// A decision, and what made it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// No Cedar policy is set, so what is approved and in scope is allowed.
    Default,
    /// These policies permit it, and none forbids it.
    Permitted(Vec<String>),
    /// These policies forbid it.
    Forbidden(Vec<String>),
    /// The approval's scope leaves the tool out, so no policy was asked.
    OutOfScope,
    /// No policy permits it.
    NotPermitted,
    /// A policy could not be evaluated, which denies.
    Failed(String),
}

impl Filter {
    /// The filter that `policy` sets. If its text is not valid, it allows nothing.
    pub fn of(policy: &Policy) -> Self {
        let text = policy.cedar.clone();
        Self {
            rules: text.as_deref().map(rules::parse),
            decided: text.is_some().then(|| Cache::new(MAX_REMEMBERED)),
            text,
        }
    }

    /// Whether it is the filter that `policy` sets.
    pub fn is_of(&self, policy: &Policy) -> bool {
        self.text == policy.cedar
    }

    /// Checks the text against the schema.
    pub fn validity(&self) -> Result<(), Invalid> {
        match &self.rules {
            Some(Err(invalid)) => Err(invalid.clone()),
            _ => Ok(()),
        }
    }

    /// The groups, principals and strings that its policies name, for trying them out.
    pub fn mentions(&self) -> Mentions {
        let rules = self.rules.iter().flatten();
        rules
            .map(|rules| rules.mentions())
            .next()
            .cloned()
            .unwrap_or_default()
    }

    /// Whether a decision for one of these askers may differ from that for the other.
    pub fn tells_apart(&self, one: &Asker, other: &Asker) -> bool {
        self.likeness(one) != self.likeness(other)
    }

    /// All that its decisions can depend on of `asker`.
    fn likeness(&self, asker: &Asker) -> Likeness {
        let Some(Ok(rules)) = &self.rules else {
            return Likeness::default();
        };
        let named = rules.mentions();
        let is_named = named.reads_names || named.principals.contains(asker.principal.as_str());
        Likeness {
            principal: is_named.then(|| asker.principal.clone()),
            groups: &asker.groups & &named.groups,
            contexts: (asker.context.clone(), asker.narrowed.clone()),
        }
    }

    /// Decides one use of one item.
    pub fn decide(&self, asker: &Asker, action: Action, object: &Object) -> Answer {
        let listing = self.ask(asker, Action::List, object);
        match action {
            Action::Call if listing.allows() => self.ask(asker, action, object),
            _ => listing,
        }
    }

    /// What the policy says of `action` by itself, in each of the asker's contexts.
    fn ask(&self, asker: &Asker, action: Action, object: &Object) -> Answer {
        let rules = match &self.rules {
            None => return Answer::Default,
            Some(Err(invalid)) => return Answer::Failed(invalid.to_string()),
            Some(Ok(rules)) => rules,
        };
        let given = rules.evaluate(asker, &asker.context, action, object);
        match &asker.narrowed {
            Some(stated) if given.allows() => rules.evaluate(asker, stated, action, object),
            _ => given,
        }
    }

    /// Whether it may say one thing of listing an item, and another of calling it.
    fn reads_actions(&self) -> bool {
        matches!(&self.rules, Some(Ok(rules)) if rules.mentions().reads_actions)
    }
}

/// Equal for askers whom a policy cannot tell apart.
#[derive(Default, PartialEq, Eq, Hash)]
struct Likeness {
    principal: Option<Principal>,
    groups: BTreeSet<String>,
    contexts: (Context, Option<Context>),
}

/// What a policy's text names.
#[derive(Clone, Debug, Default)]
pub struct Mentions {
    /// Each `Group::"NAME"`.
    pub groups: BTreeSet<String>,
    /// Each `Principal::"NAME"`.
    pub principals: BTreeSet<String>,
    /// Each `Server::"NAME"`.
    pub servers: BTreeSet<String>,
    /// The id of each tool, prompt and resource.
    pub items: BTreeSet<String>,
    /// Whether it may read `principal.name`.
    pub reads_names: bool,
    /// Whether it may read `action`.
    pub reads_actions: bool,
    /// Each string that `context.task` is compared with.
    pub tasks: BTreeSet<String>,
    /// Each string that `context.environment` is compared with.
    pub environments: BTreeSet<String>,
}

impl Answer {
    /// Whether the answer is yes.
    pub fn allows(&self) -> bool {
        matches!(self, Self::Default | Self::Permitted(_))
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("approved and in scope, and no Cedar policy is set"),
            Self::Permitted(by) => write!(f, "permitted by {}", by.join(", ")),
            Self::Forbidden(by) => write!(f, "forbidden by {}", by.join(", ")),
            Self::OutOfScope => f.write_str("out of scope"),
            Self::NotPermitted => f.write_str("no policy permits it"),
            Self::Failed(why) => write!(f, "denied because of an error: {why}"),
        }
    }
}

impl Risk {
    /// Every level, from the lowest.
    pub const ALL: [Self; 3] = [Self::Low, Self::Medium, Self::High];

    /// Its name in a policy.
    pub fn name(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }
}

impl FromStr for Risk {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        let known = Self::ALL.into_iter().find(|risk| risk.name() == text);
        known.ok_or(Expected("a risk level: low, medium or high"))
    }
}

/// A tool's approved annotations, each with MCP's default unless it is a boolean.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "MCP defines each")]
pub struct Hints {
    pub read_only: bool,
    pub destructive: bool,
    pub idempotent: bool,
    pub open_world: bool,
}

impl Hints {
    /// Those of `object`.
    pub fn of(object: &Object) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Stated {
            read_only_hint: Value,
            destructive_hint: Value,
            idempotent_hint: Value,
            open_world_hint: Value,
        }
        #[derive(Deserialize)]
        struct Tool {
            annotations: Stated,
        }
        let text = object.approved.map(Item::text);
        let text = text.filter(|text| text.contains(r#""annotations":{"#));
        let tool = text.and_then(|text| serde_json::from_str::<Tool>(text).ok());
        let stated = tool.map(|tool| tool.annotations).unwrap_or_default();
        let read_only = stated.read_only_hint == true;
        Self {
            read_only,
            destructive: stated.destructive_hint.as_bool().unwrap_or(!read_only),
            idempotent: stated.idempotent_hint == true,
            open_world: stated.open_world_hint != false,
        }
    }
}
