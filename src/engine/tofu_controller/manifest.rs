//! The `Terraform` object that tofu-controller runs a stage from.

use serde_json::{Value, json};

use super::interval::lengthen_interval;
use super::kinds::source_resource;
use super::pod::add_pod_defaults;
use crate::api::JsonMap;
use crate::engine::desired::DesiredStage;
use crate::engine::mode::Mode;
use crate::engine::stage::state::label_state;
use crate::engine::stage::wrapper::Additions;

/// Returns an `approvePlan` that matches no plan. Changing it makes a new generation, which is the
/// only thing that makes tofu-controller drop a pending plan and plan again.
pub(super) fn hold(generation: i64) -> String {
    format!("hold-{generation}")
}

/// Returns the object's spec.
pub fn spec(stage: &DesiredStage, inputs: Option<&str>, mode: Mode) -> JsonMap {
    let mut spec = stage.run_spec(inputs, mode);
    let mut set = |field: &str, value: Value| spec.insert(field.to_owned(), value);
    set(
        "sourceRef",
        json!({"kind": source_resource().kind, "name": stage.source}),
    );
    // Every run then plans and writes outputs. A drift check does neither, and can report
    // Ready for a generation that was never planned.
    set("disableDriftDetection", true.into());
    match mode {
        Mode::AutoApply => {
            set("approvePlan", "auto".into());
        }
        Mode::Gated | Mode::PlanOnly => {
            set("approvePlan", hold(0).into());
            if stage.state().saves_plans() {
                set("storeReadablePlan", "json".into());
            }
        }
        Mode::Destroy => {}
    }
    spec
}

/// Adds what is no input to an object that is about to be written.
pub fn complete(object: &mut Value, additions: &Additions) {
    add_pod_defaults(&mut object["spec"]);
    lengthen_interval(object);
    if additions.unlists_state {
        let name = object["metadata"]["name"].clone();
        label_state(&mut object["spec"], &name);
    }
    if let Some(wrapper) = &additions.wrapper {
        wrapper.add_to(object);
    }
}
