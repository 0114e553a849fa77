"""Wires up the watches: `python3 -m operator_standin KUBECONFIG DIRECTORY LOGS PROGRAM`."""

import logging
import os
import sys
import threading
from pathlib import Path

import kube
from operator_standin.pods import NODE_NAME
from operator_standin.reconciler import Reconciler
from operator_standin.task import Host, Task
from standin.watch import Watch
from standin.work_queue import Key, WorkQueue, key_of

WORKERS, FIRST_BACKOFF = 4, 0.005
# A change to one of these makes the operator look at an object. Its own writes change none.
NOTICED = ("uid", "generation", "labels", "annotations", "finalizers")


def main(kubeconfig: Path, directory: Path, logs: Path, program: Path) -> None:
    directory.mkdir()
    client = kube.Client(kubeconfig, "terraform-operator")
    queue = WorkQueue(Reconciler(client).reconcile, FIRST_BACKOFF)
    host = Host(kube.Client(kubeconfig, "kubelet"), program, directory / "volumes", logs)
    tasks: dict[str, Task] = {}

    def terraform_changed(old: kube.Json | None, new: kube.Json | None) -> None:
        if new and (
            not old or any(old["metadata"].get(f) != new["metadata"].get(f) for f in NOTICED)
        ):
            queue.add(key_of(new))

    def pod_changed(old: kube.Json | None, new: kube.Json | None) -> None:
        pod = new or old
        if not pod or pod["spec"].get("nodeName") != NODE_NAME:
            return
        uid = pod["metadata"]["uid"]
        if not new:
            tasks.pop(uid).remove()
        elif uid in tasks:
            tasks[uid].update(new)
        else:
            tasks[uid] = Task(new, host)
        for owner in pod["metadata"].get("ownerReferences", []):
            queue.add(Key(pod["metadata"]["namespace"], owner["name"]))

    Watch(client, kube.OPERATOR_TERRAFORM, terraform_changed).start()
    Watch(client, kube.POD, pod_changed).start()
    queue.start(WORKERS)
    (directory / "watching").touch()
    threading.Event().wait()


def crash(failure: threading.ExceptHookArgs) -> None:
    """Takes the sandbox down, so that a bug here does not pass for a slow operator."""
    logging.critical("the operator's stand-in crashed", exc_info=failure.exc_value)
    os._exit(1)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    threading.excepthook = crash
    main(*map(Path, sys.argv[1:]))
