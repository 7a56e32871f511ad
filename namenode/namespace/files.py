"""Requests that look at files and folders, or rearrange them."""

import posixpath
from dataclasses import dataclass

from dfswire import paths
from dfswire.errors import AlreadyExists, BadRequest, NotAFolder, NotFound
from dfswire.limits import PAGE_ITEMS, check_attributes, check_replication
from dfswire.messages import files
from dfswire.messages.chunks import LocatedChunk
from namenode.chunks.catalog import Catalog
from namenode.chunks.replicas import Replicas
from namenode.metadata.database import GARBAGE
from namenode.namespace.trash import Trash
from namenode.namespace.tree import Tree, check_users_may_change
from namenode.repair.monitor import Monitor
from namenode.reports.safemode import SafeModeSwitch


@dataclass
class Files:
    """The handlers of requests about existing files and folders. Writing is in `writes.py`."""

    _tree: Tree
    _trash: Trash
    _catalog: Catalog
    _replicas: Replicas
    _monitor: Monitor
    _safe_mode: SafeModeSwitch

    def stat(self, request: files.Stat) -> files.FileStatus:
        return self._tree.require(request.path).status(request.path)

    def list_folder(self, request: files.ListFolder) -> list[files.FileStatus]:
        folder = self._tree.require(request.path)
        if not folder.is_folder:
            raise NotAFolder("this is a file, not a folder", request.path)
        children = self._tree.children(folder.id, request.after)
        return [child.status(posixpath.join(request.path, child.name)) for child in children]

    def open(self, request: files.OpenFile) -> files.OpenedFile:
        file = self._tree.require_file(request.path)
        chunks = self._located(file.id, 0, request.reader)
        return files.OpenedFile(file.status(request.path), chunks)

    def locate(self, request: files.LocateChunks) -> list[LocatedChunk]:
        file = self._tree.get(request.file)
        if file is None or self._tree.top_of(file) == GARBAGE:
            raise NotFound("the file was removed or replaced while it was being read")
        return self._located(file.id, request.offset, request.reader)

    def make_folder(self, request: files.MakeFolder) -> None:
        existing = self._tree.find(request.path)
        if existing is None:
            owner = request.owner if request.parents else None
            self._tree.add_folder(*self._tree.place_for(request.path, owner), request.owner)
        elif not (existing.is_folder and request.parents):
            raise AlreadyExists("this already exists", request.path)

    def rename(self, request: files.Rename) -> None:
        source, target = request.source, request.target
        check_users_may_change(source)
        check_users_may_change(target)
        inode = self._tree.require(source)
        if paths.is_within(target, source):
            raise BadRequest(f"cannot move this onto or into itself ({target})", source)
        self._trash.make_way(target, inode, request.overwrite)
        if inode.is_folder:
            self._tree.check_fits_at(inode, target)
        self._tree.move(inode, *self._tree.place_for(target, None))

    def touch(self, request: files.Touch) -> None:
        self._tree.touch(self._tree.require(request.path).id)

    def set_attributes(self, request: files.SetAttributes) -> None:
        attributes = request.owner, request.mode, request.modified
        check_attributes(*attributes)
        self._tree.set_attributes(self._tree.require(request.path).id, *attributes)

    def set_replication(self, request: files.SetReplication) -> None:
        check_replication(request.replication)
        check_users_may_change(request.path)
        file = self._tree.require_file(request.path)
        self._tree.set_replication(file.id, request.replication)
        self._monitor.recheck(self._catalog.set_replication(file.id, request.replication))

    def _located(self, file: int, offset: int, reader: str) -> list[LocatedChunk]:
        extents = self._catalog.extents(file, offset, PAGE_ITEMS)
        located = [self._replicas.locate(chunk, start, reader) for start, chunk in extents]
        if not all(any(h.state == "good" for h in chunk.holders) for chunk in located):
            self._safe_mode.require_started()  # Its good holders may simply not have reported yet.
        return located
