"""Where each chunk's replicas are, and which of them can be counted on.

This lives in memory only, and is rebuilt from chunk reports: the nodes' disks are the truth.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from random import Random
from typing import NamedTuple, get_args

from dfswire.events import DeletionOrdered, EventLog
from dfswire.messages.chunks import (
    FragmentHolder,
    Holder,
    HolderState,
    LocatedChunk,
    ReplicaId,
    are_enough,
)
from dfswire.messages.nodes import DeleteReplica
from dfswire.topology import NEAREST_FIRST, locality
from namenode.chunks.catalog import Chunk
from namenode.nodes.membership import Membership, Node
from namenode.nodes.orders import OrderBook

Names = tuple[str, ...]


_BEST_FIRST = get_args(HolderState)


class Held(NamedTuple):
    """A replica or a fragment, and the node that has it, or is to have it."""

    node: Node
    replica: ReplicaId
    is_damaged: bool = False


Census = list[Held]
"""All that nodes which are not dead hold of one chunk."""


def give_chunk_back(census: Iterable[Held]) -> bool:
    parts = [held.replica.fragment for held in census]
    return None in parts or are_enough(filter(None, parts))


@dataclass
class Replicas:
    """One view of a chunk's replicas, from their locations, the nodes' health and the orders."""

    _locations: "Locations"
    _members: Membership
    _orders: OrderBook
    _events: EventLog
    _random: Random

    def census(self, chunk: Chunk) -> Census:
        return [held for held in self._all_held(chunk) if held.node.liveness != "dead"]

    def locate(self, chunk: Chunk, offset: int, reader: str) -> LocatedChunk:
        """The chunk with its holders, in the order in which `reader` should try them."""
        holders, parts = [], []
        for held in self._all_held(chunk):
            if fragment := held.replica.fragment:
                parts.append(FragmentHolder(held.node.peer, _state_of(held), fragment))
            else:
                holders.append(Holder(held.node.peer, _state_of(held)))
        parts.sort(key=lambda h: (h.fragment.policy, h.fragment.index, _BEST_FIRST.index(h.state)))
        self._random.shuffle(holders)  # Spreads readers over the replicas that are equally near.
        if origin := self._members.get(reader):
            holders.sort(key=lambda holder: NEAREST_FIRST.index(locality(holder.node, origin.peer)))
        holders.sort(key=lambda holder: _BEST_FIRST.index(holder.state))
        return LocatedChunk(
            chunk.replica, offset, chunk.size, chunk.digest, tuple(holders),
            coding=chunk.coding, fragments=tuple(parts),
        )  # fmt: skip

    def order_deletion(self, replica: ReplicaId, node: str, reason: str, size: int = 0) -> None:
        """Every deletion of a replica starts here. Each caller argues why its own is safe.

        An order that has been sent is no reason to skip this one: a copy may have landed after it.
        A dead node is dealt with if it returns, when its report will name the replica again.
        With a `size`, the trimmer counts those bytes as free from now on.
        """
        unsent = self._orders.unsent_deletions(replica.whole)
        queued = any(each.node == node and each.order.replica == replica for each in unsent)
        if self._members[node].session and not queued:
            self._orders.add(node, DeleteReplica(replica), size)
            self._events.emit(DeletionOrdered(replica.chunk, node, reason, replica.index))

    def delete_everywhere(self, chunk: Chunk, reason: str) -> None:
        for name, replica in self._locations.all_of(chunk):
            self._locations.remove(replica, name)
            self.order_deletion(replica, name, reason)

    def plain_holders(self, chunk: int) -> Names:
        """Its holders, or none if there is damage, a fragment or an order: take a census."""
        if self._orders.about(chunk) or not self._locations.is_plain(chunk):
            return ()
        return self._locations.holders(chunk)

    def ordered_about(self, chunks: list[int]) -> set[int]:
        return self._orders.concerning(chunks)

    def is_doomed(self, replica: ReplicaId, node: str) -> bool:
        """Whether the node has been ordered to delete the replica."""
        return node in self._orders.nodes_told_to(DeleteReplica, replica)

    def _all_held(self, chunk: Chunk) -> list[Held]:
        # A replica that is ordered deleted may vanish at any moment, so it counts for nothing.
        has_orders = self._orders.about(chunk.id)
        return [
            Held(self._members[name], replica, is_damaged)
            for (name, replica), is_damaged in self._locations.all_of(chunk).items()
            if not (has_orders and self.is_doomed(replica, name))
        ]


def _state_of(held: Held) -> HolderState:
    if held.node.liveness == "dead":
        return "dead"
    if held.is_damaged:
        return "damaged"
    return "good" if held.node.liveness == "live" else "stale"


class Locations:
    """The names of the nodes that hold each chunk, under its current stamp."""

    def __init__(self) -> None:
        self._holders: dict[int, Names] = {}
        self._damaged: dict[int, Names] = {}
        self._fragments: dict[int, dict[tuple[str, ReplicaId], bool]] = {}
        """Whether each is damaged, by its node and name. A replicated chunk costs nothing here."""
        self._damaged_fragments = 0
        self._nodes: set[str] = set()
        """The nodes that may hold a replica. For any other, `chunks_on` need not search."""

    def holders(self, chunk: int) -> Names:
        """Of whole replicas."""
        return self._holders.get(chunk, ())

    def all_of(self, chunk: Chunk) -> dict[tuple[str, ReplicaId], bool]:
        """Whether each of its replicas and fragments is damaged, by its node and name."""
        replica, damaged = chunk.replica, self._damaged.get(chunk.id, ())
        whole = {(node, replica): node in damaged for node in self.holders(chunk.id)}
        return whole | self._fragments.get(chunk.id, {})

    def is_plain(self, chunk: int) -> bool:
        return chunk not in self._damaged and chunk not in self._fragments

    def is_on(self, chunk: int, node: str) -> bool:
        parts = self._fragments.get(chunk, ())
        return node in self.holders(chunk) or any(name == node for name, _ in parts)

    def count_damaged(self) -> int:
        return sum(map(len, self._damaged.values())) + self._damaged_fragments

    def chunks_on(self, node: str) -> list[int]:
        """One comes twice if the node has both a replica and a fragment of it."""
        if node not in self._nodes:
            return []
        whole = [chunk for chunk, holders in self._holders.items() if node in holders]
        return whole + [fragment.chunk for fragment in self.fragments_on(node)]

    def last_chunks_on(self, node: str, most: int) -> list[int]:
        """The end of `chunks_on`, which is found without going through millions."""
        parts = (piece for pieces in reversed(self._fragments.values()) for piece in pieces)
        coded = (fragment.chunk for name, fragment in parts if name == node)
        whole = (chunk for chunk, holders in reversed(self._holders.items()) if node in holders)
        return list(islice(chain(coded, whole), most))[::-1]

    def fragments_on(self, node: str) -> list[ReplicaId]:
        return [each for parts in self._fragments.values() for name, each in parts if name == node]

    def add_sound(self, chunks: list[int], node: str) -> None:
        self._nodes.add(node)
        _enter(self._holders, chunks, node)
        if self._damaged:
            _strike(self._damaged, self._damaged.keys() & chunks, node)

    def add(self, replica: ReplicaId, node: str, is_damaged: bool) -> bool:
        """Returns whether that is news."""
        self._nodes.add(node)
        chunk = replica.chunk
        if replica.fragment:
            parts = self._fragments.setdefault(chunk, {})
            before, parts[node, replica] = parts.get((node, replica)), is_damaged
            self._damaged_fragments += is_damaged - bool(before)
        else:
            before = node in self._damaged.get(chunk, ()) if node in self.holders(chunk) else None
            _enter(self._holders, [chunk], node)
            (_enter if is_damaged else _strike)(self._damaged, [chunk], node)
        return before != is_damaged

    def remove(self, replica: ReplicaId, node: str) -> None:
        if not replica.fragment:
            _strike(self._holders, [replica.chunk], node)
            _strike(self._damaged, [replica.chunk], node)
        elif parts := self._fragments.get(replica.chunk):
            self._damaged_fragments -= parts.pop((node, replica), False)
            if not parts:
                del self._fragments[replica.chunk]

    def remove_node(self, node: str) -> list[int]:
        """Returns the chunks that it held."""
        chunks = self.chunks_on(node)
        _strike(self._holders, chunks, node)
        _strike(self._damaged, self._damaged.keys() & chunks, node)
        for fragment in self.fragments_on(node):
            self.remove(fragment, node)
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
