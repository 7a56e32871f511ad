"""A network whose links can be cut, limited, or made to flip bits."""

import math
import socket
from typing import TYPE_CHECKING

from dfslab.faults.switchboard import Link, Switchboard
from dfslab.faults.uplink import Uplink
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
        faulty = _FaultySocket(real, self, (source, destination.name))
        faulty.settimeout(timeout_s)
        return faulty

    def cross(self, link: Link, size: int, timeout_s: float) -> bool:
        """Wait until `size` bytes have crossed the link. Returns whether they are to be spoiled.

        A cut link gives silence, not an error. If it heals in time, TCP carries on.
        """
        if not self._switchboard.wait_while(lambda faults: link in faults.cut_links, timeout_s):
            raise TimeoutError
        faults = self._switchboard.read()
        if faults.uplink and faults.uplink.applies_to(link):
            Uplink(self._switchboard.cluster_folder).carry(size, faults.uplink.bytes_per_s)
        return size >= BULK_BYTES and link in faults.noisy_links


class _FaultySocket(socket.socket):
    """A caller moves every byte through these two methods."""

    def __init__(self, real: socket.socket, network: FaultyNetwork, outward: Link) -> None:
        super().__init__(fileno=real.detach())
        self._network = network
        self._outward, self._inward = outward, (outward[1], outward[0])

    def sendall(self, data: "ReadableBuffer", flags: int = 0, /) -> None:
        if self._cross(self._outward, memoryview(data).nbytes):
            data = bytearray(data)
            data[-1] ^= 1
        super().sendall(data, flags)

    def recv_into(self, buffer: "WriteableBuffer", nbytes: int = 0, flags: int = 0) -> int:
        size = super().recv_into(buffer, nbytes, flags)
        if self._cross(self._inward, size):
            memoryview(buffer).cast("B")[size - 1] ^= 1
        return size

    def _cross(self, link: Link, size: int) -> bool:
        return self._network.cross(link, size, self.gettimeout() or math.inf)
