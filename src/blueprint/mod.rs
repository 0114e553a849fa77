//! A Composition and its packages, parsed, checked and ordered once, to be rendered often.

mod compile;
mod flow;
mod names;
mod order;
mod parser;
mod published;
mod rollout;
mod stage;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod tree;

pub use published::Connection;
pub use rollout::{Limits, Rollout};
pub use stage::{Code, Packages, Policy, Stage, missing_package};
pub use tree::{Fields, Node, Parsed, Tree, Uses};

use std::collections::BTreeSet;

use crate::api::{CompositionSpec, JsonMap};
use crate::expr::Cel;
use crate::fault::{Fault, FieldPath, Problem};
use crate::schema::{ClaimSchema, is_dns_label};

/// The first segment of the path of a fault in [`Site::terraform_defaults`].
pub const DEFAULTS_ROOT: &str = "--terraform-defaults";

/// What is set once for all Compositions.
#[derive(Clone)]
pub struct Site {
    pub cluster_name: String,
    pub runner_namespace: String,
    pub terraform_defaults: JsonMap,
}

pub struct Blueprint {
    pub composition: String,
    pub schema: ClaimSchema,
    pub runner_namespace: Tree,
    /// Each follows all that it needs.
    pub steps: Vec<Step>,
    pub status: Tree,
    pub connection: Option<Connection>,
    pub rollout: Rollout,
}

pub enum Step {
    Local {
        name: String,
        value: Box<Tree>,
        sensitive: bool,
    },
    Stage(Box<(Stage, Code)>),
}

impl Blueprint {
    /// In the order in which they run.
    pub fn stages(&self) -> impl Iterator<Item = (&Stage, &Code)> {
        self.steps.iter().filter_map(|step| match step {
            Step::Stage(stage) => Some((&stage.0, &stage.1)),
            Step::Local { .. } => None,
        })
    }
}

/// Each stage whose `autoApprove` could hold a plan back, and where that is written or omitted.
pub fn gates(spec: &CompositionSpec) -> impl Iterator<Item = (&str, FieldPath)> {
    spec.stages.iter().enumerate().filter_map(|(index, stage)| {
        let (field, parent) = match &stage.auto_approve {
            Some(own) => (Some(own), stage_path(index)),
            None => (spec.auto_approve.as_ref(), FieldPath::dotted("spec")),
        };
        let gate = field.and_then(|field| Cel::from_field(field).ok());
        let is_open = gate.is_some_and(|gate| gate.is_always_true());
        (!is_open).then(|| (stage.name.as_str(), parent.key("autoApprove")))
    })
}

/// Why the controller cannot serve a Composition that may well render.
pub fn approval_faults(spec: &CompositionSpec) -> Vec<Fault> {
    let problem = Problem::new(
        "the controller cannot hold a plan for approval yet, so it serves only `autoApprove: true`",
        "set that to apply every plan unreviewed, destructive ones too",
    );
    let paths: BTreeSet<_> = gates(spec).map(|(_, path)| path).collect();
    paths.iter().map(|path| problem.clone().at(path)).collect()
}

fn stage_path(index: usize) -> FieldPath {
    FieldPath::dotted("spec.stages").index(index)
}

pub fn read_namespace(rendered: Option<&serde_json::Value>) -> Result<String, Problem> {
    match rendered.and_then(|value| value.as_str()).map(str::trim) {
        Some(name) if is_dns_label(name) => Ok(name.to_owned()),
        _ => Err(Problem::new(
            format!(
                "it gives {}, which is not a namespace's name",
                rendered.map_or("nothing".into(), ToString::to_string)
            ),
            "use up to 63 lower-case letters, digits and `-`",
        )),
    }
}
