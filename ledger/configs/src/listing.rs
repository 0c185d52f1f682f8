//! The entries that a file lists, as written.

use std::{collections::HashMap, path::PathBuf};

use consent_proof::text::visible;

use super::written::Written;
use super::{
    Level, Location,
    clients::{CLAUDE_CODE, CONTINUE, GEMINI, OPENCODE},
    spelling::has_launch,
};
use crate::document::{Fault, Kind, Member, Node};

/// Gemini CLI's keys that run a command, and what each stands for in an entry.
const GEMINI_COMMANDS: [(&str, &str); 6] = [
    ("mcp.serverCommand", "command"),
    ("tools.discoveryCommand", "discoveryCommand"),
    ("tools.callCommand", "callCommand"),
    ("mcpServerCommand", "command"),
    ("toolDiscoveryCommand", "discoveryCommand"),
    ("toolCallCommand", "callCommand"),
];

/// The entries of the file at `location`, and what is wrong with the lists around them.
pub(super) fn entries(location: &Location, root: &Node) -> (Vec<Written>, Vec<Fault>) {
    let mut listing = Listing::default();
    if !matches!(root.kind, Kind::Map(_) | Kind::Null) {
        listing.faults.push(Fault::new(
            root.span.start,
            "the file is not a set of keys and values",
        ));
    }
    // Continue also takes another client's file, whatever its projects, or one entry alone.
    let is_continue = location.client.id == CONTINUE;
    if is_continue || location.client.id == CLAUDE_CODE && location.level == Level::User {
        for projects in listing.at(root, "projects") {
            listing.refuse_repeat(projects.repeated_key());
            for project in projects.members() {
                let only_for = (!is_continue).then(|| project.key.clone().into());
                listing.servers(&project.value, "mcpServers", only_for);
            }
        }
    }
    if is_continue && has_launch(root) {
        let label = location
            .path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy();
        listing
            .entries
            .push(Written::new(&label, root.span.start, root));
    }
    for path in location.client.servers {
        listing.servers(root, path, None);
    }
    if location.client.id == OPENCODE {
        listing.unnest(root);
    }
    for (path, key) in GEMINI_COMMANDS
        .into_iter()
        .filter(|_| location.client.id == GEMINI)
    {
        for value in listing.at(root, path) {
            let at = value.span.start;
            let kind = Kind::Map(vec![Member {
                key: key.into(),
                at,
                value: value.clone(),
            }]);
            let node = Node {
                span: value.span.clone(),
                kind,
            };
            listing.entries.push(Written {
                is_line: true,
                ..Written::new(path, at, &node)
            });
        }
    }
    (listing.entries, listing.faults)
}

#[derive(Default)]
struct Listing {
    entries: Vec<Written>,
    faults: Vec<Fault>,
}

impl Listing {
    /// Every value at a dotted `path`, which VS Code also lets be one key. More than one is a fault.
    fn at<'n>(&mut self, node: &'n Node, path: &str) -> Vec<&'n Node> {
        let (first, rest) = path.split_once('.').unwrap_or((path, ""));
        let mut found = Vec::new();
        for key in [first, path]
            .into_iter()
            .take(if rest.is_empty() { 1 } else { 2 })
        {
            let members: Vec<&Member> = node
                .members()
                .iter()
                .filter(|member| member.key == key)
                .collect();
            self.refuse_repeat(members.get(1).copied());
            for member in members {
                found.extend(if key == path {
                    vec![&member.value]
                } else {
                    self.at(&member.value, rest)
                });
            }
        }
        found.retain(|node| !node.is_null());
        found
    }

    /// opencode 2 has a list at `mcp.servers`, where earlier releases have a server of that name.
    fn unnest(&mut self, root: &Node) {
        let is_list = |entry: &Written| {
            let mut members = entry.node.members().iter();
            entry.label == "servers"
                && !entry.is_repeated
                && members.all(|member| matches!(member.value.kind, Kind::Map(_)))
        };
        if let (Some(at), Some(mcp)) = (self.entries.iter().position(is_list), root.get("mcp")) {
            self.entries.remove(at);
            let known = self.entries.len();
            self.servers(mcp, "servers", None);
            self.entries
                .iter_mut()
                .skip(known)
                .for_each(|entry| entry.is_nested = true);
        }
    }

    fn refuse_repeat(&mut self, repeated: Option<&Member>) {
        self.faults.extend(repeated.map(repeat));
    }

    fn servers(&mut self, root: &Node, path: &str, project: Option<PathBuf>) {
        let mut found = Vec::new();
        for list in self.at(root, path) {
            if list.text().is_some() {
                self.faults.push(Fault::new(
                    list.span.start,
                    format!("`{path}` is not a list of servers"),
                ));
            }
            found.extend(
                list.members()
                    .iter()
                    .map(|member| Written::new(&member.key, member.at, &member.value)),
            );
            found.extend(
                list.elements()
                    .iter()
                    .zip(1..)
                    .map(|(node, number): (_, usize)| {
                        let name = node
                            .text_at("name")
                            .or(node.text_at("uses"))
                            .map(Into::into);
                        Written::new(
                            &name.unwrap_or(format!("{path}[{number}]")),
                            node.span.start,
                            node,
                        )
                    }),
            );
        }
        let mut counts: HashMap<String, usize> = HashMap::new();
        found
            .iter()
            .for_each(|entry| *counts.entry(entry.label.clone()).or_default() += 1);
        self.entries.extend(found.into_iter().map(|entry| Written {
            is_repeated: counts.get(&entry.label) > Some(&1),
            project: project.clone(),
            ..entry
        }));
    }
}

pub(super) fn repeat(member: &Member) -> Fault {
    let key = consent_verdict::subject::launch::redact(&member.key);
    let cause = format!(
        "the key `{}` is repeated, and clients differ on which counts; remove one",
        visible(&key)
    );
    Fault::new(member.at, cause)
}
