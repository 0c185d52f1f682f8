//! One level of a JSON object, with each value left as the text that it was.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::Malformed;

/// The most members of an object or array that is taken apart.
const MAX_MEMBERS: usize = 100_000;

/// An object's members, in order.
#[derive(Clone, Debug, Default)]
pub struct Object<'a>(Vec<(Cow<'a, str>, &'a str)>);

impl<'a> Object<'a> {
    /// Reads an object, and refuses a key that folds to one of `keys` without being it.
    pub fn parse(text: &'a str, keys: &[&'static str]) -> Result<Self, Malformed> {
        let object: Self = serde_json::from_str(text).map_err(malformed)?;
        for (key, _) in &object.0 {
            if let Some(known) = keys.iter().find(|known| folds_to(key, known)) {
                return Err(Malformed::FoldedKey(known));
            }
        }
        Ok(object)
    }

    /// The object under `key`, which is empty if that is absent or null.
    pub fn object(&self, key: &str, keys: &[&'static str]) -> Result<Self, Malformed> {
        let text = self.get(key).filter(|&text| text != "null");
        text.map_or(Ok(Self::default()), |text| Self::parse(text, keys))
    }

    /// The JSON text under `key`.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        let found = self.0.iter().find(|(name, _)| name == key);
        found.map(|&(_, value)| value)
    }

    /// The string under `key`.
    pub fn string(&self, key: &str) -> Option<Cow<'a, str>> {
        self.get(key).and_then(string)
    }

    /// Each key with its JSON text.
    pub fn members(&self) -> impl Iterator<Item = (&str, &'a str)> {
        self.0.iter().map(|(key, value)| (key.as_ref(), *value))
    }

    /// Puts the JSON text `value` under `key`.
    pub fn set(&mut self, key: &'a str, value: &'a str) {
        match self.0.iter_mut().find(|(name, _)| name == key) {
            Some(member) => member.1 = value,
            None => self.0.push((key.into(), value)),
        }
    }

    /// Keeps the members that `keep` accepts, given their key and JSON text.
    pub fn retain(&mut self, mut keep: impl FnMut(&str, &str) -> bool) {
        self.0.retain(|(key, value)| keep(key, value));
    }

    /// The object as JSON text.
    pub fn text(&self) -> String {
        let size = self.0.iter().map(|(k, v)| k.len() + v.len() + 4);
        let mut text = String::with_capacity(size.sum::<usize>() + 2);
        text.push('{');
        for (position, (key, value)) in self.0.iter().enumerate() {
            text.extend([if position > 0 { "," } else { "" }, &quote(key), ":", value]);
        }
        text.push('}');
        text
    }
}

/// The JSON text of each element of an array.
pub fn elements(text: &str) -> Result<Vec<&str>, Malformed> {
    let elements: Elements = serde_json::from_str(text).map_err(malformed)?;
    Ok(elements.0)
}

/// The string that the JSON text `text` spells.
pub fn string(text: &str) -> Option<Cow<'_, str>> {
    serde_json::from_str(text).ok().map(|Text(text)| text)
}

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default()
}

fn malformed(error: serde_json::Error) -> Malformed {
    if error.is_data() {
        return Malformed::Shape("a part of it has the wrong type, or over 100,000 members");
    }
    Malformed::Syntax
}

/// Go and Java also fold these four letters to ASCII ones.
fn folds_to(key: &str, known: &str) -> bool {
    let fold = |c: char| match c {
        '\u{17f}' => 's',
        '\u{212a}' => 'k',
        '\u{130}' | '\u{131}' => 'i',
        c => c.to_ascii_lowercase(),
    };
    key.chars().map(fold).eq(known.chars().map(fold)) && key != known
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Elements<'a>(Vec<&'a str>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self(Vec::with_capacity(4)))
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut input: A) -> Result<Self, A::Error> {
        while let Some((Text(key), value)) = input.next_entry::<_, &RawValue>()? {
            push(&mut self.0, (key, value.get()))?;
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Elements<'de> {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Elements<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut input: A) -> Result<Self, A::Error> {
        while let Some(element) = input.next_element::<&RawValue>()? {
            push(&mut self.0, element.get())?;
        }
        Ok(self)
    }
}

fn push<T, E: Error>(members: &mut Vec<T>, member: T) -> Result<(), E> {
    if members.len() == MAX_MEMBERS {
        return Err(E::custom("too many members"));
    }
    members.push(member);
    Ok(())
}
