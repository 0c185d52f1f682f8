//! Checks that need only the keys and brackets of JSON text, and leave its values unread.

use std::borrow::Cow;

use consent_proof::json::MAX_DEPTH;

use super::malformed::Malformed;

/// The longest request id, method name or other short text that the peer chooses.
pub const MAX_NAME_BYTES: usize = 256;

/// How deep an item lies in a message: the envelope, the result and the list.
const WRAPPING_DEPTH: usize = 3;

/// The most pieces that an object or an array is taken apart into.
const MAX_PIECES: usize = 100_000;

enum Token<'a> {
    Open,
    Close,
    /// A key with its quotes, and everything after its colon.
    Key(&'a str, &'a str),
}

/// The brackets and keys of `text`, which need not be valid or whole.
fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    let bytes = text.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at;
            at += 1;
            match bytes.get(start)? {
                b'{' | b'[' => return Some(Token::Open),
                b'}' | b']' => return Some(Token::Close),
                b'"' => {}
                _ => continue,
            }
            at = end_of_string(bytes, at)?;
            if let Some(rest) = text.get(at..)?.trim_ascii_start().strip_prefix(':') {
                return Some(Token::Key(text.get(start..at)?, rest));
            }
        }
    })
}

/// The position after the quote that ends the string which `at` is in.
pub(super) fn end_of_string(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)? + 1;
        if bytes.get(at - 1) == Some(&b'"') {
            return Some(at);
        }
        at += 1;
    }
}

/// Gives `take` the text of each element of a valid array, or each key and value of a valid object.
/// serde_json's `RawValue` would do this, but it refuses some keys.
pub(super) fn pieces<'a>(
    text: &'a str,
    opening: char,
    mut take: impl FnMut(&'a str) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    let inner = text.trim_ascii_start().strip_prefix(opening);
    let inner = inner.ok_or(Malformed::Shape("a part of it has the wrong type"))?;
    let (bytes, mut count) = (inner.as_bytes(), 0);
    let (mut start, mut at, mut depth) = (0, 0, 0_usize);
    loop {
        let byte = *bytes.get(at).ok_or(Malformed::Syntax)?;
        at += 1;
        match byte {
            b'"' => at = end_of_string(bytes, at).ok_or(Malformed::Syntax)?,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth > 0 => depth -= 1,
            b'}' | b']' | b',' | b':' if depth == 0 => {
                let piece = inner.get(start..at - 1).map(str::trim_ascii);
                piece
                    .filter(|piece| !piece.is_empty())
                    .map_or(Ok(()), &mut take)?;
                (start, count) = (at, count + 1);
                if count > MAX_PIECES {
                    return Err(Malformed::Shape("a part of it has too many members"));
                } else if matches!(byte, b'}' | b']') {
                    return Ok(());
                }
            }
            _ => {}
        }
    }
}

/// Refuses valid JSON that nests too deep, or has an object with one key twice.
pub(super) fn check_nesting_and_keys(text: &str) -> Result<(), Malformed> {
    let mut keys: Vec<Cow<str>> = Vec::with_capacity(16);
    let mut starts = Vec::with_capacity(8);
    for token in tokens(text) {
        match token {
            Token::Open if starts.len() == MAX_DEPTH + WRAPPING_DEPTH => {
                return Err(Malformed::TooDeep);
            }
            Token::Open => starts.push(keys.len()),
            Token::Key(key, _) => keys.push(string(key).ok_or(Malformed::Syntax)?),
            Token::Close => {
                let start = starts.pop().unwrap_or_default();
                let own = keys.get_mut(start..).unwrap_or_default();
                // Lengths tell most keys apart, with no look at their bytes.
                own.sort_unstable_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
                if !own.is_sorted_by(|a, b| a != b) {
                    return Err(Malformed::DuplicateKey);
                }
                keys.truncate(start);
            }
        }
    }
    Ok(())
}

/// What can be told of a message that is refused, so that its request fails rather than hangs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remains {
    /// A request with this id.
    Request(String),
    /// A reply to this id.
    Reply(String),
    /// A notification, or no message at all.
    Other,
}

/// Makes out a refused message from its bytes, or from the two ends of an oversized one.
pub fn remains(bytes: &[u8]) -> Remains {
    let text = String::from_utf8_lossy(bytes);
    let (mut depth, mut id, mut asks, mut answers) = (0_usize, None, false, false);
    for token in tokens(&text) {
        match token {
            Token::Open => depth += 1,
            Token::Close => depth = depth.saturating_sub(1),
            Token::Key(r#""id""#, rest) if depth == 1 => id = id.or(leading_id(rest)),
            Token::Key(r#""method""#, _) if depth == 1 => asks = true,
            Token::Key(r#""result""# | r#""error""#, _) if depth == 1 => answers = true,
            Token::Key(..) => {}
        }
    }
    // A log line in JSON may have an `id` and an `error` too.
    match id.or_else(|| trailing_id(&text)) {
        Some(id) if text.contains("jsonrpc") && answers => Remains::Reply(id.into()),
        Some(id) if asks => Remains::Request(id.into()),
        _ => Remains::Other,
    }
}

fn leading_id(text: &str) -> Option<&str> {
    let id = text.split([',', '}']).next()?.trim_ascii();
    is_id(id.strip_suffix(".0").unwrap_or(id)).then_some(id)
}

/// Some SDKs write the id last, where damage before it hides it from [`tokens`].
fn trailing_id(text: &str) -> Option<&str> {
    let (_, rest) = text.rsplit_once(r#""id":"#)?;
    if rest.matches('}').count() != 1 {
        return None;
    }
    leading_id(rest)
}

/// The string that the JSON text `text` spells.
pub fn string(text: &str) -> Option<Cow<'_, str>> {
    let inside = text.strip_prefix('"')?.strip_suffix('"')?;
    if is_plain(inside) {
        Some(inside.into())
    } else {
        serde_json::from_str(text).ok().map(Cow::Owned)
    }
}

pub(super) fn is_id(id: &str) -> bool {
    let is_integer = match id.strip_prefix('-').unwrap_or(id).as_bytes() {
        [] | [b'0', _, ..] => false,
        digits => digits.iter().all(u8::is_ascii_digit),
    };
    id.len() <= MAX_NAME_BYTES && (is_integer || string(id).is_some())
}

/// Whether JSON spells `text` as it is, like nearly every key and name.
pub(super) fn is_plain(text: &str) -> bool {
    (text.bytes()).all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\')
}
