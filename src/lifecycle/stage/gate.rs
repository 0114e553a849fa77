//! Names the state of an object that applies only the plans that have been judged.

use std::sync::Arc;

use k8s_openapi::jiff::SignedDuration;

use super::approvals::Approvals;
use super::approved_apply::apply_result;
use super::policy::needs_approval_to_leave;
use super::review::why_unreviewed;
use super::state::{JudgedPlan, Run, StageState};
use super::view::StageView;
use crate::api::PlanCause;
use crate::blueprint::Gate;
use crate::engine::{Approval, Moment, RunState, Terraform};
use crate::plan::{Details, Plan};
use crate::render::{PlanToJudge, Verdict};

/// A plan knows nothing of what has happened in the cloud since it was made. So one that waits is
/// made again after this long, or after its interval if that is longer. That voids its approvals.
const MIN_PLAN_LIFETIME: SignedDuration = SignedDuration::from_hours(24);

const INTERRUPTED: &str = "the last apply may have ended without saving its state, so first look for \
                           resources that it made, and import or delete them";

/// Returns the state of a gated object whose inputs are up to date.
pub fn classify_gated<'v>(view: StageView<'v>, terraform: &'v Arc<Terraform>) -> StageState<'v> {
    let mut run = Run::of(terraform);
    if terraform.approval == Approval::SavedPlan {
        return match apply_result(view, terraform) {
            Some(result) => StageState::ApplyEnded(run, result),
            None => StageState::Applying(run),
        };
    }
    if run.history.accept_request(view.run_request()) {
        run.history.end_waits();
        // A new run hides the last failure, and must not bring back the success before it.
        if terraform.applied_outputs().is_none() {
            run.history.applied = None;
        }
        return StageState::NeedsRun(run);
    }
    match terraform.run_state {
        RunState::Applied { has_outputs } => classify_empty_plan(view, run, has_outputs),
        RunState::PlanReady { .. } => match view.snapshot.plan(terraform) {
            Some(plan) => classify_plan(view, run, plan),
            None => StageState::Planning(run),
        },
        RunState::NeedsReplan => StageState::NeedsRun(run),
        RunState::Failed { .. } | RunState::Locked { .. } => {
            unless_due(view, run, StageState::Failed)
        }
        RunState::Planning | RunState::Applying => unless_due(view, run, StageState::Planning),
        RunState::NoSource => StageState::Planning(run),
    }
}

/// Returns the state that `otherwise` makes of the run, unless a drift check starts now. That also gets
/// an object going again that the engine has left half-way, or whose health check has failed.
pub fn unless_due<'v>(
    view: StageView,
    mut run: Run<'v>,
    otherwise: fn(Run<'v>) -> StageState<'v>,
) -> StageState<'v> {
    if !view.snapshot.starts_drift_check(run.terraform) {
        return otherwise(run);
    }
    run.history = run.terraform.with_check(run.history, view.snapshot.now);
    StageState::NeedsRun(run)
}

fn classify_empty_plan<'v>(view: StageView, run: Run<'v>, has_outputs: bool) -> StageState<'v> {
    let mut after = run.history.clone();
    (after.failed, after.drifted, after.vanished) = (None, false, false);
    after.applied.get_or_insert_default().has_outputs = has_outputs;
    if after == run.history {
        unless_due(view, run, StageState::Applied)
    } else if view.is_leaving && expects_a_state(view) {
        // The destroy plan has found nothing to destroy.
        StageState::StateMissing(run)
    } else {
        StageState::NoChanges(run, after)
    }
}

fn classify_plan<'v>(view: StageView<'v>, mut run: Run<'v>, plan: &'v Plan) -> StageState<'v> {
    let (snapshot, terraform) = (view.snapshot, run.terraform);
    if plan
        .summary
        .as_ref()
        .is_ok_and(|summary| !summary.had_state)
    {
        // Whatever was applied is not there any more.
        run.history.applied = None;
        if expects_a_state(view) {
            return StageState::StateMissing(run);
        }
    }
    run.pending = Some(plan);
    let lifetime = terraform.interval().max(MIN_PLAN_LIFETIME);
    if (terraform.planned_at).is_some_and(|it| snapshot.has_elapsed(it, lifetime)) {
        return StageState::NeedsRun(run);
    }
    let cause = match &plan.summary {
        _ if view.is_leaving => PlanCause::Remove,
        _ if run.history.applied.is_some() => PlanCause::Drift,
        Ok(summary) if !summary.had_state => PlanCause::Create,
        _ => PlanCause::Update,
    };
    let verdict = judge(view, plan, cause, &|| {
        snapshot.plan_details(terraform, plan)
    });
    let (approvals, message) = match &verdict {
        Verdict::Deny(why) => (Approvals::default(), Some(why.clone())),
        Verdict::Apply => (Approvals::of(view, plan, false), None),
        Verdict::Wait(warning) => {
            // Whoever approved a preview saw neither a warning nor drift that came later.
            let in_advance = warning.is_none() && cause != PlanCause::Drift;
            (Approvals::of(view, plan, in_advance), warning.clone())
        }
    };
    let judged = JudgedPlan {
        plan,
        cause,
        message,
        approvals,
    };
    if judged.approvals.are_enough() {
        return StageState::Approved(run, judged);
    }
    // What differs soon after an apply would differ after the next one too. So such a plan is ignored
    // until the next drift check, unless resources have vanished.
    let has_vanished =
        run.history.vanished || (verdict != Verdict::Apply && !plan.vanished().is_empty());
    if let Some(applied_at) = run.history.applied.and_then(|it| it.at).map(Moment::time)
        && run.history.failed.is_none()
        && !has_vanished
        && (terraform.planned_at)
            .is_none_or(|it| it.duration_since(applied_at) < terraform.interval())
    {
        return unless_due(view, run, StageState::Applied);
    }
    match verdict {
        Verdict::Deny(_) => StageState::Denied(run, judged),
        Verdict::Wait(_) => StageState::AwaitingApproval(run, judged),
        Verdict::Apply if failed_recently(view, &run) => StageState::WaitingToRetry(run),
        Verdict::Apply => StageState::Approved(run, judged),
    }
}

/// Returns what becomes of a plan unless a person approves it. `details` gives its values.
pub fn judge<'p>(
    view: StageView<'p>,
    plan: &'p Plan,
    cause: PlanCause,
    details: &'p dyn Fn() -> Option<&'p Details>,
) -> Verdict {
    let plan = PlanToJudge {
        stage: view.recorded.shown_name(),
        object: &view.recorded.object,
        summary: plan.summary.as_ref(),
        cause,
        details,
    };
    let verdict = view.rendering.map(|it| it.judge(view.gate(), &plan));
    match verdict {
        Some(denied @ Verdict::Deny(_)) => denied,
        _ if view.is_leaving && view.snapshot.observed.is_gone => {
            let claim = view.snapshot.owner.identity.claim();
            let text = format!(
                "it is for the deleted claim {} {}",
                claim.kind,
                claim.path()
            );
            Verdict::Wait(Some(text))
        }
        _ if let Some(why) = why_unreviewed(view.snapshot, view.record, Some(view.recorded)) => {
            Verdict::Wait(Some(why.to_owned()))
        }
        _ if view.recorded.apply_interrupted => Verdict::Wait(Some(INTERRUPTED.to_owned())),
        Some(Verdict::Apply) if needs_approval_to_leave(view) => Verdict::Wait(None),
        verdict => verdict.unwrap_or(Verdict::Wait(None)),
    }
}

/// Returns whether the stage's plans apply without being read.
pub fn is_unjudged(view: StageView) -> bool {
    view.gate().is_some_and(Gate::always_approves)
        && !view.recorded.apply_interrupted
        && why_unreviewed(view.snapshot, view.record, Some(view.recorded)).is_none()
        && !needs_approval_to_leave(view)
}

/// Returns whether an empty state would mean that the stage's state has been lost.
fn expects_a_state(view: StageView) -> bool {
    view.recorded.has_resources && !view.record.is_move_accepted()
}

/// Returns whether the delay after the last failed apply is still running.
fn failed_recently(view: StageView, run: &Run) -> bool {
    let (failed, terraform) = (run.history.failed.as_ref(), run.terraform);
    let next = failed.and_then(|it| it.next_try(terraform.retry_interval, terraform.interval()));
    next.is_some_and(|at| !view.snapshot.has_elapsed(at, SignedDuration::ZERO))
}
