"""Lists the crates in a binary as a CycloneDX software bill of materials (SBOM).

The list comes from `cargo tree`. A scan of Cargo.lock would also list the crates of tests, of build
scripts and of other operating systems, and would give no licences.
"""

import json
import tomllib
from typing import Any
from urllib.parse import quote

from build import TARGETS
from programs import output_of
from project import CHECKOUT, PACKAGE, VERSION


def sbom(architecture: str) -> str:
    tree = output_of(
        *("cargo", "tree", "--locked", "--target", TARGETS[architecture]),
        *("--edges=normal,no-proc-macro", "--prefix=none", "--format={l}|{p}"),
        cwd=CHECKOUT,
    )
    locked = tomllib.loads((CHECKOUT / "Cargo.lock").read_text())["package"]
    checksums = {(crate["name"], crate["version"]): crate.get("checksum") for crate in locked}
    crates = {}
    # The first line is claimform itself.
    for line in tree.splitlines()[1:]:
        licence, _, package = line.partition("|")
        name, version = package.split()[:2]
        version = version.removeprefix("v")
        crates[name, version] = _component(name, version, licence, checksums[name, version])
    program = _component(PACKAGE["name"], VERSION, PACKAGE["license"], checksum=None)
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {"component": program | {"type": "application"}},
        "components": [crates[key] for key in sorted(crates)],
    }
    return json.dumps(document, indent=2) + "\n"


def _component(name: str, version: str, licence: str, checksum: str | None) -> dict[str, Any]:
    url = f"pkg:cargo/{name}@{quote(version)}"
    component = {"type": "library", "bom-ref": url, "name": name, "version": version, "purl": url}
    if licence:
        # Older crates write `MIT/Apache-2.0`, which is not an SPDX expression.
        expression = " OR ".join(part.strip() for part in licence.split("/"))
        component["licenses"] = [{"expression": expression}]
    if checksum:
        component["hashes"] = [{"alg": "SHA-256", "content": checksum}]
    return component
