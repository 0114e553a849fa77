"""Schedules and runs every pod: `python3 -m node KUBECONFIG SETTINGS`."""

import http.client
import json
import logging
import os
import sys
import threading
from pathlib import Path

import kube
from node.claims import Claims
from node.dns import start_name_server
from node.images import Image, Images
from node.pod import Pod
from standin.clock import now
from standin.watch import Watch

NAME = "sandbox"
LABELS = {"kubernetes.io/hostname": NAME, "kubernetes.io/os": "linux"}
UNSCHEDULABLE = {
    "type": "PodScheduled",
    "status": "False",
    "reason": "Unschedulable",
    "message": "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector.",
}


def main(kubeconfig: Path, settings_file: Path) -> None:
    settings = json.loads(settings_file.read_text())
    directory, logs = Path(settings["directory"]), Path(settings["logs"])
    client = kube.Client(kubeconfig, "kubelet")
    present = [Image(**image) for image in settings["images"]]
    (directory / "images").mkdir()
    images = Images(directory / "images", settings["crane"], settings["registry"], present)
    claims = Claims(client, directory / "claims")
    pods: dict[str, Pod] = {}

    def pod_changed(old: kube.Json | None, new: kube.Json | None) -> None:
        old_uid, uid = (pod and pod["metadata"]["uid"] for pod in (old, new))
        if old_uid != uid and old_uid in pods:
            pods.pop(old_uid).remove()
        if uid in pods:
            pods[uid].update(new)
        elif new and new["spec"].get("nodeName") == NAME:
            pods[uid] = Pod(new, client, images, claims, directory / "pods", logs)
        elif new and "nodeName" not in new["spec"]:
            try:
                schedule(client, new)
            except http.client.HTTPException as error:
                logging.info("%s: %s", kube.POD.path_of(new), error)

    start_name_server()
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    client.create(kube.NODE, {"metadata": {"name": NAME, "labels": LABELS}, "status": ready})
    Watch(client, kube.PERSISTENT_VOLUME_CLAIM, claims.claim_changed).start()
    Watch(client, kube.POD, pod_changed).start()
    threading.Event().wait()


def schedule(client: kube.Client, pod: kube.Json) -> None:
    """Binds a pod to the node, unless its `nodeSelector` rules that out."""
    path = kube.POD.path_of(pod)
    if pod["spec"].get("nodeSelector", {}).items() <= LABELS.items():
        identity = {field: pod["metadata"][field] for field in ("name", "uid")}
        client.post(f"{path}/binding", {"metadata": identity, "target": {"name": NAME}})
    elif not kube.condition(pod, "PodScheduled"):
        condition = UNSCHEDULABLE | {"lastTransitionTime": now()}
        client.merge(f"{path}/status", {"status": {"conditions": [condition]}})


def crash(failure: threading.ExceptHookArgs) -> None:
    """Takes the sandbox down, so that a bug here does not pass for a pod that hangs."""
    logging.critical("the node crashed", exc_info=failure.exc_value)
    os._exit(1)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    threading.excepthook = crash
    # Containers run as other users, who must be able to read their volumes.
    os.umask(0o022)
    main(*map(Path, sys.argv[1:]))
