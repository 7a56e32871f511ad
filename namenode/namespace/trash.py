"""Removing files. They wait in the trash, whole, until they expire or are restored."""

import posixpath
import sqlite3
from contextlib import closing
from dataclasses import dataclass

from dfswire import paths
from dfswire.clock import Clock
from dfswire.errors import AlreadyExists, NotEmpty, NotFound, TryAgain
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.files import EmptyTrash, ListTrash, Remove, Restore, TrashEntry
from namenode.metadata.database import GARBAGE, TRASH
from namenode.namespace.tree import Inode, Tree, check_users_may_change

ENTRIES_PER_STEP = 10 * PAGE_ITEMS
"""How many leave the trash at once. Each is only two rows."""


@dataclass
class Trash:
    _db: sqlite3.Connection
    _tree: Tree
    _clock: Clock
    _keep_s: float
    _emptying_to: int = 0
    """The number of the last entry that a user has asked to be rid of."""

    def remove(self, request: Remove) -> None:
        check_users_may_change(request.path)
        inode = self._tree.require(request.path)
        if not request.recursive and self._tree.children(inode.id, limit=1):
            raise NotEmpty("this folder is not empty; use -r to remove it all", request.path)
        if request.skip_trash:
            self._tree.discard(inode)  # Safe: the caller asked for exactly this.
            return
        self._tree.move(inode, TRASH, f"#{inode.id}")
        self._db.execute(
            "INSERT INTO trash (inode, path, removed) VALUES (?, ?, ?)",
            (inode.id, request.path, self._clock.wall_s()),
        )

    def list_entries(self, request: ListTrash) -> list[TrashEntry]:
        query = "SELECT * FROM trash WHERE number > ? ORDER BY number LIMIT ?"
        return [
            TrashEntry(number, self._tree[inode].status(path), removed, removed + self._keep_s)
            for number, inode, path, removed in self._db.execute(query, (request.after, PAGE_ITEMS))
        ]

    def restore(self, request: Restore) -> None:
        check_users_may_change(request.target)
        number, inode = self._find(request.path)
        if self._tree.find(request.target):
            raise AlreadyExists("this exists again; restore to another path", request.target)
        if inode.is_folder:
            self._tree.check_fits_at(inode, request.target)
        self._tree.move(inode, *self._tree.place_for(request.target, request.owner))
        if inode.parent == TRASH:
            self._db.execute("DELETE FROM trash WHERE number = ?", (number,))

    def empty(self, request: EmptyTrash) -> None:
        """A huge trash is left to `expire`, while the client asks again until the rest is small."""
        (last,) = self._db.execute("SELECT coalesce(max(number), 0) FROM trash").fetchone()
        if self._db.execute("SELECT 1 FROM trash LIMIT 1 OFFSET ?", (ENTRIES_PER_STEP,)).fetchone():
            self._emptying_to = last
            raise TryAgain("the trash is large, and is still being emptied")
        self._discard_up_to(last)  # Safe: its users removed it all, and now ask for the space.

    def expire(self) -> None:
        last, now = 0, self._clock.wall_s()
        query = "SELECT number, removed FROM trash ORDER BY number LIMIT ?"
        with closing(self._db.execute(query, (ENTRIES_PER_STEP,))) as oldest:
            for number, removed in oldest:
                if number > self._emptying_to and removed + self._keep_s > now:
                    break
                last = number
        if last:
            # Safe: its user has had the promised time to take it back, or has emptied the trash.
            # Numbers are never used again, so `_emptying_to` covers nothing that came later.
            self._discard_up_to(last)

    def _discard_up_to(self, number: int) -> None:
        self._db.execute(
            "UPDATE inodes SET parent = ? WHERE id IN (SELECT inode FROM trash WHERE number <= ?)",
            (GARBAGE, number),
        )
        self._db.execute("DELETE FROM trash WHERE number <= ?", (number,))

    def _find(self, path: str) -> tuple[int, Inode]:
        """The newest entry that is `path`, or that is a folder which holds it."""
        names = paths.split(path)
        entries = [
            (number, inode, names[depth:])
            for depth in range(1, len(names) + 1)
            for number, inode in self._db.execute(
                "SELECT number, inode FROM trash WHERE path = ?",
                (posixpath.join("/", *names[:depth]),),
            )
        ]
        for number, top, rest in sorted(entries, reverse=True):
            found = self._tree.get(top)
            for name in rest:
                found = found and self._tree.child(found.id, name)
            if found:
                return number, found
        raise NotFound("this is not in the trash; see `dfs trash`", path)
