//! Our kinds, as types. `crds/` is generated from them, and their doc comments become the text
//! of `kubectl explain`.

// Clippy takes two printer columns of one type for a repeated attribute.
#![allow(clippy::duplicated_attributes)]

mod approval;
mod composition;
mod engine;
mod history;
mod import;
mod json;
pub mod labels;
mod package;
mod packed;
mod plan_report;
mod preview;
mod reason;
mod record;
mod replacement;
mod revision;
mod run_log;
mod status;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

pub use approval::*;
pub use composition::*;
pub use engine::Engine;
pub use history::*;
pub use import::*;
pub use json::{JsonMap, json_object};
pub use package::*;
pub use packed::*;
pub use plan_report::*;
pub use preview::*;
pub use reason::*;
pub use record::*;
pub use replacement::*;
pub use revision::*;
pub use run_log::*;
pub use status::*;

/// The API group of our own kinds.
pub const GROUP: &str = "claimform.dev";

/// Returns the CRDs of our own kinds.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        ModulePackage::crd(),
        Composition::crd(),
        CompositionRevision::crd(),
        PlanApproval::crd(),
        ClaimRecord::crd(),
        ClaimImport::crd(),
        RunLog::crd(),
        PlanReport::crd(),
        ClaimHistory::crd(),
        Preview::crd(),
        ClusterPreview::crd(),
    ]
}
