"""A network whose links can be cut, limited, or made to flip bits."""

import math
import os
import socket
import struct
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from dfslab.faults.state import Link, Switchboard
from dfswire.platform.locks import lock
from dfswire.rpc.client import pauses
from dfswire.rpc.network import Network
from dfswire.text import KIB
from dfswire.topology import Peer

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

BULK_BYTES = 4 * KIB
"""Shorter pieces are left whole, so that a flipped bit lands in a chunk and not in a header."""

UPLINK_FILE = "uplink"
_LEDGER = struct.Struct("dQ")
"""When the link will next be idle, by the machine's monotonic clock, and the bytes carried."""
LOCK_PATIENCE_S = 1
"""A process may be paused while it holds the lock. That must not stop all the others."""


class FaultyNetwork(Network):
    """A network that obeys the switchboard. Faults act at the caller's end, which knows both."""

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
    """A socket whose bytes cross a `FaultyNetwork`. Callers use only these two methods."""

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


@dataclass(frozen=True)
class Uplink:
    """The one link between the racks. All processes book their turns on it in one small file."""

    cluster_folder: Path

    def carry(self, size: int, bytes_per_s: int) -> None:
        """Returns when these bytes, and all that were booked before them, have crossed."""
        descriptor = os.open(self.cluster_folder / UPLINK_FILE, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            for _ in pauses(LOCK_PATIENCE_S):
                with suppress(BlockingIOError):
                    lock(descriptor, wait=False)
                    break
            idle_at_s, carried = _parse(os.pread(descriptor, _LEDGER.size, 0))
            idle_at_s = max(idle_at_s, time.monotonic()) + size / bytes_per_s
            os.pwrite(descriptor, _LEDGER.pack(idle_at_s, carried + size), 0)
        finally:
            os.close(descriptor)
        time.sleep(max(0, idle_at_s - time.monotonic()))

    def carried_bytes(self) -> int:
        """All that has crossed while the link was limited."""
        file = self.cluster_folder / UPLINK_FILE
        return _parse(file.read_bytes() if file.exists() else b"")[1]


def _parse(ledger: bytes) -> tuple[float, int]:
    return _LEDGER.unpack(ledger) if ledger else (0, 0)
