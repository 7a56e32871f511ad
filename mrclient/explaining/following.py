"""The events of the NameNode and the scheduler, merged, as they happen."""

from contextlib import suppress

from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.errors import NotRunning, TryAgain
from dfswire.events import LoggedEvent
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.admin import ReadEvents
from dfswire.rpc.client import Caller


class EventFollower:
    """It starts with the last page of each log, and carries on through restarts of either."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._after: dict[str, int | None] = {NAMENODE: None, SCHEDULER: None}

    def poll(self) -> list[LoggedEvent]:
        """What has happened since the last call. A daemon that is away is asked next time."""
        fresh: list[LoggedEvent] = []
        for daemon in self._after:
            with suppress(TryAgain, NotRunning):
                while page := self._next_page(daemon):
                    fresh += page
                    if len(page) < PAGE_ITEMS:
                        break
        return sorted(fresh, key=lambda entry: entry.time)

    def _next_page(self, daemon: str) -> list[LoggedEvent]:
        request, patience_s = ReadEvents(self._after[daemon]), self._caller.home.timers.heartbeat_s
        page = self._caller.ask(daemon, request, retry_s=0, timeout_s=patience_s)
        self._after[daemon] = page[-1].number if page else self._after[daemon] or 0
        return page
