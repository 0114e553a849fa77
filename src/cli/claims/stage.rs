//! The names in a stage's status, and a copy of that status that is safe to print.

use crate::api::{PlanSummary, PlannedResource, ResourceRef, StageStatus, StateLock};
use crate::base::identity::keyed;
use crate::cli::terminal::printable;

const MAX_PLAN_ID_BYTES: usize = 64;

/// Returns the stage's name as `--stage` takes it, which is `NAME/KEY` under `forEach`.
pub fn stage_name(stage: &StageStatus) -> String {
    keyed(&stage.name, stage.key.as_deref())
}

/// Returns the stage's phase as the status spells it.
pub fn phase_name(stage: &StageStatus) -> String {
    format!("{:?}", stage.phase)
}

/// Returns the id of the plan that waits for approval, if one does.
pub fn plan_id(stage: &StageStatus) -> Option<&str> {
    stage.plan.as_ref()?.id.as_deref()
}

/// Returns `NAMESPACE/NAME` of the stage's `Terraform` object.
pub fn terraform_object(stage: &StageStatus) -> Option<String> {
    let object = stage.resource_ref.as_ref()?;
    Some(format!("{}/{}", object.namespace, object.name))
}

/// Returns the printable part of the text, or `None` if it has none.
pub fn non_empty(text: &str) -> Option<String> {
    Some(printable(text)).filter(|text| !text.is_empty())
}

/// Returns a copy in which all text is safe to print, and a plan's id is safe to paste into a shell.
pub fn make_printable(stage: &StageStatus) -> StageStatus {
    StageStatus {
        last_checked_at: stage.last_checked_at,
        name: printable(&stage.name),
        key: stage.key.as_deref().and_then(non_empty),
        phase: stage.phase,
        message: stage.message.as_deref().and_then(non_empty),
        plan: stage.plan.as_ref().map(printable_plan),
        retry: stage.retry,
        lock: stage.lock.as_ref().map(|lock| StateLock {
            id: printable(&lock.id),
            holder: printable(&lock.holder),
            operation: printable(&lock.operation),
            since: lock.since,
        }),
        package: stage.package.as_deref().and_then(non_empty),
        deprecated: stage.deprecated.as_deref().and_then(non_empty),
        resource_ref: stage.resource_ref.as_ref().map(|object| ResourceRef {
            api_version: printable(&object.api_version),
            kind: printable(&object.kind),
            namespace: printable(&object.namespace),
            name: printable(&object.name),
        }),
    }
}

fn printable_plan(plan: &PlanSummary) -> PlanSummary {
    let resource = |resource: &PlannedResource| PlannedResource {
        address: printable(&resource.address),
        action: resource.action,
    };
    let resources = plan.resources.as_ref();
    PlanSummary {
        id: plan.id.clone().filter(|id| is_plan_id(id)),
        cause: plan.cause,
        triggers: plan.triggers.clone(),
        shape: plan.shape.clone().filter(|shape| is_plan_id(shape)),
        since: plan.since,
        approvals: plan.approvals,
        counts: plan.counts,
        resources: resources.map(|all| all.iter().map(resource).collect()),
        omitted: plan.omitted,
        unreadable: plan.unreadable.as_deref().and_then(non_empty),
    }
}

/// Returns whether a shell would read the text as one word that is not a flag.
fn is_plan_id(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    text.len() <= MAX_PLAN_ID_BYTES
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(is_plain)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_plan_id_that_is_unsafe_in_a_shell_is_dropped() {
        for id in ["", "a; b", "$(a)", "--yes", "a\u{1b}", &"a".repeat(65)] {
            let plan = serde_json::from_value(json!({"id": id, "cause": "update"})).unwrap();
            assert_eq!(printable_plan(&plan).id, None, "{id}");
        }
    }
}
