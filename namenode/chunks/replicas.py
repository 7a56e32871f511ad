"""Where each chunk's replicas are, and which of them can be counted on.

This lives in memory only, and is rebuilt from chunk reports: the nodes' disks are the truth.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from random import Random
from typing import NamedTuple, get_args

from dfswire.events import DeletionOrdered, EventLog
from dfswire.messages.chunks import Holder, HolderState, LocatedChunk, ReplicaId
from dfswire.messages.nodes import DeleteReplica
from dfswire.topology import NEAREST_FIRST, locality
from namenode.chunks.catalog import Chunk
from namenode.nodes.membership import Membership, Node
from namenode.nodes.orders import OrderBook

Names = tuple[str, ...]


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
    """One view of a chunk's replicas, from their locations, the nodes' health and the orders."""

    _locations: "Locations"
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
        """The chunk with its holders, in the order in which `reader` should try them."""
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
        """Its holders, or none if a replica is damaged or an order is pending: take a census."""
        if self._orders.about(chunk) or self._locations.damaged(chunk):
            return ()
        return self._locations.holders(chunk)

    def ordered_about(self, chunks: list[int]) -> set[int]:
        return self._orders.concerning(chunks)

    def is_doomed(self, replica: ReplicaId, node: str) -> bool:
        """Whether the node has been ordered to delete the replica."""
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


class Locations:
    """The names of the nodes that hold each chunk, under its current stamp."""

    def __init__(self) -> None:
        self._holders: dict[int, Names] = {}
        self._damaged: dict[int, Names] = {}
        self._nodes: set[str] = set()
        """The nodes that may hold a replica. For any other, `chunks_on` need not search."""

    def holders(self, chunk: int) -> Names:
        return self._holders.get(chunk, ())

    def damaged(self, chunk: int) -> Names:
        """The holders whose replica is damaged."""
        return self._damaged.get(chunk, ())

    def has_sound(self, chunk: int, node: str) -> bool:
        return node in self.holders(chunk) and node not in self.damaged(chunk)

    def count_damaged(self) -> int:
        return sum(map(len, self._damaged.values()))

    def chunks_on(self, node: str) -> list[int]:
        if node not in self._nodes:
            return []
        return [chunk for chunk, holders in self._holders.items() if node in holders]

    def add_sound(self, chunks: list[int], node: str) -> None:
        self._nodes.add(node)
        _enter(self._holders, chunks, node)
        if self._damaged:
            _strike(self._damaged, self._damaged.keys() & chunks, node)

    def add_damaged(self, chunk: int, node: str) -> None:
        self._nodes.add(node)
        _enter(self._holders, [chunk], node)
        _enter(self._damaged, [chunk], node)

    def remove(self, chunk: int, node: str) -> None:
        _strike(self._holders, [chunk], node)
        _strike(self._damaged, [chunk], node)

    def remove_node(self, node: str) -> list[int]:
        """Returns the chunks that it held."""
        chunks = self.chunks_on(node)
        _strike(self._holders, chunks, node)
        _strike(self._damaged, self._damaged.keys() & chunks, node)
        self._nodes.discard(node)
        return chunks


def _edit(table: dict[int, Names], chunks: Iterable[int], change: Callable[[Names], Names]) -> None:
    """A million chunks have few distinct sets of holders, so each is changed once, and shared."""
    changed: dict[Names, Names] = {}
    for chunk in chunks:
        names = table.get(chunk, ())
        if (new := changed.get(names)) is None:
            new = changed[names] = _shared(change(names))
        if new:
            table[chunk] = new
        elif names:
            del table[chunk]


def _enter(table: dict[int, Names], chunks: Iterable[int], node: str) -> None:
    _edit(table, chunks, lambda names: names if node in names else (*names, node))


def _strike(table: dict[int, Names], chunks: Iterable[int], node: str) -> None:
    _edit(table, chunks, lambda names: tuple(name for name in names if name != node))


@lru_cache(maxsize=4096)
def _shared(names: Names) -> Names:
    """The cache gives back one tuple for all that are equal, which saves memory."""
    return names
