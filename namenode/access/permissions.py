"""Whether a user may make a request: owners, modes and the sticky bit, as in HDFS.

Every request passes here before its handler, and the handlers check nothing. So a refusal comes
before any other error, and tells nothing of what is in a folder that the caller may not enter.
Where a path does not exist, or is of the wrong kind, the request passes and its handler says so.

The administrator may do anything. There are no ACLs, and one group, which is everybody. So whoever
is not the owner is both "group" and "other", and needs both to allow it.
"""

import posixpath
from dataclasses import dataclass
from typing import Any

import apsw

from dfswire import paths
from dfswire.errors import NotFound, PermissionDenied
from dfswire.messages import Request, accounts, admin, coding, files, jobs, snapshots
from dfswire.messages.accounts import Principal
from namenode.metadata.accounts import Accounts
from namenode.metadata.database import DRAFTS, JOBS, ROOT
from namenode.namespace.files import GONE_WHILE_READ
from namenode.namespace.inode import Inode
from namenode.namespace.jobs import JobLedger
from namenode.namespace.tree import Tree
from namenode.namespace.writes import Writes

READ, WRITE, ENTER = 0o4, 0o2, 0o1
STICKY = 0o1000
"""On a folder: an entry may be removed or renamed only by its own owner, or by the folder's."""

_VERBS = {READ: "read", WRITE: "write to", ENTER: "enter"}


def allows(inode: Inode, who: Principal, wanted: int) -> bool:
    if inode.id == JOBS:  # Each user may go to their own staging folders, and list no others.
        return wanted == ENTER
    granted = inode.mode >> 6 if inode.uid == who.uid else inode.mode >> 3 & inode.mode
    return granted & wanted == wanted


def can_find(way: list[Inode], who: Principal) -> bool:
    """Whether listing each of these folders would lead the caller to the next."""
    return who.is_administrator or all(allows(folder, who, READ | ENTER) for folder in way)


@dataclass
class Permissions:
    """The one place where a request is held against whom it is from."""

    _db: apsw.Connection
    _accounts: Accounts
    _tree: Tree
    _writes: Writes
    _jobs: JobLedger

    def check(self, request: Request[Any], who: Principal) -> None:
        self._accounts.require_current(who)
        if who.job and not self._jobs.is_wanted(who.job):
            raise PermissionDenied(f"permission denied: {who.job} has ended")
        if not who.is_administrator:
            self._check_user(request, who)
        elif isinstance(request, jobs.StartJob):
            self._check_start(request.record.spec)
        elif isinstance(request, jobs.PublishStep):
            self._check_publishing(request)

    def _check_user(self, request: Request[Any], who: Principal) -> None:
        match request:
            case files.Stat(path) | coding.CheckCoding(path):
                self._reach(who, path)
            case files.MakeFolder(path):
                self._create(who, path)
            case files.ListFolder(path) | files.GetQuota(path):
                self._use(who, path, READ, also_for_a_folder=ENTER)
            case files.OpenFile(path):
                self._use(who, path, READ)
            case files.NameChunks(within=path):
                if path:  # Otherwise `chunk_names.py` judges each file that it comes upon.
                    self._use(who, path, READ)
            case files.LocateChunks(file, snapshot=snapshot):
                self._read_by_id(who, self._tree.way_to(file, snapshot))
            case snapshots.ListSnapshots(path):
                self._reach(who, path)
            case (
                snapshots.CreateSnapshot() | snapshots.RenameSnapshot() | snapshots.DeleteSnapshot()
            ):
                self._own_folder(who, request.path, "snapshots")
            case files.Touch(path) | files.SetReplication(path):
                self._use(who, path, WRITE)
            case coding.SetCoding(path):
                self._use(who, path, WRITE)
                if (inode := self._reach(who, path)[1]) and inode.is_folder:
                    self._own_folder(who, path, "coding")
            case files.SetAttributes():
                self._set_attributes(who, request)
            case files.Remove(path):
                if inode := self._take_out(who, path):
                    self._empty(who, inode, path)
            case files.Rename(source, target, overwrite):
                self._take_out(who, source)
                self._create(who, target, overwrite)
            case files.Restore(_, target, _, overwrite, user=None):
                self._create(who, target, overwrite)
            case files.ListTrash(user=None) | files.EmptyTrash(user=None):
                pass
            case files.BeginWrite(_, path, mode):
                self._write(who, path, mode)
            case files.PlaceChunk(lease) | files.SealChunk(lease) | files.AbortWrite(lease):
                self._own_write(who, lease)
            case files.FinishWrite(lease):
                self._own_write(who, lease)
                self._finish(who, lease)
            case files.RenewLeases(leases):
                for lease in leases:
                    self._own_write(who, lease)
                    self._own_job(who, lease)
            case jobs.PinFiles(job, pinned):
                self._own_job(who, job)
                for path in pinned:
                    self._use(who, path, READ)
            case jobs.ReleaseJob(job) | jobs.GetJobRecord(job):
                self._own_job(who, job)
            case files.Batch() | jobs.CreateJob() | jobs.ListJobs() | admin.GetReport():
                pass  # Each request of a batch comes here by itself.
            case accounts.Enrol() if who.role == "invitation":
                pass
            case files.ListHolders():
                pass  # `chunk_names.py` judges each chunk.
            case admin.ReadEvents() | admin.ReadStory():
                pass  # `redaction.py` goes over the reply.
            case _:
                raise PermissionDenied("permission denied: only the administrator may do this")

    # Files and folders

    def _reach(self, who: Principal, path: str) -> tuple[Inode, Inode | None]:
        """Enter each folder on the way. Returns the last one entered, and what is at `path`."""
        inodes, missing = self._tree.along(path)
        found = None if missing else inodes.pop()
        for depth, inode in enumerate(inodes):
            if inode.is_folder and not allows(inode, who, ENTER):
                levels_up = len(inodes) - depth + max(len(missing) - 1, 0)
                raise _denied(who, ENTER, inode, path.rsplit("/", levels_up)[0] or "/", path)
        return inodes[-1] if inodes else found or self._tree[ROOT], found

    def _use(self, who: Principal, path: str, wanted: int, also_for_a_folder: int = 0) -> None:
        if inode := self._reach(who, path)[1]:
            _require(who, wanted, inode, path, path)
            if inode.is_folder and also_for_a_folder:
                _require(who, also_for_a_folder, inode, path, path)

    def _create(self, who: Principal, path: str, overwrite: bool = False) -> None:
        folder, existing = self._reach(who, path)
        if existing and overwrite:
            self._take_out(who, path)
        elif not existing and folder.is_folder and not allows(folder, who, WRITE):
            missing = self._tree.along(path)[1]
            raise _denied(who, WRITE, folder, path.rsplit("/", len(missing))[0] or "/", path)

    def _take_out(self, who: Principal, path: str) -> Inode | None:
        folder, inode = self._reach(who, path)
        if inode:
            _require(who, WRITE, folder, posixpath.dirname(path), path)
            if folder.mode & STICKY and who.uid not in (folder.uid, inode.uid):
                raise PermissionDenied(
                    f"permission denied: this is {inode.owner}'s, and its folder is sticky", path
                )
        return inode

    def _empty(self, who: Principal, top: Inode, path: str) -> None:
        """To remove a folder is to list and empty each below it. The refusal names none of them."""
        if not top.is_folder:
            return
        folders = self._db.execute(
            """WITH RECURSIVE below (id) AS (
                   VALUES (?) UNION ALL SELECT inodes.id FROM below
                   JOIN inodes INDEXED BY subfolders ON parent = below.id AND is_folder)
               SELECT * FROM inodes WHERE id IN below AND NOT (uid = ? AND mode >> 6 & 7 = 7)""",
            (top.id, who.uid),
        )
        query = "SELECT 1 FROM inodes WHERE parent = ? AND uid != ? LIMIT 1"
        for folder in [Inode(*row) for row in folders]:
            if allows(folder, who, READ | WRITE | ENTER):
                is_held = folder.mode & STICKY and self._db.execute(query, (folder.id, who.uid)).get
            else:
                is_held = bool(self._tree.children(folder.id, limit=1))
            if is_held:
                raise PermissionDenied(
                    f"permission denied: {who.name} may not remove all that is in this folder", path
                )

    def _set_attributes(self, who: Principal, request: files.SetAttributes) -> None:
        path = request.path
        if inode := self._reach(who, path)[1]:
            if request.owner not in (None, who.name) or (request.owner and inode.uid != who.uid):
                raise PermissionDenied(
                    "permission denied: only the administrator may change an owner", path
                )
            if request.mode is not None and inode.uid != who.uid:
                raise PermissionDenied(
                    f"permission denied: only its owner, {inode.owner}, may change its mode", path
                )
            if request.modified is not None and inode.uid != who.uid:
                _require(who, WRITE, inode, path, path)

    def _read_by_id(self, who: Principal, way: list[Inode]) -> None:
        """Ids can be guessed, so a refusal tells nothing. A file with no path is its owner's."""
        if not way:
            return
        *folders, file = way
        if folders and folders[0].id in (ROOT, JOBS):
            may_read = allows(file, who, READ) and all(allows(f, who, ENTER) for f in folders)
        else:
            may_read = file.uid == who.uid
        if not may_read:
            raise NotFound(GONE_WHILE_READ)

    def _own_folder(self, who: Principal, path: str, what: str) -> None:
        if (folder := self._reach(who, path)[1]) and folder.uid != who.uid:
            raise PermissionDenied(
                f"permission denied: only its owner, {folder.owner}, may change its {what}", path
            )

    # Writes

    def _write(self, who: Principal, path: str, mode: files.WriteMode) -> None:
        self._create(who, path, overwrite=mode == "overwrite")
        if mode != "create":
            self._use(who, path, WRITE)
        if mode == "append":  # The writer is given the file's tail, to write again.
            self._use(who, path, READ)

    def _own_write(self, who: Principal, lease: str) -> None:
        if (draft := self._tree.child(DRAFTS, lease)) and draft.uid != who.uid:
            raise PermissionDenied("permission denied: that write is another user's")

    def _finish(self, who: Principal, lease: str) -> None:
        """The modes may have changed since the write began, or another file come to its path."""
        if (write := self._writes.find(lease)) is None:
            return
        if write.appends_to is None:
            self._write(who, write.path, "overwrite" if write.overwrite else "create")
        elif file := self._tree.get(write.appends_to):
            _require(who, WRITE, file, write.path, write.path)
            if not all(allows(folder, who, ENTER) for folder in self._tree.above(file)):
                raise PermissionDenied("permission denied: its folder has been closed", write.path)

    # Jobs. The scheduler starts and publishes them, on their users' behalf.

    def _own_job(self, who: Principal, job: str) -> None:
        if self._jobs.uid_of(job) not in (None, who.uid):
            raise PermissionDenied(f"permission denied: {job} is another user's job")

    def _check_start(self, spec: jobs.JobSpec) -> None:
        self._accounts.require_current(who := spec.user)
        if who.is_administrator:
            return
        self._own_job(who, spec.job)
        if not all(paths.is_within(f.path, paths.staging_folder(spec.job)) for f in spec.inputs):
            raise PermissionDenied("permission denied: a job reads only what it has pinned")
        if spec.output:
            self._create(who, spec.output)

    def _check_publishing(self, request: jobs.PublishStep) -> None:
        job = request.report.job
        spec = self._jobs.running_spec(job) if self._jobs.uid_of(job) else None
        if spec and not spec.user.is_administrator:
            self._create(spec.user, spec.output_of(request.step))


def _require(who: Principal, wanted: int, inode: Inode, its_path: str, asked_path: str) -> None:
    if not allows(inode, who, wanted):
        raise _denied(who, wanted, inode, its_path, asked_path)


def _denied(
    who: Principal, wanted: int, inode: Inode, its_path: str, asked_path: str
) -> PermissionDenied:
    what = "this" if its_path == asked_path else its_path
    whose = inode.owner if inode.uid else "the administrator"
    home = paths.home_folder(who.name)
    hint = f"; without its first /, a path is in your home, {home}" * (inode.id == ROOT)
    return PermissionDenied(
        f"permission denied: {who.name} may not {_VERBS[wanted]} {what}, "
        f"which belongs to {whose} and has mode {inode.mode:03o}{hint}",
        asked_path,
    )
