//! The `ModulePackage` kind, which pins an OCI artifact of modules and lists their interfaces.

use std::collections::BTreeMap;

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::json::{JsonMap, any_object, is_false};

/// The name of the OpenTofu CLI configuration file that each module's directory has, if the package
/// bundles providers.
pub const BUNDLED_CLI_CONFIG: &str = ".claimform.tfrc";

/// The file in a module's directory to which a stage's `providers` are written.
pub const PROVIDERS_FILE: &str = "claimform_providers.tf.json";
/// The file that fills the module's empty `provider` blocks, and gives the source of each provider
/// that only a called module declares.
pub const PROVIDER_OVERRIDES_FILE: &str = "claimform_providers_override.tf.json";

/// Pins an OCI artifact of Terraform modules by digest, and records each module's variables and
/// outputs. `claimform package push` prints this object.
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "claimform.dev",
    version = "v1alpha1",
    kind = "ModulePackage",
    category = "claimform",
    doc = "Vetted Terraform modules in one OCI artifact, pinned by digest.",
    printcolumn(name = "URL", type_ = "string", json_path = ".spec.url"),
    printcolumn(
        name = "Digest",
        type_ = "string",
        json_path = ".spec.digest",
        priority = 1
    ),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
#[x_kube(
    validation = Rule::new("has(self.varFiles) == has(oldSelf.varFiles)").message("varFiles is immutable; make another ModulePackage"),
    validation = Rule::new("has(self.providers) == has(oldSelf.providers)").message("the providers are immutable; make another ModulePackage")
)]
pub struct ModulePackageSpec {
    /// The repository, as `oci://HOST/PATH` without a tag or digest. You can change it to point to
    /// a mirror.
    #[schemars(regex(pattern = r"^oci://[^/@\s]+/[^:@\s]+$"))]
    pub url: String,
    /// The digest of the artifact's manifest. It is immutable.
    #[schemars(regex(pattern = "^sha256:[0-9a-f]{64}$"))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("the digest is immutable; make another ModulePackage"))]
    pub digest: String,
    /// The modules that a Composition may run, by directory, where `.` is the root. This field is
    /// immutable.
    #[x_kube(validation = Rule::new("self == oldSelf").message("the modules are immutable; make another ModulePackage"))]
    pub modules: BTreeMap<String, Module>,
    /// The provider configurations that each module uses, by the module's directory. A
    /// Composition's `providers` are checked against them, unless the module is not listed here.
    // This is not part of `modules`, which is immutable, so that a package that lacks it can be
    // pushed and applied again.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub module_providers: BTreeMap<String, UsedProviders>,
    /// The `.tfvars` files in the artifact, by path from its root, each with the variables that it
    /// sets. A stage's `varFiles` must be in this list, but are not checked if the list is empty.
    /// This field is immutable.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[x_kube(validation = Rule::new("self == oldSelf").message("varFiles is immutable; make another ModulePackage"))]
    pub var_files: BTreeMap<String, Vec<String>>,
    /// The providers that are bundled in the artifact, by address, each with its versions. If there
    /// are any, stages install providers only from the artifact. This field is immutable.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[x_kube(validation = Rule::new("self == oldSelf").message("the providers are immutable; make another ModulePackage"))]
    pub providers: BTreeMap<String, Vec<String>>,
    /// Tells Flux how to verify the artifact's signature, as in `OCIRepository.spec.verify`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub verify: Option<JsonMap>,
    /// Names a Secret in the runner namespace that has a Docker config for the registry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
    /// Names a Secret in the runner namespace that has the registry's CA or a client certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cert_secret_ref: Option<SecretRef>,
    /// Names a Secret in the runner namespace that has the proxy settings for the registry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy_secret_ref: Option<SecretRef>,
    /// Names a service account in the runner namespace, whose image pull Secrets Flux uses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
    /// Selects the cloud identity that Flux logs in to the registry with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<RegistryProvider>,
    /// Lets Flux reach the registry over plain HTTP.
    #[serde(default, skip_serializing_if = "is_false")]
    pub insecure: bool,
    /// Marks the package as deprecated. Compositions and claims that use it show the message in the
    /// condition `PackageDeprecated`, and keep working.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deprecated: Option<Notice>,
    /// Marks the package as revoked. Stages that use it are suspended, and their claims stall until
    /// the Composition names another package. Nothing is destroyed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revoked: Option<Notice>,
}

/// The explanation for a deprecated or revoked package.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// Says why the package should not be used, and what to use instead.
    pub message: String,
}

/// The variables and outputs of one module.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Module {
    /// The module's variables, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, Variable>,
    /// The module's outputs, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub outputs: BTreeMap<String, Output>,
}

/// The provider configurations that one module uses, by `NAME` or `NAME.ALIAS`.
pub type UsedProviders = BTreeMap<String, UsedProvider>;

/// One provider configuration that a module uses.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UsedProvider {
    /// The provider's source address, such as `hashicorp/aws`.
    pub source: String,
    /// True if the module, or one that it calls, sets its arguments in a `provider` block.
    #[serde(default, skip_serializing_if = "is_false")]
    pub configured: bool,
    /// True if the module has a `provider` block for it that sets nothing.
    #[serde(default, skip_serializing_if = "is_false")]
    pub empty_block: bool,
    /// True if the module uses the provider only through the modules that it calls.
    #[serde(default, skip_serializing_if = "is_false")]
    pub indirect: bool,
}

/// Splits the address of a provider configuration, such as `aws.replica`, into its name and alias.
pub fn split_provider_address(address: &str) -> (&str, Option<&str>) {
    match address.split_once('.') {
        Some((name, alias)) => (name, Some(alias)),
        None => (address, None),
    }
}

/// One input variable of a module.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    /// The variable's type in HCL syntax. It defaults to `any`.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub type_: Option<String>,
    /// True if the variable has no default, so that a stage must set it.
    #[serde(default, skip_serializing_if = "is_false")]
    pub required: bool,
    /// The variable's default, as JSON text. It is omitted if it is null, sensitive or not a
    /// literal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<String>,
    /// True if the variable is sensitive or ephemeral. Its value is then passed only in Secrets.
    #[serde(default, skip_serializing_if = "is_false")]
    pub sensitive: bool,
    /// The variable's description, from the module.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

/// One output of a module.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// True if the output is sensitive. Its value is then passed only in Secrets.
    #[serde(default, skip_serializing_if = "is_false")]
    pub sensitive: bool,
    /// The output's description, from the module.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

/// A reference to a Secret in the runner namespace.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SecretRef {
    /// The Secret's name.
    pub name: String,
}

/// The cloud identity that Flux logs in to a registry with.
#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RegistryProvider {
    Generic,
    Aws,
    Azure,
    Gcp,
}
