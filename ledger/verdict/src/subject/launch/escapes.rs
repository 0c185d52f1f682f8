//! Undoing one layer of the escapes in which a server may repeat a secret: those of URLs, of JSON
//! and other languages' strings, and of HTML. Libraries differ in which characters they escape, so
//! a secret is looked for in the decoded text, and not in each spelling.

use std::ops::Range;

const ENTITIES: [(&str, char); 5] = [
    ("amp;", '&'),
    ("lt;", '<'),
    ("gt;", '>'),
    ("quot;", '"'),
    ("apos;", '\''),
];

/// `text` with one layer undone, if that changes it. A plus becomes a space, as in a form.
pub(super) fn decoded(text: &[u8]) -> Option<Vec<u8>> {
    memchr::memchr3(b'%', b'\\', b'&', text).or_else(|| memchr::memchr(b'+', text))?;
    let mut plain = Vec::with_capacity(text.len());
    decode(text, |bytes, _| plain.extend_from_slice(bytes));
    (plain != text).then_some(plain)
}

/// For each byte of the decoded `text`, where in `text` it came from.
pub(super) fn origins(text: &[u8]) -> Vec<Range<usize>> {
    let mut origins = Vec::with_capacity(text.len());
    decode(text, |bytes, from| {
        origins.extend(bytes.iter().map(|_| from.clone()));
    });
    origins
}

fn decode(text: &[u8], mut emit: impl FnMut(&[u8], Range<usize>)) {
    let mut at = 0;
    while let Some(rest @ [first, ..]) = text.get(at..) {
        let mut buffer = [0; 4];
        let (bytes, length): (&[u8], _) = if let Some((byte, length)) = escaped_byte(rest) {
            (&[byte], length)
        } else if let Some((c, length)) = escaped_char(rest) {
            (c.encode_utf8(&mut buffer).as_bytes(), length)
        } else {
            (&[*first], 1)
        };
        emit(if bytes == b"+" { b" " } else { bytes }, at..at + length);
        at += length;
    }
}

fn escaped_byte(text: &[u8]) -> Option<(u8, usize)> {
    let (digits, length) = match text {
        [b'%', ..] => (text.get(1..3)?, 3),
        [b'\\', b'x', ..] => (text.get(2..4)?, 4),
        [b'\\', b'n', ..] => return Some((b'\n', 2)),
        [b'\\', b'r', ..] => return Some((b'\r', 2)),
        [b'\\', b't', ..] => return Some((b'\t', 2)),
        [b'\\', mark, ..] if mark.is_ascii_punctuation() || *mark == b' ' => {
            return Some((*mark, 2));
        }
        _ => return None,
    };
    Some((number(digits, 16)?.try_into().ok()?, length))
}

fn escaped_char(text: &[u8]) -> Option<(char, usize)> {
    match text {
        [b'\\', b'u', ..] => {
            let unit = |at: usize| {
                let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
                u16::try_from(number(digits, 16)?).ok()
            };
            let c = char::decode_utf16([0, 6].into_iter().map_while(unit))
                .next()?
                .ok()?;
            Some((c, 6 * c.len_utf16()))
        }
        [b'&', b'#', rest @ ..] => {
            let end = rest.iter().take(9).position(|&b| b == b';')?;
            let code = match rest.get(..end)? {
                [b'x' | b'X', digits @ ..] => number(digits, 16),
                digits => number(digits, 10),
            };
            Some((char::from_u32(code?)?, end + 3))
        }
        [b'&', rest @ ..] => {
            let mut entities = ENTITIES.iter();
            let (name, c) = entities.find(|(name, _)| rest.starts_with(name.as_bytes()))?;
            Some((*c, name.len() + 1))
        }
        _ => None,
    }
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    u32::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}
