//! The folders that differ from machine to machine.

use super::{Part, Place, value::cut};

/// Where the home and the project are on this machine.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Places {
    /// The user's home, with no separator at its end.
    pub home: Option<String>,
    /// The project's root, with no separator at its end.
    pub project: Option<String>,
    /// The launch belongs to the project, so a record names paths in it by `project`. Otherwise it
    /// runs from any folder, and the project only serves to match.
    pub in_project: bool,
}

impl Place {
    /// How the place is written in paths and reviews.
    pub fn mark(self) -> &'static str {
        match self {
            Self::Home => "<home>",
            Self::Project => "<project>",
        }
    }
}

impl Places {
    pub(super) fn folder(&self, place: Place) -> Option<&str> {
        match place {
            Place::Home => self.home.as_deref(),
            Place::Project => self.project.as_deref(),
        }
    }

    /// Appends `text` to `parts`, with each mention of a place as that place.
    pub(super) fn push_text(&self, text: &str, parts: &mut Vec<Part>) {
        let mut done = 0;
        for (at, _) in text.char_indices() {
            if at < done || cut(text, 0..at).ends_with(continues_path) {
                continue;
            }
            if let Some((place, length)) = self.at_start(cut(text, at..text.len())) {
                parts.extend((at > done).then(|| Part::Text(cut(text, done..at).into())));
                parts.push(Part::Place(place));
                done = at + length;
            }
        }
        parts.extend((done < text.len()).then(|| Part::Text(cut(text, done..text.len()).into())));
    }

    /// The deepest place that `text` begins with, and its length there.
    fn at_start(&self, text: &str) -> Option<(Place, usize)> {
        let project = self.in_project.then_some(Place::Project);
        (project.into_iter().chain([Place::Home]))
            .filter_map(|place| {
                let folder = self.folder(place).filter(|folder| folder.len() > 1)?;
                let rest = text.strip_prefix(folder)?;
                (!rest.starts_with(continues_path)).then_some((place, folder.len()))
            })
            .max_by_key(|&(_, length)| length)
    }

    /// `path` as a record holds it.
    pub fn abbreviate(&self, path: &str) -> String {
        match self.at_start(path) {
            Some((place, length)) => format!("{}{}", place.mark(), cut(path, length..path.len())),
            None => path.into(),
        }
    }

    /// The path on this machine that a record's `path` stands for.
    pub fn expand(&self, path: &str) -> Option<String> {
        for place in [Place::Home, Place::Project] {
            if let Some(rest) = path.strip_prefix(place.mark()) {
                return Some(format!("{}{rest}", self.folder(place)?));
            }
        }
        Some(path.into())
    }
}

fn continues_path(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '.' | '-' | '_')
}
