//! Guessing which stretches of a value are secret.
//!
//! A value is taken apart as far as its syntax goes (JSON, URLs, pairs, shell words), so that the
//! hosts, users and switches around a secret stay visible. Matching never depends on a guess.

use std::ops::Range;

use super::{
    Slot,
    credential::{is_scheme, without_scheme},
    names::{self, Class},
    plain,
};

/// Past this depth of syntax inside syntax, the rest is in doubt.
const MAX_DEPTH: usize = 12;

/// A stretch that a record must not show.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Found {
    pub range: Range<usize>,
    /// Its name or form says that it is a credential; otherwise it is only in doubt.
    pub certain: bool,
}

/// The secrets in `text`, in order. `previous` is the argument before it, which may name it.
pub(super) fn find(slot: Slot<'_>, previous: Option<&str>, text: &str) -> Vec<Found> {
    let class = match slot.reading() {
        Slot::Command | Slot::Cwd => Class::Code,
        Slot::Url => Class::Plain,
        Slot::Arg(_) => previous.map_or(Class::Plain, announced_by),
        Slot::Env(name) => names::of_variable(name),
        Slot::Header(name) => return Finder::run(text, |finder| finder.field(name, text)),
        Slot::Helper(name) if names::of_name(name) == Class::Secret => Class::Secret,
        Slot::Helper(_) => Class::Plain,
    };
    find_as(class, text)
}

/// The secrets in `text`, whose name is of this `class`.
pub(super) fn find_as(class: Class, text: &str) -> Vec<Found> {
    Finder::run(text, |finder| finder.value(class, text))
}

/// What `word` says about the word after it.
fn announced_by(word: &str) -> Class {
    match word {
        "-p" | "-P" | "-k" | "-a" | "-u" => Class::Unknown,
        _ if word.contains('=') => Class::Plain,
        _ if word.len() > 2 && word.starts_with("--") => names::of_name(word),
        _ if word.starts_with('-') && names::of_name(word) == Class::Secret => Class::Secret,
        "Bearer" | "Basic" => Class::Secret,
        _ => Class::Plain,
    }
}

/// Every `&str` that its methods take is a slice of `whole`.
struct Finder<'a> {
    whole: &'a str,
    found: Vec<Found>,
    depth: usize,
}

impl<'a> Finder<'a> {
    fn run(whole: &'a str, search: impl FnOnce(&mut Self)) -> Vec<Found> {
        let mut finder = Self {
            whole,
            found: Vec::new(),
            depth: 0,
        };
        search(&mut finder);
        finder.found
    }

    fn mark(&mut self, secret: &'a str, certain: bool) {
        if !secret.is_empty() {
            let start = secret.as_ptr().addr() - self.whole.as_ptr().addr();
            let range = start..start + secret.len();
            self.found.push(Found { range, certain });
        }
    }

    fn value(&mut self, class: Class, text: &'a str) {
        let text = unquote(text.trim());
        if text.is_empty() || plain::is_switch(text) {
            return;
        }
        if self.depth == MAX_DEPTH {
            return self.mark(text, false);
        }
        self.depth += 1;
        self.by_syntax(class, text);
        self.depth -= 1;
    }

    fn by_syntax(&mut self, class: Class, text: &'a str) {
        let spaced = text.contains(char::is_whitespace);
        if text.starts_with("-----BEGIN") {
            self.mark(text, true);
        } else if text.starts_with(['{', '[']) && text.ends_with(['}', ']']) && text.contains('"') {
            self.json(class, text);
        } else if is_url(text) && !spaced {
            self.url(class, text);
        } else if without_scheme(text) != text && !without_scheme(text).contains(' ') {
            self.mark(without_scheme(text), true);
        } else if class == Class::Secret && !is_connection_string(text) {
            let is_file = plain::is_path(text) && !text.split('/').any(plain::looks_random);
            if !(is_file || is_variable(text) || text.starts_with("--") && plain::is_setting(text))
            {
                self.mark(without_scheme(text), true);
            }
        } else if is_connection_string(text) {
            self.pairs(class, text, ';');
        } else if let Some((name, value)) = header(text) {
            self.field(name, value);
        } else if spaced {
            let before = self.found.len();
            self.words(class, text);
            let is_prose = !text.contains(['=', '/']) && !text.starts_with('-');
            if class == Class::Unknown && is_prose && !plain::is_setting(text) {
                self.found.truncate(before);
                self.mark(text, false);
            }
        } else if let Some((name, value)) = pair(text) {
            self.named(class, name, value);
        } else {
            self.word(class, text);
        }
    }

    /// The value of `name`, inside something of the `outer` class.
    fn named(&mut self, outer: Class, name: &'a str, value: &'a str) {
        let class = match (outer, names::of_name(name)) {
            (_, Class::Secret) => Class::Secret,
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
        for item in split_outside_quotes(text, |c| c == separator) {
            match item.split_once('=') {
                Some((name, value)) if !value.trim_matches('=').is_empty() => {
                    self.named(class, name.trim(), value);
                }
                Some((name, "")) if !plain::looks_random(name) => {}
                _ => self.word(class, item),
            }
        }
    }

    /// Shell words, or source code, which is near enough.
    fn words(&mut self, class: Class, text: &'a str) {
        let rest = if class == Class::Code {
            class
        } else {
            Class::Plain
        };
        let (mut announced, mut previous) = (rest, "");
        for word in split_outside_quotes(text, char::is_whitespace) {
            // A substitution runs a command, which a review must see whatever it is assigned to.
            if word.contains("$(") || word.contains('`') {
                self.tokens(Class::Plain, word);
            } else if word.len() == text.len() {
                self.unsplit(rest, word);
            } else {
                self.value(announced, word.trim_end_matches([';', ',']));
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
        match pair(word) {
            Some((name, value)) => self.named(class, name, value),
            None => (word.split(['"', '\''])).for_each(|part| self.value(class, part)),
        }
    }

    fn word(&mut self, class: Class, word: &'a str) {
        if plain::is_issued(word) {
            return self.mark(word, true);
        }
        if let Some(url) = embedded_url(word) {
            return self.url(class, url);
        }
        let login = word
            .rsplit_once('@')
            .and_then(|(user, _)| user.split_once(':'));
        if let Some((_, password)) = login.filter(|_| {
            !word.contains("@sha256:") && !word.contains(":@") && !word.starts_with("npm:")
        }) {
            return self.mark(password, true);
        }
        if plain::is_path(word) || is_variable(word) {
            return;
        }
        let is_flag = word.starts_with("--") || word.starts_with('-') && word.len() <= 4;
        match class {
            Class::Unknown | Class::Secret if !is_flag && !plain::is_setting(word) => {
                self.mark(word, false);
            }
            _ => self.tokens(class, word),
        }
    }

    /// Looks only for runs that no person would have typed.
    fn tokens(&mut self, class: Class, text: &'a str) {
        let text = text.split("@sha256:").next().unwrap_or(text);
        for token in text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_+/=.".contains(c)) {
            if plain::is_issued(token) {
                self.mark(token, true);
            } else if class != Class::Code && !plain::is_path(token) && plain::looks_random(token) {
                self.mark(token, false);
            }
        }
    }

    fn url(&mut self, class: Class, url: &'a str) {
        let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
        let (user, rest) = split_user(rest);
        match user.split_once(':') {
            Some((name, password)) => {
                self.user(name);
                if !is_variable(password) {
                    self.mark(password, true);
                }
            }
            None => self.user(user),
        }
        let (address, query) = rest.split_once(['?', '#', ';']).unwrap_or((rest, ""));
        if !url.starts_with("file:") && !url.starts_with("unix:") && !url.starts_with("sqlite:") {
            for segment in address.split('/').skip(1) {
                let is_random = class != Class::Code && plain::looks_random(segment);
                if is_random || plain::is_issued(segment) {
                    self.mark(segment, true);
                }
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
    }

    fn user(&mut self, name: &'a str) {
        if plain::is_issued(name) || plain::looks_random(name) {
            self.mark(name, true);
        }
    }

    /// Each string and number of a JSON text, under the key before it.
    fn json(&mut self, outer: Class, text: &'a str) {
        let mut class = outer;
        let mut rest = text;
        while let Some(start) = rest.find(|c: char| c == '"' || c.is_ascii_alphanumeric()) {
            let (token, after) = json_token(rest.split_at(start).1);
            rest = after;
            if after.trim_start().starts_with(':') {
                class = match names::of_name(token) {
                    Class::Unknown if outer == Class::Secret => outer,
                    class => class,
                };
            } else {
                self.value(class, token);
            }
        }
    }
}

/// The string's content or the bare word that `text` begins with, and what follows it.
fn json_token(text: &str) -> (&str, &str) {
    let Some(body) = text.strip_prefix('"') else {
        return text.split_at(text.find([',', '}', ']', ':', '"']).unwrap_or(text.len()));
    };
    let mut escaped = false;
    let is_end = |c: char| {
        let ends = c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        ends
    };
    body.split_once(is_end).unwrap_or((body, ""))
}

/// The user and password of a URL that has lost its scheme, and the rest. People leave `/`, `#`
/// and `@` unescaped in passwords, so a colon that no port follows begins one.
fn split_user(rest: &str) -> (&str, &str) {
    let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    let is_port = |port: &str| port.bytes().all(|b| b.is_ascii_digit());
    let cut_short = (authority.rsplit_once(':')).is_some_and(|(_, port)| !is_port(port));
    let at = (authority.rfind('@')).or_else(|| rest.rfind('@').filter(|_| cut_short));
    rest.split_at(at.unwrap_or(0))
}

fn is_url(text: &str) -> bool {
    let is_scheme = |b: u8| b.is_ascii_alphanumeric() || b"+-.:".contains(&b);
    (text.split_once("://")).is_some_and(|(scheme, _)| scheme.bytes().all(is_scheme))
}

fn embedded_url(word: &str) -> Option<&str> {
    let url = word.split_at(word.find("://")?).1;
    url.split(['"', '\'', ')']).next()
}

/// `$NAME`, `${NAME}` or `%NAME%`, which something later will expand.
fn is_variable(text: &str) -> bool {
    let name = (text
        .strip_prefix("${")
        .and_then(|rest| rest.strip_suffix('}')))
    .or_else(|| text.strip_prefix('%')?.strip_suffix('%'))
    .or_else(|| text.strip_prefix('$'));
    name.is_some_and(|name| name.bytes().all(|b| b.is_ascii_uppercase() || b == b'_'))
}

fn is_name(text: &str) -> bool {
    let is_part = |b: u8| b.is_ascii_alphanumeric() || b"-_.".contains(&b);
    !text.is_empty() && text.len() <= 64 && text.bytes().all(is_part)
}

/// `NAME=value` or `--flag=value`, but not a token that ends in padding.
fn pair(text: &str) -> Option<(&str, &str)> {
    let (name, value) = text.split_once('=')?;
    let is_token = plain::is_issued(name) || value.starts_with('=') || value.is_empty();
    let is_random = name.split(['-', '_', '.']).any(plain::looks_random);
    (is_name(name) && !is_token && !is_random).then_some((name, value))
}

/// `Name: value`, or `Name:value` if the name announces a secret.
fn header(text: &str) -> Option<(&str, &str)> {
    let (name, value) = text.split_once(':')?;
    let is_capital = name.starts_with(char::is_uppercase) || name.starts_with("x-");
    let is_header = value.starts_with(' ') && is_capital || names::of_name(name) == Class::Secret;
    (is_name(name) && is_header).then_some((name, value))
}

/// `Server=db;User Id=me;Password=...`
fn is_connection_string(text: &str) -> bool {
    let is_setting = |item: &str| {
        let name = item.trim().split_once('=').map(|(name, _)| name);
        name.is_some_and(|name| {
            name.split(' ')
                .all(|word| word.starts_with(char::is_alphabetic) && is_name(word))
        })
    };
    let mut items = text.split(';');
    let first = items.next().unwrap_or_default();
    first.matches('=').count() == 1 && is_setting(first) && items.next().is_some_and(is_setting)
}

fn unquote(text: &str) -> &str {
    let inside = |quote: char| {
        let body = text.strip_prefix(quote)?.strip_suffix(quote)?;
        (!body.contains(quote)).then_some(body)
    };
    inside('"').or_else(|| inside('\'')).unwrap_or(text)
}

fn split_outside_quotes(text: &str, splits: impl Fn(char) -> bool) -> impl Iterator<Item = &str> {
    let mut quote = None;
    text.split(move |c: char| {
        match quote {
            None if matches!(c, '"' | '\'') => quote = Some(c),
            Some(open) if c == open => quote = None,
            _ => {}
        }
        quote.is_none() && splits(c)
    })
    .filter(|item| !item.is_empty())
}
