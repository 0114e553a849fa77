"""The pinned programs that the sandbox runs, installed once into a cache outside the checkout."""

import fcntl
import hashlib
import os
import platform
import shutil
import stat
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from errors import SandboxError

INSTALLER = "py-rattler==0.30.0"
PACKAGES = (
    "actionlint=1.7.12",
    "crane=0.21.6",
    "etcd=3.4.16",
    "kubernetes-client=1.34.3",
    "kubernetes-helm=4.2.0",
    "kubernetes-server=1.34.3",
    "kustomize=5.8.1",
    # The version of the language that Argo CD embeds.
    "lua=5.1.5",
    "moto=5.1.22",
    "opentofu=1.11.5",
    "postgresql=18.6",
    "python=3.13",
    "ruff=0.16.9",
    "shellcheck=0.11.0",
    "terraform-provider-archive=2.8.0",
    "terraform-provider-aws=6.46.0",
    "terraform-provider-kubernetes=3.1.0",
    "terraform-provider-local=2.9.0",
    "terraform-provider-postgresql=1.26.0",
    "terraform-provider-random=3.9.0",
)
# Only these are linked into `bin`, so that the packages' dependencies shadow nothing on a PATH.
PROGRAMS = (
    "actionlint",
    "crane",
    "etcd",
    "helm",
    "initdb",
    "kube-apiserver",
    "kube-controller-manager",
    "kubectl",
    "kustomize",
    "lua",
    "moto_server",
    "pg_isready",
    "postgres",
    "psql",
    "ruff",
    "shellcheck",
    "tofu",
)
PROVIDERS = (
    "cyrilgdn/postgresql",
    "hashicorp/archive",
    "hashicorp/aws",
    "hashicorp/kubernetes",
    "hashicorp/local",
    "hashicorp/random",
)


@dataclass(frozen=True)
class Pins:
    """What one installation holds."""

    packages: tuple[str, ...]
    programs: tuple[str, ...]
    providers: tuple[str, ...] = ()


SANDBOX_PINS = Pins(PACKAGES, PROGRAMS, PROVIDERS)
# Publishing has a small installation of its own, so that it does not need the sandbox's gigabytes.
RELEASE_PINS = Pins(
    ("cosign=3.0.4", *(pin for pin in PACKAGES if pin.startswith(("crane=", "kubernetes-helm=")))),
    ("cosign", "crane", "helm"),
)


@dataclass(frozen=True)
class Tools:
    root: Path

    @property
    def bin(self) -> Path:
        return self.root / "bin"

    @property
    def conda_prefix(self) -> Path:
        return self.root / "conda"

    @property
    def provider_mirror(self) -> Path:
        return self.root / "providers"

    @property
    def openssl(self) -> Path:
        """Comes with PostgreSQL, which depends on it."""
        return self.conda_prefix / "bin" / "openssl"


def ensure_tools(process_group: int | None = None, pins: Pins = SANDBOX_PINS) -> Tools:
    """Returns the tools, installing them first if no complete installation exists.

    Conda packages embed their prefix, so they cannot be built aside and renamed into place.
    A marker written last tells a finished installation from an interrupted one instead.
    """
    key = "\n".join((platform.machine(), *pins.packages, *pins.programs, *pins.providers))
    tools = Tools(_cache_directory() / hashlib.sha256(key.encode()).hexdigest()[:16])
    marker = tools.root / "complete"
    if marker.exists():
        return tools

    # PostgreSQL may run as another user, who has to read all of this.
    umask = os.umask(0o022)
    try:
        tools.root.parent.mkdir(parents=True, exist_ok=True)
        with tools.root.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not marker.exists():
                _install(tools, pins, lock.fileno(), process_group)
                marker.touch()
    finally:
        os.umask(umask)
    return tools


def open_to_everyone(path: Path) -> bool:
    """Whether any user can enter each directory on the way to `path` that exists so far."""
    path = path.resolve()
    return all(p.stat().st_mode & stat.S_IXOTH for p in (path, *path.parents) if p.exists())


def _cache_directory() -> Path:
    if chosen := os.environ.get("CLAIMFORM_SANDBOX_CACHE"):
        return Path(chosen).resolve()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    if os.geteuid() == 0 and not open_to_everyone(cache):
        # Under root PostgreSQL runs as another user, who cannot reach root's home.
        cache = Path("/var/cache")
    return cache.resolve() / "claimform-sandbox"


def _install(tools: Tools, pins: Pins, lock: int, process_group: int | None) -> None:
    print(f"sandbox: installing the tools into {tools.root} (once)", file=sys.stderr)
    if tools.root.exists():
        shutil.rmtree(tools.root)
    scratch = tools.root / "installer"
    python = scratch / "bin" / "python"
    script = Path(__file__).with_name("conda_install.py")
    install = [python, "-I", script, tools.conda_prefix, scratch, *pins.packages]
    steps: dict[str, list[str | Path]] = {
        "create a virtual environment": [sys.executable, "-m", "venv", scratch],
        f"install {INSTALLER}": [python, "-m", "pip", "install", "-q", "--no-cache-dir", INSTALLER],
        "install from conda-forge": install,
    }
    for purpose, command in steps.items():
        # The step inherits the lock, so it keeps a second installer out even if orphaned.
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            pass_fds=[lock],
            process_group=process_group,
            check=False,
        )
        if result.returncode != 0:
            raise SandboxError(f"could not {purpose}; mend the error above and run again")
    shutil.rmtree(scratch)

    tools.bin.mkdir()
    for program in pins.programs:
        (tools.bin / program).symlink_to((tools.conda_prefix / "bin" / program).resolve(True))
    for provider in pins.providers:
        _mirror_provider(tools, provider)


def _mirror_provider(tools: Tools, provider: str) -> None:
    """Files a provider under the address that OpenTofu knows it by, which conda-forge does not."""
    name = provider.partition("/")[2]
    (installed,) = tools.conda_prefix.glob(f"**/registry.terraform.io/hashicorp/{name}")
    mirrored = tools.provider_mirror / "registry.opentofu.org" / provider
    shutil.copytree(installed, mirrored, copy_function=lambda a, b: os.link(os.path.realpath(a), b))
