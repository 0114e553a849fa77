//! Decides for a stage whose plan or apply has ended.

use super::approved_apply::follow_apply;
use super::history::apply_started;
use super::imports::imports_for;
use super::plan_text::{brief, denial, plan_summary, request_for_approval, what_vanished};
use super::progress::{StageDecision, last_result, state_missing};
use super::replacement::planned_replacement;
use super::report::publish_plan;
use super::state::{JudgedPlan, Run};
use super::view::StageView;
use crate::api::{PlanCause, PlanResult, PlanSummary, Reason, Retry, StagePhase};
use crate::engine::{Approval, ApprovedApply, Command, RunHistory, RunState, Terraform};
use crate::lifecycle::action::{Action, Changes};
use crate::lifecycle::publication::{HistoryUpdate, is_routine};
use crate::lifecycle::record::StageChange;
use crate::objects::{Event, Health};
use crate::plan::Plan;

/// Returns what the record learns from the object's last run, whatever is done next.
pub fn findings(view: StageView, run: &Run) -> Changes {
    let mut changes = Changes::default();
    if let Some(summary) = run.pending.and_then(|plan| plan.summary.as_ref().ok()) {
        if !summary.had_state {
            changes.record(view.name(), StageChange::EmptyStateAccepted);
        }
        changes.record(view.name(), state_seen(run.pending));
    }
    let is_applied = matches!(run.terraform.run_state, RunState::Applied { .. });
    if is_applied && run.terraform.approval == Approval::Automatic {
        let has_state =
            run.terraform.has_ever_applied || run.terraform.applied_outputs() == Some(true);
        changes.record(view.name(), StageChange::AutoApplied { has_state });
    }
    changes
}

fn state_seen(plan: Option<&Plan>) -> StageChange {
    let summary = plan.and_then(|plan| plan.summary.as_ref().ok());
    StageChange::StateSeen {
        had_state: summary.is_some_and(|it| it.had_state),
        had_resources: summary.is_some_and(|it| it.had_resources),
    }
}

fn apply_finished(view: StageView, terraform: &Terraform, history: &RunHistory) -> StageChange {
    StageChange::ApplyFinished {
        made_resources: history.applied.is_some_and(|it| it.made_resources),
        reviewed: !view.is_leaving,
        interruption: terraform.last_apply.interruption().map(str::to_owned),
    }
}

/// Lets exactly this saved plan apply.
pub fn apply(view: StageView, mut run: Run, judged: &JudgedPlan) -> StageDecision {
    let plan = judged.plan;
    if let Some(request) = planned_replacement(view, run.terraform) {
        run.history.replaced = Some(request.id);
    }
    if !view.recorded.has_resources {
        // It would build a second copy of whatever such an import names.
        view.snapshot.look_for_imports();
    }
    // A routine entry goes with the approval, and is written once, together with its result.
    let (later, now) = match apply_started(view, &run.history, judged) {
        entry if is_routine(&entry) => (Some(entry), None),
        entry => (None, Some(HistoryUpdate::Add(entry).into())),
    };
    let (terraform, approved) = (run.terraform, ApprovedApply::new(plan, later));
    let started = StageChange::ApplyStarted {
        leaves_resources: approved.leaves_resources,
        first_by: (terraform.meta.uid.clone()).filter(|_| !terraform.has_ever_succeeded),
    };
    last_result(view, &run, StagePhase::Applying)
        .publishing(now)
        .with([Action::engine(
            terraform,
            Command::ApplyPlan(run.history, approved),
        )])
        .with(judged.approvals.use_up(&plan.id))
        .recording(view, started)
}

/// Saves the result of an approved apply. A failure shows at once. A success shows from the next
/// step, which is when later stages get the outputs.
pub fn end_apply(view: StageView, mut run: Run, result: RunHistory) -> StageDecision {
    let terraform = run.terraform;
    if result.failed.is_some() {
        run.history = result.clone();
    }
    let mut decision = last_result(view, &run, StagePhase::Applying);
    if result.failed.is_none() && matches!(terraform.run_state, RunState::Applied { .. }) {
        decision = decision.recording(view, apply_finished(view, terraform, &result));
    }
    decision.with(follow_apply(view.snapshot, terraform, Some(result)))
}

/// Saves that a plan has come out empty, which counts as an apply.
pub fn note_empty_plan(view: StageView, run: &Run, mut after: RunHistory) -> StageDecision {
    // An empty destroy plan is not stored, and means that the state is empty.
    let state = if view.is_leaving {
        StageChange::EmptyStateAccepted
    } else {
        state_seen(view.snapshot.plan(run.terraform))
    };
    let mut decision = last_result(view, run, StagePhase::Planning);
    if let Some(request) = planned_replacement(view, run.terraform) {
        let note = format!(
            "{}: {} was not replaced. Either the state has no such resource, or the runner has no \
             wrapper",
            request.stage, request.address
        );
        let event = Event::new(true, "NothingReplaced", &note);
        decision.changes.events.push(event);
        after.replaced = Some(request.id);
    }
    let desired = view.rendered().and_then(|it| it.desired());
    let mut imports = desired
        .into_iter()
        .flat_map(|it| imports_for(view.snapshot, it));
    if run.history.applied.is_none() && imports.any(|it| !it.spec.resources.is_empty()) {
        let note = format!(
            "{}: nothing was imported, because its state has resources at those addresses already",
            view.recorded.shown_name()
        );
        let event = Event::new(true, "NothingImported", &note);
        decision.changes.events.push(event);
    }
    decision
        .recording(view, state)
        .recording(
            view,
            apply_finished(view, run.terraform, &RunHistory::default()),
        )
        .with([Action::engine(run.terraform, Command::SaveHistory(after))])
}

/// Shows an applied stage. It also records the last gated apply, which may have ended while the
/// claim was stalled and its record could not be saved.
pub fn confirm_applied(view: StageView, run: &Run) -> StageDecision {
    if run.pending.is_some() || run.terraform.approval == Approval::Automatic {
        return StageDecision::ready();
    }
    last_result(view, run, StagePhase::Planning)
        .recording(view, apply_finished(view, run.terraform, &run.history))
}

/// Stalls the stage, and plans again after each interval in case its state has been restored.
pub fn report_lost_state(view: StageView, run: Run) -> StageDecision {
    let terraform = run.terraform;
    let snapshot = view.snapshot;
    let command = if terraform.run_state.is_plan_ready() && snapshot.starts_drift_check(terraform) {
        Some(Command::Run(
            terraform.with_check(run.history, snapshot.now),
        ))
    } else {
        (run.history != terraform.history()).then_some(Command::SaveHistory(run.history))
    };
    state_missing(view)
        .with(command.map(|command| Action::engine(terraform, command)))
        .recording(view, StageChange::StateLost)
}

/// Shows the plan with the command that approves it.
pub fn ask_for_approval(view: StageView, run: Run, judged: &JudgedPlan) -> StageDecision {
    let (cause, vanished) = (judged.cause, judged.plan.vanished());
    let request = request_for_approval(view, judged);
    let awaiting = |reason, message: String| {
        let readiness = Health::AwaitingApproval.because(reason, message);
        StageDecision::new(StagePhase::AwaitingApproval, readiness)
    };
    let mut decision = if !vanished.is_empty() {
        let message = format!(
            "{}, and would be made again without any data; restore what is gone and ask for a \
             run, or go on with the plan: {request}",
            what_vanished(view, vanished)
        );
        awaiting(Reason::ResourcesVanished, message)
    } else if view.recorded.apply_interrupted {
        awaiting(Reason::AwaitingApproval, request)
    } else if let Some(failed) = &run.history.failed {
        let message = format!("{} To try again, {request}", brief(&failed.message));
        StageDecision::waiting(Health::Failing.because(Reason::StageFailed, message))
    } else if cause == PlanCause::Drift {
        StageDecision::drifted(&format!("it has drifted; {request}"))
    } else {
        awaiting(Reason::AwaitingApproval, request)
    };
    decision.retry = run.history.failed.as_ref().map(|failed| Retry {
        attempt: failed.count,
        next_at: None,
    });
    show_plan(view, run, judged, PlanResult::NeedsApproval, decision)
}

/// Shows a plan that nobody can approve. A claim whose inputs are applied stays ready.
pub fn report_denial(view: StageView, run: Run, judged: &JudgedPlan) -> StageDecision {
    let message = denial(view, judged);
    let is_sound = judged.plan.vanished().is_empty() && run.history.failed.is_none();
    let decision = if judged.cause == PlanCause::Drift && is_sound {
        StageDecision::drifted(&format!("it has drifted; {message}"))
    } else {
        StageDecision::waiting(Health::Stalled.because(Reason::PlanDenied, message))
    };
    show_plan(view, run, judged, PlanResult::Denied, decision)
}

/// Adds a plan that is not being applied to the decision, and notes any drift or vanished resources.
fn show_plan(
    view: StageView,
    run: Run,
    judged: &JudgedPlan,
    result: PlanResult,
    mut decision: StageDecision,
) -> StageDecision {
    let (plan, cause, vanished) = (judged.plan, judged.cause, judged.plan.vanished());
    let summary = PlanSummary {
        id: (result == PlanResult::NeedsApproval).then(|| plan.id.clone()),
        since: run.terraform.planned_at,
        approvals: judged.approvals.count(),
        ..plan_summary(view, plan, cause, &run.history.triggers)
    };
    let report = publish_plan(
        view,
        (run.terraform, plan),
        &summary,
        (result, judged.message.as_deref()),
    );
    decision.plan = Some(summary);
    decision.changes.publications.push(report);
    let mut history = run.history;
    let noted = (history.drifted, history.vanished);
    history.drifted |= cause == PlanCause::Drift;
    history.vanished = !vanished.is_empty();
    let is_news = (history.drifted, history.vanished) != noted;
    decision.with(is_news.then(|| Action::engine(run.terraform, Command::SaveHistory(history))))
}
