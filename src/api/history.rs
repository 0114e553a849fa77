//! The `ClaimHistory` kind, which lists what was applied for a claim.

use k8s_openapi::jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::json::is_false;
use super::record::RecordedClaim;
use super::status::PlanSummary;
use crate::base::identity::{ClaimKey, hash};

/// What was applied for the claims that have had one kind and name. It has no owner, so it stays
/// when the claim is deleted.
#[derive(CustomResource, JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "claimform.dev",
    version = "v1alpha1",
    kind = "ClaimHistory",
    namespaced,
    doc = "What was applied for a claim, and who approved it. Only the controller writes it.",
    printcolumn(name = "Kind", type_ = "string", json_path = ".spec.claim.kind"),
    printcolumn(name = "Claim", type_ = "string", json_path = ".spec.claim.name"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
pub struct ClaimHistorySpec {
    /// The claim. The history is in the claim's namespace, or else in the controller's.
    pub claim: RecordedClaim,
    /// The entries, the oldest first.
    #[serde(default)]
    pub entries: Vec<HistoryEntry>,
    /// How many older entries have been dropped, to keep the history small.
    #[serde(default)]
    pub dropped: usize,
}

impl ClaimHistory {
    /// Returns the name of a claim's history. This must never change, or histories would be lost.
    pub fn name_for(claim: &ClaimKey) -> String {
        let name: String = claim.name.chars().take(40).collect();
        let hash = hash(&[&claim.group, &claim.kind, &claim.name]);
        format!("{}-{hash}", name.trim_end_matches(['-', '.']))
    }

    /// Returns its name in the controller's namespace, which holds the histories of claims that are
    /// cluster-scoped or whose namespace has gone. This must never change either.
    pub fn name_outside_its_namespace(claim: &ClaimKey) -> String {
        format!("{}-{}", Self::name_for(claim), hash(&[&claim.namespace]))
    }
}

/// One apply, destroy, retention or move of one stage.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoryEntry {
    /// Tells the entry from all others. For a plan that claimform has read, it is the plan's id.
    pub id: String,
    /// The stage's name, followed by `/KEY` if it has `forEach`.
    pub stage: String,
    /// What was done.
    pub action: HistoryAction,
    /// When it was started. For a stage with `autoApprove: true`, this is when it ended.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// True if it succeeded, and false if it failed. It is absent until a result has been seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub succeeded: Option<bool>,
    /// True if the claim had been deleted.
    #[serde(default, skip_serializing_if = "is_false")]
    pub claim_deleted: bool,
    /// The claim's generation at the time.
    pub generation: i64,
    /// The revision that the claim was rendered from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// The ModulePackage that ran.
    pub package: String,
    /// The plan, without values. A stage with `autoApprove: true` has only its cause here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanSummary>,
    /// The claim that had the stage before a move, as `NAMESPACE/NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved_from: Option<String>,
    /// The approvals that let it apply. There are none if it needed none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<GivenApproval>,
}

/// What was done to a stage.
#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HistoryAction {
    /// A plan was applied.
    Apply,
    /// Its resources were destroyed, with no plan to judge.
    Destroy,
    /// It was removed, and its resources were kept.
    Retain,
    /// The claim took it over from another.
    Move,
}

/// A copy of a `PlanApproval`, which is itself deleted with its claim.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GivenApproval {
    /// The approver's user name, if the approval had one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approver: Option<String>,
    /// The approver's comment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    /// When the approval was created.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub at: Option<Timestamp>,
    /// True if it was given for a preview, before the plan was made.
    #[serde(default, skip_serializing_if = "is_false")]
    pub in_advance: bool,
}
