//! Turning a remote entry into one that runs the guard, and back.
//!
//! The URL's member becomes the command and its arguments. The map of headers is only renamed, to
//! the map of variables, so its values stay as they are written and out of the process list.

use std::collections::BTreeMap;

use consent_launch::Machine;
use consent_verdict::subject::launch::{LiveLaunch, LiveValue, Transport};

use super::{
    Location,
    clients::{GOOSE, OPENCODE},
    edit::{self, Edit, quote, replace},
    guard_args::Parsed,
    inventory::as_started,
    listing,
    source::Source,
    spelling::{Spelling, TYPE_KEYS, URL_KEYS},
    wrapper,
    written::Written,
};
use crate::document::{Format, Kind, Member, Node};

const HEADER_KEYS: [&str; 2] = ["headers", "http_headers"];
const BEARER_KEY: &str = "bearer_token_env_var";
const PASSED_KEY: &str = "env_vars";
/// With one of these, part of the launch would be lost, or two maps would have one name.
const OBSTACLES: [&str; 14] = [
    "env",
    "environment",
    "envFile",
    "env_vars",
    "args",
    "env_http_headers",
    "bearer_token",
    "requestOptions",
    "cwd",
    "oauth",
    "auth",
    "scopes",
    "oauth_resource",
    "authProviderType",
];

/// What is done to one entry.
pub(super) enum Task {
    /// Puts in a guard with these arguments, which end in `--url`.
    Wrap(Vec<String>),
    /// Names this program in place of a guard that has moved.
    Renew,
    Unwrap(Box<Parsed>),
}

fn member<'n>(entry: &'n Node, keys: &[&str]) -> Option<&'n Member> {
    keys.iter()
        .find_map(|key| entry.member(key).filter(|member| !member.value.is_null()))
}

fn transport_name(transport: Transport) -> &'static str {
    if transport == Transport::Sse {
        "sse"
    } else {
        "http"
    }
}

/// The guard's arguments for the remote entry `written`, or why it can have none.
pub(super) fn guard_words(
    written: &Written,
    live: &LiveLaunch,
    name: String,
) -> Result<Vec<String>, String> {
    let entry = &written.node;
    let lost = |what: &str| Err(format!("{what}; `check` and `exec` cover it"));
    let headers = member(entry, &HEADER_KEYS);
    let has_variables = |key| {
        entry.member(key).is_some_and(|member| {
            headers.is_some()
                || !member.value.members().is_empty()
                || !member.value.elements().is_empty()
        })
    };
    let obstacle = OBSTACLES
        .into_iter()
        .find(|key| entry.member(key).is_some());
    let obstacle = obstacle.or(["envs", "env_keys"]
        .into_iter()
        .find(|&key| has_variables(key)));
    if let Some(key) = obstacle.or(live.helpers.keys().next().map(String::as_str)) {
        return lost(&format!("a guard has no counterpart to its `{key}`"));
    }
    let url = live.url.clone().unwrap_or_default();
    let (text, bare) = (
        url.expose(),
        LiveLaunch {
            url: Some(url.clone()),
            ..LiveLaunch::default()
        },
    );
    let kind = member(entry, &TYPE_KEYS).and_then(|member| member.value.text());
    if kind.is_some_and(|kind| kind.starts_with('w'))
        || !text.to_ascii_lowercase().starts_with("http")
    {
        return lost("a guard speaks only HTTP to a remote server");
    } else if bare.may_hold_a_secret() || url.pieces.iter().any(|piece| piece.missing().is_some()) {
        return lost(
            "its URL may hold a secret, which a guard's arguments would show to other users",
        );
    }

    let mut words = vec!["guard".into(), name];
    for header in headers.iter().flat_map(|map| map.value.members()) {
        if !wrapper::is_inert(&header.key) {
            return lost(
                "one of its headers has the name of a variable that would steer the guard",
            );
        }
        words.extend(["--header".into(), header.key.clone()]);
    }
    words.extend(
        entry
            .text_at(BEARER_KEY)
            .into_iter()
            .flat_map(|name| ["--bearer".into(), name.into()]),
    );
    if live.transport != Transport::of_url(&text) {
        words.extend(["--transport".into(), transport_name(live.transport).into()]);
    }
    let key = member(entry, &URL_KEYS).map_or("url", |member| &member.key);
    if key != "url" || kind.is_some_and(|kind| kind != transport_name(live.transport)) {
        words.extend([
            "--was".into(),
            [key].into_iter().chain(kind).collect::<Vec<_>>().join(":"),
        ]);
    }
    words.push("--url".into());
    Ok(words)
}

/// `source` with each entry's task done, or `None` unless every entry reads back as it did.
pub(super) fn rewrite(
    location: &Location,
    source: &Source,
    machine: &Machine,
    program: &str,
    tasks: &BTreeMap<usize, Task>,
) -> Option<Source> {
    let entries = listing::entries(location, &source.root).0;
    let mut edits = Vec::new();
    for (&position, task) in tasks {
        let entry = &entries.get(position)?.node;
        let editor = Editor {
            location,
            source,
            entry,
        };
        edits.extend(match task {
            Task::Wrap(words) => editor.wrap(program, words)?,
            Task::Renew => vec![replace(editor.program()?.span.clone(), quote(program))],
            Task::Unwrap(guard) => editor.unwrap(guard)?,
        });
    }
    let edited = source.edited(edit::apply(&source.text, edits)?).ok()?;
    let read = |written: &Written| {
        let (mut live, reader) = as_started(location, written, machine).ok()?;
        wrapper::unguard_remote(&mut live, reader.expander.machine);
        let values = live
            .url
            .iter()
            .chain(live.headers.values())
            .chain(&live.command)
            .chain(&live.args);
        Some((
            live.transport,
            Vec::from_iter(live.headers.keys().cloned()),
            Vec::from_iter(values.map(LiveValue::expose)),
        ))
    };
    let results = listing::entries(location, &edited.root).0;
    results
        .iter()
        .map(read)
        .eq(entries.iter().map(read))
        .then_some(edited)
}

struct Editor<'a> {
    location: &'a Location,
    source: &'a Source,
    entry: &'a Node,
}

impl Editor<'_> {
    /// This client's names for the command and the variables, and its type of a local entry.
    fn local_words(&self) -> [&'static str; 3] {
        match self.location.client.id {
            GOOSE => ["cmd", "envs", "stdio"],
            OPENCODE => ["command", "environment", "local"],
            _ => ["command", "env", "stdio"],
        }
    }

    fn wrap(&self, program: &str, words: &[String]) -> Option<Vec<Edit>> {
        let [command, variables, local] = self.local_words();
        let url = member(self.entry, &URL_KEYS)?;
        let written = self.text(url.value.span.start, url.value.span.end)?;
        // A plain YAML value needs quotes in a list. The space says to take them off again.
        let last = match written.starts_with(['"', '\'']) {
            true => written.into(),
            false => quote(url.value.text()?) + " ",
        };
        let listed = String::from_iter(words.iter().map(|word| quote(word) + ", ")) + &last;
        let (program, lead) = (quote(program), self.lead(url, command)?);
        let text = match self.location.client.id {
            OPENCODE => format!("{lead}[{program}, {listed}]"),
            _ => format!(
                "{lead}{program}{}{}[{listed}]",
                self.separator(url)?,
                self.lead(url, "args")?
            ),
        };
        let mut edits = vec![replace(url.at..url.value.span.end, text)];
        if let Some(headers) = member(self.entry, &HEADER_KEYS) {
            edits.push(self.rename(headers, variables)?);
        }
        if let Some(kind) = member(self.entry, &TYPE_KEYS) {
            edits.push(self.reword(kind.value.span.start, kind.value.text()?, local)?);
        }
        if let Some(bearer) = member(self.entry, &[BEARER_KEY]) {
            let name = self.text(bearer.value.span.start, bearer.value.span.end)?;
            edits.extend([
                self.rename(bearer, PASSED_KEY)?,
                replace(bearer.value.span.clone(), format!("[{name}]")),
            ]);
        }
        Some(edits)
    }

    fn unwrap(&self, guard: &Parsed) -> Option<Vec<Edit>> {
        let mut members = self.entry.members().iter();
        let command = members.find(|member| member.key == self.local_words()[0])?;
        let list = match command.value.kind {
            Kind::List(_) => &command.value,
            _ => &members.next().filter(|next| next.key == "args")?.value,
        };
        let url = list.elements().last()?;
        let after = self.text(url.span.end, self.source.text.len())?;
        let text = match self.source.format == Format::Yaml && after.starts_with(" ]") {
            true => url.text()?,
            false => self.text(url.span.start, url.span.end)?,
        };
        let end = url.span.end
            + if after.trim_start().starts_with([']', ',']) {
                after.find(']')? + 1
            } else {
                0
            };
        let was = guard.was.as_deref().unwrap_or("url");
        let (key, kind) = was
            .split_once(':')
            .unwrap_or((was, transport_name(guard.transport()?)));
        (URL_KEYS.contains(&key) && guard.context.is_empty()).then_some(())?;
        let mut edits = vec![replace(command.at..end, self.lead(command, key)? + text)];
        let variables = self
            .entry
            .member(self.local_words()[1])
            .filter(|_| guard.has_headers());
        if let Some(variables) = variables {
            let is_toml = self.source.format == Format::Toml;
            edits.push(self.rename(variables, if is_toml { "http_headers" } else { "headers" })?);
        }
        if let Some(local) = member(self.entry, &TYPE_KEYS) {
            edits.push(self.reword(local.value.span.start, local.value.text()?, kind)?);
        }
        if let Some(passed) = self.entry.member(PASSED_KEY) {
            let name = &passed.value.elements().first()?.span;
            let name = self.text(name.start, name.end)?;
            edits.extend([
                self.rename(passed, BEARER_KEY)?,
                replace(passed.value.span.clone(), name),
            ]);
        }
        Some(edits)
    }

    fn program(&self) -> Option<&Node> {
        let command = &Spelling::of(self.entry)?.command.value;
        Some(command.elements().first().unwrap_or(command))
    }

    fn text(&self, start: usize, end: usize) -> Option<&str> {
        self.source.text.get(start..end)
    }

    /// What stands before the value of `member`, with another key.
    fn lead(&self, member: &Member, key: &str) -> Option<String> {
        Some(
            self.text(member.at, member.value.span.start)?
                .replacen(&member.key, key, 1),
        )
    }

    /// What goes between `member` and a new one after it.
    fn separator(&self, member: &Member) -> Option<String> {
        let start = self.source.line_around(member.at).start;
        let line = self.text(start, member.at)?;
        let newline = if self.text(0, start)?.ends_with("\r\n") {
            "\r\n"
        } else {
            "\n"
        };
        let is_inline = self
            .source
            .text
            .get(self.entry.span.start..)?
            .starts_with('{');
        Some(match self.source.format {
            Format::Json if line.trim().is_empty() => format!(",{newline}{line}"),
            _ if is_inline => ", ".into(),
            Format::Yaml => format!("{newline}{}", " ".repeat(line.chars().count())),
            _ => format!("{newline}{line}"),
        })
    }

    fn rename(&self, member: &Member, key: &str) -> Option<Edit> {
        self.reword(member.at, &member.key, key)
    }

    /// Replaces the word `old`, which stands at `start` or after a quote there.
    fn reword(&self, start: usize, old: &str, new: &str) -> Option<Edit> {
        let at = (start..start + 2).find(|&at| self.text(at, at + old.len()) == Some(old))?;
        Some(replace(at..at + old.len(), new))
    }
}
