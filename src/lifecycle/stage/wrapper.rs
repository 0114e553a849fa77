//! Decides which wrapper a stage's object is written with, and when an object takes a new one.

use std::sync::Arc;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::failures::runner_problem;
use super::progress::StageDecision;
use super::replacement::wanted_manifest;
use super::state::StageState;
use super::view::StageView;
use crate::engine::{Additions, Approval, Command, DesiredStage, LastApply, Mode, Terraform};
use crate::lifecycle::action::{Action, StageWrite};

/// The longest time for which an object that applies its own plans may start from a new state.
const MAX_FIRST_RUN: SignedDuration = SignedDuration::from_hours(1);

/// Returns what is added to an object that is written in this mode, such as its wrapper.
///
/// An object that applies its own plans may build in a new state only in the run that this write
/// starts, and only if the stage has had no resources. That right ends well before its next periodic
/// run, even if claimform is down by then. A run that is refused goes through the gate.
pub fn additions(view: StageView, desired: &DesiredStage, mode: Mode) -> Additions {
    let snapshot = view.snapshot;
    let needs_state_from = if mode != Mode::AutoApply || !desired.state().saves_plans() {
        None
    } else if view.recorded.expects_resources() {
        Some(Timestamp::UNIX_EPOCH)
    } else {
        let first_run = (desired.interval() / 2).min(MAX_FIRST_RUN);
        Some(snapshot.now.checked_add(first_run).unwrap_or(snapshot.now))
    };
    let image = snapshot.observed.engines.image(desired.engine);
    Additions {
        wrapper: image.map(|image| desired.wrapper(image, needs_state_from)),
        unlists_state: snapshot.observed.unlists_states,
    }
}

/// Returns whether the object's wrapper comes from another image than the controller's.
pub fn has_other_image(view: StageView, terraform: &Terraform) -> bool {
    terraform.wrapper.image.as_deref() != view.snapshot.observed.engines.image(terraform.engine)
}

/// Returns whether an object with another image should be planned now, because that may be why it is
/// failing. Any other keeps its image until its next run, so an upgrade starts no burst of runs.
pub fn needs_new_image(view: StageView, terraform: &Terraform, state: &StageState) -> bool {
    if !has_other_image(view, terraform) || terraform.last_apply == LastApply::Running {
        return false;
    }
    match state {
        StageState::Failed(_) => terraform.run_state.lock().is_none(),
        // The old image may be why its pod does not start.
        StageState::Planning(_) => runner_problem(view.snapshot, terraform).is_some(),
        _ => false,
    }
}

/// Gives the object its present wrapper and interval, if the decision starts a plan or one `is_due`. That takes a
/// write of the whole object, which starts a plan too, and so stands in for the decision's command.
pub fn update_wrapper(
    view: StageView,
    desired: &DesiredStage,
    terraform: &Arc<Terraform>,
    is_due: bool,
    decision: &mut StageDecision,
) {
    let snapshot = view.snapshot;
    let may_start_anew = terraform.wrapper.needs_state_from > Some(snapshot.now);
    if !(has_other_image(view, terraform)
        || terraform.has_engine_timer()
        || (may_start_anew && view.recorded.expects_resources()))
    {
        return;
    }
    let actions = &mut decision.changes.actions;
    let mut commands = actions
        .iter()
        .filter(|it| it.writes_terraform(&terraform.key()));
    let history = match (commands.next(), commands.next()) {
        (Some(Action::Engine(_, Command::Run(history))), None) => history.clone(),
        (Some(Action::Engine(_, Command::EndApply(history))), None) if history.failed.is_some() => {
            history.clone()
        }
        (None, _) if is_due => terraform.history(),
        _ => return,
    };
    let mode = match desired.mode {
        Mode::AutoApply if terraform.approval != Approval::Automatic => Mode::Gated,
        mode => mode,
    };
    let manifest = wanted_manifest(snapshot, view.record, desired, Some(terraform), mode);
    let additions = additions(view, desired, mode);
    let object = history.onto(manifest.object);
    actions.retain(|it| !it.writes_terraform(&terraform.key()));
    actions.push(Action::WriteStage(Box::new(StageWrite {
        inputs: manifest.inputs,
        object: terraform.rewrite(object, &additions, snapshot.now),
        is_first_run: false,
        may_duplicate: true,
    })));
}
