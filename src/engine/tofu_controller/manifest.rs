//! The `Terraform` object and input Secret that one stage needs.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::SignedDuration;
use serde_json::{Value, json};

use super::interval::parse_interval;
use super::kinds::{FINALIZER, source_resource, terraform_resource};
use super::runner::VARS_FILE;
use super::state::{StateLocation, shared_state_key};
use crate::api::{JsonMap, json_object};
use crate::base::identity::hash;
use crate::engine::desired::{DesiredStage, File};
use crate::engine::mode::Mode;
use crate::engine::owner::SecretRole;

/// Auto-loaded files are read in name order, so this one wins over tofu-controller's own.
const INPUTS_PATH: &str = "zz_claimform.auto.tfvars.json";
const INPUTS_KEY: &str = "inputs.json";
const SENSITIVE_FILE_PREFIX: &str = "sensitive-file-";
const INPUTS_INFIX: &str = "-inputs-";

/// Returns an `approvePlan` that matches no plan. Changing it makes a new generation, which is the
/// only thing that makes tofu-controller drop a pending plan and plan again.
pub(super) fn hold(generation: i64) -> String {
    format!("hold-{generation}")
}

impl DesiredStage {
    /// Returns the stage's `Terraform` object. `inputs` names the Secret that holds its sensitive
    /// variables and files, if it has any.
    pub fn terraform(&self, inputs: Option<&str>, mode: Mode) -> Value {
        let mut metadata =
            self.owner
                .meta(&self.namespace, &self.name, Some(&self.shown_stage), None);
        if mode == Mode::Destroy {
            metadata.finalizers = Some(vec![FINALIZER.to_owned()]);
        }
        let resource = terraform_resource();
        json_object([
            ("apiVersion", resource.api_version.into()),
            ("kind", resource.kind.into()),
            ("metadata", json!(metadata)),
            ("spec", self.spec(inputs, mode).into()),
        ])
    }

    fn spec(&self, inputs: Option<&str>, mode: Mode) -> JsonMap {
        let mut spec = self.settings.clone();
        if mode == Mode::Destroy {
            // Otherwise only the targets would be destroyed, and the rest would be left behind.
            spec.remove("targets");
        }
        let mut set = |field: &str, value: Value| spec.insert(field.to_owned(), value);
        set(
            "sourceRef",
            json!({"kind": source_resource().kind, "name": self.source}),
        );
        set(
            "path",
            match self.module.as_str() {
                "." => "./".into(),
                module => format!("./{module}").into(),
            },
        );
        // Every run then plans and writes outputs. A drift check does neither, and can report
        // Ready for a generation that was never planned.
        set("disableDriftDetection", true.into());
        set("destroyResourcesOnDeletion", (mode == Mode::Destroy).into());
        match mode {
            Mode::AutoApply => {
                set("approvePlan", "auto".into());
            }
            Mode::Gated | Mode::PlanOnly => {
                set("approvePlan", hold(0).into());
                if self.state().saves_plans() {
                    set("storeReadablePlan", "json".into());
                }
            }
            Mode::Destroy => {}
        }
        if mode == Mode::PlanOnly {
            set("planOnly", true.into());
            set("plan", json!({"lock": false}));
        }
        let outputs = self.secret_meta(&outputs_name(&self.name), SecretRole::Outputs);
        if self.has_outputs {
            set(
                "writeOutputsToSecret",
                json!({"name": outputs.name, "labels": outputs.labels, "annotations": outputs.annotations}),
            );
        }
        if !self.plain_vars.is_empty() {
            set("vars", self.plain_vars.iter().map(variable).collect());
        }
        if !self.var_files.is_empty() {
            set(
                "tfVarsFiles",
                json!(self.var_files_in_order(inputs.is_some())),
            );
        }
        if let Some(inputs) = inputs
            && let Value::Array(mappings) = spec.entry("fileMappings").or_insert(json!([]))
        {
            let files = self
                .keyed_files()
                .map(|(key, path, _)| (path.as_str(), key));
            let all = [(INPUTS_PATH, INPUTS_KEY.to_owned())]
                .into_iter()
                .chain(files);
            mappings.extend(all.map(|(path, key)| {
                json!({"location": "workspace", "path": path, "secretRef": {"name": inputs, "key": key}})
            }));
        }
        spec
    }

    /// Returns the stage's variable files, followed by ours. A `-var-file` overrides every
    /// auto-loaded file, so ours must be named last for `vars` to win.
    pub(super) fn var_files_in_order(&self, has_inputs: bool) -> Vec<String> {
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

    /// Returns the data of its input Secret, if it needs one. tofu-controller maps files only from Secrets.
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

    /// Returns its input Secret. That is immutable, since tofu-controller does not notice an edit.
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

    /// Returns text that is equal for two stages with the same code, settings and inputs. Sensitive
    /// variables and files count only `with_secrets`.
    pub fn fingerprint(&self, with_secrets: bool) -> String {
        let files = self.files.iter().map(|(path, file)| {
            (
                path,
                (with_secrets || !file.sensitive).then_some(&file.text),
            )
        });
        let inputs = json!([
            [&self.namespace, &self.name],
            self.spec(None, Mode::Gated),
            self.mode == Mode::PlanOnly,
            files.collect::<Vec<_>>(),
            with_secrets.then_some(&self.sensitive_vars),
        ]);
        hash(&[&inputs.to_string()])
    }

    /// Returns a key that is equal for two stages that would both write one state.
    pub fn state_key(&self) -> Option<String> {
        shared_state_key(&self.namespace, &self.name, &self.state().0)
            .filter(|_| self.mode != Mode::PlanOnly)
    }

    /// Returns where its state is.
    pub fn state(&self) -> StateLocation {
        StateLocation::of(&self.settings)
    }

    /// Returns the time between its runs.
    pub fn interval(&self) -> SignedDuration {
        let text = self.settings.get("interval").and_then(Value::as_str);
        parse_interval(text.unwrap_or_default())
    }

    /// Returns the metadata of one of its Secrets.
    pub(super) fn secret_meta(&self, name: &str, role: SecretRole) -> kube::core::ObjectMeta {
        self.owner
            .meta(&self.namespace, name, Some(&self.stage), Some(role))
    }
}

/// Returns an item of `spec.vars`. The API server drops a null `value`, and tofu-controller reads a missing one as null.
fn variable((name, value): (&String, &Value)) -> Value {
    match value {
        Value::Null => json!({"name": name}),
        value => json!({"name": name, "value": value}),
    }
}

/// Returns the name of the input Secret that a `Terraform.spec` maps, if it has one.
pub(super) fn inputs_secret(spec: &Value) -> Option<&str> {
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
