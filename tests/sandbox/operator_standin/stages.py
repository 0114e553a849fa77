"""Decides which task comes next. The operator calls a task and its progress a stage."""

import kube
from standin.clock import now

TASKS = ("setup", "init", "plan", "apply")
DELETE = "-delete"
# The stage that follows the last task has this in place of a task's name.
NO_TASK = ""
DELETE_PHASES = ("initializing-delete", "deleting", "deleted")
RETRY_LABEL = "kubernetes.io/change-cause"
CREATED, EDITED, DELETED = "TF_RESOURCE_CREATED", "GENERATION_CHANGE", "TF_RESOURCE_DELETED"
# The stop time of a task that has not stopped.
EPOCH = "1970-01-01T00:00:00Z"


def begin(terraform: kube.Json, task: str, reason: str) -> None:
    """Replaces the object's stage with one that starts now."""
    time, is_last = now(), task == NO_TASK
    is_first_deletion = terraform["status"]["phase"] == "initializing-delete"
    terraform["status"]["stage"] = {
        "generation": terraform["metadata"]["generation"],
        "podType": task,
        "reason": reason,
        "state": "complete" if is_last else "initializing",
        "interruptible": is_last
        or (task.startswith("setup") and reason != CREATED and not is_first_deletion),
        "startTime": time,
        "stopTime": time if is_last else EPOCH,
    }


def advance(terraform: kube.Json) -> bool:
    """Begins another stage in the object's status if one is due, and returns whether it did."""
    metadata, status = terraform["metadata"], terraform["status"]
    stage = status["stage"]
    if "deletionTimestamp" in metadata and status["phase"] not in DELETE_PHASES:
        status["phase"] = "initializing-delete"
    is_new_generation = stage["generation"] != metadata["generation"]

    cause = metadata.get("labels", {}).get(RETRY_LABEL)
    if cause not in (None, status.get("retryEventReason")):
        # This forgets a deletion, so a deleted object goes on with the tasks that create.
        status |= {"phase": "initializing", "retryEventReason": cause, "retryTimestamp": now()}
        if not is_new_generation:
            begin(terraform, "setup" if cause.endswith(".setup") else "init", cause)
            return True

    # This state lasts only until the pod is first seen, so it does not protect a running task.
    if stage["state"] == "in-progress" and not stage["interruptible"]:
        return False
    if is_new_generation and status["phase"] in DELETE_PHASES:
        begin(terraform, f"setup{DELETE}", DELETED)
    elif is_new_generation:
        status["phase"] = "initializing"
        begin(terraform, "setup", EDITED)
    elif stage["state"] == "complete" and stage["podType"] != NO_TASK:
        begin(terraform, _after(stage["podType"]), f"COMPLETED_{stage['podType'].upper()}")
    else:
        return False
    return True


def plan_again(terraform: kube.Json) -> None:
    """Goes back from an apply to the plan before it."""
    if terraform["status"]["stage"]["podType"].endswith(DELETE):
        begin(terraform, f"plan{DELETE}", "RESTARTED_DELETE_WORKFLOW")
    else:
        begin(terraform, "plan", "RESTARTED_WORKFLOW")


def _after(task: str) -> str:
    name = task.removesuffix(DELETE)
    later = TASKS[TASKS.index(name) + 1 :]
    return later[0] + task.removeprefix(name) if later else NO_TASK
