//! Renders a claim, and puts the decisions for its stages together.

use std::collections::BTreeMap;

use kube::ResourceExt;

use super::adoption::adoptions;
use super::blockers::{claim_blocked_by, missing_read, secret_key};
use super::connection::write_connection_secret;
use super::decision::{ClaimDecision, ClaimProgress, StageProgress};
use super::departure::take_down;
use super::recovery::recover_stages;
use super::status::{public_fields, rendered_progress};
use crate::api::{Reason, RecordedStage, StagePhase};
use crate::blueprint::{Blueprint, MAX_READS};
use crate::lifecycle::action::{Action, Changes, Order};
use crate::lifecycle::readers::claims_read;
use crate::lifecycle::record::{RecordDraft, StageChange};
use crate::lifecycle::restore::{has_seen_its_states, protect_claim, unreached_optional_reads};
use crate::lifecycle::snapshot::Snapshot;
use crate::lifecycle::stage::{
    Comparison, StageDecision, StageView, compare, reconcile_wanted, unaccepted_move,
};
use crate::objects::{Health, Readiness};
use crate::render::{Outcome, RenderedStage, Rendering};

/// Renders the claim, and decides for each stage in order.
pub fn decide_stages(
    snapshot: &Snapshot,
    mut decision: ClaimDecision,
    blueprint: &Blueprint,
    is_claimed: bool,
) -> ClaimDecision {
    let record = &decision.record;
    let (mut comparisons, mut moved) = (BTreeMap::new(), BTreeMap::new());
    let rendering = snapshot.render(blueprint, adoptions(snapshot, record), |desired| {
        if let Some(field) = unaccepted_move(snapshot, record, desired) {
            moved.insert(desired.stage.clone(), field);
            if !record.is_move_accepted() {
                return None;
            }
        }
        let comparison = compare(snapshot, record, desired);
        let outputs = comparison.current().and_then(|it| snapshot.outputs(it));
        comparisons.insert(desired.stage.clone(), comparison);
        outputs
    });
    let accepts_moves = !moved.is_empty() && record.is_move_accepted();
    moved.retain(|_, _| !accepts_moves);
    if let Some(stall) = secret_key(snapshot, &rendering) {
        return decision.showing(stall, Some(Vec::new()));
    }
    if let Some(blocker) = claim_blocked_by(snapshot, record, &rendering, &moved) {
        let stages = rendering.stages.iter().map(|stage| {
            let mut shown = unrendered(stage);
            match comparisons.get(&stage.id) {
                Some(Comparison::Current(it)) if snapshot.outputs(it).is_some() => {
                    shown.phase = StagePhase::Ready;
                }
                Some(Comparison::NotOurs) => shown.phase = StagePhase::Failed,
                _ if moved.contains_key(&stage.id) => shown.phase = StagePhase::Failed,
                _ => {}
            }
            rendered_progress(snapshot, &decision, stage, shown)
        });
        let stages = stages.collect();
        return decision.showing(blocker, Some(stages));
    }

    let is_whole = || {
        unreached_optional_reads(record, &rendering).is_empty()
            && has_seen_its_states(snapshot, record)
    };
    if !is_claimed || (snapshot.is_restored() && is_whole()) {
        decision.actions.extend(protect_claim(snapshot));
    }
    if accepts_moves {
        decision.record.accept_moves();
    }
    let recovered = recover_stages(snapshot, &decision.record, Some(&rendering));
    let has_recovered = !recovered.record.is_empty();
    decision.add(recovered);
    // Only now is it known where those stages are. If one would move, the next step stalls for consent.
    let mut wanted = rendering.stages.iter().filter_map(RenderedStage::desired);
    if has_recovered && wanted.any(|it| unaccepted_move(snapshot, &decision.record, it).is_some()) {
        decision.actions.push(Action::SaveRecord);
        return decision;
    }
    let mut stages = Vec::new();
    for stage in &rendering.stages {
        let shown = match (stage.desired(), comparisons.remove(&stage.id)) {
            (Some(desired), Some(comparison)) => {
                let new_stage = RecordedStage::named(&stage.id);
                let view = StageView {
                    snapshot,
                    record: &decision.record,
                    recorded: decision.record.stage(&stage.id).unwrap_or(&new_stage),
                    rendering: Some(&rendering),
                    is_leaving: false,
                };
                let decided = reconcile_wanted(view, desired, &stage.code.package, comparison);
                decision.add_stage(&stage.name, decided)
            }
            _ => unrendered(stage),
        };
        stages.push(rendered_progress(snapshot, &decision, stage, shown));
    }
    decision.add(rendered_changes(&decision.record, &rendering, &stages));
    let rendered = rendering.stages.iter().zip(&stages);
    let order: Vec<_> = rendered
        .filter(|(stage, _)| stage.desired().is_some())
        .map(|(stage, progress)| (stage.id.as_str(), progress.readiness.is_ready()))
        .collect();
    decision.record.reorder(&order);
    decision.actions.push(Action::SaveRecord);
    finish(snapshot, decision, rendering, stages)
}

/// Returns the changes that record what the rendering says of each recorded stage.
fn rendered_changes(
    record: &RecordDraft,
    rendering: &Rendering,
    stages: &[StageProgress],
) -> Changes {
    let mut changes = Changes::default();
    for recorded in &record.spec().stages {
        let declared = rendering.declared(&recorded.name).map(|it| it.stage);
        let mut rendered = rendering.stages.iter().zip(stages);
        let exposes_secrets =
            rendered
                .find(|(it, _)| it.id == recorded.name)
                .map(|(it, progress)| {
                    // Its state holds the old instance keys until the module that marks them has applied.
                    let is_applied =
                        it.desired().is_some() && progress.status.phase == StagePhase::Ready;
                    it.stage.exposes_secrets || (recorded.exposes_secrets && !is_applied)
                });
        let change = StageChange::Rendered {
            policy: rendering.deletion_policy(&recorded.name),
            has_own_gate: declared.map(|it| it.has_own_gate && !it.gate.always_approves()),
            exposes_secrets,
        };
        changes.record(&recorded.name, change);
    }
    changes
}

/// Returns the optional objects that the rendering has found, and those that it has not reached.
fn optional_reads(record: &RecordDraft, rendering: &Rendering) -> Vec<String> {
    let found = rendering.lookups.iter().filter(|(_, is_found)| **is_found);
    let reads = found.map(|(object, _)| object.to_string());
    let mut reads: Vec<_> = reads
        .chain(unreached_optional_reads(record, rendering))
        .take(MAX_READS)
        .collect();
    reads.sort();
    reads
}

/// Writes the connection Secret and removes the stages that are no longer wanted, once all others
/// are ready. By then nothing uses what goes, and no stage is destroyed for a successor that cannot
/// be built.
fn finish(
    snapshot: &Snapshot,
    mut decision: ClaimDecision,
    mut rendering: Rendering,
    mut stages: Vec<StageProgress>,
) -> ClaimDecision {
    let (fields, secret_fields) = public_fields(snapshot, &decision.record, &rendering);
    let mut readiness = missing_read(snapshot, &rendering).unwrap_or_else(|| ready(&secret_fields));
    let optional_reads = optional_reads(&decision.record, &rendering);
    let (mut connection_secret, mut is_settled) = (None, false);
    if readiness.is_ready() && stages.iter().all(|stage| stage.readiness.is_ready()) {
        let secret = rendering.connection.take().and_then(Result::ok);
        let name = secret.as_ref().map(ResourceExt::name_any);
        match write_connection_secret(snapshot, secret) {
            Err(conflict) => readiness = conflict,
            Ok(actions) => {
                decision.actions.extend(actions);
                connection_secret = name;
                (decision, stages, is_settled) =
                    remove_unwanted(snapshot, decision, &rendering, stages);
            }
        }
    }
    let listed = &decision.record.spec().claims_read;
    let claims_read = claims_read(snapshot.observed, &rendering, listed, is_settled);
    decision
        .record
        .set_rendered(optional_reads, claims_read, secret_fields);
    decision.progress = Some(ClaimProgress {
        readiness,
        stages: Some(stages),
        fields: Some(fields),
        connection_secret,
    });
    decision
}

/// Adds the stages that are no longer wanted to `stages`, and takes them down. Also returns whether
/// nothing is left that could depend on a claim which is no longer read.
fn remove_unwanted(
    snapshot: &Snapshot,
    mut decision: ClaimDecision,
    rendering: &Rendering,
    mut stages: Vec<StageProgress>,
) -> (ClaimDecision, Vec<StageProgress>, bool) {
    let is_leaving = |name: &str| {
        rendering
            .stage(name)
            .is_none_or(|it| matches!(it.outcome, Outcome::Skipped))
    };
    // Any other write could be refused between arming a destroy and starting it. So while there is
    // one, the stages are only shown, and the step that follows that write takes them down.
    let is_busy = decision
        .actions
        .iter()
        .any(|it| it.safety().order == Order::AfterRecord);
    let leaving;
    if is_busy {
        let preview = ClaimDecision::new(decision.record.clone());
        (_, leaving) = take_down(snapshot, preview, Some(rendering), is_leaving);
    } else {
        (decision, leaving) = take_down(snapshot, decision, Some(rendering), is_leaving);
    }
    // A stage that has been retained may depend on any claim that was ever read.
    let mut recorded = decision.record.spec().stages.iter();
    let is_settled = !is_busy && leaving.is_empty() && recorded.all(|it| it.departure.is_none());
    for progress in leaving {
        match stages.iter_mut().find(|stage| stage.name == progress.name) {
            Some(skipped) => *skipped = progress,
            None => stages.push(progress),
        }
    }
    (decision, stages, is_settled)
}

fn ready(secret_fields: &[String]) -> Readiness {
    let mut message = "every stage is applied".to_owned();
    if !secret_fields.is_empty() {
        message = format!(
            "{message}; to keep a secret hidden, these fields are left out until its module marks \
             it sensitive: status{}",
            secret_fields.join(", status").replace('/', ".")
        );
    }
    Health::Ready.because(Reason::Ready, message)
}

/// Shows a stage that is not decided for in this step.
fn unrendered(stage: &RenderedStage) -> StageDecision {
    let waiting = |message: String| Health::Waiting.because(Reason::Progressing, message);
    match &stage.outcome {
        Outcome::Skipped => {
            StageDecision::new(StagePhase::Skipped, StageDecision::ready().readiness)
        }
        Outcome::Waiting(awaited) => {
            let awaited: Vec<_> = awaited.iter().map(String::as_str).collect();
            StageDecision::waiting(waiting(format!("waiting for {}", awaited.join(", "))))
        }
        Outcome::Faulty => StageDecision::new(StagePhase::Failed, waiting(String::new())),
        Outcome::Rendered(_) => StageDecision::waiting(waiting(String::new())),
    }
}
