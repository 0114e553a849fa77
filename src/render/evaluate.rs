//! Evaluates a Blueprint's expressions against the values that are known so far.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::unresolved::{Unresolved, fail_at};
use crate::api::JsonMap;
use crate::base::fault::{FieldPath, Problem};
use crate::base::footprint;
use crate::blueprint::{Fields, Node, Parsed, Tree};
use crate::expr::{Cel, ClaimBudget, Names};

/// Holds the names that one claim's expressions can read, and evaluates those expressions.
#[derive(Clone, Default)]
pub struct Evaluator {
    names: Names,
    /// The nodes that have no value, and why. Such a node fails only the expressions that use it,
    /// because it may be needed only by a stage that is skipped.
    unresolved: BTreeMap<Node, Unresolved>,
    /// For each local whose value lacks something absent, the template that is the cause.
    omissions: BTreeMap<Node, FieldPath>,
    /// Why the claim itself cannot be read. No expression has a value while this has a fault.
    pub unreadable_claim: Unresolved,
}

/// The place of the first template whose absent value was left out of a list or a map, if any was.
pub type Omission = Option<FieldPath>;

impl Evaluator {
    /// Makes an evaluator that knows the built-in names, and no local, read or stage yet.
    pub fn new(builtins: [(&'static str, Value); 4]) -> Self {
        let mut evaluator = Self::default();
        let empty = ["locals", "reads", "stages"].map(|name| (name, json!({})));
        for (name, value) in builtins.into_iter().chain(empty) {
            evaluator.names.set(name, value);
        }
        evaluator
    }

    /// Sets `stage.name`, and sets `stage.id` to the name of the stage's object.
    pub fn set_stage(&mut self, name: &str, object: &str) {
        self.names.set("stage", json!({"name": name, "id": object}));
    }

    /// Sets `key` and `item`, for a stage that has `forEach`.
    pub fn set_item(&mut self, key: Value, item: Value) {
        self.names.set("key", key);
        self.names.set("item", item);
    }

    /// Sets `plan`, for `autoApprove`.
    pub fn set_plan(&mut self, plan: Value) {
        self.names.set("plan", plan);
    }

    /// Stores the result of evaluating a local, a read or a stage. `Ok(None)` leaves it absent.
    pub fn set_node(&mut self, node: Node, result: Result<Option<Value>, Unresolved>) {
        match result {
            Ok(Some(value)) => match &node {
                Node::Local(name) => self.names.insert("locals", name, value),
                Node::Read(name) => self.names.insert("reads", name, value),
                Node::Stage(name) => self.names.insert("stages", name, value),
            },
            Ok(None) => {}
            Err(unresolved) => {
                self.unresolved.insert(node, unresolved);
            }
        }
    }

    /// Evaluates a local, and remembers whether its value lacks something absent.
    pub fn local(&mut self, node: &Node, tree: &Tree) -> Result<Option<Value>, Unresolved> {
        let mut omission = None;
        let value = self.value_noting(tree, &mut omission);
        self.omissions
            .extend(omission.map(|path| (node.clone(), path)));
        value
    }

    /// Returns the value of a top-level name, such as `claim`.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.names.root().get(name)
    }

    /// Fails with the reasons of those `nodes` that are unresolved, if there are any.
    pub fn require(&self, nodes: &BTreeSet<Node>) -> Result<(), Unresolved> {
        let mut all = self.unreadable_claim.clone();
        for unresolved in nodes.iter().filter_map(|node| self.unresolved.get(node)) {
            all.merge(unresolved.clone());
        }
        all.into_result(())
    }

    /// Evaluates a CEL condition.
    pub fn condition(&self, condition: &Parsed<Cel>) -> Result<bool, Unresolved> {
        self.require(&condition.dependencies.nodes)?;
        fail_at(
            condition.expression.decide(self.names.json()),
            &condition.path,
        )
    }

    /// Evaluates a tree. Returns `None` if its value is absent. An absent value inside a map or a
    /// list leaves that key or item out.
    pub fn value(&self, tree: &Tree) -> Result<Option<Value>, Unresolved> {
        self.value_noting(tree, &mut None)
    }

    /// Does the same, and notes what is left out of the value, or out of a local that it reads.
    pub fn value_noting(
        &self,
        tree: &Tree,
        omission: &mut Omission,
    ) -> Result<Option<Value>, Unresolved> {
        match tree {
            Tree::Constant(value) => {
                count_memory(footprint::of(value))?;
                Ok(Some(value.clone()))
            }
            Tree::Template(parsed) => self.expression(parsed, |template| {
                let (value, has_omitted) = template.render_noting_omission(&self.names)?;
                let mut nodes = parsed.dependencies.nodes.iter();
                let inherited = nodes.find_map(|node| self.omissions.get(node));
                if let Some(path) = inherited.or(has_omitted.then_some(&parsed.path)) {
                    omission.get_or_insert_with(|| path.clone());
                }
                Ok(value)
            }),
            Tree::Query(parsed) => self.expression(parsed, |query| query.select(self.names.root())),
            Tree::List(items) => {
                count_memory(items.len() * footprint::OF_A_NODE)?;
                let mut unresolved = Unresolved::default();
                let values = items
                    .iter()
                    .filter_map(|item| unresolved.record(self.part(item, omission)).flatten())
                    .collect();
                unresolved.into_result(Some(values))
            }
            Tree::Map(fields) => Ok(Some(self.fields_noting(fields, omission)?.into())),
            Tree::Faulty => Ok(None),
        }
    }

    /// Evaluates an item of a list or a field of a map, and notes it if it is absent.
    fn part(&self, tree: &Tree, omission: &mut Omission) -> Result<Option<Value>, Unresolved> {
        let value = self.value_noting(tree, omission)?;
        if let (None, Tree::Template(parsed)) = (&value, tree) {
            omission.get_or_insert_with(|| parsed.path.clone());
        }
        Ok(value)
    }

    /// Evaluates each value of a map, and leaves out those that are absent.
    pub fn fields(&self, fields: &Fields) -> Result<JsonMap, Unresolved> {
        self.fields_noting(fields, &mut None)
    }

    fn fields_noting(
        &self,
        fields: &Fields,
        omission: &mut Omission,
    ) -> Result<JsonMap, Unresolved> {
        let keys = fields.keys().map(|key| footprint::OF_A_NODE + key.len());
        count_memory(footprint::OF_A_MAP + keys.sum::<usize>())?;
        let mut unresolved = Unresolved::default();
        let values = fields
            .iter()
            .filter_map(|(key, tree)| {
                let value = unresolved.record(self.part(tree, omission)).flatten()?;
                Some((key.clone(), value))
            })
            .collect();
        unresolved.into_result(values)
    }

    /// Calls `evaluate` if the expression's dependencies are resolved, and counts the result
    /// against the claim's memory limit.
    fn expression<E>(
        &self,
        parsed: &Parsed<E>,
        evaluate: impl FnOnce(&E) -> Result<Option<Value>, Problem>,
    ) -> Result<Option<Value>, Unresolved> {
        self.require(&parsed.dependencies.nodes)?;
        let value = fail_at(evaluate(&parsed.expression), &parsed.path)?;
        let bytes = value.as_ref().map_or(0, footprint::of);
        fail_at(ClaimBudget::spend_memory(bytes), &parsed.path)?;
        Ok(value)
    }
}

/// Counts a constant, a list or a map against the claim's memory limit. These have no path of their
/// own, so a fault is reported at `spec`.
fn count_memory(bytes: usize) -> Result<(), Unresolved> {
    ClaimBudget::spend_memory(bytes)
        .map_err(|problem| problem.at(&FieldPath::dotted("spec")).into())
}
