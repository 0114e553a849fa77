//! The `PlanReport` kind, which shows plans with their values to those who may edit or approve a
//! claim.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::approval::ClaimRef;
use super::json::is_false;
use super::status::{PlanSummary, ResourceAction};

/// The plan that one stage waits on, or the plans of one claim in a preview. Secrets are masked.
#[derive(CustomResource, JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "claimform.dev",
    version = "v1alpha1",
    kind = "PlanReport",
    namespaced,
    doc = "A claim's plans, with each attribute before and after. Only the controller writes it.",
    printcolumn(name = "Kind", type_ = "string", json_path = ".spec.claimRef.kind"),
    printcolumn(name = "Claim", type_ = "string", json_path = ".spec.claimRef.name"),
    printcolumn(name = "Preview", type_ = "string", json_path = ".spec.preview"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct PlanReportSpec {
    /// The claim, which is in the same namespace.
    pub claim_ref: ClaimRef,
    /// The revision that the claim was rendered from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// The id of the preview that made the plans. It is absent for a live plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<String>,
    /// The number of claims that the preview affects, in all namespaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claims_in_preview: Option<usize>,
    /// Why a preview could not plan the claim at all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_planned: Option<String>,
    /// One entry for each stage. A preview leaves out the stages whose inputs stay as they are.
    #[serde(default)]
    pub stages: Vec<StageReport>,
}

impl PlanReportSpec {
    /// Returns whether every stage of the claim was planned.
    pub fn is_complete(&self) -> bool {
        let mut stages = self.stages.iter();
        self.not_planned.is_none() && stages.all(|it| it.result != PlanResult::NotPlanned)
    }
}

/// The plan of one stage, or of one of its `forEach` keys.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StageReport {
    /// The stage's name, followed by `/KEY` if it has `forEach`.
    pub stage: String,
    /// The ModulePackage that it runs.
    pub package: String,
    /// What becomes of the plan.
    pub result: PlanResult,
    /// Why the plan is denied or was not made, or what an approver must know beyond the plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The plan's id, cause, shape and counts. Its `omitted` counts the resources that are left out
    /// of this report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanSummary>,
    /// Why the attributes have no values, if they have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld: Option<String>,
    /// The resources that it changes, the most harmful change first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<ResourceReport>,
    /// The module's outputs that it changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<AttributeReport>,
    /// How many outputs are left out, to keep the report small.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub omitted_outputs: Option<usize>,
}

/// What becomes of a plan. These are in order, the one that needs most attention first.
#[derive(
    JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize,
)]
pub enum PlanResult {
    /// No plan could be made, so the stage may change in any way.
    #[default]
    NotPlanned,
    /// A `deny` rule refuses it.
    Denied,
    /// It waits for a person.
    NeedsApproval,
    /// `autoApprove` lets it apply.
    Automatic,
    /// The stage has `observeOnly`, so it is never applied.
    Observed,
    /// The stage is removed, and its resources are kept.
    Retained,
    /// It changes nothing.
    NoChanges,
}

/// What a plan does to one resource.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResourceReport {
    /// The resource's address, with secrets masked.
    pub address: String,
    /// What the plan does to it.
    pub action: ResourceAction,
    /// OpenTofu's reason for the action, such as `replace_because_tainted`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The attributes that change. Those that force a replacement come first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attributes: Vec<AttributeReport>,
    /// How many attributes are left out, to keep the report small.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub omitted: Option<usize>,
}

/// One attribute or output that changes.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttributeReport {
    /// Its path, such as `tags.Name` or `ingress[0].port`.
    pub path: String,
    /// Its value before, as JSON text, or a note in brackets such as `(sensitive)`. It is absent if
    /// the attribute was not set, or if values are withheld.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<String>,
    /// Its value afterwards, in the same form.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
    /// True if this change makes OpenTofu replace the resource.
    #[serde(default, skip_serializing_if = "is_false")]
    pub forces_replacement: bool,
}
