"""Compiles the static binary, so that it holds nothing about the machine that compiled it."""

import json
import os
import platform
import shlex
import shutil
from pathlib import Path

from programs import output_of
from project import CHECKOUT, ReleaseError

# Rust's target for each architecture that has an image.
TARGETS = {"amd64": "x86_64-unknown-linux-musl", "arm64": "aarch64-unknown-linux-musl"}


def build_binary() -> Path:
    """Compiles claimform for this machine's architecture, and returns the binary's path."""
    target = f"{platform.machine()}-unknown-linux-musl"
    if platform.system() != "Linux" or target not in TARGETS.values():
        raise ReleaseError("the binary can be compiled only on Linux, on amd64 or arm64")
    sysroot = Path(output_of("rustc", "--print", "sysroot", cwd=CHECKOUT))
    if not (sysroot / "lib" / "rustlib" / target).is_dir():
        raise ReleaseError(f"Rust has no {target} target; run `rustup target add {target}`")
    if not shutil.which("musl-gcc"):
        raise ReleaseError("musl-gcc is not on PATH; on Debian or Ubuntu, install musl-tools")

    metadata = output_of("cargo", "metadata", "--no-deps", "--format-version=1", cwd=CHECKOUT)
    target_directory = Path(json.loads(metadata)["target_directory"])
    renames = _renames(sysroot, target_directory)
    variable_suffix = target.replace("-", "_")
    flags = [f"--remap-path-prefix={r}" for r in renames]
    # The list of relocations is read at the start and stays in memory. This shrinks it by 1.4 MB.
    flags.append("-Clink-arg=-Wl,-z,pack-relative-relocs")
    environment = {
        "CARGO_ENCODED_RUSTFLAGS": "\x1f".join(flags),
        f"CC_{variable_suffix}": "musl-gcc",
        f"CFLAGS_{variable_suffix}": shlex.join(f"-ffile-prefix-map={r}" for r in renames),
        "CC_SHELL_ESCAPED_FLAGS": "1",
        "SOURCE_DATE_EPOCH": "0",
    }
    build = ("cargo", "build", "--locked", "--release", "--target", target)
    output_of(*build, cwd=CHECKOUT, env=environment)
    return target_directory / target / "release" / "claimform"


def _renames(sysroot: Path, target_directory: Path) -> list[str]:
    """Returns `FROM=TO` for each directory whose path a panic's message could hold.

    The checkout is not among them, because Cargo gives the compiler relative paths for it.
    """
    cargo_home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo").absolute()
    version = output_of("rustc", "-vV", cwd=CHECKOUT)
    compiler = dict(line.split(": ", 1) for line in version.splitlines()[1:])
    return [
        f"{cargo_home}=/cargo",
        f"{target_directory}=/target",
        # This is the name that the standard library's sources have if rust-src is not installed.
        f"{sysroot}/lib/rustlib/src/rust=/rustc/{compiler['commit-hash']}",
    ]
