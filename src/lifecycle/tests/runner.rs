//! Flux and tofu-controller at their simplest: each pass succeeds at once.

use data_encoding::BASE64;
use serde_json::{Value, json};

use super::world::World;
use crate::lifecycle::{Key, Kind};

impl World {
    pub fn run_terraform(&mut self) {
        for (key, object) in self.objects.clone() {
            let is_new = object["status"]["observedGeneration"] != object["metadata"]["generation"];
            match key.kind {
                Kind::Source if is_new => self.report(
                    &key,
                    "Succeeded",
                    json!({"artifact": {"revision": "sha256:00"}}),
                ),
                Kind::Terraform if !object["metadata"]["deletionTimestamp"].is_null() => {
                    self.finalize(&key, &object)
                }
                Kind::Terraform
                    if is_new
                        && (object["spec"]["approvePlan"] == "auto"
                            || self.built.contains(&key.name)) =>
                {
                    self.apply_stage(&key, &object)
                }
                _ => {}
            }
        }
    }

    /// Sets a status whose Ready condition is true at the object's generation.
    fn report(&mut self, key: &Key, reason: &str, mut status: Value) {
        self.edit(key, |object| {
            let generation = &object["metadata"]["generation"];
            status["conditions"] = json!([{"type": "Ready", "status": "True", "reason": reason, "observedGeneration": generation}]);
            status["observedGeneration"] = generation.clone();
            object["status"] = status;
        });
    }

    fn apply_stage(&mut self, key: &Key, object: &Value) {
        self.assert_inputs_exist(key, object);
        if self.built.insert(key.name.clone()) {
            self.journal.push(format!("create {}", stage_of(object)));
        }
        let wanted = &object["spec"]["writeOutputsToSecret"];
        let encoded = |text: &str| BASE64.encode(text.as_bytes());
        let outputs = json!({
            "metadata": {"namespace": key.namespace, "name": wanted["name"], "labels": wanted["labels"]},
            "data": {
                "size": encoded(&object["spec"]["vars"][0]["value"].to_string()),
                "size__type": encoded("\"number\""),
                "token": encoded("s3cret-token"),
            },
        });
        self.store(&outputs_key(key), outputs);
        self.edit(key, |object| {
            object["metadata"]["finalizers"] = json!(["finalizers.tf.contrib.fluxcd.io"])
        });
        let planned = json!({"lastPlannedGeneration": object["metadata"]["generation"], "lastPlanAt": self.now.to_string()});
        self.report(key, "TerraformOutputsWritten", planned);
    }

    fn finalize(&mut self, key: &Key, object: &Value) {
        if object["spec"]["destroyResourcesOnDeletion"] == true {
            self.assert_inputs_exist(key, object);
            if self.built.remove(&key.name) {
                self.journal.push(format!("destroy {}", stage_of(object)));
            }
        }
        self.objects.remove(&outputs_key(key));
        self.edit(key, |object| object["metadata"]["finalizers"] = json!([]));
    }

    fn assert_inputs_exist(&self, key: &Key, object: &Value) {
        if let Some(name) = object["spec"]["fileMappings"][0]["secretRef"]["name"].as_str() {
            assert!(
                self.objects
                    .contains_key(&Kind::Secret.key(&key.namespace, name)),
                "{key} lacks its inputs"
            );
        }
    }
}

pub fn outputs_key(terraform: &Key) -> Key {
    Kind::Secret.key(&terraform.namespace, &format!("{}-outputs", terraform.name))
}

fn stage_of(object: &Value) -> &str {
    object["metadata"]["labels"]["claimform.dev/stage"]
        .as_str()
        .unwrap()
}
