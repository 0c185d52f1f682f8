//! Reading one live item, and deciding what the client gets in its place.

use std::borrow::Cow;

use consent_proof::json;
use consent_verdict::{
    filter::Action,
    subject::{Item, Kind, Observation, Subject, launch::Scrubber, matching::Fit},
};
use serde_json::Value;

use super::Relay;
use crate::wire::{self, Malformed};

impl Relay {
    /// The key and the canonical form of an item of a list.
    pub(super) fn read_item(&self, kind: Kind, raw: &str) -> Result<(String, Item), Malformed> {
        let value = parse(raw)?;
        let key = value.get(kind.key_field()).and_then(Value::as_str);
        let key = key
            .ok_or(Malformed::Shape("an item has no name"))?
            .to_owned();
        let item = self.without_secrets(kind, &key, Item::new(kind, value));
        if self.secrets.finds(&key) && !self.is_approved(kind, &key, &item) {
            return Ok((self.secrets.text(&key).into_owned(), item));
        }
        Ok((key, item))
    }

    /// An item as capture would have recorded it. One that is approved as it stands is left alone,
    /// or a word that is a secret on this machine only would look like a change.
    pub(super) fn without_secrets(&self, kind: Kind, key: &str, item: Item) -> Item {
        if self.secrets.is_empty() || self.is_approved(kind, key, &item) {
            return item;
        }
        let mut value = item.value();
        self.secrets.json(&mut value);
        Item::new(kind, value)
    }

    /// The server's JSON text `raw`, without the secrets if they are hidden from the client.
    pub(super) fn scrubbed<'a>(&self, raw: &'a str) -> Cow<'a, str> {
        if self.is_shared {
            wire::scrubbed(raw, &self.credentials)
        } else {
            raw.into()
        }
    }

    /// Whether the present permit covers an item, frozen fields aside.
    pub(super) fn is_approved(&self, kind: Kind, key: &str, item: &Item) -> bool {
        let permit = self.permit.as_ref();
        permit.is_some_and(|p| !matches!(p.content.subject().fit(kind, key, item), Fit::Differs(_)))
    }

    /// The text that the client gets for the item that `seen` has under `key`, which came as `raw`.
    pub(super) fn served<'a>(
        &'a self,
        seen: &'a Observation,
        kind: Kind,
        key: &'a str,
        raw: &'a str,
    ) -> Option<&'a str> {
        let item = seen.manifest.get(kind, key)?;
        let permit = self.permit.as_ref()?;
        let subject = permit.content.subject();
        let text = match subject.fit(kind, key, item) {
            // The model reads no words that were hidden from the reviewer.
            Fit::Approved if kind != Kind::Resources && self.hides_words(item, raw) => item.text(),
            Fit::Approved => raw,
            Fit::Frozen(approved) => approved.text(),
            Fit::Differs(_) => return None,
        };
        let is_repeated = !seen.repeated.is_empty() && seen.repeated.contains(&(kind, key.into()));
        let in_scope = kind != Kind::Tools || permit.allowance.covers_tool(key);
        let approved = || reviewed(subject, kind, key, Some(item));
        let is_admitted =
            || kind == Kind::Server || self.judge.admits(Action::List, kind, key, approved());
        (!is_repeated && in_scope && is_admitted()).then_some(text)
    }

    fn hides_words(&self, item: &Item, raw: &str) -> bool {
        !self.secrets.is_empty()
            && item.text().contains(Scrubber::MARK)
            && self.secrets.conceals_words(raw)
    }

    /// Whether the judge lets the client call, get or read an item.
    pub(super) fn may_call(&self, kind: Kind, key: &str) -> bool {
        let Some(subject) = self.permit.as_ref().map(|permit| permit.content.subject()) else {
            return false;
        };
        let approved = reviewed(subject, kind, key, self.seen.manifest.get(kind, key));
        self.judge.admits(Action::Call, kind, key, approved)
    }

    /// [`Relay::served`], or `raw` itself if the relay only reports.
    pub(super) fn passed<'a>(
        &'a self,
        seen: &'a Observation,
        kind: Kind,
        key: &'a str,
        raw: &'a str,
    ) -> Option<&'a str> {
        if !self.enforces() {
            return Some(raw);
        }
        self.served(seen, kind, key, raw)
    }

    /// Whether an item is in the latest list, and the client may both see and use it.
    pub(super) fn is_callable(&self, kind: Kind, key: &str) -> bool {
        self.is_usable(kind, key) == Some(true) && self.may_call(kind, key)
    }

    /// Whether the client may see an item of the latest list; `None` if that has no such item.
    pub(super) fn is_usable(&self, kind: Kind, key: &str) -> Option<bool> {
        let is_listed = |key: &str| self.seen.manifest.get(kind, key).is_some();
        // A key that holds a secret is listed without it.
        let key = if is_listed(key) {
            key.into()
        } else {
            self.secrets.text(key)
        };
        if !is_listed(&key) {
            return None;
        }
        Some(self.served(&self.seen, kind, &key, "").is_some())
    }
}

/// The approved item that the `live` one stands for.
fn reviewed<'a>(
    subject: &'a Subject,
    kind: Kind,
    key: &'a str,
    live: Option<&Item>,
) -> Option<&'a Item> {
    let same = subject.versions(kind, key).find(|&one| Some(one) == live);
    same.or_else(|| subject.versions(kind, key).next())
}

pub(super) fn parse(raw: &str) -> Result<Value, Malformed> {
    json::parse(raw.as_bytes())
        .map_err(|_| Malformed::Shape("a pinned part of it is not strict JSON"))
}
