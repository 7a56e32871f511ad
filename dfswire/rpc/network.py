"""The network seam. Every connection in minidfs is opened here, with both of its ends named."""

import re
import socket

from dfswire.cluster.machine import HOST_PATTERN
from dfswire.errors import Unreachable
from dfswire.topology import Peer

CLIENT = "client"
"""The source of any connection that does not come from a daemon or a task."""

_URL = re.compile(rf"https?://({HOST_PATTERN}):(\d{{1,5}})", re.ASCII)


class Network:
    def connect(self, source: str, destination: Peer, timeout_s: float) -> socket.socket:
        address = _URL.fullmatch(destination.url)
        if address is None:
            raise Unreachable(f"{destination.name} has no usable address ({destination.url!r})")
        connection = socket.create_connection((address[1], int(address[2])), timeout_s)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return connection
