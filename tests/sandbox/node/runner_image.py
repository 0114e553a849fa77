"""Assembles an image that is laid out like tofu-controller's stock runner image."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from errors import SandboxError
from node.images import Image
from node.isolation import SYSTEM_PATH, run

# tofu-controller gives runner pods this image unless it is told otherwise.
NAME = "ghcr.io/flux-iac/tf-runner:latest"
USER = 65532
HOME = "/home/runner"
# These are copied from the machine, for a module's `local-exec` provisioners.
SHELL_TOOLS = ("bash", "cat", "cp", "date", "env", "head", "ls", "mkdir", "rm", "sh", "sleep")


def assemble(
    root: Path, tf_runner: Path, tofu: Path, mirror: Path, tofu_env: Mapping[str, str]
) -> Image:
    """Writes the image's files under `root`. Its OpenTofu finds providers only in `mirror`."""
    for name, program in (("tf-runner", tf_runner), ("tofu", tofu)):
        _copy(program, root / "usr/local/bin" / name)
    for name in SHELL_TOOLS:
        if not (found := shutil.which(name, path=SYSTEM_PATH)):
            raise SandboxError(f"the runner's image needs `{name}`; install bash and coreutils")
        _copy(Path(found), root / "bin" / name)
        # The libraries include the loader, which OpenTofu and the providers need too.
        for library in re.findall(r"(/\S+) \(0x", run("ldd", found)):
            _copy(Path(library), root / library.lstrip("/"))
    _copy(Path(tofu_env["TF_CLI_CONFIG_FILE"]), root / "etc/mirror.tfrc")
    (root / "etc/passwd").write_text(f"runner:x:{USER}:{USER}::{HOME}:/bin/sh\n")
    run("chmod", "-R", "a+rX", root)
    env = {**tofu_env, "TF_CLI_CONFIG_FILE": "/etc/mirror.tfrc", "HOME": HOME}
    return Image(
        id=NAME,
        root=str(root),
        entrypoint=["tf-runner"],
        env=env,
        user=f"{USER}:{USER}",
        shared_directories=[str(mirror)],
    )


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)
