"""A local process that stands for a container: whatever it starts ends with it."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

import keeper
from supervisor import Command


class Process:
    """Has a process group, a HOME and a TMPDIR of its own."""

    def __init__(
        self, command: Command, env: Mapping[str, str], log: Path, on_exit: Callable[[], None]
    ) -> None:
        # This is None while it runs, and then the code that a container runtime would report.
        self.exit_code: int | None = None
        # Whoever holds this knows that the process's id has not been given to another.
        self._lock = threading.Lock()
        # Providers put sockets in TMPDIR, so its path must be short.
        self._directory = Path(tempfile.mkdtemp(prefix=""))
        private = {"HOME": self._directory / "home", "TMPDIR": self._directory / "tmp"}
        for directory in private.values():
            directory.mkdir()
        with log.open("ab") as output:
            self._child = subprocess.Popen(
                command,
                cwd=private["HOME"],
                env={**os.environ, **private, **env},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        threading.Thread(target=self._attend, args=[on_exit], daemon=True).start()

    def terminate(self) -> None:
        with self._lock:
            if self._child.returncode is None:
                os.kill(self._child.pid, signal.SIGTERM)

    def kill(self) -> None:
        """Kills its process group, and each group that a descendant has started."""
        with self._lock:
            if self._child.returncode is None:
                groups = {self._child.pid}
                keeper.members(groups)
                # Its own group goes first, so that it cannot report the death of a child.
                for group in sorted(groups, key=lambda it: it != self._child.pid):
                    _kill_group(group)

    def _attend(self, on_exit: Callable[[], None]) -> None:
        os.waitid(os.P_PID, self._child.pid, os.WEXITED | os.WNOWAIT)
        with self._lock:
            _kill_group(self._child.pid)
            code = self._child.wait()
        self.exit_code = code if code >= 0 else 128 - code
        on_exit()
        shutil.rmtree(self._directory, ignore_errors=True)


def _kill_group(group: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)
