"""Starts what serves `Terraform` and `OCIRepository` objects: the stand-in, or the real pair."""

import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import kube
from errors import SandboxError
from layout import SANDBOX_SOURCE, Layout
from supervisor import LOOPBACK, Supervisor, answers_ok

BINARY_VARIABLES = ("CLAIMFORM_TOFU_CONTROLLER", "CLAIMFORM_SOURCE_CONTROLLER")
RUNNER_PORT = 30000
NAMESPACE = "flux-system"
# With runner pods, tofu-controller gets more workers than its default of 4, because tests run side
# by side. It also gets the larger message size that the catalog's bundled provider needs.
POD_MODE_FLAGS = ("--concurrent=8", "--runner-grpc-max-message-size=32")


def start_stand_in(supervisor: Supervisor, layout: Layout, runner_env: dict[str, str]) -> None:
    directory = layout.state / "stand-in"
    supervisor.start(
        "stand-in",
        [sys.executable, "-m", "standin", layout.kubeconfig, directory],
        env=runner_env | {"PYTHONPATH": str(SANDBOX_SOURCE)},
    )
    supervisor.wait_until_ready("stand-in", (directory / "watching").exists)


@dataclass(frozen=True)
class RealControllers:
    tofu_controller: Path
    source_controller: Path

    @classmethod
    def from_environment(cls) -> Self | None:
        """Returns the binaries that the caller asks for, after checking them."""
        given = [os.environ.get(variable, "") for variable in BINARY_VARIABLES]
        if not any(given):
            return None
        for variable, path in zip(BINARY_VARIABLES, given, strict=True):
            if not (Path(path).is_file() and os.access(path, os.X_OK)):
                raise SandboxError(
                    f"{variable} does not name an executable file; "
                    f"set both {' and '.join(BINARY_VARIABLES)}, or neither"
                )
        return cls(*(Path(path).resolve() for path in given))

    @contextmanager
    def runner_port(self) -> Iterator[None]:
        """Locks the runner's port, because tofu-controller reports no error if it is taken."""
        taken = SandboxError(
            f"port {RUNNER_PORT} is taken, and the real tofu-controller's runner can use no other; "
            "run one sandbox with the real controllers at a time"
        )
        # An abstract socket's name is a lock as wide as the port's own network namespace. It
        # covers the seconds before the runner listens.
        with socket.socket(socket.AF_UNIX) as lock:
            try:
                lock.bind(f"\0claimform-sandbox-port-{RUNNER_PORT}")
            except OSError:
                raise taken from None
            if _is_listening(RUNNER_PORT):
                raise taken
            yield

    def start(
        self,
        supervisor: Supervisor,
        layout: Layout,
        runner_env: dict[str, str],
        client: kube.Client,
        with_node: bool,
    ) -> Callable[[], None]:
        """Starts both controllers, and returns a function that restarts tofu-controller."""
        # tofu-controller keeps its runner's certificate here.
        client.create(kube.NAMESPACE, {"metadata": {"name": NAMESPACE}})
        storage = layout.state / "artifacts"
        storage.mkdir()

        storage_port, source_health, tofu_health = (supervisor.reserve_port() for _ in range(3))
        env = {"KUBECONFIG": str(layout.kubeconfig)}
        # Every address is given, because each defaults to all interfaces; 0 turns metrics off.
        supervisor.start(
            "source-controller",
            [
                self.source_controller,
                "--metrics-addr=0",
                f"--health-addr={LOOPBACK}:{source_health}",
                f"--storage-addr={LOOPBACK}:{storage_port}",
                f"--storage-adv-addr={LOOPBACK}:{storage_port}",
                f"--storage-path={storage}",
            ],
            env=env,
        )
        if with_node:
            env, flags = env | {"RUNTIME_NAMESPACE": NAMESPACE}, POD_MODE_FLAGS
        else:
            env |= runner_env | {"INSECURE_LOCAL_RUNNER": "1"}
            # The in-process runner can hold one run at a time.
            flags = ("--concurrent=1",)
        supervisor.start(
            "tofu-controller",
            [
                # The environment is part of the command, so that a restart keeps it.
                *("env", *(f"{name}={value}" for name, value in env.items())),
                self.tofu_controller,
                "--metrics-addr=0",
                f"--health-addr={LOOPBACK}:{tofu_health}",
                *flags,
            ],
        )
        supervisor.wait_until_ready(
            "source-controller",
            lambda: answers_ok(source_health, "/readyz") and _is_listening(storage_port),
        )

        def is_ready() -> bool:
            return answers_ok(tofu_health, "/readyz") and (with_node or _is_listening(RUNNER_PORT))

        def restart() -> None:
            supervisor.restart("tofu-controller")
            supervisor.wait_until_ready("tofu-controller", is_ready)

        supervisor.wait_until_ready("tofu-controller", is_ready)
        return restart


def _is_listening(port: int) -> bool:
    """Asks the kernel. Connecting could reach another program, and binding could take the port."""
    listen = "0A"
    tables = [table for table in ("/proc/net/tcp", "/proc/net/tcp6") if Path(table).exists()]
    rows = [line.split() for table in tables for line in Path(table).read_text().splitlines()]
    return any(row[1].endswith(f":{port:04X}") and row[3] == listen for row in rows)
