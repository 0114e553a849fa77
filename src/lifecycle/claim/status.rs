//! Builds a claim's status, and the Event for a new result.

use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::decision::{ClaimDecision, ClaimProgress, StageProgress};
use super::foreign::write_foreign_status;
use super::news::{notification, outdated_reports};
use crate::api::{
    ClaimDetails, ClaimStatus, Departure, JsonMap, Reason, RecordedStage, StagePhase, StageStatus,
};
use crate::base::identity::{ClaimKey, split_key};
use crate::engine::terraform_ref;
use crate::lifecycle::action::Action;
use crate::lifecycle::record::RecordDraft;
use crate::lifecycle::secrets::unmarked_secrets;
use crate::lifecycle::snapshot::Snapshot;
use crate::lifecycle::stage::StageDecision;
use crate::objects::{ConditionBuilder, Event, Health, Key, Readiness, shortened};
use crate::render::{RenderedStage, Rendering, is_ready_for_readers};

/// Keeps the status of a claim with hundreds of waiting plans within the size of an object.
const MAX_RESOURCES_SHOWN_IN_ALL: usize = 1000;

/// Adds the writes of the claim's status if that has changed, and an Event if it has a new result.
pub fn write_status(snapshot: &Snapshot, mut decision: ClaimDecision) -> ClaimDecision {
    let (observed, record) = (snapshot.observed, &decision.record);
    let Some(mut progress) = decision.progress.take() else {
        return decision;
    };
    let readiness = progress.overall();
    let (mut foreign, is_in_record) = (None, observed.has_status_in_record());
    if observed.is_foreign {
        foreign = write_foreign_status(snapshot, progress.fields.take(), &readiness);
    }
    let typed = claim_status(snapshot, record, progress, &readiness);
    let status = json!(typed);
    if ready_generation(&typed).is_some_and(|it| Some(it) != ready_generation(snapshot.status())) {
        // Someone may have changed an object by hand since its result was confirmed.
        snapshot.confirm(observed.terraforms.keys().cloned());
    }
    if status != *snapshot.stored_status() {
        // Another team's status has no room for ours, so that goes into the record, if there is one.
        let is_saved = |action: &Action| matches!(action, Action::SaveRecord);
        let has_record = observed.record.is_some() || decision.actions.iter().any(is_saved);
        if !is_in_record {
            decision.actions.push(Action::WriteStatus {
                status,
                own_part: None,
            });
        } else if has_record {
            decision.actions.push(Action::WriteRecordStatus(status));
        }
        decision.events.extend(result_event(snapshot, &readiness));
        // With no status to remember it by, the same news would be sent in every step.
        if !is_in_record || has_record {
            decision.notification = notification(snapshot, &typed, &readiness);
        }
        decision
            .publications
            .extend(outdated_reports(snapshot, snapshot.status(), &typed));
    }
    // A claim that has come back must not leave its destroy plan on show.
    let left_over = snapshot.record_status();
    if !is_in_record && left_over.as_object().is_some_and(|it| !it.is_empty()) {
        let earlier = ClaimStatus::deserialize(left_over).unwrap_or_default();
        decision.actions.push(Action::WriteRecordStatus(json!({})));
        decision
            .publications
            .extend(outdated_reports(snapshot, &earlier, &typed));
    }
    decision.actions.extend(foreign);
    decision
}

/// Returns the generation of the claim for which a status says Ready, if it does.
fn ready_generation(status: &ClaimStatus) -> Option<i64> {
    let ready = status.condition("Ready").filter(|it| it.status == "True");
    ready?.observed_generation
}

fn claim_status(
    snapshot: &Snapshot,
    record: &RecordDraft,
    progress: ClaimProgress,
    readiness: &Readiness,
) -> ClaimStatus {
    let (observed, earlier) = (snapshot.observed, snapshot.status());
    let stages = progress
        .stages
        .map(within_limit)
        .or_else(|| earlier.claimform.stages.clone());
    let builder = ConditionBuilder {
        earlier: &earlier.conditions,
        generation: observed.claim.metadata.generation.unwrap_or_default(),
        now: snapshot.now,
    };
    let reason = readiness.reason.to_string();
    let mut conditions = builder.readiness(readiness.health, &reason, &readiness.message);
    let mut all = stages.iter().flatten();
    if let Some((package, why)) = all.find_map(|it| it.package.as_ref().zip(it.deprecated.as_ref()))
    {
        let message = format!("the package {package} is deprecated: {why}");
        let reason = Reason::Deprecated.to_string();
        conditions.push(builder.condition("PackageDeprecated", true, &reason, &message));
    }
    // The readers of a deleted claim may use its values for as long as nothing is being destroyed.
    let readable = !observed.readers.is_empty()
        && is_ready_for_readers(&observed.claim)
        && record
            .spec()
            .stages
            .iter()
            .all(|it| it.departure != Some(Departure::Destroying));
    ClaimStatus {
        observed_generation: builder.generation,
        conditions,
        claimform: ClaimDetails {
            composition: Some(snapshot.owner.composition.clone()).filter(|it| !it.is_empty()),
            revision: record.spec().revision.clone(),
            readable,
            moving_to: (record.spec().moving_to.as_deref())
                .filter(|_| observed.record.is_some())
                .and_then(|it| Some(ClaimKey::parse(it)?.path())),
            review_namespace: Some(observed.review_namespace())
                .filter(|it| *it != observed.identity.claim().namespace)
                .map(str::to_owned),
            connection_secret: progress.connection_secret,
            stages,
        },
        fields: progress.fields.unwrap_or_else(|| earlier.fields.clone()),
    }
}

/// Returns an Event if the Ready condition says something new, other than that work is under way.
fn result_event(snapshot: &Snapshot, readiness: &Readiness) -> Option<Event> {
    let (reason, message) = (readiness.reason.to_string(), &readiness.message);
    let shown = snapshot.status().condition("Ready");
    let is_news = shown.is_none_or(|it| it.reason != reason || it.message != *message);
    let is_result = !matches!(readiness.health, Health::Waiting | Health::Working);
    (is_news && is_result).then(|| Event::new(readiness.health != Health::Ready, &reason, message))
}

/// Returns the stages' statuses. Past the limit, a plan says how many resources it leaves out.
fn within_limit(stages: Vec<StageProgress>) -> Vec<StageStatus> {
    let mut room = MAX_RESOURCES_SHOWN_IN_ALL;
    let mut stages: Vec<_> = stages.into_iter().map(|stage| stage.status).collect();
    for plan in stages.iter_mut().filter_map(|stage| stage.plan.as_mut()) {
        let Some(resources) = &mut plan.resources else {
            continue;
        };
        if resources.len() > room {
            *plan.omitted.get_or_insert(0) += resources.len() - room;
            resources.truncate(room);
        }
        room -= resources.len();
    }
    stages
}

/// Returns what the status says of a stage with this name and `Terraform` object.
pub fn stage_progress(
    snapshot: &Snapshot,
    name: &str,
    object: Option<Key>,
    decision: StageDecision,
) -> StageProgress {
    let terraform = object
        .as_ref()
        .and_then(|key| snapshot.observed.terraforms.get(key));
    let (stage, key) = split_key(name);
    // A run of other inputs, or one whose plan still waits, has checked nothing that is in use.
    let last_checked_at = match decision.phase {
        StagePhase::Ready | StagePhase::Drifted => {
            terraform.and_then(|it| it.checked_at.or(it.planned_at))
        }
        _ => None,
    };
    let status = StageStatus {
        last_checked_at: last_checked_at.or_else(|| snapshot.shown_stage(name)?.last_checked_at),
        name: stage.to_owned(),
        key: key.map(str::to_owned),
        phase: decision.phase,
        message: Some(shortened(&decision.readiness.message)).filter(|it| !it.is_empty()),
        plan: decision.plan,
        retry: decision.retry,
        lock: terraform.and_then(|it| it.run_state.lock().cloned()),
        package: None,
        deprecated: None,
        resource_ref: object.and_then(terraform_ref),
    };
    StageProgress {
        name: name.to_owned(),
        readiness: decision.readiness,
        status,
    }
}

/// Does the same for a stage of the rendering. It names an object only once that exists.
pub fn rendered_progress(
    snapshot: &Snapshot,
    claim: &ClaimDecision,
    stage: &RenderedStage,
    decision: StageDecision,
) -> StageProgress {
    if decision.phase == StagePhase::Skipped {
        return stage_progress(snapshot, &stage.name, None, decision);
    }
    let object = claim
        .record
        .stage(&stage.id)
        .map(RecordedStage::key)
        .filter(|key| {
            snapshot.observed.terraforms.contains_key(key)
                || claim
                    .actions
                    .iter()
                    .any(|action| action.writes_terraform(key))
        });
    let (package, mut progress) = (
        &stage.code.package,
        stage_progress(snapshot, &stage.name, object, decision),
    );
    progress.status.package = Some(package.name_any());
    progress.status.deprecated = package
        .spec
        .deprecated
        .as_ref()
        .map(|it| shortened(&it.message));
    progress
}

/// Returns the mapped fields without those that hold a secret which a module got unmarked, or part
/// of one, and the JSON pointers of the fields that are left out.
///
/// The record remembers those, since an output outlives the Secret's value that it came from.
pub fn public_fields(
    snapshot: &Snapshot,
    record: &RecordDraft,
    rendering: &Rendering,
) -> (JsonMap, Vec<String>) {
    if !record.spec().stages.iter().any(|it| it.exposes_secrets) {
        return (rendering.status.clone(), Vec::new());
    }
    let mask = unmarked_secrets(snapshot.observed, rendering);
    let mut fields = rendering.status.clone();
    let mut secret = record.spec().secret_status_fields.clone();
    let mut is_secret = |pointer: String, value: &Value| {
        if !secret.contains(&pointer) && !mask.find_all(value).is_empty() {
            secret.push(pointer.clone());
        }
        secret.contains(&pointer)
    };
    remove_fields(
        &mut fields,
        &rendering.blueprint.status.outline(),
        "",
        &mut is_secret,
    );
    (fields, secret)
}

/// Removes each secret field among those that the Composition maps, which are `outline`'s leaves.
fn remove_fields(
    fields: &mut JsonMap,
    outline: &Value,
    parent: &str,
    is_secret: &mut impl FnMut(String, &Value) -> bool,
) {
    fields.retain(|name, value| {
        let pointer = format!("{parent}/{name}");
        match (&outline[name], value) {
            (inner @ Value::Object(_), Value::Object(fields)) => {
                remove_fields(fields, inner, &pointer, is_secret);
                true
            }
            (_, value) => !is_secret(pointer, value),
        }
    });
}
