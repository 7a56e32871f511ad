"""How connections are made: the network seam, and TLS.

A cluster that spans machines makes one certificate for itself. Every daemon shows it, and every
caller trusts it and nothing else. It proves membership of the cluster, not an address, so a node
can move without a new one. Callers prove theirs with the token.
"""

import re
import socket
import ssl
from pathlib import Path

from dfswire.cluster.settings import HOST_PATTERN
from dfswire.errors import Damaged, Unreachable
from dfswire.topology import Peer

CLIENT = "client"
"""The source of any connection that does not come from a daemon or a task."""

CERTIFICATE_FILE = "certificate.pem"
KEY_FILE = "key.pem"
SERVER_NAME = "minidfs"

_URL = re.compile(rf"https?://({HOST_PATTERN}):(\d{{1,5}})", re.ASCII)


class Network:
    """The network seam. Every connection in minidfs is opened here, with both ends named."""

    def connect(self, source: str, destination: Peer, timeout_s: float) -> socket.socket:
        address = _URL.fullmatch(destination.url)
        if address is None:
            raise Unreachable(f"{destination.name} has no usable address ({destination.url!r})")
        connection = socket.create_connection((address[1], int(address[2])), timeout_s)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return connection


def calling_context(folder: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    try:
        context.load_verify_locations(folder / CERTIFICATE_FILE)
    except OSError:
        raise _unusable(folder / CERTIFICATE_FILE) from None
    return context


def serving_context(folder: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.num_tickets = 0  # No caller uses them, and one that waits would take them for a reply.
    try:
        context.load_cert_chain(folder / CERTIFICATE_FILE, folder / KEY_FILE)
    except OSError:
        raise _unusable(folder / KEY_FILE) from None
    return context


def _unusable(path: Path) -> Damaged:
    return Damaged(
        "this is missing, damaged or not the cluster's, and nothing is sent without TLS; "
        "copy it from a machine that runs a node",
        str(path),
    )
