//! Moves a record from one claim to another, with the consent of both.
//!
//! The old claim's consent is kept in its record, so that it outlasts the claim. The move itself is
//! one conditional write of that record, so the record belongs to exactly one claim at any time.

use kube::core::ObjectMeta;
use serde_json::json;

use super::blockers::blueprint;
use super::decision::ClaimDecision;
use super::deleted::delete_what_it_owns;
use crate::api::{
    ClaimRecord, Departure, HistoryAction, HistoryEntry, Reason, RecordedStage, Standing,
    Unreviewed, labels,
};
use crate::base::identity::{ClaimKey, hash};
use crate::catalog::Selection;
use crate::engine::StateLocation;
use crate::lifecycle::action::Action;
use crate::lifecycle::publication::{HistoryUpdate, Publication, Published};
use crate::lifecycle::record::RecordDraft;
use crate::lifecycle::restore::missing_record;
use crate::lifecycle::snapshot::Snapshot;
use crate::objects::{Event, Health, Kind, Readiness, Write};

const MAX_FORMER_CLAIMS: usize = 20;

/// Returns the claim that this one asks to take over.
pub fn moved_from(key: &ClaimKey, claim: &ObjectMeta) -> Option<ClaimKey> {
    key.at_path(labels::annotation(claim, labels::MOVED_FROM)?)
}

fn has(snapshot: &Snapshot, annotation: &str) -> bool {
    labels::annotation(&snapshot.observed.claim.metadata, annotation).is_some()
}

fn refused(message: impl Into<String>) -> Readiness {
    Health::Stalled.because(Reason::MoveRefused, message)
}

/// Returns the stall for an annotation that names no other claim.
fn misspelt_annotation(snapshot: &Snapshot) -> Option<Readiness> {
    let (key, meta) = (
        snapshot.owner.identity.claim(),
        &snapshot.observed.claim.metadata,
    );
    let name = [labels::MOVED_TO, labels::MOVED_FROM]
        .into_iter()
        .find(|name| {
            labels::annotation(meta, name)
                .is_some_and(|it| key.at_path(it).is_none_or(|it| it == *key))
        })?;
    let form = if key.namespace.is_empty() {
        "NAME"
    } else {
        "NAMESPACE/NAME or NAME"
    };
    Some(refused(format!(
        "the annotation {name} does not name another claim of this kind; write it as {form}"
    )))
}

/// Returns the stall for a claim that has a record, and asks for a move that cannot be made.
pub fn refuse_move(snapshot: &Snapshot, record: &RecordDraft) -> Option<Readiness> {
    misspelt_annotation(snapshot).or_else(|| {
        let from = moved_from(
            snapshot.owner.identity.claim(),
            &snapshot.observed.claim.metadata,
        )?;
        (!record.spec().former_claims.contains(&from.to_string())).then(|| {
            refused(format!(
                "it has a ClaimRecord of its own, so it cannot take over {}; remove the annotation \
                 {}, and choose a name that is not in use",
                from.path(),
                labels::MOVED_FROM
            ))
        })
    })
}

/// Returns whether the claim has no record and is, or was, one side of a move. The state that it
/// would find under its id may be another claim's.
pub fn builds_nothing(snapshot: &Snapshot) -> bool {
    let observed = snapshot.observed;
    let is_marked = has(snapshot, labels::MOVED_FROM) || has(snapshot, labels::MOVED_TO);
    observed.record.is_none() && (is_marked || observed.successor.is_some())
}

/// Decides for such a claim, and returns `None` for any other.
pub fn decide(snapshot: &Snapshot, record: &RecordDraft) -> Option<ClaimDecision> {
    let observed = snapshot.observed;
    if !builds_nothing(snapshot) || (observed.successor.is_none() && observed.is_deleted()) {
        return None;
    }
    let mut decision = ClaimDecision::new(record.clone());
    if observed.is_deleted() {
        decision.actions.extend(delete_what_it_owns(snapshot));
        decision.actions.push(Action::RemoveFinalizer);
        return Some(decision);
    }
    if matches!(observed.selection, Selection::NotAClaim) {
        return Some(decision);
    }
    let readiness = match consenting_record(snapshot) {
        Ok(predecessor) => {
            take_over(snapshot, predecessor, &mut decision);
            Health::Working.because(Reason::Progressing, "it has been moved here")
        }
        Err(why_not) => why_not,
    };
    let mut decision = decision.showing(readiness, Some(Vec::new()));
    if let Some(progress) = &mut decision.progress {
        progress.fields = Some(serde_json::Map::new());
    }
    Some(decision)
}

/// Returns the record that the claim may take over now, or what it shows instead.
fn consenting_record<'s>(snapshot: &Snapshot<'s>) -> Result<&'s ClaimRecord, Readiness> {
    let (observed, key) = (snapshot.observed, snapshot.owner.identity.claim());
    // Two claims that each named the other both ways would pass the record back and forth.
    let from =
        moved_from(key, &observed.claim.metadata).filter(|_| !has(snapshot, labels::MOVED_TO));
    let predecessor = observed.predecessor.as_deref().filter(|it| {
        from.as_ref() == Some(&it.claim_key()) && it.spec.moving_to == Some(key.to_string())
    });
    let Some(predecessor) = predecessor else {
        return Err(
            misspelt_annotation(snapshot).unwrap_or_else(|| without_consent(snapshot, from))
        );
    };
    if let Some(stall) = snapshot.refusal().or_else(|| snapshot.pause()) {
        return Err(stall);
    }
    // A move must not get round a `match` that keeps a Composition to some namespaces.
    let composition = &predecessor.spec.composition;
    if (observed.selected.as_ref()).is_none_or(|it| it.composition != *composition) {
        return Err(refused(format!(
            "the claim that it takes over has the Composition {composition}, which does not match \
             this one; give this claim and its namespace the labels that the `match` reads"
        )));
    }
    let rendering = snapshot.render(blueprint(snapshot, false)?, Vec::new(), |_| None);
    for stage in predecessor.spec.stages.iter().filter(|it| is_managed(it)) {
        let (name, policy) = (stage.shown_name(), stage.deletion_policy);
        if !StateLocation(stage.state.clone()).saves_plans() {
            return Err(refused(format!(
                "the backend of the stage {name} saves no plan, so nothing could show that the move \
                 is harmless; have the platform team give it another backend first"
            )));
        }
        if let Some(new) = rendering
            .deletion_policy(&stage.name)
            .filter(|it| *it < policy)
        {
            return Err(refused(format!(
                "the deletion policy of the stage {name} would change from {policy:?} to {new:?}; \
                 give this claim and its namespace the values that `deletionPolicy` reads"
            )));
        }
    }
    Ok(predecessor)
}

fn is_managed(stage: &RecordedStage) -> bool {
    stage.may_have_applied && !stage.observe_only
}

/// Says why nothing is built. It does not tell whether the other claim exists.
fn without_consent(snapshot: &Snapshot, from: Option<ClaimKey>) -> Readiness {
    let key = snapshot.owner.identity.claim();
    let successor = snapshot.observed.successor.as_ref();
    if let Some(stall) = missing_record(snapshot).filter(|_| successor.is_none()) {
        return stall;
    }
    match (from, successor) {
        (Some(from), _) => Health::Working.because(
            Reason::WaitingForMove,
            format!(
                "nothing is built until {} consents with the annotation {}={}; for a new claim, \
                 remove the annotation {}",
                from.path(),
                labels::MOVED_TO,
                key.path(),
                labels::MOVED_FROM
            ),
        ),
        (None, Some(successor)) => Health::Stalled.because(
            Reason::Moved,
            format!(
                "the claim of this name has moved to {}, so this one manages nothing; delete it, move \
                 that claim back, or for new and empty infrastructure under this name, give it a new value of the annotation {}",
                successor.claim_key().path(),
                labels::ID_SUFFIX
            ),
        ),
        (None, None) => refused(format!(
            "it has nothing to move, and builds nothing while it has the annotation {}; remove that",
            labels::MOVED_TO
        )),
    }
}

/// Adds the writes that give the claim the record and the history of its predecessor.
fn take_over(snapshot: &Snapshot, predecessor: &ClaimRecord, decision: &mut ClaimDecision) {
    let (key, from) = (snapshot.owner.identity.claim(), predecessor.claim_key());
    let identity = predecessor.identity().moved_to(key.clone());
    let mut spec = predecessor.spec.clone();
    spec.claim = key.clone().into();
    spec.named_after = identity.named_after().map(ToString::to_string);
    spec.former_claims.retain(|it| *it != key.to_string());
    spec.former_claims.insert(0, from.to_string());
    spec.former_claims.truncate(MAX_FORMER_CLAIMS);
    (spec.standing, spec.moving_to, spec.last_claim) = (Standing::Claimed, None, None);
    if predecessor.spec.standing == Standing::Retained {
        // Nothing has kept its revision, so it chooses like any claim that finds retained state.
        spec.revision = snapshot
            .observed
            .selected
            .as_ref()
            .and_then(|it| it.revision.clone());
    }

    decision.publications.push(Publication {
        id: format!("inherit {from}"),
        content: Some(Published::HistoryOf(from.clone())),
    });
    let claim = &snapshot.observed.claim.metadata;
    for stage in spec.stages.iter_mut().filter(|it| is_managed(it)) {
        stage.unreviewed.get_or_insert(Unreviewed::Move);
        // Until it is wanted again or retained anew, it must hold back the plans of the others.
        if stage.departure == Some(Departure::Retained) {
            (stage.departure, stage.retained_because) = (None, None);
        }
        let entry = HistoryEntry {
            id: hash(&[&format!("Move {:?} {from}", claim.uid), &stage.name]),
            stage: stage.shown_name().to_owned(),
            action: HistoryAction::Move,
            at: snapshot.now,
            succeeded: Some(true),
            claim_deleted: false,
            generation: claim.generation.unwrap_or_default(),
            revision: predecessor.spec.revision.clone(),
            package: stage.package.clone(),
            plan: None,
            moved_from: Some(from.path()),
            approvals: Vec::new(),
        };
        decision.publications.push(HistoryUpdate::Add(entry).into());
    }
    let record_labels = json!({labels::COMPOSITION: spec.composition});
    let body = json!({"metadata": {"labels": record_labels}, "spec": spec});
    let write = Write::replace(Kind::ClaimRecord, &predecessor.metadata, body);
    decision.actions.extend([
        Action::AddFinalizer { note_uid: true },
        Action::TakeRecord(write),
    ]);
    let note = format!(
        "it has taken over the state and the history of {}",
        from.path()
    );
    decision.events.push(Event::new(false, "MovedHere", &note));
}
