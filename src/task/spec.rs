//! The settings in a job, and the backend and the flags that they stand for. Nothing here does I/O.

use std::collections::BTreeMap;

use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::wrapper::Error;

/// What a stage runs. No schema has checked this, unlike on tofu-controller, so unknown fields in its
/// lists are refused here.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    /// The module's path in the package.
    pub path: String,
    pub vars: Vec<Variable>,
    pub vars_from: Vec<Source>,
    pub file_mappings: Vec<FileMapping>,
    backend_config: Option<Backend>,
    pub backend_configs_from: Vec<Source>,
    pub cli_config_secret_ref: Option<SecretKey>,
    pub workspace: Option<Value>,
    pub upgrade_on_init: bool,
    pub write_outputs_to_secret: Option<ObjectMeta>,
    pub runner_pod_template: Value,
    /// It only reads its state, and takes no lock.
    pub plan_only: bool,
    /// Its plans are destroy plans, as in the preview of a removal.
    pub destroy: bool,
    targets: Vec<String>,
    parallelism: u32,
    tfstate: State,
}

/// An item of `vars`.
#[derive(Deserialize)]
pub struct Variable {
    pub name: String,
    #[serde(default)]
    pub value: Value,
}

/// A Secret or a ConfigMap whose entries are variables, or arguments of the backend.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    pub kind: SourceKind,
    pub name: String,
    /// Each is `KEY`, or `KEY:NAME` if the two differ. Without them, every entry is used.
    #[serde(alias = "varsKeys")]
    pub keys: Option<Vec<String>>,
    #[serde(default)]
    pub optional: bool,
}

/// The kind of a [`Source`].
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum SourceKind {
    Secret,
    ConfigMap,
}

/// A file that holds one entry of a Secret.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FileMapping {
    pub location: Location,
    pub path: String,
    pub secret_ref: SecretKey,
}

/// The directory from which the path of a [`FileMapping`] starts.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Location {
    Home,
    Workspace,
}

/// One entry of a Secret.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretKey {
    pub name: String,
    #[serde(default)]
    pub key: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Backend {
    custom_configuration: String,
    secret_suffix: String,
    in_cluster_config: bool,
    config_path: String,
    labels: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct State {
    lock_timeout: Option<String>,
}

impl Spec {
    /// Parses the spec in a job.
    pub fn parse(spec: &Value) -> Result<Self, Error> {
        serde_path_to_error::deserialize(spec)
            .map_err(|error| Error::new("The stage's `terraform` fields are not valid", error))
    }

    /// Returns the file that sets the backend. By default that is the very Secret which tofu-controller
    /// uses for an object of this namespace and name.
    pub fn backend(&self, namespace: &str, object: &str) -> String {
        let default = Backend {
            secret_suffix: object.to_owned(),
            in_cluster_config: true,
            ..Backend::default()
        };
        let backend = self.backend_config.as_ref().unwrap_or(&default);
        if !backend.custom_configuration.is_empty() {
            return format!("terraform {{\n{}\n}}\n", backend.custom_configuration);
        }
        let arguments = [
            ("namespace", json!(namespace)),
            ("secret_suffix", json!(backend.secret_suffix)),
            ("in_cluster_config", json!(backend.in_cluster_config)),
            ("config_path", json!(backend.config_path)),
            ("labels", json!(backend.labels)),
        ];
        // JSON is HCL, once nothing in it starts a template.
        let lines = arguments.map(|(name, value)| {
            format!("{name} = {value}\n")
                .replace("${", "$${")
                .replace("%{", "%%{")
        });
        format!(
            "terraform {{\nbackend \"kubernetes\" {{\n{}}}\n}}\n",
            lines.concat()
        )
    }

    /// Returns the flags of a plan. A destroy has no targets, as the rest would be left behind.
    pub fn plan_flags(&self, destroys: bool) -> Vec<String> {
        let mut flags = self.apply_flags();
        flags.extend(self.plan_only.then(|| "-lock=false".to_owned()));
        if destroys {
            flags.push("-destroy".to_owned());
        } else {
            flags.extend(self.targets.iter().map(|it| format!("-target={it}")));
        }
        flags
    }

    /// Returns the flags of an apply.
    pub fn apply_flags(&self) -> Vec<String> {
        let timeout = self
            .tfstate
            .lock_timeout
            .as_ref()
            .map(|it| format!("-lock-timeout={it}"));
        let parallelism =
            (self.parallelism > 0).then(|| format!("-parallelism={}", self.parallelism));
        timeout.into_iter().chain(parallelism).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_state_is_named_after_the_object_and_text_stays_text() {
        let backend = |spec| Spec::parse(&spec).unwrap().backend("runners", "db");
        let default = backend(json!({}));
        assert!(
            default.contains("secret_suffix = \"db\"\nin_cluster_config = true\n"),
            "{default}"
        );
        let odd = backend(json!({"backendConfig": {"secretSuffix": "a\"\n${b}"}}));
        assert!(odd.contains(r#"secret_suffix = "a\"\n$${b}""#), "{odd}");
    }

    #[test]
    fn a_destroy_has_no_targets_and_an_observer_no_lock() {
        let spec = Spec::parse(&json!({"targets": ["a.b"], "planOnly": true})).unwrap();
        assert_eq!(spec.plan_flags(false), ["-lock=false", "-target=a.b"]);
        assert_eq!(spec.plan_flags(true), ["-lock=false", "-destroy"]);
    }

    #[test]
    fn a_misspelt_field_is_named() {
        let spec = json!({"varsFrom": [{"kind": "Secret", "name": "a", "varKeys": []}]});
        let error = Spec::parse(&spec).err().unwrap().to_string();
        assert!(error.contains("varsFrom[0].varKeys"), "{error}");
    }
}
