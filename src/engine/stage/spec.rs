//! The fields that say what a stage runs. They are spelt as in tofu-controller's `Terraform.spec`,
//! and mean the same on every engine.

use k8s_openapi::jiff::SignedDuration;
use serde_json::{Value, json};

use super::inputs::outputs_name;
use super::state::{StateLocation, shared_state_key};
use crate::api::JsonMap;
use crate::engine::desired::DesiredStage;
use crate::engine::mode::Mode;
use crate::engine::owner::SecretRole;

impl DesiredStage {
    /// Returns its settings, with its module, inputs and outputs. `inputs` names the Secret that holds
    /// its sensitive variables and files, if it has any.
    pub(in crate::engine) fn run_spec(&self, inputs: Option<&str>, mode: Mode) -> JsonMap {
        let mut spec = self.settings.clone();
        if mode == Mode::Destroy {
            // Otherwise only the targets would be destroyed, and the rest would be left behind.
            spec.remove("targets");
        }
        let mut set = |field: &str, value: Value| spec.insert(field.to_owned(), value);
        set(
            "path",
            match self.module.as_str() {
                "." => "./".into(),
                module => format!("./{module}").into(),
            },
        );
        set("destroyResourcesOnDeletion", (mode == Mode::Destroy).into());
        if mode == Mode::PlanOnly {
            set("planOnly", true.into());
            set("plan", json!({"lock": false}));
        }
        if self.has_outputs {
            let outputs = self.secret_meta(&outputs_name(&self.name), SecretRole::Outputs);
            set(
                "writeOutputsToSecret",
                json!({"name": outputs.name, "labels": outputs.labels, "annotations": outputs.annotations}),
            );
        }
        if !self.plain_vars.is_empty() {
            set("vars", self.plain_vars.iter().map(variable).collect());
        }
        if !self.var_files.is_empty() {
            set(
                "tfVarsFiles",
                json!(self.var_files_in_order(inputs.is_some())),
            );
        }
        if let Some(inputs) = inputs
            && let Value::Array(mappings) = spec.entry("fileMappings").or_insert(json!([]))
        {
            mappings.extend(self.mappings(inputs));
        }
        spec
    }

    /// Returns a key that is equal for two stages that would both write one state.
    pub fn state_key(&self) -> Option<String> {
        shared_state_key(&self.namespace, &self.name, &self.state().0)
            .filter(|_| self.mode != Mode::PlanOnly)
    }

    /// Returns where its state is.
    pub fn state(&self) -> StateLocation {
        StateLocation::of(&self.settings)
    }

    /// Returns the time between its runs.
    pub fn interval(&self) -> SignedDuration {
        let text = self.settings.get("interval").and_then(Value::as_str);
        parse_interval(text.unwrap_or_default())
    }
}

/// Returns an item of `spec.vars`. The API server drops a null `value`, so a missing one is read as null.
fn variable((name, value): (&String, &Value)) -> Value {
    match value {
        Value::Null => json!({"name": name}),
        value => json!({"name": name, "value": value}),
    }
}

/// Parses a stage's `interval`.
pub fn parse_interval(text: &str) -> SignedDuration {
    text.parse().unwrap_or(SignedDuration::from_hours(1))
}
