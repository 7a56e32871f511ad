"""Orders to chunkservers, from the moment they are decided until they are confirmed."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from dfswire.limits import PAGE_ITEMS
from dfswire.messages.chunks import ReplicaId
from dfswire.messages.nodes import CopyChunk, DeleteReplica, Order


@dataclass(eq=False, slots=True)
class Pending:
    node: str
    order: Order


@dataclass
class _Outbox:
    work: deque[Pending] = field(default_factory=deque)
    deletions: deque[Pending] = field(default_factory=deque)
    """Kept apart, since safe mode holds them back and they must not delay repairs."""
    sent: dict[int, Pending] = field(default_factory=dict)
    last_number: int = 0
    copies: int = 0
    copy_bytes: int = 0

    def queue_for(self, order: Order) -> deque[Pending]:
        return self.deletions if isinstance(order, DeleteReplica) else self.work


class OrderBook:
    def __init__(self) -> None:
        self._outboxes: dict[str, _Outbox] = defaultdict(_Outbox)
        self._by_chunk: dict[int, list[Pending]] = {}

    def __len__(self) -> int:
        boxes = self._outboxes.values()
        return sum(len(box.work) + len(box.deletions) + len(box.sent) for box in boxes)

    def about(self, chunk: int) -> Sequence[Pending]:
        return self._by_chunk.get(chunk, ())

    def nodes_told_to(self, kind: type[Order], replica: ReplicaId) -> list[str]:
        return [
            pending.node
            for pending in self.about(replica.chunk)
            if isinstance(pending.order, kind) and pending.order.replica == replica
        ]

    def copy_backlog(self, node: str) -> tuple[int, int]:
        """How many chunks the node has yet to copy, and their bytes."""
        return self._outboxes[node].copies, self._outboxes[node].copy_bytes

    def add(self, node: str, order: Order) -> None:
        pending, box = Pending(node, order), self._outboxes[node]
        box.queue_for(order).append(pending)
        self._by_chunk.setdefault(order.replica.chunk, []).append(pending)
        if isinstance(order, CopyChunk):
            box.copies += 1
            box.copy_bytes += order.chunk.size

    def deliver(
        self,
        node: str,
        last_received: int,
        may_delete: bool,
        still_wanted: Callable[[Order], bool],
    ) -> dict[int, Order]:
        """Number the next orders for a heartbeat's reply, dropping those no longer wanted."""
        box = self._outboxes[node]
        # The node obeys only its latest reply, so these never arrived and never will.
        for number in [number for number in reversed(box.sent) if number > last_received]:
            pending = box.sent.pop(number)
            box.queue_for(pending.order).appendleft(pending)
        delivery = {}
        for queue in (box.work, box.deletions) if may_delete else (box.work,):
            while queue and len(box.sent) < PAGE_ITEMS:
                pending = queue.popleft()
                if still_wanted(pending.order):
                    box.last_number += 1
                    box.sent[box.last_number] = pending
                    delivery[box.last_number] = pending.order
                else:
                    self._forget(pending)
        return delivery

    def complete(self, node: str, number: int) -> Order | None:
        pending = self._outboxes[node].sent.pop(number, None)
        if pending is None:
            return None
        self._forget(pending)
        return pending.order

    def cancel_all(self, node: str) -> list[int]:
        """For when the node's session has ended. Returns the chunks that had orders."""
        box = self._outboxes[node]
        cancelled = [*box.work, *box.deletions, *box.sent.values()]
        for pending in cancelled:
            self._forget(pending)
        del self._outboxes[node]
        return [pending.order.replica.chunk for pending in cancelled]

    def _forget(self, pending: Pending) -> None:
        order, box = pending.order, self._outboxes[pending.node]
        self._by_chunk[order.replica.chunk].remove(pending)
        if not self._by_chunk[order.replica.chunk]:
            del self._by_chunk[order.replica.chunk]
        if isinstance(order, CopyChunk):
            box.copies -= 1
            box.copy_bytes -= order.chunk.size
