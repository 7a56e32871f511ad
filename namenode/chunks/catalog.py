"""The durable record of chunks, and of the files that they make up."""

import json
import sqlite3
from typing import NamedTuple

from dfswire.limits import PAGE_ITEMS
from dfswire.messages.chunks import ReplicaId


class Chunk(NamedTuple):
    id: int
    stamp: int
    size: int
    digest: bytes
    replication: int
    pipeline: str | None
    """The names of the nodes that it is being written to, until it is sealed."""

    @property
    def sealed(self) -> bool:
        return self.pipeline is None

    @property
    def replica(self) -> ReplicaId:
        return ReplicaId(self.id, self.stamp)


class Extent(NamedTuple):
    start: int
    chunk: Chunk


class Catalog:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def get(self, chunk: int) -> Chunk | None:
        row = self._db.execute("SELECT * FROM chunks WHERE id = ?", (chunk,)).fetchone()
        return Chunk(*row) if row else None

    def get_many(self, chunks: list[int]) -> dict[int, Chunk]:
        query = "SELECT * FROM chunks WHERE id IN (SELECT value FROM json_each(?))"
        return {row[0]: Chunk(*row) for row in self._db.execute(query, (json.dumps(chunks),))}

    def page_after(self, chunk: int) -> list[Chunk]:
        query = "SELECT * FROM chunks WHERE id > ? ORDER BY id LIMIT ?"
        return [Chunk(*row) for row in self._db.execute(query, (chunk, PAGE_ITEMS))]

    def unsealed(self) -> list[Chunk]:
        query = "SELECT * FROM chunks WHERE pipeline IS NOT NULL"
        return [Chunk(*row) for row in self._db.execute(query)]

    def count(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM chunks").fetchone()[0])

    def count_after(self, chunk: int) -> int:
        query = "SELECT count(*) FROM chunks WHERE id > ?"
        return int(self._db.execute(query, (chunk,)).fetchone()[0])

    def save(self, chunk: Chunk) -> None:
        self._db.execute("REPLACE INTO chunks VALUES (?, ?, ?, ?, ?, ?)", chunk)

    def forget(self, chunk: int) -> None:
        self._db.execute("DELETE FROM chunks WHERE id = ?", (chunk,))

    def is_referenced(self, chunk: int) -> bool:
        query = "SELECT 1 FROM extents WHERE chunk = ? LIMIT 1"
        return self._db.execute(query, (chunk,)).fetchone() is not None

    def extents(self, inode: int, offset: int = 0, limit: int = -1) -> list[Extent]:
        """A file's chunks in order, from the last one that starts at or before `offset`."""
        rows = self._db.execute(
            """SELECT start, chunks.* FROM extents JOIN chunks ON chunks.id = chunk
               WHERE inode = :inode AND start >= coalesce(
                   (SELECT max(start) FROM extents WHERE inode = :inode AND start <= :offset), 0)
               ORDER BY start LIMIT :limit""",
            {"inode": inode, "offset": offset, "limit": limit},
        )
        return [Extent(start, Chunk(*chunk)) for start, *chunk in rows]

    def count_extents(self, inode: int) -> int:
        query = "SELECT count(*) FROM extents WHERE inode = ?"
        return int(self._db.execute(query, (inode,)).fetchone()[0])

    def add_extent(self, inode: int, start: int, chunk: int) -> None:
        self._db.execute("INSERT INTO extents VALUES (?, ?, ?)", (inode, start, chunk))

    def remove_extent(self, inode: int, start: int) -> None:
        self._db.execute("DELETE FROM extents WHERE inode = ? AND start = ?", (inode, start))

    def move_extents(self, source: int, target: int, from_offset: int) -> None:
        query = "UPDATE extents SET inode = ? WHERE inode = ? AND start >= ?"
        self._db.execute(query, (target, source, from_offset))

    def share_extents(self, source: int, target: int) -> None:
        """Make `target` a second file of the same chunks. Sealed chunks never change."""
        query = "INSERT INTO extents SELECT ?, start, chunk FROM extents WHERE inode = ?"
        self._db.execute(query, (target, source))

    def set_replication(self, inode: int, replication: int) -> list[int]:
        """Returns the chunks for which that is a change."""
        changed = self._db.execute(
            """UPDATE chunks SET replication = :replication WHERE replication != :replication
               AND id IN (SELECT chunk FROM extents WHERE inode = :inode) RETURNING id""",
            {"inode": inode, "replication": replication},
        )
        return [chunk for (chunk,) in changed]
