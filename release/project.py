"""What every step of a release shares: the checkout, its version, and the error that ends one."""

import tomllib
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
PACKAGE: dict[str, str] = tomllib.loads((CHECKOUT / "Cargo.toml").read_text())["package"]
VERSION = PACKAGE["version"]


class ReleaseError(Exception):
    """A failure whose message tells the user what to do."""
