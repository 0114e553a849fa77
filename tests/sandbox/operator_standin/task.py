"""Runs one task's pod as a local process, and reports the pod's status as a kubelet does."""

import http.client
import logging
import math
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import kube
from engines import TASK_ARGUMENTS
from node.inputs import environment
from node.pod import FAULT
from node.waiting import WaitingError
from operator_standin.pods import CONTAINER
from operator_standin.process import Process
from standin.clock import now

# The wait after a request has failed, or while a Secret or ConfigMap is missing.
RETRY_SECONDS = 0.5


@dataclass(frozen=True)
class Host:
    """What all tasks share."""

    client: kube.Client
    program: Path
    volumes: Path
    logs: Path


class Task:
    """A task's pod. Each has a thread of its own, which sleeps until something happens."""

    def __init__(self, pod: kube.Json, host: Host) -> None:
        self._pod = pod
        self._host = host
        self._path = kube.POD.path_of(pod)
        self._changed = threading.Event()
        self._process: Process | None = None
        self._started_at = ""
        self._kill_at = math.inf
        self._reported: kube.Json = {}
        self._is_removed = False
        threading.Thread(target=self._run, daemon=True).start()

    def update(self, pod: kube.Json) -> None:
        self._pod = pod
        self._changed.set()

    def remove(self) -> None:
        """Stops the process of a pod that the API server no longer has."""
        self._is_removed = True
        self._changed.set()

    def _run(self) -> None:
        while True:
            self._changed.clear()
            try:
                if self._sync():
                    return
                # Once the deadline has passed, this waits a little for the kill to take effect.
                left = max(self._kill_at - time.monotonic(), RETRY_SECONDS)
                wait = None if left == math.inf else left
            except (OSError, http.client.HTTPException, WaitingError) as error:
                logging.info("%s: %s", self._path, error)
                wait = RETRY_SECONDS
            self._changed.wait(wait)

    def _sync(self) -> bool:
        """Acts on the pod as it is now, and returns whether nothing is left to do."""
        metadata = self._pod["metadata"]
        is_deleted = self._is_removed or "deletionTimestamp" in metadata
        if not self._process and not is_deleted:
            self._start()
        if self._process and self._process.exit_code is None:
            if is_deleted:
                self._stop_within(metadata.get("deletionGracePeriodSeconds", 0))
            elif fault := metadata.get("annotations", {}).get(FAULT):
                self._suffer(fault)
            return False
        if self._process and not self._is_removed:
            self._report_exit(self._process.exit_code)
        if is_deleted and not self._is_removed:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
            self._host.client.delete(self._path, options)
        # The API server deletes a pod that has ended without waiting for its kubelet, but this
        # one may have been deleted just before it ended.
        return is_deleted

    def _start(self) -> None:
        metadata = self._pod["metadata"]
        try:
            env = environment(self._host.client, self._pod, self._pod["spec"]["containers"][0])
        except WaitingError as error:
            self._report("Pending", {"waiting": {"reason": error.reason, "message": str(error)}})
            raise
        volume = self._host.volumes / env["TFO_RESOURCE_UUID"]
        volume.mkdir(parents=True, exist_ok=True)
        # The phase comes first, because the operator reaps an old generation's pod until it runs.
        self._started_at = now()
        self._report("Running", {"running": {"startedAt": self._started_at}})
        self._process = Process(
            [self._host.program, *TASK_ARGUMENTS],
            {"HOSTNAME": metadata["name"]} | env | {"TFO_ROOT_PATH": str(volume)},
            self._host.logs / f"{metadata['namespace']}_{metadata['name']}_{CONTAINER}.log",
            self._changed.set,
        )

    def _stop_within(self, seconds: int) -> None:
        """Asks the process to stop. A second deletion can only bring the deadline forward."""
        if self._kill_at == math.inf:
            self._process.terminate()
        self._kill_at = min(self._kill_at, time.monotonic() + seconds)
        if time.monotonic() >= self._kill_at:
            self._process.kill()

    def _suffer(self, fault: str) -> None:
        self._host.client.merge(self._path, {"metadata": {"annotations": {FAULT: None}}})
        if fault == "kill":
            self._process.kill()
        else:
            logging.warning("%s: without a node, %s must be kill, not %s", self._path, FAULT, fault)

    def _report_exit(self, code: int) -> None:
        if "terminated" in self._reported:
            return
        ending = {
            "exitCode": code,
            "reason": "Error" if code else "Completed",
            "startedAt": self._started_at,
            "finishedAt": now(),
        }
        self._report("Failed" if code else "Succeeded", {"terminated": ending})

    def _report(self, phase: str, state: kube.Json) -> None:
        if state == self._reported:
            return
        container = {
            "name": CONTAINER,
            "image": self._pod["spec"]["containers"][0]["image"],
            "imageID": "",
            "ready": phase == "Running",
            "restartCount": 0,
            "state": state,
        }
        status = {"phase": phase, "containerStatuses": [container]}
        self._host.client.merge(f"{self._path}/status", {"status": status})
        self._reported = state
