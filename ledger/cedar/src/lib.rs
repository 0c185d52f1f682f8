//! Cedar policies for the consent ledger. Until a program calls [`install`], they allow nothing.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    error::Error,
    mem, thread,
};

use cedar_policy::{
    ActionConstraint, Authorizer, Decision, Entities, Entity, EntityId, EntityTypeName, EntityUid,
    PolicyId, PolicySet, Request, RestrictedExpression as Expression, Schema, ValidationMode,
    Validator,
};
use consent_proof::text::visible;
use consent_verdict::{
    filter::{self, Action, Answer, Asker, Context, Hints, Invalid, Mentions, Object, Rules},
    subject::Kind,
};
use miette::Diagnostic;
use serde_json::Value;

/// What policies are validated against.
pub const SCHEMA: &str = include_str!("schema.cedarschema");

/// Cedar's parser and validator recurse, so these limits and their own stack keep them whole.
const MAX_NESTING: usize = 32;
const MAX_POLICY_BYTES: usize = 8 << 10;
const STACK_BYTES: usize = 256 << 20;
/// Cedar gives up where a stack runs low, and a decision must not depend on the thread that asks.
/// Unoptimised, it takes about 24 KiB for each level of a policy's JSON form.
const STACK_BYTES_PER_LEVEL: usize = 64 << 10;
const SPARE_LEVELS: usize = 8;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// Makes this program follow the Cedar part of a ledger's policy. Call it before the first check.
pub fn install() {
    filter::install(|text| Ok(Box::new(Policies::parse(text)?)));
}

struct Policies {
    policies: PolicySet,
    /// Each policy as people know it: by its `@id`, or else by its place.
    labels: HashMap<PolicyId, String>,
    types: HashMap<&'static str, EntityTypeName>,
    mentions: Mentions,
    /// Enough to evaluate the deepest of them.
    stack_bytes: usize,
}

impl Policies {
    fn parse(text: &str) -> Result<Self, Invalid> {
        let parsed = thread::scope(|scope| {
            let parser = thread::Builder::new().stack_size(STACK_BYTES);
            let parser = parser.spawn_scoped(scope, || Self::validated(text))?;
            parser.join().map_err(|_| "it could not be parsed")?
        });
        parsed.map_err(|why| Invalid(visible(&why.to_string()).into()))
    }

    fn validated(text: &str) -> Outcome<Self> {
        check_size(text)?;
        let policies = (text.parse::<PolicySet>()).map_err(|error| located(&error, text))?;
        if policies.templates().next().is_some() {
            return Err(
                "it has a template (`?principal` or `?resource`), which nothing links".into(),
            );
        }
        let validator = Validator::new(SCHEMA.parse::<Schema>()?);
        let result = validator.validate(&policies, ValidationMode::Strict);
        if let Some(error) = result.validation_errors().next() {
            return Err(located(error, text).into());
        }
        // Such a `forbid` would seem to protect something, as `context.risk == "high"` does.
        let mut warnings = result.validation_warnings();
        let is_idle = |w: &&_| matches!(w, cedar_policy::ValidationWarning::ImpossiblePolicy(_));
        if let Some(warning) = warnings.find(is_idle) {
            return Err(located(warning, text).into());
        }
        let label = |policy: &cedar_policy::Policy| {
            let name = policy.annotation("id").unwrap_or(policy.id().as_ref());
            (policy.id().clone(), format!("`{}`", visible(name)))
        };
        let types = [
            "Action",
            "Group",
            "Principal",
            "Prompt",
            "Resource",
            "Risk",
            "Server",
            "Tool",
        ];
        let types = types.into_iter().map(|name| Ok((name, name.parse()?)));
        let trees = policies.policies().map(|policy| Ok(policy.to_json()?));
        let trees = trees.collect::<Outcome<Vec<_>>>()?;
        let deepest = trees.iter().map(depth).max().unwrap_or(0);
        Ok(Self {
            stack_bytes: (deepest + SPARE_LEVELS) * STACK_BYTES_PER_LEVEL,
            labels: policies.policies().map(label).collect(),
            types: types.collect::<Outcome<_>>()?,
            mentions: mentions(&policies, &trees),
            policies,
        })
    }

    fn uid(&self, kind: &str, id: &str) -> Outcome<EntityUid> {
        let kind = self.types.get(kind).ok_or("no such type")?;
        Ok(EntityUid::from_type_name_and_id(
            kind.clone(),
            EntityId::new(id),
        ))
    }

    fn request(
        &self,
        asker: &Asker,
        context: &Context,
        action: Action,
        object: &Object,
    ) -> Outcome<(Request, Entities)> {
        let text = |key: &str, text: &str| (key.to_owned(), Expression::new_string(text.into()));
        let name = asker.principal.as_str();
        let groups = asker.groups.iter().map(|group| self.uid("Group", group));
        let principal = Entity::new(
            self.uid("Principal", name)?,
            HashMap::from([text("name", name)]),
            groups.collect::<Outcome<_>>()?,
        )?;

        let mut attributes = HashMap::from([text("name", object.key)]);
        let kind = match object.kind {
            Kind::Tools => {
                let hints = Hints::of(object);
                let flags = [
                    ("readOnly", hints.read_only),
                    ("destructive", hints.destructive),
                    ("idempotent", hints.idempotent),
                    ("openWorld", hints.open_world),
                ];
                attributes
                    .extend(flags.map(|(key, flag)| (key.into(), Expression::new_bool(flag))));
                "Tool"
            }
            Kind::Prompts => "Prompt",
            _ => "Resource",
        };
        let resource = Entity::new(
            self.uid(kind, &format!("{}/{}", object.server, object.key))?,
            attributes,
            HashSet::from([self.uid("Server", object.server)?]),
        )?;

        let risk = Expression::new_entity_uid(self.uid("Risk", context.risk.name())?);
        let context = cedar_policy::Context::from_pairs([
            ("risk".into(), risk),
            text("task", context.task.as_deref().unwrap_or_default()),
            text(
                "environment",
                context.environment.as_deref().unwrap_or_default(),
            ),
        ])?;
        let action = self.uid(
            "Action",
            if action == Action::List {
                "list"
            } else {
                "call"
            },
        )?;
        let request = Request::new(principal.uid(), action, resource.uid(), context, None)?;
        Ok((
            request,
            Entities::from_entities([principal, resource], None)?,
        ))
    }
}

/// Dropping an expression recurses too.
impl Drop for Policies {
    fn drop(&mut self) {
        let policies = mem::take(&mut self.policies);
        stacker::maybe_grow(self.stack_bytes, self.stack_bytes, || drop(policies));
    }
}

impl Rules for Policies {
    fn evaluate(
        &self,
        asker: &Asker,
        context: &Context,
        action: Action,
        object: &Object,
    ) -> Answer {
        let response = self
            .request(asker, context, action, object)
            .map(|(request, entities)| {
                stacker::maybe_grow(self.stack_bytes, self.stack_bytes, || {
                    Authorizer::new().is_authorized(&request, &self.policies, &entities)
                })
            });
        let response = match response {
            Ok(response) => response,
            Err(why) => return Answer::Failed(why.to_string()),
        };
        // Cedar skips a policy that errors, which would lift a `forbid`.
        if let Some(error) = response.diagnostics().errors().next() {
            return Answer::Failed(visible(&error.to_string()).into());
        }
        let reasons = response.diagnostics().reason();
        let mut labels = Vec::from_iter(reasons.filter_map(|id| self.labels.get(id).cloned()));
        labels.sort();
        match response.decision() {
            Decision::Allow => Answer::Permitted(labels),
            Decision::Deny if labels.is_empty() => Answer::NotPermitted,
            Decision::Deny => Answer::Forbidden(labels),
        }
    }

    fn mentions(&self) -> &Mentions {
        &self.mentions
    }
}

fn depth(tree: &Value) -> usize {
    let deepest = match tree {
        Value::Array(all) => all.iter().map(depth).max(),
        Value::Object(members) => members.values().map(depth).max(),
        _ => None,
    };
    deepest.map_or(0, |below| below + 1)
}

/// `trees` has the JSON form of each of `policies`.
fn mentions(policies: &PolicySet, trees: &[Value]) -> Mentions {
    let mut mentions = Mentions::default();
    for (policy, tree) in policies.policies().zip(trees) {
        for uid in policy.entity_literals() {
            let names = match uid.type_name().basename() {
                "Group" => &mut mentions.groups,
                "Principal" => &mut mentions.principals,
                "Server" => &mut mentions.servers,
                "Prompt" | "Resource" | "Tool" => &mut mentions.items,
                _ => continue,
            };
            names.insert(uid.id().unescaped().into());
        }
        mentions.reads_names |= reads_names(tree);
        mentions.reads_actions |=
            policy.action_constraint() != ActionConstraint::Any || reads_actions(tree);
        compared_with("task", tree, &mut mentions.tasks);
        compared_with("environment", tree, &mut mentions.environments);
    }
    mentions
}

/// Whether it reads the `name` of anything but `resource`, since a record can hold the principal.
fn reads_names(tree: &Value) -> bool {
    match tree {
        Value::Array(all) => all.iter().any(reads_names),
        Value::Object(members) => {
            let is_name = members.get("attr").is_some_and(|attr| attr == "name");
            let of_resource = tree.pointer("/left/Var").is_some_and(|of| of == "resource");
            (is_name && !of_resource) || members.values().any(reads_names)
        }
        _ => false,
    }
}

fn reads_actions(tree: &Value) -> bool {
    match tree {
        Value::Array(all) => all.iter().any(reads_actions),
        Value::Object(members) => {
            members.get("Var").is_some_and(|name| name == "action")
                || members.values().any(reads_actions)
        }
        _ => false,
    }
}

/// Gathers the strings on the other side of each comparison with `context.FIELD`.
fn compared_with(field: &str, tree: &Value, found: &mut BTreeSet<String>) {
    let is_field = |side: &Value| side.pointer("/./attr").is_some_and(|name| name == field);
    let mut nodes = vec![(tree, false)];
    while let Some((node, is_compared)) = nodes.pop() {
        match node {
            Value::Array(all) => nodes.extend(all.iter().map(|one| (one, is_compared))),
            Value::Object(members) => {
                let is_compared = is_compared || members.values().any(is_field);
                let literal = members.get("Value").and_then(Value::as_str);
                if is_compared {
                    found.extend(literal.map(Into::into));
                }
                nodes.extend(members.values().map(|one| (one, is_compared)));
            }
            _ => {}
        }
    }
}

fn check_size(text: &str) -> Result<(), String> {
    let (mut depth, mut length) = (0_usize, 0);
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '"' => {
                while let Some(inside) = chars.next().filter(|&c| c != '"') {
                    chars.next_if(|_| inside == '\\');
                }
            }
            '/' if chars.peek() == Some(&'/') => _ = chars.find(|&c| c == '\n' || c == '\r'),
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            ';' => length = 0,
            _ => length += usize::from(!c.is_whitespace()),
        }
        if depth > MAX_NESTING || length > MAX_POLICY_BYTES {
            return Err("a policy is over the limit of 32 levels or 8 KiB; split it".into());
        }
    }
    Ok(())
}

/// An error with its line, and Cedar's advice.
fn located(error: &dyn Diagnostic, text: &str) -> String {
    let label = error.labels().and_then(|mut labels| labels.next());
    let before = label.as_ref().and_then(|label| text.get(..label.offset()));
    let line = before.map(|before| format!("line {}: ", before.matches('\n').count() + 1));
    let advice =
        (error.help().map(|help| help.to_string())).or_else(|| Some(label?.label()?.into()));
    let advice = advice.map(|advice| format!(" ({advice})"));
    format!(
        "{}{error}{}",
        line.unwrap_or_default(),
        advice.unwrap_or_default()
    )
}
