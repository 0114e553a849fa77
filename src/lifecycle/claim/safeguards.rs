//! Stops what must not run, and releases locks. None of this needs a rendering, so it holds
//! whatever else is wrong with the claim.

use kube::core::ObjectMeta;

use super::decision::ClaimDecision;
use crate::api::{RecordedStage, Standing, labels};
use crate::engine::{Approval, Command, LastApply, RunState, Terraform};
use crate::lifecycle::action::{Action, Changes, Order};
use crate::lifecycle::publication::Publication;
use crate::lifecycle::record::{RecordDraft, StageChange};
use crate::lifecycle::snapshot::Snapshot;
use crate::lifecycle::stage::{StageView, apply_result, blocked_by, follow_apply, note_results};

/// Records each apply that may have made resources without saving them in its state, and keeps a
/// running one from being repeated. The next plan would make those resources again, so it will
/// wait for a person. It also records each replacement that has been applied, and each first apply
/// that has come to nothing.
pub fn track_applies(snapshot: &Snapshot, record: &RecordDraft) -> Changes {
    let (observed, mut changes) = (snapshot.observed, Changes::default());
    for stage in record.spec().stages.iter().filter(|it| !it.observe_only) {
        // An object that destroys as it is deleted makes nothing, and plans anew for each try.
        let Some(terraform) = (observed.terraforms.get(&stage.key()))
            .filter(|it| snapshot.owner.owns(&it.meta) && !it.destroys_on_deletion)
        else {
            continue;
        };
        let is_running = terraform.last_apply == LastApply::Running;
        let is_news = !stage.apply_interrupted && is_interrupted(stage, terraform);
        // Until its apply has ended, the request must stay among the object's inputs.
        if let Some(id) = terraform.history().replaced
            && terraform.approval != Approval::SavedPlan
        {
            changes.record(&stage.name, StageChange::Replaced(id));
        }
        if is_running {
            changes.record(&stage.name, StageChange::ApplyRunning);
        } else if stage.first_apply_by.is_some() && has_no_apply_ahead(terraform) {
            changes.record(&stage.name, StageChange::FirstApplyNotMade);
        }
        if is_news {
            changes.record(&stage.name, StageChange::ApplyInterrupted);
        }
        let could_repeat = is_running || (is_news && terraform.approval != Approval::Withheld);
        let apply = (
            &terraform.meta.uid,
            terraform.planned_at,
            terraform.applying_since,
        );
        if could_repeat
            && observed.refusal().is_none()
            && !(is_running && snapshot.is_done(format!("delete the plan of {apply:?}")))
        {
            changes
                .actions
                .extend(delete_saved_plan(snapshot, terraform));
        }
    }
    changes
}

/// Returns what the claim's history learns from the applies of its stages.
pub fn applies_for_history(
    snapshot: &Snapshot,
    record: &RecordDraft,
    decision: &ClaimDecision,
) -> Vec<Publication> {
    let stages = record.spec().stages.iter().filter(|it| !it.observe_only);
    let learned = stages.filter_map(|recorded| {
        let terraform = (snapshot.observed.terraforms.get(&recorded.key()))
            .filter(|it| snapshot.owner.owns(&it.meta) && !it.destroys_on_deletion)?;
        let view = StageView {
            snapshot,
            record,
            recorded,
            rendering: None,
            is_leaving: false,
        };
        note_results(view, terraform, is_written(decision, terraform))
    });
    learned.collect()
}

/// Saves a new interruption at once. The rest of the step may save nothing or be refused, and the
/// lock that shows the interruption may soon be released. It also saves that a first apply has come to
/// nothing, unless the decision saves the record anyway.
pub fn save_interruption(
    snapshot: &Snapshot,
    record: &RecordDraft,
    decision: &ClaimDecision,
) -> Option<Action> {
    let observed = snapshot.observed;
    let stored = &observed.record.as_ref()?.spec;
    let saves = |it: &Action| matches!(it.safety().order, Order::Record | Order::CloseRecord);
    let is_saved = decision.actions.iter().any(saves);
    let is_news = (record.spec().stages.iter().zip(&stored.stages)).any(|(now, before)| {
        let is_not_made = before.first_apply_by != now.first_apply_by && !now.has_resources;
        (now.apply_interrupted && !before.apply_interrupted) || (is_not_made && !is_saved)
    });
    let may_save = stored.standing == Standing::Claimed && observed.refusal().is_none();
    (is_news && may_save).then(|| Action::SaveInterruption(Box::new(record.clone())))
}

/// Returns whether a run has ended in such a way that no approved apply can still follow. It is not
/// enough that the approval has been withdrawn, since a run works from the spec that it began with.
fn has_no_apply_ahead(terraform: &Terraform) -> bool {
    match terraform.run_state {
        RunState::Failed { .. } | RunState::Locked { .. } => true,
        RunState::PlanReady { .. } | RunState::Applied { .. } => {
            terraform.approval != Approval::SavedPlan
        }
        RunState::Planning | RunState::Applying | RunState::NeedsReplan | RunState::NoSource => {
            false
        }
    }
}

fn is_interrupted(stage: &RecordedStage, terraform: &Terraform) -> bool {
    let interruption = terraform.last_apply.interruption();
    terraform
        .run_state
        .lock()
        .is_some_and(|lock| lock.operation == "apply")
        || interruption.is_some_and(|id| stage.reviewed_interruption.as_deref() != Some(id))
}

/// Deletes the plan that the runner has loaded, unless the wrapper does. If the engine restarted
/// during the apply, it would load that plan and apply it a second time.
fn delete_saved_plan(snapshot: &Snapshot, terraform: &Terraform) -> Option<Action> {
    // After a failed write, the Secret may be another than the one that was noted.
    if terraform.last_apply == LastApply::Running
        && terraform.approval == Approval::SavedPlan
        && snapshot.observed.last_write_error.is_none()
        && let Some(approved) = terraform.history().approved_apply
        && let Some((name, uid)) = approved.stored_in
    {
        let saved = ObjectMeta {
            namespace: terraform.meta.namespace.clone(),
            name: Some(name),
            uid: Some(uid),
            ..ObjectMeta::default()
        };
        return (!approved.is_deleted_by_wrapper).then_some(Action::DeleteSavedPlan(saved));
    }
    let keys = Some(terraform.repeatable_plan_keys()).filter(|it| !it.is_empty())?;
    // The plan that is found is that of this apply only if the apply is still running.
    snapshot.read_now(&terraform.key());
    let saved = &keys
        .iter()
        .find_map(|key| snapshot.unwatched_secret(key))?
        .metadata;
    saved
        .deletion_timestamp
        .is_none()
        .then(|| Action::DeleteSavedPlan(saved.clone()))
}

/// Returns the actions that gate an interrupted stage, suspend a blocked one, and end an approved
/// apply, for the objects that the decision does not write anyway.
pub fn stop_runs(snapshot: &Snapshot, decision: &ClaimDecision) -> Vec<Action> {
    let (mut actions, unrecorded) = (Vec::new(), RecordedStage::default());
    for (key, terraform) in &snapshot.observed.terraforms {
        if !snapshot.owner.owns(&terraform.meta) || is_written(decision, terraform) {
            continue;
        }
        let recorded = decision.record.stage_at(key);
        let is_interrupted = recorded.is_some_and(|it| it.apply_interrupted);
        let is_blocked = || recorded.is_some_and(|it| blocked_by(snapshot, it).is_some());
        if terraform.approval == Approval::Automatic && is_interrupted {
            actions.push(Action::engine(terraform, Command::StopAutoApply));
        } else if !terraform.suspended && is_blocked() {
            actions.push(Action::engine(terraform, Command::Suspend));
        } else if terraform.approval == Approval::SavedPlan {
            let view = StageView {
                snapshot,
                record: &decision.record,
                recorded: recorded.unwrap_or(&unrecorded),
                rendering: None,
                is_leaving: false,
            };
            actions.extend(follow_apply(
                snapshot,
                terraform,
                apply_result(view, terraform),
            ));
        }
    }
    actions
}

/// Passes a request from `claimform unlock` on to the object that the lock has stopped, and then
/// removes the request. A lock that has gone needs nothing done.
pub fn release_lock(snapshot: &Snapshot, decision: &ClaimDecision) -> Vec<Action> {
    let observed = snapshot.observed;
    let record = observed
        .record
        .as_ref()
        .filter(|_| observed.refusal().is_none());
    let Some(id) = record.and_then(|it| labels::annotation(&it.metadata, labels::UNLOCK)) else {
        return Vec::new();
    };
    let mut may_meet_it_yet = false;
    snapshot.confirm(observed.terraforms.keys().cloned());
    for terraform in observed
        .terraforms
        .keys()
        .filter_map(|key| snapshot.own_terraform(key))
    {
        // Until a run with its present spec has ended, it is not known which lock stops it.
        let is_changing = is_written(decision, terraform)
            || (terraform.suspended && !terraform.is_at_rest())
            || terraform.run_state == RunState::Planning;
        if !is_changing && terraform.run_state.lock().is_some_and(|lock| lock.id == id) {
            let unlock = Action::engine(terraform, Command::Unlock(id.to_owned()));
            return vec![unlock, Action::ClearUnlockRequest];
        }
        may_meet_it_yet |= is_changing;
    }
    if may_meet_it_yet {
        Vec::new()
    } else {
        vec![Action::ClearUnlockRequest]
    }
}

/// Returns whether the decision writes the object.
pub fn is_written(decision: &ClaimDecision, terraform: &Terraform) -> bool {
    let key = terraform.key();
    decision.actions.iter().any(|it| it.writes_terraform(&key))
}
