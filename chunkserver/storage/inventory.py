"""Which replicas this node holds, and what the NameNode has yet to hear. It never waits on I/O."""

import threading
from collections import deque
from itertools import islice

from dfswire.limits import PAGE_ITEMS
from dfswire.messages.chunks import ReplicaId
from dfswire.messages.nodes import News, OrderDone, ReplicaStored, ReportComplete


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
            self._news = deque([*self._replicas.values(), ReportComplete()])

    def order_done(self, session: int, number: int, error: str) -> None:
        with self._lock:
            if session == self.session:
                self._news.append(OrderDone(number, error))
                self.urgent.set()

    def unheard_news(self) -> tuple[int, list[News]]:
        """One page of it, and the number of its first item."""
        with self._lock:
            return self._first_news, list(islice(self._news, PAGE_ITEMS))

    def news_was_heard(self, count: int) -> None:
        with self._lock:
            for _ in range(count):
                self._news.popleft()
            self._first_news += count
