//! Finds the Secrets, ConfigMaps and service account that a `Terraform.spec` names.

use serde_json::Value;

use super::inputs::inputs_secret;
use super::wrapper::written_settings;
use crate::engine::desired::DesiredStage;
use crate::engine::prerequisite::Prerequisite;
use crate::objects::{Key, Kind};

/// The service account of a stage that names none.
pub const DEFAULT_ACCOUNT: &str = "tf-runner";

impl DesiredStage {
    /// Returns the objects without which its runner cannot start, or its run would fail.
    pub fn prerequisites(&self) -> Vec<Prerequisite> {
        let field = |name: &str| self.settings.get(name).unwrap_or(&Value::Null);
        let required = named(&self.namespace, field).into_iter();
        required
            .filter_map(|(it, is_optional)| (!is_optional).then_some(it))
            .collect()
    }
}

/// Returns the Secrets that the spec of an object in this namespace names, each with whether it is
/// optional.
pub(in crate::engine) fn named_secrets(namespace: &str, spec: &Value) -> Vec<(Key, bool)> {
    // These are optional only for the pod, and the wrapper insists on them.
    let sources = written_settings(spec).env_sources;
    let is_checked = |key: &Key| sources.iter().any(|it| it.is_secret && it.name == key.name);
    let mut secrets = Vec::new();
    for (Prerequisite { object, .. }, is_optional) in named(namespace, |name| &spec[name]) {
        if object.kind == Kind::Secret && Some(object.name.as_str()) != inputs_secret(spec) {
            let is_optional = is_optional && !is_checked(&object);
            secrets.push((object, is_optional));
        }
    }
    secrets.sort();
    secrets.dedup();
    secrets.shrink_to_fit();
    secrets
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Returns each object that the spec names, with whether a run can do without it.
fn named<'s>(namespace: &str, spec: impl Fn(&str) -> &'s Value) -> Vec<(Prerequisite, bool)> {
    let account = spec("serviceAccountName").as_str();
    let account = Prerequisite {
        object: Kind::ServiceAccount.key(namespace, account.unwrap_or(DEFAULT_ACCOUNT)),
        key: None,
        field: "serviceAccountName",
    };
    let mut found = vec![(account, false)];
    let mut add = |field, kind: Kind, reference: &Value| {
        let Some(name) = reference["name"]
            .as_str()
            .or(reference["secretName"].as_str())
        else {
            return;
        };
        let is_optional = reference["optional"] == true;
        let is_variable = field == "env";
        let prerequisite = Prerequisite {
            object: kind.key(reference["namespace"].as_str().unwrap_or(namespace), name),
            key: reference["key"]
                .as_str()
                .filter(|_| is_variable && !is_optional)
                .map(str::to_owned),
            field,
        };
        // tofu-controller reads the runner's `env` too, and needs even an optional object there.
        found.push((prerequisite, is_optional && !is_variable));
    };

    let pod = &spec("runnerPodTemplate")["spec"];
    for (container, field) in [(pod, "env")]
        .into_iter()
        .chain(items(&pod["initContainers"]).map(|it| (it, "initContainers")))
    {
        for origin in items(&container["env"]).map(|it| &it["valueFrom"]) {
            add(field, Kind::Secret, &origin["secretKeyRef"]);
            add(field, Kind::ConfigMap, &origin["configMapKeyRef"]);
        }
        for origin in items(&container["envFrom"]) {
            add("envFrom", Kind::Secret, &origin["secretRef"]);
            add("envFrom", Kind::ConfigMap, &origin["configMapRef"]);
        }
    }
    for volume in items(&pod["volumes"]) {
        for origin in items(&volume["projected"]["sources"]).chain([volume]) {
            add("volumes", Kind::Secret, &origin["secret"]);
            add("volumes", Kind::ConfigMap, &origin["configMap"]);
        }
    }
    for field in ["varsFrom", "backendConfigsFrom", "readInputsFromSecrets"] {
        for origin in items(spec(field)) {
            if origin["kind"] == "ConfigMap" {
                add(field, Kind::ConfigMap, origin);
            } else {
                add(field, Kind::Secret, origin);
            }
        }
    }
    for mapping in items(spec("fileMappings")) {
        add("fileMappings", Kind::Secret, &mapping["secretRef"]);
    }
    let field = "cliConfigSecretRef";
    add(field, Kind::Secret, spec(field));
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_named_object_is_found_and_only_env_ignores_optional() {
        let spec = json!({
            "varsFrom": [
                {"kind": "ConfigMap", "name": "vars"},
                {"kind": "Secret", "name": "more", "optional": true},
            ],
            "backendConfigsFrom": [{"kind": "Secret", "name": "backend"}],
            "fileMappings": [{"secretRef": {"name": "file", "key": "k"}}],
            "cliConfigSecretRef": {"name": "cli", "namespace": "other"},
            "runnerPodTemplate": {"spec": {
                "env": [
                    {"name": "A", "value": "plain"},
                    {"name": "B", "valueFrom": {"secretKeyRef": {"name": "login", "key": "b"}}},
                    {"name": "C", "valueFrom": {"configMapKeyRef": {"name": "site", "key": "c", "optional": true}}},
                ],
                "envFrom": [{"secretRef": {"name": "cloud"}}],
                "initContainers": [{"envFrom": [{"configMapRef": {"name": "init"}}]}],
                "volumes": [
                    {"name": "a", "secret": {"secretName": "ca"}},
                    {"name": "b", "projected": {"sources": [{"configMap": {"name": "part"}}]}},
                    {"name": "c", "emptyDir": {}},
                ],
            }},
        });
        let found: Vec<_> = named("ns", |name| &spec[name])
            .into_iter()
            .map(|(it, is_optional)| format!("{} {:?} {is_optional}", it.object, it.key))
            .collect();
        assert_eq!(
            found,
            [
                "ServiceAccount ns/tf-runner None false",
                "Secret ns/login Some(\"b\") false",
                "ConfigMap ns/site None false",
                "Secret ns/cloud None false",
                "ConfigMap ns/init None false",
                "Secret ns/ca None false",
                "ConfigMap ns/part None false",
                "ConfigMap ns/vars None false",
                "Secret ns/more None true",
                "Secret ns/backend None false",
                "Secret ns/file None false",
                "Secret other/cli None false",
            ]
        );
    }
}
