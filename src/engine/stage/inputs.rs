//! A stage's variable files, and the Secret that carries its sensitive variables and its files.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use crate::engine::desired::{DesiredStage, File};
use crate::engine::owner::SecretRole;

/// The file to which a run writes a stage's plain variables. Files named `*.auto.tfvars` load in the
/// order of their names, and the last one wins.
pub const VARS_FILE: &str = "generated.auto.tfvars.json";
/// Auto-loaded files are read in name order, so this one wins over [`VARS_FILE`].
const INPUTS_PATH: &str = "zz_claimform.auto.tfvars.json";
const INPUTS_KEY: &str = "inputs.json";
const SENSITIVE_FILE_PREFIX: &str = "sensitive-file-";
const INPUTS_INFIX: &str = "-inputs-";

impl DesiredStage {
    /// Returns the stage's variable files, followed by ours. A `-var-file` overrides every
    /// auto-loaded file, so ours must be named last for `vars` to win.
    pub(in crate::engine) fn var_files_in_order(&self, has_inputs: bool) -> Vec<String> {
        if self.var_files.is_empty() {
            return Vec::new();
        }
        let ours = [VARS_FILE]
            .into_iter()
            .chain(has_inputs.then_some(INPUTS_PATH));
        let ours = ours.map(|file| match self.module.as_str() {
            "." => file.to_owned(),
            module => format!("{module}/{file}"),
        });
        self.var_files.iter().cloned().chain(ours).collect()
    }

    /// Returns the items of `fileMappings` that put the named input Secret's keys beside the module.
    pub(super) fn mappings(&self, inputs: &str) -> impl Iterator<Item = Value> {
        let files = self
            .keyed_files()
            .map(|(key, path, _)| (path.as_str(), key));
        let all = [(INPUTS_PATH, INPUTS_KEY.to_owned())]
            .into_iter()
            .chain(files);
        all.map(move |(path, key)| {
            json!({"location": "workspace", "path": path, "secretRef": {"name": inputs, "key": key}})
        })
    }

    /// Returns each file with its key in the input Secret and its path, which may not be a valid key.
    fn keyed_files(&self) -> impl Iterator<Item = (String, &String, &File)> {
        self.files.iter().enumerate().map(|(index, (path, file))| {
            let prefix = if file.sensitive {
                SENSITIVE_FILE_PREFIX
            } else {
                "file-"
            };
            (format!("{prefix}{index}"), path, file)
        })
    }

    /// Returns the data of its input Secret, if it needs one. Files are mapped only from Secrets.
    pub fn inputs(&self) -> Option<BTreeMap<String, ByteString>> {
        if self.sensitive_vars.is_empty() && self.files.is_empty() {
            return None;
        }
        let vars = (
            INPUTS_KEY.to_owned(),
            json!(self.sensitive_vars).to_string(),
        );
        let files = self
            .keyed_files()
            .map(|(key, _, file)| (key, file.text.clone()));
        let entries = [vars].into_iter().chain(files);
        Some(
            entries
                .map(|(key, text)| (key, ByteString(text.into_bytes())))
                .collect(),
        )
    }

    /// Returns its input Secret. That is immutable, since no engine notices an edit.
    pub fn inputs_secret(&self, name: &str) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": self.secret_meta(name, SecretRole::Inputs),
            "immutable": true,
            "type": "Opaque",
            "data": self.inputs(),
        })
    }

    /// Returns the metadata of one of its Secrets.
    pub(in crate::engine) fn secret_meta(
        &self,
        name: &str,
        role: SecretRole,
    ) -> kube::core::ObjectMeta {
        self.owner
            .meta(&self.namespace, name, Some(&self.stage), Some(role))
    }
}

/// Returns the name of the input Secret that a `Terraform.spec` maps, if it has one.
pub(in crate::engine) fn inputs_secret(spec: &Value) -> Option<&str> {
    let mut mappings = spec["fileMappings"].as_array()?.iter();
    mappings.find(|mapping| mapping["path"] == INPUTS_PATH)?["secretRef"]["name"].as_str()
}

/// Returns the name of the Secret that holds the outputs of the named object.
pub fn outputs_name(terraform: &str) -> String {
    format!("{terraform}-outputs")
}

/// Returns the name of one of an object's input Secrets. These are numbered, because a name made
/// from their content would be a hash of secrets.
pub fn inputs_name(terraform: &str, number: u64) -> String {
    format!("{terraform}{INPUTS_INFIX}{number}")
}

/// Returns the number of a Secret, if it is one of the named object's input Secrets.
pub fn inputs_number(terraform: &str, secret: &str) -> Option<u32> {
    let number = secret.strip_prefix(terraform)?.strip_prefix(INPUTS_INFIX)?;
    number.parse().ok()
}

/// Returns the sensitive values in an input Secret.
pub fn stored_secrets(secret: &Secret) -> impl Iterator<Item = Value> {
    let data = secret.data.iter().flatten();
    data.filter_map(|(key, ByteString(bytes))| match key.as_str() {
        INPUTS_KEY => serde_json::from_slice(bytes).ok(),
        _ if key.starts_with(SENSITIVE_FILE_PREFIX) => Some(String::from_utf8_lossy(bytes).into()),
        _ => None,
    })
}
