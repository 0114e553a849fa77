//! Follows secrets, free text and outputs through a Composition's locals, reads and stages.
//!
//! This is a taint analysis: a value is assumed to hold whatever any of its dependencies may hold.
//! Free text is a value in which a claim's author can write anything, unlike an enum or a number.

use std::collections::{BTreeMap, BTreeSet};

use super::exposure::{has_secret_files, unmarked_secret_warnings};
use crate::base::fault::Fault;
use crate::blueprint::model::{Dependencies, Node, ObjectRead, Readable, Stage, StageCode, Tree};
use crate::blueprint::parse::{CodeByStage, ParsedComposition};
use crate::expr::Step;

/// What a value may be derived from. Each name is one example of such a source, for messages.
#[derive(Clone, Default)]
pub struct Taint {
    /// A Secret or a sensitive output.
    pub secret: Option<String>,
    /// A value in which a claim's author can write any text.
    pub free_text: Option<String>,
    /// A stage, whose outputs exist only after it has run.
    pub output: Option<String>,
    /// A read that is `optional`.
    pub optional_read: Option<String>,
    /// Whether it comes from a stage that exposes secrets, and whose plain outputs may hold one.
    pub exposed: bool,
}

/// The taint of each local, read and stage.
#[derive(Default)]
pub struct DataFlow {
    taints: BTreeMap<Node, Taint>,
}

/// Works out the taint of each node, and records in each stage which of its inputs a secret can
/// reach. Adds a warning for each secret that goes to a variable that is not sensitive.
///
/// `order` must list each node after its dependencies.
pub fn trace_data_flow(
    composition: &mut ParsedComposition,
    order: &[Node],
    code_by_stage: &CodeByStage,
    warnings: &mut Vec<Fault>,
) -> DataFlow {
    let secret_locals = locals_used_as_sensitive_variables(composition);
    let mut flow = DataFlow::default();
    for node in order {
        match node {
            Node::Local(name) => {
                if let Some(value) = composition.locals.get(name) {
                    flow.add_local(name, value, secret_locals.contains(name));
                }
            }
            Node::Read(name) => {
                if let Some(read) = composition.reads.get(name) {
                    flow.add_read(read);
                }
            }
            Node::Stage(name) => {
                let code = code_by_stage.get(name.as_str());
                for stage in composition
                    .stages
                    .iter_mut()
                    .filter(|stage| stage.name == *name)
                {
                    let mut found = flow.mark_secrets(stage, code);
                    flow.add_stage(stage);
                    // Stages share layers of settings, so two can give the same warning.
                    found.retain(|warning| !warnings.contains(warning));
                    warnings.extend(found);
                }
            }
        }
    }
    flow
}

/// Returns the locals that supply the whole value of a sensitive variable, directly or through
/// other locals. They are as secret as the variable. A local that supplies only a part, such as the
/// host in a connection string, is not.
fn locals_used_as_sensitive_variables(composition: &ParsedComposition) -> BTreeSet<String> {
    let mut values: Vec<&Tree> = Vec::new();
    for stage in &composition.stages {
        values.extend(
            stage
                .sensitive_vars
                .iter()
                .filter_map(|name| stage.vars.get(name)),
        );
    }
    let mut locals = BTreeSet::new();
    while let Some(value) = values.pop() {
        if let Tree::Template(parsed) = value
            && let Some(read) = parsed.expression.sole_read()
            && read.root == "locals"
            && let Some(Step::Key(name)) = read.steps.first()
            && locals.insert(name.clone())
        {
            values.extend(composition.locals.get(name));
        }
    }
    locals
}

impl DataFlow {
    /// Returns whether the node's value may hold a secret.
    pub fn is_secret(&self, node: &Node) -> bool {
        self.taints
            .get(node)
            .is_some_and(|taint| taint.secret.is_some())
    }

    /// Returns the taint of an expression with these dependencies.
    pub fn taint_of(&self, dependencies: &Dependencies) -> Taint {
        let named = dependencies.named_secret.as_ref();
        let direct = Taint {
            secret: named.or(dependencies.enclosed_secret.as_ref()).cloned(),
            free_text: dependencies.free_text.clone(),
            ..Taint::default()
        };
        let inherited = dependencies
            .nodes
            .iter()
            .filter_map(|node| self.taints.get(node));
        inherited.fold(direct, Taint::union)
    }

    /// Returns a secret that the expression names, directly or by naming a local that holds one.
    /// Reading a whole map that contains a secret does not count.
    pub fn named_secret(&self, dependencies: &Dependencies) -> Option<String> {
        let named_only = Dependencies {
            nodes: dependencies.named_locals.clone(),
            named_secret: dependencies.named_secret.clone(),
            ..Dependencies::default()
        };
        self.taint_of(&named_only).secret
    }

    /// Returns the combined taint of every expression in the trees.
    fn taint_of_trees<'t>(&self, trees: impl IntoIterator<Item = &'t Tree>) -> Taint {
        let mut taint = Taint::default();
        for (_, dependencies) in trees.into_iter().flat_map(Tree::dependencies) {
            taint = taint.union(&self.taint_of(dependencies));
        }
        taint
    }

    fn add_local(&mut self, name: &str, value: &Tree, is_sensitive_variable: bool) {
        let node = Node::Local(name.to_owned());
        let mut taint = self.taint_of_trees([value]);
        if is_sensitive_variable {
            taint.secret.get_or_insert(node.to_string());
        }
        self.taints.insert(node, taint);
    }

    fn add_read(&mut self, read: &ObjectRead) {
        let node = Node::Read(read.name.clone());
        let mut taint = self.taint_of_trees([&read.object_name]);
        // A claim's author can write any text in their own namespace, and any claim has an author.
        if read.namespace.is_none() || matches!(read.readable, Readable::Claim { .. }) {
            taint.free_text = Some(node.to_string());
        }
        if read.optional {
            taint.optional_read = Some(node.to_string());
        }
        self.taints.insert(node, taint);
    }

    /// Records the taint of a stage's outputs. A module may copy any input to any output, so free
    /// text passes through. Secrets do not, because the module declares which outputs are
    /// sensitive.
    fn add_stage(&mut self, stage: &Stage) {
        let node = Node::Stage(stage.name.clone());
        let taint = Taint {
            free_text: self.taint_of_trees(stage.inputs()).free_text,
            output: Some(node.to_string()),
            exposed: stage.exposes_secrets,
            ..Taint::default()
        };
        self.taints.insert(node, taint);
    }

    /// Fills in the stage's fields that say where secrets go, and returns a warning for each secret
    /// that goes to a variable that is not sensitive.
    fn mark_secrets(&self, stage: &mut Stage, code: Option<&StageCode>) -> Vec<Fault> {
        let holds_secret = |value: &Tree| self.taint_of_trees([value]).secret.is_some();
        let names_secret = |value: &Tree| {
            let mut expressions = value.dependencies().into_iter();
            expressions.any(|(_, dependencies)| self.named_secret(dependencies).is_some())
        };
        for (name, value) in &stage.vars {
            if holds_secret(value) {
                stage.sensitive_vars.insert(name.clone());
            }
            if names_secret(value) {
                stage.vars_naming_secrets.insert(name.clone());
            }
        }
        for (path, contents) in &stage.files {
            if holds_secret(contents) {
                stage.sensitive_files.insert(path.clone());
            }
        }
        for argument in stage.providers.values_mut().flat_map(|it| it.values_mut()) {
            let sensitive = argument.trees().any(holds_secret);
            argument.sensitive = sensitive;
        }
        let warnings = match code {
            Some(code) => unmarked_secret_warnings(stage, &code.module),
            None => Vec::new(),
        };
        stage.has_exposed_keys = self.taint_of_trees(stage.for_each_trees()).exposed;
        stage.exposes_secrets = !warnings.is_empty()
            || has_secret_files(stage)
            || self.taint_of_trees(stage.inputs()).exposed;
        warnings
    }
}

impl Taint {
    /// Returns the taint of a value that is derived from both. It keeps the examples of `self`.
    fn union(self, other: &Self) -> Self {
        Self {
            secret: self.secret.or_else(|| other.secret.clone()),
            free_text: self.free_text.or_else(|| other.free_text.clone()),
            output: self.output.or_else(|| other.output.clone()),
            optional_read: self.optional_read.or_else(|| other.optional_read.clone()),
            exposed: self.exposed || other.exposed,
        }
    }
}
