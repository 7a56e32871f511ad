"""The retry cache, by which a change that is asked for twice is applied once."""

import sqlite3

from dfswire.limits import PAGE_ITEMS
from namenode.metadata.database import Uptime

KEEP_S = 3600
KEEP_AT_LEAST = 10_000
"""So many replies stay however old they are, since a laptop may go to sleep in mid-retry."""


class RetryCache:
    """The replies to recent changes, by request id. Each commits with its change."""

    def __init__(self, db: sqlite3.Connection, uptime: Uptime) -> None:
        self._db = db
        self._uptime = uptime

    def find(self, request: str) -> bytes | None:
        row = self._db.execute("SELECT reply FROM replies WHERE request = ?", (request,)).fetchone()
        return row[0] if row else None

    def record(self, request: str, reply: bytes) -> None:
        now_s = self._uptime.stamp_s()
        query = "INSERT INTO replies (request, reply, uptime_s) VALUES (?, ?, ?)"
        number = self._db.execute(query, (request, reply, now_s)).lastrowid
        if number and number % PAGE_ITEMS == 0:
            self._db.execute(
                """DELETE FROM replies WHERE uptime_s < ? AND number <
                   min(?, (SELECT min(number) FROM replies) + ?)""",
                (now_s - KEEP_S, number - KEEP_AT_LEAST, 10 * PAGE_ITEMS),
            )
