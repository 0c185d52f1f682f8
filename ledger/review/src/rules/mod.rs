//! The rules that read names, text, parameters and launches for signs of an attack.

mod anchor;
mod hidden;
pub(super) mod launch;
pub(super) mod names;
mod wording;

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet, HashSet},
};

use consent_proof::text::{is_hidden, listed};
use consent_verdict::subject::{Kind, Subject};
use serde_json::Value;

use self::names::Names;
use super::{Access, Change, Context, Finding, Level, Rule, change::member, schema::parameters};

/// Something suspect in one text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Sign {
    rule: Rule,
    level: Level,
    label: &'static str,
    evidence: String,
}

/// What the rules know of a server and its neighbours.
pub(super) struct Surroundings<'a> {
    pub names: Names<'a>,
    is_first: bool,
    /// Whether a person is to approve the whole server, of which everything is then new.
    pub is_first_approval: bool,
}

impl<'a> Surroundings<'a> {
    pub fn new(context: &Context<'a>, old: Option<&'a Subject>, new: &'a Subject) -> Self {
        Self {
            names: Names::new(context, old, new),
            is_first: old.is_none(),
            is_first_approval: false,
        }
    }

    /// Lowers, on a first approval, what is true of most honest servers: that a tool may write or
    /// takes any path, or that another server has one of its name. In a change, each is news.
    pub fn temper(&self, mut finding: Finding) -> Finding {
        finding.level = match (finding.rule, finding.level) {
            _ if !self.is_first_approval => finding.level,
            (Rule::ItemAdded | Rule::UnconstrainedParameter, Level::Medium)
                if finding.expands != Some(Access::Content) =>
            {
                Level::Low
            }
            (Rule::Shadowing, _) => Level::Medium,
            (_, level) => level,
        };
        finding
    }

    /// The findings for a whole new item.
    pub fn inspect(&self, (kind, key): (Kind, &str), item: &Value) -> Vec<Finding> {
        let mut findings = self.names.inspect(kind, key);
        each_text("", item, &mut |field, text| {
            let mut signs = self.signs(text);
            // Links are everywhere in honest servers. They stand out when added to known ones.
            signs.retain(|sign| {
                sign.rule != Rule::NewUrl || !self.is_first && kind != Kind::Resources
            });
            for sign in signs.iter_mut().filter(|sign| sign.rule == Rule::NewUrl) {
                sign.level = sign.level.min(Level::Medium);
            }
            findings.extend(report(signs).map(|finding| finding.at(field)));
        });
        if kind == Kind::Tools {
            findings.extend(
                item.get("inputSchema")
                    .into_iter()
                    .flat_map(parameters::unconstrained),
            );
        }
        findings
    }

    /// Adds to each change the signs that its new value has and its old one lacked.
    pub fn reread(&self, old_item: &Value, changes: &mut [Change]) {
        let signs_in = |value: &Value| {
            let mut signs = Vec::new();
            each_text("", value, &mut |_, text| signs.extend(self.signs(text)));
            signs
        };
        let links = LazyCell::new(|| {
            let links = signs_in(old_item)
                .into_iter()
                .filter(|sign| sign.rule == Rule::NewUrl);
            let names = links
                .flat_map(|link| [wording::host(&link).map(String::from), Some(link.evidence)]);
            names.flatten().collect::<HashSet<_>>()
        });
        let mut told = HashSet::new();
        for change in changes {
            change.note(disguise(change));
            let Some(new) = &change.new else { continue };
            let mut signs = signs_in(new);
            if change.old.is_none() {
                let keys = change.pointer.iter().flat_map(|pointer| pointer.split('/'));
                signs.extend(
                    keys.flat_map(|key| self.signs(&key.replace("~1", "/").replace("~0", "~"))),
                );
            }
            if signs.is_empty() {
                continue;
            }
            let known: HashSet<_> = change.old.iter().flat_map(signs_in).collect();
            let is_moved =
                |sign: &Sign| sign.rule == Rule::NewUrl && links.contains(&sign.evidence);
            signs.retain(|sign| !known.contains(sign) && !is_moved(sign));
            for sign in &mut signs {
                // An icon or a home page is expected to be a link.
                let is_link = ["icons", "websiteUrl"]
                    .iter()
                    .any(|field| change.field.starts_with(field));
                if wording::host(sign).is_some_and(|host| is_link || links.contains(host)) {
                    sign.level = sign.level.min(Level::Medium);
                }
            }
            // A change and its explanation through `$ref` hold the same text.
            let is_explanation = change.pointer.is_none();
            signs.retain(|sign| told.insert(sign.clone()) || !is_explanation);
            change.note(report(signs));
        }
    }

    fn signs(&self, text: &str) -> Vec<Sign> {
        let (mut signs, decoded) = hidden::signs(text);
        signs.extend(wording::signs(text, &self.names));
        signs.extend(
            decoded
                .iter()
                .flat_map(|text| wording::signs(text, &self.names)),
        );
        signs
    }
}

/// Spells out an edit that would otherwise show as the same text twice.
fn disguise(change: &Change) -> Option<Finding> {
    let (old, new) = (
        change.old.as_ref()?.as_str()?,
        change.new.as_ref()?.as_str()?,
    );
    if names::latin(old) != names::latin(new) {
        return None;
    }
    let [old, new] = [old, new]
        .map(|text| BTreeSet::from_iter(text.chars().filter(|&c| !c.is_ascii() && !is_hidden(c))));
    let differing: Vec<_> = old
        .symmetric_difference(&new)
        .map(|c| c.escape_unicode().to_string())
        .collect();
    let message = format!(
        "only look-alike characters differ: {}",
        listed(&differing, 80)
    );
    (!differing.is_empty()).then(|| Finding::new(Rule::LookAlike, Level::Medium, message))
}

/// One finding for each kind of sign, with its evidence.
fn report(signs: impl IntoIterator<Item = Sign>) -> impl Iterator<Item = Finding> {
    let mut kinds: BTreeMap<_, Vec<String>> = BTreeMap::new();
    let mut seen = HashSet::new();
    for sign in signs.into_iter().filter(|sign| seen.insert(sign.clone())) {
        kinds
            .entry((sign.rule, sign.level, sign.label))
            .or_default()
            .push(sign.evidence);
    }
    kinds.into_iter().map(|((rule, level, label), evidence)| {
        let message = format!("{label} {}", listed(&evidence, 400));
        let finding = Finding::new(rule, level, message.trim());
        let directs = level >= Level::High && rule != Rule::NewUrl;
        Finding {
            expands: directs.then_some(Access::Directives),
            ..finding
        }
    })
}

/// Visits each string and key of `value`: the model may read any of them.
fn each_text(field: &str, value: &Value, visit: &mut impl FnMut(&str, &str)) {
    match value {
        Value::String(text) => visit(field, text),
        Value::Array(elements) => elements
            .iter()
            .for_each(|element| each_text(field, element, visit)),
        Value::Object(members) => {
            for (key, value) in members {
                let inner = match key.as_str() {
                    "properties" if value.is_object() => field.into(),
                    _ => member(field, key),
                };
                visit(&inner, key);
                each_text(&inner, value, visit);
            }
        }
        _ => {}
    }
}
