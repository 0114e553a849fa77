//! The wrapper's image and settings, as the controller gives them to a stage's pods.

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::plan_names::saved_plan_names;
use crate::engine::desired::DesiredStage;
use crate::engine::mode::Mode;
use crate::engine::owner::SecretRole;
use crate::engine::prerequisite::EnvSource;
use crate::engine::wrapper::{SETTINGS_VARIABLE, Settings};

/// What the controller's own settings add to a `Terraform` object. None of it is an input.
#[derive(Default)]
pub struct Additions {
    pub wrapper: Option<Wrapper>,
    /// A new state gets a label that keeps other stages' runs from downloading it.
    pub unlists_state: bool,
}

/// The wrapper that a stage's object is written with.
///
/// It is not one of the stage's inputs, so a new image neither voids a waiting plan nor interrupts
/// an apply.
#[derive(Clone)]
pub struct Wrapper {
    pub(in crate::engine) image: String,
    pub(in crate::engine) settings: Settings,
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
            saves_plan_as: saved_plan_names(self.settings.get("workspace"), &self.name).into(),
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
    pub(in crate::engine) fn without_owner(mut self) -> Self {
        let metadata = &mut self.settings.metadata;
        (metadata.labels, metadata.annotations) = (None, None);
        self
    }
}

/// The wrapper of an object, as far as it can be out of date.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InstalledWrapper {
    /// It is `None` if the object has no wrapper.
    pub image: Option<Box<str>>,
    pub needs_state_from: Option<Timestamp>,
}

/// Returns an item of `env` whose value is JSON. Kubernetes would expand `$(NAME)` and `$$` in it,
/// so each `$` is escaped.
pub fn variable(name: &str, value: &impl Serialize) -> Value {
    json!({"name": name, "value": json!(value).to_string().replace('$', "\\u0024")})
}

/// Returns the wrapper's settings in a `Terraform.spec`. They are empty if it has no wrapper.
pub fn written_settings(spec: &Value) -> Settings {
    let text = item_field(spec, "env", SETTINGS_VARIABLE, "value");
    serde_json::from_str(text.unwrap_or_default()).unwrap_or_default()
}

/// Returns a field of the named item in one of the runner pod's lists.
pub fn item_field<'s>(spec: &'s Value, list: &str, name: &str, field: &str) -> Option<&'s str> {
    let mut items = spec["runnerPodTemplate"]["spec"][list].as_array()?.iter();
    items.find(|it| it["name"] == name)?[field].as_str()
}

/// Returns the items of one of a pod's lists.
pub fn items_mut<'v>(pod: &'v mut Value, list: &str) -> impl Iterator<Item = &'v mut Value> {
    let list = pod.get_mut(list).and_then(Value::as_array_mut);
    list.into_iter().flatten()
}

/// Lets the pod start without the objects that its environment comes from, and returns those, for
/// the wrapper to insist on. A pod that cannot start may hold one of the engine's workers until it
/// can, whereas a run that fails frees its worker and says why.
///
/// Every runner may read Secrets, but one that `has_own_account` may lack the right to ConfigMaps.
pub fn make_env_optional(pod: &mut Value, has_own_account: bool) -> Vec<EnvSource> {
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
