"""Runs `up` as its users do: as a separate process."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from layout import SANDBOX_SOURCE, Layout

DEADLINE_SECONDS = 300

T = TypeVar("T")


class Up:
    def __init__(self, layout: Layout, process: subprocess.Popen[str]) -> None:
        self.layout = layout
        self.process = process
        self.env: dict[str, str] = json.loads(layout.env_json.read_text())


@contextmanager
def sandbox(*flags: str, **env: str) -> Iterator[Up]:
    with (
        tempfile.TemporaryDirectory() as directory,
        subprocess.Popen(
            [
                sys.executable,
                SANDBOX_SOURCE,
                "up",
                "--dir",
                directory,
                "--until-stdin-closes",
                *flags,
            ],
            env=os.environ | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process,
    ):
        if process.stdout.readline() != "ready\n":
            raise AssertionError(process.stderr.read())
        try:
            yield Up(Layout(Path(directory)), process)
        finally:
            process.stdin.close()
            process.wait(DEADLINE_SECONDS)


def eventually(what: str, probe: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.1)
    return result
