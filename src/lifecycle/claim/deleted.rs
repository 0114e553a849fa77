//! Decides for a claim that has been deleted, or that has gone and left its destroy to its record.

use super::adoption::adoptions;
use super::connection::write_connection_secret;
use super::decision::{ClaimDecision, waiting_for_deletion};
use super::departure::take_down;
use super::recovery::recover_stages;
use crate::api::{DeletionPolicy, Departure, RecordedStage, Standing, labels};
use crate::lifecycle::action::{Action, Changes};
use crate::lifecycle::last_claim::LastClaim;
use crate::lifecycle::readers::has_live_readers;
use crate::lifecycle::record::{RecordDraft, StageChange};
use crate::lifecycle::restore::{missing_record, protect_claim};
use crate::lifecycle::snapshot::Snapshot;
use crate::lifecycle::stage::{StageView, deletion_policy};
use crate::objects::Event;
use crate::render::{Outcome, Rendering};

/// Takes the claim's stages down, and lets the claim go once all have gone or been retained. If a
/// destroy needs approval, it lets the claim go first.
pub fn decide(snapshot: &Snapshot, record: RecordDraft) -> ClaimDecision {
    let (observed, mut decision) = (snapshot.observed, ClaimDecision::new(record));
    if !labels::has_finalizer(&observed.claim.metadata, labels::FINALIZER) {
        return decision;
    }
    if let Some(stall) = snapshot.refusal().or_else(|| missing_record(snapshot)) {
        return decision.showing(stall, None);
    }
    // Earlier stages are not brought up to date first, so their outputs count as they are.
    let rendering = observed.blueprint().map(|blueprint| {
        snapshot.render(
            blueprint,
            adoptions(snapshot, &decision.record),
            |desired| snapshot.last_outputs(snapshot.own_terraform(&desired.key())?),
        )
    });
    decision.add(recover_stages(
        snapshot,
        &decision.record,
        rendering.as_ref(),
    ));
    decision.add(reopen_stages(
        snapshot,
        &decision.record,
        rendering.as_ref(),
    ));
    decision.add(follow_engine(
        snapshot,
        &decision.record,
        rendering.as_ref(),
    ));
    if !leaves_before_its_stages(snapshot, &decision.record, rendering.as_ref()) {
        let remaining;
        (decision, remaining) = take_down(snapshot, decision, rendering.as_ref(), |_| true);
        if !remaining.is_empty() {
            decision.actions.push(Action::SaveRecord);
            return decision.showing(
                waiting_for_deletion("taking its stages down"),
                Some(remaining),
            );
        }
    }

    let actions = &mut decision.actions;
    actions.extend(delete_what_it_owns(snapshot));
    // Clear the restored mark first. Otherwise a crash after the record is deleted would leave the
    // claim in `RecordMissing`.
    actions.extend(protect_claim(snapshot).filter(|_| snapshot.is_restored()));
    actions.extend([Action::CloseRecord, Action::RemoveFinalizer]);
    decision
        .events
        .push(deleted_event(snapshot, &decision.record.spec().stages));
    decision
}

/// Returns the deletion of the connection Secret and the approvals of a claim that is about to go.
pub fn delete_what_it_owns(snapshot: &Snapshot) -> Vec<Action> {
    let approvals = snapshot.observed.approvals.values();
    let mut actions = write_connection_secret(snapshot, None).unwrap_or_default();
    actions.extend(approvals.map(|it| Action::DeleteApproval(it.metadata.clone())));
    actions
}

/// Makes the retained stages of a record leave again, once the platform team asks for their destroy.
/// A stage that the Composition no longer has cannot be planned, and stays retained.
fn reopen_stages(
    snapshot: &Snapshot,
    record: &RecordDraft,
    rendering: Option<&Rendering>,
) -> Changes {
    let (observed, mut changes) = (snapshot.observed, Changes::default());
    if observed.is_gone && observed.standing() == Some(Standing::Retained) {
        for stage in &record.spec().stages {
            let declared = rendering.and_then(|it| it.stage(&stage.name));
            if declared.is_some_and(|it| !matches!(it.outcome, Outcome::Skipped)) {
                changes.record(&stage.name, StageChange::Reopened);
            }
        }
    }
    changes
}

/// Gives the Composition's engine to each stage that is still to leave and has no object. Only that
/// engine can be given a new one, and the stage's own may have been turned off since it was retained.
fn follow_engine(
    snapshot: &Snapshot,
    record: &RecordDraft,
    rendering: Option<&Rendering>,
) -> Changes {
    let mut changes = Changes::default();
    for stage in record
        .spec()
        .stages
        .iter()
        .filter(|it| it.departure.is_none())
    {
        if let Some(declared) = rendering.and_then(|it| it.declared(&stage.name))
            && declared.stage.engine != stage.engine
            && snapshot.terraform(&stage.key()).is_none()
        {
            changes.record(
                &stage.name,
                StageChange::EngineReplaced(declared.stage.engine),
            );
        }
    }
    changes
}

/// Returns whether the claim goes now, and its record waits for the approval of a destroy. The claim
/// stays while others need its values, or if it is too large for its record to keep.
fn leaves_before_its_stages(
    snapshot: &Snapshot,
    record: &RecordDraft,
    rendering: Option<&Rendering>,
) -> bool {
    let observed = snapshot.observed;
    let needs_approval = |recorded: &RecordedStage| {
        let view = StageView {
            snapshot,
            record,
            recorded,
            rendering,
            is_leaving: true,
        };
        recorded.departure.is_none() && matches!(deletion_policy(view), Ok(DeletionPolicy::Approve))
    };
    !observed.is_gone
        && record.spec().stages.iter().any(needs_approval)
        && !has_live_readers(observed)
        && LastClaim::text_of(observed).is_some()
}

/// Returns the claim's last Event, which says what has been retained or waits for approval.
fn deleted_event(snapshot: &Snapshot, retained: &[RecordedStage]) -> Event {
    if retained
        .iter()
        .any(|it| it.departure != Some(Departure::Retained))
    {
        let note = format!(
            "its destroy waits for approval; apply the same claim again to take it back, or have \
             the platform team approve it with: {}",
            snapshot.cli_command("approve")
        );
        return Event::new(true, "Deleted", &note);
    }
    let names: Vec<_> = retained.iter().map(RecordedStage::shown_name).collect();
    let mut note = if names.is_empty() {
        "nothing that its states listed is left".to_owned()
    } else {
        format!(
            "the same claim applied again takes back the resources and state that are retained, \
             of: {}",
            names.join(", ")
        )
    };
    let because = retained.iter().find_map(|it| it.retained_because.as_ref());
    if let Some(because) = because {
        note = format!("it was retained and not destroyed, because {because}; {note}");
    }
    Event::new(because.is_some(), "Deleted", &note)
}
