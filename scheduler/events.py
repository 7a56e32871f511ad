"""The scheduler's event log. It lives in memory; what must last is in each job's report."""

from collections import deque
from itertools import islice

from dfswire.clock import Clock
from dfswire.events import Event, LoggedEvent
from dfswire.limits import PAGE_ITEMS

CAPACITY = 50_000


class RecentEvents:
    def __init__(self, clock: Clock, epoch: int) -> None:
        self._clock = clock
        self._entries: deque[LoggedEvent] = deque(maxlen=CAPACITY)
        self._last_number = epoch << 32  # So that a follower carries on through a restart.

    def emit(self, event: Event) -> None:
        self._last_number += 1
        self._entries.append(LoggedEvent(self._last_number, self._clock.wall_s(), event))

    def page_after(self, number: int | None) -> list[LoggedEvent]:
        wanted = PAGE_ITEMS if number is None else max(0, self._last_number - number)
        newest_first = list(islice(reversed(self._entries), wanted))
        return newest_first[::-1][:PAGE_ITEMS]
