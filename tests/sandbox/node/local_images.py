"""Assembles the images in which modules run. They are on the node, and in no registry."""

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from engines import TASK_ARGUMENTS, TASK_IMAGE
from errors import SandboxError
from node.images import Image
from node.isolation import SYSTEM_PATH, run

# tofu-controller gives runner pods this image unless it is told otherwise.
RUNNER_IMAGE = "ghcr.io/flux-iac/tf-runner:latest"
USER = 65532
RUNNER_HOME = "/home/runner"
# These are copied from the machine, for a module's `local-exec` provisioners.
SHELL_TOOLS = ("bash", "cat", "cp", "date", "env", "head", "ls", "mkdir", "rm", "sh", "sleep")


@dataclass(frozen=True)
class Base:
    """What both images hold: a shell, and an OpenTofu that finds providers only in `mirror`."""

    tofu: Path
    mirror: Path
    tofu_env: Mapping[str, str]

    def runner_image(self, root: Path, tf_runner: Path) -> Image:
        """Writes an image under `root` that is laid out like tofu-controller's stock one."""
        _copy(tf_runner, root / "usr/local/bin/tf-runner")
        (root / "etc").mkdir()
        (root / "etc/passwd").write_text(f"runner:x:{USER}:{USER}::{RUNNER_HOME}:/bin/sh\n")
        return self._complete(RUNNER_IMAGE, root, ["tf-runner"], {"HOME": RUNNER_HOME})

    def task_image(self, root: Path, program: Path) -> Image:
        """Writes the image of terraform-operator's tasks under `root`."""
        _copy(program, root / "claimform")
        (root / "tmp").mkdir()
        (root / "tmp").chmod(0o1777)
        return self._complete(TASK_IMAGE, root, ["/claimform", *TASK_ARGUMENTS], {})

    def _complete(self, name: str, root: Path, entrypoint: list[str], env: dict[str, str]) -> Image:
        _copy(self.tofu, root / "usr/local/bin/tofu")
        for tool in SHELL_TOOLS:
            if not (found := shutil.which(tool, path=SYSTEM_PATH)):
                raise SandboxError(f"the node's images need `{tool}`; install bash and coreutils")
            _copy(Path(found), root / "bin" / tool)
            # The libraries include the loader, which OpenTofu and the providers need too.
            for library in re.findall(r"(/\S+) \(0x", run("ldd", found)):
                _copy(Path(library), root / library.lstrip("/"))
        _copy(Path(self.tofu_env["TF_CLI_CONFIG_FILE"]), root / "etc/mirror.tfrc")
        run("chmod", "-R", "a+rX", root)
        return Image(
            id=name,
            root=str(root),
            entrypoint=entrypoint,
            env={**self.tofu_env, "TF_CLI_CONFIG_FILE": "/etc/mirror.tfrc", **env},
            user=f"{USER}:{USER}",
            shared_directories=[str(self.mirror)],
        )


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)
