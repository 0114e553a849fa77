//! Sets the runner pod's defaults. They make an eviction rare, and give OpenTofu time to save its
//! state when one happens.

use serde_json::{Value, json};

use crate::engine::stage::settings::{self, eviction_annotations};

/// The pod's termination grace period. The runner interrupts OpenTofu on SIGTERM and kills it 60
/// seconds later, so this must be longer.
const GRACE_SECONDS: u32 = 90;
/// The pod's resource requests. A node that is short of memory first evicts the pods that are
/// furthest over their request.
const REQUESTS: [(&str, &str); 2] = [("cpu", "100m"), ("memory", "512Mi")];

/// Fills in the pod's fields that a `Terraform.spec` leaves unset.
///
/// These defaults are not part of a stage's settings. They do not affect what is built, so a change
/// to them must not invalidate a waiting plan or interrupt an approved apply.
pub fn add_pod_defaults(spec: &mut Value) {
    let mut defaults = json!({"runnerTerminationGracePeriodSeconds": GRACE_SECONDS});
    let limits = &spec["runnerPodTemplate"]["spec"]["resources"]["limits"];
    // Set no request where there is a limit. Kubernetes then uses the limit as the request, and it
    // refuses a request that is above the limit.
    for (resource, amount) in REQUESTS {
        if limits[resource].is_null() {
            defaults["runnerPodTemplate"]["spec"]["resources"]["requests"][resource] =
                amount.into();
        }
    }
    // Protect only a pod that ends with its run. One that stays would keep an autoscaler from ever
    // removing its node.
    if spec["alwaysCleanupRunnerPod"] != false {
        defaults["runnerPodTemplate"]["metadata"]["annotations"] = eviction_annotations();
    }
    settings::merge_value(&mut defaults, spec.take());
    *spec = defaults;
}
