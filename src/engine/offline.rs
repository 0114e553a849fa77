//! A stage's objects as the offline commands show them, before the stage has ever run.

use serde_json::Value;

use super::desired::DesiredStage;
use super::stage::inputs::inputs_name;
use super::tofu_controller::add_pod_defaults;
use crate::api::Engine;

/// The remedy for a file of `--terraform-defaults` that does not hold a map.
pub const SETTINGS_HINT: &str = "give fields of `Terraform.spec`, such as `interval: 30m`";

impl DesiredStage {
    /// Returns the objects that the controller first creates for the stage: its input Secret, if
    /// it needs one, and its `Terraform` object.
    pub fn initial_manifests(&self) -> Vec<Value> {
        let inputs = self.initial_inputs_name();
        let secret = inputs.as_deref().map(|name| self.inputs_secret(name));
        let mut terraform = self.terraform(inputs.as_deref(), self.mode);
        if self.engine == Engine::TofuController {
            add_pod_defaults(&mut terraform["spec"]);
        }
        secret.into_iter().chain([terraform]).collect()
    }

    /// Returns the `spec` of the stage's first `Terraform` object, without the pod's defaults. For
    /// terraform-operator it is the spec in the object's job, so that a test holds on both engines.
    pub fn initial_spec(&self) -> Value {
        let inputs = self.initial_inputs_name();
        match self.engine {
            Engine::TofuController => self.terraform(inputs.as_deref(), self.mode)["spec"].take(),
            Engine::TerraformOperator => self.run_spec(inputs.as_deref(), self.mode).into(),
        }
    }

    fn initial_inputs_name(&self) -> Option<String> {
        self.inputs().map(|_| inputs_name(&self.name, 1))
    }
}
