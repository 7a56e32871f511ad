"""One view of a chunk's replicas, from the locations, the nodes' health and the orders given."""

from dataclasses import dataclass
from random import Random
from typing import NamedTuple, get_args

from dfswire.events import DeletionOrdered, EventLog
from dfswire.messages.chunks import Holder, HolderState, LocatedChunk, ReplicaId
from dfswire.messages.nodes import DeleteReplica
from dfswire.topology import NEAREST_FIRST, locality
from namenode.chunks.catalog import Chunk
from namenode.chunks.locations import Locations, Names
from namenode.nodes.membership import Membership, Node
from namenode.nodes.orders import OrderBook

_BEST_FIRST = get_args(HolderState)


class Census(NamedTuple):
    """The replicas of one chunk on nodes that are not dead."""

    good: list[Node]
    damaged: list[Node]

    @property
    def counted(self) -> list[Node]:
        return [node for node in self.good if node.counts]


@dataclass
class Replicas:
    _locations: Locations
    _members: Membership
    _orders: OrderBook
    _events: EventLog
    _random: Random

    def census(self, chunk: Chunk) -> Census:
        census = Census([], [])
        for node, state in self._holders(chunk):
            if state != "dead":
                (census.damaged if state == "damaged" else census.good).append(node)
        return census

    def locate(self, chunk: Chunk, offset: int, reader: str) -> LocatedChunk:
        holders = [Holder(node.peer, state) for node, state in self._holders(chunk)]
        self._random.shuffle(holders)  # Spreads readers over the replicas that are equally near.
        if origin := self._members.get(reader):
            holders.sort(key=lambda holder: NEAREST_FIRST.index(locality(holder.node, origin.peer)))
        holders.sort(key=lambda holder: _BEST_FIRST.index(holder.state))
        return LocatedChunk(chunk.replica, offset, chunk.size, chunk.digest, tuple(holders))

    def order_deletion(self, replica: ReplicaId, node: str, reason: str) -> None:
        """Every deletion of a replica starts here. Each caller argues why its own is safe.

        An order that has been sent is no reason to skip this one: a copy may have landed after it.
        A dead node is dealt with if it returns, when its report will name the replica again.
        """
        queued = any(pending.node == node for pending in self._orders.unsent_deletions(replica))
        if self._members[node].session and not queued:
            self._orders.add(node, DeleteReplica(replica))
            self._events.emit(DeletionOrdered(replica.chunk, node, reason))

    def delete_everywhere(self, chunk: Chunk, reason: str) -> None:
        for name in self._locations.holders(chunk.id):
            self._locations.remove(chunk.id, name)
            self.order_deletion(chunk.replica, name, reason)

    def plain_holders(self, chunk: int) -> Names:
        """Its holders, if their names say it all: none is damaged, and no order is pending."""
        if self._orders.about(chunk) or self._locations.damaged(chunk):
            return ()
        return self._locations.holders(chunk)

    def ordered_about(self, chunks: list[int]) -> set[int]:
        return self._orders.concerning(chunks)

    def is_doomed(self, replica: ReplicaId, node: str) -> bool:
        return node in self._orders.nodes_told_to(DeleteReplica, replica)

    def _holders(self, chunk: Chunk) -> list[tuple[Node, HolderState]]:
        # A replica that is ordered deleted may vanish at any moment, so it counts for nothing.
        doomed = self._orders.nodes_told_to(DeleteReplica, chunk.replica)
        names = self._locations.holders(chunk.id)
        nodes = [self._members[name] for name in names if name not in doomed]
        return [(node, self._state(chunk, node)) for node in nodes]

    def _state(self, chunk: Chunk, node: Node) -> HolderState:
        if node.liveness == "dead":
            return "dead"
        if node.name in self._locations.damaged(chunk.id):
            return "damaged"
        return "good" if node.liveness == "live" else "stale"
