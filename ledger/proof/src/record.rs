//! An entry with its statement.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::log::Entry;

/// An entry with its statement, as stored. Nothing about it has been checked.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Record {
    /// The entry.
    pub entry: Entry,
    /// The signed statement.
    #[cfg_attr(feature = "schemas", schemars(with = "crate::statement::Signed"))]
    pub signed: Box<RawValue>,
}
