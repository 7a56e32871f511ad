"""The tree of inodes. A path exists only as a chain of names, so a rename changes one row."""

import posixpath
from typing import NamedTuple

import apsw

from dfswire import paths
from dfswire.clock import Clock
from dfswire.errors import BadRequest, IsAFolder, NotAFolder, NotFound
from dfswire.limits import MAX_DEPTH, MAX_NAME_BYTES, MAX_PATH_BYTES, PAGE_ITEMS
from dfswire.messages.files import FileStatus
from namenode.metadata.database import GARBAGE, JOBS, ROOT


class Inode(NamedTuple):
    """A file or a folder: one row of the `inodes` table."""

    id: int
    parent: int
    name: str
    is_folder: bool
    size: int
    replication: int
    chunk_size: int
    modified: float
    owner: str
    mode: int

    def status(self, path: str) -> FileStatus:
        return FileStatus(path, self.id, bool(self.is_folder), *self[4:])


class Tree:
    """The `inodes` table: finding an inode by its path, and adding, moving and changing one."""

    def __init__(self, db: apsw.Connection, clock: Clock) -> None:
        self._db = db
        self._clock = clock

    def get(self, inode: int) -> Inode | None:
        row = self._db.execute("SELECT * FROM inodes WHERE id = ?", (inode,)).fetchone()
        return Inode(*row) if row else None

    def __getitem__(self, inode: int) -> Inode:
        if found := self.get(inode):
            return found
        raise KeyError(inode)

    def child(self, parent: int, name: str) -> Inode | None:
        query = "SELECT * FROM inodes WHERE parent = ? AND name = ?"
        row = self._db.execute(query, (parent, name)).fetchone()
        return Inode(*row) if row else None

    def children(self, parent: int, after: str = "", limit: int = PAGE_ITEMS) -> list[Inode]:
        query = "SELECT * FROM inodes WHERE parent = ? AND name > ? ORDER BY name LIMIT ?"
        return [Inode(*row) for row in self._db.execute(query, (parent, after, limit))]

    def find(self, path: str) -> Inode | None:
        inode, missing = self._descend(path)
        return None if missing else inode

    def require(self, path: str) -> Inode:
        if inode := self.find(path):
            return inode
        raise NotFound("no such file or folder", path)

    def require_file(self, path: str) -> Inode:
        inode = self.require(path)
        if inode.is_folder:
            raise IsAFolder("this is a folder, not a file", path)
        return inode

    def top_of(self, inode: Inode) -> int:
        """Which tree it is in: ROOT, TRASH, GARBAGE and so on."""
        while inode.parent:
            inode = self[inode.parent]
        return inode.id

    def place_for(self, path: str, parents_owner: str | None) -> tuple[int, str]:
        """The parent and name for `path`. Missing parents are made if they are given an owner."""
        folder, name = posixpath.split(path)
        parent, missing = self._descend(folder)
        if not parent.is_folder:
            raise NotAFolder(f"{folder} is a file, not a folder", path)
        if parent.id == JOBS:
            # A task that outlives its job must not bring the staging folder back.
            raise NotFound(f"{paths.JOBS_FOLDER} is only for jobs that are running", path)
        if missing and parents_owner is None:
            raise NotFound(f"there is no folder {folder}; make it with `dfs mkdir -p`", path)
        parent_id = parent.id
        for folder_name in missing:
            parent_id = self.add_folder(parent_id, folder_name, parents_owner or "")
        return parent_id, name

    def add_folder(self, parent: int, name: str, owner: str) -> int:
        self.touch(parent)
        return self._insert(Inode(0, parent, name, True, 0, 0, 0, 0, owner, 0o755))

    def add_file(
        self, parent: int, name: str, owner: str, replication: int, chunk_size: int, size: int = 0
    ) -> int:
        inode = Inode(0, parent, name, False, size, replication, chunk_size, 0, owner, 0o644)
        return self._insert(inode)

    def move(self, inode: Inode, parent: int, name: str) -> None:
        query = "UPDATE inodes SET parent = ?, name = ? WHERE id = ?"
        self._db.execute(query, (parent, name, inode.id))
        self.touch(inode.parent)
        self.touch(parent)

    def discard(self, inode: Inode) -> None:
        """Cut it and all below it out of the namespace, at once, for the collector to delete."""
        self.move(inode, GARBAGE, f"#{inode.id}")

    def erase(self, inode: int) -> None:
        self._db.execute("DELETE FROM inodes WHERE id = ?", (inode,))

    def touch(self, inode: int) -> None:
        query = "UPDATE inodes SET modified = ? WHERE id = ?"
        self._db.execute(query, (self._clock.wall_s(), inode))

    def resize(self, inode: int, size: int) -> None:
        query = "UPDATE inodes SET size = ?, modified = ? WHERE id = ?"
        self._db.execute(query, (size, self._clock.wall_s(), inode))

    def set_replication(self, inode: int, replication: int) -> None:
        self._db.execute("UPDATE inodes SET replication = ? WHERE id = ?", (replication, inode))

    def set_attributes(
        self, inode: int, owner: str | None, mode: int | None, modified: float | None
    ) -> None:
        query = """UPDATE inodes SET owner = coalesce(?, owner), mode = coalesce(?, mode),
                   modified = coalesce(?, modified) WHERE id = ?"""
        self._db.execute(query, (owner, mode, modified, inode))

    def check_fits_at(self, inode: Inode, path: str) -> None:
        """Refuse a move after which something in a folder would be past the limits of a path."""
        too_far = self._db.execute(
            """WITH RECURSIVE folders (id, depth, bytes) AS (
                   VALUES (:inode, :depth, :bytes)
                   UNION ALL
                   SELECT inodes.id, depth + 1, bytes + 1 + length(CAST(name AS BLOB))
                   FROM folders JOIN inodes INDEXED BY subfolders
                   ON parent = folders.id AND is_folder)
               SELECT 1 FROM folders CROSS JOIN inodes ON parent = folders.id
               WHERE (depth >= :max_depth OR bytes + :max_name >= :max_bytes)
               AND (depth >= :max_depth OR bytes + length(CAST(name AS BLOB)) >= :max_bytes)
               LIMIT 1""",
            {
                "inode": inode.id,
                "depth": path.count("/"),
                "bytes": len(path.encode()),
                "max_depth": MAX_DEPTH,
                "max_name": MAX_NAME_BYTES,
                "max_bytes": MAX_PATH_BYTES,
            },
        ).fetchone()
        if too_far:
            limits = f"{MAX_DEPTH} names or {MAX_PATH_BYTES} bytes"
            raise BadRequest(f"a path inside this folder would be longer than {limits}", path)

    def _insert(self, inode: Inode) -> int:
        query = "UPDATE cluster SET last_inode = last_inode + 1 RETURNING last_inode"
        row = inode._replace(id=self._db.execute(query).get, modified=self._clock.wall_s())
        self._db.execute("INSERT INTO inodes VALUES (?,?,?,?,?,?,?,?,?,?)", row)
        return row.id

    def _descend(self, path: str) -> tuple[Inode, list[str]]:
        """The last inode along the path that exists, and the names that remain."""
        names = paths.split(path)
        in_jobs = paths.is_within(path, paths.JOBS_FOLDER)
        inode = self[JOBS if in_jobs else ROOT]
        for depth in range(1 if in_jobs else 0, len(names)):
            if not inode.is_folder:
                raise NotAFolder(f"/{'/'.join(names[:depth])} is a file, not a folder", path)
            child = self.child(inode.id, names[depth])
            if child is None:
                return inode, names[depth:]
            inode = child
        return inode, []


def check_users_may_change(path: str) -> None:
    if path == "/":
        raise BadRequest("the root folder cannot be removed, moved or replaced", path)
    if paths.is_within(path, paths.JOBS_FOLDER):
        raise BadRequest(f"{paths.JOBS_FOLDER} is reserved for the staging files of jobs", path)
