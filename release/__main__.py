"""Builds, publishes and signs claimform's image and chart, with no container runtime."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit("release: needs Python 3.11 or later")

from binary import Binary, read_binary
from build import build_binary
from files import write_checksums, write_files
from image import write_image
from programs import output_of, require
from project import VERSION, ReleaseError
from publish import check_registry, publish
from sign import sign


def main() -> int:
    arguments = parse_arguments()
    try:
        print(arguments.run(arguments))
    except (ReleaseError, OSError) as error:
        print(f"release: {error}", file=sys.stderr)
        return 1
    return 0


def parse_arguments() -> argparse.Namespace:
    binaries = argparse.ArgumentParser(add_help=False)
    binaries.add_argument(
        "--binary",
        type=Path,
        action="append",
        required=True,
        metavar="PATH",
        help="the binary to pack; give one for each architecture",
    )
    registry = argparse.ArgumentParser(add_help=False)
    registry.add_argument(
        "--registry", required=True, help="where to push, such as registry.example.com/platform"
    )

    parser = argparse.ArgumentParser(prog="python3 release", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)

    command = commands.add_parser("version", help="print the version")
    command.set_defaults(run=lambda _: VERSION)

    command = commands.add_parser("binary", help="compile the static binary, and print its path")
    command.set_defaults(run=lambda _: build_binary())

    command = commands.add_parser(
        "image", parents=[binaries], help="pack binaries as an image, and print its digest"
    )
    command.set_defaults(run=run_image)
    add_directory(command, "--output", "target/image", "where the OCI image layout goes")
    command.add_argument(
        "--require-static", action="store_true", help="refuse a dynamically linked binary"
    )

    command = commands.add_parser("publish", parents=[registry], help="push an image and its chart")
    command.set_defaults(run=run_publish)
    add_directory(command, "--image", "target/image", "the OCI image layout to push")

    command = commands.add_parser(
        "files", parents=[binaries], help="write each binary's archive and SBOM, and checksums"
    )
    command.set_defaults(run=run_files)
    add_directory(command, "--output", "target/dist", "where the files go")

    command = commands.add_parser(
        "all", parents=[binaries, registry], help="do `image`, `publish` and `files`, and sign"
    )
    command.set_defaults(run=run_all)
    add_directory(command, "--output", "target/dist", "where the files go")
    command.add_argument("--key", help="cosign's private key; only GitHub Actions needs none")
    return parser.parse_args()


def add_directory(command: argparse.ArgumentParser, flag: str, default: str, purpose: str) -> None:
    command.add_argument(
        flag, type=Path, default=default, metavar="DIR", help=f"{purpose} (default: {default})"
    )


def run_image(arguments: argparse.Namespace) -> str:
    return write_image(read_binaries(arguments.binary, arguments.require_static), arguments.output)


def run_publish(arguments: argparse.Namespace) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        return str(publish(arguments.image, arguments.registry, Path(scratch)))


def run_files(arguments: argparse.Namespace) -> str:
    write_files(read_binaries(arguments.binary, require_static=True), arguments.output)
    return write_checksums(arguments.output).read_text().strip()


def run_all(arguments: argparse.Namespace) -> str:
    directory = arguments.output
    binaries = read_binaries(arguments.binary, require_static=True)
    # Elsewhere, cosign would ask a person to log in, and put their address in a public log.
    if not arguments.key and "ACTIONS_ID_TOKEN_REQUEST_URL" not in os.environ:
        raise ReleaseError(
            "there is nothing to sign with; set KEY to a key from `cosign generate-key-pair`, or "
            "run in a GitHub Actions job that has the permission `id-token: write`"
        )
    # A mistake must show before anything is written, or pushed with no signature.
    check_registry(arguments.registry)
    require("cosign")
    if arguments.key:
        output_of("cosign", "public-key", "--key", arguments.key)
    sboms = write_files(binaries, directory)
    with tempfile.TemporaryDirectory() as layout:
        write_image(binaries, Path(layout))
        published = publish(Path(layout), arguments.registry, directory)
    (directory / "references.txt").write_text(f"{published}\n")
    sign(published, sboms, write_checksums(directory), arguments.key)
    return str(published)


def read_binaries(paths: list[Path], require_static: bool) -> list[Binary]:
    binaries = [read_binary(path) for path in paths]
    for path, binary in zip(paths, binaries, strict=True):
        if not binary.is_static:
            fault = (
                f"{path} is dynamically linked, so it cannot start in the image, which has no "
                "libraries; build a static one with `make binary`"
            )
            if require_static:
                raise ReleaseError(fault)
            print(f"release: warning: {fault}", file=sys.stderr)
    return binaries


if __name__ == "__main__":
    sys.exit(main())
