"""Writes the files that people download from a release."""

import hashlib
from pathlib import Path

from binary import Binary
from image import archive_of, compress
from project import VERSION, ReleaseError
from sbom import sbom


def write_files(binaries: list[Binary], directory: Path) -> dict[str, Path]:
    """Writes each binary's archive and SBOM, and returns the SBOM of each architecture."""
    directory.mkdir(parents=True, exist_ok=True)
    if any(directory.iterdir()):
        raise ReleaseError(f"{directory} holds files that would be released too; remove it first")
    sboms = {}
    for binary in binaries:
        stem = f"claimform-{VERSION}-linux-{binary.architecture}"
        (directory / f"{stem}.tar.gz").write_bytes(compress(archive_of(binary)))
        sboms[binary.architecture] = directory / f"{stem}.cdx.json"
        sboms[binary.architecture].write_text(sbom(binary.architecture))
    return sboms


def write_checksums(directory: Path) -> Path:
    """Lists every file of `directory` in SHA256SUMS, which `sha256sum --check` reads."""
    lines = [
        f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n"
        for file in sorted(directory.iterdir())
    ]
    path = directory / "SHA256SUMS"
    path.write_text("".join(lines))
    return path
