//! Removing a launch's secrets from what its server says.

use std::{borrow::Cow, cmp::Reverse, collections::BTreeMap, fmt};

use base64::{Engine as _, engine::general_purpose::STANDARD_NO_PAD};
use serde_json::Value;

use super::{Launch, LiveLaunch, Part, UNSET_MARK, matching::split, record::probe, value::cut};

/// Shorter secrets cannot be told from other text.
const MIN_LENGTH: usize = 4;
/// Shorter secrets are removed only where they stand as a word.
const WORD_LENGTH: usize = 8;
/// Stand-in passwords that are also ordinary words of a manifest. Removing one would give it away,
/// and would make the manifest differ from that of a user with another password.
const ORDINARY: &str = "password secret token admin root test user none null default example \
    postgres mysql redis neo4j elastic guest local unset";

/// Replaces known secrets, as they are and in their usual encodings, with [`Scrubber::MARK`].
#[derive(Clone, Default)]
pub struct Scrubber {
    /// Longest first, so that a secret inside another leaves no remains of the outer one.
    forms: Vec<String>,
}

impl Scrubber {
    /// What stands where a secret was.
    pub const MARK: &str = "<secret>";

    /// A scrubber of these `secrets`.
    pub fn new<S: AsRef<str>>(secrets: impl IntoIterator<Item = S>) -> Self {
        let mut forms: Vec<String> = (secrets.into_iter())
            .filter(|secret| {
                !ORDINARY
                    .split(' ')
                    .any(|word| word.eq_ignore_ascii_case(secret.as_ref()))
            })
            .filter(|secret| secret.as_ref().len() >= MIN_LENGTH)
            .flat_map(|secret| forms_of(secret.as_ref()))
            .collect();
        forms.sort_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        forms.dedup();
        Self { forms }
    }

    /// Whether there is nothing to remove.
    pub fn is_empty(&self) -> bool {
        self.forms.is_empty()
    }

    /// The length of the longest text that it removes: how much to keep before cutting a stream.
    pub fn longest(&self) -> usize {
        self.forms.first().map_or(0, String::len)
    }

    /// Whether `text`, which may be raw JSON, could hold a secret. This is the quick test.
    pub fn finds(&self, text: &str) -> bool {
        let may_be_escaped = || {
            ["\\u", "\\/", "\\\\"]
                .iter()
                .any(|mark| text.contains(mark))
        };
        !self.is_empty() && (self.forms.iter().any(|form| text.contains(form)) || may_be_escaped())
    }

    /// `text` without the secrets.
    pub fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let mut text = Cow::Borrowed(text);
        for form in &self.forms {
            if text.contains(form) {
                text = replace(&text, form).into();
            }
        }
        text
    }

    /// Removes the secrets from every string and key of `value`.
    pub fn json(&self, value: &mut Value) {
        match value {
            _ if self.is_empty() => {}
            Value::String(text) => {
                if let Cow::Owned(scrubbed) = self.text(text) {
                    *text = scrubbed;
                }
            }
            Value::Number(number) if self.forms.contains(&number.to_string()) => {
                *value = Self::MARK.into();
            }
            Value::Array(elements) => elements.iter_mut().for_each(|element| self.json(element)),
            Value::Object(members) => {
                for (key, mut member) in std::mem::take(members) {
                    self.json(&mut member);
                    let mut key = self.text(&key).into_owned();
                    // No member may hide another by taking its scrubbed name.
                    while members.contains_key(&key) {
                        key.push('\'');
                    }
                    members.insert(key, member);
                }
            }
            _ => {}
        }
    }
}

impl fmt::Debug for Scrubber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scrubber(..)")
    }
}

impl LiveLaunch {
    /// The secrets of this launch: what looks like one, and whatever stands at a sealed or open
    /// part of a launch that was `recorded` or approved for it.
    pub fn secrets<'a>(&self, recorded: impl IntoIterator<Item = &'a Launch>) -> Vec<String> {
        let mut secrets = Vec::new();
        for (position, value) in self.values() {
            let text = probe(value).expose();
            let found = self.guess(position, value).into_iter();
            secrets.extend(found.map(|one| cut(&text, one.range).to_owned()));
        }
        let values: BTreeMap<_, _> = self.values().collect();
        for (position, parts) in recorded.into_iter().flat_map(Launch::values) {
            let Some(value) = values.get(&position) else {
                continue;
            };
            let text = value.expose();
            for (part, range) in split(parts, value, &self.places).unwrap_or_default() {
                if !matches!(part, Part::Open(source) if source.starts_with(UNSET_MARK)) {
                    secrets.push(cut(&text, range).into());
                }
            }
        }
        secrets
    }

    /// A scrubber of [`LiveLaunch::secrets`].
    pub fn scrubber<'a>(&self, recorded: impl IntoIterator<Item = &'a Launch>) -> Scrubber {
        Scrubber::new(self.secrets(recorded))
    }
}

fn replace(text: &str, form: &str) -> String {
    let is_word = |c: char| c.is_ascii_alphanumeric();
    let mut scrubbed = String::with_capacity(text.len());
    let mut done = 0;
    for (start, _) in text.match_indices(form) {
        let end = start + form.len();
        let inside_word = cut(text, 0..start).ends_with(is_word)
            || cut(text, end..text.len()).starts_with(is_word);
        if form.len() >= WORD_LENGTH || !inside_word {
            scrubbed.extend([cut(text, done..start), Scrubber::MARK]);
            done = end;
        }
    }
    scrubbed + cut(text, done..text.len())
}

fn forms_of(secret: &str) -> Vec<String> {
    let quoted = Value::from(secret).to_string();
    let mut forms = vec![
        secret.into(),
        cut(&quoted, 1..quoted.len() - 1).into(),
        percent_encoding::utf8_percent_encode(secret, URL_RESERVED).to_string(),
        percent_encoding::percent_decode_str(secret)
            .decode_utf8_lossy()
            .into(),
        STANDARD_NO_PAD.encode(secret),
    ];
    // Inside longer Base64, it has whole groups of three bytes from one of three offsets.
    for offset in 0..3 {
        let rest = secret.as_bytes().get(offset..).unwrap_or_default();
        let whole = rest.as_chunks::<3>().0.as_flattened();
        forms.extend((whole.len() >= WORD_LENGTH).then(|| STANDARD_NO_PAD.encode(whole)));
    }
    let lines = secret
        .lines()
        .flat_map(|line| line.split("\\n"))
        .map(str::trim);
    forms.extend(
        lines
            .filter(|line| line.len() >= WORD_LENGTH && !line.starts_with("-----"))
            .map(Into::into),
    );
    forms.retain(|form| form.len() >= MIN_LENGTH);
    forms
}

const URL_RESERVED: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');
