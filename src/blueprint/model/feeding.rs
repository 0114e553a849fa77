//! Finds what a stage and its variables get their values from.

use std::collections::BTreeSet;

use super::blueprint::{Blueprint, Step};
use super::stage::Stage;
use super::tree::{Dependencies, Node, Tree};
use crate::expr::{self, Read};

impl Blueprint {
    /// Returns the claim's fields, such as `spec.size`, that the stage's `vars` entry for this
    /// variable reads: directly, or through locals, the name of a read, or the items of a
    /// `forEach`. They are sorted, and hold only text from the Composition.
    pub fn fields_feeding(&self, stage: &Stage, variable: &str) -> Vec<String> {
        let Some(value) = stage.vars.get(variable) else {
            return Vec::new();
        };
        let mut trees = vec![value];
        let expressions = value.dependencies();
        if expressions.iter().any(|(_, it)| it.reads_item_or_key()) {
            trees.extend(stage.for_each_trees());
        }
        let trees = self.with_sources(trees, BTreeSet::new());
        let reads = trees.into_iter().flat_map(Tree::reads);
        let fields: BTreeSet<_> = reads.filter_map(claim_field).collect();
        fields.into_iter().collect()
    }

    /// Returns every value that the stage's inputs and settings are rendered from.
    pub fn trees_of<'b>(&'b self, stage: &'b Stage) -> Vec<&'b Tree> {
        let trees = stage
            .inputs()
            .chain(&stage.var_files)
            .chain(stage.settings_trees());
        self.with_sources(trees.collect(), BTreeSet::new())
    }

    /// Returns whether any stage, local or read may use this output of the named stage.
    pub fn passes_on(&self, stage: &str, output: &str) -> bool {
        let reads = self.steps.iter().flat_map(|step| match step {
            Step::Local { value, .. } => value.reads(),
            Step::Read(read) => read.object_name.reads(),
            Step::Stage(step) => {
                let stage = &step.stage;
                let trees = self.trees_of(stage).into_iter().flat_map(Tree::reads);
                let rules = stage.gate.deny.iter().map(|it| &it.when);
                let conditions = stage.when.iter().chain(stage.gate.rule()).chain(rules);
                trees
                    .chain(conditions.flat_map(|it| it.expression.reads()))
                    .collect()
            }
        });
        let may_be = |step: Option<&expr::Step>, name: &str| match step {
            Some(expr::Step::Key(key)) => key == name,
            Some(expr::Step::Any) | None => true,
        };
        reads.filter(|read| read.root == "stages").any(|read| {
            // A path is `stages.NAME.outputs.OUTPUT` or `stages.NAME.each.KEY.outputs.OUTPUT`.
            let has_keys = read.steps.get(1) == Some(&expr::Step::Key("each".to_owned()));
            let position = if has_keys { 4 } else { 2 };
            let is_vague = read.steps.get(1) == Some(&expr::Step::Any);
            may_be(read.steps.first(), stage)
                && (is_vague || may_be(read.steps.get(position), output))
        })
    }

    /// Returns `trees`, followed by the value of every local and the name of every read that they
    /// or `nodes` depend on, even indirectly.
    pub fn with_sources<'b>(
        &'b self,
        mut trees: Vec<&'b Tree>,
        mut nodes: BTreeSet<Node>,
    ) -> Vec<&'b Tree> {
        for tree in &trees {
            nodes.extend(Dependencies::of_tree(tree).nodes);
        }
        // Each step comes after its dependencies, so one pass in reverse finds them all.
        for step in self.steps.iter().rev() {
            let (node, tree) = match step {
                Step::Local { name, value, .. } => (Node::Local(name.clone()), &**value),
                Step::Read(read) => (Node::Read(read.name.clone()), &read.object_name),
                Step::Stage(_) => continue,
            };
            if nodes.contains(&node) {
                nodes.extend(Dependencies::of_tree(tree).nodes);
                trees.push(tree);
            }
        }
        trees
    }
}

/// Returns the path below `claim` that is read, as far as its keys are written out.
fn claim_field(read: &Read) -> Option<String> {
    let keys = read.steps.iter().map_while(|step| match step {
        expr::Step::Key(key) => Some(key.as_str()),
        expr::Step::Any => None,
    });
    let keys: Vec<_> = keys.collect();
    (read.root == "claim" && !keys.is_empty()).then(|| keys.join("."))
}
