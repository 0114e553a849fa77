"""Installs conda-forge packages: `conda_install.py PREFIX SCRATCH SPEC...`.

This runs in a private virtual environment, and is the only file that needs more than the
standard library.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(prefix: Path, scratch: Path, specs: list[str]) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=scratch / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=scratch / "packages", show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    # rattler's threads can crash Python while it shuts down, which would fail a good installation.
    os._exit(0)
