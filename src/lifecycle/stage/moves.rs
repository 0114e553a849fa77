//! Finds the changes that would separate a stage from its state.

use crate::api::{Departure, RecordedStage};
use crate::base::identity::split_key;
use crate::engine::{DesiredStage, RunState, shared_state_key};
use crate::lifecycle::record::RecordDraft;
use crate::lifecycle::snapshot::Snapshot;
use crate::render::{RenderedStage, Rendering, shared_state};

/// Returns the field whose change would take a stage that may have applied away from its state.
pub fn moved_field(
    snapshot: &Snapshot,
    record: &RecordDraft,
    desired: &DesiredStage,
) -> Option<&'static str> {
    let recorded = record
        .stage(&desired.stage)
        .filter(|it| it.may_have_applied)?;
    if recorded.namespace != desired.namespace {
        return Some("runnerNamespace");
    }
    let field = desired.state().difference(&recorded.state);
    if recorded.engine != desired.engine {
        return field.or(Some("engine"));
    }
    let field = field?;
    // A wrong backend or service account is often the reason that there never was a first plan.
    let never_started = snapshot.own_terraform(&desired.key()).is_some_and(|it| {
        snapshot.never_applied(it)
            && (matches!(it.run_state, RunState::Failed { .. })
                || snapshot.stuck_since(it.changed_at()).is_some())
    });
    (!never_started).then_some(field)
}

/// Returns that field, unless the record says that the stage may move.
pub fn unaccepted_move(
    snapshot: &Snapshot,
    record: &RecordDraft,
    desired: &DesiredStage,
) -> Option<&'static str> {
    let field = moved_field(snapshot, record, desired)?;
    (!record.stage(&desired.stage)?.may_move).then_some(field)
}

/// Returns why the stage would be confused with another one in the record, which stalls its claim.
pub fn mistaken_identity(
    recorded: &[RecordedStage],
    rendering: &Rendering,
    stage: &RenderedStage,
) -> Option<String> {
    broken_rename(recorded, rendering, stage)
        .or_else(|| inherited_state(recorded, rendering, stage))
}

/// Finds a new stage or key on the state of one that is leaving. Its resources would be destroyed
/// together with that one's.
fn inherited_state(
    recorded: &[RecordedStage],
    rendering: &Rendering,
    stage: &RenderedStage,
) -> Option<String> {
    let state_key = Some(stage.desired()?.state_key()?);
    let other = recorded.iter().find(|other| {
        other.departure != Some(Departure::Retained)
            && !other.observe_only
            && rendering
                .stage(&other.name)
                .is_none_or(|it| it.desired().is_none())
            && shared_state_key(&other.namespace, &other.object, &other.state) == state_key
    })?;
    let problem = shared_state(&format!("the stage `{}`", other.shown_name()));
    Some(format!(
        "{problem}, or give a stage that was renamed its `renamedFrom`"
    ))
}

/// Finds a `renamedFrom` that gives the stage's previous name and not its first, which is easy to
/// write after a second rename.
fn broken_rename(
    recorded: &[RecordedStage],
    rendering: &Rendering,
    stage: &RenderedStage,
) -> Option<String> {
    if recorded.iter().any(|other| other.name == stage.id) {
        return None;
    }
    let same = recorded.iter().find(|other| {
        let is_leaving = other.departure.is_none() && rendering.stage(&other.name).is_none();
        is_leaving
            && match &other.renamed_to {
                Some(name) => *name == stage.id || *name == stage.name,
                None => other.name == stage.name,
            }
    })?;
    Some(format!(
        "its state is named after `{0}`, and it would be built again under another name; set its \
         `renamedFrom` to `{0}`",
        split_key(&same.name).0
    ))
}
