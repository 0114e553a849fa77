"""Pulls and unpacks images. It contacts no registry but the sandbox's."""

import json
import subprocess
import threading
from dataclasses import dataclass, field
from pathlib import Path

from errors import SandboxError
from node.isolation import run
from node.waiting import WaitingError


@dataclass(frozen=True)
class Image:
    """An unpacked image, and what its configuration says."""

    id: str
    root: str
    entrypoint: list[str]
    env: dict[str, str]
    user: str
    cmd: list[str] = field(default_factory=list)
    # Directories of the machine that are too large to copy. They are mounted at the same paths.
    shared_directories: list[str] = field(default_factory=list)
    # The same, for directories that its containers may write.
    writable_directories: list[str] = field(default_factory=list)


class Images:
    """The images that the node has, by the reference that they were pulled with."""

    def __init__(self, directory: Path, crane: str, registry: str, present: list[Image]) -> None:
        self._directory = directory
        self._crane = crane
        self._registry = registry
        self._images = {image.id: image for image in present}
        self._lock = threading.Lock()

    def get(self, reference: str, policy: str) -> Image:
        """Returns an image, and pulls it if the container's `imagePullPolicy` says so."""
        with self._lock:
            if reference in self._images and policy != "Always":
                return self._images[reference]
            if policy == "Never":
                raise WaitingError(
                    "ErrImageNeverPull",
                    f'Container image "{reference}" is not present with pull policy of Never',
                )
            try:
                self._images[reference] = self._pull(reference)
            except SandboxError as error:
                message = f'failed to pull and unpack image "{reference}": {error}'
                raise WaitingError("ErrImagePull", message) from None
            return self._images[reference]

    def _pull(self, reference: str) -> Image:
        if not reference.startswith(f"{self._registry}/"):
            raise SandboxError(f"this node reaches no registry but {self._registry}")
        pinned = self._ask("digest", "--full-ref", reference).strip()
        config = json.loads(self._ask("config", pinned))["config"]
        root = self._directory / pinned.rpartition(":")[2]
        if not root.exists():
            archive = root.with_suffix(".tar")
            self._ask("export", pinned, archive)
            root.mkdir(parents=True)
            run("tar", "--extract", f"--file={archive}", f"--directory={root}")
            archive.unlink()
        return Image(
            id=pinned,
            root=str(root),
            entrypoint=config.get("Entrypoint") or [],
            cmd=config.get("Cmd") or [],
            env=dict(entry.split("=", 1) for entry in config.get("Env") or []),
            user=config.get("User") or "0",
        )

    def _ask(self, *arguments: str | Path) -> str:
        command = [self._crane, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise SandboxError(result.stderr.strip().rpartition("\n")[2].removeprefix("Error: "))
        return result.stdout
