"""The CRDs of the kinds that the engines serve."""

import json
import os
import sys
from pathlib import Path

import kube
from engines import Engines
from errors import SandboxError
from layout import CHECKOUT

OPERATOR_FILE = "tf.galleybytes.com_terraforms_crd.yaml"
ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
FLUX_STATUS = ANYTHING | {"default": {"observedGeneration": -1}}
RENDERED_KINDS = (kube.TERRAFORM, kube.OCI_REPOSITORY)
# The real controllers watch these too, and do not start without them.
OTHER_SOURCE_KINDS = tuple(
    kube.Kind(kube.OCI_REPOSITORY.api_version, name, plural)
    for name, plural in (
        ("Bucket", "buckets"),
        ("GitRepository", "gitrepositories"),
        ("HelmChart", "helmcharts"),
        ("HelmRepository", "helmrepositories"),
    )
)


def manifests(engines: Engines, with_real_flux: bool) -> list[str]:
    """Returns the engines' CRDs: the upstream ones if this machine has them, or else open ones."""
    chosen = os.environ.get("CLAIMFORM_UPSTREAM_CRDS")
    folder = Path(chosen or CHECKOUT.parent / "shared" / "upstream-crds").resolve()
    flux = _flux_crds(folder, with_real_flux) if engines.has_tofu_controller else []
    return [*flux, _operator_crd(folder)] if engines.has_operator else flux


def _flux_crds(folder: Path, with_real_flux: bool) -> list[str]:
    if not folder.is_dir():
        if with_real_flux:
            raise SandboxError(
                "the real controllers rely on the defaults in their own CRDs; "
                "set CLAIMFORM_UPSTREAM_CRDS to a folder that has them"
            )
        print(f"sandbox: no {folder}, so using open-schema Flux CRDs", file=sys.stderr)
        return [_open_schema_crd(kind, FLUX_STATUS) for kind in RENDERED_KINDS]
    files = [folder / f"{_group(kind)}_{kind.plural}.yaml" for kind in RENDERED_KINDS]
    for file in files:
        if not file.is_file():
            raise SandboxError(f"{file} is missing; add it, or change CLAIMFORM_UPSTREAM_CRDS")
    print(f"sandbox: using the upstream Flux CRDs in {folder}", file=sys.stderr)
    others = OTHER_SOURCE_KINDS if with_real_flux else ()
    return [file.read_text() for file in files] + [
        _open_schema_crd(it, FLUX_STATUS) for it in others
    ]


def _operator_crd(folder: Path) -> str:
    file = folder / OPERATOR_FILE
    if not file.is_file():
        print(f"sandbox: no {file}, so using an open-schema CRD in its place", file=sys.stderr)
        return _open_schema_crd(kube.OPERATOR_TERRAFORM, ANYTHING)
    print(f"sandbox: using terraform-operator's upstream CRD in {folder}", file=sys.stderr)
    return file.read_text()


def _open_schema_crd(kind: kube.Kind, status: kube.Json) -> str:
    schema = {"type": "object", "properties": {"spec": ANYTHING, "status": status}}
    version = {
        "name": kind.api_version.partition("/")[2],
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": schema},
    }
    crd = {
        "apiVersion": kube.CRD.api_version,
        "kind": kube.CRD.name,
        "metadata": {"name": f"{kind.plural}.{_group(kind)}"},
        "spec": {
            "group": _group(kind),
            "names": {"kind": kind.name, "plural": kind.plural},
            "scope": "Namespaced",
            "versions": [version],
        },
    }
    return json.dumps(crd)


def _group(kind: kube.Kind) -> str:
    return kind.api_version.partition("/")[0]
