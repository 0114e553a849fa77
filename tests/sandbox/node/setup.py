"""Adds the node to a sandbox that is starting."""

import dataclasses
import json
import os
import sys
from pathlib import Path
from typing import Self

import chart
import kube
from engines import program_named_by
from errors import SandboxError
from layout import CHECKOUT, SANDBOX_SOURCE, Layout
from node import local_images
from node.dns import RESOLV_CONF
from node.isolation import SYSTEM_PATH, use_name_server
from node.network import PODS
from postgres import Admin
from supervisor import Supervisor
from tools import Tools

RUNNER_VARIABLE, TOFU_VARIABLE = "CLAIMFORM_TF_RUNNER", "CLAIMFORM_NODE_TOFU"


@dataclasses.dataclass(frozen=True)
class Node:
    """The programs that go into the node's images. An engine that is not run has none."""

    claimform: Path
    tf_runner: Path | None
    task_program: Path | None
    tofu: Path | None

    @classmethod
    def from_environment(
        cls, claimform: Path | None, with_runners: bool, task_program: Path | None
    ) -> Self:
        """Returns the programs that the caller asks for, after checking them."""
        if not claimform:
            raise SandboxError("the node needs a static binary for its image; add --claimform")
        tofu = program_named_by(TOFU_VARIABLE) if os.environ.get(TOFU_VARIABLE) else None
        tf_runner = program_named_by(RUNNER_VARIABLE) if with_runners else None
        return cls(claimform, tf_runner, task_program, tofu)

    def push_image(self, supervisor: Supervisor, tools: Tools, registry: str) -> kube.Json:
        """Packs claimform's image and pushes it. Returns the chart values that select it."""
        directory = supervisor.scratch / "image"
        pack = [sys.executable, CHECKOUT / "release", "image", "--require-static"]
        digest = supervisor.run([*pack, "--binary", self.claimform, "--output", directory]).strip()
        image = {"repository": f"{registry}/claimform", "tag": "sandbox", "digest": digest}
        reference = f"{image['repository']}:{image['tag']}"
        supervisor.run([tools.bin / "crane", "push", directory, reference])
        return {"image": image}

    def start(
        self,
        supervisor: Supervisor,
        layout: Layout,
        tools: Tools,
        tofu_env: dict[str, str],
        registry: str,
    ) -> None:
        """Starts the kubelet and the name server."""
        directory = supervisor.scratch / "node"
        directory.mkdir(mode=0o700)
        resolv_conf = directory / "resolv.conf"
        resolv_conf.write_text(RESOLV_CONF)
        resolv_conf.chmod(0o644)
        use_name_server(resolv_conf)
        base = local_images.Base(self.tofu or tools.bin / "tofu", tools.provider_mirror, tofu_env)
        images = []
        if self.tf_runner:
            images.append(base.runner_image(directory / "runner-image", self.tf_runner))
        if self.task_program:
            images.append(base.task_image(directory / "task-image", self.task_program))
        writable = {"writable_directories": [str(layout.module_files)]}
        settings = {
            "directory": str(directory),
            "logs": str(layout.pod_logs),
            "crane": str(tools.bin / "crane"),
            "registry": registry,
            "images": [dataclasses.asdict(image) | writable for image in images],
        }
        (directory / "settings.json").write_text(json.dumps(settings))
        supervisor.start(
            "node",
            [sys.executable, "-m", "node", layout.kubeconfig, directory / "settings.json"],
            env={"PYTHONPATH": str(SANDBOX_SOURCE), "PATH": SYSTEM_PATH},
        )


def admit_pods_to_postgres(supervisor: Supervisor, tools: Tools, admin: Admin) -> None:
    """Lets pods log in with a password. PostgreSQL otherwise admits only loopback addresses."""
    server = f"host={admin.host} port={admin.port} user={admin.username}"
    psql = [tools.bin / "psql", f"{server} password={admin.password}", "-qAtc"]
    rules = Path(supervisor.run([*psql, "show hba_file"]).strip())
    with rules.open("a") as file:
        file.write(f"host all all {PODS} scram-sha-256\n")
    supervisor.run([*psql, "select pg_reload_conf()"])


def wait_for_deployment(supervisor: Supervisor, client: kube.Client) -> None:
    """Waits until the controller's pod is ready."""
    path = kube.DEPLOYMENT.path(chart.NAMESPACE, "claimform")
    supervisor.wait_until_ready("node", lambda: client.get(path)["status"].get("readyReplicas"))
