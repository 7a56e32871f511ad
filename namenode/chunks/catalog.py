"""The durable record of chunks: which exist, which files they make up, and the ids issued."""

from random import Random
from typing import NamedTuple

import apsw
import msgspec

from dfswire.coding import MIN_CODED_BYTES
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.chunks import COUNTER_BITS, ReplicaId

EPOCH_BITS = 63 - COUNTER_BITS
BEFORE_ALL_CHUNKS = -1
BEFORE_ALL_EXTENTS = -(2**63)


class Chunk(NamedTuple):
    """A row of the `chunks` table. HDFS calls a chunk a block."""

    id: int
    stamp: int
    size: int
    digest: bytes
    replication: int
    pipeline: str | None
    """The names of the nodes that it is being written to, until it is sealed."""
    coding: str = ""
    """The policy under which it is to be stored, if not as replicas."""

    @property
    def sealed(self) -> bool:
        return self.pipeline is None

    @property
    def replica(self) -> ReplicaId:
        return ReplicaId(self.id, self.stamp)


class Extent(NamedTuple):
    """A chunk, and the offset in a file at which it starts."""

    start: int
    chunk: Chunk


class Catalog:
    """The tables of chunks and of extents. Where the replicas lie is not stored."""

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        self.count: int = db.execute("SELECT count(*) FROM chunks").get
        """Kept here, since SQLite reads the whole table for it. Whoever rolls back restores it."""

    def get(self, chunk: int) -> Chunk | None:
        row = self._db.execute("SELECT * FROM chunks WHERE id = ?", (chunk,)).fetchone()
        return Chunk(*row) if row else None

    def get_many(self, chunks: list[int]) -> dict[int, Chunk]:
        query = "SELECT * FROM chunks WHERE id IN (SELECT value FROM json_each(?))"
        return {row[0]: Chunk(*row) for row in self._db.execute(query, (_as_json(chunks),))}

    def sizes(self, chunks: list[int], stamp: int) -> list[int | None]:
        """Each chunk's size, or None if it is absent or has another stamp.

        They come from SQLite as one row of JSON, which is far faster than a row for each.
        """
        query = """SELECT json_group_array(size)
                   FROM json_each(?) LEFT JOIN chunks ON chunks.id = value AND stamp = ?"""
        sizes = self._db.execute(query, (_as_json(chunks), stamp)).get
        return msgspec.json.decode(sizes, type=list[int | None])

    def codings_of(self, chunks: list[int]) -> list[str]:
        """The policies that any of them asks for."""
        query = """SELECT DISTINCT coding FROM chunks
                   WHERE coding != '' AND id IN (SELECT value FROM json_each(?)) ORDER BY coding"""
        return [coding for (coding,) in self._db.execute(query, (_as_json(chunks),))]

    def page_after(self, chunk: int) -> list[Chunk]:
        query = "SELECT * FROM chunks WHERE id > ? ORDER BY id LIMIT ?"
        return [Chunk(*row) for row in self._db.execute(query, (chunk, PAGE_ITEMS))]

    def unsealed(self) -> list[Chunk]:
        query = "SELECT * FROM chunks WHERE pipeline IS NOT NULL"
        return [Chunk(*row) for row in self._db.execute(query)]

    def save(self, chunk: Chunk) -> None:
        self.count += self.get(chunk.id) is None
        self._db.execute("REPLACE INTO chunks VALUES (?, ?, ?, ?, ?, ?, ?)", chunk)

    def forget(self, chunk: int) -> None:
        self._db.execute("DELETE FROM chunks WHERE id = ?", (chunk,))
        self.count -= self._db.changes()

    def is_referenced(self, chunk: int) -> bool:
        query = "SELECT 1 FROM extents WHERE chunk = ? LIMIT 1"
        return self._db.execute(query, (chunk,)).fetchone() is not None

    def files_of(self, chunk: int) -> list[int]:
        """The file that it was written for comes before any pin."""
        query = "SELECT inode FROM extents WHERE chunk = ? ORDER BY inode"
        return [inode for (inode,) in self._db.execute(query, (chunk,))]

    def starts_of(self, chunk: int) -> list[tuple[int, int]]:
        """Each file that reads it, in the order of `files_of`, with its offset there."""
        query = "SELECT inode, start FROM extents WHERE chunk = ? AND start >= 0 ORDER BY inode"
        return [(inode, start) for inode, start in self._db.execute(query, (chunk,))]

    def extents(self, inode: int, offset: int = 0, limit: int = -1) -> list[Extent]:
        """A file's chunks in order, from the last one that starts at or before `offset`."""
        rows = self._db.execute(
            """SELECT start, chunks.* FROM extents JOIN chunks ON chunks.id = chunk
               WHERE inode = :inode AND start >= coalesce(
                   (SELECT max(start) FROM extents WHERE inode = :inode AND start <= :offset),
                   :offset)
               ORDER BY start LIMIT :limit""",
            {"inode": inode, "offset": offset, "limit": limit},
        )
        return [Extent(start, Chunk(*chunk)) for start, *chunk in rows]

    def count_extents(self, inode: int, offset: int = 0, end: int = 2**63 - 1) -> int:
        """Of those that start from `offset` on, and before `end`."""
        query = "SELECT count(*) FROM extents WHERE inode = ? AND start >= ? AND start < ?"
        return int(self._db.execute(query, (inode, offset, end)).get)

    def add_extent(self, inode: int, start: int, chunk: int) -> None:
        self._db.execute("INSERT INTO extents VALUES (?, ?, ?)", (inode, start, chunk))

    def remove_extent(self, inode: int, start: int) -> None:
        self._db.execute("DELETE FROM extents WHERE inode = ? AND start = ?", (inode, start))

    def hide_extent(self, inode: int, start: int) -> None:
        """Move it before the file's first byte: no one reads it, but it lasts as the file does."""
        query = "UPDATE extents SET start = -chunk WHERE inode = ? AND start = ?"
        self._db.execute(query, (inode, start))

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

    def set_coding(self, inode: int, coding: str, unless_in: int = 0) -> list[int]:
        """Returns the chunks for which that is a change. Those of the file `unless_in` are left."""
        changed = self._db.execute(
            """UPDATE chunks SET coding = :coding WHERE coding != :coding AND size >= :least
               AND id IN (SELECT chunk FROM extents WHERE inode = :inode
                          EXCEPT SELECT chunk FROM extents WHERE inode = :other) RETURNING id""",
            {"inode": inode, "other": unless_in, "coding": coding, "least": MIN_CODED_BYTES},
        )
        return [chunk for (chunk,) in changed]


class ChunkIds:
    """The source of chunk ids, and the record of which ones this metadata has issued.

    An id is an epoch, drawn at random at each start, followed by a counter. Metadata restored from
    an old backup has forgotten some ids, but it draws a new epoch and so does not reuse them.
    """

    def __init__(self, db: apsw.Connection, random: Random) -> None:
        self._db = db
        self._random = random
        self._epoch_start = self._last = 0
        self._last_at_mark = 0

    def issue(self) -> int:
        if not self._last or (self._last + 1) >> COUNTER_BITS != self._last >> COUNTER_BITS:
            self._last = self._unused_epoch() << COUNTER_BITS
            self._epoch_start = self._last + 1
            self.set_mark()
        self._last += 1
        self._db.execute("REPLACE INTO issued_ids VALUES (?, ?)", (self._epoch_start, self._last))
        return self._last

    def was_issued(self, chunk: int) -> bool:
        return self._range_holding(chunk) is not None

    def set_mark(self) -> None:
        """Note that a backup may name any chunk that has been issued so far."""
        self._last_at_mark = self._last

    def is_since_mark(self, chunk: int) -> bool:
        """Whether it was issued after the last mark. Each start of the NameNode is one too."""
        return self._last_at_mark < chunk <= self._last

    def adopt(self, chunk: int) -> None:
        """Take responsibility for an id that some other version of the metadata issued."""
        if not self.was_issued(chunk):
            self._db.execute("INSERT INTO issued_ids VALUES (?, ?)", (chunk, chunk))

    def disown(self, chunk: int) -> None:
        """Forget that an id was issued, so that its replicas will be unknown, never garbage."""
        if found := self._range_holding(chunk):
            first, last = found
            self._db.execute("DELETE FROM issued_ids WHERE first = ?", (first,))
            for low, high in ((first, chunk - 1), (chunk + 1, last)):
                if low <= high:
                    self._db.execute("INSERT INTO issued_ids VALUES (?, ?)", (low, high))

    def _range_holding(self, chunk: int) -> tuple[int, int] | None:
        row = self._db.execute(
            "SELECT first, last FROM issued_ids WHERE first <= ? ORDER BY first DESC LIMIT 1",
            (chunk,),
        ).fetchone()
        return row if row and chunk <= row[1] else None

    def _unused_epoch(self) -> int:
        while True:
            epoch = self._random.randrange(1, 2**EPOCH_BITS)
            first = epoch << COUNTER_BITS
            query = "SELECT 1 FROM issued_ids WHERE first BETWEEN ? AND ?"
            if not self._db.execute(query, (first, first + 2**COUNTER_BITS - 1)).fetchone():
                return epoch


def _as_json(chunks: list[int]) -> str:
    return msgspec.json.encode(chunks).decode()
