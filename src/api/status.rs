//! The status of a claim, which the controller writes and the CLI reads.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::json::{JsonMap, is_false};

/// The claim's progress and results, written by claimform.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClaimStatus {
    /// The generation of the claim that this status describes.
    pub observed_generation: i64,
    /// `Ready` is always present. While it is false, either `Reconciling` or `Stalled` is true.
    pub conditions: Vec<Condition>,
    /// What claimform has made for the claim.
    pub claimform: ClaimDetails,
    /// The fields that the Composition maps into the status.
    #[serde(flatten)]
    pub fields: JsonMap,
}

impl ClaimStatus {
    /// Returns the condition of this type.
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions.iter().find(|it| it.type_ == type_)
    }
}

/// What claimform has made for the claim.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClaimDetails {
    /// The Composition that serves the claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub composition: Option<String>,
    /// The CompositionRevision that the claim is rendered from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// The claim has been deleted, and the claims that read it may still use its values.
    #[serde(skip_serializing_if = "is_false")]
    pub readable: bool,
    /// The claim that may take this one over, as `NAMESPACE/NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moving_to: Option<String>,
    /// The namespace of the claim's approvals, plans and logs, if that is not the claim's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review_namespace: Option<String>,
    /// The name of the connection Secret, once it is up to date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection_secret: Option<String>,
    /// The stages in the order in which they are applied, with one entry for each `forEach` key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stages: Option<Vec<StageStatus>>,
}

/// The progress of one stage, or of one of its `forEach` keys.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StageStatus {
    /// The stage's name in the Composition.
    pub name: String,
    /// Its `forEach` key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// What the stage is doing.
    pub phase: StagePhase,
    /// What it waits for, or what went wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The plan that waits, or the difference that an observing stage has found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanSummary>,
    /// How often its plan or its apply has failed, and when that is tried again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    /// The lock on its state that has stopped its last run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lock: Option<StateLock>,
    /// When its resources were last compared with its inputs, by a drift check or an apply.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub last_checked_at: Option<Timestamp>,
    /// The ModulePackage that it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    /// Why that package should no longer be used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deprecated: Option<String>,
    /// Its Terraform object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_ref: Option<ResourceRef>,
}

/// What a stage is doing.
#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum StagePhase {
    /// It waits for an earlier stage, for its package, or for the claim to be resumed.
    #[default]
    Waiting,
    /// Its `when` is false, or its `forEach` has no keys.
    Skipped,
    /// A plan is being made.
    Planning,
    /// A plan waits for a person to approve it.
    AwaitingApproval,
    /// A plan is being applied.
    Applying,
    /// Its inputs are applied.
    Ready,
    /// Its inputs were applied, and the infrastructure has changed since.
    Drifted,
    /// Its last run failed, or it cannot run. The message says why.
    Failed,
    /// It is being destroyed or retained.
    Deleting,
}

/// What a plan would do. It holds no values.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanSummary {
    /// The id that a PlanApproval must name. A plan that cannot be approved has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Why there is a plan.
    pub cause: PlanCause,
    /// What has changed since the stage was last applied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub triggers: Vec<Trigger>,
    /// A hash of its addresses, actions, changed paths and causes of replacement. Plans of one
    /// shape differ only in their values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shape: Option<String>,
    /// When it was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub since: Option<Timestamp>,
    /// How many people have approved it, if it needs more than one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approvals: Option<ApprovalCount>,
    /// The counts of its changes, unless it is unreadable.
    #[serde(flatten)]
    pub counts: Option<PlanCounts>,
    /// The resources that it changes, the most harmful change first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Vec<PlannedResource>>,
    /// How many resources are left out of `resources`, to keep the status small.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub omitted: Option<usize>,
    /// Why claimform could not read the plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreadable: Option<String>,
}

impl PlanSummary {
    /// Returns a summary that has only a cause.
    pub fn new(cause: PlanCause) -> Self {
        Self {
            id: None,
            cause,
            triggers: Vec::new(),
            shape: None,
            since: None,
            approvals: None,
            counts: None,
            resources: None,
            omitted: None,
            unreadable: None,
        }
    }
}

/// Why there is a plan.
#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PlanCause {
    /// The stage has no state yet.
    Create,
    /// The stage's inputs or its package have changed.
    Update,
    /// The inputs are applied, and the infrastructure has changed since.
    Drift,
    /// The stage is no longer part of the claim.
    Remove,
}

/// A change that has led to a plan.
#[derive(
    JsonSchema, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Trigger {
    /// A field of the claim that the stage uses was edited.
    Edit,
    /// A revision of the Composition changed the stage or its package.
    Revision,
    /// Something that the stage reads has changed: an object in `reads`, the claim's namespace, or
    /// an earlier stage's outputs.
    Read,
    /// Someone asked for a resource to be replaced.
    Replace,
}

/// The progress of a plan that several people must approve.
#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovalCount {
    /// The number of different users who have approved it.
    pub given: usize,
    /// The number who must.
    pub required: usize,
}

/// The counts of a plan's changes. A replacement counts in both `add` and `destroy`.
#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlanCounts {
    /// The number of resources that it creates.
    pub add: usize,
    /// The number of resources that it updates in place.
    pub change: usize,
    /// The number of resources that it destroys.
    pub destroy: usize,
    /// The number of resources that it removes from the state and leaves running.
    pub forget: usize,
    /// The number of resources that it imports.
    #[serde(default)]
    pub imports: usize,
    /// The number of resources that were deleted outside Terraform, and that it creates again.
    #[serde(default)]
    pub vanished: usize,
}

impl std::fmt::Display for PlanCounts {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self {
            add,
            change,
            destroy,
            ..
        } = self;
        write!(f, "{add} to add, {change} to change, {destroy} to destroy")?;
        let rare = [
            (self.forget, "to forget"),
            (self.imports, "to import"),
            (self.vanished, "deleted outside Terraform"),
        ];
        (rare.iter().filter(|(count, _)| *count > 0))
            .try_for_each(|(count, what)| write!(f, ", {count} {what}"))
    }
}

/// One resource that a plan changes.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlannedResource {
    /// The resource's address, with secrets masked.
    pub address: String,
    /// What the plan does to it.
    pub action: ResourceAction,
}

/// What a plan does to a resource. These are in order, the most harmful first.
#[derive(
    JsonSchema,
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ResourceAction {
    /// It is destroyed.
    Delete,
    /// It is destroyed or forgotten, and created again.
    Replace,
    /// It is removed from the state, and left running.
    Forget,
    /// It is updated in place.
    Update,
    /// It is created.
    Create,
    /// It exists already, and is added to the state.
    Import,
    /// It gets a new address in the state.
    Move,
}

/// The attempts of a plan or an apply that keeps failing.
#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Retry {
    /// The number of the attempt that failed last. The first is 1.
    pub attempt: u32,
    /// When the next one is due. It is absent if that needs an approval, or is due at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub next_at: Option<Timestamp>,
}

/// A lock on a Terraform state. A field is empty if the backend does not report it.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StateLock {
    /// The id that `claimform unlock` releases.
    pub id: String,
    /// The user and host that took the lock.
    pub holder: String,
    /// The operation that took it, such as `apply` or `plan`.
    pub operation: String,
    /// When it was taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub since: Option<Timestamp>,
}

/// A reference to a namespaced object.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceRef {
    /// The object's API group and version.
    pub api_version: String,
    /// The object's kind.
    pub kind: String,
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
}
