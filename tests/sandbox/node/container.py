"""Starts and restarts one container of a pod, and keeps its status."""

import http.client
import json
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import kube
from control_plane import IN_CLUSTER_PORT
from node import launch
from node.images import Image, Images
from node.inputs import CONFIG_ERROR, environment, expand
from node.isolation import SYSTEM_PATH
from node.network import PodNetwork
from node.volumes import is_writable
from node.waiting import WaitingError
from standin.clock import now
from supervisor import LOOPBACK

FIRST_BACKOFF_SECONDS, LONGEST_BACKOFF_SECONDS = 10, 300
# How long a failed pull or an exit is shown, before the status says that the node backs off.
SHOWN_SECONDS = 2
LOG_TAIL_BYTES = 2048


@dataclass(frozen=True)
class Surroundings:
    """What a pod provides to each of its containers."""

    client: kube.Client
    images: Images
    directory: Path
    logs: Path
    on_exit: Callable[[], None]


class Container:
    def __init__(self, spec: kube.Json, restart_policy: str, around: Surroundings) -> None:
        self._spec = spec
        self._restart_policy = restart_policy
        self._around = around
        self._directory = around.directory / "containers" / spec["name"]
        self._log = around.logs.with_name(f"{around.logs.name}_{spec['name']}.log")
        self._log_start = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._starts = self._failed_pulls = 0
        self._failed_at = self._next_try = 0.0
        self._image_id = ""
        self._last_state: kube.Json = {}
        self.state: kube.Json = {}
        self.is_ready = False

    @property
    def is_running(self) -> bool:
        return "running" in self.state

    @property
    def has_started(self) -> bool:
        return self._starts > 0

    @property
    def has_succeeded(self) -> bool:
        return self.state.get("terminated", {}).get("exitCode") == 0

    @property
    def has_ended(self) -> bool:
        """Whether it has exited, and its restart policy leaves it so."""
        if self._restart_policy == "OnFailure":
            return self.has_succeeded
        return self._restart_policy == "Never" and "terminated" in self.state

    def status(self, unstarted_reason: str) -> kube.Json:
        return {
            "name": self._spec["name"],
            "image": self._spec["image"],
            "imageID": self._image_id,
            "ready": self.is_ready,
            "started": self.is_running,
            "restartCount": max(self._starts - 1, 0),
            "state": self.state or {"waiting": {"reason": unstarted_reason}},
            "lastState": self._last_state,
        }

    def keep_running(self, pod: kube.Json, network: PodNetwork) -> None:
        """Starts the container if it is due, and probes it until it is ready."""
        if self.is_running:
            self.is_ready = self.is_ready or self._passes_readiness_probe(network.address)
        elif self.has_ended:
            return
        elif time.monotonic() >= self._next_try:
            self._try_to_start(pod, network)
        elif time.monotonic() >= self._failed_at + SHOWN_SECONDS:
            self._show_backoff()

    def notice_exit(self) -> None:
        if not self.is_running or (code := self._process.returncode) is None:
            return
        reasons = {0: "Completed", launch.START_ERROR: "StartError"}
        self.state = {
            "terminated": {
                "exitCode": code if code >= 0 else 128 - code,
                "reason": reasons.get(code, "Error"),
                "message": self._termination_message(code),
                "startedAt": self.state["running"]["startedAt"],
                "finishedAt": now(),
            }
        }
        self.is_ready = False
        self._back_off(self._starts - 1)

    def terminate(self) -> None:
        if self.is_running:
            self._process.terminate()

    def kill(self) -> None:
        if self.is_running:
            self._process.send_signal(signal.SIGUSR1)
            self._process.wait()
            self.notice_exit()

    def _back_off(self, failures: int) -> None:
        delay = FIRST_BACKOFF_SECONDS * 2 ** (failures - 1) if failures else 0
        self._failed_at = time.monotonic()
        self._next_try = self._failed_at + min(delay, LONGEST_BACKOFF_SECONDS)

    def _show_backoff(self) -> None:
        if "terminated" in self.state:
            message = f"back-off restarting failed container={self._spec['name']}"
            self._enter({"waiting": {"reason": "CrashLoopBackOff", "message": message}})
        elif self.state["waiting"]["reason"] == "ErrImagePull":
            cause = self.state["waiting"]["message"]
            message = f'Back-off pulling image "{self._spec["image"]}": ErrImagePull: {cause}'
            self._enter({"waiting": {"reason": "ImagePullBackOff", "message": message}})

    def _enter(self, state: kube.Json) -> None:
        if "terminated" in self.state:
            self._last_state = self.state
        self.state = state

    def _try_to_start(self, pod: kube.Json, network: PodNetwork) -> None:
        try:
            image = self._around.images.get(self._spec["image"], self._spec["imagePullPolicy"])
            self._start(self._describe(pod, image), network)
        except WaitingError as error:
            self._enter({"waiting": {"reason": error.reason, "message": str(error)}})
            self._failed_pulls += error.reason == "ErrImagePull"
            self._back_off(max(self._failed_pulls, 1))
            return
        self._image_id = image.id
        self._starts += 1
        self._enter({"running": {"startedAt": now()}})
        self.is_ready = "readinessProbe" not in self._spec

    def _start(self, description: kube.Json, network: PodNetwork) -> None:
        (self._directory / "scratch").mkdir(parents=True, exist_ok=True)
        (self._directory / "message").write_text("")
        (self._directory / "message").chmod(0o666)
        isolation = [*network.enter, "unshare", "--mount", "--pid", "--uts", "setpriv", "--nnp"]
        with self._log.open("ab") as log:
            self._log_start = log.tell()
            self._process = process = subprocess.Popen(
                [*isolation, sys.executable, "-IS", launch.__file__],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )

        def attend() -> None:
            process.communicate(json.dumps(description).encode())
            self._around.on_exit()

        threading.Thread(target=attend, daemon=True).start()

    def _describe(self, pod: kube.Json, image: Image) -> kube.Json:
        """Returns the input of `launch.py`."""
        spec = self._spec
        context = pod["spec"].get("securityContext", {}) | spec.get("securityContext", {})
        image_user, _, image_group = image.user.partition(":")
        user = context.get("runAsUser", int(image_user))
        if user == 0 and context.get("runAsNonRoot"):
            message = "container has runAsNonRoot and image will run as root"
            raise WaitingError(CONFIG_ERROR, message)
        hostname = pod["spec"].get("hostname", pod["metadata"]["name"])[:63]
        env = {
            "KUBERNETES_SERVICE_HOST": LOOPBACK,
            "KUBERNETES_SERVICE_PORT": str(IN_CLUSTER_PORT),
        } | environment(self._around.client, pod, spec)
        command, args = ([expand(it, env) for it in spec.get(f, [])] for f in ("command", "args"))
        return {
            "image": image.root,
            "scratch": str(self._directory / "scratch"),
            "mounts": self._mounts(pod, image),
            "read_only": context.get("readOnlyRootFilesystem", False),
            "user": user,
            "group": context.get("runAsGroup", int(image_group or 0)),
            "other_groups": [context["fsGroup"]] if "fsGroup" in context else [],
            "hostname": hostname,
            "directory": spec.get("workingDir", "/"),
            "command": command + args if command else image.entrypoint + (args or image.cmd),
            "env": {"PATH": SYSTEM_PATH, "HOME": "/", "HOSTNAME": hostname} | image.env | env,
        }

    def _mounts(self, pod: kube.Json, image: Image) -> list[tuple[str, str, bool]]:
        """Returns the source and target of each mount, and whether it is read-only."""
        mounts = [(path, path, True) for path in ("/etc/resolv.conf", *image.shared_directories)]
        mounts += [(path, path, False) for path in image.writable_directories]
        message = str(self._directory / "message")
        mounts.append((message, self._spec["terminationMessagePath"], False))
        writable = {it["name"] for it in pod["spec"].get("volumes", []) if is_writable(it)}
        for mount in self._spec.get("volumeMounts", []):
            source = self._around.directory / "volumes" / mount["name"] / mount.get("subPath", "")
            read_only = mount.get("readOnly", False) or mount["name"] not in writable
            mounts.append((str(source), mount["mountPath"], read_only))
        return mounts

    def _termination_message(self, code: int) -> str:
        message = (self._directory / "message").read_bytes()
        uses_log = self._spec["terminationMessagePolicy"] == "FallbackToLogsOnError"
        if not message and (code == launch.START_ERROR or (code != 0 and uses_log)):
            message = self._log.read_bytes()[self._log_start :][-LOG_TAIL_BYTES:]
        return message.decode(errors="replace")

    def _passes_readiness_probe(self, address: str) -> bool:
        """Makes an HTTP probe. A probe of any other type passes."""
        if not (probe := self._spec["readinessProbe"].get("httpGet")):
            return True
        ports = {port.get("name"): port["containerPort"] for port in self._spec.get("ports", [])}
        port = ports.get(probe["port"], probe["port"])
        try:
            with closing(http.client.HTTPConnection(address, port, timeout=5)) as connection:
                connection.request("GET", probe["path"])
                return connection.getresponse().status < http.HTTPStatus.BAD_REQUEST
        except (OSError, http.client.HTTPException):
            return False
