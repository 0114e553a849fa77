//! Turns a claim's rendering into the one value that a test's paths select from.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Secret;
use kube::core::DynamicObject;
use serde_json::{Value, json};

use crate::api::JsonMap;
use crate::base::fault::Problem;
use crate::blueprint::{Blueprint, Tree};
use crate::engine::DesiredStage;
use crate::expr::{JsonPath, Step};
use crate::render::{Outcome, PROVIDER_SECRETS, RenderedStage, Rendering};

const ROOTS: [&str; 6] = [
    "stages",
    "status",
    "connectionSecret",
    "claim",
    "composition",
    "id",
];
const STAGE_FIELDS: [&str; 8] = [
    "plan",
    "vars",
    "files",
    "providers",
    "terraform",
    "deletionPolicy",
    "runnerNamespace",
    "id",
];
const SECRET_FIELDS: [&str; 5] = ["name", "type", "labels", "annotations", "data"];

/// The value that a test selects from, and the rendering that it was made of.
pub struct TestResult<'r> {
    rendering: &'r Rendering<'r>,
    value: Value,
}

impl<'r> TestResult<'r> {
    /// Builds the value. `id` is the claim's id, and `plans` has what becomes of each stage's plan.
    pub fn new(
        rendering: &'r Rendering,
        claim: &DynamicObject,
        id: &str,
        mut plans: BTreeMap<String, Value>,
    ) -> Self {
        let mut value = json!({
            "claim": claim,
            "composition": rendering.blueprint.composition,
            "id": id,
            "stages": {},
            "status": rendering.status,
        });
        for rendered in &rendering.stages {
            let Some(desired) = rendered.desired() else {
                continue;
            };
            let stage = &mut value["stages"][&rendered.stage.name];
            let stage = match rendered.key() {
                Some(key) => &mut stage["each"][key],
                None => stage,
            };
            *stage = of_stage(rendered, desired);
            if let Some(plan) = plans.remove(&rendered.name) {
                stage["plan"] = plan;
            }
        }
        if let Some(Ok(secret)) = &rendering.connection {
            value["connectionSecret"] = of_secret(secret);
        }
        Self { rendering, value }
    }

    /// Returns what the path selects. A path that is misspelt, or that leads to something
    /// unrendered, is an error, so that it cannot satisfy `expectAbsent`.
    pub fn select(&self, query: &JsonPath) -> Result<Option<Value>, Problem> {
        if let Some(read) = query.reads().first() {
            let keys = read.steps.iter().map_while(|step| match step {
                Step::Key(key) => Some(key.as_str()),
                Step::Any => None,
            });
            let keys: Vec<_> = [read.root.as_str()].into_iter().chain(keys).collect();
            check_names(self.rendering.blueprint, &keys)?;
            self.check_rendered(&keys)?;
        }
        query.select(&self.value)
    }

    /// Fails if the keys lead to a stage or Secret that still waits for outputs or for an object.
    fn check_rendered(&self, keys: &[&str]) -> Result<(), Problem> {
        let is_meant = |rendered: &&RenderedStage| match keys {
            [_, name, "each", key, ..] => {
                rendered.stage.name == *name && rendered.key().is_none_or(|own| own == *key)
            }
            [_, name, ..] => rendered.stage.name == *name,
            _ => true,
        };
        let awaited: BTreeSet<&String> = match (keys, &self.rendering.connection) {
            (["stages", ..], _) => self
                .rendering
                .stages
                .iter()
                .filter(is_meant)
                .filter_map(|rendered| match &rendered.outcome {
                    Outcome::Waiting(awaited) => Some(awaited),
                    _ => None,
                })
                .flatten()
                .collect(),
            (["connectionSecret", ..], Some(Err(awaited))) => awaited.iter().collect(),
            _ => BTreeSet::new(),
        };
        let Some(first) = awaited.first() else {
            return Ok(());
        };
        let missing = self.rendering.missing.first().map(|missing| &missing.fault);
        let awaits_a_read = awaited.iter().any(|name| name.starts_with("reads."));
        Err(match missing {
            Some(fault) if awaits_a_read => Problem::new(
                format!("it is not rendered, as {}", fault.problem.cause),
                "give that in `objects`",
            ),
            _ => Problem::new(
                format!("it is not rendered, as it needs the outputs of `{first}`"),
                "give them in `outputs`",
            ),
        })
    }
}

fn of_stage(rendered: &RenderedStage, desired: &DesiredStage) -> Value {
    let vars = desired.plain_vars.iter().chain(&desired.sensitive_vars);
    // `providers` shows what the generated variable and files hold.
    let vars = vars.filter(|(name, _)| *name != PROVIDER_SECRETS);
    let files = desired.files.iter().map(|(path, file)| (path, &file.text));
    let files = files.filter(|(path, _)| rendered.stage.files.contains_key(*path));
    json!({
        "id": desired.name,
        "runnerNamespace": desired.namespace,
        "deletionPolicy": rendered.deletion_policy,
        "vars": vars.collect::<BTreeMap<_, _>>(),
        "files": files.collect::<BTreeMap<_, _>>(),
        "providers": rendered.providers,
        "terraform": desired.initial_spec(),
    })
}

fn of_secret(secret: &Secret) -> Value {
    let data = secret.data.iter().flatten();
    let data = data.map(|(key, bytes)| (key.clone(), String::from_utf8_lossy(&bytes.0).into()));
    json!({
        "name": secret.metadata.name,
        "type": secret.type_,
        "labels": secret.metadata.labels,
        "annotations": secret.metadata.annotations,
        "data": data.collect::<JsonMap>(),
    })
}

/// Fails if one of the keys is a name that the result can never have.
fn check_names(blueprint: &Blueprint, keys: &[&str]) -> Result<(), Problem> {
    one_of("a test's result", keys, ROOTS)?;
    match keys {
        ["stages", rest @ ..] => check_stage_names(blueprint, rest),
        ["claim", "spec", rest @ ..] => {
            let steps: Vec<_> = rest
                .iter()
                .map(|key| Step::Key((*key).to_owned()))
                .collect();
            blueprint.schema.field(&steps).map(drop)
        }
        ["claim", rest @ ..] => one_of("a claim", rest, ["apiVersion", "kind", "metadata", "spec"]),
        ["status", rest @ ..] => check_status_names(&blueprint.status, rest),
        ["connectionSecret", "data", rest @ ..] => {
            let known = blueprint
                .connection
                .iter()
                .flat_map(|secret| secret.data.keys());
            unless_misspelt(one_of("the connection Secret", rest, known))
        }
        ["connectionSecret", rest @ ..] => one_of("the connection Secret", rest, SECRET_FIELDS),
        _ => Ok(()),
    }
}

fn check_stage_names(blueprint: &Blueprint, keys: &[&str]) -> Result<(), Problem> {
    let names = blueprint.stages().map(|(stage, _)| &stage.name);
    one_of("`stages`", keys, names)?;
    let found = blueprint
        .stages()
        .find(|(stage, _)| keys.first() == Some(&&*stage.name));
    let (Some((stage, code)), [_, rest @ ..]) = (found, keys) else {
        return Ok(());
    };
    let mut rest = rest;
    if stage.each.is_some() {
        one_of("a stage under `forEach`", rest, ["each"])?;
        rest = rest.get(2..).unwrap_or_default();
    }
    match rest {
        ["vars", rest @ ..] => one_of("the stage's module", rest, code.module.variables.keys()),
        ["plan", rest @ ..] => one_of("a plan", rest, ["result", "message"]),
        _ => one_of("a stage", rest, STAGE_FIELDS),
    }
}

fn check_status_names(tree: &Tree, keys: &[&str]) -> Result<(), Problem> {
    let (Tree::Map(fields), [key, rest @ ..]) = (tree, keys) else {
        return Ok(());
    };
    unless_misspelt(one_of("the status", keys, fields.keys()))?;
    fields
        .get(*key)
        .map_or(Ok(()), |field| check_status_names(field, rest))
}

/// Accepts an unknown name unless it is close to a known one. A test may assert that a field is
/// never published.
fn unless_misspelt(checked: Result<(), Problem>) -> Result<(), Problem> {
    checked.or_else(|problem| match problem.suggestion() {
        Some(_) => Err(problem),
        None => Ok(()),
    })
}

/// Fails if the first of `keys` is not one of the `known` names.
fn one_of<S: AsRef<str>>(
    holder: &str,
    keys: &[&str],
    known: impl IntoIterator<Item = S>,
) -> Result<(), Problem> {
    let known: Vec<_> = known.into_iter().collect();
    match keys.first() {
        Some(key) if known.iter().all(|name| name.as_ref() != *key) => Err(Problem::unknown_name(
            format!("{holder} has no `{key}`"),
            key,
            known,
        )),
        _ => Ok(()),
    }
}
