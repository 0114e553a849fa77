//! Finds out from a runner pod, or from its absence, that a run cannot start or finish.
//!
//! tofu-controller reports none of this. Once a pod has an address, it waits for that address to
//! answer for as long as it runs, and meanwhile ignores every change to the object.

use k8s_openapi::jiff::SignedDuration;
use kube::core::{DynamicObject, ObjectMeta};
use serde_json::Value;

use super::conditions::{Conditions, time};
use crate::engine::run_under_way::{PATIENCE_WHILE_STARTING, RunUnderWay, RunnerProblem};
use crate::objects::{Key, Kind, shortened};

/// The label that every runner pod has.
pub const RUNNER_POD_LABEL: &str = "infra.contrib.fluxcd.io/terraform";
const POD_SUFFIX: &str = "-tf-runner";
/// How long a pod may be absent or unreachable before the claim says so.
const PATIENCE: SignedDuration = SignedDuration::from_secs(30);
/// The messages of the Ready condition that come only after the pod has been created.
const STEPS_IN_THE_POD: &[&str] = &["Initializing", "Terraform Planning", "Applying"];
/// The reasons for which a container waits while nothing is wrong.
const STARTING: &[&str] = &["ContainerCreating", "PodInitializing"];

/// A runner pod, trimmed to what is wrong with it.
#[derive(Clone, Debug)]
pub struct RunnerPod {
    pub meta: ObjectMeta,
    /// It matters only while a run needs the pod.
    pub problem: Option<RunnerProblem>,
}

impl RunUnderWay {
    /// Reads it from the conditions. These can look the same while a plan only waits, so the caller
    /// must rule that out.
    pub(super) fn of(conditions: &Conditions) -> Option<Self> {
        let has_had_a_pod = STEPS_IN_THE_POD.contains(&conditions.message("Ready"));
        // An edit that is still in the queue has no run yet, but one during a run does not end it.
        let has_begun = conditions.is("Reconciling", "True")
            || (has_had_a_pod && conditions.status("Reconciling") == "True");
        let since = conditions
            .changed_at("Ready")
            .max(conditions.changed_at("Reconciling"))?;
        (has_begun && conditions.status("Ready") == "Unknown").then_some(Self {
            since,
            has_had_a_pod,
            is_dropped: false,
        })
    }

    /// Reads a run that was asked for by an annotation, if it has not got as far as a pod. If that pod
    /// is refused, the request counts as handled, and only the Ready condition is left of the run.
    pub(super) fn of_request(conditions: &Conditions) -> Option<Self> {
        let is_starting = conditions.status("Ready") == "Unknown"
            && conditions.reason("Ready") == "Progressing"
            && !STEPS_IN_THE_POD.contains(&conditions.message("Ready"));
        Some(Self {
            since: conditions.changed_at("Ready").filter(|_| is_starting)?,
            has_had_a_pod: false,
            is_dropped: conditions.status("Reconciling") != "True",
        })
    }

    /// Returns what keeps the run from going on. `pod` is the pod with this key, if it exists.
    pub(in crate::engine) fn problem(
        self,
        key: &Key,
        pod: Option<&RunnerPod>,
    ) -> Option<RunnerProblem> {
        let message = match pod {
            Some(pod) => return pod.problem.clone(),
            None if self.has_had_a_pod => lost(key, "has gone"),
            None => format!(
                "its runner, {key}, has not been created. A quota, Pod Security or an admission \
                 policy may have refused it, and tofu-controller's log says which. The run starts \
                 once the platform team has removed the cause"
            ),
        };
        Some(RunnerProblem {
            since: self.since,
            patience: PATIENCE,
            message,
        })
    }
}

/// Returns the key of the pod that runs the `Terraform` object with this key.
pub fn runner_pod_key(object: &Key) -> Key {
    Kind::Pod.key(&object.namespace, &format!("{}{POD_SUFFIX}", object.name))
}

impl RunnerPod {
    /// Reads a pod.
    pub fn read(pod: DynamicObject) -> Self {
        Self {
            problem: find_problem(&pod),
            meta: ObjectMeta {
                namespace: pod.metadata.namespace,
                name: pod.metadata.name,
                resource_version: pod.metadata.resource_version,
                ..ObjectMeta::default()
            },
        }
    }

    /// Returns the name of the `Terraform` object that it runs.
    pub fn object_name(&self) -> Option<&str> {
        self.meta.name.as_deref()?.strip_suffix(POD_SUFFIX)
    }
}

fn lost(key: &Key, what: &str) -> String {
    format!(
        "its runner, {key}, {what}, and tofu-controller will wait for it for ever. The platform \
         team must make sure that the pod has stopped and is deleted, and then restart \
         tofu-controller. If it was applying, no other plan is applied until a person approves it"
    )
}

fn find_problem(pod: &DynamicObject) -> Option<RunnerProblem> {
    let (key, status) = (Kind::Pod.key_of(&pod.metadata), &pod.data["status"]);
    let created = pod.metadata.creation_timestamp.as_ref()?.0;
    let conditions = Conditions::of(pod);
    let unready_since = conditions.changed_at("Ready").unwrap_or(created);
    let lists = ["initContainerStatuses", "containerStatuses"];
    let containers = lists.iter().filter_map(|it| status[it].as_array());
    let mut waiting = containers.flatten().map(|it| &it["state"]["waiting"]);
    let error = waiting.find(|it| {
        it["reason"]
            .as_str()
            .is_some_and(|r| !STARTING.contains(&r))
    });
    let text = |value: &Value| shortened(value.as_str().unwrap_or_default());

    let (since, patience, message) = if let Some(deadline) = &pod.metadata.deletion_timestamp {
        let what = "has been deleted, and its node has not confirmed that";
        (deadline.0, PATIENCE, lost(&key, what))
    } else if matches!(status["phase"].as_str(), Some("Failed" | "Succeeded")) {
        let what = match status["reason"].as_str() {
            Some(reason) => format!("has stopped ({reason})"),
            None => "has stopped".to_owned(),
        };
        (unready_since, PATIENCE, lost(&key, &what))
    } else if let Some(error) = error {
        // The kubelet alternates between these two, and the claim's message should stand still.
        let cause = match error["reason"].as_str() {
            Some("ErrImagePull" | "ImagePullBackOff") => {
                format!("the image {} cannot be pulled", unpulled_image(status))
            }
            _ => format!("{}: {}", text(&error["reason"]), text(&error["message"])),
        };
        let message = format!(
            "its runner, {key}, cannot start: {cause}. The run goes on once the platform team has \
             removed the cause. If that takes a change to the pod, they must also delete the pod \
             and restart tofu-controller"
        );
        (created, SignedDuration::ZERO, message)
    } else if conditions.status("PodScheduled") == "False" {
        let message = format!(
            "its runner, {key}, cannot be scheduled. The run goes on once a node has room for it. \
             If that takes a change to the pod, the platform team must also delete the pod and \
             restart tofu-controller. The scheduler says: {}",
            conditions.message("PodScheduled")
        );
        (created, PATIENCE_WHILE_STARTING, message)
    } else if status["phase"] == "Pending" && pod.data["spec"]["nodeName"].is_string() {
        let message = format!(
            "its runner, {key}, has not started yet. A large image or a volume that cannot be \
             mounted does this, and the pod's Events tell the platform team which"
        );
        let scheduled = conditions.changed_at("PodScheduled");
        (
            scheduled.unwrap_or(created),
            PATIENCE_WHILE_STARTING,
            message,
        )
    } else if status["phase"] == "Running" && conditions.status("Ready") == "False" {
        let started = time(&status["startTime"]).unwrap_or(created);
        let message = format!(
            "its runner, {key}, is not ready, so its node may be down. The run goes on if the \
             node comes back. If it will not, the platform team must shut the node down, delete \
             the pod, and restart tofu-controller"
        );
        (unready_since.max(started), PATIENCE / 2, message)
    } else {
        return None;
    };
    Some(RunnerProblem {
        since,
        patience,
        message,
    })
}

fn unpulled_image(status: &Value) -> &str {
    let lists = ["initContainerStatuses", "containerStatuses"];
    let mut containers = lists
        .iter()
        .filter_map(|it| status[it].as_array())
        .flatten();
    let waiting = containers.find(|it| it["state"]["waiting"].is_object());
    waiting
        .and_then(|it| it["image"].as_str())
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn problem_of(status: &Value, deleted_at: Option<&str>) -> Option<RunnerProblem> {
        let metadata = json!({
            "namespace": "ns", "name": "a-tf-runner",
            "creationTimestamp": "2030-01-01T00:00:00Z", "deletionTimestamp": deleted_at,
        });
        let pod = json!({"metadata": metadata, "spec": {"nodeName": "n"}, "status": status});
        RunnerPod::read(serde_json::from_value(pod).unwrap()).problem
    }

    #[test]
    fn a_failed_pod_shows_within_a_minute_and_a_slow_one_later() {
        let waits = |reason| {
            let state = json!({"waiting": {"reason": reason, "message": "no such Secret"}});
            json!({"phase": "Pending", "initContainerStatuses": [{"image": "ours", "state": state}]})
        };
        let is = |phase, kind, status| {
            let condition = json!({"type": kind, "status": status, "message": "no room"});
            json!({"phase": phase, "conditions": [condition]})
        };
        for (status, words) in [
            (waits("ErrImagePull"), "the image ours cannot be pulled"),
            (waits("ImagePullBackOff"), "the image ours cannot be pulled"),
            (waits("CreateContainerConfigError"), ": no such Secret"),
            (waits("PodInitializing"), "has not started yet"),
            (is("Pending", "PodScheduled", "False"), "says: no room"),
            (is("Running", "Ready", "False"), "node may be down"),
            (
                json!({"phase": "Failed", "reason": "Evicted"}),
                "has stopped (Evicted)",
            ),
        ] {
            let problem = problem_of(&status, None).unwrap();
            assert!(problem.message.contains(words), "{}", problem.message);
            let may_be_slow = ["has not started yet", "says: no room"].contains(&words);
            assert_eq!(problem.patience > SignedDuration::from_mins(1), may_be_slow);
        }
        let healthy = is("Running", "Ready", "True");
        assert_eq!(problem_of(&healthy, None), None);
        // A deleted pod has until its deadline to save the state.
        let deadline = "2030-01-01T00:05:00Z";
        let deleted = problem_of(&healthy, Some(deadline)).unwrap();
        assert_eq!(deleted.since, deadline.parse().unwrap());
    }

    #[test]
    fn a_missing_pod_is_a_problem_only_once_its_run_has_begun() {
        let message = |step: &str, reconciled_generation: i64| {
            let at = "2030-01-01T00:00:00Z";
            let object = json!({"metadata": {"generation": 2}, "status": {"conditions": [
                {"type": "Ready", "status": "Unknown", "message": step, "lastTransitionTime": at},
                {"type": "Reconciling", "status": "True", "observedGeneration": reconciled_generation},
            ]}});
            let run = RunUnderWay::of(&Conditions::of(&serde_json::from_value(object).unwrap()));
            Some(run?.problem(&Kind::Pod.key("ns", "a"), None)?.message)
        };
        assert_eq!(message("Reconciliation in progress", 1), None);
        let refused = message("Reconciliation in progress", 2).unwrap();
        assert!(refused.contains("has not been created"), "{refused}");
        let lost = message("Applying", 1).unwrap();
        assert!(lost.contains("restart tofu-controller"), "{lost}");
    }
}
