"""A chunkserver whose replicas have no files: `python -m scripts.benchmarks.stand_in HOME NODE N`.

Millions of files would take too long to make. The inventory, the heartbeats and the RPC are real.
"""

import sys
from collections.abc import Iterable
from itertools import groupby
from random import Random
from threading import Event

from chunkserver.core import ChunkserverCore
from chunkserver.server import NameNodeLink
from chunkserver.storage.disk import Disk
from chunkserver.storage.health import DiskHealth
from chunkserver.storage.inventory import Inventory
from chunkserver.storage.store import ReplicaStore
from dfswire.clock import Clock
from dfswire.cluster.home import ClusterHome
from dfswire.cluster.settings import NodeSettings
from dfswire.messages.chunks import COUNTER_BITS, ReplicaId
from dfswire.messages.nodes import BATCH_BITS, CopyChunk, RegisterNode, ReplicaStored
from dfswire.rpc.client import Caller
from dfswire.topology import Peer

FIRST_CHUNK = (2**30 << COUNTER_BITS) + 1
BOOT = 1


def size_of(chunk: int) -> int:
    return 1 + chunk * 7919 % 65_536


def holders_of_chunks(nodes: tuple[NodeSettings, ...], chunks: int) -> list[set[str]]:
    """One node, and the whole of another rack. Every process works out the same list."""
    racks = dict.fromkeys(node.rack for node in nodes)
    choices = [
        {first.name, *(node.name for node in nodes if node.rack == rack)}
        for first in nodes
        for rack in racks
        if rack != first.rack
    ]
    return Random(0).choices(choices, k=chunks)


class _FullInventory(Inventory):
    def fill(self, chunks: Iterable[int]) -> None:
        """A batch at a time, since `record` would take minutes. The chunks come in order."""
        for batch, members in groupby(chunks, lambda chunk: chunk >> BATCH_BITS):
            # A real folder lists them in no order, and their sizes are as good as random.
            sizes = {chunk: size_of(chunk) for chunk in sorted(members, key=size_of)}
            self._sound[1, batch] = sizes
            self._count += len(sizes)
            self.used_bytes += sum(sizes.values())


class _FilelessStore(ReplicaStore):
    def verify(self, replica: ReplicaId) -> str:
        return ""


class _InstantCopies(ChunkserverCore):
    def _copy(self, order: CopyChunk, pieces: Iterable[bytes | memoryview]) -> None:
        self._inventory.record(ReplicaStored(order.replica, order.chunk.size))


def main(home: ClusterHome, name: str, chunks: int) -> None:
    settings, folder, disk = home.settings, home.folder_of(name), Disk()
    health, urgent_news = DiskHealth(disk, folder, Clock(), home.timers.stall_s), Event()
    inventory = _FullInventory(urgent_news.set)
    everywhere = enumerate(holders_of_chunks(settings.nodes, chunks), FIRST_CHUNK)
    inventory.fill(chunk for chunk, holders in everywhere if name in holders)
    store = _FilelessStore(folder, settings.cluster_id, disk, health, inventory)
    [rack] = [node.rack for node in settings.nodes if node.name == name]
    registration = RegisterNode(Peer(name, "", rack), settings.cluster_id, BOOT, str(folder))
    core = _InstantCopies(registration, home.timers, Clock(), store)
    print("ready", flush=True)
    NameNodeLink(core, Caller(home, name), urgent_news).beat_for_ever()


if __name__ == "__main__":
    main(ClusterHome(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
