"""Making more replicas: the chunks with the fewest copies first, and never too many at once."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from random import Random
from typing import Literal

from dfswire.events import CopyOrdered, EventLog
from dfswire.messages.nodes import CopyChunk
from dfswire.text import MIB
from namenode.chunks.catalog import Catalog, Chunk
from namenode.chunks.placement import PlacementPolicy
from namenode.chunks.replicas import Replicas
from namenode.nodes.membership import Membership, Node
from namenode.nodes.orders import OrderBook
from namenode.repair.excess import spans_racks

# An order cannot be overtaken once given. Backlogs are short, so that an urgent chunk waits little.
MAX_BACKLOG_CHUNKS = 64
MAX_BACKLOG_BYTES = 128 * MIB
MAX_BUSY_TARGETS_PER_ROUND = 8
MAX_NODES_WALKED_IN_VAIN = 1500
"""Bounds the time of a round, since each choice of a target looks at every node.

A large cluster thus gives up a round sooner. It has more rounds, as heartbeats start them too.
"""


@dataclass
class Replicator:
    """The queues of chunks that lack a replica, and the choice of a node to copy each."""

    _catalog: Catalog
    _replicas: Replicas
    _members: Membership
    _orders: OrderBook
    _policy: PlacementPolicy
    _events: EventLog
    _random: Random

    def __post_init__(self) -> None:
        self._queues: dict[int, OrderedDict[int, None]] = defaultdict(OrderedDict)
        """The chunks that wait for a copy, by how many they have or are about to have."""

    def enqueue(self, chunk: int, holders: list[Node]) -> None:
        # A rack's nodes are given up one by one, but when the first is, the rest are stale. So
        # stale copies add no safety here. If they are all there is, hurrying would not help.
        copies = sum(node.liveness == "live" for node in holders) or len(holders)
        self._queues[copies][chunk] = None

    def dequeue(self, chunk: int) -> None:
        for queue in self._queues.values():
            queue.pop(chunk, None)

    def receivers(self, chunk: Chunk) -> list[Node]:
        """The nodes that have been told to copy the chunk, and can be expected to."""
        nodes = [self._members[n] for n in self._orders.nodes_told_to(CopyChunk, chunk.replica)]
        return [node for node in nodes if node.can_take(chunk.size)]

    def candidates(self, chunk: Chunk) -> Iterable[Node]:
        """The nodes that could take a copy. One whose replica is damaged can: it is replaced."""
        taken = {node.name for node in self._replicas.census(chunk).good}
        taken.update(pending.node for pending in self._orders.about(chunk.id))
        writable, size = self._members.roll().writable, chunk.size
        return (n for n in writable if n.disk.free_bytes >= size and n.name not in taken)

    def useful_targets(self, chunk: Chunk, holders: list[Node]) -> Iterable[Node]:
        """The candidates that would give the chunk what it lacks: a copy, or a second rack."""
        if len(holders) < chunk.replication:
            return self.candidates(chunk)
        if chunk.replication == 1 or spans_racks(holders):
            return []
        return (node for node in self.candidates(chunk) if node.rack != holders[0].rack)

    def has_capacity(self, node: Node) -> bool:
        chunks, size = self._orders.copy_backlog(node.name)
        return chunks < MAX_BACKLOG_CHUNKS and size < MAX_BACKLOG_BYTES

    def order_copies(self, rejudge: Callable[[int, Chunk | None], None]) -> None:
        """Work through the queues until the chosen nodes are busy."""
        busy_targets, nodes = 0, len(self._members.roll().writable)
        while (
            busy_targets < MAX_BUSY_TARGETS_PER_ROUND
            and busy_targets * nodes < MAX_NODES_WALKED_IN_VAIN
        ):
            fewest = min((copies for copies, queue in self._queues.items() if queue), default=None)
            if fewest is None:
                return
            chunk_id, _ = self._queues[fewest].popitem(last=False)
            chunk = self._catalog.get(chunk_id)
            outcome = self._try_one_copy(chunk) if chunk else "no target"
            if chunk and outcome != "ordered":
                busy_targets += 1
            if outcome == "busy":
                self._queues[fewest][chunk_id] = None  # Nothing has changed, so the verdict stands.
            else:
                rejudge(chunk_id, chunk)

    def order_copy(self, chunk: Chunk, target: Node, reason: str) -> None:
        located = self._replicas.locate(chunk, 0, target.name)
        self._orders.add(target.name, CopyChunk(located))
        target.incoming_bytes += chunk.size
        source = located.holders[0].node.name if located.holders else ""
        self._events.emit(CopyOrdered(chunk.id, target.name, reason, source))

    def _try_one_copy(self, chunk: Chunk) -> Literal["ordered", "busy", "no target"]:
        counted = self._replicas.census(chunk).counted
        holders = counted + self.receivers(chunk)
        candidates = list(self.useful_targets(chunk, holders))
        if not candidates:
            return "no target"
        choice = self._policy.choose(candidates, holders, None, self._random)
        target = self._members[choice.node.name]
        if not self.has_capacity(target):
            return "busy"
        if len(holders) < chunk.replication:
            need = f"it has {len(counted)} of {chunk.replication} replicas"
        else:
            need = "all of its replicas are on one rack"
        self.order_copy(chunk, target, f"{need}; {target.name} was chosen because {choice.reason}")
        return "ordered"
