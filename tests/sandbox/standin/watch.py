"""Follows every object of a kind, and reports each change."""

import http.client
import logging
import threading
import time
from collections.abc import Callable

import kube
from standin.work_queue import Key, key_of

RECONNECT_SECONDS = 0.5

# Takes the object before and after; None where it does not exist.
Handler = Callable[[kube.Json | None, kube.Json | None], None]


class Watch:
    def __init__(self, client: kube.Client, kind: kube.Kind, handler: Handler) -> None:
        self._client = client
        self._kind = kind
        self._handler = handler
        self._objects: dict[Key, kube.Json] = {}

    def start(self) -> None:
        """Returns once the objects that exist already have been reported."""
        threading.Thread(target=self._follow, args=[self._list()], daemon=True).start()

    def objects(self) -> list[kube.Json]:
        return list(self._objects.copy().values())

    def _follow(self, version: str | None) -> None:
        while True:
            try:
                for event, obj in self._client.watch(self._kind.path(), version or self._list()):
                    self._report(key_of(obj), None if event == "DELETED" else obj)
            except (OSError, http.client.HTTPException) as error:
                logging.warning("watching %s: %s", self._kind.plural, error)
                time.sleep(RECONNECT_SECONDS)
            version = None

    def _list(self) -> str:
        listing = self._client.get(self._kind.path())
        current = {key_of(obj): obj for obj in listing["items"]}
        for key in self._objects.keys() | current.keys():
            self._report(key, current.get(key))
        return listing["metadata"]["resourceVersion"]

    def _report(self, key: Key, new: kube.Json | None) -> None:
        old = self._objects.get(key)
        if new:
            self._objects[key] = new
        else:
            self._objects.pop(key, None)
        self._handler(old, new)
