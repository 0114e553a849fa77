"""Gives each pod a network namespace, and a link to the sandbox's.

A pod has no loopback address of its own. It routes 127.0.0.1 to the sandbox, so it reaches the API
server, PostgreSQL and any server that a test starts, at the addresses that they already have. It
has no route to anywhere else.
"""

import itertools
import subprocess
from ipaddress import IPv4Network

from node.isolation import run
from supervisor import LOOPBACK

PODS = IPv4Network("10.244.0.0/16")
NODE_ADDRESS = str(PODS[1])
# No address is used twice, so that a connection to a pod that has gone cannot reach a new one.
_numbers = itertools.count(2)


class PodNetwork:
    """One pod's network. An idle process keeps the namespace while no container runs."""

    def __init__(self) -> None:
        number = next(_numbers)
        self.address = str(PODS[number])
        self._link = f"pod{number}"
        self._holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._holder.stdout.readline()
        # The start of a command that runs in the namespace.
        self.enter = ["nsenter", f"--net=/proc/{self._holder.pid}/ns/net"]
        peer = ("peer", "eth0", "netns", str(self._holder.pid))
        run("ip", "link", "add", self._link, "type", "veth", *peer)
        run("sh", "-ec", _configure(self._link, NODE_ADDRESS, self.address))
        to_the_sandbox = (
            "ip link set lo up; ip address flush dev lo; "
            f"ip route add {LOOPBACK} via {NODE_ADDRESS} src {self.address}"
        )
        inside = f"{_configure('eth0', self.address, NODE_ADDRESS)}; {to_the_sandbox}"
        run(*self.enter, "sh", "-ec", inside)

    def disconnect(self) -> None:
        """Removes the link, so that no peer is told when the pod's connections end."""
        if self._holder.returncode is None:
            run("ip", "link", "delete", self._link)
            self._holder.communicate()


def _configure(link: str, address: str, peer: str) -> str:
    return (
        f"echo 1 > /proc/sys/net/ipv4/conf/{link}/route_localnet; "
        f"ip address add {address} peer {peer} dev {link}; ip link set {link} up"
    )
