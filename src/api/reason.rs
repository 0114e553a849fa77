//! The reasons of a claim's conditions.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Why the claim is ready, or why it is not.
#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    /// Every stage is applied.
    Ready,
    /// The infrastructure differs from its module, and the difference is not being repaired.
    Drifted,
    /// A stage is fetching its package, planning or applying.
    Progressing,
    /// A plan waits for a person to approve it.
    AwaitingApproval,
    /// Resources were deleted outside Terraform, and the plan that creates them again waits.
    ResourcesVanished,
    /// The claim reads another claim that is not ready yet.
    WaitingForClaim,
    /// The claim has the annotation `claimform.dev/paused`.
    Paused,
    /// A stage is being destroyed or retained.
    Deleting,
    /// The claim has been deleted, and waits for the claims that read it.
    InUse,
    /// The cluster lacks a CRD that claimform needs.
    CrdMissing,
    /// A stage's engine is not among the controller's `--engines`.
    EngineMissing,
    /// One of the Composition's `deny` rules refuses a plan, so nobody can approve it.
    PlanDenied,
    /// A plan or an apply has failed.
    StageFailed,
    /// A Secret, a ConfigMap or a service account that a stage's runner needs does not exist.
    PrerequisiteMissing,
    /// A stage's runner pod was refused, cannot start, or has been lost.
    RunnerFailed,
    /// An apply could not save its state, which is kept in a Secret until it can be saved.
    StateNotSaved,
    /// A stage's state is locked.
    StateLocked,
    /// A package cannot be fetched or verified.
    SourceFailed,
    /// A stage has shown no change for ten minutes.
    NoProgress,
    /// An object that the claim reads does not exist.
    ReadMissing,
    /// The API server has refused one of the controller's writes.
    WriteRefused,
    /// An object that the claim needs exists already, and was not made for this claim.
    Conflict,
    /// The Composition cannot be rendered with this claim's values.
    RenderFailed,
    /// A change would separate a stage from its state.
    StateMoved,
    /// A stage that had resources now has an empty state.
    StateMissing,
    /// The claim was restored from a backup without its ClaimRecord.
    RecordMissing,
    /// A hand-written Terraform object names the claim, and cannot be adopted.
    AdoptionRefused,
    /// An import names the claim, and cannot be carried out.
    ImportRefused,
    /// The claim asks to take over another, which has not consented yet.
    WaitingForMove,
    /// The claim's annotations ask for a move that cannot be made.
    MoveRefused,
    /// Another claim has taken over the infrastructure of the claim of this name.
    Moved,
    /// A stage cannot be destroyed safely.
    CannotDestroy,
    /// The annotation `claimform.dev/deletion-policy` has an unknown value.
    InvalidDeletionPolicy,
    /// The ModulePackage that a stage needs for its destroy has gone.
    PackageMissing,
    /// A stage's package has been revoked.
    PackageRevoked,
    /// No Composition serves the claim's kind, or the claim's own has gone.
    CompositionMissing,
    /// The claim's Composition has faults.
    CompositionInvalid,
    /// The Composition is being deleted, and takes no new claims.
    CompositionDeleting,
    /// No Composition's `match` accepts the claim.
    NoCompositionMatches,
    /// Several Compositions match the claim equally, or a `match` cannot be evaluated.
    MatchFailed,
    /// The Composition's pins cannot be evaluated for the claim.
    PinFailed,
    /// The claim's revision is missing, or no longer compiles.
    RevisionUnavailable,
    /// A stage's package is deprecated. Only the condition `PackageDeprecated` has this reason.
    Deprecated,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
