//! Finds a claim's secrets, so that they stay out of its status, its Events and the log.
//!
//! OpenTofu hides what a module marks sensitive, and we mask whole values on top of that. A stage
//! that gets a secret through a variable that is not marked can print any part of it. Such a stage
//! *exposes* secrets, and less of its output is shown.

use serde_json::Value;

use super::mask::Mask;
use super::observed::Observed;
use crate::api::{RecordedStage, labels};
use crate::base::identity::split_key;
use crate::blueprint::Blueprint;
use crate::engine::{
    SecretRole, Terraform, decode_outputs, is_public_key, outputs_name, source_secrets,
    stored_secrets,
};
use crate::objects::{Key, Kind};
use crate::render::Rendering;

/// Returns a mask of the claim's sensitive inputs, the Secrets that it reads, and every output not
/// known to be plain. If a stage exposes secrets, the words within them are masked as well.
pub fn mask_for(observed: &Observed) -> Mask {
    mask_with(observed, any_stage_exposes(observed))
}

/// Does the same, and masks the words within the secrets if `with_parts` is true.
pub fn mask_with(observed: &Observed, with_parts: bool) -> Mask {
    let mut inputs: Vec<_> = read_values(observed).map(|(_, value)| value).collect();
    let mut mask = Mask::default();
    for secret in observed.secrets.values() {
        if SecretRole::Inputs.is_on(&secret.metadata) {
            // The keys at the top are the names of variables, which are no secret.
            inputs.extend(stored_secrets(secret).flat_map(|stored| match stored {
                Value::Object(vars) => vars.into_values().collect(),
                file => vec![file],
            }));
        } else if SecretRole::Outputs.is_on(&secret.metadata) {
            let stage = labels::label(&secret.metadata, labels::STAGE).unwrap_or_default();
            for (name, value) in decode_outputs(secret) {
                if !is_plain_output(observed, stage, &name) {
                    mask.add(&value);
                }
            }
        }
    }
    for value in inputs.into_iter().chain(runner_values(observed)) {
        mask.add_as(&value, with_parts);
    }
    mask
}

/// Returns the keys and values of the Secrets that the Composition's `reads` name.
fn read_values(observed: &Observed) -> impl Iterator<Item = (String, Value)> {
    let read = observed.objects.iter();
    read.flat_map(|(reference, found)| found.secrets(&reference.readable))
}

fn is_plain_output(observed: &Observed, stage: &str, output: &str) -> bool {
    let mut stages = observed.blueprint().into_iter().flat_map(Blueprint::stages);
    let declared = stages.find(|(found, _)| found.first_name == stage);
    declared
        .and_then(|(_, code)| code.module.outputs.get(output))
        .is_some_and(|output| !output.sensitive)
}

/// Returns whether the stage gets a secret unmarked, or its state may still show one.
pub fn exposes_secrets(observed: &Observed, stage: &RecordedStage) -> bool {
    let mut declared = observed.blueprint().into_iter().flat_map(Blueprint::stages);
    stage.exposes_secrets
        || declared.any(|(it, _)| it.exposes_secrets && it.first_name == split_key(&stage.name).0)
}

/// Returns whether any stage in the record does. Such a stage may pass parts of a secret to any other,
/// in a plain output.
pub fn any_recorded_stage_exposes(observed: &Observed) -> bool {
    let mut stages = observed.record.iter().flat_map(|it| &it.spec.stages);
    stages.any(|it| exposes_secrets(observed, it))
}

/// Returns whether any value or map key in the claim's plans could hold parts of a secret. Stages that
/// have not run yet count, so that a preview and the later live plan get the same answer.
pub fn plans_may_expose(observed: &Observed) -> bool {
    let mut declared = observed.blueprint().into_iter().flat_map(Blueprint::stages);
    any_recorded_stage_exposes(observed) || declared.any(|(it, _)| it.exposes_secrets)
}

/// Returns whether any stage that has an object does.
pub fn any_stage_exposes(observed: &Observed) -> bool {
    exposing_objects(observed).next().is_some()
}

fn exposing_objects(observed: &Observed) -> impl Iterator<Item = &Terraform> {
    let recorded = observed.record.iter().flat_map(|it| &it.spec.stages);
    recorded
        .filter(|stage| exposes_secrets(observed, stage))
        .filter_map(|stage| Some(&**observed.terraforms.get(&stage.key())?))
}

/// Returns the Secrets that the runners of those stages read by themselves.
pub fn runner_secrets(observed: &Observed) -> impl Iterator<Item = Key> {
    exposing_objects(observed).flat_map(|terraform| {
        let namespace = terraform.meta.namespace.as_deref().unwrap_or_default();
        let names = terraform.secret_sources.iter();
        names.map(move |name| Kind::Secret.key(namespace, name))
    })
}

fn runner_values(observed: &Observed) -> impl Iterator<Item = Value> {
    let secrets = runner_secrets(observed).filter_map(|key| observed.secrets.get(&key));
    secrets.flat_map(|secret| source_secrets(secret))
}

/// Returns a mask of the secrets that modules get unmarked, and so may pass on in any output.
///
/// Only the secret within an input counts, so that the host in a connection string can be shown.
pub fn unmarked_secrets(observed: &Observed, rendering: &Rendering) -> Mask {
    let (mut known, mut unmarked) = (Mask::default(), Mask::default());
    for value in runner_values(observed) {
        unmarked.add_with_parts(&value);
    }
    for (_, value) in read_values(observed).filter(|(key, _)| !is_public_key(key)) {
        known.add_with_parts(&value);
    }
    for rendered in &rendering.stages {
        let Some(desired) = rendered.desired() else {
            continue;
        };
        let (stage, module) = (rendered.stage, &rendered.code.module);
        let vars = stage.unmarked_vars(module).filter_map(|name| {
            let value = desired.sensitive_vars.get(name)?.clone();
            Some((value, stage.vars_naming_secrets.contains(name)))
        });
        let files = desired.files.values().filter(|file| file.sensitive);
        for (input, names_a_secret) in vars.chain(files.map(|it| (it.text.as_str().into(), true))) {
            let found = known.find_all(&input);
            if found.is_empty() && names_a_secret {
                // Its template has encoded the secret, so all of it counts.
                unmarked.add_with_parts(&input);
            } else {
                unmarked.add_with_parts(&found.into());
            }
        }
        let key = Kind::Secret.key(&desired.namespace, &outputs_name(&desired.name));
        let outputs = observed.secrets.get(&key).map(|it| decode_outputs(it));
        for (name, value) in outputs.unwrap_or_default() {
            if module.outputs.get(&name).is_some_and(|it| it.sensitive) {
                known.add_with_parts(&value);
            }
        }
    }
    unmarked
}
