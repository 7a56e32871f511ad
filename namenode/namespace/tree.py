"""The tree of inodes. A path exists only as a chain of names, so a rename changes one row."""

import posixpath
from collections.abc import Callable

import apsw

from dfswire import paths
from dfswire.clock import Clock
from dfswire.errors import BadRequest, IsAFolder, NotAFolder, NotFound, in_snapshot
from dfswire.limits import MAX_CHUNK_BYTES, MAX_DEPTH, MAX_NAME_BYTES, MAX_PATH_BYTES, PAGE_ITEMS
from namenode.metadata.database import GARBAGE, JOBS, KEPT, ROOT, TRASH
from namenode.namespace.inode import PRIVATE, Inode, Owner, name_order
from namenode.namespace.quotas import Quotas
from namenode.namespace.versions import FOR_EVER, Versions

_ALL_SNAPSHOTS = FOR_EVER
"""Stands for the number of a snapshot in `PATH/.snapshot`, which lists them."""


class Tree:
    """The `inodes` table: finding an inode by its path, and adding, moving and changing one.

    Each change is charged to the quotas, and so may raise `QuotaExceeded`. A handler therefore
    changes the tree before it changes anything in memory, which no rollback would undo.

    Each change also first keeps the inode as it was, if a snapshot sees it. Only `look_up`, `along`
    and `entries` lead into snapshots, so a handler that uses the others cannot change one.
    """

    def __init__(self, db: apsw.Connection, clock: Clock) -> None:
        self._db = db
        self._clock = clock
        self.quotas = Quotas(db)
        self.versions = Versions(db)
        self.on_arrival: Callable[[int, int, bool], None] = lambda inode, parent, is_new: None
        """Told of each new folder and each move, and whether the parent is new to the inode."""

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

    def children(
        self, parent: int, after: str = "", limit: int = PAGE_ITEMS, backwards: bool = False
    ) -> list[Inode]:
        past, order = name_order(backwards)
        query = f"SELECT * FROM inodes WHERE parent = ? AND name {past} ? ORDER BY {order} LIMIT ?"
        return [Inode(*row) for row in self._db.execute(query, (parent, after, limit))]

    def entries(self, folder: Inode, after: str, backwards: bool = False) -> list[Inode]:
        """One page of a folder that `look_up` has found."""
        if folder.snapshot == _ALL_SNAPSHOTS:
            past, order = name_order(backwards)
            query = f"""SELECT name FROM snapshots WHERE folder = ? AND name {past} ?
                        ORDER BY {order} LIMIT ?"""
            names = list(self._db.execute(query, (folder.id, after, PAGE_ITEMS)))
            return [top for (name,) in names if (top := self._entry(folder, name))]
        if folder.snapshot:
            return self.versions.children(folder.id, after, PAGE_ITEMS, folder.snapshot, backwards)
        return self.children(folder.id, after, PAGE_ITEMS, backwards)

    def look_up(self, path: str) -> Inode:
        """For reading: it may be in a snapshot."""
        inodes, missing = self.along(path)
        _require_folder_above(inodes[-1], missing, path)
        if missing:
            raise NotFound("no such file or folder", path)
        return inodes[-1]

    def look_up_file(self, path: str) -> Inode:
        return _as_file(self.look_up(path), path)

    def way_to(self, inode_id: int, snapshot: int) -> list[Inode]:
        """The inodes from the top to this one, or none if it has gone or is not in the snapshot."""
        if not snapshot:
            return [*self.above(inode), inode] if (inode := self.get(inode_id)) else []
        folder = self._db.execute("SELECT folder FROM snapshots WHERE number = ?", (snapshot,)).get
        within: list[Inode] = []
        while folder and (inode := self.versions.get(inode_id, snapshot)):
            within.insert(0, inode)
            if inode_id == folder:
                return self.way_to(folder, 0) + within
            inode_id = inode.parent
        return []

    def find(self, path: str) -> Inode | None:
        inode, missing = self._descend(path)
        return None if missing else inode

    def require(self, path: str) -> Inode:
        if inode := self.find(path):
            return inode
        raise NotFound("no such file or folder", path)

    def require_file(self, path: str) -> Inode:
        return _as_file(self.require(path), path)

    def along(self, path: str) -> tuple[list[Inode], list[str]]:
        """The inodes on the way from the top, as far as they exist, and the names that remain."""
        names = paths.split(path)
        in_jobs = paths.is_within(path, paths.JOBS_FOLDER)
        inodes = [self[JOBS if in_jobs else ROOT]]
        for depth in range(1 if in_jobs else 0, len(names)):
            child = self._entry(inodes[-1], names[depth])
            if child is None:
                return inodes, names[depth:]
            inodes.append(child)
        return inodes, []

    def above(self, inode: Inode) -> list[Inode]:
        """The folders on the way to it from the top."""
        folders: list[Inode] = []
        while inode.parent:
            folders.insert(0, inode := self[inode.parent])
        return folders

    def top_of(self, inode: Inode) -> int:
        """Which tree it is in: ROOT, TRASH, GARBAGE and so on."""
        return [*self.above(inode), inode][0].id

    def place_for(self, path: str, parents_owner: Owner | None) -> tuple[int, str]:
        """The parent and name for `path`. Missing parents are made if they are given an owner."""
        folder, name = posixpath.split(path)
        if name == paths.SNAPSHOTS:
            self._descend(path)
        parent, missing = self._descend(folder)
        paths.check_extent(path)
        if not parent.is_folder:
            raise NotAFolder(f"{folder} is a file, not a folder", path)
        if parent.id == JOBS:
            # A task that outlives its job must not bring the staging folder back.
            raise NotFound(f"{paths.JOBS_FOLDER} is only for jobs that are running", path)
        parent_id = parent.id
        for folder_name in missing:
            if parents_owner is None:
                raise NotFound(f"there is no folder {folder}; make it with `dfs mkdir -p`", path)
            parent_id = self.add_folder(parent_id, folder_name, parents_owner)
        return parent_id, name

    def add_folder(self, parent: int, name: str, owner: Owner, mode: int | None = None) -> int:
        self.touch(parent)
        if mode is None:
            mode = PRIVATE if self._holds_homes(parent) else 0o755
        folder = self._insert(parent, name, owner, mode, self._mark_of(parent))
        self.on_arrival(folder, parent, True)
        return folder

    def add_file(
        self,
        parent: int,
        name: str,
        owner: Owner,
        replication: int,
        chunk_size: int,
        size: int = 0,
        quota: int | None = None,
    ) -> int:
        """`quota` is for a file that is to count elsewhere than in its parent, as a draft does."""
        mark = self._mark_of(parent) if quota is None else quota
        return self._insert(parent, name, owner, 0o644, mark, size, replication, chunk_size)

    def move(self, inode: Inode, parent: int, name: str) -> None:
        self._keep_for_snapshots(inode.id)
        if parent not in (TRASH, GARBAGE):
            self.quotas.move(inode.id, inode.quota, self._mark_of(parent))
        query = "UPDATE inodes SET parent = ?, name = ? WHERE id = ?"
        self._db.execute(query, (parent, name, inode.id))
        self.touch(inode.parent)
        self.touch(parent)
        if parent not in (TRASH, GARBAGE):
            self.on_arrival(inode.id, parent, parent != inode.parent)

    def discard(self, inode: Inode) -> None:
        """Cut it and all below it out of the namespace, at once, for the collector to delete."""
        self.move(inode, GARBAGE, f"#{inode.id}")

    def erase(self, inode: Inode) -> None:
        self.quotas.charge(inode.quota, inode.uid, -inode.raw_size, -1)
        if inode.quota == inode.id and not self.versions.exist_of(inode.id):
            self.quotas.forget(inode.id)
        self._db.execute("DELETE FROM inodes WHERE id = ?", (inode.id,))

    def touch(self, inode: int) -> None:
        self._keep_for_snapshots(inode)
        query = "UPDATE inodes SET modified = ? WHERE id = ?"
        self._db.execute(query, (self._clock.wall_s(), inode))

    def resize(self, file: Inode, size: int) -> None:
        self._keep_for_snapshots(file.id)
        self.quotas.charge(file.quota, file.uid, (size - file.size) * file.replication)
        query = "UPDATE inodes SET size = ?, modified = ? WHERE id = ?"
        self._db.execute(query, (size, self._clock.wall_s(), file.id))

    def set_replication(self, file: Inode, replication: int) -> None:
        self._keep_for_snapshots(file.id)
        self.quotas.charge(file.quota, file.uid, file.size * (replication - file.replication))
        self._db.execute("UPDATE inodes SET replication = ? WHERE id = ?", (replication, file.id))

    def set_attributes(self, inode: int, mode: int | None, modified: float | None) -> None:
        self._keep_for_snapshots(inode)
        query = """UPDATE inodes SET mode = coalesce(?, mode), modified = coalesce(?, modified)
                   WHERE id = ?"""
        self._db.execute(query, (mode, modified, inode))

    def set_coding(self, inode: int, coding: str) -> None:
        self._keep_for_snapshots(inode)
        self._db.execute("UPDATE inodes SET coding = ? WHERE id = ?", (coding, inode))

    def reassign(self, inode: Inode, owner: Owner, quota: int) -> None:
        """Give it another owner, or charge it to another quota, whether or not there is room."""
        self._keep_for_snapshots(inode.id)
        self.quotas.charge(inode.quota, inode.uid, -inode.raw_size, -1)
        with self.quotas.waived():
            self.quotas.charge(quota, owner.uid, inode.raw_size, 1)
        query = "UPDATE inodes SET owner = ?, uid = ?, quota = ? WHERE id = ?"
        self._db.execute(query, (*owner, quota, inode.id))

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

    def next_number(self) -> int:
        """For a new inode or snapshot. It is never given again, and is the snapshots' clock."""
        query = "UPDATE cluster SET last_inode = last_inode + 1 RETURNING last_inode"
        return int(self._db.execute(query).get)

    def _keep_for_snapshots(self, inode_id: int) -> None:
        """Call before an inode's row or extents change. It acts once for each snapshot."""
        if not (latest := self.versions.latest_snapshot()):
            return
        inode = self[inode_id]
        if (since := max(inode.id, inode.since)) > latest:
            return
        now = self.next_number()
        if folder := self.versions.folder_that_sees(inode.id, inode.parent, since, FOR_EVER):
            # A keeper is a file of one replica, whose size is what it is charged.
            owner, shape = Owner(inode.owner, inode.uid), (0, 1, MAX_CHUNK_BYTES)
            with self.quotas.waived():  # Or one who is over could not even remove a file.
                keeper = self._insert(KEPT, f"#{now}", owner, 0, inode.quota, *shape)
            self.versions.add(inode, keeper, now, folder)
        self._db.execute("UPDATE inodes SET since = ? WHERE id = ?", (now, inode.id))

    def _entry(self, folder: Inode, name: str) -> Inode | None:
        """A real entry that is called `.snapshot` comes first, so it can always be reached."""
        if folder.snapshot == _ALL_SNAPSHOTS:
            query = "SELECT number FROM snapshots WHERE folder = ? AND name = ?"
            number = self._db.execute(query, (folder.id, name)).get
            top = self.versions.get(folder.id, number) if number else None
            return top and top._replace(name=name)
        if folder.snapshot:
            return self.versions.child(folder.id, name, folder.snapshot)
        found = self.child(folder.id, name)
        if found or name != paths.SNAPSHOTS:
            return found
        query = "SELECT 1 FROM snapshots WHERE folder = ? LIMIT 1"
        has_any = self._db.execute(query, (folder.id,)).get
        return folder._replace(name=name, snapshot=_ALL_SNAPSHOTS) if has_any else None

    def _insert(
        self,
        parent: int,
        name: str,
        owner: Owner,
        mode: int,
        quota: int,
        size: int = 0,
        replication: int = 0,
        chunk_size: int = 0,
    ) -> int:
        """With no chunk size, it is a folder."""
        self.quotas.charge(quota, owner.uid, size * replication, 1)
        inode = Inode(
            self.next_number(), parent, name, not chunk_size, size, replication,
            chunk_size, self._clock.wall_s(), owner.name, mode, owner.uid, quota,
        )  # fmt: skip
        self._db.execute("INSERT INTO inodes VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?)", inode[:-2])
        return inode.id

    def _holds_homes(self, folder: int) -> bool:
        """Once there are users, an administrator's new home is private too."""
        query = """SELECT 1 FROM inodes, accounts
                   WHERE inodes.id = ? AND parent = ? AND inodes.name = ? AND role = 'user'"""
        return bool(self._db.execute(query, (folder, ROOT, paths.HOMES_FOLDER[1:])).fetchone())

    def _mark_of(self, folder: int) -> int:
        return int(self._db.execute("SELECT quota FROM inodes WHERE id = ?", (folder,)).get)

    def _descend(self, path: str) -> tuple[Inode, list[str]]:
        """The last inode along the path that exists, and the names that remain."""
        inodes, missing = self.along(path)
        if inodes[-1].snapshot:
            raise in_snapshot(path)
        _require_folder_above(inodes[-1], missing, path)
        return inodes[-1], missing


def _require_folder_above(last: Inode, missing: list[str], path: str) -> None:
    if missing and not last.is_folder:
        file = path.rsplit("/", len(missing))[0]
        raise NotAFolder(f"{file} is a file, not a folder", path)


def _as_file(inode: Inode, path: str) -> Inode:
    if inode.is_folder:
        raise IsAFolder("this is a folder, not a file", path)
    return inode


def check_users_may_change(path: str) -> None:
    if path == "/":
        raise BadRequest("the root folder cannot be removed, moved or replaced", path)
    if paths.is_within(path, paths.JOBS_FOLDER):
        raise BadRequest(f"{paths.JOBS_FOLDER} is reserved for the staging files of jobs", path)
