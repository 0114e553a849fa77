//! The `ClaimRecord` kind, in which the controller records what it has created for a claim.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::PackedMap;
use super::json::{any_object, is_false};
use crate::base::identity::ClaimKey;

/// Records what the controller has created for one claim. The claim's author can neither read nor
/// edit it.
#[derive(CustomResource, JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "claimform.dev",
    version = "v1alpha1",
    kind = "ClaimRecord",
    category = "claimform",
    derive = "PartialEq",
    status = "ClaimRecordStatus",
    selectable = ".spec.standing",
    selectable = ".spec.claim.group",
    selectable = ".spec.claim.kind",
    selectable = ".spec.claim.namespace",
    selectable = ".spec.claim.name",
    doc = "What the controller has made for one claim. Only the controller writes it.",
    printcolumn(name = "Kind", type_ = "string", json_path = ".spec.claim.kind"),
    printcolumn(
        name = "Namespace",
        type_ = "string",
        json_path = ".spec.claim.namespace"
    ),
    printcolumn(name = "Claim", type_ = "string", json_path = ".spec.claim.name"),
    printcolumn(
        name = "Composition",
        type_ = "string",
        json_path = ".spec.composition"
    ),
    printcolumn(name = "Revision", type_ = "string", json_path = ".spec.revision"),
    printcolumn(name = "Standing", type_ = "string", json_path = ".spec.standing"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct ClaimRecordSpec {
    /// The controller's `--cluster-name`, from which the names of the claim's objects are derived.
    pub cluster_name: String,
    /// The claim that this record belongs to.
    pub claim: RecordedClaim,
    /// The name of the claim's Composition. A claim never changes its Composition.
    pub composition: String,
    /// The name of the CompositionRevision that the claim is rendered from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// Describes the claim's move to a new revision. It is set when a rollout changes `revision`,
    /// and removed when the claim has finished moving.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#move: Option<Move>,
    /// This is `Claimed` while the claim exists. It is `Retained` if the claim was deleted and its
    /// state was kept. It is `Orphaned` if the claim disappeared without its finalizer running, and
    /// its Terraform objects still run.
    pub standing: Standing,
    /// The objects of optional `reads` that existed when the claim was last rendered. If one of
    /// them disappears after the claim is deleted, the stages are not changed because of it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub optional_reads: Vec<String>,
    /// The other claims that this claim's resources may depend on, as `KIND.GROUP/NAMESPACE/NAME`.
    /// None of them is destroyed while it is listed here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claims_read: Vec<String>,
    /// True if the claim has been deleted, and has had to wait for claims that read it.
    #[serde(default, skip_serializing_if = "is_false")]
    pub deleted_in_use: bool,
    /// The status fields that were found to contain a secret, as JSON pointers. They are omitted
    /// from the claim's status while any stage has `exposesSecrets`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secret_status_fields: Vec<String>,
    /// The claim's stages, in the order in which they were created. They are deleted in reverse
    /// order.
    #[serde(default)]
    pub stages: Vec<RecordedStage>,
}

impl ClaimRecord {
    /// Returns the key of the record's claim.
    pub fn claim_key(&self) -> ClaimKey {
        self.spec.claim.key()
    }
}

impl RecordedClaim {
    /// Returns the claim's key.
    pub fn key(&self) -> ClaimKey {
        let claim = self.clone();
        ClaimKey {
            group: claim.group,
            kind: claim.kind,
            namespace: claim.namespace,
            name: claim.name,
        }
    }
}

/// The status of a claim whose CRD belongs to another team, and so has no fields for claimform's
/// status. It is not written for other claims.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClaimRecordStatus {
    /// The claim's conditions and stages, in the same form as in the status of any other claim.
    #[serde(default)]
    #[schemars(schema_with = "any_object")]
    pub claim: serde_json::Value,
}

/// A claim's unfinished move to a new revision.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    /// The last revision that the claim finished moving to.
    pub from: String,
    /// True if the claim has failed since it was moved. It then counts towards `maxFailures` until
    /// it is Ready.
    #[serde(default, skip_serializing_if = "is_false")]
    pub failed: bool,
    /// True if the claim was already failing or awaiting approval, or is moving back. It then
    /// counts towards neither `maxInFlight` nor `maxFailures`.
    #[serde(default, skip_serializing_if = "is_false")]
    pub excused: bool,
}

/// Identifies the claim that a record belongs to.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RecordedClaim {
    /// The claim's API group.
    pub group: String,
    /// The claim's kind.
    pub kind: String,
    /// The claim's namespace.
    pub namespace: String,
    /// The claim's name.
    pub name: String,
}

/// Says whether a record's claim still exists, and if not, how it went away.
#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    #[default]
    Claimed,
    Retained,
    Orphaned,
}

/// What the controller has created for one stage, or for one of its `forEach` keys.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "this is a stored format")]
pub struct RecordedStage {
    /// The stage's original name, followed by `/KEY` if it has `forEach`.
    pub name: String,
    /// The stage's current name in the same form, if it has been renamed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renamed_to: Option<String>,
    /// The runner namespace, which holds the Terraform object.
    pub namespace: String,
    /// The name of the Terraform object.
    pub object: String,
    /// The name of the ModulePackage that the stage runs.
    pub package: String,
    /// The fields of the Terraform object's `spec` that say where the state is, and which identity
    /// accesses it.
    #[serde(default, skip_serializing_if = "PackedMap::is_empty")]
    #[schemars(schema_with = "any_object")]
    pub state: PackedMap,
    /// The stage's deletion policy, as it was last rendered.
    pub deletion_policy: DeletionPolicy,
    /// The controller sets this before it allows any apply. If it is false, the stage has never
    /// changed its state.
    #[serde(default, skip_serializing_if = "is_false")]
    pub may_have_applied: bool,
    /// True if the state had resources when it was last seen. A plan that then finds none shows
    /// that the state was lost.
    #[serde(default, skip_serializing_if = "is_false")]
    pub has_resources: bool,
    /// True if a plan has found the state unexpectedly empty. The stage's resources cannot be
    /// destroyed without their state.
    #[serde(default, skip_serializing_if = "is_false")]
    pub state_lost: bool,
    /// True if an apply may have run without saving its state. Plans then need approval, until one
    /// is empty or has been applied.
    #[serde(default, skip_serializing_if = "is_false")]
    pub apply_interrupted: bool,
    /// The id of the last interrupted apply that needs no more attention.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reviewed_interruption: Option<String>,
    /// The ids of the last requests to replace a resource that have been acted on. Several are
    /// kept, because a GitOps tool may put an earlier request back on the claim.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaced: Vec<String>,
    /// True if a secret is passed to the module without being marked as sensitive. Resource
    /// addresses and errors may then contain parts of it.
    #[serde(default, skip_serializing_if = "is_false")]
    pub exposes_secrets: bool,
    /// True if the stage has its own `autoApprove` that can make a plan wait. Removing the stage
    /// also removes that rule, so its removal always needs approval.
    #[serde(default, skip_serializing_if = "is_false")]
    pub has_own_gate: bool,
    /// True if the stage only reads a state that someone else manages.
    #[serde(default, skip_serializing_if = "is_false")]
    pub observe_only: bool,
    /// True if the platform team has confirmed that the state is at the location that the
    /// Composition now gives.
    #[serde(default, skip_serializing_if = "is_false")]
    pub may_move: bool,
    /// This is set if the stage adopted a hand-written Terraform object, which keeps its name and
    /// the location of its state. It is `Unreviewed` until the first plan is empty or approved, and
    /// then `Reviewed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adoption: Option<Adoption>,
    /// This is `Destroying` once the Terraform object is set to destroy its resources on deletion.
    /// It is `Retained` once the object is gone and its state has been kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub departure: Option<Departure>,
    /// Says why the stage was retained, if neither its policy nor a person asked for that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retained_because: Option<String>,
}

impl From<ClaimKey> for RecordedClaim {
    fn from(claim: ClaimKey) -> Self {
        Self {
            group: claim.group,
            kind: claim.kind,
            namespace: claim.namespace,
            name: claim.name,
        }
    }
}

impl RecordedStage {
    /// Returns a stage that has only a name.
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..Self::default()
        }
    }

    /// Returns the stage's present name in the Composition, with its key.
    pub fn shown_name(&self) -> &str {
        self.renamed_to.as_ref().unwrap_or(&self.name)
    }

    /// Returns whether a plan should find resources in its state. A state that the stage's own
    /// destroy may have emptied is not lost.
    pub fn expects_resources(&self) -> bool {
        self.has_resources && self.departure != Some(Departure::Destroying)
    }
}

/// Says whether a stage's infrastructure is destroyed or kept when the stage is deleted.
#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeletionPolicy {
    Destroy,
    #[default]
    Retain,
}

/// Says whether the first plan of an adopted Terraform object has been reviewed.
#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Adoption {
    Unreviewed,
    Reviewed,
}

/// Says whether a stage that is being deleted is being destroyed or has been retained.
#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Departure {
    Destroying,
    Retained,
}
