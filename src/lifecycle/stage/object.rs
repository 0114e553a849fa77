//! Decides for a stage whose object must be created or replaced.

use kube::ResourceExt;

use super::imports::follow_imports;
use super::inputs::delete_inputs;
use super::origin::history_of_new_inputs;
use super::progress::StageDecision;
use super::state::Manifest;
use super::view::StageView;
use super::wrapper::additions;
use crate::api::{ModulePackage, Reason, StagePhase, labels};
use crate::engine::{DesiredStage, Mode, Terraform};
use crate::lifecycle::action::{Action, Changes, StageWrite};
use crate::lifecycle::record::{Placement, StageChange};
use crate::objects::Health;

/// Returns the change that records where a wanted stage is. `may_apply` must be true before
/// anything can apply, so that a record without it proves that the state is untouched.
pub fn placement(desired: &DesiredStage, package: &ModulePackage, may_apply: bool) -> StageChange {
    StageChange::Placed(Box::new(Placement {
        object: desired.key(),
        engine: desired.engine,
        state: desired.state(),
        package: package.name_any(),
        renamed_to: Some(desired.shown_stage.clone()).filter(|name| *name != desired.stage),
        observe_only: desired.mode == Mode::PlanOnly,
        is_adopted: desired.adopted,
        may_apply,
    }))
}

/// Records a new stage that waits for its source, so that its package is known to be in use.
pub fn place_new_stage(view: StageView) -> Changes {
    let mut changes = Changes::default();
    if let Some(rendered) = view.rendered().filter(|_| view.recorded.object.is_empty())
        && let Some(desired) = rendered.desired().filter(|desired| !desired.adopted)
    {
        changes.record(
            view.name(),
            placement(desired, &rendered.code.package, false),
        );
    }
    changes
}

/// Creates or replaces the stage's object, which starts a plan.
pub fn write_object(view: StageView, manifest: Manifest) -> StageDecision {
    let planning = Health::Working.because(Reason::Progressing, "planning");
    let mut decision = StageDecision::new(StagePhase::Planning, planning);
    let Some((rendered, desired)) = view.rendered().and_then(|it| Some((it, it.desired()?))) else {
        return decision;
    };
    let (snapshot, current) = (view.snapshot, manifest.current.map(AsRef::as_ref));
    let is_recorded = !view.recorded.object.is_empty();
    // A stage that only changes its engine goes on using its input Secrets.
    if is_recorded
        && (&view.recorded.namespace, &view.recorded.object) != (&desired.namespace, &desired.name)
    {
        decision = decision.with(delete_inputs(snapshot, &view.recorded.key()));
    }
    // An edit during the apply of a replacement drops the history that says so.
    if let Some(id) = current.and_then(|it| it.history().replaced) {
        decision = decision.recording(view, StageChange::Replaced(id));
    }
    // The history is that of the inputs, so it survives a write that only undoes a hand edit.
    let mut history = match current.filter(|it| it.was_written(&manifest.object)) {
        Some(same_inputs) => same_inputs.history(),
        None => history_of_new_inputs(view, desired, manifest.current),
    };
    if !current.is_some_and(Terraform::is_unedited) {
        history.approved_apply = None;
    }
    let mut object = history.onto(manifest.object);
    let applies = manifest.mode == Mode::AutoApply;
    let is_first_run = applies && current.is_none() && !view.recorded.may_have_applied;
    if is_first_run {
        object["metadata"]["annotations"][labels::FIRST_RUN_OF] =
            snapshot.observed.claim.uid().into();
    }
    let additions = additions(view, desired, manifest.mode);
    let write = StageWrite {
        may_duplicate: match current {
            Some(current) => current.inputs_secret.is_some() && manifest.inputs.is_some(),
            None => is_recorded,
        },
        inputs: manifest.inputs,
        object: desired.write(current, object, &additions, snapshot.now),
        is_first_run,
    };
    decision = decision
        .with([Action::WriteStage(Box::new(write))])
        .recording(view, placement(desired, &rendered.code.package, applies));
    decision
        .changes
        .append(follow_imports(snapshot, desired, None));
    decision
}
