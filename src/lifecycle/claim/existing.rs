//! Decides for a claim that has not been deleted.

use kube::ResourceExt;

use super::blockers::blueprint;
use super::decision::ClaimDecision;
use super::moves::refuse_move;
use super::stages::decide_stages;
use crate::api::{Standing, labels};
use crate::catalog::Selection;
use crate::lifecycle::action::Action;
use crate::lifecycle::record::RecordDraft;
use crate::lifecycle::restore::{missing_record, protect_claim};
use crate::lifecycle::snapshot::Snapshot;
use crate::objects::Health;

/// Keeps the claim's finalizer in place, and brings its stages up to date unless it is paused or
/// has nothing to be rendered from.
pub fn decide(snapshot: &Snapshot, record: RecordDraft) -> ClaimDecision {
    let (observed, mut decision) = (snapshot.observed, ClaimDecision::new(record));
    if matches!(observed.selection, Selection::NotAClaim) {
        return decision;
    }
    let is_refused = observed.refusal().is_some();
    // A record that is restored ahead of its claim is marked `Orphaned` until the claim is back.
    let is_back = snapshot.is_restored()
        && observed.standing() == Some(Standing::Orphaned)
        && !observed.selected.as_ref().is_some_and(|it| it.is_deleting);
    let is_claimed = observed.standing() == Some(Standing::Claimed) || is_back;
    if is_claimed && !snapshot.is_restored() && !is_refused {
        decision.actions.extend(protect_claim(snapshot));
    } else if is_claimed && !labels::has_finalizer(&observed.claim.metadata, labels::FINALIZER) {
        decision
            .actions
            .push(Action::AddFinalizer { note_uid: false });
    }
    if !is_refused {
        // Consent to a move is given and withdrawn even while the claim is paused or stalled.
        let stored = observed.record.as_ref().filter(|_| is_claimed);
        let has_new_consent =
            stored.is_some_and(|it| it.spec.moving_to != decision.record.spec().moving_to);
        decision
            .actions
            .extend((is_back || has_new_consent).then_some(Action::SaveRecord));
        for approval in observed.approvals.values() {
            let mut owners = approval.owner_references().iter();
            if !owners.any(|it| Some(&it.uid) == observed.claim.metadata.uid.as_ref()) {
                decision
                    .actions
                    .push(Action::OwnApproval(approval.metadata.clone()));
            }
        }
    }
    if let Some(mut paused) = snapshot.pause() {
        if shows_ready(snapshot) {
            paused.health = Health::Ready;
        }
        return decision.showing(paused, None);
    }
    if let Some(stall) = refuse_move(snapshot, &decision.record) {
        return decision.showing(stall, None);
    }
    match missing_record(snapshot).map_or_else(|| blueprint(snapshot, is_claimed), Err) {
        Ok(blueprint) => decide_stages(snapshot, decision, blueprint, is_claimed),
        // What was applied stays applied, whatever has become of its Composition.
        Err(_) if is_claimed && is_still_ready(snapshot, &decision.record) => decision,
        Err(stall) => decision.showing(stall, None),
    }
}

fn shows_ready(snapshot: &Snapshot) -> bool {
    let generation = snapshot.observed.claim.metadata.generation;
    let ready = snapshot.status().condition("Ready");
    ready.is_some_and(|it| it.status == "True" && it.observed_generation == generation)
}

/// Returns whether a claim that cannot be rendered is as ready as it shows. Such a claim cannot
/// become ready, but it can stop being so.
fn is_still_ready(snapshot: &Snapshot, record: &RecordDraft) -> bool {
    let namespace = &snapshot.owner.identity.claim().namespace;
    let secret = snapshot.status().claimform.connection_secret.as_ref();
    let mut stages = record
        .spec()
        .stages
        .iter()
        .filter(|it| it.departure.is_none());
    shows_ready(snapshot)
        && secret.is_none_or(|name| {
            let mut secrets = snapshot.observed.secrets.keys();
            secrets
                .any(|it| it.name == *name && (namespace.is_empty() || it.namespace == *namespace))
        })
        && stages.all(|stage| {
            let terraform = snapshot.own_terraform(&stage.key());
            terraform.is_some_and(|it| it.is_unedited() && it.applied_outputs().is_some())
        })
}
