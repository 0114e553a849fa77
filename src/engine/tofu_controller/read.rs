//! Reads one of tofu-controller's objects.

use k8s_openapi::jiff::Timestamp;
use kube::core::{DynamicObject, ObjectMeta};

use super::conditions::{Conditions, time};
use super::retries::retry;
use crate::api::{Engine, labels};
use crate::engine::history::RunHistory;
use crate::engine::mode::Approval;
use crate::engine::object::terraform::Terraform;
use crate::engine::object::written;
use crate::engine::run_state::{LastApply, RunState};
use crate::engine::run_under_way::RunUnderWay;
use crate::engine::stage::wrapper::InstalledWrapper;

/// The reasons of the Ready condition with which a run reports that a step has succeeded.
const RESULTS: &[&str] = &[
    "TerraformPlannedWithChanges",
    "TerraformPlannedNoChanges",
    "TerraformAppliedSucceed",
    "TerraformOutputsWritten",
];

/// Reads the object. The result in the `earlier` view stands while a periodic run is under way.
pub fn read(object: &DynamicObject, earlier: Option<&Terraform>) -> Terraform {
    let (spec, status) = (&object.data["spec"], &object.data["status"]);
    let approval = Approval::of(spec);
    let settled = earlier.filter(|earlier| {
        // A new wrapper makes a new generation, and must not make an applied stage look new.
        let has_only_a_new_wrapper = || {
            [earlier.approval, approval] == [Approval::Automatic; 2]
                && matches!(earlier.run_state, RunState::Applied { .. })
                && written::have_same_inputs(&earlier.meta, &object.metadata)
        };
        earlier.meta.uid == object.metadata.uid
            && (earlier.meta.generation == object.metadata.generation || has_only_a_new_wrapper())
    });
    let run_state = RunState::of(object, settled.map(|earlier| &earlier.run_state));
    let planned_at = time(&status["lastPlanAt"]);
    let checked_at = time(&status["lastSuccessfulReconcileAt"]);
    let open_check = RunHistory::of(&object.metadata).open_check(checked_at);
    let conditions = Conditions::of(object);
    let requested = labels::annotation(&object.metadata, labels::REQUESTED_AT);
    let run_requested = requested.is_some_and(|token| status["lastHandledReconcileAt"] != token);
    let has_failed = matches!(run_state, RunState::Failed { .. });
    let unrun = Terraform::with_spec(Engine::TofuController, object.metadata.clone(), spec);
    Terraform {
        wrapper: InstalledWrapper::of(spec),
        run_under_way: RunUnderWay::of_request(&conditions)
            .filter(|_| approval == Approval::Automatic && open_check.is_some())
            .or_else(|| RunUnderWay::of(&conditions))
            .filter(|_| !run_state.is_plan_ready() && spec["suspend"] != true),
        retry: retry(object, unrun.retry_interval)
            .or(settled.and_then(|it| it.retry))
            .filter(|_| has_failed),
        has_ever_applied: !conditions.status("Apply").is_empty(),
        has_ever_succeeded: status["lastAppliedRevision"].is_string(),
        source: spec["sourceRef"]["name"]
            .as_str()
            .unwrap_or_default()
            .to_owned(),
        approval,
        destroys_on_deletion: spec["destroyResourcesOnDeletion"] == true,
        suspended: spec["suspend"] == true,
        run_state,
        reported_at: conditions.changed_at("Ready"),
        applying_since: conditions
            .changed_at("Apply")
            .filter(|_| conditions.status("Apply") == "Unknown"),
        last_apply: LastApply::of(&conditions),
        apply_ended: apply_ended(&conditions, &object.metadata),
        has_applied_its_plan: conditions.reason("Ready") == "TerraformAppliedSucceed",
        planned_at,
        never_planned: planned_at.is_none()
            && ["Plan", "Apply"]
                .iter()
                .all(|kind| conditions.status(kind).is_empty()),
        run_requested,
        is_unlocking: is_unlocking(object, requested.is_some() && !run_requested),
        checked_at,
        open_check,
        is_observed: status["observedGeneration"].as_i64() == object.metadata.generation,
        is_retried: status["reconciliationFailures"].as_i64() > Some(0)
            && conditions.status("Ready") != "True",
        is_finishing: RESULTS.contains(&conditions.reason("Ready"))
            && checked_at < planned_at.max(conditions.changed_at("Apply")),
        ..unrun
    }
    .sharing_with(settled)
}

/// Returns whether the spec asks for the lock that stopped the object to be released, and no run has
/// acted on that. `has_run` says that the last request for a run has been handled.
fn is_unlocking(object: &DynamicObject, has_run: bool) -> bool {
    let (spec, status) = (&object.data["spec"], &object.data["status"]);
    // A run that fails to release the lock reports no result, and only counts a failure.
    let has_failed = has_run
        && Conditions::of(object).is("Ready", "Unknown")
        && status["reconciliationFailures"].as_i64() > Some(0);
    let lock = &spec["tfstate"]["lockIdentifier"];
    spec["tfstate"]["forceUnlock"] == "yes"
        && lock.is_string()
        && *lock == status["lock"]["pending"]
        && status["observedGeneration"].as_i64() != object.metadata.generation
        && spec["suspend"] != true
        && !has_failed
}

/// Returns when an apply of the present spec ended, and whether it succeeded. Times have whole seconds,
/// so only the generation tells apart an apply that ended just before the spec was written.
fn apply_ended(conditions: &Conditions, meta: &ObjectMeta) -> Option<(Timestamp, bool)> {
    let (at, status) = (conditions.changed_at("Apply")?, conditions.status("Apply"));
    let is_of_this_spec = conditions.is("Apply", status) && Some(at) >= written::written_at(meta);
    (status != "Unknown" && is_of_this_spec).then_some((at, status == "True"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_apply_that_ended_in_the_second_of_an_edit_is_not_the_new_specs() {
        let at = "2026-01-01T00:00:31Z";
        for (generation, is_its_own) in [(2, false), (5, true)] {
            let apply = json!({
                "type": "Apply", "status": "True", "lastTransitionTime": at, "observedGeneration": generation,
            });
            let object = json!({
                "metadata": {"generation": 5, "annotations": {labels::WRITTEN: format!("hash/5/{at}")}},
                "status": {"conditions": [apply]},
            });
            let terraform = read(&serde_json::from_value(object).unwrap(), None);
            assert_eq!(written::written_at(&terraform.meta), at.parse().ok());
            assert_eq!(terraform.apply_ended.is_some(), is_its_own);
        }
    }
}
