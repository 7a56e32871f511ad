"""The NameNode's event log. An event commits with the change that it describes."""

import json
from collections.abc import Sequence

import apsw
import msgspec

from dfswire.clock import Clock
from dfswire.cluster.home import NAMENODE, SCHEDULER
from dfswire.events import (
    Event,
    LoggedEvent,
    NameNodeChanged,
    NameNodeElected,
    NodeChanged,
    SchedulerChosen,
)
from dfswire.limits import PAGE_ITEMS

CAPACITY = 200_000

_decode = msgspec.msgpack.Decoder(Event).decode


class StoredEvents:
    """An `EventLog` in the `events` table, which keeps the latest `CAPACITY` of them."""

    def __init__(self, db: apsw.Connection, clock: Clock) -> None:
        self._db = db
        self._clock = clock

    def emit(self, event: Event) -> None:
        row = self._clock.wall_s(), _subject(event), msgspec.msgpack.encode(event)
        self._db.execute("INSERT INTO events VALUES (NULL, ?, ?, ?)", row)
        if (number := self._db.last_insert_rowid()) % PAGE_ITEMS == 0:
            self._db.execute("DELETE FROM events WHERE number <= ?", (number - CAPACITY,))

    def page_after(self, number: int | None) -> list[LoggedEvent]:
        if number is None:
            return self._select("true ORDER BY number DESC LIMIT ?", PAGE_ITEMS)[::-1]
        return self._select("number > ? ORDER BY number LIMIT ?", number, PAGE_ITEMS)

    def about(self, subjects: Sequence[int | str], after: int) -> list[LoggedEvent]:
        # The + keeps SQLite from walking the whole log by number, in place of using the index.
        among = (
            "subject IN (SELECT value FROM json_each(?)) AND +number > ? ORDER BY +number LIMIT ?"
        )
        return self._select(among, json.dumps(subjects), after, PAGE_ITEMS)

    def _select(self, condition: str, *values: int | str) -> list[LoggedEvent]:
        rows = self._db.execute(f"SELECT number, time, event FROM events WHERE {condition}", values)
        return [LoggedEvent(number, time, _decode(event)) for number, time, event in rows]


def _subject(event: Event) -> int | str | None:
    if isinstance(event, NameNodeElected | NameNodeChanged):
        return NAMENODE
    if isinstance(event, SchedulerChosen):
        return SCHEDULER
    if isinstance(event, NodeChanged):
        return event.node
    return getattr(event, "chunk", getattr(event, "path", None))
