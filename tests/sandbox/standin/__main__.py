"""Wires watches to reconcilers: `python3 -m standin KUBECONFIG DIRECTORY`."""

import logging
import os
import sys
import threading
from pathlib import Path

import kube
from standin.source import SourceReconciler
from standin.status import requested_at
from standin.terraform import TerraformReconciler, source_of
from standin.watch import Watch
from standin.work_queue import Key, WorkQueue, key_of

# The real controllers' defaults.
TERRAFORM_WORKERS, TERRAFORM_FIRST_BACKOFF = 4, 0.005
SOURCE_WORKERS, SOURCE_FIRST_BACKOFF = 2, 0.75


def main(kubeconfig: Path, directory: Path) -> None:
    storage, runs = directory / "artifacts", directory / "runs"
    storage.mkdir(parents=True)
    runs.mkdir()
    client = kube.Client(kubeconfig, "tf-controller")
    terraforms = WorkQueue(
        TerraformReconciler(client, storage, runs).reconcile, TERRAFORM_FIRST_BACKOFF
    )
    sources = WorkQueue(
        SourceReconciler(kube.Client(kubeconfig, "source-controller"), storage).reconcile,
        SOURCE_FIRST_BACKOFF,
    )

    def terraform_changed(old: kube.Json | None, new: kube.Json | None) -> None:
        if new and asks_for_a_run(old, new):
            terraforms.add(key_of(new))

    def source_changed(old: kube.Json | None, new: kube.Json | None) -> None:
        if new and asks_for_a_run(old, new):
            sources.add(key_of(new))
        if new and revision(new) not in (None, revision(old)):
            for terraform in terraform_watch.objects():
                # A source that returns with a revision tried before wakes nobody.
                tried = terraform.get("status", {}).get("lastAttemptedRevision")
                if source_of(terraform) == key_of(new) and tried != revision(new):
                    terraforms.add(key_of(terraform))

    def secret_changed(old: kube.Json | None, new: kube.Json | None) -> None:
        if old and not new:
            for owner in old["metadata"].get("ownerReferences", []):
                if owner["kind"] == kube.TERRAFORM.name and owner.get("controller"):
                    terraforms.add(Key(old["metadata"]["namespace"], owner["name"]))

    terraform_watch = Watch(client, kube.TERRAFORM, terraform_changed)
    terraform_watch.start()
    Watch(client, kube.OCI_REPOSITORY, source_changed).start()
    Watch(client, kube.SECRET, secret_changed).start()
    terraforms.start(TERRAFORM_WORKERS)
    sources.start(SOURCE_WORKERS)
    (directory / "watching").touch()
    threading.Event().wait()


def asks_for_a_run(old: kube.Json | None, new: kube.Json) -> bool:
    """Returns whether a change starts a reconcile. Status and labels never do."""
    return (
        old is None
        or any(old["metadata"][field] != new["metadata"][field] for field in ("uid", "generation"))
        or requested_at(new) not in (None, requested_at(old))
    )


def revision(source: kube.Json | None) -> str | None:
    return (source or {}).get("status", {}).get("artifact", {}).get("revision")


def crash(failure: threading.ExceptHookArgs) -> None:
    """A bug here takes the sandbox down, rather than pass for a slow controller."""
    logging.critical("the stand-in crashed", exc_info=failure.exc_value)
    os._exit(1)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    threading.excepthook = crash
    main(*map(Path, sys.argv[1:]))
