"""Pushes the image, and a chart that names it by digest, to a registry."""

import json
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from programs import output_of, require
from project import CHECKOUT, VERSION, ReleaseError

# A host must have a dot or a port. Clients take any other first part for a user of Docker Hub.
HOST = r"[a-z0-9-]+((\.[a-z0-9-]+)+(:[0-9]+)?|:[0-9]+)"
REGISTRY = re.compile(rf"({HOST})(/[a-z0-9]+([._-]+[a-z0-9]+)*)*")
LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1)([:/]|$)")


@dataclass(frozen=True)
class Published:
    """The references of what was pushed. Each has both a tag and a digest."""

    image: str
    chart: str

    def __str__(self) -> str:
        return f"image: {self.image}\nchart: oci://{self.chart}"


def check_registry(registry: str) -> None:
    """Raises an error unless the text is a registry's host, with an optional path."""
    if not REGISTRY.fullmatch(registry):
        raise ReleaseError(
            f"{registry!r} is not a registry; give a host and an optional path, in lower case and "
            "with no scheme or tag, such as REGISTRY=registry.example.com/platform"
        )


def publish(layout: Path, registry: str, directory: Path) -> Published:
    """Pushes the image in `layout` and its chart, and leaves the chart's archive in `directory`."""
    check_registry(registry)
    if not (layout / "index.json").is_file():
        raise ReleaseError(f"{layout} holds no image; run `make image`")
    require("crane", "helm")
    repository = f"{registry}/claimform"
    digest = json.loads((layout / "index.json").read_text())["manifests"][0]["digest"]
    archive = _package_chart(repository, digest, directory)

    # The image goes first, so that no chart names an image that is not there.
    output_of("crane", "push", layout, f"{repository}:{VERSION}")
    plain_http = ["--plain-http"] if LOOPBACK.match(registry) else []
    output_of("helm", "push", archive, f"oci://{registry}/charts", *plain_http)
    chart = f"{registry}/charts/claimform:{VERSION}"
    return Published(
        image=f"{repository}:{VERSION}@{digest}",
        chart=f"{chart}@{output_of('crane', 'digest', chart)}",
    )


def _package_chart(repository: str, digest: str, directory: Path) -> Path:
    with tempfile.TemporaryDirectory() as scratch:
        chart = shutil.copytree(CHECKOUT / "deploy" / "chart", Path(scratch) / "claimform")
        values = (chart / "values.yaml").read_text()
        values = _set_image_field(values, "repository", repository)
        values = _set_image_field(values, "digest", digest)
        (chart / "values.yaml").write_text(values)
        output_of("helm", "package", chart, "--destination", directory)
    archive = directory / f"claimform-{VERSION}.tgz"
    if not archive.is_file():
        raise ReleaseError(f"deploy/chart/Chart.yaml must have Cargo.toml's version, {VERSION}")
    return archive


def _set_image_field(values: str, field: str, value: str) -> str:
    """Edits the values as text, so that `helm show values` keeps their comments."""
    line = re.compile(rf"^(image:\n(?:  .*\n)*?  {field}: ).*", re.MULTILINE)
    edited, count = line.subn(lambda found: found[1] + json.dumps(value), values)
    if count != 1:
        raise ReleaseError(f"deploy/chart/values.yaml must have one line for image.{field}")
    return edited
