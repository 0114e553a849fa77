//! The `Composition` kind, which defines a claim kind and the modules that run for each claim.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::{CustomResource, KubeSchema};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::engine::Engine;
use super::json::{JsonMap, any_object, is_false};

/// Defines a kind of claim, and says which Terraform modules run for each claim of that kind.
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "claimform.dev",
    version = "v1alpha1",
    kind = "Composition",
    category = "claimform",
    status = "CompositionStatus",
    doc = "A claim API, and how each claim maps to Terraform modules.",
    validation = Rule::new("size(self.metadata.name) <= 63").message("a Composition's name has at most 63 characters"),
    printcolumn(name = "Kind", type_ = "string", json_path = ".spec.claim.kind"),
    printcolumn(name = "API", type_ = "string", json_path = ".spec.claim.apiVersion", priority = 1),
    printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Claims", type_ = "integer", json_path = ".status.claims.total"),
    printcolumn(name = "Updated", type_ = "integer", json_path = ".status.claims.updated"),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.claims.ready"),
    printcolumn(name = "Failed", type_ = "integer", json_path = ".status.claims.failed"),
    printcolumn(name = "Waiting", type_ = "integer", json_path = ".status.claims.waiting"),
    printcolumn(name = "Rollout", type_ = "string", json_path = r#".status.conditions[?(@.type=="RolledOut")].reason"#),
    printcolumn(name = "Revision", type_ = "string", json_path = ".status.revision"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct CompositionSpec {
    /// The API version, kind and schema of the claims, which are the objects that application teams
    /// create.
    pub claim: ClaimApi,
    /// A CEL condition over `claim` and its namespace `ns` that selects the claims that this
    /// Composition handles. By default it handles those that no other Composition of the kind
    /// matches. A claim never changes its Composition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "cel_or_boolean")]
    pub r#match: Option<Value>,
    /// The name of the ModulePackage for stages that do not name their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    /// The engine that runs the stages. It defaults to the first of the controller's `--engines`.
    /// Changing it stalls each claim until the platform team accepts the move.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine: Option<Engine>,
    /// A template for the namespace that holds the Terraform objects, their inputs and their
    /// credentials. It defaults to the controller's `--runner-namespace`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runner_namespace: Option<String>,
    /// Fields to set in the `spec` of every stage's Terraform object. Values may contain templates
    /// at any depth.
    #[serde(default, skip_serializing_if = "JsonMap::is_empty")]
    #[schemars(schema_with = "any_object")]
    pub terraform: JsonMap,
    /// Provider configurations for modules that have no `provider` block. Each key is `NAME` or
    /// `NAME.ALIAS`, and each value has that block's arguments and nested blocks, which may contain
    /// templates. A stage gets the providers that its module uses.
    #[serde(default, skip_serializing_if = "JsonMap::is_empty")]
    #[schemars(schema_with = "any_object")]
    pub providers: JsonMap,
    /// Other Kubernetes objects that templates may read, as `reads.NAME`. A claim is rendered again
    /// whenever one of them changes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub reads: BTreeMap<String, Read>,
    /// Values that several templates share, and read as `locals.NAME`. They may contain templates
    /// at any depth.
    #[serde(default, skip_serializing_if = "JsonMap::is_empty")]
    #[schemars(schema_with = "any_object")]
    pub locals: JsonMap,
    /// The modules to run. For each claim, a stage becomes one Terraform object with its own state.
    /// A stage waits for the stages whose outputs it reads.
    pub stages: Vec<Stage>,
    /// A CEL condition that decides which plans apply without approval. The default is
    /// `plan.destroy == 0 && plan.forget == 0`, under which a plan that imports also waits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "cel_or_boolean")]
    pub auto_approve: Option<Value>,
    /// Rules that refuse a plan outright, so that nobody can approve it. They hold for every stage.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deny: Vec<DenyRule>,
    /// How many different users must approve a plan that waits. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 5))]
    pub required_approvals: Option<i32>,
    /// Says what happens to the infrastructure when a claim is deleted or a stage is removed. It is
    /// `Destroy`, `Approve`, `Retain`, or a template that returns one of them. Under `Approve`, a
    /// person must approve the plan of the destroy.
    pub deletion_policy: String,
    /// The fields to publish in the claim's status, which may be nested. A string that starts with
    /// `$` is a JSONPath, and any other string is a template.
    #[serde(default, skip_serializing_if = "JsonMap::is_empty")]
    #[schemars(schema_with = "any_object")]
    pub status: JsonMap,
    /// A Secret to write in the claim's namespace when every stage is Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection_secret: Option<ConnectionSecret>,
    /// Controls how existing claims move to a new revision. A change to any field other than
    /// `claim`, `match` and `rollout` creates a revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
}

impl CompositionSpec {
    /// Returns the rollout's pins, or an empty list if there is no `rollout`.
    pub fn pins(&self) -> &[Pin] {
        self.rollout.as_ref().map_or(&[], |rollout| &rollout.pins)
    }
}

/// A rule that refuses the plans that it matches.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DenyRule {
    /// A CEL condition over the same names as `autoApprove`. The plan is refused if it is true, or
    /// cannot be evaluated.
    #[schemars(schema_with = "cel_or_boolean")]
    pub when: Value,
    /// What the claim's author is told.
    #[schemars(length(min = 1, max = 250))]
    pub message: String,
}

/// Controls how existing claims move to a new revision.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// Rules that keep some claims on a chosen revision. The first pin that matches a claim
    /// applies. A claim that matches none moves to the newest revision.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pins: Vec<Pin>,
    /// How many claims move to a new revision at the same time. It is a number, or a percentage
    /// such as `25%`, and defaults to 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_in_flight: Option<IntOrString>,
    /// When this many claims have failed on a revision, no more claims move to it. The default is
    /// 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_failures: Option<i32>,
}

/// A rule that keeps the claims that it matches on one revision.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    /// A CEL condition over `claim` and its namespace `ns` that selects the claims to pin.
    #[schemars(schema_with = "cel_or_boolean")]
    pub when: Value,
    /// The name of the CompositionRevision that those claims use. It must belong to this
    /// Composition.
    pub revision: String,
}

/// The Kubernetes API of a Composition's claims.
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("(has(self.scope) && self.scope == 'Cluster') == (has(oldSelf.scope) && oldSelf.scope == 'Cluster')").message("the scope is immutable; make another Composition, with another kind"))]
pub struct ClaimApi {
    /// The claims' `GROUP/VERSION`. The group is immutable.
    #[schemars(length(max = 317))]
    #[x_kube(validation = Rule::new("self.split('/')[0] == oldSelf.split('/')[0]").message("the group is immutable; make another Composition"))]
    pub api_version: String,
    /// The claims' kind. It is immutable.
    #[x_kube(validation = Rule::new("self == oldSelf").message("the kind is immutable; make another Composition"))]
    pub kind: String,
    /// `Namespaced`, which is the default, or `Cluster`. It is immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<ClaimScope>,
    /// The plural name of the resource. It defaults to the plural of the kind, in lower case.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plural: Option<String>,
    /// Short names that kubectl accepts for the kind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub short_names: Vec<String>,
    /// The schema of the claim's `spec` in SimpleSchema shorthand, where each field is
    /// `TYPE | marker=value …`. Without this or `openAPIV3Schema`, the Composition refers to a kind
    /// that already exists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub schema: Option<JsonMap>,
    /// Named types that `schema` can refer to.
    #[serde(default, skip_serializing_if = "JsonMap::is_empty")]
    #[schemars(schema_with = "any_object")]
    pub types: JsonMap,
    /// The schema of the claim's `spec` in OpenAPI v3. Use it instead of `schema`.
    #[serde(
        default,
        rename = "openAPIV3Schema",
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(schema_with = "any_object")]
    pub open_api_v3_schema: Option<JsonMap>,
    /// CEL validation rules for the claim's `spec`. The API server enforces them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<ClaimRule>,
    /// Additional columns that `kubectl get` shows for the claims.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column>,
    /// The description of the kind that `kubectl explain` shows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Marks the kind as deprecated. The API server sends this warning to everyone who uses it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deprecated: Option<String>,
    /// For a kind that already exists, this names the one condition that claimform writes in each
    /// object's status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub condition_type: Option<String>,
}

/// Says whether the claims of a kind are in namespaces.
#[derive(
    JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display,
)]
pub enum ClaimScope {
    #[default]
    Namespaced,
    Cluster,
}

/// A Kubernetes object that templates may read.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Read {
    /// The object's API version, which is `v1` for a ConfigMap or Secret.
    pub api_version: String,
    /// The object's kind: `ConfigMap`, `Secret` or a claim kind. A ConfigMap or Secret must have
    /// the label `claimform.dev/readable: "true"`. A claim can be read once it is Ready.
    pub kind: String,
    /// A template for the object's name.
    pub name: String,
    /// The object's namespace. It cannot be a template, and defaults to the claim's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Set this to `Cluster` to read a cluster-scoped claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<ClaimScope>,
    /// If this is true and the object does not exist, its value is absent and no stage waits for
    /// it.
    #[serde(default, skip_serializing_if = "is_false")]
    pub optional: bool,
}

/// The items for which a stage runs its module.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ForEach {
    /// A list, a map, or a template that returns one of them.
    #[schemars(schema_with = "any_value")]
    pub items: Value,
    /// A template over `item` that returns a unique key, which is part of the state's name. It
    /// defaults to the item itself in a list, and to the item's key in a map.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

impl ClaimApi {
    /// Returns whether a schema is given. Without one, the Composition uses an existing CRD.
    pub fn has_schema(&self) -> bool {
        self.schema.is_some() || self.open_api_v3_schema.is_some()
    }

    /// Returns whether the claims are in no namespace.
    pub fn is_cluster_scoped(&self) -> bool {
        self.scope == Some(ClaimScope::Cluster)
    }

    /// Returns the group of `api_version`, or an empty string if it has none.
    pub fn group(&self) -> &str {
        self.api_version
            .split_once('/')
            .map_or("", |(group, _)| group)
    }
}

/// A CEL validation rule for a claim's `spec`.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimRule {
    /// A CEL condition that must be true. `self` is the claim's `spec`, and on an update `oldSelf`
    /// is its previous value.
    #[schemars(schema_with = "cel_or_boolean")]
    pub rule: Value,
    /// The message that the claim's author sees when the rule is false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// A CEL expression that returns the message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_expression: Option<String>,
    /// The field that the error is reported for, as a path from `spec` such as `.sizeGB`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field_path: Option<String>,
}

/// A column that `kubectl get` shows for the claims.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Column {
    /// The column's heading.
    pub name: String,
    /// The type of the value: `string`, `integer`, `number`, `boolean` or `date`.
    #[serde(rename = "type")]
    pub type_: String,
    /// The JSONPath of the field to show, as kubectl writes it, such as `.status.host`.
    pub json_path: String,
    /// A description of the column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// If this is above 0, kubectl shows the column only with `-o wide`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
}

/// A stage runs one module. For each claim, it becomes one Terraform object with its own state.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stage {
    /// The stage's name, which is part of the state's name. It has up to 63 letters and digits, and
    /// starts with a lower-case letter.
    pub name: String,
    /// The original name of a renamed stage. Set it so that the stage keeps its state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<String>,
    /// If this is true, the stage plans and reads the outputs of a state that someone else manages.
    /// It never applies or destroys.
    #[serde(default, skip_serializing_if = "is_false")]
    pub observe_only: bool,
    /// The name of the ModulePackage that has the module. It defaults to the Composition's
    /// `package`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    /// The module's directory in the package. It defaults to `.`, the package's root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    /// Values for the module's variables. They may contain templates at any depth.
    #[serde(default, skip_serializing_if = "JsonMap::is_empty")]
    #[schemars(schema_with = "any_object")]
    pub vars: JsonMap,
    /// The `.tfvars` files to load, as templates for paths from the package's root. A later file
    /// overrides an earlier one, and `vars` overrides them all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub var_files: Vec<String>,
    /// Text files to write into the module's directory. Each key is a path, and each value is a
    /// template for the file's content.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
    /// Runs the module once for each item of a list or map. Each item gets its own Terraform object
    /// and state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub for_each: Option<ForEach>,
    /// A CEL condition. If it is false, the stage is skipped. A skipped stage that has run before
    /// is removed according to its deletion policy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "cel_or_boolean")]
    pub when: Option<Value>,
    /// The names of more stages to wait for, besides those whose outputs this stage reads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
    /// Fields to set in the `spec` of this stage's Terraform object. They are merged over the
    /// Composition's `terraform`.
    #[serde(default, skip_serializing_if = "JsonMap::is_empty")]
    #[schemars(schema_with = "any_object")]
    pub terraform: JsonMap,
    /// Provider configurations for this stage's module. They are merged over the Composition's
    /// `providers`.
    #[serde(default, skip_serializing_if = "JsonMap::is_empty")]
    #[schemars(schema_with = "any_object")]
    pub providers: JsonMap,
    /// Replaces the Composition's `autoApprove` for this stage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "cel_or_boolean")]
    pub auto_approve: Option<Value>,
    /// Replaces the Composition's `deletionPolicy` for this stage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<String>,
}

impl Stage {
    /// Returns the stage's original name, which identifies it even after a rename.
    pub fn first_name(&self) -> &str {
        self.renamed_from.as_ref().unwrap_or(&self.name)
    }
}

/// The Secret that is written in the claim's namespace when every stage is Ready.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ConnectionSecret {
    /// A template for the Secret's name. It defaults to `<claim>-<kind in lower case>`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A template for the Secret's namespace. A cluster-scoped kind needs it, and no other has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// A template for the Secret's type. It defaults to `Opaque`.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub type_: Option<String>,
    /// The Secret's labels. Each value is a template.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The Secret's annotations. Each value is a template.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// The Secret's data. Each value is a template that may read sensitive values, and its result
    /// is stored as text. An absent or null value is omitted.
    #[schemars(schema_with = "any_object")]
    pub data: JsonMap,
}

/// Says whether the controller handles the Composition's claims, and how far the rollout has come.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": -1}))]
pub struct CompositionStatus {
    /// The generation of the Composition that this status describes.
    #[serde(default)]
    pub observed_generation: i64,
    /// `Ready` is true while the controller handles the claims. `Stalled` is true when a person
    /// must act. `RolledOut` is true once every claim has finished moving to its revision.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The errors that stop the controller from acting on the Composition.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<ReportedFault>,
    /// The name of the newest CompositionRevision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// The counts of the Composition's claims. Only claims that have a ClaimRecord are counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claims: Option<ClaimCounts>,
}

/// The counts of a Composition's claims.
#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClaimCounts {
    /// The number of claims.
    pub total: i32,
    /// The number of claims that are on their pinned revision, or on the newest if they have no
    /// pin.
    pub updated: i32,
    /// The number of claims that are Ready, on any revision.
    pub ready: i32,
    /// The number of claims that are failing or stalled, on any revision.
    pub failed: i32,
    /// The number of claims that have a plan waiting for approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<i32>,
}

/// One error in a Composition.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReportedFault {
    /// The path of the field that has the error.
    pub field: String,
    /// What is wrong, and how to fix it.
    pub message: String,
}

/// Returns the schema of a field that may have any JSON value.
fn any_value(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true})
}

/// Returns the schema of a field that is a CEL expression or a boolean. A structural schema cannot
/// say "boolean or string", so the field has no type.
fn cel_or_boolean(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-preserve-unknown-fields": true, "minLength": 1})
}
