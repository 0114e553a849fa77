//! Puts the wrapper into a runner pod, and finds it there again.

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::plan_names::saved_plan_names;
use super::settings;
use crate::api::Replacement;
use crate::engine::desired::DesiredStage;
use crate::engine::mode::Mode;
use crate::engine::owner::SecretRole;
use crate::engine::prerequisite::EnvSource;
use crate::engine::wrapper::{REPLACE_VARIABLE, SETTINGS_VARIABLE, Settings};

/// The name of the init container and of the volume.
const NAME: &str = "claimform";
/// The first directory on the PATH of nearly every image. The stock runner image has nothing in it.
const DIRECTORY: &str = "/usr/local/sbin";

/// The wrapper that a stage's object is written with.
///
/// It is not one of the stage's inputs, so a new image neither voids a waiting plan nor interrupts
/// an apply.
#[derive(Clone)]
pub struct Wrapper {
    image: String,
    settings: Settings,
}

impl DesiredStage {
    /// Returns the stage's wrapper. [`Settings::needs_state_from`] explains that argument.
    pub fn wrapper(&self, image: &str, needs_state_from: Option<Timestamp>) -> Wrapper {
        let depth = self.module.split('/').filter(|it| *it != ".").count();
        let package_root = "../".repeat(depth);
        let var_files = self.var_files_in_order(self.inputs().is_some());
        let settings = Settings {
            metadata: self.secret_meta(&self.name, SecretRole::Log),
            var_files: var_files
                .iter()
                .map(|file| format!("{package_root}{file}"))
                .collect(),
            package_root,
            env_sources: Vec::new(),
            saves_plan_as: Vec::new(),
            observes_only: self.mode == Mode::PlanOnly,
            needs_state_from,
        };
        Wrapper {
            image: image.to_owned(),
            settings,
        }
    }
}

impl Wrapper {
    /// Leaves the claim's labels off the Secrets that the wrapper writes, so that no log is taken
    /// for one of the claim's own.
    pub(super) fn without_owner(mut self) -> Self {
        let metadata = &mut self.settings.metadata;
        (metadata.labels, metadata.annotations) = (None, None);
        self
    }

    /// Adds the wrapper to a `Terraform` manifest.
    pub(super) fn add_to(&self, manifest: &mut Value) {
        let has_own_account = manifest["spec"]["serviceAccountName"].is_string();
        let name = manifest["metadata"]["name"].as_str().unwrap_or_default();
        let saves_plan_as = saved_plan_names(manifest["spec"].get("workspace"), name).into();
        let pod = &mut manifest["spec"]["runnerPodTemplate"]["spec"];
        // A pod that stays between runs keeps any variable that the spec no longer sets.
        if !items_mut(pod, "env").any(|it| it["name"] == REPLACE_VARIABLE) {
            let none = variable(REPLACE_VARIABLE, &Value::Null);
            settings::merge_value(pod, json!({"env": [none]}));
        }
        let settings = Settings {
            env_sources: make_env_optional(pod, has_own_account),
            saves_plan_as,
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

/// Makes the plans of a `Terraform` manifest replace a resource.
pub fn add_replacement(manifest: &mut Value, replacement: &Replacement) {
    let env = json!({"env": [variable(REPLACE_VARIABLE, replacement)]});
    settings::merge_value(&mut manifest["spec"]["runnerPodTemplate"]["spec"], env);
}

/// Returns an item of `env` whose value is JSON. Kubernetes would expand `$(NAME)` and `$$` in it,
/// so each `$` is escaped.
fn variable(name: &str, value: &impl Serialize) -> Value {
    json!({"name": name, "value": json!(value).to_string().replace('$', "\\u0024")})
}

fn items_mut<'v>(pod: &'v mut Value, list: &str) -> impl Iterator<Item = &'v mut Value> {
    let list = pod.get_mut(list).and_then(Value::as_array_mut);
    list.into_iter().flatten()
}

/// Lets the pod start without the objects that its environment comes from, and returns those, for
/// the wrapper to insist on. A pod that cannot start would hold one of tofu-controller's workers
/// until it could, whereas a run that fails frees its worker.
///
/// Every runner may read Secrets, but one that `has_own_account` may lack the right to ConfigMaps.
fn make_env_optional(pod: &mut Value, has_own_account: bool) -> Vec<EnvSource> {
    let mut sources = Vec::new();
    for (list, place, is_secret) in [
        ("env", "/valueFrom/secretKeyRef", true),
        ("env", "/valueFrom/configMapKeyRef", false),
        ("envFrom", "/secretRef", true),
        ("envFrom", "/configMapRef", false),
    ] {
        for item in items_mut(pod, list).filter(|_| is_secret || !has_own_account) {
            let prefix = item["prefix"].as_str().unwrap_or_default().to_owned();
            let Some(Value::Object(reference)) = item.pointer_mut(place) else {
                continue;
            };
            if reference.insert("optional".to_owned(), true.into()) != Some(true.into()) {
                let text = |field| Some(reference.get(field)?.as_str()?.to_owned());
                sources.push(EnvSource {
                    is_secret,
                    name: text("name").unwrap_or_default(),
                    key: text("key"),
                    prefix,
                });
            }
        }
    }
    sources
}

/// The wrapper of an object, as far as it can be out of date.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InstalledWrapper {
    /// It is `None` if the object has no wrapper.
    pub image: Option<Box<str>>,
    pub needs_state_from: Option<Timestamp>,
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

/// Returns the wrapper's settings in a `Terraform.spec`. They are empty if it has no wrapper.
pub(super) fn written_settings(spec: &Value) -> Settings {
    let text = item_field(spec, "env", SETTINGS_VARIABLE, "value");
    serde_json::from_str(text.unwrap_or_default()).unwrap_or_default()
}

/// Returns a field of the named item in one of the runner pod's lists.
fn item_field<'s>(spec: &'s Value, list: &str, name: &str, field: &str) -> Option<&'s str> {
    let mut items = spec["runnerPodTemplate"]["spec"][list].as_array()?.iter();
    items.find(|it| it["name"] == name)?[field].as_str()
}

#[cfg(test)]
mod tests {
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
