//! Mends a record that has lost touch with what exists.

use kube::ResourceExt;

use super::departure::recorded_key;
use super::pass::Pass;
use super::write::Kind;
use crate::render::Rendering;

/// Puts back the stages of a record that someone deleted, from their objects.
pub fn recover_stages(pass: &mut Pass, rendering: &Rendering) {
    let Some(namespace) = &rendering.runner_namespace else {
        return;
    };
    for rendered in &rendering.stages {
        let name = &rendered.stage.name;
        if pass.ledger.stage(name).is_some() {
            continue;
        }
        let key = Kind::Terraform.key(namespace, &pass.owner.identity.stage_object(name));
        if let Some(terraform) = pass.own_terraform(&key) {
            // A cache may still hold the object of a stage that has just been destroyed.
            pass.needs_fresh_view = true;
            pass.ledger.place(
                name,
                &key,
                &rendered.code.package.name_any(),
                terraform.state.clone(),
            );
            pass.ledger.update(name, |stage| {
                stage.may_have_applied = true;
                stage.deletion_policy = rendered.deletion_policy.unwrap_or(stage.deletion_policy);
            });
        }
    }
}

/// The record says "may have applied" before an object is made. If the API server then refuses
/// that object, this takes the word back, so that the claim can still be moved or deleted.
pub fn retract_first_runs(pass: &mut Pass) {
    let observed = pass.observed;
    for key in observed
        .setback
        .iter()
        .flat_map(|setback| &setback.first_runs_not_made)
    {
        let stage = pass
            .ledger
            .stages()
            .iter()
            .find(|stage| recorded_key(stage) == *key);
        if let Some(name) = stage.map(|stage| stage.name.clone())
            && pass.own_terraform(key).is_none()
        {
            pass.ledger
                .update(&name, |stage| stage.may_have_applied = false);
            // Otherwise the step either tries again or saves the record itself.
            if observed.refusal().is_some() {
                pass.save_record();
            }
        }
    }
}
