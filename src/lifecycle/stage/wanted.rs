//! Names the state of a stage that the claim should have.

use std::sync::Arc;

use super::blockers::{blocked_by, revocation, wait_for_source};
use super::decide::decide;
use super::failures::{missing_prerequisite, runner_problem};
use super::gate::{classify_gated, unless_due};
use super::imports::follow_imports;
use super::inputs::unused_inputs;
use super::object::placement;
use super::observing::classify_observing;
use super::progress::StageDecision;
use super::replacement::{open_replacement, wanted_manifest};
use super::review::why_unreviewed;
use super::state::{Manifest, Run, StageState};
use super::view::StageView;
use super::wrapper::{needs_new_image, update_wrapper};
use crate::api::{Adoption, ModulePackage, RecordedStage, StagePhase, labels};
use crate::engine::wrapper::Refusal;
use crate::engine::{Approval, Command, DesiredStage, Mode, RunState, SecretRole, Terraform};
use crate::lifecycle::action::{Action, Changes};
use crate::lifecycle::record::RecordDraft;
use crate::lifecycle::snapshot::Snapshot;

/// How a stage's object compares with its rendering. It is found while the claim is rendered,
/// because only a current object gives outputs to later stages.
pub enum Comparison<'v> {
    /// An object of that name exists, and is not this claim's.
    NotOurs,
    /// It has been deleted, by hand or for an edit that has been undone since.
    Deleted(&'v Arc<Terraform>),
    Unlocking,
    /// It is absent, or differs from this.
    Differs(Box<Manifest<'v>>),
    Current(&'v Arc<Terraform>),
}

impl<'v> Comparison<'v> {
    /// Returns the object, if it is up to date.
    pub fn current(&self) -> Option<&'v Arc<Terraform>> {
        match self {
            Self::Current(terraform) => Some(terraform),
            _ => None,
        }
    }
}

/// Compares a stage's object with its rendering.
pub fn compare<'v>(
    snapshot: &Snapshot<'v>,
    record: &RecordDraft,
    desired: &DesiredStage,
) -> Comparison<'v> {
    let (owner, current) = (&snapshot.owner, snapshot.terraform(&desired.key()));
    let is_ours = |meta| owner.owns(meta) || (desired.adopted && owner.handed_to(meta).is_some());
    match current {
        Some(terraform) if !is_ours(&terraform.meta) => return Comparison::NotOurs,
        Some(terraform) if terraform.is_deleting() => return Comparison::Deleted(terraform),
        Some(terraform) if terraform.is_unlocking => return Comparison::Unlocking,
        _ => {}
    }
    let mode = match desired.mode {
        Mode::AutoApply if needs_gate(snapshot, record, desired, current) => Mode::Gated,
        mode => mode,
    };
    let manifest = wanted_manifest(snapshot, record, desired, current, mode);
    match current {
        Some(terraform) if terraform.is_current(&manifest.object) => Comparison::Current(terraform),
        _ => Comparison::Differs(Box::new(manifest)),
    }
}

/// Returns whether a stage with `autoApprove: true` must have its plans read for now.
fn needs_gate(
    snapshot: &Snapshot,
    record: &RecordDraft,
    desired: &DesiredStage,
    current: Option<&Arc<Terraform>>,
) -> bool {
    let recorded = record.stage(&desired.stage);
    let is_reviewed = recorded.is_some_and(|it| it.adoption == Some(Adoption::Reviewed));
    if !desired.engine.can_auto_apply()
        || (desired.adopted && !is_reviewed)
        || recorded.is_some_and(|it| it.apply_interrupted)
        || why_unreviewed(snapshot, record, recorded).is_some()
    {
        return true;
    }
    let state = desired.state();
    if !state.saves_plans() {
        return false;
    }
    let has_a_new_state = current.is_some_and(|it| it.refusal() == Some(Refusal::NewState));
    if has_a_new_state || open_replacement(snapshot, record, desired, current).is_some() {
        return true;
    }
    // An object that is new, restored or moved has yet to show that it finds the stage's state.
    if recorded.is_some_and(RecordedStage::expects_resources)
        && current.is_none_or(|it| it.never_planned || it.state != state)
    {
        return true;
    }
    // Lifting the gate would apply any saved plan, even one of other inputs or a destroy plan. So
    // a gated object stays gated until a plan of these very inputs has come out empty.
    current.is_some_and(|it| match it.approval {
        Approval::Automatic => false,
        Approval::SavedPlan => true,
        Approval::Withheld => {
            let gated = || wanted_manifest(snapshot, record, desired, current, Mode::Gated);
            !matches!(it.run_state, RunState::Applied { .. }) || !it.is_current(&gated().object)
        }
    })
}

/// Decides for a wanted stage.
pub fn reconcile_wanted(
    view: StageView,
    desired: &DesiredStage,
    package: &ModulePackage,
    comparison: Comparison,
) -> StageDecision {
    let Some(terraform) = comparison
        .current()
        .filter(|_| package.spec.revoked.is_none())
    else {
        return decide(view, classify(view, desired, package, comparison));
    };
    // Placing a stage changes its record, for example by marking it as adopted. The checks that
    // follow must see the changed record.
    let placed = placement(desired, package, terraform.approval == Approval::Automatic);
    let recorded = &placed.clone().applied_to(view.recorded.clone());
    let view = StageView { recorded, ..view };
    let state = classify(view, desired, package, comparison);

    let mut upkeep = Changes::default();
    upkeep.record(view.name(), placed);
    upkeep.append(follow_imports(view.snapshot, desired, Some(terraform)));
    // The source is kept in place, but a registry that is down does not undo what was applied.
    let source = wait_for_source(view.snapshot, package, &desired.key());
    upkeep
        .actions
        .extend(source.and_then(|it| it.write).map(Action::WriteSource));
    let is_blocked = matches!(state, StageState::Blocked(_));
    if !is_blocked {
        upkeep.actions.extend(clean_up(view, terraform));
    }
    let is_due = needs_new_image(view, terraform, &state);
    let mut decision = decide(view, state).after(upkeep);
    if decision.readiness.is_ready() && view.snapshot.outputs(terraform).is_none() {
        decision = fetch_outputs_again(view, terraform, decision);
    }
    if is_blocked {
        return decision;
    }
    update_wrapper(view, desired, terraform, is_due, &mut decision);
    // The last result stands while a run is under way, but not if that run will never end.
    if let Some(problem) = runner_problem(view.snapshot, terraform) {
        (decision.phase, decision.readiness) = (StagePhase::Failed, problem);
    }
    decision
}

fn classify<'v>(
    view: StageView<'v>,
    desired: &DesiredStage,
    package: &ModulePackage,
    comparison: Comparison<'v>,
) -> StageState<'v> {
    let snapshot = view.snapshot;
    if let Some(revoked) = revocation(package) {
        return StageState::Blocked(revoked);
    }
    let source_wait = || wait_for_source(snapshot, package, &desired.key());
    match comparison {
        Comparison::NotOurs => StageState::Blocked(snapshot.conflict(&desired.key())),
        Comparison::Unlocking => StageState::Unlocking,
        Comparison::Deleted(terraform) if terraform.destroys_on_deletion || terraform.suspended => {
            StageState::Retaining(terraform)
        }
        // The engine needs the source even to let a deleted object go.
        Comparison::Deleted(_) | Comparison::Differs(_) if let Some(wait) = source_wait() => {
            StageState::WaitingForSource(wait)
        }
        Comparison::Deleted(terraform) => StageState::Terminating(terraform),
        Comparison::Differs(manifest) => {
            // The object in its old place must go first, so that two never work on one state.
            let old_place = view.record.stage(view.name()).map(RecordedStage::key);
            let old_place = old_place.filter(|key| *key != desired.key());
            let old_object = old_place.and_then(|key| snapshot.own_terraform(&key));
            match old_object.or_else(|| snapshot.namesake(&desired.key())) {
                Some(old_object) => StageState::Retaining(old_object),
                None if let Some(missing) = missing_prerequisite(snapshot, desired) => {
                    StageState::Blocked(missing)
                }
                None if manifest.current.is_none() => StageState::Absent(manifest),
                None => StageState::Outdated(manifest),
            }
        }
        Comparison::Current(_) if let Some(other) = snapshot.namesake(&desired.key()) => {
            StageState::Retaining(other)
        }
        Comparison::Current(terraform) => {
            if terraform.run_state == RunState::NoSource
                && let Some(wait) = source_wait()
            {
                StageState::WaitingForSource(wait)
            } else if let Some(blocker) = blocked_by(snapshot, view.recorded) {
                StageState::Blocked(blocker)
            } else if view.recorded.observe_only {
                classify_observing(view, terraform)
            } else if terraform.approval == Approval::Automatic {
                classify_automatic(view, terraform)
            } else {
                classify_gated(view, terraform)
            }
        }
    }
}

/// Returns the state of an object that applies every plan by itself.
fn classify_automatic<'v>(view: StageView, terraform: &'v Arc<Terraform>) -> StageState<'v> {
    let mut run = Run::of(terraform);
    if run.history.accept_request(view.run_request()) {
        return StageState::NeedsRun(run);
    }
    match terraform.run_state {
        RunState::NeedsReplan if !terraform.run_requested => StageState::NeedsRun(run),
        RunState::Applied { .. } => unless_due(view, run, StageState::Applied),
        RunState::Applying => unless_due(view, run, StageState::Applying),
        RunState::Failed { .. } | RunState::Locked { .. } => {
            unless_due(view, run, StageState::Failed)
        }
        RunState::Planning => unless_due(view, run, StageState::Planning),
        _ => StageState::Planning(run),
    }
}

/// Returns what is left to do around an object once a run with its present inputs has ended.
fn clean_up(view: StageView, terraform: &Arc<Terraform>) -> Vec<Action> {
    let (snapshot, mut actions) = (view.snapshot, Vec::new());
    if !matches!(
        terraform.run_state,
        RunState::Applied { .. } | RunState::PlanReady { .. } | RunState::Failed { .. }
    ) {
        return actions;
    }
    // Until the new inputs are applied, plans and errors can quote the old, which must be masked.
    if terraform.applied_outputs().is_some() {
        let old = unused_inputs(
            snapshot,
            &terraform.key(),
            terraform.inputs_secret.as_deref(),
        );
        actions.extend(old.into_iter().map(Action::DeleteOldInputs));
    }
    // An adopted object may have had an outputs Secret already, and that one lacks our labels.
    let (key, role) = (terraform.outputs_key(), SecretRole::Outputs);
    if let Some(meta) = snapshot.observed.secrets.get(&key).map(|it| &it.metadata)
        && !(role.is_on(meta) && labels::label(meta, labels::CLAIM_ID).is_some())
    {
        let ours = snapshot
            .owner
            .meta(&key.namespace, &key.name, Some(view.name()), Some(role));
        actions.push(Action::LabelOutputs {
            secret: meta.clone(),
            ours: Box::new(ours),
        });
    }
    // A restore loses the status, and this note would then make it look as if it had never run.
    let is_first_run = labels::annotation(&terraform.meta, labels::FIRST_RUN_OF).is_some();
    if is_first_run && !terraform.never_planned {
        actions.push(Action::engine(terraform, Command::ClearFirstRun));
    }
    actions
}

/// Asks for a run of a stage whose outputs Secret has been deleted. Its next run would otherwise
/// wait until its interval has passed.
fn fetch_outputs_again(
    view: StageView,
    terraform: &Arc<Terraform>,
    decision: StageDecision,
) -> StageDecision {
    let mut actions = decision.changes.actions.iter();
    let is_at_rest = terraform.run_state.has_outputs() == Some(true)
        && !actions.any(|action| action.writes_terraform(&terraform.key()));
    let may_run = match terraform.approval {
        Approval::Automatic => !terraform.run_requested,
        Approval::Withheld => true,
        Approval::SavedPlan => false,
    };
    let run = Action::engine(terraform, Command::Run(terraform.history()));
    StageDecision {
        state: decision.state,
        changes: decision.changes,
        ..StageDecision::running(view, terraform, StagePhase::Planning)
    }
    .with((is_at_rest && may_run).then_some(run))
}
