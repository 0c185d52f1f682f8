//! Removing a launch's secrets from what its server says.
//!
//! What a record hides is removed from manifests and logs, so that it reaches no ledger. That has
//! two limits. A tool's result is its caller's, and loses only what may be a credential. And what
//! the reviewer did not see the model must not read, so [`Scrubber::conceals_words`] tells a relay
//! when to serve an item as it was reviewed.

use std::{borrow::Cow, collections::BTreeMap, fmt, ops::Range};

use base64::{
    Engine as _,
    engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD},
};
use memchr::memmem;
use serde_json::Value;

use super::{
    Launch, LiveLaunch, Part, SlotKind, UNSET_MARK, escapes, matching::split, names, plain,
    record::probe, secrets::Certainty, sweep, value::cut,
};

/// How many layers of escapes are undone: a URL in JSON, in a message that is JSON itself.
const LAYERS: usize = 3;
/// Shorter secrets cannot be told from other text.
const MIN_LENGTH: usize = 4;
/// Shorter secrets are removed only where they stand as a word.
const WORD_LENGTH: usize = 8;
/// A longer secret has room for a sentence in some encoding.
const MAX_OPAQUE: usize = 64;
/// Stand-in passwords that are also ordinary words of a manifest. Removing one would give it away,
/// and would make the manifest differ from that of a user with another password.
const ORDINARY: &str = "password secret token admin root test user none null default example \
    postgres mysql redis neo4j elastic guest local unset bearer basic oauth";

/// The same, of users and accounts.
const ORDINARY_NAMES: &str = "app api bot dev prod production staging development sandbox work \
    personal main read reader readonly write writer viewer service system mcp agent claude mark \
    will bill max page grant may";

/// Replaces known secrets, as they are and in their usual encodings, with [`Scrubber::MARK`].
#[derive(Clone, Default)]
pub struct Scrubber {
    forms: Vec<Form>,
}

/// One way in which a secret may be written.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Form {
    bytes: Vec<u8>,
    /// It is removed from results too.
    is_credential: bool,
    /// A model could read it as words.
    is_legible: bool,
}

impl Scrubber {
    /// What stands where a secret was.
    pub const MARK: &str = "<secret>";

    /// A scrubber of these credentials.
    pub fn new<S: AsRef<str>>(secrets: impl IntoIterator<Item = S>) -> Self {
        Self::of(secrets.into_iter().map(|it| (it, Certainty::Certain)))
    }

    fn of<S: AsRef<str>>(secrets: impl IntoIterator<Item = (S, Certainty)>) -> Self {
        let mut forms = Vec::new();
        for (secret, certainty) in secrets {
            let secret = secret.as_ref();
            if secret.len() < MIN_LENGTH || names::listed(ORDINARY, &secret.to_lowercase()) {
                continue;
            }
            let is_credential = match certainty {
                Certainty::Certain => true,
                Certainty::Doubtful => {
                    let is_named = secret.contains(['_', '/']) && !plain::looks_random(secret);
                    secret.len() >= WORD_LENGTH && !plain::is_setting(secret) && !is_named
                }
                Certainty::Identifier => false,
            };
            let is_legible = is_legible(secret);
            forms.extend(forms_of(secret).into_iter().map(|bytes| Form {
                bytes,
                is_credential,
                is_legible,
            }));
        }
        forms.sort();
        forms.dedup();
        Self { forms }
    }

    /// Also removes the `values` of slots, so that everybody's manifest is the same. The model
    /// still reads them, as their user chose them.
    fn and_personal(mut self, mut values: Vec<String>) -> Self {
        values.retain(|value| {
            let is_word = |list| names::listed(list, &value.to_lowercase());
            value.len() >= 3 && !is_word(ORDINARY) && !is_word(ORDINARY_NAMES)
        });
        self.forms.extend(values.into_iter().map(|value| Form {
            bytes: value.into(),
            is_credential: false,
            is_legible: false,
        }));
        self
    }

    /// The part of this scrubber that applies to results.
    pub fn for_results(&self) -> Self {
        let forms = self.forms.iter().filter(|form| form.is_credential);
        Self {
            forms: forms.cloned().collect(),
        }
    }

    /// Whether there is nothing to remove.
    pub fn is_empty(&self) -> bool {
        self.forms.is_empty()
    }

    /// Whether `text`, which may be raw JSON, holds a secret.
    pub fn finds(&self, text: &str) -> bool {
        !find(&Vec::from_iter(&self.forms), text.as_bytes(), LAYERS).is_empty()
    }

    /// Whether `text`, which may be raw JSON, holds a secret that a model could read as words.
    pub fn conceals_words(&self, text: &str) -> bool {
        let legible = Vec::from_iter(self.forms.iter().filter(|form| form.is_legible));
        !find(&legible, text.as_bytes(), LAYERS).is_empty()
    }

    /// `text` without the secrets.
    pub fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let mut found = find(&Vec::from_iter(&self.forms), text.as_bytes(), LAYERS);
        if found.is_empty() {
            return text.into();
        }
        found.sort_by_key(|range| range.start);
        let (mut clean, mut done) = (String::with_capacity(text.len()), 0);
        for range in found {
            if range.start >= done {
                clean.extend([cut(text, done..range.start), Self::MARK]);
            }
            done = done.max(range.end);
        }
        (clean + cut(text, done..text.len())).into()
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
            Value::Number(number) if self.text(&number.to_string()) == Self::MARK => {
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
    /// A scrubber of this launch's secrets: whatever stands at a hidden part of a launch that was
    /// `recorded` or approved for it, and what looks like one and is shown by none of those.
    pub fn scrubber<'a>(&self, recorded: impl IntoIterator<Item = &'a Launch>) -> Scrubber {
        let recorded = Vec::from_iter(recorded);
        let mut live = self.with_exported(recorded.iter().copied());
        for name in &self.own.exported.selectors {
            // A proxy's address may hold a password.
            if name.to_ascii_uppercase().ends_with("_PROXY") {
                live.to_mut().take_exported(name);
            }
        }
        live.scrubber_of_values(&Vec::from_iter(
            recorded.iter().map(|it| it.spelled_like(self)),
        ))
    }

    /// Learns which of the user's names are among `texts`, which the server has shown to someone
    /// else. It did not repeat those from this launch, so they stay where they stand.
    pub fn learn_common_words<'t>(&mut self, texts: impl Iterator<Item = &'t str>) {
        let mut texts = texts.peekable();
        if texts.peek().is_none() {
            return;
        }
        let personal = self
            .values()
            .flat_map(|(at, value)| self.personal_texts(at, value));
        let mut names = Vec::from_iter(personal.filter(|it| it.chars().all(char::is_alphabetic)));
        for text in texts {
            if names.is_empty() {
                return;
            }
            let is_shown = |name: &mut String| {
                text.contains(&**name)
                    && Scrubber::default()
                        .and_personal(vec![name.clone()])
                        .finds(text)
            };
            self.own.common_words.extend(names.extract_if(.., is_shown));
        }
    }

    fn scrubber_of_values(&self, recorded: &[Cow<'_, Launch>]) -> Scrubber {
        let mut records: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (position, parts) in recorded.iter().flat_map(|launch| launch.values_for(self)) {
            records.entry(position.to_string()).or_default().push(parts);
        }
        let (mut secrets, mut personal) = (Vec::new(), Vec::new());
        for (position, value) in self.values() {
            let (text, probed) = (value.expose(), probe(value).expose());
            let guessed = Vec::from_iter(
                (self.guess(position, value).into_iter())
                    .map(|one| (cut(&probed, one.range).to_owned(), one.certainty)),
            );
            let mut is_shown = false;
            for parts in records.get(&position.to_string()).into_iter().flatten() {
                let Some(hidden) = split(parts, value, &self.places) else {
                    continue;
                };
                is_shown |= hidden.is_empty();
                for (part, range) in hidden {
                    let secret = cut(&text, range);
                    let certainty = match part {
                        Part::Open(source) if source.starts_with(UNSET_MARK) => continue,
                        Part::Slot(slot) if slot.kind != SlotKind::Credential => {
                            let target = self.own.targets.get(secret);
                            personal.extend(target.map(|target| target.path.clone()));
                            personal.push(secret.to_owned());
                            continue;
                        }
                        Part::Open(_) | Part::Slot(_) => Certainty::Certain,
                        _ if guessed.iter().any(|(known, _)| known == secret) => continue,
                        _ => Certainty::Doubtful,
                    };
                    secrets.push((secret.to_owned(), certainty));
                }
            }
            if !is_shown {
                // A server may repeat just the password out of a stretch that is hidden as a whole.
                for (stretch, _) in &guessed {
                    let named = sweep::named_values(stretch).into_iter();
                    let inner = named
                        .map(|at| cut(stretch, at))
                        .chain(sweep::url_passwords(stretch));
                    secrets.extend(inner.map(|it| (it.to_owned(), Certainty::Certain)));
                }
                let logins = sweep::disputed_logins(&probed).filter_map(|it| it.rsplit_once('@'));
                secrets.extend(logins.map(|(it, _)| (it.to_owned(), Certainty::Certain)));
                secrets.extend(guessed);
            }
        }
        personal.retain(|value| !self.own.common_words.contains(value));
        Scrubber::of(secrets).and_personal(personal)
    }

    /// Whether a piece of it looks like a secret.
    pub fn may_hold_a_secret(&self) -> bool {
        (self.values()).any(|(position, value)| !self.guess(position, value).is_empty())
    }
}

/// Where `forms` stand in `text`, under up to so many `layers` of escapes.
fn find(forms: &[&Form], text: &[u8], layers: usize) -> Vec<Range<usize>> {
    let is_word = |at: Option<usize>| {
        let byte = at.and_then(|at| text.get(at));
        byte.is_some_and(u8::is_ascii_alphanumeric)
    };
    let mut found = Vec::new();
    for Form { bytes, .. } in forms {
        for start in memmem::find_iter(text, bytes) {
            let end = start + bytes.len();
            if bytes.len() >= WORD_LENGTH || !is_word(start.checked_sub(1)) && !is_word(Some(end)) {
                found.push(start..end);
            }
        }
    }
    if layers == 0 || forms.is_empty() {
        return found;
    }
    let inner = escapes::decoded(text).map(|plain| find(forms, &plain, layers - 1));
    if let Some(inner) = inner.filter(|inner| !inner.is_empty()) {
        let origins = escapes::origins(text);
        let origin =
            |at: Range<usize>| Some(origins.get(at.start)?.start..origins.get(at.end - 1)?.end);
        found.extend(inner.into_iter().filter_map(origin));
    }
    found
}

/// The secret as it is, as it reads once escapes are undone, in Base64 and hex, and line by line.
fn forms_of(secret: &str) -> Vec<Vec<u8>> {
    let bytes = secret.as_bytes();
    let decodings = std::iter::successors(Some(bytes.to_vec()), |form| escapes::decoded(form));
    let mut forms = Vec::from_iter(decodings.take(LAYERS + 1));
    forms.push(faster_hex::hex_string(bytes).into());
    for alphabet in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
        forms.push(alphabet.encode(secret).into());
        // Inside longer Base64, it has whole groups of three bytes from one of three offsets.
        for rest in (0..3).filter_map(|offset| bytes.get(offset..)) {
            let whole = rest.as_chunks::<3>().0.as_flattened();
            if whole.len() >= WORD_LENGTH {
                forms.push(alphabet.encode(whole).into());
            }
        }
    }
    let lines = secret.lines().flat_map(|line| line.split("\\n"));
    let is_body = |line: &&str| line.len() >= WORD_LENGTH && !line.starts_with("-----");
    forms.extend(lines.map(str::trim).filter(is_body).map(Into::into));
    forms.retain(|form| form.len() >= MIN_LENGTH && str::from_utf8(form).is_ok());
    forms
}

/// Whether `secret` could say something. It errs towards yes, as a model has no use for a secret.
fn is_legible(secret: &str) -> bool {
    let is_word = |word: &&String| word.len() >= 3 && word.contains(['a', 'e', 'i', 'o', 'u']);
    secret.len() > MAX_OPAQUE
        || !secret.bytes().all(|b| b.is_ascii_graphic())
        || names::words(secret).iter().filter(is_word).count() >= 3
}
