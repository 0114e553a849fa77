"""Packs binaries into an OCI image layout whose digest depends on no clock, user or path.

The image has no CA certificates. The controller and the wrapper connect only to the API server,
and trust the CA that Kubernetes mounts in their pod.
"""

import gzip
import hashlib
import io
import json
import shutil
import tarfile
from pathlib import Path
from typing import Any

from binary import Binary
from project import CHECKOUT, PACKAGE, VERSION, ReleaseError

INDEX = "application/vnd.oci.image.index.v1+json"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
LAYER = "application/vnd.oci.image.layer.v1.tar+gzip"
LAYOUT_ENTRIES = {"blobs", "index.json", "oci-layout"}
LABELS = {
    "org.opencontainers.image.title": PACKAGE["name"],
    "org.opencontainers.image.description": PACKAGE["description"],
    "org.opencontainers.image.licenses": PACKAGE["license"],
    "org.opencontainers.image.version": VERSION,
}

Json = dict[str, Any]


def write_image(binaries: list[Binary], layout: Path) -> str:
    """Writes one image, or an index of several, to the directory `layout`. Returns its digest."""
    binaries = sorted(binaries, key=lambda binary: binary.architecture)
    if len({binary.architecture for binary in binaries}) < len(binaries):
        raise ReleaseError("two binaries are for the same architecture; give one for each")
    _start_layout(layout)
    manifests = [_write_manifest(binary, layout) for binary in binaries]
    top = manifests[0] if len(manifests) == 1 else _write_blob(layout, INDEX, _index(manifests))
    named = top | {"annotations": {"org.opencontainers.image.ref.name": VERSION}}
    (layout / "index.json").write_bytes(_index([named]))
    return top["digest"]


def _start_layout(layout: Path) -> None:
    """Makes `layout` an empty layout. It replaces an earlier image, and nothing else."""
    layout.mkdir(parents=True, exist_ok=True)
    entries = {entry.name for entry in layout.iterdir()}
    if entries and not ("oci-layout" in entries and entries <= LAYOUT_ENTRIES):
        raise ReleaseError(f"{layout} holds files that are not an image; choose another --output")
    (layout / "oci-layout").write_bytes(_encode({"imageLayoutVersion": "1.0.0"}))
    (layout / "index.json").unlink(missing_ok=True)
    if "blobs" in entries:
        shutil.rmtree(layout / "blobs")
    (layout / "blobs" / "sha256").mkdir(parents=True)


def _write_manifest(binary: Binary, layout: Path) -> Json:
    archive = archive_of(binary)
    platform = {"os": "linux", "architecture": binary.architecture}
    config = platform | {
        "created": "1970-01-01T00:00:00Z",
        "config": {"User": "65532:65532", "Entrypoint": ["/claimform"], "Labels": LABELS},
        "rootfs": {"type": "layers", "diff_ids": [_digest(archive)]},
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": _write_blob(layout, CONFIG, _encode(config)),
        "layers": [_write_blob(layout, LAYER, compress(archive))],
    }
    return _write_blob(layout, MANIFEST, _encode(manifest)) | {"platform": platform}


def archive_of(binary: Binary) -> bytes:
    """Returns the image's files as a tar archive. Each belongs to root and is dated 1970."""
    files = [
        ("LICENSE", 0o644, (CHECKOUT / "LICENSE").read_bytes()),
        ("claimform", 0o755, binary.content),
    ]
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for name, mode, content in files:
            entry = tarfile.TarInfo(name)
            entry.mode, entry.size = mode, len(content)
            tar.addfile(entry, io.BytesIO(content))
    return archive.getvalue()


def compress(content: bytes) -> bytes:
    """Compresses with gzip. `gzip.compress` writes a header that depends on Python's version."""
    compressed = io.BytesIO()
    with gzip.GzipFile(fileobj=compressed, mode="wb", compresslevel=6, mtime=0) as writer:
        writer.write(content)
    return compressed.getvalue()


def _write_blob(layout: Path, media_type: str, content: bytes) -> Json:
    """Stores `content` under its digest, and returns the descriptor that refers to it."""
    digest = _digest(content)
    (layout / "blobs" / digest.replace(":", "/")).write_bytes(content)
    return {"mediaType": media_type, "digest": digest, "size": len(content)}


def _index(manifests: list[Json]) -> bytes:
    return _encode({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests})


def _encode(document: Json) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def _digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
