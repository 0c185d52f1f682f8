//! A client's own expansion of the references in a value.

use std::{collections::HashMap, fs, path::Path};

use consent_launch::{Machine, Os, env_file, text};
use consent_verdict::subject::launch::{LiveValue, Piece, State};

use super::{clients::Syntax, plugin::Plugin, source::ParsedFile};
use crate::document::Fault;

const MAX_FILE_BYTES: u64 = 1 << 20;
/// No reference is longer, which keeps the search for its end short.
const MAX_REFERENCE: usize = 8192;

pub(super) struct Expander<'a> {
    pub syntax: &'a [Syntax],
    pub machine: &'a Machine,
    /// The folder that the client works in.
    pub workspace: &'a Path,
    /// The config file's own folder.
    pub beside: &'a Path,
    /// The plugin that the entry is in.
    pub plugin: Option<&'a Plugin>,
    /// Whether any value so far named the workspace.
    pub named_workspace: bool,
}

impl Expander<'_> {
    pub fn expand(&mut self, written: &str) -> LiveValue {
        let mut pieces: Vec<Piece> = Vec::new();
        let mut push = |piece: Piece| match pieces.last_mut() {
            Some(last) if last.reference.is_none() && piece.reference.is_none() => {
                last.text += &piece.text
            }
            _ if piece.reference.is_none() && piece.text.is_empty() => {}
            _ => pieces.push(piece),
        };
        let mut rest = written;
        if let Some(after) = written
            .strip_prefix('~')
            .filter(|after| after.is_empty() || after.starts_with('/'))
            && self.syntax.contains(&Syntax::Tilde)
        {
            push(Piece::literal(self.home()));
            rest = after;
        }
        while let Some(start) = rest.find(['$', '{']) {
            let (before, from) = rest.split_at(start);
            push(Piece::literal(before));
            let found = self.of_plugin(from).or_else(|| {
                let mut syntaxes = self.syntax.iter();
                syntaxes.find_map(|syntax| self.reference(*syntax, from))
            });
            let (piece, after) = found.unwrap_or_else(|| {
                let (mark, after) = from.split_at(1);
                (Piece::literal(mark), after)
            });
            push(piece);
            rest = after;
        }
        push(Piece::literal(rest));
        pieces.into()
    }

    /// The value that a client gives its plugin, if `from` begins with its name, and what follows it.
    fn of_plugin<'t>(&mut self, from: &'t str) -> Option<(Piece, &'t str)> {
        let plugin = self.plugin?;
        let rest = from.strip_prefix("${")?;
        let length = rest
            .bytes()
            .take(MAX_REFERENCE)
            .position(|byte| byte == b'}')?;
        let (name, after) = (rest.get(..length)?, rest.get(length + 1..)?);
        let value = match name {
            "CLAUDE_PROJECT_DIR" | "workspacePath" => self.workspace_value("workspaceFolder")?,
            "/" | "pathSeparator" => self.workspace_value(name)?,
            _ => plugin.values.get(name)?.join(","),
        };
        Some((Piece::literal(value), after))
    }

    /// The reference of this `syntax` that `from` begins with, and what follows it.
    fn reference<'t>(&mut self, syntax: Syntax, from: &'t str) -> Option<(Piece, &'t str)> {
        let (open, close) = match syntax {
            Syntax::Tilde | Syntax::Dotenv => return None,
            Syntax::Bare => {
                let rest = from.strip_prefix('$')?;
                let (name, after) =
                    rest.split_at(rest.find(|c| !is_name_part(c)).unwrap_or(rest.len()));
                return is_name(name).then(|| (self.variable(name, None), after));
            }
            Syntax::Opencode => ("{", "}"),
            Syntax::Secrets => ("${{", "}}"),
            _ => ("${", "}"),
        };
        let rest = from.strip_prefix(open)?;
        let near = rest
            .as_bytes()
            .get(..MAX_REFERENCE)
            .unwrap_or(rest.as_bytes());
        let (inside, after) = rest.split_at(memchr::memchr(b'}', near)?);
        let after = after.strip_prefix(close)?;
        let unknown = |source: String| Piece::reference(source, Err(State::Unknown));
        let piece = match (syntax, inside.split_once(':').unwrap_or(("", inside))) {
            (Syntax::Braced, _) => {
                let (name, default) = inside.split_once(":-").unzip();
                let name = Some(name.unwrap_or(inside)).filter(|name| is_name(name))?;
                self.variable(name, default)
            }
            (Syntax::Tagged | Syntax::Opencode, ("env", name)) => self.variable(name, None),
            (Syntax::Tagged | Syntax::Opencode, ("file", path)) => self.file(path),
            (Syntax::Editor, ("input" | "command" | "config", _)) => unknown(inside.into()),
            (Syntax::Options, _) => {
                unknown(format!("input:{}", inside.strip_prefix("user_config.")?))
            }
            (Syntax::Workspace, ("", name)) => Piece::literal(self.workspace_value(name)?),
            (Syntax::Secrets, _) => match inside.trim().split_once('.')? {
                ("secrets", name) => self.secret(name),
                (_, name) => unknown(format!("input:{name}")),
            },
            _ => return None,
        };
        Some((piece, after))
    }

    fn variable(&self, name: &str, default: Option<&str>) -> Piece {
        let default = default.filter(|default| !default.is_empty());
        let value = self
            .machine
            .var(name)
            .map(Into::into)
            .or_else(|| self.in_dotenv(name));
        let value = value
            .as_deref()
            .filter(|value| !value.is_empty() || default.is_none());
        let mut piece = Piece::reference(
            format!("env:{name}"),
            value.or(default).map(Into::into).ok_or(State::Unset),
        );
        if let Some(reference) = &mut piece.reference {
            reference.default = default.map(Into::into);
        }
        piece
    }

    fn in_dotenv(&self, name: &str) -> Option<String> {
        if !self.syntax.contains(&Syntax::Dotenv) {
            return None;
        }
        let folders = self
            .workspace
            .ancestors()
            .chain(self.machine.home.as_deref());
        let mut files =
            folders.flat_map(|folder| [".gemini/.env", ".env"].map(|file| folder.join(file)));
        in_env_file(&files.find(|file| file.exists())?, name)
    }

    /// Continue looks in its env files, then in the environment, then asks its own service.
    fn secret(&self, name: &str) -> Piece {
        let in_home = self
            .machine
            .home
            .iter()
            .map(|home| home.join(".continue/.env"));
        let mut files = [".env", ".continue/.env"]
            .map(|path| self.workspace.join(path))
            .into_iter()
            .chain(in_home);
        let kept = files.find_map(|file| in_env_file(&file, name));
        let value = kept.or(self.machine.var(name).map(Into::into));
        Piece::reference(format!("env:{name}"), value.ok_or(State::Unknown))
    }

    fn file(&self, written: &str) -> Piece {
        let path = written
            .strip_prefix("~/")
            .map_or(self.beside.join(written), |rest| {
                Path::new(&self.home()).join(rest)
            });
        let is_small = path
            .metadata()
            .is_ok_and(|meta| meta.is_file() && meta.len() <= MAX_FILE_BYTES);
        let bytes = is_small.then(|| fs::read(&path).ok()).flatten();
        let value = bytes.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.trim().to_owned());
        let in_home = written
            .strip_prefix(&(self.home() + "/"))
            .map(|rest| format!("~/{rest}"));
        Piece::reference(
            format!("file:{}", in_home.as_deref().unwrap_or(written)),
            value.ok_or(State::Unset),
        )
    }

    fn workspace_value(&mut self, name: &str) -> Option<String> {
        Some(match name {
            "userHome" => self.home(),
            "/" | "pathSeparator" => if self.machine.os == Os::Windows {
                "\\"
            } else {
                "/"
            }
            .into(),
            "workspaceFolderBasename" => text(self.workspace.file_name()?.as_ref()),
            "workspaceFolder" | "workspaceRoot" => {
                self.named_workspace = true;
                text(self.workspace)
            }
            _ => return None,
        })
    }

    fn home(&self) -> String {
        self.machine.home.as_deref().map_or("~".into(), text)
    }
}

/// opencode fills in its references before it parses a file, so one can add a key or end a comment.
/// Returns the fault if `source` would then have another shape, with its variables unset or as the
/// `.env` in `folder` sets them.
pub(super) fn reshaping(source: &ParsedFile, folder: &Path) -> Option<Fault> {
    let first = ["{env:", "{file:"]
        .into_iter()
        .filter_map(|opening| source.text.find(opening))
        .min()?;
    let in_dotenv = env_file::read(&folder.join(".env")).unwrap_or_default();
    let in_dotenv: HashMap<_, _> = in_dotenv
        .into_iter()
        .map(|(name, value)| (name, value.expose()))
        .collect();
    let fill = |text: &str, opening: &str, values: &HashMap<String, String>| {
        let (mut filled, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once(opening)
            && let Some((name, after)) = after.split_once('}')
        {
            filled.extend([before, values.get(name).map_or("", String::as_str)]);
            rest = after;
        }
        filled + rest
    };
    let none = HashMap::new();
    let is_alike = [&none, &in_dotenv].into_iter().all(|values| {
        let text = fill(&fill(&source.text, "{env:", values), "{file:", &none);
        source
            .edited(text)
            .is_ok_and(|filled| filled.root.has_shape_of(&source.root))
    });
    let cause =
        "a reference could change which keys this file has; use references only inside values";
    (!is_alike).then(|| Fault::new(first, cause))
}

fn in_env_file(file: &Path, name: &str) -> Option<String> {
    let variables = env_file::read(file).ok()?;
    let (_, value) = variables.iter().rfind(|(key, _)| key == name)?;
    Some(value.expose())
}

fn is_name_part(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_name_part)
}
