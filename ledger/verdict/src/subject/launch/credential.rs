//! Credential-shaped: what an open part may stand for.
//!
//! Unlike the guesses in `secrets`, this is part of the format, and never changes in a profile.

use super::Position;

/// Whether `value`, standing between `before` and `after` in `position`, can only be a credential: it
/// holds no delimiter that could change a host, a flag or a shell command there.
pub(super) fn is_shaped(position: Position<'_>, before: &str, value: &str, after: &str) -> bool {
    if value.contains("://") {
        return false;
    }
    if matches!(position.reading(), Position::Env(_) | Position::Header(_))
        && before.is_empty()
        && after.is_empty()
    {
        return is_pem(value) || !without_scheme(value).contains(|c: char| c <= ' ' || c == '\x7f');
    }
    let word = before.rsplit(char::is_whitespace).next().unwrap_or("");
    let starts_word = word.chars().all(|c| matches!(c, '"' | '\''));
    if starts_word && value.starts_with('-') && !matches!(position, Position::Header(_)) {
        return false;
    }
    let in_url = word.rsplit_once("://").map(|(_, rest)| rest);
    if position == Position::Url && in_url.is_none() {
        return false;
    }
    if in_url.is_some_and(|rest| !rest.contains(['/', '?', '#'])) && !user_continues(after) {
        return false;
    }
    let before_query = in_url.is_some_and(|rest| !rest.contains('?'));
    if before_query && (value.contains('/') || is_dots(value)) {
        return false;
    }
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    value.split('%').skip(1).all(is_escape)
        && (value.bytes()).all(|b| b.is_ascii_alphanumeric() || b"-._~+=:/%".contains(&b))
}

fn is_dots(segment: &str) -> bool {
    matches!(
        &*segment.to_ascii_lowercase().replace("%2e", "."),
        "." | ".."
    )
}

/// Whether what follows a spot in a URL's authority shows that spot to be before the host.
fn user_continues(after: &str) -> bool {
    let mut authority = after.split(|c: char| c.is_whitespace() || "/?#".contains(c));
    authority.next().is_some_and(|rest| rest.contains('@'))
}

/// `value` without the HTTP authentication scheme that it begins with.
pub(super) fn without_scheme(value: &str) -> &str {
    match value.split_once(' ') {
        Some((word, rest)) if is_scheme(word) => rest,
        _ => value,
    }
}

pub(super) fn is_scheme(word: &str) -> bool {
    let schemes = ["Bearer", "Basic", "Token", "ApiKey"];
    schemes.iter().any(|known| word.eq_ignore_ascii_case(known))
}

fn is_pem(value: &str) -> bool {
    let is_armour = |line: &str| {
        let label = (line.strip_prefix("-----")).and_then(|line| line.strip_suffix("-----"));
        label.is_some_and(|label| label.bytes().all(|b| b.is_ascii_uppercase() || b == b' '))
    };
    let is_base64 =
        |line: &str| (line.bytes()).all(|b| b.is_ascii_alphanumeric() || b"+/=".contains(&b));
    value.starts_with("-----BEGIN ") && value.lines().all(|line| is_armour(line) || is_base64(line))
}
