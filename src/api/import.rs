//! The `ClaimImport` kind, with which the platform team brings what exists under a claim.

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::json::is_false;
use super::record::RecordedClaim;

/// The key of the compressed state in the Secret that an import names.
pub const ADOPTED_STATE_KEY: &str = "state.gz";

/// Names existing resources, or a state, for one stage of a claim. The claim need not exist yet.
/// These fields are immutable.
// It is cluster-scoped because a plan reads the resources with the runner's credentials, and shows
// them to the claim's author. So that author must not be able to choose them.
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "claimform.dev",
    version = "v1alpha1",
    kind = "ClaimImport",
    category = "claimform",
    status = "ClaimImportStatus",
    selectable = ".spec.claim.group",
    selectable = ".spec.claim.kind",
    selectable = ".spec.claim.namespace",
    selectable = ".spec.claim.name",
    doc = "Brings existing resources, or an existing state, under one stage of a claim, once.",
    printcolumn(name = "Kind", type_ = "string", json_path = ".spec.claim.kind"),
    printcolumn(
        name = "Namespace",
        type_ = "string",
        json_path = ".spec.claim.namespace"
    ),
    printcolumn(name = "Claim", type_ = "string", json_path = ".spec.claim.name"),
    printcolumn(name = "Stage", type_ = "string", json_path = ".spec.stage"),
    printcolumn(name = "Used", type_ = "boolean", json_path = ".status.used"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[x_kube(validation = Rule::new("self == oldSelf").message("an import is immutable; delete it, and make another"))]
#[x_kube(validation = Rule::new("has(self.resources) || has(self.state)").message("give resources or a state"))]
pub struct ClaimImportSpec {
    /// The claim.
    pub claim: RecordedClaim,
    /// The stage's name, followed by `/KEY` if it has `forEach`. It can be left out if the claim has
    /// only one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 400))]
    pub stage: Option<String>,
    /// The resources to import.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 500))]
    pub resources: Vec<ImportedResource>,
    /// A state to copy into the stage's own. `claimform adopt` writes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<AdoptedState>,
}

/// One resource that exists already.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImportedResource {
    /// Its address in the stage's module, such as `aws_s3_bucket.this[0]`.
    #[schemars(length(min = 1, max = 1000))]
    pub address: String,
    /// The id by which its provider imports it.
    #[schemars(length(min = 1, max = 2000))]
    pub id: String,
}

/// A state that another tool has managed so far.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AdoptedState {
    /// The name of the Secret in the runner namespace that holds it.
    #[schemars(length(max = 253), regex(pattern = "^[a-z0-9][a-z0-9.-]*$"))]
    pub secret_name: String,
    /// If this is true, the stage may have built resources already, and the next plan destroys
    /// them.
    #[serde(default, skip_serializing_if = "is_false")]
    pub destroy_existing: bool,
}

/// Says whether the import has been carried out.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[schemars(extend("default" = {"used": false}))]
pub struct ClaimImportStatus {
    /// True once its plan has been applied, or has come out empty. It then has no more effect.
    #[serde(default)]
    pub used: bool,
}

impl ClaimImport {
    /// Returns whether it is still to be carried out.
    pub fn is_open(&self) -> bool {
        self.metadata.deletion_timestamp.is_none()
            && !self.status.as_ref().is_some_and(|it| it.used)
    }
}
