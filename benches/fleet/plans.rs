//! Makes up a plan, and saves it as a runner would.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::cluster::Cluster;

const ATTRIBUTES: usize = 30;
/// A plan above this size is saved in several Secrets.
const PART_BYTES: usize = 1 << 20;

/// A plan in JSON, compressed.
pub struct Plan {
    gzip: Vec<u8>,
    pub json_bytes: usize,
}

impl Plan {
    /// Returns a plan that replaces this many resources, and changes every attribute of each. As in
    /// a real one, each value is there twice.
    pub fn replacing(resources: usize) -> Self {
        let values = |number: usize, side: &str| {
            let attributes = (0..ATTRIBUTES).map(|attribute| {
                let digest = Sha256::digest(format!("{number} {side} {attribute}"));
                let text = data_encoding::HEXLOWER.encode(&digest);
                let value = format!("arn:aws:service:eu-west-1:{text:.16}");
                (format!("attribute_{attribute}"), json!(value))
            });
            attributes.collect::<Map<_, _>>()
        };
        let list = |field: &str, value: &dyn Fn(usize) -> Value| {
            let resources = (0..resources).map(|number| {
                let address = format!("thing.this[\"{number}\"]");
                json!({"address": address, "mode": "managed", "type": "thing", field: value(number)})
            });
            resources.collect::<Value>()
        };
        let module = |side| json!({"root_module": {"resources": list("values", &|it| values(it, side).into())}});
        let change = |number| {
            json!({
                "actions": ["delete", "create"],
                "before": values(number, "before"),
                "after": values(number, "after"),
                "before_sensitive": {"attribute_1": true},
                "after_sensitive": {"attribute_1": true},
                "replace_paths": [["attribute_0"]],
            })
        };
        Self::of(&json!({
            "format_version": "1.2",
            "planned_values": module("after"),
            "prior_state": {"values": module("before")},
            "resource_changes": list("change", &change),
        }))
    }

    /// Returns a plan that does this to one resource, whose only attribute has these values.
    pub fn of_one(actions: &[&str], before: &Value, after: &Value) -> Self {
        let values = |value: &Value| (!value.is_null()).then(|| json!({"input": value}));
        let change = json!({"actions": actions, "before": values(before), "after": values(after)});
        let resource =
            json!({"address": "thing.this", "mode": "managed", "type": "thing", "change": change});
        Self::of(&json!({"format_version": "1.2", "resource_changes": [resource]}))
    }

    fn of(plan: &Value) -> Self {
        let text = plan.to_string();
        Self {
            gzip: gzip(&text),
            json_bytes: text.len(),
        }
    }

    /// Writes the plan's Secrets. The binary plan, which is only hashed, is the wrapper's header
    /// followed by the same bytes.
    pub async fn save(&self, cluster: &Cluster, terraform: &Value) {
        let name = plan_name(terraform);
        let header = gzip(&format!(
            "claimform plan 1\n{}\n",
            json!({"savedAs": [name]})
        ));
        let binary = [&header[..], &self.gzip].concat();
        for (whole, bytes) in [
            (name.clone(), &binary),
            (format!("{name}.json"), &self.gzip),
        ] {
            for (number, part) in bytes.chunks(PART_BYTES).enumerate() {
                let name = if bytes.len() > PART_BYTES {
                    format!("{whole}-{number}")
                } else {
                    whole.clone()
                };
                let mut secret = owned_secret(terraform, &name);
                secret["data"] = json!({"tfplan": ByteString(part.to_vec())});
                cluster.apply(&secret).await;
            }
        }
    }
}

fn gzip(text: &str) -> Vec<u8> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(text.as_bytes()).unwrap();
    gzip.finish().unwrap()
}

/// Returns the name of the Secret with an object's binary plan.
pub fn plan_name(terraform: &Value) -> String {
    format!(
        "tfplan-default-{}",
        terraform["metadata"]["name"].as_str().unwrap()
    )
}

/// Returns an empty Secret that goes when the `Terraform` object does.
pub fn owned_secret(terraform: &Value, name: &str) -> Value {
    let meta = &terraform["metadata"];
    let owner = json!({
        "apiVersion": terraform["apiVersion"], "kind": terraform["kind"],
        "name": meta["name"], "uid": meta["uid"],
    });
    json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": {"namespace": meta["namespace"], "name": name, "ownerReferences": [owner]},
    })
}

/// Writes the status of an object whose plan has changes.
pub async fn mark_planned(cluster: &Cluster, mut terraform: Value) {
    let meta = terraform["metadata"].clone();
    let condition = |kind, status| {
        json!({
            "type": kind, "status": status, "reason": "TerraformPlannedWithChanges", "message": "",
            "observedGeneration": meta["generation"], "lastTransitionTime": meta["creationTimestamp"],
        })
    };
    terraform["status"] = json!({
        "observedGeneration": meta["generation"],
        "lastPlannedGeneration": meta["generation"],
        "lastPlanAt": meta["creationTimestamp"],
        "lastSuccessfulReconcileAt": meta["creationTimestamp"],
        "plan": {"pending": "plan-sha256:00"},
        "conditions": [condition("Plan", "True"), condition("Ready", "Unknown")],
    });
    cluster.replace_status(&terraform).await;
}
