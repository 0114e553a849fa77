//! The parts of a claim's decision, in the order in which they are made.

use super::decision::ClaimDecision;
use super::{blockers, deleted, existing, moves, recovery, safeguards, upkeep};
use crate::api::Reason;
use crate::catalog::{Selection, missing_crds};
use crate::lifecycle::record::RecordDraft;
use crate::lifecycle::secrets::runner_secrets;
use crate::lifecycle::snapshot::Snapshot;
use crate::objects::Health;

/// Returns what to show of the claim, and what to change for it.
pub fn decide(snapshot: &Snapshot) -> ClaimDecision {
    let observed = snapshot.observed;
    let mut early = ClaimDecision::new(RecordDraft::new(snapshot));
    // With its kind gone, an object's absence would look like a finished destroy. This is not a
    // stall, so that whatever waits for the claim outlasts an installation in any order.
    if let Some(message) = missing_crds(&observed.absent_kinds) {
        return match observed.selection {
            Selection::NotAClaim => early,
            _ => early.showing(Health::Working.because(Reason::CrdMissing, message), None),
        };
    }
    if let Some(stall) = blockers::missing_engine(snapshot, &early.record) {
        return early.showing(stall, None);
    }
    // The objects that such a claim finds under its id are another claim's by now.
    if let Some(decision) = moves::decide(snapshot, &early.record) {
        return decision;
    }
    // Their values cannot be masked unless they are read.
    for key in runner_secrets(observed) {
        snapshot.unwatched_secret(&key);
    }
    early.add(recovery::retract_first_runs(snapshot, &early.record));
    early.add(safeguards::track_applies(snapshot, &early.record));

    let mut decision = if observed.is_deleted() {
        deleted::decide(snapshot, early.record.clone())
    } else {
        existing::decide(snapshot, early.record.clone())
    };
    let interruption = safeguards::save_interruption(snapshot, &early.record, &decision);
    decision
        .actions
        .extend(early.actions.into_iter().chain(interruption));
    decision
        .actions
        .extend(safeguards::stop_runs(snapshot, &decision));
    decision
        .actions
        .extend(safeguards::release_lock(snapshot, &decision));
    decision
        .actions
        .extend(upkeep::keep_up(snapshot, &decision));
    let applies = safeguards::applies_for_history(snapshot, &early.record, &decision);
    decision.publications.splice(..0, applies);
    decision
}
