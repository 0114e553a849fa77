//! A stage with `observeOnly`, which reads a state that someone else manages.

use std::sync::Arc;

use super::plan_text::plan_summary;
use super::progress::StageDecision;
use super::report::publish_plan;
use super::state::{Run, StageState};
use super::view::StageView;
use crate::api::{PlanCause, PlanResult, Reason, StagePhase};
use crate::engine::{Applied, Command, Failed, RunHistory, RunState, Terraform};
use crate::lifecycle::action::Action;
use crate::objects::Health;
use crate::plan::Plan;

const NO_STATE: &str =
    "the state that it observes is missing or empty; check the stage's backend and workspace";

/// Returns the state of such a stage, with what its last plan has found.
pub fn classify_observing<'v>(view: StageView, terraform: &'v Arc<Terraform>) -> StageState<'v> {
    let run = Run::of(terraform);
    let mut after = run.history.clone();
    let is_requested = after.accept_request(view.run_request());
    let has_no_state = |plan: &Plan| plan.summary.as_ref().is_ok_and(|it| !it.had_state);
    match terraform.run_state {
        RunState::Failed { .. } | RunState::Locked { .. } if !is_requested => {
            return StageState::Failed(run);
        }
        RunState::PlanReady { .. } if view.snapshot.plan(terraform).is_some_and(has_no_state) => {
            after.applied = None;
            after.failed = Some(Failed {
                count: 1,
                at: None,
                message: NO_STATE.to_owned(),
            });
        }
        _ if let Some(has_outputs) = terraform.run_state.has_outputs() => {
            after.applied = Some(Applied {
                has_outputs,
                ..Applied::default()
            });
            (after.failed, after.drifted) = (None, terraform.run_state.is_plan_ready());
        }
        _ => {}
    }
    StageState::Observing(run, after)
}

/// Saves what the stage has found, and asks for another plan when one is due.
pub fn decide_observing(view: StageView, run: &Run, after: RunHistory) -> StageDecision {
    let terraform = run.terraform;
    let is_plan_ready = terraform.run_state.is_plan_ready();
    // Later stages get the outputs from the step after they are saved, so this one is ready then.
    let decision = if let Some(failed) = &after.failed {
        StageDecision::waiting(Health::Failing.because(Reason::StateMissing, &failed.message))
    } else if run.history.applied.is_none() || after.applied.is_none() {
        StageDecision::running(view, terraform, StagePhase::Planning)
    } else if after.drifted {
        let mut decision = StageDecision::drifted("what it observes differs from its module");
        if let Some(plan) = terraform.plan.get().filter(|_| is_plan_ready) {
            let summary = plan_summary(view, plan, PlanCause::Drift, &[]);
            let report = publish_plan(
                view,
                (terraform, plan),
                &summary,
                (PlanResult::Observed, None),
            );
            decision.changes.publications.push(report);
            decision.plan = Some(summary);
        }
        decision
    } else {
        StageDecision::ready()
    };
    let snapshot = view.snapshot;
    if terraform.run_state != RunState::NoSource && snapshot.starts_drift_check(terraform) {
        let history = terraform.with_check(after, snapshot.now);
        decision.with([Action::engine(terraform, Command::Run(history))])
    } else if after.requested != run.history.requested
        || terraform.run_state == RunState::NeedsReplan
    {
        decision.with([Action::engine(terraform, Command::Run(after))])
    } else if after != run.history {
        decision.with([Action::engine(terraform, Command::SaveHistory(after))])
    } else {
        decision
    }
}
