//! What a client's files say about a server outside its entry.

use std::path::Path;

use super::{
    Level, Location,
    clients::{CLAUDE_CODE, Client, GEMINI, OPENCODE},
    document::Node,
    listing::Written,
};

/// Keys that start code which is not an MCP server's entry, and what to say of each.
const BEYOND: [(&str, &str); 4] = [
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

/// Whether the client will not start `written`, by its entry or by any of the client's files.
pub(super) fn is_off(
    location: &Location,
    written: &Written,
    files: &[&Node],
    folder: &Path,
) -> bool {
    let (client, label) = (location.client, &*written.label);
    let lists = |node: &Node, path: &str| node.texts_at(path).any(|name| name == label);
    let by_file = |root: &&Node| match client.id {
        GEMINI => lists(root, "mcp.excluded"),
        CLAUDE_CODE => {
            let project = root
                .get("projects")
                .and_then(|projects| projects.member(&folder.to_string_lossy()));
            let project = project.map_or(*root, |project| &project.value);
            lists(project, "disabledMcpServers")
                || location.level == Level::Project && lists(project, "disabledMcpjsonServers")
        }
        _ => false,
    };
    client
        .off
        .is_some_and(|(key, value)| written.node.text_at(key) == Some(value))
        || files.iter().any(by_file)
}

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
