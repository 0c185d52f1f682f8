//! What a review of code found, as data for any renderer.

use consent_proof::{Time, statement::CodeFinding, text::clip};
use serde::Serialize;

use crate::{Action, Change, Level};

/// Every lookup of a server brings its votes, so they must stay small.
const MOST_WARNINGS: usize = 8;

/// What changed in the code between two releases. With no earlier one, it is a profile.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct CodeReview {
    /// `npm` or `pypi`.
    pub registry: String,
    /// The package's name.
    pub name: String,
    /// The earlier version; none for a profile.
    pub old: Option<String>,
    /// The version under review.
    pub new: String,
    /// When the review was made.
    pub time: Time,
    /// Each package whose bytes differ, the release's own first.
    pub packages: Vec<PackageChange>,
    /// How many packages have the same bytes as before.
    pub unchanged: usize,
    /// Whether every changed line is included, and not only those of a small change.
    pub is_whole: bool,
    /// The findings, gravest first, one to a change. `field` is the place, and `new` the code
    /// there. A [`crate::Diff`] has them as its group `code`.
    #[serde(skip)]
    pub findings: Vec<Change>,
    /// The same with every line, if this is [`CodeReview::abridged`].
    #[serde(skip)]
    pub(super) whole: Option<std::sync::Arc<Self>>,
}

impl CodeReview {
    /// The grade of the gravest finding.
    pub fn level(&self) -> Option<Level> {
        self.findings.iter().filter_map(Change::level).max()
    }

    /// The gravest findings, as a vote carries them.
    pub fn warnings(&self) -> Vec<CodeFinding> {
        let findings = self.findings.iter().flat_map(|change| &change.findings);
        let grave = findings.filter(|finding| finding.level >= Level::Medium);
        let warnings = grave.take(MOST_WARNINGS).map(|finding| CodeFinding {
            level: finding.level.name().into(),
            message: clip(&finding.message, 200).into(),
            place: clip(&finding.field, 160).into(),
            rule: finding.rule.id().into(),
        });
        warnings.collect()
    }

    /// The release's own package, unless only its dependencies changed.
    pub fn own(&self) -> Option<&PackageChange> {
        self.packages
            .first()
            .filter(|package| package.name == self.name)
    }
}

/// A package that was added, removed, or moved to other bytes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct PackageChange {
    /// Its name.
    pub name: String,
    /// The version that it is compared with; none if it is new.
    pub old: Option<String>,
    /// Its version now; none if it is gone.
    pub new: Option<String>,
    /// What the registry says of the version now.
    pub published: Publication,
    /// Whether all of it could be read. If not, the files and counts are incomplete.
    pub is_read: bool,
    /// The files that differ. A package that is gone has none.
    pub files: Vec<FileChange>,
}

impl PackageChange {
    /// The files that can run.
    pub fn code(&self) -> impl Iterator<Item = &FileChange> {
        self.files.iter().filter(|file| file.role == Role::Code)
    }

    /// How many lines were added to or removed from the files that can run.
    pub fn lines_changed(&self) -> usize {
        self.code().map(|file| file.added + file.removed).sum()
    }
}

/// What a registry says of a release. Each part is `None` where it is unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Publication {
    /// When it was published.
    pub time: Option<Time>,
    /// By whom.
    pub publisher: Option<String>,
    /// Whether it has an attestation of the source that it was built from.
    pub provenance: Option<bool>,
}

/// What a file is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// It can run, or code can read it.
    Code,
    /// A test that no code loads.
    Test,
    /// Documentation, types or a source map that no code loads.
    Documentation,
}

/// A file that differs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct FileChange {
    /// Its path in the package.
    pub path: String,
    /// What happened to it.
    pub action: Action,
    /// What it is for.
    pub role: Role,
    /// Whether it is text. Other files have no lines.
    pub is_text: bool,
    /// Lines added. A minified line counts once for each statement.
    pub added: usize,
    /// Lines removed.
    pub removed: usize,
    /// The changed lines with those around them, if the change is small or all were asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hunks: Vec<Hunk>,
}

/// A run of lines.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
pub struct Hunk {
    /// The number of the first in the new file.
    pub line: usize,
    /// Each line after its mark: `+`, `-`, or a space for one that is unchanged.
    pub lines: Vec<String>,
}
