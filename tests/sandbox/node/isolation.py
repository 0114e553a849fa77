"""Moves the sandbox into network and mount namespaces of its own.

The kernel removes the node's interfaces and mounts with those namespaces, however the sandbox ends.
"""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from errors import SandboxError
from tools import ensure_tools

PROGRAMS = ("ip", "ldd", "mount", "nsenter", "setpriv", "tar", "unshare")
# Holds the id of the process that has moved, which `exec` keeps.
MOVED = "CLAIMFORM_SANDBOX_ISOLATED"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def isolate() -> None:
    """Runs this process again in the new namespaces, and returns only there.

    A network namespace that has nothing but loopback is kept. That is how a test shares the
    sandbox's network.
    """
    if _has_moved():
        run("ip", "link", "set", "lo", "up")
        return
    if os.geteuid() != 0:
        raise SandboxError("the node makes namespaces and mounts, so run it as root")
    if missing := [name for name in PROGRAMS if not shutil.which(name, path=SYSTEM_PATH)]:
        raise SandboxError(f"the node needs {', '.join(missing)}; install iproute2 and util-linux")
    # Nothing can be downloaded afterwards.
    ensure_tools()
    is_private = [name for _, name in socket.if_nameindex()] == ["lo"]
    flags = ["--mount"] if is_private else ["--mount", "--net"]
    os.execve(
        shutil.which("unshare", path=SYSTEM_PATH),
        ["unshare", *flags, sys.executable, *sys.orig_argv[1:]],
        os.environ | {MOVED: str(os.getpid())},
    )


def use_name_server(resolv_conf: Path) -> None:
    """Makes the sandbox's programs read this file in place of the machine's."""
    require_isolation("the node")
    run("mount", "--bind", resolv_conf, "/etc/resolv.conf")


def require_isolation(program: str) -> None:
    if not _has_moved():
        raise SandboxError(f"{program} must not start in the machine's own namespaces")


def run(*command: str | Path) -> str:
    """Runs one of the system's programs, and returns what it printed."""
    result = subprocess.run(
        command, capture_output=True, text=True, env={"PATH": SYSTEM_PATH}, check=False
    )
    if result.returncode != 0:
        raise SandboxError(f"`{' '.join(map(str, command))}` failed: {result.stderr.strip()}")
    return result.stdout


def _has_moved() -> bool:
    return os.environ.get(MOVED) == str(os.getpid())
