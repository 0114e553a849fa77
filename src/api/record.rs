//! The `ClaimRecord` kind, in which the controller records what it has created for a claim.

use k8s_openapi::api::core::v1::Namespace;
use kube::CustomResource;
use kube::core::DynamicObject;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::PackedMap;
use super::engine::Engine;
use super::json::{any_object, is_false};
use super::labels;
use crate::base::identity::{ClaimKey, Identity};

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
    /// The key from which the claim's id and the names of its states are derived, as
    /// `KIND.GROUP/NAMESPACE/NAME`. It is absent if that is the claim's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub named_after: Option<String>,
    /// The claims that had this record before it was moved, in the same form, the latest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_claims: Vec<String>,
    /// The claim that may take this record over, in the same form.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moving_to: Option<String>,
    /// The claim and its namespace's labels as they were when the claim went, as JSON text. A later
    /// destroy is rendered from them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_claim: Option<String>,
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
    /// state was kept, and `Deleting` while the destroy of such a claim waits for approval or runs.
    /// It is `Orphaned` if the claim disappeared without its finalizer running, and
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

    /// Returns the field selector that finds a claim's record, or its imports.
    pub fn selector_for(claim: &ClaimKey) -> String {
        let fields = [
            ("group", &claim.group),
            ("kind", &claim.kind),
            ("namespace", &claim.namespace),
            ("name", &claim.name),
        ];
        fields
            .map(|(field, value)| format!("spec.claim.{field}={value}"))
            .join(",")
    }

    /// Returns the identity of the record's claim.
    pub fn identity(&self) -> Identity {
        let first = self.spec.named_after.as_deref().and_then(ClaimKey::parse);
        let first = first.unwrap_or_else(|| self.claim_key());
        Identity::new(&self.spec.cluster_name, first).moved_to(self.claim_key())
    }

    /// Returns the policy that the platform team has chosen for a claim that has gone.
    pub fn chosen_policy(&self) -> Option<DeletionPolicy> {
        let text = labels::annotation(&self.metadata, labels::DELETION_POLICY)?;
        // A value that is misspelt must destroy nothing.
        Some(match text.parse() {
            Ok(DeletionPolicy::Approve) => DeletionPolicy::Approve,
            _ => DeletionPolicy::Retain,
        })
    }

    /// Returns whether the controller takes its stages down even though its claim has gone.
    pub fn is_being_deleted(&self) -> bool {
        let is_due = match self.spec.standing {
            Standing::Deleting => true,
            Standing::Retained => self.chosen_policy() == Some(DeletionPolicy::Approve),
            Standing::Claimed | Standing::Orphaned => false,
        };
        is_due && self.spec.last_claim.is_some()
    }
}

impl ClaimRecordSpec {
    /// Returns what `last_claim` holds, with the claim under its present name.
    pub fn last_claim_and_namespace(&self) -> Option<(DynamicObject, Namespace)> {
        #[derive(Deserialize)]
        struct Copy {
            claim: DynamicObject,
            namespace: Namespace,
        }
        let Copy {
            mut claim,
            namespace,
        } = serde_json::from_str(self.last_claim.as_ref()?).ok()?;
        claim.metadata.namespace = Some(self.claim.namespace.clone()).filter(|it| !it.is_empty());
        claim.metadata.name = Some(self.claim.name.clone());
        Some((claim, namespace))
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

/// The status of a claim that has gone, or whose CRD belongs to another team and so has no fields
/// for claimform's status. It is not written for other claims.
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
    /// The claim's namespace, which is empty if the claim is cluster-scoped.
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
    Deleting,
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
    /// The engine that runs the stage. If it is absent, that is tofu-controller.
    #[serde(default, skip_serializing_if = "Engine::is_implied")]
    #[schemars(with = "Option<Engine>")]
    pub engine: Engine,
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
    /// The UID of the Terraform object that was given the stage's first apply. The stage counts as
    /// having resources, unless that very object shows that the apply has not succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_apply_by: Option<String>,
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
    /// This is set by a move, an import or the adoption of a state, until a plan of the stage is
    /// empty or has been approved and applied. Until then, the claim is retained if it is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreviewed: Option<Unreviewed>,
    /// The name of the Secret from which the stage has adopted a state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adopted_state: Option<String>,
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

/// Says what happens to a stage's infrastructure when the stage is deleted. `Approve` destroys it
/// once a person has approved the plan for that.
// These are in order, the most careful last.
#[derive(
    JsonSchema,
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::EnumString,
)]
pub enum DeletionPolicy {
    Destroy,
    Approve,
    #[default]
    Retain,
}

/// Says what has happened to a stage that no plan has vouched for yet. `State` is an adopted state
/// on which no apply has started, and which another may therefore replace.
#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unreviewed {
    Move,
    Import,
    State,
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
