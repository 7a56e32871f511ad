"""A chunkserver's replicas, and its side of the heartbeats, on the real `Inventory`.

Nothing here waits. Whoever drives it decides when messages arrive and when chores get done.
"""

from typing import NamedTuple

from chunkserver.storage.inventory import Inventory
from dfslab.sim.world.disk import Disk, ReplicaFile
from dfswire.messages.chunks import Receipt, ReplicaId
from dfswire.messages.nodes import (
    DeleteReplica,
    DiskState,
    Heartbeat,
    Order,
    RegisterNode,
    ReplicaStored,
)
from dfswire.topology import Peer


class Chore(NamedTuple):
    session: int
    number: int
    order: Order


class ReplicaKeeper:
    """Lasts for one run of the chunkserver."""

    def __init__(self, peer: Peer, cluster_id: str, boot: int, disk: Disk) -> None:
        self.registration = RegisterNode(peer, cluster_id, boot, "")
        self.disk = disk
        self.inventory = Inventory()
        self._sequence = self._last_order = 0
        for replica, file in disk.files.items():
            self.inventory.record(ReplicaStored(replica, file.size, file.damage))
        disk.sync()

    # The conversation

    def begin_session(self, session: int) -> None:
        self.inventory.begin_session(session)
        self._sequence = self._last_order = 0

    def next_beat(self) -> Heartbeat:
        inventory, disk = self.inventory, self.disk
        free_bytes = max(0, disk.capacity_bytes - inventory.used_bytes)
        state = DiskState(
            disk.capacity_bytes, free_bytes, inventory.used_bytes, len(inventory), disk.fault
        )
        self._sequence += 1
        return Heartbeat(
            disk.node, inventory.session, self._sequence, state,
            *inventory.unheard_news(), self._last_order,
        )  # fmt: skip

    def take_orders(self, beat: Heartbeat, orders: dict[int, Order]) -> list[Chore]:
        if beat.news:
            self.inventory.news_was_heard(len(beat.news))
        chores = []
        for self._last_order, order in sorted(orders.items()):
            if isinstance(order, DeleteReplica):
                self.inventory.drop(order.replica)
            chores.append(Chore(beat.session, self._last_order, order))
        return chores

    # The files

    def store(self, replica: ReplicaId, file: ReplicaFile) -> Receipt:
        self.disk.change(replica, file)
        self.disk.sync()
        self.inventory.record(ReplicaStored(replica, file.size))
        return Receipt(self.disk.node, self.registration.boot)

    def verify(self, replica: ReplicaId) -> str:
        if self.inventory.get(replica) is None:
            return "the node does not hold it"
        file = self.disk.files[replica]
        file.damage = "segment 0 fails its checksum" if file.rotten else ""
        self.inventory.set_damage(replica, file.damage)
        return file.damage

    def erase(self, replica: ReplicaId) -> bool:
        """Returns whether a file went. As in the real store, that is not synced."""
        if self.inventory.get(replica) or replica not in self.disk.files:
            return False
        self.disk.change(replica, None)
        return True
