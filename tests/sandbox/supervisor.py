"""Starts the sandbox's programs, waits for them, and notices when one dies."""

import http.client
import os
import pwd
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import keeper
from errors import SandboxError
from layout import SANDBOX_SOURCE, Layout

LOOPBACK = "127.0.0.1"
DEADLINE_SECONDS = 300
LOG_TAIL_LINES = 25

Command = Sequence[str | Path]


class Supervisor:
    """Runs programs, none of which outlives the `with` block or this process."""

    def __init__(self, layout: Layout, lock: int) -> None:
        self._layout = layout
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._reserved: list[socket.socket] = []
        # Not under the sandbox's directory: socket paths must be short, and PostgreSQL's user
        # must be able to get here.
        self.scratch = Path(tempfile.mkdtemp(prefix="claimform-sandbox-", dir="/tmp"))
        self.scratch.chmod(0o711)
        (self.scratch / "tmp").mkdir(mode=0o700)
        with self._log("keeper").open("ab") as log:
            # It shares the directory's lock, so that no new sandbox starts while it cleans up.
            self._keeper = self._children["keeper"] = subprocess.Popen(
                [sys.executable, SANDBOX_SOURCE / "keeper.py", layout.root, self.scratch],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[lock],
                process_group=0,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._keeper.communicate()
        if self._keeper.returncode != 0:
            keeper.clean_up(self.process_group, self._layout, self.scratch)
        for child in self._children.values():
            child.wait()
        for reservation in self._reserved:
            reservation.close()

    @property
    def process_group(self) -> int:
        return self._keeper.pid

    def reserve_port(self) -> int:
        """A free loopback port that no other sandbox can be given.

        The socket stays bound but never listens. That keeps the kernel from handing the port
        out, yet lets a server that sets SO_REUSEADDR, as all of ours do, listen on it.
        """
        reservation = socket.socket()
        reservation.bind((LOOPBACK, 0))
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.append(reservation)
        return reservation.getsockname()[1]

    def start(
        self,
        name: str,
        command: Command,
        env: Mapping[str, str] | None = None,
        user: pwd.struct_passwd | None = None,
    ) -> None:
        """Starts a program that must run for as long as the sandbox does."""
        with self._log(name).open("ab") as log:
            self._children[name] = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self._isolation(env, user),
            )

    def restart(self, name: str) -> None:
        """Kills a program that needs no environment or user of its own, and starts it again."""
        child = self._children[name]
        child.kill()
        child.wait()
        self.start(name, child.args)

    def run(self, command: Command, stdin: str = "", user: pwd.struct_passwd | None = None) -> str:
        """Runs a program to its end, and returns what it printed."""
        shown = " ".join(map(str, command))
        try:
            result = subprocess.run(
                command,
                input=stdin,
                capture_output=True,
                text=True,
                timeout=DEADLINE_SECONDS,
                check=False,
                **self._isolation(None, user),
            )
        except subprocess.TimeoutExpired:
            raise SandboxError(f"`{shown}` took more than {DEADLINE_SECONDS} s") from None
        if result.returncode != 0:
            raise CommandError(f"`{shown}` failed:\n{result.stderr.strip()}")
        return result.stdout

    def wait_until_ready(self, name: str, probe: Callable[[], object]) -> None:
        """Waits until `probe` returns something true; a probe that cannot connect says no."""
        deadline = time.monotonic() + DEADLINE_SECONDS
        while time.monotonic() < deadline:
            self.check_children()
            try:
                if probe():
                    return
            except (OSError, http.client.HTTPException, CommandError):
                pass
            time.sleep(0.1)
        raise SandboxError(f"{name} was not ready after {DEADLINE_SECONDS} s{self._tail(name)}")

    def wait_for_file(self, paths: Collection[Path]) -> Path:
        """Returns the first path to exist. It has no deadline, but fails if a program dies."""
        while not (found := [path for path in paths if path.exists()]):
            self.check_children()
            time.sleep(0.2)
        return found[0]

    def check_children(self) -> None:
        for name, child in self._children.items():
            if (status := child.poll()) is not None:
                how = f"got signal {-status}" if status < 0 else f"exited with status {status}"
                raise SandboxError(f"{name} {how}{self._tail(name)}")

    def _isolation(
        self, env: Mapping[str, str] | None, user: pwd.struct_passwd | None
    ) -> dict[str, Any]:
        """Passes on only GOGC of the caller's environment, and so none of their credentials."""
        base = {
            # By default, the Go programs spend a fifth of their time collecting garbage.
            "GOGC": os.environ.get("GOGC", "400"),
            "HOME": str(self._layout.home),
            "PATH": os.defpath,
            "TMPDIR": str(self.scratch / "tmp"),
        }
        options = {
            "env": base | dict(env or {}),
            "cwd": self.scratch,
            "process_group": self.process_group,
        }
        if user:
            options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        return options

    def _log(self, name: str) -> Path:
        return self._layout.logs / f"{name}.log"

    def _tail(self, name: str) -> str:
        lines = self._log(name).read_text(errors="replace").splitlines()[-LOG_TAIL_LINES:]
        return f"; {self._log(name)} ends:" + "".join(f"\n  {line}" for line in lines)


class CommandError(SandboxError):
    """A program ran, and failed."""


def answers_ok(port: int, path: str) -> bool:
    connection = http.client.HTTPConnection(LOOPBACK, port, timeout=10)
    try:
        connection.request("GET", path)
        return connection.getresponse().status == http.HTTPStatus.OK
    finally:
        connection.close()
