"""Runs the other programs that a release needs, which it finds on PATH."""

import os
import shutil
import subprocess
from pathlib import Path

from project import CHECKOUT, ReleaseError


def output_of(program: str, *arguments: str | Path, env: dict[str, str] | None = None) -> str:
    """Runs a program in the checkout, and returns what it prints. Its errors go to the terminal."""
    if not shutil.which(program):
        raise ReleaseError(f"{program} is not on PATH; see docs/releasing.md for what is needed")
    result = subprocess.run(
        [program, *arguments],
        cwd=CHECKOUT,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        raise ReleaseError(f"`{program} {arguments[0]}` failed; its own message is above")
    return result.stdout.strip()
