"""An object during one run: its status is edited in memory, and published at chosen moments."""

import copy
import logging
from collections.abc import Callable
from http import HTTPStatus

import kube
from standin import clock
from standin.work_queue import key_of

LONGEST_MESSAGE = 20_000
FIRST_CONDITIONS = {"Stalled": 0, "Reconciling": 1, "Ready": 2}


def requested_at(obj: kube.Json) -> str | None:
    return obj["metadata"].get("annotations", {}).get("reconcile.fluxcd.io/requestedAt")


class Subject:
    def __init__(self, client: kube.Client, kind: kube.Kind, obj: kube.Json) -> None:
        self._client = client
        self._kind = kind
        self.obj = obj
        self.key = key_of(obj)
        self.spec: kube.Json = obj.get("spec", {})
        self.status: kube.Json = obj.setdefault("status", {})
        self.generation: int = obj["metadata"]["generation"]
        self.deleting = "deletionTimestamp" in obj["metadata"]
        self._published = copy.deepcopy(self.status)
        self._last_written: kube.Json | None = None

    @property
    def generation_observed(self) -> bool:
        return self.status.get("observedGeneration") == self.generation

    @property
    def newly_requested(self) -> bool:
        return requested_at(self.obj) not in (None, self.status.get("lastHandledReconcileAt"))

    def acknowledge_request(self) -> None:
        if self.newly_requested:
            self.status["lastHandledReconcileAt"] = requested_at(self.obj)

    def condition(self, condition_type: str) -> kube.Json:
        return kube.condition(self.obj, condition_type)

    def mark(self, condition_type: str, status: str, reason: str, message: str) -> None:
        """Sets one condition. The others keep their `observedGeneration`."""
        old = self.condition(condition_type)
        new = {"status": status, "reason": reason, "message": message[:LONGEST_MESSAGE]}
        since = old["lastTransitionTime"] if new.items() <= old.items() else clock.now()
        new |= {
            "type": condition_type,
            "lastTransitionTime": since,
            "observedGeneration": self.generation,
        }
        self.unmark(condition_type)
        self.status["conditions"].append(new)

    def unmark(self, *condition_types: str) -> None:
        conditions = self.status.get("conditions", [])
        self.status["conditions"] = [c for c in conditions if c["type"] not in condition_types]

    def mark_reconciling(self, reason: str, message: str) -> None:
        self.unmark("Stalled")
        self.mark("Reconciling", "True", reason, message)

    def mark_stalled(self, reason: str, message: str) -> None:
        self.unmark("Reconciling")
        self.mark("Stalled", "True", reason, message)

    def publish(self) -> None:
        """Writes the conditions and then the rest, so watchers see a half-updated status."""
        changes = _merge_patch(self._published, self.status)
        if changes.pop("conditions", None) is not None:
            self._amend("/status", self._conditions_patch)
            ready = self.condition("Ready")
            summary = f"Ready={ready.get('status')} {ready.get('reason')}"
            logging.info("%s %s@%d: %s", self._kind.name, self.key, self.generation, summary)
        if changes:
            self._amend("/status", lambda _: {"status": changes})
        self._published = copy.deepcopy(self.status)

    def has_finalizer(self, finalizer: str) -> bool:
        return finalizer in self.obj["metadata"].get("finalizers", [])

    def set_finalizer(self, finalizer: str, present: bool) -> None:
        def patch(live: kube.Json) -> kube.Json:
            others = [name for name in live["metadata"].get("finalizers", []) if name != finalizer]
            return {"metadata": {"finalizers": [*others, finalizer] if present else others}}

        self._amend("", patch)

    def owner_reference(self) -> kube.Json:
        return {
            "apiVersion": self._kind.api_version,
            "kind": self._kind.name,
            "name": self.key.name,
            "uid": self.obj["metadata"]["uid"],
        }

    def _conditions_patch(self, live: kube.Json) -> kube.Json:
        """Stamps each changed condition with the live generation, as Flux's controllers do.

        So after an edit during a run, the old spec's result bears the new spec's generation.
        """
        stamp = {"observedGeneration": live["metadata"]["generation"]}
        published = self._published.get("conditions", [])
        conditions = [
            (kube.condition(live, c["type"]) or c) if c in published else c | stamp
            for c in self.status["conditions"]
        ]
        return {"status": {"conditions": sorted(conditions, key=_position)}}

    def _amend(self, subresource: str, patch_for: Callable[[kube.Json], kube.Json]) -> None:
        """Patches the object as it is now, unless it is gone.

        It reads the object again only if the API server says that it changed after the last patch.
        """
        path = self._kind.path_of(self.obj)
        uid = self.obj["metadata"]["uid"]
        live = self._last_written or self._client.find(path)
        while live and live["metadata"]["uid"] == uid:
            patch = patch_for(live)
            patch.setdefault("metadata", {})["resourceVersion"] = live["metadata"][
                "resourceVersion"
            ]
            try:
                self._last_written = self._client.merge(path + subresource, patch)
                return
            except kube.ApiError as error:
                if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                    raise
            live = self._client.find(path)


def _position(condition: kube.Json) -> tuple[int, int, str]:
    rank = FIRST_CONDITIONS.get(condition["type"], len(FIRST_CONDITIONS))
    return rank, -condition["observedGeneration"], condition["type"]


def _merge_patch(old: kube.Json, new: kube.Json) -> kube.Json:
    patch: kube.Json = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        if value != old.get(key):
            both_maps = isinstance(value, dict) and isinstance(old.get(key), dict)
            patch[key] = _merge_patch(old[key], value) if both_maps else value
    return patch
