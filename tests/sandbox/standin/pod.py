"""The runner pod of one run. Nothing runs in it, but the API server must admit it."""

from collections.abc import Iterator
from contextlib import contextmanager

import kube

RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}


@contextmanager
def runner_pod(client: kube.Client, terraform: kube.Json) -> Iterator[None]:
    """Keeps a pod for the object while a run lasts. A refusal raises, and leaves no status."""
    namespace, spec = terraform["metadata"]["namespace"], terraform["spec"]
    template = spec.get("runnerPodTemplate", {}).get("spec", {})
    container = {"name": "tf-runner", "image": "localhost/runner", "securityContext": RESTRICTED}
    for field in ("env", "envFrom", "resources", "securityContext", "volumeMounts"):
        if field in template:
            container[field] = template[field]
    pod = {
        "metadata": {
            "namespace": namespace,
            "name": f"{terraform['metadata']['name']}-tf-runner",
            "labels": {"infra.contrib.fluxcd.io/terraform": namespace},
        },
        "spec": {
            "serviceAccountName": spec.get("serviceAccountName", "tf-runner"),
            "initContainers": template.get("initContainers", []),
            "containers": [container],
            "volumes": template.get("volumes", []),
        },
    }
    path = kube.POD.path_of(pod)
    try:
        client.create(kube.POD, pod)
    except kube.ApiError:
        # The last run may have failed to delete its pod.
        if client.find(path) is None:
            raise
    try:
        yield
    finally:
        client.delete(path)
