//! Renders one stage, or one key of a stage, into the `DesiredStage` that the engine runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use serde_json::Value;

use super::evaluate::Evaluator;
use super::providers::{RenderedProviders, add_providers, render_providers};
use super::unresolved::{Unresolved, fail_at};
use crate::api::JsonMap;
use crate::base::fault::{Fault, Problem};
use crate::base::identity::source_object;
use crate::blueprint::{Stage, StageCode, TypeMismatches};
use crate::engine::{DesiredStage, File, Owner, StateLocation, settings, use_bundled_providers};
use crate::expr::{MAX_VALUE_BYTES, as_text};

/// The owner, names and location of the engine's object for one stage.
pub struct Target {
    pub owner: Owner,
    /// The stage's first name, with its key.
    pub id: String,
    /// The stage's current name, with its key.
    pub name: String,
    /// The runner namespace, or why that is not known.
    pub namespace: Result<String, Unresolved>,
    /// The object's name.
    pub object: String,
    /// Where the state is, if the stage has adopted an existing object.
    pub adopted_state: Option<StateLocation>,
}

/// A stage that was rendered completely.
pub struct CompleteStage {
    pub desired: DesiredStage,
    /// The provider configurations that `desired` holds as files.
    pub providers: RenderedProviders,
    /// A warning for each misspelt attribute that Terraform would drop.
    pub dropped_attributes: Vec<Fault>,
}

/// Renders a stage. Returns `None` if its `when` is false for the current `forEach` key.
///
/// `depends_on` says whether the stages in its `dependsOn` have been applied. The stage is
/// evaluated even if they have not, so that its faults are found early.
pub fn render_stage(
    evaluator: &Evaluator,
    stage: &Stage,
    code: &StageCode,
    target: Target,
    depends_on: Result<(), Unresolved>,
) -> Result<Option<CompleteStage>, Unresolved> {
    if let Some(when) = &stage.when
        && when.dependencies.reads_item_or_key()
        && !evaluator.condition(when)?
    {
        return Ok(None);
    }
    let mut unresolved = Unresolved::default();
    unresolved.record(depends_on);
    let namespace = unresolved.record(target.namespace).unwrap_or_default();
    let mut settings = unresolved
        .record(render_settings(evaluator, stage, code))
        .unwrap_or_default();
    let var_files = unresolved.record(render_var_files(evaluator, stage, code));
    let (vars, dropped_attributes) = unresolved
        .record(render_vars(evaluator, stage, code, var_files.as_deref()))
        .unwrap_or_default();
    let files = unresolved.record(render_files(evaluator, stage));
    let providers = unresolved
        .record(render_providers(evaluator, stage))
        .unwrap_or_default();

    if let Some(state) = &target.adopted_state {
        state.pin(&mut settings);
        let faults = stage.engine.settings_faults(&state.0.unpack(), &stage.path);
        unresolved.faults.extend(faults);
    }
    let (sensitive_vars, plain_vars) = vars
        .into_iter()
        .partition(|(name, _)| stage.sensitive_vars.contains(name));
    let mut desired = DesiredStage {
        owner: target.owner,
        stage: target.id,
        shown_stage: target.name,
        mode: stage.mode(),
        adopted: target.adopted_state.is_some(),
        engine: stage.engine,
        package: Arc::clone(&code.package),
        namespace,
        name: target.object,
        source: source_object(&code.package.name_any(), &code.package.spec.digest),
        module: code.directory.clone(),
        has_outputs: !code.module.outputs.is_empty(),
        settings,
        plain_vars,
        sensitive_vars,
        var_files: var_files.unwrap_or_default(),
        files: files.unwrap_or_default(),
    };
    add_providers(&mut desired, &providers, stage, code);
    if desired.size() > MAX_VALUE_BYTES {
        let problem = Problem::new(
            "the rendered stage is larger than the limit of 1 MiB",
            "pass it less",
        );
        unresolved.faults.push(problem.at(&stage.path));
    } else if let Some(problem) = desired.size_problem() {
        unresolved.faults.push(problem.at(&stage.path));
    }
    unresolved.into_result(Some(CompleteStage {
        desired,
        providers,
        dropped_attributes,
    }))
}

/// Renders each layer of the stage's settings, and returns them merged over the engine's defaults.
pub fn render_settings(
    evaluator: &Evaluator,
    stage: &Stage,
    code: &StageCode,
) -> Result<JsonMap, Unresolved> {
    let mut unresolved = Unresolved::default();
    let mut merged = settings::defaults();
    for layer in &stage.settings {
        let rendered = unresolved.record(evaluator.value(&layer.fields)).flatten();
        if let Some(Value::Object(fields)) = rendered {
            let faults = &mut unresolved.faults;
            faults.extend(settings::faults(&fields, &layer.path));
            faults.extend(stage.engine.settings_faults(&fields, &layer.path));
            settings::merge(&mut merged, fields);
        }
    }
    use_bundled_providers(&mut merged, &code.package.spec);
    unresolved.faults.extend(stage.backend_fault(&merged));
    let problem = stage.engine.pod_problem(&merged);
    unresolved
        .faults
        .extend(problem.map(|it| it.at(&stage.path)));
    unresolved.into_result(merged)
}

/// Renders `files`, and leaves out each file whose contents are null or absent.
fn render_files(
    evaluator: &Evaluator,
    stage: &Stage,
) -> Result<BTreeMap<String, File>, Unresolved> {
    let mut files = BTreeMap::new();
    for (path, contents) in evaluator.fields(&stage.files)? {
        if !contents.is_null() {
            let file = File {
                text: as_text(&contents),
                sensitive: stage.sensitive_files.contains(&path),
            };
            files.insert(path, file);
        }
    }
    Ok(files)
}

/// Renders `varFiles` into paths from the package's root.
fn render_var_files(
    evaluator: &Evaluator,
    stage: &Stage,
    code: &StageCode,
) -> Result<Vec<String>, Unresolved> {
    let mut files = Vec::new();
    for (index, template) in stage.var_files.iter().enumerate() {
        if let Some(file) = evaluator.value(template)? {
            let path = stage.path.key("varFiles").index(index);
            files.push(fail_at(code.var_file(&file), &path)?.to_owned());
        }
    }
    Ok(files)
}

/// Renders `vars` and checks them against the module. Returns their values, and a warning for each
/// misspelt attribute that Terraform would drop.
///
/// `var_files` is `None` if those are not known yet. They are then assumed to set every variable.
fn render_vars(
    evaluator: &Evaluator,
    stage: &Stage,
    code: &StageCode,
    var_files: Option<&[String]>,
) -> Result<(JsonMap, Vec<Fault>), Unresolved> {
    // Each variable is evaluated separately, so that those that are known are checked while others
    // still wait.
    let mut unresolved = Unresolved::default();
    let mut vars = JsonMap::new();
    let mut absent = Vec::new();
    for (name, tree) in &stage.vars {
        match evaluator.value(tree) {
            Ok(Some(value)) => {
                vars.insert(name.clone(), value);
            }
            Ok(None) => absent.push(name.as_str()),
            Err(reasons) => unresolved.merge(reasons),
        }
    }
    let is_set = |name: &str| {
        let may_set = |file: &String| code.var_file_may_set(Some(file), name);
        (stage.vars.contains_key(name) && !absent.contains(&name))
            || var_files.is_none_or(|files| files.iter().any(may_set))
    };
    for name in stage.unset_variables(&code.module, is_set) {
        let problem = Problem::new(
            "the module requires this variable, and what its template reads is absent",
            "set that field, or give the template a fallback with `| default(…)`",
        );
        unresolved
            .faults
            .push(problem.at(&stage.path.key("vars").key(name)));
    }
    let mismatches = type_mismatches(&vars, stage, code);
    unresolved.faults.extend(mismatches.faults);
    unresolved.into_result((vars, mismatches.dropped))
}

/// Checks each rendered variable against its type.
fn type_mismatches(vars: &JsonMap, stage: &Stage, code: &StageCode) -> TypeMismatches {
    let mut all = TypeMismatches::default();
    for (name, value) in vars {
        let Some(type_) = code.types.get(name) else {
            continue;
        };
        let path = stage.path.key("vars").key(name);
        let mut found = TypeMismatches::of_value(value, type_, &path);
        // The keys inside a sensitive value may be secret too, so only the variable is named.
        if stage.sensitive_vars.contains(name) {
            found.dropped.clear();
            for fault in &mut found.faults {
                fault.path = path.clone();
            }
        }
        all.extend(found);
    }
    all
}
