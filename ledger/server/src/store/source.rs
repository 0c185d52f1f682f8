//! What copying a log needs of the place that it is copied from.

use std::ops::Range;

use consent_proof::Digest;

use super::Frame;
use crate::error::Result;

/// Somewhere that a log can be copied from. Nothing that it gives is believed unchecked.
pub(crate) trait LogSource {
    /// Some or all of the records at `indexes`, from the first on.
    fn frames(&mut self, indexes: Range<u64>) -> Result<Vec<Frame>>;

    /// A subject, unless it was erased.
    fn subject(&mut self, digest: Digest) -> Result<Option<Vec<u8>>>;
}
