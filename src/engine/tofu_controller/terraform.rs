//! A `Terraform` object as we observe it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::core::{DynamicObject, ObjectMeta};
use serde_json::Value;

use super::cause::diagnostics;
use super::conditions::{Conditions, time};
use super::injection::InstalledWrapper;
use super::interval::parse_interval;
use super::kinds::FINALIZER;
use super::manifest::{inputs_secret, outputs_name};
use super::prerequisites::named_secrets;
use super::retries::retry;
use super::runner_pod::RunUnderWay;
use super::secret_sources::secret_sources;
use super::state::StateLocation;
use super::written;
use crate::api::{Operation, Retry, labels};
use crate::engine::failure::Diagnostic;
use crate::engine::history::{ApprovedApply, RunHistory};
use crate::engine::mode::Approval;
use crate::engine::run_state::{LastApply, RunState};
use crate::engine::wrapper::Refusal;
use crate::objects::{Key, Kind};
use crate::plan::Plan;

/// The reasons of the Ready condition with which a run reports that a step has succeeded.
const RESULTS: &[&str] = &[
    "TerraformPlannedWithChanges",
    "TerraformPlannedNoChanges",
    "TerraformAppliedSucceed",
    "TerraformOutputsWritten",
];

/// A stage's object, trimmed to what we use. Its variables are not kept.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Terraform {
    /// It is behind a pointer so that a cache, which keeps it as text, needs no room for it.
    pub meta: Arc<ObjectMeta>,
    /// The name of its package's source.
    pub source: String,
    pub inputs_secret: Option<String>,
    /// The other Secrets whose values its runner gives to the module.
    pub secret_sources: Vec<String>,
    /// Every Secret that it names but its input Secret, each with whether it is optional.
    pub named_secrets: Vec<(Key, bool)>,
    pub wrapper: InstalledWrapper,
    pub state: StateLocation,
    pub approval: Approval,
    pub destroys_on_deletion: bool,
    pub suspended: bool,
    /// The first delay before a failed apply is tried again.
    pub retry_interval: SignedDuration,
    pub run_state: RunState,
    pub run_under_way: Option<RunUnderWay>,
    /// The attempts of a run that has failed, if the engine tries again by itself.
    pub retry: Option<Retry>,
    /// An apply has started at some time since the object was created.
    pub has_ever_applied: bool,
    /// One has also succeeded, whatever has happened since.
    pub has_ever_succeeded: bool,
    /// When the apply began, if one has not reported its end.
    pub applying_since: Option<Timestamp>,
    pub last_apply: LastApply,
    /// When an apply of its present spec last ended, and whether that succeeded.
    pub apply_ended: Option<(Timestamp, bool)>,
    /// Its last apply succeeded, and nothing has been planned since.
    pub has_applied_its_plan: bool,
    pub planned_at: Option<Timestamp>,
    /// When a run last ended without an error.
    pub checked_at: Option<Timestamp>,
    /// Its run has reported a result, and is about to report its end. A write now would conflict.
    pub is_finishing: bool,
    /// Its last plan, once someone has read it. Every view of that same plan shares this.
    pub plan: Arc<OnceLock<Box<Plan>>>,
    /// It has made no plan, and so has changed nothing: a plan is reported before it is applied.
    pub never_planned: bool,
    /// A run has been asked for, and has not ended.
    pub run_requested: bool,
    /// Its spec asks for the lock that stopped it to be released, and no run has acted on that yet.
    pub is_unlocking: bool,
    pub(super) spec_interval: String,
    /// When a drift check was asked for, if no run has succeeded since.
    pub(super) open_check: Option<Timestamp>,
    /// The engine has reported on its present spec.
    pub(super) is_observed: bool,
    /// Its last run failed, and the engine tries again by itself. It does not after a failed health check.
    pub(super) is_retried: bool,
    ready_changed_at: Option<Timestamp>,
    /// Every view of the same result of the same spec shares this.
    is_confirmed: Arc<AtomicBool>,
}

impl Terraform {
    /// Reads a `Terraform` object. `earlier` is the last view of the object of this name, whose
    /// result stands while a periodic run is under way.
    pub fn read(mut object: DynamicObject, earlier: Option<&Self>) -> Self {
        // This annotation would hold a second copy of the whole spec.
        if let Some(annotations) = &mut object.metadata.annotations {
            annotations.remove(labels::LAST_APPLIED);
        }
        if let Err(error) = RunHistory::parse(&object.metadata) {
            let (object, annotation) = (Kind::Terraform.key_of(&object.metadata), labels::RUNS);
            let (line, column) = (error.line(), error.column());
            tracing::warn!(%object, line, column, "{annotation} does not parse, so it counts as empty");
        }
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
                && (earlier.meta.generation == object.metadata.generation
                    || has_only_a_new_wrapper())
        });
        let run_state = RunState::of(&object, settled.map(|earlier| &earlier.run_state));
        let planned_at = time(&status["lastPlanAt"]);
        let same_plan = settled.filter(|earlier| {
            earlier.planned_at == planned_at
                && earlier.run_state.is_plan_ready() == run_state.is_plan_ready()
        });
        let checked_at = time(&status["lastSuccessfulReconcileAt"]);
        let open_check = RunHistory::of(&object.metadata).open_check(checked_at);
        let same_result = settled.filter(|earlier| {
            earlier.meta.generation == object.metadata.generation
                && earlier.checked_at == checked_at
                && earlier.run_state == run_state
        });
        let conditions = Conditions::of(&object);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let requested = labels::annotation(&object.metadata, labels::REQUESTED_AT);
        let run_requested =
            requested.is_some_and(|token| status["lastHandledReconcileAt"] != token);
        let retry_interval = text(&spec["retryInterval"]).parse();
        let retry_interval = retry_interval.unwrap_or(SignedDuration::from_secs(15));
        let has_failed = matches!(run_state, RunState::Failed { .. });
        let namespace = object.metadata.namespace.as_deref().unwrap_or_default();
        Self {
            named_secrets: named_secrets(namespace, spec),
            wrapper: InstalledWrapper::of(spec),
            run_under_way: RunUnderWay::of_request(&conditions)
                .filter(|_| approval == Approval::Automatic && open_check.is_some())
                .or_else(|| RunUnderWay::of(&conditions))
                .filter(|_| !run_state.is_plan_ready() && spec["suspend"] != true),
            retry: retry(&object, retry_interval)
                .or(settled.and_then(|it| it.retry))
                .filter(|_| has_failed),
            has_ever_applied: !conditions.status("Apply").is_empty(),
            has_ever_succeeded: status["lastAppliedRevision"].is_string(),
            source: text(&spec["sourceRef"]["name"]),
            inputs_secret: inputs_secret(spec).map(str::to_owned),
            secret_sources: secret_sources(spec),
            state: spec.as_object().map(StateLocation::of).unwrap_or_default(),
            approval,
            destroys_on_deletion: spec["destroyResourcesOnDeletion"] == true,
            suspended: spec["suspend"] == true,
            spec_interval: text(&spec["interval"]),
            retry_interval,
            run_state,
            ready_changed_at: conditions.changed_at("Ready"),
            applying_since: conditions
                .changed_at("Apply")
                .filter(|_| conditions.status("Apply") == "Unknown"),
            last_apply: LastApply::of(&conditions),
            apply_ended: apply_ended(&conditions, &object.metadata),
            has_applied_its_plan: conditions.reason("Ready") == "TerraformAppliedSucceed",
            planned_at,
            plan: same_plan
                .map(|earlier| Arc::clone(&earlier.plan))
                .unwrap_or_default(),
            never_planned: planned_at.is_none()
                && ["Plan", "Apply"]
                    .iter()
                    .all(|kind| conditions.status(kind).is_empty()),
            run_requested,
            is_unlocking: is_unlocking(&object, requested.is_some() && !run_requested),
            checked_at,
            open_check,
            is_observed: status["observedGeneration"].as_i64() == object.metadata.generation,
            is_retried: status["reconciliationFailures"].as_i64() > Some(0)
                && conditions.status("Ready") != "True",
            is_finishing: RESULTS.contains(&conditions.reason("Ready"))
                && checked_at < planned_at.max(conditions.changed_at("Apply")),
            is_confirmed: same_result
                .map(|earlier| Arc::clone(&earlier.is_confirmed))
                .unwrap_or_default(),
            meta: Arc::new(object.metadata),
        }
    }

    /// Returns its key.
    pub fn key(&self) -> Key {
        Kind::Terraform.key_of(&self.meta)
    }

    /// Returns the key of the Secret that holds its outputs.
    pub fn outputs_key(&self) -> Key {
        let object = self.key();
        Kind::Secret.key(&object.namespace, &outputs_name(&object.name))
    }

    /// Returns what has come of its plans, for its present inputs.
    pub fn history(&self) -> RunHistory {
        RunHistory::of(&self.meta)
    }

    /// Returns the apply that it has been told to make, even if that was before it was restored.
    pub fn approved_apply(&self) -> Option<ApprovedApply> {
        let approved = RunHistory::parse(&self.meta).ok()?.approved_apply;
        approved.filter(|_| self.approval == Approval::SavedPlan)
    }

    /// Returns whether it has outputs, if it has applied its present inputs and is not failing.
    pub fn applied_outputs(&self) -> Option<bool> {
        match (self.approval, &self.run_state) {
            (Approval::Automatic, RunState::Applied { has_outputs }) => Some(*has_outputs),
            (Approval::Automatic, _) | (_, RunState::Failed { .. } | RunState::Locked { .. }) => {
                None
            }
            _ => {
                let history = self.history();
                let is_sound = history.failed.is_none() && !history.vanished;
                Some(history.applied.filter(|_| is_sound)?.has_outputs)
            }
        }
    }

    /// Returns the step in which its last run failed, and the errors, if it did fail.
    pub fn failure(&self) -> Option<(Operation, Vec<Diagnostic>)> {
        match &self.run_state {
            RunState::Failed { message, in_apply } => {
                let operation = if *in_apply {
                    Operation::Apply
                } else {
                    Operation::Plan
                };
                Some((operation, diagnostics(message)))
            }
            _ => None,
        }
    }

    /// Returns why the wrapper stopped its last run, if it did.
    pub fn refusal(&self) -> Option<Refusal> {
        match &self.run_state {
            RunState::Failed { message, .. } => Refusal::find_in(message),
            _ => None,
        }
    }

    /// Returns whether it has this manifest's spec, labels and annotations.
    pub fn is_current(&self, manifest: &Value) -> bool {
        written::is_current(&self.meta, manifest)
    }

    /// Returns whether this is the spec that we last wrote, even if it has been edited since.
    pub fn was_written(&self, manifest: &Value) -> bool {
        written::was_written(&self.meta, manifest)
    }

    /// Returns whether its spec has not changed since we wrote it.
    pub fn is_unedited(&self) -> bool {
        written::is_unedited(&self.meta)
    }

    /// Returns whether its plans are destroy plans that we asked for.
    pub fn plans_destroy(&self) -> bool {
        written::is_removal(&self.meta)
    }

    /// Returns whether it has been deleted, and has yet to go.
    pub fn is_deleting(&self) -> bool {
        self.meta.deletion_timestamp.is_some()
    }

    /// Returns whether it would need a run, or `Command::Release`, before it could go.
    pub fn has_engine_finalizer(&self) -> bool {
        labels::has_finalizer(&self.meta, FINALIZER)
    }

    /// Returns its other finalizers, such as that of a hand-written object that once depended on it.
    pub fn other_finalizers(&self) -> Vec<String> {
        labels::finalizers_with(&self.meta, FINALIZER, false)
    }

    /// Returns the time between its drift checks.
    pub fn interval(&self) -> SignedDuration {
        let noted = labels::annotation(&self.meta, labels::INTERVAL);
        parse_interval(noted.unwrap_or(&self.spec_interval))
    }

    /// Returns whether it is suspended only because its apply has succeeded, and so is up to date.
    pub fn is_at_rest(&self) -> bool {
        self.suspended && self.is_unedited()
    }

    /// Returns whether its last result and its outputs have been read from the API server, and we have
    /// not tried to write it since. The caches then hold those very outputs.
    pub fn is_confirmed(&self) -> bool {
        self.is_confirmed.load(Ordering::SeqCst)
    }

    /// Sets what [`Self::is_confirmed`] returns.
    pub fn set_confirmed(&self, is_confirmed: bool) {
        self.is_confirmed.store(is_confirmed, Ordering::SeqCst);
    }

    /// Returns when it was last written or deleted, or last reported a change.
    pub fn changed_at(&self) -> Option<Timestamp> {
        let deleted_at = self.meta.deletion_timestamp.as_ref().map(|time| time.0);
        self.ready_changed_at
            .max(written::written_at(&self.meta))
            .max(deleted_at)
    }

    /// Says what to check if it reports nothing for a long time.
    pub fn what_to_check(&self) -> String {
        format!("tofu-controller and the runner pod of {}", self.key())
    }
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
            let terraform = Terraform::read(serde_json::from_value(object).unwrap(), None);
            assert_eq!(written::written_at(&terraform.meta), at.parse().ok());
            assert_eq!(terraform.apply_ended.is_some(), is_its_own);
        }
    }
}
