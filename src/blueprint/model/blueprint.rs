//! A compiled Composition as a whole.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use kube::ResourceExt;
use serde_json::Value;

use super::code::StageCode;
use super::connection::Connection;
use super::gate::Gate;
use super::reads::ObjectRead;
use super::rollout::Rollout;
use super::stage::Stage;
use super::tree::Tree;
use crate::api::labels;
use crate::base::fault::Problem;
use crate::schema::{ClaimSchema, is_dns_label};

/// A Composition that has been parsed, checked against its packages and put in order. It is
/// compiled once, and then rendered for each claim.
pub struct Blueprint {
    /// The Composition's name.
    pub composition: String,
    /// The schema of its claims.
    pub schema: ClaimSchema,
    /// The namespace in which a claim's stages run.
    pub runner_namespace: Tree,
    /// The locals, reads and stages. Each comes after everything that it depends on.
    pub steps: Vec<Step>,
    /// The Composition's own `autoApprove`. Stages have their copy, so this one is for destroying
    /// a stage that the Composition no longer has.
    pub gate: Gate,
    /// How many different users must approve a plan that waits.
    pub required_approvals: usize,
    /// The fields that the Composition adds to a claim's status.
    pub status: Tree,
    /// The Composition's `connectionSecret`, if it has one.
    pub connection: Option<Connection>,
    /// How claims move to a new revision of the Composition.
    pub rollout: Rollout,
    /// Whether any of its expressions reads `ns`.
    pub reads_namespace: bool,
}

/// One thing to evaluate when a claim is rendered.
pub enum Step {
    /// An entry of `locals`.
    Local {
        name: String,
        value: Box<Tree>,
        /// Whether the value may hold a secret.
        sensitive: bool,
    },
    /// An entry of `reads`.
    Read(Box<ObjectRead>),
    /// An entry of `stages`.
    Stage(Box<StageStep>),
}

/// A stage together with the module that it runs.
pub struct StageStep {
    pub stage: Stage,
    pub code: StageCode,
}

impl Blueprint {
    /// Returns each stage and its module, in the order in which they run.
    pub fn stages(&self) -> impl Iterator<Item = (&Stage, &StageCode)> {
        self.steps.iter().filter_map(|step| match step {
            Step::Stage(step) => Some((&step.stage, &step.code)),
            Step::Local { .. } | Step::Read(_) => None,
        })
    }

    /// Returns the CRD for the claims of a Composition that has a schema, with the label that names
    /// the Composition. `existing` is the CRD that the cluster has now, if any.
    pub fn crd(&self, existing: Option<&Crd>) -> Crd {
        let mut crd = self.schema.crd(existing);
        crd.labels_mut()
            .insert(labels::COMPOSITION.to_owned(), self.composition.clone());
        crd
    }
}

/// Converts the rendered value of `runnerNamespace` to a namespace's name. `rendered` is `None` if
/// the template gave no value.
pub fn parse_namespace(rendered: Option<&Value>) -> Result<String, Problem> {
    match rendered.and_then(Value::as_str).map(str::trim) {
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
