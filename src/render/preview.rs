//! Renders a stage or a connection Secret one field at a time, for `claimform diff`.
//!
//! A normal rendering has no result for a stage until all its fields are known. In a preview, a
//! field that waits for an output does not hide the others.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::evaluate::Evaluator;
use super::provider_values::render_argument;
use super::rendering::{Outcome, RenderedStage, Rendering};
use super::stage::render_settings;
use super::unresolved::Unresolved;
use crate::blueprint::{Blueprint, Node, Parsed, Stage, StageCode, Tree};
use crate::expr::{self, Cel, ClaimBudget, Read};

/// What is known about one field.
#[derive(Clone, PartialEq)]
pub enum Known {
    /// Its value is known.
    Value(Value),
    /// Its value is not known yet.
    Awaited {
        /// The stages that it waits for, by name, and the reads, as `reads.NAME`.
        on: BTreeSet<String>,
        /// Its expressions and the known values that they read, which may be sensitive. If these
        /// and the awaited values are the same in two previews, so is the field's value.
        basis: Vec<Value>,
    },
}

/// The fields of a preview, by names such as `vars.size`. A field with no value is left out.
pub type Preview = BTreeMap<String, Known>;

impl Rendering<'_> {
    /// Returns the `vars`, `files`, `varFiles`, `providers` and `terraform` of a stage. It includes
    /// `when` and `forEach` only while they are not known.
    pub fn preview(&self, rendered: &RenderedStage) -> Preview {
        let _budget = ClaimBudget::open();
        let stage = rendered.stage;
        let mut builder = PreviewBuilder::new(self);
        builder.evaluator.set_stage(&stage.name, &rendered.object);
        builder
            .evaluator
            .set_item(rendered.key().into(), json!(rendered.item));
        if let Some(when) = &stage.when {
            builder.add_when(when);
        }
        if let Outcome::Waiting(awaited) = &rendered.outcome
            && rendered.is_unexpanded()
        {
            builder.add_unexpanded_stage(stage, awaited.clone());
            return builder.fields;
        }
        for (prefix, fields) in [("vars", &stage.vars), ("files", &stage.files)] {
            for (name, tree) in fields {
                builder.add_field(format!("{prefix}.{name}"), tree);
            }
        }
        for (index, tree) in stage.var_files.iter().enumerate() {
            builder.add_field(format!("varFiles[{index}]"), tree);
        }
        builder.add_providers(stage);
        builder.add_settings(stage, rendered.code);
        builder.fields
    }

    /// Returns each key of the connection Secret's `data`, and its name, type, labels and
    /// annotations.
    pub fn preview_connection(&self) -> Preview {
        let _budget = ClaimBudget::open();
        let mut builder = PreviewBuilder::new(self);
        if let Some(connection) = &self.blueprint.connection {
            for (key, tree) in &connection.data {
                builder.add_field(format!("connectionSecret.data.{key}"), tree);
            }
            if let Tree::Map(fields) = &connection.metadata {
                for (name, tree) in fields {
                    builder.add_field(format!("connectionSecret.{name}"), tree);
                }
            }
        }
        // In a Secret, null and an empty map mean the same as no value.
        let empty = [Value::Null, json!({})].map(Known::Value);
        builder.fields.retain(|_, known| !empty.contains(known));
        builder.fields
    }
}

/// Collects the fields of one preview.
struct PreviewBuilder<'b> {
    blueprint: &'b Blueprint,
    evaluator: Evaluator,
    fields: Preview,
}

impl<'b> PreviewBuilder<'b> {
    fn new(rendering: &Rendering<'b>) -> Self {
        Self {
            blueprint: rendering.blueprint,
            evaluator: rendering.evaluator.clone(),
            fields: Preview::new(),
        }
    }

    /// Evaluates the tree and adds it as the field `name`, unless its value is absent.
    fn add_field(&mut self, name: String, tree: &'b Tree) {
        match self.evaluator.value(tree) {
            Ok(None) => {}
            Ok(Some(value)) => {
                self.fields.insert(name, Known::Value(value));
            }
            Err(unresolved) => self.add_awaited(name, unresolved, vec![tree]),
        }
    }

    /// Adds each argument of each provider. A provider that has none is a field itself.
    fn add_providers(&mut self, stage: &'b Stage) {
        for (address, _) in stage.providers.iter().filter(|(_, it)| it.is_empty()) {
            let name = format!("providers.{address}");
            self.fields.insert(name, Known::Value(json!({})));
        }
        for (name, argument) in stage.provider_arguments() {
            let name = format!("providers.{name}");
            match render_argument(&self.evaluator, argument) {
                Ok(value) => self.fields.extend(value.map(|it| (name, Known::Value(it)))),
                Err(unresolved) => self.add_awaited(name, unresolved, argument.trees().collect()),
            }
        }
    }

    /// Adds each merged setting, or the single field `terraform` if any setting is not known.
    fn add_settings(&mut self, stage: &'b Stage, code: &StageCode) {
        match render_settings(&self.evaluator, stage, code) {
            Ok(settings) => {
                for (name, value) in settings {
                    self.fields
                        .insert(format!("terraform.{name}"), Known::Value(value));
                }
            }
            Err(unresolved) => {
                let layers = stage.settings_trees().collect();
                self.add_awaited("terraform".to_owned(), unresolved, layers);
            }
        }
    }

    /// Adds the field `when`, if the condition cannot be evaluated yet.
    fn add_when(&mut self, when: &Parsed<Cel>) {
        if let Err(unresolved) = self.evaluator.condition(when) {
            let mut basis = self.basis(Vec::new(), when.dependencies.nodes.clone());
            basis.push(self.describe_expression(when.expression.source(), when.expression.reads()));
            let on = unresolved.waits_for;
            self.fields
                .insert("when".to_owned(), Known::Awaited { on, basis });
        }
    }

    /// Adds the single field `forEach` for a whole stage whose keys are not known, since there is
    /// no key for which to render its other fields.
    fn add_unexpanded_stage(&mut self, stage: &'b Stage, on: BTreeSet<String>) {
        let trees = stage
            .inputs()
            .chain(&stage.var_files)
            .chain(stage.settings_trees());
        let mut basis = self.basis(trees.collect(), BTreeSet::new());
        let names = stage.vars.keys().chain(stage.files.keys());
        basis.extend(names.chain(stage.providers.keys()).map(|name| json!(name)));
        basis.extend(stage.provider_arguments().map(|(name, _)| json!(name)));
        self.fields
            .insert("forEach".to_owned(), Known::Awaited { on, basis });
    }

    /// Adds a field that is not known, and whose value would come from `trees`.
    fn add_awaited(&mut self, name: String, unresolved: Unresolved, trees: Vec<&'b Tree>) {
        let known = Known::Awaited {
            on: unresolved.waits_for,
            basis: self.basis(trees, BTreeSet::new()),
        };
        self.fields.insert(name, known);
    }

    /// Describes `trees`, and every local and read that they or `nodes` depend on, even indirectly.
    fn basis(&self, trees: Vec<&'b Tree>, nodes: BTreeSet<Node>) -> Vec<Value> {
        self.blueprint
            .with_sources(trees, nodes)
            .into_iter()
            .map(|tree| self.describe_tree(tree))
            .collect()
    }

    /// Returns the tree as JSON, with a description in place of each template.
    fn describe_tree(&self, tree: &Tree) -> Value {
        match tree {
            Tree::Constant(value) => json!([value]),
            Tree::Template(parsed) => {
                self.describe_expression(parsed.expression.source(), parsed.expression.reads())
            }
            Tree::List(items) => items.iter().map(|item| self.describe_tree(item)).collect(),
            Tree::Map(fields) => fields
                .iter()
                .map(|(key, field)| (key.clone(), self.describe_tree(field)))
                .collect(),
            Tree::Query(_) | Tree::Faulty => Value::Null,
        }
    }

    /// Returns an expression's source text with the current value of each path that it reads.
    fn describe_expression(&self, source: &str, reads: &[Read]) -> Value {
        let values: Vec<_> = reads.iter().map(|read| self.known_value(read)).collect();
        json!({"source": source, "reads": values})
    }

    /// Returns the value at a path, which is followed as far as its keys are written out.
    fn known_value(&self, read: &Read) -> Option<&Value> {
        let mut value = self.evaluator.get(&read.root)?;
        for step in &read.steps {
            match step {
                expr::Step::Key(key) => value = value.get(key)?,
                expr::Step::Any => break,
            }
        }
        Some(value)
    }
}
