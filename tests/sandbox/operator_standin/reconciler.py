"""Creates the pod of an object's current task, and copies that pod's progress to the status."""

import copy
import random
import string

import kube
from operator_standin import pods, stages
from standin.clock import now
from standin.work_queue import Key, RunError

FINALIZER = "finalizer.tf.galleybytes.com"
LONGEST_PREFIX = 54
# What a phase becomes when a pod is created, and when the last task has succeeded.
STARTED = {"initializing": "running", "initializing-delete": "deleting"}
FINISHED = {"running": "completed", "deleting": "deleted"}
# The state of a stage whose pod has ended. Before that, the state is the pod's phase.
ENDED = {"Succeeded": "complete", "Failed": "failed"}
# A merge patch keeps whatever it does not name, and a new stage has none of these.
POD_FIELDS = dict.fromkeys(("podName", "podUID", "message"))


class Reconciler:
    def __init__(self, client: kube.Client) -> None:
        self._client = client
        # The newest generation whose first pod was created, by the object's UID. The real operator
        # makes a generation's volume, ConfigMap and Role only then, and later pods need them.
        self._prepared: dict[str, int] = {}

    def reconcile(self, key: Key) -> None:
        """Takes steps until one changes nothing. Each is a write, as in the real operator."""
        path = kube.OPERATOR_TERRAFORM.path(*key)
        terraform = self._client.find(path)
        if not terraform:
            return
        owned = self._client.select(
            kube.POD, key.namespace, {pods.RESOURCE_LABEL: pods.resource_label(terraform)}
        )
        while not self._change_finalizer(terraform):
            before = copy.deepcopy(terraform.get("status"))
            self._step(terraform, owned)
            if (status := terraform["status"]) == before:
                break
            patch = {
                "metadata": {"uid": terraform["metadata"]["uid"]},
                "status": status | {"stage": POD_FIELDS | status["stage"]},
            }
            terraform = self._client.merge(f"{path}/status", patch)
            if before and before["stage"]["state"] == status["stage"]["state"] == "failed":
                # Every further step could give this stage a later stop time.
                break
        if terraform["spec"].get("keepLatestPodsOnly"):
            self._reap_old_generations(terraform, owned)

    def _change_finalizer(self, terraform: kube.Json) -> bool:
        """Adds or removes the operator's finalizer if it must, and returns whether it did."""
        metadata = terraform["metadata"]
        finalizers = metadata.get("finalizers", [])
        is_done = terraform.get("status", {}).get("phase") == "deleted"
        is_wanted = not (is_done or terraform["spec"].get("ignoreDelete"))
        if is_wanted == (FINALIZER in finalizers):
            return False
        others = [it for it in finalizers if it != FINALIZER]
        patch = {
            "resourceVersion": metadata["resourceVersion"],
            "finalizers": [*others, FINALIZER] if is_wanted else others,
        }
        self._client.merge(kube.OPERATOR_TERRAFORM.path_of(terraform), {"metadata": patch})
        return True

    def _step(self, terraform: kube.Json, owned: list[kube.Json]) -> None:
        """Changes the status in place. It keeps `owned`, the object's pods, up to date."""
        status = terraform.setdefault("status", {})
        if not status.get("podNamePrefix"):
            prefix = _pod_name_prefix(terraform["metadata"]["name"])
            status |= {"podNamePrefix": prefix, "phase": "initializing"}
            status["lastCompletedGeneration"] = 0
            stages.begin(terraform, "setup", stages.CREATED)
            return
        if status["phase"] == "deleted" or stages.advance(terraform):
            return
        stage = status["stage"]
        if stage["podType"] == stages.NO_TASK:
            status["phase"] = FINISHED.get(status["phase"], status["phase"])
        elif _has_lost_failed_apply(stage, owned):
            stages.plan_again(terraform)
            for pod in [it for it in owned if _generation(it) == stage["generation"]]:
                self._delete_unless_running(pod, owned)
        elif pod := _current_pod(terraform, owned):
            self._follow(terraform, pod)
        elif stage["state"] == "in-progress":
            stage["state"] = "initializing"
        else:
            owned.append(self._create_pod(terraform))
            status["phase"] = STARTED.get(status["phase"], status["phase"])
            stage["state"] = "in-progress"

    def _create_pod(self, terraform: kube.Json) -> kube.Json:
        uid, stage = terraform["metadata"]["uid"], terraform["status"]["stage"]
        if stage["reason"] in (stages.CREATED, stages.EDITED, stages.DELETED):
            self._prepared[uid] = stage["generation"]
        elif self._prepared.get(uid) != stage["generation"]:
            raise RunError("NotPrepared", "this generation's first task was skipped")
        return self._client.create(kube.POD, pods.task_pod(terraform))

    def _follow(self, terraform: kube.Json, pod: kube.Json) -> None:
        spec, stage = terraform["spec"], terraform["status"]["stage"]
        name, phase = pod["metadata"]["name"], pod["status"]["phase"]
        stage["podName"], stage["podUID"] = name, pod["metadata"]["uid"]
        stage["message"] = f"The pod {name} is in the phase {phase}."
        stage["state"] = ENDED.get(phase, phase)
        if phase in ENDED:
            stage["stopTime"] = now()
        keeps_pods = spec.get("keepCompletedPods") or spec.get("keepLatestPodsOnly")
        if phase == "Succeeded" and not keeps_pods:
            self._client.delete(kube.POD.path_of(pod))

    def _reap_old_generations(self, terraform: kube.Json, owned: list[kube.Json]) -> None:
        current = terraform.get("status", {}).get("stage", {}).get("generation", 0)
        for pod in [it for it in owned if _generation(it) < current]:
            self._delete_unless_running(pod, owned)

    def _delete_unless_running(self, pod: kube.Json, owned: list[kube.Json]) -> None:
        if pod["status"]["phase"] != "Running" and "deletionTimestamp" not in pod["metadata"]:
            # The pod may have started since it was read.
            unchanged = {"resourceVersion": pod["metadata"]["resourceVersion"]}
            self._client.delete(kube.POD.path_of(pod), {"preconditions": unchanged})
            owned.remove(pod)


def _pod_name_prefix(name: str) -> str:
    suffix = "".join(random.choices(string.ascii_lowercase + string.digits, k=8))
    return f"{name[:LONGEST_PREFIX].rstrip('-.')}-{suffix}"


def _generation(pod: kube.Json) -> int:
    return int(pod["metadata"]["labels"][pods.GENERATION_LABEL])


def _has_lost_failed_apply(stage: kube.Json, owned: list[kube.Json]) -> bool:
    is_failed_apply = stage["state"] == "failed" and stage["podType"].startswith("apply")
    return is_failed_apply and all(pod["metadata"]["name"] != stage["podName"] for pod in owned)


def _current_pod(terraform: kube.Json, owned: list[kube.Json]) -> kube.Json | None:
    """Returns the stage's pod. One from before the second of the last retry does not count."""
    name, since = pods.generate_name(terraform), terraform["status"].get("retryTimestamp", "")
    for pod in owned:
        metadata = pod["metadata"]
        if metadata["generateName"] == name and metadata["creationTimestamp"] >= since:
            return pod
    return None
