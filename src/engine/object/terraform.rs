//! A `Terraform` object as we observe it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::core::ObjectMeta;
use serde_json::Value;

use super::written;
use crate::api::{Engine, Operation, Retry, labels};
use crate::engine::failure::Diagnostic;
use crate::engine::history::{ApprovedApply, RunHistory};
use crate::engine::mode::Approval;
use crate::engine::run_state::{LastApply, RunState};
use crate::engine::run_under_way::RunUnderWay;
use crate::engine::stage::inputs::{inputs_secret, outputs_name};
use crate::engine::stage::prerequisites::named_secrets;
use crate::engine::stage::secret_sources::secret_sources;
use crate::engine::stage::spec::parse_interval;
use crate::engine::stage::state::StateLocation;
use crate::engine::stage::wrapper::InstalledWrapper;
use crate::engine::wrapper::Refusal;
use crate::objects::{Key, Kind};
use crate::plan::Plan;

/// A stage's object, trimmed to what we use. Its variables are not kept.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Terraform {
    pub engine: Engine,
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
    /// The attempts of a run that has failed, if it is tried again unasked.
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
    pub(in crate::engine) spec_interval: String,
    /// When a drift check was asked for, if no run has succeeded since.
    pub(in crate::engine) open_check: Option<Timestamp>,
    /// The engine has reported on its present spec.
    pub(in crate::engine) is_observed: bool,
    /// Its last run failed, and is tried again unasked. It is not after a failed health check.
    pub(in crate::engine) is_retried: bool,
    /// When its runs last reported a change.
    pub(in crate::engine) reported_at: Option<Timestamp>,
    /// Every view of the same result of the same spec shares this.
    pub(in crate::engine) is_confirmed: Arc<AtomicBool>,
}

impl Terraform {
    /// Returns its key.
    pub fn key(&self) -> Key {
        Kind::Terraform(self.engine).key_of(&self.meta)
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
    pub fn failure(&self) -> Option<(Operation, &[Diagnostic])> {
        match &self.run_state {
            RunState::Failed { error, in_apply } => {
                let operation = if *in_apply {
                    Operation::Apply
                } else {
                    Operation::Plan
                };
                Some((operation, &error.diagnostics))
            }
            _ => None,
        }
    }

    /// Returns why the wrapper stopped its last run, if it did.
    pub fn refusal(&self) -> Option<Refusal> {
        match &self.run_state {
            RunState::Failed { error, .. } => error.refusal,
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
        self.reported_at
            .max(written::written_at(&self.meta))
            .max(deleted_at)
    }

    /// Returns the same, with what an `earlier` view of the same generation has found out about the same
    /// plan or result.
    pub(in crate::engine) fn sharing_with(mut self, earlier: Option<&Self>) -> Self {
        if let Some(earlier) = earlier {
            if earlier.planned_at == self.planned_at
                && earlier.run_state.is_plan_ready() == self.run_state.is_plan_ready()
            {
                self.plan = Arc::clone(&earlier.plan);
            }
            if earlier.meta.generation == self.meta.generation
                && earlier.checked_at == self.checked_at
                && earlier.run_state == self.run_state
            {
                self.is_confirmed = Arc::clone(&earlier.is_confirmed);
            }
        }
        self
    }

    /// Returns an object that has this spec and has never run. Each engine fills in the rest.
    pub(in crate::engine) fn with_spec(engine: Engine, meta: ObjectMeta, spec: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let retry_interval = text(&spec["retryInterval"]).parse();
        Self {
            engine,
            named_secrets: named_secrets(meta.namespace.as_deref().unwrap_or_default(), spec),
            inputs_secret: inputs_secret(spec).map(str::to_owned),
            secret_sources: secret_sources(spec),
            state: spec.as_object().map(StateLocation::of).unwrap_or_default(),
            spec_interval: text(&spec["interval"]),
            retry_interval: retry_interval.unwrap_or(SignedDuration::from_secs(15)),
            meta: Arc::new(meta),
            source: String::new(),
            wrapper: InstalledWrapper::default(),
            approval: Approval::Withheld,
            destroys_on_deletion: false,
            suspended: false,
            run_state: RunState::Planning,
            run_under_way: None,
            retry: None,
            has_ever_applied: false,
            has_ever_succeeded: false,
            applying_since: None,
            last_apply: LastApply::Ended,
            apply_ended: None,
            has_applied_its_plan: false,
            planned_at: None,
            checked_at: None,
            is_finishing: false,
            plan: Arc::default(),
            never_planned: true,
            run_requested: false,
            is_unlocking: false,
            open_check: None,
            is_observed: false,
            is_retried: false,
            reported_at: None,
            is_confirmed: Arc::default(),
        }
    }
}
