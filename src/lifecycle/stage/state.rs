//! The states that a stage can be in. `docs/architecture.md` draws the transitions between them.

use std::sync::Arc;

use serde_json::Value;
use strum::{IntoStaticStr, VariantNames};

use super::approvals::Approvals;
use crate::api::{ModulePackage, PlanCause};
use crate::engine::{DesiredStage, Mode, RunHistory, Terraform};
use crate::objects::{Readiness, Write};
use crate::plan::Plan;

/// The state of one stage, or of one of its `forEach` keys.
///
/// It is not stored. Each step works it out from the stage's record and its `Terraform` object, so
/// a restart cannot lose it.
#[derive(IntoStaticStr, VariantNames)]
pub enum StageState<'v> {
    /// It may not run or be destroyed, for this reason.
    Blocked(Readiness),
    /// Its package has not been fetched yet.
    WaitingForSource(SourceWait),
    /// It has no object yet.
    Absent(Box<Manifest<'v>>),
    /// Its object differs from its rendering.
    Outdated(Box<Manifest<'v>>),
    /// Someone has deleted its object, which is created again once it has gone.
    Terminating(&'v Arc<Terraform>),
    /// Its object has been told to release a lock, and must stay as it is until a run has done so.
    Unlocking,

    /// It needs a new plan: someone asked for a run, a drift check is due, or the last plan is too old.
    NeedsRun(Run<'v>),
    /// A plan is being made.
    Planning(Run<'v>),
    /// Its plan waits for a person.
    AwaitingApproval(Run<'v>, JudgedPlan<'v>),
    /// A `deny` rule refuses its plan.
    Denied(Run<'v>, JudgedPlan<'v>),
    /// Its plan may be applied, because a person or `autoApprove` has said so.
    Approved(Run<'v>, JudgedPlan<'v>),
    /// Its plan may be applied, but the last apply failed only a short while ago.
    WaitingToRetry(Run<'v>),
    /// A plan is being applied.
    Applying(Run<'v>),
    /// The approved apply has ended, with the history that says how.
    ApplyEnded(Run<'v>, RunHistory),
    /// Its plan has come out empty, with the history that will say so.
    NoChanges(Run<'v>, RunHistory),
    /// Its inputs are applied.
    Applied(Run<'v>),
    /// Its last run failed.
    Failed(Run<'v>),
    /// It has had resources, and a plan has found its state empty.
    StateMissing(Run<'v>),
    /// It only reads a state that someone else manages, with the history of what it has found.
    Observing(Run<'v>, RunHistory),

    /// It has left a claim that still exists, so its destroy must be planned and judged.
    NeedsDestroyPlan(&'v Arc<Terraform>),
    /// It is to be destroyed, but other claims still read this one.
    InUse(Readiness),
    /// It is to be destroyed, but its object has gone and its inputs need earlier stages' outputs.
    WaitingForOutputs(Readiness),
    /// It is to be destroyed, and its object must be written again for that.
    NeedsRepair(Option<&'v Arc<Terraform>>, Repair<'v>),
    /// It may be destroyed now. If its object was edited by hand, the repair undoes that first.
    ReadyToDestroy(&'v Arc<Terraform>, Option<Repair<'v>>),
    /// Its object has been deleted, and destroys its resources as it goes.
    Destroying(&'v Arc<Terraform>),
    /// Its object is to go and leave its resources and its state.
    Retaining(&'v Arc<Terraform>),
    /// Its object has gone, and has left its state.
    Retained,
    /// It has been destroyed, or never made anything.
    Gone,
}

impl<'v> StageState<'v> {
    /// Returns the run whose plan or result may tell the record something.
    pub fn run(&self) -> Option<&Run<'v>> {
        match self {
            Self::NeedsRun(run)
            | Self::AwaitingApproval(run, _)
            | Self::Denied(run, _)
            | Self::Approved(run, _)
            | Self::WaitingToRetry(run)
            | Self::Applied(run) => Some(run),
            _ => None,
        }
    }
}

/// A `Terraform` object whose inputs are up to date, and what is known of its runs.
pub struct Run<'v> {
    pub terraform: &'v Arc<Terraform>,
    /// Its stored history, corrected by what this step has seen.
    pub history: RunHistory,
    /// The plan that waits to be applied, if this step has read it.
    pub pending: Option<&'v Plan>,
}

impl<'v> Run<'v> {
    /// Starts from the object's stored history.
    pub fn of(terraform: &'v Arc<Terraform>) -> Self {
        Self {
            terraform,
            history: terraform.history(),
            pending: None,
        }
    }
}

/// A plan, with what the rules and people have said about it.
pub struct JudgedPlan<'v> {
    pub plan: &'v Plan,
    pub cause: PlanCause,
    /// Why it is denied, or what the approver should know beyond the plan itself.
    pub message: Option<String>,
    pub approvals: Approvals<'v>,
}

/// A stage's `Terraform` object as it should be.
pub struct Manifest<'v> {
    /// The object as it is.
    pub current: Option<&'v Arc<Terraform>>,
    pub mode: Mode,
    pub object: Value,
    /// Creates the input Secret, if none holds these inputs yet.
    pub inputs: Option<Write>,
}

/// The present rendering of a stage that is leaving, from which its object can be written again.
/// It points at the same Terraform state as the record does.
#[derive(Clone, Copy)]
pub struct Repair<'v> {
    pub desired: &'v DesiredStage,
    pub package: &'v ModulePackage,
}

/// Why a package's source cannot be used yet.
pub struct SourceWait {
    pub readiness: Readiness,
    /// Creates or corrects the source, if that is what it needs.
    pub write: Option<Write>,
}
