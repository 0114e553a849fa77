//! What went wrong in a run, in terms that fit any engine.

use serde::{Deserialize, Serialize};

use super::wrapper::Refusal;

/// Why a run failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RunError {
    pub diagnostics: Vec<Diagnostic>,
    /// Why the wrapper stopped the run, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Refusal>,
}

/// One error of a run. Its text has yet to be masked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Diagnostic {
    /// The summary and the explanation, on one line.
    pub text: String,
    /// The address of the resource that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// The file, as a path from the module, and the line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<(String, u32)>,
    /// The variables of the stage's own module that it mentions.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<String>,
}
