//! Finds the fields of a claim from which a module's variable gets its value.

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
