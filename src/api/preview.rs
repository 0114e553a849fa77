//! The kinds `Preview` and `ClusterPreview`, which ask for plans of changes that are not applied.
//!
//! They are two kinds because they are two rights. A claim's values are data, whereas a package or a
//! Composition is code that would run with a runner's credentials.

use k8s_openapi::jiff::Timestamp;
use kube::{CustomResource, KubeSchema};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The longest `timeoutSeconds` of a preview.
pub const MAX_PREVIEW_SECONDS: i32 = 6 * 3600;

/// Asks for plans of new or edited claims of one kind, in the preview's own namespace. These fields
/// are immutable.
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "claimform.dev",
    version = "v1alpha1",
    kind = "Preview",
    namespaced,
    status = "PreviewStatus",
    doc = "Plans new values of claims in its namespace, and changes nothing.",
    printcolumn(name = "ID", type_ = "string", json_path = ".status.id"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Claims", type_ = "integer", json_path = ".status.claims"),
    printcolumn(name = "Finished", type_ = "integer", json_path = ".status.finished"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[x_kube(validation = Rule::new("self == oldSelf").message("a preview is immutable; make another"))]
#[serde(rename_all = "camelCase")]
pub struct PreviewSpec {
    /// The API group of the claims.
    #[schemars(length(min = 1, max = 253))]
    pub group: String,
    /// The plural name of their kind, such as `postgreses`. An admission policy checks that whoever
    /// creates the preview may edit that resource.
    #[schemars(length(min = 1, max = 63))]
    pub resource: String,
    /// The claims' whole manifests.
    #[schemars(schema_with = "manifests")]
    pub claims: Vec<Value>,
    /// No plan is started later than this after the preview's creation. The default is 1800.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MAX_PREVIEW_SECONDS))]
    pub timeout_seconds: Option<i32>,
}

/// Asks for plans of every claim that these Compositions, packages and claims would change. These
/// fields are immutable.
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "claimform.dev",
    version = "v1alpha1",
    kind = "ClusterPreview",
    status = "PreviewStatus",
    doc = "Plans changed Compositions and packages for all their claims, and changes nothing.",
    printcolumn(name = "ID", type_ = "string", json_path = ".status.id"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Claims", type_ = "integer", json_path = ".status.claims"),
    printcolumn(name = "Finished", type_ = "integer", json_path = ".status.finished"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[x_kube(validation = Rule::new("self == oldSelf").message("a preview is immutable; make another"))]
#[serde(rename_all = "camelCase")]
pub struct ClusterPreviewSpec {
    /// The whole manifests of new or changed Compositions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "manifests")]
    pub compositions: Vec<Value>,
    /// The whole manifests of new or changed packages.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "manifests")]
    pub packages: Vec<Value>,
    /// The whole manifests of new or edited claims, each with its namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "manifests")]
    pub claims: Vec<Value>,
    /// If this is set, the only claims that are planned besides `claims` are in this namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// No plan is started later than this after the preview's creation. The default is 1800.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MAX_PREVIEW_SECONDS))]
    pub timeout_seconds: Option<i32>,
}

/// How far a preview has come. Its plans are in the reports that have its id as their label
/// `claimform.dev/preview`.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PreviewStatus {
    /// The id by which `claimform plan` and `claimform approve` find the plans.
    pub id: String,
    /// What the preview is doing.
    pub phase: PreviewPhase,
    /// Why it was refused, or why it has left claims out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The number of claims that the change affects.
    pub claims: usize,
    /// The number of those that have been dealt with, whether or not they could be planned.
    pub finished: usize,
    /// The first 100 of the affected claims that have no report, as `KIND.GROUP/NAMESPACE/NAME`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unreported: Vec<String>,
    /// When the preview and its reports are deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub expires_at: Option<Timestamp>,
}

/// What a preview is doing.
#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PreviewPhase {
    /// Plans are being made.
    #[default]
    Planning,
    /// No more plans will be made.
    Finished,
    /// The objects in it are not valid, or a limit was reached, so nothing was planned.
    Refused,
}

/// Returns the schema of a list of whole objects of any kind.
fn manifests(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "maxItems": 2000,
        "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    })
}
