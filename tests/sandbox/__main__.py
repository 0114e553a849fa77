"""A local Kubernetes control plane, registry and PostgreSQL, with no containers."""

import argparse
import http.client
import os
import signal
import sys
import threading
from pathlib import Path

from errors import SandboxError

if sys.version_info < (3, 11) or sys.platform != "linux":
    sys.exit("sandbox: needs Linux and Python 3.11 or later")

import chart
from demo import run_demo
from engines import TOFU_CONTROLLER, Engines
from layout import Layout
from node.isolation import isolate
from tools import RELEASE_PINS, SANDBOX_PINS, ensure_tools
from up import running_sandbox

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Stopped(BaseException):
    """Unwinds the main thread when the sandbox is told to stop."""


def main() -> int:
    arguments = parse_arguments()
    for number in STOP_SIGNALS:
        signal.signal(number, stop)
    try:
        if arguments.command == "tools":
            print(ensure_tools(pins=RELEASE_PINS if arguments.release else SANDBOX_PINS).bin)
        elif arguments.command == "demo":
            run_demo(arguments.claimform)
        else:
            stay_up(arguments)
    except (SandboxError, OSError, http.client.HTTPException) as error:
        print(f"sandbox: {error}", file=sys.stderr)
        return 1
    except Stopped:
        # Being stopped is how `up` ends; any other command was cut short.
        return 0 if arguments.command == "up" else 1
    return 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 tests/sandbox", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    tools = commands.add_parser("tools", help="install the pinned tools, and print their directory")
    tools.add_argument("--release", action="store_true", help="only those that publish a release")

    up = commands.add_parser("up", help="start a sandbox, print `ready`, and wait")
    up.add_argument(
        "--dir",
        type=lambda text: Path(text).resolve(),
        default=".sandbox",
        help="where its files go (default: %(default)s)",
    )
    up.add_argument(
        "--claimform", type=executable, metavar="BINARY", help="run this as the controller"
    )
    up.add_argument(
        "--engines",
        default=TOFU_CONTROLLER,
        metavar="LIST",
        help="tofu-controller, terraform-operator, or both with a comma (default: %(default)s)",
    )
    up.add_argument(
        "--until-stdin-closes", action="store_true", help="also stop at the end of standard input"
    )
    engine = up.add_mutually_exclusive_group()
    engine.add_argument(
        "--node", action="store_true", help="run the controller and the runners as pods; needs root"
    )
    engine.add_argument(
        "--no-flux", action="store_true", help="run nothing that fetches sources or runs Terraform"
    )

    demo = commands.add_parser("demo", help="claim, use and delete a database in a new sandbox")
    demo.add_argument(
        "--claimform", type=executable, metavar="BINARY", required=True, help="the binary to show"
    )
    return parser.parse_args()


def executable(text: str) -> Path:
    if not (Path(text).is_file() and os.access(text, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{text} is not an executable file; run `cargo build`")
    return Path(text).absolute()


def stay_up(arguments: argparse.Namespace) -> None:
    layout, claimform = Layout(arguments.dir), arguments.claimform
    engines = Engines.parse(arguments.engines)
    if arguments.node:
        isolate()
    if arguments.until_stdin_closes:
        threading.Thread(target=stop_when_stdin_closes, daemon=True).start()
    with running_sandbox(
        layout, claimform, engines, not arguments.no_flux, arguments.node
    ) as sandbox:
        enter = f"`nsenter --net --target {os.getpid()}` and then " if arguments.node else ""
        print(f"sandbox: in another shell, run {enter}`. {layout.env}`", file=sys.stderr)
        if claimform:
            print(
                f"sandbox: Compositions may use the group {chart.CLAIM_GROUP}; grant another with "
                f"`{chart.HOW_TO_GRANT}`",
                file=sys.stderr,
            )
        print("ready", flush=True)
        sandbox.stay_up()


def stop_when_stdin_closes() -> None:
    # A signal wakes the main thread from its waiting only if it is delivered to that thread.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        while os.read(sys.stdin.fileno(), 4096):
            pass
    finally:
        os.kill(os.getpid(), signal.SIGTERM)


def stop(*_: object) -> None:
    # A second signal must not cut the cleaning short.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise Stopped


if __name__ == "__main__":
    sys.exit(main())
