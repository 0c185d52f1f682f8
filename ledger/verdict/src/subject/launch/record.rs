//! Turning a live launch into one that can be shown, signed and stored.

use std::{collections::BTreeMap, ops::Range};

use consent_proof::Format;

use super::{
    Launch, LiveLaunch, LiveValue, Part, Parts, Piece, Position, Reference, SEALED_UNASKED, Sealer,
    SlotKind, UNSET_MARK, View, decides_code,
    matching::{Site, split},
    secrets::{self, Certainty, Found, STAND_IN},
    value::cut,
};

/// Each seal takes tens of milliseconds, so more secrets in one value are sealed as one.
const MAX_SEALS: usize = 100;

/// What a reviewer decides about secrets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Choices {
    /// Values that are each user's own credential, whatever they look like: a variable, header or
    /// flag by its name, or any position by its path, such as `args[2]`.
    pub secrets: Vec<String>,
    /// Values, named in the same way, that are only settings. What is in doubt in them is shown.
    pub settings: Vec<String>,
    /// Personal values that are pinned become slots, as in a request from a user's own config.
    pub slots: bool,
    /// Nobody will see the record before it is sent, so a word that no name explains is sealed too.
    pub is_unseen: bool,
}

impl LiveLaunch {
    /// Records this launch, guessing what is secret.
    pub fn record(&self, choices: &Choices, sealer: &dyn Sealer) -> Launch {
        self.record_following(&Launch::default(), &self.identity(), choices, sealer)
    }

    /// All of [`LiveLaunch::record_following`] but the files.
    pub(super) fn record_values(
        &self,
        approved: &Launch,
        identity: &str,
        choices: &Choices,
        sealer: &dyn Sealer,
    ) -> Launch {
        let earlier: BTreeMap<_, _> = approved.values_for(self).collect();
        // A launch that is approved as it stands is not widened.
        let choices = &Choices {
            slots: choices.slots && !approved.differences(identity, self, sealer).is_empty(),
            ..choices.clone()
        };
        let mut launch = Launch {
            transport: self.transport,
            auto_approve: self.auto_approve.clone(),
            unpinned: self.unpinned.clone(),
            ..Launch::default()
        };
        for (position, value) in self.values() {
            let site = Site::new(identity, position, self, sealer);
            let earlier = earlier.get(&position).copied();
            let parts = site.record(value, earlier, choices);
            let seen = || Choices {
                is_unseen: false,
                ..choices.clone()
            };
            if choices.is_unseen && parts != site.record(value, earlier, &seen()) {
                launch.unpinned.push(format!(
                    "{SEALED_UNASKED}{position}, which may choose code or grant power; to see it, have `consent request` run there"
                ));
            }
            let hidden = parts.0.iter().filter(|part| part.is_hidden());
            if matches!(Vec::from_iter(hidden)[..], [Part::Sealed(_)])
                && self.guess(position, value).len() > 1
            {
                launch.unpinned.push(format!(
                    "the seal in {position} is bound but hides more than secrets; read it in the config"
                ));
            }
            match position {
                Position::Command => launch.command = Some(parts),
                Position::Arg(_) => launch.args.push(parts),
                Position::Env(name) => _ = launch.env.insert(name.into(), parts),
                Position::Cwd => launch.cwd = Some(parts),
                Position::Url => launch.url = Some(parts),
                Position::Header(name) => _ = launch.headers.insert(name.into(), parts),
                Position::Helper(name) => _ = launch.helpers.insert(name.into(), parts),
            }
        }
        while matches!(&launch.args[..], [.., before, last] if last.repeats() && before == last) {
            launch.args.pop();
        }
        if self.view == View::Guard {
            let unseen = approved
                .helpers
                .iter()
                .filter(|(name, _)| Position::Helper(name).is_only_in_config());
            launch
                .helpers
                .extend(unseen.map(|(name, parts)| (name.clone(), parts.clone())));
            launch.auto_approve = approved.auto_approve.clone();
        }
        // A click on "always allow" changes no approval, and makes nobody's request differ.
        if !self.own.always_allowed.is_empty() {
            if approved.differences(identity, self, sealer).is_empty() {
                launch.auto_approve.clone_from(&approved.auto_approve);
            } else if choices.slots {
                (launch.auto_approve).retain(|tool| !self.own.always_allowed.contains(tool));
            }
        }
        self.record_package(approved, &mut launch);
        if launch.args == approved.args {
            launch.fetches.clone_from(&approved.fetches);
        }
        for list in [&mut launch.auto_approve, &mut launch.unpinned] {
            list.sort();
            list.dedup();
        }
        launch
    }

    /// The paths of the positions that hold a credential written out, for which a reviewer chooses:
    /// this value only, or each user's own.
    pub fn literal_credentials(&self) -> Vec<String> {
        let is_literal = |value: &LiveValue| value.pieces.iter().all(|p| p.reference.is_none());
        (self.values())
            .filter(|&(position, value)| is_literal(value) && !is_code(position))
            .filter(|&(position, value)| {
                self.guess(position, value)
                    .iter()
                    .any(|found| found.is_certain())
            })
            .map(|(position, _)| position.to_string())
            .collect()
    }

    /// The positions that hold what may or may not be a credential, and that `choices` do not name.
    pub fn doubts(&self, choices: &Choices) -> Vec<String> {
        let named = [&*choices.secrets, &choices.settings].concat();
        let is_doubt = |found: &Found| !found.is_certain();
        (self.values())
            .filter(|&(position, value)| self.guess(position, value).iter().any(is_doubt))
            .filter(|&(position, value)| !self.is_chosen(position, &value.expose(), &named))
            .map(|(position, _)| position.to_string())
            .collect()
    }

    fn record_package(&self, approved: &Launch, launch: &mut Launch) {
        let Some(live) = &self.package else { return };
        let package = live.record(approved.package.as_ref());
        let is_kept = approved.package.as_ref() == Some(&package);
        if let Some((index, bare)) = &live.spelling
            && let Some(argument) = launch.args.get_mut(*index)
        {
            let is_alike = approved.names_package_alike(Position::Arg(*index), self);
            match approved.args.get(*index) {
                Some(earlier) if is_kept && is_alike => *argument = earlier.clone(),
                // However people write one release, they then ask for the same subject.
                _ if self.format == Format::Two => {
                    *argument = Parts(vec![Part::Text(bare.clone())])
                }
                _ => {}
            }
        }
        // Approving again what 0.1.0 recorded must give the same digest.
        if is_kept {
            let start = format!("the dependencies of {}", live.name);
            let notes = approved
                .unpinned
                .iter()
                .filter(|note| note.starts_with(&start));
            launch.unpinned.extend(notes.cloned());
        }
        launch.package = Some(package);
    }

    /// The stretches of `value` that look secret, by their surroundings or by their source's name.
    pub(super) fn guess(&self, position: Position<'_>, value: &LiveValue) -> Vec<Found> {
        let probe = probe(value);
        let text = probe.expose();
        if self.names_code(&text) {
            return Vec::new();
        }
        let mut found = secrets::find(position, self.announcer(position).as_deref(), &text);
        found.extend(self.password_of_login(position, &text).map(|range| Found {
            range,
            certainty: Certainty::Doubtful,
        }));
        for (piece, range) in probe.ranges() {
            if let Some(class) = piece.reference.as_ref().and_then(Reference::secret_class)
                && !is_code(position)
            {
                let inner = secrets::find_as(class, &piece.text);
                found.extend(inner.into_iter().map(|one| Found {
                    certainty: Certainty::Certain,
                    ..one.shifted(range.start)
                }));
            }
        }
        secrets::merged(found)
    }

    /// After `-e`, a container engine takes a variable, and an interpreter code.
    pub(super) fn announcer(&self, position: Position<'_>) -> Option<String> {
        match self.flag_before(position) {
            Some(flag) if flag == "-e" && !self.is_engine() => Some("--eval".into()),
            flag => flag,
        }
    }

    pub(super) fn is_engine(&self) -> bool {
        self.package.iter().any(|package| package.registry == "oci")
    }

    pub(super) fn flag_before(&self, position: Position<'_>) -> Option<String> {
        let Position::Arg(index) = position else {
            return None;
        };
        self.args.get(index.checked_sub(1)?).map(LiveValue::expose)
    }

    /// Whether `text` is just the script or the package, which a review always shows.
    pub(super) fn names_code(&self, text: &str) -> bool {
        let is_version = |rest: &str| {
            rest.is_empty() || rest.starts_with(['@', '=', ':']) && !rest.contains([' ', '/'])
        };
        let rest = self.package.as_ref().and_then(|it| it.after_name(text));
        rest.is_some_and(is_version) || self.files.contains_key(text)
    }

    pub(super) fn is_chosen(&self, position: Position<'_>, text: &str, choices: &[String]) -> bool {
        let flag = self
            .flag_before(position)
            .filter(|flag| flag.starts_with('-'));
        let name = match position {
            Position::Env(name) | Position::Header(name) | Position::Helper(name) => Some(name),
            _ => flag.as_deref(),
        };
        let names = [name, assignment(position, text).map(|(name, _)| name)];
        let is_named = |choice: &str| {
            let bare = |name: &str| name.trim_start_matches('-').to_ascii_lowercase();
            choice == position.to_string()
                || names
                    .iter()
                    .flatten()
                    .any(|name| bare(name) == bare(choice))
        };
        !is_code(position) && !self.names_code(text) && choices.iter().any(|c| is_named(c))
    }

    /// The `choices` that name no value which may be open.
    pub fn unused<'c>(&self, choices: &'c Choices) -> Vec<&'c str> {
        let is_used = |name: &String| {
            (self.values()).any(|(position, value)| {
                self.is_chosen(position, &value.expose(), std::slice::from_ref(name))
            })
        };
        (choices.secrets.iter().chain(&choices.settings))
            .filter(|name| !is_used(name))
            .map(String::as_str)
            .collect()
    }
}

pub(super) fn is_code(position: Position<'_>) -> bool {
    matches!(position, Position::Command | Position::Cwd)
        || matches!(position.reading(), Position::Env(name) if decides_code(name))
}

/// An argument of the form `--flag=value` or `NAME=value`.
fn assignment<'t>(position: Position<'_>, text: &'t str) -> Option<(&'t str, &'t str)> {
    let is_name = |name: &str| {
        name.bytes()
            .all(|b| b.is_ascii_alphabetic() || b"-_".contains(&b))
    };
    (text.split_once('=')).filter(|(name, _)| matches!(position, Position::Arg(_)) && is_name(name))
}

/// `value` with a word in place of each reference that has no value.
pub(super) fn probe(value: &LiveValue) -> LiveValue {
    let mut probe = value.clone();
    for piece in probe
        .pieces
        .iter_mut()
        .filter(|piece| piece.missing().is_some())
    {
        piece.text = STAND_IN.into();
    }
    probe
}

impl Site<'_> {
    fn record(&self, value: &LiveValue, earlier: Option<&Parts>, choices: &Choices) -> Parts {
        let text = probe(value).expose();
        let chosen = self.live.is_chosen(self.position, &text, &choices.secrets);
        let is_setting = self.live.is_chosen(self.position, &text, &choices.settings);
        let earlier = if is_setting { None } else { earlier };
        let kept = earlier.filter(|parts| !chosen && self.matches(parts, value));
        if let Some(parts) = kept.filter(|parts| !choices.slots || parts.slots().next().is_some()) {
            return parts.clone();
        }
        if value.pieces.is_empty() && value.absent {
            return kept.cloned().unwrap_or_default();
        }
        let mut found = self.live.guess(self.position, value);
        found.retain(|one| one.is_certain() || !is_setting);
        let hid_before = earlier.is_some_and(|parts| parts.0.iter().any(Part::is_hidden));
        if found.is_empty() && chosen {
            let start = assignment(self.position, &text).map_or(0, |(name, _)| name.len() + 1);
            found.push(Found {
                range: start..text.len(),
                certainty: Certainty::Certain,
            });
        } else if let Some(parts) = earlier
            && found.is_empty()
            && hid_before
        {
            // A variable that once held a secret holds one still, however harmless it now looks.
            // Arguments shift, so there that takes the same text around it.
            let hidden = split(parts, &probe(value), &self.live.places);
            let is_anchored = parts.0.len() > 1 || !matches!(self.position, Position::Arg(_));
            let ranges = hidden.into_iter().flatten().filter(|(part, _)| {
                is_anchored
                    && match part {
                        Part::Open(source) => !source.starts_with(UNSET_MARK),
                        Part::Slot(slot) => slot.kind == SlotKind::Credential,
                        _ => true,
                    }
            });
            found.extend(ranges.map(|(_, range)| Found {
                range,
                certainty: Certainty::Doubtful,
            }));
        }
        if choices.is_unseen && kept.is_none() {
            let mut words = self.live.unexplained(self.position, &text);
            words.retain(|word| {
                let next = found.partition_point(|one| one.range.end <= word.start);
                (found.get(next)).is_none_or(|one| word.end <= one.range.start)
            });
            found.extend(words.into_iter().map(|range| Found {
                range,
                certainty: Certainty::Identifier,
            }));
            found = secrets::merged(found);
        }
        if choices.slots
            && let Some(parts) = self.with_slots(value, &found, chosen)
        {
            return parts;
        }
        if let Some(parts) = kept {
            return parts.clone();
        }
        if found.len() <= MAX_SEALS {
            let parts = self.parts(value, &found, chosen);
            if found.len() < 2 || self.matches(&parts, value) {
                return parts;
            }
        }
        // There are too many, or one holds the text after it and the value would split elsewhere.
        let range = found.first().map_or(0, |one| one.range.start)
            ..found.last().map_or(0, |one| one.range.end);
        self.parts(
            value,
            &[Found {
                range,
                certainty: Certainty::Doubtful,
            }],
            false,
        )
    }

    /// Cuts `value` at the secrets `found` in its probe, and at each reference with no value.
    fn parts(&self, value: &LiveValue, found: &[Found], chosen: bool) -> Parts {
        let probe = probe(value);
        let text = probe.expose();
        let mut parts = Vec::new();
        let mut done = 0;
        for (range, origin) in stretches(&probe, found) {
            self.live
                .places
                .push_text(cut(&text, done..range.start), &mut parts);
            done = range.end;
            let is_secret = found
                .iter()
                .any(|one| one.range.start < range.end && range.start < one.range.end);
            let certain = found
                .iter()
                .any(|one| one.is_certain() && one.range.contains(&range.start));
            let by_reference = origin
                .filter(|piece| piece.reference.is_some() && certain && !is_code(self.position));
            let source = if chosen { origin } else { by_reference };
            let source = source.map(|piece| self.source_of(piece));
            parts.push(
                match (origin.filter(|piece| piece.missing().is_some()), source) {
                    (Some(piece), _) if is_secret => Part::Open(self.source_of(piece)),
                    (Some(piece), _) => {
                        Part::Open(format!("{UNSET_MARK}{}", self.source_of(piece)))
                    }
                    (_, Some(source)) if self.opens(&source, &probe, &text, range.clone()) => {
                        Part::Open(source)
                    }
                    _ => Part::Sealed(self.seal(cut(&text, range))),
                },
            );
        }
        self.live
            .places
            .push_text(cut(&text, done..text.len()), &mut parts);
        if parts.is_empty() {
            parts.push(Part::Text(String::new()));
        }
        Parts(parts)
    }
}

/// The stretches of a probe that a record leaves out, each with its piece if it lies in just one.
fn stretches<'v>(probe: &'v LiveValue, found: &[Found]) -> Vec<(Range<usize>, Option<&'v Piece>)> {
    let mut stretches: Vec<(Range<usize>, Option<&Piece>)> = Vec::new();
    for (piece, at) in probe.ranges() {
        if piece.missing().is_some() {
            stretches.push((at, Some(piece)));
            continue;
        }
        for one in found {
            let range = one.range.start.max(at.start)..one.range.end.min(at.end);
            // Punctuation or a short prefix between references, as in `${USER}:${KEY}`, is no secret.
            let is_joint = piece.reference.is_none() && range != one.range && range.len() <= 4;
            if range.is_empty() || is_joint {
                continue;
            }
            match stretches.last_mut() {
                Some((last, origin))
                    if last.end == range.start && origin.is_none_or(|p| p.missing().is_none()) =>
                {
                    (last.end, *origin) = (range.end, None);
                }
                _ => stretches.push((range, Some(piece))),
            }
        }
    }
    stretches
}
