//! Guessing which stretches of a value are secret.
//!
//! A value is taken apart as far as its syntax goes (JSON, URLs, pairs, shell words), so that the
//! hosts, users and switches around a secret stay visible. Each piece is then judged by its name and
//! its form. Last, `sweep` looks over the whole for what an unknown syntax hid from that. Matching
//! never depends on a guess.

use std::ops::Range;

use self::Certainty::{Certain, Doubtful, Identifier};
use super::{
    Position, connection,
    credential::{is_scheme, without_scheme},
    names::{self, Class},
    plain, sweep,
    syntax::{self, is_variable, split_outside_quotes, unquote},
    value::{cut, range_in},
};

/// What stands in for a reference with no value while its surroundings are read.
pub(super) const STAND_IN: &str = "unset";
/// A shorter run in a sentence or in the address of code is no token, however odd it looks.
const TOKEN_LENGTH: usize = 16;
/// Beside spaces, these end a word in a script.
const SHELL_MARKS: &str = ";&|";
/// Past this depth of syntax inside syntax, the rest is in doubt.
const MAX_DEPTH: usize = 12;

/// A stretch that a record must not show.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Found {
    pub range: Range<usize>,
    pub certainty: Certainty,
}

/// How sure it is that a stretch is a credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Certainty {
    /// Nothing says that it is one, but it cannot be ruled out, as with the random id of a page.
    Identifier,
    /// Nothing says what it is.
    Doubtful,
    /// Its name or form says so.
    Certain,
}

impl Found {
    pub fn is_certain(&self) -> bool {
        self.certainty == Certain
    }

    /// The same stretch of a text that has `by` more bytes before it.
    pub fn shifted(self, by: usize) -> Self {
        let range = self.range.start + by..self.range.end + by;
        Self { range, ..self }
    }
}

/// The secrets in `text`, in order. `previous` is the argument before it, which may name it.
pub(super) fn find(position: Position<'_>, previous: Option<&str>, text: &str) -> Vec<Found> {
    let name = match position.reading() {
        Position::Env(name) | Position::Header(name) => Some(name),
        Position::Arg(_) if text.starts_with("--") => None,
        _ => previous.filter(|flag| flag.starts_with('-') && !flag.contains('=')),
    };
    if name.is_some_and(names::holds_a_password)
        && !(text.is_empty() || plain::is_switch(text) || is_variable(text))
    {
        return Finder::run(text, |finder| finder.mark(without_scheme(text), Certain));
    }
    let class = match position.reading() {
        Position::Command | Position::Cwd => Class::Code,
        Position::Url => Class::Plain,
        Position::Arg(_) => match previous.map_or(Class::Plain, announced_by) {
            Class::Plain if previous.is_none_or(|word| !word.starts_with('-')) => Class::Bare,
            class => class,
        },
        Position::Env(name) => names::of_variable(name),
        Position::Header(name) => return Finder::run(text, |finder| finder.field(name, text)),
        Position::Helper(name) if names::of_name(name) == Class::Secret => Class::Secret,
        Position::Helper(name) if name.contains(['.', '[']) => Class::Plain,
        Position::Helper(_) => Class::Script,
    };
    let is_data = matches!(
        position.reading(),
        Position::Env(_) | Position::Arg(_) | Position::Url
    );
    if !is_data || class == Class::Script {
        return find_as(class, text);
    } else if let Some(found) = in_connection_string(text) {
        return found;
    }
    let assigned = match position {
        Position::Arg(_) => assigned_password(previous, text),
        _ => None,
    };
    let password = assigned.or(syntax::password_of_lone_url(connection::without_flag(text)));
    Finder::run(text, |finder| {
        finder.value(class, text);
        if let Some(password) = password {
            finder.mark(password, Certain);
        }
    })
}

/// The secrets of a connection string in which one is quoted, or follows a driver's address.
fn in_connection_string(text: &str) -> Option<Vec<Found>> {
    let settings = connection::settings(text)?;
    let address = text.strip_suffix(connection::without_driver(text))?;
    let is_secret = |it: &connection::Setting<'_>| {
        names::of_name(it.name) == Class::Secret && (it.is_enclosed() || !address.is_empty())
    };
    if !settings.iter().any(is_secret) {
        return None;
    }
    let mut found = find_as(Class::Plain, address);
    for setting in settings {
        let (value, range) = (setting.value, range_in(text, setting.value));
        if !is_secret(&setting) {
            let inner = find(Position::Env(setting.name), None, value);
            found.extend(inner.into_iter().map(|one| one.shifted(range.start)));
        } else if !value.is_empty() && !is_variable(value) && !plain::is_switch(value) {
            found.push(Found {
                range,
                certainty: Certain,
            });
        }
    }
    Some(found)
}

/// All that follows the name in the argument `--password=…`, or in `-e PASSWORD=…`. No shell reads
/// such an argument, so a space or a `;` does not end it.
fn assigned_password<'t>(previous: Option<&str>, text: &'t str) -> Option<&'t str> {
    let (name, value) = text.split_once('=')?;
    let is_assignment = name.starts_with("--") || matches!(previous, Some("-e" | "--env"));
    let is_password = !name.contains(' ') && names::holds_a_password(name);
    let is_other = plain::is_switch(value) || is_variable(value) || value.contains(" --");
    (is_assignment && is_password && !is_other).then(|| unquote(value))
}

/// The secrets in `text`, whose name is of this `class`.
pub(super) fn find_as(class: Class, text: &str) -> Vec<Found> {
    Finder::run(text, |finder| finder.value(class, text))
}

/// `found` in order, with stretches that overlap made one.
pub(super) fn merged(mut found: Vec<Found>) -> Vec<Found> {
    found.sort_by_key(|one| one.range.start);
    found.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end;
        if overlaps {
            kept.range.end = kept.range.end.max(next.range.end);
            kept.certainty = kept.certainty.max(next.certainty);
        }
        overlaps
    });
    found
}

/// What `word` says about the word after it.
pub(super) fn announced_by(word: &str) -> Class {
    match word {
        "-p" | "-P" | "-k" | "-a" => Class::Unknown,
        "-u" | "--user" => Class::Login,
        "-c" | "-lc" | "-ic" | "-ec" | "-xc" | "-euc" | "/c" | "/C" | "-Command" | "--eval" => {
            Class::Script
        }
        _ if word.contains('=') => Class::Plain,
        _ if word.len() > 2 && word.starts_with("--") => names::of_name(word),
        _ if word.starts_with('-') && names::of_name(word) == Class::Secret => Class::Secret,
        "Bearer" | "Basic" | "Authorization" => Class::Secret,
        _ if word.starts_with("X-") && !word.contains(':') => names::of_name(word),
        _ => Class::Plain,
    }
}

fn names_a_secret(item: &str) -> bool {
    syntax::pair(item).is_some_and(|(name, _)| names::of_name(name) == Class::Secret)
}

/// Every `&str` that its methods take is a slice of `whole`.
struct Finder<'a> {
    whole: &'a str,
    found: Vec<Found>,
    depth: usize,
    /// Some of it was read as shell words.
    has_words: bool,
}

impl<'a> Finder<'a> {
    fn run(whole: &'a str, search: impl FnOnce(&mut Self)) -> Vec<Found> {
        let mut finder = Self {
            whole,
            found: Vec::new(),
            depth: 0,
            has_words: false,
        };
        search(&mut finder);
        for password in sweep::url_passwords(whole).chain(sweep::disputed_logins(whole)) {
            finder.mark(password, Certain);
        }
        let known = merged(finder.found.clone());
        for range in sweep::named_values(whole) {
            // In a script, what follows a separator is a command, which a review must see.
            let before = known.partition_point(|one| one.range.end <= range.start);
            let is_known = (known.get(before))
                .is_some_and(|one| one.is_certain() && one.range.start <= range.start);
            if !(is_known && finder.has_words) {
                finder.mark(cut(whole, range), Certain);
            }
        }
        merged(finder.found)
    }

    fn mark(&mut self, secret: &'a str, certainty: Certainty) {
        if !secret.is_empty() {
            let range = range_in(self.whole, secret);
            self.found.push(Found { range, certainty });
        }
    }

    fn value(&mut self, class: Class, text: &'a str) {
        let text = unquote(text.trim());
        if text.is_empty() || plain::is_switch(text) {
            return;
        }
        if self.depth == MAX_DEPTH {
            return self.mark(text, Doubtful);
        }
        self.depth += 1;
        self.by_syntax(class, text);
        self.depth -= 1;
    }

    fn by_syntax(&mut self, class: Class, text: &'a str) {
        let spaced = text.contains(char::is_whitespace);
        let credential = without_scheme(text);
        let after_scheme = text.split_once("://").map_or("", |(_, rest)| rest);
        let is_escaped_json = text.starts_with("{\\\"") || text.starts_with("[\\\"");
        if class == Class::Script {
            self.words(Class::Plain, text, SHELL_MARKS);
        } else if text.starts_with("-----BEGIN") {
            self.mark(text, Certain);
        } else if syntax::is_json(text) || is_escaped_json {
            self.json(class, text);
        } else if syntax::is_url(text) && syntax::first_url(after_scheme) == after_scheme {
            let mut rest = text;
            while let Some((first, others)) = syntax::split_urls(rest) {
                self.url(class, first);
                rest = others;
            }
            self.url(class, rest);
        } else if class != Class::Secret && (class == Class::Text || plain::is_sentence(text)) {
            self.tokens(Class::Text, text);
        } else if class == Class::Keyed {
            if text == STAND_IN || !plain::is_short_setting(text) {
                self.credential(credential);
            }
        } else if class == Class::Secret || credential != text && !credential.contains(' ') {
            self.credential(credential);
        } else if let Some((_, mark)) = syntax::settings(text) {
            self.pairs(class, text, mark);
        } else if !spaced && text.split(',').skip(1).any(names_a_secret) {
            self.pairs(class, text, ',');
        } else if let Some((name, value)) = syntax::header(text) {
            self.field(name, value);
        } else if spaced {
            let is_prose = !text.contains(['=', '/']) && !text.starts_with('-');
            if class == Class::Unknown && is_prose && !plain::is_setting(text) {
                return self.mark(text, Doubtful);
            }
            // In `host=db password=a;b`, only spaces divide.
            let is_setting = |word: &str| word.contains('=') || word.starts_with('-');
            let is_list = !self.has_words && text.split_whitespace().all(is_setting);
            self.words(class, text, if is_list { "" } else { SHELL_MARKS });
        } else if let Some((name, value)) = syntax::pair(text) {
            self.named(class, name, value);
        } else {
            self.word(class, text);
        }
    }

    /// A value whose name says that it is a credential. It is, unless it plainly only leads to one.
    fn credential(&mut self, text: &'a str) {
        let names_secret = |name: &&str| names::of_name(name) == Class::Secret;
        let is_flag =
            text.starts_with("--") && plain::is_setting(text) && !text.contains(char::is_numeric);
        match syntax::settings(text).filter(|(names, _)| names.iter().any(names_secret)) {
            Some((_, mark)) => self.pairs(Class::Unknown, text, mark),
            None if is_scheme(text) && !self.whole.ends_with(text) => {}
            None if plain::is_file(text) || is_variable(text) || is_flag => {}
            None => self.mark(text, Certain),
        }
    }

    /// The value of `name`, inside something of the `outer` class.
    fn named(&mut self, outer: Class, name: &'a str, value: &'a str) {
        let class = match (outer, names::of_name(name)) {
            (_, Class::Secret) => Class::Secret,
            (Class::Code, Class::Keyed) => Class::Keyed,
            (Class::Code, _) => Class::Code,
            _ if name != "ENV" && name.starts_with(char::is_uppercase) => names::of_variable(name),
            (_, class) => class,
        };
        self.value(class, value);
    }

    fn field(&mut self, name: &str, value: &'a str) {
        if !name.eq_ignore_ascii_case("cookie") || !value.contains('=') {
            return self.value(names::of_name(name), value);
        }
        self.pairs(Class::Unknown, value, ';');
    }

    fn pairs(&mut self, class: Class, text: &'a str, separator: char) {
        let mut follows_secret = false;
        for item in split_outside_quotes(text, |c| c == separator) {
            match item.split_once('=') {
                Some((name, value)) if !value.trim_matches('=').is_empty() => {
                    self.named(class, name.trim(), value);
                    follows_secret = names::of_name(name) == Class::Secret;
                }
                // The separator was a piece of the password before it.
                None if follows_secret && !item.starts_with(['.', '/', ' ']) => {
                    let end = range_in(self.whole, item).end;
                    if let Some(last) = self.found.last_mut() {
                        last.range.end = end;
                    }
                }
                Some((name, "")) if !plain::looks_random(name) => {}
                _ => self.word(class, item),
            }
        }
    }

    /// Shell words, or source code, which is near enough.
    fn words(&mut self, class: Class, text: &'a str, marks: &str) {
        self.has_words |= !marks.is_empty();
        let rest = if class == Class::Code {
            class
        } else {
            Class::Plain
        };
        let (mut announced, mut previous) = (rest, "");
        for word in split_outside_quotes(text, |c| c.is_whitespace() || marks.contains(c)) {
            // A substitution runs a command, which a review must see whatever it is assigned to.
            if word.contains("$(") || word.contains('`') {
                self.tokens(Class::Plain, word);
            } else if syntax::is_call(word) {
                if let Some(literal) = syntax::embedded_secret(word) {
                    self.value(Class::Secret, literal);
                }
                syntax::embedded_url(word).inspect(|url| self.url(rest, url));
                self.tokens(rest, word);
            } else if word.len() == text.len() && word.contains(char::is_whitespace) {
                self.unsplit(rest, word);
            } else {
                self.value(announced, word.trim_end_matches(','));
            }
            let assigns = word == "=" || word.ends_with(':');
            let name = if word == "=" { previous } else { word };
            announced = match announced_by(word) {
                _ if assigns && names::of_name(name) == Class::Secret => Class::Secret,
                _ if announced == Class::Secret && is_scheme(word) => Class::Secret,
                Class::Secret => Class::Secret,
                _ if class == Class::Code => class,
                other => other,
            };
            previous = word;
        }
    }

    /// A word whose spaces are all inside quotes.
    fn unsplit(&mut self, class: Class, word: &'a str) {
        match syntax::pair(word) {
            Some((name, value)) => self.named(class, name, value),
            None => (word.split(['"', '\''])).for_each(|part| self.value(class, part)),
        }
    }

    fn word(&mut self, class: Class, word: &'a str) {
        if plain::is_issued(word) {
            return self.mark(word, Certain);
        }
        if let Some(url) = syntax::embedded_url(word) {
            return self.url(class, url);
        }
        let after_user = word
            .split_once(':')
            .filter(|(_, rest)| class == Class::Login && rest.parse::<u32>().is_err());
        let password = after_user
            .map(|(_, password)| password)
            .or(syntax::login(word));
        if let Some(secret) = password.or(syntax::embedded_secret(word)) {
            return self.value(Class::Secret, secret);
        }
        let host = word
            .split_once(':')
            .filter(|(_, port)| port.parse::<u16>().is_ok());
        let is_host = plain::is_host(host.map_or(word, |(host, _)| host));
        if plain::is_path(word) || is_variable(word) || is_host {
            return;
        }
        let is_flag = word.starts_with("--") || word.starts_with('-') && word.len() <= 4;
        match class {
            Class::Unknown | Class::Secret if !is_flag && !plain::is_setting(word) => {
                self.mark(word, Doubtful);
            }
            Class::Bare if plain::is_word_and_number(word) => self.mark(word, Doubtful),
            // MySQL's clients take the password with no space before it.
            Class::Bare | Class::Plain
                if (word.strip_prefix("-p")).is_some_and(|rest| !plain::is_setting(rest)) =>
            {
                self.mark(cut(word, 2..word.len()), Doubtful);
            }
            _ if class != Class::Code && !is_flag && plain::looks_like_a_password(word) => {
                self.mark(word, Doubtful);
            }
            _ => self.tokens(class, word),
        }
    }

    /// Looks only for runs that no person would have typed.
    fn tokens(&mut self, class: Class, text: &'a str) {
        let text = text.split("@sha256:").next().unwrap_or(text);
        for token in text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_+/=.".contains(c)) {
            if plain::is_issued(token) {
                self.mark(token, Certain);
            } else if class != Class::Code && !plain::is_path(token) && plain::looks_random(token) {
                match class {
                    Class::Text
                        if token.len() < TOKEN_LENGTH || !token.contains(char::is_numeric) => {}
                    Class::Plain if self.whole == token => self.mark(token, Identifier),
                    _ => self.mark(token, Doubtful),
                }
            }
        }
    }

    fn url(&mut self, class: Class, url: &'a str) {
        let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
        // A repository's URL says which code runs, down to the commit.
        let class = if scheme.starts_with("git") {
            Class::Code
        } else {
            class
        };
        let before = self.found.len();
        let (user, rest) = syntax::split_user(rest);
        let (name, password) = user.split_once(':').unwrap_or((user, ""));
        // A Windows domain before the name is no part of it.
        let name = name.rsplit('\\').next().unwrap_or(name);
        let stands_alone = password.is_empty() && scheme.contains("http") && name.len() >= 8;
        if stands_alone || plain::is_issued(name) || plain::looks_random(name) {
            self.mark(name, Certain);
        }
        if !is_variable(password) {
            self.mark(password, Certain);
        }
        let (address, query) = rest.split_once(['?', '#', ';']).unwrap_or((rest, ""));
        let (_, path) = address.split_once('/').unwrap_or_default();
        let is_local = matches!(scheme, "file" | "unix" | "sqlite");
        for segment in (if is_local { "" } else { path }).split('/') {
            // A registry may take its token in the path. A commit or a file there names the code.
            let is_commit = segment.len() >= 40 && segment.bytes().all(|b| b.is_ascii_hexdigit());
            let names_code = class == Class::Code
                && (is_commit || segment.len() < TOKEN_LENGTH || segment.contains(['.', '@']));
            if plain::is_issued(segment) || !names_code && plain::looks_random(segment) {
                self.mark(segment, Certain);
            }
        }
        let inner = if class == Class::Code {
            class
        } else {
            Class::Unknown
        };
        for part in query.split(['#', ';']) {
            self.pairs(inner, part, '&');
        }
        if class == Class::Secret && self.found.len() == before {
            self.mark(
                if scheme.starts_with("http") && address.contains(['.', '/']) {
                    path
                } else {
                    url
                },
                Doubtful,
            );
        }
    }

    /// Each string and number of a JSON text, under the key before it.
    fn json(&mut self, outer: Class, text: &'a str) {
        let mut class = outer;
        let (mut rest, mut named) = (text, false);
        let is_escaped = text.get(1..2) == Some("\\");
        while let Some(start) = rest.find(|c: char| c == '"' || c.is_ascii_alphanumeric()) {
            let (token, after) = syntax::json_token(rest.split_at(start).1, is_escaped);
            rest = after;
            if after.trim_start().starts_with(':') {
                class = match names::of_name(token) {
                    // As in `{"name": "DB_PASSWORD", "value": "…"}`.
                    _ if named && token.eq_ignore_ascii_case("value") => Class::Secret,
                    Class::Unknown if outer == Class::Secret => outer,
                    Class::Keyed if outer == Class::Secret => outer,
                    class => class,
                };
            } else {
                named = names::of_name(token) == Class::Secret;
                self.value(class, token);
            }
        }
    }
}
