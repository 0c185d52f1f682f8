//! What a client's files say about a server outside its entry.

use super::{
    clients::{CLAUDE_CODE, Client, OPENCODE},
    document::Node,
};

/// Keys that start code which is not an MCP server's entry, and what to say of each.
const BEYOND: [(&str, &str); 6] = [
    (
        "env",
        "its variables reach each guard, and each server that has none",
    ),
    ("plugins", "its plugins can bring servers of their own"),
    ("hooks", "its hooks run commands outside MCP"),
    (
        "enabledPlugins",
        "its plugins can bring servers of their own",
    ),
    ("plugin", "its plugins can bring servers of their own"),
    (
        "chat.mcp.discovery.enabled",
        "it imports other clients' servers, which are listed under those clients",
    ),
];

/// The tools of the server `label` that any of the client's files lets it call without asking.
pub(super) fn auto_approved(client: &Client, label: &str, files: &[&Node]) -> Vec<String> {
    // Both clients name a tool after its server, with `_` for any other character.
    let server = label.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let (prefix, rules): (String, Vec<&str>) = match client.id {
        CLAUDE_CODE => (
            format!("mcp__{server}__"),
            files
                .iter()
                .flat_map(|root| root.texts_at("permissions.allow"))
                .collect(),
        ),
        OPENCODE => {
            let rules = files
                .iter()
                .filter_map(|root| root.get("permission"))
                .flat_map(Node::members);
            (
                format!("{server}_"),
                rules
                    .filter(|rule| rule.value.text() == Some("allow"))
                    .map(|rule| &*rule.key)
                    .collect(),
            )
        }
        _ => return Vec::new(),
    };
    let tools = rules.into_iter().filter_map(|rule| {
        let is_wider = rule
            .strip_suffix('*')
            .is_some_and(|start| prefix.starts_with(start));
        if is_wider || prefix.strip_suffix("__") == Some(rule) {
            Some("*")
        } else {
            rule.strip_prefix(&prefix)
        }
    });
    tools.map(Into::into).collect()
}

/// What `root` sets up that no approval covers, and where it stands.
pub(super) fn beyond(root: &Node) -> impl Iterator<Item = (usize, &'static str)> {
    let is_used = |node: &Node| {
        !node.members().is_empty() || !node.elements().is_empty() || node.text() == Some("true")
    };
    BEYOND.into_iter().filter_map(move |(key, what)| {
        root.member(key)
            .filter(|member| is_used(&member.value))
            .map(|member| (member.at, what))
    })
}
