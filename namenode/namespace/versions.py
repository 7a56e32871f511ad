"""The tree as it was: how a snapshot costs nothing to take, and yet never changes.

A snapshot is only a number, the time by a counter. Each inode says since when it has been as it is,
so the snapshot sees those that are older than itself. Just before one of them changes, its row is
copied here as a *version*, with the time until which it held.

A version is kept only if some snapshot sees it. That depends on where its folders were at the time,
and not on where they are now, since a folder may have been moved out with all that is in it.
"""

import apsw

from namenode.namespace.inode import COLUMNS, Inode, name_order

FOR_EVER = 2**63 - 1

_AS_OF = f"""SELECT {COLUMNS}, since, :at, 0 FROM inodes WHERE max(id, since) <= :at AND {{0}}
             UNION ALL
             SELECT {COLUMNS}, since, :at, keeper FROM versions
             WHERE since <= :at AND :at < until AND {{0}}"""


class Versions:
    """The `versions` table, and what is seen of it and of `inodes` at a snapshot's time."""

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def get(self, inode: int, at: int) -> Inode | None:
        row = self._db.execute(_AS_OF.format("id = :id"), {"id": inode, "at": at}).fetchone()
        return Inode(*row) if row else None

    def child(self, parent: int, name: str, at: int) -> Inode | None:
        query = _AS_OF.format("parent = :parent AND name = :name")
        row = self._db.execute(query, {"parent": parent, "name": name, "at": at}).fetchone()
        return Inode(*row) if row else None

    def children(
        self, parent: int, after: str, limit: int, at: int, backwards: bool = False
    ) -> list[Inode]:
        past, order = name_order(backwards)
        query = _AS_OF.format(f"parent = :parent AND name {past} :after")
        query += f" ORDER BY {order} LIMIT :limit"
        values = {"parent": parent, "after": after, "limit": limit, "at": at}
        return [Inode(*row) for row in self._db.execute(query, values)]

    def exist_of(self, inode: int) -> bool:
        return bool(self._db.execute("SELECT 1 FROM versions WHERE id = ?", (inode,)).fetchone())

    def kept_for(self, folder: int, after_keeper: int, limit: int) -> list[Inode]:
        query = f"""SELECT {COLUMNS}, since, 0, keeper FROM versions
                    WHERE kept_for = ? AND keeper > ? ORDER BY keeper LIMIT ?"""
        return [Inode(*row) for row in self._db.execute(query, (folder, after_keeper, limit))]

    def latest_snapshot(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(number), 0) FROM snapshots").get)

    def folder_that_sees(self, inode: int, parent: int, since: int, until: int) -> int | None:
        """A folder with a snapshot from this span of time, which then was or held the inode."""
        query = "SELECT 1 FROM snapshots WHERE folder = ? AND number >= ? AND number < ?"
        if self._db.execute(query, (inode, since, until)).fetchone():
            return inode
        for grandparent, start, end in self._places_of(parent, since, until):
            if folder := self.folder_that_sees(parent, grandparent, start, end):
                return folder
        return None

    def add(self, inode: Inode, keeper: int, until: int, kept_for: int) -> None:
        self._db.execute(
            f"""INSERT INTO versions SELECT ?, {COLUMNS}, max(id, since), ?, ?, 0
                FROM inodes WHERE id = ?;
                INSERT INTO extents SELECT ?, start, chunk FROM extents WHERE inode = ?""",
            (keeper, until, kept_for, inode.id, keeper, inode.id),
        )

    def _places_of(self, folder: int, since: int, until: int) -> list[tuple[int, int, int]]:
        """Where a folder was within a span of time: each parent, with its part of the span.

        There is a gap wherever no snapshot saw the folder, and so none saw what was in it.
        """
        rows = self._db.execute(
            """SELECT parent, max(id, since, :since), :until FROM inodes
               WHERE id = :id AND max(id, since) < :until
               UNION ALL
               SELECT parent, max(since, :since), min(until, :until) FROM versions
               WHERE id = :id AND until > :since AND since < :until""",
            {"id": folder, "since": since, "until": until},
        )
        return list(rows)
