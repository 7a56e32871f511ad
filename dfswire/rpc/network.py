"""The network seam. Every connection in minidfs is opened here, with both of its ends named."""

import socket

from dfswire.topology import Peer

CLIENT = "client"
"""The source of any connection that does not come from a daemon or a task."""


class Network:
    def connect(self, source: str, destination: Peer, timeout_s: float) -> socket.socket:
        host, _, port = destination.url.removeprefix("http://").rpartition(":")
        connection = socket.create_connection((host, int(port)), timeout_s)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return connection
