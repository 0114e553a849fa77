//! Decides for a stage whose object is on its way out, with or without its resources.

use std::sync::Arc;

use k8s_openapi::jiff::SignedDuration;
use kube::ResourceExt;

use super::blockers::wait_for_source;
use super::failures::runner_problem;
use super::inputs::manifest;
use super::moves::moved_field;
use super::progress::StageDecision;
use super::state::Repair;
use super::view::StageView;
use super::wrapper::{additions, has_other_image};
use crate::api::Reason;
use crate::engine::{Command, LastApply, Mode, RunState, StoredState, Terraform};
use crate::lifecycle::action::{Action, Changes, StageWrite};
use crate::lifecycle::publication::{Publication, Published};
use crate::lifecycle::record::StageChange;
use crate::objects::Health;
use crate::render::RenderedStage;

/// How long a retained stage waits for its running apply. Cutting an apply short loses track of
/// what it has made, but one whose runner has died never ends.
const MAX_WAIT_FOR_APPLY: SignedDuration = SignedDuration::from_hours(1);

/// Returns the rendering from which the stage's object can be written again, if there is one.
pub fn repair(view: StageView<'_>) -> Option<Repair<'_>> {
    repair_of(view, view.rendered()?).filter(|it| it.desired.key() == view.recorded.key())
}

fn repair_of<'v>(view: StageView, rendered: &'v RenderedStage) -> Option<Repair<'v>> {
    let (desired, package) = (rendered.desired()?, &*rendered.code.package);
    let has_moved = moved_field(view.snapshot, view.record, desired).is_some();
    (!has_moved && package.spec.revoked.is_none()).then_some(Repair { desired, package })
}

/// Writes the object as the stage renders now, in a mode that applies nothing.
pub fn rewrite(
    view: StageView,
    current: Option<&Arc<Terraform>>,
    Repair { desired, package }: Repair,
    mode: Mode,
) -> Changes {
    let mut changes = Changes::default();
    changes.record(
        &desired.stage,
        StageChange::PackageReplaced(package.name_any()),
    );
    let manifest = manifest(view.snapshot, desired, current, mode);
    let (additions, now) = (additions(view, desired, mode), view.snapshot.now);
    let object = match current {
        // A destroy that is stuck may lack only the wrapper, or one that can be pulled.
        Some(it) if it.is_deleting() && has_other_image(view, it) => {
            it.rewrite(manifest.object, &additions, now)
        }
        Some(it) if it.is_deleting() && it.was_written(&manifest.object) => return changes,
        _ => {
            let current = current.map(AsRef::as_ref);
            desired.write(current, manifest.object, &additions, now)
        }
    };
    changes
        .actions
        .push(Action::RepairStage(Box::new(StageWrite {
            inputs: manifest.inputs,
            object,
            is_first_run: false,
            may_duplicate: true,
        })));
    changes
}

/// Creates again the objects of other stages that someone has removed, so that they give outputs.
pub fn recreate_for_outputs(view: StageView) -> Changes {
    let mut changes = Changes::default();
    for rendered in view.rendering.iter().flat_map(|it| &it.stages) {
        let recorded = view.record.stage(&rendered.id);
        if recorded.is_some_and(|it| it.may_have_applied && it.departure.is_none())
            && let Some(repair) = repair_of(view, rendered)
            && view.snapshot.terraform(&repair.desired.key()).is_none()
        {
            match wait_for_source(view.snapshot, repair.package, &repair.desired.key()) {
                Some(wait) => changes.actions.extend(wait.write.map(Action::WriteSource)),
                None => changes.append(rewrite(view, None, repair, Mode::Gated)),
            }
        }
    }
    changes
}

/// Arms the object, records that, deletes it, and resumes it. A repaired object is written already
/// armed, and is not suspended.
pub fn start_destroy(
    view: StageView,
    terraform: &Arc<Terraform>,
    repair: Option<Repair>,
) -> StageDecision {
    let destroying = StageDecision::working("destroying");
    let is_resumed = repair.is_none() && !view.snapshot.never_applied(terraform);
    let armed = match repair {
        Some(repair) => destroying.after(rewrite(view, Some(terraform), repair, Mode::Destroy)),
        None => destroying.with([Action::engine(terraform, Command::ArmDestroy)]),
    };
    armed
        .recording(view, StageChange::DestroyStarted)
        .with([Action::engine(terraform, Command::Destroy)])
        .with(is_resumed.then(|| Action::engine(terraform, Command::ResumeDestroy)))
}

/// Returns the deletion of the empty state of a stage that has gone. After an interrupted apply, that
/// state is the place to start from when looking for what is left.
pub fn remove_state(view: StageView) -> Option<Publication> {
    let is_anothers = view.snapshot.terraform(&view.recorded.key()).is_some();
    let is_kept = is_anothers || view.recorded.apply_interrupted || view.recorded.observe_only;
    let state = StoredState::of(view.recorded).filter(|_| !is_kept)?;
    Some(Publication {
        id: format!("delete {}/{}", state.namespace, state.secret),
        content: Some(Published::NoState(state)),
    })
}

/// Follows a destroy that has started, and repairs its object if it is stuck.
pub fn follow_destroy(view: StageView, terraform: &Arc<Terraform>) -> StageDecision {
    let (snapshot, stage) = (view.snapshot, view.recorded);
    let destroying = StageDecision::working("destroying");
    if snapshot.never_applied(terraform) {
        return destroying.with(release(terraform));
    }
    if terraform.suspended {
        return destroying.with([Action::engine(terraform, Command::ResumeDestroy)]);
    }
    let package = snapshot.observed.packages.get(&stage.package);
    let source = package.and_then(|it| wait_for_source(snapshot, it, &stage.key()));
    let (waiting, write) = source.map(|it| (it.readiness, it.write)).unzip();
    let mut changes = Changes::default();
    changes
        .actions
        .extend(write.flatten().map(Action::WriteSource));

    let is_stuck = match terraform.run_state {
        RunState::Failed { .. } | RunState::Locked { .. } | RunState::NoSource => true,
        _ => {
            terraform.applying_since.is_none()
                && (snapshot.stuck_since(terraform.changed_at()).is_some()
                    || runner_problem(snapshot, terraform).is_some())
        }
    };
    if let Some(repair) = repair(view).filter(|_| is_stuck) {
        if let Some(wait) = wait_for_source(snapshot, repair.package, &stage.key()) {
            changes.actions.extend(wait.write.map(Action::WriteSource));
        } else {
            changes.append(rewrite(view, Some(terraform), repair, Mode::Destroy));
        }
    }
    if changes
        .actions
        .iter()
        .any(|it| it.writes_terraform(&terraform.key()))
    {
        return destroying.after(changes);
    }
    let readiness = match waiting {
        Some(waiting) if terraform.run_state == RunState::NoSource => waiting,
        None if terraform.run_state == RunState::NoSource && package.is_none() => {
            let message = format!(
                "it cannot be destroyed without the ModulePackage {}; apply that again",
                stage.package
            );
            Health::Stalled.because(Reason::PackageMissing, message)
        }
        _ => view.describe(terraform, "destroying"),
    };
    StageDecision::waiting(readiness).after(changes)
}

/// Removes an object without a runner, and keeps its state. A destroy that is queued or failing is
/// cancelled first. One that is running goes on.
pub fn retain(view: StageView, terraform: &Arc<Terraform>) -> StageDecision {
    if terraform.destroys_on_deletion {
        let cancel = Action::engine(terraform, Command::CancelDestroy);
        return StageDecision::working("calling off its destroy").with([cancel]);
    }
    if let Some(since) = terraform.applying_since
        && !view.snapshot.has_elapsed(since, MAX_WAIT_FOR_APPLY)
    {
        return StageDecision::working("waiting for its apply to end");
    }
    let mut decision =
        StageDecision::working("removing its Terraform object, and keeping its state");
    if terraform.last_apply == LastApply::Running {
        decision = decision.recording(view, StageChange::ApplyInterrupted);
    }
    if !terraform.is_deleting() {
        // It is released second, since the engine would put its finalizer back on a live object.
        decision = decision.with([Action::engine(terraform, Command::Delete)]);
    } else if !terraform.has_engine_finalizer() {
        // The cache may only not have seen it go.
        view.snapshot.confirm([terraform.key()]);
        let message = format!(
            "{} is held by the finalizers {}; the platform team can remove those that are left over",
            terraform.key(),
            terraform.other_finalizers().join(", ")
        );
        let stuck = Health::Failing.because(Reason::NoProgress, message);
        return StageDecision::waiting(stuck).after(decision.changes);
    }
    decision.with(release(terraform))
}

fn release(terraform: &Arc<Terraform>) -> Option<Action> {
    let is_held = terraform.has_engine_finalizer();
    is_held.then(|| Action::engine(terraform, Command::Release))
}
