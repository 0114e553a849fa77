//! The parts of OpenTofu's JSON plan that describe one change.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

/// One of OpenTofu's actions on a resource. One that a later OpenTofu adds fails to parse, so its
/// plan waits for a person.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    NoOp,
    Read,
    /// Opens an ephemeral resource, which is not kept in the state.
    Open,
    Create,
    Update,
    Delete,
    Forget,
}

/// An item of `resource_changes` or `resource_drift`.
#[derive(Deserialize)]
pub struct StoredResource<C> {
    pub address: String,
    pub previous_address: Option<String>,
    pub mode: String,
    #[serde(rename = "type")]
    pub type_: String,
    pub action_reason: Option<String>,
    pub change: C,
}

/// A change whose values are skipped.
#[derive(Deserialize)]
pub struct StoredActions {
    pub actions: Vec<Step>,
}

/// A change to a resource or an output. Each of the three marks mirrors its value, and is `true`
/// where that is sensitive or unknown.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StoredValues {
    pub before: Value,
    pub after: Value,
    pub before_sensitive: Value,
    pub after_sensitive: Value,
    pub after_unknown: Value,
    /// Each path is a list of keys and indexes.
    pub replace_paths: Vec<Vec<Value>>,
}

/// A change to a resource.
#[derive(Deserialize)]
pub struct StoredChange {
    pub actions: Vec<Step>,
    pub importing: Option<IgnoredAny>,
    #[serde(flatten)]
    pub values: StoredValues,
}
