//! From a Blueprint, a claim and the outputs known so far to what should exist. Pure.

mod evaluate;
mod published;
mod stage;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Secret;
use kube::core::{DynamicObject, ObjectMeta};
use serde_json::{Value, json};

use self::evaluate::{Evaluator, Unknown, at};
use crate::api::{DeletionPolicy, JsonMap, labels};
use crate::blueprint::{Blueprint, Code, Gate, Policy, Stage, Step, read_namespace};
use crate::expr::{Names, Template};
use crate::fault::{Fault, FieldPath, Problem};
use crate::identity::Identity;
use crate::schema::ClaimSchema;
use crate::tofu::{Owner, Run, StateLocation};

pub struct Subject<'s> {
    pub identity: &'s Identity,
    pub claim: &'s DynamicObject,
    pub namespace: Option<&'s ObjectMeta>,
    pub adoptions: Vec<Adopted>,
}

/// A hand-written object, which keeps its name and its state as a stage's.
pub struct Adopted {
    /// The stage's name, or its first name.
    pub stage: String,
    /// Where it must be to count, until it has been taken over.
    pub namespace: Option<String>,
    pub object: String,
    pub state: StateLocation,
}

impl Adopted {
    pub fn is_for(&self, stage: &Stage, runner_namespace: &str) -> bool {
        match &self.namespace {
            None => self.stage == stage.first_name,
            Some(namespace) => {
                namespace == runner_namespace
                    && [&stage.first_name, &stage.name].contains(&&self.stage)
            }
        }
    }
}

pub struct Rendering<'b> {
    pub blueprint: &'b Blueprint,
    evaluator: Evaluator,
    pub runner_namespace: Option<String>,
    pub stages: Vec<RenderedStage<'b>>,
    pub status: JsonMap,
    /// The Secret, or the stages whose outputs it awaits.
    pub connection: Option<Result<Secret, BTreeSet<String>>>,
    /// If there is any, nothing above may be written.
    pub faults: Vec<Fault>,
}

pub struct RenderedStage<'b> {
    pub stage: &'b Stage,
    pub code: &'b Code,
    pub deletion_policy: Option<DeletionPolicy>,
    pub outcome: Outcome,
}

pub enum Outcome {
    Skipped,
    Waiting(BTreeSet<String>),
    Faulty,
    Rendered(Box<Run>),
}

impl<'b> Rendering<'b> {
    pub fn stage(&self, first_name: &str) -> Option<&RenderedStage<'b>> {
        self.stages
            .iter()
            .find(|rendered| rendered.stage.first_name == first_name)
    }

    /// Whether a plan of the stage with this name and object may apply, or why that is not known.
    pub fn judge(
        &self,
        gate: &Gate,
        (stage, object): (&str, &str),
        plan: Option<Value>,
    ) -> Result<bool, String> {
        let (Some(rule), Some(plan)) = (gate.rule(), plan) else {
            return gate.is_open().then_some(true).ok_or_else(String::new);
        };
        let mut evaluator = self.evaluator.clone();
        evaluator.enter_stage(stage, object);
        evaluator.set_plan(plan);
        evaluator
            .decide(rule)
            .map_err(|unknown| match unknown.faults.first() {
                Some(fault) => fault.to_string(),
                None => "`autoApprove` reads outputs that are not known yet".to_owned(),
            })
    }
}

impl RenderedStage<'_> {
    pub fn run(&self) -> Option<&Run> {
        match &self.outcome {
            Outcome::Rendered(run) => Some(run),
            _ => None,
        }
    }
}

/// Where the outputs of stages come from.
pub enum Outputs<'o> {
    /// By stage. Nothing runs offline, so a stage waits only for the outputs that it reads.
    Given(&'o BTreeMap<String, JsonMap>),
    /// Asked about each stage as it is rendered, in order. It gives the outputs if the stage has
    /// applied exactly that run, and until then the stages after it wait.
    Observed(&'o mut dyn FnMut(&Run) -> Option<JsonMap>),
}

impl Outputs<'_> {
    fn of(&mut self, stage: &str, outcome: &Outcome) -> Option<JsonMap> {
        match (self, outcome) {
            (_, Outcome::Skipped) => Some(JsonMap::new()),
            (Self::Given(outputs), _) => outputs.get(stage).cloned(),
            (Self::Observed(observe), Outcome::Rendered(run)) => observe(run),
            (Self::Observed(_), Outcome::Waiting(_) | Outcome::Faulty) => None,
        }
    }
}

pub fn render<'b>(
    blueprint: &'b Blueprint,
    subject: &Subject,
    mut outputs: Outputs,
) -> Rendering<'b> {
    let owner = Owner {
        identity: subject.identity.clone(),
        composition: blueprint.composition.clone(),
    };
    let mut evaluator = Evaluator::new(given_names(Some(&blueprint.schema), subject));
    // The status is rendered by an evaluator that was never told a secret.
    let mut public = evaluator.clone();
    let mut unknown = Unknown::default();
    let mut runner_namespace = None;
    let mut stages = Vec::new();
    for step in &blueprint.steps {
        let (stage, code) = match step {
            Step::Local {
                name,
                value,
                sensitive,
            } => {
                let value = evaluator.value(value);
                if !sensitive {
                    public.set_local(name, value.clone());
                }
                evaluator.set_local(name, value);
                continue;
            }
            Step::Stage(stage) => (&stage.0, &stage.1),
        };
        let namespace =
            runner_namespace.get_or_insert_with(|| render_namespace(&evaluator, blueprint));
        let runners = namespace.as_deref().unwrap_or_default();
        let adopted = subject
            .adoptions
            .iter()
            .find(|adopted| adopted.is_for(stage, runners));
        let object = adopted.map_or_else(
            || subject.identity.stage_object(&stage.first_name),
            |adopted| adopted.object.clone(),
        );
        evaluator.enter_stage(&stage.name, &object);
        let place = stage::Place {
            owner: &owner,
            namespace,
            object,
            adopted,
        };
        let deletion_policy = unknown.absorb(render_policy(&evaluator, &stage.deletion_policy));
        let its_turn = match outputs {
            Outputs::Given(_) => Ok(()),
            Outputs::Observed(_) => evaluator.require(&stage.depends_on),
        };
        let outcome = match stage::render_stage(&evaluator, (stage, code), place, its_turn) {
            Ok(None) => Outcome::Skipped,
            Ok(Some(run)) => Outcome::Rendered(Box::new(run)),
            Err(found) if found.faults.is_empty() => Outcome::Waiting(found.waits_for),
            Err(found) => {
                unknown.faults.extend(found.faults);
                Outcome::Faulty
            }
        };
        let outputs = outputs.of(&stage.name, &outcome);
        public.set_outputs(&stage.name, declared(outputs.clone(), code, false));
        evaluator.set_outputs(&stage.name, declared(outputs, code, true));
        stages.push(RenderedStage {
            stage,
            code,
            deletion_policy,
            outcome,
        });
    }
    let earlier = subject.claim.data.get("status");
    let status = published::render_status(&public, &blueprint.status, earlier, &mut unknown);
    let connection = blueprint.connection.as_ref().map(|connection| {
        published::render_connection(&evaluator, connection, &owner).map_err(|found| {
            unknown.faults.extend(found.faults);
            found.waits_for
        })
    });
    let mut faults = unknown.faults;
    faults.extend(shared_state_fault(&stages));
    faults.sort();
    faults.dedup();
    Rendering {
        blueprint,
        evaluator,
        runner_namespace: runner_namespace.and_then(Result::ok),
        stages,
        status: match status {
            Some(Value::Object(fields)) => fields,
            _ => JsonMap::new(),
        },
        connection,
        faults,
    }
}

/// The revision of the first pin that matches. One that fails never counts as no match.
pub fn pinned_revision<'b>(
    blueprint: &'b Blueprint,
    subject: &Subject,
) -> Result<Option<&'b str>, Fault> {
    let pins = &blueprint.rollout.pins;
    if pins.is_empty() {
        return Ok(None);
    }
    let names =
        given_names(Some(&blueprint.schema), subject).map(|(name, value)| (name.to_owned(), value));
    let names = JsonMap::from_iter(names);
    for pin in pins {
        let matches = pin.when.expression.decide(&names);
        if matches.map_err(|problem| problem.at(&pin.when.path))? {
            return Ok(Some(&pin.revision));
        }
    }
    Ok(None)
}

/// A policy from a Composition that has not been compiled, if it needs no more than the claim.
pub fn unchecked_policy(source: &str, subject: &Subject) -> Option<DeletionPolicy> {
    let template = Template::compile(source).ok()?;
    let mut names = Names::default();
    for (name, value) in given_names(None, subject) {
        names.set(name, value);
    }
    let is_known = template
        .reads()
        .iter()
        .all(|read| names.json().contains_key(&read.root));
    let rendered = template.render(&names).ok().filter(|_| is_known)?;
    Policy::read(rendered.as_ref()).ok()
}

fn given_names(schema: Option<&ClaimSchema>, subject: &Subject) -> [(&'static str, Value); 3] {
    let marks = |marks: Option<&BTreeMap<String, String>>| -> JsonMap {
        (marks.into_iter().flatten())
            .filter(|(key, _)| *key != labels::LAST_APPLIED)
            .map(|(key, value)| (key.clone(), value.as_str().into()))
            .collect()
    };
    let (key, metadata) = (subject.identity.claim(), &subject.claim.metadata);
    let stored = subject.claim.data.get("spec");
    let (api_version, spec) = match schema {
        Some(schema) => (
            format!("{}/{}", key.group, schema.version()),
            schema.current_spec(stored),
        ),
        None => (
            subject.claim.types.clone().unwrap_or_default().api_version,
            json!(stored),
        ),
    };
    let claim = json!({
        "apiVersion": api_version,
        "kind": key.kind,
        "metadata": {
            "name": key.name,
            "namespace": key.namespace,
            "labels": marks(metadata.labels.as_ref()),
            "annotations": marks(metadata.annotations.as_ref()),
        },
        "spec": spec,
    });
    let mut namespace_labels = marks(subject.namespace.and_then(|meta| meta.labels.as_ref()));
    // The API server adds this one, so a file or an absent Namespace must act as if it had.
    namespace_labels.insert(
        "kubernetes.io/metadata.name".to_owned(),
        key.namespace.as_str().into(),
    );
    let namespace = json!({
        "name": key.namespace,
        "labels": namespace_labels,
        "annotations": marks(subject.namespace.and_then(|meta| meta.annotations.as_ref())),
    });
    [
        ("claim", claim),
        ("ns", namespace),
        ("id", subject.identity.id().into()),
    ]
}

fn render_namespace(evaluator: &Evaluator, blueprint: &Blueprint) -> Result<String, Unknown> {
    let rendered = evaluator.value(&blueprint.runner_namespace)?;
    at(
        read_namespace(rendered.as_ref()),
        &FieldPath::dotted("spec.runnerNamespace"),
    )
}

fn render_policy(evaluator: &Evaluator, policy: &Policy) -> Result<DeletionPolicy, Unknown> {
    at(
        Policy::read(evaluator.value(&policy.template)?.as_ref()),
        &policy.path,
    )
}

/// An output that the package does not list may be sensitive, so nothing sees it.
fn declared(outputs: Option<JsonMap>, code: &Code, with_secrets: bool) -> Option<JsonMap> {
    let mut outputs = outputs?;
    outputs.retain(|name, value| {
        let output = code.module.outputs.get(name);
        !value.is_null() && output.is_some_and(|output| with_secrets || !output.sensitive)
    });
    Some(outputs)
}

fn shared_state_fault(stages: &[RenderedStage]) -> Option<Fault> {
    let mut users = BTreeMap::new();
    stages.iter().find_map(|rendered| {
        let run = rendered.run()?;
        let key = run.state_key()?;
        let other = users.insert(key, &run.shown_stage)?;
        Some(shared_state(&format!("the stage `{other}`")).at(&rendered.stage.path))
    })
}

pub fn shared_state(other: &str) -> Problem {
    Problem::new(
        format!(
            "it would share one Terraform state with {other}, and each would destroy the other's resources"
        ),
        "put `{{ stage.id }}` in the backend's key",
    )
}
