"""Orders to chunkservers, from the moment they are decided until they are confirmed."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal

from dfswire.limits import PAGE_ITEMS
from dfswire.messages.chunks import ReplicaId
from dfswire.messages.nodes import CopyChunk, DeleteReplica, Order, VerifyReplica

URGENT_FIRST = (CopyChunk, DeleteReplica, VerifyReplica)
"""Each kind has its own queue, so a repair never waits behind a million deletions or checks."""


@dataclass(eq=False, slots=True)
class Pending:
    """An order that has yet to be confirmed, and the node that it is for."""

    node: str
    order: Order
    state: Literal["queued", "sent", "forgotten"] = "queued"
    frees_bytes: int = 0
    """What a deletion frees, for as long as the node's heartbeats count it as used."""


@dataclass
class _Outbox:
    """One node's orders: those that wait for a heartbeat, and those sent, by number."""

    queues: dict[type[Order], deque[Pending]] = field(default_factory=lambda: defaultdict(deque))
    """A forgotten order stays in its queue until its turn comes, as finding it would be slow."""
    sent: dict[int, Pending] = field(default_factory=dict)
    last_number: int = 0
    copies: int = 0
    copy_bytes: int = 0
    frees_bytes: int = 0


class OrderBook:
    """All pending orders, by node and by chunk. They are in memory, and end with a session."""

    def __init__(self) -> None:
        self._outboxes: dict[str, _Outbox] = defaultdict(_Outbox)
        self._by_chunk: dict[int, list[Pending]] = {}
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def about(self, chunk: int) -> Sequence[Pending]:
        return self._by_chunk.get(chunk, ())

    def concerning(self, chunks: list[int]) -> set[int]:
        """Those of the chunks about which there is an order."""
        return self._by_chunk.keys() & chunks if self._by_chunk else set()

    def find(self, kind: type[Order], replica: ReplicaId) -> list[Pending]:
        """Those about this replica, or about any fragment with its stamp."""
        return [
            pending
            for pending in self.about(replica.chunk)
            if isinstance(pending.order, kind) and pending.order.replica.stamp == replica.stamp
        ]

    def nodes_told_to(self, kind: type[Order], replica: ReplicaId) -> list[str]:
        return [each.node for each in self.find(kind, replica) if each.order.replica == replica]

    def unsent_deletions(self, replica: ReplicaId) -> list[Pending]:
        return [p for p in self.find(DeleteReplica, replica) if p.state == "queued"]

    def copy_backlog(self, node: str) -> tuple[int, int]:
        """How many chunks the node has yet to copy, and their bytes."""
        return self._outboxes[node].copies, self._outboxes[node].copy_bytes

    def bytes_to_be_freed(self, node: str) -> int:
        """What the node last reported as used, but is ordered to delete."""
        return self._outboxes[node].frees_bytes

    def add(self, node: str, order: Order, frees_bytes: int = 0) -> None:
        pending, box = Pending(node, order, frees_bytes=frees_bytes), self._outboxes[node]
        box.frees_bytes += frees_bytes
        box.queues[type(order)].append(pending)
        self._by_chunk.setdefault(order.replica.chunk, []).append(pending)
        self._count += 1
        if isinstance(order, CopyChunk):
            box.copies += 1
            box.copy_bytes += order.chunk.size

    def note_received(self, node: str, last_received: int) -> None:
        """A node stops counting a replica as used when the order to delete it arrives."""
        box = self._outboxes[node]
        for number, pending in box.sent.items():
            if number <= last_received:
                box.frees_bytes -= pending.frees_bytes
                pending.frees_bytes = 0

    def deliver(
        self,
        node: str,
        last_received: int,
        may_delete: bool,
        still_wanted: Callable[[Order], bool],
    ) -> dict[int, Order]:
        """Number the next orders for a heartbeat's reply, dropping those no longer wanted."""
        box = self._outboxes[node]
        self._take_back_lost(box, last_received, still_wanted)
        delivery = {}
        for kind in URGENT_FIRST:
            if kind is DeleteReplica and not may_delete:
                continue
            # The replicator keeps copies few, so they need not wait for the node to catch up.
            room = PAGE_ITEMS if kind is CopyChunk else PAGE_ITEMS - len(box.sent)
            for _ in range(min(room, len(box.queues[kind]))):
                pending = box.queues[kind].popleft()
                if pending.state == "queued" and still_wanted(pending.order):
                    pending.state = "sent"
                    box.last_number += 1
                    box.sent[box.last_number] = pending
                    delivery[box.last_number] = pending.order
                else:
                    self.forget(pending)
        return delivery

    def complete(self, node: str, number: int) -> Order | None:
        pending = self._outboxes[node].sent.pop(number, None)
        if pending is None:
            return None
        self.forget(pending)
        return pending.order

    def cancel_all(self, node: str) -> list[int]:
        """For when the node's session has ended. Returns the chunks that had orders."""
        box = self._outboxes[node]
        cancelled = [*chain(*box.queues.values()), *box.sent.values()]
        for pending in cancelled:
            self.forget(pending)
        del self._outboxes[node]
        return [pending.order.replica.chunk for pending in cancelled]

    def forget(self, pending: Pending) -> None:
        if pending.state == "forgotten":
            return
        pending.state = "forgotten"
        order, box = pending.order, self._outboxes[pending.node]
        self._count -= 1
        box.frees_bytes -= pending.frees_bytes
        self._by_chunk[order.replica.chunk].remove(pending)
        if not self._by_chunk[order.replica.chunk]:
            del self._by_chunk[order.replica.chunk]
        if isinstance(order, CopyChunk):
            box.copies -= 1
            box.copy_bytes -= order.chunk.size

    def _take_back_lost(
        self, box: _Outbox, last_received: int, still_wanted: Callable[[Order], bool]
    ) -> None:
        """Queue again the orders past `last_received`, whose reply was lost.

        A node obeys only the reply to its latest heartbeat, so they cannot arrive late.
        """
        for number in [number for number in reversed(box.sent) if number > last_received]:
            pending = box.sent.pop(number)
            if still_wanted(pending.order):
                pending.state = "queued"
                box.queues[type(pending.order)].appendleft(pending)
            else:
                self.forget(pending)
