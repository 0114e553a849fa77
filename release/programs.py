"""Runs the other programs that a release needs, which it finds on PATH."""

import os
import shutil
import subprocess
from pathlib import Path

from project import ReleaseError


def require(*programs: str) -> None:
    for program in programs:
        if not shutil.which(program):
            raise ReleaseError(f"{program} is not on PATH; docs/releasing.md says what is needed")


def output_of(
    program: str, *arguments: str | Path, cwd: Path | None = None, env: dict[str, str] | None = None
) -> str:
    """Runs a program, and returns what it prints. Its errors go to the terminal."""
    require(program)
    result = subprocess.run(
        [program, *arguments],
        cwd=cwd,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        raise ReleaseError(f"`{program} {arguments[0]}` failed; its own message is above")
    return result.stdout.strip()
