//! The input of every output format.

use serde_json::Value;

use crate::api::CompositionSpec;

/// The claim API that one Composition declares.
pub struct Api {
    pub composition: CompositionSpec,
    /// The CRD that the controller would create.
    pub crd: Value,
    /// The schema of `spec` as a claim's author should write it, with only current spellings.
    pub spec: Value,
}

impl Api {
    /// Returns the schema of a whole claim.
    pub fn root(&self) -> &Value {
        &self.crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    }
}
