//! What else to seal in a record that nobody sees before it is sent.
//!
//! Only its user can tell `GATE=swordfish` from a setting. So here the question is turned round: a
//! word stays text only if its name or its form shows what it is. The reviewer is told of each seal.

use std::ops::Range;

use super::{
    LiveLaunch, Position,
    names::{self, Class, listed},
    plain,
    record::is_code,
    secrets::{STAND_IN, announced_by},
    syntax::is_variable,
    value::{cut, range_in},
};

/// How the note on such a seal begins.
pub const SEALED_UNASKED: &str = "a guard sealed a word unasked in ";

const SEPARATORS: &str = "\"'`,;&?#|{}[]()";
/// The commands, transports and levels that many servers take.
const STOCK_WORDS: &str = "mcp stdio http https streamable serve server start debug info warn warning \
    error trace silent auto default local remote production development staging test read write \
    only readonly json text chrome chromium firefox webkit disable allow prefer require verify full";
/// The endings of files and of domains.
const ENDINGS: &str = "json jsonl yaml yml toml ini conf cfg env txt log md csv xml db sqlite pem \
    js mjs cjs ts py sh jar com org net io dev app ai co local internal";

impl LiveLaunch {
    /// The stretches of `text` that could be passwords, for all that their names and forms say.
    pub(super) fn unexplained(&self, position: Position<'_>, text: &str) -> Vec<Range<usize>> {
        let flag = self.announcer(position).filter(|it| it.starts_with('-'));
        let outer = match (position.reading(), flag.as_deref()) {
            (Position::Env(name), _) => names::of_variable(name),
            (Position::Header(name), _) => class_of(name),
            (Position::Arg(_), Some(flag)) if announced_by(flag) == Class::Script => Class::Script,
            (Position::Arg(_), _) if !self.is_for_the_server(position) => Class::Code,
            (Position::Arg(_), Some(flag)) if !flag.contains('=') => class_of(flag),
            (Position::Arg(_), _) => Class::Bare,
            (Position::Helper(_), _) => Class::Script,
            _ => Class::Plain,
        };
        if is_code(position) || outer == Class::Text || plain::is_sentence(text) {
            return Vec::new();
        }
        let words = unexplained_words(outer, text, |word| self.names_code(word));
        words.iter().map(|word| range_in(text, word)).collect()
    }
}

/// A header of somebody's own invention explains nothing: `X-Team` may carry an API key.
fn class_of(name: &str) -> Class {
    match name.get(..2) {
        Some("X-" | "x-") => Class::Unknown,
        _ => names::of_variable(name),
    }
}

/// Reads `text`, whose own name is of the class `outer`, as names and the values that follow them.
fn unexplained_words(outer: Class, text: &str, names_code: impl Fn(&str) -> bool) -> Vec<&str> {
    let (mut found, mut class) = (Vec::new(), outer);
    let words = text.split(|c: char| c.is_whitespace() || SEPARATORS.contains(c));
    for word in words.filter(|word| !matches!(word.trim_matches('\\'), "" | ":" | "=")) {
        if names_code(word) {
            class = outer;
            continue;
        }
        let after = cut(text, range_in(text, word).end..text.len());
        let mut value = word.trim_start_matches(':');
        while let Some((name, rest)) = value.split_once(['=', ':'])
            && !rest.starts_with("//")
            && !plain::is_path(value)
        {
            // Among a runner's own words, all but variables choose the code.
            if outer != Class::Code || name.starts_with(char::is_uppercase) {
                class = class_of(name);
            }
            value = rest;
        }
        let is_key = after.trim_start_matches(['"', '\'', ' ']).starts_with(':');
        let is_asked = matches!(class, Class::Unknown | Class::Bare | Class::Keyed);
        if value.is_empty() {
            continue;
        } else if is_key || value.starts_with("--") && outer != Class::Code {
            class = class_of(value);
            continue;
        } else if let Some((_, address)) = value.split_once("://") {
            if is_asked {
                found.extend(address.split('/').skip(1));
            }
        } else if is_asked {
            // MySQL's clients take the password with no space before it.
            found.push(value.strip_prefix("-p").unwrap_or(value));
        }
        if after
            .trim_start_matches(['"', '\''])
            .starts_with([' ', ';'])
        {
            class = outer;
        }
    }
    found.retain(|word| !explains_itself(word));
    found
}

fn explains_itself(word: &str) -> bool {
    let is_stock = |part: &str| listed(STOCK_WORDS, &part.to_ascii_lowercase());
    let is_version = |c: char| c.is_ascii_digit() || c == '.';
    word.len() < 4
        || word == STAND_IN
        || word.starts_with(['-', '$'])
        || word.split(['-', '_']).all(is_stock)
        || (word.rsplit_once('.')).is_some_and(|(_, end)| listed(ENDINGS, end))
        || word.contains('.') && word.chars().all(is_version)
        || is_variable(word)
        || plain::is_switch(word)
        || plain::is_path(word)
        || plain::is_host(word)
}
