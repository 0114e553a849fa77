use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Lets one plan of one claim apply, once.
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "claimform.dev",
    version = "v1alpha1",
    kind = "PlanApproval",
    namespaced,
    category = "claimform",
    status = "PlanApprovalStatus",
    doc = "Lets one plan of one claim in its namespace apply, once.",
    printcolumn(name = "Kind", type_ = "string", json_path = ".spec.claimRef.kind"),
    printcolumn(name = "Claim", type_ = "string", json_path = ".spec.claimRef.name"),
    printcolumn(name = "Plan", type_ = "string", json_path = ".spec.plan"),
    printcolumn(name = "Used", type_ = "boolean", json_path = ".status.used"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[x_kube(validation = Rule::new("self == oldSelf").message("an approval is immutable; make another"))]
#[serde(rename_all = "camelCase")]
pub struct PlanApprovalSpec {
    /// The claim, in the approval's own namespace.
    pub claim_ref: ClaimRef,
    /// The plan's `id`, from the claim's status.
    #[schemars(length(min = 1, max = 64))]
    pub plan: String,
}

#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimRef {
    /// `GROUP/VERSION`; any version of the group will do.
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

/// Whether the approval has been used.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[schemars(extend("default" = {"used": false}))]
pub struct PlanApprovalStatus {
    /// Its plan has been let through.
    #[serde(default)]
    pub used: bool,
}
