//! Just enough of each syntax that people put secrets into, to find a value and its name.

use super::{
    names::{self, Class},
    plain,
};

/// The string's content or the bare word that `text` begins with, and what follows it. In
/// JSON that is itself inside a JSON string, each quote `is_escaped`.
pub(super) fn json_token(text: &str, is_escaped: bool) -> (&str, &str) {
    let Some(body) = text.strip_prefix('"') else {
        return text.split_at(text.find([',', '}', ']', ':', '"']).unwrap_or(text.len()));
    };
    if is_escaped {
        return body.split_once("\\\"").unwrap_or((body, ""));
    }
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
pub(super) fn split_user(rest: &str) -> (&str, &str) {
    let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    let is_port = |port: &str| port.bytes().all(|b| b.is_ascii_digit());
    let cut_short = (authority.rsplit_once(':')).is_some_and(|(_, port)| !is_port(port));
    let at = (authority.rfind('@')).or_else(|| rest.rfind('@').filter(|_| cut_short));
    rest.split_at(at.unwrap_or(0))
}

pub(super) fn is_url(text: &str) -> bool {
    let is_scheme = |b: u8| b.is_ascii_alphanumeric() || b"+-.:".contains(&b);
    (text.split_once("://")).is_some_and(|(scheme, _)| scheme.bytes().all(is_scheme))
}

pub(super) fn embedded_url(word: &str) -> Option<&str> {
    let url = word.split_at(word.find("://")?).1;
    url.split(['"', '\'', ')']).next()
}

/// `${NAME}`, or `$TOKEN` or `%TOKEN%`, which something later will expand. A password may begin
/// with `$` too, so without braces the name must be a credential's.
pub(super) fn is_variable(text: &str) -> bool {
    let braced = text
        .strip_prefix("${")
        .and_then(|rest| rest.strip_suffix('}'));
    let bare = (text.strip_prefix('$')).or_else(|| text.strip_prefix('%')?.strip_suffix('%'));
    let name = braced.or(bare.filter(|name| names::of_name(name) == Class::Secret));
    name.is_some_and(|name| name.bytes().all(|b| b.is_ascii_uppercase() || b == b'_'))
}

pub(super) fn is_json(text: &str) -> bool {
    text.starts_with(['{', '[']) && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

/// The password in `user:password@host`.
pub(super) fn login(word: &str) -> Option<&str> {
    let is_package = word.contains("@sha256:") || word.contains(":@") || word.starts_with("npm:");
    let (user, _) = word.rsplit_once('@').filter(|_| !is_package)?;
    user.split_once(':').map(|(_, password)| password)
}

/// The quoted value in the likes of `run(token="...")`.
pub(super) fn embedded_secret(word: &str) -> Option<&str> {
    word.match_indices(['=', ':']).find_map(|(at, _)| {
        let (before, rest) = word.split_at(at);
        let name = before
            .trim_end_matches(['"', '\''])
            .rsplit(|c: char| !c.is_alphanumeric() && c != '_' && c != '-')
            .next()?;
        let rest = rest.get(1..)?;
        let quote = rest.chars().next().filter(|c| matches!(c, '"' | '\''))?;
        (names::of_name(name) == Class::Secret).then(|| rest.get(1..)?.split(quote).next())?
    })
}

/// Whether `word` has a parenthesis outside quotes, and so is code, whatever it is assigned to.
pub(super) fn is_call(word: &str) -> bool {
    split_outside_quotes(word, |c| c == '(').next() != Some(word)
}

fn is_name(text: &str) -> bool {
    let is_part = |b: u8| b.is_ascii_alphanumeric() || b"-_.".contains(&b);
    !text.is_empty() && text.len() <= 64 && text.bytes().all(is_part)
}

/// `NAME=value` or `--flag=value`, but not a token that ends in padding.
pub(super) fn pair(text: &str) -> Option<(&str, &str)> {
    let (name, value) = text.split_once('=')?;
    let is_token = plain::is_issued(name) || value.starts_with('=') || value.is_empty();
    let is_random = name.split(['-', '_', '.']).any(plain::looks_random);
    (is_name(name) && !is_token && !is_random).then_some((name, value))
}

/// `Name: value`, or `Name:value` if the name announces a secret.
pub(super) fn header(text: &str) -> Option<(&str, &str)> {
    let (name, value) = text.split_once(':')?;
    let is_capital = name.starts_with(char::is_uppercase) || name.starts_with("x-");
    let is_header = value.starts_with(' ') && is_capital || names::of_name(name) == Class::Secret;
    (is_name(name) && is_header).then_some((name, value))
}

/// The names in a list of settings such as `Server=db;User Id=me`, and the mark between them.
pub(super) fn settings(text: &str) -> Option<(Vec<&str>, char)> {
    let is_word = |word: &str| word.starts_with(char::is_alphabetic) && is_name(word);
    [';', ','].into_iter().find_map(|mark| {
        let items = text
            .split(mark)
            .map_while(|item| item.trim().split_once('='));
        let mut items = items
            .take_while(|(name, _)| name.split(' ').all(is_word))
            .peekable();
        items.peek().filter(|(_, value)| {
            !value.contains(" -") && !value.trim_end_matches('=').contains('=')
        })?;
        let names: Vec<&str> = items.map(|(name, _)| name).collect();
        (names.len() > 1).then_some((names, mark))
    })
}

pub(super) fn unquote(text: &str) -> &str {
    let inside = |quote: char| {
        let body = text.strip_prefix(quote)?.strip_suffix(quote)?;
        (!body.contains(quote)).then_some(body)
    };
    inside('"').or_else(|| inside('\'')).unwrap_or(text)
}

pub(super) fn split_outside_quotes(
    text: &str,
    splits: impl Fn(char) -> bool,
) -> impl Iterator<Item = &str> {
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
