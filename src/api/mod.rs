//! Our kinds, as types. `crds/` is generated from them, and their doc comments become the text
//! of `kubectl explain`.

// Clippy takes two printer columns of one type for a repeated attribute.
#![allow(clippy::duplicated_attributes)]

mod approval;
mod composition;
pub mod labels;
mod package;
mod packed;
mod record;
mod revision;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use schemars::{Schema, SchemaGenerator, json_schema};

pub use approval::*;
pub use composition::*;
pub use package::*;
pub use packed::*;
pub use record::*;
pub use revision::*;

pub const GROUP: &str = "claimform.dev";

pub type JsonMap = serde_json::Map<String, serde_json::Value>;

/// Moves the values in, where `json!` would copy each.
pub fn json_object<const N: usize>(fields: [(&str, serde_json::Value); N]) -> serde_json::Value {
    let mut object = JsonMap::new();
    object.extend(fields.map(|(name, value)| (name.to_owned(), value)));
    object.into()
}

pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        ModulePackage::crd(),
        Composition::crd(),
        CompositionRevision::crd(),
        PlanApproval::crd(),
        ClaimRecord::crd(),
    ]
}

/// Left to schemars, a free-form map gets a schema under which the API server prunes its content.
fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

fn is_false(flag: &bool) -> bool {
    !flag
}
