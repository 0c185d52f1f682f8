//! A client's own lists of the commands and URLs that it may use.
//!
//! They are matched against an entry as it is written, so a guard changes what they see. An entry
//! is wrapped only if they would decide the same of it, or if they name the guard itself.

use consent_launch::{Machine, shell};
use consent_verdict::subject::launch::{LiveLaunch, LiveValue};

use super::{
    CLIENTS, Client, Level, Location,
    clients::{CODEX, Syntax},
    expand::Expander,
    guard_args::FIXED,
    locate::{self, Role},
    plist,
    source::ParsedFile,
    wrapper::{self, PROGRAM},
};
use crate::document::Node;

const ALLOWED: &str = "allowedMcpServers";
const DENIED: &str = "deniedMcpServers";
const AMP_RULES: &str = "amp.mcpPermissions";

/// What the lists ask of an entry's guard.
#[derive(PartialEq)]
pub(super) enum Ruling {
    Free,
    /// It must be named by this path.
    Program(String),
    /// It must be named by this path, and be in the fixed form.
    Fixed(String),
    /// There can be none, for this reason.
    Misjudged(String),
    /// The client would not start it under its label, guarded or not. This says what to do.
    Unlisted(String),
}

/// The lists of each client that reads one config.
pub(super) struct Lists<'a> {
    location: &'a Location,
    machine: &'a Machine,
    clients: Vec<(&'static Client, Vec<(Level, ParsedFile)>)>,
}

impl<'a> Lists<'a> {
    pub fn of(location: &'a Location, machine: &'a Machine) -> Self {
        let is_reader = |client: &&'static Client| {
            let own = || locate::existing(client, client.files, &location.folder, machine);
            client.id == location.client.id
                || matches!(location.role, Role::Config)
                    && own().iter().any(|it| it.path == location.path)
        };
        let clients = CLIENTS.iter().filter(is_reader).map(|client| {
            let rows = [client.settings, client.lists, client.files];
            let files = rows
                .iter()
                .flat_map(|rows| locate::existing(client, rows, &location.folder, machine));
            // A client cannot follow a list that does not parse.
            let sources = files.filter_map(|file| {
                Some((
                    file.level,
                    ParsedFile::read_part(&file.path, plist::CODEX_REQUIREMENTS).ok()?,
                ))
            });
            (client, sources.collect())
        });
        Self {
            location,
            machine,
            clients: clients.collect(),
        }
    }

    /// On the entry `label`, which the client sees as `live`, and would then see as the command `after`.
    pub fn ruling(&self, label: &str, live: &LiveLaunch, after: &[String]) -> Ruling {
        let mut rulings = Vec::from_iter(self.clients.iter().map(|(client, sources)| {
            let mut roots = sources.iter().map(|(_, source)| &source.root);
            match client.id {
                CODEX => self.of_requirements(sources, label, live),
                "amp" if roots.any(|root| root.member(AMP_RULES).is_some()) => misjudged(AMP_RULES),
                _ => self.of_settings(sources, label, live, after),
            }
        }));
        rulings.sort_by_key(|ruling| match ruling {
            Ruling::Free => 0,
            Ruling::Program(_) | Ruling::Fixed(_) => 1,
            Ruling::Misjudged(_) | Ruling::Unlisted(_) => 2,
        });
        rulings.pop().unwrap_or(Ruling::Free)
    }

    /// Claude Code's lists, which Copilot has too. A name counts only if no rule is for the entry's kind.
    fn of_settings(
        &self,
        sources: &[(Level, ParsedFile)],
        label: &str,
        live: &LiveLaunch,
        after: &[String],
    ) -> Ruling {
        let is_locked = sources.iter().any(|(level, source)| {
            *level == Level::System
                && source.root.text_at("allowManagedMcpServersOnly") == Some("true")
        });
        let lists = |key: &'static str| {
            let counted = sources
                .iter()
                .filter(move |(level, _)| key == DENIED || !is_locked || *level == Level::System);
            counted.filter_map(move |(_, source)| source.root.get(key))
        };
        let rules = |key| lists(key).flat_map(Node::elements);
        let command_of =
            |rule: &Node| Vec::from_iter(rule.texts_at("serverCommand").map(|it| self.expand(it)));
        let before = Vec::from_iter(live.command.iter().chain(&live.args).map(LiveValue::expose));
        let url = live.url.as_ref().map(LiveValue::expose);
        let matches = |rule: &Node, url: Option<&str>, command: &[String]| match url {
            Some(url) => rule
                .text_at("serverUrl")
                .is_some_and(|it| is_like_url(&self.expand(it), url)),
            None => command_of(rule) == command,
        };
        let denies = |url, command| rules(DENIED).any(|rule| matches(rule, url, command));
        if denies(url.as_deref(), &before) != denies(None, after) {
            return misjudged(DENIED);
        }
        for words in rules(ALLOWED).map(command_of) {
            if let Some((program, args)) = words.split_first()
                && args == FIXED
                && self.is_ours(program, live)
            {
                return Ruling::Fixed(program.clone());
            }
        }
        let allows = |url: Option<&str>, command| {
            let kind = if url.is_some() {
                "serverUrl"
            } else {
                "serverCommand"
            };
            match rules(ALLOWED).any(|rule| rule.get(kind).is_some()) {
                true => rules(ALLOWED).any(|rule| matches(rule, url, command)),
                false => rules(ALLOWED).any(|rule| rule.text_at("serverName") == Some(label)),
            }
        };
        // A list that names the guarded command was written for it.
        let is_named = rules(ALLOWED).any(|rule| matches(rule, None, after));
        if is_named || allows(url.as_deref(), &before) == allows(None, after) {
            Ruling::Free
        } else {
            misjudged(ALLOWED)
        }
    }

    /// Codex's requirements give each name a program, a program with its arguments, or a URL.
    fn of_requirements(
        &self,
        sources: &[(Level, ParsedFile)],
        label: &str,
        live: &LiveLaunch,
    ) -> Ruling {
        let files = sources
            .iter()
            .filter(|(_, it)| it.path.ends_with("requirements.toml") || plist::is_plist(&it.path));
        let holders = files.flat_map(|(_, source)| match self.location.plugin() {
            None => vec![&source.root],
            Some(_) => source
                .root
                .get("plugins")
                .iter()
                .flat_map(|it| it.members())
                .map(|it| &it.value)
                .collect(),
        });
        let mut identities =
            holders.filter_map(|it| it.get("mcp_servers")?.member(label)?.value.get("identity"));
        let Some(identity) = identities.next() else {
            return match spare_label(sources) {
                Some(spare) if self.location.plugin().is_none() => Ruling::Unlisted(format!(
                    "Codex's requirements.toml permits no server by this name; rename it to a free one such as `{spare}`, and wrap again"
                )),
                _ => Ruling::Free,
            };
        };
        let args = identity.get("command.args").map_or(&[][..], Node::elements);
        let is_fixed = args
            .iter()
            .map(|it| it.text_at("value"))
            .eq(FIXED.map(Some));
        match (
            identity.text_at("command"),
            identity.text_at("command.executable"),
        ) {
            (Some(program), _) if self.is_ours(program, live) => Ruling::Program(program.into()),
            (_, Some(program)) if is_fixed && self.is_ours(program, live) => {
                Ruling::Fixed(program.into())
            }
            _ => misjudged("requirements.toml"),
        }
    }

    fn is_ours(&self, program: &str, live: &LiveLaunch) -> bool {
        shell::tool_name(program) == PROGRAM && wrapper::is_ours(program, live, self.machine)
    }

    fn expand(&self, written: &str) -> String {
        let mut expander = Expander {
            syntax: &[Syntax::Braced],
            machine: self.machine,
            workspace: &self.location.folder,
            beside: &self.location.folder,
            plugin: None,
            named_workspace: false,
        };
        expander.expand(written).expose()
    }
}

/// A label that `policy export` has set aside in Codex's requirements, and that no config uses yet.
fn spare_label(sources: &[(Level, ParsedFile)]) -> Option<&str> {
    let labels = |are_permitted: bool| {
        let files = sources.iter().map(|(_, source)| source);
        let files = files.filter(move |it| it.path.ends_with("requirements.toml") == are_permitted);
        let tables = files.filter_map(|source| source.root.get("mcp_servers"));
        tables.flat_map(Node::members).map(|it| it.key.as_str())
    };
    labels(true)
        .find(|label| label.starts_with("guarded-") && !labels(false).any(|it| it == *label))
}

fn misjudged(list: &str) -> Ruling {
    Ruling::Misjudged(format!(
        "the client's `{list}` goes by its command or URL, and would judge a guard's command instead"
    ))
}

/// A pattern with no path stands for any, and a host's case and last dot do not count.
fn is_like_url(pattern: &str, url: &str) -> bool {
    let parts = |text: &str| {
        let start = text.find("://").map_or(0, |at| at + 3);
        let length = text.get(start..).and_then(|rest| rest.find(['/', '?']));
        let (origin, rest) = text.split_at(length.map_or(text.len(), |length| start + length));
        (
            origin.trim_end_matches('.').to_ascii_lowercase(),
            rest.to_owned(),
        )
    };
    let ((origins, paths), (origin, path)) = (parts(pattern), parts(url));
    let path = if path.is_empty() { "/" } else { &path };
    is_like(&origins, &origin) && (paths.is_empty() || is_like(&paths, path))
}

/// Whether `text` is what `pattern` says, in which `*` stands for anything.
pub(super) fn is_like(pattern: &str, text: &str) -> bool {
    let Some((first, more)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, last) = more.rsplit_once('*').unwrap_or(("", more));
    let inner = text
        .strip_prefix(first)
        .and_then(|rest| rest.strip_suffix(last));
    let found = |inner| {
        middle
            .split('*')
            .try_fold(inner, |rest: &str, part| Some(rest.split_once(part)?.1))
    };
    inner.and_then(found).is_some()
}
