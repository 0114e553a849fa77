//! A `Terraform` object as we observe it, and the small patches that steer one.

use k8s_openapi::jiff::Timestamp;
use kube::core::{DynamicObject, ObjectMeta};
use serde_json::{Value, json};

use super::progress::Conditions;
use super::run::INPUTS_PATH;
use super::{FINALIZER, Progress, StateLocation};
use crate::api::labels;

const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";

/// Trimmed to what we use; its variables are not kept.
#[derive(Clone, Debug)]
pub struct Terraform {
    pub meta: ObjectMeta,
    pub source: String,
    pub inputs_secret: Option<String>,
    pub state: StateLocation,
    pub destroys_on_deletion: bool,
    pub progress: Progress,
    /// When Ready last changed.
    pub active_at: Option<Timestamp>,
    pub applying_since: Option<Timestamp>,
    /// tofu-controller saves a plan's status before it applies, so this object has changed nothing.
    pub never_planned: bool,
    /// A pass has been asked for, and has not ended.
    pub run_requested: bool,
}

impl Terraform {
    /// `earlier` is the last view of the object of this name, whose verdict outlasts a flap.
    pub fn read(object: DynamicObject, earlier: Option<&Self>) -> Self {
        let (spec, status) = (&object.data["spec"], &object.data["status"]);
        let settled = earlier.filter(|earlier| {
            earlier.meta.uid == object.metadata.uid
                && earlier.meta.generation == object.metadata.generation
        });
        let conditions = Conditions::of(&object);
        let mut mappings = spec["fileMappings"].as_array().into_iter().flatten();
        let inputs = mappings.find(|mapping| mapping["path"] == INPUTS_PATH);
        let requested = labels::annotation(&object.metadata, REQUESTED_AT);
        Self {
            source: spec["sourceRef"]["name"]
                .as_str()
                .unwrap_or_default()
                .to_owned(),
            inputs_secret: inputs
                .and_then(|mapping| mapping["secretRef"]["name"].as_str())
                .map(str::to_owned),
            state: spec.as_object().map(StateLocation::of).unwrap_or_default(),
            destroys_on_deletion: spec["destroyResourcesOnDeletion"] == true,
            progress: Progress::of(&object, settled.map(|earlier| &earlier.progress)),
            active_at: conditions.changed_at("Ready"),
            applying_since: (conditions.changed_at("Apply"))
                .filter(|_| conditions.status("Apply") == "Unknown"),
            never_planned: status["lastPlanAt"].is_null()
                && ["Plan", "Apply"]
                    .iter()
                    .all(|kind| conditions.status(kind).is_empty()),
            run_requested: requested.is_some_and(|token| status["lastHandledReconcileAt"] != token),
            meta: object.metadata,
        }
    }

    pub fn is_deleting(&self) -> bool {
        self.meta.deletion_timestamp.is_some()
    }

    pub fn awaits_runner_to_go(&self) -> bool {
        labels::has_finalizer(&self.meta, FINALIZER)
    }

    /// Stops applies and makes deletion destroy, whatever was edited by hand. The finalizer is
    /// set here because tofu-controller may not have seen the object yet.
    pub fn arm_patch(&self) -> Value {
        json!({
            "metadata": {"finalizers": labels::finalizers_with(&self.meta, FINALIZER, true)},
            "spec": {
                "destroyResourcesOnDeletion": true,
                "approvePlan": null,
                "force": null,
                "suspend": null,
                "targets": null,
            },
        })
    }

    pub fn disarm_patch(&self) -> Value {
        json!({"spec": {"destroyResourcesOnDeletion": false}})
    }

    /// Lets a deleted object go with no runner.
    pub fn release_patch(&self) -> Value {
        json!({"metadata": {"finalizers": labels::finalizers_with(&self.meta, FINALIZER, false)}})
    }

    /// Asks for a pass now, rather than when the interval ends.
    pub fn run_now_patch(&self) -> Value {
        json!({"metadata": {"annotations": {REQUESTED_AT: self.meta.resource_version}}})
    }
}
