"""Replies to recent changes, stored with the change itself, so that a retry applies it once."""

import sqlite3

from dfswire.clock import Clock
from dfswire.limits import PAGE_ITEMS

KEEP_S = 3600
KEEP_AT_LEAST = 10_000
"""However old they look: the wall clock leaps when a laptop wakes, perhaps in mid-retry."""


class ReplyLog:
    def __init__(self, db: sqlite3.Connection, clock: Clock) -> None:
        self._db = db
        self._clock = clock

    def find(self, request: str) -> bytes | None:
        row = self._db.execute("SELECT reply FROM replies WHERE request = ?", (request,)).fetchone()
        return row[0] if row else None

    def record(self, request: str, reply: bytes) -> None:
        now = self._clock.wall_s()
        number = self._db.execute(
            "INSERT INTO replies (request, reply, time) VALUES (?, ?, ?)", (request, reply, now)
        ).lastrowid
        if number and number % PAGE_ITEMS == 0:
            self._db.execute(
                """DELETE FROM replies WHERE time < ? AND number <
                   min(?, (SELECT min(number) FROM replies) + ?)""",
                (now - KEEP_S, number - KEEP_AT_LEAST, 10 * PAGE_ITEMS),
            )
