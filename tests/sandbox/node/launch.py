"""Runs one container's process, as the JSON on standard input describes it.

It is started in new mount, PID and UTS namespaces. It passes SIGTERM on to the container, kills the
container on SIGUSR1, and exits with the code that a container runtime would report.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any, NoReturn

RELAYED = {signal.SIGTERM: signal.SIGTERM, signal.SIGUSR1: signal.SIGKILL}
DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")
START_ERROR = 128


def main(launch: dict[str, Any]) -> int:
    signal.pthread_sigmask(signal.SIG_BLOCK, RELAYED)
    # The first child is process 1 of the new namespace, so its end ends all that it started.
    if (child := os.fork()) == 0:
        try:
            become_container(launch)
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"unable to start container process: {error}", file=sys.stderr, flush=True)
            os._exit(START_ERROR)
    for number in RELAYED:
        signal.signal(number, lambda received, _: os.kill(child, RELAYED[received]))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, RELAYED)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return code if code >= 0 else 128 - code


def become_container(launch: dict[str, Any]) -> NoReturn:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, RELAYED)
    socket.sethostname(launch["hostname"])
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.chroot(mount_root(launch))
    os.chdir(launch["directory"])
    os.setgroups(launch["other_groups"])
    os.setgid(launch["group"])
    os.setuid(launch["user"])
    name = launch["command"][0]
    if not (program := shutil.which(name, path=launch["env"]["PATH"])):
        raise OSError(f'exec: "{name}": executable file not found in $PATH')
    # Python ignores these two, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(program, launch["command"], launch["env"])


def mount_root(launch: dict[str, Any]) -> Path:
    """Mounts the image under a layer that takes the writes, and the volumes on top."""
    scratch = Path(launch["scratch"])
    mount("--types=tmpfs", "tmpfs", scratch)
    upper, work, root = (scratch / name for name in ("upper", "work", "root"))
    for directory in (upper, work, root):
        directory.mkdir()
    layers = f"lowerdir={launch['image']},upperdir={upper},workdir={work}"
    mount("--types=overlay", f"--options={layers}", "overlay", root)
    (root / "proc").mkdir(exist_ok=True)
    mount("--types=proc", "proc", root / "proc")
    binds = [*([device, device, False] for device in DEVICES), *launch["mounts"]]
    for source, target, read_only in sorted(binds, key=lambda bind: Path(bind[1]).parts):
        point = root / target.lstrip("/")
        point.parent.mkdir(parents=True, exist_ok=True)
        if Path(source).is_dir():
            point.mkdir(exist_ok=True)
        elif not point.exists():
            point.touch()
        mount("--bind", "--read-only" if read_only else "--rw", source, point)
    if launch["read_only"]:
        mount("--options=remount,bind,ro", root)
    return root


def mount(*arguments: str | Path) -> None:
    subprocess.run(["mount", "--no-mtab", *arguments], check=True)


if __name__ == "__main__":
    sys.exit(main(json.load(sys.stdin)))
