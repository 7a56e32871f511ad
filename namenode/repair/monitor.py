"""The replication monitor. Whenever something happens to a chunk, it is judged afresh.

A verdict depends only on how things stand, never on how they came to be. So a dead node, a
corrupt replica, `setrep`, a returning rack and a decommission all take the same path.
"""

import heapq
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from dfswire.clock import AwakeTimer
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.nodes import DeleteReplica, Order
from namenode.chunks.catalog import BEFORE_ALL_CHUNKS, Catalog, Chunk
from namenode.chunks.replicas import Names, Replicas
from namenode.nodes.membership import Membership, Node, Roll
from namenode.nodes.orders import OrderBook
from namenode.repair.excess import Trimmer, spans_racks
from namenode.repair.replicator import Replicator

LONGEST_RETRY_PAUSE_S = 60
MAX_ORDERS_BEFORE_TRIMS_WAIT = 10 * PAGE_ITEMS
"""A returning rack makes a surplus of a million chunks, and orders for all would fill memory."""


@dataclass
class Monitor:
    """The judge of chunks: it hands each to the replicator or the trimmer, or leaves it be."""

    _catalog: Catalog
    _replicas: Replicas
    _members: Membership
    _orders: OrderBook
    _replicator: Replicator
    _trimmer: Trimmer
    _timer: AwakeTimer

    def __post_init__(self) -> None:
        self._swept_to: int | None = BEFORE_ALL_CHUNKS
        """After a start, every chunk is judged once, in order of id. None when that is done."""
        self._to_judge: set[int] = set()
        self._trims_waiting: set[int] = set()
        self._stuck: set[int] = set()
        """Chunks that may need something different as soon as any node's condition changes."""
        self._roll: Roll | None = None
        self._are_just_right = lru_cache(maxsize=4096)(self._weigh_holders)
        """Most chunks share their holders with many others. It is cleared when the roll changes."""
        self._room_wanted_bytes: dict[Node, int] = {}
        """The smallest stuck chunk for which each node had no room."""
        self._failed_copies: Counter[int] = Counter()
        self._retries: list[tuple[float, int]] = []
        self.missing: set[int] = set()
        self.exposed: set[int] = set()
        """Chunks with too few replicas, or all on one rack when they need not be."""

    @property
    def has_backlog(self) -> bool:
        return self._swept_to is not None or bool(self._to_judge)

    def count_unsettled(self) -> int:
        unswept = 0 if self._swept_to is None else self._catalog.count(after=self._swept_to)
        return len(self.exposed) + len(self._to_judge) + len(self._trims_waiting) + unswept

    def room_wanted_on(self, node: Node) -> int:
        """The free bytes with which the node could take a chunk that waits for a copy, or 0."""
        return self._room_wanted_bytes.get(node, 0) if self.exposed else 0

    def recheck(self, chunks: Iterable[int]) -> None:
        """Have these chunks judged again, unless the sweep after a start will yet reach them."""
        if self._swept_to is None:
            self._to_judge.update(chunks)
        elif self._swept_to != BEFORE_ALL_CHUNKS:
            self._to_judge.update(chunk for chunk in chunks if chunk <= self._swept_to)

    def copy_failed(self, chunk: int) -> None:
        """The chunk is tried again later, and ever less often: no replica may be readable."""
        self._failed_copies[chunk] += 1
        pause_s = min(0.1 * 2 ** min(self._failed_copies[chunk], 10), LONGEST_RETRY_PAUSE_S)
        heapq.heappush(self._retries, (self._timer.now_s() + pause_s, chunk))

    def still_wanted(self, order: Order) -> bool:
        """Whether an order that is about to be delivered is still right."""
        chunk = self._catalog.get(order.replica.chunk)
        if chunk is None or chunk.stamp != order.replica.stamp:
            return isinstance(order, DeleteReplica)
        if not isinstance(order, DeleteReplica):
            return True
        self.recheck([chunk.id])
        return self._trimmer.can_trim(chunk, self._replicas.census(chunk))

    def work(self) -> bool:
        """Do a bounded amount. Returns whether there is more to do at once."""
        if self._members.roll().hearing_reports:
            return False  # Half a report makes chunks look worse than they are.
        self._watch_nodes()
        while self._retries and self._retries[0][0] <= self._timer.now_s():
            self.recheck([heapq.heappop(self._retries)[1]])
        room = min(PAGE_ITEMS, MAX_ORDERS_BEFORE_TRIMS_WAIT - len(self._orders))
        self.recheck(_take(self._trims_waiting, room))
        if self._swept_to is not None:
            page = self._catalog.page_after(self._swept_to)
            self._swept_to = page[-1].id if len(page) == PAGE_ITEMS else None
            for chunk in page:
                if chunk.sealed:
                    self._judge(chunk)
        if batch := _take(self._to_judge, PAGE_ITEMS):
            chunks = self._catalog.get_many(batch)
            for chunk_id in batch:
                self._judge_afresh(chunk_id, chunks.get(chunk_id))
        self._replicator.order_copies(self._judge_afresh)
        return self.has_backlog

    def _watch_nodes(self) -> None:
        roll = self._members.roll()
        has_room = any(n.disk.free_bytes >= size for n, size in self._room_wanted_bytes.items())
        if has_room or roll is not self._roll:
            self._roll, self._room_wanted_bytes = roll, {}
            self._are_just_right.cache_clear()
            self.recheck(self._stuck)

    def _judge_afresh(self, chunk_id: int, chunk: Chunk | None) -> None:
        self._replicator.dequeue(chunk_id)
        for verdict in (self._stuck, self.missing, self.exposed):
            verdict.discard(chunk_id)
        if chunk and chunk.sealed:
            self._judge(chunk)
        else:
            self._trimmer.forget(chunk_id)
        if chunk_id not in self.exposed:
            self._failed_copies.pop(chunk_id, None)

    def _weigh_holders(self, names: Names, replication: int) -> bool:
        """Whether sound replicas on these nodes leave nothing to copy, trim or wait for."""
        counted = [node for name in names if (node := self._members[name]).counts]
        return len(counted) == replication and (replication == 1 or spans_racks(counted))

    def _judge(self, chunk: Chunk) -> None:
        if self._are_just_right(self._replicas.plain_holders(chunk.id), chunk.replication):
            self._trimmer.forget(chunk.id)
            return
        census = self._replicas.census(chunk)
        if self._lacks_copy(chunk, census.counted) and self._trimmer.reprieve(chunk):
            census = self._replicas.census(chunk)
        counted = census.counted
        if not census.good:
            self.missing.add(chunk.id)
        if self._lacks_copy(chunk, counted):
            self.exposed.add(chunk.id)
        if chunk.id in self.exposed or (chunk.replication > 1 and not spans_racks(counted)):
            self._wait_for_change(chunk)

        planned = counted + self._replicator.receivers(chunk)
        # Damaged replicas are sources too: between them, they may have every segment.
        has_source = census.good or census.damaged
        if has_source and any(self._replicator.useful_targets(chunk, planned)):
            self._replicator.enqueue(chunk.id, planned)
        elif self._orders.about(chunk.id):
            pass  # It is judged again when they are done.
        elif len(counted) <= chunk.replication and not census.damaged:
            self._trimmer.forget(chunk.id)
        elif not self._trimmer.can_trim(chunk, census):
            self._trimmer.forget(chunk.id)
            self._wait_for_change(chunk)
        elif len(self._orders) < MAX_ORDERS_BEFORE_TRIMS_WAIT:
            self._trimmer.trim(chunk, census)
        else:
            self._trims_waiting.add(chunk.id)

    def _wait_for_change(self, chunk: Chunk) -> None:
        self._stuck.add(chunk.id)
        for node in self._members:
            if node.disk.free_bytes < chunk.size:
                wanted = self._room_wanted_bytes.get(node, chunk.size)
                self._room_wanted_bytes[node] = min(wanted, chunk.size)

    def _lacks_copy(self, chunk: Chunk, holders: list[Node]) -> bool:
        if len(holders) < chunk.replication:
            return True
        if chunk.replication == 1 or spans_racks(holders):
            return False
        return any(n.rack != holders[0].rack and n.can_take(chunk.size) for n in self._members)


def _take(chunks: set[int], most: int) -> list[int]:
    taken = sorted(chunks.pop() for _ in range(min(most, len(chunks))))
    if not chunks:
        chunks.clear()  # Only this shrinks a set, and a large, sparse one is slow to pop from.
    return taken
