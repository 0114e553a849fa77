//! Keeps secrets, free text and outputs out of the fields where they would do harm.

use super::data_flow::DataFlow;
use crate::base::fault::{Fault, Problem};
use crate::blueprint::model::{Dependencies, FieldDependencies, SettingsLayer, Stage, Tree};
use crate::blueprint::parse::ParsedComposition;

/// Something that a field may not depend on.
#[derive(Clone, Copy)]
enum Forbidden {
    /// Any secret. This applies to fields whose values other people can read.
    Secrets,
    /// A secret that the field names. This applies to the status, which is rendered with all
    /// secrets removed, and so may read a whole map that contains one.
    NamedSecrets,
    /// Text that a claim's author chooses freely. This applies to fields that select credentials
    /// or state.
    FreeText,
    /// A stage's outputs. This applies to fields that are needed before any stage has run, and
    /// after every stage has been deleted.
    Outputs,
    /// An optional read. This applies to fields that must not change if the object is deleted a
    /// moment before the claim.
    OptionalReads,
}

/// Returns a fault for each expression that depends on something that its field forbids.
pub fn restriction_faults(composition: &ParsedComposition, flow: &DataFlow) -> Vec<Fault> {
    use Forbidden::{FreeText, NamedSecrets, Outputs, Secrets};

    let mut faults = tree_faults(
        flow,
        &composition.runner_namespace,
        &[Outputs, FreeText, Secrets],
    );
    for read in composition.reads.values() {
        // A claim may choose any object in its own namespace, but not in another.
        let forbidden: &[_] = match read.namespace {
            Some(_) => &[Secrets, FreeText],
            None => &[Secrets],
        };
        faults.extend(tree_faults(flow, &read.object_name, forbidden));
    }
    for stage in &composition.stages {
        faults.extend(stage_faults(flow, stage));
    }
    faults.extend(expression_faults(
        flow,
        composition.gate.dependencies(),
        &[Secrets],
    ));
    faults.extend(tree_faults(flow, &composition.status, &[NamedSecrets]));
    if let Some(connection) = &composition.connection {
        faults.extend(tree_faults(flow, &connection.metadata, &[Secrets]));
    }
    faults
}

/// Returns a fault for each expression in `--terraform-defaults` that depends on free text.
pub fn defaults_faults(defaults: &SettingsLayer) -> Vec<Fault> {
    tree_faults(
        &DataFlow::default(),
        &defaults.fields,
        &[Forbidden::FreeText],
    )
}

fn stage_faults(flow: &DataFlow, stage: &Stage) -> Vec<Fault> {
    use Forbidden::{FreeText, OptionalReads, Outputs, Secrets};

    let mut faults = Vec::new();
    for tree in stage.settings_trees().chain(&stage.var_files) {
        faults.extend(tree_faults(flow, tree, &[Secrets, FreeText]));
    }
    for tree in stage.provider_trees() {
        faults.extend(tree_faults(flow, tree, &[FreeText]));
    }
    // A `forEach` key is shown in the claim's status and in its record.
    for tree in stage.for_each_trees() {
        faults.extend(tree_faults(flow, tree, &[Secrets]));
    }
    let policy = &stage.deletion_policy.template;
    faults.extend(tree_faults(
        flow,
        policy,
        &[Outputs, Secrets, OptionalReads],
    ));
    faults.extend(expression_faults(
        flow,
        stage.condition_dependencies(),
        &[Secrets],
    ));
    faults
}

fn tree_faults(flow: &DataFlow, tree: &Tree, forbidden: &[Forbidden]) -> Vec<Fault> {
    expression_faults(flow, tree.dependencies(), forbidden)
}

fn expression_faults<'t>(
    flow: &DataFlow,
    expressions: impl IntoIterator<Item = FieldDependencies<'t>>,
    forbidden: &[Forbidden],
) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (path, dependencies) in expressions {
        for kind in forbidden {
            if let Some(source) = kind.find_source(flow, dependencies) {
                faults.push(kind.problem(&source).at(path));
            }
        }
    }
    faults
}

impl Forbidden {
    /// Returns the name of one source of this kind that the expression depends on, if there is one.
    fn find_source(self, flow: &DataFlow, dependencies: &Dependencies) -> Option<String> {
        match self {
            Self::Secrets => flow.taint_of(dependencies).secret,
            Self::NamedSecrets => flow.named_secret(dependencies),
            Self::FreeText => flow.taint_of(dependencies).free_text,
            Self::Outputs => flow.taint_of(dependencies).output,
            Self::OptionalReads => flow.taint_of(dependencies).optional_read,
        }
    }

    /// Returns the problem to report for a field that depends on `source`.
    fn problem(self, source: &str) -> Problem {
        match self {
            Self::Secrets | Self::NamedSecrets => Problem::new(
                format!("it depends on `{source}`, which is sensitive"),
                "pass sensitive values only to `vars`, `files`, `providers` and \
                 `connectionSecret.data`",
            ),
            Self::FreeText => Problem::new(
                format!(
                    "it can reach credentials and state, and depends on `{source}`, where a \
                     claimant can write any text"
                ),
                "use the claim's name or namespace, `id`, `ns`, or an enum, boolean or \
                 integer field; text also passes through locals, and from any input of a stage to \
                 its outputs",
            ),
            Self::Outputs => Problem::new(
                format!("it must be known before any stage runs, and depends on `{source}`"),
                "derive it from `claim`, `ns` or `id`",
            ),
            Self::OptionalReads => Problem::new(
                format!(
                    "it depends on `{source}`, which is optional, so deleting that object \
                     could turn `Retain` into `Destroy`"
                ),
                "make the read required",
            ),
        }
    }
}
