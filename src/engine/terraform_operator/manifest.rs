//! The `Terraform` object that terraform-operator starts a stage's pods from.

use k8s_openapi::jiff::Timestamp;
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::job::Job;
use super::order::Order;
use super::task_image::TaskImage;
use crate::api::{JsonMap, labels};
use crate::engine::desired::DesiredStage;
use crate::engine::history::Moment;
use crate::engine::mode::Mode;
use crate::engine::stage::prerequisites::DEFAULT_ACCOUNT;
use crate::engine::stage::settings::{eviction_annotations, merge_value};
use crate::engine::stage::state::label_state;
use crate::engine::stage::wrapper::{Additions, items_mut, make_env_optional, variable};
use crate::engine::wrapper::{SETTINGS_VARIABLE, Settings};

/// The operator runs every task as this user and group.
const TASK_USER: u32 = 2000;

/// Returns the object's spec.
pub fn spec(stage: &DesiredStage, inputs: Option<&str>, mode: Mode) -> JsonMap {
    let job = Job::new(stage, inputs, mode);
    let (pod, mut options) = (&job.spec["runnerPodTemplate"], json!({"for": ["*"]}));
    for (part, fields) in [
        ("metadata", &["labels", "annotations"][..]),
        ("spec", &["env", "envFrom", "volumes", "volumeMounts"]),
    ] {
        for field in fields.iter().filter(|it| !pod[part][it].is_null()) {
            options[field] = pod[part][field].clone();
        }
    }
    // Kubernetes would expand `$(NAME)` and `$$`, and tofu-controller passes these values on as they are.
    for value in items_mut(&mut options, "env").filter_map(|it| it.get_mut("value")) {
        if let Value::String(text) = value {
            *text = text.replace('$', "$$");
        }
    }
    let account = job.spec["serviceAccountName"].as_str();
    let fields = [
        ("terraformModule", json!({"inline": job.as_module()})),
        ("serviceAccount", account.unwrap_or(DEFAULT_ACCOUNT).into()),
        ("taskOptions", json!([options])),
        ("ignoreDelete", true.into()),
        // Otherwise each run would leave a ConfigMap, two Secrets, a Role and its binding.
        ("keepLatestPodsOnly", true.into()),
    ];
    fields
        .map(|(name, value)| (name.to_owned(), value))
        .into_iter()
        .collect()
}

/// Gives every task of an object this item of `env`.
pub fn add_variable(object: &mut Value, variable: &Value) {
    merge_value(
        &mut object["spec"]["taskOptions"][0],
        json!({"env": [variable]}),
    );
}

/// Adds what is no input to an object that is about to be written, in place of the `current` one.
pub fn complete(
    object: &mut Value,
    current: Option<&ObjectMeta>,
    additions: &Additions,
    now: Timestamp,
) {
    let mut job = Job::of(&object["spec"]).unwrap_or_default();
    if additions.unlists_state {
        label_state(&mut job.spec, &object["metadata"]["name"]);
        object["spec"]["terraformModule"]["inline"] = job.as_module().into();
    }
    object["metadata"]["annotations"][labels::INTERVAL] = job.spec["interval"].clone();
    let annotations = &mut object["spec"]["taskOptions"][0]["annotations"];
    let theirs = std::mem::replace(annotations, eviction_annotations());
    if theirs.is_object() {
        merge_value(annotations, theirs);
    }
    // The operator's schema refuses an object that has no image, so its own images can never run.
    if let Some(wrapper) = &additions.wrapper
        && let Ok(TaskImage { tagged, tag }) = TaskImage::parse(&wrapper.image)
    {
        object["spec"]["terraformVersion"] = tag.into();
        object["spec"]["images"] = json!({
            "setup": {"image": wrapper.image},
            "script": {"image": wrapper.image},
            "terraform": {"image": tagged},
        });
        // The operator lets every task read ConfigMaps.
        let settings = Settings {
            env_sources: make_env_optional(&mut object["spec"]["taskOptions"][0], false),
            ..wrapper.settings.clone()
        };
        add_variable(object, &variable(SETTINGS_VARIABLE, &settings));
    }
    let order = Order {
        destroys_on_deletion: job.spec["destroyResourcesOnDeletion"] == true,
        ..Order::default()
    };
    start_run(object, current, order, now);
}

/// Makes a manifest or a patch start a run with this order. Only a new generation does that safely,
/// and the tasks ignore `backend`, so it gets a comment that it has never had.
pub(super) fn start_run(
    body: &mut Value,
    current: Option<&ObjectMeta>,
    mut order: Order,
    now: Timestamp,
) {
    let version = current.and_then(|it| it.resource_version.as_deref());
    body["spec"]["backend"] = format!("# run {}", version.unwrap_or("0")).into();
    order.at = Some(Moment::of(now));
    order.add_to(body);
}

/// Returns a pod like those that the operator makes, with the fields that admission depends on.
pub fn task_pod(namespace: &str, defaults: &Value, image: Option<&str>) -> Value {
    let account = defaults["serviceAccountName"]
        .as_str()
        .filter(|it| !it.contains('{'));
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"generateName": "claimform-doctor-", "namespace": namespace},
        "spec": {
            "serviceAccountName": account.unwrap_or(DEFAULT_ACCOUNT),
            "securityContext": {"fsGroup": TASK_USER},
            "containers": [{
                "name": "task",
                "image": image.unwrap_or("task"),
                "securityContext": {"runAsUser": TASK_USER, "runAsGroup": TASK_USER, "runAsNonRoot": true},
            }],
        },
    })
}
