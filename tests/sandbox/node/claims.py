"""Keeps a directory for each PersistentVolumeClaim, which all the pods that mount it share."""

import os
import shutil
from pathlib import Path

import kube
from node.waiting import WaitingError


class Claims:
    def __init__(self, client: kube.Client, directory: Path) -> None:
        self._client = client
        self._directory = directory

    def provide(self, pod: kube.Json, name: str) -> Path:
        """Returns a claim's directory. Only root and the pod's `fsGroup` can write there."""
        path = kube.PERSISTENT_VOLUME_CLAIM.path(pod["metadata"]["namespace"], name)
        claim = self._client.find(path)
        if claim is None or "deletionTimestamp" in claim["metadata"]:
            message = f'persistentvolumeclaim "{name}" is missing or is being deleted'
            raise WaitingError("FailedMount", message)
        directory = self._directory / claim["metadata"]["uid"]
        directory.mkdir(parents=True, exist_ok=True)
        if (group := pod["spec"].get("securityContext", {}).get("fsGroup")) is not None:
            os.chown(directory, -1, group)
            directory.chmod(0o2775)
        return directory

    def claim_changed(self, old: kube.Json | None, new: kube.Json | None) -> None:
        """Removes the directory of a claim that has gone."""
        old_uid, uid = (claim and claim["metadata"]["uid"] for claim in (old, new))
        if old_uid and old_uid != uid:
            shutil.rmtree(self._directory / old_uid, ignore_errors=True)
