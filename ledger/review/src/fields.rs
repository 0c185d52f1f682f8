//! The fields that differ between two forms of one item.

use std::collections::HashMap;

use consent_verdict::subject::Kind;
use serde_json::Value;

use super::{
    Change, Effects, Finding, Level, Rule,
    change::At,
    members::{keys, members},
    rules::Surroundings,
    schema,
};

/// Every difference between `old` and `new`, graded.
pub(super) fn compare(
    (kind, key): (Kind, &str),
    old: &Value,
    new: &Value,
    around: &Surroundings<'_>,
) -> Vec<Change> {
    let mut walk = Walk {
        kind,
        key,
        effects: Effects::of(new),
        around,
        changes: Vec::new(),
    };
    walk.value(&At::root(), &[], Some(old), Some(new));
    let mut changes = walk.changes;
    around.reread(old, &mut changes);
    changes
}

struct Walk<'a, 'b> {
    kind: Kind,
    key: &'a str,
    effects: Effects,
    around: &'a Surroundings<'b>,
    changes: Vec<Change>,
}

impl Walk<'_, '_> {
    fn value(&mut self, at: &At, path: &[&str], old: Option<&Value>, new: Option<&Value>) {
        match (self.kind, path, old, new) {
            _ if old == new => return,
            _ if at.is_too_deep() => {}
            (Kind::Tools, ["inputSchema"], ..)
            | (Kind::Tools, ["outputSchema"], Some(_), Some(_)) => {
                return self.changes.extend(schema::compare(at, old, new));
            }
            (Kind::Tools, ["outputSchema"], ..) => {}
            (.., Some(Value::Array(old)), Some(Value::Array(new))) if are_aligned(old, new) => {
                for (index, (old, new)) in old.iter().zip(new).enumerate() {
                    let at = at.step(&index.to_string(), format!("{}[{index}]", at.field));
                    self.value(&at, &[path, &[""]].concat(), Some(old), Some(new));
                }
                return;
            }
            _ => {
                if let Some(members) = members(old, new) {
                    for (key, old, new) in members {
                        self.value(&at.member(key), &[path, &[key]].concat(), old, new);
                    }
                    return;
                }
            }
        }
        let findings = self.grade(path, old, new);
        self.changes.push(Change::new(at, old, new).with(findings));
    }

    fn grade(&self, path: &[&str], old: Option<&Value>, new: Option<&Value>) -> Vec<Finding> {
        let (rule, level, message) = match (self.kind, path) {
            (Kind::Server, _) if self.key == "instructions" => {
                (Rule::TextChanged, Level::Medium, "instructions changed")
            }
            (Kind::Server, ["version"]) => (Rule::FieldChanged, Level::Info, "reported version"),
            (Kind::Tools | Kind::Prompts, ["name"]) => {
                let mut findings = self.around.names.inspect(self.kind, self.key);
                findings.push(Finding::new(Rule::ItemRenamed, Level::Low, "renamed"));
                return findings;
            }
            (_, [.., "description"]) => (Rule::TextChanged, Level::Medium, "description changed"),
            (_, ["title"] | ["annotations", "title"]) => {
                let title = new.and_then(Value::as_str).unwrap_or_default();
                return vec![self.around.names.grade_title(self.key, title)];
            }
            (Kind::Tools, ["annotations", hint]) => {
                return vec![self.effects.grade(hint, old, new)];
            }
            (Kind::Tools, ["annotations"]) => {
                // One side is not an object, so each hint on the other came or went with it.
                let hints = keys(old.into_iter().chain(new).filter_map(Value::as_object));
                let grade = |hint| {
                    self.effects
                        .grade(hint, old.and_then(|old| old.get(hint)), None)
                };
                let gravest = hints
                    .into_iter()
                    .chain([""])
                    .map(grade)
                    .max_by_key(|f| f.level);
                return gravest.into_iter().collect();
            }
            (Kind::Tools, ["outputSchema"]) => (Rule::SchemaChanged, Level::Low, "output schema"),
            (Kind::Tools, ["execution", "taskSupport"])
                if old.or(new).is_some_and(|only| only == "forbidden")
                    && old.and(new).is_none() =>
            {
                (Rule::FieldChanged, Level::Info, "the same as the default")
            }
            (Kind::Prompts, ["arguments"]) if is_any_reworded(old, new) => {
                (Rule::TextChanged, Level::Medium, "description changed")
            }
            (Kind::Prompts, ["arguments", ..]) => (Rule::SchemaChanged, Level::Low, "arguments"),
            (Kind::Contents | Kind::Skills, _) => {
                (Rule::FieldChanged, Level::Medium, "pinned content changed")
            }
            _ => (Rule::FieldChanged, Level::Low, "field changed"),
        };
        vec![Finding::new(rule, level, message)]
    }
}

/// Whether two arrays hold the same objects in the same places, so that comparing them pair by
/// pair makes sense.
fn are_aligned(old: &[Value], new: &[Value]) -> bool {
    let same = |(old, new): (&Value, &Value)| old.is_object() && old.get("name") == new.get("name");
    old.len() == new.len() && old.iter().zip(new).all(same)
}

/// Whether an argument that both lists have is described otherwise.
fn is_any_reworded(old: Option<&Value>, new: Option<&Value>) -> bool {
    let [old, new] = [old, new].map(|side| {
        let arguments = side.and_then(Value::as_array).into_iter().flatten();
        arguments.map(|argument| (argument.get("name"), argument.get("description")))
    });
    let old: HashMap<_, _> = old.collect();
    new.into_iter()
        .any(|(name, text)| old.get(&name).is_some_and(|was| *was != text))
}
