//! Why a capture fails.

use std::{fmt, io};

use consent_proof::text::visible;
use consent_verdict::subject::{
    Kind,
    manifest::{TooLarge, Unnamed},
};

use crate::{remote::Fault, wire::Malformed};

const ONLY_LISTED: &str =
    ". If it lets only certain clients sign in, approve it with --endpoint-only";

/// Why a server could not be read.
#[derive(Debug, thiserror::Error)]
pub struct CaptureError {
    /// What went wrong.
    pub cause: Cause,
    /// The end of the server's log, without secrets, and fit for a terminal.
    pub log: Vec<String>,
}

/// What went wrong in a capture.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    /// It could not be started or reached.
    #[error("could not start the server: {0}; check its command and its folder")]
    Connect(io::Error),
    /// A remote server failed.
    #[error("the server {0}{hint}", hint = if *.0 == Fault::Unauthorized { ONLY_LISTED } else { "" })]
    Remote(#[from] Fault),
    /// The same, with what it wrote about that, without secrets.
    #[error("the server {0}: {1}")]
    RemoteSaying(Fault, String),
    /// It hung.
    #[error("the server did not answer in time; if it is only slow to start, raise --timeout")]
    Timeout,
    /// It went away.
    #[error("the server {0} before it had answered; run its command by hand to see why")]
    Gone(String),
    /// It wrote without end.
    #[error("the server wrote over 128 MiB or 100,000 lines without finishing its lists")]
    Flood,
    /// It sent a reply that cannot be read safely.
    #[error("the server's reply was refused: {0}")]
    Malformed(#[from] Malformed),
    /// It answered with an error.
    #[error("the server answered `{method}` with the error {code}: {message}")]
    Refused {
        /// What was asked.
        method: &'static str,
        /// The error's code.
        code: i64,
        /// Its message, without secrets.
        message: String,
    },
    /// It speaks a revision that we do not know.
    #[error("the server speaks no protocol version that this consent knows; upgrade consent")]
    Version,
    /// A result that is no page of the list.
    #[error("the server's reply lacks its list `{}`", .0.name())]
    NoList(Kind),
    /// A fault in a list that the tools can do without.
    #[error("{1}. To approve it without its `{0}`, add --tolerate unserved:{0}")]
    InList(&'static str, Box<Self>),
    /// Its pages loop.
    #[error("the server's `{}` list never ends: its cursors repeat or run on", .0.name())]
    Endless(Kind),
    /// An item has no name.
    #[error(transparent)]
    Unnamed(#[from] Unnamed),
    /// Its manifest is past the limits.
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    /// Two different items share a name, so no approval could ever match.
    #[error("the server lists `{}` twice in `{}`, in two forms, and clients differ on which counts", visible(.1), .0.name())]
    Repeated(Kind, String),
}

impl Cause {
    /// Whether the request would have shown a client nothing either. What we only refuse to read,
    /// a client may well accept.
    pub(super) fn shows_nothing(&self) -> bool {
        matches!(
            self,
            Self::Refused { .. }
                | Self::NoList(_)
                | Self::Remote(Fault::Status(_) | Fault::Scope(_) | Fault::Unauthorized)
        )
    }
}

impl fmt::Display for CaptureError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.cause)?;
        if !self.log.is_empty() {
            f.write_str("\nThe end of its stderr:")?;
        }
        self.log
            .iter()
            .try_for_each(|line| write!(f, "\n  | {line}"))
    }
}

impl From<Cause> for CaptureError {
    fn from(cause: Cause) -> Self {
        let log = Vec::new();
        Self { cause, log }
    }
}
