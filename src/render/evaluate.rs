//! Evaluates a Blueprint's expressions against what is known so far.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::api::JsonMap;
use crate::blueprint::{Fields, Node, Parsed, Tree, Uses};
use crate::expr::{Cel, Names};
use crate::fault::{Fault, FieldPath, Problem};

/// Why there is no value. Neither part ever counts as false or absent.
#[derive(Clone, Debug, Default)]
pub struct Unknown {
    /// The stages whose outputs are awaited.
    pub waits_for: BTreeSet<String>,
    pub faults: Vec<Fault>,
}

impl Unknown {
    pub fn stage(name: &str) -> Self {
        Self {
            waits_for: BTreeSet::from([name.to_owned()]),
            faults: Vec::new(),
        }
    }

    /// Gives the value, or takes in the reasons why there is none. Evaluation goes on either way,
    /// so that a fault is found even beside something that waits.
    pub fn absorb<T>(&mut self, result: Result<T, Self>) -> Option<T> {
        let other = match result {
            Ok(value) => return Some(value),
            Err(other) => other,
        };
        self.waits_for.extend(other.waits_for);
        self.faults.extend(other.faults);
        None
    }

    pub fn or<T>(self, value: T) -> Result<T, Self> {
        match self.waits_for.is_empty() && self.faults.is_empty() {
            true => Ok(value),
            false => Err(self),
        }
    }
}

impl From<Fault> for Unknown {
    fn from(fault: Fault) -> Self {
        Self {
            waits_for: BTreeSet::new(),
            faults: vec![fault],
        }
    }
}

pub fn at<T>(result: Result<T, Problem>, path: &FieldPath) -> Result<T, Unknown> {
    result.map_err(|problem| problem.at(path).into())
}

#[derive(Clone, Default)]
pub struct Evaluator {
    names: Names,
    locals: JsonMap,
    stages: JsonMap,
    /// A failed local is a fault only where it is used, since it may serve a skipped stage.
    unknown: BTreeMap<Node, Unknown>,
}

impl Evaluator {
    pub fn new(given: [(&'static str, Value); 3]) -> Self {
        let mut evaluator = Self::default();
        let empty = [("locals", json!({})), ("stages", json!({}))];
        for (name, value) in given.into_iter().chain(empty) {
            evaluator.names.set(name, value);
        }
        evaluator
    }

    pub fn enter_stage(&mut self, name: &str, object: &str) {
        self.names.set("stage", json!({"name": name, "id": object}));
    }

    pub fn set_plan(&mut self, plan: Value) {
        self.names.set("plan", plan);
    }

    pub fn set_local(&mut self, name: &str, value: Result<Option<Value>, Unknown>) {
        match value {
            Ok(Some(value)) => {
                self.locals.insert(name.to_owned(), value);
                self.names.set("locals", self.locals.clone().into());
            }
            Ok(None) => {}
            Err(unknown) => drop(self.unknown.insert(Node::Local(name.to_owned()), unknown)),
        }
    }

    pub fn set_outputs(&mut self, stage: &str, outputs: Option<JsonMap>) {
        match outputs {
            Some(outputs) => {
                self.stages
                    .insert(stage.to_owned(), json!({"outputs": outputs}));
                self.names.set("stages", self.stages.clone().into());
            }
            None => drop(
                self.unknown
                    .insert(Node::Stage(stage.to_owned()), Unknown::stage(stage)),
            ),
        }
    }

    pub fn require(&self, nodes: &BTreeSet<Node>) -> Result<(), Unknown> {
        let mut all = Unknown::default();
        for unknown in nodes.iter().filter_map(|node| self.unknown.get(node)) {
            all.absorb::<()>(Err(unknown.clone()));
        }
        all.or(())
    }

    pub fn decide(&self, condition: &Parsed<Cel>) -> Result<bool, Unknown> {
        self.run(&condition.uses, &condition.path, || {
            condition.expression.decide(self.names.json())
        })
    }

    /// Gives nothing for an absent value. Within a map or list, that leaves its key or item out.
    pub fn value(&self, tree: &Tree) -> Result<Option<Value>, Unknown> {
        match tree {
            Tree::Constant(value) => Ok(Some(value.clone())),
            Tree::Template(parsed) => self.run(&parsed.uses, &parsed.path, || {
                parsed.expression.render(&self.names)
            }),
            Tree::Query(parsed) => self.run(&parsed.uses, &parsed.path, || {
                parsed.expression.select(&self.names.json().clone().into())
            }),
            Tree::List(items) => {
                let mut unknown = Unknown::default();
                let values = items
                    .iter()
                    .filter_map(|item| unknown.absorb(self.value(item))?);
                let values = values.collect();
                unknown.or(Some(values))
            }
            Tree::Map(fields) => Ok(Some(self.fields(fields)?.into())),
            Tree::Faulty => Ok(None),
        }
    }

    pub fn fields(&self, fields: &Fields) -> Result<JsonMap, Unknown> {
        let mut unknown = Unknown::default();
        let values = (fields.iter())
            .filter_map(|(key, tree)| Some((key.clone(), unknown.absorb(self.value(tree))??)))
            .collect();
        unknown.or(values)
    }

    fn run<T>(
        &self,
        uses: &Uses,
        path: &FieldPath,
        evaluate: impl FnOnce() -> Result<T, Problem>,
    ) -> Result<T, Unknown> {
        self.require(&uses.nodes)?;
        at(evaluate(), path)
    }
}
