//! An entry with its statement.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{log::Entry, statement::Signed};

/// An entry with its statement, as stored. Nothing about it has been checked.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Record {
    /// The entry.
    pub entry: Entry,
    /// The signed statement.
    #[schemars(with = "Signed")]
    pub signed: Box<RawValue>,
}
