"""Takes one pod from its binding to its deletion, and reports its status as a kubelet does."""

import http.client
import logging
import math
import shutil
import threading
import time
from pathlib import Path

import kube
from node.claims import Claims
from node.container import Container, Surroundings
from node.images import Images
from node.network import NODE_ADDRESS, PodNetwork
from node.volumes import write_volumes
from node.waiting import WaitingError
from standin.clock import now

# A test sets this annotation to `kill`, `evict` or `lose`. The node removes it, and does that.
FAULT = "sandbox.claimform.dev/fault"
POLL_SECONDS = 0.5
EVICTION = {"reason": "Evicted", "message": "The node was low on resource: memory. "}


class Pod:
    """A pod that is bound to the node. Each has a thread of its own."""

    def __init__(
        self,
        manifest: kube.Json,
        client: kube.Client,
        images: Images,
        claims: Claims,
        pods: Path,
        logs: Path,
    ) -> None:
        metadata, spec = manifest["metadata"], manifest["spec"]
        self._manifest = manifest
        self._client = client
        self._claims = claims
        self._path = kube.POD.path_of(manifest)
        self._directory = pods / metadata["uid"]
        self._changed = threading.Event()
        self._lock = threading.Lock()
        log = logs / f"{metadata['namespace']}_{metadata['name']}"
        around = Surroundings(client, images, self._directory, log, self._changed.set)
        policy = spec["restartPolicy"]
        init_policy = "Never" if policy == "Never" else "OnFailure"
        self._init = [Container(it, init_policy, around) for it in spec.get("initContainers", [])]
        self._main = [Container(it, policy, around) for it in spec["containers"]]
        self._all = self._init + self._main
        self._network: PodNetwork | None = None
        self._start_time = now()
        self._kill_at = math.inf
        self._reported: kube.Json = {}
        self._is_removed = self._is_evicted = self._is_lost = False
        threading.Thread(target=self._run, daemon=True).start()

    def update(self, manifest: kube.Json) -> None:
        """Takes a version of the pod, unless a newer one has come as the answer to a write."""
        with self._lock:
            if _version(manifest) > _version(self._manifest):
                self._manifest = manifest
                self._changed.set()

    def remove(self) -> None:
        """Kills what is left of a pod that the API server no longer has."""
        self._is_removed = True
        self._changed.set()

    def _run(self) -> None:
        while not self._is_removed:
            self._changed.clear()
            try:
                self._sync()
                # A pod that has ended may stay for long, so it keeps no network and is not polled.
                is_idle = self._has_ended()
            except (OSError, http.client.HTTPException) as error:
                logging.info("%s: %s", self._path, error)
                is_idle = False
            if is_idle and self._network:
                self._network.disconnect()
            self._changed.wait(None if is_idle else POLL_SECONDS)
        self._kill()
        if self._network:
            self._network.disconnect()
        shutil.rmtree(self._directory, ignore_errors=True)

    def _sync(self) -> None:
        metadata = self._manifest["metadata"]
        if fault := metadata.get("annotations", {}).get(FAULT):
            self.update(
                self._client.merge(self._path, {"metadata": {"annotations": {FAULT: None}}})
            )
            self._suffer(fault)
        if self._is_lost:
            # This is all that the control plane says of a pod whose node has stopped answering.
            self._report(self._reported | {"conditions": self._reported_as_unready()})
            return
        for container in self._all:
            container.notice_exit()
        is_deleted = "deletionTimestamp" in metadata
        if is_deleted:
            self._stop_within(metadata["deletionGracePeriodSeconds"])
        elif not self._has_ended():
            self._keep_running()
        self._report(self._status())
        if is_deleted and self._has_ended() and metadata["deletionGracePeriodSeconds"]:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
            self._client.delete(self._path, options)

    def _suffer(self, fault: str) -> None:
        if fault not in ("kill", "evict", "lose"):
            logging.warning("%s: %s must be kill, evict or lose, not %s", self._path, FAULT, fault)
            return
        self._is_evicted |= fault == "evict"
        self._is_lost |= fault == "lose"
        if self._is_lost and self._network:
            self._network.disconnect()
        self._kill()

    def _kill(self) -> None:
        for container in self._all:
            container.kill()

    def _stop_within(self, seconds: int) -> None:
        """Asks the containers to stop. A second deletion can only bring the deadline forward."""
        if self._kill_at == math.inf:
            for container in self._all:
                container.terminate()
        self._kill_at = min(self._kill_at, time.monotonic() + seconds)
        if time.monotonic() >= self._kill_at:
            self._kill()

    def _keep_running(self) -> None:
        if not self._network:
            try:
                write_volumes(
                    self._client, self._claims, self._manifest, self._directory / "volumes"
                )
            except WaitingError as error:
                # A kubelet leaves such a pod without an address, and without a cause in its status.
                logging.info("%s: cannot mount a volume: %s", self._path, error)
                return
            self._network = PodNetwork()
        pod = self._manifest | {"status": self._addresses()}
        pending = [container for container in self._init if not container.has_succeeded]
        for container in pending[:1] or self._main:
            container.keep_running(pod, self._network)

    def _has_ended(self) -> bool:
        if self._is_evicted or self._kill_at < math.inf:
            return not any(container.is_running for container in self._all)
        init_failed = any(it.has_ended and not it.has_succeeded for it in self._init)
        return init_failed or all(container.has_ended for container in self._main)

    def _phase(self) -> str:
        if self._has_ended():
            return "Succeeded" if all(it.has_succeeded for it in self._main) else "Failed"
        return "Running" if all(container.has_started for container in self._main) else "Pending"

    def _addresses(self) -> kube.Json:
        addresses = {"hostIP": NODE_ADDRESS}
        if self._network:
            address = self._network.address
            addresses |= {"podIP": address, "podIPs": [{"ip": address}]}
        return addresses

    def _status(self) -> kube.Json:
        is_ready = all(container.is_ready for container in self._main)
        conditions = {
            "PodReadyToStartContainers": bool(self._network) and not self._has_ended(),
            "Initialized": all(container.has_succeeded for container in self._init),
            "ContainersReady": is_ready,
            "Ready": is_ready,
        }
        unstarted = "PodInitializing" if self._init else "ContainerCreating"
        status = self._addresses() | {
            "phase": self._phase(),
            "startTime": self._start_time,
            "conditions": [{"type": it, "status": str(holds)} for it, holds in conditions.items()],
            "initContainerStatuses": [
                it.status(unstarted) | {"ready": it.has_succeeded} for it in self._init
            ],
            "containerStatuses": [container.status(unstarted) for container in self._main],
        }
        if self._is_evicted:
            disruption = {"type": "DisruptionTarget", "status": "True"} | EVICTION
            status["conditions"].append(disruption | {"reason": "TerminationByKubelet"})
            status |= EVICTION
        return status

    def _reported_as_unready(self) -> list[kube.Json]:
        return [
            condition | {"status": "False"} if condition["type"] == "Ready" else condition
            for condition in self._reported.get("conditions", [])
        ]

    def _report(self, status: kube.Json) -> None:
        """Writes the status if it has changed, and keeps the conditions that others have set."""
        if status == self._reported:
            return
        manifest = self._manifest
        conditions = {it["type"]: it for it in manifest["status"].get("conditions", [])}
        for condition in status["conditions"]:
            if conditions.get(condition["type"], {}).get("status") != condition["status"]:
                conditions[condition["type"]] = condition | {"lastTransitionTime": now()}
        patch = {
            "metadata": {"resourceVersion": manifest["metadata"]["resourceVersion"]},
            "status": status | {"conditions": list(conditions.values())},
        }
        self.update(self._client.merge(f"{self._path}/status", patch))
        self._reported = status


def _version(manifest: kube.Json) -> int:
    return int(manifest["metadata"]["resourceVersion"])
