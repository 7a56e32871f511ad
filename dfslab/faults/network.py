"""A network whose links can be cut, or made to flip bits."""

import math
import socket
from typing import TYPE_CHECKING

from dfslab.faults.switchboard import Link, Switchboard
from dfswire.rpc.network import Network
from dfswire.text import KIB
from dfswire.topology import Peer

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

BULK_BYTES = 4 * KIB
"""Shorter pieces are left whole, so that a flipped bit lands in a chunk and not in a header."""


class FaultyNetwork(Network):
    """All faults act at the caller's end of a connection, which knows the names of both ends."""

    def __init__(self, switchboard: Switchboard) -> None:
        self._switchboard = switchboard

    def connect(self, source: str, destination: Peer, timeout_s: float) -> socket.socket:
        real = super().connect(source, destination, timeout_s)
        faulty = _FaultySocket(real, self._switchboard, (source, destination.name))
        faulty.settimeout(timeout_s)
        return faulty


class _FaultySocket(socket.socket):
    """`http.client` moves every byte through these two methods."""

    def __init__(self, real: socket.socket, switchboard: Switchboard, outward: Link) -> None:
        super().__init__(fileno=real.detach())
        self._switchboard = switchboard
        self._outward, self._inward = outward, (outward[1], outward[0])

    def sendall(self, data: "ReadableBuffer", flags: int = 0, /) -> None:
        self._cross(self._outward)
        if self._spoils(self._outward, memoryview(data).nbytes):
            data = bytearray(data)
            data[-1] ^= 1
        super().sendall(data, flags)

    def recv_into(self, buffer: "WriteableBuffer", nbytes: int = 0, flags: int = 0) -> int:
        size = super().recv_into(buffer, nbytes, flags)
        self._cross(self._inward)
        if self._spoils(self._inward, size):
            memoryview(buffer).cast("B")[size - 1] ^= 1
        return size

    def _cross(self, link: Link) -> None:
        """A cut link gives silence, not an error. If it heals in time, TCP carries on."""
        limit_s = self.gettimeout() or math.inf
        if not self._switchboard.wait_while(lambda faults: link in faults.cut_links, limit_s):
            raise TimeoutError

    def _spoils(self, link: Link, size: int) -> bool:
        return size >= BULK_BYTES and link in self._switchboard.read().noisy_links
