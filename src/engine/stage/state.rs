//! Which fields of `Terraform.spec` decide what state a stage works on.

use serde_json::{Value, json};

use crate::api::{JsonMap, PackedMap};

/// Each field, with the value that the API server gives it by default.
const FIELDS: &[(&str, Option<&str>)] = &[
    ("backendConfig", None),
    ("backendConfigsFrom", None),
    ("cloud", None),
    ("serviceAccountName", Some("tf-runner")),
    ("workspace", Some("default")),
];

/// The key under which the default backend keeps a state in its Secret, compressed.
pub(in crate::engine) const STATE_KEY: &str = "tfstate";
/// Every `init` of the default backend downloads all states in the namespace whose label `tfstate` is
/// `true`, only to learn the names of its own workspaces. A state with this value is left out.
const STATE_LABEL: (&str, &str) = ("tfstate", "claimform");
/// A label of the state that marks a `backendConfig` as only spelling out the default. Its value is
/// the default `secretSuffix`.
const DEFAULT_SUFFIX: &str = "claimform.dev/default-suffix";

/// Where a stage's state is and whose rights reach it, with defaults left out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StateLocation(pub PackedMap);

impl StateLocation {
    /// Picks the location out of a `Terraform.spec`.
    pub fn of(spec: &JsonMap) -> Self {
        let mut location = JsonMap::new();
        for (field, default) in FIELDS {
            if let Some(value) = spec.get(*field)
                && default.is_none_or(|default| value != default)
            {
                location.insert((*field).to_owned(), value.clone());
            }
        }
        if let Some(Value::Object(backend)) = location.get_mut("backendConfig") {
            let labels = backend.remove("labels").unwrap_or_default();
            if json!(backend) == default_backend(&labels[DEFAULT_SUFFIX]) {
                location.remove("backendConfig");
            }
        }
        Self(location.into())
    }

    /// Returns why a stage with this state cannot be destroyed, in words for the claim's author.
    pub fn why_not_destroyable(&self) -> Option<&'static str> {
        let why = "tofu-controller destroys nothing with `cloud` or `backendConfig.disable`";
        (!self.saves_plans()).then_some(why)
    }

    /// Returns whether plans are saved with this backend, without which none can be judged.
    pub fn saves_plans(&self) -> bool {
        let fields = self.0.unpack();
        !fields.contains_key("cloud")
            && fields
                .get("backendConfig")
                .is_none_or(|backend| backend["disable"] != true)
    }

    /// Makes `settings` point at this state, whoever they say reaches it.
    pub fn pin(&self, settings: &mut JsonMap) {
        let mut fields = self.0.unpack();
        for (field, _) in FIELDS
            .iter()
            .filter(|(field, _)| *field != "serviceAccountName")
        {
            settings.remove(*field);
            settings.extend(fields.remove_entry(*field));
        }
    }

    /// Returns the first field in which this differs from a recorded location.
    pub fn difference(&self, recorded: &PackedMap) -> Option<&'static str> {
        if self.0 == *recorded {
            return None;
        }
        let (own, recorded) = (self.0.unpack(), recorded.unpack());
        let mut fields = FIELDS.iter().map(|(field, _)| *field);
        fields.find(|field| own.get(*field) != recorded.get(*field))
    }
}

fn default_backend(suffix: &Value) -> Value {
    json!({"secretSuffix": suffix, "inClusterConfig": true})
}

/// Returns whether these settings keep the state in a Secret whose name they show.
pub(in crate::engine) fn is_in_a_secret(settings: &JsonMap) -> bool {
    let backend = settings.get("backendConfig").unwrap_or(&Value::Null);
    StateLocation::of(settings).saves_plans()
        && !settings.contains_key("backendConfigsFrom")
        && !backend["customConfiguration"].is_string()
}

/// Makes the spec of the named object give a new state [`STATE_LABEL`]. A workspace other than the default
/// is found by the usual label, and so keeps it.
pub(in crate::engine) fn label_state(spec: &mut Value, name: &Value) {
    let can_be_labelled = |spec: &JsonMap| is_in_a_secret(spec) && workspace(spec) == "default";
    if !spec.as_object().is_some_and(can_be_labelled) {
        return;
    }
    let backend = &mut spec["backendConfig"];
    if backend.is_null() {
        *backend = default_backend(name);
        backend["labels"] = json!({DEFAULT_SUFFIX: name});
    }
    if let Some(backend) = backend.as_object_mut()
        && let Value::Object(labels) = backend.entry("labels").or_insert(json!({}))
    {
        labels.entry(STATE_LABEL.0).or_insert(STATE_LABEL.1.into());
    }
}

/// Returns the workspace that these settings name.
pub(in crate::engine) fn workspace(settings: &JsonMap) -> &str {
    let name = settings.get("workspace").and_then(Value::as_str);
    name.unwrap_or("default")
}

/// Returns the name of the Secret in which the default backend keeps a state.
pub(in crate::engine) fn state_name(settings: &JsonMap, suffix: &str) -> String {
    format!("tfstate-{}-{suffix}", workspace(settings))
}

/// Returns a key that is equal for two stages that would work on one state, and so destroy each
/// other's resources. Returns `None` if the backend is disabled, as there is no state then.
pub fn shared_state_key(namespace: &str, object: &str, location: &PackedMap) -> Option<String> {
    let location = location.unpack();
    let field = |name: &str| location.get(name).unwrap_or(&Value::Null);
    let (backend, from) = (field("backendConfig"), field("backendConfigsFrom"));
    let place = if backend["disable"] == true {
        return None;
    } else if !field("cloud").is_null() {
        json!([field("cloud")])
    } else if backend["customConfiguration"].is_string() {
        // The Secrets named in `backendConfigsFrom` differ from one namespace to the next.
        let sources = (!from.is_null()).then_some((namespace, from));
        json!([backend["customConfiguration"], sources])
    } else {
        let suffix = backend["secretSuffix"].as_str().unwrap_or(object);
        json!([namespace, suffix, backend["configPath"], from])
    };
    Some(json!([place, field("workspace")]).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn location(spec: Value) -> PackedMap {
        StateLocation::of(&serde_json::from_value(spec).unwrap()).0
    }

    #[test]
    fn spelling_out_a_default_moves_nothing() {
        let spelled =
            json!({"workspace": "default", "serviceAccountName": "tf-runner", "interval": "1m"});
        assert_eq!(location(spelled), PackedMap::default());
    }

    #[test]
    fn a_fixed_backend_key_is_shared_and_the_default_is_not() {
        let key = |namespace, object, spec| shared_state_key(namespace, object, &location(spec));
        let s3 =
            json!({"backendConfig": {"customConfiguration": "backend \"s3\" { key = \"k\" }"}});
        assert_eq!(key("a", "one", s3.clone()), key("b", "two", s3));
        assert_ne!(key("a", "one", json!({})), key("a", "two", json!({})));
        let borrowed = json!({"backendConfig": {"secretSuffix": "one"}});
        assert_eq!(key("a", "one", json!({})), key("a", "two", borrowed));
    }
}
