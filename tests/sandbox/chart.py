"""Installs claimform's own Helm chart, so that the sandbox has the accounts and roles it ships."""

import json

import kube
from layout import CHECKOUT, Layout
from supervisor import Supervisor
from tools import Tools

NAMESPACE = "claimform-system"
CONTROLLER_ACCOUNT = "claimform"
RUNNER_NAMESPACE = "claimform-runners"
CLUSTER_NAME = "sandbox"
CLAIM_GROUP = "platform.example.com"
HOW_TO_GRANT = (
    f"helm upgrade claimform deploy/chart -n {NAMESPACE} --reuse-values "
    f"--set 'claimGroups={{{CLAIM_GROUP},GROUP}}'"
)


def install(supervisor: Supervisor, layout: Layout, tools: Tools, values: kube.Json) -> None:
    """Installs the chart with these further values. Its pod starts only if there is a node."""
    supervisor.run(
        [
            *(tools.bin / "helm", "install", "claimform", CHECKOUT / "deploy/chart"),
            f"--kubeconfig={layout.kubeconfig}",
            f"--namespace={NAMESPACE}",
            "--create-namespace",
            "--values=-",
        ],
        stdin=json.dumps({"clusterName": CLUSTER_NAME, "claimGroups": [CLAIM_GROUP]} | values),
    )
