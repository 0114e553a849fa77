//! Makes a claim that has come back from a backup wait for its record, its states and its reads.
//!
//! The write that gives a claim its finalizer also notes the claim's record and UID on it, so a
//! restored copy has a note with a UID that is not its own. The claim's author can edit that note.
//! So all that it ever does is make the claim wait, or take back a record that is its own anyway.

use super::action::Action;
use super::record::RecordDraft;
use super::snapshot::Snapshot;
use crate::api::{Departure, Reason, RecordedStage, labels};
use crate::engine::RunState;
use crate::objects::{Health, Readiness};
use crate::render::{Outcome, Rendering};

/// Returns the action that gives the claim its finalizer and the note of its UID, if it lacks
/// either. After that, the claim does not count as restored.
pub fn protect_claim(snapshot: &Snapshot) -> Option<Action> {
    let claim = &snapshot.observed.claim.metadata;
    if !labels::has_finalizer(claim, labels::FINALIZER) {
        return Some(Action::AddFinalizer { note_uid: true });
    }
    let note = snapshot.observed.uid_note();
    (labels::annotation(claim, labels::HELD_AS) != Some(&note)).then_some(Action::NoteUid)
}

/// Returns the stall for a restored claim that has no record. A new record would take the place of
/// the one in the backup, and would not know what was built, adopted or kept on an older revision.
/// The same goes for a claim that has been moved, whose states only its record can find. Once that
/// is deleted, its record goes first.
pub fn missing_record(snapshot: &Snapshot) -> Option<Readiness> {
    let (noted, identity) = (snapshot.noted_uid_and_id(), &snapshot.owner.identity);
    let (_, id) = noted.filter(|_| snapshot.observed.record.is_none())?;
    let cause = if snapshot.is_restored() {
        "it is a restored copy"
    } else if ![identity.id(), &identity.key_hash()].contains(&id)
        && !snapshot.observed.is_deleted()
    {
        "it has been moved"
    } else {
        return None;
    };
    let message = format!(
        "{cause}, and nothing is made or destroyed without its ClaimRecord {id}; have the platform \
         team restore that, or, once its state is in place or known to be gone, {}",
        how_to_go_on()
    );
    Some(Health::Stalled.because(Reason::RecordMissing, message))
}

/// Returns whether a plan has read the state of each stage that has resources, and so would have
/// found it missing.
pub fn has_seen_its_states(snapshot: &Snapshot, record: &RecordDraft) -> bool {
    let stages = record.spec().stages.iter();
    stages
        .filter(|it| it.expects_resources() && it.departure != Some(Departure::Retained))
        .all(|stage| {
            let run_state = snapshot.own_terraform(&stage.key()).map(|it| &it.run_state);
            matches!(
                run_state,
                Some(RunState::Applied { .. } | RunState::PlanReady { .. })
            )
        })
}

/// Returns the stall for a restored claim that is deleted before its state has been seen. A destroy
/// from a state that is not back yet would succeed, and leave the resources with no record.
pub fn unseen_state(snapshot: &Snapshot, stage: &RecordedStage) -> Option<Readiness> {
    let is_unseen = snapshot.is_restored() && stage.expects_resources();
    (snapshot.observed.is_deleted() && is_unseen).then(|| {
        cannot_destroy(Health::Stalled, &format!(
            "it is a restored copy, and its state may not be back yet; once that is in place, {} \
             to destroy it",
            how_to_go_on()
        ))
    })
}

/// Returns `CannotDestroy` with this cause and remedy, and adds that the stage can be retained.
pub fn cannot_destroy(health: Health, cause_and_remedy: &str) -> Readiness {
    let message = format!(
        "{cause_and_remedy}, or leave its resources by annotating the claim {}=Retain",
        labels::DELETION_POLICY
    );
    health.because(Reason::CannotDestroy, message)
}

/// Returns the wait for an optional object that the claim was last rendered with. The defaults
/// that would replace it could drop a stage or replace a resource.
pub fn missing_optional_read(record: &RecordDraft, rendering: &Rendering) -> Option<Readiness> {
    let was_read = |object: String| record.spec().optional_reads.contains(&object);
    let mut lookups = rendering.lookups.iter();
    let (object, _) = lookups.find(|(it, is_found)| !**is_found && was_read(it.to_string()))?;
    let message = format!(
        "it is a restored copy, and was last rendered with {object}; restore that, or, to do \
         without it, {}",
        how_to_go_on()
    );
    Some(Health::Failing.because(Reason::ReadMissing, message))
}

/// Returns the optional objects of earlier renderings that this one has not looked up yet. It may
/// still do so, since the name of a read can wait for a stage's outputs.
pub fn unreached_optional_reads(record: &RecordDraft, rendering: &Rendering) -> Vec<String> {
    let mut stages = rendering.stages.iter();
    let is_partial = stages.any(|stage| matches!(stage.outcome, Outcome::Waiting(_)))
        || matches!(rendering.connection, Some(Err(_)));
    let is_reached = |read: &String| rendering.lookups.keys().any(|it| it.to_string() == *read);
    let reads = record.spec().optional_reads.iter();
    reads
        .filter(|read| is_partial && !is_reached(read))
        .cloned()
        .collect()
}

fn how_to_go_on() -> String {
    format!("remove the claim's annotation {}", labels::HELD_AS)
}
