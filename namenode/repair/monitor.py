"""The replication monitor. Whenever something happens to a chunk, it is judged afresh.

A verdict depends only on how things stand, never on how they came to be. So a dead node, a
corrupt replica, `setrep`, a returning rack, a decommission and erasure coding all take one path.
"""

import heapq
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from dfswire.clock import AwakeTimer
from dfswire.coding import CODINGS
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.nodes import DeleteReplica, Order
from dfswire.text import count_of
from namenode.chunks.catalog import BEFORE_ALL_CHUNKS, Catalog, Chunk
from namenode.chunks.replicas import Names, Replicas, give_chunk_back
from namenode.nodes.membership import Membership, Node, Roll
from namenode.nodes.orders import OrderBook
from namenode.repair.excess import Trimmer
from namenode.repair.redundancy import GoalOf, former_schemes, spans_racks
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
    _goal_of: GoalOf

    def __post_init__(self) -> None:
        self._swept_to: int | None = BEFORE_ALL_CHUNKS
        """After a start, every chunk is judged once, in order of id. None when that is done."""
        self._unswept = self._catalog.count
        """About how many it has yet to reach, since some come and go meanwhile."""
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
        self._retrying: set[int] = set()
        self._retries: list[tuple[float, int]] = []
        self.missing: set[int] = set()
        self.exposed: set[int] = set()
        """Chunks with too few replicas, or all on one rack when they need not be."""
        self.degraded: set[int] = set()
        """Those of the exposed that have only fragments."""
        self.on_one_rack: set[int] = set()
        """Chunks with enough replicas, all on one rack, because no other rack can take one."""

    @property
    def has_backlog(self) -> bool:
        return self._swept_to is not None or bool(self._to_judge)

    def count_unsettled(self) -> int:
        return len(self.exposed) + len(self._to_judge) + len(self._trims_waiting) + self._unswept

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
        if chunk not in self._retrying:  # Or six fragments that fail would bring on six tries each.
            self._retrying.add(chunk)
            heapq.heappush(self._retries, (self._timer.now_s() + pause_s, chunk))

    def still_wanted(self, order: Order) -> bool:
        """Whether an order that is about to be delivered is still right."""
        chunk = self._catalog.get(order.replica.chunk)
        if chunk is None or chunk.stamp != order.replica.stamp:
            return isinstance(order, DeleteReplica)
        if not isinstance(order, DeleteReplica):
            return True
        self.recheck([chunk.id])
        return self._trimmer.can_trim(chunk, self._replicas.census(chunk), order.replica)

    def is_converted(self, chunk: Chunk) -> bool:
        """Whether it is stored as it asks, if perhaps degraded, and in no other way."""
        census = self._replicas.census(chunk)
        ordered = (pending.order.replica for pending in self._orders.about(chunk.id))
        stored = {each.policy for each in (*ordered, *(held.replica for held in census))}
        return stored <= {chunk.coding} and (not chunk.coding or give_chunk_back(census))

    def obstacle_to(self, chunk: Chunk) -> str:
        """Why its conversion cannot go on. Empty if it can, or while a silent node may return."""
        nodes = [node for node in self._members if node.counts]
        census, goal = self._replicas.census(chunk), self._goal_of(chunk)
        if not all(node.is_ready for node in nodes):
            return ""
        if not give_chunk_back(census) or (chunk.id in self.missing and chunk.id in self._retrying):
            return "too little is left of it; see `dfs fsck`"
        if self._orders.about(chunk.id) or self._replicator.plan(chunk, census):
            return ""
        if self._trimmer.can_trim(chunk, census):
            return ""
        holders = [piece.node for piece in goal.counted(census)]
        racks = [n.rack for n in nodes if n in holders or n.can_take(goal.piece_bytes)]
        if chunk.coding:
            return CODINGS[chunk.coding].why_unplaceable(racks)
        return f"its {count_of(goal.wanted, 'replica')} need more nodes or racks that have room"

    def work(self) -> bool:
        """Do a bounded amount. Returns whether there is more to do at once."""
        if self._members.roll().hearing_reports:
            return False  # Half a report makes chunks look worse than they are.
        self._watch_nodes()
        while self._retries and self._retries[0][0] <= self._timer.now_s():
            _, due = heapq.heappop(self._retries)
            self._retrying.remove(due)
            self.recheck([due])
        room = min(PAGE_ITEMS, MAX_ORDERS_BEFORE_TRIMS_WAIT - len(self._orders))
        self.recheck(_take(self._trims_waiting, room))
        if self._swept_to is not None:
            page = self._catalog.page_after(self._swept_to)
            self._swept_to = page[-1].id if len(page) == PAGE_ITEMS else None
            self._unswept = 0 if self._swept_to is None else max(1, self._unswept - len(page))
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
        for verdict in (self._stuck, self.missing, self.exposed, self.degraded, self.on_one_rack):
            verdict.discard(chunk_id)
        if chunk and chunk.sealed:
            self._judge(chunk)
        else:
            self._trimmer.forget(chunk_id)
        if chunk_id not in self._stuck:
            self._failed_copies.pop(chunk_id, None)

    def _weigh_holders(self, names: Names, replication: int) -> bool:
        """Whether sound replicas on these nodes leave nothing to copy, trim or wait for."""
        counted = [node for name in names if (node := self._members[name]).counts]
        return len(counted) == replication and (replication == 1 or spans_racks(counted))

    def _judge(self, chunk: Chunk) -> None:
        plain_holders = () if chunk.coding else self._replicas.plain_holders(chunk.id)
        if self._are_just_right(plain_holders, chunk.replication):
            self._trimmer.forget(chunk.id)
            return
        goal, census, nodes = self._goal_of(chunk), self._replicas.census(chunk), self._members
        if goal.lacks(goal.counted(census), nodes) and self._trimmer.reprieve(chunk):
            census = self._replicas.census(chunk)
        counted = goal.counted(census)
        if not give_chunk_back(held for held in census if not held.is_damaged):
            self.missing.add(chunk.id)
        lacks = goal.lacks(counted, nodes)
        if lacks and all(s.lacks(s.counted(census), nodes) for s in former_schemes(chunk, census)):
            self.exposed.add(chunk.id)
            if census and all(held.replica.fragment for held in census):
                self.degraded.add(chunk.id)
        if not lacks and not goal.is_spread(counted):
            self.on_one_rack.add(chunk.id)
        if lacks or not goal.is_spread(counted):
            self._wait_for_change(chunk.id, goal.piece_bytes)

        if plan := self._replicator.plan(chunk, census):
            self._replicator.enqueue(chunk, census, plan, chunk.id in self.exposed)
        elif self._orders.about(chunk.id):
            pass  # It is judged again when they are done.
        elif not goal.has_surplus(census):
            self._trimmer.forget(chunk.id)
        elif not self._trimmer.can_trim(chunk, census):
            self._trimmer.forget(chunk.id)
            self._wait_for_change(chunk.id, goal.piece_bytes)
        elif len(self._orders) < MAX_ORDERS_BEFORE_TRIMS_WAIT:
            self._trimmer.trim(chunk, census)
        else:
            self._trims_waiting.add(chunk.id)

    def _wait_for_change(self, chunk: int, size: int) -> None:
        self._stuck.add(chunk)
        for node in self._members:
            if node.disk.free_bytes < size:
                self._room_wanted_bytes[node] = min(self._room_wanted_bytes.get(node, size), size)


def _take(chunks: set[int], most: int) -> list[int]:
    taken = sorted(chunks.pop() for _ in range(min(most, len(chunks))))
    if not chunks:
        chunks.clear()  # Only this shrinks a set, and a large, sparse one is slow to pop from.
    return taken
