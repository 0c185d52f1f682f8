//! What changed between two subjects, and what that means for the person who must approve it.
//!
//! A [`Diff`] is plain data, and each format in [`render`] shows the same value. Two subjects give
//! an empty diff exactly when their digests agree. Its strings come from the server under review:
//! pass them through [`consent_proof::text::visible`] before they reach a person.

#[macro_use]
mod pattern;

mod change;
pub mod code;
mod effects;
mod fields;
mod finding;
mod items;
mod launch;
mod lock;
mod members;
pub mod ocsf;
mod own_code;
pub mod queue;
pub mod render;
mod rules;
mod schema;
mod summary;
#[cfg(test)]
mod tests;
mod words;

use serde::Serialize;

use self::{change::At, code::CodeReview, items::Pairing, rules::Surroundings};
pub use self::{
    change::{Action, Change, Group},
    effects::Effects,
    finding::{Access, Finding, Level, Rule},
    summary::{Expansion, Totals},
    words::{Span, words},
};
use consent_proof::Digest;
use consent_verdict::subject::{Launch, Observation, Subject};

/// What a review knows beyond the two subjects.
#[derive(Clone, Copy, Debug, Default)]
pub struct Context<'a> {
    /// The server's name.
    pub server: &'a str,
    /// The approval's scope, in words.
    pub scope: Option<&'a str>,
    /// The servers that share a model with this one, by name. Its own entry is ignored.
    pub others: &'a [(&'a str, &'a Subject)],
}

impl Context<'_> {
    /// The most other servers that a review is compared with, as each must be fetched and indexed.
    pub const MOST_OTHERS: usize = 200;
}

/// What a check saw of a server, which is less than a whole subject.
#[derive(Clone, Copy, Debug)]
pub struct Seen<'a> {
    /// The server's identity. It is compared only along with a launch.
    pub identity: &'a str,
    /// The launch, recorded after the approved one's parts; none for a snapshot.
    pub launch: Option<&'a Launch>,
    /// What the server showed; none if it was not started.
    pub observation: Option<&'a Observation>,
    /// Whether a guard serves frozen fields as they were approved.
    pub guarded: bool,
}

/// What the two sides of a diff are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// Two subjects.
    Subjects,
    /// An approved subject and one observation. The new digest is of what was seen.
    Observation,
    /// An approved subject and a launch that was not started. The new digest has no manifest.
    Launch,
    /// One subject, with nothing before it.
    First,
    /// One subject, of a server that was revoked before, under this name or another.
    Revoked,
    /// The findings alone for one subject.
    Lint,
    /// One subject, with nothing after it.
    Removal,
    /// Two releases, or one, whose code was read and not started.
    Code,
    /// No sides: only why a server or a lockfile was refused.
    Refusal,
}

impl Basis {
    /// Whether such a diff has changes to show, beyond its findings.
    pub fn has_changes(self) -> bool {
        !matches!(self, Self::Lint | Self::Refusal)
    }
}

/// The review of one server.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Diff {
    /// The server's name.
    pub server: String,
    /// Its package, endpoint or script.
    pub identity: String,
    /// The approval's scope, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    /// The file that the new side came from, for a caller to fill in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// What the two sides are.
    pub basis: Basis,
    /// The old side's digest.
    pub old: Option<Digest>,
    /// The new side's digest.
    pub new: Option<Digest>,
    /// The ways in which approving expands access; empty if none was found.
    pub expands: Vec<Expansion>,
    /// Every change, riskiest first.
    pub groups: Vec<Group>,
    /// The counts.
    pub totals: Totals,
    /// What changed in a package's code, if that was read. Its findings are the group `code`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<CodeReview>,
}

impl Diff {
    /// Says that the server was revoked before, so that it is not called new.
    pub fn mark_revoked(&mut self) {
        if self.basis == Basis::First {
            self.basis = Basis::Revoked;
        }
    }

    /// Compares two subjects. With no `old` one, everything is new.
    pub fn between(old: Option<&Subject>, new: &Subject, context: &Context<'_>) -> Self {
        Self::compare(old, new, &Surroundings::new(context, old, new), context)
    }

    fn compare(
        old: Option<&Subject>,
        new: &Subject,
        around: &Surroundings<'_>,
        context: &Context<'_>,
    ) -> Self {
        let (before, after) = (old.map(Subject::digest), new.digest());
        let mut groups = launch::compare(old, new, around);
        let pairing = Pairing::of_subjects(old, new);
        groups.extend(pairing.groups(around));
        if let Some(old) = old
            && groups.is_empty()
            && before != Some(after)
        {
            groups.push(items::regrouped(old, new));
        }
        let basis = old.map_or(Basis::First, |_| Basis::Subjects);
        let diff = Self::of(groups, pairing.unchanged, basis, &new.identity, context);
        Self {
            old: before,
            new: Some(after),
            ..diff
        }
    }

    /// Compares `new` with whichever of `olds` is most like it, for a person who is to approve it.
    pub fn nearest<'a>(
        olds: impl IntoIterator<Item = &'a Subject>,
        new: &Subject,
        context: &Context<'_>,
    ) -> Self {
        let old = olds.into_iter().min_by_key(|old| {
            let items = Pairing::of_subjects(Some(old), new).len();
            (
                old.identity != new.identity,
                launch::other_values(old.launch.as_ref(), new.launch.as_ref()),
                items,
                old.launch != new.launch,
                *old != new,
            )
        });
        let mut around = Surroundings::new(context, old, new);
        around.is_first_approval = old.is_none();
        Self::compare(old, new, &around, context)
    }

    /// Shows how `seen` falls outside the nearest of the approved `olds`. What a tolerance
    /// covers, and what was not looked at, is no change.
    pub fn observed<'a>(
        olds: impl IntoIterator<Item = &'a Subject>,
        seen: &Seen<'_>,
        context: &Context<'_>,
    ) -> Self {
        let manifests = seen.observation.map(|seen| seen.manifest.clone());
        let manifests = manifests.into_iter().collect();
        let mut new = Subject::new(seen.identity.into(), seen.launch.cloned(), manifests);
        let Some(old) = nearest_to(olds, seen) else {
            return Self::between(None, &new, context);
        };
        new.tolerances.clone_from(&old.tolerances);
        new.endpoint_only = old.endpoint_only && seen.observation.is_none();
        let around = Surroundings::new(context, Some(old), &new);
        let mut groups = match seen.launch {
            Some(_) => launch::compare(Some(old), &new, &around),
            None => Vec::new(),
        };
        let (mut basis, mut unchanged) = (Basis::Launch, 0);
        if let Some(observation) = seen.observation {
            let pairing = Pairing::of_observation(old, observation, seen.guarded);
            groups.extend(pairing.groups(&around));
            (basis, unchanged) = (Basis::Observation, pairing.unchanged);
        }
        let diff = Self::of(groups, unchanged, basis, seen.identity, context);
        Self {
            old: Some(old.digest()),
            new: Some(new.digest()),
            ..diff
        }
    }

    /// Applies the rules that need only one subject, and keeps only what they find.
    pub fn lint(subject: &Subject, context: &Context<'_>) -> Self {
        let mut diff = Self::between(None, subject, context);
        for group in &mut diff.groups {
            for change in &mut group.changes {
                change
                    .findings
                    .retain(|finding| finding.rule != Rule::ItemAdded);
            }
            group.changes.retain(|change| !change.findings.is_empty());
        }
        diff.groups.retain(|group| !group.changes.is_empty());
        diff.totals.count_findings(&diff.groups);
        Self {
            basis: Basis::Lint,
            ..diff
        }
    }

    /// A server that has joined others.
    pub fn added(new: &Subject, context: &Context<'_>) -> Self {
        let mut diff = Self::between(None, new, context);
        diff.remark(
            Action::Added,
            Finding::new(Rule::ServerAdded, Level::Low, "new server"),
        );
        diff
    }

    /// A server that is gone.
    pub fn removed(old: &Subject, context: &Context<'_>) -> Self {
        let nothing = Subject::new(old.identity.clone(), None, Vec::new());
        let around = Surroundings::new(context, Some(old), &nothing);
        let groups = Pairing::of_subjects(Some(old), &nothing).groups(&around);
        let mut diff = Self::of(groups, 0, Basis::Removal, &old.identity, context);
        let finding = Finding::new(Rule::ServerRemoved, Level::Info, "server removed");
        diff.remark(Action::Removed, finding);
        Self {
            old: Some(old.digest()),
            ..diff
        }
    }

    /// A refusal with nothing to compare, so that it can stand in a report beside diffs.
    pub fn refusal(finding: Finding, context: &Context<'_>) -> Self {
        let mut diff = Self::of(Vec::new(), 0, Basis::Refusal, "", context);
        diff.remark(Action::Changed, finding);
        diff
    }

    /// The review of a release's code, with nothing of what the server shows.
    pub fn of_code(review: CodeReview, context: &Context<'_>) -> Self {
        let identity = format!("{}:{}", review.registry, review.name);
        Self::of(Vec::new(), 0, Basis::Code, &identity, context).with_code(review)
    }

    /// Adds the review of the code that the new side runs.
    pub fn with_code(mut self, review: CodeReview) -> Self {
        if !review.findings.is_empty() {
            self.insert(Group::new(
                None,
                Group::CODE,
                Action::Changed,
                review.findings.clone(),
            ));
        }
        self.code = Some(review);
        self
    }

    /// Says that the reader has seen a review of the code, so that other code is no news by itself.
    pub fn mark_code_shown(&mut self) {
        let changes = self.groups.iter_mut().flat_map(|group| &mut group.changes);
        for change in changes.filter(|it| matches!(&*it.field, "package" | "package.lock")) {
            for finding in &mut change.findings {
                if (finding.rule, finding.level) == (Rule::CodeChanged, Level::Medium) {
                    finding.level = Level::Low;
                }
            }
        }
        self.groups
            .sort_by_key(|group| std::cmp::Reverse(group.level()));
        self.totals.count_findings(&self.groups);
    }

    /// Whether nothing differs.
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// The grade of the gravest finding.
    pub fn level(&self) -> Option<Level> {
        self.groups.iter().filter_map(Group::level).max()
    }

    /// Every finding with its group, gravest first.
    pub fn findings(&self) -> Vec<(&Group, &Finding)> {
        let mut findings = Vec::new();
        for group in &self.groups {
            let within = group.changes.iter().flat_map(|change| &change.findings);
            findings.extend(within.map(|finding| (group, finding)));
        }
        findings.sort_by_key(|(_, finding)| (std::cmp::Reverse(finding.level), finding.rule));
        findings
    }

    fn of(
        groups: Vec<Group>,
        unchanged: usize,
        basis: Basis,
        identity: &str,
        context: &Context<'_>,
    ) -> Self {
        let mut totals = Totals::of(&groups, unchanged);
        let groups = change::fold(groups);
        totals.count_findings(&groups);
        Self {
            server: context.server.into(),
            identity: identity.into(),
            scope: context.scope.map(Into::into),
            file: None,
            basis,
            old: None,
            new: None,
            expands: summary::expansions(&groups),
            groups,
            totals,
            code: None,
        }
    }

    /// Adds a finding about the server as a whole.
    fn remark(&mut self, action: Action, finding: Finding) {
        let name = Some(self.server.as_str().into());
        let (old, new) = match action {
            Action::Removed => (name.as_ref(), None),
            Action::Added => (None, name.as_ref()),
            _ => (None, None),
        };
        let change = Change::new(&At::named("server"), old, new).with([finding]);
        self.insert(Group::new(None, "subject", action, vec![change]));
    }

    fn insert(&mut self, group: Group) {
        let place = self
            .groups
            .partition_point(|other| other.level() > group.level());
        self.groups.insert(place, group);
        self.totals.count_findings(&self.groups);
    }
}

/// Whichever of `olds` leaves the least of `seen` to review.
fn nearest_to<'a>(
    olds: impl IntoIterator<Item = &'a Subject>,
    seen: &Seen<'_>,
) -> Option<&'a Subject> {
    olds.into_iter().min_by_key(|old| {
        let launch = seen
            .launch
            .map(|new| launch::distance(old.launch.as_ref(), new));
        let items = seen
            .observation
            .map(|new| old.mismatches(new, seen.guarded).len());
        (old.identity != seen.identity, launch, items)
    })
}
