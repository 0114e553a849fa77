//! Takes the state of a `Terraform` object that someone wrote by hand.

use serde_json::{Value, json};

use crate::engine::object::terraform::Terraform;
use crate::engine::stage::state::{STATE_KEY, is_in_a_secret, state_name};
use crate::objects::{Key, Kind};

impl Terraform {
    /// Returns the Secret that holds the object's state, and the key of the compressed state in it.
    /// Returns `None` unless the object has the default backend, in this cluster.
    pub fn state_secret(&self) -> Option<(Key, &'static str)> {
        let (settings, object) = (self.state.0.unpack(), self.key());
        let backend = settings.get("backendConfig").unwrap_or(&Value::Null);
        let is_elsewhere = !is_in_a_secret(&settings) || backend["configPath"].is_string();
        let name = state_name(
            &settings,
            backend["secretSuffix"].as_str().unwrap_or(&object.name),
        );
        (!is_elsewhere).then(|| (Kind::Secret.key(&object.namespace, &name), STATE_KEY))
    }

    /// Returns the merge patch after which an object only plans, and destroys nothing when it is
    /// deleted. It is not suspended, because its deletion would then never end.
    pub fn patch_to_retire() -> Value {
        json!({"spec": {
            "planOnly": true, "approvePlan": null, "force": false, "destroyResourcesOnDeletion": false,
        }})
    }
}
