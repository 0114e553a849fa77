//! Renders one stage.

use serde_json::Value;

use super::Adopted;
use super::evaluate::{Evaluator, Unknown};
use crate::api::JsonMap;
use crate::blueprint::{Code, Stage};
use crate::expr::LARGEST_VALUE;
use crate::fault::Problem;
use crate::identity::source_object;
use crate::tofu::{Owner, Run, settings};
use kube::ResourceExt;

/// Whose the stage's object is, and where.
pub struct Place<'p> {
    pub owner: &'p Owner,
    pub namespace: &'p Result<String, Unknown>,
    pub object: String,
    pub adopted: Option<&'p Adopted>,
}

/// Nothing if the stage is skipped.
pub fn render_stage(
    evaluator: &Evaluator,
    (stage, code): (&Stage, &Code),
    Place {
        owner,
        namespace,
        object,
        adopted,
    }: Place,
    its_turn: Result<(), Unknown>,
) -> Result<Option<Run>, Unknown> {
    if let Some(when) = &stage.when
        && !evaluator.decide(when)?
    {
        return Ok(None);
    }
    let mut unknown = Unknown::default();
    unknown.absorb(its_turn);
    let namespace = unknown.absorb(namespace.clone()).unwrap_or_default();
    let mut settings = unknown
        .absorb(render_settings(evaluator, stage))
        .unwrap_or_default();
    let vars = unknown
        .absorb(render_vars(evaluator, stage, code))
        .unwrap_or_default();

    if let Some(adopted) = adopted {
        adopted.state.pin(&mut settings);
    }
    let size: usize = (settings.values().chain(vars.values()))
        .map(|value| value.to_string().len())
        .sum();
    if size > LARGEST_VALUE {
        let problem = Problem::new(
            "the rendered stage is larger than the limit of 1 MiB",
            "pass it less",
        );
        unknown.faults.push(problem.at(&stage.path));
    }
    let (sensitive_vars, plain_vars) = vars
        .into_iter()
        .partition(|(name, _)| stage.sensitive_vars.contains(name));
    unknown.or(Some(Run {
        owner: owner.clone(),
        stage: stage.first_name.clone(),
        shown_stage: stage.name.clone(),
        intent: stage.intent(),
        adopted: adopted.is_some(),
        namespace,
        name: object,
        source: source_object(&code.package.name_any(), &code.package.spec.digest),
        module: code.directory.clone(),
        has_outputs: !code.module.outputs.is_empty(),
        settings,
        plain_vars,
        sensitive_vars,
    }))
}

fn render_settings(evaluator: &Evaluator, stage: &Stage) -> Result<JsonMap, Unknown> {
    let mut unknown = Unknown::default();
    let mut merged = settings::defaults();
    for layer in &stage.settings {
        if let Some(Some(Value::Object(fields))) = unknown.absorb(evaluator.value(&layer.fields)) {
            unknown
                .faults
                .extend(settings::faults(&fields, &layer.path));
            settings::merge(&mut merged, fields);
        }
    }
    unknown.faults.extend(stage.backend_fault(&merged));
    unknown.or(merged)
}

fn render_vars(evaluator: &Evaluator, stage: &Stage, code: &Code) -> Result<JsonMap, Unknown> {
    let vars = evaluator.fields(&stage.vars)?;
    let unset = stage.unset_variables(&code.module, |name| vars.contains_key(name));
    let faults = unset.map(|name| {
        Problem::new(
            "the module requires this variable, and what its template reads is absent",
            "set that field, or give the template a fallback with `| default(…)`",
        )
        .at(&stage.path.key("vars").key(name))
    });
    let unknown = Unknown {
        faults: faults.collect(),
        ..Unknown::default()
    };
    unknown.or(vars)
}
