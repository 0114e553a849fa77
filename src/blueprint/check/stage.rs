//! Checks a stage against its module's variables, its engine, and the backend that its settings choose.

use serde_json::Value;

use crate::api::JsonMap;
use crate::base::fault::{Fault, Problem};
use crate::blueprint::model::{Stage, StageCode, Tree, parse_policy};
use crate::engine::settings;

/// Returns the faults that the stage has for every claim. `code` is `None` if its module was not
/// found.
pub fn stage_faults(stage: &Stage, code: Option<&StageCode>) -> Vec<Fault> {
    let mut faults = backend_faults(stage);
    let mut merged = JsonMap::new();
    for layer in &stage.settings {
        if let Value::Object(fields) = layer.fields.source() {
            faults.extend(stage.engine.settings_faults(&fields, &layer.path));
            settings::merge(&mut merged, fields);
        }
    }
    faults.extend(
        stage
            .engine
            .pod_problem(&merged)
            .map(|it| it.at(&stage.path)),
    );
    if let Some(code) = code {
        let problem = stage.engine.package_problem(&code.package);
        faults.extend(problem.map(|it| it.at(&stage.path)));
        faults.extend(variable_faults(stage, code));
    }
    faults
}

/// Checks the backend, as far as it is constant. It is checked again when a claim is rendered.
fn backend_faults(stage: &Stage) -> Vec<Fault> {
    let mut merged = JsonMap::new();
    for layer in stage.settings_trees() {
        if let Some(Value::Object(fields)) = layer.constant_part() {
            settings::merge(&mut merged, fields);
        }
    }
    let mut faults = Vec::new();
    faults.extend(stage.backend_fault(&merged));
    if let Ok(policy) = parse_policy(stage.deletion_policy.template.constant_part().as_ref()) {
        faults.extend(stage.policy_fault(policy, &merged));
    }
    faults
}

/// Returns a fault for each variable that the module lacks, and for each required variable that is
/// unset or empty.
fn variable_faults(stage: &Stage, code: &StageCode) -> Vec<Fault> {
    let variables = &code.module.variables;
    let path = stage.path.key("vars");
    let mut faults = Vec::new();
    for (name, value) in &stage.vars {
        let problem = match variables.get(name) {
            None => {
                let cause = format!("the module has no variable `{name}`");
                Problem::unknown_name(cause, name, variables.keys())
            }
            Some(variable) if variable.required && matches!(value, Tree::Constant(Value::Null)) => {
                Problem::new(
                    "the module requires this variable, and it is empty",
                    "give it a value, or write \"{{ none }}\" to pass null",
                )
            }
            Some(_) => continue,
        };
        faults.push(problem.at(&path.key(name)));
    }
    let is_set = |name: &str| {
        stage.vars.contains_key(name)
            || stage.var_files.iter().any(|file| {
                let constant = file.constant_part();
                let file = constant.as_ref().and_then(|file| code.var_file(file).ok());
                code.var_file_may_set(file, name)
            })
    };
    for name in stage.unset_variables(&code.module, is_set) {
        let cause = format!("the module requires the variable `{name}`");
        faults.push(Problem::new(cause, "set it here").at(&path));
    }
    faults
}

#[cfg(test)]
mod tests {
    use crate::blueprint::testing::{assert_sole_fault, compile};

    #[test]
    fn terraform_operator_needs_each_volume_mounted_by_some_layer() {
        let pod = |field| format!("runnerPodTemplate: {{spec: {{{field}: [{{name: ca}}]}}}}");
        let fields = format!(
            "engine: terraform-operator, terraform: {{{}}}",
            pod("volumes")
        );
        assert!(compile(&fields, &pod("volumeMounts")).is_ok());
        assert_sole_fault(
            &fields,
            &compile(&fields, "").err().unwrap(),
            "spec.stages[0]",
            "`ca`",
        );
    }

    #[test]
    fn a_setting_that_the_engine_would_not_follow_is_a_fault_in_any_layer() {
        let pod = "runnerPodTemplate: {spec: {nodeSelector: {tier: '{{ claim.spec.tier }}'}}}";
        for (fields, defaults, field) in [
            (
                "terraform: {healthChecks: []}",
                "",
                "spec.terraform.healthChecks",
            ),
            (
                "",
                "tfstate: {forceUnlock: auto}",
                "--terraform-defaults.tfstate.forceUnlock",
            ),
            (
                &format!("stages: [{{name: a, terraform: {{{pod}}}}}]"),
                "",
                "spec.stages[0].terraform.runnerPodTemplate.spec.nodeSelector",
            ),
        ] {
            assert!(compile(fields, defaults).is_ok(), "{fields}");
            let faults = compile(&format!("engine: terraform-operator, {fields}"), defaults);
            assert_sole_fault(fields, &faults.err().unwrap(), field, "does not support");
        }
    }
}
