"""Removing files. They wait in the trash, whole, until they expire or are restored."""

import posixpath
import sqlite3
from dataclasses import dataclass

from dfswire import paths
from dfswire.clock import Clock
from dfswire.errors import AlreadyExists, NotEmpty, NotFound
from dfswire.limits import PAGE_ITEMS
from dfswire.messages.files import EmptyTrash, ListTrash, Remove, Restore, TrashEntry
from namenode.metadata.database import GARBAGE, TRASH
from namenode.namespace.tree import Inode, Tree, check_users_may_change


@dataclass
class Trash:
    _db: sqlite3.Connection
    _tree: Tree
    _clock: Clock
    _keep_s: float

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
        # Safe: all of it was removed by its users, who now ask for the space.
        self._db.execute("UPDATE inodes SET parent = ? WHERE parent = ?", (GARBAGE, TRASH))
        self._db.execute("DELETE FROM trash")

    def expire(self) -> None:
        query = "SELECT number, inode, removed FROM trash ORDER BY number LIMIT 1"
        while row := self._db.execute(query).fetchone():
            number, inode, removed = row
            if removed + self._keep_s > self._clock.wall_s():
                return
            # Safe: its user removed it, and has had the promised time to take that back.
            self._tree.discard(self._tree[inode])
            self._db.execute("DELETE FROM trash WHERE number = ?", (number,))
            if number % PAGE_ITEMS == 0:
                return  # The rest can wait for the next tick.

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
