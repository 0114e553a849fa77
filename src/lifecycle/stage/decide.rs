//! Decides what to do in each state of a stage.

use super::approved_apply::follow_apply;
use super::destroy::{
    follow_destroy, recreate_for_outputs, remove_state, retain, rewrite, start_destroy,
};
use super::history::{destroy_finished, destroy_started, retained};
use super::inputs::delete_inputs;
use super::object::{place_new_stage, write_object};
use super::observing::decide_observing;
use super::policy::{forced_retention, needs_approval_to_leave};
use super::progress::{StageDecision, last_result};
use super::runs::{
    apply, ask_for_approval, confirm_applied, end_apply, findings, note_empty_plan, report_denial,
    report_lost_state,
};
use super::state::StageState;
use super::view::StageView;
use crate::api::{DeletionPolicy, StagePhase};
use crate::engine::{Command, Mode, RunHistory};
use crate::lifecycle::action::Action;
use crate::lifecycle::record::StageChange;

/// Returns what to show and to change for a stage in this state.
pub fn decide(view: StageView, state: StageState) -> StageDecision {
    let (snapshot, name) = (view.snapshot, <&str>::from(&state));
    let findings = state.run().map(|run| findings(view, run));
    let decision = match state {
        StageState::Blocked(blocker) => StageDecision::waiting(blocker),
        StageState::WaitingForSource(wait) => StageDecision::waiting(wait.readiness)
            .with(wait.write.map(Action::WriteSource))
            .after(place_new_stage(view)),
        StageState::Absent(manifest) | StageState::Outdated(manifest) => {
            write_object(view, *manifest)
        }
        StageState::Terminating(terraform) => {
            let doing = "its Terraform object is being deleted, and will be made again";
            StageDecision::waiting(view.describe(terraform, doing))
        }
        StageState::Unlocking => StageDecision::working("releasing its state's lock"),

        StageState::NeedsRun(run) => last_result(view, &run, StagePhase::Planning)
            .with([Action::engine(run.terraform, Command::Run(run.history))]),
        StageState::Planning(run) | StageState::WaitingToRetry(run) => {
            last_result(view, &run, StagePhase::Planning)
        }
        StageState::AwaitingApproval(run, waiting) => ask_for_approval(view, run, &waiting),
        StageState::Denied(run, denied) => report_denial(view, run, &denied),
        StageState::Approved(run, approved) => apply(view, run, &approved),
        StageState::Applying(run) => last_result(view, &run, StagePhase::Applying)
            .with(follow_apply(snapshot, run.terraform, None)),
        StageState::ApplyEnded(run, result) => end_apply(view, run, result),
        StageState::NoChanges(run, after) => note_empty_plan(view, &run, after),
        StageState::Applied(run) => confirm_applied(view, &run),
        StageState::Failed(run) => StageDecision::running(view, run.terraform, StagePhase::Failed),
        StageState::StateMissing(run) => report_lost_state(view, run),
        StageState::Observing(run, after) => decide_observing(view, &run, after),

        StageState::NeedsDestroyPlan(terraform) => {
            let history = RunHistory::new(Some(&terraform.meta), view.run_request());
            StageDecision::working("planning its removal")
                .with([Action::engine(terraform, Command::PlanDestroy(history))])
        }
        StageState::InUse(wait) => {
            StageDecision::waiting(wait).recording(view, StageChange::WaitsForReaders)
        }
        StageState::WaitingForOutputs(wait) => {
            StageDecision::waiting(wait).after(recreate_for_outputs(view))
        }
        StageState::NeedsRepair(terraform, repair) => {
            // An object that is set to destroy would do so unapproved if anyone deleted it.
            let waits =
                needs_approval_to_leave(view) && !terraform.is_some_and(|it| it.is_deleting());
            let (doing, mode) = if waits {
                ("planning its removal", Mode::Gated)
            } else {
                ("destroying", Mode::Destroy)
            };
            StageDecision::working(doing).after(rewrite(view, terraform, repair, mode))
        }
        StageState::ReadyToDestroy(terraform, repair) => {
            start_destroy(view, terraform, repair).publishing(destroy_started(view, terraform))
        }
        StageState::Destroying(terraform) => {
            follow_destroy(view, terraform).recording(view, StageChange::DestroyStarted)
        }
        StageState::Retaining(terraform) => {
            let mut decision = retain(view, terraform);
            if !view.is_leaving && terraform.is_deleting() {
                decision = decision.recording(view, StageChange::WantedAgain);
            }
            if terraform.applying_since.is_none() {
                decision = decision.recording(view, StageChange::FirstApplyNotMade);
            }
            // This is saved first, so that the object's absence never counts as a finished destroy.
            decision.recording(view, StageChange::DestroyCancelled)
        }
        StageState::Retained => {
            let was_to_be_destroyed = view.recorded.deletion_policy != DeletionPolicy::Retain;
            let because = forced_retention(view).filter(|_| was_to_be_destroyed);
            StageDecision::ready()
                .with(delete_inputs(snapshot, &view.recorded.key()))
                .recording(view, StageChange::Retained { because })
                .publishing([retained(view)])
        }
        StageState::Gone => StageDecision::ready()
            .with(delete_inputs(snapshot, &view.recorded.key()))
            .recording(view, StageChange::Gone)
            .publishing(destroy_finished(view))
            .publishing(remove_state(view)),
    };
    StageDecision {
        state: name,
        ..decision.after(findings.unwrap_or_default())
    }
}
