//! The objects that must exist in a runner's namespace before it can start.

use serde::{Deserialize, Serialize};

use crate::objects::Key;

/// A Secret, a ConfigMap or a service account that a stage's settings name.
#[derive(Clone, Debug, PartialEq)]
pub struct Prerequisite {
    pub object: Key,
    /// The key that its data must have.
    pub key: Option<String>,
    /// The field of the settings that names it.
    pub field: &'static str,
}

/// A Secret or a ConfigMap from which a runner gets environment variables.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct EnvSource {
    pub is_secret: bool,
    pub name: String,
    /// The one key that is used. If there is none, each key becomes a variable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// What comes before the key in the name of each of those variables.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub prefix: String,
}
