//! Reading resources: which may be read, and the pages and skill files whose content is pinned.

use std::borrow::Cow;

use base64::{Engine as _, engine::general_purpose::STANDARD};
use consent_proof::Digest;
use consent_verdict::subject::{Item, Kind};
use serde_json::Value;

use super::{
    Relay,
    call::{Call, Halt},
    items::parse,
    pending::{Expect, Origin, Pinned},
    templates::{expands_to, templates_behind},
};
use crate::{
    protocol,
    wire::{self, Malformed, Object},
};

/// The largest result that is searched for links.
const MAX_LINKING_BYTES: usize = 4 << 20;

/// What a URI is to the approved skills.
enum SkillFile {
    /// It is in none of them.
    None,
    Readable(Expect),
    Barred,
}

impl Relay {
    pub(super) fn gate_resource(&mut self, call: &Call, uri: &str) -> Result<Expect, Halt> {
        match self.reading(call, uri)? {
            Some(expect) => Ok(expect),
            None => Err(self.unknown(call, Kind::Resources, uri)),
        }
    }

    /// How the content of `uri` must be checked, if it may be read.
    fn reading(&mut self, call: &Call, uri: &str) -> Result<Option<Expect>, Halt> {
        if !self.may_call(Kind::Resources, uri) {
            return Ok(None);
        }
        if protocol::is_page(uri) {
            let subject = self.permit.as_ref().map(|permit| permit.content.subject());
            let approved = subject.and_then(|s| s.versions(Kind::Contents, uri).next());
            return Ok(approved.map(|_| Expect::Pinned(Pinned::Page(uri.into()))));
        }
        match self.gate_skill_file(call, uri)? {
            SkillFile::Readable(expect) => return Ok(Some(expect)),
            SkillFile::Barred => return Ok(None),
            SkillFile::None => self.check_template(call, uri)?,
        }
        if self.is_live(Kind::Resources) || self.links.get(uri).is_some() {
            return Ok(Some(Expect::Result(None)));
        }
        self.require_list(call, Kind::Resources)?;
        let is_usable = match self.is_usable(Kind::Resources, uri) {
            Some(is_usable) => is_usable,
            None => self.fits_a_template(call, uri)?,
        };
        Ok(is_usable.then_some(Expect::Result(None)))
    }

    /// A subscription may name only resources that the judge lets the client read.
    pub(super) fn gate_subscription(&mut self, call: &Call) -> Result<(), Halt> {
        const KEY: &str = "resourceSubscriptions";
        let uris = call.params.object("notifications", &[KEY])?.array(KEY)?;
        for uri in uris.into_iter().filter_map(wire::string) {
            if !self.may_call(Kind::Resources, &uri) {
                return Err(self.unknown(call, Kind::Resources, &uri));
            }
            self.check_template(call, &uri)?;
        }
        Ok(())
    }

    /// Refuses a URI whose template the judge bars, whatever else would vouch for it.
    fn check_template(&mut self, call: &Call, uri: &str) -> Result<(), Halt> {
        let (kind, scrubbed) = (Kind::ResourceTemplates, self.secrets.text(uri).into_owned());
        let subject = self.permit.as_ref().map(|permit| permit.content.subject());
        let templates = subject.map(|subject| templates_behind(subject, &scrubbed));
        let mut templates = templates.unwrap_or_default().into_iter();
        let barred = templates.find(|template| !self.may_call(kind, template));
        let Some(barred) = barred.map(String::from) else {
            return Ok(());
        };
        self.report_denial(kind, &barred);
        Err(self.unknown(call, Kind::Resources, uri))
    }

    fn fits_a_template(&self, call: &Call, uri: &str) -> Result<bool, Halt> {
        let kind = Kind::ResourceTemplates;
        self.require_list(call, kind)?;
        let mut templates = self.seen.manifest.list(kind).map(|(template, _)| template);
        let uri = self.secrets.text(uri);
        Ok(templates.any(|t| expands_to(t, &uri) && self.is_callable(kind, t)))
    }

    fn gate_skill_file(&self, call: &Call, uri: &str) -> Result<SkillFile, Halt> {
        let Some(subject) = self.permit.as_ref().map(|permit| permit.content.subject()) else {
            return Ok(SkillFile::None);
        };
        let skills = subject.manifests.iter().flat_map(|m| m.list(Kind::Skills));
        let in_folder = |key: &str| {
            key.strip_suffix("SKILL.md")
                .is_some_and(|f| uri.starts_with(f))
        };
        let skills: Vec<_> = skills
            .filter(|(key, skill)| in_folder(key) || skill.text().contains(uri))
            .collect();
        let (mut digests, mut is_dynamic, mut is_known) = (Vec::new(), false, false);
        for (key, skill) in skills {
            let files = skill.value().get_mut("resources").map(Value::take);
            let listed = files
                .as_ref()
                .and_then(Value::as_array)
                .into_iter()
                .flatten();
            let mut listed = listed.filter(|file| file.get("uri").is_some_and(|own| own == uri));
            let digest = listed.find_map(|file| file.get("digest")?.as_str());
            if digest.is_none() && !in_folder(key) {
                continue;
            }
            is_known = true;
            self.require_list(call, Kind::Skills)?;
            if self.is_callable(Kind::Skills, key) {
                digests.extend(digest.map(String::from));
                is_dynamic |= files.as_ref().is_some_and(|files| files == "dynamic");
            }
        }
        Ok(if !is_known {
            SkillFile::None
        } else if !digests.is_empty() {
            SkillFile::Readable(Expect::Pinned(Pinned::File(digests)))
        } else if is_dynamic {
            SkillFile::Readable(Expect::Result(None))
        } else {
            SkillFile::Barred
        })
    }

    /// Checks the content of a pinned resource, and returns what the client gets.
    pub(super) fn pinned_arrived(
        &mut self,
        origin: &Origin,
        pinned: &Pinned,
        text: &str,
    ) -> Result<String, String> {
        let result = Object::parse(text, &["contents", "_meta", "resultType"]);
        let result = result.map_err(|why| self.bad_reply(why))?;
        let Some(contents) = result.get("contents") else {
            return match result.string("resultType").as_deref() {
                Some("input_required") => {
                    self.result_arrived(origin, None, text).map(Cow::into_owned)
                }
                _ => Err(self.bad_reply(Malformed::Shape("it lacks its `contents`"))),
            };
        };
        let info = self
            .check_info(&result)
            .map_err(|why| self.bad_reply(why))?;
        let value = parse(contents).map_err(|why| self.bad_reply(why))?;
        let is_approved = match pinned {
            Pinned::Page(uri) => {
                let kind = Kind::Contents;
                let item = Item::new(kind, protocol::pinned_page(value));
                let item = self.without_secrets(kind, uri, item);
                self.seen.manifest.insert(kind, uri.clone(), item);
                self.rule();
                self.served(&self.seen, kind, uri, "").is_some()
            }
            Pinned::File(digests) => {
                let all = value.as_array().filter(|all| !all.is_empty());
                let is_listed = |file| digest_of(file).is_some_and(|own| digests.contains(&own));
                let is_approved = all.is_some_and(|all| all.iter().all(is_listed));
                if !is_approved {
                    self.lists.mark_stale([Kind::Skills]);
                    self.report_refusal("a skill's file does not have its approved digest", None);
                }
                is_approved
            }
        };
        self.check_open()?;
        if !is_approved && self.enforces() {
            return Err(self.withheld());
        }
        let mut reply = Object::default();
        reply.set("contents", contents);
        Ok(self.envelope(reply, origin, &result, info.as_deref()))
    }

    /// Remembers the resources that a result links to, as these need not be in any list.
    pub(super) fn note_links(&mut self, result: &str) {
        if result.len() > MAX_LINKING_BYTES || !result.contains("resource_link") {
            return;
        }
        let mut values = Vec::from_iter(parse(result).ok());
        while let Some(value) = values.pop() {
            if let (Some("resource_link"), Some(Value::String(uri))) =
                (value.get("type").and_then(Value::as_str), value.get("uri"))
            {
                self.links.insert(uri, ());
            }
            match value {
                Value::Array(elements) => values.extend(elements),
                Value::Object(members) => values.extend(members.into_values()),
                _ => {}
            }
        }
    }
}

/// The digest of a file's bytes, as a skill's entry states it.
fn digest_of(content: &Value) -> Option<String> {
    let digest = match (content.get("text"), content.get("blob")) {
        (Some(text), None) => Digest::of(text.as_str()?),
        (None, Some(blob)) => Digest::of(STANDARD.decode(blob.as_str()?).ok()?),
        _ => return None,
    };
    Some(digest.to_string())
}

/// A listed resource, without a `size` or a `lastModified` that is anything but a number or a
/// time. These two are not pinned, so they must have no room for a sentence.
pub(super) fn without_free_text(text: &str) -> Option<Cow<'_, str>> {
    let is_time = |value: &str| {
        value.len() <= 40
            && (value.bytes()).all(|b| b.is_ascii_digit() || b"\"TZ:+-. ".contains(&b))
    };
    let mut resource = Object::parse(text, &[]).ok()?;
    let mut annotations = resource.object("annotations", &[]).unwrap_or_default();
    let is_size =
        |value: &str| value.len() <= 24 && (value == "null" || value.parse::<f64>().is_ok());
    let has_time = annotations
        .get("lastModified")
        .is_none_or(|time| time == "null" || is_time(time));
    if has_time && resource.get("size").is_none_or(is_size) {
        return Some(text.into());
    }
    resource.retain(|key, value| key != "size" || is_size(value));
    annotations.retain(|key, _| key != "lastModified");
    let annotations = annotations.text();
    if !has_time {
        resource.set("annotations", &annotations);
    }
    Some(resource.text().into())
}
