//! The output of `status -o json`. Unlike a claim's status, it always has every field, so that
//! scripts need not test for them. `docs/cli.md` lists the fields.

use serde_json::{Value, json};

use crate::api::{PlanSummary, StageStatus, StateLock};
use crate::cli::claims::{Claim, stage_name, terraform_object};

/// Returns a claim as JSON. If its status is unreadable, `message` says why.
pub fn of_claim(claim: &Claim) -> Value {
    let unreadable = claim.unreadable.as_ref().map(ToString::to_string);
    json!({
        "apiVersion": claim.api_version,
        "kind": claim.kind,
        "namespace": claim.namespace,
        "name": claim.name,
        "generation": claim.generation,
        "observedGeneration": claim.observed_generation,
        "ready": claim.ready,
        "stalled": claim.stalled,
        "reason": claim.reason,
        "message": claim.message.clone().or(unreadable),
        "composition": claim.composition,
        "revision": claim.revision,
        "stages": claim.stages.iter().map(of_stage).collect::<Value>(),
    })
}

fn of_stage(stage: &StageStatus) -> Value {
    json!({
        "name": stage_name(stage),
        "phase": stage.phase,
        "message": stage.message,
        "lastCheckedAt": stage.last_checked_at,
        "package": stage.package,
        "deprecated": stage.deprecated,
        "terraform": terraform_object(stage),
        "plan": stage.plan.as_ref().map(of_plan),
        "retry": stage.retry.map(|it| json!({"attempt": it.attempt, "nextAt": it.next_at})),
        "lock": stage.lock.as_ref().map(of_lock),
    })
}

fn of_plan(plan: &PlanSummary) -> Value {
    json!({
        "id": plan.id,
        "cause": plan.cause,
        "triggers": plan.triggers,
        "shape": plan.shape,
        "since": plan.since,
        "approvals": plan.approvals,
        "add": plan.counts.map(|counts| counts.add),
        "change": plan.counts.map(|counts| counts.change),
        "destroy": plan.counts.map(|counts| counts.destroy),
        "forget": plan.counts.map(|counts| counts.forget),
        "imports": plan.counts.map(|counts| counts.imports),
        "vanished": plan.counts.map(|counts| counts.vanished),
        "resources": plan.resources.as_deref().unwrap_or_default(),
        "omitted": plan.omitted.unwrap_or_default(),
        "unreadable": plan.unreadable,
    })
}

fn of_lock(lock: &StateLock) -> Value {
    let or_null = |text: &str| {
        if text.is_empty() {
            Value::Null
        } else {
            text.into()
        }
    };
    json!({
        "id": or_null(&lock.id),
        "holder": or_null(&lock.holder),
        "operation": or_null(&lock.operation),
        "since": lock.since,
    })
}
