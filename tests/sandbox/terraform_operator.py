"""Starts what serves terraform-operator's objects: the stand-in, or the real operator."""

import sys
from collections.abc import Callable
from pathlib import Path

import kube
from control_plane import ControlPlane
from layout import SANDBOX_SOURCE, Layout
from node.isolation import require_isolation
from supervisor import LOOPBACK, Supervisor, answers_ok

BINARY_VARIABLE = "CLAIMFORM_TERRAFORM_OPERATOR"
NAME = "terraform-operator"
NAMESPACE = "tf-system"
# The default is one worker, but tests run side by side.
WORKERS = 8
# The operator may do anything to these resources, which are listed by API group. It binds each
# Role before it creates it, so the verbs must include `bind`.
MANAGED = {
    "": ["configmaps", "events", "persistentvolumeclaims", "pods", "secrets", "serviceaccounts"],
    "batch": ["jobs"],
    "rbac.authorization.k8s.io": ["rolebindings", "roles"],
    "tf.galleybytes.com": ["terraforms", "terraforms/finalizers", "terraforms/status"],
}


def start_stand_in(
    supervisor: Supervisor, layout: Layout, runner_env: dict[str, str], task_program: Path
) -> None:
    name = "operator-stand-in"
    directory, logs = layout.state / name, layout.pod_logs
    supervisor.start(
        name,
        [
            sys.executable,
            "-m",
            "operator_standin",
            layout.kubeconfig,
            directory,
            logs,
            task_program,
        ],
        env=runner_env | {"PYTHONPATH": str(SANDBOX_SOURCE)},
    )
    supervisor.wait_until_ready(name, (directory / "watching").exists)


def start_real(
    binary: Path,
    supervisor: Supervisor,
    layout: Layout,
    control_plane: ControlPlane,
    client: kube.Client,
) -> Callable[[], None]:
    """Starts the operator with an account of its own, and returns a function that restarts it."""
    require_isolation(NAME)
    _create_account(client)
    kubeconfig = layout.state / f"{NAME}.kubeconfig"
    control_plane.log_in(client, NAMESPACE, NAME, kubeconfig)
    health = supervisor.reserve_port()
    supervisor.start(
        NAME,
        [
            # The environment is part of the command, so that a restart keeps it.
            *("env", f"KUBECONFIG={kubeconfig}"),
            binary,
            # Both addresses default to all interfaces; 0 turns metrics off.
            "--metrics-bind-address=0",
            f"--health-probe-bind-address={LOOPBACK}:{health}",
            f"--max-concurrent-reconciles={WORKERS}",
        ],
    )

    def wait() -> None:
        supervisor.wait_until_ready(NAME, lambda: answers_ok(health, "/readyz"))

    def restart() -> None:
        supervisor.restart(NAME)
        wait()

    wait()
    return restart


def _create_account(client: kube.Client) -> None:
    account = {"name": NAME, "namespace": NAMESPACE}
    client.create(kube.NAMESPACE, {"metadata": {"name": NAMESPACE}})
    client.create(kube.SERVICE_ACCOUNT, {"metadata": account})
    rules = [
        {"apiGroups": [group], "resources": resources, "verbs": ["*"]}
        for group, resources in MANAGED.items()
    ]
    client.create(kube.CLUSTER_ROLE, {"metadata": {"name": NAME}, "rules": rules})
    binding = {
        "metadata": {"name": NAME},
        "roleRef": {"kind": kube.CLUSTER_ROLE.name, "name": NAME},
        "subjects": [{"kind": kube.SERVICE_ACCOUNT.name} | account],
    }
    client.create(kube.CLUSTER_ROLE_BINDING, binding)
