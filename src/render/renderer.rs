//! Evaluates a Blueprint's steps in order for one claim, and collects the results.

use std::collections::BTreeSet;

use serde_json::Value;

use super::builtins::builtin_names;
use super::connection::render_connection;
use super::evaluate::Evaluator;
use super::for_each::{Expansion, expand};
use super::objects::{FindObject, Lookups};
use super::outputs::{Outputs, Visibility, stage_value};
use super::providers::RenderedProviders;
use super::reads::read_object;
use super::rendering::{Outcome, RenderedStage, Rendering};
use super::shared_state::shared_state_fault;
use super::stage::{CompleteStage, Target, render_stage};
use super::status::render_status;
use super::subject::Subject;
use super::unresolved::{Unresolved, fail_at};
use crate::api::{DeletionPolicy, JsonMap};
use crate::base::fault::{Fault, FieldPath};
use crate::base::identity::keyed;
use crate::blueprint::{
    Blueprint, Node, PolicyTemplate, Readable, Stage, StageCode, Step, parse_namespace,
    parse_policy,
};
use crate::engine::Owner;
use crate::expr::ClaimBudget;

/// Renders a claim as far as possible. What waits for an output or an object, and what has a fault,
/// is described in the result.
///
/// `find_object` supplies the objects that the Composition's `reads` name.
pub fn render<'b>(
    blueprint: &'b Blueprint,
    subject: &Subject,
    find_object: FindObject,
    outputs: Outputs,
) -> Rendering<'b> {
    // While this lives, all evaluations share the claim's limits on work and memory.
    let _budget = ClaimBudget::open();
    let mut renderer = Renderer::new(blueprint, subject, outputs);
    let mut lookups = Lookups::new();
    for step in &blueprint.steps {
        match step {
            Step::Local {
                name,
                value,
                sensitive,
            } => {
                let node = Node::Local(name.clone());
                let value = renderer.evaluator.local(&node, value);
                renderer.set_node(node, value, *sensitive);
            }
            Step::Read(read) => {
                let namespace = &subject.identity.claim().namespace;
                let value = read_object(
                    &renderer.evaluator,
                    read,
                    namespace,
                    find_object,
                    &mut lookups,
                );
                let sensitive = read.readable == Readable::Secret;
                renderer.set_node(Node::Read(read.name.clone()), value, sensitive);
            }
            Step::Stage(step) => renderer.add_stage(&step.stage, &step.code),
        }
    }
    renderer.finish(lookups)
}

/// The state of one call to [`render`].
struct Renderer<'b, 's, 'o> {
    blueprint: &'b Blueprint,
    subject: &'s Subject<'s>,
    outputs: Outputs<'o>,
    owner: Owner,
    evaluator: Evaluator,
    /// A second evaluator that is never given a secret. It renders the status, which therefore
    /// cannot hold one.
    public_evaluator: Evaluator,
    /// The faults and missing reads found so far.
    unresolved: Unresolved,
    /// It is `None` until the first stage is reached, by when the locals that it needs are known.
    runner_namespace: Option<Result<String, Unresolved>>,
    stages: Vec<RenderedStage<'b>>,
    /// The number of `forEach` keys so far.
    key_count: usize,
    /// The faults already reported for a `forEach` key. Later keys do not repeat them.
    reported_for_keys: BTreeSet<Fault>,
}

impl<'b, 's, 'o> Renderer<'b, 's, 'o> {
    fn new(blueprint: &'b Blueprint, subject: &'s Subject<'s>, outputs: Outputs<'o>) -> Self {
        let mut evaluator = Evaluator::new(builtin_names(Some(&blueprint.schema), subject));
        evaluator.unreadable_claim.faults = blueprint.schema.unreadable_fields(subject.claim);
        Self {
            blueprint,
            subject,
            outputs,
            owner: Owner {
                identity: subject.identity.clone(),
                composition: blueprint.composition.clone(),
            },
            public_evaluator: evaluator.clone(),
            unresolved: evaluator.unreadable_claim.clone(),
            evaluator,
            runner_namespace: None,
            stages: Vec::new(),
            key_count: 0,
            reported_for_keys: BTreeSet::new(),
        }
    }

    /// Stores the result of a local or a read for later expressions.
    fn set_node(&mut self, node: Node, value: Result<Option<Value>, Unresolved>, sensitive: bool) {
        if !sensitive {
            self.public_evaluator.set_node(node.clone(), value.clone());
        }
        self.evaluator.set_node(node, value);
    }

    /// Renders every entry of a stage, and stores the stage's outputs for later expressions.
    fn add_stage(&mut self, stage: &'b Stage, code: &'b StageCode) {
        if self.runner_namespace.is_none() {
            self.runner_namespace = Some(render_namespace(&self.evaluator, self.blueprint));
        }
        // `when` may read `stage` before any key is known.
        let object = self.target(stage, None).object;
        self.evaluator.set_stage(&stage.name, &object);
        let first_entry = self.stages.len();
        match expand(&mut self.evaluator, stage, &mut self.key_count) {
            Ok(Expansion::Keyed(items)) => {
                for key_and_item in items {
                    self.add_entry(stage, code, Some(key_and_item), Ok(true));
                }
            }
            Ok(Expansion::Single) => self.add_entry(stage, code, None, Ok(true)),
            Ok(Expansion::Skipped) => self.add_entry(stage, code, None, Ok(false)),
            Err(unresolved) => self.add_entry(stage, code, None, Err(unresolved)),
        }
        self.store_outputs(stage, first_entry);
    }

    /// Sets `stages.NAME` from the outputs of the entries that start at `first_entry`. It stays
    /// unresolved until every one of them has outputs.
    fn store_outputs(&mut self, stage: &Stage, first_entry: usize) {
        let entries = self.stages.get(first_entry..).unwrap_or_default();
        // Ask about every entry, even after one has no outputs. A caller that observes outputs
        // relies on being called for each.
        let outputs: Vec<_> = entries.iter().map(|entry| self.outputs.of(entry)).collect();
        let outputs: Option<Vec<JsonMap>> = outputs.into_iter().collect();
        for (evaluator, visibility) in [
            (&mut self.public_evaluator, Visibility::PublicOnly),
            (&mut self.evaluator, Visibility::All),
        ] {
            let value = match &outputs {
                Some(outputs) => Ok(Some(stage_value(stage, entries, outputs, visibility))),
                None => Err(Unresolved::waiting_for_stage(&stage.name)),
            };
            evaluator.set_node(Node::Stage(stage.name.clone()), value);
        }
    }

    /// Returns the names and location of the object for this stage and key.
    fn target(&self, stage: &Stage, key: Option<&str>) -> Target {
        let namespace = self
            .runner_namespace
            .clone()
            .unwrap_or_else(|| Ok(String::new()));
        let id = keyed(&stage.first_name, key);
        let name = keyed(&stage.name, key);
        let known_namespace = namespace.as_deref().unwrap_or_default();
        let mut adoptions = self.subject.adoptions.iter();
        let adopted = adoptions.find(|adopted| adopted.is_for(&[&id, &name], known_namespace));
        let object = match adopted {
            Some(adopted) => adopted.object.clone(),
            None => self.subject.identity.stage_object(&id),
        };
        Target {
            owner: self.owner.clone(),
            id,
            name,
            namespace,
            object,
            adopted_state: adopted.map(|adopted| adopted.state.clone()),
        }
    }

    /// Renders one entry of a stage and adds it to the result. `should_run` is `false` if the whole
    /// stage is skipped, and an error if its `when` or `forEach` could not be evaluated.
    fn add_entry(
        &mut self,
        stage: &'b Stage,
        code: &'b StageCode,
        key_and_item: Option<(String, Value)>,
        should_run: Result<bool, Unresolved>,
    ) {
        let (key, item) = key_and_item.unzip();
        let target = self.target(stage, key.as_deref());
        self.evaluator.set_stage(&stage.name, &target.object);
        if let (Some(key), Some(item)) = (&key, &item) {
            self.evaluator.set_item(key.as_str().into(), item.clone());
        }
        let mut entry = RenderedStage {
            stage,
            code,
            id: target.id.clone(),
            name: target.name.clone(),
            object: target.object.clone(),
            item,
            deletion_policy: None,
            outcome: Outcome::Skipped,
            providers: RenderedProviders::new(),
            dropped_attributes: Vec::new(),
        };
        // A skipped stage needs its policy too, because it may have resources from before.
        if key.is_some() || !stage.deletion_policy.reads_item_or_key() {
            let policy = render_policy(&self.evaluator, &stage.deletion_policy);
            entry.deletion_policy = self.unresolved.record(policy);
        }
        let result = match should_run {
            Ok(true) => self.render_entry(&entry, target),
            Ok(false) => Ok(None),
            Err(unresolved) => Err(unresolved),
        };
        match result {
            Ok(None) => {}
            Ok(Some(complete)) => {
                entry.outcome = Outcome::Rendered(Box::new(complete.desired));
                entry.providers = complete.providers;
                entry.dropped_attributes = complete.dropped_attributes;
            }
            Err(unresolved) => entry.outcome = self.record_failure(unresolved, key.as_deref()),
        }
        self.stages.push(entry);
    }

    /// Renders an entry that should run, and checks that its backend supports its deletion policy.
    fn render_entry(
        &self,
        entry: &RenderedStage,
        target: Target,
    ) -> Result<Option<CompleteStage>, Unresolved> {
        let stage = entry.stage;
        let depends_on = match self.outputs {
            Outputs::Given(_) => Ok(()),
            Outputs::Observed(_) => self.evaluator.require(&stage.depends_on),
        };
        let complete = render_stage(&self.evaluator, stage, entry.code, target, depends_on)?;
        if let (Some(complete), Some(policy)) = (&complete, entry.deletion_policy)
            && let Some(fault) = stage.policy_fault(policy, &complete.desired.settings)
        {
            return Err(fault.into());
        }
        Ok(complete)
    }

    /// Records why an entry could not be rendered, and returns its outcome.
    fn record_failure(&mut self, mut reasons: Unresolved, key: Option<&str>) -> Outcome {
        let outcome = if reasons.faults.is_empty() {
            Outcome::Waiting(reasons.waits_for.clone())
        } else {
            Outcome::Faulty
        };
        if let Some(key) = key {
            reasons
                .faults
                .retain(|fault| self.reported_for_keys.insert(fault.clone()));
            for fault in &mut reasons.faults {
                fault.problem.cause = format!("{} (for the key `{key}`)", fault.problem.cause);
            }
        }
        self.unresolved.merge(reasons);
        outcome
    }

    /// Renders the status and the connection Secret, which come after every step.
    fn finish(mut self, lookups: Lookups) -> Rendering<'b> {
        let blueprint = self.blueprint;
        let previous = self.subject.claim.data.get("status");
        let status = render_status(
            &self.public_evaluator,
            &blueprint.status,
            previous,
            &mut self.unresolved,
        );
        let connection = blueprint.connection.as_ref().map(|connection| {
            render_connection(&self.evaluator, connection, &self.owner).map_err(|reasons| {
                let waits_for = reasons.waits_for.clone();
                self.unresolved.merge(reasons);
                waits_for
            })
        });
        let mut faults = self.unresolved.faults;
        faults.extend(shared_state_fault(&self.stages));
        faults.sort();
        faults.dedup();
        Rendering {
            blueprint,
            evaluator: self.evaluator,
            runner_namespace: self.runner_namespace.and_then(Result::ok),
            stages: self.stages,
            status: match status {
                Some(Value::Object(fields)) => fields,
                _ => JsonMap::new(),
            },
            connection,
            lookups,
            missing: self.unresolved.missing,
            faults,
        }
    }
}

fn render_namespace(evaluator: &Evaluator, blueprint: &Blueprint) -> Result<String, Unresolved> {
    let rendered = evaluator.value(&blueprint.runner_namespace)?;
    fail_at(
        parse_namespace(rendered.as_ref()),
        &FieldPath::dotted("spec.runnerNamespace"),
    )
}

fn render_policy(
    evaluator: &Evaluator,
    policy: &PolicyTemplate,
) -> Result<DeletionPolicy, Unresolved> {
    let rendered = evaluator.value(&policy.template)?;
    fail_at(parse_policy(rendered.as_ref()), &policy.path)
}
