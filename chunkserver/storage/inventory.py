"""Which replicas this node holds, and what the NameNode has yet to hear. It never waits on I/O."""

import threading
from collections import defaultdict, deque

from dfswire.limits import PAGE_ITEMS
from dfswire.messages.chunks import ReplicaId
from dfswire.messages.nodes import (
    BATCH_BITS,
    News,
    OrderDone,
    ReplicaBatch,
    ReplicaStored,
    ReportComplete,
    items_in,
)


class Inventory:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._replicas: dict[ReplicaId, ReplicaStored] = {}
        self._news: deque[News] = deque()
        self._first_news = 0
        self.session = 0
        self.used_bytes = 0
        self.urgent = threading.Event()
        """Set when there is news that should not wait for the next heartbeat."""

    def __len__(self) -> int:
        return len(self._replicas)

    def get(self, replica: ReplicaId) -> ReplicaStored | None:
        return self._replicas.get(replica)

    def snapshot(self) -> list[ReplicaId]:
        with self._lock:
            return list(self._replicas)

    def record(self, stored: ReplicaStored) -> None:
        with self._lock:
            earlier = self._replicas.get(stored.replica)
            self.used_bytes += stored.size - (earlier.size if earlier else 0)
            self._replicas[stored.replica] = stored
            self._news.append(stored)

    def set_damage(self, replica: ReplicaId, damage: str) -> None:
        with self._lock:
            stored = self._replicas.get(replica)
            if stored and bool(stored.damage) != bool(damage):
                self._replicas[replica] = ReplicaStored(replica, stored.size, damage)
                self._news.append(self._replicas[replica])
                self.urgent.set()

    def drop(self, replica: ReplicaId) -> None:
        with self._lock:
            if stored := self._replicas.pop(replica, None):
                self.used_bytes -= stored.size

    def begin_session(self, session: int) -> None:
        """The NameNode knows nothing of us now, so the news starts with a full chunk report."""
        with self._lock:
            self.session, self._first_news = session, 0
            self._news.clear()
            held = list(self._replicas.values())
        report = _chunk_report(held)  # Slow for a large store, and writers need the lock.
        with self._lock:
            self._news.extendleft(reversed(report))

    def order_done(self, session: int, number: int, error: str) -> None:
        with self._lock:
            if session == self.session:
                self._news.append(OrderDone(number, error))
                self.urgent.set()

    def unheard_news(self) -> tuple[int, list[News]]:
        """Enough of it to fill a heartbeat, and the number of its first item."""
        page, items = [], 0
        with self._lock:
            for news in self._news:
                page.append(news)
                if (items := items + items_in(news)) >= PAGE_ITEMS:
                    break
            return self._first_news, page

    def news_was_heard(self, count: int) -> None:
        with self._lock:
            for _ in range(count):
                self._news.popleft()
            self._first_news += count


def _chunk_report(held: list[ReplicaStored]) -> list[News]:
    """Close ids go together, since the NameNode finds their records side by side on its disk.

    Dealing the replicas into batches takes a fraction of the time that sorting them would.
    """
    batches: dict[tuple[int, int], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    damaged = []
    for stored in held:
        if stored.damage:
            damaged.append(stored)
        else:
            replica = stored.replica
            chunks, sizes = batches[replica.stamp, replica.chunk >> BATCH_BITS]
            chunks.append(replica.chunk)
            sizes.append(stored.size)
    sound = [ReplicaBatch(stamp, *columns) for (stamp, _), columns in sorted(batches.items())]
    return [*sound, *damaged, ReportComplete()]
