"""Requests that look at files and folders, or rearrange them."""

import posixpath
from dataclasses import dataclass

from dfswire import paths
from dfswire.errors import AlreadyExists, BadRequest, NotAFolder, NotFound
from dfswire.limits import PAGE_ITEMS, check_attributes, check_replication
from dfswire.messages import files
from dfswire.messages.accounts import ADMINISTRATOR_UID, Principal
from dfswire.messages.chunks import LocatedChunk, are_enough
from namenode.chunks.catalog import Catalog
from namenode.chunks.replicas import Replicas
from namenode.metadata.accounts import Accounts
from namenode.metadata.database import GARBAGE, KEPT
from namenode.namespace.inode import Inode, Owner
from namenode.namespace.quotas import Quota
from namenode.namespace.snapshots import Snapshots
from namenode.namespace.trash import Trash
from namenode.namespace.tree import Tree, check_users_may_change
from namenode.reports.safemode import SafeModeSwitch

GONE_WHILE_READ = "the file was removed or replaced while it was being read"


@dataclass
class Files:
    """The handlers of requests about existing files and folders. Writing is in `writes.py`."""

    _tree: Tree
    _accounts: Accounts
    _trash: Trash
    _catalog: Catalog
    _replicas: Replicas
    _snapshots: Snapshots
    _safe_mode: SafeModeSwitch

    def stat(self, request: files.Stat) -> files.FileStatus:
        return self._tree.look_up(request.path).status(request.path)

    def list_folder(self, request: files.ListFolder) -> list[files.FileStatus]:
        folder = _as_folder(self._tree.look_up(request.path), request.path)
        children = self._tree.entries(folder, request.after, request.backwards)
        return [child.status(posixpath.join(request.path, child.name)) for child in children]

    def open(self, request: files.OpenFile) -> files.OpenedFile:
        file = self._tree.look_up_file(request.path)
        chunks = self._located(file.contents, 0, request.reader)
        return files.OpenedFile(file.status(request.path), chunks)

    def locate(self, request: files.LocateChunks) -> list[LocatedChunk]:
        way = self._tree.way_to(request.file, request.snapshot)
        if not way or way[0].id in (GARBAGE, KEPT):
            raise NotFound(GONE_WHILE_READ)
        return self._located(way[-1].contents, request.offset, request.reader)

    def make_folder(self, request: files.MakeFolder, who: Principal) -> None:
        existing = self._tree.find(request.path)
        if existing is None:
            check_attributes(request.owner, request.permissions)
            owner = Owner.of(who, request.owner)
            place = self._tree.place_for(request.path, owner if request.parents else None)
            self._tree.add_folder(*place, owner, request.permissions)
        elif not (existing.is_folder and request.parents):
            raise AlreadyExists("this already exists", request.path)

    def rename(self, request: files.Rename, who: Principal) -> None:
        source, target = request.source, request.target
        check_users_may_change(source)
        check_users_may_change(target)
        inode = self._tree.require(source)
        if paths.is_within(target, source):
            raise BadRequest(f"cannot move this onto or into itself ({target})", source)
        self._trash.make_way(target, inode, request.overwrite, who.uid)
        if inode.is_folder:
            self._tree.check_fits_at(inode, target)
        self._tree.move(inode, *self._tree.place_for(target, None))

    def touch(self, request: files.Touch) -> None:
        self._tree.touch(self._tree.require(request.path).id)

    def set_attributes(self, request: files.SetAttributes) -> None:
        check_attributes(request.owner, request.mode, request.modified)
        inode = self._tree.require(request.path)
        self._tree.set_attributes(inode.id, request.mode, request.modified)
        if request.owner is not None:
            user = self._accounts.find("user", request.owner)
            owner = Owner(user.name, user.uid) if user else Owner(request.owner)
            self._tree.reassign(inode, owner, inode.quota)

    def set_replication(self, request: files.SetReplication) -> None:
        check_replication(request.replication)
        check_users_may_change(request.path)
        file = self._tree.require_file(request.path)
        if file.coding and not file._replace(replication=request.replication).pays_for_fragments:
            raise BadRequest(
                "its fragments take more than the 1 replica that a quota would be charged; "
                "use 2, or `dfs ec unset` it first",
                request.path,
            )
        self._tree.set_replication(file, request.replication)
        self._snapshots.settle(file.id)

    def get_quota(self, request: files.GetQuota) -> files.QuotaReport | None:
        folder = _as_folder(self._tree.look_up(request.path), request.path)
        quota = None if folder.snapshot else self._tree.quotas.of_folder(folder.id)
        return self._tree.quotas.report(quota) if quota else None

    def set_quota(self, request: files.SetQuota) -> None:
        if paths.is_within(request.path, paths.JOBS_FOLDER):
            check_users_may_change(request.path)
        folder = _as_folder(self._tree.require(request.path), request.path)
        quota = self._tree.quotas.of_folder(folder.id)
        if quota is None and request.bytes is None and request.names is None:
            return
        quota = quota or Quota(folder.id, folder.quota, ADMINISTRATOR_UID, None, None)
        if request.clear:
            quota = quota._replace(max_bytes=None, max_names=None)
        if request.bytes is not None:
            quota = quota._replace(max_bytes=request.bytes)
        if request.names is not None:
            quota = quota._replace(max_names=request.names)
        user = self._accounts.find("user", folder.name)
        if user and request.path == paths.home_folder(user.name):  # It may have been made anew.
            quota = quota._replace(uid=user.uid)
        self._tree.quotas.set(quota)

    def _located(self, file: int, offset: int, reader: str) -> list[LocatedChunk]:
        extents = self._catalog.extents(file, offset, PAGE_ITEMS)
        located = [self._replicas.locate(chunk, start, reader) for start, chunk in extents]
        if not all(map(_has_good_holders, located)):
            self._safe_mode.require_started()  # Its good holders may simply not have reported yet.
        return located


def _has_good_holders(chunk: LocatedChunk) -> bool:
    parts = (holder.fragment for holder in chunk.fragments if holder.state == "good")
    return any(holder.state == "good" for holder in chunk.holders) or are_enough(parts)


def _as_folder(inode: Inode, path: str) -> Inode:
    if not inode.is_folder:
        raise NotAFolder("this is a file, not a folder", path)
    return inode
