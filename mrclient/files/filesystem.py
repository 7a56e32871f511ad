"""The file system as a Python program sees it."""

import copy
import getpass
import io
import os
import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self

from dfswire import paths
from dfswire.cluster.home import NAMENODE, ClusterHome
from dfswire.cluster.settings import MACHINE_FILE, read_machine
from dfswire.coding import MIN_CODED_BYTES, coding_named
from dfswire.errors import (
    AlreadyExists,
    BadRequest,
    IsAFolder,
    NotAFolder,
    NotFound,
    PermissionDenied,
    in_snapshot,
)
from dfswire.limits import (
    PAGE_ITEMS,
    check_attributes,
    check_chunk_size,
    check_quota,
    check_replication,
)
from dfswire.messages import Message, Reply, Request, accounts, files, snapshots
from dfswire.messages.chunks import LocatedChunk
from dfswire.messages.coding import SetCoding
from dfswire.messages.files import FileStatus, QuotaReport, TrashEntry, WriteMode
from dfswire.replicas.client import ChunkClient
from dfswire.rpc.client import Caller
from dfswire.rpc.network import CLIENT, Network
from dfswire.rpc.readiness import require_running
from dfswire.text import MIB
from mrclient.files.base import BaseFileSystem
from mrclient.files.base import PathLike as PathLike
from mrclient.files.conversion import offsets_converted, stored_size
from mrclient.files.glob import OnRefusal, pass_over, stop
from mrclient.files.leases import LeaseKeeper
from mrclient.files.reader import FileReader

if TYPE_CHECKING:
    from mrclient.files.snapshot_diff import Change
    from mrclient.files.writer import FileWriter

READ_AHEAD_BYTES = MIB
WRITE_MODES: dict[str, WriteMode] = {"w": "overwrite", "x": "create", "a": "append"}


class Usage(Message, frozen=True):
    """The totals of a path and all that is below it, as `du` shows them."""

    path: str
    size: int
    raw_size: int
    """With all the replicas that the files ask for, or the fragments that have replaced them."""
    files: int
    folders: int


def connect(home: PathLike | None = None, *, network: Network | None = None) -> "FileSystem":
    """The file system of the cluster in the folder `home`, which by default is `DFS_HOME`."""
    cluster = ClusterHome(home)
    require_running(cluster, NAMENODE)
    return FileSystem(Caller(cluster, CLIENT, network))


def user_of(folder: Path) -> str | None:
    """Who has joined a cluster with this DFS_HOME. None for an administrator, or no cluster."""
    machine = read_machine(folder / MACHINE_FILE) if folder.is_dir() else None
    return machine.user if machine else None


def require_administrator(folder: Path) -> None:
    """A courtesy, and no guard: the daemons refuse a user's credential by themselves."""
    if user := user_of(folder):
        raise PermissionDenied(
            f"permission denied: only the administrator may do this, and you are the user {user}; "
            "for a cluster of your own, set DFS_HOME to another folder"
        )


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # Containers often run under a number that has no name.
        return str(os.getuid())


class FileSystem(BaseFileSystem):
    """A client of one cluster's files, like Hadoop's class of this name. Threads may share it.

    Paths may be absolute, relative to `/user/NAME`, or `dfs://` and `hdfs://` URLs. Errors are
    `FileNotFoundError` and its kin. `walk`, `glob` and the like come from the base class.
    """

    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        self.user = caller.home.user or current_user()
        self.leases = LeaseKeeper(caller)
        self.chunk_client = ChunkClient(caller)

    def __repr__(self) -> str:
        return f"<FileSystem {str(self.caller.home.folder)!r}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.caller.close()

    def as_user(self, user: str) -> Self:
        """The same connections, with another owner for new files and another home folder."""
        check_attributes(owner=user)
        other = copy.copy(self)
        other.user = user
        return other

    def resolve(self, path: PathLike) -> str:
        return paths.resolve(os.fspath(path), paths.home_folder(self.user))

    def ask(self, request: Request[Reply]) -> Reply:
        return self.caller.ask(NAMENODE, request)

    # Content

    def open(
        self,
        path: PathLike,
        mode: str = "r",
        *,
        encoding: str = "utf-8",
        errors: str | None = None,
        newline: str | None = None,
        chunk_size: int | None = None,
        replication: int | None = None,
    ) -> IO[Any]:
        """Like the built-in `open`, for the modes r, w, x and a, with or without b.

        Writing makes missing parents, and takes effect when the file is closed. If a `with` block
        fails, it takes no effect at all.
        """
        action = mode.replace("b", "", 1) if "b" in mode else mode.replace("t", "", 1)
        if action == "r":
            stream = io.BufferedReader(self.open_unbuffered(path), READ_AHEAD_BYTES)
            return stream if "b" in mode else io.TextIOWrapper(stream, encoding, errors, newline)
        if action not in WRITE_MODES:
            raise BadRequest(f"the mode must be r, w, x or a, with or without b, not {mode!r}")
        from mrclient.files.writer import TextWriter

        writer: Any = self.create(path, WRITE_MODES[action], chunk_size, replication)
        return writer if "b" in mode else TextWriter(writer, encoding, errors, newline)

    def open_unbuffered(self, path: PathLike) -> FileReader:
        opened = self.ask(files.OpenFile(self.resolve(path), self.caller.name))
        return FileReader(self.chunk_client, opened)

    def create(
        self,
        path: PathLike,
        mode: WriteMode = "create",
        chunk_size: int | None = None,
        replication: int | None = None,
    ) -> "FileWriter":
        return self.begin(self.plan_write(path, mode, chunk_size, replication))

    def plan_write(
        self, path: PathLike, mode: WriteMode, chunk_size: int | None, replication: int | None
    ) -> files.BeginWrite:
        if chunk_size is not None:
            check_chunk_size(chunk_size)
        if replication is not None:
            check_replication(replication)
        lease = os.urandom(12).hex()
        return files.BeginWrite(lease, self.resolve(path), mode, self.user, chunk_size, replication)

    def begin(self, write: files.BeginWrite) -> "FileWriter":
        from mrclient.files.writer import FileWriter  # Its thread pool is slow to import.

        return FileWriter(self.chunk_client, self.leases, write)

    def chunks(self, path: PathLike, start: int = 0, end: int | None = None) -> list[LocatedChunk]:
        """The chunks of a file, or of a range of its bytes, with the nodes that hold each."""
        opened = self.ask(files.OpenFile(self.resolve(path), self.caller.name))
        chunks, file = opened.chunks, opened.status
        end = file.size if end is None else min(end, file.size)
        while chunks and (known := chunks[-1].offset + chunks[-1].size) < end:
            chunks += self.ask(
                files.LocateChunks(file.id, max(known, start), self.caller.name, file.snapshot)
            )
        return [c for c in chunks if max(start, c.offset) < min(end, c.offset + c.size)]

    # Reading the namespace

    def stat(self, path: PathLike) -> FileStatus:
        return self.ask(files.Stat(self.resolve(path)))

    def scandir(self, path: PathLike = ".", after: str = "") -> Iterator[FileStatus]:
        """A folder's entries whose names sort after `after`, in order, fetched a page at a time."""
        folder = self.resolve(path)
        while True:
            page = self.ask(files.ListFolder(folder, after))
            yield from page
            if len(page) < PAGE_ITEMS:
                return
            after = page[-1].name

    def readable(self, entries: Iterable[FileStatus], on_refusal: OnRefusal) -> list[FileStatus]:
        """Those that the caller may read or list. One that all may read needs no asking."""
        found = []
        for entry in entries:
            try:
                if entry.is_folder and ~entry.mode & 0o555:
                    self.ask(files.ListFolder(entry.path))
                elif ~entry.mode & 0o444:
                    self.ask(files.OpenFile(entry.path, self.caller.name))
                found.append(entry)
            except PermissionDenied as error:
                on_refusal(error)
        return found

    def usage(
        self,
        top: FileStatus,
        on_refusal: OnRefusal = stop,
        *,
        with_snapshots: bool = True,
        as_charged: bool = False,
    ) -> Usage:
        """The sizes include what only the snapshots of these folders still keep.

        `as_charged` counts coded files by their replication, as quotas do.
        """
        entries, folders = 1, int(top.is_folder)
        size, raw_size = top.size, self._raw_size(top, as_charged)
        for entry in self.walk(top.path, on_refusal) if top.is_folder else ():
            size += entry.size
            raw_size += self._raw_size(entry, as_charged)
            entries += 1
            folders += entry.is_folder
        for folder in self.list_snapshots(top.path) if top.is_folder and with_snapshots else ():
            size += folder.kept_size
            raw_size += folder.kept_raw_size
        return Usage(top.path, size, raw_size, entries - folders, folders)

    def _raw_size(self, status: FileStatus, as_charged: bool) -> int:
        """Only a coded file's chunks tell how much of it is coded so far.

        A file in a snapshot shares its chunks, which may have been converted since, either way.
        """
        if as_charged or not (status.has_codable_chunks and (status.coding or status.snapshot)):
            return status.size * status.replication
        try:
            return sum(stored_size(chunk, status.replication) for chunk in self.chunks(status.path))
        except (NotFound, PermissionDenied):
            overhead = coding_named(status.coding).overhead if status.coding else status.replication
            return round(status.size * overhead)

    # Changing the namespace

    def mkdir(self, path: PathLike, *, parents: bool = False) -> None:
        """With `parents`, missing ones are made too, and it is no error if the folder exists."""
        folder = self.resolve(path)
        if not parents and folder.rpartition("/")[0] == self.resolve("."):
            self.mkdir(".", parents=True)  # Users should not have to make their own home.
        self.ask(files.MakeFolder(folder, self.user, parents))

    def rename(self, source: PathLike, target: PathLike, *, overwrite: bool = False) -> None:
        self.ask(files.Rename(self.resolve(source), self.resolve(target), overwrite))

    def remove(self, path: PathLike, *, recursive: bool = False, skip_trash: bool = False) -> None:
        """Move a file or an empty folder to the trash; with `recursive`, any folder."""
        self.ask(files.Remove(self.resolve(path), recursive, skip_trash))

    def touch(self, path: PathLike) -> None:
        try:
            self.ask(files.Touch(self.resolve(path)))
        except NotFound:
            self.create(path).close()

    def set_replication(self, path: PathLike, replication: int) -> None:
        check_replication(replication)
        self.ask(files.SetReplication(self.resolve(path), replication))

    def set_attributes(
        self,
        path: PathLike,
        *,
        owner: str | None = None,
        mode: int | None = None,
        modified: float | None = None,
    ) -> None:
        check_attributes(owner, mode, modified)
        if owner is not None:
            self.check_owner(owner)
        self.ask(files.SetAttributes(self.resolve(path), owner, mode, modified))

    def check_owner(self, name: str) -> None:
        """To the NameNode, a name that is no user's is a label. Among users, it is a mistake."""
        check_attributes(owner=name)
        if self.caller.home.machine and name not in (self.user, accounts.ADMINISTRATOR.name):
            try:
                known = {user.name.lower() for user in self.users()}
            except PermissionDenied:
                raise PermissionDenied(
                    "permission denied: only the administrator may change an owner"
                ) from None
            if known and name.lower() not in known:
                raise BadRequest(f"there is no user called {name}; see `dfs user list`")

    # Erasure coding. The cluster converts in the background.

    def set_coding(self, path: PathLike, policy: str | None = None, *, wait: bool = False) -> str:
        """Have a file or folder coded. Returns the policy, by default the leanest that fits."""
        name = None if policy is None else coding_named(policy).name
        chosen = self.ask(SetCoding(self.resolve(path), name))
        if wait:
            self.await_coding(path)
        return chosen

    def unset_coding(self, path: PathLike, *, wait: bool = False) -> None:
        """Have a file or folder replicated again."""
        self.ask(SetCoding(self.resolve(path), ""))
        if wait:
            self.await_coding(path)

    def await_coding(
        self, path: PathLike, show: Callable[[int, int], object] = lambda done, total: None
    ) -> None:
        """Return when the files are stored as they ask, and their old copies are gone.

        `show` is told the bytes that are done, and their total.
        """
        top, done = self.stat(path), 0
        if top.is_folder:
            list(offsets_converted(self.caller, top.path))
        large = [file for file in self.files_at(top, pass_over) if file.size >= MIN_CODED_BYTES]
        total = sum(file.size for file in large)
        # One of a folder's files may have gone since, or be someone else's.
        harmless = (NotFound, PermissionDenied) if top.is_folder else ()
        for file in large:
            with suppress(*harmless):
                for offset in offsets_converted(self.caller, file.path):
                    show(done + min(offset, file.size), total)
            show(done := done + file.size, total)
        self.stat(path)  # If the folder itself has moved, we have waited for nothing.

    # The trash. Each user has one, and the administrator may name a user's.

    def trash(self, user: str | None = None) -> Iterator[TrashEntry]:
        after = 0
        while page := self.ask(files.ListTrash(after, user)):
            yield from page
            after = page[-1].number

    def restore(
        self,
        path: PathLike,
        target: PathLike | None = None,
        *,
        overwrite: bool = False,
        user: str | None = None,
    ) -> None:
        """Bring back from the trash what was last removed from `path`, or replaced there."""
        source = self.resolve(path)
        self.ask(files.Restore(source, self.resolve(target or source), self.user, overwrite, user))

    def empty_trash(self, user: str | None = None) -> None:
        self.ask(files.EmptyTrash(user))

    # Snapshots. One is read like any folder, at `PATH/.snapshot/NAME`.

    def create_snapshot(self, path: PathLike, name: str | None = None) -> str:
        """Returns its path. By default it is named as in HDFS, by the time to the millisecond."""
        folder = self.resolve(path)
        while True:
            chosen = f"s{datetime.now():%Y%m%d-%H%M%S.%f}"[:-3] if name is None else name
            try:
                self.ask(snapshots.CreateSnapshot(folder, chosen))
                return paths.snapshot_folder(folder, chosen)
            except AlreadyExists as error:
                if name is not None or error.filename == folder:
                    raise

    def rename_snapshot(self, path: PathLike, name: str, new_name: str) -> None:
        self.ask(snapshots.RenameSnapshot(self.resolve(path), name, new_name))

    def delete_snapshot(self, path: PathLike, name: str) -> None:
        self.ask(snapshots.DeleteSnapshot(self.resolve(path), name))

    def list_snapshots(self, path: PathLike = "/") -> list[snapshots.SnapshotFolder]:
        """The folders at or below `path` that have snapshots, each with its own."""
        return self.ask(snapshots.ListSnapshots(self.resolve(path)))

    def diff_snapshots(
        self, path: PathLike, old: str | None, new: str | None = None
    ) -> Iterator["Change"]:
        """What changed from one snapshot to another. None stands for the folder as it is now."""
        from mrclient.files.snapshot_diff import differences

        folder = self.stat(path)
        if not folder.is_folder:
            raise NotAFolder("a snapshot is of a folder, and this is a file", folder.path)
        own = [each for each in self.list_snapshots(path) if each.path == folder.path]
        names = {snapshot.name for each in own for snapshot in each.snapshots}

        def state(name: str | None) -> FileStatus:
            if name is None:
                return folder
            if name not in names:
                reason = f"it has no snapshot called {name}; see `dfs snapshot list`"
                raise NotFound(reason, folder.path)
            return self.stat(paths.snapshot_folder(folder.path, name))

        return differences(self.scandir, state(old), state(new))

    def require_changeable(self, path: PathLike) -> None:
        """The NameNode would refuse too, but later, or once for every file below the path."""
        names = self.resolve(path).split("/")
        for end, name in enumerate(names, 1):
            found = self.find("/".join(names[:end])) if name == paths.SNAPSHOTS else None
            if found and found.snapshot:
                raise in_snapshot("/".join(names))

    def files_only_in_snapshots(
        self, top: FileStatus, on_refusal: OnRefusal = stop
    ) -> Iterator[FileStatus]:
        """The files of the snapshots at or below `top` that no live file is like, each once."""
        folders = self.list_snapshots(top.path) if top.is_folder else []
        # A file only ever grows, so its id and its size stand for its content.
        seen = (
            {(file.id, file.size) for file in self.files_at(top, pass_over)} if folders else set()
        )
        for folder in folders:
            for entry in self.walk(posixpath.join(folder.path, paths.SNAPSHOTS), on_refusal):
                if not entry.is_folder and (entry.id, entry.size) not in seen:
                    seen.add((entry.id, entry.size))
                    yield entry

    # Quotas, users and the audit trail. All but the first are the administrator's.

    def quota(self, path: PathLike = ".") -> QuotaReport | None:
        """A folder's own quota and its use, or None if it never had one."""
        return self.ask(files.GetQuota(self.resolve(path)))

    def set_quota(
        self,
        path: PathLike,
        *,
        space: int | None = None,
        names: int | None = None,
        clear: bool = False,
    ) -> None:
        """`space` is in bytes, with replicas. `clear` lifts the limits that are not given."""
        check_quota(space or 0)
        check_quota(names or 0)
        self.ask(files.SetQuota(self.resolve(path), space, names, clear))

    def users(self) -> list[accounts.AccountStatus]:
        return self.ask(accounts.ListAccounts("user"))

    def audit(
        self, count: int = 50, *, user: str | None = None, path: PathLike | None = None
    ) -> list[accounts.AuditEntry]:
        """The latest changes, oldest first, each with who made it."""
        return self.ask(
            accounts.ReadAudit(count, user, None if path is None else self.resolve(path))
        )


def targets_for(fs: FileSystem, names: Sequence[str], destination: str) -> list[str]:
    """Where a copy or a move puts each name, as with `cp`: in a folder, or at that very path."""
    path, existing = fs.resolve(destination), fs.find(destination)
    is_home = path == fs.resolve(".")
    wants_folder = len(names) > 1 or destination.endswith("/") or is_home
    if existing and wants_folder and not existing.is_folder:
        raise NotAFolder("this is a file, not a folder", path)
    if not (wants_folder or (existing and existing.is_folder)):
        return [path]
    if "" in names:
        raise IsAFolder("this is a folder; give the new file's whole path", path)
    if len(set(names)) < len(names):
        [(twice, _)] = Counter(names).most_common(1)
        raise BadRequest(f"more than one of the sources is called {twice}", path)
    return [posixpath.join(path, name) for name in names]
