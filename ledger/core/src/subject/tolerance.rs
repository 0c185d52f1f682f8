//! Differences that a reviewer has accepted as noise.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Kind;

/// One accepted difference, in one field or list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tolerance {
    /// The list.
    pub list: Kind,
    /// The item's key, or none for the whole list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<String>,
    /// A JSON pointer to the field within the item.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub field: String,
    /// What may differ.
    pub rule: Rule,
}

/// What a tolerance lets differ.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// The same array elements or comma-separated items, in any order.
    Unordered,
    /// A guard serves the approved value in place of the live one.
    Frozen,
    /// Items may be missing.
    Subset,
    /// Not pinned. Only for the resource list and the version that the server reports.
    Live,
}
