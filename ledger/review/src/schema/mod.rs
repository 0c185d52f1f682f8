//! The fields that differ between two JSON Schemas.
//!
//! Each difference is reported once, where it lies, under the name of the parameter that uses it.
//! Where a reference or a wrapper itself changes, the two sides are also compared as resolved, so
//! that moving a schema into `$defs` raises no alarm and pointing at a looser one does.

mod bounds;
mod grade;
pub(crate) mod parameters;
mod view;

use std::collections::{HashMap, HashSet};

use serde_json::Value;

pub(super) use self::{
    grade::beyond,
    view::{Explorer, Parameter, View, alternatives},
};
use super::{
    Change, Finding, Level, Rule,
    change::At,
    members::{keys, members},
};
use consent_proof::text::clip;

/// Every difference between two schemas that lie `at` a tool's field.
pub(super) fn compare(at: &At, old: Option<&Value>, new: Option<&Value>) -> Vec<Change> {
    let roots = (old.unwrap_or(&Value::Null), new.unwrap_or(&Value::Null));
    let mut explorer = Explorer::new(roots.1);
    explorer.within(&at.field, "", roots.1);
    let mut walk = Walk {
        roots,
        is_input: at.field == "inputSchema",
        users: explorer.users,
        explorer: Explorer::new(roots.1),
        resolved: HashSet::new(),
        budget: 8 * (weight(roots.0) + weight(roots.1)) + (1 << 14),
        changes: Vec::new(),
    };
    walk.schema(at, "", old, new);
    walk.changes
}

/// Roughly the bytes of `value`.
fn weight(value: &Value) -> usize {
    4 + match value {
        Value::String(text) => text.len(),
        Value::Array(elements) => elements.iter().map(weight).sum(),
        Value::Object(members) => members
            .iter()
            .map(|(key, value)| key.len() + weight(value))
            .sum(),
        _ => 0,
    }
}

type Side<'a> = Option<&'a Value>;

struct Walk<'a> {
    roots: (&'a Value, &'a Value),
    is_input: bool,
    users: HashMap<*const Value, (String, &'a str)>,
    explorer: Explorer<'a>,
    /// The pairs already compared as resolved, which ends cycles.
    resolved: HashSet<(*const Value, *const Value)>,
    /// The bytes left for such comparisons: references can make a small schema stand for a huge one.
    budget: usize,
    changes: Vec<Change>,
}

impl<'a> Walk<'a> {
    fn note(&mut self, at: &At, old: Side<'_>, new: Side<'_>, finding: Finding) {
        let is_about_input = finding.level > Level::Low && finding.rule != Rule::TextChanged;
        let finding = match is_about_input && !self.is_input {
            true => grade::output(),
            false => finding,
        };
        self.changes.push(Change::new(at, old, new).with([finding]));
    }

    /// Compares two schemas of the parameter `name`.
    fn schema(&mut self, at: &At, name: &'a str, old: Side<'a>, new: Side<'a>) {
        let is_object = |side: Side<'_>| side.is_some_and(Value::is_object);
        let link = |side: Side<'a>| {
            let schema = side?.as_object()?;
            Some((
                schema.get("$ref"),
                view::wrapped(schema).map(|(keyword, _)| keyword),
            ))
        };
        match (old, new) {
            _ if old == new => {}
            _ if at.is_too_deep() => self.note(at, old, new, grade::unreadable()),
            (Some(before), Some(after)) if view::is_branch(after, before) => {
                self.note(
                    at,
                    old,
                    new,
                    Finding::new(
                        Rule::SchemaChanged,
                        Level::Low,
                        "one of its alternatives is left",
                    ),
                );
            }
            (Some(before), Some(after)) if view::is_branch(before, after) => {
                self.note(at, old, new, grade::branched(name, before, after));
            }
            (Some(before), Some(after))
                if is_object(old) && is_object(new) && link(old) != link(new) =>
            {
                self.restructured(at, name, before, after);
            }
            _ if members(old, new).is_some() => {
                self.keywords(at, name, &View::flat(old), &View::flat(new));
            }
            _ => self.note(at, old, new, grade::whole(old, new)),
        }
    }

    fn restructured(&mut self, at: &At, name: &'a str, old: &'a Value, new: &'a Value) {
        if !self.resolved.insert((old, new)) && at.pointer.is_none() {
            return;
        }
        let (before, after) = (View::of(self.roots.0, old), View::of(self.roots.1, new));
        let mut is_readable = !before.broken && !after.broken && self.budget > 0;
        if is_readable {
            let layers = before.layers.iter().chain(&after.layers).copied().flatten();
            let cost = layers.map(|(key, value)| key.len() + weight(value)).sum();
            self.budget = self.budget.saturating_sub(cost);
            is_readable = self.budget > 0
                && !before.hides(grade::is_constraint)
                && !after.hides(grade::is_constraint);
        }
        if !is_readable {
            return self.note(at, Some(old), Some(new), grade::unreadable());
        }
        if at.pointer.is_some() || after.nullable != before.nullable {
            self.note(
                at,
                Some(old),
                Some(new),
                grade::restructured(&before, &after),
            );
        }
        self.keywords(&At::named(&at.field), name, &before, &after);
    }

    fn keywords(&mut self, at: &At, name: &'a str, before: &View<'a>, after: &View<'a>) {
        let site = grade::Site::new(name, before, after);
        for keyword in keys(before.layers.iter().chain(&after.layers).copied()) {
            let (old, new) = (before.get(keyword), after.get(keyword));
            if old != new && !self.descend(at, name, keyword, old, new) {
                let field = format!("{} ({})", at.field, clip(keyword, 80));
                self.note(
                    &at.step(keyword, field),
                    old,
                    new,
                    site.grade(keyword, old, new),
                );
            }
        }
    }

    /// Compares the schemas within `keyword`, if they can be paired.
    fn descend(
        &mut self,
        at: &At,
        name: &'a str,
        keyword: &str,
        old: Side<'a>,
        new: Side<'a>,
    ) -> bool {
        let inner = |suffix: &str| at.step(keyword, format!("{}{suffix}", at.field));
        match (keyword, old, new) {
            ("properties" | "$defs" | "definitions", ..) => {
                let Some(members) = members(old, new) else {
                    return false;
                };
                for (key, old, new) in members {
                    match keyword {
                        "properties" => self.parameter(&inner("").member(key), key, old, new),
                        _ => self.definition(&at.member(keyword).member(key), old, new),
                    }
                }
            }
            ("items", Some(Value::Object(_)), Some(Value::Object(_))) => {
                self.schema(&inner("[]"), name, old, new);
            }
            ("additionalProperties", Some(Value::Object(_)), Some(Value::Object(_))) => {
                self.schema(&inner(".*"), name, old, new);
            }
            (
                "anyOf" | "oneOf" | "allOf" | "prefixItems" | "items",
                Some(Value::Array(old)),
                Some(Value::Array(new)),
            ) if old.len() == new.len() && !grade::is_reordering(old, new) => {
                for (index, (old, new)) in old.iter().zip(new).enumerate() {
                    let field = format!("{}.{keyword}[{index}]", at.field);
                    self.schema(
                        &inner("").step(&index.to_string(), field),
                        name,
                        Some(old),
                        Some(new),
                    );
                }
            }
            _ => return false,
        }
        true
    }

    fn parameter(&mut self, at: &At, name: &'a str, old: Side<'a>, new: Side<'a>) {
        match (old, new) {
            (None, Some(schema)) if self.is_input => {
                let mut all = vec![Parameter {
                    field: at.field.clone(),
                    name,
                    schema,
                }];
                all.extend(self.explorer.within(&at.field, name, schema));
                let findings = parameters::added(self.roots.1, &all);
                self.changes.push(Change::new(at, old, new).with(findings));
            }
            (Some(_), Some(_)) => self.schema(at, name, old, new),
            _ if !self.is_input => self.note(at, old, new, grade::output()),
            _ => {
                let message = format!("parameter {} removed", clip(name, 80));
                self.note(
                    at,
                    old,
                    new,
                    Finding::new(Rule::ParameterRemoved, Level::Low, message),
                );
            }
        }
    }

    fn definition(&mut self, at: &At, old: Side<'a>, new: Side<'a>) {
        let user = new.and_then(|new| self.users.get(&std::ptr::from_ref(new)));
        match (old, new, user.cloned()) {
            (Some(_), Some(_), Some((field, name))) => {
                self.schema(
                    &At {
                        field,
                        pointer: at.pointer.clone(),
                    },
                    name,
                    old,
                    new,
                );
            }
            (Some(_), Some(_), None) => self.schema(at, "", old, new),
            _ => self.note(
                at,
                old,
                new,
                Finding::new(Rule::SchemaChanged, Level::Low, "definition"),
            ),
        }
    }
}
