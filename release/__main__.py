"""Builds and publishes claimform's image, with no container runtime."""

import argparse
import sys
from pathlib import Path

if sys.version_info < (3, 11) or sys.platform != "linux":
    sys.exit("release: needs Linux and Python 3.11 or later")

from binary import read_binary
from build import build_binary
from image import write_image
from project import ReleaseError


def main() -> int:
    arguments = parse_arguments()
    try:
        arguments.run(arguments)
    except (ReleaseError, OSError) as error:
        print(f"release: {error}", file=sys.stderr)
        return 1
    return 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 release", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)

    binary = commands.add_parser("binary", help="compile the static binary, and print its path")
    binary.set_defaults(run=lambda _: print(build_binary()))

    image = commands.add_parser("image", help="pack binaries as an image, and print its digest")
    image.set_defaults(run=run_image)
    image.add_argument(
        "--binary",
        type=Path,
        action="append",
        required=True,
        metavar="PATH",
        help="the binary to pack; give one for each architecture",
    )
    image.add_argument(
        "--output",
        type=Path,
        default="target/image",
        metavar="DIR",
        help="where the OCI image layout goes (default: %(default)s)",
    )
    image.add_argument(
        "--require-static", action="store_true", help="refuse a dynamically linked binary"
    )
    return parser.parse_args()


def run_image(arguments: argparse.Namespace) -> None:
    binaries = [read_binary(path) for path in arguments.binary]
    for path, binary in zip(arguments.binary, binaries, strict=True):
        if not binary.is_static:
            fault = (
                f"{path} is dynamically linked, so it cannot start in the image, which has no "
                "libraries; build a static one with `make binary`"
            )
            if arguments.require_static:
                raise ReleaseError(fault)
            print(f"release: warning: {fault}", file=sys.stderr)
    print(write_image(binaries, arguments.output))


if __name__ == "__main__":
    sys.exit(main())
