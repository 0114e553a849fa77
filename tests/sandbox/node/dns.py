"""The cluster's name server. It knows pods and the API server, and forwards no query."""

import re
import socket
import socketserver
import struct
import threading

from supervisor import LOOPBACK

RESOLV_CONF = f"nameserver {LOOPBACK}\n"
POD_NAME = re.compile(r"(\d+-\d+-\d+-\d+)\.[^.]+\.pod\.cluster\.local")
API_SERVER_NAMES = ("kubernetes.default.svc", "kubernetes.default.svc.cluster.local")
HEADER_BYTES = 12
TYPE_A = 1
# An authoritative response from a server that offers recursion, and the code NXDOMAIN.
RESPONSE_FLAGS, NO_SUCH_NAME = 0x8580, 3


def start_name_server() -> None:
    server = socketserver.UDPServer((LOOPBACK, 53), _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()


class _Handler(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        query, connection = self.request
        connection.sendto(_respond(query), self.client_address)


def _address_of(name: str) -> str | None:
    if pod := POD_NAME.fullmatch(name):
        return pod[1].replace("-", ".")
    return LOOPBACK if name in API_SERVER_NAMES else None


def _respond(query: bytes) -> bytes:
    labels, position = [], HEADER_BYTES
    while length := query[position]:
        labels.append(query[position + 1 : position + 1 + length].decode().lower())
        position += 1 + length
    (record_type,) = struct.unpack_from("!H", query, position + 1)
    question = query[HEADER_BYTES : position + 5]
    address, answer = _address_of(".".join(labels)), b""
    if address and record_type == TYPE_A:
        # The record points to the question's name, is of the class IN, and lasts 30 s.
        answer = struct.pack("!HHHIH", 0xC000 | HEADER_BYTES, TYPE_A, 1, 30, 4)
        answer += socket.inet_aton(address)
    flags = RESPONSE_FLAGS if address else RESPONSE_FLAGS | NO_SUCH_NAME
    return query[:2] + struct.pack("!HHHHH", flags, 1, bool(answer), 0, 0) + question + answer
