"""Runs `python3 release` as its users do, against a registry on loopback.

Nothing is compiled here. One test packs the debug binary, and the others pack bare ELF headers.
"""

import hashlib
import io
import json
import os
import re
import struct
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import unittest
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CLAIMFORM = CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug" / "claimform"
VERSION = tomllib.loads((CHECKOUT / "Cargo.toml").read_text())["package"]["version"]
RELEASE = (sys.executable, CHECKOUT / "release")
MACHINES = {"amd64": 62, "arm64": 183}


class ReleaseTest(unittest.TestCase):
    def setUp(self) -> None:
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        tools = subprocess.check_output(
            [sys.executable, CHECKOUT / "tests" / "sandbox", "tools"], text=True
        ).strip()
        self.env = os.environ | {
            "PATH": f"{tools}:{os.environ['PATH']}",
            # The user's own logins stay out of the test.
            "DOCKER_CONFIG": str(self.directory / "docker"),
            "HELM_CONFIG_HOME": str(self.directory / "helm"),
            "HELM_CACHE_HOME": str(self.directory / "helm"),
        }

    def execute(self, *command: str | Path) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            command, cwd=self.directory, env=self.env, capture_output=True, check=False
        )

    def bytes_of(self, *command: str | Path) -> bytes:
        result = self.execute(*command)
        self.assertEqual(result.returncode, 0, result.stderr.decode())
        return result.stdout

    def output_of(self, *command: str | Path) -> str:
        return self.bytes_of(*command).decode().strip()

    def assert_refused(self, message: str, *command: str | Path) -> None:
        result = self.execute(*command)
        self.assertNotEqual(result.returncode, 0)
        self.assertIn(message, result.stderr.decode())

    def static_binary(self, architecture: str, name: str | None = None) -> Path:
        """Writes the header of an executable that has one segment, and names no loader."""
        header = bytearray(b"\x7fELF\x02\x01".ljust(120, b"\0"))
        struct.pack_into("<H", header, 18, MACHINES[architecture])
        struct.pack_into("<Q", header, 32, 64)
        struct.pack_into("<HH", header, 54, 56, 1)
        path = self.directory / (name or architecture)
        path.write_bytes(header)
        return path

    def start_registry(self) -> str:
        command = ["crane", "registry", "serve", "--address", "127.0.0.1:0"]
        registry = self.enterContext(
            subprocess.Popen(command, env=self.env, stderr=subprocess.PIPE, text=True)
        )
        self.addCleanup(registry.kill)
        first_line = registry.stderr.readline()
        port = re.search(r"serving on port (\d+)", first_line)
        self.assertIsNotNone(port, first_line)
        return f"127.0.0.1:{port[1]}/platform"

    def test_the_published_image_runs_and_the_chart_names_it_by_digest(self) -> None:
        registry = self.start_registry()
        digest = self.output_of(*RELEASE, "image", "--binary", CLAIMFORM)
        printed = self.output_of(*RELEASE, "publish", "--registry", registry)
        image = f"{registry}/claimform:{VERSION}@{digest}"
        self.assertIn(image, printed)

        config = json.loads(self.output_of("crane", "config", image))["config"]
        self.assertEqual((config["User"], config["Entrypoint"]), ("65532:65532", ["/claimform"]))
        with tarfile.open(fileobj=io.BytesIO(self.bytes_of("crane", "export", image, "-"))) as tar:
            self.assertEqual(
                [(file.name, file.mode, file.uid, file.gid, file.mtime) for file in tar],
                [("LICENSE", 0o644, 0, 0, 0), ("claimform", 0o755, 0, 0, 0)],
            )
            pulled = self.directory / "claimform"
            pulled.write_bytes(tar.extractfile("claimform").read())
        pulled.chmod(0o755)
        self.assertEqual(self.output_of(pulled, "--version"), f"claimform {VERSION}")

        chart = f"oci://{registry}/charts/claimform"
        self.output_of("helm", "pull", chart, "--version", VERSION, "--plain-http")
        archive = f"claimform-{VERSION}.tgz"
        rendered = self.output_of("helm", "template", archive, "--set=clusterName=test")
        self.assertIn(f'image: "{image}"', rendered)

    def test_two_architectures_make_one_valid_index(self) -> None:
        registry = self.start_registry()
        binaries = [f"--binary={self.static_binary(name)}" for name in MACHINES]
        digest = self.output_of(*RELEASE, "image", "--require-static", *binaries)
        self.output_of(*RELEASE, "publish", "--registry", registry)

        image = f"{registry}/claimform:{VERSION}"
        self.assertEqual(self.output_of("crane", "digest", image), digest)
        self.output_of("crane", "validate", "--remote", image)
        for name in MACHINES:
            files = self.bytes_of("crane", "export", f"--platform=linux/{name}", image, "-")
            self.assertIn((self.directory / name).read_bytes(), files)

    def test_the_digest_depends_only_on_the_content_of_the_binaries(self) -> None:
        amd64, arm64 = self.static_binary("amd64"), self.static_binary("arm64")
        first = self.output_of(*RELEASE, "image", "--binary", amd64, "--binary", arm64)
        copy = self.static_binary("amd64", name="copy")
        copy.chmod(0o700)
        os.utime(copy, (1, 1))
        second = self.output_of(*RELEASE, "image", "--binary", arm64, "--binary", copy)
        self.assertEqual(first, second)

        # Both runs may fall within one second, so look for the clock in the layers' gzip headers.
        blobs = [blob.read_bytes() for blob in self.directory.glob("target/image/blobs/*/*")]
        times = [blob[4:8] for blob in blobs if blob.startswith(b"\x1f\x8b")]
        self.assertEqual(times, [bytes(4), bytes(4)])

    def test_make_image_refuses_a_dynamic_binary(self) -> None:
        image = self.directory / "image"
        make = ("make", "-C", CHECKOUT, "image", f"BINARIES={CLAIMFORM}", f"IMAGE={image}")
        self.assert_refused("is dynamically linked", *make)
        self.assertFalse(image.exists())

    def test_mistakes_are_refused_with_a_remedy(self) -> None:
        binary = self.static_binary("amd64")
        pack = (*RELEASE, "image", "--binary", binary)
        self.assert_refused("not a Linux executable", *pack, "--binary", CHECKOUT / "LICENSE")
        self.assert_refused("give one for each", *pack, "--binary", binary)
        self.assert_refused("choose another --output", *pack, "--output", self.directory)
        # There is no image to push, so a registry that was wrongly accepted would not be contacted.
        for registry in ("", "platform", "oci://127.0.0.1:1", "127.0.0.1:1/platform:v1"):
            self.assert_refused("is not a registry", *RELEASE, "publish", "--registry", registry)
        self.assert_refused("run `make image`", *RELEASE, "publish", "--registry", "127.0.0.1:1")
        dist = self.directory / "dist"
        release = (*RELEASE, "all", "--binary", binary, "--key", "absent.key", "--output", dist)
        self.assert_refused("is not a registry", *release, "--registry", "platform")
        self.assertFalse(dist.exists())

    def test_a_release_has_checksums_and_lists_the_crates_of_its_binary(self) -> None:
        binary = self.static_binary("amd64")
        self.output_of(*RELEASE, "files", "--binary", binary, "--output", "dist")
        stem = f"claimform-{VERSION}-linux-amd64"
        dist = self.directory / "dist"
        self.assertEqual(
            (dist / "SHA256SUMS").read_text().splitlines(),
            [
                f"{hashlib.sha256((dist / name).read_bytes()).hexdigest()}  {name}"
                for name in (f"{stem}.cdx.json", f"{stem}.tar.gz")
            ],
        )
        components = json.loads((dist / f"{stem}.cdx.json").read_text())["components"]
        names = {component["name"] for component in components}
        self.assertLessEqual({"kube", "ring", "libmimalloc-sys"}, names)
        self.assertFalse(names & {"proptest", "cc", "serde_derive", "windows-sys"})
