"""Making replicas and fragments: the chunks nearest to loss first, and never too many at once."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from random import Random
from typing import Literal, NamedTuple

from dfswire.events import CopyOrdered, EventLog
from dfswire.limits import MAX_REPLICATION
from dfswire.messages.nodes import CopyChunk
from dfswire.text import MIB
from namenode.chunks.catalog import Catalog, Chunk
from namenode.chunks.placement import PlacementPolicy, choose_for_fragment
from namenode.chunks.replicas import Census, Held, Replicas, give_chunk_back
from namenode.nodes.membership import Membership, Node
from namenode.nodes.orders import OrderBook
from namenode.repair.redundancy import Additions, GoalOf, Scheme, former_schemes

# An order cannot be overtaken once given. Backlogs are short, so that an urgent chunk waits little.
MAX_BACKLOG_CHUNKS = 64
MAX_BACKLOG_BYTES = 128 * MIB
MAX_BUSY_TARGETS_PER_ROUND = 8
MAX_NODES_WALKED_IN_VAIN = 1500
"""Bounds the time of a round, since each choice of a target looks at every node.

A large cluster thus gives up a round sooner. It has more rounds, as heartbeats start them too.
"""
AFTER_ALL_REPAIRS = MAX_REPLICATION + 1
"""The queues from here on are of chunks that are safe as they are, and only wait to be converted.

The nearest to done go first. If all took turns, none would free its old copies until the end, and
a cluster that is short of room would fill up with halves of conversions.
"""


class Plan(NamedTuple):
    """What a chunk is to be given next."""

    scheme: Scheme
    pieces: list[Held]
    """Those that it has, or that are on their way."""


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
    _goal_of: GoalOf

    def __post_init__(self) -> None:
        self._queues: dict[int, OrderedDict[int, None]] = defaultdict(OrderedDict)
        """The chunks that wait for a copy, by how many nodes would have to fail to lose them."""

    def enqueue(self, chunk: Chunk, census: Census, plan: Plan, is_exposed: bool) -> None:
        former = ((scheme, scheme.counted(census)) for scheme in former_schemes(chunk, census))
        margin = max(_failures_to_lose(*each) for each in (plan, *former))
        to_come = max(0, plan.scheme.wanted - len(plan.pieces))
        self._queues[margin if is_exposed else AFTER_ALL_REPAIRS + to_come][chunk.id] = None

    def dequeue(self, chunk: int) -> None:
        for queue in self._queues.values():
            queue.pop(chunk, None)

    def plan(self, chunk: Chunk, census: Census) -> Plan | None:
        """None if no copy would help. While a conversion is held up, the old scheme is kept up."""
        # Damaged pieces are sources too: between them, they may have every segment.
        if not give_chunk_back(census):
            return None
        for scheme in (self._goal_of(chunk), *former_schemes(chunk, census)):
            plan = Plan(scheme, scheme.counted(census, self._coming(scheme)))
            if any(self._additions(plan, census)):
                return plan
            if not scheme.lacks(plan.pieces, self._members):
                break
        return None

    def free_nodes(self, scheme: Scheme) -> Iterable[Node]:
        """Those that have room for a piece, and no order about the chunk."""
        busy = {pending.node for pending in self._orders.about(scheme.chunk.id)}
        writable, size = self._members.roll().writable, scheme.piece_bytes
        return (n for n in writable if n.disk.free_bytes >= size and n.name not in busy)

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

    def order_copy(self, chunk: Chunk, piece: Held, reason: str) -> None:
        target, fragment = piece.node, piece.replica.fragment
        located = self._replicas.locate(chunk, 0, target.name)
        self._orders.add(target.name, CopyChunk(located, fragment))
        target.incoming_bytes += (fragment or chunk).size
        source = located.holders[0].node.name if located.holders else ""
        self._events.emit(CopyOrdered(chunk.id, target.name, reason, source, piece.replica.index))

    def _coming(self, scheme: Scheme) -> list[Held]:
        """What nodes have been told to copy, and can be expected to."""
        copies = self._orders.find(CopyChunk, scheme.chunk.replica)
        coming = (Held(self._members[each.node], each.order.replica) for each in copies)
        return [piece for piece in coming if piece.node.can_take(scheme.piece_bytes)]

    def _additions(self, plan: Plan, census: Census) -> Additions:
        return plan.scheme.additions(plan.pieces, census, self.free_nodes(plan.scheme))

    def _try_one_copy(self, chunk: Chunk) -> Literal["ordered", "busy", "no target"]:
        census = self._replicas.census(chunk)
        if (plan := self.plan(chunk, census)) is None:
            return "no target"
        scheme, holders = plan.scheme, [piece.node for piece in plan.pieces]
        additions = dict(self._additions(plan, census))
        if scheme.policy:
            choice = choose_for_fragment(list(additions), holders, self._random)
        else:
            choice = self._policy.choose(list(additions), holders, None, self._random)
        target = self._members[choice.node.name]
        if not self.has_capacity(target):
            return "busy"
        piece, why = Held(target, additions.get(target, chunk.replica)), choice.reason
        if scheme.policy and piece._replace(is_damaged=True) in census:
            why = "its own is damaged, and can be rebuilt in place"
        if len(holders) < scheme.wanted:
            kind = f"{scheme.policy} fragments" if scheme.policy else "replicas"
            need = f"it has {len(scheme.counted(census))} of {scheme.wanted} {kind}"
        else:
            need = "all of its replicas are on one rack"
        self.order_copy(chunk, piece, f"{need}; {target.name} was chosen because {why}")
        return "ordered"


def _failures_to_lose(scheme: Scheme, pieces: list[Held]) -> int:
    # A rack's nodes are given up one by one, but when the first is, the rest are stale. So stale
    # pieces add no safety here. If the chunk depends on them, hurrying would not help.
    live = sum(piece.node.liveness == "live" for piece in pieces)
    return (live if live >= scheme.needed else len(pieces)) - scheme.needed + 1
