//! Slots: the parts of a launch that each person fills in.
//!
//! A value fills a slot if it passes two tests. It must *fit*, which the format defines so that it
//! cannot change a host, a flag or what runs. And it must be the person's *own*: pinned on this
//! machine, or a credential that is free to rotate. Without the second test, whoever can edit a
//! project's config could put their token or folder into an approved launch.
//!
//! What the disk says about both is measured into [`Own`] beforehand.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use consent_proof::Digest;
use serde::{Deserialize, Serialize};

use super::{
    Launch, LiveLaunch, LiveValue, Part, Parts, Position, View, connection, credential,
    names::listed, value::range_in,
};

/// The endings of files that hold data, and that no interpreter or loader takes for code.
const DATA_ENDINGS: &str = "db sqlite sqlite3 duckdb jsonl csv tsv parquet xlsx log";

/// A part that each person fills in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Slot {
    /// What may fill it.
    pub kind: SlotKind,
    /// If there are any, the value must be within one of these: a folder for a path, and for a
    /// name a pattern with at most one `*`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<String>,
}

/// What may fill a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum SlotKind {
    /// A token or a password.
    Credential,
    /// A user name or an e-mail address.
    Name,
    /// The choice of an account: its name, or the file below the home that describes it.
    Account,
    /// A folder below the home or the project.
    Folder,
    /// A folder. As the last argument it stands for one or more.
    Folders,
    /// A file of data in such a folder.
    File,
}

/// Why a slot cannot be narrowed so.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NarrowError {
    /// The position has no slot, or only one for a credential.
    #[error("it has no slot for a folder, a name or an account")]
    NoSlot,
    /// No value could be within it.
    #[error("give a folder below the home or the project, such as `~/src` or `<project>/docs`")]
    Folder,
    /// It is no pattern, or one that every name has.
    #[error("give a name, or a pattern with one `*`, such as `*@corp.example`")]
    Pattern,
}

impl Slot {
    /// Whether `value`, between `before` and `after` at `position`, is something that this stands for.
    pub(super) fn fits(
        &self,
        live: &LiveLaunch,
        position: Position<'_>,
        [before, value, after]: [&str; 3],
    ) -> bool {
        let is_name = || {
            let is_within = |pattern: &String| match pattern.split_once('*') {
                Some((start, end)) => value
                    .strip_prefix(start)
                    .is_some_and(|it| it.ends_with(end)),
                None => pattern == value,
            };
            is_name(position, connection::without_driver(before), value, after)
                && (self.only.is_empty() || self.only.iter().any(is_within))
        };
        // A path may hold spaces, so it stands only where no shell or URL would divide it.
        let is_path = || {
            matches!(position.reading(), Position::Arg(_) | Position::Env(_))
                && !before.contains(|c: char| c.is_whitespace() || matches!(c, '"' | '\''))
                && !before.contains("://")
                && self.is_path(live, value)
        };
        match self.kind {
            SlotKind::Credential => is_credential(live, position, [before, value, after]),
            SlotKind::Name => is_name(),
            SlotKind::Account => is_name() || is_path(),
            SlotKind::Folder | SlotKind::Folders | SlotKind::File => is_path(),
        }
    }

    /// Whether the path fits both as it is written and where it leads.
    fn is_path(&self, live: &LiveLaunch, value: &str) -> bool {
        let (Some(written), Some(target)) = (live.absolute(value), live.own.targets.get(value))
        else {
            return false;
        };
        let fits = |path: &str| {
            let is_within = |folder: &String| {
                (live.places.expand(folder)).is_some_and(|folder| below(&folder, path).is_some())
            };
            let ending = path.rsplit_once('.').map_or("", |(_, ending)| ending);
            let is_of_kind = match self.kind {
                SlotKind::File => listed(DATA_ENDINGS, ending),
                SlotKind::Account => true,
                _ => !target.is_file,
            };
            is_of_kind
                && live.is_personal(path, self.kind == SlotKind::Account)
                && (self.only.is_empty() || self.only.iter().any(is_within))
        };
        fits(&written) && fits(&target.path)
    }
}

/// Credential-shaped, with the marks of a password allowed where they divide nothing.
fn is_credential(
    live: &LiveLaunch,
    position: Position<'_>,
    [before, value, after]: [&str; 3],
) -> bool {
    let is_variable = matches!(position.reading(), Position::Env(_));
    let text = [before, value, after].concat();
    let range = before.len()..before.len() + value.len();
    let is_data = is_variable || matches!(position, Position::Arg(_)) && live.reaches_no_shell();
    let setting = connection::setting_at(&text, range.clone());
    let setting = setting.filter(|it| is_data && range_in(&text, it.written) == range);
    if setting.as_ref().is_some_and(is_safely_enclosed) {
        return true;
    }
    let before = connection::without_driver(before);
    let may_be_script = matches!(position.reading(), Position::Arg(_) | Position::Helper(_))
        && [before, after]
            .iter()
            .any(|it| it.contains(char::is_whitespace));
    let is_whole = after.is_empty()
        && (before.is_empty() || matches!(position, Position::Arg(_)) && is_only_a_name(before));
    // Directly after `-p`, it must not make another flag of that, nor leave it to take the next word.
    if before == "-p" && (value.is_empty() || value.contains('=')) {
        return false;
    }
    let harmless = if setting.is_some_and(|it| it.separator == ';') && !value.contains('=') {
        "!*$@#()[]?, &"
    } else if may_be_script {
        ""
    } else if before.contains("://") || position == Position::Url {
        "!*$()"
    } else if is_variable && before.is_empty() && is_whole && !value.contains(" -") {
        " "
    } else if is_whole && !before.is_empty() && !value.contains(" -") && live.reaches_no_shell() {
        "!*$@#()[]{}?, ;&|<>^"
    } else if is_whole {
        "!*$@#()[]{}?,"
    } else {
        "!*$@#()[]?"
    };
    // To many programs, a word that begins with `@` names a file of further arguments.
    let names_a_file = value.starts_with('@') && matches!(position, Position::Arg(_));
    let is_harmless = |c: char| harmless.contains(c) || !c.is_ascii() && c.is_alphanumeric();
    let plain = value.replace(is_harmless, "_");
    // Outside a URL, a per cent sign begins no escape. Two would name a variable to `cmd`.
    let plain = match harmless.contains('@') && plain.matches('%').count() == 1 {
        true => plain.replace('%', "_"),
        false => plain,
    };
    credential::is_shaped(position, before, value, after)
        || !names_a_file && credential::is_shaped(position, before, &plain, after)
}

/// Whether its value is in quotes or braces, and would add no setting even for a reader that knew neither.
fn is_safely_enclosed(setting: &connection::Setting<'_>) -> bool {
    let value = setting.value;
    let mut later_items = value.split([' ', ';', '&', ',']).skip(1);
    let runs_a_command = value.contains("$(") || value.contains('`');
    setting.is_enclosed()
        && !value.contains(char::is_control)
        && !value.contains("://")
        && !later_items.any(|item| item.contains('='))
        && (!runs_a_command || setting.written.starts_with('\'') && !value.contains('\''))
}

/// Whether `before` is like `--password=`, `PASSWORD=` or `-p`.
fn is_only_a_name(before: &str) -> bool {
    let is_part = |b: u8| b.is_ascii_alphanumeric() || b"-_".contains(&b);
    before == "-p" || (before.strip_suffix('=')).is_some_and(|name| name.bytes().all(is_part))
}

fn is_name(position: Position<'_>, before: &str, value: &str, after: &str) -> bool {
    let marks = if before.contains("://") {
        "._+-%"
    } else if matches!(position, Position::Env(_)) && before.is_empty() && after.is_empty() {
        "._+-@'\\"
    } else {
        "._+-@"
    };
    value.starts_with(char::is_alphanumeric)
        && value
            .chars()
            .all(|c| c.is_alphanumeric() || marks.contains(c))
        && credential::is_shaped(
            position,
            before,
            &value.replace(|c: char| c == '@' || !c.is_ascii(), "_"),
            after,
        )
}

/// What follows `folder` in `path`, if that is the folder or lies in it.
pub(super) fn below<'p>(folder: &str, path: &'p str) -> Option<&'p str> {
    let rest = path.strip_prefix(folder)?;
    (rest.is_empty() || rest.starts_with(['/', '\\'])).then(|| rest.trim_matches(['/', '\\']))
}

/// Whether `rest` only descends, by names that no shell, list or file system reads as anything else.
fn descends(rest: &str, may_be_hidden: bool) -> bool {
    rest.split(['/', '\\']).all(|name| {
        let is_allowed = |c: char| c.is_alphanumeric() || " -_.+@()".contains(c);
        let is_flag = |word: &str| word.starts_with('-') && word != "-";
        !name.is_empty()
            && name.chars().all(is_allowed)
            && !name.ends_with(['.', ' '])
            && (may_be_hidden || !name.starts_with('.'))
            && !name.split(' ').skip(1).any(is_flag)
    })
}

impl LiveLaunch {
    /// `path` with the home in place of a leading `~`, which many servers expand themselves.
    pub fn absolute(&self, path: &str) -> Option<String> {
        match path.strip_prefix('~') {
            Some(rest) => Some(format!("{}{rest}", self.places.home.as_ref()?)),
            None => Some(path.into()),
        }
    }

    /// Whether its arguments go to the server as they are.
    fn reaches_no_shell(&self) -> bool {
        let command = self
            .command
            .as_ref()
            .map(LiveValue::expose)
            .unwrap_or_default();
        let name = command.rsplit('/').next().unwrap_or_default();
        listed("npx uvx bunx pipx docker podman node python python3", name)
    }

    fn is_personal(&self, path: &str, may_be_hidden: bool) -> bool {
        let home = self.places.home.as_deref().filter(|home| home.len() > 1);
        if let Some(rest) = home.and_then(|home| below(home, path)) {
            let top = rest.split(['/', '\\']).next().unwrap_or(rest);
            let holds_settings = listed("library appdata", &top.to_lowercase());
            return descends(rest, may_be_hidden) && (may_be_hidden || !holds_settings);
        }
        let rest = self
            .own
            .project
            .as_deref()
            .and_then(|root| below(root, path));
        !may_be_hidden && rest.is_some_and(|rest| rest.is_empty() || descends(rest, false))
    }

    /// The pin of `text` at `position`. That of a path covers where it leads.
    pub(super) fn pin(&self, position: Position<'_>, text: &str) -> Digest {
        let targets = self.own.targets.iter();
        let mut pinned = format!("consent/2 pin\0{position}\0{text}");
        for (_, target) in targets.filter(|(path, _)| text.contains(*path)) {
            pinned.extend(["\0", &target.path]);
        }
        Digest::of(pinned)
    }

    /// The pin that confirms the credentials in `value`, and nothing else in it.
    pub fn credential_pin(&self, position: Position<'_>, value: &LiveValue) -> Digest {
        Digest::of(format!(
            "consent/2 credential\0{position}\0{}",
            value.expose()
        ))
    }

    /// Whether `filling`, which is a piece of the `value` at `position`, is this person's own.
    pub(super) fn owns(
        &self,
        slot: &Slot,
        position: Position<'_>,
        value: &LiveValue,
        filling: &str,
    ) -> bool {
        let is_pinned = |text: &str| self.own.pins.contains(&self.pin(position, text));
        let rotates = || match self.view {
            View::Config => self.own.entry.is_some() || value.is_passed_on(position),
            View::Guard => {
                let rotating = self.own.rotating.as_ref();
                let is_taken = matches!(position, Position::Env(name) if self.own.exported.taken.contains(name));
                filling.is_empty()
                    || is_taken
                    || self
                        .own
                        .pins
                        .contains(&self.credential_pin(position, value))
                    || rotating.is_some_and(|it| it.contains(&position.to_string()))
            }
        };
        is_pinned(filling)
            || is_pinned(&value.expose())
            || slot.kind == SlotKind::Credential && rotates()
    }

    /// Asks where the credentials came from, if `approved` has a slot for one that is not pinned.
    pub(super) fn measure_credentials(&mut self, approved: &Launch) {
        let (Some(configs), None) = (&self.own.configs, &self.own.rotating) else {
            return;
        };
        let values: BTreeMap<_, _> = self.values().collect();
        let is_open = |(position, slot): (Position<'_>, &Slot)| {
            let is_own = |value: &&LiveValue| self.owns(slot, position, value, &value.expose());
            slot.kind == SlotKind::Credential && !values.get(&position).is_none_or(is_own)
        };
        if approved.slots().any(is_open) {
            self.own.rotating = Some(configs.rotating(self));
        }
    }
}

impl LiveValue {
    /// Whether it is the variable of the same name, or what the client prompts for. Any other
    /// reference in a shared file would let its author choose which of a user's secrets is sent.
    pub fn is_passed_on(&self, position: Position<'_>) -> bool {
        let ([piece], Position::Env(name)) = (self.pieces.as_slice(), position) else {
            return false;
        };
        piece.reference.as_ref().is_some_and(|reference| {
            let is_same = reference.source.strip_prefix("env:") == Some(name);
            reference.default.is_none() && (is_same || reference.source.starts_with("input:"))
        })
    }
}

impl Parts {
    /// Its slots.
    pub fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.0.iter().filter_map(|part| match part {
            Part::Slot(slot) => Some(slot),
            _ => None,
        })
    }

    /// Whether, as the last argument, it stands for all that follow too.
    pub(super) fn repeats(&self) -> bool {
        matches!(&self.0[..], [Part::Slot(slot)] if slot.kind == SlotKind::Folders)
    }
}

impl Launch {
    /// Its slots, with their positions.
    pub fn slots(&self) -> impl Iterator<Item = (Position<'_>, &Slot)> {
        (self.values()).flat_map(|(position, parts)| parts.slots().map(move |it| (position, it)))
    }

    /// [`Launch::values`], with a last argument that repeats given for each further one of `live`.
    pub(super) fn values_for(
        &self,
        live: &LiveLaunch,
    ) -> impl Iterator<Item = (Position<'_>, &Parts)> + use<'_> {
        let further = self.args.len()..live.args.len();
        let last = self.args.last().filter(|parts| parts.repeats());
        let repeated = further.filter_map(move |index| Some((Position::Arg(index), last?)));
        self.values().chain(repeated)
    }

    /// Lets only values within one of `limits` fill the slots at `position`, such as `args[2]`.
    pub fn narrow(&mut self, position: &str, limits: &[String]) -> Result<(), NarrowError> {
        let args = (self.args.iter_mut().enumerate()).map(|(at, parts)| (Position::Arg(at), parts));
        let env = (self.env.iter_mut()).map(|(name, parts)| (Position::Env(name), parts));
        let headers =
            (self.headers.iter_mut()).map(|(name, parts)| (Position::Header(name), parts));
        let helpers =
            (self.helpers.iter_mut()).map(|(name, parts)| (Position::Helper(name), parts));
        let url = self.url.iter_mut().map(|parts| (Position::Url, parts));
        let mut values = args.chain(env).chain(headers).chain(helpers).chain(url);
        let (_, parts) =
            (values.find(|(at, _)| at.to_string() == position)).ok_or(NarrowError::NoSlot)?;
        let mut outcome = Err(NarrowError::NoSlot);
        for part in &mut parts.0 {
            if let Part::Slot(slot) = part
                && slot.kind != SlotKind::Credential
            {
                let only = limits.iter().map(|limit| slot.kind.limit(limit));
                slot.only = Vec::from_iter(only.collect::<Result<BTreeSet<_>, _>>()?);
                outcome = Ok(());
            }
        }
        outcome
    }
}

impl SlotKind {
    /// `text` as an element of [`Slot::only`].
    fn limit(self, text: &str) -> Result<String, NarrowError> {
        let is_account = self == Self::Account;
        if self == Self::Name || is_account && !text.starts_with(['~', '<']) {
            let name = text.replacen('*', "x", 1);
            if text == "*" || !is_name(Position::Env(""), "", &name, "") {
                return Err(NarrowError::Pattern);
            }
            return Ok(text.into());
        }
        let places = [
            ("~", "<home>"),
            ("<home>", "<home>"),
            ("<project>", "<project>"),
        ];
        let mut inside =
            (places.iter()).filter_map(|(written, mark)| Some((*mark, below(written, text)?)));
        match inside.next() {
            Some((mark @ "<project>", "")) => Ok(mark.into()),
            Some((mark, rest)) if descends(rest, is_account) => Ok(format!("{mark}/{rest}")),
            _ => Err(NarrowError::Folder),
        }
    }

    /// What may fill it, in a reviewer's words.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Credential => "their own credential",
            Self::Name => "their own user name or address",
            Self::Account => "an account of theirs",
            Self::Folder => "a folder of theirs",
            Self::Folders => "any number of their folders",
            Self::File => "a data file of theirs",
        }
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<slot {}", format!("{:?}", self.kind).to_lowercase())?;
        if !self.only.is_empty() {
            write!(f, ", only {}", self.only.join(" or "))?;
        }
        f.write_str(">")
    }
}
