//! The `PlanApproval` kind, with which a person approves a plan that waits.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The start of the id of a plan in a preview. An approval of one is given in advance, and covers
/// the later plan that has the same inputs and the same shape.
pub const PREVIEWED_PLAN_PREFIX: &str = "preview-";
/// No approval is valid for longer than this, whatever its `expiresAt` says.
pub const MAX_APPROVAL_LIFETIME: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Names the claim and the plan to approve. The plan is applied at most once. These fields are
/// immutable.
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
    printcolumn(name = "Approver", type_ = "string", json_path = ".spec.approver"),
    printcolumn(name = "Used", type_ = "boolean", json_path = ".status.used"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[x_kube(validation = Rule::new("self == oldSelf").message("an approval is immutable; make another"))]
#[x_kube(validation = Rule::new("!self.plan.startsWith('preview-') || has(self.expiresAt)").message("an approval of a previewed plan needs expiresAt"))]
#[serde(rename_all = "camelCase")]
pub struct PlanApprovalSpec {
    /// The claim whose plan is approved. It must be in the same namespace as the approval.
    pub claim_ref: ClaimRef,
    /// The `id` of the plan, as the claim's status shows it.
    #[schemars(length(min = 1, max = 64))]
    pub plan: String,
    /// The Kubernetes user name of whoever creates the approval. An admission policy refuses any
    /// other name. An approval without a name counts only where one approver is enough.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub approver: Option<String>,
    /// Why the plan is approved. It is kept in the claim's history.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 500))]
    pub comment: Option<String>,
    /// The time after which the approval no longer counts, such as `2030-01-31T12:00:00Z`. A time
    /// that is more than 30 days after the approval's creation counts as 30 days.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub expires_at: Option<String>,
}

impl PlanApproval {
    /// Returns whether the approval has let a plan apply.
    pub fn is_used(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.used)
    }

    /// Returns the id of the live plan that it has been tied to.
    pub fn bound_plan(&self) -> Option<&str> {
        self.status.as_ref()?.plan.as_deref()
    }

    /// Returns when it expires, if it does. One whose time cannot be read has expired already.
    pub fn expiry(&self) -> Option<Timestamp> {
        let wanted: Timestamp = self.spec.expires_at.as_ref()?.parse().unwrap_or_default();
        let created = self.metadata.creation_timestamp.as_ref();
        let latest = created.and_then(|it| it.0.checked_add(MAX_APPROVAL_LIFETIME).ok());
        Some(latest.map_or(wanted, |latest| latest.min(wanted)))
    }
}

/// A reference to a claim in the same namespace.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimRef {
    /// The claim's `GROUP/VERSION`. Only the group has to match.
    pub api_version: String,
    /// The claim's kind.
    pub kind: String,
    /// The claim's name.
    pub name: String,
}

/// Says whether the approval has been used.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[schemars(extend("default" = {"used": false}))]
pub struct PlanApprovalStatus {
    /// True once the controller has allowed the plan to apply.
    #[serde(default)]
    pub used: bool,
    /// The id of the one live plan that it covers. An approval of a previewed plan gets this before
    /// that plan is applied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
}
