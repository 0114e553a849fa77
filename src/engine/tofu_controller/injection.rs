//! Puts the wrapper into a runner pod, and finds it there again.

use serde_json::{Value, json};

use crate::engine::stage::settings;
use crate::engine::stage::wrapper::{
    InstalledWrapper, Wrapper, item_field, items_mut, make_env_optional, variable, written_settings,
};
use crate::engine::wrapper::{REPLACE_VARIABLE, SETTINGS_VARIABLE, Settings};

/// The name of the init container and of the volume.
const NAME: &str = "claimform";
/// The first directory on the PATH of nearly every image. The stock runner image has nothing in it.
const DIRECTORY: &str = "/usr/local/sbin";

impl Wrapper {
    /// Adds the wrapper to a `Terraform` manifest.
    pub(super) fn add_to(&self, manifest: &mut Value) {
        let has_own_account = manifest["spec"]["serviceAccountName"].is_string();
        let pod = &mut manifest["spec"]["runnerPodTemplate"]["spec"];
        // A pod that stays between runs keeps any variable that the spec no longer sets.
        if !items_mut(pod, "env").any(|it| it["name"] == REPLACE_VARIABLE) {
            let none = variable(REPLACE_VARIABLE, &Value::Null);
            settings::merge_value(pod, json!({"env": [none]}));
        }
        let settings = Settings {
            env_sources: make_env_optional(pod, has_own_account),
            ..self.settings.clone()
        };
        for variable in items_mut(pod, "env") {
            if variable["name"] == "PATH"
                && let Some(path) = variable["value"].as_str()
            {
                variable["value"] = format!("{DIRECTORY}:{path}").into();
            }
        }
        // It gets the runner's own rights and resources, so that whatever admits one admits both.
        let security = match &pod["securityContext"] {
            Value::Null => json!({
                "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]},
                "readOnlyRootFilesystem": true,
                "runAsNonRoot": true,
                "runAsUser": 65532,
                "seccompProfile": {"type": "RuntimeDefault"},
            }),
            runners => runners.clone(),
        };
        let ours = json!({
            "initContainers": [{
                "name": NAME,
                "image": self.image,
                "imagePullPolicy": "IfNotPresent",
                "command": ["/claimform", "wrapper", "install", DIRECTORY],
                "volumeMounts": [{"name": NAME, "mountPath": DIRECTORY}],
                "securityContext": security,
                "resources": pod["resources"],
            }],
            "volumes": [{"name": NAME, "emptyDir": {}}],
            "volumeMounts": [{"name": NAME, "mountPath": DIRECTORY, "readOnly": true}],
            "env": [variable(SETTINGS_VARIABLE, &settings)],
        });
        settings::merge_value(pod, ours);
    }
}

impl InstalledWrapper {
    /// Reads it from a `Terraform.spec`.
    pub(super) fn of(spec: &Value) -> Self {
        Self {
            image: item_field(spec, "initContainers", NAME, "image").map(Box::from),
            needs_state_from: written_settings(spec).needs_state_from,
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::Timestamp;

    use super::*;

    #[test]
    fn the_wrapper_joins_what_the_composition_has_put_in_the_pod() {
        let mut manifest = json!({"spec": {"runnerPodTemplate": {"spec": {
            "resources": {"limits": {"memory": "1Gi"}},
            "securityContext": {"runAsUser": 7},
            "initContainers": [{"name": "theirs"}],
            "env": [
                {"name": "PATH", "value": "/opt/bin"},
                {"name": SETTINGS_VARIABLE, "value": "{}"},
                {"name": "A", "valueFrom": {"secretKeyRef": {"name": "login", "key": "a"}}},
            ],
            "envFrom": [
                {"prefix": "X_", "configMapRef": {"name": "site"}},
                {"secretRef": {"name": "extra", "optional": true}},
            ],
        }}}});
        let settings = Settings {
            var_files: vec!["$(HOME)$$".to_owned()],
            needs_state_from: Some(Timestamp::UNIX_EPOCH),
            ..Settings::default()
        };
        let image = "registry.example.com/claimform:1".to_owned();
        Wrapper { image, settings }.add_to(&mut manifest);

        let pod = &manifest["spec"]["runnerPodTemplate"]["spec"];
        assert_eq!(pod["initContainers"][0]["name"], "theirs");
        assert_eq!(pod["initContainers"][1]["resources"], pod["resources"]);
        assert_eq!(pod["initContainers"][1]["securityContext"]["runAsUser"], 7);
        assert_eq!(pod["env"][0]["value"], "/usr/local/sbin:/opt/bin");
        assert_eq!(pod["env"][2]["valueFrom"]["secretKeyRef"]["optional"], true);
        assert_eq!(pod["envFrom"][0]["configMapRef"]["optional"], true);
        assert_eq!(
            pod["env"][3],
            json!({"name": REPLACE_VARIABLE, "value": "null"})
        );
        let text = pod["env"][1]["value"].as_str().unwrap();
        assert!(!text.contains('$'), "{text}");
        let written: Value = serde_json::from_str(text).unwrap();
        assert_eq!(written["varFiles"], json!(["$(HOME)$$"]));
        assert_eq!(
            written["envSources"],
            json!([
                {"isSecret": true, "name": "login", "key": "a"},
                {"isSecret": false, "name": "site", "prefix": "X_"},
            ])
        );
        let expected = InstalledWrapper {
            image: Some("registry.example.com/claimform:1".into()),
            needs_state_from: Some(Timestamp::UNIX_EPOCH),
        };
        assert_eq!(InstalledWrapper::of(&manifest["spec"]), expected);
    }
}
