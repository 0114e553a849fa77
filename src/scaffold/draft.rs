//! Describes the Composition that is being generated, and builds its YAML.

use heck::ToKebabCase;
use serde_json::{Value, json};

use super::names::path_expression;
use super::yaml::Map;
use crate::api::{self, Column, JsonMap};
use crate::base::fault::{Fault, FieldPath, Problem};
use crate::schema::ClaimSchema;

/// The name of the generated Composition's only stage.
pub const STAGE: &str = "main";
/// The generated Composition's `deletionPolicy`, which is the one that cannot lose data.
pub const DELETION_POLICY: &str = "Retain";
/// The fields of a claim's status that claimform writes, so that a Composition may not.
pub const RESERVED_STATUS: [&str; 3] = ["conditions", "observedGeneration", "claimform"];

/// The path to a field, as the key at each level.
pub type Keys = Vec<String>;

/// The names that the user chose for the claim API. One that is `None` is derived from the input.
pub struct Naming {
    pub kind: Option<String>,
    pub group: Option<String>,
}

/// The namespace of the Secrets of a cluster-scoped claim, until the user chooses one.
pub const SECRETS_NAMESPACE: &str = "default";

/// Everything that the generated Composition will say.
#[derive(Default)]
pub struct Draft {
    /// The claim's `apiVersion`.
    pub api_version: String,
    /// The claim's `kind`.
    pub kind: String,
    /// Whether the claims are in no namespace.
    pub is_cluster_scoped: bool,
    /// The other fields of the Composition's `claim`, such as its schema, apart from `columns`.
    pub api: Map,
    /// The columns that `kubectl get` shows for a claim.
    pub columns: Vec<Column>,
    /// Values for the sample claim's fields, which replace those derived from the schema.
    pub samples: JsonMap,
    /// The name of the `ModulePackage`.
    pub package: String,
    /// The module's directory in the package.
    pub module: String,
    /// The Composition's `providers`.
    pub providers: Map,
    /// The stage's variables.
    pub vars: Vec<Var>,
    /// The claim's field that names the Secret of sensitive variables. If it is `None`, that Secret
    /// is named after the claim.
    pub inputs_field: Option<String>,
    /// Each field of the claim's status, with the name of the output that it shows. Fields that
    /// share a parent must be next to each other.
    pub status: Vec<(Keys, String)>,
    /// The claim's field that names the connection Secret, if it has one.
    pub connection_field: Option<Keys>,
    /// Each key of the connection Secret, with the name of the output that it holds.
    pub connection: Vec<(String, String)>,
    /// What the user still has to do or to know.
    pub notes: Vec<String>,
}

/// One variable that the stage sets.
pub struct Var {
    pub name: String,
    /// Whether the module requires it.
    pub required: bool,
    pub source: Source,
}

/// Where a variable gets its value.
pub enum Source {
    /// From this field of the claim's `spec`.
    Field(Keys),
    /// From a key of the Secret of sensitive variables. A Secret holds only text, so a value of any
    /// other type is stored as JSON.
    Secret {
        key: String,
        /// An example value, which also shows the variable's type.
        sample: Value,
    },
    /// From this value, which the user must replace. The variable is required, and no field of the
    /// claim matches it.
    Placeholder(Value),
}

impl Draft {
    /// Returns the Composition's name: the kind in kebab case, or in lower case if that would be
    /// too long for a label.
    pub fn name(&self) -> String {
        let mut name = self.kind.to_kebab_case();
        if name.len() > 63 {
            name = self.kind.to_lowercase();
        }
        name
    }

    /// Compiles the claim's schema, or returns the faults that a Composition with it would have.
    pub fn compile_schema(&self) -> Result<ClaimSchema, Vec<Fault>> {
        let api = serde_json::from_value(self.claim_api().value()).map_err(conversion_fault)?;
        ClaimSchema::compile(&api)
    }

    /// Returns whether the connection Secret already has this key.
    pub fn has_connection_key(&self, key: &str) -> bool {
        self.connection.iter().any(|(existing, _)| existing == key)
    }

    /// Returns the Composition's `claim`.
    fn claim_api(&self) -> Map {
        let column = |column: &Column| {
            Map::default()
                .with("name", column.name.as_str())
                .with("type", column.type_.as_str())
                .with("jsonPath", column.json_path.as_str())
                .with_some("description", column.description.as_deref())
                .with_some("priority", column.priority.map(Value::from))
        };
        let columns: Vec<_> = self.columns.iter().map(column).collect();
        Map::default()
            .with("apiVersion", self.api_version.as_str())
            .with("kind", self.kind.as_str())
            .with_some("scope", self.is_cluster_scoped.then_some("Cluster"))
            .with_all(self.api.clone())
            .with_some("columns", (!columns.is_empty()).then_some(columns))
    }

    /// Returns the whole Composition.
    pub fn composition(&self) -> Map {
        let mut spec = Map::default()
            .with("claim", self.claim_api())
            .with("package", self.package.as_str())
            .with_comment(
                "Deleting a claim leaves its infrastructure. With Destroy, it destroys it.",
                "deletionPolicy",
                DELETION_POLICY,
            );
        if let Some(providers) = self.providers.clone().unless_empty() {
            spec = spec.with_comment(
                "The module has no `provider` block for these. Replace the example values, and add\n\
                 any argument or nested block of the provider. Credentials come from the runner's\n\
                 service account, or from `terraform.runnerPodTemplate.spec.env`.",
                "providers",
                providers,
            );
        }
        if let Some(read) = self.inputs_read() {
            spec = spec.with_comment(
                "Sensitive variables come from a Secret beside the claim, labelled\n\
                 claimform.dev/readable: \"true\".",
                "reads",
                Map::default().with("inputs", read),
            );
        }
        let stage = Map::default()
            .with("name", STAGE)
            .with_some("module", Some(&*self.module).filter(|path| *path != "."))
            .with_some("vars", self.vars().unless_empty());
        let spec = spec
            .with("stages", vec![stage])
            .with_some("status", status_map(&self.status, 0).unless_empty())
            .with_some("connectionSecret", self.connection_secret());
        header("Composition", &self.name()).with("spec", spec)
    }

    /// Returns each variable that comes from the Secret, with its key and its example value.
    pub fn secret_vars(&self) -> impl Iterator<Item = (&Var, &String, &Value)> {
        self.vars.iter().filter_map(|var| match &var.source {
            Source::Secret { key, sample } => Some((var, key, sample)),
            _ => None,
        })
    }

    /// Returns what follows the claim's name in the default name of the Secret of sensitive
    /// variables.
    pub fn inputs_suffix(&self) -> String {
        format!("-{}-inputs", self.kind.to_lowercase())
    }

    /// Returns the entry of `reads` for the Secret of sensitive variables, or `None` if there are
    /// none.
    fn inputs_read(&self) -> Option<Map> {
        self.secret_vars().next()?;
        // A Secret that the claim names is never optional. Otherwise a misspelt name would silently
        // drop its values.
        let is_optional =
            self.inputs_field.is_none() && !self.secret_vars().any(|(var, ..)| var.required);
        let name = match &self.inputs_field {
            Some(field) => as_template(&path_expression("claim.spec", &[field])),
            None => as_template("claim.metadata.name") + &self.inputs_suffix(),
        };
        let read = Map::default()
            .with("apiVersion", "v1")
            .with("kind", "Secret")
            .with("name", name)
            .with_some(
                "namespace",
                self.is_cluster_scoped.then_some(SECRETS_NAMESPACE),
            );
        Some(read.with_some("optional", is_optional.then_some(json!(true))))
    }

    /// Returns the stage's `vars`.
    fn vars(&self) -> Map {
        self.vars
            .iter()
            .fold(Map::default(), |vars, var| match &var.source {
                Source::Field(keys) => {
                    vars.with(&var.name, as_template(&path_expression("claim.spec", keys)))
                }
                Source::Secret { key, sample } => {
                    let text = path_expression("reads.inputs.data", &[key]);
                    let value = if sample.is_string() {
                        text
                    } else if var.required {
                        format!("{text} | fromjson")
                    } else {
                        format!("{text} | fromjson if {text} is defined")
                    };
                    vars.with(&var.name, as_template(&value))
                }
                Source::Placeholder(value) => vars.with_comment(
                    "Replace this: the module requires it, and no field of the claim gives it.",
                    &var.name,
                    value.clone(),
                ),
            })
    }

    /// Returns the Composition's `connectionSecret`, or `None` if it needs none.
    fn connection_secret(&self) -> Option<Map> {
        let name = self.connection_field.as_ref();
        let name = name.map(|keys| as_template(&path_expression("claim.spec", keys)));
        let data = self.connection.iter();
        let data = data.map(|(key, name)| (key, as_template(&output_expression(name))));
        if name.is_none() && self.connection.is_empty() {
            return None;
        }
        let namespace = match self.connection_field.as_deref() {
            Some([parent, _]) => {
                let field = path_expression("claim.spec", &[parent.as_str(), "namespace"]);
                as_template(&format!("{field} | default('{SECRETS_NAMESPACE}')"))
            }
            _ => SECRETS_NAMESPACE.to_owned(),
        };
        Some(
            Map::default()
                .with_some("name", name)
                .with_some("namespace", self.is_cluster_scoped.then_some(namespace))
                .with("data", data.collect::<Map>()),
        )
    }
}

/// Returns the `apiVersion`, `kind` and `metadata` of one of claimform's own objects.
pub fn header(kind: &str, name: &str) -> Map {
    Map::default()
        .with("apiVersion", format!("{}/v1alpha1", api::GROUP))
        .with("kind", kind)
        .with("metadata", Map::default().with("name", name))
}

/// Converts an error in serializing or deserializing the draft to a fault in the user's input.
pub fn conversion_fault(error: impl std::error::Error) -> Vec<Fault> {
    let problem = Problem::new(
        format!("this cannot be carried over ({error})"),
        "correct it",
    );
    vec![problem.at(&FieldPath::default())]
}

/// Wraps an expression in `{{ }}`.
fn as_template(expression: &str) -> String {
    format!("{{{{ {expression} }}}}")
}

/// Returns the expression that reads one of the stage's outputs.
fn output_expression(name: &str) -> String {
    path_expression("stages", &[STAGE, "outputs", name])
}

/// Returns the nested maps of the Composition's `status`, for fields whose first `depth` keys are
/// the same.
fn status_map(status: &[(Keys, String)], depth: usize) -> Map {
    let siblings = status.chunk_by(|one, other| one.0.get(depth) == other.0.get(depth));
    siblings.fold(Map::default(), |map, fields| match fields {
        [(keys, name)] if keys.len() == depth + 1 => {
            map.with(&keys[depth], format!("$.{}", output_expression(name)))
        }
        [(keys, _), ..] if keys.len() > depth => {
            map.with(&keys[depth], status_map(fields, depth + 1))
        }
        _ => map,
    })
}
