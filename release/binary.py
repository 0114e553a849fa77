"""Reads from a Linux executable which processor it is for, and whether it is static."""

import struct
from dataclasses import dataclass
from pathlib import Path

from project import ReleaseError

# The start of every 64-bit, little-endian ELF file.
ELF_MAGIC = b"\x7fELF\x02\x01"
# ELF's numbers for processors, and the names that images and Kubernetes use for them.
ARCHITECTURES = {62: "amd64", 183: "arm64"}
# The type of the segment that names a dynamic loader.
PT_INTERP = 3


@dataclass(frozen=True)
class Binary:
    content: bytes
    architecture: str
    is_static: bool


def read_binary(path: Path) -> Binary:
    content = path.read_bytes()
    refusal = ReleaseError(
        f"{path} is not a Linux executable for amd64 or arm64; build one with `make binary`"
    )
    if not content.startswith(ELF_MAGIC):
        raise refusal
    try:
        (machine,) = struct.unpack_from("<H", content, 18)
        (table,) = struct.unpack_from("<Q", content, 32)
        size, count = struct.unpack_from("<HH", content, 54)
        segments = [struct.unpack_from("<I", content, table + n * size)[0] for n in range(count)]
    except (struct.error, OverflowError):
        raise refusal from None
    if machine not in ARCHITECTURES or not segments:
        raise refusal
    return Binary(content, ARCHITECTURES[machine], is_static=PT_INTERP not in segments)
