//! The `Terraform` object and input Secret that one stage needs.

use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use super::steering::hold;
use super::{
    FINALIZER, Owner, SecretRole, StateLocation, shared_state_key, source_resource,
    terraform_resource,
};
use crate::api::JsonMap;

/// Auto-loaded files are read in name order, so this one wins over tofu-controller's own.
pub(super) const INPUTS_PATH: &str = "zz_claimform.auto.tfvars.json";
const INPUTS_KEY: &str = "inputs.json";
const INPUTS_INFIX: &str = "-inputs-";

/// One stage of one claim, rendered. It has no `Debug`, since it holds secrets.
#[derive(Clone)]
pub struct Run {
    pub owner: Owner,
    /// The stage's first name, which is its identity.
    pub stage: String,
    /// Its name in the Composition.
    pub shown_stage: String,
    /// What the Composition asks for.
    pub intent: Intent,
    /// The object was written by hand.
    pub adopted: bool,
    pub namespace: String,
    pub name: String,
    /// The name of the `OCIRepository`.
    pub source: String,
    pub module: String,
    pub has_outputs: bool,
    /// The fields of `Terraform.spec` that the Composition sets.
    pub settings: JsonMap,
    pub plain_vars: JsonMap,
    pub sensitive_vars: JsonMap,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Intent {
    /// Apply every plan.
    Apply,
    /// Plan, and wait for each plan to be judged.
    Hold,
    /// Plan without the state's lock, and never apply.
    Observe,
    /// Apply nothing, and destroy when deleted.
    Destroy,
}

impl Run {
    /// `inputs` names the Secret that holds the sensitive variables, if there are any.
    pub fn terraform(&self, inputs: Option<&str>, intent: Intent) -> Value {
        let mut metadata =
            self.owner
                .meta(&self.namespace, &self.name, Some(&self.shown_stage), None);
        if intent == Intent::Destroy {
            metadata.finalizers = Some(vec![FINALIZER.to_owned()]);
        }
        let resource = terraform_resource();
        json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": metadata,
            "spec": self.spec(inputs, intent),
        })
    }

    fn spec(&self, inputs: Option<&str>, intent: Intent) -> JsonMap {
        let mut spec = self.settings.clone();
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
        // Every pass then plans and writes outputs. A drift check does neither, and can report
        // Ready for a generation that was never planned.
        set("disableDriftDetection", true.into());
        set(
            "destroyResourcesOnDeletion",
            (intent == Intent::Destroy).into(),
        );
        match intent {
            Intent::Apply => drop(set("approvePlan", "auto".into())),
            Intent::Hold | Intent::Observe => {
                set("approvePlan", hold(0).into());
                if self.state().saves_plans() {
                    set("storeReadablePlan", "json".into());
                }
            }
            Intent::Destroy => {}
        }
        if intent == Intent::Observe {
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
        if let Some(inputs) = inputs
            && let Value::Array(mappings) = spec.entry("fileMappings").or_insert(json!([]))
        {
            mappings.push(json!({
                "location": "workspace",
                "path": INPUTS_PATH,
                "secretRef": {"name": inputs, "key": INPUTS_KEY},
            }));
        }
        spec
    }

    pub fn inputs_secret(&self, name: &str) -> Value {
        let content = Value::from(self.sensitive_vars.clone()).to_string();
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": self.secret_meta(name, SecretRole::Inputs),
            "immutable": true,
            "type": "Opaque",
            "data": {INPUTS_KEY: data_encoding::BASE64.encode(content.as_bytes())},
        })
    }

    /// Equal for two runs that would both write one state.
    pub fn state_key(&self) -> Option<String> {
        shared_state_key(&self.namespace, &self.name, &self.state().0)
            .filter(|_| self.intent != Intent::Observe)
    }

    pub fn state(&self) -> StateLocation {
        StateLocation::of(&self.settings)
    }

    fn secret_meta(&self, name: &str, role: SecretRole) -> kube::core::ObjectMeta {
        self.owner
            .meta(&self.namespace, name, Some(&self.stage), Some(role))
    }
}

/// The API server drops a null `value`, and tofu-controller reads a missing one as null.
fn variable((name, value): (&String, &Value)) -> Value {
    match value {
        Value::Null => json!({"name": name}),
        value => json!({"name": name, "value": value}),
    }
}

pub fn outputs_name(terraform: &str) -> String {
    format!("{terraform}-outputs")
}

/// Input Secrets are numbered, because a name made from their content would be a hash of secrets.
pub fn inputs_name(terraform: &str, number: u64) -> String {
    format!("{terraform}{INPUTS_INFIX}{number}")
}

pub fn inputs_number(terraform: &str, secret: &str) -> Option<u32> {
    let number = secret.strip_prefix(terraform)?.strip_prefix(INPUTS_INFIX)?;
    number.parse().ok()
}

pub fn stored_inputs(secret: &Secret) -> Option<JsonMap> {
    serde_json::from_slice(&secret.data.as_ref()?.get(INPUTS_KEY)?.0).ok()
}
