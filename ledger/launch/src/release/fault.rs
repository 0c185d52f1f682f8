//! What went wrong with a release, and what to do about it.

use std::io;

use consent_proof::text::visible;
use consent_verdict::subject::launch::{Scrubber, redact};

use crate::LaunchError;

/// Why a step failed, before it is known of which package to say so.
#[derive(Debug)]
pub(crate) enum Fault {
    NeedsBuild,
    Known(LaunchError),
    Other(String),
}

pub(crate) type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    /// This fault as an error about the package `name`, without any of `secrets`.
    pub fn about(self, name: &str, secrets: &Scrubber) -> LaunchError {
        let package = visible(name).into();
        let cause = match self {
            Self::NeedsBuild => return LaunchError::NeedsBuild { package },
            Self::Known(error) => return error,
            Self::Other(cause) => cause,
        };
        let words = cause.split(' ').map(|word| {
            if word.contains("://") {
                redact(word)
            } else {
                word.into()
            }
        });
        let cause = Vec::from_iter(words).join(" ");
        let says = |marks: &[&str]| marks.iter().any(|mark| cause.contains(mark));
        let remedy = if says(&["ENOSPC", "No space left", "os error 112", "quota exceeded"]) {
            "; the disk is full, so free some space and try again"
        } else if says(&[
            "ECONN",
            "ENOTFOUND",
            "EAI_AGAIN",
            "ETIMEDOUT",
            "E500",
            "E502",
            "E503",
            "Failed to fetch",
        ]) {
            "; check that the registry can be reached, and try again"
        } else if says(&["E401", "E403", "401 Unauthorized"]) {
            "; check your token for the registry, and declare its variable with --env if a guard needs it"
        } else if says(&["EINTEGRITY"]) {
            "; the registry's archive does not have the hash that it lists, so use another mirror"
        } else if says(&["No interpreter found"]) {
            "; install that Python, as with `uv python install`"
        } else {
            ""
        };
        LaunchError::Release {
            package,
            cause: format!(
                "{}{remedy}",
                visible(&secrets.text(cause.trim_end_matches('.')))
            ),
        }
    }
}

impl From<LaunchError> for Fault {
    fn from(error: LaunchError) -> Self {
        Self::Known(error)
    }
}

impl From<String> for Fault {
    fn from(cause: String) -> Self {
        Self::Other(cause)
    }
}

impl From<&str> for Fault {
    fn from(cause: &str) -> Self {
        Self::Other(cause.into())
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Other(error.to_string())
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::Other(format!("an answer could not be read: {error}"))
    }
}
